//! Decides whether facts can hold together.
//!
//! Each product of atoms becomes one unknown of a linear system, which also gets the definition of
//! each atom and the products of facts with factors known not to be negative.

use super::linear::{Row, System};
use super::term::Product;
use super::{Atom, AtomId, Bound, Claim, Facts, Form, Interval, Math, Term};

/// Only about so many facts are used to answer one question.
const MAX_BOUNDS: usize = 40;
/// Only so many atoms that are defined by cases are split into them.
const MAX_SPLITS: usize = 5;
const MAX_UNKNOWNS: usize = 64;

const POSITIVE: Interval = Interval { lo: 1, hi: i64::MAX };

type Constraint = (Term, Interval);

#[derive(Default)]
struct Problem {
    certain: Vec<Constraint>,
    /// For each entry, one of its conjunctions holds.
    choices: Vec<Vec<Vec<Constraint>>>,
    unknowns: Vec<Product>,
    defined: Vec<AtomId>,
}

impl Math {
    /// Whether `question` may hold as well as `context`. `false` is a proof that it cannot.
    pub fn is_feasible(&mut self, context: &Facts, question: &Facts) -> bool {
        if question.is_empty() {
            return true;
        }
        self.spend(4 * (context.bounds().len() + question.bounds().len()));
        let Some(relevant) = self.relevant(context, question) else { return false };
        if relevant.bounds().iter().all(|bound| self.as_leaf(bound.form).is_some()) {
            return true;
        }
        if let Some(&answer) = self.answers.get(relevant.bounds()) {
            return answer;
        }
        let answer = !self.is_refuted(relevant.bounds());
        self.answers.insert(relevant.bounds().to_vec(), answer);
        answer
    }

    /// Whether one more claim may hold as well as `context` and `guard`.
    pub fn allows(&mut self, context: &Facts, guard: &Facts, claim: Claim) -> bool {
        claim != Claim::Never
            && guard.with(claim).is_some_and(|all| self.is_feasible(context, &all))
    }

    /// The same, but quicker: only the bounds of `guard` that are tied to the claim are looked at.
    pub fn allows_nearby(&mut self, context: &Facts, guard: &Facts, claim: Claim) -> bool {
        let Claim::When(new) = claim else { return claim == Claim::Always };
        self.spend(4 * guard.bounds().len());
        let (tied, mut nearby) = (self.tied_leaves(guard, [new.form].into_iter()), guard.clone());
        nearby.retain(|bound| self.leaves(bound.form).iter().any(|leaf| tied.contains(leaf)));
        self.allows(context, &nearby, claim)
    }

    /// Whether `a <= b` follows from `context`.
    pub fn proves_at_most(&mut self, context: &Facts, a: Term, b: Term) -> bool {
        let opposite = self.less(b, a);
        !self.allows(context, &Facts::default(), opposite)
    }

    /// Whether `a == b` follows from `context` and `guard`.
    pub fn proves_equal(&mut self, context: &Facts, guard: &Facts, a: Term, b: Term) -> bool {
        [self.less(a, b), self.less(b, a)].into_iter().all(|it| !self.allows(context, guard, it))
    }

    /// The leaves of some forms, and all that a chain of facts ties to them, nearest first.
    pub fn tied_leaves(&self, facts: &Facts, forms: impl Iterator<Item = Form>) -> Vec<AtomId> {
        let mut tied = Vec::new();
        let add = |form: Form, tied: &mut Vec<AtomId>| {
            for leaf in self.leaves(form) {
                if !tied.contains(leaf) {
                    tied.push(*leaf);
                }
            }
        };
        forms.for_each(|form| add(form, &mut tied));
        let mut next = 0;
        while let Some(&leaf) = tied.get(next).filter(|_| next < MAX_BOUNDS) {
            for bound in facts.bounds() {
                if self.leaves(bound.form).contains(&leaf) {
                    add(bound.form, &mut tied);
                }
            }
            next += 1;
        }
        tied
    }

