//! Splits a world until a statement's rings are at known slots.

use super::Walker;
use crate::order::Limit;
use crate::order::ir::{Expr, Op};
use crate::order::math::{Claim, Facts, Form, Interval, Math, Name, Term, lcm};
use crate::order::state::World;
use crate::order::survey::{Operand, operands};

/// The most worlds that remainders may keep apart. Past it, marks tell the slots apart by guards.
const MAX_PERIOD: i64 = 128;

impl Walker<'_> {
    /// Worlds that together stand for `world`, in each of which every slot of `op` is known.
    pub(super) fn focus(&mut self, op: &Op, world: World) -> Result<Vec<World>, Limit> {
        let mut worlds = vec![world];
        let mut wanted = Vec::new();
        operands(op, &mut |operand| match operand {
            Operand::Slot(Expr::Const(_), _) | Operand::Index(Expr::Const(_)) => {}
            Operand::Slot(index, len) => wanted.push((index, Some(len))),
            Operand::Index(index) => wanted.push((index, None)),
            Operand::Value(value) => {
                // A slot that is kept by hand must be a number by the end of the trip.
                if matches!(op, Op::Let(var, _) if self.survey.is_rebound(Name::Var(*var))) {
                    wanted.push((value, None));
                }
            }
            Operand::Test(_) => {}
        });
        if let Op::Let(_, Some(value)) = op {
            worlds = self.split_wraps(value, worlds);
        }
        for &(expr, _) in &wanted {
            worlds = self.split_remainders(expr, worlds);
        }
        // Fixing one slot may change how another is evaluated, so each world is asked afresh.
        let mut done = Vec::with_capacity(worlds.len());
        worlds.reverse();
        while let Some(world) = worlds.pop() {
            self.check_effort()?;
            let mut slots = wanted.iter().filter_map(|&(expr, len)| Some((expr, len?)));
            match slots.find(|&(expr, len)| len != 1 && self.slot_index(expr, &world).is_none()) {
                Some((expr, len)) => worlds.extend(self.split_slot(expr, len, world).rev()),
                None => done.push(world),
            }
        }
        Ok(done)
    }

    /// Splits worlds on the remainders in an expression, as far as the period allows.
    pub(super) fn split_remainders(&mut self, expr: &Expr, worlds: Vec<World>) -> Vec<World> {
        let mut open = self.split_wraps(expr, worlds);
        let mut done = Vec::with_capacity(open.len());
        open.reverse();
        while let Some(world) = open.pop() {
            let term = self.index(expr, &world);
            let remainder = self.math.innermost_modulo(term.form).filter(|&(base, modulus)| {
                self.survey.is_ring_modulus(modulus)
                    && period(&world.cases, base, modulus, &self.math) <= MAX_PERIOD
            });
            let Some((base, modulus)) = remainder else {
                done.push(world);
                continue;
            };
            let residue = self.math.modulo(base.into(), modulus);
            if world.cases.get(residue.form).is_some()
                || self.math.as_modulo(residue.form).is_none()
            {
                done.push(world);
                continue;
            }
            let claims = self.values_below(residue, modulus);
            for (value, mut part) in world.split(&claims, &mut self.math).into_iter().rev() {
                part.cases.add(claims[value]);
                open.push(part);
            }
        }
        done
    }

    fn split_slot(
        &mut self,
        expr: &Expr,
        len: usize,
        world: World,
    ) -> impl DoubleEndedIterator<Item = World> + use<> {
        let index = self.index(expr, &world);
        let claims = self.values_below(index, len as i64);
        world.split(&claims, &mut self.math).into_iter().map(|(_, part)| part)
    }

    fn values_below(&mut self, term: Term, end: i64) -> Vec<Claim> {
        (0..end).map(|value| self.math.claim(term, Interval::point(value))).collect()
    }
}

/// How many combinations of values these cases have, with `base % modulus` among them.
fn period(cases: &Facts, base: Form, modulus: i64, math: &Math) -> i64 {
    let mut periods = vec![(base, modulus)];
    for (operand, modulus) in cases.bounds().iter().filter_map(|case| math.as_modulo(case.form)) {
        match periods.iter_mut().find(|(base, _)| *base == operand.form) {
            Some((_, period)) => *period = lcm(*period, modulus),
            None => periods.push((operand.form, modulus)),
        }
    }
    periods.iter().fold(1, |all, &(_, period)| all.saturating_mul(period))
}
