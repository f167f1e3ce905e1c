//! `#[gpu_fn]`: a function that kernels and the host call.
//!
//! To a kernel it returns its arguments bound to its code. The kernel learns the code from that
//! value's type, so helpers follow Rust's paths, privacy and inference. To the host it returns the
//! result. It tells the two apart by its last argument, which a kernel wraps:
//!
//! ```text
//! fn scale(x: f32, by: f32) -> f32
//! fn scale<L: Last<Argument = f32>>(x: f32, by: L) -> L::Returns<f32, impl Helper>
//! ```
//!
//! `self` cannot be wrapped, so a method with no other parameter has a *twin* for kernels to call.
//! A kernel cannot tell `Point::norm(p)` from `Point::splat(x)`, and this macro cannot tell whether
//! it is in an `impl`, so every function with one parameter has a twin.
//!
//! An operator's method must keep its signature, so it always runs at once.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{GenericParam, Ident, Lifetime, ReturnType, Type};

use super::body::{self, Translation};
use super::signature::{Declared, Function, Parameter};
use super::{Errors, runtime};

/// What a generated function returns.
#[derive(Clone, Copy, PartialEq)]
enum Returns {
    Result,
    Helper,
    /// Whichever its last argument asks for.
    Either,
    /// A `Helper`, under the twin's name.
    Twin,
}

struct Helper<'f> {
    function: &'f Function,
    parameters: Vec<Parameter>,
    output: Option<&'f Type>,
    /// Nothing if the function is rejected.
    translation: Option<Translation>,
}

/// Expands `#[gpu_fn]`. A rejected helper keeps its signature, so its callers draw no errors.
pub fn expand_helper(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let function = match Function::new(item) {
        Ok(function) => function,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = Errors::default();
    if let Some(token) = attribute.into_iter().next() {
        errors.push(syn::Error::new(token.span(), "`#[gpu_fn]` takes no arguments"));
    }
    let parameters = function.parameters(&mut errors);
    let output = output(&function, &mut errors);
    let translation = errors.keep(body::translate(&function, &parameters, Vec::new(), output));
    let error = errors.finish().err().map(syn::Error::into_compile_error);
    let translation = translation.filter(|_| error.is_none());
    let functions = Helper { function: &function, parameters, output, translation }.functions();
    quote!(#error #functions)
}

/// The name by which kernels call a function with one parameter that may be a method.
pub(super) fn twin_of(name: &Ident) -> Ident {
    format_ident!("__gpu_fn_{}", name.unraw(), span = name.span())
}

fn output<'f>(function: &'f Function, errors: &mut Errors) -> Option<&'f Type> {
    let ReturnType::Type(_, ty) = &function.signature.output else { return None };
    match (Declared::new(ty), &**ty) {
        (_, Type::ImplTrait(_) | Type::Never(_)) => {
            errors.refuse(ty, "name the type of the result")
        }
        (Declared::Value(_), _) => return Some(ty),
        _ => {
            errors.refuse(ty, "a `#[gpu_fn]` cannot return a reference; return a value or an index")
        }
    }
    None
}

