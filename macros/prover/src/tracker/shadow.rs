//! What the tracker remembers about each cell of one memory.
//!
//! Many threads may read a cell, yet one stamp is enough: the oldest that no later read is ordered
//! after. Blocks, warps and threads each run without a break until they meet others, so a write
//! that races with any read races with that one. The same goes for each other kind of access.
//! Only fences can order a write after that read and not after the rest, so for a kernel with
//! fences the rest are kept too.
//!
//! A buffer's cell gets these records only once its [`Owner`] cannot describe it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Touch;
use super::clock::{Clock, Stamp};
use super::owner::Owner;
use crate::Action;

/// A kind of earlier access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Record {
    Read,
    /// A plain write of the value that the cell holds.
    Write,
    /// The plain write before those, of another value.
    Overwritten,
    AtomicRead,
    AtomicWrite,
}

impl Record {
    pub fn action(self) -> Action {
        match self {
            Self::Read => Action::Read,
            Self::Write | Self::Overwritten => Action::Write,
            Self::AtomicRead => Action::AtomicLoad,
            Self::AtomicWrite => Action::AtomicUpdate,
        }
    }
}

#[derive(Debug)]
pub struct Shadow {
    bytes: usize,
    /// That of a buffer. Shared memory has none.
    pub element_size: Option<usize>,
    /// A cell has `1 << shift` bytes: as many as every access so far allows.
    shift: u32,
    /// For a buffer, the [`Owner`] of each cell. It too is made from zeroed pages.
    owners: Vec<u64>,
    /// For each kind of record, a stamp or zero for each cell. A table is made at its first use,
    /// from zeroed pages, so that the cost follows the elements that are touched.
    oldest: [Vec<u64>; 5],
    others: FxHashMap<(Record, usize), Vec<Stamp>>,
    /// The runs of a buffer's bytes that were unwritten when the launch started, in order.
    unwritten: Vec<Range<usize>>,
}

impl Shadow {
    pub fn new(bytes: usize, element_size: Option<usize>, unwritten: Vec<Range<usize>>) -> Self {
        let shift = element_size.unwrap_or(bytes).max(1).trailing_zeros();
        Self {
            bytes,
            element_size,
            shift,
            owners: vec![Owner::NOBODY.0; if element_size.is_some() { bytes >> shift } else { 0 }],
            oldest: Default::default(),
            others: Default::default(),
            unwritten,
        }
    }

    #[inline(always)]
    pub fn cell_size(&self) -> usize {
        1 << self.shift
    }

    /// Notes a read of one whole cell by its owner, and says whether that is what this is.
    #[inline(always)]
    pub fn read_as_owner(&mut self, touch: Touch, clock: &Clock) -> bool {
        let may_be_garbage = !self.unwritten.is_empty();
        self.change_owner(touch, |owner| {
            if may_be_garbage && !owner.has_written() {
                return None;
            }
            owner.after_read(clock.owner()?, touch.site)
        })
    }

    /// The same for a write.
    #[inline(always)]
    pub fn write_as_owner(&mut self, touch: Touch, clock: &Clock) -> bool {
        self.change_owner(touch, |owner| owner.after_write(clock.owner()?, touch.site))
    }

    #[inline(always)]
    fn change_owner(&mut self, touch: Touch, change: impl Fn(Owner) -> Option<Owner>) -> bool {
        let is_one_cell = touch.size == self.cell_size() && touch.offset & (touch.size - 1) == 0;
        if is_one_cell
            && let Some(word) = self.owners.get_mut(touch.offset >> self.shift)
            && let Some(owner) = change(Owner(*word))
        {
            *word = owner.0;
            return true;
        }
        false
    }

    /// Moves what a cell's owner has done into the records.
    #[inline(always)]
    fn disown(&mut self, cell: usize) {
        let Some(word) = self.owners.get_mut(cell) else { return };
        let owner = Owner(std::mem::replace(word, Owner::RECORDS.0));
        if owner == Owner::RECORDS {
            return;
        }
        for (record, stamp) in [Record::Read, Record::Write].into_iter().zip(owner.stamps()) {
            if let Some(stamp) = stamp {
                self.replace(record, cell, stamp);
            }
        }
    }

    /// The cells that make up these bytes, with all their accesses in the records.
    #[inline(always)]
    pub fn cells(&mut self, offset: usize, size: usize) -> Range<usize> {
        let fits = (offset | size).trailing_zeros();
        if fits < self.shift {
            self.split(fits);
        }
        let cells = offset >> self.shift..(offset + size) >> self.shift;
        for cell in cells.clone() {
            self.disown(cell);
        }
        cells
    }

    #[cold]
    fn split(&mut self, shift: u32) {
        let parts = 1 << (self.shift - shift);
        for table in self.oldest.iter_mut().chain([&mut self.owners]) {
            *table = table.iter().flat_map(|&stamp| std::iter::repeat_n(stamp, parts)).collect();
        }
        for ((record, cell), stamps) in std::mem::take(&mut self.others) {
            self.others.extend((0..parts).map(|n| ((record, cell * parts + n), stamps.clone())));
        }
        self.shift = shift;
    }

