//! Patterns that look through references.
//!
//! On the CPU a kernel's reference is a struct, which rustc's patterns do not look through. So the
//! value is first taken apart into a *view*, by methods that work on values and references alike.
//! The view of a value is `(value, (tested, option, parts))`:
//!
//! - `tested` is the value, or what it points to, if a pattern compares it;
//! - `option` is that again if a pattern is `Some` or `None`, with a view as its content;
//! - `parts` has a view of each part that a pattern names. A part of a reference is a reference.
//!
//! ```text
//! let [a, _] = r;
//!
//! let (_, (_, _, ((a, _), ..))) = (r, ((), (), ((r.gpu_part(|[part, ..]| part), ()),)));
//! ```
//!
//! The tree needs no view, because the linker knows which values are references.

use gpu_pipeline_ir::tree::{Pattern, SiteId};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Member, Pat};

use super::pattern::{self, Matching};
use super::{Body, Dual, error, generated, member_name, runtime};

/// What some patterns need of a value.
#[derive(Default)]
pub(super) struct View {
    /// Where it is read, if a pattern tests it.
    site: Option<(TokenStream, SiteId)>,
    content: Option<Box<View>>,
    parts: Vec<Part>,
    /// Each pattern that names parts, without them, for rustc to check.
    shapes: Vec<TokenStream>,
}

struct Part {
    name: String,
    /// A pattern that binds it to `__part`.
    pick: TokenStream,
    view: View,
}

/// A pattern for each half of a view.
struct Halves {
    value: TokenStream,
    inside: TokenStream,
    tree: Pattern,
}

impl Halves {
    fn inside(inside: TokenStream, tree: Pattern) -> Self {
        Self { value: quote!(_), inside, tree }
    }

