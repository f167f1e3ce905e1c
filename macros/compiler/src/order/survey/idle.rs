//! Finds the running totals and counts that no index or condition depends on.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Operand, operands};
use crate::order::ir::{Expr, Op, Program, VarId, each_stmt};

/// The variables that are bound more than once and whose values do not matter. Following them
/// round loops would cost much and prove nothing.
pub fn idle_variables(program: &Program) -> FxHashSet<VarId> {
    let mut inputs: FxHashMap<VarId, (usize, Vec<VarId>)> = FxHashMap::default();
    let mut wanted = Vec::new();
    each_stmt(&program.body, &mut |stmt| {
        let used = match stmt.op {
            Op::Let(var, _) => {
                let (bindings, inputs) = inputs.entry(var).or_default();
                *bindings += 1;
                inputs
            }
            _ => &mut wanted,
        };
        operands(&stmt.op, &mut |operand| {
            operand.each_part(&mut |part| {
                if let Operand::Value(Expr::Var(var)) = part {
                    used.push(*var);
                }
            });
        });
    });
    while let Some(var) = wanted.pop() {
        wanted.extend(inputs.remove(&var).into_iter().flat_map(|(_, inputs)| inputs));
    }
    inputs.into_iter().filter(|(_, (bindings, _))| *bindings > 1).map(|(var, _)| var).collect()
}
