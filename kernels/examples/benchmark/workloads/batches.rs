//! Calls of cuBLAS whose batch has another size and place each time, so that no graph fits twice.

use std::ops::Range;

use gpu_pipeline::cublas::{Blas, Transpose, gemm};
use gpu_pipeline::prelude::*;

use crate::Result;
use crate::measure::{Bench, OURS, Variant, Workload, check, time};

const CALLS: usize = 100;
const TRIPS: usize = 8;
const WIDTH: usize = 256;
const ROWS: usize = 512;

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "batches",
    unit: "call",
    units: CALLS,
    rounds: 31,
    targets: &[("eager", 0.91)],
    variants: |bench| Ok(vec![variant(bench, OURS, by_default)?, variant(bench, "eager", eager)?]),
}];

type Pair = [Device<f32>; 2];
type Pipeline =
    fn(&Gpu, &mut Blas, &Device<f32>, &mut Pair, &Range<usize>) -> gpu_pipeline::Result<()>;

macro_rules! layers {
    ($name:ident($($option:ident)?)) => {
        #[gpu_pipeline($($option)?)]
        fn $name(
            gpu: &Gpu,
            blas: &mut Blas,
            w: &Device<f32>,
            x: &mut Pair,
            rows: &Range<usize>,
        ) -> gpu_pipeline::Result<()> {
            let s = gpu.stream();
            let (a, b, sizes) = (rows.start * WIDTH, rows.end * WIDTH, [rows.len(), WIDTH, WIDTH]);
            for _ in 0..TRIPS {
                s.call(gemm(&mut blas, &x[0][a..b], &w, &mut x[1][a..b], sizes, Transpose::Neither));
                s.call(gemm(&mut blas, &x[1][a..b], &w, &mut x[0][a..b], sizes, Transpose::Neither));
            }
            s.sync();
            Ok(())
        }
    };
}

layers!(by_default());
layers!(eager(eager));

fn matrix(rows: usize, element: impl Fn(usize, usize) -> usize) -> Vec<f32> {
    (0..rows * WIDTH).map(|i| element(i / WIDTH, i % WIDTH) as f32).collect()
}

fn variant(bench: &Bench, name: &'static str, pipeline: Pipeline) -> Result<Variant> {
    let (gpu, mut blas) = (bench.gpu.clone(), Blas::new(&bench.gpu)?);
    // A product with these weights rotates each row by one place.
    let weights = gpu.upload(&matrix(WIDTH, |row, column| (row == (column + 1) % WIDTH).into()))?;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut batch = move || {
        let first = rng.usize(..ROWS / 2);
        first..first + rng.usize(1..ROWS / 2)
    };
    Ok(Variant::new(name, move || {
        let batches: Vec<_> = (0..CALLS).map(|_| batch()).collect();
        let start = matrix(ROWS, |_, column| column);
        let mut x = [gpu.upload(&start)?, gpu.upload(&start)?];
        let call = |rows| pipeline(&gpu, &mut blas, &weights, &mut x, rows);
        let elapsed = time(|| Ok(batches.iter().try_for_each(call)?))?;

        let calls_on = |row| batches.iter().filter(|rows| rows.contains(&row)).count();
        let turns: Vec<_> = (0..ROWS).map(|row| 2 * TRIPS * calls_on(row)).collect();
        let expected = matrix(ROWS, |row, column| (column + turns[row]) % WIDTH);
        check(&x[0].to_vec()?, &expected).map(|()| elapsed)
    }))
}
