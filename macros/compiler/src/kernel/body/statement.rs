//! Blocks and `let`.

use gpu_pipeline_ir::tree;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, Local, LocalInit, Pat, Stmt};

use super::view::View;
use super::{Body, Code, Declared, Matching, error, generated, partial, unparenthesised};

impl Body {
    /// An error ends only its own statement.
    pub(super) fn block(&mut self, block: &Block) -> Code {
        let (mut rust, outer) = (TokenStream::new(), std::mem::take(&mut self.imports));
        let has_items = block.stmts.iter().any(|statement| matches!(statement, Stmt::Item(_)));
        if has_items {
            let names = self.names.in_scope().iter().map(|variable| &variable.ident);
            rust.extend(names.map(|name| crate::items::none_is_named(name).into_token_stream()));
            self.holes.forget_names();
        }
        let mut statements = Vec::new();
        self.scoped(|body| {
            for statement in &block.stmts {
                let translated = body.statement(statement);
                if let Some(translated) = body.errors.keep(translated) {
                    rust.extend(translated.rust);
                    statements.push(translated.tree);
                }
            }
        });
        if has_items {
            self.holes.forget_names();
        }
        let has_value = block.stmts.last().is_some_and(is_value);
        let value = statements.pop_if(|_| has_value).map(Box::new);
        let imports = std::mem::replace(&mut self.imports, outer);
        let mut braces = TokenStream::new();
        block.brace_token.surround(&mut braces, |inside| inside.extend([imports, rust]));
        Code { rust: braces, tree: tree::Expr::Block { statements, value } }
    }

    fn statement(&mut self, statement: &Stmt) -> syn::Result<Code> {
        let nothing = |rust| Ok(Code { rust, tree: tree::Expr::UNIT });
        let (Code { rust, tree }, semicolon) = match statement {
            Stmt::Local(local) => return self.local(local),
            Stmt::Item(item) => return nothing(item.to_token_stream()),
            Stmt::Expr(Expr::Verbatim(tokens), _) if tokens.is_empty() => return nothing(quote!()),
            Stmt::Expr(expr, semicolon) => (self.bare(expr)?, semicolon),
            Stmt::Macro(call) => (self.macro_call(&call.mac)?, &call.semi_token),
        };
        Ok(Code { rust: quote!(#rust #semicolon), tree })
    }

    /// An expression where it needs no parentheses. One like `if` then needs no semicolon either.
    fn bare(&mut self, expr: &Expr) -> syn::Result<Code> {
        use Expr::*;
        match unparenthesised(expr) {
            flow @ (If(_) | Match(_) | Block(_) | Unsafe(_) | Loop(_) | While(_) | ForLoop(_)) => {
                self.flow(flow)
            }
            other => self.value(other),
        }
    }

    fn local(&mut self, local: &Local) -> syn::Result<Code> {
        local.modifiers.require_empty()?;
        if let Some(by_reference) = self.by_reference(local) {
            return self.local(&by_reference);
        }
        let (pattern, declared) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(Declared::new(&typed.ty))),
            pattern => (pattern, None),
        };
        let mut annotation = declared.as_ref().map(Declared::of_variable).map(|ty| quote!(: #ty));
        let Local { attrs, let_token, .. } = local;
        let Some(LocalInit { expr, diverge, .. }) = &local.init else {
            let tree = self.uninitialised(pattern)?;
            return Ok(Code { rust: quote!(#(#attrs)* #let_token #pattern #annotation;), tree });
        };
        if let (Expr::Closure(closure), None, None) = (unparenthesised(expr), &declared, diverge) {
            let rust = self.named_closure(pattern, closure)?;
            let rust = quote!(#(#attrs)* #let_token #pattern = #rust;);
            return Ok(Code { rust, tree: tree::Expr::UNIT });
        }
        let (mut rust, value) = self.initialiser(expr, declared.as_ref())?.boxed();
        let mut matching = Matching::new(diverge.is_some());
        matching.may_bind_references |= matches!(**expr, Expr::Reference(_))
            || self.named_variable(expr).is_some_and(|variable| variable.may_be_reference);
        matching.depth = self.reference_depth(&value);
        let pattern = if diverge.is_none() {
            self.irrefutable(pattern, &mut matching)?
        } else if View::is_needed(pattern, matching.depth, false) {
            let (mut view, at, ty) = (View::default(), pattern.span(), annotation.take());
            let pattern = self.pattern_for(Some(&mut view), pattern, &mut matching)?;
            let typed = quote_spanned!(generated(at)=> ({ let __typed #ty = #rust; __typed }));
            rust = view.tested(&typed, matching.test.take(), at);
            pattern
        } else {
            self.pattern(pattern, &mut matching)?
        };
        let (rust_pattern, pattern) = pattern.split();
        let (rust_otherwise, otherwise) = match diverge {
            Some((else_token, block)) => {
                let (rust, tree) = self.flow(block)?.boxed();
                (quote!(#else_token #rust), Some(tree))
            }
            None => (TokenStream::new(), None),
        };
        let (rust, loads) = (matching.with_constants(rust), self.bind(&pattern, matching));
        Ok(Code {
            rust: quote!(#(#attrs)* #let_token #rust_pattern #annotation = #rust #rust_otherwise; #loads),
            tree: tree::Expr::Let { pattern, value, otherwise },
        })
    }

    /// The same `let` of a reference to its place, if it may read only a part of that.
    fn by_reference(&mut self, local: &Local) -> Option<Local> {
        let place = &local.init.as_ref()?.expr;
        let pattern = if let Pat::Type(typed) = &local.pat { &typed.pat } else { &local.pat };
        if !self.is_read_in_part(place, pattern, false) {
            return None;
        }
        let mut local = local.clone();
        *local.init.as_mut()?.expr = partial::borrowed(place);
        match &mut local.pat {
            Pat::Type(syn::PatType { pat, ty, .. }) => {
                **pat = partial::behind(pattern);
                **ty = syn::parse_quote_spanned!(ty.span()=> &#ty);
            }
            untyped => *untyped = partial::behind(pattern),
        }
        Some(local)
    }

    /// Rust's coercions between references are calls for the runtime's.
    fn initialiser(&mut self, expr: &Expr, declared: Option<&Declared>) -> syn::Result<Code> {
        let Some([_, coercion, _]) = declared.and_then(Declared::reference) else {
            return self.value(expr);
        };
        let Code { rust, mut tree } = self.coerced(expr)?;
        if let Some(Declared::Slice(..)) = declared {
            tree = tree::Expr::AsSlice { reference: tree.into() };
        }
        Ok(Code { rust: quote_spanned!(generated(expr.span())=> #coercion::coerce(#rust)), tree })
    }

    fn uninitialised(&mut self, pattern: &Pat) -> syn::Result<tree::Expr> {
        let Pat::Ident(syn::PatIdent { ident, by_ref: None, subpat: None, .. }) = pattern else {
            return error(pattern, "without a value, `let` declares one variable");
        };
        let variable = self.names.add(ident, true);
        let declaration = tree::Expr::Declare { variable: variable.id };
        self.names.bring_into_scope(variable);
        Ok(declaration)
    }
}

/// Whether a block that ends in this statement has its value.
fn is_value(statement: &Stmt) -> bool {
    matches!(statement, Stmt::Expr(_, None) | Stmt::Macro(syn::StmtMacro { semi_token: None, .. }))
}
