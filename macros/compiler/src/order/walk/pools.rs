//! Lists of streams whose length is known only at run time.
//!
//! The walk follows only the member that was last used, as the stream [`Pool::one`]. When a
//! statement may name another, that stream starts afresh, from two things that are remembered:
//!
//! - what every member has waited for, which is [`Pool::every`];
//! - for each mark that [`Pool::some`] is after, a range of members that are. Its ends are the mark's
//!   private [`Atom::Member`]s. It starts as the first member to make the access or wait for it, and
//!   may grow when a neighbour waits too.
//!
//! All else that a member has waited for is forgotten, except by a wait for the whole pool.

use std::rc::Rc;

use super::{Here, Walker};
use crate::order::ir::{EventId, Pool, Slot, StreamId};
use crate::order::math::{Atom, Facts, Name, Substitution, Term};
use crate::order::state::{Holder, Mark, MarkId, World};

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
        if !is_same {
            self.recall(pool, member, world);
        }
    }

    fn ends(&mut self) -> [Term; 2] {
        [false, true].map(|is_last| self.math.atom(Atom::Member { is_last }))
    }

    /// Puts [`Pool::one`] after each mark, where that mark's range holds `member`.
    fn recall(&mut self, pool: Pool, member: Term, world: &mut World) {
        let ([first, last], one) = (self.ends(), Holder::Stream(pool.one));
        let inside = [self.math.at_most(first, member), self.math.at_most(member, last)];
        let below = self.math.less(member, first);
        let above = self.math.less(last, member);
        // The run time checks that the member is in the pool. The solver cannot always tell.
        let (len, next) = (self.value(Name::Var(pool.len), world), self.math.plus(last, 1));
        let has_room_below = self.math.less(Term::constant(0), first);
        let has_room_above = self.math.less(next, len);
        for id in world.ledger.news(&world.ledger.clock(Holder::Stream(pool.some)), Some(one)) {
            let Some(Mark { guard, .. }) = world.ledger.get(id).map(Rc::as_ref) else { continue };
            self.math.spend(32);
            let there = inside.into_iter().try_fold(guard.clone(), |all, it| all.with(it));
            let there = there.filter(|it| self.math.is_feasible(&world.facts, it));
            let outside = |(side, has_room)| {
                guard.with(side).filter(|it| self.math.allows(&world.facts, it, has_room))
            };
            let sides = [(below, has_room_below), (above, has_room_above)];
            let elsewhere = sides.into_iter().filter_map(outside).collect();
            world.ledger.split(id, there, elsewhere, (one, true));
        }
    }

    /// Before a wait: remembers all that it is about to put a stream after.
    pub(super) fn remember_wait(&mut self, stream: StreamId, event: EventId, world: &mut World) {
        if self.survey.program.pool(stream).is_some() {
            let clock = world.ledger.clock(Holder::Event(event));
            for id in world.ledger.news(&clock, Some(Holder::Stream(stream))) {
                self.remember(stream, id, world);
            }
        }
    }

    /// If a stream stands for one member of a pool, tries to put that member in a mark's range.
    pub(super) fn remember(&mut self, stream: StreamId, id: MarkId, world: &mut World) {
        let pools = &self.survey.program.pools;
        let Some(&pool) = pools.iter().find(|pool| pool.one == stream) else { return };
        let Some(mark) = world.ledger.get(id) else { return };
        let (guard, [first, _]) = (mark.guard.clone(), self.ends());
        // As a range grows, a loop may lose track of the member that made the access.
        let may_grow = mark.origin.is_some_and(|origin| origin.stream != stream)
            || self.math.value_in(first, &guard).is_some();
        let member = self.value(Name::Var(pool.current), world);
        let has_range = |pool: &&Pool| world.ledger.is_after(Holder::Stream(pool.some), id);
        let guard = match pools.iter().find(has_range) {
            None => self.with_range(guard, member),
            Some(owner) if *owner == pool && may_grow => {
                self.with_longer_range(&guard, member, world)
            }
            Some(_) => None,
        };
        let Some(mut guard) = guard else { return };
        // These outlast a loop, and show that one over the whole pool has reached the mark. A run
        // with a divisor of zero has failed already.
        let len = self.value(Name::Var(pool.len), world);
        let divisor = self.math.divisor(member).filter(|it| self.math.term_range(*it).lo >= 0);
        for limit in divisor.into_iter().chain([len]) {
            guard.add(self.math.less(first, limit));
        }
        world.ledger.get_mut(id).into_iter().for_each(|mark| mark.guard = guard.clone());
        world.ledger.set_after(Holder::Stream(pool.some), id);
    }

    /// A guard whose range is one member.
    fn with_range(&mut self, mut guard: Facts, member: Term) -> Option<Facts> {
        let [first, last] = self.ends();
        guard.retain(|bound| !self.math.mentions(bound.form, Atom::is_member));
        guard.with(self.math.equal(first, member))?.with(self.math.equal(last, first))
    }

    /// A guard whose range has grown by `member`, if that is next to one of its ends.
    fn with_longer_range(&mut self, guard: &Facts, member: Term, world: &World) -> Option<Facts> {
        let [first, last] = self.ends();
        let neighbours = [(last, self.math.plus(member, -1)), (first, self.math.plus(member, 1))];
        let (end, was) = (neighbours.into_iter())
            .find(|&(end, value)| self.math.proves_equal(&world.facts, guard, end, value))?;
        let mut old_end = Substitution::one(self.math.as_leaf(end.form)?, was);
        let guard = self.math.substitute_facts(guard, &mut old_end)?;
        guard.with(self.math.equal(end, member))?.with(self.math.at_most(first, last))
    }
}
