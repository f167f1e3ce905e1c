//! Lanes, with what the run time remembers about each, and the pool that lends them to calls.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::backend::{Backend, Issued, Lane, Priority, Refusal, Target};
use crate::base::error::{Error, Result};
use crate::base::id::unique_id;
use crate::base::lock::lock;
use crate::faults::{self, Outcome, Source};
use crate::segment::fence::Fence;
use crate::segment::{Replay, Segment, StepId, StreamIndex};
use crate::tracking::explain::Ending;
use crate::tracking::familiar::Familiar;
use crate::tracking::ticket::Outstanding;

/// With this many busy lanes in the pool, a thread shares one instead of opening another.
const MOST_PARKED: usize = 64;

/// A lane finds out which of its steps have finished each time that it has logged this many.
const CHECKPOINT_STEPS: u64 = 2048;

/// A call's first segment counts as at least this many, since the log also keeps its outcome.
const FEWEST_FIRST_STEPS: u64 = 32;

/// A lane, and the segment that is being recorded for it.
pub(crate) struct PooledLane {
    pub id: u64,
    pub backend: Box<dyn Lane>,
    pub segment: Segment,
    /// The calls that the segment's steps belong to, each with the index of its first.
    calls: Vec<(usize, Arc<Outcome>)>,
    /// Whether one of them has had no earlier segment.
    has_new_call: bool,
    /// Absent if the back end allows no repeats.
    familiar: Option<Familiar>,
    /// By stream.
    priorities: Vec<Priority>,
    /// The thread that used it last.
    thread: u64,
    /// Fences, each with the id that the steps before it come before.
    checkpoints: VecDeque<(Fence, StepId)>,
    steps_since_checkpoint: u64,
}

impl PooledLane {
    pub fn prioritise(&mut self, stream: StreamIndex, priority: Priority) -> Result<()> {
        let index = usize::from(stream);
        if self.priorities.get(index).copied().unwrap_or_default() != priority {
            self.backend.prioritise(stream, priority)?;
            self.priorities.resize(self.priorities.len().max(index + 1), Priority::Normal);
            self.priorities[index] = priority;
        }
        Ok(())
    }

    pub fn allows_repeats(&self) -> bool {
        self.familiar.is_some()
    }

    /// Says whose steps are recorded from now on.
    pub fn set_call(&mut self, call: &Arc<Outcome>) {
        let first = self.segment.steps.len();
        self.calls.pop_if(|(start, _)| *start == first);
        self.calls.push((first, Arc::clone(call)));
        self.has_new_call = true;
    }

    /// Hands the segment's steps to the ledger of faults and to the back end.
    ///
    /// # Safety
    ///
    /// As for [`Lane::submit`].
    pub unsafe fn submit(&mut self, gpu: u64, ending: Ending) -> Result<Issued> {
        // SAFETY: the caller's promise.
        let (ids, submitted) = unsafe { self.hand_over(Source { lane: self.id, gpu }) };
        self.segment.steps.clear();
        self.segment.repeats.clear();
        self.calls.drain(..self.calls.len() - 1);
        self.calls[0].0 = 0;

        let fewest = if std::mem::take(&mut self.has_new_call) { FEWEST_FIRST_STEPS } else { 1 };
        self.steps_since_checkpoint += (ids.end - ids.start).max(fewest);
        let issued = submitted.map_err(|refusal| self.note_refusal(refusal, &ids, ending))?;
        if self.steps_since_checkpoint >= CHECKPOINT_STEPS {
            self.add_checkpoint(ids.end)?;
        }
        Ok(issued)
    }

    /// Tells the ledger which of the steps with these ids will never run.
    #[cold]
    fn note_refusal(&mut self, refusal: Refusal, ids: &Range<StepId>, ending: Ending) -> Error {
        let first_refused = ids.start + StepId::from(refusal.number);
        if first_refused < ids.end {
            let is_told = !matches!(ending, Ending::Requested | Ending::Failure);
            let told = is_told.then_some(&*self.calls[0].1);
            faults::refuse(self.id, first_refused, &refusal.error, told);
        }
        // A back end that refuses steps may refuse a checkpoint's fence too, but it can always drain.
        if self.steps_since_checkpoint >= CHECKPOINT_STEPS {
            self.steps_since_checkpoint = 0;
            self.backend.drain();
            faults::retire(self.id, ids.end);
        }
        refusal.error
    }

