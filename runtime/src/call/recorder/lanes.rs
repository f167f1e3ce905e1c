//! The lanes that a call has borrowed, one from each of its `Gpu`s, and how it submits to them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::Site;
use crate::backend::{Limits, Target};
use crate::base::error::Result;
use crate::faults::{self, Outcome};
use crate::segment::{Replay, Segment, StreamIndex};
use crate::tracking::capture::Capture;
use crate::tracking::explain::{Ending, Stretch};
use crate::tracking::gpu::Gpu;
use crate::tracking::lanes::PooledLane;
use crate::tracking::publisher::Publisher;

/// A lane's place among those of a call.
pub(in crate::call) type LaneIndex = usize;

#[derive(Default)]
pub(in crate::call) struct Lanes {
    lanes: Vec<BorrowedLane>,
    /// That of the call whose steps are being recorded, which may have joined this one.
    outcome: Arc<Outcome>,
    /// Whether steps go to the streams as they come, with no graphs.
    pub eager: bool,
    /// Whether the host had waited for all of their earlier work when they were borrowed.
    pub were_idle: bool,
    /// How many `#[graph]` blocks are open.
    pub graph_depth: u32,
    /// The user's graph, if the steps are to join it.
    pub capture: Option<Arc<Capture>>,
    /// The user's statement that the call has got to.
    pub site: Option<Site>,
}

pub(in crate::call) struct BorrowedLane {
    pub gpu: Gpu,
    pub pooled: Box<PooledLane>,
    pub limits: Limits,
    /// In the segment, for the `Gpu`'s statistics.
    pub launches: u64,
    pub waits: u64,
    /// The call, once it is among the `Gpu`'s holders.
    holder: Option<Weak<dyn Publisher>>,
}

impl Lanes {
    pub fn begin(&mut self, eager: bool) {
        (self.eager, self.were_idle, self.graph_depth) = (eager, true, 0);
        self.capture = Capture::current();
        self.outcome = Arc::default();
    }

    /// Gives the lanes back.
    pub fn end(&mut self) {
        self.outcome.note_return();
        self.capture = None;
        for BorrowedLane { gpu, pooled, holder, .. } in self.lanes.drain(..) {
            if let Some(call) = holder {
                gpu.0.holders.remove(&call);
            }
            gpu.0.lanes.put(pooled);
        }
    }

