//! Lists of events whose length is known only at run time, such as one event for each tile.
//!
//! A whole list is one holder. Each mark is *filed* under one index, its private [`Atom::Cell`],
//! and the list counts as after the mark if its event at that index is. A mark is filed where a
//! list first gets an event that follows it. Any index would be sound, and that one is what a
//! program usually waits for. If the list is read at only one index, which is known from the start,
//! every mark is filed under that.

use std::rc::Rc;

use super::Walker;
use crate::order::ir::{EventId, Expr};
use crate::order::math::{Atom, Term};
use crate::order::state::{Holder, Mark, MarkId, World};

impl Walker<'_> {
    pub(super) fn store(
        &mut self,
        list: EventId,
        [index, len]: [&Expr; 2],
        from: EventId,
        world: &mut World,
    ) {
        let len = self.eval(len, world);
        let asked = self.survey.only_index(list).map(|var| self.index(&Expr::Var(var), world));
        let (index, [list, from]) = (self.index(index, world), [list, from].map(Holder::Event));
        let (old, new) = (world.ledger.clock(list), world.ledger.clock(from));
        let (gained, lost) =
            (world.ledger.news(&new, Some(list)), world.ledger.news(&old, Some(from)));
        for id in gained {
            match asked {
                Some(asked) => self.file_once(id, asked, world),
                None => self.file_if_free(id, [index, len], world),
            }
            self.set_where_filed(id, index, (list, true), world);
        }
        for id in lost {
            self.set_where_filed(id, index, (list, false), world);
        }
        world.ledger.add_sources(list, new.sources);
    }

    pub(super) fn load(&mut self, to: EventId, list: EventId, index: &Expr, world: &mut World) {
        let (index, to) = (self.index(index, world), Holder::Event(to));
        let clock = world.ledger.clock(Holder::Event(list));
        world.ledger.clear_clock(to);
        for id in world.ledger.news(&clock, None) {
            self.set_where_filed(id, index, (to, true), world);
        }
        world.ledger.add_sources(to, clock.sources);
    }

    /// Files a mark under `index`, unless it has been filed before.
    fn file_once(&mut self, id: MarkId, index: Term, world: &mut World) {
        let cell = self.math.atom(Atom::Cell);
        let is_relied_on =
            self.survey.lists.iter().any(|&list| world.ledger.is_after(Holder::Event(list), id));
        if let Some(Mark { guard, .. }) = world.ledger.get_mut(id).filter(|_| !is_relied_on)
            && !guard
                .bounds()
                .iter()
                .any(|bound| self.math.mentions(bound.form, |leaf| *leaf == Atom::Cell))
        {
            guard.add(self.math.equal(cell, index));
        }
    }

    /// Files a mark under `index`, unless some list relies on where it is filed now.
    fn file_if_free(&mut self, id: MarkId, [index, len]: [Term; 2], world: &mut World) {
        if self.survey.lists.iter().any(|&list| world.ledger.is_after(Holder::Event(list), id)) {
            return;
        }
        let cell = self.math.atom(Atom::Cell);
        if let Some(Mark { guard, .. }) = world.ledger.get_mut(id) {
            guard.retain(|bound| !self.math.mentions(bound.form, |leaf| *leaf == Atom::Cell));
            guard.add(self.math.equal(cell, index));
            // This outlasts the loop, and shows that a wait for every event has reached the mark.
            guard.add(self.math.less(cell, len));
        }
    }

    /// Splits a mark by whether it is filed under `index`. Where it is, says whether `holder` is
    /// after it.
    fn set_where_filed(
        &mut self,
        id: MarkId,
        index: Term,
        (holder, is_after): (Holder, bool),
        world: &mut World,
    ) {
        let Some(mark) = world.ledger.get(id).cloned() else { return };
        self.math.spend(32);
        let (cell, math) = (self.math.atom(Atom::Cell), &mut self.math);
        // Each part notes its side even where it is the only one, since a later trip needs that.
        let claims = [math.less(cell, index), math.less(index, cell), math.equal(cell, index)];
        let [below, above, there] = claims
            .map(|claim| mark.guard.with(claim).filter(|it| math.is_feasible(&world.facts, it)));
        let mut after = world.ledger.holders_after(id);
        world.ledger.remove(id);
        for guard in below.into_iter().chain(above) {
            world.ledger.insert(Rc::new(Mark { guard, ..Mark::clone(&mark) }), &after);
        }
        after.retain(|other| *other != holder);
        if is_after {
            after.push(holder);
        }
        if let Some(guard) = there {
            world.ledger.insert(Rc::new(Mark { guard, ..Mark::clone(&mark) }), &after);
        }
    }
}
