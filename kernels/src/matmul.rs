//! A tiled matrix product. A block computes a tile of the result from slabs of its factors in
//! shared memory, and each thread keeps its patch of the tile in registers.

use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;

use crate::shape::{BLOCK, is_matrix, tile_corner, tile_grid};

const TILE: usize = 128;
/// The extent of a slab along the shared dimension.
const DEPTH: usize = 8;
/// The side of a thread's patch.
const PATCH: usize = 8;
/// A patch is two runs of this many rows by two of columns, so that a warp's reads of shared
/// memory are wide and fall in different banks.
const RUN: usize = PATCH / 2;
/// The elements of each slab that a thread fetches. They are neighbours in their factor.
const SHARE: usize = TILE * DEPTH / BLOCK;

/// A slab has a line for each step in depth. Its padding spreads a column over the banks.
type Slab<T> = [[T; TILE + RUN]; DEPTH];

/// The grid for a [`matmul`] whose result is `m` × `n`.
pub fn matmul_grid(m: usize, n: usize) -> Grid {
    tile_grid(m, n, TILE, TILE)
}

/// `c = a b`, where `a` is `m` × `k`, `b` is `k` × `n` and `c` is `m` × `n`. Launch a
/// [`matmul_grid`].
///
/// ```
/// # use gpu_pipeline::prelude::*;
/// # use gpu_pipeline_kernels::{matmul, matmul_grid};
/// #[gpu_pipeline(auto)]
/// fn square(gpu: &Gpu, a: &Device<f32>, n: usize) -> gpu_pipeline::Result<Device<f32>> {
///     let mut c = gpu.alloc::<f32>(a.len());
///     gpu.launch(matmul(&a, &a, &mut c, n, n, n), matmul_grid(n, n));
///     Ok(c)
/// }
///
/// let gpu = Gpu::new()?;
/// let a = gpu.upload(&[1.0, 2.0, 3.0, 4.0])?;
/// assert_eq!(square(&gpu, &a, 2)?.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
/// # Ok::<(), gpu_pipeline::Error>(())
/// ```
#[gpu_kernel(block = BLOCK, proved)]
pub fn matmul<T: Number>(a: &[T], b: &[T], #[out] c: &mut [T], m: usize, n: usize, k: usize) {
    product::<T, T, false>(a, b, c, (m, n, k));
}

/// `c = a bᵀ`, where `a` is `m` × `k`, `b` is `n` × `k` and `c` is `m` × `n`. Launch a
/// [`matmul_grid`].
#[gpu_kernel(block = BLOCK, proved)]
pub fn matmul_transposed<T: Number>(
    a: &[T],
    b: &[T],
    #[out] c: &mut [T],
    m: usize,
    n: usize,
    k: usize,
) {
    product::<T, T, true>(a, b, c, (m, n, k));
}

/// The body of a product's kernel, whose second factor may be of another type.
#[gpu_fn]
pub fn product<T: Number, B: Number, const IS_TRANSPOSED: bool>(
    a: &[T],
    b: &[B],
    #[out] c: &mut [T],
    size: (usize, usize, usize),
) {
    let (m, n, k) = size;
    assert!(is_matrix(a.len(), m, k), "`a` must have `m * k` elements");
    assert!(is_matrix(b.len(), k, n), "`b` must have `k * n` elements");
    assert!(is_matrix(c.len(), m, n), "`c` must have `m * n` elements");
    let (top, left) = tile_corner(m, n, TILE, TILE);
    if c.is_empty() {
        return;
    }
    let slabs = block::shared::<[Slab<T::Accumulator>; 2]>();
    let sums = if k.is_multiple_of(SHARE) && (IS_TRANSPOSED || n.is_multiple_of(SHARE)) {
        patch::<T, B, IS_TRANSPOSED, SHARE>(a, b, slabs, (top, left), (n, k))
    } else {
        patch::<T, B, IS_TRANSPOSED, 1>(a, b, slabs, (top, left), (n, k))
    };
    let (down, across) = patch_place();
    #[unroll]
    for i in 0..PATCH {
        #[unroll]
        for j in 0..PATCH {
            let (row, column) = (top + place(down, i), left + place(across, j));
            if row < m && column < n {
                c[row * n + column] = sums[i][j] as T;
            }
        }
    }
}

/// The row and the column of this thread's patch, among the patches of its tile.
#[gpu_fn]
fn patch_place() -> (usize, usize) {
    (thread::local() / (TILE / PATCH), thread::local() % (TILE / PATCH))
}

