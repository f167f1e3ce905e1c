//! Loops and labelled blocks, and the ways out of them and of the function.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Expr, ExprBlock, ExprForLoop, ExprLoop, ExprWhile, Label};

use super::{Builder, Want};
use crate::order::ir::{LabelId, Mode};
use crate::pipeline::facts::alike;
use crate::pipeline::facts::effort::source_parts;
use crate::pipeline::report::Code;
use crate::pipeline::syntax::attributes::Attributes;
use crate::pipeline::syntax::form::{Verb, call_of, spell_out};
use crate::pipeline::syntax::names::{bare, hide, private, untagged};
use crate::pipeline::syntax::path::{Hop, Path};
use crate::pipeline::syntax::source::Source;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{
    self, Block, How, Jump, Labelled, Loop, Position, Stmt, StmtKind, Template, Use,
};

/// A loop or a labelled block.
pub struct Target {
    pub label: LabelId,
    /// The user's label.
    name: Option<String>,
    pub is_loop: bool,
    /// What becomes of a `break`'s value.
    want: Want,
}

impl Builder<'_> {
    pub(super) fn label(&mut self) -> LabelId {
        self.counts.labels += 1;
        LabelId(self.counts.labels - 1)
    }

    /// Builds the body of a loop or a labelled block.
    fn inside(
        &mut self,
        name: Option<&Label>,
        is_loop: bool,
        want: Want,
        body: impl FnOnce(&mut Self) -> Block,
    ) -> (LabelId, Block) {
        let label = self.label();
        self.targets.push(Target {
            label,
            name: name.map(|it| untagged(&it.name.ident)),
            is_loop,
            want,
        });
        let body = body(self);
        self.targets.pop();
        (label, body)
    }

    pub(super) fn labelled(&mut self, block: &ExprBlock, want: Want) -> tree::Expr {
        let Some(name) = &block.label else {
            return tree::Expr::Block(Box::new(self.block(&block.block, want, &[])));
        };
        self.anchored(&[], &[], |this| {
            let (label, body) =
                this.inside(Some(name), false, want, |this| this.block(&block.block, want, &[]));
            tree::Expr::Labelled(Box::new(Labelled { label, body }))
        })
    }

    pub(super) fn endless(&mut self, repeat: &ExprLoop, want: Want) -> tree::Expr {
        self.anchored(&[], &[], |this| {
            let top = this.gap();
            let (label, body) = this.inside(repeat.label.as_ref(), true, want, |this| {
                this.block(&repeat.body, Want::Plain, &[])
            });
            tree::Expr::Loop(Box::new(Loop {
                label,
                keyword: repeat.loop_token.span,
                header: None,
                alike: None,
                body,
                top,
            }))
        })
    }

    /// `while condition { body }` is `loop { if condition { body } else { break } }`.
    pub(super) fn conditional_loop(&mut self, repeat: &ExprWhile) -> tree::Expr {
        let keyword = hide(repeat.while_token.span);
        let mut branch: syn::ExprIf =
            syn::parse_quote_spanned!(keyword=> if true {} else { break; });
        (branch.cond, branch.then_branch) = (repeat.cond.clone(), repeat.body.clone());
        let at = Extent::of(&repeat.cond);
        let trip = |this: &mut Self| {
            let entry = this.bind(&[]);
            let written = syn::Stmt::Expr(Expr::If(branch.clone()), None);
            let is_inert = this.inertness(&written, &Attributes::default(), Want::Plain);
            let test = this.with(
                |here| (here.at, here.position) = (at, Position::LoopCondition),
                |this| this.branch(&branch, Want::Plain),
            );
            let tail = Some(Stmt {
                at,
                attributes: Default::default(),
                is_inert,
                kind: StmtKind::Expr(test, None),
            });
            Block {
                braces: keyword,
                closing_brace: repeat.body.brace_token.span.close(),
                entry,
                stmts: Vec::new(),
                tail,
                close: this.gap(),
            }
        };
        self.anchored(&[], &[], |this| {
            let top = this.gap();
            let (label, body) = this.inside(repeat.label.as_ref(), true, Want::Plain, trip);
            tree::Expr::Loop(Box::new(Loop {
                label,
                keyword,
                header: None,
                alike: None,
                body,
                top,
            }))
        })
    }

    pub(super) fn counted_loop(&mut self, repeat: &ExprForLoop) -> tree::Expr {
        let source = Source::of(&repeat.expr, Some(&repeat.pat));
        let uses = self.source_uses(&source);
        self.anchored(&uses, &source_parts(&source), |this| {
            let mut items = this.items(&source);
            this.widen_join(&mut items, repeat);
            let (header, top) = (Some((repeat.pat.to_token_stream(), items)), this.gap());
            let (label, body) = this.inside(repeat.label.as_ref(), true, Want::Plain, |this| {
                this.block(&repeat.body, Want::Plain, &[&repeat.pat])
            });
            tree::Expr::Loop(Box::new(Loop {
                label,
                keyword: repeat.for_token.span,
                header,
                alike: alike::conditions(this.facts, repeat)
                    .filter(|_| !this.here.within.device_test),
                body,
                top,
            }))
        })
    }

    /// `return`, `break` or `continue`.
    pub(super) fn exit(&mut self, expr: &Expr) -> tree::Expr {
        let (keyword, label, value) = match expr {
            Expr::Return(exit) => {
                let value =
                    exit.expr.as_ref().map(|value| Box::new(self.value(value, Want::Outcome)));
                return tree::Expr::Return(exit.return_token.span, value);
            }
            Expr::Break(exit) => (exit.break_token.span, &exit.label, exit.expr.as_deref()),
            Expr::Continue(exit) => (exit.continue_token.span, &exit.label, None),
            _ => return self.plain_host(expr),
        };
        let name = label.as_ref().map(|label| untagged(&label.ident));
        let is_meant = |it: &&Target| if name.is_some() { it.name == name } else { it.is_loop };
        let meant: Vec<_> =
            self.targets.iter().filter(is_meant).map(|it| (it.label, it.want)).collect();
        let (to, want) = match meant[..] {
            [] => {
                return tree::Expr::Refused(self.refuse(
                    Code::Unsupported,
                    expr,
                    "this is not inside the loop or block that it leaves",
                ));
            }
            // Where a macro wrote one of the labels, rustc tells them apart by a hygiene that cannot be seen here.
            [_, _, ..] if name.is_some() => {
                let message =
                    "two of the loops or blocks around this have that label; rename one of them";
                return tree::Expr::Refused(self.refuse(Code::Unsupported, expr, message));
            }
            [.., innermost] => innermost,
        };
        let value = value.map(|value| self.value(value, want));
        tree::Expr::Jump(Box::new(Jump {
            keyword,
            to,
            is_break: matches!(expr, Expr::Break(_)),
            value,
            gap: self.gap(),
        }))
    }

    /// Builds the function's result, where it has no control flow of its own.
    pub(super) fn outcome(&mut self, expr: &Expr) -> tree::Expr {
        let tried = if let Expr::Try(tried) = bare(expr) { &tried.expr } else { expr };
        if call_of(tried, "Err", 1).is_some() {
            return tree::Expr::Failure(Box::new(self.plain_host(expr)));
        }
        let uses = [(expr, crate::pipeline::syntax::uses::Usage::Value)];
        let outcome = |this: &mut Self| {
            this.here.within.result = false;
            tree::Expr::Outcome(Box::new(this.returned(expr, false)), this.gap())
        };
        self.with(|here| here.within.result = true, |this| this.anchored(&uses, &[expr], outcome))
    }

    /// Builds part of a result. Its buffers may leave busy, but only if no code of the user's runs
    /// between their move and the return, as it does if this part `is_followed` by any.
    fn returned(&mut self, expr: &Expr, is_followed: bool) -> tree::Expr {
        let mut code = bare(expr).clone();
        let variant = variant_of(&code);
        let written: Vec<&mut Expr> = match &mut code {
            Expr::Call(call) if variant.is_some() => call.args.iter_mut().collect(),
            Expr::Tuple(tuple) => tuple.elems.iter_mut().collect(),
            Expr::Array(array) => array.elems.iter_mut().collect(),
            Expr::Struct(it) if it.rest.is_none() && !self.has_cfg(expr) => {
                it.fields.iter_mut().for_each(spell_out);
                it.fields.iter_mut().map(|field| &mut field.expr).collect()
            }
            _ => return self.returned_leaf(expr, is_followed),
        };
        let last_code = written.iter().rposition(|part| !self.only_moves(part));
        let mut parts = Vec::new();
        for (at, part) in written.into_iter().enumerate() {
            let hole = Template::hole(at);
            parts.push(self.returned(part, is_followed || Some(at) < last_code));
            *part = Expr::Verbatim(match &variant {
                // A function of that name, such as anyhow's, is host code that gets the buffers.
                Some((written, meant)) if has_moves(&parts[at]) => {
                    let call = private("call");
                    quote!(__rt::first(#hole, if !__rt::is_variant!(#written, #meant) { #call.expose()? }))
                }
                _ => hole.into_token_stream(),
            });
        }
        tree::Expr::Compound(Template(code.into_token_stream()), parts)
    }

    /// Whether part of a result is a literal, a variable, or buffers in a field, or is made of such.
    fn only_moves(&self, part: &Expr) -> bool {
        match (bare(part), Path::of(part)) {
            (Expr::Lit(_) | Expr::Path(_), _) => true,
            (_, Some(path)) => {
                let (root, shape) = self.facts.shape(&path);
                path.indices().next().is_none() && self.facts.leads_to_leaf(root, &shape)
            }
            (Expr::Tuple(tuple), _) => tuple.elems.iter().all(|it| self.only_moves(it)),
            (Expr::Array(array), _) => array.elems.iter().all(|it| self.only_moves(it)),
            _ => false,
        }
    }

    fn returned_leaf(&mut self, expr: &Expr, is_followed: bool) -> tree::Expr {
        let is_command =
            self.facts.command(expr).is_some_and(|it| matches!(it.verb, Verb::Pending | Verb::Run));
        if is_command || self.facts.has_commands(expr) && self.is_structured(expr) {
            return self.value(expr, Want::Plain);
        }
        let moved = (!is_followed).then(|| self.moved(expr, How::Returned)).flatten();
        moved.unwrap_or_else(|| tree::Expr::Host(self.host(expr)))
    }

    /// A variable or a field that is moved out with its buffers.
    pub(super) fn moved(&mut self, expr: &Expr, how: How) -> Option<tree::Expr> {
        let path = Path::of(expr)
            .filter(|path| path.hops.iter().all(|hop| matches!(hop, Hop::Field(_))))?;
        let (root, shape) = self.facts.shape(&path);
        if !self.facts.leads_to_leaf(root, &shape) {
            return None;
        }
        let place = self.host_place(expr, true)?;
        Some(tree::Expr::Moved(
            Box::new(Use { place, mode: Mode::Read, how, is_replaced: false }),
            expr.to_token_stream(),
        ))
    }
}

/// For `Ok(..)` and `Some(..)`: the function as it is written, and the standard one.
fn variant_of(expr: &Expr) -> Option<(TokenStream, TokenStream)> {
    let Expr::Call(call) = expr else { return None };
    let Expr::Path(function) = &*call.func else { return None };
    let meant = match function.path.get_ident()?.to_string().as_str() {
        "Ok" => quote!(::core::result::Result::<(), ()>::Ok),
        "Some" => quote!(::core::option::Option::<()>::Some),
        _ => return None,
    };
    Some((function.to_token_stream(), meant))
}

fn has_moves(part: &tree::Expr) -> bool {
    match part {
        tree::Expr::Compound(_, parts) => parts.iter().any(has_moves),
        other => matches!(other, tree::Expr::Moved(..)),
    }
}
