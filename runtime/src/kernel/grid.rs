//! How many threads a launch has, and how they form blocks.

use super::launch::{Kernel, Shape};
use crate::base::error::Result;

/// The block of a grid of one, two and three dimensions, where nothing else sets it.
pub(crate) const DEFAULT_BLOCKS: [[u32; 3]; 3] = [[256, 1, 1], [32, 8, 1], [32, 4, 2]];
pub(crate) const MOST_BLOCKS: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

/// Stands for a negative size too, so that both are refused when the grid is launched.
const TOO_LARGE: u64 = u64::MAX;

/// A size in one to three dimensions: `n`, `(width, height)` or `(width, height, depth)`, of
/// integers.
pub trait Dimensions: Copy {
    #[doc(hidden)]
    const RANK: usize;
    #[doc(hidden)]
    type Rank;
    #[doc(hidden)]
    fn sizes(self) -> [u64; 3];
}

/// One dimension.
pub trait Length: Copy {
    fn length(self) -> u64;
}

/// How many numbers of threads a grid is given as. A [`Grid`] has rank 0.
#[derive(Debug)]
pub struct Rank<const N: usize>;

macro_rules! lengths {
    ($($t:ty)*) => {$(
        impl Length for $t {
            #[inline]
            fn length(self) -> u64 {
                self.try_into().unwrap_or(TOO_LARGE)
            }
        }

        impl Dimensions for $t {
            const RANK: usize = 1;
            type Rank = Rank<1>;
            #[inline]
            fn sizes(self) -> [u64; 3] {
                [self.length(), 1, 1]
            }
        }
    )*};
}

// An unsuffixed literal is an `i32`.
lengths!(usize u64 u32 u16 i32);

impl<W: Length, H: Length> Dimensions for (W, H) {
    const RANK: usize = 2;
    type Rank = Rank<2>;
    fn sizes(self) -> [u64; 3] {
        [self.0.length(), self.1.length(), 1]
    }
}

impl<W: Length, H: Length, D: Length> Dimensions for (W, H, D) {
    const RANK: usize = 3;
    type Rank = Rank<3>;
    fn sizes(self) -> [u64; 3] {
        [self.0.length(), self.1.length(), self.2.length()]
    }
}

/// A launch's blocks, their size and their dynamic shared memory.
///
/// Unless [`Grid::block`] or the kernel's attribute sets it, a block has 256 threads.
///
/// ```
/// use gpu_pipeline::Grid;
///
/// let explicit = Grid::new(132, 512).shared::<f32>(4096);
/// let tiled = Grid::covering((1920, 1080)).block((16, 16));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    sizes: [u64; 3],
    unit: Unit,
    rank: usize,
    block: Option<[u64; 3]>,
    shared_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Blocks,
    Threads,
}

impl Grid {
    /// `blocks` blocks of `threads` threads each, as in CUDA's `<<<blocks, threads>>>`.
    pub fn new(blocks: impl Dimensions, threads: impl Dimensions) -> Self {
        Self::blocks(blocks).block(threads)
    }

    /// This many blocks.
    pub fn blocks(blocks: impl Dimensions) -> Self {
        Self { unit: Unit::Blocks, ..Self::covering(blocks) }
    }

    /// At least this many threads, rounded up to whole blocks.
    pub fn covering<D: Dimensions>(threads: D) -> Self {
        let sizes = threads.sizes();
        Self { sizes, unit: Unit::Threads, rank: D::RANK, block: None, shared_bytes: 0 }
    }

    /// Sets the size of a block.
    pub fn block(self, threads: impl Dimensions) -> Self {
        Self { block: Some(threads.sizes()), ..self }
    }

    /// Gives each block `len` elements of [`block::dynamic_shared`](crate::block::dynamic_shared).
    pub fn shared<T>(self, len: usize) -> Self {
        Self { shared_bytes: len.saturating_mul(size_of::<T>()), ..self }
    }

    #[inline]
    fn threads_in_block(&self, kernel: &Kernel) -> Result<[u32; 3]> {
        let Some(asked) = self.block else {
            return Ok(kernel.block.unwrap_or(DEFAULT_BLOCKS[self.rank - 1]));
        };
        let size = asked.iter().fold(1, |size, &n| n.saturating_mul(size));
        if !(1..=1024).contains(&size) {
            let reason = format!("a block has from 1 to 1024 threads, not {}", spell(asked));
            return Err(kernel.refuse(reason));
        }
        match kernel.block.map(|fixed| fixed.map(u64::from)) {
            Some(fixed) if fixed != asked => Err(kernel.refuse(format!(
                "its attribute demands blocks of {} threads, but the grid has blocks of {}",
                spell(fixed),
                spell(asked)
            ))),
            _ => Ok(asked.map(|n| n as u32)),
        }
    }

    #[inline]
    pub(crate) fn shape(&self, kernel: &Kernel) -> Result<Shape> {
        let threads = self.threads_in_block(kernel)?;
        let [x, y, z] = threads;
        let divisors = match self.unit {
            Unit::Blocks => [1; 3],
            Unit::Threads if self.rank == 1 => [x * y * z, 1, 1],
            Unit::Threads => threads,
        };
        let is_empty = self.sizes.contains(&0);
        let along = |axis: usize| {
            if axis >= self.rank || is_empty {
                return Ok(u32::from(axis >= self.rank));
            }
            match u32::try_from(blocks_for(self.sizes[axis], divisors[axis])) {
                Ok(count) if count <= MOST_BLOCKS[axis] => Ok(count),
                _ => Err(kernel.refuse(self.too_large(axis))),
            }
        };
        let blocks = [along(0)?, along(1)?, along(2)?];
        let shared_bytes = u32::try_from(self.shared_bytes).map_err(|_| {
            kernel.refuse("its shared memory is past 4 GiB, and a GPU has about 100 to 200 KiB")
        })?;
        Ok(Shape { blocks, threads, shared_bytes })
    }

    #[cold]
    fn too_large(&self, axis: usize) -> String {
        let unit = if self.unit == Unit::Blocks { "blocks" } else { "threads" };
        format!(
            "a grid of {} {unit} is past the limit of {} blocks along {}; let each thread do more",
            spell(self.sizes),
            MOST_BLOCKS[axis],
            ["x", "y", "z"][axis]
        )
    }
}

/// Most blocks are a power of two, for which a shift does the work of a slow division.
#[inline]
fn blocks_for(threads: u64, block: u32) -> u64 {
    let block = u64::from(block);
    if block.is_power_of_two() {
        (threads >> block.trailing_zeros()) + u64::from(threads & (block - 1) != 0)
    } else {
        threads.div_ceil(block)
    }
}

fn spell(sizes: [u64; 3]) -> String {
    let rank = sizes.iter().rposition(|&n| n != 1).map_or(1, |last| last + 1);
    let word = |&n| if n == TOO_LARGE { "(negative or huge)".into() } else { format!("{n}") };
    sizes[..rank].iter().map(word).collect::<Vec<String>>().join(" x ")
}
