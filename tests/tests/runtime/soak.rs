//! Eight threads share one `Gpu` and read-only buffers, and call with changing sizes. Results stay
//! right, and memory stays flat. For a long run:
//!
//! ```text
//! SOAK_CALLS=1000000 cargo test --release --test runtime soak -- --nocapture
//! ```

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use gpu_pipeline::__private::{BackendProbe, Call, Fault};
use gpu_pipeline::prelude::*;
use gpu_pipeline::{Frozen, Result};

use crate::support::{add, in_own_process, start_adding, sum};
use crate::unchecked::{INFO, fill};

const THREADS: usize = 8;
const ROUNDS: usize = 10;
const LONGEST: usize = 2048;

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);
thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes every request to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// `table + weights + launches`, left running.
#[gpu_pipeline]
fn start(
    gpu: &Gpu,
    table: &Device<u32>,
    weights: &Frozen<u32>,
    n: usize,
    launches: u32,
) -> Result<Device<u32>> {
    let (up, work) = (gpu.stream(), gpu.stream());
    let (mut staged, mut total) = (gpu.alloc::<u32>(n), gpu.alloc::<u32>(n));
    up.copy(&weights[..n], &mut staged);
    let ready = up.record();
    work.wait(ready);
    work.launch(sum(&table[..n], &staged, &mut total), n);
    for _ in 0..launches {
        work.launch(add(&mut total, 1), n);
    }
    Ok(total)
}

#[gpu_pipeline]
fn is_right(gpu: &Gpu, total: &Device<u32>, launches: u32) -> Result<bool> {
    let s = gpu.stream();
    let mut host = gpu.pinned::<u32>(total.len());
    s.copy(&total, &mut host);
    s.sync();
    Ok((0..).zip(&host).all(|(i, value)| *value == 2 * i + launches))
}

/// In bytes: the heap beyond the pools, the pools, and the resident set, which has the driver's.
fn memory(gpu: &Gpu) -> [usize; 3] {
    let pools = gpu.stats().device_bytes + gpu.stats().pinned_bytes;
    let heap = HEAP_BYTES.load(Relaxed) - if gpu.name() == "CPU" { pools } else { 0 };
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    [heap, pools, statm.split(' ').nth(1).map_or(0, |pages| pages.parse::<usize>().unwrap() * 4096)]
}

fn soak(calls: usize) -> Result<()> {
    let gpu = Gpu::new()?;
    let values: Vec<u32> = (0..).take(LONGEST).collect();
    let (table, weights) = (gpu.upload(&values)?, gpu.pin(&values)?.freeze());
    let pair_is_right = |rng: &mut Rng| {
        let (n, launches) = (rng.usize(..=LONGEST) >> rng.u32(..6), rng.u32(..6));
        is_right(&gpu, &start(&gpu, &table, &weights, n, launches)?, launches)
    };
    let pause = Barrier::new(THREADS);
    let work = |seed| {
        let (mut rng, mut failures, mut samples) = (Rng::with_seed(seed), Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let pairs = (0..calls.div_ceil(2 * THREADS * ROUNDS)).map(|_| pair_is_right(&mut rng));
            failures.extend(pairs.filter(|outcome| !matches!(outcome, Ok(true))).take(1));
            pause.wait();
            samples.push(memory(&gpu));
            pause.wait();
        }
        assert!(failures.is_empty(), "{failures:?}");
        samples
    };
    let began = std::time::Instant::now();
    let samples = std::thread::scope(|scope| {
        (1..THREADS as u64).for_each(|seed| drop(scope.spawn(move || work(seed))));
        work(0)
    });
    println!("{calls} calls on {} in {:.1?}: {:?}", gpu.name(), began.elapsed(), gpu.stats());
    println!("[heap, pools, resident] after each tenth: {samples:?}");
    let (middle, end) = (samples[ROUNDS / 2 - 1], samples[ROUNDS - 1]);
    for (measure, slack) in [256 << 10, 128 << 10, 16 << 20].into_iter().enumerate() {
        assert!(end[measure] <= middle[measure] * 11 / 10 + slack, "{middle:?} grew to {end:?}");
    }
    Ok(())
}

#[test]
fn results_stay_right_and_memory_stays_flat() {
    let calls = std::env::var("SOAK_CALLS").map_or(4000, |calls| calls.parse().unwrap());
    if let Some(output) = in_own_process(&[], || soak(calls).unwrap()) {
        print!("{}", String::from_utf8_lossy(&output.stdout));
    }
}

#[gpu_pipeline]
fn long_loop(gpu: &Gpu, x: &mut Device<u32>, trips: usize) -> Result<usize> {
    let s = gpu.stream();
    for _ in 0..trips {
        s.fill(&mut x, 1);
    }
    Ok(HEAP_BYTES.load(Relaxed))
}

#[test]
fn host_memory_does_not_grow_with_a_loops_trip_count() {
    in_own_process(&[], || {
        let gpu = Gpu::new().unwrap();
        let mut x = gpu.zeros(1).unwrap();
        let [short, long] = [10_000, 100_000].map(|trips| long_loop(&gpu, &mut x, trips).unwrap());
        assert!(long < short + (1 << 20), "{short} bytes grew to {long}");
    });
}

#[test]
fn host_memory_does_not_grow_with_calls_that_are_refused() {
    in_own_process(&[], || {
        let (gpu, probe) = BackendProbe::attach(&Gpu::new().unwrap());
        let mut x = gpu.upload(&[0]).unwrap();
        start_adding(&gpu, &mut x, 1).and_then(|()| gpu.wait_idle()).unwrap();
        let [few, many] = [1000, 5000].map(|calls| {
            for _ in 0..calls {
                probe.arm(Fault::Once, 1);
                assert!(start_adding(&gpu, &mut x, 1).is_err());
            }
            HEAP_BYTES.load(Relaxed)
        });
        assert!(many < few + (256 << 10), "{few} bytes grew to {many}");
    });
}

#[test]
fn recording_allocates_nothing_once_warm() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = gpu.upload(&[0])?;
    let mut allocations = || {
        // SAFETY: every step follows the one before.
        unsafe {
            let call = Call::enter(&[&gpu], &INFO)?;
            let before = ALLOCATIONS.get();
            let streams = [call.scope(0).stream(0)?, call.scope(0).stream(1)?];
            for i in 0..40 {
                fill(&streams[i % 2], &mut x, 1)?;
                streams[(i + 1) % 2].wait(streams[i % 2].record())?;
            }
            let count = ALLOCATIONS.get() - before;
            call.scope(0).sync().and_then(|()| call.finish()).map(|()| count)
        }
    };
    (0..3).try_for_each(|_| allocations().map(drop))?;
    assert_eq!(allocations()?, 0);
    Ok(())
}
