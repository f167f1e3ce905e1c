//! An arm copies its variables only once its guard has passed, and the guard reads those that it
//! needs. So in an arm with a guard, the variables of a `&` pattern start as references:
//!
//! ```text
//! &[a, b] if a > 0 && b > 0 => a + b,
//!
//! [a, b] if *a > 0 && *b > 0 => { let a = *a; let b = *b; a + b }
//! ```

use quote::ToTokens;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, PatIdent, parse_quote_spanned};

use super::closure::mentions;
use super::generated;

/// A guard that reads each of these variables where it uses it.
pub(super) fn reading_late(guard: &Expr, variables: &[PatIdent]) -> Expr {
    let mut guard = guard.clone();
    Dereference(variables).visit_expr_mut(&mut guard);
    guard
}

/// An expression, after copies of what these variables point to.
pub(super) fn after_copies<'v>(
    expr: &Expr,
    variables: impl DoubleEndedIterator<Item = &'v PatIdent>,
) -> Expr {
    variables.rfold(expr.clone(), |rest, PatIdent { mutability, ident, .. }| {
        parse_quote_spanned! {generated(ident.span())=>
            { #[allow(unused_variables)] let #mutability #ident = *#ident; #rest }
        }
    })
}

struct Dereference<'v>(&'v [PatIdent]);

impl VisitMut for Dereference<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(path) => {
                if let Some(name) = path.path.get_ident()
                    && self.0.iter().any(|variable| variable.ident == *name)
                {
                    *expr = parse_quote_spanned!(generated(name.span())=> (*#name));
                }
            }
            Expr::Binary(_) | Expr::Unary(_) | Expr::Paren(_) | Expr::Group(_) => {
                visit_mut::visit_expr_mut(self, expr);
            }
            _ if may_hide_a_name(expr) => {
                let is_used = |it: &&PatIdent| mentions(expr.to_token_stream(), &it.ident);
                let used = self.0.iter().filter(is_used);
                let copies =
                    Vec::from_iter(used.map(|it| PatIdent { mutability: None, ..it.clone() }));
                *expr = after_copies(expr, copies.iter());
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

/// Whether an expression declares a name, or has a macro, within which nothing can be replaced.
fn may_hide_a_name(expr: &Expr) -> bool {
    struct Search(bool);
    impl Visit<'_> for Search {
        fn visit_pat_ident(&mut self, _: &PatIdent) {
            self.0 = true;
        }
        fn visit_macro(&mut self, _: &syn::Macro) {
            self.0 = true;
        }
    }
    let mut search = Search(false);
    search.visit_expr(expr);
    search.0
}
