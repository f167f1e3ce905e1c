//! Lists of events whose length is known only at run time, such as one event for each tile.
//!
//! A whole list is one holder. Each mark is *filed* under one index, its private [`Atom::Cell`],
//! and the list counts as after the mark if its event at that index is. A mark is filed where a
//! list first gets an event that follows it. Any index would be sound, and that one is what a
//! program usually waits for. If the list is read at only one index, which is known from the start,
//! every mark is filed under that. A grid is the same, with an index and a cell for each level.

use super::Walker;
use crate::order::ir::{EventId, Expr};
use crate::order::math::{Atom, Facts, Term};
use crate::order::state::{Holder, Mark, MarkId, World};

impl Walker<'_> {
    pub(super) fn store(
        &mut self,
        list: EventId,
        [indices, lens]: [&[Expr]; 2],
        from: EventId,
        world: &mut World,
    ) {
        let lens = Vec::from_iter(lens.iter().map(|len| self.eval(len, world)));
        let asked = self.survey.only_index(list).map(|var| self.index(&Expr::Var(var), world));
        let indices = Vec::from_iter(indices.iter().map(|index| self.index(index, world)));
        let [list, from] = [list, from].map(Holder::Event);
        let (old, new) = (world.ledger.clock(list), world.ledger.clock(from));
        let (gained, lost) =
            (world.ledger.news(&new, Some(list)), world.ledger.news(&old, Some(from)));
        for id in gained {
            match asked {
                _ if self.is_relied_on(id, world) => {}
                Some(asked) => self.file_once(id, asked, world),
                None => self.file(id, [&indices, &lens], world),
            }
            self.set_where_filed(id, &indices, (list, true), world);
        }
        for id in lost {
            self.set_where_filed(id, &indices, (list, false), world);
        }
        world.ledger.add_sources(list, new.sources);
    }

    pub(super) fn load(&mut self, to: EventId, list: EventId, indices: &[Expr], world: &mut World) {
        let indices = Vec::from_iter(indices.iter().map(|index| self.index(index, world)));
        let (to, clock) = (Holder::Event(to), world.ledger.clock(Holder::Event(list)));
        world.ledger.clear_clock(to);
        for id in world.ledger.news(&clock, None) {
            self.set_where_filed(id, &indices, (to, true), world);
        }
        world.ledger.add_sources(to, clock.sources);
    }

    /// Whether some list is after a mark only because of where the mark is filed.
    fn is_relied_on(&self, id: MarkId, world: &World) -> bool {
        self.survey.lists.iter().any(|&list| world.ledger.is_after(Holder::Event(list), id))
    }

    /// Files a mark under `index`, unless it has been filed before.
    fn file_once(&mut self, id: MarkId, index: Term, world: &mut World) {
        let cell = self.math.atom(Atom::Cell(0));
        if let Some(Mark { guard, .. }) = world.ledger.get_mut(id)
            && !guard.bounds().iter().any(|bound| self.math.mentions(bound.form, Atom::is_cell))
        {
            guard.add(self.math.equal(cell, index));
        }
    }

    /// Files a mark under `indices`, wherever it was before.
    fn file(&mut self, id: MarkId, [indices, lens]: [&[Term]; 2], world: &mut World) {
        let Some(Mark { guard, .. }) = world.ledger.get_mut(id) else { return };
        guard.retain(|bound| !self.math.mentions(bound.form, Atom::is_cell));
        for (level, (&index, &len)) in indices.iter().zip(lens).enumerate() {
            let cell = self.math.atom(Atom::Cell(level));
            guard.add(self.math.equal(cell, index));
            // This outlasts the loop, and shows that a wait for every event has reached the mark.
            guard.add(self.math.less(cell, len));
        }
    }

    /// Splits a mark by whether it is filed under `indices`. Where it is, says whether `holder` is
    /// after it.
    fn set_where_filed(
        &mut self,
        id: MarkId,
        indices: &[Term],
        (holder, is_after): (Holder, bool),
        world: &mut World,
    ) {
        let Some(mark) = world.ledger.get(id) else { return };
        let (there, elsewhere) = self.split_by_filing(&mark.guard, indices, world);
        world.ledger.split(id, there, elsewhere, (holder, is_after));
    }

    /// The part of a guard in which its mark is filed under `indices`, and the other parts.
    fn split_by_filing(
        &mut self,
        guard: &Facts,
        indices: &[Term],
        world: &World,
    ) -> (Option<Facts>, Vec<Facts>) {
        let (mut there, mut elsewhere) = (Some(guard.clone()), Vec::new());
        for (level, &index) in indices.iter().enumerate() {
            let Some(guard) = there.take() else { break };
            self.math.spend(32);
            let (cell, math) = (self.math.atom(Atom::Cell(level)), &mut self.math);
            // Each part notes its side even where it is the only one, since a later trip needs that.
            let claims = [math.less(cell, index), math.less(index, cell), math.equal(cell, index)];
            let [below, above, equal] = claims.map(|claim| {
                let part = guard.with(claim)?;
                (part == guard || math.allows_nearby(&world.facts, &guard, claim)).then_some(part)
            });
            elsewhere.extend(below.into_iter().chain(above));
            there = equal;
        }
        (there, elsewhere)
    }
}
