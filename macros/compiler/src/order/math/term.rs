//! Polynomials in normal form, so that equal values have equal ids.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{Atom, AtomId, Interval, Math, gcd};

/// Past these sizes a result is left unexpanded, as an opaque atom.
const MAX_SUMMANDS: usize = 24;
const MAX_DEGREE: usize = 4;

/// Atoms multiplied together, sorted.
pub(super) type Product = SmallVec<[AtomId; 4]>;
/// Products with their coefficients, sorted, none zero.
pub(super) type Sum = Vec<(Product, i64)>;

/// A polynomial with no constant part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Form(u32);

impl Form {
    pub const ZERO: Self = Self(0);
}

/// `form + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    pub form: Form,
    pub offset: i64,
}

impl Term {
    pub const fn constant(offset: i64) -> Self {
        Self { form: Form::ZERO, offset }
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.form == Form::ZERO).then_some(self.offset)
    }
}

impl From<Form> for Term {
    fn from(form: Form) -> Self {
        Self { form, offset: 0 }
    }
}

pub(super) struct FormInfo {
    sum: Rc<Sum>,
    leaves: Rc<[AtomId]>,
    range: Interval,
    primitive: Option<(Form, i64)>,
}

impl Math {
    pub(super) fn intern(&mut self, sum: Sum) -> Form {
        self.spend(8 + 4 * sum.len());
        if let Some(&form) = self.form_ids.get(&sum) {
            return form;
        }
        let mut leaves = Vec::new();
        let mut range = Interval::ZERO;
        for (product, coefficient) in &sum {
            for &atom in product {
                leaves.extend_from_slice(self.atom_leaves(atom));
            }
            range = range.plus(self.product_range(product).scale(*coefficient));
        }
        leaves.sort_unstable();
        leaves.dedup();
        let form = Form(self.forms.len() as u32);
        self.form_ids.insert(sum.clone(), form);
        self.forms.push(FormInfo {
            sum: sum.into(),
            leaves: leaves.into(),
            range,
            primitive: None,
        });
        form
    }

    pub(super) fn product_range(&self, product: &[AtomId]) -> Interval {
        match product {
            [atom] => self.atom_range(*atom),
            _ if product.iter().all(|&atom| self.atom_range(atom).lo >= 0) => Interval::NATURAL,
            _ => Interval::ALL,
        }
    }

    pub(super) fn sum(&self, form: Form) -> Rc<Sum> {
        self.forms[form.0 as usize].sum.clone()
    }

    /// The indivisible atoms that a form depends on, sorted.
    pub fn leaves(&self, form: Form) -> &[AtomId] {
        &self.forms[form.0 as usize].leaves
    }

    /// The values that a form can take whatever the facts.
    pub fn range(&self, form: Form) -> Interval {
        self.forms[form.0 as usize].range
    }

    pub fn term_range(&self, term: Term) -> Interval {
        self.range(term.form).shift(term.offset.into())
    }

    /// The atom that a form consists of, if it is nothing more.
    pub fn as_atom(&self, form: Form) -> Option<AtomId> {
        match self.forms[form.0 as usize].sum.as_slice() {
            [(product, 1)] if product.len() == 1 => Some(product[0]),
            _ => None,
        }
    }

    pub fn as_leaf(&self, form: Form) -> Option<AtomId> {
        self.as_atom(form).filter(|&atom| self.leaves(form) == [atom])
    }

    /// Whether a form is a sum of multiples of leaves.
    pub fn is_linear(&self, form: Form) -> bool {
        let is_leaf = |product: &Product| self.atom_leaves(product[0]) == &product[..];
        self.sum(form).iter().all(|(product, _)| product.len() == 1 && is_leaf(product))
    }

    /// Splits a form into a factor and the one form that all its multiples share.
    pub(super) fn primitive(&mut self, form: Form) -> (Form, i64) {
        if let Some(known) = self.forms[form.0 as usize].primitive {
            return known;
        }
        let sum = self.sum(form);
        let divisor = sum.iter().fold(0, |so_far, (_, c)| gcd(so_far, c.unsigned_abs())) as i64;
        let factor = if sum[0].1 < 0 { -divisor } else { divisor };
        let divided = sum.iter().map(|(product, c)| (product.clone(), c / factor)).collect();
        let answer = (self.intern(divided), factor);
        self.forms[form.0 as usize].primitive = Some(answer);
        answer
    }

