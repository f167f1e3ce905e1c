//! Loops whose trips are all alike, of which the run time may record only a few.

use std::sync::atomic::{AtomicU32, Ordering};

use gpu_pipeline::{InOut, Launch};

use crate::common::*;

/// More calls than the run time needs to take a loop for steady.
const CALLS: u32 = 12;
const STEPS: [u32; 2] = [1, 2];

#[test]
fn every_trip_runs_and_an_event_stands_for_the_last() -> Result<()> {
    #[gpu_pipeline]
    fn relay(gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>, trips: u8, k: u32) -> Result<()> {
        let (s, t) = (gpu.stream(), gpu.stream());
        let mut done = gpu.event();
        let mut count = gpu.alloc::<u32>(1);
        s.fill(&mut count, 4);
        for _ in 1..=trips {
            s.launch(bump(&mut x, STEPS[0] * k), Grid::counted_by(&count).at_most(x.len()));
            s.launch(bump(&mut x, STEPS[1]), Grid::blocks(1).block(32));
            done = s.record();
        }
        t.wait(done);
        t.launch(gather(&x, &mut y), 4);
        Ok(())
    }

    for gpu in gpus().take(3) {
        let (mut x, mut y) = (gpu.zeros(4)?, gpu.zeros(4)?);
        for _ in 0..CALLS {
            relay(&gpu, &mut x, &mut y, 20, 3)?;
        }
        assert_eq!(y.to_vec()?, [100 * CALLS * (CALLS + 1) / 2; 4]);
    }
    Ok(())
}

static COUNT: AtomicU32 = AtomicU32::new(0);

fn counted(x: InOut<'_, u32>, k: u32) -> Launch<'_> {
    COUNT.fetch_add(1, Ordering::Relaxed);
    bump(x, k)
}

#[test]
fn a_wrapper_or_an_operator_runs_on_every_trip() -> Result<()> {
    #[derive(Clone, Copy)]
    struct Noisy;

    impl std::ops::Neg for Noisy {
        type Output = u32;

        fn neg(self) -> u32 {
            COUNT.fetch_add(1, Ordering::Relaxed);
            1
        }
    }

    #[gpu_pipeline]
    fn on_host(gpu: &Gpu, x: &mut Device<u32>, noisy: Noisy) -> Result<()> {
        let s = gpu.stream();
        for _ in 0..20 {
            s.launch(counted(&mut x, 1), 1);
        }
        for _ in 0..20 {
            s.launch(bump(&mut x, -noisy), 1);
        }
        Ok(())
    }

    #[gpu_pipeline]
    fn on_device(gpu: &Gpu, go: &mut Device<u32>, x: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        while s.test(&go) {
            s.launch(count_down(&mut go), 1);
            s.launch(counted(&mut x, 1), 1);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(1)?;
    for _ in 0..CALLS {
        on_host(&gpu, &mut x, Noisy)?;
    }
    assert_eq!((COUNT.load(Ordering::Relaxed), x.to_vec()?[0]), (40 * CALLS, 40 * CALLS));
    on_device(&gpu, &mut gpu.upload(&[3])?, &mut x)?;
    // One more, in the recording that the host gives up.
    assert_eq!(COUNT.load(Ordering::Relaxed), 40 * CALLS + 3 + 1);
    assert_eq!(x.to_vec()?, [40 * CALLS + 3]);
    Ok(())
}

#[test]
fn a_generic_kernel_is_no_wrapper() -> Result<()> {
    #[gpu_pipeline]
    fn halve(gpu: &Gpu, go: &Device<u32>, x: &mut Device<f32>) -> Result<()> {
        let s = gpu.stream();
        if s.test(&go) {
            s.launch(gpu_pipeline_kernels::scale(&mut x, 0.5), 1);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut x = gpu.upload(&[3.0])?;
    halve(&gpu, &gpu.upload(&[1])?, &mut x)?;
    assert_eq!(x.to_vec()?, [1.5]);
    Ok(())
}

/// Two blocks of it would race, so it returns a type of its own.
#[gpu_kernel(block = 32)]
fn add_next_row(y: &mut [u32]) {
    let i = block::index() * 32 + thread::local();
    y[i] += y[i + 32];
}

#[test]
fn a_kernel_for_one_block_runs_in_every_kind_of_loop() -> Result<()> {
    #[gpu_pipeline]
    fn looped(gpu: &Gpu, y: &mut Device<u32>, left: &mut Device<u32>, n: usize) -> Result<()> {
        let s = gpu.stream();
        for _ in 0..n {
            s.launch(add_next_row(&mut y), Grid::blocks(1));
        }
        while s.test(&left) {
            s.launch(add_next_row(&mut y), Grid::blocks(1));
            s.launch(count_down(&mut left), 1);
        }
        Ok(())
    }

    for gpu in gpus() {
        let mut y = gpu.upload(&[1; 64])?;
        looped(&gpu, &mut y, &mut gpu.upload(&[3])?, 5)?;
        assert_eq!(y.to_vec()?, [[9; 32], [1; 32]].concat());
    }
    Ok(())
}

#[test]
fn an_element_that_no_trip_reads_may_be_missing() -> Result<()> {
    #[gpu_pipeline]
    fn guarded(gpu: &Gpu, x: &mut Device<u32>, steps: &[u32], k: usize) -> Result<()> {
        let s = gpu.stream();
        for _ in 0..4 {
            s.launch(bump(&mut x, if k < steps.len() { steps[k] } else { 1 }), 1);
        }
        for _ in 0..4 {
            s.launch(bump(&mut x, if k > 0 { steps[k - 1] } else { 10 }), 1);
        }
        for _ in 0..steps.len() {
            s.launch(bump(&mut x, 2 * steps[0]), 1);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(1)?;
    guarded(&gpu, &mut x, &[], 0)?;
    assert_eq!(x.to_vec()?, [44]);
    Ok(())
}

#[test]
fn a_traits_method_on_a_number_with_no_type_runs_on_every_trip() -> Result<()> {
    static CALLED: AtomicU32 = AtomicU32::new(0);

    trait Rounding {
        fn next_multiple_of(self, of: u32) -> u32;
    }

    impl Rounding for u32 {
        fn next_multiple_of(self, _: u32) -> u32 {
            CALLED.fetch_add(1, Ordering::Relaxed);
            1
        }
    }

    #[gpu_pipeline]
    fn rounded(gpu: &Gpu, x: &mut Device<u32>, typed: u32) -> Result<()> {
        let (s, untyped) = (gpu.stream(), 3);
        for _ in 0..100 {
            s.launch(bump(&mut x, untyped.next_multiple_of(2)), 1);
        }
        for _ in 0..100 {
            s.launch(bump(&mut x, typed.next_multiple_of(2)), 1);
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(1)?;
    for _ in 0..CALLS {
        rounded(&gpu, &mut x, 3)?;
    }
    assert_eq!(CALLED.load(Ordering::Relaxed), 100 * CALLS);
    assert_eq!(x.to_vec()?, [500 * CALLS]);
    Ok(())
}
