//! Conjunctions of bounds on polynomials.

use super::{Atom, Form, Interval, Math, Substitution, Term};

/// `form` lies in `range`. The form is primitive, so bounds on its multiples meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bound {
    pub form: Form,
    pub range: Interval,
}

/// A statement about integers, in normal form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Always,
    Never,
    When(Bound),
}

/// Bounds that all hold, sorted by form, with at most one for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts(Vec<Bound>);

impl Facts {
    pub fn bounds(&self) -> &[Bound] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, form: Form) -> Option<Interval> {
        self.0.binary_search_by_key(&form, |bound| bound.form).ok().map(|at| self.0[at].range)
    }

    /// Adds a claim, or returns `false` and changes nothing if it plainly contradicts the rest.
    pub fn add(&mut self, claim: Claim) -> bool {
        let Claim::When(new) = claim else { return claim == Claim::Always };
        match self.0.binary_search_by_key(&new.form, |bound| bound.form) {
            Ok(at) if self.0[at].range.meet(new.range).is_empty() => return false,
            Ok(at) => self.0[at].range = self.0[at].range.meet(new.range),
            Err(at) => self.0.insert(at, new),
        }
        true
    }

    /// These facts and one more, unless they plainly contradict it.
    pub fn with(&self, claim: Claim) -> Option<Self> {
        let mut facts = self.clone();
        facts.add(claim).then_some(facts)
    }

    pub fn retain(&mut self, keep: impl FnMut(&Bound) -> bool) {
        self.0.retain(keep);
    }

    /// Whether a bound can be read off these facts, with no reasoning.
    pub fn states(&self, bound: &Bound) -> bool {
        self.get(bound.form).is_some_and(|range| range.within(bound.range))
    }

    pub fn states_all(&self, other: &Self) -> bool {
        other.0.iter().all(|bound| self.states(bound))
    }

    /// Keeps the forms that both bound, each with the range that `combine` gives it.
    pub fn join(
        &self,
        other: &Self,
        math: &Math,
        combine: impl Fn(Form, Interval, Interval) -> Interval,
    ) -> Self {
        let joined = self.0.iter().filter_map(|&Bound { form, range }| {
            let range = combine(form, range, other.get(form)?).meet(math.range(form));
            (range != math.range(form)).then_some(Bound { form, range })
        });
        Self(joined.collect())
    }

    /// Facts that hold whenever either does.
    pub fn hull(&self, other: &Self, math: &Math) -> Self {
        self.join(other, math, |_, a, b| a.hull(b))
    }

    /// Whether the hull holds only where one of the two does.
    pub fn adjoins(&self, other: &Self) -> bool {
        let mut differing = self.0.iter().zip(&other.0).filter(|(a, b)| a != b);
        self.0.len() == other.0.len()
            && differing.next().is_none_or(|(a, b)| a.form == b.form && a.range.touches(b.range))
            && differing.next().is_none()
    }
}

impl Math {
    /// The claim that `term` lies in `range`.
    pub fn claim(&mut self, term: Term, range: Interval) -> Claim {
        let range = range.shift(-i128::from(term.offset));
        if term.form == Form::ZERO {
            return if Interval::ZERO.within(range) { Claim::Always } else { Claim::Never };
        }
        let (form, factor) = self.primitive(term.form);
        let range = range.unscale(factor).meet(self.range(form));
        if range.is_empty() {
            Claim::Never
        } else if range == self.range(form) {
            Claim::Always
        } else {
            Claim::When(self.rotate(Bound { form, range }))
        }
    }

    /// Restates a bound on `(x + k) % m` as one on `x % m`, unless it would wrap round.
    fn rotate(&mut self, bound: Bound) -> Bound {
        let Some((operand, modulus)) = self.as_modulo(bound.form) else { return bound };
        let [lo, hi] =
            [bound.range.lo, bound.range.hi].map(|end| (end - operand.offset).rem_euclid(modulus));
        if lo > hi {
            return bound;
        }
        let form = self.atom(Atom::Modulo(operand.form.into(), modulus)).form;
        Bound { form, range: Interval { lo, hi } }
    }

    /// `a <= b`.
    pub fn at_most(&mut self, a: Term, b: Term) -> Claim {
        let slack = self.sub(b, a);
        self.claim(slack, Interval::NATURAL)
    }

    /// `a < b`.
    pub fn less(&mut self, a: Term, b: Term) -> Claim {
        let slack = self.sub(b, a);
        self.claim(slack, Interval { lo: 1, hi: i64::MAX })
    }

    pub fn equal(&mut self, a: Term, b: Term) -> Claim {
        let difference = self.sub(a, b);
        self.claim(difference, Interval::ZERO)
    }

    pub fn substitute_bound(&mut self, bound: Bound, substitution: &mut Substitution) -> Claim {
        let term = self.substitute(bound.form.into(), substitution);
        if term == bound.form.into() { Claim::When(bound) } else { self.claim(term, bound.range) }
    }

    /// Returns `None` if the result is plainly contradictory.
    pub fn substitute_facts(
        &mut self,
        facts: &Facts,
        substitution: &mut Substitution,
    ) -> Option<Facts> {
        let mut result = Facts::default();
        let bounds = facts.bounds().iter();
        let mut claims = bounds.map(|&bound| self.substitute_bound(bound, substitution));
        claims.all(|claim| result.add(claim)).then_some(result)
    }

    /// The one value that a term can have, if that can be read off `facts`.
    pub fn value_in(&mut self, term: Term, facts: &Facts) -> Option<i64> {
        let (form, factor) = self.primitive(term.form);
        let Some((operand, modulus)) = self.as_modulo(form) else {
            let value = facts.get(form).unwrap_or(self.range(form)).as_point()?;
            return value.checked_mul(factor)?.checked_add(term.offset);
        };
        let base = self.atom(Atom::Modulo(operand.form.into(), modulus)).form;
        let residue = i128::from(facts.get(base)?.as_point()?) + i128::from(operand.offset);
        let value = (residue % i128::from(modulus)) as i64;
        value.checked_mul(factor)?.checked_add(term.offset)
    }

    /// Replaces the remainders that `facts` pin down by their values.
    pub fn settle(&mut self, term: Term, facts: &Facts) -> Term {
        if facts.is_empty() || self.innermost_modulo(term.form).is_none() {
            return term;
        }
        self.rebuild(term, &mut |math, atom| {
            let Atom::Modulo(operand, modulus) = *math.meaning(atom) else {
                return math.atom_term(atom);
            };
            let operand = math.settle(operand, facts);
            let base = math.modulo(operand.form.into(), modulus);
            let known = facts.get(base.form).and_then(Interval::as_point);
            let operand = known.map_or(operand, |residue| {
                math.plus(Term::constant(residue), operand.offset.rem_euclid(modulus))
            });
            math.modulo(operand, modulus)
        })
    }
}
