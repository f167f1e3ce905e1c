//! Tells others of this call's steps on its buffers.
//!
//! There are three degrees, each dearer than the last:
//!
//! - To *expose* a buffer leaves a pointer to this call on it. Nothing is submitted.
//! - To *order* it also makes this call's later steps follow its earlier ones on that buffer, which
//!   the proof no longer does once host code may have moved the buffer.
//!   While the call has one stream they follow anyway, so this is put off until it has another.
//! - To *publish* submits the steps, and leaves a claim with a fence in place of the pointer.

use std::sync::{Arc, Weak};

use super::Site;
use super::buffers::{Buffers, Entry, Slot, SlotSet, key};
use super::streams::Streams;
use crate::base::error::Result;
use crate::call::Marked;
use crate::segment::{Access, StreamIndex};
use crate::tracking::allocation::State;
use crate::tracking::publisher::{Exposure, Publisher};
use crate::tracking::ticket::Claim;

pub(super) struct Outgoing {
    pub buffers: Buffers,
    /// The recorder that this is part of.
    pub call: Weak<dyn Publisher>,
    /// The buffers with steps that nobody has been told of.
    used: SlotSet,
    exposed: SlotSet,
    /// Those that are exposed, but not ordered, by the depth of the call that used them.
    unordered: Vec<SlotSet>,
    /// The depth of the innermost `run`'s callee.
    depth: usize,
    /// Whether ordering has been put off.
    owes_order: bool,
}

impl Outgoing {
    pub fn new(call: Weak<dyn Publisher>) -> Self {
        let (buffers, used, exposed) = Default::default();
        let unordered = vec![SlotSet::default()];
        Self { buffers, call, used, exposed, unordered, depth: 0, owes_order: false }
    }

    /// Notes a step's access, and gives false if the stream must first wait for something.
    #[inline]
    pub fn stamp_if_ready(
        &mut self,
        slot: Slot,
        stream: StreamIndex,
        tick: u64,
        access: Access,
    ) -> bool {
        let Some(usage) = self.buffers[slot].usage_if_ready(stream, access) else { return false };
        usage.stamp(tick, access.writes());
        self.used.insert(slot);
        true
    }

    pub fn stamp(&mut self, slot: Slot, stream: StreamIndex, tick: u64, writes: bool) {
        self.buffers[slot].usage(stream).stamp(tick, writes);
        self.used.insert(slot);
    }

    pub fn is_published(&self) -> bool {
        self.used.is_empty() && self.exposed.is_empty()
    }

    pub fn expose(&mut self, streams: &Streams) {
        while let Some(slot) = self.used.pop() {
            let Some(entry) = self.buffers.get(slot) else { continue };
            let writes = entry.usages.iter().any(|usage| usage.written > usage.claimed);
            // The steps in a graph of the user's are for the user to order.
            if entry.exposure < Some(writes) && streams.lanes.capture.is_none() {
                self.expose_one(slot, None, writes);
            }
            self.exposed.insert(slot);
            self.unordered[self.depth].insert(slot);
        }
    }

    /// `state` is the allocation's, if the caller has locked it.
    pub fn expose_one(&mut self, slot: Slot, state: Option<&mut State>, writes: bool) {
        let (entry, mut locked) = (&mut self.buffers[slot], None);
        let state = state.unwrap_or_else(|| &mut **locked.insert(entry.allocation.state()));
        let before = entry.allocation.version();
        entry.allocation.expose(state, Exposure { call: self.call.clone(), writes });
        // The call need not look at the buffer again for a change of its own.
        let checks = entry.usages.iter_mut().filter_map(|usage| usage.checked.as_mut());
        for (seen, _) in checks.filter(|(seen, _)| *seen == before || before == 0) {
            *seen = entry.allocation.version();
        }
        entry.exposure = Some(writes);
        self.exposed.insert(slot);
    }

    pub fn order(&mut self, streams: &mut Streams, site: Site) {
        self.expose(streams);
        self.owes_order = streams.is_lone();
        if self.owes_order {
            return;
        }
        for unordered in &mut self.unordered {
            while let Some(slot) = unordered.pop() {
                if self.buffers.get(slot).is_some() {
                    order_entry(&mut self.buffers[slot], streams, site);
                }
            }
        }
    }

