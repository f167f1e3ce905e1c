//! One lane's unfinished steps.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::outcome::Outcome;
use super::trail::{Entry, Touch, Trail};
use crate::segment::{Segment, StepId};

/// The ids of the lane and the `Gpu` that a segment is submitted to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Source {
    pub lane: u64,
    pub gpu: u64,
}

/// The calls that a segment's steps belong to, in order, each with the index of its first.
pub(crate) type Calls = [(usize, Arc<Outcome>)];

/// A page takes no more segments once it has this many steps.
const PAGE_STEPS: u32 = 256;
const MOST_SPARE_TRAILS: usize = 16;

pub(super) struct Log {
    gpu: u64,
    /// By rising id.
    pages: VecDeque<Page>,
    /// Each call, with the id of its first step.
    calls: VecDeque<(StepId, Arc<Outcome>)>,
    spare_trails: Vec<Trail>,
}

/// Steps whose ids follow each other.
struct Page {
    first_id: StepId,
    steps: Steps,
}

enum Steps {
    /// Of one segment or several.
    Own(Trail),
    /// Of a segment that comes again and again.
    Shared(Arc<Trail>),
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
        let (pages, calls, spare_trails) = Default::default();
        Self { gpu, pages, calls, spare_trails }
    }

    /// Logs a segment's steps, and gives how many ids they take. Unless its `trail` is known, this
    /// numbers them.
    pub fn append(
        &mut self,
        segment: &mut Segment,
        trail: Option<Arc<Trail>>,
        calls: &Calls,
    ) -> u32 {
        let first_id = segment.first_id;
        let count = if let Some(trail) = trail {
            let count = trail.len();
            self.pages.push_back(Page { first_id, steps: Steps::Shared(trail) });
            count
        } else {
            let trail = self.open_trail(first_id);
            let before = trail.len();
            trail.follow(segment);
            trail.len() - before
        };
        for (first, call) in calls {
            if self.calls.back().is_none_or(|(_, last)| !Arc::ptr_eq(last, call)) {
                let number = segment.steps.get(*first).map_or(count, |step| step.number);
                self.calls.push_back((first_id + StepId::from(number), Arc::clone(call)));
            }
        }
        count
    }

    /// A trail whose next step has this id.
    fn open_trail(&mut self, id: StepId) -> &mut Trail {
        let has_room = |page: &Page| {
            matches!(&page.steps, Steps::Own(trail) if trail.len() < PAGE_STEPS)
                && page.ids().end == id
        };
        if !self.pages.back().is_some_and(has_room) {
            let steps = Steps::Own(self.spare_trails.pop().unwrap_or_default());
            self.pages.push_back(Page { first_id: id, steps });
        }
        self.pages.back_mut().expect("there is a page").trail_mut()
    }

    pub fn steps_from(&self, first: StepId) -> impl Iterator<Item = LoggedStep<'_>> {
        self.pages.range(self.position(first)..).flat_map(move |page| {
            (first.max(page.first_id)..page.ids().end).map(move |id| {
                let (entry, touches) = page.trail().step((id - page.first_id) as u32);
                let call = self.calls.partition_point(|(first, _)| *first <= id) - 1;
                LoggedStep { id, entry, touches, call: &self.calls[call].1, gpu: self.gpu }
            })
        })
    }

    /// Notes that a call's steps from `first` on will not run, as if it had returned before them.
    pub fn cancel(&mut self, first: StepId, call: &Outcome) {
        let own = self.steps_from(first).filter(|step| step.call.id == call.id);
        for id in Vec::from_iter(own.map(|step| step.id)) {
            let place = self.position(id);
            let page = &mut self.pages[place];
            let step = (id - page.first_id) as u32;
            page.trail_mut().cancel(step);
        }
    }

    /// Drops the pages that lie before `end`, and gives the ids of each to `dropped`.
    pub fn retire(&mut self, end: StepId, mut dropped: impl FnMut(Range<StepId>)) {
        for page in self.pages.drain(..self.position(end)) {
            dropped(page.ids());
            if let Steps::Own(mut trail) = page.steps
                && self.spare_trails.len() < MOST_SPARE_TRAILS
            {
                trail.clear();
                self.spare_trails.push(trail);
            }
        }
        let oldest = self.pages.front().map_or(end, |page| page.first_id);
        let started = self.calls.partition_point(|(first, _)| *first <= oldest);
        self.calls.drain(..started.saturating_sub(1));
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// That of the first page with a step from `id` on.
    fn position(&self, id: StepId) -> usize {
        self.pages.partition_point(|page| page.ids().end <= id)
    }
}

impl Page {
    fn ids(&self) -> Range<StepId> {
        self.first_id..self.first_id + StepId::from(self.trail().len())
    }

    fn trail(&self) -> &Trail {
        match &self.steps {
            Steps::Own(trail) => trail,
            Steps::Shared(trail) => trail,
        }
    }

    fn trail_mut(&mut self) -> &mut Trail {
        match &mut self.steps {
            Steps::Own(trail) => trail,
            Steps::Shared(trail) => Arc::make_mut(trail),
        }
    }
}
