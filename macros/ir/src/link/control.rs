//! Branches, loops and jumps.

use super::{ILL_TYPED, Join, Linked, Linker, Stop, Target};
use crate::tree::{Arm, Expr, TargetId};
use crate::{Body, Constant, Instruction, Label, Math, Op, Statement, Type, Unroll, Value};

/// The most instructions that are run without need, to turn a branch into a value.
const MOST_SPECULATED: usize = 12;

/// A body, and its value unless it diverges.
type Path = (Body, Option<Value>);

impl<'f> Linker<'f> {
    fn join(&mut self) -> Join {
        self.labels += 1;
        Join { label: Label(self.labels), is_used: false, result: None }
    }

    /// Leaves a path's value where the code after the join finds it.
    fn deliver(&mut self, join: &mut Join, value: Value) {
        let ty = self.ty(value).clone();
        if ty == Type::unit() {
            return;
        }
        // `meet` runs these two, before the paths.
        let result = *join.result.get_or_insert_with(|| {
            let mut define =
                |op, operands, ty| self.kernel.define(Instruction { op, operands, ty, site: None });
            let zero = define(Op::Constant(Constant::Zero), vec![], ty.clone());
            define(Op::Variable("result".into()), vec![zero], Type::Ref(ty.into()))
        });
        self.store(result, value, None);
    }

    fn jump(&mut self, join: &mut Join, value: Value) -> Stop {
        self.deliver(join, value);
        join.is_used = true;
        self.body.push(Statement::Break(join.label));
        Stop::Diverges
    }

    /// The body of a path, which ends by delivering its value.
    fn delivering(&mut self, join: &mut Join, (body, value): Path) -> Body {
        let outer = std::mem::replace(&mut self.body, body);
        if let Some(value) = value {
            self.deliver(join, value);
        }
        std::mem::replace(&mut self.body, outer)
    }

    /// Emits the statement whose paths meet at `join`, and gives their value.
    fn meet(&mut self, join: &Join, statement: Statement) -> Linked {
        if let Some(result) = join.result {
            self.body.extend([self.kernel[result].operands[0], result].map(Statement::Run));
        }
        self.body.push(statement);
        match join.result {
            Some(result) => self.load(result, None),
            None => Ok(self.unit()),
        }
    }

    /// Emits a path, in a block if something breaks out of it.
    fn close(&mut self, mut join: Join, path: Path) -> Linked {
        if !join.is_used {
            self.body.extend(path.0);
            return path.1.ok_or(Stop::Diverges);
        }
        let body = self.delivering(&mut join, path);
        self.meet(&join, Statement::Block(join.label, body))
    }

    /// Links something that `break` or `return` can leave.
    pub(super) fn leavable(
        &mut self,
        id: TargetId,
        link: impl FnOnce(&mut Self) -> Linked,
    ) -> Linked {
        let target = Target { end: self.join(), next_trip: self.join() };
        self.frame.targets.insert(id, target);
        let path = self.apart(link)?;
        let target = self.frame.targets.remove(&id).ok_or(ILL_TYPED)?;
        self.close(target.end, path)
    }

    fn with_target<T>(
        &mut self,
        id: TargetId,
        act: impl FnOnce(&mut Self, &mut Target) -> T,
    ) -> Linked<T> {
        let mut target = self.frame.targets.remove(&id).ok_or(ILL_TYPED)?;
        let result = act(self, &mut target);
        self.frame.targets.insert(id, target);
        Ok(result)
    }

    pub(super) fn leave(&mut self, id: TargetId, value: Option<&'f Expr>) -> Linked {
        let value = self.value_or_unit(value)?;
        Err(self.with_target(id, |linker, target| linker.jump(&mut target.end, value))?)
    }

    pub(super) fn next_trip(&mut self, id: TargetId) -> Linked {
        let unit = self.unit();
        Err(self.with_target(id, |linker, target| linker.jump(&mut target.next_trip, unit))?)
    }

    /// Links a loop's body, which `continue` can leave.
    pub(super) fn trip(&mut self, id: TargetId, body: &'f Expr) -> Linked {
        let path = self.apart(|linker| linker.value(body).map(|_| linker.unit()))?;
        let spare = self.join();
        let join =
            self.with_target(id, |_, target| std::mem::replace(&mut target.next_trip, spare))?;
        self.close(join, path)
    }

