//! Reductions in two passes: each block folds its share, then one block folds the blocks' results.
//!
//! Nothing is atomic, so the order of a float sum depends on the length alone.
//!
//! The pipelines call no helper unless they fail, so a loop that runs one can stay on the device.

use gpu_pipeline::Result;
use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;

use crate::shape::{BLOCK, MOST_BLOCKS, element_or, wrong_len};

/// The loads that a thread has in flight.
const ITEMS: usize = 8;
const TILE: usize = BLOCK * ITEMS;

// The blocks' results are one tile.
const _: () = assert!(MOST_BLOCKS <= TILE);

const SUM: u8 = 0;
const MINIMUM: u8 = 1;
const MAXIMUM: u8 = 2;

/// Writes the sum of `x` to `result`, which has one element.
///
/// A float sum has the same bits on every run.
///
/// ```
/// # let gpu = gpu_pipeline::Gpu::new()?;
/// let mut total = gpu.zeros(1)?;
/// gpu_pipeline_kernels::sum(&gpu, &gpu.upload(&[1, 2, 3])?, &mut total)?;
/// assert_eq!(total.to_vec()?, [6]);
/// # Ok::<(), gpu_pipeline::Error>(())
/// ```
///
/// # Errors
///
/// If the length of `result` is not 1.
#[gpu_pipeline]
pub fn sum<T: Number>(gpu: &Gpu, x: &Device<T>, #[out] result: &mut Device<T>) -> Result<()> {
    if result.len() != 1 {
        return Err(wrong_len("sum", "result", result.len(), 1));
    }
    let s = gpu.stream();
    s.run(reduce::<T, SUM>(gpu, &x, &mut result));
    Ok(())
}

/// Writes the least element of `x` to `result`, ignoring NaNs.
///
/// If there is none, it writes infinity, or the highest integer.
///
/// # Errors
///
/// If the length of `result` is not 1.
#[gpu_pipeline]
pub fn minimum<T: Number>(gpu: &Gpu, x: &Device<T>, #[out] result: &mut Device<T>) -> Result<()> {
    if result.len() != 1 {
        return Err(wrong_len("minimum", "result", result.len(), 1));
    }
    let s = gpu.stream();
    s.run(reduce::<T, MINIMUM>(gpu, &x, &mut result));
    Ok(())
}

/// Writes the greatest element of `x` to `result`, ignoring NaNs.
///
/// If there is none, it writes negative infinity, or the lowest integer.
///
/// # Errors
///
/// If the length of `result` is not 1.
#[gpu_pipeline]
pub fn maximum<T: Number>(gpu: &Gpu, x: &Device<T>, #[out] result: &mut Device<T>) -> Result<()> {
    if result.len() != 1 {
        return Err(wrong_len("maximum", "result", result.len(), 1));
    }
    let s = gpu.stream();
    s.run(reduce::<T, MAXIMUM>(gpu, &x, &mut result));
    Ok(())
}

/// Writes the sum of `x[i] * y[i]` to `result`.
///
/// # Errors
///
/// If `x` and `y` differ in length, or the length of `result` is not 1.
#[gpu_pipeline]
pub fn dot<T: Number>(
    gpu: &Gpu,
    x: &Device<T>,
    y: &Device<T>,
    #[out] result: &mut Device<T>,
) -> Result<()> {
    if y.len() != x.len() {
        return Err(wrong_len("dot", "y", y.len(), x.len()));
    }
    if result.len() != 1 {
        return Err(wrong_len("dot", "result", result.len(), 1));
    }
    let s = gpu.stream();
    let blocks = x.len().div_ceil(TILE).clamp(1, MOST_BLOCKS);
    let mut parts = gpu.alloc::<T::Accumulator>(blocks);
    s.launch(fold_products(&x, &y, &mut parts), Grid::blocks(blocks));
    s.launch(fold_parts::<_, T, SUM>(&parts, &mut result), Grid::blocks(1));
    Ok(())
}

/// In a kernel: the sum of `value` over the block, in every thread.
///
/// Every thread must call it, and the block must have a multiple of 32 threads.
#[gpu_fn]
pub fn block_sum<T: Number>(value: T) -> T {
    let total = over_block::<T::Accumulator, SUM>(value as T::Accumulator);
    // A second call reuses the shared memory.
    block::sync();
    total as T
}

/// In a kernel: the greatest `value` in the block, on the terms of [`block_sum`]. It ignores NaNs.
#[gpu_fn]
pub fn block_max<T: Number>(value: T) -> T {
    let greatest = over_block::<T, MAXIMUM>(value);
    block::sync();
    greatest
}

