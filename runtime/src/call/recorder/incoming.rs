//! Readies a buffer for a step: all that the step needs and that the proof does not give.
//!
//! A stream's first use of a buffer waits for the claims that other calls have left on it, and so
//! does its next use after they change. Memory that is owed zeros gets them here too.

use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use super::Site;
use super::buffers::Need;
use super::outgoing::Outgoing;
use super::streams::{Purpose, Streams};
use crate::backend::Priority;
use crate::base::error::Result;
use crate::faults;
use crate::memory::Extent;
use crate::segment::{Access, Op, StreamIndex, Use};
use crate::tracking::allocation::{Allocation, Blank, State};
use crate::tracking::explain::Ending;
use crate::tracking::publisher::publish_while;
use crate::tracking::ticket::{Claim, Ticket};

/// Forgetting an awaited ticket costs at most a redundant wait.
const MOST_AWAITED: usize = 64;

/// The work of other calls that this one has waited for on the device.
#[derive(Default)]
pub(super) struct Awaited(Vec<(Arc<Ticket>, StreamIndex, u64)>);

impl Awaited {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Marks the tickets that the host's waits have covered.
    pub fn retire(&mut self, streams: &Streams) {
        let finished =
            self.0.extract_if(.., |(_, stream, tick)| *tick <= streams.clocks.done(*stream));
        finished.for_each(|(ticket, ..)| ticket.mark_finished());
    }

    fn precedes(&self, ticket: &Arc<Ticket>, later: StreamIndex, streams: &Streams) -> bool {
        self.0.iter().any(|(awaited, stream, tick)| {
            Arc::ptr_eq(awaited, ticket) && streams.clocks.precedes(*stream, *tick, later)
        })
    }

    /// Notes that whatever comes next on `stream` comes after the ticket.
    fn add(&mut self, ticket: &Arc<Ticket>, stream: StreamIndex, streams: &Streams) {
        if self.0.len() == MOST_AWAITED {
            self.0.drain(..MOST_AWAITED / 2);
        }
        self.0.push((Arc::clone(ticket), stream, streams.clocks.tick(stream) + 1));
    }
}

/// What is done before the next step of one stream.
pub(super) struct Preparation<'r> {
    pub streams: &'r mut Streams,
    pub outgoing: &'r mut Outgoing,
    pub awaited: &'r mut Awaited,
    pub stream: StreamIndex,
    pub site: Site,
}

