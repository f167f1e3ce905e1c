//! A histogram with bins of equal width.
//!
//! Each block counts in shared memory, and adds its counts to the result at the end. Where there is
//! room, each lane has a copy of the bins in a bank of its own, so no two lanes wait for each other.

use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;
use gpu_pipeline::{Error, Result};

use crate::pieces::load_pieces;
use crate::shape::{blocks_for, expect_countable};

const BLOCK: usize = 512;
/// Each block clears its own counts and adds them up, so there are only enough to keep a GPU busy.
const MOST_BLOCKS: usize = 256;
/// The counts in a block's shared memory. Any bins past this many are counted in the result itself.
const SHARED: usize = 8192;
/// A thread has `ROWS` pieces of `PIECE` elements in flight.
const ROWS: usize = 4;
const PIECE: usize = 4;
const TILE: usize = BLOCK * ROWS * PIECE;

/// Adding 2⁵² rounds a float to an integer, and leaves that in its low bits.
const ROUNDER: f64 = (1_u64 << 52) as f64;

/// Bins of equal width over `low..high`.
#[gpu_struct]
#[derive(Clone, Copy)]
#[repr(C)]
struct Bins {
    low: f64,
    high: f64,
    count: f64,
    /// `high - low`, and its reciprocal.
    span: f64,
    inverse: f64,
}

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
/// If there are no bins, the range is empty or not finite, or a buffer is longer than `u32::MAX`.
#[gpu_pipeline]
pub fn histogram<T: Number>(
    gpu: &Gpu,
    x: &Device<T>,
    #[out] counts: &mut Device<u32>,
    low: f64,
    high: f64,
) -> Result<()> {
    expect_countable("histogram", x.len())?;
    let bins = Bins::new(counts.len(), low, high)?;
    let s = gpu.stream();
    s.fill(&mut counts, 0);
    let grid = Grid::blocks(blocks_for(x.len(), TILE).min(MOST_BLOCKS));
    if counts.len() <= SHARED {
        s.launch(tally::<T, true>(&x, &mut counts, bins), grid);
    } else {
        s.launch(tally::<T, false>(&x, &mut counts, bins), grid);
    }
    Ok(())
}

impl Bins {
    fn new(count: usize, low: f64, high: f64) -> Result<Self> {
        expect_countable("histogram", count)?;
        let (count, span) = (count as f64, high - low);
        if count == 0.0 {
            Err(Error::argument("`histogram` needs at least one bin, but `counts` is empty"))
        } else if low < high && (span * count).is_finite() && span.recip().is_finite() {
            Ok(Self { low, high, count, span, inverse: span.recip() })
        } else {
            Err(Error::argument(format!(
                "`histogram` cannot divide {low:?}..{high:?} into bins; give it a finite range \
                 with `low` below `high`"
            )))
        }
    }

    /// The bin of a value in the range. One that is just below `high` may get one past the last.
    ///
    /// It is `(value - low) * count / span`, rounded down. A division is slow, so this estimates the
    /// nearest edge between bins, and multiplies back to see which side the value is on. That is
    /// exact for an integer on an edge.
    #[gpu_fn]
    fn of(self, value: f64) -> u32 {
        let place = (value - self.low) * self.count;
        let edge = place.mul_add(self.inverse, ROUNDER);
        let is_below = place < (edge - ROUNDER) * self.span;
        edge.to_bits() as u32 - is_below as u32
    }
}

/// `FITS` says that every bin has a place in shared memory.
#[gpu_kernel(block = BLOCK, proved)]
fn tally<T: Number, const FITS: bool>(x: &[T], counts: &mut [u32], bins: Bins) {
    let own = block::shared::<[u32; SHARED]>();
    let shared_bins = counts.len().min(SHARED);
    // A power of two. Copy `c` of bin `b` is `own[b * copies + c]`.
    let copies = 1_usize << (SHARED / shared_bins).min(warp::SIZE).ilog2();
    for i in (thread::local()..shared_bins * copies).step_by(BLOCK) {
        own[i] = 0;
    }
    block::sync();

    let tiles = x.len() / TILE;
    for tile in (block::index()..tiles).step_by(block::count()) {
        let first = tile * BLOCK * ROWS + thread::local();
        let pieces = load_pieces::<T, PIECE, ROWS, BLOCK>(x, first);
        #[unroll]
        for i in 0..ROWS * PIECE {
            count::<FITS>(own, counts, bins, copies as u32, pieces[i / PIECE][i % PIECE] as f64);
        }
    }
    for i in (tiles * TILE + thread::index()..x.len()).step_by(thread::count()) {
        count::<FITS>(own, counts, bins, copies as u32, x[i] as f64);
    }
    block::sync();

    for bin in (thread::local()..shared_bins).step_by(BLOCK) {
        let mut total = 0;
        // Each lane starts at another copy, and so in another bank.
        for copy in warp::lane()..warp::lane() + copies {
            total += own[bin * copies + (copy & (copies - 1))];
        }
        if total != 0 {
            atomic::add(&mut counts[bin], total);
        }
    }
}

#[gpu_fn]
fn count<const FITS: bool>(
    own: &mut [u32; SHARED],
    counts: &mut [u32],
    bins: Bins,
    copies: u32,
    value: f64,
) {
    let is_inside = (bins.low <= value) & (value < bins.high);
    let bin = bins.of(value).min(counts.len() as u32 - 1);
    // With more than one copy, every bin has a slot.
    let slot = (bin * copies + (warp::lane() as u32 & (copies - 1))) as usize;
    // Adding zero is quicker than a branch.
    if FITS || slot < SHARED {
        atomic::add(&mut own[slot % SHARED], is_inside as u32);
    } else if is_inside {
        atomic::add(&mut counts[bin as usize], 1);
    }
}
