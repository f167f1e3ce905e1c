//! A compaction, then a kernel whose size is the number of values kept.

use gpu_pipeline::prelude::*;

use super::spin::{self, churn};
use crate::Result;
use crate::measure::{Bench, OURS, Variant, Workload, check, time};
use crate::rival::{Kernel, Launches, Memory, Stream};

const ROUNDS: usize = 100;
const LEN: usize = 1 << 20;
const TURNS: u32 = 200;
/// Enough blocks of 128 threads for any count, since they stride over it.
const FIXED_BLOCKS: usize = 528;

const SOURCE: &str = r#"
extern "C" __global__ void reset(unsigned* count) { FOLLOW *count = 0; }
extern "C" __global__ void compact(const unsigned* values, unsigned* kept, unsigned* count, int n) {
    FOLLOW
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n && values[i] % 100 == 0) kept[atomicAdd(count, 1)] = i;
}
// One thread adds for all of its block that come within a moment of it.
extern "C" __global__ void gather(const unsigned* values, unsigned* kept, unsigned* count, int n) {
    constexpr unsigned CLOSED = 1u << 31;
    __shared__ unsigned comers;
    __shared__ volatile unsigned end;
    if (threadIdx.x == 0) comers = 0, end = 0;
    __syncthreads();
    FOLLOW
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n || values[i] % 100 != 0) return;
    unsigned rank = atomicAdd(&comers, 1);
    if (rank == 0) {
        __nanosleep(50);
        unsigned all = atomicOr(&comers, CLOSED);
        end = atomicAdd(count, all) + all;
    }
    while (rank < CLOSED && !end) __nanosleep(20);
    kept[rank < CLOSED ? end - 1 - rank : atomicAdd(count, 1)] = i;
}
extern "C" __global__ void refine(const unsigned* kept, float* results, const unsigned* count) {
    FOLLOW
    unsigned n = *count;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        results[i] = churn(kept[i], 1.0f, 200);
}
"#;

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "filter",
    unit: "round",
    units: ROUNDS,
    rounds: 101,
    targets: &[("streams", 2.3)],
    variants: |bench| {
        Ok(vec![
            ours(bench)?,
            streams(bench)?,
            ByHand::new(bench, Launches::Plain)?.variant("fixed-grid", ByHand::with_fixed_grid),
            graph(bench, "graph", Launches::Plain)?,
            graph(bench, "best", Launches::Programmatic)?,
        ])
    },
}];

#[gpu_kernel]
fn compact(values: &[u32], kept: &mut [u32], count: &mut [u32]) {
    let i = thread::index();
    if i < values.len() && values[i] % 100 == 0 {
        kept[atomic::add(&mut count[0], 1) as usize] = i as u32;
    }
}

#[gpu_kernel(proved)]
fn refine(kept: &[u32], results: &mut [f32]) {
    let i = thread::index();
    let mut value = kept[i] as f32;
    for _ in 0..TURNS {
        value = value.mul_add(0.99999, 1.0);
    }
    results[i] = value;
}

#[gpu_pipeline]
fn filter(
    gpu: &Gpu,
    values: &Device<u32>,
    kept: &mut Device<u32>,
    count: &mut Device<u32>,
    results: &mut Device<f32>,
) -> gpu_pipeline::Result<()> {
    let s = gpu.stream();
    for _ in 0..ROUNDS {
        s.fill(&mut count, 0);
        s.launch(compact(&values, &mut kept, &mut count), LEN);
        s.launch(refine(&kept, &mut results), Grid::counted_by(&count));
    }
    Ok(())
}

struct Reference {
    values: Vec<u32>,
    results: Vec<f32>,
}

impl Reference {
    fn new() -> Self {
        let mut rng = fastrand::Rng::with_seed(2);
        let values: Vec<_> = (0..LEN).map(|_| rng.u32(..)).collect();
        let kept = (0..LEN).filter(|&i| values[i].is_multiple_of(100));
        Self { results: kept.map(|i| churn(i as f32, 1.0, TURNS)).collect(), values }
    }

