#![allow(dead_code)]

pub use gpu_pipeline::Result;
pub use gpu_pipeline::prelude::*;

pub type D = Device<u32>;

#[gpu_kernel]
pub fn map(x: &[u32], #[out] y: &mut [u32]) {
    y[thread::index()] = x[thread::index()];
}

#[gpu_kernel]
pub fn bump(x: &mut [u32], k: u32) {
    x[thread::index()] += k;
}
