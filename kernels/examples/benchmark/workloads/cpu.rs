//! An elementwise kernel on the CPU back end, against a plain loop. Both use one thread.

use std::hint::black_box;

use gpu_pipeline::prelude::*;
use gpu_pipeline_kernels::axpy;

use crate::Result;
use crate::measure::{OURS, Variant, Workload, check, time};

const LEN: usize = 1 << 20;
const REPEATS: usize = 20;

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "cpu-saxpy",
    unit: "call",
    units: REPEATS,
    rounds: 11,
    targets: &[("loop", 0.34)],
    variants: |_| Ok(vec![ours()?, plain()]),
}];

#[gpu_pipeline]
fn repeat(gpu: &Gpu, x: &Device<f32>, y: &mut Device<f32>) -> gpu_pipeline::Result<()> {
    let s = gpu.stream();
    for _ in 0..REPEATS {
        s.launch(axpy(&x, &mut y, 2.0), LEN);
    }
    Ok(())
}

fn ramp(scale: usize) -> Vec<f32> {
    (0..LEN).map(|i| (i % 1009 * scale) as f32).collect()
}

fn ours() -> Result<Variant> {
    let gpu = Gpu::cpu();
    let x = gpu.upload(&ramp(1))?;
    Ok(Variant::new(OURS, move || {
        let mut y = gpu.upload(&ramp(1))?;
        gpu.wait_idle()?;
        let elapsed = time(|| Ok(repeat(&gpu, &x, &mut y).and_then(|()| gpu.wait_idle())?))?;
        check(&y.to_vec()?, &ramp(1 + 2 * REPEATS)).map(|()| elapsed)
    }))
}

fn plain() -> Variant {
    let x = ramp(1);
    Variant::new("loop", move || {
        let (mut y, a) = (ramp(1), black_box(2.0));
        let elapsed = time(|| {
            for _ in 0..REPEATS {
                black_box(&mut y).iter_mut().zip(&x).for_each(|(y, x)| *y += a * x);
            }
            Ok(())
        })?;
        check(&y, &ramp(1 + 2 * REPEATS)).map(|()| elapsed)
    })
}