impl Helper<'_> {
    fn functions(&self) -> TokenStream {
        let (span, rt) = (Span::mixed_site(), runtime(Span::call_site()));
        let (name, bound) = (&self.function.signature.ident, self.bound());
        let is_operator = body::operator_named(name, self.parameters.len()).is_some();
        let Some(last) = self.parameters.last() else { return self.item(Returns::Helper, &bound) };
        let (first, last_name) = (&self.parameters[0], &last.name);
        let own = if first.is_receiver && is_operator {
            let left = &first.name;
            let right = if last.is_receiver { quote!(()) } else { quote!(#last_name) };
            let run = match self.translation {
                Some(_) => quote!(#rt::run_operator((#left, #right), #bound)),
                None => quote!(#rt::never()),
            };
            return self.item(Returns::Result, &run);
        } else if last.is_receiver {
            let generics = self.function.signature.generics.params.iter();
            let generics = generics.filter_map(|parameter| match parameter {
                GenericParam::Type(it) => Some(&it.ident),
                GenericParam::Const(it) => Some(&it.ident),
                GenericParam::Lifetime(_) => None,
            });
            let (twin, unsafety) = (twin_of(name), self.function.unsafety());
            let call = quote_spanned!(span=> #unsafety { #last_name.#twin::<#(#generics),*>() });
            self.item(Returns::Result, &quote!(#rt::run_on_host(#call)))
        } else {
            self.item(
                Returns::Either,
                &quote!(#rt::Last::call(#last_name, move |#last_name| #bound)),
            )
        };
        let twin = (self.parameters.len() == 1).then(|| self.item(Returns::Twin, &bound));
        quote!(#own #twin)
    }

    fn item(&self, returns: Returns, body: &TokenStream) -> TokenStream {
        let Function { visibility, signature, .. } = self.function;
        let (rt, last) = (runtime(Span::call_site()), Ident::new("__Last", Span::mixed_site()));
        let (mut lifetimes, mut inputs, mut last_bound) = (Vec::new(), Vec::new(), None);
        for (n, Parameter { name, declared, is_receiver, .. }) in self.parameters.iter().enumerate()
        {
            let lifetime = Lifetime::new(&format!("'r{n}"), Span::mixed_site());
            let ty = declared.living(&quote!(#lifetime));
            let coercion = declared.reference();
            let coercion =
                coercion.map(|[_, name, arguments]| quote!(#name<#lifetime, #arguments>));
            inputs.push(if *is_receiver {
                quote!(#name)
            } else if returns == Returns::Either && n + 1 == self.parameters.len() {
                last_bound = Some(match coercion {
                    Some(coercion) => quote!(#last: #rt::Last<#rt::Borrowed, Argument: #coercion>),
                    None => quote!(#last: #rt::Last<#rt::Owned, Argument = #ty>),
                });
                quote!(#name: #last)
            } else if let Some(coercion) = coercion {
                quote!(#name: impl #coercion)
            } else {
                quote!(#name: #ty)
            });
            if !matches!(declared, Declared::Value(_)) {
                lifetimes.push(lifetime);
            }
        }

        let result = self.output.map_or(quote!(()), |ty| quote!(#ty));
        let helper = quote!(impl ::gpu_pipeline::kernel::Helper<Output = #result>);
        let (name, output) = match returns {
            Returns::Result => (signature.ident.clone(), result),
            Returns::Helper => (signature.ident.clone(), helper),
            Returns::Either => (signature.ident.clone(), quote!(#last::Returns<#result, #helper>)),
            Returns::Twin => (twin_of(&signature.ident), helper),
        };
        let (attributes, generics) = (self.attributes(returns), self.function.generics());
        let (unsafety, fn_token) = (self.function.unsafety(), signature.fn_token);
        let bounds = &signature.generics.where_clause;
        quote! {
            #attributes
            #visibility #unsafety #fn_token #name<#(#lifetimes,)* #generics #last_bound>(#(#inputs),*)
                -> #output #bounds
            { #body }
        }
    }

    fn attributes(&self, returns: Returns) -> TokenStream {
        let mut own = self.function.attributes.clone();
        let mut added = body::lints();
        if !own.iter().any(|attribute| attribute.path().is_ident("inline")) {
            added.extend(quote!(#[inline]));
        }
        if self.translation.is_none() {
            added.extend(quote!(#[allow(unused_variables)]));
        }
        if self.parameters.len() == 1 {
            // A program may use only one of the function and its twin.
            added.extend(quote!(#[allow(dead_code, deprecated, unfulfilled_lint_expectations)]));
        }
        if returns == Returns::Twin {
            own.retain(|attribute| !attribute.path().is_ident("doc"));
            added.extend(quote!(#[doc(hidden)] #[allow(non_snake_case)]));
        }
        quote!(#(#own)* #added)
    }

    /// The arguments, bound to the code.
    fn bound(&self) -> TokenStream {
        let rt = runtime(Span::call_site());
        let Some(Translation {
            declarations, patterns, statements, describe, builtin, waits, ..
        }) = &self.translation
        else {
            let result = self.output.map_or(quote!(()), |ty| quote!(#ty));
            return quote!(#rt::rejected::<#result>());
        };
        let argument = |Parameter { name, declared, .. }: &Parameter| match declared.reference() {
            Some([_, coercion, arguments]) => quote!(#coercion::<#arguments>::coerce(#name)),
            None => quote!(#name),
        };
        let arguments = self.parameters.iter().map(argument);
        let types = self.parameters.iter().map(|parameter| parameter.declared.in_body());
        let (name, builtin) = (self.function.signature.ident.to_string(), builtin.iter());
        let body = quote_spanned! {Span::mixed_site()=> {
            #(#rt::expect_kernel(__thread, #name, #builtin);)*
            let (#(#patterns,)*): (#(#types,)*) = __arguments;
            #statements
        }};
        // A helper that cannot wait runs at once, so that its caller need not store its variables.
        let running = if *waits {
            quote!(::core::convert::identity(#[inline] async move #body))
        } else {
            quote!(::core::future::ready(::core::convert::identity(#[inline] move || #body)()))
        };
        quote_spanned! {Span::mixed_site()=>
            #rt::bind((#(#arguments,)*), || {
                #declarations
                #rt::parts(
                    #[inline(always)]
                    move |__thread, __arguments| #running,
                    #describe,
                )
            })
        }
    }
}
