use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;

fn on_the_host(a: f32) -> f32 {
    a
}

const NAME: &str = "text";

#[gpu_kernel]
fn mixes(x: &mut [f32], n: u32) {
    x[0] = x[1] * n;
    x[n] = 0.0;
}

#[gpu_kernel]
fn calls(x: &mut [f32]) {
    x[0] = on_the_host(x[0]);
    x[0] = x[0].next_up();
    x.reverse();
    let _ = NAME;
}

#[gpu_kernel]
fn lacks_a_bound<T: Number>(x: &mut [T]) {
    x[0] = x[0].sqrt();
}

#[gpu_kernel]
fn narrow_atomic(x: &mut [u8]) {
    atomic::add(&mut x[0], 1);
}

#[gpu_kernel]
fn holds(x: &[char]) {
    let _ = x.len();
}

#[gpu_kernel]
fn unchecked(x: &mut [u8]) {
    x[0] = *x.get_unchecked(1);
}

#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Padded(u8, u32);

#[gpu_kernel(block = (64, 32))]
fn crowded() {}

fn main() {
    let _ = crowded();
}
