//! What branches test.

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, UnOp};

use super::place::typed;
use super::{Builder, Trust};
use crate::order::ir::FlagId;
use crate::pipeline::facts::comparison_text;
use crate::pipeline::syntax::form::{Term, Verb, boolean, literal, method_of};
use crate::pipeline::syntax::names::{bare, variable};
use crate::pipeline::syntax::path::{Mark, Path};
use crate::pipeline::tree::{self, Comparison, Condition, Key, NumberType, Operand, Presence};

fn comparison(op: BinOp) -> Option<Comparison> {
    Some(match op {
        BinOp::Eq(_) => Comparison::Equal,
        BinOp::Ne(_) => Comparison::NotEqual,
        BinOp::Lt(_) => Comparison::Less,
        BinOp::Le(_) => Comparison::AtMost,
        BinOp::Gt(_) => Comparison::Greater,
        BinOp::Ge(_) => Comparison::AtLeast,
        _ => return None,
    })
}

impl Builder<'_> {
    /// Builds a `bool`. The caller declares the variables of its `let` patterns.
    pub(super) fn condition(&mut self, expr: &Expr) -> Condition {
        self.followed_condition(expr)
            .unwrap_or_else(|| Condition::Unknown(tree::Expr::Host(self.host(expr))))
    }

    fn followed_condition(&mut self, expr: &Expr) -> Option<Condition> {
        Some(match expr {
            Expr::Paren(syn::ExprParen { expr: inner, .. })
            | Expr::Group(syn::ExprGroup { expr: inner, .. }) => {
                Condition::Parenthesised(Box::new(self.followed_condition(inner)?))
            }
            // A user's type can give `!` any meaning, so it must be of something known.
            Expr::Unary(unary) if matches!(unary.op, UnOp::Not(_)) => {
                Condition::Not(Box::new(self.followed_condition(&unary.expr)?))
            }
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => {
                let sides = Box::new([self.condition(&binary.left), self.condition(&binary.right)]);
                if matches!(binary.op, BinOp::And(_)) {
                    Condition::And(sides)
                } else {
                    Condition::Or(sides)
                }
            }
            Expr::Binary(binary) => {
                self.integer_comparison(binary).or_else(|| self.repeated_comparison(binary))?
            }
            Expr::Let(test)
                if let Some((variable, place, is_taken)) = self.facts.present_event(test) =>
            {
                let (keyword, pattern) = (test.let_token, &test.pat);
                let (is_marked, place) = (Mark::of(place).is_some(), self.handle(place)?);
                // A variable that is no event of its own is a reference, such as a loop's item.
                let is_reference =
                    !place.is_own_event && place.derefs == 0 && place.indices.is_empty();
                let is_borrowed = is_marked || is_reference;
                self.known.live.insert(variable);
                let head = quote::quote!(#keyword #pattern);
                Condition::Present(Box::new(Presence {
                    head,
                    variable,
                    place,
                    is_borrowed,
                    is_taken,
                }))
            }
            Expr::Let(test) => Condition::Let(
                test.let_token.span,
                test.pat.to_token_stream(),
                self.scrutinee(&test.expr, &[&test.pat]),
            ),
            _ => self.simple_condition(expr)?,
        })
    }

    fn simple_condition(&mut self, expr: &Expr) -> Option<Condition> {
        if let Some(value) = boolean(expr) {
            return Some(Condition::Literal(value, expr.span()));
        }
        if let Some(command) = self
            .facts
            .command(expr)
            .filter(|it| it.verb == Verb::IsReady && it.call.args.is_empty())
        {
            return Some(Condition::Ready(
                self.events(&command.call.receiver),
                command.call.method.span(),
            ));
        }
        if let Some(call) = method_of(expr, "is_empty", 0) {
            let mut length = call.clone();
            length.method = syn::Ident::new("len", call.method.span());
            let length = Expr::MethodCall(length);
            if !self.is_known(&length) {
                return None;
            }
            let sides = [self.number(&length, true), self.number(&syn::parse_quote!(0), true)];
            let test = Box::new(Condition::Compare(Comparison::Equal, Box::new(sides)));
            // A range is a slice, whose own method comes first.
            let list = Path::of(&call.receiver)
                .filter(|it| !it.indices().any(|index| self.facts.is_range(index)));
            return Some(match list {
                Some(list) => Condition::Empty(typed(&list, expr), test),
                None => Condition::Parenthesised(test),
            });
        }
        let (operand, reads) = self.operand(expr)?;
        let flag = self.flag(bare(expr).to_token_stream().to_string(), &[&operand], reads);
        match (variable(expr), operand) {
            (Some(id), Operand::Value(path)) => {
                self.facts.flags.contains(&id).then_some(Condition::Variable(id, path.name, flag))
            }
            (_, operand) => Some(Condition::Flag(flag, operand)),
        }
    }

    pub(super) fn integer_comparison(&mut self, binary: &ExprBinary) -> Option<Condition> {
        let (sides, op) = ([&*binary.left, &*binary.right], comparison(binary.op)?);
        // It could be of any type, and to compare with an unknown number would tell nothing.
        if sides.iter().any(|side| matches!(Term::of(side), Term::Opaque) && !self.is_known(side)) {
            return None;
        }
        let known = self.facts.number_type(sides[0]).max(self.facts.number_type(sides[1]));
        let has_literal = sides.iter().any(|side| literal(side).is_some());
        if known.is_none() && !(has_literal && sides.iter().all(|side| self.is_known(side))) {
            return None;
        }
        let is_usize = known == Some(true);
        let numbers = sides.map(|side| {
            let mut number = self.number(side, is_usize);
            if literal(side).is_none() {
                number.confirm = if is_usize {
                    Some(NumberType::Usize)
                } else {
                    number.confirm.or(Some(NumberType::Integer))
                };
            }
            number
        });
        Some(Condition::Compare(op, Box::new(numbers)))
    }

    /// A comparison of unknown types. Floats are not ordered like integers, so all that the proof
    /// takes from it is that the same test of the same values gives the same answer.
    fn repeated_comparison(&mut self, binary: &ExprBinary) -> Option<Condition> {
        let (op, text) = (comparison(binary.op)?, comparison_text(binary));
        if !self.facts.repeated.contains(&text) || !self.trusts(Trust::Types) {
            return None;
        }
        let ((left, first), (right, second)) =
            (self.operand(&binary.left)?, self.operand(&binary.right)?);
        let flag = self.flag(text, &[&left, &right], [first, second].concat());
        Some(Condition::Repeated(flag, op, Box::new([left, right])))
    }

    /// A literal, a constant, a variable or a field, with what it reads.
    fn operand(&mut self, expr: &Expr) -> Option<(Operand, Vec<Key>)> {
        let key = match Term::of(expr) {
            _ if matches!(bare(expr), Expr::Lit(_)) => {
                return Some((Operand::Literal(expr.to_token_stream()), Vec::new()));
            }
            Term::Constant(path) => {
                return Some((Operand::Constant(path.to_token_stream()), Vec::new()));
            }
            Term::Variable(id) => {
                Some(Key::of(id)).filter(|key| self.is_steady(key) && !self.holds_buffers(id))?
            }
            Term::Field(_) => self.trusted_key(expr)?,
            _ => return None,
        };
        Some((Operand::Value(typed(&Path::of(expr)?, expr)), vec![key]))
    }

    /// The flag for a condition that depends only on `reads`.
    fn flag(&mut self, text: String, operands: &[&Operand], reads: Vec<Key>) -> FlagId {
        let has_constant = operands.iter().any(|it| matches!(it, Operand::Constant(_)));
        let scope = if has_constant { self.here.scope.macros } else { 0 };
        *self.known.flags.entry((text, scope)).or_insert_with(|| {
            self.tables.flags.push(reads);
            FlagId(self.tables.flags.len() as u32 - 1)
        })
    }
}
