//! Memory whose buffer was dropped during the call.
//!
//! Such an orphan is reused within the segment, ordered by ordinary events, so that a loop which
//! allocates on every trip stays one graph. It rests for one generation first: otherwise each
//! trip would wait for the one before, and a ring of streams would not overlap.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Site;
use super::buffers::{Entry, Slot, SlotSet};
use super::lanes::LaneIndex;
use super::outgoing::Outgoing;
use super::streams::Streams;
use crate::base::error::{ErrorKind, Result};
use crate::memory::Space;
use crate::tracking::allocation::Allocation;
use crate::tracking::pool::{Taker, fitting};

/// Orphans beyond either limit suit no later buffer, and go back to the pool.
const MOST_SPARES: usize = 32;
const MOST_SPARE_BYTES: usize = 1 << 30;

/// A call on one stream keeps this much across host code too. To give back a busy orphan takes an event,
/// and the kernel after an event cannot be placed early.
const MOST_KEPT_BYTES: usize = 64 << 10;

/// A search for orphans looks at about this many entries, on average.
const SEARCH_BUDGET: usize = 64;

/// A call with no more entries than this looks at all of them in each search.
const FEW_ENTRIES: usize = 16;

type Slots = SmallVec<[Slot; 8]>;

#[derive(Default)]
pub(super) struct Spares {
    /// The entries that each search looks at: the call's own buffers, and others that have been seen
    /// to be orphans. The rest are mostly long-lived, like weights, and are swept only now and then.
    watched: SlotSet,
    /// Counts the searches that found an orphan.
    generation: u64,
    /// The latest orphans that were published: the pool gets them one generation late.
    resting: Vec<Arc<Allocation>>,
    /// How many entries the next search, and the next sweep, may look at.
    search_credit: usize,
    sweep_credit: usize,
}

impl Spares {
    pub fn clear(&mut self) {
        self.watched.clear();
        self.resting.clear();
        (self.search_credit, self.sweep_credit) = (0, 0);
    }

