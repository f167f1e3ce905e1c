//! The function around the body.

use proc_macro2::{Literal, TokenStream};
use quote::{quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{AttrStyle, FnArg, ItemFn, Pat, ReturnType, Type};

use super::handles::{own_gpu, scope};
use super::numbers::first_value;
use super::{Emitter, on_host};
use crate::pipeline::Resolved;
use crate::pipeline::companion::{self, Companion};
use crate::pipeline::plan::Plan;
use crate::pipeline::report::Diagnostic;
use crate::pipeline::syntax::names::{
    BindingId, binding_of, hide, is_cfg, mentions, private, untagged,
};
use crate::pipeline::syntax::restore::restore;
use crate::pipeline::syntax::shadowing::hygiene_checks;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{Act, Spelling, Tables, Tree};

/// The whole expansion.
pub fn function(resolved: &Resolved, plan: &Plan) -> TokenStream {
    let Resolved { function, facts, bindings, hidden, visible, .. } = resolved;
    let tree = plan.tree();
    let sided = tree.additions.gaps.iter().flatten().flat_map(|act| match act {
        Act::Sync { if_on_host, .. } => &if_on_host[..],
        _ => &[],
    });
    let mut emitter = Emitter {
        tree,
        facts,
        bindings,
        sided: sided.copied().collect(),
        at: Extent::at(tree.body.braces),
        prelude: TokenStream::new(),
        declarations: TokenStream::new(),
        required: Default::default(),
        standard: Default::default(),
        is_recorded: false,
        keeps_failure: false,
        alike: None,
        counters: Vec::new(),
        names: 0,
    };
    let mut function = ItemFn {
        block: Box::new(syn::Block { brace_token: function.block.brace_token, stmts: Vec::new() }),
        ..signature_of(function)
    };
    if let Some(FnArg::Receiver(receiver)) = function
        .sig
        .inputs
        .first_mut()
        .filter(|_| hidden.contains(&BindingId(0)) && !visible.contains(&BindingId(0)))
    {
        receiver.self_token.span = hide(receiver.self_token.span);
    }

    let mut statements = emitter.opening(&function, resolved.options.eager);
    statements.extend([hygiene_checks(bindings, hidden, visible), emitter.schedule()]);
    let body = emitter.statements(&tree.body);
    statements.extend(if tree.tables.may_hide_return {
        intercepted(&mut function, resolved, &tree.tables, &body)
    } else {
        body
    });
    let mut code = stand_in(&function, statements);
    code.extend(companion(resolved));
    restore(code, bindings, hidden, visible, &resolved.originals)
}

/// A function without its statements.
fn signature_of(function: &ItemFn) -> ItemFn {
    let ItemFn { attrs, vis, modifiers, sig, .. } = function;
    ItemFn {
        attrs: attrs.clone(),
        vis: vis.clone(),
        modifiers: modifiers.clone(),
        sig: sig.clone(),
        block: syn::parse_quote!({}),
    }
}

/// Puts `body` in place of the function's own.
pub fn stand_in(function: &ItemFn, body: TokenStream) -> TokenStream {
    let ItemFn { attrs, vis, modifiers, sig, block } = function;
    let mut sig = sig.clone();
    for input in &mut sig.inputs {
        if let FnArg::Typed(typed) = input {
            typed.attrs.retain(|attribute| !attribute.path().is_ident("out"));
        }
    }
    let (outer, inner): (Vec<_>, Vec<_>) =
        attrs.iter().partition(|it| matches!(it.style, AttrStyle::Outer));
    let defaultness = modifiers.defaultness;
    // The proof takes a literal at its word.
    let mut code = quote!(#(#outer)* #[forbid(overflowing_literals)] #vis #defaultness #sig);
    block.brace_token.surround(&mut code, |code| code.extend([quote!(#(#inner)*), body]));
    code
}

impl Emitter<'_> {
    /// The errors that hold whatever the types are, and what starts the call.
    fn opening(&mut self, function: &ItemFn, eager: bool) -> TokenStream {
        let Tree { tables, additions, .. } = self.tree;
        let mut code: TokenStream = tables
            .refusals
            .iter()
            .map(|it| it.refusal.to_compile_error())
            .map(|it| quote!(#it;))
            .collect();
        code.extend(additions.errors.iter().map(Diagnostic::always));
        for (id, spelling) in &tables.spelt {
            let name = self.bindings[id.0].tagged(*id);
            code.extend(match spelling {
                Spelling::Unsigned => quote!(__rt::unsigned(#name);),
                Spelling::Scalar => quote!(__rt::scalar(#name);),
            });
        }

        let constants = tables.doubted_constants.iter().copied().map(first_value);
        code.extend(quote!(#(let #constants = ::core::cell::OnceCell::new();)*));

        let mut gpus = Vec::new();
        for (index, gpu) in self.facts.gpus.iter().enumerate() {
            let (written, own, span) =
                (&gpu.expr, own_gpu(index), hide(Extent::of(&gpu.expr).start));
            if gpu.fields.is_empty() {
                gpus.push(quote_spanned!(span=> __rt::gpu(#written)));
            } else {
                // The field is read here and not where it is written, so no code may run on the way.
                code.extend(
                    self.apart(|this| this.require_field_of_gpu(&tables.gpu_fields[&index])).0,
                );
                // A copy leaves the struct free to be borrowed.
                code.extend(quote_spanned!(span=> let #own = __rt::copy_of_gpu(&#written);));
                gpus.push(quote!(&#own));
            }
        }
        let streams: Vec<_> = match &additions.schedule {
            Some(schedule) => (0..schedule.streams).map(|index| format!("auto {index}")).collect(),
            None => tables.streams.iter().map(ToString::to_string).collect(),
        };
        let (name, [call, list]) = (untagged(&function.sig.ident), ["call", "gpus"].map(private));
        code.extend(quote! {
            let #list = [#(#gpus),*];
            let #call = &{
                static INFO: __rt::Info = __rt::Info { name: #name, eager: #eager, streams: &[#(#streams),*] };
                unsafe { __rt::Call::enter(&#list, &INFO) }?
            };
        });
        if self.facts.calls_twins {
            code.extend(quote!(
                #[allow(unused_imports)]
                use __rt::twins::*;
            ));
        }
        if self.facts.parameters.values().any(|it| it.out) {
            code.extend(quote!(#call.promise();));
        }
        code
    }

    /// The streams, events and flags of `auto`.
    fn schedule(&self) -> TokenStream {
        let Some(schedule) = &self.tree.additions.schedule else { return TokenStream::new() };
        let (scope, [streams, events]) = (
            scope(self.tree.tables.auto_gpu.unwrap_or_default()),
            ["streams", "events"].map(private),
        );
        let (indices, count) = (
            (0..schedule.streams).map(Literal::u32_unsuffixed),
            Literal::u32_unsuffixed(schedule.events),
        );
        let open = if schedule.is_dynamic { quote!(tasks) } else { quote!(stream) };
        let events = (schedule.events > 0)
            .then(|| quote!(let mut #events = [__rt::Scope::event(#scope); #count];));
        let flags = self.sided.iter().copied().map(on_host);
        quote! {
            let #streams = [#(__rt::Scope::#open(#scope, #indices)?),*];
            #events
            #(let mut #flags = false;)*
        }
    }
}

/// Runs a body in a closure, so that a `return Ok` that a macro hides still passes through the
/// call's last wait, and gives any fault as the function's error.
fn intercepted(
    function: &mut ItemFn,
    Resolved { facts, .. }: &Resolved,
    tables: &Tables,
    body: &TokenStream,
) -> TokenStream {
    // Parameters that may have destructors move in first, so that they are dropped in Rust's order.
    let (mut moves, mut types) = (Vec::new(), TokenStream::new());
    // A new variable could have a shorter lifetime than its parameter, and so borrow a local.
    let mut keep_type = |name: &syn::Ident, position: usize, conditions: &TokenStream| {
        let ty = private(&format!("type_{position}"));
        types.extend(quote!(#conditions let #ty = __rt::exact_type(&mut #name);));
        quote!(#conditions __rt::has_type(&mut #name, #ty);)
    };
    let is_needed_outside = |id: &BindingId| {
        facts.gpus.iter().any(|gpu| gpu.parameter == *id)
            || tables.spelt.iter().any(|(it, _)| *it == *id)
    };
    for (position, input) in function.sig.inputs.iter_mut().enumerate() {
        // What `#[cfg]` removes with a parameter.
        let conditions: TokenStream = match &*input {
            FnArg::Typed(typed) => {
                typed.attrs.iter().filter(|it| is_cfg(it)).map(|it| quote!(#it)).collect()
            }
            FnArg::Receiver(_) => TokenStream::new(),
        };
        if let FnArg::Receiver(receiver) = input {
            // Without this, the closure would take only the fields that the body moves.
            let this = receiver.self_token;
            moves.push(quote!(let _ = &#this;));
        } else if let FnArg::Typed(typed) = input
            && !matches!(&*typed.pat, Pat::Ident(it) if it.by_ref.is_none() && it.subpat.is_none())
            && !matches!(&*typed.ty, Type::Reference(_))
            && !mentions(&typed.pat).iter().any(is_needed_outside)
        {
            let name = private(&format!("_parameter_{position}"));
            let pattern = std::mem::replace(&mut *typed.pat, syn::parse_quote!(mut #name));
            let kept = keep_type(&name, position, &conditions);
            let lints = typed.attrs.extract_if(.., |it| !is_cfg(it) && !it.path().is_ident("out"));
            moves.push(quote! {
                #conditions #[allow(clippy::all, clippy::pedantic)] let mut #name = #name;
                #kept
                #conditions #(#lints)* #[allow(clippy::all, clippy::pedantic)] let #pattern = #name;
            });
        } else if let FnArg::Typed(typed) = input
            && let Pat::Ident(pattern) = &mut *typed.pat
            && let Some(id) = binding_of(&pattern.ident)
            && facts
                .parameters
                .get(&id)
                .is_some_and(|it| it.reference.is_none() && !it.is_part && !it.is_number())
        {
            let (mutability, name) = (pattern.mutability, &pattern.ident);
            let kept = mutability.map(|_| keep_type(name, position, &conditions));
            moves.push(
                quote!(#conditions #[allow(clippy::all, clippy::pedantic)] let #mutability #name = #name; #kept),
            );
        }
    }
    let mut result = function.sig.output.clone();
    if let ReturnType::Type(_, ty) = &mut result {
        Inferred.visit_type_mut(ty);
    }
    let [call, guard] = ["call", "_guard"].map(private);
    // The body keeps its own braces, whose edition decides when its temporaries are dropped.
    let body = quote_spanned!(function.block.brace_token.span.join()=> { #body });
    quote!(#types __rt::settled(#call, || #result { #(#moves)* let #guard = #call.guard(); #body }))
}

/// Replaces each `impl Trait`, which a closure's type cannot hold, with `_`.
struct Inferred;

impl VisitMut for Inferred {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::ImplTrait(_) => *ty = syn::parse_quote!(_),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}

/// See [`Companion`].
fn companion(Resolved { function, companion, .. }: &Resolved) -> TokenStream {
    let (visibility, own) = (&function.vis, &function.sig.ident);
    match companion {
        Companion::None => TokenStream::new(),
        Companion::Type { outs, result } => {
            let outs = outs.iter().copied().map(Literal::usize_unsuffixed);
            let variant =
                result.as_ref().map(|it| quote!(__Recordable(::core::marker::PhantomData<#it>)));
            let last = format!("::{own}");
            let recordable = result.as_ref().map(|_| quote! {
                    impl __rt::Recordable for #own {}
                    impl __rt::Declared for #own {
                        const PATH: &'static ::core::primitive::str = ::core::concat!(::core::module_path!(), #last);
                    }
                });
            quote! {
                #[doc(hidden)]
                #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
                #visibility enum #own { #variant }
                #(impl __rt::OutAt<#outs> for #own {})*
                #recordable
            }
        }
        // No trait's function can be `const`, so an implementation cannot inherit this.
        Companion::Method { takes, result } => {
            let name = companion::name(own);
            quote! {
                #[doc(hidden)]
                #visibility const fn #name(&self) -> __rt::Companion<__rt::#takes, #result> {
                    ::core::marker::PhantomData
                }
            }
        }
    }
}