    /// Comes before each step.
    #[inline]
    pub fn order_if_owed(&mut self, streams: &mut Streams, site: Site) {
        if self.owes_order && !streams.is_lone() {
            self.order(streams, site);
        }
    }

    /// Sets the steps so far apart from those of a callee. Gives what [`Self::end_run`] needs.
    #[inline]
    pub fn begin_run(&mut self, streams: &Streams) -> usize {
        self.expose(streams);
        self.depth += 1;
        if self.unordered.len() == self.depth {
            self.unordered.push(SlotSet::default());
        }
        self.depth - 1
    }

    /// Orders each buffer that the callee has used or could have moved, unless it is [`Marked::Seen`].
    pub fn end_run(&mut self, depth: usize, marks: &[Marked], streams: &mut Streams, site: Site) {
        self.expose(streams);
        if streams.is_lone() {
            (self.depth, self.owes_order) = (depth, true);
            return;
        }
        let (outer, inner) = self.unordered.split_at_mut(depth + 1);
        for used in &mut inner[..self.depth - depth] {
            while let Some(slot) = used.pop() {
                let Some(entry) = self.buffers.get(slot) else { continue };
                if marks.contains(&Marked::Seen(key(&entry.allocation))) {
                    outer[depth].insert(slot);
                } else {
                    order_entry(&mut self.buffers[slot], streams, site);
                }
            }
        }
        self.depth = depth;
        for mark in marks {
            match *mark {
                Marked::Movable(key) if let Some(slot) = self.buffers.find(key) => {
                    order_entry(&mut self.buffers[slot], streams, site);
                }
                Marked::Anything => self.order(streams, site),
                _ => {}
            }
        }
    }

    pub fn publish(&mut self, streams: &mut Streams) -> Result<()> {
        if streams.clocks.are_all_done() {
            self.used.clear();
        }
        // A slot stays in its set until it has its claims, in case that fails.
        while let Some(slot) = self.used.last() {
            self.publish_one(slot, streams)?;
            self.used.pop();
        }
        while let Some(slot) = self.exposed.last() {
            self.publish_one(slot, streams)?;
            self.exposed.pop();
        }
        Ok(())
    }

    pub fn publish_one(&mut self, slot: Slot, streams: &mut Streams) -> Result<()> {
        if self.buffers.get(slot).is_none() {
            return Ok(());
        }
        let Entry { allocation, usages, exposure, .. } = &mut self.buffers[slot];
        // The state stays locked from the last claim, to save locking it again below.
        let mut locked = None;
        for usage in usages {
            let known = usage.claimed.max(streams.clocks.done(usage.stream));
            // A step that is being prepared may have stamped the next tick already.
            let last = usage.last().min(streams.clocks.tick(usage.stream));
            if last <= known {
                continue;
            }
            drop(locked.take());
            let ticket = streams.ticket(usage.stream)?;
            let state = locked.insert(allocation.state());
            if usage.written > known {
                let (ticket, tick) = (Arc::clone(&ticket), usage.written.min(last));
                allocation.add_claim(state, Claim { ticket, writes: true, tick });
            }
            if usage.read > usage.written {
                allocation.add_claim(state, Claim { ticket, writes: false, tick: last });
            }
            usage.claimed = last;
        }
        if exposure.take().is_some() {
            locked.unwrap_or_else(|| allocation.state()).withdraw_exposure(&self.call);
        }
        Ok(())
    }

    /// Lets go of every buffer. All have been published.
    pub fn clear(&mut self) {
        self.unordered.iter_mut().for_each(SlotSet::clear);
        (self.depth, self.owes_order) = (0, false);
        self.buffers.clear();
    }
}

fn order_entry(entry: &mut Entry, streams: &mut Streams, site: Site) {
    for index in 0..entry.usages.len() {
        let usage = entry.usages[index];
        let known = usage.ordered.max(usage.claimed).max(streams.clocks.done(usage.stream));
        if usage.last() > known {
            entry.add_predecessor(streams.spare_point(usage.stream, site), usage.written > known);
            entry.usages[index].ordered = usage.last();
        }
    }
}
