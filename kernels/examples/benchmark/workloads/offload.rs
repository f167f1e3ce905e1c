//! The `offload` example's layers, against their copies alone and their arithmetic alone.

#[path = "../../offload/model.rs"]
mod model;

use std::rc::Rc;

use gpu_pipeline::cublas::{Blas, Transpose, gemm};
use gpu_pipeline::prelude::*;

use self::model::{Problem, forward, rectify};
use crate::Result;
use crate::measure::{Bench, OURS, Variant, Workload, check, time};

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "offload",
    unit: "pass",
    units: 1,
    rounds: 5,
    // The copies are the slower of the two, on a device that computes at least as fast as an H100.
    targets: &[("copies", 0.91)],
    variants: |bench| {
        let problem = Rc::new(Problem::large());
        Ok(vec![
            ours(bench, problem.clone())?,
            copies(bench, problem.clone())?,
            compute(bench, problem)?,
        ])
    },
}];

fn ours(bench: &Bench, problem: Rc<Problem>) -> Result<Variant> {
    let (gpu, mut blas) = (bench.gpu.clone(), Blas::new(&bench.gpu)?);
    let layers: Vec<_> = problem.layers.iter().map(|it| gpu.pin(it)).collect::<Result<_, _>>()?;
    Ok(Variant::new(OURS, move || {
        let mut x = gpu.upload(&problem.input)?;
        let elapsed = time(|| Ok(forward(&gpu, &mut blas, &layers, &mut x, problem.width)?))?;
        problem.verify(&x.to_vec()?)?;
        Ok(elapsed)
    }))
}

/// Every layer's weights, one driver call each, and no arithmetic.
fn copies(Bench { rival, .. }: &Bench, problem: Rc<Problem>) -> Result<Variant> {
    let (stream, slot) = (rival.stream()?, rival.device::<f32>(problem.width.pow(2))?);
    let layers: Vec<_> = problem.layers.iter().map(|it| rival.pinned(it)).collect::<Result<_>>()?;
    Ok(Variant::new("copies", move || {
        slot.write(&problem.layers[0])?;
        let elapsed = time(|| {
            layers
                .iter()
                .try_for_each(|it| stream.copy(it.address(), slot.address, slot.bytes()))?;
            stream.sync()
        })?;
        check(&slot.read()?, &problem.layers[layers.len() - 1]).map(|()| elapsed)
    }))
}

#[gpu_pipeline]
fn resident(
    gpu: &Gpu,
    blas: &mut Blas,
    layers: &[Device<f32>],
    x: &mut Device<f32>,
    width: usize,
) -> gpu_pipeline::Result<()> {
    let (s, n) = (gpu.stream(), x.len());
    let mut y = gpu.alloc::<f32>(n);
    for layer in layers {
        s.call(gemm(&mut blas, &x, &layer, &mut y, [n / width, width, width], Transpose::B));
        s.launch(rectify(&y, &mut x), n);
    }
    s.sync();
    Ok(())
}

/// The same arithmetic, with every layer already on the device.
fn compute(bench: &Bench, problem: Rc<Problem>) -> Result<Variant> {
    let (gpu, mut blas) = (bench.gpu.clone(), Blas::new(&bench.gpu)?);
    let layers: Vec<_> =
        problem.layers.iter().map(|it| gpu.upload(it)).collect::<Result<_, _>>()?;
    Ok(Variant::new("compute", move || {
        let mut x = gpu.upload(&problem.input)?;
        let elapsed = time(|| Ok(resident(&gpu, &mut blas, &layers, &mut x, problem.width)?))?;
        problem.verify(&x.to_vec()?)?;
        Ok(elapsed)
    }))
}