    /// The bounds that could take part in a contradiction, or `None` if two plainly do.
    fn relevant(&self, context: &Facts, question: &Facts) -> Option<Facts> {
        let mut relevant = question.clone();
        let tied = self.tied_leaves(context, question.bounds().iter().map(|bound| bound.form));
        for &bound in context.bounds() {
            if self.leaves(bound.form).iter().any(|leaf| tied.contains(leaf)) {
                relevant.add(Claim::When(bound)).then_some(())?;
            }
        }
        let mut leaves: Vec<_> =
            relevant.bounds().iter().flat_map(|b| self.leaves(b.form)).copied().collect();
        leaves.sort_unstable();
        let once: Vec<_> =
            leaves.chunk_by(AtomId::eq).filter(|run| run.len() == 1).map(|run| run[0]).collect();
        relevant.retain(|&bound| !self.is_easily_met(bound, &once));
        let mut spare = MAX_BOUNDS;
        relevant.retain(|bound| {
            spare = spare.saturating_sub(1);
            spare > 0 || question.get(bound.form).is_some()
        });
        Some(relevant)
    }

    /// Whether a bound can be met through a leaf that no other bound mentions.
    fn is_easily_met(&self, Bound { form, range }: Bound, once: &[AtomId]) -> bool {
        let can_grow = |(product, coefficient): &(Product, i64)| {
            let is_open = if *coefficient > 0 { range.upper() } else { range.lower() }.is_none();
            is_open && once.contains(&product[0]) && self.atom_range(product[0]).upper().is_none()
        };
        self.leaves(form).iter().any(|leaf| once.contains(leaf))
            && self.is_linear(form)
            && self.sum(form).iter().any(can_grow)
    }

    fn is_refuted(&mut self, bounds: &[Bound]) -> bool {
        let mut problem = Problem::default();
        for bound in bounds {
            problem.certain.push((bound.form.into(), bound.range));
            self.introduce(bound.form, &mut problem);
        }
        self.multiply(&mut problem);
        self.compare_multiples(&mut problem);
        self.compare_remainders(&mut problem);
        for product in problem.unknowns.clone() {
            let range = self.product_range(&product);
            problem.certain.push((self.intern(vec![(product, 1)]).into(), range));
        }
        let system = self.system(&problem.certain, &problem.unknowns);
        let choices: Vec<Vec<System>> = (problem.choices.iter().take(MAX_SPLITS))
            .map(|cases| cases.iter().map(|case| self.system(case, &problem.unknowns)).collect())
            .collect();
        is_refuted_in_every_case(system, &choices, &mut self.effort)
    }

    /// Makes unknowns of a form's products, and defines their atoms.
    fn introduce(&mut self, form: Form, problem: &mut Problem) {
        for (product, _) in self.sum(form).iter() {
            if problem.unknowns.contains(product) || problem.unknowns.len() >= MAX_UNKNOWNS {
                continue;
            }
            problem.unknowns.push(product.clone());
            for &atom in product {
                if !problem.defined.contains(&atom) {
                    problem.defined.push(atom);
                    let (certain, cases) = self.define(atom);
                    for (term, _) in certain.iter().chain(cases.iter().flatten()) {
                        self.introduce(term.form, problem);
                    }
                    problem.certain.extend(certain);
                    problem.choices.extend((!cases.is_empty()).then_some(cases));
                }
            }
        }
    }

