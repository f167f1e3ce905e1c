//! The allocations that a call has made or used, which it keeps alive.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::clocks::Point;
use crate::memory::Extent;
use crate::segment::{Access, StreamIndex};
use crate::tracking::allocation::Allocation;

/// This many entries are found by looking at each, which is quicker than keeping an index.
const UNINDEXED: usize = 8;

/// An entry's place in [`Buffers`]. It lasts until the entry is removed.
pub(super) type Slot = usize;

/// A step's access to an allocation.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub slot: Slot,
    /// It is [`Access::Atomic`] only if the step may use what it finds.
    pub access: Access,
    pub extent: Extent,
}

#[derive(Default)]
pub(super) struct Buffers {
    entries: Vec<Option<Entry>>,
    vacant: Vec<Slot>,
    /// The [`key`] in each of the first slots, or zero.
    first_keys: [usize; UNINDEXED],
    /// The other slots, by key.
    index: FxHashMap<usize, Slot>,
    /// What has been added since this was last reset: one for each entry, and for each MiB.
    pub growth: usize,
}

pub(super) struct Entry {
    pub allocation: Arc<Allocation>,
    pub usages: SmallVec<[Usage; 2]>,
    /// This call's accesses that its proof does not order, each with whether it is a write. A later
    /// access that conflicts with one waits for it.
    pub predecessors: SmallVec<[(Point, bool); 1]>,
    /// Whether the allocation points to this call, and if so whether as a writer.
    pub exposure: Option<bool>,
    /// Whether this call made the buffer.
    pub is_new: bool,
    /// The generation in which the buffer was found to have been dropped.
    pub retired: Option<u64>,
}

/// One stream's use of an allocation.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub stream: StreamIndex,
    /// The ticks of the last read and of the last write.
    pub read: u64,
    pub written: u64,
    /// The ticks up to which its accesses have claims, and are among the predecessors.
    pub claimed: u64,
    pub ordered: u64,
    /// The allocation's version when this stream last waited for it and for the predecessors, and
    /// whether it was to write.
    pub checked: Option<(u64, bool)>,
}

impl Buffers {
    /// The slot of an allocation's entry, which is made if need be.
    #[inline]
    pub fn slot(&mut self, allocation: &Arc<Allocation>) -> Slot {
        self.find(key(allocation)).unwrap_or_else(|| self.insert(allocation))
    }

    /// The slot of the allocation with this [`key`].
    #[inline]
    pub fn find(&self, wanted: usize) -> Option<Slot> {
        let slot = self.first_keys.iter().position(|&key| key == wanted);
        slot.or_else(|| self.index.get(&wanted).copied())
    }

    fn insert(&mut self, allocation: &Arc<Allocation>) -> Slot {
        let slot = self.vacant.pop().unwrap_or(self.entries.len());
        self.growth += 1 + (allocation.extent.bytes >> 20);
        if slot < UNINDEXED {
            self.first_keys[slot] = key(allocation);
        } else {
            self.index.insert(key(allocation), slot);
        }
        if slot == self.entries.len() {
            self.entries.push(None);
        }
        self.entries[slot] = Some(Entry {
            allocation: Arc::clone(allocation),
            usages: SmallVec::new(),
            predecessors: SmallVec::new(),
            exposure: None,
            is_new: false,
            retired: None,
        });
        slot
    }

    /// One more than the highest slot.
    pub fn end(&self) -> Slot {
        self.entries.len()
    }

    pub fn get(&self, slot: Slot) -> Option<&Entry> {
        self.entries[slot].as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &Entry)> + Clone {
        self.entries.iter().enumerate().filter_map(|(slot, entry)| Some((slot, entry.as_ref()?)))
    }

