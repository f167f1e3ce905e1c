//! Numbers, ranges and conditions, and when the proof must forget them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Destination, Modeller};
use crate::order::ir::{self, Cond, FlagId, Op, Operator, VarId};
use crate::pipeline::syntax::form::Function;
use crate::pipeline::syntax::names::BindingId;
use crate::pipeline::tree::{
    Change, Chunk, ChunkPart, Comparison, Condition, Expr, Key, KeyPart, Number, NumberKind, Range,
    Spelling,
};

/// A longer chain of `&&`, `||` and `!` is a condition of which nothing is known.
const DEEPEST: usize = 32;
/// A kept expression with more nodes than this gets a variable, so that expressions that are built
/// from kept ones cannot double in size each time.
const LARGEST_KEPT: usize = 24;

pub const ZERO: ir::Expr = ir::Expr::Const(0);
pub const ONE: ir::Expr = ir::Expr::Const(1);

#[derive(Default)]
pub struct Values {
    variables: FxHashMap<Key, VarId>,
    constants: FxHashMap<usize, VarId>,
    /// Two to the power of a `usize`'s bits, which is too large to be a literal.
    modulus: Option<VarId>,
    /// The variables that keep their value for as long as they are in scope.
    fixed: FxHashSet<VarId>,
    /// The `bool` variables that stand for a condition.
    conditions: FxHashMap<BindingId, Cond>,
    pub ranges: FxHashMap<Chunk, Bounds>,
    /// The variables that have been given a value.
    pub defined: FxHashSet<BindingId>,
    /// How many flags there are besides those of the tree.
    extra_flags: u32,
}

/// The ends of a range.
#[derive(Clone)]
pub struct Bounds {
    pub start: ir::Expr,
    pub end: Option<ir::Expr>,
}

pub fn binary(operator: Operator, a: ir::Expr, b: ir::Expr) -> ir::Expr {
    match (operator, &a, &b) {
        (Operator::Add, &ZERO, _) => b,
        (Operator::Add | Operator::Sub, _, &ZERO) | (Operator::Mul, _, &ONE) => a,
        _ => ir::Expr::Binary(operator, Box::new(a), Box::new(b)),
    }
}

pub fn plus(a: ir::Expr, b: i64) -> ir::Expr {
    binary(Operator::Add, a, ir::Expr::Const(b))
}

pub fn div_ceil(a: ir::Expr, b: ir::Expr) -> ir::Expr {
    binary(Operator::Div, plus(binary(Operator::Add, a, b.clone()), -1), b)
}

pub fn not(condition: Cond) -> Cond {
    match condition {
        Cond::Const(value) => Cond::Const(!value),
        Cond::Not(inner) => *inner,
        Cond::Unknown => Cond::Unknown,
        other => Cond::Not(Box::new(other)),
    }
}

pub fn and(a: Cond, b: Cond) -> Cond {
    match (a, b) {
        (Cond::Const(true), other) | (other, Cond::Const(true)) => other,
        (Cond::Unknown, Cond::Unknown) => Cond::Unknown,
        (a, b) => Cond::And(Box::new(a), Box::new(b)),
    }
}

fn apply(function: Function, a: ir::Expr, b: ir::Expr) -> ir::Expr {
    let constant = ir::Expr::Const;
    match function {
        Function::Exact(operator) => binary(operator, a, b),
        Function::DivCeil => div_ceil(a, b),
        Function::SaturatingSub => binary(Operator::Max, binary(Operator::Sub, a, b), ZERO),
        Function::Mask(modulus) => binary(Operator::Rem, a, constant(modulus)),
        Function::Toggle => {
            let odd = binary(Operator::Rem, a.clone(), constant(2));
            binary(Operator::Sub, plus(a, 1), binary(Operator::Mul, constant(2), odd))
        }
    }
}

fn size(value: &ir::Expr) -> usize {
    if let ir::Expr::Binary(_, a, b) = value { 1 + size(a) + size(b) } else { 1 }
}

fn condition_size(condition: &Cond) -> usize {
    match condition {
        Cond::Not(inner) => 1 + condition_size(inner),
        Cond::And(a, b) | Cond::Or(a, b) => 1 + condition_size(a) + condition_size(b),
        _ => 0,
    }
}

