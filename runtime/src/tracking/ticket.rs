//! Work that outlives its call, and the claims that it keeps on memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use crate::base::error::Result;
use crate::base::lock::lock;
use crate::faults;
use crate::segment::StreamIndex;
use crate::segment::fence::Fence;

/// A fence that remembers having been reached, so that the device is asked once.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub fence: Fence,
    pub origin: Origin,
    is_finished: AtomicBool,
}

/// Where a ticket was issued.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub gpu: u64,
    pub lane: u64,
    pub stream: StreamIndex,
    pub call: u64,
}

impl Origin {
    pub fn is_on(self, lane: u64, stream: StreamIndex) -> bool {
        self.lane == lane && self.stream == stream
    }
}

impl Ticket {
    pub fn new(fence: Fence, origin: Origin) -> Arc<Self> {
        Arc::new(Self { fence, origin, is_finished: AtomicBool::new(false) })
    }

    /// Whether the work is known to have finished, on a device that had not failed.
    pub fn is_finished(&self) -> bool {
        self.is_finished.load(Ordering::Acquire)
    }

    /// Whether the work has ended, asking the device if need be.
    pub fn poll(&self) -> bool {
        let has_ended = self.is_finished() || self.fence.is_done();
        if has_ended {
            self.settle();
        }
        has_ended
    }

    /// Blocks until the work has ended. If the device has failed, the next wait says so.
    pub fn settle(&self) {
        if let Err(error) = self.wait() {
            faults::report_stray(self.origin.gpu, error);
        }
    }

    /// Notes that another wait has covered it.
    pub fn mark_finished(&self) {
        self.is_finished.store(true, Ordering::Release);
    }

    pub fn wait(&self) -> Result<()> {
        if !self.is_finished() {
            self.fence.wait()?;
            self.mark_finished();
        }
        Ok(())
    }
}

/// Waits for every ticket, also after one has failed, and gives the first error.
pub(crate) fn wait_for_all<'t>(tickets: impl IntoIterator<Item = &'t Arc<Ticket>>) -> Result<()> {
    let mut outcome = Ok(());
    for ticket in tickets {
        outcome = outcome.and(ticket.wait());
    }
    outcome
}

/// The work that a `Gpu`'s calls have left running: the latest ticket of each stream of each lane.
#[derive(Debug, Default)]
pub(crate) struct Outstanding(Mutex<Vec<Arc<Ticket>>>);

impl Outstanding {
    pub fn add(&self, ticket: &Arc<Ticket>) {
        let Origin { lane, stream, .. } = ticket.origin;
        let mut tickets = lock(&self.0);
        match tickets.iter_mut().find(|old| old.origin.is_on(lane, stream)) {
            Some(old) => *old = Arc::clone(ticket),
            None => tickets.push(Arc::clone(ticket)),
        }
    }

    pub fn tickets(&self) -> Vec<Arc<Ticket>> {
        lock(&self.0).clone()
    }

    /// Whether the work on one lane has ended.
    pub fn poll(&self, lane: u64) -> bool {
        lock(&self.0).iter().filter(|ticket| ticket.origin.lane == lane).all(|it| it.poll())
    }
}

/// An unfinished access to a block of memory.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub ticket: Arc<Ticket>,
    pub writes: bool,
    /// The access's place on its stream, within the ticket's call.
    pub tick: u64,
}

/// Every unfinished access to a block: at most a write and a read for each stream of each lane.
#[derive(Debug, Default)]
pub(crate) struct Claims(SmallVec<[Claim; 2]>);

impl Claims {
    /// With more claims than this, it pays to ask the device which have finished.
    const CROWD: usize = 16;

    /// Adds a claim, dropping only those that have finished or that it implies.
    pub fn add(&mut self, claim: Claim) {
        let Origin { lane, stream, .. } = claim.ticket.origin;
        if self.0.len() >= Self::CROWD {
            self.poll();
        }
        let is_needless = |old: &Claim| {
            let implied = old.ticket.origin.is_on(lane, stream) && (claim.writes || !old.writes);
            implied || old.ticket.is_finished()
        };
        match &mut self.0[..] {
            [only] if is_needless(only) => *only = claim,
            _ => {
                self.0.retain(|old| !is_needless(old));
                self.0.push(claim);
            }
        }
    }

    pub fn prune(&mut self) {
        if self.iter().any(|claim| claim.ticket.is_finished()) {
            self.0.retain(|claim| !claim.ticket.is_finished());
        }
    }

    /// Whether all have finished.
    pub fn poll(&self) -> bool {
        self.iter().filter(|claim| !claim.ticket.poll()).count() == 0
    }

    /// Blocks until all have finished.
    pub fn settle(&self) {
        for claim in self.iter() {
            claim.ticket.settle();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.0.iter()
    }
}
