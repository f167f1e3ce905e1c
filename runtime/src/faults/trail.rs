//! The memory that each of a segment's steps touches.

use std::ops::Range;
use std::panic::Location;

use crate::memory::Space;
use crate::segment::{Access, Op, Segment, Step, StreamIndex, Use};

/// It says nothing of one submission, so a segment that comes again can share it.
#[derive(Clone, Default)]
pub(crate) struct Trail {
    /// In order. A conditional with all of its bodies is one entry.
    entries: Vec<Entry>,
    touches: Vec<Touch>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub stream: StreamIndex,
    pub tick: u64,
    pub site: &'static Location<'static>,
    touches: Range<usize>,
}

#[derive(Clone)]
pub(super) struct Touch {
    pub addresses: Range<u64>,
    pub access: Access,
    pub is_host: bool,
}

impl Trail {
    /// Numbers a segment's steps from zero, and adds them.
    #[inline]
    pub fn follow(&mut self, segment: &mut Segment) {
        let (start, mut first_touch) = (self.len(), self.touches.len());
        let mut branches = Branches::default();
        for index in 0..segment.steps.len() {
            segment.steps[index].number = self.len() - start;
            let Step { stream, site, tick, ref op, .. } = segment.steps[index];
            branches.follow(op);
            segment.for_each_use(op, |it| self.touches.extend(branches.touch(it)));
            if op.is_work() && !branches.are_open() {
                let touches = first_touch..self.touches.len();
                first_touch = touches.end;
                self.entries.push(Entry { stream, tick, site, touches });
            }
        }
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.touches.clear();
    }

    /// How many ids the steps take.
    pub fn len(&self) -> u32 {
        self.entries.len() as u32
    }

    pub(super) fn step(&self, place: u32) -> (&Entry, &[Touch]) {
        let entry = &self.entries[place as usize];
        (entry, &self.touches[entry.touches.clone()])
    }

    /// Notes that a step will not run. The ledger has counted on its overwrites, which therefore stay.
    pub(super) fn cancel(&mut self, place: u32) {
        let touches = &mut self.touches[self.entries[place as usize].touches.clone()];
        for touch in touches.iter_mut().filter(|touch| touch.access != Access::Overwrite) {
            touch.addresses = 0..0;
        }
    }
}

/// The open bodies of a conditional, which decide what its steps amount to as a whole.
#[derive(Default)]
struct Branches {
    /// What has been overwritten on the way to the present step.
    overwritten: Vec<Range<u64>>,
    /// For each open body, the length that `overwritten` had at its start.
    starts: Vec<usize>,
}

impl Branches {
    fn are_open(&self) -> bool {
        !self.starts.is_empty()
    }

    #[inline]
    fn follow(&mut self, op: &Op) {
        match op {
            Op::While(_) | Op::If(_) => self.starts.push(self.overwritten.len()),
            Op::Else => self.overwritten.truncate(self.starts[self.starts.len() - 1]),
            Op::End => self.overwritten.truncate(self.starts.pop().expect("a body is open")),
            _ => {}
        }
    }

    /// A body may not run, so it overwrites nothing for certain. And when it reads what it has
    /// itself overwritten, it does not depend on what was there before.
    #[inline]
    fn touch(&mut self, it: &Use) -> Option<Touch> {
        if it.is_handle {
            return None;
        }
        let (addresses, mut access) = (it.extent.addresses(), it.access);
        if self.are_open() {
            let covers =
                |own: &Range<u64>| own.start <= addresses.start && addresses.end <= own.end;
            if self.overwritten.iter().any(covers) {
                return None;
            }
            if access == Access::Overwrite {
                self.overwritten.push(addresses.clone());
                access = Access::Write;
            }
        }
        Some(Touch { addresses, access, is_host: it.extent.space != Space::Device })
    }
}
