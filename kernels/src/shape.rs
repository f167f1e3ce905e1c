//! Checks of lengths, and the division of work among blocks.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{Error, Result};

/// The threads in a block.
pub const BLOCK: usize = 256;

/// Enough blocks to fill a GPU, and few enough for one block to combine their results at once.
pub const MOST_BLOCKS: usize = 1024;

/// The blocks for `len` elements, taken `tile` at a time. There is always one, to write a result.
pub fn blocks_for(len: usize, tile: usize) -> usize {
    len.div_ceil(tile).clamp(1, MOST_BLOCKS)
}

/// Refuses a buffer of the wrong length.
pub fn expect_len(pipeline: &str, buffer: &str, len: usize, wanted: usize) -> Result<()> {
    if len == wanted {
        return Ok(());
    }
    Err(Error::argument(format!("`{pipeline}` needs `{buffer}` of length {wanted}, not {len}")))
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

/// A block for each tile of a matrix, all along x, as the other axes hold only 65,535 blocks.
///
/// An empty matrix gets one too, so that its kernel still checks the lengths.
pub fn tile_grid(rows: usize, columns: usize, tile_rows: usize, tile_columns: usize) -> Grid {
    Grid::blocks(rows.div_ceil(tile_rows).saturating_mul(columns.div_ceil(tile_columns)).max(1))
}

/// The first row and column of this block's tile, in a [`tile_grid`].
#[gpu_fn]
pub fn tile_corner(
    rows: usize,
    columns: usize,
    tile_rows: usize,
    tile_columns: usize,
) -> (usize, usize) {
    let across = columns.div_ceil(tile_columns);
    assert!(
        block::count() == (rows.div_ceil(tile_rows) * across).max(1),
        "the grid must come from this kernel's `_grid` function, given the same sizes"
    );
    // A GPU divides in 32 bits several times as fast.
    let (tile, across) = (block::index() as u32, (across as u32).max(1));
    ((tile / across) as usize * tile_rows, (tile % across) as usize * tile_columns)
}

/// Whether `len` elements are a matrix of this size.
#[gpu_fn]
pub fn is_matrix(len: usize, rows: usize, columns: usize) -> bool {
    rows.checked_mul(columns) == Some(len)
}
