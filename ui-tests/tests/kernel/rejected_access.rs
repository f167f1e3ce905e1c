use gpu_pipeline::prelude::*;

#[gpu_fn]
fn first(x: &[u32]) -> u32 {
    x[0]
}

#[gpu_fn]
fn bump(x: &mut u32) {
    *x += 1;
}

#[gpu_kernel]
fn reads_its_output(#[out] y: &mut [u32]) {
    y[0] = y[1];
    y[0] += 1;
    let alias = &mut y[1..];
    y[0] = alias[0];
    y[0] = first(y);
    bump(&mut y[0]);
    atomic::add(&mut y[0], 1);
    y.swap(0, 1);
    for &item in y.iter() {
        y[0] = item;
    }
    y[0] = unsafe { *y.get_unchecked_mut(0) };
}

#[gpu_kernel]
fn writes_its_input(x: &[u32]) {
    x[0] = 1;
    bump(&mut x[0]);
}

fn main() {}
