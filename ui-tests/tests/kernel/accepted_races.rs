#![deny(warnings)]
#![allow(dead_code)]

use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;

#[gpu_kernel(block = 64, proved)]
fn reverse(x: &[f32], #[out] y: &mut [f32]) {
    let tile = block::shared::<[f32; 64]>();
    tile[thread::local()] = x[thread::index()];
    block::sync();
    y[thread::index()] = tile[63 - thread::local()];
}

const TILE: usize = 64;

#[gpu_kernel(block = TILE, proved)]
fn half_a_tile(#[out] y: &mut [f32]) {
    let tile = block::shared::<[f32; TILE]>();
    tile[thread::local() / 2] = 1.0;
    block::sync();
    y[thread::index()] = tile[thread::local() / 2];
}

#[gpu_kernel(block = 64, proved)]
fn wait_together() {
    if block::index() < 32 {
        block::sync();
    }
}

#[gpu_kernel(proved)]
fn scatter(places: &[u32], y: &mut [u32]) {
    atomic::add(&mut y[places[thread::index()] as usize], 1);
}

#[gpu_kernel(proved)]
fn scatter_in_own_row(places: &[u32], y: &mut [u32]) {
    let (i, width) = (thread::index(), y.len() / thread::count());
    y[i * width + places[i] as usize % width] += 1;
}

#[gpu_kernel]
fn accumulate(x: &[f32], total: &mut [f32]) {
    let i = thread::index();
    if i < x.len() {
        total[0] += x[i];
    }
}

#[gpu_kernel]
fn bump(counter: &mut [f32]) {
    if thread::index() < counter.len() {
        counter[0] += 1.0;
    }
}

#[gpu_kernel(block = 64)]
fn at_most_a_warp(#[out] y: &mut [f32]) {
    let (tile, t) = (block::shared::<[f32; 64]>(), thread::local());
    tile[t % 32] = 1.0;
    block::sync();
    if t < y.len() {
        y[t] = tile[t];
    }
}

#[gpu_kernel]
fn flatten(#[out] y: &mut [usize]) {
    let (column, row) = thread::index_2d();
    y[row + column] = row;
}

#[gpu_pipeline]
fn launch(gpu: &Gpu, x: &Device<f32>, total: &mut Device<f32>, y: &mut Device<usize>) -> Result<()> {
    let s = gpu.stream();
    s.launch(accumulate(&x, &mut total), Grid::new(1, 1));
    s.launch(bump(&mut total), 1);
    s.launch(flatten(&mut y), 256);
    Ok(())
}

const ROWS: usize = 12;

#[gpu_kernel(block = 32)]
fn add_next_row(y: &mut [f32]) {
    let i = block::index() * 32 + thread::local();
    y[i] += y[i + 32];
}

// Its blocks do not race if `y` has one row, or if `step` is 64.
#[gpu_kernel(block = 32)]
fn add_row_within(y: &mut [f32], step: usize) {
    let i = block::index() * step + thread::local();
    if i + 32 < y.len() {
        y[i] += y[i + 32];
    }
}

#[gpu_pipeline]
fn on_blocks(gpu: &Gpu, y: &mut Device<f32>, blocks: usize) -> Result<()> {
    let s = gpu.stream();
    s.launch(add_next_row(&mut y), Grid::blocks(ROWS / 12));
    s.launch(add_next_row(&mut y), Grid::blocks(blocks));
    s.launch(add_next_row(&mut y), 32);
    s.launch(add_row_within(&mut y, 64), Grid::blocks(ROWS));
    Ok(())
}

fn main() {}