#[gpu_pipeline]
fn reduce<T: Number, const OP: u8>(
    gpu: &Gpu,
    x: &Device<T>,
    #[out] result: &mut Device<T>,
) -> Result<()> {
    let s = gpu.stream();
    let blocks = x.len().div_ceil(TILE).clamp(1, MOST_BLOCKS);
    if blocks == 1 {
        s.launch(fold::<T, T, OP>(&x, &mut result), Grid::blocks(1));
    } else {
        let mut parts = gpu.alloc::<T::Accumulator>(blocks);
        s.launch(fold::<T, _, OP>(&x, &mut parts), Grid::blocks(blocks));
        s.launch(fold_parts::<_, T, OP>(&parts, &mut result), Grid::blocks(1));
    }
    Ok(())
}

#[gpu_kernel(block = BLOCK, proved)]
fn fold<T: Number, U: Number, const OP: u8>(x: &[T], #[out] parts: &mut [U]) {
    let mut value = identity::<T::Accumulator, OP>();
    let mut first = block::index() * TILE + thread::local();
    while first < x.len() {
        for item in load(x, first, identity::<T, OP>()) {
            value = combine::<T::Accumulator, OP>(value, item as T::Accumulator);
        }
        first += block::count() * TILE;
    }
    let value = over_block::<T::Accumulator, OP>(value);
    if thread::local() == 0 {
        parts[block::index()] = value as U;
    }
}

/// The second pass. It has no loop that could be long, so the run time lets any launch start behind it.
#[gpu_kernel(block = BLOCK, proved)]
fn fold_parts<T: Number, U: Number, const OP: u8>(parts: &[T], #[out] result: &mut [U]) {
    let items = load(parts, thread::local(), identity::<T, OP>());
    let mut value = identity::<T, OP>();
    for k in 0..ITEMS {
        value = combine::<T, OP>(value, items[k]);
    }
    let value = over_block::<T, OP>(value);
    if thread::local() == 0 {
        result[0] = value as U;
    }
}

#[gpu_kernel(block = BLOCK, proved)]
fn fold_products<T: Number>(x: &[T], y: &[T], #[out] parts: &mut [T::Accumulator]) {
    let mut value = T::Accumulator::ZERO;
    let mut first = block::index() * TILE + thread::local();
    while first < x.len() {
        let (left, right) = (load(x, first, T::ZERO), load(y, first, T::ZERO));
        for k in 0..ITEMS {
            value = (left[k] as T::Accumulator).mul_add(right[k] as T::Accumulator, value);
        }
        first += block::count() * TILE;
    }
    let value = over_block::<T::Accumulator, SUM>(value);
    if thread::local() == 0 {
        parts[block::index()] = value;
    }
}

/// A thread's share of a tile.
#[gpu_fn]
fn load<T: Number>(x: &[T], first: usize, padding: T) -> [T; ITEMS] {
    let mut items = [padding; ITEMS];
    #[unroll]
    for k in 0..ITEMS {
        items[k] = element_or(x, first + k * BLOCK, padding);
    }
    items
}

#[gpu_fn]
fn over_block<T: Number, const OP: u8>(value: T) -> T {
    let of_warps = block::shared::<[T; warp::SIZE]>();
    let of_warp = over_warp::<T, OP>(value);
    if warp::lane() == 0 {
        of_warps[warp::index()] = of_warp;
    }
    block::sync();
    let is_used = warp::lane() < block::size() / warp::SIZE;
    over_warp::<T, OP>(if is_used { of_warps[warp::lane()] } else { identity::<T, OP>() })
}

#[gpu_fn]
fn over_warp<T: Number, const OP: u8>(value: T) -> T {
    match OP {
        SUM => warp::sum(value),
        MINIMUM => warp::min(value),
        _ => warp::max(value),
    }
}

#[gpu_fn]
fn combine<T: Number, const OP: u8>(a: T, b: T) -> T {
    match OP {
        SUM => a + b,
        MINIMUM => a.min(b),
        _ => a.max(b),
    }
}

/// A cast saturates, so an infinity becomes an integer's limit.
#[gpu_fn]
fn identity<T: Number, const OP: u8>() -> T {
    match OP {
        SUM => T::ZERO,
        MINIMUM => f32::INFINITY as T,
        _ => f32::NEG_INFINITY as T,
    }
}
