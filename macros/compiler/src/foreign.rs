//! `#[gpu_foreign]`: a function that pairs a library call with its arguments.
//!
//! The arguments travel as words, as a kernel's do. So a call can be issued late and many times,
//! and a graph can tell when they have changed. Three closures read them back: for the body, for
//! the check and for the CPU's twin.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, Expr, FnArg, GenericParam, Ident, ItemFn, Pat, PatType, Result, Safety, Type};

use crate::nesting;

/// Expands `#[gpu_foreign]`. A rejected declaration keeps its signature if it has a usable one, so
/// that its callers draw no errors.
pub fn expand(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let declaration = match Declaration::new(item) {
        Ok(declaration) => declaration,
        Err(error) => return error.into_compile_error(),
    };
    let expansion = Options::new(attribute).and_then(|options| {
        let (header, body) = (declaration.header(options.capture), declaration.body(&options)?);
        Ok(quote!(#header { #body }))
    });
    expansion.unwrap_or_else(|error| {
        let (error, header) = (error.into_compile_error(), declaration.header(true));
        quote!(#error #[allow(unused_variables)] #header { ::gpu_pipeline::__private::never() })
    })
}

fn refuse<T>(tokens: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

fn runtime(at: Span) -> TokenStream {
    quote_spanned!(Span::mixed_site().located_at(at)=> ::gpu_pipeline::__private::foreign)
}

#[derive(Default)]
struct Options {
    capture: bool,
    check: Option<Expr>,
    cpu: Option<Expr>,
}

impl Options {
    fn new(attribute: TokenStream) -> Result<Self> {
        nesting::check(&attribute)?;
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            let is_repeated = if meta.path.is_ident("capture") {
                std::mem::replace(&mut options.capture, true)
            } else if meta.path.is_ident("check") {
                options.check.replace(meta.value()?.parse()?).is_some()
            } else if meta.path.is_ident("cpu") {
                options.cpu.replace(meta.value()?.parse()?).is_some()
            } else {
                return Err(meta.error("expected `capture`, `check = ..` or `cpu = ..`"));
            };
            if is_repeated { refuse(meta.path, "this is given twice") } else { Ok(()) }
        });
        parser.parse2(attribute).map(|()| options)
    }
}

struct Declaration {
    function: ItemFn,
    stream: PatType,
    parameters: Vec<Parameter>,
}

struct Parameter {
    /// Its name in the generated signature.
    name: Ident,
    pattern: Pat,
    kind: Kind,
    /// The type of the value, the elements or the handle.
    ty: Type,
    /// `In`, `InOut` or `Out`; for a value it means nothing.
    view: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Value,
    Buffer,
    Handle,
}

/// How a function gets its buffers.
#[derive(Clone, Copy)]
enum Buffers {
    Raw,
    Slices,
}

impl Declaration {
    fn new(item: TokenStream) -> Result<Self> {
        nesting::check(&item)?;
        let function: ItemFn = syn::parse2(item)?;
        let mut inputs = Vec::new();
        for input in &function.sig.inputs {
            match input {
                FnArg::Typed(typed) => inputs.push(typed),
                FnArg::Receiver(receiver) => {
                    return refuse(receiver, "a library call cannot take `self`; pass a handle");
                }
            }
        }
        let is_stream = |ty: &Type| {
            matches!(ungrouped(ty), Type::Path(path)
                if path.path.segments.last().is_some_and(|last| last.ident == "RawStream"))
        };
        let Some((&stream, rest)) = inputs.split_first().filter(|split| is_stream(&split.0.ty))
        else {
            let advice = "add `stream: RawStream` as the first parameter; `s.call` supplies it";
            return refuse(&function.sig.ident, advice);
        };
        let parameters = rest.iter().enumerate().map(|(n, typed)| Parameter::new(n, typed));
        let (stream, parameters) = (stream.clone(), parameters.collect::<Result<_>>()?);
        Ok(Self { function, stream, parameters })
    }

    /// Returns the declaration's `unsafe`.
    fn check(&self) -> Result<Span> {
        let signature = &self.function.sig;
        let extras = [
            signature.constness.map(ToTokens::into_token_stream),
            signature.asyncness.map(ToTokens::into_token_stream),
            signature.abi.as_ref().map(ToTokens::into_token_stream),
            signature.variadic.as_ref().map(ToTokens::into_token_stream),
            signature.generics.lifetimes().next().map(ToTokens::into_token_stream),
        ];
        if let Some(extra) = extras.into_iter().flatten().next() {
            return refuse(extra, "a library call cannot have this; remove it");
        }
        match signature.safety {
            Safety::Unsafe(token) => Ok(token.span),
            _ => refuse(
                signature.fn_token,
                "declare a library call as `unsafe fn`: you vouch that it works only on its \
                 stream, and accesses its buffers as declared",
            ),
        }
    }

    fn generics(&self) -> impl Iterator<Item = &GenericParam> {
        let all = self.function.sig.generics.params.iter();
        all.filter(|parameter| !matches!(parameter, GenericParam::Lifetime(_)))
    }

    fn header(&self, capture: bool) -> TokenStream {
        let ItemFn { attrs, vis, sig, .. } = &self.function;
        let (fn_token, name, bounds) = (sig.fn_token, &sig.ident, &sig.generics.where_clause);
        let (generics, inputs) = (self.generics(), self.parameters.iter().map(Parameter::outer));
        quote! {
            #(#attrs)*
            #[allow(clippy::too_many_arguments, clippy::needless_lifetimes)]
            #vis #fn_token #name<'step, #(#generics),*>(#(#inputs),*)
                -> ::gpu_pipeline::foreign::ForeignCall<'step, #capture> #bounds
        }
    }

    fn body(&self, options: &Options) -> Result<TokenStream> {
        let (vouch, span, rt) = (self.check()?, Span::mixed_site(), runtime(Span::call_site()));
        let ItemFn { sig, block, .. } = &self.function;
        let (name, capture) = (sig.ident.unraw().to_string(), options.capture);
        let (stream, output, bounds) = (&self.stream, &sig.output, &sig.generics.where_clause);
        let (generics, patterns) = (self.generics(), self.parameters.iter().map(|it| &it.pattern));
        let types = self.parameters.iter().map(|parameter| parameter.inner(Buffers::Raw));
        let unsafety = quote_spanned!(vouch=> unsafe);
        let names = self.generics().filter_map(|generic| match generic {
            GenericParam::Type(ty) => Some(&ty.ident),
            GenericParam::Const(constant) => Some(&constant.ident),
            GenericParam::Lifetime(_) => None,
        });
        let raw = self.parameters.iter().map(|parameter| parameter.read(Buffers::Raw));
        let check = self.helper(options.check.as_ref(), Buffers::Raw);
        let twin = self.helper(options.cpu.as_ref(), Buffers::Slices);
        let additions = self.parameters.iter().map(Parameter::add);
        Ok(quote_spanned! {span=>
            #[allow(clippy::too_many_arguments)]
            #unsafety fn __body<#(#generics),*>(#stream, #(#patterns: #types),*) #output #bounds #block
            #[allow(unused_mut, unused_unsafe, clippy::type_complexity, clippy::undocumented_unsafe_blocks)]
            let mut __call = {
                let __function = &const {
                    #rt::Function {
                        name: #name,
                        capture: #capture,
                        body: |__stream, mut __words| #rt::Outcome::into_result(unsafe {
                            __body::<#(#names),*>(__stream, #(#raw),*)
                        }),
                        check: #check,
                        twin: #twin,
                    }
                };
                unsafe { #rt::start(__function, ::gpu_pipeline::__private::Origin::of(|| ())) }
            };
            #(#additions)*
            __call
        })
    }

    /// The closure that calls a check or twin, if there is one.
    fn helper(&self, function: Option<&Expr>, buffers: Buffers) -> TokenStream {
        let Some(function) = function else { return quote!(::core::option::Option::None) };
        let (span, rt) = (Span::mixed_site(), runtime(function.span()));
        let types = self.parameters.iter().map(|parameter| parameter.inner(buffers));
        let arguments = self.parameters.iter().map(|parameter| parameter.read(buffers));
        quote_spanned! {span=>
            ::core::option::Option::Some(|mut __words| {
                let __function: fn(#(#types),*) -> _ = #function;
                #rt::Outcome::into_result(unsafe { __function(#(#arguments),*) })
            })
        }
    }
}

impl Parameter {
    fn new(position: usize, typed: &PatType) -> Result<Self> {
        let (kind, ty, mut view) = match ungrouped(&typed.ty) {
            Type::Reference(reference) => {
                let view = if reference.mutability.is_some() { "InOut" } else { "In" };
                match ungrouped(&reference.elem) {
                    Type::Slice(slice) => (Kind::Buffer, &*slice.elem, view),
                    handle => (Kind::Handle, handle, view),
                }
            }
            value => (Kind::Value, value, "In"),
        };
        if let Type::ImplTrait(_) = ungrouped(ty) {
            return refuse(ty, "name this type with a type parameter");
        }
        for attribute in &typed.attrs {
            if !matches!(&attribute.meta, syn::Meta::Path(path) if path.is_ident("out")) {
                return refuse(attribute, "the only attribute of a parameter is `#[out]`");
            } else if (kind, view) != (Kind::Buffer, "InOut") {
                return refuse(attribute, "`#[out]` goes on a `&mut [T]` parameter");
            }
            view = "Out";
        }
        let name = match &*typed.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("argument{position}", span = Span::mixed_site()),
        };
        Ok(Self { name, pattern: (*typed.pat).clone(), kind, ty: ty.clone(), view })
    }

    fn writes(&self) -> bool {
        self.view != "In"
    }

    /// As a pipeline sees it.
    fn outer(&self) -> TokenStream {
        let (Self { name, ty, .. }, rt) = (self, runtime(self.ty.span()));
        let view = format_ident!("{}", self.view);
        match self.kind {
            Kind::Value => quote!(#name: #ty),
            Kind::Buffer => quote!(#name: ::gpu_pipeline::#view<'step, #ty>),
            Kind::Handle => quote!(#name: ::gpu_pipeline::#view<'step, #rt::Token<#ty>>),
        }
    }

    /// Its type for a body, check or twin.
    fn inner(&self, buffers: Buffers) -> TokenStream {
        let (ty, rt) = (&self.ty, runtime(self.ty.span()));
        match (self.kind, buffers, self.writes()) {
            (Kind::Value, ..) => quote!(#ty),
            (Kind::Handle, ..) => quote!(&#rt::Value<#ty>),
            (Kind::Buffer, Buffers::Raw, false) => quote!(*const [#ty]),
            (Kind::Buffer, Buffers::Raw, true) => quote!(*mut [#ty]),
            (Kind::Buffer, Buffers::Slices, false) => quote!(&[#ty]),
            (Kind::Buffer, Buffers::Slices, true) => quote!(&mut [#ty]),
        }
    }

    /// Takes it from the words.
    fn read(&self, buffers: Buffers) -> TokenStream {
        let (ty, span) = (&self.ty, Span::mixed_site().located_at(self.ty.span()));
        let method = match (self.kind, buffers, self.writes()) {
            (Kind::Value, ..) => "value",
            (Kind::Handle, ..) => "handle",
            (Kind::Buffer, Buffers::Raw, false) => "raw",
            (Kind::Buffer, Buffers::Raw, true) => "raw_mut",
            (Kind::Buffer, Buffers::Slices, false) => "slice",
            (Kind::Buffer, Buffers::Slices, true) => "slice_mut",
        };
        let method = Ident::new(method, span);
        quote_spanned!(span=> __words.#method::<#ty>())
    }

    fn add(&self) -> TokenStream {
        let (Self { name, ty, .. }, rt) = (self, runtime(self.ty.span()));
        let span = Span::mixed_site().located_at(ty.span());
        match self.kind {
            Kind::Value => quote_spanned!(span=> #rt::add_value::<#ty, _>(&mut __call, #name);),
            Kind::Buffer => quote_spanned!(span=> #rt::add_buffer(&mut __call, #name);),
            Kind::Handle => quote_spanned!(span=> #rt::add_handle(&mut __call, #name);),
        }
    }
}

fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => ungrouped(&inner.elem),
        Type::Paren(inner) => ungrouped(&inner.elem),
        _ => ty,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_declaration_is_told_what_to_write() {
        let good = "unsafe fn f(s: RawStream, x: &mut [f32]) {}";
        let cases = [
            ("", "fn f(s: RawStream) {}", "as `unsafe fn`"),
            ("", "unsafe fn f(x: &[f32]) {}", "add `stream: RawStream`"),
            ("", "unsafe fn f() {}", "add `stream: RawStream`"),
            ("", "unsafe fn f(&self, s: RawStream) {}", "pass a handle"),
            ("", "async unsafe fn f(s: RawStream) {}", "remove it"),
            ("", "unsafe fn f<'a>(s: RawStream, x: &'a [f32]) {}", "remove it"),
            ("", "unsafe fn f(s: RawStream, #[out] x: &[f32]) {}", "goes on a `&mut [T]`"),
            ("", "unsafe fn f(s: RawStream, #[out] x: &mut Blas) {}", "goes on a `&mut [T]`"),
            ("", "unsafe fn f(s: RawStream, #[cfg(a)] x: u32) {}", "the only attribute"),
            ("", "unsafe fn f(s: RawStream, x: impl Copy) {}", "type parameter"),
            ("graph", good, "expected `capture`"),
            ("cpu = a, cpu = b", good, "given twice"),
        ];
        let text = |attribute: &str, item: &str| {
            expand(attribute.parse().unwrap(), item.parse().unwrap()).to_string()
        };
        for (attribute, item, advice) in cases {
            assert!(text(attribute, item).contains(advice), "{item}: {}", text(attribute, item));
        }
        assert!(!text("capture, check = a, cpu = b", good).contains("compile_error"));
    }
}
