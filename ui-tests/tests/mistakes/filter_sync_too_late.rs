//! The wait comes before the launch, but after the count was read.

use gpu_pipeline::prelude::*;

#[gpu_kernel]
fn keep_positive(values: &[i32], kept: &mut [i32], count: &mut [u32]) {
    let i = thread::index();
    if i < values.len() && values[i] > 0 {
        let place = atomic::add(&mut count[0], 1);
        kept[place as usize] = values[i];
    }
}

#[gpu_kernel]
fn square(kept: &mut [i32]) {
    let i = thread::index();
    if i < kept.len() {
        kept[i] *= kept[i];
    }
}

#[gpu_pipeline]
fn filter(gpu: &Gpu, values: &Device<i32>) -> gpu_pipeline::Result<Device<i32>> {
    let (s, n) = (gpu.stream(), values.len());
    let (mut kept, mut count) = (gpu.zeros::<i32>(n), gpu.zeros::<u32>(1));
    let mut host_count = gpu.pinned::<u32>(1);
    s.launch(keep_positive(&values, &mut kept, &mut count), n);
    s.copy(&count, &mut host_count);
    let len = host_count[0] as usize;
    s.sync();
    s.launch(square(&mut kept[..len]), len);
    Ok(kept)
}

fn main() {}
