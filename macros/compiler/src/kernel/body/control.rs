//! Branches and jumps: the expressions that are statements in C++.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{BinOp, Expr, ExprBlock, ExprBreak, ExprIf, ExprMatch, ExprReturn, Lifetime, Pat};

use super::expression::compound_operator;
use super::{Body, Code, Matching, Target, Use, error, generated, unparenthesised};

/// Where such an expression starts, if it is one.
pub(super) fn keyword(expr: &Expr) -> Option<Span> {
    Some(match expr {
        Expr::If(e) => e.if_token.span,
        Expr::Match(e) => e.match_token.span,
        Expr::Block(e) => e.block.brace_token.span.join(),
        Expr::Unsafe(e) => e.unsafe_token.span,
        Expr::Loop(e) => e.loop_token.span,
        Expr::While(e) => e.while_token.span,
        Expr::ForLoop(e) => e.for_token.span,
        Expr::Break(e) => e.break_token.span,
        Expr::Continue(e) => e.continue_token.span,
        Expr::Return(e) => e.return_token.span,
        Expr::Assign(e) => e.eq_token.span,
        Expr::Macro(e) => e.mac.bang_token.span,
        Expr::Binary(e) => {
            return compound_operator(e.op).map(|_| syn::spanned::Spanned::span(&e.op));
        }
        _ => return None,
    })
}

