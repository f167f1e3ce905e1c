//! The unknowns of a polynomial, and substitution for them.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{Form, Interval, Math, Term};
use crate::order::ir::{FlagId, VarId};

/// Atoms nested deeper than this are not worth their cost; see [`Math::is_unwieldy`].
const MAX_DEPTH: u32 = 12;

/// Something that the program binds to an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    Var(VarId),
    Flag(FlagId),
    /// The length of a place, or a token that changes whenever a family of lengths may.
    Length(u32),
}

/// An interned [`Atom`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AtomId(u32);

/// An integer that is not a polynomial of others. The first five are *leaves*. The others are
/// total functions of their operands, so what is known of them holds on every path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// What `name` was given when the position `born` was last passed.
    Value {
        name: Name,
        born: u32,
        range: Interval,
    },
    /// What a leaf was when some access was made. Each mark has its own.
    Past(AtomId),
    /// What a leaf was on the trip that has just ended. It is eliminated at once.
    Stale(AtomId),
    /// The index of some unwritten element, or one of the indices that an access is filed under in
    /// lists of events. The number is the index's level in a grid. Each mark has its own.
    Cell(usize),
    /// An end of a span of a pool's members that are after an access. Each mark has its own.
    Member(u8),
    /// The remainder in `0..m`.
    Modulo(Term, i64),
    /// The quotient by a positive constant, rounded down.
    Floor(Term, i64),
    /// Rust's `/`, and zero where that would panic.
    Quotient(Term, Term),
    /// `a - b * Quotient(a, b)`.
    Remainder(Term, Term),
    Min(Term, Term),
    /// The length of a list's element: a token, then the indices.
    Length(Vec<Term>),
    /// `a + b * factor`, too large to expand.
    Sum(Term, Term, i64),
    /// `a * b`, too large to expand.
    Times(Term, Term),
}

impl Atom {
    pub fn is_past(&self) -> bool {
        matches!(self, Self::Past(_))
    }

    pub fn is_cell(&self) -> bool {
        matches!(self, Self::Cell(_))
    }

    pub fn is_member(&self) -> bool {
        matches!(self, Self::Member(_))
    }

    /// Whether it is a mark's own index: of an element, an event or a stream.
    pub fn is_index(&self) -> bool {
        self.is_cell() || self.is_member()
    }

    fn operands(&self) -> SmallVec<[Term; 2]> {
        match *self {
            Self::Value { .. }
            | Self::Past(_)
            | Self::Stale(_)
            | Self::Cell(_)
            | Self::Member(_) => smallvec![],
            Self::Modulo(a, _) | Self::Floor(a, _) => smallvec![a],
            Self::Quotient(a, b)
            | Self::Remainder(a, b)
            | Self::Min(a, b)
            | Self::Sum(a, b, _)
            | Self::Times(a, b) => smallvec![a, b],
            Self::Length(ref terms) => terms.iter().copied().collect(),
        }
    }
}

pub(super) struct AtomInfo {
    atom: Atom,
    leaves: Vec<AtomId>,
    range: Interval,
    depth: u32,
    form: Form,
}

/// Replaces some atoms, all at once.
#[derive(Default)]
pub struct Substitution {
    atoms: FxHashMap<AtomId, Term>,
    done: FxHashMap<Form, Term>,
}

impl Substitution {
    pub fn one(atom: AtomId, value: Term) -> Self {
        let mut substitution = Self::default();
        substitution.set(atom, value);
        substitution
    }

    pub fn set(&mut self, leaf: AtomId, value: Term) {
        self.atoms.insert(leaf, value);
        self.done.clear();
    }

    pub fn replaces(&self, leaf: AtomId) -> bool {
        self.atoms.contains_key(&leaf)
    }
}

impl Math {
    pub fn atom(&mut self, atom: Atom) -> Term {
        let id = self.atom_id(atom);
        self.atom_term(id)
    }

    pub fn atom_id(&mut self, atom: Atom) -> AtomId {
        if let Some(&id) = self.atom_ids.get(&atom) {
            return id;
        }
        let id = AtomId(self.atoms.len() as u32);
        let operands = atom.operands();
        let mut leaves: Vec<_> =
            operands.iter().flat_map(|a| self.leaves(a.form)).copied().collect();
        if operands.is_empty() {
            leaves.push(id);
        }
        let depth = 1 + operands.iter().map(|a| self.depth(a.form)).max().unwrap_or(0);
        let range = self.natural_range(&atom);
        self.atom_ids.insert(atom.clone(), id);
        self.atoms.push(AtomInfo { atom, leaves, range, depth, form: Form::ZERO });
        self.atoms[id.0 as usize].form = self.intern(vec![(smallvec![id], 1)]);
        id
    }