    /// Gives the ids that the ledger has for the steps, and the back end's answer.
    ///
    /// # Safety
    ///
    /// As for [`Lane::submit`].
    unsafe fn hand_over(&mut self, source: Source) -> (Range<StepId>, Result<Issued, Refusal>) {
        let Self { backend, segment: recorded, calls, familiar, .. } = self;
        let may_come_again = recorded.steps.len() > 1
            && matches!(recorded.replay, Replay::IfItPays | Replay::Always);
        if !recorded.repeats.is_empty() {
            calls.iter_mut().for_each(|(first, _)| *first = recorded.place_when_unrolled(*first));
        }
        let known = familiar.as_mut().filter(|_| may_come_again).and_then(|it| it.recall(recorded));

        let mut unrolled;
        let (segment, trail, memo) = match known {
            Some(known) => {
                (&mut known.ready, Some(Arc::clone(&known.trail)), Some(&mut known.memo))
            }
            None if recorded.repeats.is_empty() => (recorded, None, None),
            None => {
                unrolled = recorded.unrolled();
                (&mut unrolled, None, None)
            }
        };
        let count = match segment.replay {
            Replay::Into(_) => faults::enter_captured(segment, source),
            _ => faults::enter(segment, trail, source, calls),
        };
        // SAFETY: the caller's promise.
        let submitted = unsafe { backend.submit(segment, memo) };
        (segment.first_id..segment.first_id + StepId::from(count), submitted)
    }

    /// Lets the ledger forget the steps that have finished, so that its log stays short.
    fn add_checkpoint(&mut self, end: StepId) -> Result<()> {
        self.steps_since_checkpoint = 0;
        while let Some((_, end)) = self.checkpoints.pop_front_if(|(fence, _)| fence.is_done()) {
            faults::retire(self.id, end);
        }
        self.checkpoints.push_back((self.backend.fence(Target::All)?, end));
        Ok(())
    }
}

impl Drop for PooledLane {
    fn drop(&mut self) {
        self.backend.drain();
        faults::retire(self.id, StepId::MAX);
    }
}

/// Lends lanes to calls.
#[derive(Default)]
pub(crate) struct LanePool {
    /// Of all of the pool's lanes, lent ones too.
    pub outstanding: Outstanding,
    #[expect(clippy::vec_box, reason = "a lane moves in and out at every call")]
    parked: Mutex<Vec<Box<PooledLane>>>,
}

impl LanePool {
    /// The lane that this thread used last, since it has the thread's graphs and is already
    /// ordered after its work. Failing that, an idle one or a new one.
    pub fn take(&self, backend: &dyn Backend) -> Result<Box<PooledLane>> {
        thread_local!(static THREAD: u64 = unique_id());
        let thread = THREAD.with(|thread| *thread);
        let mut parked = lock(&self.parked);
        if let Some(index) = parked.iter().rposition(|lane| lane.thread == thread) {
            return Ok(parked.remove(index));
        }
        if let Some(index) = parked.iter().position(|lane| self.outstanding.poll(lane.id)) {
            let mut lane = parked.remove(index);
            lane.thread = thread;
            return Ok(lane);
        }
        if parked.len() >= MOST_PARKED {
            return Ok(parked.remove(0));
        }
        drop(parked);
        Ok(Box::new(PooledLane {
            id: unique_id(),
            backend: backend.open()?,
            segment: Segment::default(),
            calls: Vec::new(),
            has_new_call: false,
            familiar: backend.allows_repeats().then(Familiar::default),
            priorities: Vec::new(),
            thread,
            checkpoints: VecDeque::new(),
            steps_since_checkpoint: 0,
        }))
    }

    pub fn put(&self, lane: Box<PooledLane>) {
        lock(&self.parked).push(lane);
    }
}