    pub fn len(&self) -> usize {
        self.lanes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &BorrowedLane> {
        self.lanes.iter()
    }

    /// Whether a `Gpu` wants each step at once, whatever the pipeline's options.
    #[inline]
    pub fn are_forced_eager(&self) -> bool {
        self.lanes.iter().any(|lane| lane.gpu.0.eager)
    }

    pub fn find(&self, gpu: &Gpu) -> Option<LaneIndex> {
        self.lanes.iter().position(|lane| lane.gpu.is(gpu))
    }

    /// The lane of a `Gpu`, which is borrowed the first time.
    pub fn borrow(&mut self, gpu: &Gpu) -> Result<LaneIndex> {
        if let Some(index) = self.find(gpu) {
            return Ok(index);
        }
        gpu.check_settings()?;
        if let Some(capture) = &self.capture {
            capture.check_gpu(gpu)?;
        }
        let (mut pooled, limits) = (gpu.0.lanes.take(gpu.backend())?, gpu.backend().limits());
        pooled.backend.begin();
        pooled.segment.has_tasks = false;
        self.were_idle &= pooled.backend.is_idle();
        pooled.set_call(&self.outcome);
        self.eager |= gpu.0.eager;
        self.lanes.push(BorrowedLane {
            gpu: gpu.clone(),
            pooled,
            limits,
            launches: 0,
            waits: 0,
            holder: None,
        });
        Ok(self.lanes.len() - 1)
    }

    pub fn outcome(&self) -> &Arc<Outcome> {
        &self.outcome
    }

    /// Makes the steps to come those of another call, and gives the outcome that this replaces.
    pub fn switch_call(&mut self, outcome: Arc<Outcome>) -> Arc<Outcome> {
        self.lanes.iter_mut().for_each(|lane| lane.pooled.set_call(&outcome));
        std::mem::replace(&mut self.outcome, outcome)
    }

    /// Tells each `Gpu` that `call` holds the steps of a pipeline that has returned.
    pub fn note_callees_return(&mut self, call: &Weak<dyn Publisher>) {
        self.outcome.note_return();
        for lane in self.lanes.iter_mut().filter(|lane| lane.holder.is_none()) {
            lane.gpu.0.holders.add(lane.holder.insert(call.clone()));
        }
    }

    /// Submits a lane's segment. Its tables are emptied unless other steps refer to them.
    pub fn submit(&mut self, index: LaneIndex, ending: Ending, keep_tables: bool) -> Result<()> {
        let replay = match ending {
            _ if let Some(capture) = &self.capture => Replay::Into(capture.address),
            _ if self.eager => Replay::Never,
            Ending::Failure => Replay::Never,
            Ending::GraphEnd => Replay::Always,
            _ if self.graph_depth > 0 => Replay::Always,
            _ => Replay::IfItPays,
        };
        let lane = &mut self.lanes[index];
        let submitted = if lane.segment().steps.is_empty() {
            Ok(())
        } else {
            lane.submit(replay, ending, self.site)
        };
        lane.pooled.segment.dropped.clear();
        lane.pooled.segment.is_awaited = false;
        if !keep_tables {
            lane.pooled.segment.words.clear();
            lane.pooled.segment.uses.clear();
        }
        submitted.and_then(|()| self.outcome.check_refusal())
    }

    /// Blocks the host.
    pub fn sync(&mut self, index: LaneIndex, target: Target) -> Result<()> {
        if self.capture.is_some() {
            return Err(Capture::refusal("make the host wait"));
        }
        let lane = &mut self.lanes[index];
        lane.gpu.0.counters.host_waits.fetch_add(1, Relaxed);
        if let (Some(explainer), Some(site)) = (&lane.gpu.0.explainer, self.site) {
            explainer.host_wait(site);
        }
        lane.pooled.backend.sync(target)
    }

    /// After a wait: fails if a step that it `covers` has failed or has read a failed one's results.
    pub fn check_faults(&self, covers: impl Fn(StreamIndex, u64) -> bool) -> Result<()> {
        faults::check_wait(&self.outcome, covers)?;
        self.lanes.iter().try_for_each(|lane| faults::check_strays(lane.gpu.id()))
    }

    /// Blocks until no submitted step can touch memory, whatever has failed.
    pub fn drain(&mut self) {
        for lane in &mut self.lanes {
            if let Err(error) = lane.pooled.backend.sync(Target::All) {
                self.outcome.note_refusal(&error);
            }
            lane.pooled.backend.drain();
        }
    }
}

impl std::ops::Index<LaneIndex> for Lanes {
    type Output = BorrowedLane;

    #[inline]
    fn index(&self, index: LaneIndex) -> &BorrowedLane {
        &self.lanes[index]
    }
}

impl std::ops::IndexMut<LaneIndex> for Lanes {
    #[inline]
    fn index_mut(&mut self, index: LaneIndex) -> &mut BorrowedLane {
        &mut self.lanes[index]
    }
}

impl BorrowedLane {
    #[inline]
    pub fn segment(&self) -> &Segment {
        &self.pooled.segment
    }

    fn submit(&mut self, replay: Replay, ending: Ending, site: Option<Site>) -> Result<()> {
        let counters = &self.gpu.0.counters;
        for (count, counter) in
            [(&mut self.launches, &counters.launches), (&mut self.waits, &counters.waits)]
        {
            if *count > 0 {
                counter.fetch_add(std::mem::take(count), Relaxed);
            }
        }
        self.pooled.segment.replay = replay;
        let explainer = self.gpu.0.explainer.as_ref();
        let stretch = explainer.and_then(|_| Stretch::of(self.segment()));
        // SAFETY: `Call::enter`'s caller has proved the steps ordered, and keeps pageable memory
        // valid. Other calls' work on each buffer is awaited first, and the recorder keeps the
        // memory until its steps have finished or have left their claims on it.
        let issued = unsafe { self.pooled.submit(self.gpu.id(), ending) }?;
        if let (Some(explainer), Some(stretch), Some(site)) = (explainer, stretch, site) {
            explainer.segment(stretch, issued, (ending, site));
        }
        Ok(())
    }
}
