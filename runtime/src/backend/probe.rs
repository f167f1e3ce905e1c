//! For tests: a back end that fails on request, and checks what the runtime does about it.

use std::any::{Any, TypeId};
use std::cell::Cell;
use std::sync::{Arc, Mutex};

use super::{Backend, Issued, Lane, Limits, Memo, Priority, Refusal, Target};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock::lock;
use crate::memory::{Extent, Space};
use crate::segment::fence::{Fence, Signal};
use crate::segment::{Op, Segment, StreamIndex};

/// What a [`Probe`] can make go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// One call to the back end fails.
    Once,
    /// So do all the calls after it, as on a lost device.
    Lasting,
    /// A pipeline on the arming thread panics, with this as the payload. Only in debug builds.
    Panic,
}

thread_local! {
    /// Counts down to a [`Fault::Panic`].
    static PANIC_FUSE: Cell<u64> = const { Cell::new(0) };
}

/// Marks a point between a pipeline's operations, where the user's own code could panic.
#[inline]
pub(crate) fn may_panic() {
    if cfg!(debug_assertions) && PANIC_FUSE.replace(PANIC_FUSE.get().saturating_sub(1)) == 1 {
        std::panic::resume_unwind(Box::new(Fault::Panic));
    }
}

/// Watches the calls that a `Gpu` makes to its back end.
#[derive(Clone, Debug, Default)]
pub struct Probe(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    calls: u64,
    /// The fault, and the first call that it fails.
    armed: Option<(Fault, u64)>,
    allocations: usize,
    lanes: usize,
    /// Segments that may be unfinished, with the memory that they use.
    running: Vec<(Fence, Vec<Extent>)>,
    busy_frees: usize,
}

impl Probe {
    /// A back end that passes its calls to `inner`, under this probe's eye.
    pub(crate) fn wrap(&self, inner: Arc<dyn Backend>) -> Arc<dyn Backend> {
        Arc::new(Probed { inner, probe: self.clone() })
    }

    /// Makes a fault strike at the `n`th point from now where it can, counting from 1.
    pub fn arm(&self, fault: Fault, n: u64) {
        let mut state = lock(&self.0);
        state.armed = Some((fault, state.calls + n));
        PANIC_FUSE.set(if fault == Fault::Panic { n } else { 0 });
    }

    /// Ends the fault, and tells whether it has struck.
    pub fn disarm(&self) -> bool {
        let mut state = lock(&self.0);
        state.armed.take().is_some_and(|(fault, first)| match fault {
            Fault::Panic => PANIC_FUSE.take() == 0,
            Fault::Once | Fault::Lasting => state.calls >= first,
        })
    }

    /// The number of calls so far that could have been made to fail.
    pub fn calls(&self) -> u64 {
        lock(&self.0).calls
    }

    /// Whether all submitted work has finished.
    pub fn is_quiet(&self) -> bool {
        lock(&self.0).running.iter().all(|(fence, _)| fence.is_done())
    }

    /// Whether a step may still use ordinary host memory, which nothing keeps alive for it.
    pub fn uses_pageable_memory(&self) -> bool {
        let is_pageable = |extent: &Extent| extent.space == Space::Pageable;
        let state = lock(&self.0);
        state.running.iter().any(|(fence, used)| used.iter().any(is_pageable) && !fence.is_done())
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
        let mut state = lock(&self.0);
        state.calls += 1;
        let fails = |(fault, first)| match fault {
            Fault::Once => state.calls == first,
            Fault::Lasting => state.calls >= first,
            Fault::Panic => false,
        };
        if state.armed.is_some_and(fails) {
            return Err(Error::new(ErrorKind::Device, format!("injected failure in `{name}`")));
        }
        Ok(())
    }

    fn release(&self, block: Extent) {
        let end = |extent: &Extent| extent.address + extent.bytes as u64;
        let overlaps = |used: &Extent| used.address < end(&block) && block.address < end(used);
        let mut state = lock(&self.0);
        let mut users = state.running.iter().filter(|(_, used)| used.iter().any(overlaps));
        state.busy_frees += usize::from(users.any(|(fence, _)| !fence.is_done()));
        state.allocations -= 1;
    }
}

#[derive(Debug)]
struct Probed {
    inner: Arc<dyn Backend>,
    probe: Probe,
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

    fn allows_repeats(&self) -> bool {
        self.inner.allows_repeats()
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

struct ProbedLane {
    inner: Box<dyn Lane>,
    probe: Probe,
}

impl ProbedLane {
    /// Notes a segment's memory, with a fence for each stream that uses it.
    fn watch(&mut self, segment: &Segment) -> Result<()> {
        let mut by_stream = std::collections::BTreeMap::<_, Vec<Extent>>::new();
        for step in &segment.steps {
            segment.for_each_use(&step.op, |it| {
                by_stream.entry(step.stream).or_default().push(it.extent);
            });
        }
        for (stream, extents) in by_stream {
            let fence = self.inner.fence(Target::Stream(stream))?;
            let mut state = lock(&self.probe.0);
            state.running.retain(|(fence, _)| !fence.is_done());
            state.running.push((fence, extents));
        }
        Ok(())
    }

    fn wrap(&self, inner: Fence) -> Fence {
        Arc::new(ProbedSignal { inner, probe: self.probe.clone() })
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
    unsafe fn submit(
        &mut self,
        segment: &Segment,
        memo: Option<&mut Memo>,
    ) -> Result<Issued, Refusal> {
        self.probe.call("submit").map_err(|error| Refusal { error, number: 0 })?;
        let mut segment = segment.clone();
        for step in &mut segment.steps {
            // A lane would wait on the host for a fence that it does not know.
            if let Op::Await(fence) = &mut step.op
                && let Some(inner) = ProbedSignal::inside(&**fence)
            {
                *fence = Arc::clone(inner);
            }
        }
        // SAFETY: the caller's promise.
        let issued = unsafe { self.inner.submit(&segment, memo)? };
        let outcome = self.watch(&segment).and_then(|()| self.probe.call("submit"));
        outcome.map(|()| issued).map_err(|error| Refusal { error, number: u32::MAX })
    }

    fn fence(&mut self, target: Target) -> Result<Fence> {
        self.probe.call("fence")?;
        self.inner.fence(target).map(|fence| self.wrap(fence))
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

#[derive(Debug)]
struct ProbedSignal {
    inner: Fence,
    probe: Probe,
}

impl ProbedSignal {
    fn inside(signal: &dyn Signal) -> Option<&Fence> {
        (signal as &dyn Any).downcast_ref::<Self>().map(|probed| &probed.inner)
    }
}

impl Signal for ProbedSignal {
    fn is_done(&self) -> bool {
        self.inner.is_done()
    }

    /// A real wait fails only when its work can no longer touch memory, so this one waits first.
    fn wait(&self) -> Result<()> {
        self.inner.wait().and(self.probe.call("wait"))
    }

    fn seconds_since(&self, start: &dyn Signal) -> Result<f64> {
        self.inner.seconds_since(start)
    }
}
