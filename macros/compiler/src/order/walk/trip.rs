//! Restates a world at the end of a trip in the terms of the next.
//!
//! A leaf born inside the loop is about to be born again, so every mention of it must go. Where
//! the new values determine it, as `t + 1` does `t`, it is replaced. Otherwise it is eliminated
//! from the facts. A mark whose region mentions it gets a private copy of its value first.

use super::Walker;
use super::loops::{Carried, Loop};
use crate::order::math::{Atom, AtomId, Bound, Claim, Facts, Form, Math, Name, Substitution, Term};
use crate::order::state::{Age, Cuts, Mark, Region, Revision, Segment, World, is_private};
use crate::order::survey::{Extent, Survey};

/// The change of terms.
struct Shift<'a> {
    extent: Extent,
    /// For each old leaf met so far, what it is in the new terms.
    substitution: Substitution,
    /// How the new leaves relate to the old, beyond what the substitution shows.
    links: Vec<Claim>,
    /// Each new leaf that is only linked, with its value in the old terms.
    successors: Vec<(Term, Term)>,
    survey: &'a Survey<'a>,
    cuts: &'a Cuts,
    math: &'a mut Math,
}

impl Walker<'_> {
    /// Returns `None` if no path comes round.
    pub(super) fn next_trip(
        &mut self,
        lp: &Loop,
        carried: &Carried,
        mut world: World,
    ) -> Option<World> {
        let born = lp.extent.start;
        world.lane.retain(|&(position, _)| position < born);
        world.turns.retain(|&(position, _)| position < born);
        let names = [lp.counter].into_iter().chain(lp.plan.carried.iter().map(|&(name, _)| name));
        let mut values: Vec<_> =
            names.map(|name| (name, self.leaf(name, born), self.value(name, &world))).collect();
        values[0].2 = self.math.plus(values[0].2, 1);

        let horizon = self.survey.horizon;
        let mut shift = Shift {
            extent: lp.extent,
            substitution: Substitution::default(),
            links: Vec::new(),
            successors: Vec::new(),
            survey: self.survey,
            cuts: &self.cuts,
            math: &mut self.math,
        };
        for (name, leaf, value) in values {
            let is_small = carried.is_unrolled || value.offset.unsigned_abs() <= horizon as u64;
            let next = shift.carry(name, leaf, value, is_small, carried, &world.facts);
            world.values.insert(name, next);
        }
        world = shift.world(lp, world)?;
        self.loosen_counter(lp, &mut world);
        self.meeting(born).tidy(&mut world, &mut self.math);
        Some(world)
    }

    /// Forgets which trip this is, as far as the loop's own tests allow, so that fewer walks reach
    /// the fixed point. Where trips differ, marks from before the loop remember it, since they may
    /// last just so long.
    fn loosen_counter(&mut self, lp: &Loop, world: &mut World) {
        let counter = self.unknown(lp.counter, lp.extent.start);
        let Some(range) = world.facts.get(counter.form) else { return };
        let exact = Bound { form: counter.form, range };
        let loose = self.cuts.round_up(exact);
        if loose == range {
            return;
        }
        world.facts.retain(|fact| fact.form != counter.form);
        world.facts.add(self.math.claim(counter, loose));
        if world.cases.is_empty() && !lp.plan.rotates {
            return;
        }
        world.ledger.revise(|mark| {
            if mark.origin.is_some_and(|origin| lp.extent.contains(origin.position)) {
                return Revision::Keep;
            }
            mark.guard.with(Claim::When(exact)).map(|guard| Mark { guard, ..mark.clone() }).into()
        });
    }
}

