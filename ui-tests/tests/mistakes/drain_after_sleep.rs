//! A sleep makes the race rarer, and orders nothing.

use gpu_pipeline::prelude::*;

#[gpu_kernel]
fn double(x: &mut [i32]) {
    let i = thread::index();
    if i < x.len() {
        x[i] *= 2;
    }
}

#[gpu_pipeline]
fn double_all(gpu: &Gpu) -> gpu_pipeline::Result<i32> {
    let (s, n) = (gpu.stream(), 2 << 20);
    let (mut values, mut x) = (gpu.pinned::<i32>(n), gpu.alloc::<i32>(n));
    values.fill(21);
    s.copy(&values, &mut x);
    s.launch(double(&mut x), n);
    s.copy(&x, &mut values);
    drop(s);
    std::thread::sleep(std::time::Duration::from_secs(1));
    Ok(values[n - 1])
}

fn main() {}
