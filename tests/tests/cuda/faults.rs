//! A kernel's fault reaches the right wait, and leaves the `Gpu` usable.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};

use crate::kernels::{LEN, count_down, incremented, random, slow_increment};
use crate::{cuda, is_child, on_every_path, run_child};

#[gpu_kernel]
fn poke(values: &mut [u32], index: usize) {
    if thread::index() == 0 {
        values[index] += 1;
    }
}

#[gpu_pipeline]
fn poke_often(gpu: &Gpu, values: &mut Device<u32>, index: usize) -> Result<()> {
    let s = gpu.stream();
    for _ in 0..4 {
        s.launch(poke(&mut values, index), 1);
    }
    Ok(())
}

#[gpu_pipeline]
fn increment(gpu: &Gpu, values: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(slow_increment(&mut values, 1), LEN);
    Ok(())
}

fn assert_fault<T>(outcome: Result<T>, index: usize) {
    let error = outcome.err().expect("a fault");
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::Kernel, "{message}");
    let parts = ["`poke`", "faults.rs:", &format!("index {index} ")];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_fault_surfaces_at_the_wait_for_its_own_work() {
    on_every_path(|gpu| {
        for index in 10..14 {
            let mut bystander = gpu.upload(&random(LEN, 1))?;
            let (mut bad, mut good) = (gpu.upload(&[0; 3])?, gpu.upload(&[0; 3])?);
            increment(gpu, &mut bystander)?;
            poke_often(gpu, &mut bad, index)?;
            assert!(bystander.to_vec()? == incremented(&random(LEN, 1)));
            assert_fault(bad.to_vec(), index);
            poke_often(gpu, &mut good, 1)?;
            assert_eq!(good.to_vec()?, [0, 4, 0]);
        }
        Ok(())
    });
}

#[gpu_pipeline]
fn poke_until(
    gpu: &Gpu,
    values: &mut Device<u32>,
    left: &mut Device<u32>,
    index: usize,
) -> Result<()> {
    let s = gpu.stream();
    while s.test(&left) {
        s.launch(poke(&mut values, index), 1);
        s.launch(count_down(&mut left), 1);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_fault_ends_a_loop_that_would_run_for_hours() {
    on_every_path(|gpu| {
        let (mut values, mut left) = (gpu.upload(&[0; 3])?, gpu.upload(&[u32::MAX])?);
        assert_fault(poke_until(gpu, &mut values, &mut left, 3).and_then(|()| gpu.wait_idle()), 3);
        let (mut values, mut left) = (gpu.upload(&[0; 3])?, gpu.upload(&[40])?);
        poke_until(gpu, &mut values, &mut left, 2)?;
        assert_eq!(values.to_vec()?, [0, 0, 40]);
        Ok(())
    });
}

#[gpu_kernel]
fn wild(values: &mut [u32], index: usize) {
    // SAFETY: none, since the test wants an illegal address.
    unsafe { *values.get_unchecked_mut(index) = 1 };
}

#[gpu_pipeline]
fn write_wildly(gpu: &Gpu, values: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(wild(&mut values, 1 << 44), 1);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn after_a_sticky_error_every_call_says_so() -> Result<()> {
    if !is_child() {
        run_child(&[]);
        return Ok(());
    }
    let gpu = cuda();
    let (mut values, mut others) = (gpu.upload(&[0; 3])?, gpu.upload(&[0; LEN])?);
    let first = write_wildly(&gpu, &mut values).and_then(|()| gpu.wait_idle());
    let later = [increment(&gpu, &mut others), others.to_vec().map(drop), Gpu::cuda(0).map(drop)];
    for error in [first].into_iter().chain(later).map(Result::unwrap_err) {
        assert_eq!(error.kind(), ErrorKind::Device, "{error}");
        assert!(error.to_string().contains("until the process restarts"), "{error}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn memory_that_is_not_there_is_refused() -> Result<()> {
    let gpu = cuda();
    assert_eq!(gpu.zeros::<u8>(1 << 46).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!(gpu.upload(&[1, 2])?.to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn a_device_that_is_not_there_is_refused() {
    assert_eq!(Gpu::cuda(usize::MAX).unwrap_err().kind(), ErrorKind::Setup);
}

#[test]
fn an_unknown_feature_is_refused() {
    if is_child() {
        return println!("{}", Gpu::cuda(0).unwrap_err());
    }
    let printed = run_child(&[("GPU_PIPELINE_DISABLE", "pdl,warp".as_ref())]);
    assert!(printed.contains("GPU_PIPELINE_DISABLE names \"warp\""), "{printed}");
}
