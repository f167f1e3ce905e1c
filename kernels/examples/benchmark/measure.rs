//! What a workload is, and how it is timed.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use gpu_pipeline::Gpu;

use crate::Result;
use crate::rival::Rival;

/// The variant that the others are compared with.
pub const OURS: &str = "gpu-pipeline";

/// Rounds that are not counted, in which kernels load and graphs are built.
const WARM_UP: usize = 3;

/// One device, as the library and as its rivals see it.
pub struct Bench {
    pub gpu: Gpu,
    pub rival: Rival,
}

pub struct Workload {
    pub name: &'static str,
    /// Times are for each of these, such as a "kernel".
    pub unit: &'static str,
    /// How many of them one trial does.
    pub units: usize,
    pub rounds: usize,
    /// Variants, each with how many times as fast as it the library aims to be.
    pub targets: &'static [(&'static str, f64)],
    pub variants: fn(&Bench) -> Result<Vec<Variant>>,
}

/// One way of doing a workload.
pub struct Variant {
    name: &'static str,
    trial: Box<dyn FnMut() -> Result<Duration>>,
}

/// Each variant's median, in microseconds for each unit.
pub struct Times {
    pub workload: &'static Workload,
    pub medians: Vec<(&'static str, f64)>,
}

impl Bench {
    pub fn open() -> Result<Self> {
        let gpu = Gpu::cuda(0)?;
        // A fill makes the library find and load NVRTC, which the rivals then find loaded.
        gpu.zeros::<u32>(1)?.to_vec()?;
        Ok(Self { gpu, rival: Rival::open()? })
    }
}

impl Variant {
    /// A trial resets its buffers, does the work under [`time`], and [`check`]s the result.
    pub fn new(name: &'static str, trial: impl FnMut() -> Result<Duration> + 'static) -> Self {
        Self { name, trial: Box::new(trial) }
    }
}

impl Workload {
    /// Variants take turns, so that a change in the machine's speed touches them all alike.
    pub fn measure(&'static self, bench: &Bench) -> Result<Times> {
        let mut variants = (self.variants)(bench)?;
        let mut samples = vec![Vec::new(); variants.len()];
        for round in 0..WARM_UP + self.rounds {
            for (Variant { name, trial }, samples) in variants.iter_mut().zip(&mut samples) {
                let time = trial().map_err(|error| format!("variant {name}: {error}"))?;
                samples.extend((round >= WARM_UP).then_some(time));
            }
        }
        let median = |mut samples: Vec<Duration>| {
            samples.sort();
            samples[samples.len() / 2].as_secs_f64() * 1e6 / self.units as f64
        };
        let names = variants.iter().map(|variant| variant.name);
        Ok(Times { workload: self, medians: names.zip(samples.into_iter().map(median)).collect() })
    }
}

impl Times {
    /// How many times as fast the library is as a variant that took `median`.
    pub fn speed_up(&self, median: f64) -> f64 {
        self.medians.iter().find(|(name, _)| *name == OURS).map_or(f64::NAN, |ours| median / ours.1)
    }
}

/// The wall-clock time of work that ends by waiting for the device.
pub fn time(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

pub fn check<T: PartialEq + Debug>(found: &[T], expected: &[T]) -> Result<()> {
    if found.len() != expected.len() {
        return Err(format!("{} results, not {}", found.len(), expected.len()).into());
    }
    match found.iter().zip(expected).enumerate().find(|(_, (found, expected))| found != expected) {
        Some((i, (found, expected))) => {
            Err(format!("result {i} is {found:?}, not {expected:?}").into())
        }
        None => Ok(()),
    }
}