    /// Values are kept in any order.
    fn check(&self, mut results: Vec<f32>, count: &[u32]) -> Result<()> {
        results.truncate(count[0] as usize);
        results.sort_by(f32::total_cmp);
        check(&results, &self.results)
    }
}

fn ours(bench: &Bench) -> Result<Variant> {
    let (gpu, reference, zeros) = (bench.gpu.clone(), Reference::new(), vec![0.0; LEN]);
    let values = gpu.upload(&reference.values)?;
    let (mut kept, mut count) = (gpu.zeros(LEN)?, gpu.zeros(1)?);
    Ok(Variant::new(OURS, move || {
        let mut results = gpu.upload(&zeros)?;
        let elapsed = time(|| {
            filter(&gpu, &values, &mut kept, &mut count, &mut results)?;
            Ok(gpu.wait_idle()?)
        })?;
        reference.check(results.to_vec()?, &count.to_vec()?).map(|()| elapsed)
    }))
}

struct ByHand {
    stream: Stream,
    launches: Launches,
    kernels: [Kernel; 3],
    values: Memory<u32>,
    kept: Memory<u32>,
    count: Memory<u32>,
    results: Memory<f32>,
}

impl ByHand {
    fn new(Bench { rival, .. }: &Bench, launches: Launches) -> Result<Self> {
        let source = [spin::SOURCE, SOURCE].concat();
        let compact = if launches == Launches::Plain { "compact" } else { "gather" };
        Ok(Self {
            stream: rival.stream()?,
            launches,
            kernels: rival.kernels(&source, ["reset", compact, "refine"], launches)?,
            values: rival.device(LEN)?,
            kept: rival.device(LEN)?,
            count: rival.device(1)?,
            results: rival.device(LEN)?,
        })
    }

    /// `blocks` sizes the second kernel, after the compaction has been issued.
    fn issue(&self, mut blocks: impl FnMut() -> Result<usize>) -> Result<()> {
        let ([reset, compact, refine], kept, count) =
            (self.kernels, self.kept.address, self.count.address);
        (0..ROUNDS).try_for_each(|_| {
            match self.launches {
                Launches::Plain => self.stream.zero(&self.count),
                Launches::Programmatic => self.stream.launch(reset, (1, 1), [count]),
            }?;
            self.stream.launch(
                compact,
                (LEN / 256, 256),
                [self.values.address, kept, count, LEN as u64],
            )?;
            self.stream.launch(refine, (blocks()?, 128), [kept, self.results.address, count])
        })
    }

    fn with_fixed_grid(&self) -> Result<()> {
        self.issue(|| Ok(FIXED_BLOCKS))
    }

    fn variant(
        self,
        name: &'static str,
        mut work: impl FnMut(&Self) -> Result<()> + 'static,
    ) -> Variant {
        let (reference, zeros) = (Reference::new(), vec![0.0; LEN]);
        Variant::new(name, move || {
            self.values.write(&reference.values)?;
            self.results.write(&zeros)?;
            let elapsed = time(|| work(&self).and_then(|()| self.stream.sync()))?;
            reference.check(self.results.read()?, &self.count.read()?).map(|()| elapsed)
        })
    }
}

fn streams(bench: &Bench) -> Result<Variant> {
    let mut count = bench.rival.pinned(&[0u32])?;
    Ok(ByHand::new(bench, Launches::Plain)?.variant("streams", move |hand| {
        hand.issue(|| {
            hand.stream.copy(hand.count.address, count.address(), size_of::<u32>())?;
            hand.stream.sync()?;
            Ok((count.data()[0] as usize).div_ceil(128).max(1))
        })
    }))
}

fn graph(bench: &Bench, name: &'static str, launches: Launches) -> Result<Variant> {
    let hand = ByHand::new(bench, launches)?;
    let graph = hand.stream.capture(|| hand.with_fixed_grid())?;
    Ok(hand.variant(name, move |hand| hand.stream.replay(&graph)))
}
