//! Lists of streams whose length is known only at run time.
//!
//! The walk follows only the member that was last used, as the stream [`Pool::one`]. When a
//! statement may name another, that stream starts afresh. Two things are remembered:
//!
//! - what every member has waited for, which is [`Pool::every`];
//! - for each mark that [`Pool::some`] is after, some members that are: see [`super::spans`].
//!
//! All else that a member has waited for is forgotten, except by a wait for the whole pool.

use super::{Here, Walker};
use crate::order::ir::{Pool, Slot, StreamId};
use crate::order::math::{Facts, Name, Term};
use crate::order::state::{Holder, World};

impl Walker<'_> {
    /// The stream that a slot picks, with its clock made right for that slot.
    pub(super) fn stream(
        &mut self,
        here: Here,
        slot: &Slot<StreamId>,
        world: &mut World,
    ) -> Option<StreamId> {
        let stream = self.pick(slot, world)?;
        match (self.survey.program.pool(stream), &slot.member) {
            (Some(pool), Some(member)) if stream == pool.one => {
                let member = self.index(member, world);
                let len = self.value(Name::Var(pool.len), world);
                // The run time checks the member. What that says of `i % n` would only slow the solver.
                let least =
                    if self.math.is_linear(member.form) { member } else { Term::constant(0) };
                Self::note(self.math.less(least, len), world)?;
                self.turn_to(here, pool, member, world);
            }
            (Some(pool), _) if stream == pool.all => self.gather(here, stream, world),
            _ => {}
        }
        Some(stream)
    }

    /// If a stream is in a pool, brings that pool's [`Pool::all`] up to date.
    pub(super) fn gather(&mut self, here: Here, stream: StreamId, world: &mut World) {
        let Some(Pool { one, every, all, .. }) = self.survey.program.pool(stream) else { return };
        self.follow(here, all, Holder::Stream(one), world);
        self.follow(here, all, Holder::Stream(every), world);
    }

    fn turn_to(&mut self, here: Here, pool: Pool, member: Term, world: &mut World) {
        let current = self.value(Name::Var(pool.current), world);
        let is_same = self.math.proves_equal(&world.facts, &Facts::default(), current, member);
        if !is_same {
            self.gather(here, pool.one, world);
            world.ledger.clear_clock(Holder::Stream(pool.one));
        }
        world.values.insert(Name::Var(pool.current), member);
        self.follow(here, pool.one, Holder::Stream(pool.every), world);
    }
}