    pub fn remove(&mut self, slot: Slot) -> Arc<Allocation> {
        let Entry { allocation, .. } = self.entries[slot].take().expect("the slot is in use");
        if slot < UNINDEXED {
            self.first_keys[slot] = 0;
        } else {
            self.index.remove(&key(&allocation));
        }
        self.vacant.push(slot);
        allocation
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.vacant.clear();
        self.index.clear();
        (self.first_keys, self.growth) = ([0; UNINDEXED], 0);
    }
}

impl Index<Slot> for Buffers {
    type Output = Entry;

    #[inline]
    fn index(&self, slot: Slot) -> &Entry {
        self.get(slot).expect("the slot is in use")
    }
}

impl IndexMut<Slot> for Buffers {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Entry {
        self.entries[slot].as_mut().expect("the slot is in use")
    }
}

/// Tells an allocation from every other that is alive.
#[inline]
pub(in crate::call) fn key(allocation: &Arc<Allocation>) -> usize {
    Arc::as_ptr(allocation).addr()
}

impl Entry {
    #[inline]
    pub fn usage(&mut self, stream: StreamIndex) -> &mut Usage {
        let index = self.usage_index(stream);
        &mut self.usages[index]
    }

    #[inline]
    fn usage_index(&mut self, stream: StreamIndex) -> usize {
        let index = self.usages.iter().position(|usage| usage.stream == stream);
        index.unwrap_or_else(|| self.add_usage(stream))
    }

    fn add_usage(&mut self, stream: StreamIndex) -> usize {
        let checked = self.predecessors.is_empty().then_some((0, true));
        self.usages.push(Usage { stream, read: 0, written: 0, claimed: 0, ordered: 0, checked });
        self.usages.len() - 1
    }

    /// A stream's usage, unless the stream must first wait for something.
    #[inline(always)]
    pub fn usage_if_ready(&mut self, stream: StreamIndex, access: Access) -> Option<&mut Usage> {
        let index = self.usage_index(stream);
        let usage = &mut self.usages[index];
        let (seen, to_write) = usage.checked?;
        (to_write >= access.writes() && self.allocation.is_ready(access, seen)).then_some(usage)
    }

    /// Makes later accesses on other streams wait for one at `point`, if they conflict with it.
    pub fn add_predecessor(&mut self, point: Point, writes: bool) {
        let stays = |(old, wrote): &(Point, bool)| old.stream != point.stream || *wrote && !writes;
        match &mut self.predecessors[..] {
            [] => self.predecessors.push((point, writes)),
            [only] if !stays(only) => *only = (point, writes),
            _ => {
                self.predecessors.retain(|old| stays(old));
                self.predecessors.push((point, writes));
            }
        }
        for usage in self.usages.iter_mut().filter(|usage| usage.stream != point.stream) {
            usage.checked = None;
        }
    }
}

impl Usage {
    #[inline]
    pub fn stamp(&mut self, tick: u64, writes: bool) {
        *if writes { &mut self.written } else { &mut self.read } = tick;
    }

    pub fn last(&self) -> u64 {
        self.read.max(self.written)
    }
}

/// Some slots, so that work on them does not have to look at all. A slot may have been vacated.
#[derive(Default)]
pub(super) struct SlotSet {
    members: Vec<Slot>,
    is_member: Vec<bool>,
}

impl SlotSet {
    #[inline]
    pub fn insert(&mut self, slot: Slot) {
        if slot >= self.is_member.len() {
            self.is_member.resize(slot + 1, false);
        }
        if !std::mem::replace(&mut self.is_member[slot], true) {
            self.members.push(slot);
        }
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> + Clone {
        self.members.iter().copied()
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(Slot) -> bool) {
        self.members.retain(|&slot| {
            self.is_member[slot] = keeps(slot);
            self.is_member[slot]
        });
    }

    pub fn last(&self) -> Option<Slot> {
        self.members.last().copied()
    }

    pub fn pop(&mut self) -> Option<Slot> {
        self.members.pop().inspect(|&slot| self.is_member[slot] = false)
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn clear(&mut self) {
        while self.pop().is_some() {}
    }
}
