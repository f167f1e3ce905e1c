//! Work that outlives its call, and the claims that it keeps on memory.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use crate::backend::Fence;
use crate::error::{Error, Result};
use crate::segment::StreamIndex;

/// A fence that remembers its outcome, so that the device is asked once, and a fault that is
/// noticed in passing is kept for the next wait.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub fence: Fence,
    pub origin: Origin,
    fault: OnceLock<Option<Error>>,
    reported: AtomicBool,
}

/// Where a ticket was issued.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub port: u64,
    pub stream: StreamIndex,
    pub call: u64,
}

impl Origin {
    pub fn is_on(self, port: u64, stream: StreamIndex) -> bool {
        self.port == port && self.stream == stream
    }
}

impl Ticket {
    pub fn new(fence: Fence, origin: Origin) -> Arc<Self> {
        Arc::new(Self { fence, origin, fault: OnceLock::new(), reported: AtomicBool::new(false) })
    }

    /// Whether the work is known to have finished, with nothing left to report.
    pub fn is_clear(&self) -> bool {
        self.fault.get().is_some_and(|fault| fault.is_none() || self.reported.load(Relaxed))
    }

    /// Whether the work is known to have finished.
    pub fn is_settled(&self) -> bool {
        self.fault.get().is_some()
    }

    /// Whether the work has finished, asking the device if need be.
    pub fn poll(&self) -> bool {
        let done = self.is_settled() || self.fence.is_done();
        if done {
            self.settle();
        }
        done
    }

    /// Blocks until the work has finished, and keeps its fault for [`Self::wait`].
    pub fn settle(&self) -> Option<&Error> {
        self.fault.get_or_init(|| self.fence.wait().err()).as_ref()
    }

    /// Notes that a successful wait on the ticket's own lane has covered it.
    pub fn mark_done(&self) {
        self.fault.get_or_init(|| None);
    }

    /// Blocks until the work has finished. A fault is reported once.
    pub fn wait(&self) -> Result<()> {
        match self.settle() {
            Some(fault) if !self.reported.swap(true, Relaxed) => Err(fault.clone()),
            _ => Ok(()),
        }
    }
}

/// Waits for every ticket, also after one has failed, and gives the first fault.
pub(crate) fn wait_for_all<'t>(tickets: impl IntoIterator<Item = &'t Arc<Ticket>>) -> Result<()> {
    let mut outcome = Ok(());
    for ticket in tickets {
        outcome = outcome.and(ticket.wait());
    }
    outcome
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
        let Origin { port, stream, .. } = claim.ticket.origin;
        if self.0.len() >= Self::CROWD {
            self.poll();
        }
        self.0.retain(|old| {
            let implied = old.ticket.origin.is_on(port, stream)
                && (claim.writes || !old.writes)
                && !old.ticket.is_settled();
            !implied && !old.ticket.is_clear()
        });
        self.0.push(claim);
    }

    pub fn prune(&mut self) {
        self.0.retain(|claim| !claim.ticket.is_clear());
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
