//! Closures that have a name. In Rust each is a closure that can fault; the linker inlines it.

use gpu_pipeline_ir::tree::{self, Routine};
use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{ExprCall, ExprClosure, Ident, Pat, PatIdent, ReturnType};

use super::names::TargetKind;
use super::{Body, Code, Declared, error, fallible, generated, runtime, split_all, thread};

pub(super) const NO_VALUE: &str = "a kernel's closure is no value: name it with `let` and call it, \
                                   or give it to a method such as `map`";

/// A closure that has been translated.
pub(super) struct Closure {
    pub routine: Routine,
    /// Whether it is `async` in Rust, because it may wait for other threads.
    waits: bool,
}

impl Body {
    /// The Rust of the closure in `let pattern = closure;`.
    pub(super) fn named_closure(
        &mut self,
        pattern: &Pat,
        closure: &ExprClosure,
    ) -> syn::Result<TokenStream> {
        let Pat::Ident(PatIdent { ident, by_ref: None, subpat: None, .. }) = pattern else {
            return error(closure, NO_VALUE);
        };
        self.check_closure(closure)?;
        let inputs: Vec<(&Pat, Option<Declared>)> = (closure.inputs.iter())
            .map(|input| match input {
                Pat::Type(typed) => (&*typed.pat, Some(Declared::new(&typed.ty))),
                untyped => (untyped, None),
            })
            .collect();
        let waits = self.waits;
        let (parts, target) = self.as_target(None, TargetKind::Routine, |body| {
            let patterns =
                body.parameters(inputs.iter().map(|(pattern, ty)| (*pattern, ty.as_ref())))?;
            syn::Result::Ok((patterns, body.value(&closure.body)?))
        });
        let ((patterns, loads), Code { rust, tree: body }) = parts?;
        let ((patterns, parameters), waits) = (split_all(patterns), self.waits != waits);

        let mut variable = self.names.add(ident, false);
        variable.closure = Some(self.closures.len());
        self.names.bring_into_scope(variable);
        self.closures.push(Closure { routine: Routine { parameters, target, body }, waits });

        let types = inputs.iter().map(|(_, ty)| ty.as_ref().map_or(quote!(_), Declared::in_body));
        let output = match &closure.output {
            ReturnType::Type(_, ty) => Declared::new(ty).in_body(),
            ReturnType::Default => quote!(_),
        };
        let (span, rt) = (generated(ident.span()), runtime(ident.span()));
        let take_mode = super::take_mode();
        let mode = waits.then(|| quote_spanned!(span=> async));
        Ok(quote_spanned! {span=>
            #mode |__thread: #rt::Thread, #(#patterns: #types),*| -> #rt::Outcome<#output> {
                #take_mode
                #loads
                ::core::result::Result::Ok(#rust)
            }
        })
    }

    /// A call of the closure with this name and number.
    pub(super) fn apply(
        &mut self,
        name: &Ident,
        closure: usize,
        call: &ExprCall,
    ) -> syn::Result<Code> {
        let expected = self.closures[closure].routine.parameters.len();
        super::call::check_count(name, call.args.len(), expected)?;
        let ((rust, arguments), at) = (split_all(self.arguments(&call.args)?), name.span());
        let (thread, number) = (thread(at), self.id() as u64);
        let call = quote_spanned!(generated(at)=> #name(#thread.calling(#number), #(#rust),*));
        let rust = if self.closures[closure].waits {
            self.awaited(&call, at)
        } else {
            fallible(&call, at)
        };
        Ok(Code { rust, tree: tree::Expr::Apply { closure, arguments } })
    }

    /// A closure uses the variables around it, and has no copies. That shows only if one changes.
    pub(super) fn check_closure(&self, closure: &ExprClosure) -> syn::Result<()> {
        closure.modifiers.require_empty()?;
        if closure.asyncness.is_some() || closure.constness.is_some() || closure.lifetimes.is_some()
        {
            return error(closure, "a kernel cannot use this kind of closure");
        }
        let mut mutable = self.names.in_scope().iter().filter(|variable| variable.mutable);
        match closure.capture {
            Some(keyword)
                if mutable.any(|it| mentions(closure.body.to_token_stream(), &it.ident)) =>
            {
                Err(syn::Error::new(
                    keyword.span(),
                    "a kernel's closure cannot copy a `mut` variable; remove `move`",
                ))
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == *name || (ident == "self" && name == "__self"),
        TokenTree::Group(group) => mentions(group.stream(), name),
        _ => false,
    })
}
