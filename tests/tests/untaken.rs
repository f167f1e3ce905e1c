//! A body that stays on the device and is not taken runs no panic hook. The hook is the process's,
//! so this test has a process of its own.

use std::sync::atomic::{AtomicBool, Ordering};

use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;

#[gpu_pipeline]
fn untaken(
    gpu: &Gpu,
    go: &Device<u32>,
    x: &mut Device<u32>,
    (values, list): (&[u32], &[Device<u32>]),
    (zero, five, least, nan): (u32, usize, i32, f32),
) -> Result<()> {
    let s = gpu.stream();
    if s.test(&go) {
        let part = &values[..five];
        s.fill(&mut x, part[0]);
    }
    if s.test(&go) {
        let from = &list[five];
        s.copy(&from, &mut x);
    }
    if s.test(&go) {
        let mut value = zero;
        value -= 1;
        s.fill(&mut x, value);
    }
    if s.test(&go) {
        s.fill(&mut x, -least as u32);
    }
    if s.test(&go) {
        s.fill(&mut x, least.abs() as u32);
    }
    if s.test(&go) {
        s.fill(&mut x, zero.ilog2());
    }
    if s.test(&go) {
        s.fill(&mut x, zero.div_ceil(zero));
    }
    if s.test(&go) {
        s.fill(&mut x, five.pow(99) as u32);
    }
    if s.test(&go) {
        s.fill(&mut x, nan.clamp(0.0, nan) as u32);
    }
    Ok(())
}

struct Layer {
    steps: Vec<u32>,
}

impl Layer {
    #[gpu_pipeline]
    fn divide(&self, gpu: &Gpu, x: &mut Device<u32>, by: usize) -> Result<()> {
        gpu.stream().fill(&mut x, (self.steps.len() / by) as u32);
        Ok(())
    }

    #[gpu_pipeline]
    fn pick(&self, gpu: &Gpu, x: &mut Device<u32>, at: usize) -> Result<()> {
        let step = self.steps[at];
        gpu.stream().fill(&mut x, step);
        Ok(())
    }

    #[gpu_pipeline]
    fn scan(&self, gpu: &Gpu, x: &mut Device<u32>, sizes: &[u32]) -> Result<()> {
        let s = gpu.stream();
        let mut at = 0usize;
        while sizes[at] != 0 {
            s.fill(&mut x, 1);
            at += 1;
        }
        Ok(())
    }

    #[gpu_pipeline]
    fn untaken(
        &self,
        gpu: &Gpu,
        go: &Device<u32>,
        x: &mut Device<u32>,
        zero: usize,
        sizes: &[u32],
    ) -> Result<()> {
        let s = gpu.stream();
        if s.test(&go) {
            s.run(self.divide(gpu, &mut x, zero));
        }
        if s.test(&go) {
            s.run(self.pick(gpu, &mut x, zero));
        }
        if s.test(&go) {
            s.run(self.divide(gpu, &mut x, zero - 1));
        }
        if s.test(&go) {
            s.run(self.scan(gpu, &mut x, sizes));
        }
        Ok(())
    }
}

#[test]
fn nothing_panics() -> Result<()> {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let (gpu, usual) = (Gpu::new()?, std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        HAS_RUN.store(true, Ordering::Relaxed);
        usual(panic);
    }));
    let mut x = gpu.upload(&[7])?;
    untaken(&gpu, &gpu.zeros(1)?, &mut x, (&[], &[]), (0, 5, i32::MIN, f32::NAN))?;
    Layer { steps: Vec::new() }.untaken(&gpu, &gpu.zeros(1)?, &mut x, 0, &[1, 2])?;
    assert!(!HAS_RUN.load(Ordering::Relaxed));
    assert_eq!(x.to_vec()?, [7]);
    Ok(())
}