impl Modeller<'_> {
    pub(super) fn new_variable(&mut self, is_natural: bool, is_fixed: bool) -> VarId {
        let id = VarId(self.model.program.natural.len() as u32);
        self.model.program.natural.push(is_natural);
        self.values.fixed.extend(is_fixed.then_some(id));
        id
    }

    /// A value of which nothing is known.
    pub(super) fn unknown(&mut self, is_natural: bool) -> ir::Expr {
        let id = self.new_variable(is_natural, true);
        self.push(Op::Let(id, None));
        ir::Expr::Var(id)
    }

    /// An expression for the value that `value` has now, whatever changes later.
    pub(super) fn snapshot(&mut self, value: ir::Expr) -> ir::Expr {
        if self.is_fixed(&value) && size(&value) <= LARGEST_KEPT {
            return value;
        }
        let id = self.new_variable(false, true);
        self.push(Op::Let(id, Some(value)));
        ir::Expr::Var(id)
    }

    fn is_fixed(&self, value: &ir::Expr) -> bool {
        match value {
            ir::Expr::Const(_) => true,
            ir::Expr::Var(id) => self.values.fixed.contains(id),
            ir::Expr::Len(_) => false,
            ir::Expr::Binary(_, a, b) => self.is_fixed(a) && self.is_fixed(b),
        }
    }

    fn is_fixed_key(&self, key: &Key) -> bool {
        key.path.is_empty() && !self.bindings[key.variable.0].changeable
    }

    pub(super) fn variable(&mut self, key: &Key) -> VarId {
        if let Some(known) = self.values.variables.get(key) {
            return *known;
        }
        let is_natural = match key.path.last() {
            None => {
                self.facts.numbers.get(&key.variable) == Some(&true)
                    || self.tree.tables.spelt.get(&key.variable) == Some(&Spelling::Unsigned)
            }
            Some(last) => !matches!(last, KeyPart::Field(_)),
        };
        let variable = self.new_variable(is_natural, self.is_fixed_key(key));
        self.values.variables.insert(key.clone(), variable);
        variable
    }

    /// Gives a variable a value, or one of which nothing is known.
    pub(super) fn set(&mut self, id: BindingId, value: Option<ir::Expr>) {
        self.values.defined.insert(id);
        self.forget(&Change::of(id), value);
    }

    /// Forgets all that is known of what `change` reaches, except that its variable takes `value`.
    pub(super) fn forget(&mut self, change: &Change, value: Option<ir::Expr>) {
        let (id, tables) = (change.key.variable, &self.tree.tables);
        if !self.facts.watched.contains(&id) {
            return;
        }
        let own = Key::of(id);
        if change.reaches(&own) {
            let variable = self.variable(&own);
            self.push(Op::Let(variable, value));
        }
        for key in tables
            .keys
            .range(own..)
            .take_while(|key| key.variable == id)
            .filter(|key| change.reaches(key))
        {
            let variable = self.variable(key);
            self.push(Op::Let(variable, None));
        }
        for (flag, reads) in (0..).zip(&tables.flags) {
            if reads.iter().any(|key| change.reaches(key)) {
                self.push(Op::Decide(FlagId(flag)));
            }
        }
    }

    pub(super) fn number(&mut self, number: &Number) -> ir::Expr {
        match &number.kind {
            NumberKind::Literal(value, _)
            | NumberKind::Guessed(value, _)
            | NumberKind::FixedLength(value, _) => ir::Expr::Const(*value),
            NumberKind::Constant(index, _) => {
                let known = self.values.constants.get(index).copied();
                let id = known
                    .unwrap_or_else(|| self.new_variable(self.tree.tables.constants[*index], true));
                self.values.constants.insert(*index, id);
                ir::Expr::Var(id)
            }
            NumberKind::Value(key, _) | NumberKind::ListLength(key, _) => {
                ir::Expr::Var(self.variable(key))
            }
            NumberKind::Length(place) => self.target(place, false).len(),
            NumberKind::ChunkPart(chunk, part, _) => {
                let Bounds { start, end } = self.kept(*chunk);
                let end = end.unwrap_or_else(|| self.unknown(true));
                match part {
                    ChunkPart::Start => start,
                    ChunkPart::End => end,
                    ChunkPart::Length => binary(Operator::Sub, end, start),
                }
            }
            NumberKind::Binary { function, operands, .. } => {
                let (a, b) = (self.number(&operands[0]), self.number(&operands[1]));
                apply(*function, a, b)
            }
            NumberKind::Cast { value, is_index } => {
                let value = self.number(value);
                if *is_index || self.is_natural(&value) { value } else { self.wrapped(value) }
            }
            NumberKind::Unknown(host, is_usize) => {
                self.host(host);
                self.unknown(*is_usize)
            }
        }
    }

    pub(super) fn fixed_number(&mut self, number: &Number) -> ir::Expr {
        let value = self.number(number);
        self.snapshot(value)
    }

    pub(super) fn is_natural(&self, value: &ir::Expr) -> bool {
        match value {
            ir::Expr::Const(value) => *value >= 0,
            ir::Expr::Var(id) => self.model.program.natural[id.0 as usize],
            ir::Expr::Len(_) => true,
            ir::Expr::Binary(operator, a, b) => {
                *operator != Operator::Sub && self.is_natural(a) && self.is_natural(b)
            }
        }
    }

    /// `value as usize`, where a negative value wraps round.
    fn wrapped(&mut self, value: ir::Expr) -> ir::Expr {
        let modulus = self.values.modulus.unwrap_or_else(|| self.new_variable(true, true));
        self.values.modulus = Some(modulus);
        let result = self.new_variable(true, true);
        let wrapped = binary(Operator::Add, value.clone(), ir::Expr::Var(modulus));
        self.branch(
            Cond::Less(value.clone(), ZERO),
            |this| _ = this.push(Op::Let(result, Some(wrapped))),
            |this| _ = this.push(Op::Let(result, Some(value))),
        );
        ir::Expr::Var(result)
    }

    fn kept(&mut self, chunk: Chunk) -> Bounds {
        // It is missing only where its declaration was refused.
        self.values.ranges.get(&chunk).cloned().unwrap_or_else(|| self.unknown_bounds())
    }

    fn unknown_bounds(&mut self) -> Bounds {
        Bounds { start: self.unknown(true), end: Some(self.unknown(true)) }
    }

    pub(super) fn bounds(&mut self, range: &Range) -> Bounds {
        match range {
            Range::Ends { start, end, is_closed, .. } => Bounds {
                start: start.as_ref().map_or(ZERO, |start| self.number(start)),
                end: end.as_ref().map(|end| plus(self.number(end), (*is_closed).into())),
            },
            Range::Kept(chunk, _) => self.kept(*chunk),
            Range::Fixed(id, _) => {
                let [start, end] = [KeyPart::RangeStart, KeyPart::RangeEnd]
                    .map(|end| self.variable(&Key::of(*id).then(end)));
                Bounds { start: ir::Expr::Var(start), end: Some(ir::Expr::Var(end)) }
            }
            Range::Unknown(host) => {
                self.host(host);
                self.unknown_bounds()
            }
        }
    }

    pub(super) fn define_range(&mut self, variable: BindingId, range: &Range) {
        let Bounds { start, end } = self.bounds(range);
        let bounds = Bounds { start: self.snapshot(start), end: end.map(|end| self.snapshot(end)) };
        self.values.ranges.insert(Chunk { variable, part: None }, bounds);
    }

    pub(super) fn split(&mut self, len: &Number, cuts: &[Number], parts: &[Option<Chunk>]) {
        let len = self.fixed_number(len);
        let mut ends: Vec<_> = cuts.iter().map(|cut| self.fixed_number(cut)).collect();
        ends.push(len);
        for ((start, end), part) in [ZERO].iter().chain(&ends).zip(&ends).zip(parts) {
            self.fail_if(Cond::Less(end.clone(), start.clone()));
            self.values.ranges.extend(
                part.map(|part| (part, Bounds { start: start.clone(), end: Some(end.clone()) })),
            );
        }
    }

    pub(super) fn define_number(&mut self, id: BindingId, value: &Expr) {
        let value = match value {
            Expr::Number(number) => self.number(number),
            structured => {
                let result = self.new_variable(self.facts.numbers.get(&id) == Some(&true), true);
                self.push(Op::Let(result, None));
                self.expr(structured, &Destination::Number(result));
                ir::Expr::Var(result)
            }
        };
        self.set(id, Some(value));
    }

    pub(super) fn define_flag(&mut self, id: BindingId, condition: &Condition) {
        let condition = self.condition(condition);
        if !self.bindings[id.0].changeable {
            self.set(id, None);
            if self.is_fixed_condition(&condition) {
                self.values.conditions.insert(id, condition);
            }
        } else if condition == Cond::Unknown {
            self.set(id, None);
        } else {
            self.branch(condition, |this| this.set(id, Some(ONE)), |this| this.set(id, Some(ZERO)));
        }
    }

    pub(super) fn condition(&mut self, condition: &Condition) -> Cond {
        let cond = match condition {
            Condition::Literal(value, _) => Cond::Const(*value),
            Condition::Parenthesised(inner) | Condition::Empty(_, inner) => self.condition(inner),
            Condition::Not(inner) => not(self.condition(inner)),
            Condition::And(sides) => {
                let first = self.condition(&sides[0]);
                let (first, second) = self.only_if(first, &sides[1]);
                and(first, second)
            }
            Condition::Or(sides) => {
                let fails = not(self.condition(&sides[0]));
                let (fails, second) = self.only_if(fails, &sides[1]);
                not(and(fails, not(second)))
            }
            Condition::Compare(comparison, sides) => {
                let (a, b) = (self.number(&sides[0]), self.number(&sides[1]));
                match comparison {
                    Comparison::Equal => Cond::Equal(a, b),
                    Comparison::NotEqual => not(Cond::Equal(a, b)),
                    Comparison::Less => Cond::Less(a, b),
                    Comparison::Greater => Cond::Less(b, a),
                    Comparison::AtMost => not(Cond::Less(b, a)),
                    Comparison::AtLeast => not(Cond::Less(a, b)),
                }
            }
            Condition::Variable(id, ..) if let Some(known) = self.values.conditions.get(id) => {
                known.clone()
            }
            Condition::Variable(id, ..) if self.bindings[id.0].changeable => {
                Cond::Equal(ir::Expr::Var(self.variable(&Key::of(*id))), ONE)
            }
            Condition::Repeated(flag, Comparison::NotEqual, _) => not(Cond::Flag(*flag)),
            Condition::Variable(_, _, flag)
            | Condition::Flag(flag, _)
            | Condition::Repeated(flag, ..) => Cond::Flag(*flag),
            // The host has waited for the event on just those paths where the answer is yes.
            Condition::Ready(event, _) => {
                let event = self.event(event);
                self.may_have_happened(event)
            }
            // `None` orders nothing, so where there is none, to wait for it would change nothing.
            Condition::Present(test) => {
                let event = self.unwrap_event(test);
                not(self.may_have_happened(event))
            }
            Condition::Let(_, _, value) | Condition::Unknown(value) => {
                self.expr(value, &Destination::Plain);
                Cond::Unknown
            }
        };
        if condition_size(&cond) > DEEPEST { Cond::Unknown } else { cond }
    }

    /// Evaluates `second` on just those paths where `first` holds. Gives both, and if that has any
    /// effect, `first` in a form that has the same answer when it is tested again.
    pub(super) fn only_if(&mut self, first: Cond, second: &Condition) -> (Cond, Cond) {
        let (site, mut value) = (self.site(), Cond::Unknown);
        let start = self.next_flag();
        let then = self.nested(|this| value = this.condition(second));
        let flags = (start.0..self.next_flag().0).map(FlagId);
        if then.is_empty() {
            return (first, value);
        }
        let cond = self.decided(first);
        // Where `second` is skipped, its new flags mean nothing. If they are false there, a true one
        // shows by itself that its event was waited for.
        let otherwise = self.nested(|this| {
            for flag in flags {
                this.push(Op::Decide(flag));
                this.fail_if(Cond::Flag(flag));
            }
        });
        self.put(site, Op::If { cond: cond.clone(), then, otherwise });
        (cond, value)
    }

    /// The same condition, with a flag for each part of which nothing is known.
    fn decided(&mut self, cond: Cond) -> Cond {
        match cond {
            Cond::Unknown => Cond::Flag(self.new_flag()),
            Cond::Not(inner) => not(self.decided(*inner)),
            Cond::And(a, b) => and(self.decided(*a), self.decided(*b)),
            Cond::Or(a, b) => Cond::Or(self.decided(*a).into(), self.decided(*b).into()),
            known => known,
        }
    }

    fn next_flag(&self) -> FlagId {
        FlagId(self.tree.tables.flags.len() as u32 + self.values.extra_flags)
    }

    fn new_flag(&mut self) -> FlagId {
        let flag = self.next_flag();
        self.values.extra_flags += 1;
        self.push(Op::Decide(flag));
        flag
    }

    /// A new condition. Where it holds, the host counts as having waited for an event.
    fn may_have_happened(&mut self, event: ir::Slot<ir::EventId>) -> Cond {
        let answer = self.new_flag();
        let seen = |this: &mut Self| {
            let site = this.push(Op::Sync(ir::Target::Event(event)));
            this.described(site).may_be_needless = true;
        };
        self.branch(Cond::Flag(answer), seen, |_| {});
        Cond::Flag(answer)
    }

    /// Whether a condition keeps its value for as long as its variables are in scope.
    fn is_fixed_condition(&self, condition: &Cond) -> bool {
        match condition {
            Cond::Const(_) => true,
            Cond::Unknown => false,
            Cond::Flag(flag) => {
                let reads = self.tree.tables.flags.get(flag.0 as usize);
                reads.is_none_or(|reads| reads.iter().all(|key| self.is_fixed_key(key)))
            }
            Cond::Less(a, b) | Cond::Equal(a, b) => self.is_fixed(a) && self.is_fixed(b),
            Cond::Not(inner) => self.is_fixed_condition(inner),
            Cond::And(a, b) | Cond::Or(a, b) => {
                self.is_fixed_condition(a) && self.is_fixed_condition(b)
            }
        }
    }
}
