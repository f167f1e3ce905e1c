//! One lane's unfinished steps.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::outcome::Outcome;
use super::trail::{Entry, Touch, Trail};
use crate::segment::StepId;

/// The ids of the lane and the `Gpu` that a segment is submitted to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub lane: u64,
    pub gpu: u64,
}

/// The calls that a segment's steps belong to, in order, each with the number of its first.
pub(crate) type Calls = SmallVec<[(u32, Arc<Outcome>); 1]>;

pub(super) struct Log {
    gpu: u64,
    /// By rising id.
    segments: VecDeque<Logged>,
}

struct Logged {
    first_id: StepId,
    trail: Arc<Trail>,
    calls: Calls,
}

/// All that the log knows of one step.
pub(super) struct LoggedStep<'l> {
    pub id: StepId,
    pub entry: &'l Entry,
    pub touches: &'l [Touch],
    pub call: &'l Arc<Outcome>,
    pub gpu: u64,
}

impl Log {
    pub fn new(gpu: u64) -> Self {
        Self { gpu, segments: VecDeque::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    pub fn append(&mut self, first_id: StepId, trail: Arc<Trail>, calls: Calls) {
        self.segments.push_back(Logged { first_id, trail, calls });
    }

    pub fn steps_from(&self, first: StepId) -> impl Iterator<Item = LoggedStep<'_>> {
        self.segments.range(self.position(first)..).flat_map(move |segment| {
            segment.numbers_from(first).map(move |number| {
                let (entry, touches) = segment.trail.step(number);
                let id = segment.first_id + StepId::from(number);
                LoggedStep { id, entry, touches, call: segment.call_of(number), gpu: self.gpu }
            })
        })
    }

    /// Notes that a call's steps from `first` on will not run, as if it had returned before them.
    pub fn cancel(&mut self, first: StepId, call: &Outcome) {
        for segment in self.segments.range_mut(self.position(first)..) {
            for number in segment.numbers_from(first) {
                if segment.call_of(number).id == call.id {
                    Arc::make_mut(&mut segment.trail).cancel(number);
                }
            }
        }
    }

    /// Drops the segments that lie before `end`, and gives the ids of each to `dropped`.
    pub fn retire(&mut self, end: StepId, dropped: impl FnMut(Range<StepId>)) {
        self.segments.drain(..self.position(end)).map(|segment| segment.ids()).for_each(dropped);
    }

    /// That of the first segment with a step from `id` on.
    fn position(&self, id: StepId) -> usize {
        self.segments.partition_point(|segment| segment.ids().end <= id)
    }
}

impl Logged {
    fn ids(&self) -> Range<StepId> {
        self.first_id..self.first_id + StepId::from(self.trail.len())
    }

    /// The segment must not lie before `id`.
    fn numbers_from(&self, id: StepId) -> Range<u32> {
        id.saturating_sub(self.first_id) as u32..self.trail.len()
    }

    fn call_of(&self, number: u32) -> &Arc<Outcome> {
        &self.calls[self.calls.partition_point(|(first, _)| *first <= number) - 1].1
    }
}
