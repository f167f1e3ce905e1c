//! Half a gibibyte up, through a kernel and down again, in chunks that overlap.

use std::rc::Rc;

use cudarc::driver::CudaEvent;
use gpu_pipeline::prelude::*;

use super::spin::{self, churn, spin};
use crate::Result;
use crate::measure::{Bench, OURS, Variant, Workload, check, time};
use crate::rival::{Host, Kernel, Launches, Memory, Stream};

const LEN: usize = 1 << 27;
const CHUNK: usize = LEN / 64;
/// About as long as one copy.
const TURNS: u32 = 2000;
/// The input repeats with this period, which keeps the reference quick.
const PERIOD: usize = 977;

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "overlap",
    unit: "pass",
    units: 1,
    rounds: 7,
    targets: &[("limit", 0.92)],
    variants: |bench| {
        let input: Vec<_> = (0..LEN).map(|i| (i % PERIOD) as f32).collect();
        let hand = Rc::new(ByHand::new(bench, &input)?);
        Ok(vec![
            ours(bench, &input)?,
            streams(bench, &input, Rc::clone(&hand))?,
            limit(bench, &input, hand)?,
        ])
    },
}];

#[gpu_pipeline]
fn overlap(gpu: &Gpu, input: &Pinned<f32>, output: &mut Pinned<f32>) -> gpu_pipeline::Result<()> {
    let n = input.len();
    let (up, work, down) = (gpu.stream(), gpu.stream(), gpu.stream());
    let mut x = gpu.alloc::<f32>(n);
    let mut y = gpu.alloc::<f32>(n);
    for c in chunks(n, CHUNK) {
        up.copy(&input[c], &mut x[c]);
        let arrived = up.record();
        work.wait(arrived);
        work.launch(spin(&x[c], &mut y[c], 0.001, TURNS), CHUNK);
        let done = work.record();
        down.wait(done);
        down.copy(&y[c], &mut output[c]);
    }
    down.sync();
    Ok(())
}

/// Checks the output of a kernel of this many turns, and clears it for the next trial.
fn check_and_clear(output: &mut [f32], turns: u32) -> Result<()> {
    let expected: Vec<_> = (0..PERIOD).map(|i| churn(i as f32, 0.001, turns)).collect();
    output
        .chunks_mut(PERIOD)
        .try_for_each(|part| check(part, &expected[..part.len()]).map(|()| part.fill(-1.0)))
}

fn ours(bench: &Bench, input: &[f32]) -> Result<Variant> {
    let gpu = bench.gpu.clone();
    let (input, mut output) = (gpu.pin(input)?, gpu.pin(input)?);
    Ok(Variant::new(OURS, move || {
        let elapsed = time(|| Ok(overlap(&gpu, &input, &mut output)?))?;
        check_and_clear(&mut output, TURNS).map(|()| elapsed)
    }))
}

struct ByHand {
    streams: [Stream; 3],
    event: CudaEvent,
    kernel: Kernel,
    input: Host<f32>,
    x: Memory<f32>,
    y: Memory<f32>,
}

impl ByHand {
    fn new(Bench { rival, .. }: &Bench, input: &[f32]) -> Result<Self> {
        Ok(Self {
            streams: [rival.stream()?, rival.stream()?, rival.stream()?],
            event: rival.event()?,
            kernel: rival.kernels(spin::SOURCE, ["spin"], Launches::Plain)?[0],
            input: rival.pinned(input)?,
            x: rival.device(LEN)?,
            y: rival.device(LEN)?,
        })
    }

    fn issue(&self, output: u64) -> Result<()> {
        let ([up, work, down], bytes) = (&self.streams, CHUNK * size_of::<f32>());
        for offset in (0..self.x.bytes() as u64).step_by(bytes) {
            let (x, y) = (self.x.address + offset, self.y.address + offset);
            up.copy(self.input.address() + offset, x, bytes)?;
            up.record(&self.event)?;
            work.wait(&self.event)?;
            work.launch(
                self.kernel,
                (CHUNK / 256, 256),
                spin::arguments(x, y, CHUNK, 0.001, TURNS),
            )?;
            work.record(&self.event)?;
            down.wait(&self.event)?;
            down.copy(y, output + offset, bytes)?;
        }
        down.sync()
    }
}

fn streams(bench: &Bench, input: &[f32], hand: Rc<ByHand>) -> Result<Variant> {
    let mut output = bench.rival.pinned(input)?;
    Ok(Variant::new("streams", move || {
        let elapsed = time(|| hand.issue(output.address()))?;
        check_and_clear(output.data(), TURNS).map(|()| elapsed)
    }))
}

/// Both copies at once, and no kernel: what the bus allows.
fn limit(bench: &Bench, input: &[f32], hand: Rc<ByHand>) -> Result<Variant> {
    let (mut output, ready) = (bench.rival.pinned(input)?, bench.rival.device(LEN)?);
    ready.write(input)?;
    Ok(Variant::new("limit", move || {
        let [up, _, down] = &hand.streams;
        let elapsed = time(|| {
            up.copy(hand.input.address(), hand.x.address, ready.bytes())?;
            down.copy(ready.address, output.address(), ready.bytes())?;
            up.sync().and_then(|()| down.sync())
        })?;
        check_and_clear(output.data(), 0).map(|()| elapsed)
    }))
}
