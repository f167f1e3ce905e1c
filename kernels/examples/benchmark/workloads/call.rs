//! A whole small call: upload 4 KiB, run one kernel on another stream, download, and wait.

use cudarc::driver::CudaEvent;
use gpu_pipeline::prelude::*;

use super::spin::{self, churn, spin};
use crate::Result;
use crate::measure::{Bench, OURS, Variant, Workload, check, time};
use crate::rival::{Host, Kernel, Launches, Memory, Stream};

const CALLS: usize = 200;
const LEN: usize = 1024;
const BYTES: usize = LEN * size_of::<f32>();
const GRID: (usize, usize) = (LEN / 256, 256);

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "call",
    unit: "call",
    units: CALLS,
    rounds: 101,
    targets: &[("streams", 1.4), ("best", 0.9)],
    variants: |bench| {
        let plain = || ByHand::new(bench, Launches::Plain);
        Ok(vec![
            ours(bench)?,
            plain()?.variant("streams", ByHand::on_two_streams),
            plain()?.variant("one-stream", ByHand::on_one_stream),
            plain()?.into_graph("graph", ByHand::on_one_stream)?,
            ByHand::new(bench, Launches::Programmatic)?.into_graph("best", ByHand::with_kernels)?,
            plain()?.into_graph("fused", ByHand::as_one_kernel)?,
        ])
    },
}];

#[gpu_pipeline]
fn call(gpu: &Gpu, input: &Pinned<f32>, output: &mut Pinned<f32>) -> gpu_pipeline::Result<()> {
    let (up, work) = (gpu.stream(), gpu.stream());
    let mut x = gpu.alloc::<f32>(LEN);
    let mut y = gpu.alloc::<f32>(LEN);
    up.copy(&input, &mut x);
    let arrived = up.record();
    work.wait(arrived);
    work.launch(spin(&x, &mut y, 1.0, 1), LEN);
    work.copy(&y, &mut output);
    work.sync();
    Ok(())
}

fn start() -> Vec<f32> {
    (0..LEN).map(|i| i as f32).collect()
}

/// Each call's first input is the last one's first output, so the check covers every call.
fn check_output(output: &mut [f32]) -> Result<()> {
    let mut expected: Vec<_> = start().into_iter().map(|value| churn(value, 1.0, 1)).collect();
    expected[0] = churn(0.0, 1.0, CALLS as u32);
    check(output, &expected).map(|()| output.fill(0.0))
}

fn ours(bench: &Bench) -> Result<Variant> {
    let gpu = bench.gpu.clone();
    let (mut input, mut output) = (gpu.pin(&start())?, gpu.pin(&start())?);
    Ok(Variant::new(OURS, move || {
        let elapsed = time(|| {
            for _ in 0..CALLS {
                input[0] = output[0];
                call(&gpu, &input, &mut output)?;
            }
            Ok(())
        })?;
        check_output(&mut output).map(|()| elapsed)
    }))
}

struct ByHand {
    up: Stream,
    work: Stream,
    arrived: CudaEvent,
    kernel: Kernel,
    input: Host<f32>,
    output: Host<f32>,
    x: Memory<f32>,
    y: Memory<f32>,
}

impl ByHand {
    fn new(Bench { rival, .. }: &Bench, launches: Launches) -> Result<Self> {
        Ok(Self {
            up: rival.stream()?,
            work: rival.stream()?,
            arrived: rival.event()?,
            kernel: rival.kernels(spin::SOURCE, ["spin"], launches)?[0],
            input: rival.pinned(&start())?,
            output: rival.pinned(&start())?,
            x: rival.device(LEN)?,
            y: rival.device(LEN)?,
        })
    }

    /// With no turns, the kernel is a copy.
    fn launch(&self, from: u64, to: u64, turns: u32) -> Result<()> {
        self.work.launch(self.kernel, GRID, spin::arguments(from, to, LEN, 1.0, turns))
    }

    fn finish(&self) -> Result<()> {
        self.launch(self.x.address, self.y.address, 1)?;
        self.work.copy(self.y.address, self.output.address(), BYTES)
    }

    fn on_two_streams(&self) -> Result<()> {
        self.up.copy(self.input.address(), self.x.address, BYTES)?;
        self.up.record(&self.arrived)?;
        self.work.wait(&self.arrived)?;
        self.finish()
    }

    fn on_one_stream(&self) -> Result<()> {
        self.work.copy(self.input.address(), self.x.address, BYTES)?;
        self.finish()
    }

    fn with_kernels(&self) -> Result<()> {
        self.launch(self.input.address(), self.x.address, 0)?;
        self.launch(self.x.address, self.y.address, 1)?;
        self.launch(self.y.address, self.output.address(), 0)
    }

    fn as_one_kernel(&self) -> Result<()> {
        self.launch(self.input.address(), self.output.address(), 1)
    }

    fn into_graph(self, name: &'static str, issue: fn(&Self) -> Result<()>) -> Result<Variant> {
        let graph = self.work.capture(|| issue(&self))?;
        Ok(self.variant(name, move |hand| hand.work.replay(&graph)))
    }

    fn variant(
        mut self,
        name: &'static str,
        issue: impl Fn(&Self) -> Result<()> + 'static,
    ) -> Variant {
        Variant::new(name, move || {
            let elapsed = time(|| {
                (0..CALLS).try_for_each(|_| {
                    self.input.data()[0] = self.output.data()[0];
                    issue(&self).and_then(|()| self.work.sync())
                })
            })?;
            check_output(self.output.data()).map(|()| elapsed)
        })
    }
}