    fn natural_range(&self, atom: &Atom) -> Interval {
        let natural = |term| self.term_range(term).lo >= 0;
        match *atom {
            Atom::Value { range, .. } => range,
            Atom::Past(leaf) | Atom::Stale(leaf) => self.atom_range(leaf),
            Atom::Cell(_) | Atom::Member(_) | Atom::Length(_) => Interval::NATURAL,
            Atom::Modulo(_, modulus) => Interval { lo: 0, hi: modulus - 1 },
            Atom::Floor(a, _) | Atom::Remainder(a, _) if natural(a) => Interval::NATURAL,
            Atom::Quotient(a, b) | Atom::Min(a, b) | Atom::Times(a, b)
                if natural(a) && natural(b) =>
            {
                Interval::NATURAL
            }
            _ => Interval::ALL,
        }
    }

    /// How deeply atoms nest in a form. A leaf counts as one.
    fn depth(&self, form: Form) -> u32 {
        let sum = self.sum(form);
        let atoms = sum.iter().flat_map(|(product, _)| product);
        atoms.map(|atom| self.atoms[atom.0 as usize].depth).max().unwrap_or(0)
    }

    /// Whether a variable had better be unknown than hold this, so that recursion stays shallow.
    pub fn is_unwieldy(&self, term: Term) -> bool {
        self.depth(term.form) > MAX_DEPTH
    }

    pub fn meaning(&self, atom: AtomId) -> &Atom {
        &self.atoms[atom.0 as usize].atom
    }

    pub fn atom_term(&self, atom: AtomId) -> Term {
        self.atoms[atom.0 as usize].form.into()
    }

    pub(super) fn atom_leaves(&self, atom: AtomId) -> &[AtomId] {
        &self.atoms[atom.0 as usize].leaves
    }

    pub(super) fn atom_range(&self, atom: AtomId) -> Interval {
        self.atoms[atom.0 as usize].range
    }

    /// Whether any leaf of a form passes a test.
    pub fn mentions(&self, form: Form, test: impl Fn(&Atom) -> bool) -> bool {
        self.leaves(form).iter().any(|&leaf| test(self.meaning(leaf)))
    }

    /// The operand and modulus, if a form is one remainder and nothing more.
    pub fn as_modulo(&self, form: Form) -> Option<(Term, i64)> {
        match *self.meaning(self.as_atom(form)?) {
            Atom::Modulo(operand, modulus) => Some((operand, modulus)),
            _ => None,
        }
    }

    /// What a term is the remainder by, if that is not a constant.
    pub fn divisor(&self, term: Term) -> Option<Term> {
        match *self.meaning(self.as_atom(term.form)?) {
            Atom::Remainder(_, divisor) if term.offset == 0 => Some(divisor),
            _ => None,
        }
    }

    /// Whether a form has a remainder by something that is not a constant.
    pub fn has_remainder(&self, form: Form) -> bool {
        let is_remainder = |&atom| matches!(self.meaning(atom), Atom::Remainder(..));
        self.sum(form).iter().flat_map(|(product, _)| product).any(is_remainder)
    }

    /// The modulus, if a form is the remainder of a linear one. There are finitely many of these.
    pub fn linear_modulus(&self, form: Form) -> Option<i64> {
        let (operand, modulus) = self.as_modulo(form)?;
        self.is_linear(operand.form).then_some(modulus)
    }

    /// A remainder by a constant that a form depends on, and that has no other inside it.
    pub fn innermost_modulo(&self, form: Form) -> Option<(Form, i64)> {
        self.sum(form).iter().flat_map(|(product, _)| product).find_map(|&atom| {
            match *self.meaning(atom) {
                Atom::Modulo(a, modulus) => {
                    self.innermost_modulo(a.form).or(Some((a.form, modulus)))
                }
                _ => None,
            }
        })
    }