impl Preparation<'_> {
    pub fn prepare(&mut self, need: Need) -> Result<()> {
        let (entry, writes) = (&mut self.outgoing.buffers[need.slot], need.access.writes());
        if let Some(capture) = &self.streams.lanes.capture {
            capture.admit(&entry.allocation, entry.is_new)?;
        }
        if entry.usage_if_ready(self.stream, need.access).is_none() {
            let version = match entry.allocation.version() {
                0 => Some(0),
                _ => self.honour_state(need)?,
            };
            self.await_predecessors(self.stream, need, writes)?;
            let usage = self.outgoing.buffers[need.slot].usage(self.stream);
            usage.checked = version.map(|version| (version, writes));
        }
        if need.access == Access::Write { self.clean_spoiled_parts(need) } else { Ok(()) }
    }

    /// Waits for an allocation's claims, and gives it the zeros that the step needs. Returns its
    /// version, unless it is still owed zeros and the next step must therefore look again.
    fn honour_state(&mut self, need: Need) -> Result<Option<u64>> {
        let allocation = Arc::clone(&self.outgoing.buffers[need.slot].allocation);
        let mut state = self.published_state(&allocation, need.access.writes())?;
        state.lease.check()?;
        if need.access.reads() && !state.blanks.is_empty() {
            self.fill_all_blanks(need, &allocation, &mut state)?;
        }
        self.await_claims(self.stream, &state, need.access.writes())?;
        if need.access == Access::Write {
            // The proof orders this range with the step, and so with the fill just before it.
            self.await_predecessors(self.stream, need, true)?;
            for (addresses, &blank) in state.blanks.within(need.extent.addresses()) {
                self.fill(self.stream, need, addresses, blank);
            }
            state.blanks.remove(need.extent.addresses());
        }
        Ok(state.blanks.is_empty().then(|| allocation.version()))
    }

    /// An allocation's state, once other running calls have left claims for their steps on it.
    fn published_state<'a>(
        &mut self,
        allocation: &'a Allocation,
        writes: bool,
    ) -> Result<MutexGuard<'a, State>> {
        loop {
            let state = allocation.state();
            let writes = writes || !state.blanks.is_empty();
            let Some(other) = state.exposed_by(writes, Some(&self.outgoing.call)).cloned() else {
                return Ok(state);
            };
            drop(state);
            // The other call may be waiting for this one in the same way.
            self.outgoing.publish(self.streams)?;
            publish_while(&other, || allocation.state().is_exposed_by(&other));
        }
    }

    /// Readers are not ordered with each other, so the first fills all and the others wait for it.
    fn fill_all_blanks(
        &mut self,
        need: Need,
        allocation: &Allocation,
        state: &mut State,
    ) -> Result<()> {
        let filler = self.stream_on_device_of(allocation)?;
        self.await_claims(filler, state, true)?;
        self.await_predecessors(filler, need, true)?;
        for (addresses, &blank) in state.blanks.iter() {
            self.fill(filler, need, addresses, blank);
        }
        let (filled, entry) =
            (self.streams.spare_point(filler, self.site), &mut self.outgoing.buffers[need.slot]);
        entry.add_predecessor(filled, true);

        // Other threads may be reading the buffer too, and must find the fill when the lock is
        // released. That is likely for an old buffer, so they are spared the wait for this call.
        if need.access == Access::Read && self.streams.lanes.capture.is_none() {
            if entry.is_new {
                self.outgoing.expose_one(need.slot, Some(state), true);
            } else {
                let ticket = self.streams.ticket(filler)?;
                allocation.add_claim(state, Claim { ticket, writes: true, tick: filled.tick });
            }
        }
        state.blanks = Default::default();
        Ok(())
    }

    /// A launch that is not proved to fill its `#[out]` buffer would leave it spoiled for ever. So
    /// once the program has had the error, the spoiled parts count as unwritten.
    fn clean_spoiled_parts(&mut self, need: Need) -> Result<()> {
        if self.streams.lanes.capture.is_some() || faults::reported_parts(need.extent).is_empty() {
            return Ok(());
        }
        // Steps that the ledger has not seen may have overwritten those parts.
        self.streams.submit_all(Ending::Needed)?;
        for addresses in faults::reported_parts(need.extent) {
            self.fill(self.stream, need, addresses, Blank::Unwritten);
        }
        Ok(())
    }

    fn fill(&mut self, stream: StreamIndex, need: Need, addresses: Range<u64>, blank: Blank) {
        let to = Use::new(Extent::part(need.extent, addresses), Access::Overwrite, "a new buffer");
        let segment = &mut self.streams.lane_mut(stream).pooled.segment;
        let op = segment.fill(to, &[0], blank == Blank::Unwritten);
        self.streams.push(stream, op, self.site);
        self.outgoing.stamp(need.slot, stream, self.streams.clocks.tick(stream), true);
    }

    fn stream_on_device_of(&mut self, allocation: &Allocation) -> Result<StreamIndex> {
        let lane = self.streams.lanes.borrow(&allocation.gpu)?;
        if lane == self.streams.lane_index(self.stream) {
            return Ok(self.stream);
        }
        let label = (self.streams.label(self.stream).0, "new buffers");
        self.streams.open_for(Purpose::Fill, lane, Priority::Normal, label)
    }

    fn await_predecessors(&mut self, stream: StreamIndex, need: Need, writes: bool) -> Result<()> {
        let predecessors = &self.outgoing.buffers[need.slot].predecessors;
        let mut conflicts = predecessors.iter().filter(|(_, wrote)| writes || *wrote);
        conflicts.try_for_each(|&(point, _)| self.streams.wait(stream, point, self.site))
    }

    fn await_claims(&mut self, stream: StreamIndex, state: &State, writes: bool) -> Result<()> {
        let mut conflicts = state.claims.iter().filter(|claim| writes || claim.writes);
        conflicts.try_for_each(|claim| self.await_claim(stream, claim))
    }

    fn await_claim(&mut self, stream: StreamIndex, claim: &Claim) -> Result<()> {
        let (Claim { ticket, tick, .. }, streams) = (claim, &mut *self.streams);
        let origin = ticket.origin;
        let is_own =
            origin.call == streams.id && streams.clocks.precedes(origin.stream, *tick, stream);
        if is_own || self.awaited.precedes(ticket, stream, streams) {
            return Ok(());
        }
        if origin.is_on(streams.lane(stream).pooled.id, stream) {
            self.awaited.add(ticket, stream, streams);
            return Ok(());
        }
        self.await_ticket(stream, ticket)
    }

    pub fn await_ticket(&mut self, stream: StreamIndex, ticket: &Arc<Ticket>) -> Result<()> {
        if ticket.poll() {
            return ticket.wait();
        }
        self.awaited.add(ticket, stream, self.streams);
        self.streams.push(stream, Op::Await(Arc::clone(&ticket.fence)), self.site);
        self.streams.lane_mut(stream).waits += 1;
        Ok(())
    }
}
