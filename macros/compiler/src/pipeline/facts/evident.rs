//! Host code whose spelling shows that it computes only with numbers.
//!
//! A body with `run` may well need the host, so it is not refused for its arithmetic. Outside
//! `#[graph]` it stays on the device only if rustc is sure to confirm that arithmetic. Soundness does
//! not rest on this, since rustc is still asked.

use syn::visit::{self, Visit};
use syn::{Expr, Lit, UnOp};

use super::Facts;
use super::collect::Notes;
use super::effort::{host_parts, is_grid, source_parts};
use super::inert::number_class;
use crate::pipeline::syntax::form::{Term, Verb, any_part, call_of, is_assignment};
use crate::pipeline::syntax::names::{bare, variable};
use crate::pipeline::syntax::source::Source;

/// Finds the variables that a `let` gives such a value, in the order of their declarations.
pub fn find(facts: &mut Facts, notes: &Notes) {
    let mut locals = Vec::from_iter(facts.computed.union(&facts.results).copied());
    locals.sort_unstable();
    for id in locals {
        if notes.values.get(&id).into_iter().flatten().any(|value| is_evident(facts, value)) {
            facts.evident.insert(id);
        }
    }
}

/// Whether a test's body has a `run`, and host code that might be of a user's types.
pub fn is_doubtful(facts: &Facts, test: &Expr) -> bool {
    any_part(test, |part| facts.command(part).is_some_and(|it| it.verb == Verb::Run)) && {
        let mut search = Search { facts, is_evident: true };
        search.visit_expr(test);
        !search.is_evident
    }
}

fn is_evident(facts: &Facts, expr: &Expr) -> bool {
    let evident = |part: &Expr| is_evident(facts, part);
    if let Some(id) = variable(expr) {
        return facts.seems_number(expr)
            || facts.numbers.contains_key(&id)
            || facts.evident.contains(&id);
    }
    match bare(expr) {
        _ if matches!(Term::of(expr), Term::Length(path, _) if facts.has_free_len(&path)) => true,
        Expr::Lit(it) => matches!(it.lit, Lit::Int(_) | Lit::Float(_) | Lit::Bool(_)),
        Expr::Cast(it) => evident(&it.expr),
        Expr::Unary(it) => !matches!(it.op, UnOp::Deref(_)) && evident(&it.expr),
        Expr::Binary(it) => evident(&it.left) && evident(&it.right),
        Expr::Range(it) => it.start.iter().chain(&it.end).all(|end| evident(end)),
        Expr::Call(call) => is_grid(expr) && call.args.iter().all(evident),
        Expr::MethodCall(call) => {
            (is_grid(expr) || number_class(&call.method.to_string()).is_some())
                && evident(&call.receiver)
                && call.args.iter().all(evident)
        }
        _ => false,
    }
}

struct Search<'a> {
    facts: &'a Facts,
    is_evident: bool,
}

impl Search<'_> {
    fn parts(&mut self, parts: Vec<&Expr>) {
        // A constant that is only passed on has no operator to call.
        let is_constant = |it: &Expr| matches!(bare(it), Expr::Path(_)) && variable(it).is_none();
        self.is_evident &= parts.iter().all(|it| is_constant(it) || is_evident(self.facts, it));
    }
}

impl Visit<'_> for Search<'_> {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_expr(&mut self, expr: &Expr) {
        match bare(expr) {
            Expr::ForLoop(it) => {
                self.parts(source_parts(&Source::of(&it.expr, None)));
                self.visit_block(&it.body);
            }
            Expr::Block(_) | Expr::If(_) | Expr::While(_) | Expr::Loop(_) | Expr::Match(_) => {
                visit::visit_expr(self, bare(expr));
            }
            Expr::Assign(_) | Expr::Break(_) | Expr::Continue(_) => {
                visit::visit_expr(self, bare(expr));
            }
            Expr::Binary(it) if is_assignment(it.op) => visit::visit_expr_binary(self, it),
            Expr::Unary(it) if self.facts.command(&it.expr).is_some() => self.visit_expr(&it.expr),
            _ if call_of(expr, "swap", 2).is_some() => {}
            _ => self.parts(host_parts(self.facts, expr)),
        }
    }
}
