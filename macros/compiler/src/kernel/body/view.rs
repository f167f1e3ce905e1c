//! Patterns that look through references.
//!
//! On the CPU a kernel's reference is a struct, which rustc's patterns do not look through. So the
//! value is first taken apart into a *view*, by methods that work on values and references alike.
//! The view of a value is `(value, (tested, option, parts))`:
//!
//! - `tested` is the value, or what it points to, if a pattern compares it;
//! - `option` has a view as its content, if a pattern is `Some` or `None`;
//! - `parts` has a view of each part that a pattern names. A part of a reference is a reference.
//!
//! ```text
//! let [a, _] = r;
//!
//! let (_, (_, _, ((a, _), ..))) = (r, ((), (), ((r.gpu_part(|[part, ..]| part), ()),)));
//! ```
//!
//! A view serves all the arms of a `match`, so it is made without telling the tracker. When a pattern
//! is tried, its *test* goes through the view, and reports each read until the answer is known.
//!
//! The tree needs no view, because the linker knows which values are references.

use gpu_pipeline_ir::tree::{Pattern, SiteId};
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Member, Pat, PatIdent};

use super::partial;
use super::pattern::{self, Matching};
use super::{Body, Dual, error, generated, member_name, runtime};

/// What some patterns need of a value.
#[derive(Default)]
pub(super) struct View {
    /// Where it is read, if a pattern tests it.
    site: Option<(TokenStream, SiteId)>,
    /// Whether a pattern copies from it, which would be wrong through a second reference.
    is_direct: bool,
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

/// What a pattern's variables get from a reference.
#[derive(Clone, Copy, PartialEq)]
enum Binds {
    References,
    /// Within a `&` pattern.
    Copies,
    /// Directly within `&&`, where the value may be a reference to a reference.
    PeeledCopies,
}

/// A pattern for each half of a view.
struct Halves {
    value: TokenStream,
    inside: TokenStream,
    tree: Pattern,
    /// Whether `__view` matches, unless it always does.
    test: Option<TokenStream>,
}

impl Halves {
    fn inside(inside: TokenStream, tree: Pattern, test: Option<TokenStream>) -> Self {
        Self { value: quote!(_), inside, tree, test }
    }

