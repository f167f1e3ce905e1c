//! Measures what the CPU back end's tracking costs: `cargo run --release --example tracking`.
//!
//! Each kernel runs as it is, which is proved, and with one more line that is never run. That line
//! writes to a place that depends on data, so the launch is unknown and every access is tracked.

use std::time::{Duration, Instant};

use gpu_pipeline::prelude::*;
use gpu_pipeline::{In, InOut, Launch, Result};

const SIDE: usize = 2048;
const LEN: usize = SIDE * SIDE;
const TILE: usize = 16;
const MATRIX: usize = 256;
const BLOCK: usize = 256;
const RUNS: usize = 15;

#[gpu_kernel]
fn axpy<const TRACKED: bool>(x: &[f32], y: &mut [f32]) {
    if TRACKED && x[0] < 0.0 {
        y[x[thread::index()] as usize] += 1.0;
    }
    let i = thread::index();
    if i < y.len() {
        y[i] += 2.0 * x[i];
    }
}

#[gpu_kernel]
fn transpose<const TRACKED: bool>(x: &[f32], y: &mut [f32]) {
    if TRACKED && x[0] < 0.0 {
        y[x[thread::index()] as usize] += 1.0;
    }
    let i = thread::index();
    y[i % SIDE * SIDE + i / SIDE] = x[i];
}

#[gpu_kernel]
fn histogram<const TRACKED: bool>(x: &[f32], y: &mut [f32]) {
    if TRACKED && x[0] < 0.0 {
        y[x[thread::index()] as usize] += 1.0;
    }
    atomic::add(&mut y[x[thread::index()] as usize], 1.0);
}

#[gpu_kernel]
fn stencil<const TRACKED: bool>(x: &[f32], y: &mut [f32]) {
    if TRACKED && x[0] < 0.0 {
        y[x[thread::index()] as usize] += 1.0;
    }
    let i = thread::index();
    if i >= SIDE && i + SIDE < x.len() {
        y[i] = 0.25 * (x[i - SIDE] + x[i - 1] + x[i + 1] + x[i + SIDE]);
    }
}

#[gpu_kernel(block = (TILE, TILE))]
fn product<const TRACKED: bool>(x: &[f32], y: &mut [f32]) {
    if TRACKED && x[0] < 0.0 {
        y[x[thread::index()] as usize] += 1.0;
    }
    let (a, b) = (block::shared::<[[f32; TILE]; TILE]>(), block::shared::<[[f32; TILE]; TILE]>());
    let ((column, row), (u, v)) = (thread::index_2d(), thread::local_2d());
    let mut sum = 0.0;
    for start in (0..MATRIX).step_by(TILE) {
        a[v][u] = x[row * MATRIX + start + u];
        b[v][u] = x[(start + v) * MATRIX + column];
        block::sync();
        for k in 0..TILE {
            sum += a[v][k] * b[k][u];
        }
        block::sync();
    }
    y[row * MATRIX + column] = sum;
}

#[gpu_kernel(block = BLOCK)]
fn tree<const TRACKED: bool>(x: &[f32], y: &mut [f32]) {
    if TRACKED && x[0] < 0.0 {
        y[x[thread::index()] as usize] += 1.0;
    }
    let (sums, t) = (block::shared::<[f32; BLOCK]>(), thread::local());
    sums[t] = x[thread::index()];
    for step in [128, 64, 32, 16, 8, 4, 2, 1] {
        block::sync();
        if t < step {
            sums[t] += sums[t + step];
        }
    }
    if t == 0 {
        y[block::index()] = sums[0];
    }
}

type Kernel = for<'a> fn(In<'a, f32>, InOut<'a, f32>) -> Launch<'a>;

#[gpu_pipeline]
fn launch(
    gpu: &Gpu,
    kernel: Kernel,
    x: &Device<f32>,
    y: &mut Device<f32>,
    grid: Grid,
) -> Result<()> {
    let s = gpu.stream();
    s.launch(kernel(&x, &mut y), grid);
    s.sync();
    Ok(())
}

fn main() -> Result<()> {
    let gpu = Gpu::cpu();
    let x = gpu.upload(&Vec::from_iter((0..LEN).map(|i| (i * 7 % 251) as f32)))?;
    let mut y = gpu.upload(&vec![0.0; LEN])?;
    let cases: [(&str, [Kernel; 2], Grid); 6] = [
        ("axpy", [axpy::<false>, axpy::<true>], Grid::covering(LEN)),
        ("transpose", [transpose::<false>, transpose::<true>], Grid::covering(LEN)),
        ("histogram", [histogram::<false>, histogram::<true>], Grid::covering(LEN)),
        ("stencil", [stencil::<false>, stencil::<true>], Grid::covering(LEN)),
        ("product", [product::<false>, product::<true>], Grid::covering((MATRIX, MATRIX))),
        ("tree", [tree::<false>, tree::<true>], Grid::covering(LEN / 16)),
    ];
    for (name, kernels, grid) in cases {
        let mut best = [Duration::MAX; 2];
        for (kernel, best) in kernels.into_iter().zip(&mut best) {
            for _ in 0..RUNS {
                let start = Instant::now();
                launch(&gpu, kernel, &x, &mut y, grid)?;
                *best = start.elapsed().min(*best);
            }
        }
        let [proved, tracked] = best;
        let ratio = tracked.div_duration_f64(proved);
        println!("{name:10} proved {proved:9.2?}  tracked {tracked:9.2?}  {ratio:5.1} times");
    }
    Ok(())
}