    /// What holds of an atom always, and the cases of which one holds.
    fn define(&mut self, atom: AtomId) -> (Vec<Constraint>, Vec<Vec<Constraint>>) {
        let this = self.atom_term(atom);
        match *self.meaning(atom) {
            Atom::Modulo(a, modulus) => {
                let quotient = self.floor(a, modulus);
                let rest = self.add_multiple(a, quotient, -modulus);
                (vec![(self.sub(rest, this), Interval::ZERO)], vec![])
            }
            Atom::Floor(a, divisor) => {
                let rest = self.add_multiple(a, this, -divisor);
                (vec![(rest, Interval { lo: 0, hi: divisor - 1 })], vec![])
            }
            Atom::Remainder(a, b) => {
                let quotient = self.quotient(a, b);
                let whole = self.mul(b, quotient);
                let rest = self.sub(a, whole);
                (vec![(self.sub(rest, this), Interval::ZERO)], vec![])
            }
            Atom::Quotient(a, b) if [a, b].iter().all(|&it| self.term_range(it).lo >= 0) => {
                let whole = self.mul(b, this);
                let rest = self.sub(a, whole);
                let smaller = vec![(self.sub(b, rest), POSITIVE)];
                let undefined = vec![(b, Interval::ZERO), (this, Interval::ZERO)];
                (vec![(rest, Interval::NATURAL)], vec![smaller, undefined])
            }
            Atom::Quotient(a, b) => {
                let whole = self.mul(b, this);
                let rest = self.sub(a, whole);
                let signed = |sign: i64| {
                    let same_sign =
                        [a, this, rest].map(|term| (term, Interval::NATURAL.scale(sign)));
                    let smaller = (self.add_multiple(b, rest, -sign), POSITIVE);
                    same_sign.into_iter().chain([smaller]).collect()
                };
                let mut cases: Vec<Vec<_>> = [1, -1].map(signed).into();
                cases.push(vec![(b, Interval::ZERO), (this, Interval::ZERO)]);
                cases.push(vec![(b, POSITIVE.scale(-1))]);
                (vec![], cases)
            }
            Atom::Min(a, b) => {
                let slacks = [self.sub(a, this), self.sub(b, this)];
                let cases = slacks.map(|slack| vec![(slack, Interval::ZERO)]);
                (slacks.map(|slack| (slack, Interval::NATURAL)).into(), cases.into())
            }
            _ => (vec![], vec![]),
        }
    }

    /// From `i < j` concludes `i * c + c <= j * c`, where such products are already in question.
    fn multiply(&mut self, problem: &mut Problem) {
        let mut factors = Vec::new();
        for product in problem.unknowns.iter().filter(|product| product.len() > 1) {
            for left_out in 0..product.len() {
                let mut factor = product.clone();
                factor.remove(left_out);
                factors.push(factor);
            }
        }
        factors.sort_unstable();
        factors.dedup();
        let mut given = problem.certain.clone();
        // The longer facts go first, since they bring in products that the shortest can then use.
        given.sort_by_key(|(term, _)| self.sum(term.form).len() == 1);
        for factor in factors {
            let natural = factor.iter().all(|&atom| {
                let says_so =
                    |&(term, range): &Constraint| term == self.atom_term(atom) && range.lo >= 0;
                self.atom_range(atom).lo >= 0 || given.iter().any(says_so)
            });
            let factor = Term::from(self.intern(vec![(factor, 1)]));
            for &(term, range) in given.iter().filter(|(_, range)| natural || range.lo == range.hi)
            {
                let scaled = self.mul(term, factor);
                let sum = self.sum(scaled.form);
                let new = sum.iter().filter(|(product, _)| !problem.unknowns.contains(product));
                // One new product is allowed, since it may link two facts.
                if new.count() > usize::from(self.sum(term.form).len() > 1) {
                    continue;
                }
                for (end, sign) in [(range.lower(), 1), (range.upper(), -1)] {
                    let Some(end) = end else { continue };
                    let slack = self.add_multiple(scaled, factor, -(end as i64));
                    self.introduce(slack.form, problem);
                    problem.certain.push((slack, Interval::NATURAL.scale(sign)));
                }
            }
        }
    }

    /// Chunks `p * c..` and `t * c..` meet only if `p` is near `t`, which no linear reasoning shows.
    /// So where `p` is a past value, this splits on `p - t` and multiplies each case by `c`.
    fn compare_multiples(&mut self, problem: &mut Problem) {
        let pairs = problem.unknowns.iter().filter(|product| product.len() == 2);
        let pairs: Vec<_> = pairs.flat_map(|p| [(p[0], p[1]), (p[1], p[0])]).collect();
        let found = pairs.iter().find_map(|&(past, factor)| {
            let is_past =
                matches!(self.meaning(past), Atom::Past(_)) && self.atom_range(factor).lo >= 0;
            let is_partner = |&&(other, same): &&(AtomId, AtomId)| {
                is_past && same == factor && other != past && self.atom_leaves(other) == [other]
            };
            // The counter of a loop that has ended may still be in the facts, so take the newest.
            let other = pairs.iter().filter(is_partner).max()?;
            Some([past, other.0, factor].map(|atom| self.atom_term(atom)))
        });
        let Some([past, other, factor]) = found else { return };
        let gap = self.sub(past, other);
        let scaled = self.mul(gap, factor);
        [gap, factor].iter().for_each(|term| self.introduce(term.form, problem));
        let case = |distance: i64| {
            let range =
                if distance.abs() < 2 { Interval::ZERO } else { Interval::NATURAL.scale(distance) };
            vec![
                (self.plus(gap, -distance), range),
                (self.add_multiple(scaled, factor, -distance), range),
            ]
        };
        problem.choices.insert(0, [0, -1, 1, -2, 2].map(case).into());
    }

