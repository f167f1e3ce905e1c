//! Watches a launch as it runs, and finds races and reads of unwritten memory.
//!
//! It compares each access with the earlier ones by the order that the *kernel* guarantees, so what
//! it finds does not depend on the order in which the threads happened to run.
//!
//! It relies on the shape of the CPU back end's schedules: blocks run one after another, a warp runs
//! until it meets a barrier, and a thread until it meets a barrier or a warp operation.

mod clock;
mod owner;
mod releases;
mod shadow;

use std::ops::Range;

use clock::{Clock, Stamp};
use shadow::{Record, Shadow};

use crate::{Access, Action, Finding, Hint};

/// The number of places in the source that a tracker tells apart.
pub const MOST_SITES: usize = Stamp::SITES;

/// A buffer or a variable in shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryId(usize);

/// Some bytes of a memory, as touched at one place in the source.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    /// Which memory.
    pub memory: MemoryId,
    /// The first byte.
    pub offset: usize,
    /// The number of bytes.
    pub size: usize,
    /// The place's number, below [`MOST_SITES`].
    pub site: usize,
}

/// The state of one launch.
#[derive(Debug)]
pub struct Tracker {
    clock: Clock,
    memories: Vec<Shadow>,
    race: Option<Finding>,
    unwritten: Option<Finding>,
}

impl Tracker {
    /// A tracker for blocks of `block_size` threads. A kernel with fences costs more to track.
    pub fn new(block_size: usize, has_fences: bool) -> Self {
        let clock = Clock::new(block_size, has_fences);
        Self { clock, memories: Vec::new(), race: None, unwritten: None }
    }

    /// Starts to watch a buffer of `len` elements, of which some runs of bytes, in order, are
    /// `unwritten`.
    pub fn add_buffer(
        &mut self,
        len: usize,
        element_size: usize,
        unwritten: Vec<Range<usize>>,
    ) -> MemoryId {
        self.memories.push(Shadow::new(len * element_size, Some(element_size), unwritten));
        MemoryId(self.memories.len() - 1)
    }

    /// Starts to watch shared memory, which each block finds unwritten.
    pub fn add_shared(&mut self, bytes: usize) -> MemoryId {
        self.memories.push(Shadow::new(bytes, None, Vec::new()));
        MemoryId(self.memories.len() - 1)
    }

    /// The block with this number starts.
    pub fn start_block(&mut self, block: u64) {
        self.clock.start_block(block);
    }

    /// The block's thread with this number runs next.
    #[inline]
    pub fn resume(&mut self, rank: usize) {
        self.clock.resume(rank);
    }

    /// All threads of the block pass a barrier.
    pub fn pass_barrier(&mut self) {
        self.clock.pass_barrier();
    }

    /// All threads of a warp pass a warp operation.
    pub fn pass_warp_operation(&mut self, warp: usize) {
        self.clock.pass_warp_operation(warp);
    }

    /// The running thread passes `atomic::fence`.
    pub fn pass_fence(&mut self) {
        self.clock.pass_fence();
    }

    /// What is wrong so far. Ask when a block ends: a read that comes too early finds unwritten
    /// memory on one schedule and not on another, but by then it shows as a race on both.
    pub fn finding(&self) -> Option<Finding> {
        self.race.or(self.unwritten)
    }

    /// The runs of a buffer's bytes that are still unwritten.
    pub fn left_unwritten(&self, buffer: MemoryId) -> Vec<Range<usize>> {
        self.memories[buffer.0].left_unwritten(&self.clock)
    }

    /// The running thread reads.
    #[inline(always)]
    pub fn read(&mut self, touch: Touch) {
        if !self.memories[touch.memory.0].read_as_owner(touch, &self.clock) {
            self.record_read(touch);
        }
    }

    #[inline(never)]
    fn record_read(&mut self, touch: Touch) {
        let (shadow, clock) = (&mut self.memories[touch.memory.0], &mut self.clock);
        let (mut race, mut is_garbage) = (None, false);
        for cell in shadow.cells(touch.offset, touch.size) {
            race = race.or(shadow.race([Record::Write, Record::AtomicWrite], cell, clock));
            is_garbage |= shadow.is_garbage(cell, clock);
            shadow.note(Record::Read, cell, touch.site, clock);
        }
        self.report(race, is_garbage, touch, Action::Read);
    }

