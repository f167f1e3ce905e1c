//! Lists the expressions and conditions that a statement evaluates.

use super::indices;
use crate::order::ir::{Access, Cond, Expr, Op, Place, Slot, Target};

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// An index into a ring of so many streams or events.
    Slot(&'a Expr, usize),
    /// An index or bound in a place.
    Index(&'a Expr),
    Value(&'a Expr),
    Test(&'a Cond),
}

impl<'a> Operand<'a> {
    /// Visits each condition and expression inside, as a `Test` or a `Value`.
    pub fn each_part(self, visit: &mut dyn FnMut(Operand<'a>)) {
        match self {
            Self::Slot(expr, _) | Self::Index(expr) | Self::Value(expr) => {
                visit(Self::Value(expr));
                match expr {
                    Expr::Const(_) | Expr::Var(_) => {}
                    Expr::Len(place) => {
                        indices(place).for_each(|e| Self::Value(e).each_part(visit))
                    }
                    Expr::Binary(_, a, b) => {
                        [a, b].iter().for_each(|e| Self::Value(e).each_part(visit))
                    }
                }
            }
            Self::Test(cond) => {
                visit(self);
                match cond {
                    Cond::Const(_) | Cond::Unknown | Cond::Flag(_) => {}
                    Cond::Less(a, b) | Cond::Equal(a, b) => {
                        [a, b].iter().for_each(|expr| Self::Value(expr).each_part(visit));
                    }
                    Cond::Not(inner) => Self::Test(inner).each_part(visit),
                    Cond::And(a, b) | Cond::Or(a, b) => {
                        [a, b].iter().for_each(|inner| Self::Test(inner).each_part(visit));
                    }
                }
            }
        }
    }
}

/// Visits a statement's own operands, not those of the statements inside it.
pub fn operands<'a>(op: &'a Op, visit: &mut dyn FnMut(Operand<'a>)) {
    let mut visitor = Visitor(visit);
    match op {
        Op::Step { stream, accesses } | Op::Run { stream, accesses } => {
            visitor.slot(stream).accesses(accesses);
        }
        Op::Host(accesses) => visitor.accesses(accesses),
        Op::Record { event, stream } | Op::Wait { stream, event } => {
            visitor.slot(stream).slot(event);
        }
        Op::Assign(pairs) => {
            for slot in pairs.iter().flat_map(|(to, from)| from.iter().chain([to])) {
                visitor.slot(slot);
            }
        }
        Op::Store { indices, lens, .. } => {
            let lens = lens.iter().map(Operand::Value);
            indices.iter().map(Operand::Index).chain(lens).for_each(visitor.0)
        }
        Op::Load { indices, .. } => indices.iter().map(Operand::Index).for_each(visitor.0),
        Op::Sync(Target::Stream(stream)) => _ = visitor.slot(stream),
        Op::Sync(Target::Event(event)) => _ = visitor.slot(event),
        Op::Declare { place, len, .. } => {
            visitor.place(place);
            len.iter().map(Operand::Value).for_each(visitor.0);
        }
        Op::Release(access) => visitor.place(&access.place),
        Op::Swap(a, b) | Op::AssumeDisjoint(a, b) => [a, b].iter().for_each(|p| visitor.place(p)),
        Op::Let(_, value) => value.iter().map(Operand::Value).for_each(visitor.0),
        Op::If { cond, .. } | Op::Loop { guard: cond, .. } => visitor.0(Operand::Test(cond)),
        Op::HandOver { stream, access } => visitor.slot(stream).place(&access.place),
        Op::Return { written } => visitor.accesses(written),
        Op::Sync(Target::All) | Op::Open(_) | Op::Close(_) | Op::Decide(_) => {}
        Op::Block { .. } | Op::Break(_) | Op::Continue(_) | Op::Fail => {}
    }
}

struct Visitor<'a, 'v>(&'v mut dyn FnMut(Operand<'a>));

impl<'a> Visitor<'a, '_> {
    fn slot<T>(&mut self, slot: &'a Slot<T>) -> &mut Self {
        self.0(Operand::Slot(&slot.index, slot.ring.len()));
        slot.member.iter().map(Operand::Index).for_each(&mut self.0);
        self
    }

    fn place(&mut self, place: &'a Place) {
        indices(place).map(Operand::Index).for_each(&mut self.0);
    }

    fn accesses(&mut self, accesses: &'a [Access]) {
        accesses.iter().for_each(|access| self.place(&access.place));
    }
}
