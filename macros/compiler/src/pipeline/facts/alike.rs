//! Counted loops whose trips all queue the same steps, so that the run time may repeat one.
//!
//! A trip must have no effect on the host. Where that depends on a type, rustc is asked, and the
//! answer no only means that every trip is recorded.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, ExprForLoop, Pat, Stmt, UnOp};

use super::Facts;
use super::effort::host_parts;
use super::segment::calls_variable;
use crate::pipeline::syntax::form::{Function, Term, Verb, counted_by, is_assignment, whole};
use crate::pipeline::syntax::names::{bare, mentions, variable};
use crate::pipeline::syntax::path::Path;

/// If the trips may be alike, the `bool`s that say whether they are.
pub fn conditions(facts: &Facts, repeat: &ExprForLoop) -> Option<Vec<TokenStream>> {
    let is_counted =
        matches!(bare(&repeat.expr), Expr::Range(it) if it.start.is_some() && it.end.is_some());
    let is_unused = matches!(*repeat.pat, Pat::Wild(_))
        || whole(&repeat.pat).is_some_and(|id| !mentions(&repeat.body).contains(&id));
    let mut search = Search { facts, conditions: Vec::new() };
    let is_alike = is_counted && is_unused && repeat.body.stmts.iter().all(|it| search.stmt(it));
    is_alike.then_some(search.conditions)
}

/// Whether an expression is a length, or comes from one by the methods of `usize`.
fn is_count(expr: &Expr) -> bool {
    let Expr::MethodCall(call) = bare(expr) else { return false };
    let keeps_type = ["clamp", "div_ceil", "max", "min", "saturating_sub"];
    matches!(Term::of(expr), Term::Length(..))
        || keeps_type.iter().any(|it| call.method == it) && is_count(&call.receiver)
}

/// Looks for an effect on the host, and gathers the questions for rustc.
pub(super) struct Search<'a> {
    pub facts: &'a Facts,
    pub conditions: Vec<TokenStream>,
}