    fn joined(self) -> Dual<Pattern> {
        let Self { value, inside, tree } = self;
        Dual { rust: quote_spanned!(Span::mixed_site()=> (#value, #inside)), tree }
    }
}

impl View {
    /// Whether a pattern may look into a reference, if those of its value are at least `depth` deep.
    /// One that `is_followed` by a condition cannot leave its `&` to a later `let` either.
    pub fn is_needed(pattern: &Pat, depth: Option<usize>, is_followed: bool) -> bool {
        let within = |depth| {
            pattern::within(pattern).iter().any(|it| Self::is_needed(it, depth, is_followed))
        };
        match pattern {
            Pat::Reference(reference) => is_followed || pattern::can_fail(&reference.pat),
            Pat::Ident(binding) if !pattern::is_constant(binding) => within(depth),
            Pat::Wild(_) | Pat::Rest(_) | Pat::Paren(_) | Pat::Or(_) => within(depth),
            _ => depth == Some(0) || within(depth.map(|depth| depth - 1)),
        }
    }

    /// The Rust that makes this view of a value.
    pub fn of(&self, value: &TokenStream, at: Span) -> TokenStream {
        let (rt, view) = (runtime(at), self.build(at));
        quote_spanned! {generated(at)=>
            (match #value { __value => { use #rt::Matched as _; #view } })
        }
    }

    /// The view of `__value`.
    fn build(&self, at: Span) -> TokenStream {
        let (span, rt, shapes) = (generated(at), runtime(at), &self.shapes);
        if self.site.is_none() && shapes.is_empty() {
            return quote_spanned!(span=> (__value, ()));
        }
        let tested = match &self.site {
            Some((site, _)) => quote_spanned!(span=> #rt::load(__inner.gpu_borrow(), #site, __mode)),
            None => quote!(()),
        };
        let option = match self.content.as_ref().map(|content| content.build(at)) {
            Some(content) => quote_spanned! {span=>
                ::core::option::Option::map(__tested, |__value| #content)
            },
            None => quote!(()),
        };
        let parts = self.parts.iter().map(|Part { pick, view, .. }| {
            let view = view.build(at);
            quote_spanned! {span=>
                match __inner.gpu_part(|__whole| { let #pick = __whole; __part }) { __value => #view }
            }
        });
        quote_spanned! {span=> {
            let __inner = __value.gpu_peel();
            #(if false { __inner.gpu_part(|__whole| { let #shapes = __whole; __whole }); })*
            let __tested = #tested;
            (__value, (__tested, #option, (#(#parts,)*)))
        }}
    }
}

impl Body {
    /// A pattern for a value's view if it has one, and otherwise for the value.
    pub(super) fn pattern_for(
        &mut self,
        view: Option<&mut View>,
        pattern: &Pat,
        matching: &mut Matching,
    ) -> syn::Result<Dual<Pattern>> {
        let Some(view) = view else { return self.pattern(pattern, matching) };
        Ok(self.halves(view, pattern, matching)?.joined())
    }

    fn halves(
        &mut self,
        view: &mut View,
        pattern: &Pat,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        let span = generated(pattern.span());
        match pattern {
            Pat::Paren(paren) => self.halves(view, &paren.pat, matching),
            Pat::Ident(binding) if let Some((_, inner)) = &binding.subpat => {
                let (name, variable) = self.new_variable(binding, matching)?.split();
                let Halves { value, inside, tree } = self.halves(view, inner, matching)?;
                let tree = Pattern::Bind { variable, inner: tree.into() };
                Ok(Halves { value: quote!(#name @ #value), inside, tree })
            }
            Pat::Or(cases) => {
                let (mut insides, mut alternatives) = (Vec::new(), Vec::new());
                for case in &cases.cases {
                    let halves = matching.alternative(case, |own| self.halves(view, case, own))?;
                    insides.push(halves.inside);
                    alternatives.push(halves.tree);
                }
                let inside = quote_spanned!(span=> (#(#insides)|*));
                Ok(Halves::inside(inside, Pattern::Either { alternatives }))
            }
            Pat::TupleStruct(some) if pattern::is_some(&some.path) => {
                let [content] = pattern::listed(&some.elems)?[..] else {
                    return error(some, "`Some` has one field");
                };
                let (path, inner) = (&some.path, view.content.get_or_insert_default());
                let (rust, content) = self.halves(inner, content, matching)?.joined().boxed();
                let inside = quote_spanned!(span=> (_, #path(#rust), _));
                Ok(self.test(view, inside, Pattern::Some { content }, span))
            }
            Pat::Tuple(_) | Pat::Slice(_) | Pat::TupleStruct(_) | Pat::Struct(_) => {
                self.part_by_part(view, pattern, matching)
            }
            Pat::Reference(reference) if matching.is_refutable() => {
                let mut target = &*reference.pat;
                while let Pat::Reference(inner) = target {
                    target = &inner.pat;
                }
                let Dual { rust, tree } = self.pattern(target, matching)?;
                Ok(self.test(view, quote_spanned!(span=> (#rust, _, _)), tree, span))
            }
            _ => {
                let Dual { rust, tree } = self.pattern(pattern, matching)?;
                Ok(match tree {
                    Pattern::Compare { .. } => {
                        self.test(view, quote_spanned!(span=> (#rust, _, _)), tree, span)
                    }
                    Pattern::None => {
                        view.content.get_or_insert_default();
                        self.test(view, quote_spanned!(span=> (_, #rust, _)), tree, span)
                    }
                    _ => Halves { value: rust, inside: quote!(_), tree },
                })
            }
        }
    }

    fn test(&mut self, view: &mut View, inside: TokenStream, inner: Pattern, at: Span) -> Halves {
        let (_, site) = view.site.get_or_insert_with(|| self.holes.site(at, "").split());
        Halves::inside(inside, Pattern::Tested { inner: inner.into(), site: *site })
    }

    /// The pattern of a tuple, an array or a struct.
    fn part_by_part(
        &mut self,
        view: &mut View,
        pattern: &Pat,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        let span = generated(pattern.span());
        let members = members(pattern)?;
        view.shapes.push(shape(pattern, None, span));
        let (mut slots, mut fields) = (Vec::new(), Vec::new());
        for (n, (member, inner)) in members.into_iter().enumerate() {
            let name = member_name(&member);
            let slot = view.parts.iter().position(|part| part.name == name).unwrap_or_else(|| {
                let pick = shape(pattern, Some(n), span);
                view.parts.push(Part { name: name.clone(), pick, view: View::default() });
                view.parts.len() - 1
            });
            let part = self.halves(&mut view.parts[slot].view, inner, matching)?.joined();
            slots.resize(view.parts.len(), quote!(_));
            slots[slot] = part.rust;
            fields.push((name, part.tree));
        }
        let inside = quote_spanned!(span=> (_, _, (#(#slots,)* ..)));
        Ok(Halves::inside(inside, Pattern::Fields { fields }))
    }
}

/// The parts that the pattern of a tuple, an array or a struct lists.
fn members(pattern: &Pat) -> syn::Result<Vec<(Member, &Pat)>> {
    let items = match pattern {
        Pat::Struct(structure) => {
            return Ok(structure.fields.iter().map(|it| (it.member.clone(), &*it.pat)).collect());
        }
        Pat::Tuple(syn::PatTuple { elems, .. })
        | Pat::Slice(syn::PatSlice { elems, .. })
        | Pat::TupleStruct(syn::PatTupleStruct { elems, .. }) => pattern::listed(elems)?,
        _ => Vec::new(),
    };
    Ok(items.into_iter().enumerate().map(|(n, item)| (n.into(), item)).collect())
}

/// The same pattern with `_` for each part, but `__part` for the one at `picked`.
fn shape(pattern: &Pat, picked: Option<usize>, span: Span) -> TokenStream {
    let parts = pattern::within(pattern).into_iter().enumerate().map(|(n, part)| match part {
        Pat::Rest(rest) => rest.to_token_stream(),
        _ if Some(n) == picked => quote_spanned!(span=> __part),
        _ => quote!(_),
    });
    match pattern {
        Pat::Struct(syn::PatStruct { path, fields, rest, .. }) => {
            let members = fields.iter().map(|field| &field.member);
            quote_spanned!(span=> #path { #(#members: #parts,)* #rest })
        }
        Pat::TupleStruct(syn::PatTupleStruct { path, .. }) => {
            quote_spanned!(span=> #path(#(#parts,)*))
        }
        Pat::Slice(_) => quote_spanned!(span=> [#(#parts,)*]),
        _ => quote_spanned!(span=> (#(#parts,)*)),
    }
}
