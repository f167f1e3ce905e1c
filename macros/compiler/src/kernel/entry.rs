//! `#[gpu_kernel]`: a function that pairs a kernel with its arguments.

use std::cell::Cell;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Lifetime, ReturnType};

use super::body::{self, Translation};
use super::options::Options;
use super::outline::Outline;
use super::signature::{Access, Declared, Function, Parameter, passed};
use super::verdict::{self, Refusal};
use super::{Errors, generated, runtime};

/// The most buffers that one launch takes.
const MOST_BUFFERS: usize = 16;

/// Expands `#[gpu_kernel]`. A rejected kernel keeps its signature, so its callers draw no errors.
pub fn expand_kernel(attribute: TokenStream, item: TokenStream) -> TokenStream {
    let function = match Function::new(item.clone()) {
        Ok(function) => function,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = Errors::default();
    let entry =
        Entry { parameters: function.parameters(&mut errors), function, outline: Cell::default() };
    entry.check(&mut errors);
    let options = errors.keep(Options::new(attribute.clone()));
    let body = options.and_then(|options| errors.keep(entry.body(&options)));
    let rt = runtime(Span::call_site());
    if let Err(error) = errors.finish() {
        let (error, header) = (error.into_compile_error(), entry.header(None));
        return quote!(#error #[allow(unused_variables)] #header { #rt::never() });
    }
    let outline = entry.outline.take();
    match outline.and_then(|it| verdict::refusal(attribute, item, &entry.function, it)) {
        Some(Refusal::OfLaunch { ty, race }) => {
            let header = entry.header(Some((&ty, &race)));
            quote!(#header { #rt::#ty({ #body }) })
        }
        Some(Refusal::OfKernel(error)) => {
            let header = entry.header(None);
            quote!(#header { #error #body })
        }
        None => {
            let header = entry.header(None);
            quote!(#header { #body })
        }
    }
}

struct Entry {
    function: Function,
    parameters: Vec<Parameter>,
    /// That of a Rust kernel, once its body is translated.
    outline: Cell<Option<Outline>>,
}

impl Entry {
    fn buffers(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| !matches!(parameter.declared, Declared::Value(_)))
    }

    fn name(&self) -> String {
        self.function.signature.ident.unraw().to_string()
    }

    fn check(&self, errors: &mut Errors) {
        if let ReturnType::Type(_, ty) = &self.function.signature.output
            && !matches!(&**ty, syn::Type::Tuple(unit) if unit.elems.is_empty())
        {
            errors.refuse(ty, "a kernel returns nothing; write its result to an `#[out]` buffer");
        }
        for parameter in &self.parameters {
            if parameter.is_receiver {
                errors.refuse(&parameter.name, "a kernel cannot take `self`; pass its buffers");
            } else if let Declared::Ref(target, _) = &parameter.declared {
                let advice =
                    "a kernel takes buffers as `&[T]` or `&mut [T]`, and all else by value";
                errors.refuse(target, advice);
            }
        }
        for parameter in self.parameters.iter().filter(|it| it.is_atomic) {
            errors.keep(super::atomic::check(&self.function, parameter));
        }
        if let Some(extra) = self.buffers().nth(MOST_BUFFERS) {
            errors.refuse(&extra.name, format!("a kernel takes at most {MOST_BUFFERS} buffers"));
        }
    }

    /// `race` is that of a [`Refusal::OfLaunch`].
    fn header(&self, race: Option<(&TokenStream, &TokenStream)>) -> TokenStream {
        let Function { attributes, visibility, signature, .. } = &self.function;
        let span = Span::mixed_site();
        let own = self.buffers().next().map(|_| Lifetime::new("'a", span));
        let lifetime = own.clone().unwrap_or_else(|| Lifetime::new("'static", span));
        let inputs = self.parameters.iter().filter(|p| !p.is_receiver).map(|parameter| {
            let (name, ty) = (&parameter.name, parameter.declared.inner());
            let view = match parameter.declared {
                Declared::Value(_) => return quote!(#name: #ty),
                Declared::Slice(_, access)
                | Declared::Ref(_, access)
                | Declared::Optional(_, access) => match access {
                    Access::Read => quote!(::gpu_pipeline::In<#lifetime, #ty>),
                    Access::Write => quote!(::gpu_pipeline::Out<#lifetime, #ty>),
                    Access::ReadWrite if parameter.is_atomic => {
                        quote!(::gpu_pipeline::AtomicInOut<#lifetime, #ty>)
                    }
                    Access::ReadWrite => quote!(::gpu_pipeline::InOut<#lifetime, #ty>),
                },
            };
            match parameter.declared {
                Declared::Optional(..) => quote!(#name: ::core::option::Option<#view>),
                _ => quote!(#name: #view),
            }
        });
        let (name, generics, own) = (&signature.ident, self.function.generics(), own.iter());
        let (fn_token, bounds, lints) =
            (signature.fn_token, &signature.generics.where_clause, body::lints());
        let output = match race {
            Some((ty, race)) => quote!(::gpu_pipeline::__private::kernel::#ty<#lifetime, #race>),
            None => quote!(::gpu_pipeline::Launch<#lifetime>),
        };
        quote! {
            #(#attributes)*
            #lints
            #visibility #fn_token #name<#(#own,)* #generics>(#(#inputs),*) -> #output #bounds
        }
    }

    fn body(&self, options: &Options) -> syn::Result<TokenStream> {
        let (span, rt) = (Span::mixed_site(), runtime(Span::call_site()));
        let (code, arguments) = match options.device_code() {
            Some(code) => self.foreign(options, &code)?,
            None => self.generated(options)?,
        };
        let (name, block, proved) = (self.name(), options.block(), options.key("proved").is_some());
        let sizes = self.parameters.iter().map(|parameter| match &parameter.declared {
            Declared::Value(ty) => quote!(::core::mem::size_of::<#ty>()),
            Declared::Optional(..) => quote!(32),
            _ => quote!(16),
        });
        // A foreign declaration's own `unsafe` is the one that `forbid(unsafe_code)` must see.
        let vouch = self.function.unsafety().map_or(span, |token| token.span);
        let start = quote_spanned!(span=> #rt::arguments::start(__kernel, ::gpu_pipeline::__private::Origin::of(|| ())));
        let start = quote_spanned!(vouch=> unsafe { #start });
        Ok(quote_spanned! {span=>
            let __kernel = const {
                #rt::arguments::fit(&[#(#sizes),*]);
                &const { #rt::Kernel { name: #name, block: #block, proved: #proved, code: #code } }
            };
            #[allow(unused_mut)]
            let mut __launch = #start;
            #arguments
            __launch
        })
    }

    /// The kernel's `Code`, and the statements that add its arguments.
    fn generated(&self, options: &Options) -> syn::Result<(TokenStream, TokenStream)> {
        if let Some(token) = self.function.unsafety() {
            return super::error(
                token,
                "`unsafe fn` declares a foreign kernel, with `source`, `ptx` or `cubin`; in a Rust \
                 kernel, use an `unsafe` block",
            );
        }
        let (rt, body) = (runtime(Span::call_site()), self.closure(options)?);
        Ok((quote!(#rt::Code::Generated(#body)), self.arguments("buffer")))
    }

    fn foreign(
        &self,
        options: &Options,
        code: &TokenStream,
    ) -> syn::Result<(TokenStream, TokenStream)> {
        let rt = runtime(Span::call_site());
        if self.function.unsafety().is_none() {
            return super::error(
                self.function.signature.fn_token,
                "declare a foreign kernel as `unsafe fn`: you vouch that it stays within its \
                 buffers and accesses them as declared",
            );
        }
        if let Some(optional) =
            self.buffers().find(|it| matches!(it.declared, Declared::Optional(..)))
        {
            return super::error(&optional.name, "a foreign kernel's buffers cannot be optional");
        }
        let mut arguments = self.arguments("address");
        let on_cpu = match (self.function.has_body(), options.key("skip_on_cpu")) {
            (true, Some(key)) => {
                return super::error(key, "the CPU runs this kernel's body; remove one");
            }
            (true, None) => {
                arguments.extend(self.arguments("buffer_again"));
                let twin = self.closure(options)?;
                quote!(Twin(#twin))
            }
            (false, Some(_)) => quote!(Skip),
            (false, None) => quote!(Refuse),
        };
        let parameters = self.parameters.iter().map(|parameter| {
            let (name, ty) = (parameter.name.unraw().to_string(), parameter.declared.inner());
            let writes = !matches!(parameter.declared, Declared::Slice(_, Access::Read));
            match parameter.declared {
                Declared::Value(_) => quote!(#rt::Parameter::value::<#ty>(#name)),
                _ => quote!(#rt::Parameter::buffer::<#ty>(#name, #writes)),
            }
        });
        let name = self.name();
        let entry = options.value("name").map_or(quote!(#name), |entry| quote!(#entry));
        let code = quote! {
            #rt::Code::Foreign(#rt::Foreign {
                code: #code,
                entry: #entry,
                parameters: &const { [#(#parameters),*] },
                on_cpu: #rt::OnCpu::#on_cpu,
            })
        };
        Ok((code, arguments))
    }

    fn arguments(&self, add_buffer: &str) -> TokenStream {
        let statements = self.parameters.iter().map(|Parameter { name, declared, .. }| {
            let at = declared.inner().span();
            let add = match declared {
                Declared::Value(_) => "value",
                Declared::Optional(..) => "optional_buffer",
                _ => add_buffer,
            };
            let (rt, add) = (runtime(at), Ident::new(add, generated(at)));
            quote_spanned!(generated(at)=> #rt::arguments::#add(&mut __launch, &#name);)
        });
        statements.collect()
    }

    /// The closure that runs or describes the Rust body.
    fn closure(&self, options: &Options) -> syn::Result<TokenStream> {
        let (span, rt) = (Span::mixed_site(), runtime(Span::call_site()));
        let (parameters, first) = passed(&self.parameters);
        let Translation {
            declarations, patterns, statements, describe, waits, meets, sketch, ..
        } = body::translate(&self.function, &parameters, first, None)?;
        if options.device_code().is_none() {
            self.outline.set(sketch.outline(&parameters, options.spelt_block()));
        }
        let (mut pattern, mut ty) = (quote!(()), quote!(()));
        for (parameter, own) in parameters.iter().zip(patterns).rev() {
            let own_type = parameter.declared.in_body();
            (pattern, ty) = match parameter.declared {
                Declared::Value(_) => {
                    (quote!((#rt::ByValue(#own), #pattern)), quote!((#rt::ByValue<#own_type>, #ty)))
                }
                _ => (quote!((#own, #pattern)), quote!((#own_type, #ty))),
            };
        }
        let body = quote_spanned!(span=> {
            let #pattern: #ty = __arguments;
            #statements
        });
        // Unless its threads meet, a kernel's speed rests on being inlined into the loop over them.
        let inline = (!meets).then(|| quote!(#[inline(always)]));
        let (serve, body) = if waits {
            (quote!(serve_async), quote!(::core::convert::identity(#inline async move #body)))
        } else {
            (quote!(serve), body)
        };
        Ok(quote_spanned! {span=>
            |__request| {
                #declarations
                __request.#serve(
                    #[inline(always)]
                    move |__thread, __arguments| #body,
                    #describe,
                )
            }
        })
    }
}
