//! The programs that the build script writes, and what they need around them.
//!
//! Under `--cfg rejected` it holds the faulty programs in place of the sound ones.

#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;
use gpu_pipeline_oracle::Arguments;
use gpu_pipeline_oracle::vocabulary::contents;

/// What a program returns, and the contents of the buffers that it was given.
pub type Results = (u32, Vec<Vec<u32>>);

/// A sound program.
pub struct Accepted {
    /// `case`, `explicit` or `auto`.
    pub group: &'static str,
    /// The function.
    pub source: &'static str,
    /// Runs it.
    pub call: fn(Given) -> Result<Results>,
}

/// A program that rustc must have something to say about.
pub struct Rejected {
    /// `case` or `explicit`.
    pub group: &'static str,
    /// The function.
    pub source: &'static str,
    /// Where in `rejected.rs` a message must point.
    pub lines: RangeInclusive<usize>,
    /// That message has one of these codes.
    pub codes: &'static [&'static str],
}

/// Every faulty program.
pub const REJECTED: &[Rejected] = include!(concat!(env!("OUT_DIR"), "/expectations.rs"));

/// Makes one call's arguments, as the oracle imagines them.
pub struct Given<'a> {
    gpu: &'a Gpu,
    arguments: Arguments,
    buffers: usize,
}

impl<'a> Given<'a> {
    /// No buffer is made yet.
    pub fn new(gpu: &'a Gpu, arguments: Arguments) -> Self {
        Self { gpu, arguments, buffers: 0 }
    }

    fn contents(&mut self) -> Vec<u32> {
        self.buffers += 1;
        contents(self.buffers - 1, self.arguments.n)
    }

    fn pinned(&mut self, count: usize) -> Result<Vec<Pinned<u32>>> {
        (0..count).map(|_| self.gpu.pin(&self.contents())).collect()
    }

    fn device(&mut self, count: usize) -> Result<Vec<Device<u32>>> {
        (0..count).map(|_| self.gpu.upload(&self.contents())).collect()
    }

    #[allow(dead_code, reason = "a small sample may have no program with a map")]
    fn map(&mut self) -> Result<BTreeMap<usize, Device<u32>>> {
        Ok(self.device(self.arguments.trips)?.into_iter().enumerate().collect())
    }

    fn coins(&self) -> Arguments {
        self.arguments
    }
}

/// Generated code has unused variables and needless waits.
#[allow(unused, deprecated, missing_docs, clippy::all)]
pub mod programs {
    use std::mem::swap;

    use gpu_pipeline_oracle::Arguments as Coins;
    use gpu_pipeline_oracle::vocabulary::{digest, fold, is_done, nth};

    use super::*;

    fn failure() -> gpu_pipeline::Error {
        Gpu::cpu().zeros::<u32>(usize::MAX).map(drop).expect_err("the size overflows")
    }

    #[gpu_pipeline(recordable)]
    fn derived(gpu: &Gpu, from: &Device<u32>, k: u32) -> Result<Device<u32>> {
        let s = gpu.stream();
        let mut result = gpu.alloc::<u32>(from.len());
        s.launch(map(&from, &mut result, k), from.len());
        Ok(result)
    }

    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
    #[cfg(not(rejected))]
    include!(concat!(env!("OUT_DIR"), "/accepted.rs"));

    #[cfg(rejected)]
    #[warn(deprecated)]
    mod rejected {
        use super::*;

        include!(concat!(env!("OUT_DIR"), "/rejected.rs"));
    }
}