impl Shift<'_> {
    fn is_old(&self, leaf: AtomId) -> bool {
        matches!(*self.math.meaning(leaf), Atom::Value { born, .. } if self.extent.contains(born))
    }

    fn has_old_leaf(&self, form: Form) -> bool {
        self.math.leaves(form).iter().any(|&leaf| self.is_old(leaf))
    }

    /// Whether a form compares a mark's own index with something like `i % len`. That would turn
    /// into another form on every trip.
    fn is_about_old_turn(&self, form: Form) -> bool {
        let is_turn = self.math.mentions(form, Atom::is_member) && !self.math.is_linear(form)
            || self.math.mentions(form, Atom::is_cell) && self.math.has_remainder(form);
        is_turn && self.has_old_leaf(form)
    }

    fn old_leaves(&self, form: Form) -> Vec<AtomId> {
        self.math.leaves(form).iter().copied().filter(|&leaf| self.is_old(leaf)).collect()
    }

    fn restate(&mut self, term: Term) -> Term {
        for leaf in self.old_leaves(term.form) {
            if !self.substitution.replaces(leaf) {
                self.substitution.set(leaf, self.math.atom(Atom::Stale(leaf)));
            }
        }
        self.math.substitute(term, &mut self.substitution)
    }

    fn restate_bound(&mut self, bound: Bound) -> Claim {
        let term = self.restate(bound.form.into());
        if term == bound.form.into() {
            Claim::When(bound)
        } else {
            self.math.claim(term, bound.range)
        }
    }

    /// What a name holds on the next trip, given its old `value` and its `leaf` at the head.
    fn carry(
        &mut self,
        name: Name,
        leaf: AtomId,
        value: Term,
        is_small: bool,
        carried: &Carried,
        facts: &Facts,
    ) -> Term {
        let old = self.old_leaves(value.form);
        if old.is_empty() && is_small && !carried.drifting.contains(&name) {
            return value;
        }
        if let Some(&(_, guess)) = carried.guesses.iter().find(|(guessed, _)| *guessed == name)
            && old.iter().all(|&leaf| self.substitution.replaces(leaf))
            && self.restate(value) == guess
        {
            return guess;
        }
        let new = self.math.atom_term(leaf);
        let mut candidates = old.iter().filter(|&&old| old == leaf).chain(&old);
        if !candidates.any(|&old| self.invert(value, old, new)) {
            self.successors.push((new, value));
            let restated = self.restate(value);
            self.links.push(self.math.equal(new, restated));
            // After `at = min(at + size, n)`, whatever lay beyond that minimum lies beyond `at`.
            if let Some(atom) = self.math.as_atom(value.form)
                && self.math.is_stale(restated.form)
                && !self.substitution.replaces(atom)
            {
                let whole = self.math.add_multiple(new, Term::constant(value.offset), -1);
                self.substitution.set(atom, whole);
            }
        }
        if old.contains(&leaf) {
            self.link_direction(value, new, facts);
        }
        new
    }

    /// Solves `new = value` for one of the old leaves in `value`, if that can be done.
    fn invert(&mut self, value: Term, old: AtomId, new: Term) -> bool {
        if self.substitution.replaces(old) {
            return false;
        }
        let root = self.math.solve_for(value, old);
        // An amount such as `list[l].len()` would leave one more atom behind on every trip.
        let is_plain =
            |root: &Term| self.math.is_linear(root.form) || !self.has_old_leaf(root.form);
        let Some(root) = root.filter(is_plain) else { return false };
        let term = self.math.atom_term(old);
        let distance = self.math.sub(term, root);
        let sign = if distance == value { 1 } else { -1 };
        let root = self.restate(root);
        let solution = self.math.add_multiple(root, new, sign);
        self.substitution.set(old, solution);
        self.links.push(self.math.claim(solution, self.math.term_range(term)));
        true
    }

    /// Notes that a name only rises, or only falls, which survives when the amount is forgotten.
    fn link_direction(&mut self, value: Term, head: Term, facts: &Facts) {
        let before = self.restate(head);
        if !self.math.is_stale(before.form) {
            return;
        }
        if self.math.proves_at_most(facts, head, value) {
            self.links.push(self.math.at_most(before, head));
        } else if self.math.proves_at_most(facts, value, head) {
            self.links.push(self.math.at_most(head, before));
        }
    }

    /// Restates facts. One that turns into a form which nothing tests would turn into yet another
    /// on every trip, so it is dropped, unless it says where a mark's memory is.
    fn restate_facts(&mut self, facts: &Facts) -> Option<Facts> {
        let mut restated = Facts::default();
        for &bound in facts.bounds() {
            let claim = self.restate_bound(bound);
            let is_worthless = matches!(claim, Claim::When(new) if new.form != bound.form
                && !self.cuts.is_tested(new.form)
                && !self.math.linear_modulus(new.form).is_some_and(|m| self.survey.is_ring_modulus(m))
                && self.math.as_leaf(new.form).is_none()
                && !self.math.mentions(new.form, |leaf| is_private(leaf) || matches!(leaf, Atom::Stale(_))));
            (is_worthless || restated.add(claim)).then_some(())?;
        }
        Some(restated)
    }

    /// `stale` holds what the world knows of the leaves that are to be eliminated.
    fn restate_guard(&mut self, guard: &Facts, stale: &Facts) -> Option<Facts> {
        let mut guard = self.restate_facts(guard)?;
        if !guard.bounds().iter().any(|bound| self.math.is_stale(bound.form)) {
            return Some(guard);
        }
        stale.bounds().iter().all(|&bound| guard.add(Claim::When(bound))).then_some(())?;
        self.math.without_stale(guard)
    }

    fn world(&mut self, lp: &Loop, mut world: World) -> Option<World> {
        let mut known = self.known_leaves(&world.facts);
        let mut facts = world.facts.clone();
        self.pin(&mut facts, &mut known);
        let mut facts = self.restate_facts(&facts)?;
        self.links.iter().all(|&link| facts.add(link)).then_some(())?;
        let mut stale = facts.clone();
        stale.retain(|bound| self.math.is_stale(bound.form));
        let facts = self.math.without_stale(facts)?;

        world.ledger.revise(|mark| {
            self.math.spend(2);
            let age = older(mark, lp);
            if age == mark.age && !mark.forms().any(|form| self.has_old_leaf(form)) {
                return Revision::Keep;
            }
            self.math.spend(16);
            let restated = self.frozen(mark, &world.facts).and_then(|(mut mark, sequels)| {
                mark.guard.retain(|bound| !self.is_about_old_turn(bound.form));
                self.pin(&mut mark.guard, &mut known);
                let guard = self.restate_guard(&mark.guard, &stale)?;
                let guard =
                    sequels.into_iter().try_fold(guard, |guard, claim| guard.with(claim))?;
                Some(Mark { guard, age, ..mark })
            });
            restated.into()
        });
        world.cases = self.restate_facts(&world.cases)?;
        world.cases.retain(|case| self.math.as_modulo(case.form).is_some() && facts.states(case));
        let is_fixed = |region: &Region| region.terms().all(|term| !self.has_old_leaf(term.form));
        world.vouched.retain(|pair| pair.iter().all(is_fixed));
        Some(World { facts, ..world })
    }

    /// A mark whose region mentions no old leaf, and whose guard ties it to those that it did.
    /// With it comes what its private leaves say of the new ones.
    fn frozen(&mut self, mark: &Mark, facts: &Facts) -> Option<(Mark, Vec<Claim>)> {
        let mut mark = mark.clone();
        let mut leaves: Vec<_> =
            mark.region.terms().flat_map(|t| self.old_leaves(t.form)).collect();
        leaves.sort_unstable();
        leaves.dedup();
        if leaves.is_empty() {
            return Some((mark, Vec::new()));
        }
        let mut freeze = Substitution::default();
        let mut ties = Vec::new();
        for &leaf in &leaves {
            let past = self.math.atom_id(Atom::Past(leaf));
            self.make_room(past, &mut mark);
            let (past, now) = (self.math.atom_term(past), self.math.atom_term(leaf));
            freeze.set(leaf, past);
            ties.push(self.math.equal(past, now));
        }
        mark.region = mark.region.map(|term| self.math.substitute(term, &mut freeze));
        for &bound in facts.bounds().iter().chain(mark.guard.bounds()) {
            let old = self.old_leaves(bound.form);
            let is_useful = self.math.is_linear(bound.form)
                || self.math.as_atom(bound.form).is_some()
                || self.cuts.is_tested(bound.form)
                || bound.range.as_point().is_some() && self.is_about_old_turn(bound.form);
            if is_useful && !old.is_empty() && old.iter().all(|leaf| leaves.contains(leaf)) {
                ties.push(self.math.substitute_bound(bound, &mut freeze));
            }
        }
        let mut sequels = Vec::new();
        for &(new, value) in &self.successors {
            let value = self.math.substitute(value, &mut freeze);
            if !self.has_old_leaf(value.form) {
                sequels.push(self.math.equal(new, value));
            }
        }
        ties.into_iter().all(|tie| mark.guard.add(tie)).then_some((mark, sequels))
    }

    /// Forgets an earlier use of a private leaf, which a swap can leave behind.
    fn make_room(&mut self, past: AtomId, mark: &mut Mark) {
        let uses = |form: Form| self.math.leaves(form).contains(&past);
        mark.guard.retain(|bound| !uses(bound.form));
        for segment in &mut mark.region.path {
            if segment.terms().any(|term| uses(term.form)) {
                *segment = Segment::ANY;
            }
        }
    }

    /// The old leaves that have just one value, as the counter has on the first trip.
    fn known_leaves(&self, facts: &Facts) -> Substitution {
        let mut known = Substitution::default();
        for bound in facts.bounds() {
            if let (Some(leaf), Some(value)) =
                (self.math.as_leaf(bound.form), bound.range.as_point())
                && self.is_old(leaf)
            {
                known.set(leaf, Term::constant(value));
            }
        }
        known
    }

    /// Memory that the first trip leaves unwritten is below `t + 1`, but also just below 1. Later
    /// trips keep only one of two such bounds true, so both are noted.
    fn pin(&mut self, facts: &mut Facts, known: &mut Substitution) {
        for bound in facts.bounds().to_vec() {
            let is_index = self.math.mentions(bound.form, Atom::is_index);
            let is_plain =
                self.math.is_linear(bound.form) && !self.math.mentions(bound.form, is_private);
            if is_index || is_plain {
                facts.add(self.math.substitute_bound(bound, known));
            }
        }
    }
}

fn older(mark: &Mark, lp: &Loop) -> Option<Age> {
    let is_inside = mark.origin.is_some_and(|origin| lp.extent.contains(origin.position));
    match mark.age {
        Some(age) if age.label == lp.label => Some(Age { trips: age.trips + 1, ..age }),
        Some(age) if age.until > lp.extent.end => Some(age),
        _ if is_inside => Some(Age { label: lp.label, until: lp.extent.end, trips: 1 }),
        age => age,
    }
}
