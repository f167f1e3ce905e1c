//! A test problem, and the host's check of an answer.

use sprs::{CsMatI, TriMatI};

/// The five-point Laplacian on a square grid.
pub fn poisson(side: usize) -> CsMatI<f64, u32> {
    let n = side * side;
    let mut a = TriMatI::new((n, n));
    for i in 0..n {
        a.add_triplet(i, i, 4.0);
        let (west, north) = ((i % side > 0).then(|| i - 1), i.checked_sub(side));
        for j in west.into_iter().chain(north) {
            a.add_triplet(i, j, -1.0);
            a.add_triplet(j, i, -1.0);
        }
    }
    a.to_csr()
}

/// `|b - A x| / |b|`.
pub fn relative_residual(a: &CsMatI<f64, u32>, x: &[f64], b: &[f64]) -> f64 {
    let products = a.outer_iterator().map(|row| row.iter().map(|(j, a)| a * x[j]).sum::<f64>());
    let misses: f64 = products.zip(b).map(|(product, b)| (b - product).powi(2)).sum();
    (misses / b.iter().map(|b| b * b).sum::<f64>()).sqrt()
}