    fn joined(self) -> Dual<Pattern> {
        let Self { value, inside, tree, .. } = self;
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
            Pat::Reference(_) => {
                is_followed
                    || pattern::can_fail(pattern)
                    || partial::may_leave_a_part(pattern, false)
            }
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

    /// Like [`Self::of`], for a single pattern that has this test.
    pub fn tested(&self, value: &TokenStream, test: Option<TokenStream>, at: Span) -> TokenStream {
        let view = self.of(value, at);
        let Some(test) = test else { return view };
        quote_spanned!(generated(at)=> (match #view { __view => { #test __view } }))
    }

    /// The view of `__value`.
    fn build(&self, at: Span) -> TokenStream {
        let (span, rt, shapes) = (generated(at), runtime(at), &self.shapes);
        if self.site.is_none() && self.content.is_none() && shapes.is_empty() {
            return quote_spanned!(span=> (__value, ()));
        }
        let tested = match &self.site {
            Some(_) => quote_spanned!(span=> #rt::peek(__inner.gpu_borrow())),
            None => quote!(()),
        };
        let option = match self.content.as_ref().map(|content| content.build(at)) {
            Some(content) => quote_spanned! {span=>
                ::core::option::Option::map(__inner.gpu_option(), |__value| #content)
            },
            None => quote!(()),
        };
        let parts = self.parts.iter().map(|Part { pick, view, .. }| {
            let view = view.build(at);
            quote_spanned! {span=>
                match __inner.gpu_part(|__whole| { let #pick = __whole; __part }) { __value => #view }
            }
        });
        let peel = (!self.is_direct).then(|| quote_spanned!(span=> .gpu_peel()));
        quote_spanned! {span=> {
            let __inner = __value #peel;
            #(if false { __inner.gpu_part(|__whole| { let #shapes = __whole; __whole }); })*
            (__value, (#tested, #option, (#(#parts,)*)))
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
        let halves = self.halves(view, pattern, Binds::References, matching)?;
        let (span, rt) = (generated(pattern.span()), runtime(pattern.span()));
        matching.test = (halves.test.as_ref())
            .map(|test| quote_spanned!(span=> { use #rt::Matched as _; let _ = #test; }));
        Ok(halves.joined())
    }

    fn halves(
        &mut self,
        view: &mut View,
        pattern: &Pat,
        binds: Binds,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        let (span, copies) = (generated(pattern.span()), binds != Binds::References);
        match pattern {
            Pat::Paren(paren) => self.halves(view, &paren.pat, binds, matching),
            Pat::Or(cases) => self.one_of(view, cases, binds, matching),
            Pat::Ident(binding)
                if !(matching.is_refutable() && pattern::is_constant(binding))
                    && (copies || binding.subpat.is_some()) =>
            {
                self.named(view, binding, binds, matching)
            }
            _ if partial::has_parts(pattern) => self.part_by_part(view, pattern, binds, matching),
            Pat::Tuple(_) | Pat::TupleStruct(_) | Pat::Reference(_) if copies => {
                view.is_direct |= binds == Binds::Copies && !matches!(pattern, Pat::Reference(_));
                self.copied_whole(view, pattern, matching)
            }
            Pat::Tuple(_) => self.part_by_part(view, pattern, binds, matching),
            Pat::TupleStruct(some) => self.some(view, some, matching),
            Pat::Reference(reference) => match &*reference.pat {
                Pat::Reference(inner) if !matches!(*inner.pat, Pat::Ident(_)) => {
                    self.halves(view, &inner.pat, Binds::PeeledCopies, matching)
                }
                target => self.halves(view, target, Binds::Copies, matching),
            },
            _ => {
                let Dual { rust, tree } = self.pattern(pattern, matching)?;
                Ok(match tree {
                    Pattern::Compare { .. } => self.compared(view, &rust, tree, span),
                    // Beside `&Some(..)`, so that rustc sees the two cover every value.
                    Pattern::None if copies => self.compared(view, &rust, tree, span),
                    Pattern::None => {
                        view.content.get_or_insert_default();
                        let inside = quote_spanned!(span=> (_, #rust, _));
                        let test = matches(&quote_spanned!(span=> __view.1), &inside, span);
                        Halves::inside(inside, Pattern::Peeled { inner: tree.into() }, Some(test))
                    }
                    _ => Halves { value: rust, inside: quote!(_), tree, test: None },
                })
            }
        }
    }

    /// `name`, or `name @ inner`.
    fn named(
        &mut self,
        view: &mut View,
        binding: &PatIdent,
        binds: Binds,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        let (at, is_late) =
            (binding.ident.span(), binds != Binds::References && matching.has_guard);
        let mut binding = binding.clone();
        if is_late {
            matching.late.push(binding.clone());
            binding.mutability = None;
        }
        let (mut name, variable) = self.new_variable(&binding, matching)?.split();
        let Halves { value, inside, tree, test } = match &binding.subpat {
            Some((_, inner)) => self.halves(view, inner, binds, matching)?,
            None => Halves::inside(quote!(_), Pattern::Any, None),
        };
        let tree = if binds == Binds::References || is_late {
            Pattern::Bind { variable, inner: tree.into() }
        } else {
            let (rt, held) = (runtime(at), self.fresh_ident(at));
            let (rust_site, site) = self.holes.site(at, "").split();
            matching.loads.extend(
                quote_spanned!(generated(at)=> let #name @ _ = #rt::load(#held, #rust_site, __mode);),
            );
            name = held.into_token_stream();
            Pattern::Copied { variable, inner: tree.into(), site }
        };
        Ok(Halves { value: quote!(#name @ #value), inside, tree, test })
    }

    /// `a | b`.
    fn one_of(
        &mut self,
        view: &mut View,
        cases: &syn::PatOr,
        binds: Binds,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        let span = generated(cases.span());
        let (mut insides, mut alternatives, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for case in &cases.cases {
            let halves = matching.alternative(case, |own| self.halves(view, case, binds, own))?;
            insides.push(halves.inside);
            alternatives.push(halves.tree);
            tests.push(halves.test.unwrap_or(quote!(true)));
        }
        let (inside, test) =
            (quote_spanned!(span=> (#(#insides)|*)), quote_spanned!(span=> (false #(|| #tests)*)));
        Ok(Halves::inside(inside, Pattern::Either { alternatives }, Some(test)))
    }

    /// `Some(content)`.
    fn some(
        &mut self,
        view: &mut View,
        some: &syn::PatTupleStruct,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        let [content] = pattern::listed(&some.elems)?[..] else {
            return error(some, "`Some` has one field");
        };
        let (span, path, inner) =
            (generated(some.span()), &some.path, view.content.get_or_insert_default());
        let mut content = self.halves(inner, content, Binds::References, matching)?;
        let test = content.test.take().unwrap_or(quote!(true));
        let test = quote_spanned! {span=>
            (match __view { (_, (_, #path(__view), _)) => #test, _ => false })
        };
        let (rust, content) = content.joined().boxed();
        let tree = Pattern::Peeled { inner: Pattern::Some { content }.into() };
        Ok(Halves::inside(quote_spanned!(span=> (_, #path(#rust), _)), tree, Some(test)))
    }

    /// A pattern within `&` for something that threads cannot share, and that is read at once.
    fn copied_whole(
        &mut self,
        view: &mut View,
        mut pattern: &Pat,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        if !matching.is_refutable() {
            let Dual { rust, tree } = self.pattern(&partial::behind(pattern), matching)?;
            return Ok(Halves { value: rust, inside: quote!(_), tree, test: None });
        }
        while let Pat::Reference(inner) = pattern {
            pattern = &inner.pat;
        }
        let Dual { rust, tree } = self.pattern(pattern, matching)?;
        Ok(self.compared(view, &rust, tree, generated(pattern.span())))
    }

    /// A pattern for all of a value, or of what it points to.
    fn compared(
        &mut self,
        view: &mut View,
        rust: &TokenStream,
        inner: Pattern,
        span: Span,
    ) -> Halves {
        let (rust_site, site) = view.site.get_or_insert_with(|| self.holes.site(span, "").split());
        let (rt, inside) = (runtime(span), quote_spanned!(span=> (#rust, _, _)));
        let (before, now) = (quote_spanned!(span=> __view.1.0), quote_spanned!(span=> __now));
        let (matched, matches) = (matches(&before, rust, span), matches(&now, rust, span));
        // Rust refuses a guard that could make the view stale. A kernel's references do not.
        let stale = self.holes.site(span, "a guard that changes the matched value").rust;
        let test = quote_spanned! {span=> ({
            let __now = #rt::load(__view.0.gpu_peel().gpu_borrow(), #rust_site, __mode);
            let __matches = #matches;
            if __matches != #matched {
                return ::core::result::Result::Err(#rt::panic(#stale));
            }
            __matches
        })};
        Halves::inside(inside, Pattern::Tested { inner: inner.into(), site: *site }, Some(test))
    }

    /// The pattern of a tuple, an array or a struct.
    fn part_by_part(
        &mut self,
        view: &mut View,
        pattern: &Pat,
        binds: Binds,
        matching: &mut Matching,
    ) -> syn::Result<Halves> {
        let span = generated(pattern.span());
        let members = members(pattern)?;
        view.shapes.push(shape(pattern, None, span));
        view.is_direct |= binds == Binds::Copies;
        let binds = if binds == Binds::PeeledCopies { Binds::Copies } else { binds };
        let (mut slots, mut fields, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for (n, (member, inner)) in members.into_iter().enumerate() {
            let name = member_name(&member);
            let slot = view.parts.iter().position(|part| part.name == name).unwrap_or_else(|| {
                let pick = shape(pattern, Some(n), span);
                view.parts.push(Part { name: name.clone(), pick, view: View::default() });
                view.parts.len() - 1
            });
            let mut part = self.halves(&mut view.parts[slot].view, inner, binds, matching)?;
            if let Some(test) = part.test.take() {
                let before = vec![quote!(_); slot];
                tests.push(quote_spanned! {span=>
                    (match __view { (_, (_, _, (#(#before,)* __view, ..))) => #test })
                });
            }
            let part = part.joined();
            slots.resize(view.parts.len(), quote!(_));
            slots[slot] = part.rust;
            fields.push((name, part.tree));
        }
        let inside = quote_spanned!(span=> (_, _, (#(#slots,)* ..)));
        let test = tests.into_iter().reduce(|all, next| quote_spanned!(span=> #all && #next));
        Ok(Halves::inside(inside, Pattern::Fields { fields }, test))
    }
}

/// Whether a value matches a pattern.
fn matches(value: &TokenStream, pattern: &TokenStream, span: Span) -> TokenStream {
    quote_spanned!(span=> (match #value { #[allow(unused)] #pattern => true, #[allow(unused)] _ => false }))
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
