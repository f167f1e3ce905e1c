//! Branches and jumps.

use gpu_pipeline_ir::tree;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Arm, BinOp, Expr, ExprBlock, ExprBreak, ExprIf, ExprMatch, ExprReturn, Pat};

use super::guard::{after_copies, reading_late};
use super::names::TargetKind;
use super::view::View;
use super::{Body, Code, Dual, Matching, closure, error, expression, generated, partial, runtime};

impl Body {
    /// The expressions that compute no value of their own. As operands they need parentheses.
    pub(super) fn flow(&mut self, expr: &Expr) -> syn::Result<Code> {
        match expr {
            Expr::If(branch) => self.branch(branch),
            Expr::Match(choice) => self.choice(choice),
            Expr::Block(block) => Ok(self.labelled_block(block)),
            Expr::Unsafe(syn::ExprUnsafe { unsafe_token, block, .. }) => {
                let Code { rust, tree } = self.block(block);
                Ok(Code { rust: quote!(#unsafe_token #rust), tree })
            }
            Expr::Loop(endless) => self.endless_loop(endless),
            Expr::While(repeat) => self.while_loop(repeat),
            Expr::ForLoop(each) => self.for_loop(each),
            Expr::Break(jump) => self.leave(jump),
            Expr::Continue(syn::ExprContinue { continue_token, label, .. }) => {
                let target = self.target(label.as_ref(), continue_token.span)?;
                let rust = quote!(#continue_token #label);
                Ok(Code { rust, tree: tree::Expr::Continue { target } })
            }
            Expr::Return(exit) => self.exit(exit),
            _ => error(expr, refusal(expr)),
        }
    }

    fn labelled_block(&mut self, ExprBlock { label, block, .. }: &ExprBlock) -> Code {
        if label.is_none() {
            return self.block(block);
        }
        let (block, target) =
            self.as_target(label.as_ref(), TargetKind::Block, |body| body.block(block));
        let (block, body) = block.boxed();
        Code { rust: quote!(#label #block), tree: tree::Expr::Labelled { target, body } }
    }

    fn leave(&mut self, jump: &ExprBreak) -> syn::Result<Code> {
        let ExprBreak { break_token, label, expr, .. } = jump;
        let target = self.target(label.as_ref(), break_token.span)?;
        let (rust, value) =
            expr.as_ref().map(|e| self.value(e)).transpose()?.map(Code::boxed).unzip();
        let rust = rust.into_iter();
        let rust = quote_spanned!(generated(break_token.span)=> #break_token #label #((#rust))*);
        Ok(Code { rust, tree: tree::Expr::Leave { target, value } })
    }

    fn exit(&mut self, ExprReturn { return_token, expr, .. }: &ExprReturn) -> syn::Result<Code> {
        let (rust, value) =
            expr.as_ref().map(|e| self.value(e)).transpose()?.map(Code::boxed).unzip();
        let rust = rust.unwrap_or_else(|| quote_spanned!(return_token.span=> ()));
        Ok(Code {
            rust: quote_spanned!(generated(return_token.span)=> return ::core::result::Result::Ok(#rust)),
            tree: tree::Expr::Leave { target: self.names.routine(), value },
        })
    }

    fn branch(&mut self, branch: &ExprIf) -> syn::Result<Code> {
        let (condition, then) =
            self.scoped(|body| body.guarded(&branch.cond, &branch.then_branch))?;
        let ((rust_condition, condition), (rust_then, then)) = (condition.boxed(), then.boxed());
        let (rust_otherwise, otherwise) = match &branch.else_branch {
            Some((else_token, otherwise)) => {
                let (rust, tree) = self.flow(otherwise)?.boxed();
                (quote!(#else_token #rust), Some(tree))
            }
            None => (TokenStream::new(), None),
        };
        let if_token = branch.if_token;
        let rust = quote!(#if_token #rust_condition #rust_then #rust_otherwise);
        Ok(Code { rust, tree: tree::Expr::If { condition, then, otherwise } })
    }

    /// A condition, and the block in which the variables that it binds are in scope.
    pub(super) fn guarded(
        &mut self,
        condition: &Expr,
        block: &syn::Block,
    ) -> syn::Result<(Code, Code)> {
        let (condition, loads) = self.condition(condition, false)?;
        let mut block = self.block(block);
        if !loads.is_empty() {
            let rust = &block.rust;
            block.rust = quote_spanned!(Span::mixed_site()=> { #loads #rust });
        }
        Ok((condition, block))
    }

    /// A condition that may bind variables, and the Rust statements that finish binding them. It
    /// `is_followed` if it is on the left of `&&`.
    fn condition(
        &mut self,
        condition: &Expr,
        is_followed: bool,
    ) -> syn::Result<(Code, TokenStream)> {
        match condition {
            Expr::Binary(both) if binds(condition) => {
                let (mut left, loads) = self.condition(&both.left, true)?;
                left.rust.extend(as_conditions(loads));
                let (right, loads) = self.condition(&both.right, is_followed)?;
                Ok((expression::lazy(left, both.op, right), loads))
            }
            Expr::Let(test) if self.is_read_in_part(&test.expr, &test.pat, false) => {
                let (pat, expr) =
                    (partial::behind(&test.pat).into(), partial::borrowed(&test.expr).into());
                self.condition(&Expr::Let(syn::ExprLet { pat, expr, ..test.clone() }), is_followed)
            }
            Expr::Let(syn::ExprLet { let_token, pat, expr, .. }) => {
                let ((mut rust, value), mut matching) =
                    (self.value(expr)?.boxed(), Matching::new(true));
                matching.depth = self.reference_depth(&value);
                let mut view =
                    View::is_needed(pat, matching.depth, is_followed).then(View::default);
                let (rust_pattern, pattern) =
                    self.pattern_for(view.as_mut(), pat, &mut matching)?.split();
                if let Some(view) = view {
                    rust = view.tested(&rust, matching.test.take(), pat.span());
                }
                let (rust, loads) = (matching.with_constants(rust), self.bind(&pattern, matching));
                let rust = quote!(#let_token #rust_pattern = #rust);
                Ok((Code { rust, tree: tree::Expr::Matches { pattern, value } }, loads))
            }
            _ => Ok((self.value(condition)?, TokenStream::new())),
        }
    }

    fn choice(&mut self, choice: &ExprMatch) -> syn::Result<Code> {
        if let Some((first, guard)) = choice.arms.first().map(pattern_and_guard)
            && self.is_read_in_part(&choice.expr, first, guard.is_some())
        {
            return self.choice(&by_reference(choice));
        }
        let (mut rust, value) = self.value(&choice.expr)?.boxed();
        let (depth, match_token) = (self.reference_depth(&value), choice.match_token);
        let mut patterns = choice.arms.iter().map(pattern_and_guard);
        let mut view = patterns
            .any(|(pattern, guard)| View::is_needed(pattern, depth, guard.is_some()))
            .then(View::default);
        let arms = choice.arms.iter().enumerate().map(|(n, arm)| {
            let is_last = n + 1 == choice.arms.len();
            self.scoped(|body| body.arm(arm, is_last, &mut rust, depth, view.as_mut()))
        });
        let (rust_arms, arms) = super::split_all(arms.collect::<syn::Result<_>>()?);
        if let Some(view) = view {
            rust = view.of(&rust, match_token.span);
        }
        let rust =
            quote_spanned!(generated(match_token.span)=> #match_token #rust { #(#rust_arms)* });
        Ok(Code { rust, tree: tree::Expr::Match { value, arms } })
    }

    /// The constants of the arm's pattern are added to the Rust of the value that is `matched`.
    fn arm(
        &mut self,
        arm: &Arm,
        is_last: bool,
        matched: &mut TokenStream,
        depth: Option<usize>,
        view: Option<&mut View>,
    ) -> syn::Result<Dual<tree::Arm>> {
        let ((pattern, guard), mut matching) = (pattern_and_guard(arm), Matching::new(true));
        (matching.depth, matching.has_guard) = (depth, guard.is_some());
        let (rust_pattern, pattern) = self.pattern_for(view, pattern, &mut matching)?.split();
        *matched = matching.with_constants(std::mem::take(matched));
        // The last arm takes what is left without a test.
        let test = matching.test.take().filter(|_| !is_last).map(|test| {
            let (span, rt) = (generated(arm.pat.span()), runtime(arm.pat.span()));
            quote_spanned!(span=> #[allow(unreachable_patterns)] __view if { #test false } => #rt::never(),)
        });
        let late = std::mem::take(&mut matching.late);
        let loads = self.bind(&pattern, matching);
        let (guard, body) = match guard {
            Some(guard) if !late.is_empty() => {
                (Some(&reading_late(guard, &late)), &after_copies(&arm.body, late.iter()))
            }
            guard => (guard, &*arm.body),
        };
        let (rust_guard, guard) = match guard {
            Some(guard) if !loads.is_empty() => return error(guard, LATE_LOAD),
            guard => guard.map(|guard| self.value(guard)).transpose()?.map(Code::split).unzip(),
        };
        let ((rust, value), rust_guard) = (self.value(body)?.split(), rust_guard.into_iter());
        let rust = quote!(#test #rust_pattern #(if #rust_guard)* => { #loads #rust });
        Ok(Dual { rust, tree: tree::Arm { pattern, guard, value } })
    }
}

const LATE_LOAD: &str =
    "a guard cannot follow a `&` pattern within another; bind the reference, and use `*`";

/// Turns each `let pattern = value;` into `&& let pattern = value`.
fn as_conditions(loads: TokenStream) -> TokenStream {
    let tokens = Vec::from_iter(loads);
    let is_end = |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ';');
    let statements = tokens.split(is_end).filter(|statement| !statement.is_empty());
    statements.map(|statement| quote_spanned!(Span::mixed_site()=> && #(#statement)*)).collect()
}

/// The same `match`, of a reference to its place.
fn by_reference(choice: &ExprMatch) -> ExprMatch {
    let mut choice = choice.clone();
    *choice.expr = partial::borrowed(&choice.expr);
    for arm in &mut choice.arms {
        let pattern = match &mut arm.pat {
            Pat::Guard(guarded) => &mut *guarded.pat,
            pattern => pattern,
        };
        *pattern = partial::behind(pattern);
    }
    choice
}

fn pattern_and_guard(arm: &Arm) -> (&Pat, Option<&Expr>) {
    match &arm.pat {
        Pat::Guard(guarded) => (&guarded.pat, Some(&guarded.guard)),
        pattern => (pattern, None),
    }
}

/// Whether a condition has a `let`.
fn binds(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(both) if matches!(both.op, BinOp::And(_)) => {
            binds(&both.right) || binds(&both.left)
        }
        _ => false,
    }
}

fn refusal(expr: &Expr) -> &'static str {
    match expr {
        Expr::Closure(_) => closure::NO_VALUE,
        Expr::Range(_) => {
            "in a kernel, a range goes in the head of a `for` loop, in `x[a..b]`, or at the start \
             of a chain that ends in a method such as `sum`"
        }
        Expr::Try(_) => "a kernel cannot use `?`; use `let .. else`",
        Expr::RawAddr(_) => "a kernel has no raw pointers; use references or indices",
        Expr::Let(_) => "in a kernel, a `let` condition goes in `if` or `while`",
        _ => "a kernel cannot use this kind of expression",
    }
}
