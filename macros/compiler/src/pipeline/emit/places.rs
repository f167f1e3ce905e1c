//! Places, and what rustc must confirm of their types.
//!
//! The proof takes different fields and different elements to be different memory. That holds only
//! if no user's `Deref` or `Index` is on the way, so each hop of each use comes with a requirement.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::sequence::Sequence;
use super::{Emitter, followed_by};
use crate::pipeline::facts::inert::own_method;
use crate::pipeline::syntax::alias::Take;
use crate::pipeline::syntax::names::{BindingId, hide, placed, private};
use crate::pipeline::syntax::source::Borrow;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{
    Field, Hop, Place, Range, Rename, Replacement, Rule, Scrutinee, SwapForm, TypedHop, TypedPath,
};

/// The variable whose type says whether an untraced variable is a reference.
pub fn is_reference(variable: BindingId) -> Ident {
    private(&format!("_refers_{}", variable.0))
}

/// A place as Rust.
#[derive(Clone)]
pub struct Written {
    /// The place without its trailing ranges.
    pub code: TokenStream,
    pub ranges: Vec<TokenStream>,
    /// A place of the same type, for code that never runs.
    pub typed: TokenStream,
    /// The rule for the pointers at the end of `typed`.
    pub rule: Rule,
    /// The last element's index.
    pub last_index: TokenStream,
    /// A last index that may be a range, which `code` leaves out in that case.
    pub selector: Option<TokenStream>,
    pub at: Extent,
}

