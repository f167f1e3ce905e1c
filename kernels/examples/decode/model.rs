//! The model on the device: a pipeline for one token, and its kernels.

use gpu_pipeline::Result;
use gpu_pipeline::cublas::{Blas, gemv, gemv_add};
use gpu_pipeline::prelude::*;

use super::weights::{CONTEXT, HEADS, HIDDEN, LAYERS, VOCABULARY, WIDTH, Weights};

pub const ATTEND: &str = include_str!("attend.cu");
pub const ATTEND_BLOCK: usize = 512;

pub struct Model {
    blas: Blas,
    weights: Weights<Device<f32>>,
    /// The keys and values of each layer.
    caches: Vec<Device<f32>>,
}

impl Model {
    pub fn new(gpu: &Gpu, weights: &Weights<Vec<f32>>) -> Result<Self> {
        Ok(Self {
            blas: Blas::new(gpu)?,
            weights: weights.upload(|matrix| gpu.upload(matrix))?,
            caches: (0..LAYERS).map(|_| gpu.zeros(CONTEXT * 2 * WIDTH)).collect::<Result<_>>()?,
        })
    }

    /// Chooses `tokens[position + 1]`. The host does not wait for it.
    ///
    /// From one call to the next, only the nodes that depend on `position` are patched.
    #[gpu_pipeline]
    pub fn step(&mut self, gpu: &Gpu, tokens: &mut Device<u32>, position: usize) -> Result<()> {
        let s = gpu.stream();
        let (mut x, mut normal) = (gpu.alloc::<f32>(WIDTH), gpu.alloc::<f32>(WIDTH));
        let (mut qkv, mut mixed) = (gpu.alloc::<f32>(3 * WIDTH), gpu.alloc::<f32>(WIDTH));
        let (mut hidden, mut logits) = (gpu.alloc::<f32>(HIDDEN), gpu.alloc::<f32>(VOCABULARY));
        let Self { blas, weights, caches } = self;
        let filled = (position + 1) * 2 * WIDTH;
        #[graph]
        {
            s.launch(embed(&weights.embedding, &weights.places, &tokens, &mut x, position), WIDTH);
            for (layer, cache) in weights.layers.iter().zip(caches.iter_mut()) {
                s.launch(normalise(&x, &mut normal), warp::SIZE);
                s.call(gemv(&mut blas, &layer.qkv, &normal, &mut qkv));
                s.launch(
                    attend(&qkv, &mut cache[..filled], &mut mixed, position as u32),
                    Grid::blocks(HEADS),
                );
                s.call(gemv_add(&mut blas, &layer.merge, &mixed, &mut x, 1.0, 1.0));
                s.launch(normalise(&x, &mut normal), warp::SIZE);
                s.call(gemv(&mut blas, &layer.up, &normal, &mut hidden));
                s.launch(rectify(&mut hidden), HIDDEN);
                s.call(gemv_add(&mut blas, &layer.down, &hidden, &mut x, 1.0, 1.0));
            }
            s.launch(normalise(&x, &mut normal), warp::SIZE);
            s.call(gemv(&mut blas, &weights.output, &normal, &mut logits));
            s.launch(choose(&logits, &mut tokens, position + 1), warp::SIZE);
        }
        Ok(())
    }
}

// The `.cu` file has these sizes as macros.
const _: () = assert!(WIDTH == 128 && CONTEXT == 256 && ATTEND_BLOCK == 512);

/// The body is the twin for the CPU back end.
#[gpu_kernel(
    source = ATTEND,
    defines = ["WIDTH=128", "CONTEXT=256", "ATTEND_BLOCK=512"],
    block = ATTEND_BLOCK,
)]
unsafe fn attend(qkv: &[f32], cache: &mut [f32], #[out] mixed: &mut [f32], position: u32) {
    let (head, position) = (block::index() * 32, position as usize);
    if thread::local() > 0 {
        return;
    }
    for i in head..head + 32 {
        cache[position * 2 * WIDTH + i] = qkv[WIDTH + i];
        cache[position * 2 * WIDTH + WIDTH + i] = qkv[2 * WIDTH + i];
    }
    let (mut sums, mut total) = ([0.0_f32; 32], 0.0_f32);
    for past in 0..=position {
        let (key, mut score) = (past * 2 * WIDTH + head, 0.0_f32);
        for i in 0..32 {
            score += qkv[head + i] * cache[key + i];
        }
        let weight = (score / 32.0_f32.sqrt()).exp();
        total += weight;
        for i in 0..32 {
            sums[i] += weight * cache[key + WIDTH + i];
        }
    }
    for i in 0..32 {
        mixed[head + i] = sums[i] / total;
    }
}

#[gpu_kernel(block = WIDTH)]
fn embed(table: &[f32], places: &[f32], tokens: &[u32], #[out] x: &mut [f32], position: usize) {
    let i = thread::index();
    x[i] = table[tokens[position] as usize * WIDTH + i] + places[position * WIDTH + i];
}

/// Divides by the root mean square.
#[gpu_kernel(block = warp::SIZE)]
fn normalise(x: &[f32], #[out] y: &mut [f32]) {
    let (mut values, mut squares) = ([0.0_f32; WIDTH / warp::SIZE], 0.0_f32);
    for i in 0..WIDTH / warp::SIZE {
        values[i] = x[i * warp::SIZE + warp::lane()];
        squares += values[i] * values[i];
    }
    let size = (warp::sum(squares) / WIDTH as f32).sqrt();
    for i in 0..WIDTH / warp::SIZE {
        y[i * warp::SIZE + warp::lane()] = values[i] / size;
    }
}

#[gpu_kernel]
fn rectify(x: &mut [f32]) {
    let i = thread::index();
    if i < x.len() {
        x[i] = x[i].max(0.0);
    }
}

/// Takes the likeliest token.
#[gpu_kernel(block = warp::SIZE)]
fn choose(logits: &[f32], tokens: &mut [u32], position: usize) {
    let (mut best, mut token) = (f32::MIN, 0);
    for i in 0..VOCABULARY / warp::SIZE {
        let candidate = i * warp::SIZE + warp::lane();
        if logits[candidate] > best {
            (best, token) = (logits[candidate], candidate as u32);
        }
    }
    let is_best = best == warp::max(best);
    let token = warp::min(if is_best { token } else { u32::MAX });
    if warp::lane() == 0 {
        tokens[position] = token;
    }
}
