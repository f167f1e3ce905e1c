//! Compaction: a prefix sum of the flags gives each kept element its place.

use gpu_pipeline::Result;
use gpu_pipeline::kernel::{Data, Integer};
use gpu_pipeline::prelude::*;

use crate::reduce::block_sum;
use crate::scan::{ITEMS, TILE, block_scan, block_total, neighbours, span};
use crate::shape::{BLOCK, blocks_for, expect_countable, expect_len};

/// Copies each `x[i]` whose `keep[i]` is not zero to the front of `kept`, in order.
///
/// Their number goes to `count`, ready for [`Grid::counted_by`]. The rest of `kept` is unspecified.
///
/// ```
/// # let gpu = gpu_pipeline::Gpu::new()?;
/// let (x, keep) = (gpu.upload(&[1.5, 2.5, 3.5])?, gpu.upload(&[1_u8, 0, 1])?);
/// let (mut kept, mut count) = (gpu.zeros(3)?, gpu.zeros(1)?);
/// gpu_pipeline_kernels::compact(&gpu, &x, &keep, &mut kept, &mut count)?;
/// assert_eq!(count.to_vec()?, [2]);
/// assert_eq!(kept.to_vec()?[..2], [1.5, 3.5]);
/// # Ok::<(), gpu_pipeline::Error>(())
/// ```
///
/// # Errors
///
/// If `x`, `keep` and `kept` differ in length or are longer than `u32::MAX`, or the length of
/// `count` is not 1.
#[gpu_pipeline]
pub fn compact<T: Data, K: Integer>(
    gpu: &Gpu,
    x: &Device<T>,
    keep: &Device<K>,
    #[out] kept: &mut Device<T>,
    #[out] count: &mut Device<u32>,
) -> Result<()> {
    expect_countable("compact", x.len())?;
    expect_len("compact", "keep", keep.len(), x.len())?;
    expect_len("compact", "kept", kept.len(), x.len())?;
    expect_len("compact", "count", count.len(), 1)?;
    let s = gpu.stream();
    let blocks = blocks_for(x.len(), TILE);
    let mut counts = gpu.alloc::<u32>(blocks);
    s.launch(count_spans(&keep, &mut counts), Grid::blocks(blocks));
    s.launch(pack_spans(&x, &keep, &counts, &mut kept, &mut count), Grid::blocks(blocks));
    Ok(())
}

#[gpu_kernel(block = BLOCK)]
fn count_spans<K: Integer>(keep: &[K], #[out] counts: &mut [u32]) {
    let (start, end) = span(keep.len());
    let mut own = 0;
    for first in (start + thread::local() * ITEMS..end).step_by(TILE) {
        own += count_set(neighbours(keep, first));
    }
    let total = block_sum(own);
    if thread::local() == 0 {
        counts[block::index()] = total;
    }
}

#[gpu_kernel(block = BLOCK)]
fn pack_spans<T: Data, K: Integer>(
    x: &[T],
    keep: &[K],
    counts: &[u32],
    #[out] kept: &mut [T],
    #[out] count: &mut [u32],
) {
    let (start, end) = span(keep.len());
    let mut carry = block_total(&counts[..block::index()]);
    for tile in (start..end).step_by(TILE) {
        let first = tile + thread::local() * ITEMS;
        let flags = neighbours(keep, first);
        let (before, total) = block_scan(count_set(flags));
        let mut place = (carry + before) as usize;
        for k in 0..ITEMS {
            if flags[k] != K::ZERO {
                kept[place] = x[first + k];
                place += 1;
            }
        }
        carry += total;
    }
    if thread::index() == thread::count() - 1 {
        count[0] = carry;
    }
}

#[gpu_fn]
fn count_set<K: Integer>(flags: [K; ITEMS]) -> u32 {
    let mut count = 0;
    for flag in flags {
        count += (flag != K::ZERO) as u32;
    }
    count
}
