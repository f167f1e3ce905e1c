//! Short calls in which every launch has an argument that never repeats, so every node is patched.

use gpu_pipeline::prelude::*;

use super::spin::{churn, spin};
use crate::measure::{Bench, OURS, Variant, Workload, check, time};

const CALLS: usize = 100;
const TRIPS: u32 = 4;
const LEN: usize = 1024;

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "changing",
    unit: "call",
    units: CALLS,
    rounds: 15,
    targets: &[("eager", 1.0)],
    variants: |bench| Ok(vec![variant(bench, OURS, replayed), variant(bench, "eager", eager)]),
}];

type Pair = [Device<f32>; 2];

#[gpu_pipeline]
fn replayed(gpu: &Gpu, x: &mut Pair, step: f32) -> gpu_pipeline::Result<()> {
    let s = gpu.stream();
    for _ in 0..TRIPS {
        s.launch(spin(&x[0], &mut x[1], step, 1), LEN);
        s.launch(spin(&x[1], &mut x[0], step, 1), LEN);
    }
    Ok(())
}

#[gpu_pipeline(eager)]
fn eager(gpu: &Gpu, x: &mut Pair, step: f32) -> gpu_pipeline::Result<()> {
    let s = gpu.stream();
    for _ in 0..TRIPS {
        s.launch(spin(&x[0], &mut x[1], step, 1), LEN);
        s.launch(spin(&x[1], &mut x[0], step, 1), LEN);
    }
    Ok(())
}

fn variant(
    bench: &Bench,
    name: &'static str,
    pipeline: fn(&Gpu, &mut Pair, f32) -> gpu_pipeline::Result<()>,
) -> Variant {
    let (gpu, mut calls) = (bench.gpu.clone(), 0u16..);
    Variant::new(name, move || {
        let steps: Vec<_> = calls.by_ref().take(CALLS).map(f32::from).collect();
        let mut x = [gpu.upload(&[0.0; LEN])?, gpu.upload(&[0.0; LEN])?];
        let call = |&step| pipeline(&gpu, &mut x, step).and_then(|()| gpu.wait_idle());
        let elapsed = time(|| Ok(steps.iter().try_for_each(call)?))?;
        let expected = steps.iter().fold(0.0, |value, &step| churn(value, step, 2 * TRIPS));
        check(&x[0].to_vec()?, &[expected; LEN]).map(|()| elapsed)
    })
}
