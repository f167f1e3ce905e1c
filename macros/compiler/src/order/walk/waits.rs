//! Events, waits, and the lives of streams.

use super::{Here, Purpose, Walker};
use crate::order::ir::{EventId, Slot, StreamId, Target};
use crate::order::state::{Clock, Holder, Via, World};

/// With more marks than this, only a final host wait takes over the work of an earlier one.
const MAX_REASSIGNED: usize = 512;

impl Walker<'_> {
    pub(super) fn record(
        &mut self,
        here: Here,
        event: &Slot<EventId>,
        stream: &Slot<StreamId>,
        world: &mut World,
    ) -> Option<()> {
        let (event, stream) = (self.pick(event, world)?, self.stream(here, stream, world)?);
        self.recall(stream, world);
        world.ledger.set_clock(Holder::Event(event), world.ledger.clock(Holder::Stream(stream)));
        self.expire(here, event, world);
        Some(())
    }

    pub(super) fn assign(
        &mut self,
        pairs: &[(Slot<EventId>, Option<Slot<EventId>>)],
        world: &mut World,
    ) -> Option<()> {
        let mut clocks = Vec::new();
        for (to, from) in pairs {
            let clock = match from {
                Some(from) => world.ledger.clock(Holder::Event(self.pick(from, world)?)),
                None => Clock::default(),
            };
            clocks.push((Holder::Event(self.pick(to, world)?), clock));
        }
        clocks.into_iter().for_each(|(event, clock)| world.ledger.set_clock(event, clock));
        Some(())
    }

    fn expire(&self, here: Here, event: EventId, world: &mut World) {
        if !self.survey.event_is_live(event, here.position) {
            world.ledger.clear_clock(Holder::Event(event));
        }
    }

    pub(super) fn wait(
        &mut self,
        here: Here,
        stream: &Slot<StreamId>,
        event: &Slot<EventId>,
        world: &mut World,
    ) -> Option<()> {
        let (stream, event) = (self.stream(here, stream, world)?, self.pick(event, world)?);
        if let Purpose::Needs(needs) = &mut self.purpose {
            needs.visit(here.site, world.ledger.open);
        }
        self.remember_wait(stream, event, world);
        self.follow(here, stream, Holder::Event(event), world);
        self.expire(here, event, world);
        Some(())
    }

    /// Orders a stream after all that `leader` is after.
    pub(super) fn follow(
        &mut self,
        here: Here,
        stream: StreamId,
        leader: Holder,
        world: &mut World,
    ) {
        let (stream, clock) = (Holder::Stream(stream), world.ledger.clock(leader));
        if let Purpose::Needs(_) = self.purpose {
            let via = Via { to: stream, site: here.site, from: clock.sources };
            for id in world.ledger.news(&clock, Some(stream)) {
                self.math.spend(2);
                world.ledger.get_mut(id).into_iter().for_each(|mark| mark.via.push(via));
            }
        }
        world.ledger.advance(stream, &clock);
    }

    pub(super) fn sync(&mut self, here: Here, target: &Target, world: &mut World) -> Option<()> {
        let clock = match target {
            Target::Stream(stream) => {
                let stream = self.stream(here, stream, world)?;
                self.recall(stream, world);
                world.ledger.clock(Holder::Stream(stream))
            }
            Target::Event(event) => world.ledger.clock(Holder::Event(self.pick(event, world)?)),
            Target::All => world.ledger.clock_after_all(),
        };
        let Purpose::Needs(needs) = &mut self.purpose else {
            finish(&clock, world);
            return Some(());
        };
        // The latest wait that would do is the one held responsible, unless another is needed anyway.
        needs.visit(here.site, world.ledger.open);
        let takes_over = world.ledger.size() <= MAX_REASSIGNED || needs.is_needed(here.site);
        for id in world.ledger.news(&clock, (!takes_over).then_some(Holder::Host)) {
            self.math.spend(4);
            let was_finished = world.ledger.is_after(Holder::Host, id);
            if !(was_finished && needs.is_settled(world.ledger.get(id)?, Holder::Host)) {
                let via = &mut world.ledger.get_mut(id)?.via;
                via.retain(|via| via.to != Holder::Host);
                via.push(Via { to: Holder::Host, site: here.site, from: clock.sources });
            }
        }
        world.ledger.advance(Holder::Host, &clock);
        Some(())
    }

    pub(super) fn open(&mut self, here: Here, stream: StreamId, world: &mut World) {
        self.close(here, stream, world);
        // No advice can name a stream of a pool.
        if self.survey.program.pool(stream).is_none() {
            world.ledger.open |= 1 << stream.0;
        }
    }

    pub(super) fn close(&mut self, here: Here, stream: StreamId, world: &mut World) {
        let pool = self.survey.program.pool(stream).filter(|pool| pool.one == stream);
        let ledger = &mut world.ledger;
        if let Some(pool) = pool {
            ledger.advance(Holder::Stream(stream), &ledger.clock(Holder::Stream(pool.all)));
        }
        for id in ledger.news(&ledger.clock(Holder::Stream(stream)), None) {
            self.math.spend(2);
            let origin = ledger.get(id).and_then(|mark| mark.origin);
            if origin.is_some_and(|origin| origin.stream == stream && origin.closed.is_none())
                && let Some(origin) = ledger.get_mut(id).and_then(|mark| mark.origin.as_mut())
            {
                origin.closed = Some(here.site);
            }
        }
        ledger.clear_clock(Holder::Stream(stream));
        ledger.open &= !(1 << stream.0);
    }
}

/// Forgets the accesses that the host has waited for: all that follows is ordered after them.
pub fn finish(clock: &Clock, world: &mut World) {
    world.ledger.news(clock, None).into_iter().for_each(|id| world.ledger.remove(id));
}
