//! The lives of buffers: declared, written, swapped, released and returned.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::access::{Duty, Use};
use super::{Here, Purpose, Walker};
use crate::order::ir::{Access, Expr, Memory, Mode, Place, RootId, Slot, StreamId};
use crate::order::math::{Atom, Facts, Term};
use crate::order::report::{Fault, FaultKind, Proviso};
use crate::order::state::{Holder, Mark, MarkId, Region, Route, Segment, World};

/// With so many unwritten pieces of one root, a write that would split one again is not counted.
const MAX_HOLES: usize = 96;
const MAX_VOUCHED: usize = 32;

impl Walker<'_> {
    pub(super) fn declare(
        &mut self,
        here: Here,
        place: &Place,
        len: Option<&Expr>,
        written: bool,
        world: &mut World,
    ) {
        let mut region = self.region(place, world);
        let mut len =
            len.map(|len| self.eval(len, world)).filter(|&len| !self.math.is_unwieldy(len));
        self.forget(&region, world);
        self.resize(here, place, world);
        if let Some(name) = self.survey.lengths.exact(place) {
            len = len.or(world.values.get(&name).copied());
            world.values.extend(len.map(|len| (name, len)));
        }
        let cell = self.math.atom(Atom::Cell(0));
        let guard = len
            .map_or(Some(Facts::default()), |len| Facts::default().with(self.math.less(cell, len)));
        if let Some(guard) = guard.filter(|_| !written) {
            region.path.push(Segment::At(cell));
            world.ledger.insert(Rc::new(Mark::new(None, region, guard)), &[]);
        }
    }

    /// Forgets the lengths of a place and of all inside it, and any vouch that they made true.
    pub(super) fn resize(&mut self, here: Here, place: &Place, world: &mut World) {
        world.vouched.retain(|pair| pair.iter().all(|region| region.root != place.root));
        for name in self.survey.lengths.changed_with(place) {
            world.values.insert(name, self.unknown(name, here.position));
        }
    }

    /// Removes the marks within a region whose memory is gone.
    fn forget(&mut self, region: &Region, world: &mut World) {
        if self.references.contains(&region.root) && region.path.is_empty() {
            self.end_reference(region.root, world);
        }
        for id in world.ledger.near(region) {
            let is_inside = |mark: &Rc<Mark>| {
                region.contains(&mark.region, &world.facts, &mark.guard, &mut self.math)
            };
            if world.ledger.get(id).is_some_and(is_inside) {
                world.ledger.remove(id);
            }
        }
    }

    /// From now on, a root may refer to other memory than its earlier accesses did.
    fn end_reference(&mut self, root: RootId, world: &mut World) {
        for id in world.ledger.ids() {
            self.math.spend(1);
            let origin = world.ledger.get(id).and_then(|mark| mark.origin);
            if origin.is_some_and(|origin| origin.route == Route::Through(root))
                && let Some(origin) = world.ledger.get_mut(id).and_then(|mark| mark.origin.as_mut())
            {
                origin.route = Route::ThroughEnded;
            }
        }
    }

    /// The marks of unwritten memory on a region's root.
    fn holes(region: &Region, world: &World) -> Vec<(MarkId, Rc<Mark>)> {
        let ids = world.ledger.near(region).into_iter();
        let hole =
            |id| Some((id, world.ledger.get(id).filter(|mark| mark.origin.is_none())?.clone()));
        ids.filter_map(hole).collect()
    }

    pub(super) fn check_written(&mut self, using: &Use, world: &mut World) {
        if using.mode == Mode::Write {
            return;
        }
        let unless =
            (using.mode == Mode::Update && using.stream.is_some()).then_some(Proviso::OutParameter);
        for (id, hole) in Self::holes(using.region, world) {
            if self.overlaps(&hole, using.region, world) {
                let fault =
                    Fault { unless, ..self.fault(FaultKind::UnwrittenRead, using, &hole, world) };
                self.faults.add(using.here.position, fault);
                if unless.is_none() {
                    world.ledger.remove(id);
                }
            }
        }
    }

    /// Leaves unwritten only what lies outside a region.
    pub(super) fn write(&mut self, region: &Region, world: &mut World) {
        let holes = Self::holes(region, world);
        let is_crowded = holes.len() >= MAX_HOLES;
        for (id, hole) in holes {
            self.math.spend(8);
            let Some(relations) = region.containing(&hole.region) else { continue };
            let (inside, outside) =
                Region::partition(&relations, &world.facts, &hole.guard, &mut self.math);
            if inside.is_none() || (is_crowded && outside.len() > 1) {
                continue;
            }
            world.ledger.remove(id);
            for mut guard in outside {
                self.drop_passed_bounds(&mut guard, &hole.guard, world);
                world.ledger.insert(Rc::new(Mark { guard, ..Mark::clone(&hole) }), &[]);
            }
        }
    }

    /// Drops a hole's `old` bounds that its new edge implies, or each trip would add another.
    fn drop_passed_bounds(&mut self, guard: &mut Facts, old: &Facts, world: &World) {
        for &bound in old.bounds() {
            if guard.get(bound.form) == Some(bound.range)
                && self.math.mentions(bound.form, Atom::is_cell)
            {
                let mut others = guard.clone();
                others.retain(|other| other.form != bound.form);
                let relation = (bound.form.into(), Term::constant(0), bound.range);
                if Region::all_hold(&[relation], &world.facts, &others, &mut self.math) {
                    *guard = others;
                }
            }
        }
    }

    pub(super) fn release(&mut self, here: Here, access: &Access, world: &mut World) {
        let region = self.region(&access.place, world);
        let using =
            Use { here, access: Some(access.id), mode: Mode::Write, region: &region, stream: None };
        self.check_all(&using, world, |earlier| {
            let duty = Duty::if_on(Memory::Host, earlier.memory.or(access.memory), Holder::Host);
            [duty.filter(|_| !earlier.is_run), None]
        });
        self.forget(&region, world);
    }

    pub(super) fn vouch(&mut self, places: [&Place; 2], world: &mut World) {
        let pair = places.map(|place| self.region(place, world));
        if world.vouched.len() == MAX_VOUCHED {
            world.vouched.remove(0);
        }
        world.vouched.push(pair);
    }

    pub(super) fn swap(&mut self, here: Here, places: [&Place; 2], world: &mut World) {
        let [a, b] = places.map(|place| self.region(place, world));
        for id in BTreeSet::from_iter([&a, &b].into_iter().flat_map(|at| world.ledger.near(at))) {
            let Some(mark) = world.ledger.get(id).cloned() else { continue };
            let mut staying = vec![mark.guard.clone()];
            let mut moved = Vec::new();
            for (from, to) in [(&a, &b), (&b, &a)] {
                let guards = std::mem::take(&mut staying).into_iter();
                staying.extend(guards.flat_map(|guard| {
                    self.carry_over(&mark, guard, [from, to], &mut moved, world)
                }));
            }
            if !moved.is_empty() {
                self.unwritten_swaps.extend(mark.origin.is_none().then_some(here.site));
                let after = world.ledger.holders_after(id);
                world.ledger.remove(id);
                for (region, guard) in
                    staying.into_iter().map(|guard| (mark.region.clone(), guard)).chain(moved)
                {
                    self.math.spend(32);
                    world
                        .ledger
                        .insert(Rc::new(Mark { region, guard, ..Mark::clone(&mark) }), &after);
                }
            }
        }

        let names = places.map(|place| self.survey.lengths.exact(place));
        let lengths = names.map(|name| name.map(|name| self.value(name, world)));
        places.iter().for_each(|place| self.resize(here, place, world));
        world
            .values
            .extend([names[0].zip(lengths[1]), names[1].zip(lengths[0])].into_iter().flatten());
    }

    /// Adds to `moved` what of a mark follows the memory of `from` to `to`. Returns the guards
    /// under which the mark also stays where it is.
    fn carry_over(
        &mut self,
        mark: &Mark,
        guard: Facts,
        [from, to]: [&Region; 2],
        moved: &mut Vec<(Region, Facts)>,
        world: &World,
    ) -> Vec<Facts> {
        let overlap = mark.region.overlap(from, &guard, &mut self.math);
        let Some(overlap) = overlap.filter(|all| self.math.is_feasible(&world.facts, all)) else {
            return vec![guard];
        };
        let mut region = to.clone();
        let Some(relations) = from.containing(&mark.region) else {
            // The mark reaches beyond what is swapped, so it may now be anywhere in either place.
            moved.push((region, overlap));
            return vec![guard];
        };
        region.path.extend(mark.region.path.iter().skip(from.path.len()).copied());
        let (inside, outside) = Region::partition(&relations, &world.facts, &guard, &mut self.math);
        moved
            .extend(inside.map(|inside| (region, if outside.is_empty() { guard } else { inside })));
        outside
    }

    pub(super) fn hand_over(
        &mut self,
        here: Here,
        stream: &Slot<StreamId>,
        access: &Access,
        world: &mut World,
    ) -> Option<()> {
        let stream = self.stream(here, stream, world)?;
        self.recall(stream, world);
        let stream = Holder::Stream(stream);
        let region = &self.region(&access.place, world);
        let using = Use { here, access: Some(access.id), mode: Mode::Read, region, stream: None };
        self.check_written(&using, world);
        for id in world.ledger.near(region) {
            let Some(mark) = world.ledger.get(id).cloned() else { continue };
            if mark.origin.is_some()
                && world.ledger.is_after(stream, id)
                && region.contains(&mark.region, &world.facts, &mark.guard, &mut self.math)
            {
                if let Purpose::Needs(needs) = &mut self.purpose {
                    needs.rely(&mark, stream, [true, false], None);
                }
                world.ledger.remove(id);
            }
        }
        self.release(here, access, world);
        Some(())
    }

    pub(super) fn leave(&mut self, here: Here, written: &[Access], world: &mut World) {
        for access in written {
            let region = &self.region(&access.place, world);
            self.check_written(
                &Use { here, access: Some(access.id), mode: Mode::Read, region, stream: None },
                world,
            );
        }
        for id in world.ledger.ids().into_iter().rev() {
            self.math.spend(2);
            let Some(mark) = world.ledger.get(id) else { continue };
            let Some(origin) = mark.origin.filter(|origin| !origin.is_run) else { continue };
            if let Some(duty) = Duty::if_on(Memory::Host, origin.memory, Holder::Host) {
                let region = &Region { root: mark.region.root, path: [].into_iter().collect() };
                let using = Use { here, access: None, mode: Mode::Write, region, stream: None };
                self.check(&using, id, duty, world);
            }
        }
    }
}
