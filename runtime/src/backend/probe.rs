//! For tests: a back end that fails on request, and checks what the runtime does about it.
//!
//! `GPU_PIPELINE_TEST_FAIL=n` puts one round every `Gpu` of a program. It fails call number `n`,
//! or none if `n` is zero, and prints what it saw when the `Gpu` is gone.

use std::any::TypeId;
use std::sync::{Arc, Mutex};

use super::cpu::Cpu;
use super::{Backend, Fence, Lane, Limits, Priority, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::Gpu;
use crate::lock::lock;
use crate::memory::{Extent, Space};
use crate::segment::{Op, Segment, StreamIndex};
use crate::settings;

/// A CPU `Gpu` that has only this many bytes of device and pinned memory together.
pub fn cpu_with_memory(bytes: usize) -> Gpu {
    Gpu::from_backend(Arc::new(Cpu::with_memory(None, bytes)), Arc::default())
}

pub(crate) fn from_environment(backend: Arc<dyn Backend>) -> Arc<dyn Backend> {
    let call = settings::read("GPU_PIPELINE_TEST_FAIL", "a number", |value| value.parse().ok());
    let Ok(Some(call)) = call else { return backend };
    let probe = Probe::default();
    probe.fail_call(call);
    Arc::new(Probed { inner: backend, probe, reports: true })
}

/// Watches the calls that a `Gpu` makes to its back end.
#[derive(Clone, Debug, Default)]
pub struct Probe(Arc<Mutex<Ledger>>);

#[derive(Debug, Default)]
struct Ledger {
    calls: u64,
    fail_at: u64,
    allocations: usize,
    lanes: usize,
    /// Segments that may be unfinished, with the memory that they use.
    running: Vec<(Fence, Vec<Extent>)>,
    busy_frees: usize,
}

impl Probe {
    /// Another `Gpu` on the same back end, with pools of its own, and its probe.
    pub fn attach(gpu: &Gpu) -> (Gpu, Self) {
        let probe = Self::default();
        let inner = Arc::clone(&gpu.0.backend);
        let backend = Arc::new(Probed { inner, probe: probe.clone(), reports: false });
        (Gpu::from_backend(backend, Arc::clone(&gpu.0.counters)), probe)
    }

    /// Makes the `n`th call from now fail, or none if `n` is zero.
    pub fn fail_call(&self, n: u64) {
        let mut ledger = lock(&self.0);
        ledger.fail_at = if n == 0 { 0 } else { ledger.calls.saturating_add(n) };
    }

    /// The number of calls so far that could have been made to fail.
    pub fn calls(&self) -> u64 {
        lock(&self.0).calls
    }

    /// Whether all submitted work has finished.
    pub fn is_quiet(&self) -> bool {
        lock(&self.0).running.iter().all(|(fence, _)| fence.is_done())
    }

    /// The number of blocks that are allocated or registered.
    pub fn allocations(&self) -> usize {
        lock(&self.0).allocations
    }

    /// The number of open lanes.
    pub fn lanes(&self) -> usize {
        lock(&self.0).lanes
    }

    /// The number of blocks that were freed while a step might still use them.
    pub fn busy_frees(&self) -> usize {
        lock(&self.0).busy_frees
    }

    fn call(&self, name: &str) -> Result<()> {
        let mut ledger = lock(&self.0);
        ledger.calls += 1;
        if ledger.calls == ledger.fail_at {
            return Err(Error::new(ErrorKind::Device, format!("injected failure in `{name}`")));
        }
        Ok(())
    }

    fn release(&self, block: Extent) {
        let end = |extent: &Extent| extent.address + extent.bytes as u64;
        let overlaps = |used: &Extent| used.address < end(&block) && block.address < end(used);
        let mut ledger = lock(&self.0);
        let mut users = ledger.running.iter().filter(|(_, used)| used.iter().any(overlaps));
        ledger.busy_frees += usize::from(users.any(|(fence, _)| !fence.is_done()));
        ledger.allocations -= 1;
    }
}

#[derive(Debug)]
struct Probed {
    inner: Arc<dyn Backend>,
    probe: Probe,
    reports: bool,
}

impl Backend for Probed {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn limits(&self) -> Limits {
        self.inner.limits()
    }

    fn allocate(&self, space: Space, bytes: usize) -> Result<Extent> {
        self.probe.call("allocate")?;
        self.inner.allocate(space, bytes).inspect(|_| lock(&self.probe.0).allocations += 1)
    }

    unsafe fn free(&self, extent: Extent) {
        self.probe.release(extent);
        // SAFETY: the caller's promise.
        unsafe { self.inner.free(extent) };
    }

    unsafe fn register(&self, extent: Extent) -> Result<()> {
        self.probe.call("register")?;
        // SAFETY: the caller's promise.
        unsafe { self.inner.register(extent) }.inspect(|()| lock(&self.probe.0).allocations += 1)
    }

    unsafe fn unregister(&self, extent: Extent) {
        self.probe.release(extent);
        // SAFETY: the caller's promise.
        unsafe { self.inner.unregister(extent) };
    }

    fn ordinal(&self) -> Option<usize> {
        self.inner.ordinal()
    }

    fn poisons(&self) -> bool {
        self.inner.poisons()
    }

    fn family(&self) -> TypeId {
        self.inner.family()
    }

    fn open(&self) -> Result<Box<dyn Lane>> {
        self.probe.call("open")?;
        let inner = self.inner.open()?;
        lock(&self.probe.0).lanes += 1;
        Ok(Box::new(ProbedLane { inner, probe: self.probe.clone() }))
    }
}

impl Drop for Probed {
    fn drop(&mut self) {
        if self.reports {
            let Ledger { calls, allocations, lanes, busy_frees, .. } = *lock(&self.probe.0);
            let leaks = allocations + lanes;
            eprintln!("gpu-pipeline probe: calls={calls} leaks={leaks} busy_frees={busy_frees}");
        }
    }
}

struct ProbedLane {
    inner: Box<dyn Lane>,
    probe: Probe,
}

impl ProbedLane {
    /// Notes a segment's memory, with a fence for each stream that uses it.
    fn watch(&mut self, segment: &Segment) -> Result<()> {
        let mut by_stream = std::collections::BTreeMap::<_, Vec<Extent>>::new();
        for step in &segment.steps {
            let uses = match &step.op {
                Op::Launch { uses, .. } | Op::Call { uses, .. } => {
                    &segment.uses[uses.start as usize..uses.end as usize]
                }
                Op::Copy { from, to } | Op::Copy2d { from, to, .. } => &[*from, *to],
                Op::Fill { to: one, .. } | Op::While(one) | Op::If(one) => &[*one],
                _ => continue,
            };
            by_stream.entry(step.stream).or_default().extend(uses.iter().map(|one| one.extent));
        }
        for (stream, extents) in by_stream {
            let fence = self.inner.fence(Target::Stream(stream))?;
            let mut ledger = lock(&self.probe.0);
            ledger.running.retain(|(fence, _)| !fence.is_done());
            ledger.running.push((fence, extents));
        }
        Ok(())
    }
}

impl Lane for ProbedLane {
    fn begin(&mut self) {
        self.inner.begin();
    }

    fn prioritise(&mut self, stream: StreamIndex, priority: Priority) -> Result<()> {
        self.probe.call("prioritise")?;
        self.inner.prioritise(stream, priority)
    }

    /// Counts as two calls, since a real failure may come before or after the steps are queued.
    unsafe fn submit(&mut self, segment: &Segment) -> Result<()> {
        self.probe.call("submit")?;
        // SAFETY: the caller's promise.
        unsafe { self.inner.submit(segment)? };
        self.watch(segment)?;
        self.probe.call("submit")
    }

    fn fence(&mut self, target: Target) -> Result<Fence> {
        self.probe.call("fence")?;
        self.inner.fence(target)
    }

    fn timestamp(&mut self, stream: StreamIndex) -> Result<Fence> {
        self.probe.call("timestamp")?;
        self.inner.timestamp(stream)
    }

    fn sync(&mut self, target: Target) -> Result<()> {
        self.probe.call("sync")?;
        self.inner.sync(target)
    }

    fn drain(&mut self) {
        self.inner.drain();
    }
}

impl Drop for ProbedLane {
    fn drop(&mut self) {
        lock(&self.probe.0).lanes -= 1;
    }
}
