//! Counted loops whose trips all queue the same steps, so that the run time may repeat one.
//!
//! A trip must have no [effect](super::effects) on the host. If it may, every trip is recorded.

use proc_macro2::TokenStream;
use syn::{Expr, ExprForLoop, Pat, Stmt};

use super::Facts;
use super::effects::{Panics, Search};
use crate::pipeline::syntax::form::{Verb, whole};
use crate::pipeline::syntax::names::{bare, mentions};

/// If the trips may be alike, the `bool`s that say whether they are.
pub fn conditions(facts: &Facts, repeat: &ExprForLoop) -> Option<Vec<TokenStream>> {
    let is_counted =
        matches!(bare(&repeat.expr), Expr::Range(it) if it.start.is_some() && it.end.is_some());
    let is_unused = matches!(*repeat.pat, Pat::Wild(_))
        || whole(&repeat.pat).is_some_and(|id| !mentions(&repeat.body).contains(&id));
    let mut search = Search::new(facts, Panics::Allowed);
    let is_alike =
        is_counted && is_unused && repeat.body.stmts.iter().all(|it| is_alike(&mut search, it));
    is_alike.then_some(search.conditions)
}

fn is_alike(search: &mut Search, stmt: &Stmt) -> bool {
    let is_record = |verb| verb == Verb::Record;
    let is_plain = |verb| {
        use Verb::{Copy, Copy2d, Fill, Launch, Record, Wait};
        matches!(verb, Copy | Copy2d | Fill | Launch | Record | Wait)
    };
    match stmt {
        Stmt::Local(local) => {
            let value = local.init.as_ref().filter(|_| whole(&local.pat).is_some());
            value.is_some_and(|it| it.diverge.is_none() && search.command(&it.expr, is_record))
        }
        Stmt::Expr(Expr::Assign(it), _) => {
            search.command(&it.right, is_record) && search.parts(&it.left)
        }
        Stmt::Expr(expr, _) => search.facts.is_traced(expr) && search.command(expr, is_plain),
        Stmt::Item(_) | Stmt::Macro(_) => false,
    }
}
