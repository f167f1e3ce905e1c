//! Removes stale atoms from facts, keeping what they implied about the others.

use super::term::Product;
use super::{Atom, Bound, Claim, Facts, Form, Interval, Math, Substitution, Term};

/// Eliminating one product combines each pair of the bounds on it, so their number is capped.
const MAX_PAIRED: usize = 6;
const MAX_ROUNDS: usize = 16;

impl Math {
    pub fn is_stale(&self, form: Form) -> bool {
        self.mentions(form, |leaf| matches!(leaf, Atom::Stale(_)))
    }

    /// Consequences of `facts` that mention nothing stale, or `None` if they are contradictory.
    pub fn without_stale(&mut self, mut facts: Facts) -> Option<Facts> {
        let given = facts.clone();
        for _ in 0..MAX_ROUNDS {
            if let Some((mut substitution, in_range)) = self.stale_equation(&facts) {
                facts = self.substitute_facts(&facts, &mut substitution)?.with(in_range)?;
            } else if let Some(product) = self.stale_product(&facts) {
                facts = self.eliminate(facts, product)?;
            } else {
                break;
            }
        }
        // A consequence that ties two compound atoms together would tie three after the next trip.
        let is_simple = |form| {
            let sum = self.sum(form);
            let atoms = sum.iter().flat_map(|(product, _)| product);
            atoms.filter(|&&atom| self.atom_leaves(atom) != [atom]).count() <= 1
        };
        facts.retain(|&Bound { form, .. }| {
            !self.is_stale(form) && (given.get(form).is_some() || is_simple(form))
        });
        Some(facts)
    }

    /// Solves some equation for a stale leaf. Only a linear solution will do, since any other
    /// would nest deeper on each trip, and one that is not a constant says the most.
    fn stale_equation(&mut self, facts: &Facts) -> Option<(Substitution, Claim)> {
        let mut solutions = Vec::new();
        for bound in facts.bounds() {
            let Some(value) = bound.range.as_point().filter(|_| self.is_linear(bound.form)) else {
                continue;
            };
            let zero = Term { form: bound.form, offset: -value };
            for leaf in self.leaves(bound.form).to_vec() {
                if matches!(self.meaning(leaf), Atom::Stale(_)) {
                    solutions.extend(self.solve_for(zero, leaf).map(|solution| (leaf, solution)));
                }
            }
        }
        let (leaf, solution) = *solutions.iter().min_by_key(|(_, term)| term.form == Form::ZERO)?;
        Some((Substitution::one(leaf, solution), self.claim(solution, self.atom_range(leaf))))
    }

    fn stale_product(&self, facts: &Facts) -> Option<Product> {
        let is_stale = |&atom: &_| self.is_stale(self.atom_term(atom).form);
        facts.bounds().iter().filter(|bound| self.is_stale(bound.form)).find_map(|bound| {
            let sum = self.sum(bound.form);
            sum.iter().map(|(product, _)| product).find(|p| p.iter().any(is_stale)).cloned()
        })
    }

    fn eliminate(&mut self, mut facts: Facts, product: Product) -> Option<Facts> {
        let range = self.product_range(&product);
        let alone = Bound { form: self.intern(vec![(product.clone(), 1)]), range };
        let mut involved = vec![(alone, 1)];
        facts.retain(|&bound| {
            let sum = self.sum(bound.form);
            let found = sum.iter().find(|(other, _)| *other == product);
            involved.extend(found.map(|&(_, coefficient)| (bound, coefficient)));
            found.is_none()
        });
        involved.truncate(MAX_PAIRED);
        for (at, &(a, p)) in involved.iter().enumerate() {
            for &(b, q) in &involved[..at] {
                let range = a.range.scale(q).plus(b.range.scale(-p));
                if range != Interval::ALL {
                    let scaled = self.mul(a.form.into(), Term::constant(q));
                    let cancelled = self.add_multiple(scaled, b.form.into(), -p);
                    facts.add(self.claim(cancelled, range)).then_some(())?;
                }
            }
        }
        Some(facts)
    }
}
