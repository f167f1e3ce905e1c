//! The parts of a function's tree that only rustc can supply, and its places in the source.

use gpu_pipeline_ir::tree::{self, Hole, SiteId, Tree};
use gpu_pipeline_ir::{Filling, Function, Site, Type};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::{Code, Dual, generated, runtime};
use crate::kernel::outline::Sketch;

#[derive(Default)]
pub(super) struct Holes {
    slots: Vec<Ident>,
    /// For each hole, an expression that gives its filling.
    fillers: Vec<TokenStream>,
    /// For each hole, as much of its filling as the macro can see.
    seen: Vec<Filling>,
    /// Each place that can fault or touch memory, with the user's text there.
    sites: Vec<(Span, String)>,
    /// The number of constants that only rustc can evaluate.
    unseen: usize,
    /// The spelling and number of those whose names still mean the same.
    unseen_in_scope: Vec<(String, usize)>,
}

impl Holes {
    /// A new slot, and the hole that the run time's `hole::kind` fills from it.
    pub fn slot(
        &mut self,
        kind: &str,
        at: Span,
        extra: Option<&TokenStream>,
        seen: Filling,
    ) -> (Ident, Hole) {
        let span = generated(at);
        let slot = Ident::new(&format!("__slot{}", self.slots.len()), span);
        let (rt, kind) = (runtime(at), Ident::new(kind, span));
        self.slots.push(slot.clone());
        self.fillers.push(quote_spanned!(span=> #rt::hole::#kind(__source, #slot, #extra)));
        self.seen.push(seen);
        (slot, self.seen.len() - 1)
    }

    /// The type of an expression that holds no reference to a variable.
    pub fn type_of(&mut self, rust: &TokenStream, at: Span, seen: Type) -> Dual<Hole> {
        let (rt, (slot, hole)) = (runtime(at), self.slot("ty", at, None, Filling::Type(seen)));
        Dual { rust: quote_spanned!(generated(at)=> #rt::tie(#slot, #rust)), tree: hole }
    }

    /// Like [`Self::type_of`], for any expression.
    pub fn type_of_any(&mut self, rust: &TokenStream, at: Span, seen: Type) -> Dual<Hole> {
        self.of_value("ty", rust, at, Filling::Type(seen))
    }

    /// The helper that a call binds.
    pub fn helper(&mut self, call: &TokenStream, at: Span) -> Dual<Hole> {
        self.of_value("helper", call, at, Filling::Unknown)
    }

    fn of_value(&mut self, kind: &str, rust: &TokenStream, at: Span, seen: Filling) -> Dual<Hole> {
        let (rt, (slot, hole)) = (runtime(at), self.slot(kind, at, None, seen));
        let rust = quote_spanned! {generated(at)=>
            (match (#rust) {
                __value => {
                    if false {
                        #rt::never();
                        #rt::tie_unreached(#slot, &__value);
                    }
                    __value
                }
            })
        };
        Dual { rust, tree: hole }
    }

    pub fn literal(&mut self, literal: &TokenStream, at: Span, seen: Filling) -> Code {
        let (rt, (slot, hole)) = (runtime(at), self.slot("literal", at, Some(literal), seen));
        let rust = quote_spanned!(generated(at)=> #rt::tie(#slot, #literal));
        Code { rust, tree: tree::Expr::Constant { hole } }
    }

    pub fn constant(&mut self, constant: &impl ToTokens) -> Dual<Hole> {
        let (tokens, at) = (constant.to_token_stream(), constant.span());
        let seen = self.named_constant(&tokens);
        self.evaluated("constant", &tokens, at, seen)
    }

    pub fn constant_place(&mut self, constant: &impl ToTokens) -> Dual<Hole> {
        let (seen, at) = (self.named_constant(&constant.to_token_stream()), constant.span());
        self.evaluated("constant_place", &quote_spanned!(generated(at)=> &#constant), at, seen)
    }

    fn evaluated(
        &mut self,
        kind: &str,
        constant: &TokenStream,
        at: Span,
        seen: Filling,
    ) -> Dual<Hole> {
        let (rt, (slot, hole)) = (runtime(at), self.slot(kind, at, None, seen));
        let kind = Ident::new(kind, generated(at));
        let rust = quote_spanned!(generated(at)=> #rt::#kind(#slot, || const { #constant }));
        Dual { rust, tree: hole }
    }

    /// Constants that are spelt alike get one number.
    fn named_constant(&mut self, constant: &TokenStream) -> Filling {
        let text = constant.to_string();
        if let Some(&(_, number)) = self.unseen_in_scope.iter().find(|(known, _)| *known == text) {
            return Filling::Unseen(Type::Unknown, number);
        }
        self.unseen_in_scope.push((text, self.unseen));
        self.unseen(Type::Unknown)
    }

    /// Whether a hole is a constant whose type the macro cannot see.
    pub fn is_named_constant(&self, hole: Hole) -> bool {
        matches!(self.seen[hole], Filling::Unseen(Type::Unknown, _))
    }

    pub fn unseen(&mut self, ty: Type) -> Filling {
        self.unseen += 1;
        Filling::Unseen(ty, self.unseen - 1)
    }

    /// Says that a block with items starts or ends here, so a name may now mean another constant.
    pub fn forget_names(&mut self) {
        self.unseen_in_scope.clear();
    }

    /// A new site. In Rust it is a reference to a static.
    pub fn site(&mut self, at: Span, text: &str) -> Dual<SiteId> {
        let number = self.sites.len();
        self.sites.push((at, text.into()));
        Dual { rust: quote_spanned!(generated(at)=> &__GPU_SITES[#number]), tree: number }
    }

    /// The declarations of slots and sites, the closure that describes the function, and its sketch.
    pub fn finish(self, tree: Tree) -> (TokenStream, TokenStream, Sketch) {
        let (span, rt) = (Span::mixed_site(), runtime(Span::call_site()));
        let Self { slots, fillers, seen, sites, .. } = self;
        let slots = slots.iter().map(|slot| {
            let rt = runtime(slot.span());
            quote_spanned!(slot.span()=> let #slot = #rt::slot();)
        });
        let (count, table) = (sites.len(), Literal::byte_string(&tree.to_table()));
        let statics = sites.iter().map(|(at, text)| {
            let line = u32::try_from(at.start().line).unwrap_or(u32::MAX);
            quote!(#rt::Site { file: ::core::file!(), line: #line, text: #text })
        });
        let declarations = quote_spanned! {span=>
            static __GPU_SITES: [#rt::Site; #count] = [#(#statics),*];
            #(#slots)*
        };
        let describe = quote_spanned! {span=>
            move |__source| {
                let __holes = [#(#fillers),*];
                __source.function(#table, &__GPU_SITES, &__holes)
            }
        };
        let function = Function { tree, fillings: seen, first_site: Site(0) };
        (declarations, describe, Sketch { function, sites })
    }
}
