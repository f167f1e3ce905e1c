//! A stream keeps its own order, so the wait only leaves the GPU idle.

#![deny(warnings)]

use gpu_pipeline::prelude::*;

#[gpu_kernel]
fn number(#[out] x: &mut [u32]) {
    let i = thread::index();
    if i < x.len() {
        x[i] = i as u32;
    }
}

#[gpu_kernel]
fn triple(x: &[u32], #[out] y: &mut [u32]) {
    let i = thread::index();
    if i < y.len() {
        y[i] = x[i] * 3;
    }
}

#[gpu_kernel]
fn increment(y: &[u32], #[out] x: &mut [u32]) {
    let i = thread::index();
    if i < x.len() {
        x[i] = y[i] + 1;
    }
}

#[gpu_pipeline]
pub fn iterate(gpu: &Gpu, n: usize, rounds: usize) -> gpu_pipeline::Result<Device<u32>> {
    let s = gpu.stream();
    let (mut x, mut y) = (gpu.alloc::<u32>(n), gpu.alloc::<u32>(n));
    s.launch(number(&mut x), n);
    for _ in 0..rounds {
        s.launch(triple(&x, &mut y), n);
        gpu.sync();
        s.launch(increment(&y, &mut x), n);
    }
    Ok(x)
}

fn main() {}