    /// Device memory for a new buffer: an orphan, or else a block from the pool.
    pub fn take(
        &mut self,
        (lane, bytes): (LaneIndex, usize),
        streams: &mut Streams,
        outgoing: &mut Outgoing,
        site: Site,
    ) -> Result<Slot> {
        let may_release = !streams.bodies.is_open();
        if may_release && self.may_search() {
            self.sweep_if_due(1, outgoing);
            self.retire_orphans(streams, outgoing, site)?;
            if let Some(slot) = self.rested_orphan(lane, bytes, streams, outgoing) {
                return Ok(adopt(slot, streams, outgoing));
            }
            self.release_if_many(streams, outgoing)?;
        }
        let from_pool = |streams: &Streams| {
            let lane = &streams.lanes[lane];
            Allocation::new(&lane.gpu, Space::Device, bytes, Taker::Lane(lane.pooled.id))
        };
        let allocation = match from_pool(streams) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory && may_release => {
                self.release_everything(streams, outgoing)?;
                from_pool(streams)?
            }
            outcome => outcome?,
        };
        let slot = outgoing.buffers.slot(&allocation);
        self.watched.insert(slot);
        Ok(slot)
    }

    /// Before host code: gives orphans back to the pool, as often as is cheap.
    pub fn release(&mut self, streams: &mut Streams, outgoing: &mut Outgoing) -> Result<()> {
        self.sweep_if_due(SEARCH_BUDGET, outgoing);
        if !self.may_search() {
            return Ok(());
        }
        let (count, bytes) = self.count_orphans(outgoing);
        if streams.is_lone() && count <= MOST_SPARES && bytes <= MOST_KEPT_BYTES {
            self.release_idle(streams, outgoing)
        } else {
            self.release_all(streams, outgoing)
        }
    }

    /// Where nothing is submitted: gives idle orphans to the pool, and busy ones if there are many.
    pub fn trim(&mut self, streams: &mut Streams, outgoing: &mut Outgoing) -> Result<()> {
        if streams.bodies.is_open() || !self.may_search() {
            return Ok(());
        }
        self.sweep_if_due(SEARCH_BUDGET, outgoing);
        self.release_idle(streams, outgoing)?;
        self.release_if_many(streams, outgoing)
    }

    /// The same, where that would cost too much each time.
    #[inline]
    pub fn trim_now_and_then(
        &mut self,
        streams: &mut Streams,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        if self.sweep_if_due(1, outgoing) { self.trim(streams, outgoing) } else { Ok(()) }
    }

    /// Gives the pool all that is left of dropped buffers.
    pub fn release_everything(
        &mut self,
        streams: &mut Streams,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        // The steps of an open body have left no trace on their buffers yet.
        if !streams.bodies.is_open() {
            self.sweep(outgoing);
            self.release_all(streams, outgoing)?;
            self.resting.clear();
        }
        Ok(())
    }

    fn may_search(&mut self) -> bool {
        self.search_credit += SEARCH_BUDGET;
        let may = self.search_credit >= self.watched.len();
        if may {
            self.search_credit = 0;
        }
        may
    }

    /// New entries pay for sweeps too, so that neither their number nor their memory can run away.
    #[inline]
    fn sweep_if_due(&mut self, budget: usize, outgoing: &mut Outgoing) -> bool {
        self.sweep_credit += budget + 2 * std::mem::take(&mut outgoing.buffers.growth);
        let is_due = self.sweep_credit + FEW_ENTRIES >= outgoing.buffers.end();
        if is_due {
            self.sweep(outgoing);
        }
        is_due
    }

    fn sweep(&mut self, outgoing: &Outgoing) {
        self.sweep_credit = 0;
        for (slot, _) in outgoing.buffers.iter().filter(|(_, entry)| is_orphan(entry)) {
            self.watched.insert(slot);
        }
    }

    fn orphans<'o>(&self, outgoing: &'o Outgoing) -> impl Iterator<Item = (Slot, &'o Entry)> {
        let entries = self.watched.iter().map(|slot| (slot, &outgoing.buffers[slot]));
        entries.filter(|(_, entry)| is_orphan(entry))
    }

    /// Their number, and their bytes.
    fn count_orphans(&self, outgoing: &Outgoing) -> (usize, usize) {
        let sizes = self.orphans(outgoing).map(|(_, entry)| entry.allocation.extent.bytes);
        sizes.fold((0, 0), |(count, bytes), size| (count + 1, bytes + size))
    }

    fn release_if_many(&mut self, streams: &mut Streams, outgoing: &mut Outgoing) -> Result<()> {
        let (count, bytes) = self.count_orphans(outgoing);
        let are_many = bytes > MOST_SPARE_BYTES || bytes > 0 && count > MOST_SPARES;
        if are_many && streams.lanes.graph_depth == 0 {
            self.release_all(streams, outgoing)
        } else {
            Ok(())
        }
    }

    /// Gives idle orphans to the pool, and notes where the work on each busy one ends.
    fn retire_orphans(
        &mut self,
        streams: &mut Streams,
        outgoing: &mut Outgoing,
        site: Site,
    ) -> Result<()> {
        self.release_idle(streams, outgoing)?;
        let generation = self.generation + 1;
        for slot in self.watched.iter() {
            let entry = &mut outgoing.buffers[slot];
            if entry.retired.is_none() && is_orphan(entry) {
                for index in 0..entry.usages.len() {
                    let end = streams.spare_point(entry.usages[index].stream, site);
                    entry.add_predecessor(end, true);
                }
                (entry.retired, self.generation) = (Some(generation), generation);
            }
        }
        Ok(())
    }

    /// The orphan that has rested longest, of those that suit.
    fn rested_orphan(
        &self,
        lane: LaneIndex,
        bytes: usize,
        streams: &Streams,
        outgoing: &Outgoing,
    ) -> Option<Slot> {
        let suits = |allocation: &Allocation| {
            allocation.extent.space == Space::Device
                && allocation.is_pooled()
                && allocation.gpu.is(&streams.lanes[lane].gpu)
                && fitting(bytes).contains(&allocation.extent.bytes)
        };
        let rested = self.orphans(outgoing).filter_map(|(slot, entry)| {
            let generation = entry.retired.filter(|&it| it < self.generation)?;
            suits(&entry.allocation).then_some((generation, slot))
        });
        rested.min().map(|(_, slot)| slot)
    }

    fn release_idle(&mut self, streams: &mut Streams, outgoing: &mut Outgoing) -> Result<()> {
        let idle = self.orphans(outgoing).filter(|(_, entry)| is_idle(entry, streams));
        let slots: Slots = idle.map(|(slot, _)| slot).collect();
        self.let_go(&slots, streams, outgoing)
    }

    fn release_all(&mut self, streams: &mut Streams, outgoing: &mut Outgoing) -> Result<()> {
        let slots: Slots = self.orphans(outgoing).map(|(slot, _)| slot).collect();
        let rested = self.resting.len();
        self.let_go(&slots, streams, outgoing)?;
        if self.resting.len() > rested {
            self.resting.drain(..rested);
        }
        Ok(())
    }

    /// Takes orphans out of the call. Those that are busy go to rest, and the others to the pool.
    fn let_go(
        &mut self,
        slots: &[Slot],
        streams: &mut Streams,
        outgoing: &mut Outgoing,
    ) -> Result<()> {
        if slots.is_empty() {
            return Ok(());
        }
        slots.iter().try_for_each(|&slot| outgoing.publish_one(slot, streams))?;
        for &slot in slots {
            let is_busy = !is_idle(&outgoing.buffers[slot], streams);
            let allocation = outgoing.buffers.remove(slot);
            if is_busy {
                self.resting.push(allocation);
            }
        }
        self.watched.retain(|slot| outgoing.buffers.get(slot).is_some());
        Ok(())
    }
}

/// Just before the segment is submitted: tells it which memory nothing will read after it.
pub(super) fn note_dropped(streams: &mut Streams, outgoing: &Outgoing) {
    // Steps in an open body, or in another lane's segment, may yet read it.
    if streams.lanes.len() != 1
        || streams.bodies.is_open()
        || streams.lanes[0].segment().steps.len() < 2
    {
        return;
    }
    let orphans = outgoing
        .buffers
        .iter()
        .take(SEARCH_BUDGET)
        .filter(|(_, entry)| entry.is_new && is_orphan(entry));
    streams.lanes[0]
        .pooled
        .segment
        .dropped
        .extend(orphans.map(|(_, entry)| entry.allocation.extent));
}

/// Gives an orphan to a new buffer. The proof takes that buffer for idle, and lets host code pass it
/// on, so it is exposed at once.
fn adopt(slot: Slot, streams: &Streams, outgoing: &mut Outgoing) -> Slot {
    let entry = &mut outgoing.buffers[slot];
    entry.retired = None;
    entry.usages.iter_mut().for_each(|usage| usage.checked = None);
    if entry.exposure != Some(true) && streams.lanes.capture.is_none() {
        outgoing.expose_one(slot, None, true);
    }
    slot
}

fn is_orphan(entry: &Entry) -> bool {
    Arc::strong_count(&entry.allocation) == 1
}

fn is_idle(entry: &Entry, streams: &Streams) -> bool {
    entry.usages.iter().all(|usage| usage.last() <= streams.clocks.done(usage.stream))
}
