//! Waits for short graphs, whose end the host learns from a flag in pinned memory.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};

use crate::on_every_path;

const LEN: usize = 4096;

/// `order` has the index that each thread reads.
#[gpu_kernel]
fn permute(x: &[u32], order: &[u32], #[out] y: &mut [u32]) {
    let i = thread::index();
    if i < y.len() {
        y[i] = x[order[i] as usize] + 1;
    }
}

struct Buffers {
    input: Pinned<u32>,
    order: Pinned<u32>,
    x: Device<u32>,
    output: Pinned<u32>,
}

impl Buffers {
    fn new(gpu: &Gpu) -> Result<Self> {
        let order = gpu.pin(&Vec::from_iter((0..LEN as u32).rev()))?;
        Ok(Self { input: gpu.pinned(LEN)?, order, x: gpu.zeros(LEN)?, output: gpu.pinned(LEN)? })
    }

    /// The last kernel writes the host's memory itself.
    #[gpu_pipeline]
    fn add_two(&mut self, gpu: &Gpu) -> Result<()> {
        let s = gpu.stream();
        s.launch(permute(&self.input, &self.order, &mut self.x), LEN);
        s.launch(permute(&self.x, &self.order, &mut self.output), LEN);
        s.sync();
        Ok(())
    }

    fn check_call(&mut self, gpu: &Gpu, value: u32) -> Result<()> {
        self.input.fill(value);
        self.add_two(gpu)?;
        assert!(self.output.iter().rev().all(|&it| it == value + 2), "for {value}");
        Ok(())
    }
}

#[gpu_pipeline]
fn leave_running(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    gpu.stream().fill(&mut x, 0);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn each_wait_shows_all_of_its_own_results() {
    on_every_path(|gpu| {
        let mut buffers = Buffers::new(gpu)?;
        (0..60).try_for_each(|call| {
            if call % 7 == 0 {
                leave_running(gpu, &mut buffers.x)?;
            }
            buffers.check_call(gpu, call)
        })
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_fault_is_reported_by_its_own_wait() {
    on_every_path(|gpu| {
        let mut buffers = Buffers::new(gpu)?;
        for round in 0..3 {
            (0..8).try_for_each(|call| buffers.check_call(gpu, 8 * round + call))?;
            buffers.order[LEN - 1] = LEN as u32;
            assert_eq!(buffers.add_two(gpu).unwrap_err().kind(), ErrorKind::Kernel);
            buffers.order[LEN - 1] = 0;
        }
        Ok(())
    });
}