    /// The remainder in `0..modulus`, which is positive.
    pub fn modulo(&mut self, term: Term, modulus: i64) -> Term {
        let mut reduced = Term::constant(term.offset.rem_euclid(modulus));
        for (product, coefficient) in self.sum(term.form).iter() {
            let whole = self.intern(vec![(product.clone(), 1)]);
            let summand = match self.as_modulo(whole) {
                Some((inner, outer)) if outer % modulus == 0 => {
                    let others = self.add_multiple(term, whole.into(), -coefficient);
                    let unwrapped = self.add_multiple(others, inner, *coefficient);
                    return self.modulo(unwrapped, modulus);
                }
                _ => whole.into(),
            };
            reduced = self.add_multiple(reduced, summand, coefficient.rem_euclid(modulus));
        }
        if reduced.form == Form::ZERO { reduced } else { self.atom(Atom::Modulo(reduced, modulus)) }
    }

    /// The quotient by `divisor`, which is positive, rounded down.
    pub fn floor(&mut self, term: Term, divisor: i64) -> Term {
        let sum = self.sum(term.form);
        if sum.iter().all(|(_, coefficient)| coefficient % divisor == 0) {
            let form = self.intern(sum.iter().map(|(p, c)| (p.clone(), c / divisor)).collect());
            return Term { form, offset: term.offset.div_euclid(divisor) };
        }
        let rest = Term { form: term.form, offset: term.offset.rem_euclid(divisor) };
        Term { offset: term.offset.div_euclid(divisor), ..self.atom(Atom::Floor(rest, divisor)) }
    }

    pub fn quotient(&mut self, a: Term, b: Term) -> Term {
        let known = a.as_constant().zip(b.as_constant()).and_then(|(a, b)| a.checked_div(b));
        known.map_or_else(|| self.atom(Atom::Quotient(a, b)), Term::constant)
    }

    pub fn remainder(&mut self, a: Term, b: Term) -> Term {
        let known = a.as_constant().zip(b.as_constant()).and_then(|(a, b)| a.checked_rem(b));
        known.map_or_else(|| self.atom(Atom::Remainder(a, b)), Term::constant)
    }

    pub fn min(&mut self, a: Term, b: Term) -> Term {
        let excess = self.sub(a, b);
        match self.term_range(excess) {
            range if range.lo >= 0 => b,
            range if range.hi <= 0 => a,
            _ => self.atom(Atom::Min(a.min(b), a.max(b))),
        }
    }

    pub fn max(&mut self, a: Term, b: Term) -> Term {
        let (both, least) = (self.add(a, b), self.min(a, b));
        self.sub(both, least)
    }

    pub fn substitute(&mut self, term: Term, substitution: &mut Substitution) -> Term {
        if !self.leaves(term.form).iter().any(|&leaf| substitution.replaces(leaf)) {
            return term;
        }
        let value = substitution.done.get(&term.form).copied().unwrap_or_else(|| {
            let value = self.rebuild(term.form.into(), &mut |math, atom| match substitution
                .atoms
                .get(&atom)
            {
                Some(&value) => value,
                None => math.map_operands(atom, |math, a| math.substitute(a, substitution)),
            });
            substitution.done.insert(term.form, value);
            value
        });
        self.plus(value, term.offset)
    }

    /// A term with each of its outermost atoms replaced.
    pub(super) fn rebuild(
        &mut self,
        term: Term,
        replace: &mut dyn FnMut(&mut Self, AtomId) -> Term,
    ) -> Term {
        let mut total = Term::constant(term.offset);
        for (product, coefficient) in self.sum(term.form).iter() {
            let mut value = replace(self, product[0]);
            for &atom in &product[1..] {
                let factor = replace(self, atom);
                value = self.mul(value, factor);
            }
            total = self.add_multiple(total, value, *coefficient);
        }
        total
    }

    pub(super) fn map_operands(
        &mut self,
        id: AtomId,
        mut map: impl FnMut(&mut Self, Term) -> Term,
    ) -> Term {
        let atom = self.meaning(id).clone();
        let old = atom.operands();
        let new: SmallVec<[Term; 2]> = old.iter().map(|&operand| map(self, operand)).collect();
        match atom {
            Atom::Modulo(_, modulus) if new != old => self.modulo(new[0], modulus),
            Atom::Floor(_, divisor) if new != old => self.floor(new[0], divisor),
            Atom::Quotient(..) if new != old => self.quotient(new[0], new[1]),
            Atom::Remainder(..) if new != old => self.remainder(new[0], new[1]),
            Atom::Min(..) if new != old => self.min(new[0], new[1]),
            Atom::Length(_) if new != old => self.atom(Atom::Length(new.to_vec())),
            Atom::Sum(_, _, factor) if new != old => self.add_multiple(new[0], new[1], factor),
            Atom::Times(..) if new != old => self.mul(new[0], new[1]),
            _ => self.atom_term(id),
        }
    }
}
