//! Prefix sums in two passes. Each block has one span of the input: it first totals the span, and
//! then scans it tile by tile, starting from the totals of the spans before.

use gpu_pipeline::Result;
use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;

use crate::reduce::block_sum;
use crate::shape::{BLOCK, blocks_for, element_or, expect_len};

/// The neighbouring elements that a thread takes from each tile.
pub const ITEMS: usize = 4;
pub const TILE: usize = BLOCK * ITEMS;

/// `y[i] = x[0] + … + x[i]`.
///
/// ```
/// # let gpu = gpu_pipeline::Gpu::new()?;
/// let mut y = gpu.zeros(3)?;
/// gpu_pipeline_kernels::inclusive_scan(&gpu, &gpu.upload(&[1, 2, 3])?, &mut y)?;
/// assert_eq!(y.to_vec()?, [1, 3, 6]);
/// # Ok::<(), gpu_pipeline::Error>(())
/// ```
///
/// # Errors
///
/// If `x` and `y` differ in length.
#[gpu_pipeline]
pub fn inclusive_scan<T: Number>(gpu: &Gpu, x: &Device<T>, #[out] y: &mut Device<T>) -> Result<()> {
    expect_len("inclusive_scan", "y", y.len(), x.len())?;
    let s = gpu.stream();
    s.run(scan(gpu, &x, &mut y, true));
    Ok(())
}

/// `y[i] = x[0] + … + x[i - 1]`, so `y[0]` is zero.
///
/// # Errors
///
/// If `x` and `y` differ in length.
#[gpu_pipeline]
pub fn exclusive_scan<T: Number>(gpu: &Gpu, x: &Device<T>, #[out] y: &mut Device<T>) -> Result<()> {
    expect_len("exclusive_scan", "y", y.len(), x.len())?;
    let s = gpu.stream();
    s.run(scan(gpu, &x, &mut y, false));
    Ok(())
}

#[gpu_pipeline]
fn scan<T: Number>(
    gpu: &Gpu,
    x: &Device<T>,
    #[out] y: &mut Device<T>,
    is_inclusive: bool,
) -> Result<()> {
    let s = gpu.stream();
    let blocks = blocks_for(x.len(), TILE);
    let mut totals = gpu.alloc::<T>(blocks);
    s.launch(total_spans(&x, &mut totals), Grid::blocks(blocks));
    s.launch(scan_spans(&x, &totals, &mut y, is_inclusive), Grid::blocks(blocks));
    Ok(())
}

#[gpu_kernel(block = BLOCK)]
fn total_spans<T: Number>(x: &[T], #[out] totals: &mut [T]) {
    let (start, end) = span(x.len());
    let total = block_total(&x[start..end]);
    if thread::local() == 0 {
        totals[block::index()] = total;
    }
}

#[gpu_kernel(block = BLOCK)]
fn scan_spans<T: Number>(x: &[T], totals: &[T], #[out] y: &mut [T], is_inclusive: bool) {
    let (start, end) = span(x.len());
    let mut carry = block_total(&totals[..block::index()]);
    for tile in (start..end).step_by(TILE) {
        let first = tile + thread::local() * ITEMS;
        let items = neighbours(x, first);
        let mut own = T::ZERO;
        for item in items {
            own += item;
        }
        let (before, total) = block_scan(own);
        let mut running = carry + before;
        for k in 0..ITEMS {
            if first + k < y.len() {
                y[first + k] = if is_inclusive { running + items[k] } else { running };
            }
            running += items[k];
        }
        carry += total;
    }
}

/// Where this block's share of `len` elements starts and ends. It is whole tiles, but for the last.
#[gpu_fn]
pub fn span(len: usize) -> (usize, usize) {
    let size = len.div_ceil(TILE).div_ceil(block::count()) * TILE;
    let start = (block::index() * size).min(len);
    (start, (start + size).min(len))
}

/// The elements from `first` on, and zeros past the end.
#[gpu_fn]
pub fn neighbours<T: Number>(x: &[T], first: usize) -> [T; ITEMS] {
    let mut items = [T::ZERO; ITEMS];
    for k in 0..ITEMS {
        items[k] = element_or(x, first + k, T::ZERO);
    }
    items
}

/// The sum of a slice, which the block's threads compute together.
#[gpu_fn]
pub fn block_total<T: Number>(x: &[T]) -> T {
    let mut own = T::ZERO;
    for first in (thread::local() * ITEMS..x.len()).step_by(TILE) {
        for item in neighbours(x, first) {
            own += item;
        }
    }
    block_sum(own)
}

/// The sum of `value` over the threads before this one, and over the whole block.
#[gpu_fn]
pub fn block_scan<T: Number>(value: T) -> (T, T) {
    let of_warps = block::shared::<[T; BLOCK / warp::SIZE]>();
    let mut through = value;
    for distance in [1, 2, 4, 8, 16] {
        let earlier = warp::shuffle_up(through, distance);
        if warp::lane() >= distance {
            through += earlier;
        }
    }
    if warp::lane() == warp::SIZE - 1 {
        of_warps[warp::index()] = through;
    }
    // Subtracting `value` instead would lose small floats, and turn an infinity into a NaN.
    let previous = warp::shuffle_up(through, 1);
    let mut before = if warp::lane() == 0 { T::ZERO } else { previous };
    let mut total = T::ZERO;
    block::sync();
    for other in 0..BLOCK / warp::SIZE {
        if other == warp::index() {
            before += total;
        }
        total += of_warps[other];
    }
    block::sync();
    (before, total)
}
