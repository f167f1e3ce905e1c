//! Checks of lengths, and the division of work among blocks.

use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;
use gpu_pipeline::{Error, Result};

/// The threads in a block.
pub const BLOCK: usize = 256;

/// Enough blocks to fill a GPU, and few enough for one block to combine their results at once.
pub const MOST_BLOCKS: usize = 1024;

/// Up to this many elements, the CPU back end runs the kernels that suit a GPU, and so checks them.
/// Past it, where speed shows, it runs those that suit a CPU.
pub const SMALL: usize = 1 << 15;

/// The blocks for `len` elements, taken `tile` at a time. There is always one, to write a result.
pub fn blocks_for(len: usize, tile: usize) -> usize {
    len.div_ceil(tile).clamp(1, MOST_BLOCKS)
}

/// Refuses a buffer of the wrong length.
pub fn expect_len(pipeline: &str, buffer: &str, len: usize, wanted: usize) -> Result<()> {
    if len == wanted {
        return Ok(());
    }
    Err(wrong_len(pipeline, buffer, len, wanted))
}

/// The error of [`expect_len`].
pub fn wrong_len(pipeline: &str, buffer: &str, len: usize, wanted: usize) -> Error {
    Error::argument(format!("`{pipeline}` needs `{buffer}` of length {wanted}, not {len}"))
}

/// The number of rows in a buffer, which must have no part of one.
pub fn expect_rows(pipeline: &str, buffer: &str, len: usize, width: usize) -> Result<usize> {
    if width != 0 && len.is_multiple_of(width) {
        return Ok(len / width);
    }
    Err(Error::argument(format!(
        "`{pipeline}` needs `{buffer}` to be whole rows of {width} elements, but it has {len}"
    )))
}

/// Refuses more elements than a `u32` can count.
pub fn expect_countable(pipeline: &str, len: usize) -> Result<()> {
    if u32::try_from(len).is_ok() {
        return Ok(());
    }
    Err(Error::argument(format!(
        "`{pipeline}` counts in `u32`, so it cannot take {len} elements; split the input"
    )))
}

/// A block for each tile of a matrix. Rows of tiles go along y, and along z once y is full.
///
/// An empty matrix gets one block, so that its kernel still checks the lengths.
pub fn tile_grid(rows: usize, columns: usize, tile_rows: usize, tile_columns: usize) -> Grid {
    const MOST_ALONG_Y: usize = 65_535;
    if rows == 0 || columns == 0 {
        return Grid::blocks(1);
    }
    let (across, down) = (columns.div_ceil(tile_columns), rows.div_ceil(tile_rows));
    let layers = down.div_ceil(MOST_ALONG_Y);
    Grid::blocks((across, down.div_ceil(layers), layers))
}

/// The first row and column of this block's tile in a [`tile_grid`]. It may be past the matrix.
#[gpu_fn]
pub fn tile_corner(
    rows: usize,
    columns: usize,
    tile_rows: usize,
    tile_columns: usize,
) -> (usize, usize) {
    let ((x, y, z), (across, down, layers)) = (block::index_3d(), block::count_3d());
    let is_covered = across * tile_columns >= columns && down * layers * tile_rows >= rows;
    assert!(
        is_covered || rows == 0 || columns == 0,
        "the grid must come from this kernel's `_grid` function, given the same sizes"
    );
    ((z * down + y) * tile_rows, x * tile_columns)
}

/// Whether `len` elements are a matrix of this size.
#[gpu_fn]
pub fn is_matrix(len: usize, rows: usize, columns: usize) -> bool {
    if (rows | columns) <= u32::MAX as usize {
        rows * columns == len
    } else {
        rows.checked_mul(columns) == Some(len)
    }
}

/// `x[i]`, or `padding` past the end. It cannot fail, so several such loads overlap.
#[gpu_fn]
pub fn element_or<T: Number>(x: &[T], i: usize, padding: T) -> T {
    if i < x.len() { x[i] } else { padding }
}
