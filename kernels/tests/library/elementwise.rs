//! Elementwise kernels.

use gpu_pipeline::kernel::f16;
use gpu_pipeline_kernels::{add, axpy, convert, multiply, scale, subtract};

use crate::common::*;

#[derive(Clone, Copy)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Scale,
    Axpy,
    Convert,
}

#[gpu_pipeline(auto)]
fn launch(gpu: &Gpu, op: Operation, x: &Device<i32>, y: &Device<i32>) -> Result<Device<i32>> {
    let n = y.len();
    let mut z = gpu.alloc::<i32>(n);
    gpu.copy(&y, &mut z);
    match op {
        Operation::Add => gpu.launch(add(&x, &y, &mut z), n),
        Operation::Subtract => gpu.launch(subtract(&x, &y, &mut z), n),
        Operation::Multiply => gpu.launch(multiply(&x, &y, &mut z), n),
        Operation::Scale => gpu.launch(scale(&mut z, 3), n),
        Operation::Axpy => gpu.launch(axpy(&x, &mut z, 3), n),
        Operation::Convert => gpu.launch(convert(&x, &mut z), n),
    }
    Ok(z)
}

fn apply(gpu: &Gpu, op: Operation, x: &[i32], y: &[i32]) -> Result<Vec<i32>> {
    launch(gpu, op, &gpu.upload(x)?, &gpu.upload(y)?)?.to_vec()
}

#[test]
fn each_operation_matches_a_loop() -> Result<()> {
    let gpu = Gpu::new()?;
    for len in LENGTHS {
        let (x, y) = (small(len, 1), small(len, 2));
        let each = |f: fn(i32, i32) -> i32| Vec::from_iter((0..len).map(|i| f(x[i], y[i])));
        assert_eq!(apply(&gpu, Operation::Add, &x, &y)?, each(|x, y| x + y));
        assert_eq!(apply(&gpu, Operation::Subtract, &x, &y)?, each(|x, y| x - y));
        assert_eq!(apply(&gpu, Operation::Multiply, &x, &y)?, each(|x, y| x * y));
        assert_eq!(apply(&gpu, Operation::Scale, &x, &y)?, each(|_, y| 3 * y));
        assert_eq!(apply(&gpu, Operation::Axpy, &x, &y)?, each(|x, y| 3 * x + y));
        assert_eq!(apply(&gpu, Operation::Convert, &x, &y)?, x);
    }
    Ok(())
}

#[test]
fn unequal_lengths_are_refused() -> Result<()> {
    use Operation::*;
    let gpu = Gpu::new()?;
    for op in [Add, Subtract, Multiply, Axpy, Convert] {
        assert_refused(apply(&gpu, op, &[1, 2, 3], &[1, 2]), "must have equal lengths");
        assert_refused(apply(&gpu, op, &[1], &[1, 2]), "must have equal lengths");
    }
    Ok(())
}

#[gpu_pipeline(auto)]
fn doubled_bytes(gpu: &Gpu, x: &Device<f32>) -> Result<Device<u8>> {
    let n = x.len();
    let (mut halves, mut bytes) = (gpu.alloc::<f16>(n), gpu.alloc::<u8>(n));
    gpu.launch(convert(&x, &mut halves), n);
    gpu.launch(scale(&mut halves, f16::from_f32(2.0)), n);
    gpu.launch(convert(&halves, &mut bytes), n);
    Ok(bytes)
}

#[test]
fn conversions_saturate() -> Result<()> {
    let gpu = Gpu::new()?;
    let x = gpu.upload(&[-1.0, 1.75, 200.0, f32::NAN])?;
    assert_eq!(doubled_bytes(&gpu, &x)?.to_vec()?, [0, 3, 255, 0]);
    Ok(())
}
