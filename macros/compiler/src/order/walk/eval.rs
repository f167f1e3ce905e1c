//! Evaluates expressions, places and slots in a world.

use super::{Here, Walker};
use crate::order::ir::{Expr, Operator, Part, Place, Slot};
use crate::order::math::{Atom, AtomId, Claim, Interval, Name, Term};
use crate::order::state::{Region, Segment, World};

/// Past so many facts, those that come free with a run-time check are no longer noted.
const MAX_FREE_FACTS: usize = 48;

impl Walker<'_> {
    fn name_range(&self, name: Name) -> Interval {
        match name {
            Name::Var(var) if self.survey.program.natural.get(var.0 as usize) != Some(&true) => {
                Interval::ALL
            }
            Name::Var(_) | Name::Length(_) => Interval::NATURAL,
            Name::Flag(_) => Interval { lo: 0, hi: 1 },
        }
    }

    /// The unknown value that a name is given at a position.
    pub(super) fn leaf(&mut self, name: Name, born: u32) -> AtomId {
        self.math.atom_id(Atom::Value { name, born, range: self.name_range(name) })
    }

    pub(super) fn unknown(&mut self, name: Name, born: u32) -> Term {
        let leaf = self.leaf(name, born);
        self.math.atom_term(leaf)
    }

    pub(super) fn value(&mut self, name: Name, world: &World) -> Term {
        let value = world.values.get(&name).copied().unwrap_or_else(|| self.unknown(name, 0));
        self.math.settle(value, &world.facts)
    }

    pub(super) fn bind(
        &mut self,
        here: Here,
        name: Name,
        expr: Option<&Expr>,
        world: &mut World,
    ) -> Option<()> {
        let range = self.name_range(name);
        let value = expr.map(|expr| self.eval_within(expr, range, world));
        let value = value.filter(|&value| !self.math.is_unwieldy(value));
        let value = value.unwrap_or_else(|| self.unknown(name, here.position));
        world.values.insert(name, value);
        Self::note(self.math.claim(value, range), world)?;
        // The solver multiplies facts only by unknowns that cannot be negative. So a size such as
        // `n - taps + 1` stays one unknown.
        let is_factor = matches!(name, Name::Var(var) if self.survey.factors.contains(&var));
        let is_difference = self.math.range(value.form).lo < 0;
        if is_factor
            && is_difference
            && range.lo == 0
            && !self.survey.is_rebound(name)
            && self.math.as_leaf(value.form).is_none()
            && !self.math.mentions(value.form, |leaf| self.survey.is_trip_count(leaf))
        {
            self.generalise(name, here.position, world);
        }
        // So does a pool's length, or `i % pool.len()` would split the world for each member.
        if value.as_constant().is_some()
            && self.survey.program.pools.iter().any(|pool| Name::Var(pool.len) == name)
            && !self.survey.is_rebound(name)
        {
            self.generalise(name, here.position, world);
        }
        Some(())
    }

    /// Notes what the run time has checked. Returns `None` if that check plainly fails.
    pub(super) fn note(claim: Claim, world: &mut World) -> Option<()> {
        let is_crowded = claim != Claim::Never && world.facts.bounds().len() >= MAX_FREE_FACTS;
        (is_crowded || world.facts.add(claim)).then_some(())
    }

    pub(super) fn eval(&mut self, expr: &Expr, world: &World) -> Term {
        self.eval_within(expr, Interval::ALL, world)
    }

    pub(super) fn index(&mut self, expr: &Expr, world: &World) -> Term {
        self.eval_within(expr, Interval::NATURAL, world)
    }

    /// Evaluates an expression whose result matters only if it is in `range`.
    fn eval_within(&mut self, expr: &Expr, range: Interval, world: &World) -> Term {
        self.math.spend(2);
        match expr {
            Expr::Const(value) => Term::constant(*value),
            Expr::Var(var) => self.value(Name::Var(*var), world),
            Expr::Len(place) => self.length(place, world),
            Expr::Binary(operator, a, b) => {
                let (a, b) = (self.eval(a, world), self.eval(b, world));
                match operator {
                    Operator::Add => self.math.add(a, b),
                    Operator::Sub => self.math.sub(a, b),
                    Operator::Mul => self.math.mul(a, b),
                    Operator::Min => {
                        self.sorted(a, b, world).map_or_else(|| self.math.min(a, b), |ab| ab[0])
                    }
                    Operator::Max => {
                        self.sorted(a, b, world).map_or_else(|| self.math.max(a, b), |ab| ab[1])
                    }
                    Operator::Div => self.quotient(a, b, world),
                    Operator::Rem => self.remainder(a, b, range, world),
                }
            }
        }
    }

    /// Two terms in rising order, if the facts state which is the less.
    fn sorted(&mut self, a: Term, b: Term, world: &World) -> Option<[Term; 2]> {
        [[a, b], [b, a]].into_iter().find(|&[low, high]| {
            matches!(self.math.at_most(low, high), Claim::When(bound) if world.facts.states(&bound))
        })
    }

    fn is_natural(&mut self, term: Term, world: &World) -> bool {
        self.math.proves_at_most(&world.facts, Term::constant(0), term)
    }

    fn quotient(&mut self, a: Term, b: Term, world: &World) -> Term {
        match b.as_constant() {
            Some(divisor @ 1..) if self.is_natural(a, world) => self.math.floor(a, divisor),
            _ => self.math.quotient(a, b),
        }
    }

    /// Rust's remainder is the mathematical one whenever it is not negative.
    fn remainder(&mut self, a: Term, b: Term, range: Interval, world: &World) -> Term {
        match b.as_constant().filter(|_| a.as_constant().is_none()) {
            Some(modulus @ 1..) if range.lo >= 0 || self.is_natural(a, world) => {
                let residue = self.math.modulo(a, modulus);
                self.math.settle(residue, &world.facts)
            }
            _ => self.unwrapped(a, b, world).unwrap_or_else(|| self.math.remainder(a, b)),
        }
    }

    fn length(&mut self, place: &Place, world: &World) -> Term {
        let mut region = self.region(place, world);
        let span = (region.depth() < region.path.len()).then(|| region.path.pop()).flatten();
        let name = self.survey.lengths.name(place).expect("the survey names every length");
        let mut length = self.value(name, world);
        let is_family =
            |part: &Part| matches!(part, Part::Index(e) if !matches!(e, Expr::Const(_)));
        if place.path.iter().any(is_family) {
            length =
                self.math.atom(Atom::Length([length].into_iter().chain(region.terms()).collect()));
        }
        match span {
            Some(Segment::Span(start, end)) => self.math.sub(end.unwrap_or(length), start),
            _ => length,
        }
    }

    pub(super) fn region(&mut self, place: &Place, world: &World) -> Region {
        let path = place.path.iter().map(|part| match part {
            Part::Field(field) => Segment::Field(*field),
            Part::Index(index) => Segment::At(self.index(index, world)),
            Part::Range(start, end) => Segment::Span(
                self.index(start, world),
                end.as_ref().map(|end| self.index(end, world)),
            ),
        });
        Region { root: place.root, path: path.collect() }
    }

    /// A slot's index, if the world has only one value of it.
    pub(super) fn slot_index(&mut self, index: &Expr, world: &World) -> Option<i64> {
        let index = self.index(index, world);
        index.as_constant().or_else(|| self.math.value_in(index, &world.facts))
    }

    /// The element that a slot picks in a focused world, or `None` if it is outside the ring.
    pub(super) fn pick<T: Copy>(&mut self, slot: &Slot<T>, world: &World) -> Option<T> {
        if let [only] = slot.ring[..] {
            return Some(only);
        }
        let index = self.slot_index(&slot.index, world).expect("focusing fixes every slot");
        slot.ring.get(usize::try_from(index).ok()?).copied()
    }
}
