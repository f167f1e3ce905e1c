//! Products of a matrix in compressed sparse rows (CSR) and a vector.

use gpu_pipeline::kernel::Number;
use gpu_pipeline::prelude::*;

/// The entries that a thread has in flight.
const ITEMS: usize = 8;

/// `y = A x`, for a matrix in compressed sparse rows. Launch a thread for each row.
///
/// Row `i` holds the entries `starts[i]..starts[i + 1]` of `columns` and `values`. One thread sums
/// them, which suits rows of up to some dozens of entries.
///
/// ```
/// # use gpu_pipeline::prelude::*;
/// # use gpu_pipeline_kernels::spmv;
/// struct Matrix {
///     starts: Device<u32>,
///     columns: Device<u32>,
///     values: Device<f64>,
/// }
///
/// #[gpu_pipeline(auto)]
/// fn times(gpu: &Gpu, a: &Matrix, x: &Device<f64>) -> gpu_pipeline::Result<Device<f64>> {
///     let mut y = gpu.alloc::<f64>(a.starts.len() - 1);
///     gpu.launch(spmv(&a.starts, &a.columns, &a.values, &x, &mut y), y.len());
///     Ok(y)
/// }
///
/// let gpu = Gpu::new()?;
/// let a = Matrix {
///     starts: gpu.upload(&[0, 2, 3])?,
///     columns: gpu.upload(&[0, 1, 1])?,
///     values: gpu.upload(&[1.0, 2.0, 3.0])?,
/// };
/// assert_eq!(times(&gpu, &a, &gpu.upload(&[1.0, 10.0])?)?.to_vec()?, [21.0, 30.0]);
/// # Ok::<(), gpu_pipeline::Error>(())
/// ```
#[gpu_kernel]
pub fn spmv<T: Number>(starts: &[u32], columns: &[u32], values: &[T], x: &[T], #[out] y: &mut [T]) {
    assert!(starts.len() == y.len() + 1, "`starts` must have one more element than `y`");
    let row = thread::index();
    if row < y.len() {
        y[row] = row_dot(starts, columns, values, x, row);
    }
}

/// In a kernel: element `row` of the product that [`spmv`] computes.
#[gpu_fn]
pub fn row_dot<T: Number>(starts: &[u32], columns: &[u32], values: &[T], x: &[T], row: usize) -> T {
    assert!(columns.len() == values.len(), "`columns` and `values` must have equal lengths");
    let (start, end) = (starts[row] as usize, starts[row + 1] as usize);
    assert!(start <= end && end <= values.len(), "`starts` must rise, to at most `values.len()`");
    let mut sum = T::ZERO;
    for first in (start..end).step_by(ITEMS) {
        // Each loop's loads overlap, as none of them waits for another.
        let mut entries = [(0, T::ZERO); ITEMS];
        #[unroll]
        for k in 0..ITEMS {
            if first + k < end {
                entries[k] = (columns[first + k], values[first + k]);
            }
        }
        let mut factors = [T::ZERO; ITEMS];
        #[unroll]
        for k in 0..ITEMS {
            if first + k < end {
                factors[k] = x[entries[k].0 as usize];
            }
        }
        #[unroll]
        for k in 0..ITEMS {
            sum = entries[k].1.mul_add(factors[k], sum);
        }
    }
    sum
}
