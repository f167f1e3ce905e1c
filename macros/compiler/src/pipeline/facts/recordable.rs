//! Code that runs while a body with `run` is being recorded: the body itself, and its callees.
//!
//! That one run stands for any number of trips, or for none, so it must have no
//! [effect](super::effects) on the host. Before each statement that may have one, the code gives up
//! if it is being recorded. The host then takes over, and runs the body afresh on each trip.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, Pat, Stmt};

use super::Facts;
use super::effects::{Panics, Search, is_passable};
use super::effort::source_parts;
use crate::pipeline::syntax::form::{Verb, call_of, is_assignment, pairs, untyped, whole};
use crate::pipeline::syntax::names::{bare, variable};
use crate::pipeline::syntax::path::{Mark, Path, unmarked};
use crate::pipeline::syntax::source::{Kind, Source};

/// If a statement may have no effect, the `bool`s that say whether it has none. The statements of a
/// branch or a loop that `is_followed` are asked about one by one, and not here.
pub fn conditions(facts: &Facts, stmt: &Stmt, is_followed: bool) -> Option<Vec<TokenStream>> {
    let mut search = Search::new(facts, Panics::Forbidden);
    let is_inert = match stmt {
        Stmt::Local(local) => local.init.as_ref().is_some_and(|init| {
            local.attrs.is_empty()
                && init.diverge.is_none()
                && search.definition(&local.pat, &init.expr)
        }),
        Stmt::Expr(expr, _) => search.statement(bare(expr), is_followed),
        Stmt::Item(_) | Stmt::Macro(_) => false,
    };
    is_inert.then_some(search.conditions)
}

/// Whether a command leaves the host nothing to do. `run` asks its own callee.
fn can_be_recorded(verb: Verb) -> bool {
    !matches!(
        verb,
        Verb::Sync
            | Verb::IsReady
            | Verb::Pending
            | Verb::WaitPending
            | Verb::Timestamp
            | Verb::Pinned
    )
}

impl Search<'_> {
    fn statement(&mut self, expr: &Expr, is_followed: bool) -> bool {
        match expr {
            Expr::If(it) => is_followed && self.test(&it.cond),
            Expr::While(it) => is_followed && self.test(&it.cond),
            Expr::Block(_) | Expr::Loop(_) => is_followed,
            Expr::Match(it) => {
                let has_guard = it.arms.iter().any(|arm| matches!(arm.pat, Pat::Guard(_)));
                is_followed && !has_guard && self.matched(&it.expr)
            }
            Expr::ForLoop(it) => is_followed && self.source(&Source::of(&it.expr, None)),
            Expr::Break(it) => it.expr.is_none(),
            Expr::Continue(_) => true,
            Expr::Tuple(unit) => unit.elems.is_empty(),
            Expr::Return(it) => it.expr.as_ref().is_some_and(|value| self.success(value)),
            Expr::Assign(it) if self.facts.handle(&it.left).is_some() => {
                self.step(&it.right) && self.parts(&it.left)
            }
            // The old value is dropped, and is of the same type as the new.
            Expr::Assign(it) => variable(&it.left).is_some() && self.kept(&it.right),
            Expr::Binary(it) if is_assignment(it.op) => {
                variable(&it.left).is_some() && self.update(it)
            }
            _ if let Some(swap) = call_of(expr, "swap", 2) => {
                swap.args.iter().all(|it| self.own_buffer(it))
            }
            _ if call_of(expr, "Ok", 1).is_some() => self.success(expr),
            _ => self.step(expr),
        }
    }

    /// An operand of `swap` that is a local variable, and a `Device` and no pointer to one.
    fn own_buffer(&mut self, operand: &Expr) -> bool {
        let Some(Mark { place, mutable: true }) = Mark::of(operand) else { return false };
        self.conditions.push(quote!(__rt::inspect!(is_whole, #place)));
        variable(place).is_some_and(|id| !self.facts.parameters.contains_key(&id))
    }

    fn definition(&mut self, pattern: &Pat, value: &Expr) -> bool {
        // A type on the pattern could make a user's `Deref` run.
        let may_coerce = untyped(pattern).1;
        if let Some(pairs) = pairs(pattern, value).filter(|_| !may_coerce) {
            return pairs.into_iter().all(|(pattern, value)| self.definition(pattern, value));
        }
        match Mark::of(value) {
            _ if self.facts.gpu(value).is_some() => !may_coerce,
            Some(mark) => !may_coerce && self.place(mark.place),
            None if whole(pattern).is_some() => self.kept(value),
            None => !may_coerce && self.matched(value),
        }
    }

    /// A value that goes into a variable or a result, and so may be dropped.
    fn kept(&mut self, value: &Expr) -> bool {
        match bare(value) {
            Expr::Tuple(it) => it.elems.iter().all(|part| self.kept(part)),
            Expr::Array(it) => it.elems.iter().all(|part| self.kept(part)),
            Expr::Repeat(it) => self.kept(&it.expr),
            Expr::If(_) => self.value(value),
            _ if self.facts.command(value).is_some() => self.step(value),
            _ => {
                self.conditions.push(is_passable(value));
                // To move a buffer reads none of it.
                if variable(value).is_some() { self.place(value) } else { self.value(value) }
            }
        }
    }

    fn source(&mut self, source: &Source) -> bool {
        let has_plain_lists = source.parts().into_iter().all(|part| match part.kind {
            Kind::List { list, .. } => self.facts.handle(list).is_some() || self.place(list),
            _ => true,
        });
        has_plain_lists && source_parts(source).into_iter().all(|part| self.value(part))
    }

    fn test(&mut self, condition: &Expr) -> bool {
        match bare(condition) {
            Expr::Let(it) => self.matched(&it.expr),
            Expr::Unary(it) if self.facts.command(&it.expr).is_some() => self.step(&it.expr),
            _ if self.facts.command(condition).is_some() => self.step(condition),
            _ => self.value(condition),
        }
    }

    /// What a pattern is matched against. Patterns themselves run no code.
    fn matched(&mut self, value: &Expr) -> bool {
        let place = unmarked(value);
        let Some(path) = Path::of(place) else { return self.kept(value) };
        let (root, shape) = self.facts.shape(&path);
        let may_read_buffer =
            self.facts.is_within_buffer(&path) || self.facts.is_buffer(root, &shape);
        !may_read_buffer && self.place(place)
    }

    /// `Ok(value)`, where `Ok` is no function of the user's.
    fn success(&mut self, expr: &Expr) -> bool {
        let Some(call) = call_of(expr, "Ok", 1) else { return false };
        let written = &call.func;
        self.conditions
            .push(quote!(__rt::is_variant!(#written, ::core::result::Result::<(), ()>::Ok)));
        self.kept(&call.args[0])
    }

    fn step(&mut self, expr: &Expr) -> bool {
        self.command(expr, can_be_recorded)
    }
}
