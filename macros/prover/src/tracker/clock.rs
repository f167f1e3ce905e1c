//! Which earlier accesses the running thread is ordered after.
//!
//! One counter serves the whole launch. It ticks when a block starts and at each barrier, warp
//! operation and fence, so "before this warp's last operation" is one comparison.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::MemoryId;
use super::owner::Owner;
use super::releases::{Fence, Released, Releases};
use crate::{Action, Thread, WARP};

/// When an access was made, by which thread of its block, and where in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(pub u64);

impl Stamp {
    pub const SITES: usize = 1 << 14;

    #[inline(always)]
    pub fn time(self) -> u64 {
        self.0 >> 24
    }

    #[inline(always)]
    pub fn rank(self) -> usize {
        (self.0 >> 14) as usize % 1024
    }

    pub fn site(self) -> usize {
        self.0 as usize % Self::SITES
    }
}

/// A thread's part in handing over by fences and atomics. The giver passes a fence and then writes
/// an atomic; the taker reads that atomic and then passes a fence.
#[derive(Clone, Copy, Debug, Default)]
struct Handover {
    /// What its next atomic write gives.
    offered: Released,
    /// What its atomic reads have seen.
    seen: Released,
    /// What it had seen at its last fence, and so is ordered after.
    taken: Released,
}

#[derive(Debug)]
pub struct Clock {
    now: u64,
    rank: usize,
    /// When the running block started.
    pub block_start: u64,
    last_barrier: u64,
    last_warp_operation: [u64; 1024 / WARP],
    /// When each block started, and its number.
    blocks: Vec<(u64, u64)>,
    /// One for each thread of a block, or none if the kernel has no fence.
    handovers: Vec<Handover>,
    /// What each atomic location gives to a thread that reads it.
    given: FxHashMap<(MemoryId, usize), Released>,
    releases: Releases,
}

impl Clock {
    pub fn new(block_size: usize, has_fences: bool) -> Self {
        Self {
            now: 0,
            rank: 0,
            block_start: 0,
            last_barrier: 0,
            last_warp_operation: [0; _],
            blocks: Vec::new(),
            handovers: vec![Handover::default(); if has_fences { block_size } else { 0 }],
            given: FxHashMap::default(),
            releases: Releases::default(),
        }
    }

    #[inline(always)]
    pub fn has_fences(&self) -> bool {
        !self.handovers.is_empty()
    }

    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn start_block(&mut self, block: u64) {
        self.block_start = self.tick();
        self.blocks.push((self.block_start, block));
        self.handovers.fill(Handover::default());
    }

    #[inline]
    pub fn resume(&mut self, rank: usize) {
        self.rank = rank;
    }

    pub fn pass_barrier(&mut self) {
        self.last_barrier = self.tick();
        self.share(0..self.handovers.len());
    }

    pub fn pass_warp_operation(&mut self, warp: usize) {
        self.last_warp_operation[warp] = self.tick();
        if self.has_fences() {
            self.share(warp * WARP..(warp + 1) * WARP);
        }
    }

    /// Threads that have met can do each other's part of a handover.
    fn share(&mut self, ranks: Range<usize>) {
        let team = &mut self.handovers[ranks];
        let all = Handover {
            offered: self.releases.join_all(team.iter().map(|one| one.offered)),
            seen: self.releases.join_all(team.iter().map(|one| one.seen)),
            taken: self.releases.join_all(team.iter().map(|one| one.taken)),
        };
        team.fill(all);
    }

    pub fn pass_fence(&mut self) {
        let fence = Fence {
            time: self.tick(),
            block_start: self.block_start,
            rank: self.rank,
            last_barrier: self.last_barrier,
            last_warp_operation: self.last_warp_operation[self.rank / WARP],
        };
        let own = &mut self.handovers[self.rank];
        own.taken = own.seen;
        own.offered = self.releases.add(fence, own.taken);
    }

    pub fn pass_atomic(&mut self, location: (MemoryId, usize), action: Action) {
        let Some(own) = self.handovers.get_mut(self.rank) else { return };
        let given = self.given.entry(location).or_default();
        if action.reads() {
            own.seen = self.releases.join(own.seen, *given);
        }
        match action {
            Action::AtomicStore => *given = own.offered,
            Action::AtomicUpdate => *given = self.releases.join(*given, own.offered),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn stamp(&self, site: usize) -> Stamp {
        Stamp(self.now << 24 | (self.rank as u64) << 14 | site as u64)
    }

    /// The running thread, as the owner of a cell.
    #[inline(always)]
    pub fn owner(&self) -> Option<Owner> {
        Owner::new(self.stamp(0))
    }

    /// Whether the running thread made an access, or has since met the thread that did.
    #[inline(always)]
    pub fn has_met(&self, earlier: Stamp) -> bool {
        let (time, warp) = (earlier.time(), self.rank / WARP);
        time >= self.block_start
            && (earlier.rank() == self.rank
                || time < self.last_barrier
                || (earlier.rank() / WARP == warp && time < self.last_warp_operation[warp]))
    }

    /// Whether the running thread is ordered after an access in any way.
    #[inline(always)]
    pub fn is_after(&mut self, earlier: Stamp) -> bool {
        self.has_met(earlier) || self.has_taken(earlier)
    }

    fn has_taken(&mut self, earlier: Stamp) -> bool {
        let Some(own) = self.handovers.get(self.rank) else { return false };
        let (block_start, _) = self.block_of(earlier);
        self.releases.covers(own.taken, block_start, earlier)
    }

    fn block_of(&self, stamp: Stamp) -> (u64, u64) {
        self.blocks[self.blocks.partition_point(|&(start, _)| start <= stamp.time()) - 1]
    }

    pub fn thread_of(&self, stamp: Stamp) -> Thread {
        Thread { block: self.block_of(stamp).1, rank: stamp.rank() }
    }
}
