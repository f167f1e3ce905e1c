//! Guesses how the variables that a loop carries from trip to trip behave. A wrong guess costs
//! precision only: each is checked against what a trip really does.

use super::{Definition, Extent, Operand, Survey};
use crate::order::ir::{Cond, Expr, Op, Operator, Stmt, each_stmt};
use crate::order::math::Name;

/// How many copies, as in `let next = …; slot = next`, a guess looks through.
const MAX_COPIES: usize = 4;

#[derive(Clone, Copy)]
pub enum Carry<'a> {
    /// It takes a few values, like a toggle or a slot.
    Cycles,
    /// Each trip adds this amount times this sign.
    Strides(&'a Expr, i64),
    Drifts,
}

pub struct LoopPlan<'a> {
    pub carried: Vec<(Name, Carry<'a>)>,
    /// The guard depends on nothing that the loop changes, but for its counter.
    pub is_counted: bool,
    /// It passes buffers, events or slots round, so that one trip is not like the next.
    pub rotates: bool,
}

impl<'a> Survey<'a> {
    pub fn plan(&self, extent: Extent, counter: Name, guard: &Cond, body: &[Stmt]) -> LoopPlan<'a> {
        let [from, to] = [extent.start + 1, extent.end]
            .map(|position| self.bindings.partition_point(|&(at, _)| at < position));
        let mut names: Vec<_> = self.bindings[from..to].iter().map(|&(_, name)| name).collect();
        names.sort_unstable();
        names.dedup();
        let mut tested = self.names_in(Operand::Test(guard)).into_iter();
        let is_counted = tested.all(|name| names.binary_search(&name).is_err());
        names.retain(|&name| name != counter && self.name_is_live(name, extent.start));
        let carried: Vec<_> =
            names.into_iter().map(|name| (name, self.carry(name, extent))).collect();
        let mut rotates = carried.iter().any(|(_, carry)| matches!(carry, Carry::Cycles));
        each_stmt(body, &mut |stmt| rotates |= matches!(stmt.op, Op::Swap(..) | Op::Assign(_)));
        LoopPlan { carried, is_counted, rotates }
    }

    fn definitions_in(&self, name: Name, extent: Extent) -> Vec<&Definition<'a>> {
        let all = self.definitions.get(&name).into_iter().flatten();
        all.filter(|definition| extent.contains(definition.position)).collect()
    }

    fn carry(&self, name: Name, extent: Extent) -> Carry<'a> {
        if let [Definition { parent, value: Some(value), .. }] =
            self.definitions_in(name, extent)[..]
            && parent.start == extent.start
            && let Some((stride, sign)) = increment(name, value)
            && self.is_fixed(stride, extent)
        {
            Carry::Strides(stride, sign)
        } else if self.cycles(name, extent, MAX_COPIES) {
            Carry::Cycles
        } else {
            Carry::Drifts
        }
    }

    fn is_fixed(&self, expr: &Expr, extent: Extent) -> bool {
        let names = self.names_in(Operand::Value(expr));
        names.iter().all(|&name| self.definitions_in(name, extent).is_empty())
    }

    fn cycles(&self, name: Name, extent: Extent, copies: usize) -> bool {
        let resets = |definition: &&Definition| match definition.value {
            None => matches!(name, Name::Length(_)),
            Some(Expr::Binary(Operator::Rem, _, modulus)) => matches!(**modulus, Expr::Const(_)),
            Some(Expr::Binary(Operator::Sub, whole, _)) if matches!(**whole, Expr::Const(_)) => {
                true
            }
            Some(Expr::Var(var))
                if copies == 0 || self.cycles(Name::Var(*var), extent, copies - 1) =>
            {
                true
            }
            Some(value) => self.is_fixed(value, extent),
        };
        self.definitions_in(name, extent).iter().take(8).any(resets)
    }
}

/// Matches `name + e`, `e + name` and `name - e`.
fn increment(name: Name, value: &Expr) -> Option<(&Expr, i64)> {
    let is_name = |expr: &Expr| matches!(*expr, Expr::Var(var) if Name::Var(var) == name);
    match value {
        Expr::Binary(Operator::Add, a, b) if is_name(a) => Some((b, 1)),
        Expr::Binary(Operator::Add, a, b) if is_name(b) => Some((a, 1)),
        Expr::Binary(Operator::Sub, a, b) if is_name(a) => Some((b, -1)),
        _ => None,
    }
}
