//! Loops whose trips are all alike: two trips are recorded, and the second stands for the rest.
//!
//! The clocks and the buffers need not know. What they hold of that trip is true of its last run,
//! and each of the other runs comes before that one on every stream.
//!
//! The whole loop is then one segment with a large graph, which is dear to build and to patch. So a
//! loop is repeated only once it has come several times with the same arguments.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;

use super::Site;
use super::streams::Streams;
use crate::base::sightings::Sightings;
use crate::segment::repeat::Repeat;
use crate::segment::{Op, Segment};
use crate::tracking::lanes::PooledLane;

/// The times that a loop must have come.
const STEADY_SIGHTINGS: u8 = 8;
const MOST_SIGHTED: usize = 1024;

/// The most work that repeats add up to in one segment.
const MOST_WORK: usize = 2048;

/// A loop's first trips may also wait for other calls, or leave out waits that later ones need. If
/// none of this many can stand for the rest, none will.
const MOST_TRIES: u8 = 4;

/// Such a loop has no other loop or call in it, so only one is being recorded at a time.
#[derive(Default)]
pub(super) struct Repeats {
    /// Where the last trip but one started, and the last.
    starts: [Option<Start>; 2],
    /// The tries that the loop has left, once it has been looked up.
    tries: Option<u8>,
    /// By a hash of a loop and its arguments.
    sightings: Sightings<MOST_SIGHTED>,
}

/// The call at the top of a trip.
#[derive(Clone, Copy)]
struct Start {
    submissions: u64,
    step: usize,
    work: usize,
    launches: u64,
    waits: u64,
}

/// What to do at the top of a trip.
pub(super) enum Turn {
    /// Treat it like that of any loop.
    Plain,
    /// Record it, and keep the segment whole.
    Record,
    /// The trip before now stands for this many more.
    Repeated(usize),
}

impl Repeats {
    /// `left` counts this trip and those after it.
    #[inline]
    pub fn turn(&mut self, counter: usize, left: usize, streams: &mut Streams, site: Site) -> Turn {
        if counter == 0 {
            (self.starts, self.tries) = ([None; 2], None);
        }
        if self.tries == Some(0) || !streams.may_repeat() {
            return Turn::Plain;
        }
        let now = Start::of(streams);
        let [before, last] =
            self.starts.map(|it| it.filter(|it| it.submissions == now.submissions));
        self.starts = [last, Some(now)];
        let latest_skipped = streams.latest_skipped_record.take();
        let Some(last) = last else { return Turn::Plain };

        let segment = streams.lanes[0].segment();
        let tries = self.tries.unwrap_or_else(|| {
            let print = fingerprint(
                &streams.lanes[0].pooled,
                last.step,
                (site, counter.saturating_add(left)),
            );
            if self.sightings.sight(print) >= STEADY_SIGHTINGS { MOST_TRIES } else { 0 }
        });
        self.tries = Some(tries.saturating_sub(1));
        let times = left.min(room(streams) / (now.work - last.work).max(1));
        // A `#[graph]` block cannot be cut, so all of its trips must fit.
        let fits = times > 0 && (times == left || streams.lanes.graph_depth == 0);
        if tries == 0 || !fits {
            return Turn::Plain;
        }
        let Some(before) = before else { return Turn::Record };
        let repeat = Repeat { before: before.step, trip: last.step..now.step, times };
        // A wait that was left out, since it held already, may not hold on a later run.
        let has_every_wait = latest_skipped.is_none_or(|record| record < before.step);
        if !has_every_wait || !can_run_again(segment, &repeat) {
            return Turn::Record;
        }
        streams.work += times * (now.work - last.work);
        let lane = &mut streams.lanes[0];
        lane.launches += times as u64 * (now.launches - last.launches);
        lane.waits += times as u64 * (now.waits - last.waits);
        lane.pooled.segment.repeats.push(repeat);
        (self.starts, self.tries) = ([None; 2], Some(MOST_TRIES));
        Turn::Repeated(times)
    }

    /// Ends the present loop's tries, since the run time has had a hand in the order of its steps.
    #[inline]
    pub fn give_up(&mut self) {
        self.tries = Some(0);
    }
}

impl Start {
    fn of(streams: &Streams) -> Self {
        let (lane, submissions, work) = (&streams.lanes[0], streams.submissions, streams.work);
        let step = lane.segment().steps.len();
        Self { submissions, step, work, launches: lane.launches, waits: lane.waits }
    }
}

fn room(streams: &Streams) -> usize {
    MOST_WORK.saturating_sub(streams.work - streams.submitted_work)
}

/// Of a loop, its length, the lane that has its graphs, and the arguments of the steps from `first` on.
fn fingerprint(lane: &PooledLane, first: usize, (site, trips): (Site, usize)) -> u64 {
    let mut hasher = FxHasher::default();
    let segment = &lane.segment;
    (std::ptr::from_ref(site), trips, lane.id).hash(&mut hasher);
    for step in &segment.steps[first..] {
        match &step.op {
            Op::Launch { words, .. } | Op::Call { words, .. } => {
                segment.words[words.start as usize..words.end as usize].hash(&mut hasher);
            }
            Op::Copy { from, to } => (from.extent.address, to.extent.address).hash(&mut hasher),
            _ => {}
        }
    }
    hasher.finish()
}

/// Whether the trip has only the program's own steps, and the same records as the one before it.
fn can_run_again(segment: &Segment, Repeat { before, trip, .. }: &Repeat) -> bool {
    let records = |steps| segment.records(steps).map(|index| segment.steps[index].stream);
    let is_own = |op: &Op| match op {
        Op::Fill { is_unwritten, .. } => !is_unwritten,
        Op::Record | Op::Wait(_) => true,
        op => op.is_work() && !matches!(op, Op::End),
    };
    segment.steps[trip.clone()].iter().all(|step| is_own(&step.op))
        && records(*before..trip.start).eq(records(trip.clone()))
}