    pub fn add(&mut self, a: Term, b: Term) -> Term {
        self.add_multiple(a, b, 1)
    }

    pub fn sub(&mut self, a: Term, b: Term) -> Term {
        self.add_multiple(a, b, -1)
    }

    pub fn plus(&mut self, a: Term, constant: i64) -> Term {
        self.add(a, Term::constant(constant))
    }

    /// `a + b * factor`.
    pub fn add_multiple(&mut self, a: Term, b: Term, factor: i64) -> Term {
        self.try_add_multiple(a, b, factor).unwrap_or_else(|| self.atom(Atom::Sum(a, b, factor)))
    }

    fn try_add_multiple(&mut self, a: Term, b: Term, factor: i64) -> Option<Term> {
        let offset = a.offset.checked_add(b.offset.checked_mul(factor)?)?;
        let form = if b.form == Form::ZERO {
            a.form
        } else if a.form == Form::ZERO && factor == 1 {
            b.form
        } else if a.form == b.form && factor == -1 {
            Form::ZERO
        } else {
            let mut sum = Sum::clone(&self.sum(a.form));
            for (product, coefficient) in self.sum(b.form).iter() {
                sum.push((product.clone(), coefficient.checked_mul(factor)?));
            }
            self.collect(sum)?
        };
        Some(Term { form, offset })
    }

    pub fn mul(&mut self, a: Term, b: Term) -> Term {
        match (a.as_constant(), b.as_constant()) {
            (Some(factor), _) => self.add_multiple(Term::constant(0), b, factor),
            (_, Some(factor)) => self.add_multiple(Term::constant(0), a, factor),
            _ => self.try_mul(a, b).unwrap_or_else(|| self.atom(Atom::Times(a.min(b), a.max(b)))),
        }
    }

    fn try_mul(&mut self, a: Term, b: Term) -> Option<Term> {
        let (left, right) = (self.sum(a.form), self.sum(b.form));
        let mut sum = Sum::new();
        for (p, c) in left.iter() {
            sum.push((p.clone(), c.checked_mul(b.offset)?));
            for (q, d) in right.iter() {
                let mut product: Product = p.iter().chain(q).copied().collect();
                product.sort_unstable();
                sum.push((product, c.checked_mul(*d)?));
            }
        }
        for (q, d) in right.iter() {
            sum.push((q.clone(), d.checked_mul(a.offset)?));
        }
        Some(Term { form: self.collect(sum)?, offset: a.offset.checked_mul(b.offset)? })
    }

    /// Gathers like products.
    fn collect(&mut self, mut summands: Sum) -> Option<Form> {
        summands.sort_unstable();
        let mut sum = Sum::with_capacity(summands.len());
        for (product, coefficient) in summands {
            match sum.last_mut() {
                Some((last, total)) if *last == product => {
                    *total = total.checked_add(coefficient)?;
                }
                _ => sum.push((product, coefficient)),
            }
        }
        sum.retain(|(_, coefficient)| *coefficient != 0);
        let fits = |(product, c): &(Product, i64)| product.len() <= MAX_DEGREE && *c != i64::MIN;
        (sum.len() <= MAX_SUMMANDS && sum.iter().all(fits)).then(|| self.intern(sum))
    }

    /// What `leaf` must be for `term` to be zero, if it appears just once, as `leaf` or `-leaf`.
    pub fn solve_for(&mut self, term: Term, leaf: AtomId) -> Option<Term> {
        let sum = self.sum(term.form);
        let &(_, sign) = sum.iter().find(|(product, c)| product[..] == [leaf] && c.abs() == 1)?;
        let value = self.add_multiple(self.atom_term(leaf), term, -sign);
        (!self.leaves(value.form).contains(&leaf)).then_some(value)
    }
}