    pub(super) fn repeat_while(
        &mut self,
        id: TargetId,
        condition: Option<&'f Expr>,
        body: &'f Expr,
        unroll: Unroll,
    ) -> Linked {
        self.leavable(id, |linker| {
            let conditions = condition.map(conjuncts).unwrap_or_default();
            let (trip, _) = linker.apart(|linker| {
                linker.guarded(&conditions, &mut |linker| linker.trip(id, body), &|linker| {
                    linker.leave(id, None)
                })
            })?;
            linker.body.push(Statement::Loop(trip, unroll));
            Err(Stop::Diverges)
        })
    }

    /// Runs `then` if all of the conditions hold. `otherwise` is linked once for each of them.
    fn guarded(
        &mut self,
        conditions: &[&'f Expr],
        then: &mut dyn FnMut(&mut Self) -> Linked,
        otherwise: &dyn Fn(&mut Self) -> Linked,
    ) -> Linked {
        let Some((first, rest)) = conditions.split_first() else { return then(self) };
        let (holds, matched) = match first {
            Expr::Matches { pattern, value } => {
                let value = self.value(value)?;
                (self.test(pattern, value)?, Some((pattern, value)))
            }
            plain => (self.value(plain)?, None),
        };
        let inner = |linker: &mut Self| {
            matched.map_or(Ok(()), |(pattern, value)| linker.bind(pattern, value))?;
            linker.guarded(rest, then, otherwise)
        };
        self.either(holds, inner, otherwise)
    }

    /// `if condition { then } else { otherwise }`.
    pub(super) fn either(
        &mut self,
        condition: Value,
        then: impl FnOnce(&mut Self) -> Linked,
        otherwise: impl FnOnce(&mut Self) -> Linked,
    ) -> Linked {
        match self.kernel.integer(condition) {
            Some(0) => return otherwise(self),
            Some(_) => return then(self),
            None => {}
        }
        let (then, otherwise) = (self.apart(then)?, self.apart(otherwise)?);
        if let (Some(a), Some(b)) = (then.1, otherwise.1)
            && self.is_cheap(&then.0)
            && self.is_cheap(&otherwise.0)
            && matches!(self.ty(a), Type::Scalar(_) | Type::Unknown)
        {
            self.body.extend(then.0.into_iter().chain(otherwise.0));
            return Ok(self.select(condition, a, b));
        }
        let (mut join, goes_on) = (self.join(), then.1.or(otherwise.1).is_some());
        let (then, otherwise) =
            (self.delivering(&mut join, then), self.delivering(&mut join, otherwise));
        let value = self.meet(&join, Statement::If { condition, then, otherwise })?;
        if goes_on { Ok(value) } else { Err(Stop::Diverges) }
    }

    /// Whether running a body needlessly does no harm and costs little.
    fn is_cheap(&self, body: &Body) -> bool {
        let is_cheap = |statement: &Statement| {
            let Statement::Run(value) = *statement else { return false };
            let instruction = &self.kernel[value];
            let is_float = instruction.ty.scalar().is_some_and(|scalar| scalar.is_float());
            match instruction.op {
                Op::Load => matches!(self.kernel[instruction.operands[0]].op, Op::Variable(_)),
                Op::Math(_) if is_float => false,
                _ => self.kernel.is_pure(value),
            }
        };
        body.len() <= MOST_SPECULATED && body.iter().all(is_cheap)
    }

    /// `left && right`, or `left || right`.
    pub(super) fn lazy(&mut self, left: &'f Expr, right: &'f Expr, is_and: bool) -> Linked {
        let left = self.value(left)?;
        let (right, known) = (|linker: &mut Self| linker.value(right), |_: &mut Self| Ok(left));
        let value =
            if is_and { self.either(left, right, known) } else { self.either(left, known, right) }?;
        let instruction = &mut self.kernel[value];
        if let (Op::Select, &[condition, then, otherwise]) =
            (&instruction.op, &*instruction.operands)
            && condition == left
            && left == if is_and { otherwise } else { then }
        {
            let math = if is_and { Math::BitAnd } else { Math::BitOr };
            (instruction.op, instruction.operands) = (Op::Math(math), vec![then, otherwise]);
        }
        Ok(value)
    }

    pub(super) fn branch(
        &mut self,
        condition: &'f Expr,
        then: &'f Expr,
        otherwise: Option<&'f Expr>,
    ) -> Linked {
        let mut conditions = conjuncts(condition);
        let binds = conditions.iter().any(|part| matches!(part, Expr::Matches { .. }));
        if otherwise.is_some() && !binds {
            conditions = vec![condition];
        }
        if otherwise.is_none() || conditions.len() == 1 {
            return self.guarded(&conditions, &mut |linker| linker.value(then), &|linker| {
                linker.value_or_unit(otherwise)
            });
        }
        let mut join = self.join();
        let path = self.apart(|linker| {
            let mut taken = |linker: &mut Self| {
                let value = linker.value(then)?;
                Err(linker.jump(&mut join, value))
            };
            linker.guarded(&conditions, &mut taken, &|linker| Ok(linker.unit()))?;
            linker.value_or_unit(otherwise)
        })?;
        self.close(join, path)
    }

    pub(super) fn choice(&mut self, value: &'f Expr, arms: &'f [Arm]) -> Linked {
        let value = self.value(value)?;
        let (last, others) = arms.split_last().ok_or(ILL_TYPED)?;
        let mut join = self.join();
        let path = self.apart(|linker| {
            for arm in others {
                linker.arm(arm, value, &mut join)?;
            }
            if last.guard.is_some() {
                // The arms before it cover every value, so this is never reached.
                return Err(Stop::Diverges);
            }
            linker.bind(&last.pattern, value)?;
            linker.value(&last.value)
        })?;
        self.close(join, path)
    }

    fn arm(&mut self, arm: &'f Arm, value: Value, join: &mut Join) -> Linked {
        let (matches, skip) =
            (self.test(&arm.pattern, value)?, |linker: &mut Self| Ok(linker.unit()));
        let matched = |linker: &mut Self| {
            linker.bind(&arm.pattern, value)?;
            let passes = linker.guard(arm, value)?;
            let taken = |linker: &mut Self| {
                let result = linker.value(&arm.value)?;
                Err(linker.jump(join, result))
            };
            linker.either(passes, taken, skip)
        };
        self.either(matches, matched, skip)
    }

    /// Rust tries a guard once for each alternative that matches, which shows if it has effects.
    fn guard(&mut self, arm: &'f Arm, value: Value) -> Linked {
        let Some(guard) = &arm.guard else { return Ok(self.truth(true)) };
        let (mut body, passes) = self.apart(|linker| linker.value(guard))?;
        let has_effects = self.kernel.any(&body, &|instruction| instruction.op.has_effect());
        let most_ways = arm.pattern.most_ways();
        let Some(passes) = passes.filter(|_| has_effects && most_ways > 1) else {
            self.body.extend(body);
            return passes.ok_or(Stop::Diverges);
        };
        let (most_ways, yes, no) = (self.size(most_ways as _), self.truth(true), self.truth(false));
        let mut join = self.join();
        let (then, _) = self.apart::<()>(|linker| Err(linker.jump(&mut join, yes)))?;
        body.push(Statement::If { condition: passes, then, otherwise: Body::new() });
        let path = self.apart(|linker| {
            linker.count_to(most_ways, Unroll::Unspecified, |linker, trip| {
                linker.body.extend(body);
                // The later alternatives are read only once the guard has failed.
                let (ways, one) =
                    (linker.tally(&arm.pattern, value, &Type::USIZE)?, linker.size(1));
                let tried = linker.math(Math::Add, &[trip, one]);
                let condition = linker.math(Math::Ge, &[tried, ways]);
                let (then, _) = linker.apart::<()>(|linker| Err(linker.jump(&mut join, no)))?;
                linker.body.push(Statement::If { condition, then, otherwise: Body::new() });
                Ok(())
            })?;
            Ok(no)
        })?;
        self.close(join, path)
    }
}

/// The operands of `a && b && c`.
fn conjuncts(mut condition: &Expr) -> Vec<&Expr> {
    let mut all = Vec::new();
    while let Expr::And { left, right } = condition {
        all.push(&**right);
        condition = left;
    }
    all.push(condition);
    all.reverse();
    all
}
