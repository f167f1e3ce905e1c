//! Streams, events, and the `Gpu` that makes them and buffers.

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::Emitter;
use super::sequence::Sequence;
use crate::order::ir::Operator;
use crate::pipeline::syntax::form::{Function, Verb};
use crate::pipeline::syntax::names::{BindingId, hide, private, untagged};
use crate::pipeline::tree::{
    Allocation, Events, Gpu, Handle, Length, Method, Number, NumberKind, Open,
};

/// The run time's view of one of the function's `Gpu`s.
pub fn scope(gpu: usize) -> TokenStream {
    let (call, gpu) = (private("call"), Literal::usize_unsuffixed(gpu));
    quote!(#call.scope(#gpu))
}

/// The variable that holds a copy of a `Gpu` that is a field.
pub fn own_gpu(index: usize) -> Ident {
    private(&format!("gpu_{index}"))
}

/// The ring that a list of streams takes turns on.
pub fn pool(variable: BindingId) -> Ident {
    private(&format!("_pool_{}", variable.0))
}

/// Calls a method of a run-time type by its full path.
pub fn invoke(
    owner: &str,
    Method { name, turbofish, parentheses }: &Method,
    arguments: &TokenStream,
) -> TokenStream {
    let (owner, arguments) =
        (Ident::new(owner, name.span()), quote_spanned!(*parentheses=> (#arguments)));
    quote_spanned!(name.span()=> __rt::#owner::#name #turbofish #arguments)
}

/// The same, returning from the pipeline on failure.
pub fn attempt(owner: &str, method: &Method, arguments: &TokenStream) -> TokenStream {
    let call = invoke(owner, method, arguments);
    quote_spanned!(method.name.span()=> #call?)
}

/// Whether an index is visibly within a ring. Rust's own check remains either way.
fn is_below(index: &Number, len: usize) -> bool {
    let value = |number: &Number| match number.kind {
        NumberKind::Literal(value, _)
        | NumberKind::Guessed(value, _)
        | NumberKind::FixedLength(value, _) => usize::try_from(value).ok(),
        _ => None,
    };
    match &index.kind {
        NumberKind::Binary { function: Function::Exact(Operator::Rem), operands, .. } => {
            value(&operands[1]).is_some_and(|it| it <= len)
        }
        _ => value(index).is_some_and(|it| it < len),
    }
}

impl Emitter<'_> {
    pub(super) fn gpu(&self, Gpu { index, written }: &Gpu) -> TokenStream {
        let (scope, own) = (scope(*index), own_gpu(*index));
        match written {
            Some(written) => quote!(__rt::second(__rt::same_gpu(&#own, &#written)?, #scope)),
            None => scope,
        }
    }

    /// The ring of a list of streams. If its declaration was refused, this spares a second error.
    pub(super) fn ring_of_pool(&self, variable: BindingId) -> TokenStream {
        if self.tree.tables.streams.iter().any(|it| it.variable == variable) {
            pool(variable).to_token_stream()
        } else {
            quote!((|| -> [__rt::Stream; 1] { __rt::never() })())
        }
    }

    /// The place of a stream, an event or a ring.
    pub(super) fn handle(&mut self, handle: &Handle) -> TokenStream {
        let mut code = handle.name.to_token_stream();
        for _ in 0..handle.derefs {
            code = quote_spanned!(hide(handle.name.span())=> (*#code));
        }
        for (index, length) in &handle.indices {
            let (span, position, name) = (index.span, self.number(index), untagged(&handle.name));
            code = match *length {
                Length::Fixed(len) if is_below(index, len) => {
                    quote_spanned!(span=> #code[#position])
                }
                Length::Fixed(len) => {
                    quote_spanned!(span=> #code[__rt::within(#position, #len, #name)?])
                }
                Length::List => {
                    quote_spanned!(span=> #code[__rt::within(#position, __rt::len(&#code), #name)?])
                }
                Length::Pool(len) => {
                    let ring = self.ring_of_pool(handle.variable);
                    quote_spanned!(span=> #ring[__rt::within(#position, __rt::len(&#code), #name)? % #len])
                }
            };
        }
        code
    }

    /// The same, to be written. An index into a `Vec` is evaluated first, in `sequence`.
    pub(super) fn stored_handle(
        &mut self,
        handle: &Handle,
        sequence: &mut Sequence,
    ) -> TokenStream {
        if !handle.is_listed() {
            return self.handle(handle);
        }
        let (mut code, name) = (handle.name.to_token_stream(), untagged(&handle.name));
        // The rows of a grid are all as long as the first.
        let mut level = code.clone();
        for (index, _) in &handle.indices {
            let position = self.number(index);
            let position =
                quote_spanned!(index.span=> __rt::within(#position, __rt::len(&#level), #name)?);
            let position = self.hold(sequence, position);
            (code, level) = (quote!(#code[#position]), quote!(#level[0]));
        }
        code
    }

    /// An expression of type `&Stream`.
    pub(super) fn stream(&mut self, handle: &Handle) -> TokenStream {
        let code = self.handle(handle);
        if self.tree.tables.lasting_streams.contains(&handle.variable) {
            return code;
        }
        quote_spanned!(handle.name.span()=> &#code)
    }

    pub(super) fn open(&mut self, Open { id, method, gpu, priority }: &Open) -> TokenStream {
        let (gpu, index) = (self.gpu(gpu), Literal::u32_unsuffixed(id.0));
        let priority = priority.as_ref().map(|it| self.expr(it)).into_iter();
        attempt("Scope", method, &quote!(#gpu, #index #(, #priority)*))
    }

    pub(super) fn events(&mut self, events: &Events) -> TokenStream {
        match events {
            Events::Record(Method { name, turbofish, parentheses }, stream) => {
                let stream = self.stream(stream);
                let arguments = quote_spanned!(*parentheses=> (#stream));
                quote_spanned!(name.span()=> __rt::#name #turbofish #arguments)
            }
            Events::Nothing(method, gpu) => invoke("Scope", method, &self.gpu(gpu)),
            // What may be a reference becomes a real copy, as the proof takes it to be.
            Events::Copy(handle) => {
                let span = handle.name.span();
                let (copy, code) = (
                    Ident::new(if handle.is_ring { "events" } else { "event" }, span),
                    self.handle(handle),
                );
                quote_spanned!(span=> __rt::#copy(&#code))
            }
            Events::Absent(none) => none.clone(),
            Events::Present(some, event) => {
                let event = self.events(event);
                quote!((*__rt::same(&::core::option::Option::Some, &#some))(#event))
            }
            Events::List(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.events(part)).collect();
                quote!([#(#parts),*])
            }
            Events::Repeat(part, len, written) => {
                let (part, written) = (self.events(part), self.number(written));
                quote!(__rt::second(::core::mem::drop::<usize>(#written), [#part; #len]))
            }
            Events::Refused(refusal) => self.refused(*refusal),
        }
    }

    pub(super) fn allocation(&mut self, allocation: &Allocation) -> TokenStream {
        match allocation {
            Allocation::Buffer { verb, method, gpu, len, root, is_exposed } => {
                let mut method = method.clone();
                if *verb == Verb::Alloc
                    && (*is_exposed || self.tree.additions.zeroed.contains(root))
                {
                    method.name = Ident::new("zeros", method.name.span());
                }
                let (gpu, len) = (self.gpu(gpu), self.number(len));
                attempt("Scope", &method, &quote!(#gpu, #len))
            }
            Allocation::Literal(code, parts) => {
                code.fill(&parts.iter().map(|(_, part)| self.allocation(part)).collect::<Vec<_>>())
            }
            Allocation::Other(value) => self.expr(value),
        }
    }
}
