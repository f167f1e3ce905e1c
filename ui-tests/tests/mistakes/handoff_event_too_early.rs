//! The event is recorded before the write, so it does not stand for it.

use gpu_pipeline::prelude::*;

#[gpu_kernel]
fn first(x: &[u64], #[out] shared: &mut [u64], #[out] cubes: &mut [u64]) {
    let i = thread::index();
    if i < x.len() {
        shared[i] = x[i].pow(2);
        cubes[i] = x[i].pow(3);
    }
}

#[gpu_kernel]
fn second(x: &[u64], shared: &[u64], #[out] sums: &mut [u64]) {
    let i = thread::index();
    if i < x.len() {
        sums[i] = 2 * x[i] + shared[i];
    }
}

#[gpu_pipeline]
fn hand_off(gpu: &Gpu, x: &Device<u64>) -> gpu_pipeline::Result<(Device<u64>, Device<u64>)> {
    let (a, b, n) = (gpu.stream(), gpu.stream(), x.len());
    let mut shared = gpu.alloc::<u64>(n);
    let (mut cubes, mut sums) = (gpu.alloc::<u64>(n), gpu.alloc::<u64>(n));
    let written = a.record();
    a.launch(first(&x, &mut shared, &mut cubes), n);
    b.wait(written);
    b.launch(second(&x, &shared, &mut sums), n);
    Ok((cubes, sums))
}

fn main() {}
