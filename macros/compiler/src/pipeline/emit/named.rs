//! The variables that `naming` declares, which are written as temporaries of the user's statement.
//!
//! The tree has `match lookup { found => step }`, but an arm would drop `found` and the temporaries
//! of the step's arguments at its own end. So the code has no scope:
//!
//! ```text
//! let kept;                                        // before the statement
//! second(kept = &mut Kept::new(lookup), step)      // with `**kept` for `found`
//! ```

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::{quote, quote_spanned};

use super::control::may_go_on;
use super::{Emitter, Parts, followed_by, guard, preceded_by};
use crate::pipeline::syntax::names::{BindingId, binding_of, hide, private, regroup};
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{Act, Binds, Block, Expr, Stmt, StmtKind};

/// One of those variables, and its scope.
pub(super) struct Named<'t> {
    id: BindingId,
    value: &'t Expr,
    binds: &'t Binds,
    /// Its tail is the step, or the next such variable.
    block: &'t Block,
    tail: &'t Stmt,
    /// The `let` that starts the block, if it is no arm of a `match`.
    declaration: Option<&'t Stmt>,
}

/// The reference to a variable's value.
fn kept(id: BindingId) -> Ident {
    private(&format!("kept_{}", id.0))
}

/// The variable that some code is, in any parentheses.
fn lone_variable(code: &TokenStream) -> Option<BindingId> {
    match &Vec::from_iter(code.clone())[..] {
        [TokenTree::Ident(name)] => binding_of(name),
        [TokenTree::Group(it)] if it.delimiter() == Delimiter::Parenthesis => {
            lone_variable(&it.stream())
        }
        _ => None,
    }
}

/// Puts the place of its value for each mention of a variable.
fn through_reference(code: TokenStream, id: BindingId) -> TokenStream {
    let replace = |token| match token {
        TokenTree::Group(group) => regroup(&group, through_reference(group.stream(), id)).into(),
        TokenTree::Ident(name) if binding_of(&name) == Some(id) => {
            let (span, mut kept) = (hide(name.span()), kept(id));
            kept.set_span(span);
            quote_spanned!(span=> (**#kept))
        }
        other => TokenStream::from(other),
    };
    code.into_iter().map(replace).collect()
}

impl Emitter<'_> {
    pub(super) fn is_named(&self, id: BindingId) -> bool {
        self.bindings[id.0].stands_for.is_some()
    }

    pub(super) fn as_named<'t>(&self, expr: &'t Expr) -> Option<Named<'t>> {
        let (value, binds, block, declaration) = match expr {
            Expr::Match(choice) if let [arm] = &choice.arms[..] => {
                (&choice.scrutinee, &arm.body.entry, &arm.body, None)
            }
            Expr::Block(block)
                if let [first @ Stmt { kind: StmtKind::Let(local), .. }] = &block.stmts[..] =>
            {
                (local.value.as_ref()?, &local.binds, &**block, Some(first))
            }
            _ => return None,
        };
        let id = *binds.variables.first().filter(|id| self.is_named(**id))?;
        Some(Named { id, value, binds, block, tail: block.tail.as_ref()?, declaration })
    }

    pub(super) fn named(&mut self, named: &Named) -> TokenStream {
        let Named { id, value, binds, block, tail, declaration } = *named;
        // Each is an expression, and they are evaluated in this order.
        let mut stages = Vec::new();
        if let Some(stmt) = declaration {
            let (entry, check) = (self.gap(block.entry.gap), may_go_on(stmt));
            stages.push(quote!({ #entry #check }));
        }
        let value = self.expr(value);
        let is_stream = self.tree.tables.lasting_streams.contains(&id);
        let value = match lone_variable(&value) {
            Some(_) => quote!({ use __rt::AsArgument as _; #value.moved_or_borrowed_again() }),
            None if is_stream => quote!(&#value),
            None => value,
        };
        stages.push(self.assigned(&kept(id), &quote!(&mut __rt::Kept::new(#value))));
        if let Some((answer, value)) = self.reference_answer(id) {
            stages.push(self.assigned(&answer, &value));
        }
        let tree = self.tree;
        for act in &tree.additions.gaps[binds.gap.0] {
            let (call, code) = (private("call"), self.act(act));
            stages.push(match act {
                Act::Guard(id) => self.assigned(&guard(*id), &quote!(&#call.guard())),
                _ => quote!({ #code }),
            });
        }

        let mut checks = self.alias_check(id);
        let (_, (Parts { before, value, mut after }, close)) = self.apart(|this| {
            let (_, parts) = this.tail(tail);
            this.at = Extent::at(block.closing_brace);
            (parts, this.gap(block.close))
        });
        checks.extend([may_go_on(tail), before]);
        after.extend(close);
        let step = preceded_by(&checks, followed_by(value, &after));
        let code = stages.iter().rfold(step, |rest, stage| quote!(__rt::second(#stage, #rest)));
        through_reference(code, id)
    }

    /// Gives a value to a variable that is declared before the statement.
    fn assigned(&mut self, name: &Ident, value: &TokenStream) -> TokenStream {
        self.declarations.extend(quote!(let #name;));
        quote!(#name = #value)
    }

    /// An argument that the step takes by value.
    pub(super) fn taken(&self, code: &TokenStream) -> TokenStream {
        match lone_variable(code).filter(|id| self.is_named(*id)).map(kept) {
            Some(kept) => quote_spanned!(hide(Extent::of(code).start)=> #kept.take()),
            None => code.clone(),
        }
    }
}
