//! The segments that a lane is given again and again, with all that was worked out for them.
//!
//! A program in its steady state records the very same steps on each call. One comparison then takes
//! the place of unrolling them, following them for the ledger and lowering them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};

use crate::backend::Memo;
use crate::base::sightings::Sightings;
use crate::faults::Trail;
use crate::segment::{Op, Segment};

/// The steps of all the segments that are kept, unrolled.
const MOST_STEPS: usize = 16_384;
/// A short segment counts as this many, for its tables.
const FEWEST_STEPS: usize = 256;
/// A segment is kept once it has come this many times. So many others are being counted at most.
const SIGHTINGS: u8 = 3;
const MOST_SIGHTED: usize = 100;
/// A segment makes room for another only if it has not come for this many submissions.
const STALE_AFTER: u64 = 1024;

#[derive(Default)]
pub(super) struct Familiar {
    /// By fingerprint.
    known: FxHashMap<u64, Box<Known>>,
    /// How often each of the others has come.
    sightings: Sightings<MOST_SIGHTED>,
    steps: usize,
    time: u64,
    last_sweep: u64,
}

pub(super) struct Known {
    /// Unrolled and numbered, for a back end.
    pub ready: Segment,
    /// As it was recorded, if it had repeats.
    short: Option<Segment>,
    pub trail: Arc<Trail>,
    pub memo: Memo,
    /// The recorded steps that wait for fences, which are new on each call.
    awaits: Vec<usize>,
    used: u64,
}

impl Familiar {
    /// What is known of a segment, if it has come often enough.
    pub fn recall(&mut self, segment: &Segment) -> Option<&mut Known> {
        self.time += 1;
        let print = fingerprint(segment);
        let is_same = self.known.get(&print).map(|known| known.recorded().is_like(segment));
        if is_same == Some(false) || is_same.is_none() && !self.learn(print, segment) {
            return None;
        }
        let known = self.known.get_mut(&print)?;
        known.used = self.time;
        for &step in &known.awaits {
            known.ready.steps[segment.place_when_unrolled(step)].op =
                segment.steps[step].op.clone();
        }
        Some(known)
    }

    /// Tells whether the segment is now known.
    fn learn(&mut self, print: u64, segment: &Segment) -> bool {
        let sightings = self.sightings.sight(print);
        // Each timestamp has a slot of its own, so such a segment never comes again.
        let is_timed = || segment.steps.iter().any(|step| matches!(step.op, Op::Timestamp(_)));
        if sightings < SIGHTINGS || is_timed() || !self.make_room(size(segment)) {
            return false;
        }
        self.steps += size(segment);
        self.known.insert(print, Box::new(Known::new(segment)));
        true
    }

    fn make_room(&mut self, steps: usize) -> bool {
        if self.steps + steps > MOST_STEPS && self.time - self.last_sweep >= STALE_AFTER {
            self.last_sweep = self.time;
            self.known.retain(|_, known| self.time - known.used < STALE_AFTER);
            self.steps = self.known.values().map(|known| size(&known.ready)).sum();
        }
        self.steps + steps <= MOST_STEPS
    }
}

impl Known {
    fn new(segment: &Segment) -> Self {
        let (mut ready, mut trail) = (segment.unrolled(), Trail::default());
        trail.follow(&mut ready);
        let is_await = |&step: &usize| matches!(segment.steps[step].op, Op::Await(_));
        let awaits = (0..segment.steps.len()).filter(is_await).collect();
        let short = (!segment.repeats.is_empty()).then(|| segment.clone());
        Self { ready, short, trail: Arc::new(trail), memo: Memo::default(), awaits, used: 0 }
    }

    fn recorded(&self) -> &Segment {
        self.short.as_ref().unwrap_or(&self.ready)
    }
}

fn size(segment: &Segment) -> usize {
    segment.place_when_unrolled(segment.steps.len()).max(FEWEST_STEPS)
}

/// Equal for segments that are alike, and quick to compute. Two that share one by chance only lose time.
fn fingerprint(segment: &Segment) -> u64 {
    let mut hasher = FxHasher::default();
    (&segment.words, &segment.repeats, segment.dropped.len(), segment.is_awaited).hash(&mut hasher);
    for step in &segment.steps {
        let detail = match &step.op {
            Op::Launch { shape, .. } => shape.block_count(),
            Op::Copy { from, to } | Op::Copy2d { from, to, .. } => {
                from.extent.address.rotate_left(32) ^ to.extent.addresses().end
            }
            Op::Fill { to, .. } => to.extent.addresses().end,
            _ => 0,
        };
        hasher.write_u64(detail ^ step.tick << 48 ^ std::ptr::from_ref(step.site).addr() as u64);
    }
    hasher.finish()
}
