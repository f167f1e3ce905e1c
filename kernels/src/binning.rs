//! A histogram with bins of equal width.

use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;
use gpu_pipeline::{Error, Result};

use crate::shape::{BLOCK, blocks_for, expect_countable};

/// Each block counts this many bins in shared memory, where atomics are cheap, and any others in
/// the result itself.
const SHARED_BINS: usize = 4096;

/// Counts the elements of `x` in `counts.len()` bins of equal width, which cover `low..high`.
///
/// Elements are compared as `f64`. NaNs and those outside the range, `high` included, are left out.
///
/// ```
/// # let gpu = gpu_pipeline::Gpu::new()?;
/// let (x, mut counts) = (gpu.upload(&[0_u8, 63, 64, 255])?, gpu.zeros(4)?);
/// gpu_pipeline_kernels::histogram(&gpu, &x, &mut counts, 0.0, 256.0)?;
/// assert_eq!(counts.to_vec()?, [2, 1, 0, 1]);
/// # Ok::<(), gpu_pipeline::Error>(())
/// ```
///
/// # Errors
///
/// If there are no bins, the range is empty or not finite, or `x` is longer than `u32::MAX`.
#[gpu_pipeline]
pub fn histogram<T: Number>(
    gpu: &Gpu,
    x: &Device<T>,
    #[out] counts: &mut Device<u32>,
    low: f64,
    high: f64,
) -> Result<()> {
    expect_countable("histogram", x.len())?;
    expect_bins(counts.len(), low, high)?;
    let s = gpu.stream();
    let blocks = blocks_for(x.len(), SHARED_BINS);
    s.fill(&mut counts, 0);
    s.launch(tally(&x, &mut counts, low, high), Grid::blocks(blocks));
    Ok(())
}

fn expect_bins(bins: usize, low: f64, high: f64) -> Result<()> {
    if bins == 0 {
        Err(Error::argument("`histogram` needs at least one bin, but `counts` is empty"))
    } else if low < high && ((high - low) * bins as f64).is_finite() {
        Ok(())
    } else {
        Err(Error::argument(format!(
            "`histogram` cannot divide {low:?}..{high:?} into bins; give it a finite range with \
             `low` below `high`"
        )))
    }
}

#[gpu_kernel(block = BLOCK)]
fn tally<T: Number>(x: &[T], counts: &mut [u32], low: f64, high: f64) {
    let own = block::shared::<[u32; SHARED_BINS]>();
    let shared_bins = counts.len().min(SHARED_BINS);
    for bin in (thread::local()..shared_bins).step_by(BLOCK) {
        own[bin] = 0;
    }
    block::sync();
    for i in (thread::index()..x.len()).step_by(thread::count()) {
        let value = x[i] as f64;
        if low <= value && value < high {
            // Multiplying first keeps an integer on a bin's edge from rounding into the bin below.
            let place = (value - low) * counts.len() as f64 / (high - low);
            let bin = (place as usize).min(counts.len() - 1);
            if bin < SHARED_BINS {
                atomic::add(&mut own[bin], 1);
            } else {
                atomic::add(&mut counts[bin], 1);
            }
        }
    }
    block::sync();
    for bin in (thread::local()..shared_bins).step_by(BLOCK) {
        if own[bin] != 0 {
            atomic::add(&mut counts[bin], own[bin]);
        }
    }
}
