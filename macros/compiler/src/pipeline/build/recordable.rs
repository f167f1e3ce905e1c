//! What may run while a body with `run` is being recorded.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::Expr;

use super::{Builder, Want};
use crate::pipeline::facts::recordable;
use crate::pipeline::report::Code;
use crate::pipeline::syntax::attributes::Attributes;
use crate::pipeline::syntax::form::call_of;
use crate::pipeline::syntax::names::bare;
use crate::pipeline::syntax::source::Source;
use crate::pipeline::tree::Stmt;

impl Builder<'_> {
    /// See [`Stmt::is_inert`]. After a statement that surely
    /// needs the host, none is asked again.
    pub(super) fn inertness(
        &mut self,
        stmt: &syn::Stmt,
        attributes: &Attributes,
        want: Want,
    ) -> Option<TokenStream> {
        if !self.here.within.guarded {
            return None;
        }
        let expr = if let syn::Stmt::Expr(expr, _) = stmt { Some(bare(expr)) } else { None };
        // The test itself deals with the swaps in its body.
        if self.here.within.guarded_test && expr.is_some_and(|it| call_of(it, "swap", 2).is_some())
        {
            return None;
        }
        let is_followed = expr.is_some_and(|expr| match expr {
            Expr::ForLoop(it) => {
                self.is_structured(expr) && self.follows_all(&Source::of(&it.expr, Some(&it.pat)))
            }
            Expr::While(_) => self.is_structured(expr),
            _ => want != Want::Plain || self.is_structured(expr),
        });
        let conditions = recordable::conditions(self.facts, stmt, is_followed)
            .filter(|_| !attributes.is_conditional && !self.has_cfg(stmt));
        self.here.within.guarded = conditions.is_some();
        if conditions.is_none() && self.here.within.guarded_test && self.here.within.graph {
            let message = "this keeps the `#[graph]` from being one graph, because it may have an \
                           effect on each trip; move it out, or remove the attribute";
            self.refuse(Code::Unsupported, stmt, message);
        }
        match conditions {
            Some(conditions) if conditions.is_empty() => None,
            Some(conditions) => Some(quote!(#(#conditions)&&*)),
            None => Some(false.into_token_stream()),
        }
    }

    /// A call that is spelt `swap` has no effect only where the tree has rustc confirm its function.
    pub(super) fn with_swap_confirmed(&mut self, written: &syn::Stmt, mut stmt: Stmt) -> Stmt {
        let is_swap = matches!(written, syn::Stmt::Expr(it, _) if call_of(it, "swap", 2).is_some());
        if self.here.within.guarded && is_swap && stmt.swap().is_none() {
            (self.here.within.guarded, stmt.is_inert) = (false, Some(false.into_token_stream()));
        }
        stmt
    }
}