    /// Shared memory is new in each block, so its stamps from earlier blocks count for nothing.
    #[inline(always)]
    fn oldest(&self, record: Record, cell: usize, clock: &Clock) -> Option<Stamp> {
        let stamp = Stamp(*self.oldest[record as usize].get(cell)?);
        let since = if self.element_size.is_some() { 1 } else { clock.block_start };
        if stamp.time() >= since { Some(stamp) } else { None }
    }

    #[inline(always)]
    fn replace(&mut self, record: Record, cell: usize, stamp: Stamp) {
        let table = &mut self.oldest[record as usize];
        if table.is_empty() {
            *table = vec![0; self.bytes >> self.shift];
        }
        table[cell] = stamp.0;
    }

    /// Whether a cell started unwritten, as all shared memory does in each block, and still is.
    #[inline(always)]
    pub fn is_garbage(&self, cell: usize, clock: &Clock) -> bool {
        (self.element_size.is_none() || self.started_unwritten(cell << self.shift))
            && self.oldest(Record::Write, cell, clock).is_none()
            && self.oldest(Record::AtomicWrite, cell, clock).is_none()
    }

    #[inline(always)]
    fn started_unwritten(&self, byte: usize) -> bool {
        let runs = &self.unwritten;
        !runs.is_empty()
            && runs
                .get(runs.partition_point(|run| run.end <= byte))
                .is_some_and(|run| run.start <= byte)
    }

    pub fn left_unwritten(&self, clock: &Clock) -> Vec<Range<usize>> {
        let cells = self
            .unwritten
            .iter()
            .flat_map(|run| run.start.div_ceil(self.cell_size())..run.end >> self.shift);
        let mut runs = Vec::<Range<usize>>::new();
        let is_unwritten = |&cell: &usize| match Owner(self.owners[cell]) {
            Owner::RECORDS => self.is_garbage(cell, clock),
            owner => !owner.has_written(),
        };
        for start in cells.filter(is_unwritten).map(|cell| cell << self.shift) {
            match runs.last_mut() {
                Some(last) if last.end == start => last.end += self.cell_size(),
                _ => runs.push(start..start + self.cell_size()),
            }
        }
        runs
    }

    /// An access in one of the records that the running thread is not ordered after.
    #[inline(always)]
    pub fn race<const N: usize>(
        &self,
        records: [Record; N],
        cell: usize,
        clock: &mut Clock,
    ) -> Option<(Stamp, Record)> {
        for record in records {
            if let Some(earlier) = self.unordered(record, cell, clock) {
                return Some((earlier, record));
            }
        }
        None
    }

    #[inline(always)]
    fn unordered(&self, record: Record, cell: usize, clock: &mut Clock) -> Option<Stamp> {
        let oldest = self.oldest(record, cell, clock)?;
        if !clock.is_after(oldest) {
            Some(oldest)
        } else if self.others.is_empty() {
            None
        } else {
            self.others.get(&(record, cell))?.iter().copied().find(|&other| !clock.is_after(other))
        }
    }

    /// Adds the running thread's access to a record.
    #[inline(always)]
    pub fn note(&mut self, record: Record, cell: usize, site: usize, clock: &Clock) {
        let stamp = clock.stamp(site);
        match self.oldest(record, cell, clock) {
            None => {
                self.take_others(record, cell);
                self.replace(record, cell, stamp);
            }
            Some(oldest) if clock.has_met(oldest) => self.replace(record, cell, stamp),
            Some(_) if clock.has_fences() => {
                let others = self.others.entry((record, cell)).or_default();
                while others.pop_if(|other| clock.has_met(*other)).is_some() {}
                others.push(stamp);
            }
            Some(_) => {}
        }
    }

    /// Shortens a record whose accesses are all ordered before a write, which now stands for them.
    #[inline(always)]
    pub fn keep_latest(&mut self, record: Record, cell: usize) {
        if let Some(latest) = self.take_others(record, cell) {
            self.replace(record, cell, latest);
        }
    }

    /// The cell is about to get another value.
    #[inline(always)]
    pub fn overwrite(&mut self, cell: usize, clock: &Clock) {
        if let Some(oldest) = self.oldest(Record::Write, cell, clock) {
            let latest = self.take_others(Record::Write, cell).unwrap_or(oldest);
            self.replace(Record::Overwritten, cell, latest);
            self.replace(Record::Write, cell, Stamp(0));
        }
    }

    /// Forgets all of a record but its oldest stamp, and gives the latest of those.
    #[inline(always)]
    fn take_others(&mut self, record: Record, cell: usize) -> Option<Stamp> {
        if self.others.is_empty() { None } else { self.others.remove(&(record, cell))?.pop() }
    }
}
