//! The parts of a function's C++ that only rustc can supply. `$n$` in the text is hole `n`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Type;
use syn::spanned::Spanned;

use super::{Code, Teamwork, generated, runtime};

#[derive(Default)]
pub(super) struct Holes {
    slots: Vec<Ident>,
    /// For each hole, an expression that gives its text.
    fillers: Vec<TokenStream>,
    /// The line and text of each place that can fault.
    sites: Vec<(u32, String)>,
}

impl Holes {
    fn add(&mut self, filler: TokenStream) -> String {
        self.fillers.push(filler);
        format!("${}$", self.fillers.len() - 1)
    }

    /// A new slot, and the hole that the runtime's `hole::kind` fills from it.
    pub fn slot(&mut self, kind: &str, at: Span, extra: Option<&TokenStream>) -> (Ident, String) {
        let span = generated(at);
        let slot = Ident::new(&format!("__slot{}", self.slots.len()), span);
        let (rt, kind) = (runtime(at), Ident::new(kind, span));
        self.slots.push(slot.clone());
        let hole = self.add(quote_spanned!(span=> #rt::hole::#kind(__source, #slot, #extra)));
        (slot, hole)
    }

    /// A type from the function's signature.
    pub fn written_type(&mut self, ty: &Type) -> String {
        self.add(quote_spanned!(generated(ty.span())=> __source.ty::<#ty>()))
    }

    /// The type of an expression that holds no reference to a variable.
    pub fn type_of(&mut self, rust: &TokenStream, at: Span) -> Code {
        let (rt, (slot, cuda)) = (runtime(at), self.slot("ty", at, None));
        Code { rust: quote_spanned!(generated(at)=> #rt::tie(#slot, #rust)), cuda }
    }

    /// A statement that ties a slot to a variable of any type, initialised or not.
    pub fn of_variable(&mut self, kind: &str, variable: &Ident) -> Code {
        let at = variable.span();
        let (rt, (slot, cuda)) = (runtime(at), self.slot(kind, at, None));
        let rust = quote_spanned! {generated(at)=>
            if false {
                #rt::never();
                #rt::tie_unreached(#slot, &#variable);
            }
        };
        Code { rust, cuda }
    }

    /// Like [`Self::type_of`], for any expression and any kind of hole.
    pub fn of_value(&mut self, kind: &str, rust: &TokenStream, at: Span) -> Code {
        let value = Ident::new("__value", generated(at));
        let Code { rust: tie, cuda } = self.of_variable(kind, &value);
        Code {
            rust: quote_spanned!(generated(at)=> (match (#rust) { #value => { #tie #value } })),
            cuda,
        }
    }

    pub fn literal(&mut self, literal: &TokenStream, at: Span) -> Code {
        let (rt, (slot, cuda)) = (runtime(at), self.slot("literal", at, Some(literal)));
        Code { rust: quote_spanned!(generated(at)=> #rt::tie(#slot, #literal)), cuda }
    }

    pub fn constant(&mut self, constant: &impl ToTokens) -> Code {
        self.evaluated("constant", &constant.to_token_stream(), constant.span())
    }

    pub fn constant_place(&mut self, constant: &impl ToTokens) -> Code {
        let at = constant.span();
        self.evaluated("constant_place", &quote_spanned!(generated(at)=> &#constant), at)
    }

    fn evaluated(&mut self, kind: &str, constant: &TokenStream, at: Span) -> Code {
        let (rt, (slot, cuda)) = (runtime(at), self.slot(kind, at, None));
        let kind = Ident::new(kind, generated(at));
        Code {
            rust: quote_spanned!(generated(at)=> #rt::#kind(#slot, || const { #constant })),
            cuda,
        }
    }

    /// A reference to a new `Site`.
    pub fn static_site(&mut self, at: Span, text: &str) -> TokenStream {
        let number = self.sites.len();
        self.sites.push((u32::try_from(at.start().line).unwrap_or(u32::MAX), text.into()));
        quote_spanned!(generated(at)=> &__GPU_SITES[#number])
    }

    /// The last argument of an operation that can fault.
    pub fn site(&mut self, at: Span, text: &str) -> Code {
        let rust = self.static_site(at, text);
        let cuda = self.add(quote_spanned!(generated(at)=> __source.site(#rust)));
        Code { rust, cuda }
    }

    /// The declarations of slots and sites, and the closure that describes the function.
    pub fn finish(self, name: &str, text: &str, teamwork: Teamwork) -> (TokenStream, TokenStream) {
        let (span, rt) = (Span::mixed_site(), runtime(Span::call_site()));
        let Self { slots, fillers, sites } = self;
        let slots = slots.iter().map(|slot| {
            let rt = runtime(slot.span());
            quote_spanned!(slot.span()=> let #slot = #rt::slot();)
        });
        let count = sites.len();
        let sites = sites.iter().map(
            |(line, text)| quote!(#rt::Site { file: ::core::file!(), line: #line, text: #text }),
        );
        let declarations = quote_spanned! {span=>
            static __GPU_SITES: [#rt::Site; #count] = [#(#sites),*];
            #(#slots)*
        };
        let teamwork = Ident::new(&format!("{teamwork:?}"), span);
        let describe = quote_spanned! {span=>
            move |__source| {
                let __holes = [#(#fillers),*];
                __source.function(#name, #text, &__holes, #rt::Teamwork::#teamwork)
            }
        };
        (declarations, describe)
    }
}