    /// The running thread replaces the bytes `old` with `new`.
    #[inline(always)]
    pub fn write(&mut self, touch: Touch, old: &[u8], new: &[u8]) {
        if !self.memories[touch.memory.0].write_as_owner(touch, &self.clock) {
            self.record_write(touch, old, new);
        }
    }

    #[inline(never)]
    fn record_write(&mut self, touch: Touch, old: &[u8], new: &[u8]) {
        let (shadow, clock) = (&mut self.memories[touch.memory.0], &mut self.clock);
        let (cells, mut race) = (shadow.cells(touch.offset, touch.size), None);
        let width = shadow.cell_size();
        for (n, cell) in cells.enumerate() {
            let others = [Record::Read, Record::AtomicWrite, Record::AtomicRead];
            race = race.or(shadow.race(others, cell, clock));
            shadow.keep_latest(Record::Read, cell);
            // Writes of one value may be unordered, but each must follow those of other values.
            let bytes = n * width..(n + 1) * width;
            if are_equal(&old[bytes.clone()], &new[bytes]) {
                race = race.or(shadow.race([Record::Overwritten], cell, clock));
            } else {
                race = race.or(shadow.race([Record::Write], cell, clock));
                shadow.overwrite(cell, clock);
            }
            shadow.note(Record::Write, cell, touch.site, clock);
        }
        self.report(race, false, touch, Action::Write);
    }

    /// The running thread makes an atomic access.
    #[inline(always)]
    pub fn atomic(&mut self, touch: Touch, action: Action) {
        let (shadow, clock) = (&mut self.memories[touch.memory.0], &mut self.clock);
        let (mut race, mut is_garbage) = (None, false);
        for cell in shadow.cells(touch.offset, touch.size) {
            race = race.or(shadow.race([Record::Write], cell, clock));
            is_garbage |= action.reads() && shadow.is_garbage(cell, clock);
            if action.writes() {
                race = race.or(shadow.race([Record::Read], cell, clock));
                shadow.note(Record::AtomicWrite, cell, touch.site, clock);
            } else {
                shadow.note(Record::AtomicRead, cell, touch.site, clock);
            }
        }
        self.report(race, is_garbage, touch, action);
        if self.clock.has_fences() {
            self.clock.pass_atomic((touch.memory, touch.offset), action);
        }
    }

    #[inline(always)]
    fn report(
        &mut self,
        race: Option<(Stamp, Record)>,
        is_garbage: bool,
        touch: Touch,
        action: Action,
    ) {
        if let Some((earlier, record)) = race {
            self.found_race(earlier, record.action(), touch, action);
        }
        if is_garbage {
            self.found_garbage(touch, action);
        }
    }

    #[cold]
    fn found_race(&mut self, earlier: Stamp, its_action: Action, touch: Touch, action: Action) {
        let thread = self.clock.thread_of(earlier);
        let first = Access { thread, action: its_action, site: earlier.site() };
        let (second, element) = self.describe(touch, action);
        self.race.get_or_insert(Finding::Race { first, second, element, hint: Hint::None });
    }

    #[cold]
    fn found_garbage(&mut self, touch: Touch, action: Action) {
        let (read, element) = self.describe(touch, action);
        let is_shared = self.memories[touch.memory.0].element_size.is_none();
        self.unwritten.get_or_insert(Finding::Unwritten { read, element, is_shared });
    }

    /// The running thread's access, and the number of its element.
    #[cold]
    fn describe(&self, touch: Touch, action: Action) -> (Access, u64) {
        let thread = self.clock.thread_of(self.clock.stamp(touch.site));
        let size = self.memories[touch.memory.0].element_size.unwrap_or(touch.size);
        (Access { thread, action, site: touch.site }, (touch.offset / size) as u64)
    }
}

/// Most cells are one word, for which a call of `memcmp` would cost as much as the rest of a write.
#[inline(always)]
fn are_equal(old: &[u8], new: &[u8]) -> bool {
    match (old.as_array::<4>(), new.as_array::<4>()) {
        (Some(old), Some(new)) => old == new,
        _ => old == new,
    }
}