impl Written {
    pub fn native(&self) -> TokenStream {
        let Self { code, ranges, .. } = self;
        quote!(#code #([#ranges])*)
    }

    pub fn rule(&self) -> Ident {
        let name = match self.rule {
            Rule::Parameter => "Parameter",
            Rule::Local => "Local",
            Rule::Untraced | Rule::Holder => "Untraced",
        };
        Ident::new(name, hide(self.at.start))
    }

    /// Goes one hop further.
    fn step(&mut self, code: TokenStream, typed: TokenStream) {
        (self.code, self.typed) = (code, typed);
        self.ranges.clear();
        if self.rule == Rule::Untraced {
            self.rule = Rule::Local;
        }
    }

    /// Goes to an element, for its type alone.
    pub fn push_element(&mut self) {
        let typed = &self.typed;
        self.step(TokenStream::new(), quote_spanned!(hide(self.at.start)=> #typed[0]));
    }
}

/// Calls `meant`, which rustc confirms that the user's path names too.
fn confirmed(meant: &TokenStream, written: &TokenStream, arguments: &TokenStream) -> TokenStream {
    quote_spanned!(Extent::of(written).start=> __rt::same(&::core::mem::#meant, &#written)(#arguments))
}

impl Emitter<'_> {
    /// A place that is used at once, as plain Rust.
    pub(super) fn passing(&mut self, place: &Place) -> Written {
        self.place(place, false, None)
    }

    /// A place that an alias keeps.
    pub(super) fn lasting(&mut self, place: &Place) -> Written {
        self.place(place, true, None)
    }

    /// With a `sequence`, the indices are evaluated there, and one that is out of bounds is an error.
    pub(super) fn place(
        &mut self,
        place: &Place,
        is_lasting: bool,
        mut sequence: Option<&mut Sequence>,
    ) -> Written {
        let (name, span) = (&place.name, place.at.start);
        let code = if place.is_reference {
            quote_spanned!(hide(span)=> (*#name))
        } else {
            name.to_token_stream()
        };
        let mut written = Written {
            typed: code.clone(),
            code,
            ranges: Vec::new(),
            rule: place.rule,
            last_index: TokenStream::new(),
            selector: None,
            at: place.at,
        };
        for hop in &place.hops {
            let (code, typed) = (written.native(), written.typed.clone());
            match hop {
                Hop::Field(Field { code: member, .. }) => {
                    self.require("owns_fields", &written);
                    written.step(quote!(#code.#member), quote!(#typed.#member));
                }
                Hop::Deref => {
                    self.require("has_fields", &written);
                    written.step(quote_spanned!(hide(span)=> (*#code)), quote!((*#typed)));
                }
                Hop::Element(index, list) => {
                    self.require("is_list", &written);
                    let position = self.number(index);
                    written.last_index = match sequence.as_deref_mut() {
                        Some(sequence) => {
                            // The index may change the list, so it comes first.
                            let position = placed(index.span, &self.hold(sequence, position));
                            self.hold_derived(sequence, &quote_spanned!(index.span=> __rt::within(#position, #code.len(), #list)?))
                        }
                        None if self.is_recorded => {
                            let call = private("call");
                            quote_spanned!(hide(index.span)=> __rt::in_bounds(#call, __rt::position(#position), __rt::len(&#code))?)
                        }
                        None => quote_spanned!(hide(index.span)=> __rt::position(#position)),
                    };
                    let position = &written.last_index;
                    written.step(
                        quote_spanned!(span=> #code[#position]),
                        quote_spanned!(hide(span)=> #typed[0]),
                    );
                }
                Hop::Range(range, is_of_buffer) => {
                    if is_lasting || !is_of_buffer {
                        self.require("is_list", &written);
                    }
                    if is_lasting {
                        self.require_boxed(place, &written);
                    }
                    let mut code = self.range(range);
                    if !matches!(range, Range::Ends { .. }) {
                        code = quote_spanned!(hide(place.at.end)=> __rt::range(#code));
                    }
                    let (call, list) = (private("call"), written.native());
                    written.ranges.push(match sequence.as_deref_mut() {
                        Some(sequence) => self.hold(sequence, code),
                        None if self.is_recorded => quote_spanned!(hide(span)=> __rt::range_in_bounds(#call, #code, __rt::len(&#list))?),
                        None => code,
                    });
                }
            }
        }
        written
    }

    /// An index in host code, which the proof follows.
    pub(super) fn host_index(&mut self, hop: &Hop) -> TokenStream {
        match hop {
            // Were this a range, a later index would not be into an element.
            Hop::Element(index, _) => {
                let position = self.number(index);
                quote_spanned!(hide(index.span)=> __rt::position(#position))
            }
            Hop::Range(range, _) => self.range(range),
            Hop::Field(_) | Hop::Deref => unreachable!("only an index has a hole"),
        }
    }

    /// Has rustc confirm something of a place's type.
    pub(super) fn require(&mut self, question: &str, place: &Written) {
        let (rule, typed) = (place.rule(), &place.typed);
        // rustc prints equal errors once, so a repeated requirement points where the first did.
        let Extent { start, end } =
            *self.required.entry(format!("{question} {rule} {typed}")).or_insert(place.at);
        let (question, rule) =
            (Ident::new(question, start), Ident::new(&rule.to_string(), hide(start)));
        let arguments = quote_spanned!(end=> (#question, #rule, #typed));
        self.prelude.extend(quote_spanned!(start=> ::gpu_pipeline::check_type! #arguments;));
    }

    /// Has rustc confirm that no `swap` moves the memory at a place.
    pub(super) fn require_boxed(&mut self, place: &Place, written: &Written) {
        if place.must_be_boxed {
            self.require("is_movable", written);
        }
    }

    /// Has rustc confirm that a pattern looks into the place's own fields or elements.
    pub(super) fn require_parts(&mut self, place: &Written, aliases: &[(BindingId, Take)]) {
        if aliases.iter().any(|(_, take)| matches!(take, Take::Field(_))) {
            self.require("has_fields", place);
        }
        if aliases.iter().any(|(_, take)| matches!(take, Take::Element(_))) {
            self.require("is_list", place);
        }
    }

    fn plain_place(&mut self, path: &TypedPath) -> Written {
        self.typed_place(path, |hop| match hop {
            TypedHop::Field(_) => Some("owns_fields"),
            TypedHop::Element => Some("is_list"),
            TypedHop::Deref => Some("has_fields"),
        })
    }

    pub(super) fn require_field_of_gpu(&mut self, path: &TypedPath) {
        self.typed_place(path, |_| Some("holds_gpu"));
    }

    /// The same as [`Self::require_standard`], for a place in host code.
    pub(super) fn require_standard_of(&mut self, method: &str, path: &TypedPath) {
        let list = self.typed_place(path, |_| None);
        self.require_standard(method, &list.typed, path.at);
    }

    /// Has rustc confirm that no trait in scope gives a list a method of this name, which plain Rust
    /// might call in place of the list's own.
    pub(super) fn require_standard(&mut self, method: &str, list: &TokenStream, at: Extent) {
        if self.standard.insert(format!("{method} {list}")) {
            let arguments = match method {
                "swap" => quote!(0, 0),
                "chunks" | "chunks_mut" | "div_ceil" | "saturating_sub" => quote!(1),
                "push" => quote!(__rt::never()),
                _ => TokenStream::new(),
            };
            let is_of_number = matches!(method, "div_ceil" | "saturating_sub");
            let method = Ident::new(method, at.end);
            if is_of_number {
                let declaration = own_method(&method, 1);
                self.prelude
                    .extend(quote!(__rt::types! { #declaration let _ = #list.#method(1); }));
            }
            self.prelude
                .extend(quote_spanned!(at.start=> ::gpu_pipeline::check_method!(#list, #method(#arguments));));
        }
    }

    /// `question` says what rustc must confirm before each hop.
    fn typed_place(
        &mut self,
        path: &TypedPath,
        question: fn(&TypedHop) -> Option<&'static str>,
    ) -> Written {
        let code = path.name.to_token_stream();
        let (ranges, last_index) = Default::default();
        let mut written = Written {
            typed: code.clone(),
            code,
            ranges,
            rule: Rule::Parameter,
            last_index,
            selector: None,
            at: path.at,
        };
        for hop in &path.hops {
            question(hop).inspect(|question| self.require(question, &written));
            let typed = &written.typed;
            let next = match hop {
                TypedHop::Field(Field { code: member, .. }) => quote!(#typed.#member),
                TypedHop::Element => quote!(#typed[0]),
                TypedHop::Deref => quote!((*#typed)),
            };
            written.step(next.clone(), next);
        }
        written
    }

    /// A path of fields, on which rustc confirms that there is no user's `Deref`.
    pub(super) fn plain(&mut self, path: &TypedPath) -> TokenStream {
        self.plain_place(path).code
    }

    pub(super) fn require_plain(&mut self, path: &TypedPath) {
        self.plain_place(path);
    }

    pub(super) fn require_list(&mut self, path: &TypedPath) {
        let list = self.plain_place(path);
        self.require("is_list", &list);
    }

    pub(super) fn scrutinee(
        &mut self,
        Scrutinee { place, borrow, is_bare, aliases, .. }: &Scrutinee,
    ) -> TokenStream {
        let written = self.lasting(place);
        self.require_parts(&written, aliases);
        let code = written.native();
        match borrow {
            _ if *is_bare => place.name.to_token_stream(),
            Borrow::Exclusive => quote_spanned!(place.at.start=> &mut #code),
            Borrow::Shared => quote_spanned!(place.at.start=> &#code),
            Borrow::AsTyped => code,
        }
    }

    pub(super) fn rename(&mut self, rename: &Rename) -> TokenStream {
        match rename {
            Rename::Events(handle, value) => {
                let (mut sequence, mut value) = (Sequence::default(), self.expr(value));
                if handle.is_listed() {
                    value = self.hold(&mut sequence, value);
                }
                let place = self.stored_handle(handle, &mut sequence);
                sequence.around(quote!(#place = #value))
            }
            Rename::Replace(place, replacement, gap) => {
                let value = match replacement {
                    Replacement::Moved(from) => from.name.to_token_stream(),
                    Replacement::Allocated(allocation) => self.allocation(allocation),
                    Replacement::Computed(value) => self.expr(value),
                };
                let (value, place) =
                    (followed_by(value, &self.gap(*gap)), self.lasting(place).native());
                quote!(#place = #value)
            }
            Rename::Push(_, list, event) => {
                self.require_standard("push", &list.to_token_stream(), Extent::at(list.span()));
                let (mut sequence, event) = (Sequence::default(), self.events(event));
                let event = self.hold(&mut sequence, event);
                sequence.around(quote!(::std::vec::Vec::push(&mut #list, #event)))
            }
            Rename::PushStream(_, list) => {
                self.require_standard("push", &list.to_token_stream(), Extent::at(list.span()));
                quote!(::std::vec::Vec::push(&mut #list, __rt::Pooled))
            }
            Rename::Drop(function, place) => {
                confirmed(&quote!(drop), function, &self.passing(place).native())
            }
            Rename::DropHandle(function, _, name) => {
                confirmed(&quote!(drop), function, &name.to_token_stream())
            }
            Rename::SwapNumbers(function, [(_, a), (_, b)]) => {
                confirmed(&quote!(swap), function, &quote!(&mut #a, &mut #b))
            }
            Rename::SwapEvents(function, [a, b]) => {
                let (a, b) = (self.handle(a), self.handle(b));
                confirmed(&quote!(swap), function, &quote!(&mut #a, &mut #b))
            }
            Rename::Swap(places, form) => self.swap(places, form),
            Rename::AssumeDisjoint(function, places) => self.assume_disjoint(function, places),
        }
    }

    pub(super) fn swap(&mut self, places: &[Place; 2], form: &SwapForm) -> TokenStream {
        let mut sequence = Sequence::default();
        let [a, b] = places.each_ref().map(|place| self.place(place, false, Some(&mut sequence)));
        [&a, &b].into_iter().for_each(|place| self.require("has_fields", place));
        let (span, first, second) = (self.at.start, &a.typed, &b.typed);
        self.prelude
            .extend(quote_spanned!(span=> ::gpu_pipeline::check_type!(is_same, #first, #second);));

        let [first, second] = places.each_ref().map(|place| &place.name);
        let exchange = match form {
            SwapForm::Crossed => quote!((#first, #second) = (#second, #first)),
            SwapForm::Function { function, repoints: true } => {
                confirmed(&quote!(swap), function, &quote!(&mut #first, &mut #second))
            }
            SwapForm::Function { function, .. } => {
                let (a, b) = (a.native(), b.native());
                confirmed(&quote!(swap), function, &quote_spanned!(span=> &mut #a, &mut #b))
            }
            SwapForm::Elements(span) => {
                let list = Place {
                    hops: places[0].hops[..places[0].hops.len() - 1].to_vec(),
                    ..places[0].clone()
                };
                let list = self.passing(&list);
                self.require_standard("swap", &list.typed, Extent::at(*span));
                let (list, a, b) = (list.native(), a.last_index, b.last_index);
                quote_spanned!(*span=> <[_]>::swap(&mut #list[..], #a, #b))
            }
        };
        sequence.around(exchange)
    }
}
