use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;

#[gpu_kernel(block = 64)]
fn reverse(x: &[f32], #[out] y: &mut [f32]) {
    let tile = block::shared::<[f32; 64]>();
    tile[thread::local()] = x[thread::index()];
    y[thread::index()] = tile[63 - thread::local()];
}

const TILE: usize = 64;

#[gpu_kernel(block = TILE)]
fn half_a_tile(#[out] y: &mut [f32]) {
    let tile = block::shared::<[f32; TILE]>();
    tile[thread::local() / 2] = 1.0;
    block::sync();
    y[thread::index()] = tile[thread::local()];
}

#[gpu_kernel(block = 64)]
fn wait_alone() {
    if thread::local() < 32 {
        block::sync();
    }
}

#[gpu_kernel(proved)]
fn scatter(places: &[u32], y: &mut [u32]) {
    y[places[thread::index()] as usize] += 1;
}

#[gpu_kernel]
fn accumulate(x: &[f32], total: &mut [f32]) {
    let i = thread::index();
    if i < x.len() {
        total[0] += x[i];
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
    s.launch(accumulate(&x, &mut total), x.len());
    s.launch(flatten(&mut y), (4, 4));
    Ok(())
}

const ROWS: usize = 12;

#[gpu_kernel(block = 32)]
fn add_next_row(y: &mut [f32]) {
    let i = block::index() * 32 + thread::local();
    y[i] += y[i + 32];
}

#[gpu_pipeline]
fn on_several_blocks(gpu: &Gpu, y: &mut Device<f32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(add_next_row(&mut y), Grid::blocks(ROWS));
    s.launch(add_next_row(&mut y), Grid::new(2, 32));
    Ok(())
}

fn main() {}