    /// `p % n` is `t % n` if `p` is `t`. So where `p` has a past value, this splits on `p - t`.
    fn compare_remainders(&mut self, problem: &mut Problem) {
        let remainders = problem.defined.iter().filter_map(|&atom| match *self.meaning(atom) {
            Atom::Remainder(dividend, divisor) => Some((self.atom_term(atom), dividend, divisor)),
            _ => None,
        });
        let is_past = |term: Term| {
            self.mentions(term.form, |leaf| matches!(leaf, Atom::Past(_) | Atom::Cell(_)))
        };
        let (past, others): (Vec<_>, Vec<_>) = remainders.partition(|it| is_past(it.1));
        let pairs = past.iter().flat_map(|p| others.iter().map(move |t| (p, t)));
        // Only one pair is tried. It had better be about the newest loop, tied together by the
        // question, and about this trip and not the one before.
        let best = pairs.filter(|(p, t)| p.2 == t.2).max_by_key(|(p, t)| {
            let gaps = [self.sub(p.1, t.1), self.sub(t.1, p.1)];
            let closes_gap = |(term, range): &Constraint| {
                let value = range.as_point().and_then(|it| term.offset.checked_sub(it));
                value.is_some_and(|offset| gaps.contains(&Term { offset, ..*term }))
            };
            let mut all = problem.certain.iter().chain(problem.choices.iter().flatten().flatten());
            let newest = self.leaves(t.1.form).iter().max().copied();
            (newest, all.any(closes_gap), gaps[0].offset == 0)
        });
        let Some((p, t)) = best else { return };
        let (gap, difference) = (self.sub(p.1, t.1), self.sub(p.0, t.0));
        let apart = [-1, 1].map(|sign| vec![(gap, POSITIVE.scale(sign))]);
        let same = vec![(gap, Interval::ZERO), (difference, Interval::ZERO)];
        problem.choices.insert(0, apart.into_iter().chain([same]).collect());
    }

    /// Leaves out the constraints that do not fit.
    fn system(&mut self, constraints: &[Constraint], unknowns: &[Product]) -> System {
        self.spend(constraints.len() * (8 + unknowns.len()));
        let mut system = System::default();
        for &(term, range) in constraints {
            let row = |end: Option<i128>, sign: i64| -> Option<Row> {
                let mut row = vec![0; 1 + unknowns.len()];
                let constant = i64::try_from(i128::from(term.offset) - end?).ok()?;
                row[0] = constant.checked_neg()? * -sign;
                for (product, coefficient) in self.sum(term.form).iter() {
                    row[1 + unknowns.iter().position(|known| known == product)?] =
                        coefficient * sign;
                }
                Some(row)
            };
            if range.lo == range.hi {
                system.zero.extend(row(range.lower(), 1));
            } else {
                system.natural.extend(row(range.lower(), 1));
                system.natural.extend(row(range.upper(), -1));
            }
        }
        system
    }
}

fn is_refuted_in_every_case(system: System, choices: &[Vec<System>], effort: &mut u64) -> bool {
    let Some((cases, others)) = choices.split_first() else { return system.refute(effort) };
    system.clone().refute(effort)
        || cases.iter().all(|case| {
            let mut system = system.clone();
            system.zero.extend_from_slice(&case.zero);
            system.natural.extend_from_slice(&case.natural);
            is_refuted_in_every_case(system, others, effort)
        })
}
