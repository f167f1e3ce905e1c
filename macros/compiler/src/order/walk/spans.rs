//! Which members of a pool are after a mark.
//!
//! A mark that [`Pool::some`] is after has up to three [`Span`]s of such members. Their ends are its
//! private [`Atom::Member`]s, so its guard says where they are. A span that the guard says nothing of
//! is not used.

use std::rc::Rc;

use super::Walker;
use crate::order::ir::{EventId, Pool, StreamId};
use crate::order::math::{Atom, Claim, Facts, Name, Substitution, Term};
use crate::order::state::{Holder, Mark, MarkId, World};

/// Neighbouring members that are after a mark, as the [`Atom::Member`]s of the first and the last.
type Span = [u8; 2];

/// The member that made the access.
const MAKER: Span = [0, 0];
/// The first member to wait for it. This grows when a neighbour waits too.
const WAITERS: Span = [1, 2];
/// The first member to wait that is no such neighbour.
const OTHER: Span = [3, 3];

impl Walker<'_> {
    fn ends(&mut self, span: Span) -> [Term; 2] {
        span.map(|end| self.math.atom(Atom::Member(end)))
    }

    fn has_span(&self, guard: &Facts, span: Span) -> bool {
        let is_end = |leaf: &Atom| matches!(leaf, Atom::Member(end) if span.contains(end));
        guard.bounds().iter().any(|bound| self.math.mentions(bound.form, is_end))
    }

    /// The pool and its present member, if a stream stands for one member.
    fn member(&mut self, stream: StreamId, world: &World) -> Option<(Pool, Term)> {
        let pool = self.survey.program.pool(stream).filter(|pool| pool.one == stream)?;
        Some((pool, self.value(Name::Var(pool.current), world)))
    }

    /// The two ways for the pool's present member to be outside a span. With each comes that the pool
    /// has room on that side, which the run time checks and the solver cannot always tell.
    fn sides(&mut self, pool: Pool, span: Span, world: &World) -> [[Claim; 2]; 2] {
        let [member, len] = [pool.current, pool.len].map(|var| self.value(Name::Var(var), world));
        let ([first, last], math) = (self.ends(span), &mut self.math);
        let next = math.plus(last, 1);
        [
            [math.less(member, first), math.less(Term::constant(0), first)],
            [math.less(last, member), math.less(next, len)],
        ]
    }

    /// The parts of a mark's guard in which no span shows a stream to be after it. `None` if
    /// the mark has no spans for that stream.
    pub(super) fn unspanned(
        &mut self,
        stream: StreamId,
        id: MarkId,
        world: &World,
    ) -> Option<Vec<Facts>> {
        let (pool, _) = self.member(stream, world)?;
        let mark = world
            .ledger
            .get(id)
            .filter(|_| world.ledger.is_after(Holder::Stream(pool.some), id))?;
        let mut parts = vec![mark.guard.clone()];
        for span in [MAKER, WAITERS, OTHER] {
            if self.has_span(&mark.guard, span) {
                let sides = self.sides(pool, span, world);
                let outside = |part: &Facts| sides.map(|[side, room]| part.with(side)?.with(room));
                parts = parts.iter().flat_map(outside).flatten().collect();
            }
        }
        Some(parts)
    }

    /// Before a stream is waited for: if it is a member, puts it after each mark where that mark's
    /// first span holds it. To split marks by the other spans too would cost more than it gains.
    pub(super) fn recall(&mut self, stream: StreamId, world: &mut World) {
        let Some((pool, member)) = self.member(stream, world) else { return };
        let one = Holder::Stream(pool.one);
        for id in world.ledger.news(&world.ledger.clock(Holder::Stream(pool.some)), Some(one)) {
            let Some(Mark { guard, .. }) = world.ledger.get(id).map(Rc::as_ref) else { continue };
            let Some(span) = [MAKER, WAITERS].into_iter().find(|it| self.has_span(guard, *it))
            else {
                continue;
            };
            self.math.spend(32);
            let sides = self.sides(pool, span, world);
            let ([first, last], math) = (self.ends(span), &mut self.math);
            let [from, to] = [math.at_most(first, member), math.at_most(member, last)];
            let there = guard.with(from).and_then(|it| it.with(to));
            let there = there.filter(|it| math.allows_nearby(&world.facts, it, to));
            let outside = |[side, room]: [Claim; 2]| {
                let part = guard.with(side)?;
                math.allows_nearby(&world.facts, &part.with(room)?, side).then_some(part)
            };
            let elsewhere = sides.into_iter().filter_map(outside).collect();
            world.ledger.split(id, there, elsewhere, (one, true));
        }
    }

    /// Before a wait: remembers all that it is about to put a stream after.
    pub(super) fn remember_wait(&mut self, stream: StreamId, event: EventId, world: &mut World) {
        let Some((_, member)) = self.member(stream, world) else { return };
        let clock = world.ledger.clock(Holder::Event(event));
        for id in world.ledger.news(&clock, Some(Holder::Stream(stream))) {
            let is_worth_it = match self.unspanned(stream, id, world) {
                None => true,
                // The solver compares only one pair of remainders.
                Some(_) if self.math.has_remainder(member.form) => false,
                Some(parts) => parts.iter().any(|part| self.math.is_feasible(&world.facts, part)),
            };
            if is_worth_it {
                self.remember(stream, id, WAITERS, world);
            }
        }
    }

    /// After a step: remembers which member has made one of its marks.
    pub(super) fn remember_maker(&mut self, stream: StreamId, id: MarkId, world: &mut World) {
        self.remember(stream, id, MAKER, world);
    }

    /// If a stream stands for one member of a pool, tries to put that member in a mark's `span`.
    fn remember(&mut self, stream: StreamId, id: MarkId, mut span: Span, world: &mut World) {
        let pools = &self.survey.program.pools;
        let Some((pool, member)) = self.member(stream, world) else { return };
        let Some(mut guard) = world.ledger.get(id).map(|mark| mark.guard.clone()) else { return };
        match pools.iter().find(|pool| world.ledger.is_after(Holder::Stream(pool.some), id)) {
            None => guard.retain(|bound| !self.math.mentions(bound.form, Atom::is_member)),
            Some(owner) if *owner == pool => {}
            Some(_) => return,
        }
        let own = self.in_own_terms(member, &guard);
        let mut end = span[0];
        let guard = if !self.has_span(&guard, span) {
            self.with_span(&guard, span, member)
        } else if let Some((longer, moved)) = self.with_more_waiters(&guard, member, world) {
            end = moved;
            Some(longer)
        } else if !self.has_span(&guard, OTHER) {
            (span, end) = (OTHER, OTHER[0]);
            self.with_span(&guard, span, member)
        } else {
            None
        };
        let Some(mut guard) = guard else { return };
        let end = self.math.atom(Atom::Member(end));
        guard.add(self.math.equal(end, own));
        // These outlast a loop, and show that one over the whole pool has reached the mark. A run
        // with a divisor of zero has failed already.
        let ([first, _], len) = (self.ends(span), self.value(Name::Var(pool.len), world));
        let divisor = self.math.divisor(member).filter(|it| self.math.term_range(*it).lo >= 0);
        for limit in divisor.into_iter().chain([len]) {
            guard.add(self.math.less(first, limit));
        }
        world.ledger.get_mut(id).into_iter().for_each(|mark| mark.guard = guard.clone());
        world.ledger.set_after(Holder::Stream(pool.some), id);
    }

    /// Restates a member in what a guard shows it to be for the mark: the trip that made the access,
    /// or else the index that it is filed under. In that form it outlasts the present trip.
    fn in_own_terms(&mut self, mut member: Term, guard: &Facts) -> Term {
        // The solver compares remainders best by trips, so there an index is restated once more.
        let passes = if self.math.has_remainder(member.form) { 3 } else { 2 };
        for is_own in &[Atom::is_past, Atom::is_cell, Atom::is_past][..passes] {
            let mut own = Substitution::default();
            for bound in guard.bounds() {
                let (Some(value), &[a, b]) = (bound.range.as_point(), self.math.leaves(bound.form))
                else {
                    continue;
                };
                let zero = Term { form: bound.form, offset: -value };
                for (private, other) in [(a, b), (b, a)] {
                    if is_own(self.math.meaning(private))
                        && !self.math.meaning(other).is_past()
                        && let Some(same) = self.math.solve_for(zero, other)
                    {
                        own.set(other, same);
                    }
                }
            }
            member = self.math.substitute(member, &mut own);
        }
        member
    }

    /// A guard in which a span that was not used is one member.
    fn with_span(&mut self, guard: &Facts, span: Span, member: Term) -> Option<Facts> {
        let [first, last] = self.ends(span);
        guard.with(self.math.equal(first, member))?.with(self.math.equal(last, first))
    }

    /// A guard whose [`WAITERS`] have grown by `member`, if that is next to one of their ends, and
    /// which end that is.
    fn with_more_waiters(
        &mut self,
        guard: &Facts,
        member: Term,
        world: &World,
    ) -> Option<(Facts, u8)> {
        let [first, last] = self.ends(WAITERS);
        let (which, end, was) = [(WAITERS[1], last, -1), (WAITERS[0], first, 1)]
            .map(|(which, end, step)| (which, end, self.math.plus(member, step)))
            .into_iter()
            .find(|&(_, end, was)| self.math.proves_equal(&world.facts, guard, end, was))?;
        let mut old_end = Substitution::one(self.math.as_leaf(end.form)?, was);
        let guard = self.math.substitute_facts(guard, &mut old_end)?;
        let guard =
            guard.with(self.math.equal(end, member))?.with(self.math.at_most(first, last))?;
        Some((guard, which))
    }
}