/// This thread's patch of the tile at `corner`. Places in the factors are counted in pieces of `UNIT`
/// elements, which must divide their rows.
#[gpu_fn]
fn patch<T: Number, B: Number, const IS_TRANSPOSED: bool, const UNIT: usize>(
    a: &[T],
    b: &[B],
    slabs: &mut [Slab<T::Accumulator>; 2],
    corner: (usize, usize),
    size: (usize, usize),
) -> [[T::Accumulator; PATCH]; PATCH] {
    let ((top, left), (n, k), me) = (corner, size, thread::local());
    let (a_row, a_depth) = (me / (DEPTH / SHARE), me % (DEPTH / SHARE) * SHARE);
    let (b_column, b_depth) =
        if IS_TRANSPOSED { (a_row, a_depth) } else { (warp::lane() * SHARE, warp::index()) };
    let (down, across) = patch_place();

    let mut a_at = ((top + a_row) * k + a_depth) / UNIT;
    let b_first =
        if IS_TRANSPOSED { (left + b_column) * k + b_depth } else { b_depth * n + left + b_column };
    let mut b_at = b_first / UNIT;
    // What is left of `a`'s row. What a thread reads past the end of a row of an untransposed `b`
    // reaches only sums that are never written out.
    let mut rest = k as isize - a_depth as isize;
    let mut a_share = fetch::<T, UNIT>(a, a_at, rest);
    let mut b_share = fetch::<B, UNIT>(b, b_at, if IS_TRANSPOSED { rest } else { isize::MAX });
    let mut sums = [[T::Accumulator::ZERO; PATCH]; PATCH];
    #[unroll(1)]
    for _ in 0..k.div_ceil(DEPTH) {
        #[unroll]
        for i in 0..SHARE {
            slabs[0][a_depth + i][a_row] = a_share[i] as T::Accumulator;
        }
        #[unroll]
        for i in 0..SHARE {
            if IS_TRANSPOSED {
                slabs[1][b_depth + i][b_column] = b_share[i] as T::Accumulator;
            } else {
                slabs[1][b_depth][b_column + i] = b_share[i] as T::Accumulator;
            }
        }
        block::sync();
        // The next slabs load while these are multiplied.
        a_at += DEPTH / UNIT;
        b_at += if IS_TRANSPOSED { DEPTH / UNIT } else { DEPTH / UNIT * n };
        rest -= DEPTH as isize;
        a_share = fetch::<T, UNIT>(a, a_at, rest);
        b_share = fetch::<B, UNIT>(b, b_at, if IS_TRANSPOSED { rest } else { isize::MAX });
        #[unroll]
        for depth in 0..DEPTH {
            let (column, row) = (pick(&slabs[0][depth], down), pick(&slabs[1][depth], across));
            add_outer_product(&mut sums, column, row);
        }
        block::sync();
    }
    sums
}

/// A thread's share of a slab: up to `count` elements from piece `first` on, and then zeros.
#[gpu_fn]
fn fetch<T: Number, const UNIT: usize>(x: &[T], first: usize, count: isize) -> [T; SHARE] {
    let mut share = [T::ZERO; SHARE];
    #[unroll]
    for piece in 0..SHARE / UNIT {
        let (start, end) = ((first + piece) * UNIT, (first + piece) * UNIT + UNIT);
        if (count > piece as isize) & (start <= end) & (end <= x.len()) {
            let whole = &x[start..end];
            #[unroll]
            for i in 0..UNIT {
                share[piece * UNIT + i] = whole[i];
            }
        }
    }
    share
}

/// Where row or column `i` of a patch lies in the tile.
#[gpu_fn]
fn place(patch: usize, i: usize) -> usize {
    i / RUN * (TILE / 2) + patch * RUN + i % RUN
}

/// The elements of one line of a slab that a patch needs.
#[gpu_fn]
fn pick<T: Number>(line: &[T], patch: usize) -> [T; PATCH] {
    let mut items = [T::ZERO; PATCH];
    #[unroll]
    for i in 0..PATCH {
        items[i] = line[place(patch, i)];
    }
    items
}

/// Goes down one column and up the next, so that each product shares a factor with the one before. A
/// GPU then reads fewer registers.
#[gpu_fn]
fn add_outer_product<T: Number>(sums: &mut [[T; PATCH]; PATCH], a: [T; PATCH], b: [T; PATCH]) {
    #[unroll]
    for j in 0..PATCH {
        #[unroll]
        for step in 0..PATCH {
            let i = if j % 2 == 0 { step } else { PATCH - 1 - step };
            sums[i][j] = a[i].mul_add(b[j], sums[i][j]);
        }
    }
}
