//! `streams.iter().for_each(|s| s.sync())` is a `for` loop, which the proof can follow.

use quote::{ToTokens, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Pat};

use super::facts::Facts;
use super::syntax::form::{any_part, has_macro, method_of};
use super::syntax::names::{bare, hide};
use super::syntax::source::{Kind, Source};

/// Returns whether it has changed anything.
pub fn spell_as_loops(body: &mut Block, facts: &Facts) -> bool {
    let mut search = Search { facts, has_found: false };
    if facts.has_closures {
        search.visit_block_mut(body);
    }
    search.has_found
}

/// The parameter and the body of a closure, if they mean the same in a `for` loop.
pub fn as_loop_body(closure: &Expr) -> Option<(&Pat, &Expr)> {
    let Expr::Closure(closure) = bare(closure) else { return None };
    let (pattern, body) = (closure.inputs.first()?, &*closure.body);
    let leaves = |part: &Expr| matches!(part, Expr::Return(_) | Expr::Try(_));
    let is_plain = closure.inputs.len() == 1
        && closure.capture.is_none()
        && closure.asyncness.is_none()
        && !matches!(pattern, Pat::Type(_))
        && !has_macro(body)
        && !any_part(body, leaves);
    is_plain.then_some((pattern, body))
}

/// No user's type can hold a stream or an event, so an iterator over them is a standard one.
fn iterates_over_handles(facts: &Facts, items: &Expr) -> bool {
    let is_ours = |part: &&Source| matches!(part.kind, Kind::List { list, .. } if facts.handle(list).is_some());
    // A list itself could have an iterator's method only from a user's trait.
    matches!(bare(items), Expr::MethodCall(_))
        && Source::of(items, None).parts().iter().any(is_ours)
}

/// Whether an iterator's methods are surely those of `Iterator`.
pub fn is_standard_iterator(facts: &Facts, items: &Expr) -> bool {
    matches!(Source::of(items, None).kind, Kind::Range(_)) || iterates_over_handles(facts, items)
}

struct Search<'a> {
    facts: &'a Facts,
    has_found: bool,
}

impl Search<'_> {
    fn as_loop(&self, expr: &Expr) -> Option<Expr> {
        let call = method_of(expr, "for_each", 1).filter(|it| it.attrs.is_empty())?;
        let (items, (pattern, body)) = (&call.receiver, as_loop_body(&call.args[0])?);
        if !iterates_over_handles(self.facts, items) {
            return None;
        }
        let span = hide(call.method.span());
        let body = match body {
            Expr::Block(it) if it.label.is_none() && it.attrs.is_empty() => it.to_token_stream(),
            _ => quote_spanned!(span=> { #body; }),
        };
        // A closure takes some patterns that a loop does not.
        syn::parse2(quote_spanned!(span=> for #pattern in (#items) #body)).ok()
    }
}

impl VisitMut for Search<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_stmt_mut(&mut self, stmt: &mut syn::Stmt) {
        if let syn::Stmt::Expr(expr, _) = stmt
            && let Some(repeat) = self.as_loop(expr)
        {
            (*expr, self.has_found) = (repeat, true);
        }
        visit_mut::visit_stmt_mut(self, stmt);
    }
}