impl Search<'_> {
    fn stmt(&mut self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Local(local) => {
                let value = local.init.as_ref().filter(|_| whole(&local.pat).is_some());
                value.is_some_and(|it| it.diverge.is_none() && self.record(&it.expr))
            }
            Stmt::Expr(Expr::Assign(it), _) => self.record(&it.right) && self.parts(&it.left),
            Stmt::Expr(expr, _) => self.command(expr),
            Stmt::Item(_) | Stmt::Macro(_) => false,
        }
    }

    fn record(&mut self, expr: &Expr) -> bool {
        self.facts.command(expr).is_some_and(|it| it.verb == Verb::Record) && self.parts(expr)
    }

    fn command(&mut self, expr: &Expr) -> bool {
        let Some(command) = self.facts.command(expr) else { return false };
        let is_plain = match command.verb {
            Verb::Copy | Verb::Copy2d | Verb::Fill | Verb::Wait => true,
            Verb::Launch => {
                !calls_variable(command)
                    && command
                        .call
                        .args
                        .get(1)
                        .is_some_and(|grid| counted_by(grid).is_none() || self.grid(grid))
            }
            _ => false,
        };
        is_plain && self.facts.is_traced(expr) && self.parts(expr)
    }

    pub fn parts(&mut self, expr: &Expr) -> bool {
        host_parts(self.facts, expr).into_iter().all(|part| self.value(part))
    }

    fn ask(&mut self, question: &TokenStream, of: &impl quote::ToTokens) -> bool {
        self.conditions.push(quote!(__rt::ask!(#question, #of)));
        true
    }

    /// Whether an expression has no effect, and so has one value on every trip.
    fn value(&mut self, expr: &Expr) -> bool {
        match (bare(expr), Term::of(expr)) {
            (_, Term::Length(path, list)) => self.facts.has_free_len(&path) && self.parts_of(list),
            // Other numbers lack these methods, so a user's trait may supply them.
            (_, Term::Binary(Function::DivCeil | Function::SaturatingSub, a, b)) => {
                self.operands([a, b]) && self.ask(&quote!(is_unsigned), &quote!((#a,)))
            }
            (_, Term::Binary(_, a, b)) => self.operands([a, b]),
            _ if Path::of(expr).is_some_and(|path| self.facts.touches(&path)) => false,
            (Expr::Lit(_), _) => true,
            (Expr::Path(_), _) => {
                variable(expr).is_none_or(|id| !self.facts.handles.contains_key(&id))
            }
            (Expr::Field(_) | Expr::Index(_), _) => self.place(expr),
            (Expr::Cast(it), _) => self.value(&it.expr),
            (Expr::Unary(it), _) if !matches!(it.op, UnOp::Deref(_)) => self.operands([&*it.expr]),
            (Expr::Binary(it), _) if !is_assignment(it.op) => {
                self.operands([&*it.left, &*it.right])
            }
            (Expr::Range(it), _) => it.start.iter().chain(&it.end).all(|end| self.value(end)),
            (Expr::Tuple(it), _) => it.elems.iter().all(|part| self.value(part)),
            (Expr::MethodCall(call), _) if is_count(expr) => {
                self.value(&call.receiver) && call.args.iter().all(|it| self.operands([it]))
            }
            (Expr::Call(_) | Expr::MethodCall(_), _) => self.grid(expr),
            _ => false,
        }
    }

    /// The indices on the way to a buffer.
    fn parts_of(&mut self, buffer: &Expr) -> bool {
        Path::of(buffer).is_some_and(|path| path.indices().all(|index| self.value(index)))
    }

    /// An operator of scalars gives a scalar, so only the innermost operands are asked about.
    pub fn operands<const N: usize>(&mut self, operands: [&Expr; N]) -> bool {
        operands.into_iter().all(|it| {
            let is_inner =
                matches!(bare(it), Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Cast(_));
            self.value(it)
                && (!is_inner || self.ask(&quote!(is_scalar), &quote!((#it))))
                && !matches!(bare(it), Expr::Call(_) | Expr::Range(_) | Expr::Tuple(_))
        })
    }

    fn place(&mut self, place: &Expr) -> bool {
        match bare(place) {
            Expr::Path(_) => true,
            Expr::Field(it) => {
                self.place(&it.base) && self.ask(&quote!(wrapper.has_fields), &it.base)
            }
            Expr::Index(it) => {
                self.place(&it.expr)
                    && self.operands([&*it.index])
                    && self.ask(&quote!(sliced.is_list), &it.expr)
            }
            _ => false,
        }
    }

    /// `Grid::blocks(n).block(size)` and the like. A type's own functions come before any trait's.
    fn grid(&mut self, expr: &Expr) -> bool {
        let (is_grid, arguments) = match bare(expr) {
            Expr::MethodCall(call) => (
                {
                    let names = ["block", "shared", "times", "at_most"];
                    let known = if counted_by(expr).is_some() { &names[..] } else { &names[..2] };
                    known.iter().any(|it| call.method == it) && self.grid(&call.receiver)
                },
                &call.args,
            ),
            Expr::Call(call) if let Expr::Path(function) = bare(&call.func) => {
                let names: Vec<_> = function.path.segments.iter().map(|it| &it.ident).collect();
                let [owner, name] = names[..] else { return false };
                let is_known = owner == "Grid"
                    && ["new", "blocks", "covering", "counted_by"].iter().any(|it| name == it);
                let owner = quote!(::core::marker::PhantomData::<#owner>);
                (is_known && self.ask(&quote!(is_grid), &owner), &call.args)
            }
            _ => return false,
        };
        // Those of a counted grid are among its step's own parts.
        is_grid && (counted_by(expr).is_some() || arguments.iter().all(|it| self.value(it)))
    }
}