impl Body {
    /// Translates any expression as C++ statements that put its value to `result`.
    pub(super) fn flow(&mut self, expr: &Expr, result: &Use) -> syn::Result<TokenStream> {
        match unparenthesised(expr) {
            Expr::If(branch) => self.branch(branch, result),
            Expr::Match(choice) => self.choice(choice, result),
            Expr::Block(block) => Ok(self.labelled_block(block, result)),
            Expr::Unsafe(syn::ExprUnsafe { unsafe_token, block, .. }) => {
                let block = self.braced(|body| body.block(block, result));
                Ok(quote!(#unsafe_token #block))
            }
            Expr::Loop(endless) => self.endless_loop(endless, result),
            Expr::While(repeat) => self.while_loop(repeat),
            Expr::ForLoop(each) => self.for_loop(each),
            Expr::Break(jump) => self.leave(jump),
            Expr::Continue(syn::ExprContinue { continue_token, label, .. }) => {
                let target = self.target(label.as_ref(), continue_token.span)?;
                target.continued = true;
                let line = format!("goto next{};", target.id);
                self.line(line);
                Ok(quote!(#continue_token #label))
            }
            Expr::Return(exit) => self.exit(exit),
            Expr::Assign(assign) => self.assignment(&assign.left, &assign.right),
            Expr::Macro(call) => self.assertion(&call.mac),
            Expr::Binary(binary) if compound_operator(binary.op).is_some() => self.compound(binary),
            expr => {
                let Code { rust, cuda } = self.value(expr)?;
                match result {
                    Use::Discard => {}
                    Use::Assign(name) => self.line(format!("{name} = {cuda};")),
                    Use::Return => self.line(format!("return {cuda};")),
                }
                Ok(rust)
            }
        }
    }

    /// Gives a branching expression a C++ variable to leave its value in.
    pub(super) fn flow_value(&mut self, expr: &Expr, at: Span) -> syn::Result<Code> {
        let name = format!("t{}", self.id());
        let (rust, lines) = self.apart(|body| body.flow(expr, &Use::Assign(name.clone())));
        let Code { rust, cuda: ty } = self.holes.of_value("ty", &rust?, at);
        self.line(format!("{ty} {name}{{}};"));
        self.lines.extend(lines);
        Ok(Code { rust, cuda: name })
    }

    /// A scope in both languages. `goto` may leave one, but not pass a declaration within it.
    pub(super) fn braced<T>(&mut self, translate: impl FnOnce(&mut Self) -> T) -> T {
        self.line("{");
        let result = self.scoped(translate);
        self.line("}");
        result
    }

    fn labelled_block(&mut self, block: &ExprBlock, result: &Use) -> TokenStream {
        let ExprBlock { label, block, .. } = block;
        let (block, target) = self.as_target(label.as_ref(), false, result, |body| {
            body.braced(|body| body.block(block, result))
        });
        self.land(&target);
        quote!(#label #block)
    }

    /// Translates something that `break` can leave.
    pub(super) fn as_target<T>(
        &mut self,
        label: Option<&syn::Label>,
        is_loop: bool,
        result: &Use,
        translate: impl FnOnce(&mut Self) -> T,
    ) -> (T, Target) {
        let (label, id, result) =
            (label.map(|label| label.name.clone()), self.id(), result.clone());
        self.targets.push(Target { label, is_loop, id, result, broken: false, continued: false });
        let translated = translate(self);
        (translated, self.targets.pop().expect("it was pushed above"))
    }

    /// Marks where `break` goes.
    pub(super) fn land(&mut self, target: &Target) {
        if target.broken {
            self.line(format!("end{}:;", target.id));
        }
    }

    fn target(&mut self, label: Option<&Lifetime>, at: Span) -> syn::Result<&mut Target> {
        let matches = |target: &&mut Target| match (label, &target.label) {
            (Some(wanted), Some(found)) => wanted.ident == found.ident,
            (Some(_), None) => false,
            (None, _) => target.is_loop,
        };
        let found = self.targets.iter_mut().rev().find(matches);
        found.ok_or_else(|| syn::Error::new(at, "there is no such loop around this"))
    }

    fn leave(&mut self, jump: &ExprBreak) -> syn::Result<TokenStream> {
        let ExprBreak { break_token, label, expr, .. } = jump;
        let target = self.target(label.as_ref(), break_token.span)?;
        target.broken = true;
        let (id, result) = (target.id, target.result.clone());
        let value = expr.as_ref().map(|expr| self.flow(expr, &result)).transpose()?.into_iter();
        self.line(format!("goto end{id};"));
        Ok(quote_spanned!(generated(break_token.span)=> #break_token #label #((#value))*))
    }

    fn exit(&mut self, exit: &ExprReturn) -> syn::Result<TokenStream> {
        let value = match &exit.expr {
            Some(expr) => self.flow(expr, &Use::Return)?,
            None => quote_spanned!(exit.return_token.span=> ()),
        };
        if !self.lines.last().is_some_and(|line| exit.expr.is_some() && line.starts_with("return "))
        {
            self.line("return {};");
        }
        Ok(
            quote_spanned!(generated(exit.return_token.span)=> return ::core::result::Result::Ok(#value)),
        )
    }

    fn branch(&mut self, branch: &ExprIf, result: &Use) -> syn::Result<TokenStream> {
        if binds(&branch.cond) {
            return self.binding_branch(branch, result);
        }
        let Code { rust: condition, cuda } = self.value(&branch.cond)?;
        self.line(format!("if ({cuda}) {{"));
        let then = self.block(&branch.then_branch, result);
        if branch.else_branch.is_some() {
            self.line("} else {");
        }
        let otherwise = self.otherwise(branch, result)?;
        self.line("}");
        let if_token = branch.if_token;
        Ok(quote!(#if_token #condition #then #otherwise))
    }

    fn otherwise(&mut self, branch: &ExprIf, result: &Use) -> syn::Result<Option<TokenStream>> {
        let Some((else_token, otherwise)) = &branch.else_branch else { return Ok(None) };
        let otherwise = match &**otherwise {
            Expr::Block(block) => self.block(&block.block, result),
            chained => self.flow(chained, result)?,
        };
        Ok(Some(quote!(#else_token #otherwise)))
    }

    fn binding_branch(&mut self, branch: &ExprIf, result: &Use) -> syn::Result<TokenStream> {
        let (id, if_token) = (self.id(), branch.if_token);
        let then = self.braced(|body| {
            let (condition, loads) = body.condition(&branch.cond, &format!("goto else{id};"))?;
            let then = body.block(&branch.then_branch, result);
            body.line(format!("goto end{id};"));
            syn::Result::Ok(quote_spanned!(generated(if_token.span)=> #condition { #loads #then }))
        })?;
        self.line(format!("else{id}:"));
        let otherwise = self.braced(|body| body.otherwise(branch, result))?;
        self.line(format!("end{id}:;"));
        Ok(quote!(#if_token #then #otherwise))
    }

    /// A condition that may bind variables, and the Rust statements that finish binding them.
    /// `otherwise` is the C++ jump to take when it fails.
    pub(super) fn condition(
        &mut self,
        condition: &Expr,
        otherwise: &str,
    ) -> syn::Result<(TokenStream, TokenStream)> {
        match condition {
            Expr::Binary(both) if binds(condition) => {
                let (left, loads) = self.condition(&both.left, otherwise)?;
                if !loads.is_empty() {
                    return error(&both.left, LATE_LOAD);
                }
                let ((right, loads), and) = (self.condition(&both.right, otherwise)?, both.op);
                Ok((quote!(#left #and #right), loads))
            }
            Expr::Let(syn::ExprLet { let_token, pat, expr, .. }) => {
                let value = self.value(expr)?;
                let Code { rust, cuda } = self.now(value);
                let mut matching = Matching::new(true);
                let pattern = self.pattern(pat, &cuda, &mut matching)?;
                self.line(format!("if (!{}) {otherwise}", matching.test()));
                let value = matching.with_constants(rust);
                Ok((quote!(#let_token #pattern = #value), self.bind(matching)))
            }
            _ => {
                let Code { rust, cuda } = self.value(condition)?;
                self.line(format!("if (!{cuda}) {otherwise}"));
                Ok((rust, TokenStream::new()))
            }
        }
    }

    fn choice(&mut self, choice: &ExprMatch, result: &Use) -> syn::Result<TokenStream> {
        let value = self.value(&choice.expr)?;
        let Code { rust: mut value, cuda } = self.now(value);
        let (id, mut arms) = (self.id(), Vec::new());
        for arm in &choice.arms {
            let (pattern, guard) = match &arm.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                pattern => (pattern, None),
            };
            let mut matching = Matching::new(true);
            let pattern = self.pattern(pattern, &cuda, &mut matching)?;
            value = matching.with_constants(value);
            self.line(format!("if ({}) {{", matching.test()));
            let arm = self.scoped(|body| body.arm(matching, guard, &arm.body, result, id))?;
            self.line("}");
            arms.push(quote!(#pattern #arm));
        }
        self.line(format!("end{id}:;"));
        let match_token = choice.match_token;
        Ok(quote_spanned!(generated(match_token.span)=> #match_token #value { #(#arms)* }))
    }

    /// All of an arm that follows its pattern.
    fn arm(
        &mut self,
        matching: Matching,
        guard: Option<&Expr>,
        value: &Expr,
        result: &Use,
        id: usize,
    ) -> syn::Result<TokenStream> {
        let loads = self.bind(matching);
        let guard = match guard {
            Some(guard) if !loads.is_empty() => return error(guard, LATE_LOAD),
            guard => guard.map(|guard| self.value(guard)).transpose()?,
        };
        if let Some(guard) = &guard {
            self.line(format!("if ({}) {{", guard.cuda));
        }
        let value = self.flow(value, result)?;
        self.line(format!("goto end{id};"));
        if guard.is_some() {
            self.line("}");
        }
        let guard = guard.map(|guard| guard.rust).into_iter();
        Ok(quote!(#(if #guard)* => { #loads #value }))
    }
}

const LATE_LOAD: &str = "a condition cannot follow a `&` pattern; bind the reference, and use `*`";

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
