//! Reasoning about unknown integers.
//!
//! Values are polynomials ([`Term`]) over [`Atom`]s, and knowledge is a conjunction of bounds on
//! polynomials ([`Facts`]). Everything here errs in one direction only: facts may be forgotten and
//! a contradiction may be missed, but nothing false is ever derived.

mod atom;
mod facts;
mod interval;
mod linear;
mod project;
mod solve;
mod term;

use rustc_hash::FxHashMap;

pub use atom::{Atom, AtomId, Name, Substitution};
pub use facts::{Bound, Claim, Facts};
pub use interval::Interval;
pub use term::{Form, Term};

/// Interns atoms and polynomials, and remembers the questions already answered about them.
pub struct Math {
    atoms: Vec<atom::AtomInfo>,
    atom_ids: FxHashMap<Atom, AtomId>,
    forms: Vec<term::FormInfo>,
    form_ids: FxHashMap<term::Sum, Form>,
    answers: FxHashMap<Vec<Bound>, bool>,
    /// Work done so far, in units of roughly one inner-loop pass.
    pub effort: u64,
}

impl Math {
    pub fn new() -> Self {
        let mut math = Self {
            atoms: Vec::new(),
            atom_ids: FxHashMap::default(),
            forms: Vec::new(),
            form_ids: FxHashMap::default(),
            answers: FxHashMap::default(),
            effort: 0,
        };
        let zero = math.intern(Vec::new());
        debug_assert_eq!(zero, Form::ZERO);
        math
    }

    pub fn spend(&mut self, effort: usize) {
        self.effort += effort as u64;
    }
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The least common multiple of two small positive numbers.
pub fn lcm(a: i64, b: i64) -> i64 {
    (a / gcd(a.unsigned_abs(), b.unsigned_abs()) as i64).saturating_mul(b)
}
