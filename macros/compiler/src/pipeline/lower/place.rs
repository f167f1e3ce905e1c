//! The places that steps, swaps and aliases name.
//!
//! The proof takes different fields and different elements to be different memory. That holds only
//! if no user's `Deref` or `Index` is on the way, so each hop comes with a requirement for rustc.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::Lowering;
use super::number::binary;
use super::variables::Bounds;
use crate::order::ir::{
    self, Access, AccessId, FieldId, Memory, Mode, Operator, Part, Place, RootId,
};
use crate::pipeline::names::{BindingId, bare, field_name, hide, mentions};
use crate::pipeline::outline::{How, Mention};
use crate::pipeline::path::{Hop, Path, Segment, Shape};
use crate::pipeline::text::{Extent, text};

/// A place in the proof's terms.
#[derive(Clone)]
pub struct Target {
    pub root: BindingId,
    pub shape: Shape,
    parts: Vec<Part>,
    /// A sub-range, which later indices are relative to.
    window: Option<(ir::Expr, Option<ir::Expr>)>,
}

impl Target {
    pub fn whole(root: BindingId) -> Self {
        Self { root, shape: Shape::new(), parts: Vec::new(), window: None }
    }

    pub fn has_window(&self) -> bool {
        self.window.is_some()
    }

    pub fn place(&self) -> Place {
        let window = self.window.clone().map(|(start, end)| Part::Range(start, end));
        Place {
            root: RootId(self.root.0 as u32),
            path: self.parts.iter().cloned().chain(window).collect(),
        }
    }

    pub fn len(&self) -> ir::Expr {
        let all = || ir::Expr::Len(Box::new(Self { window: None, ..self.clone() }.place()));
        match self.window.clone() {
            Some((start, end)) => binary(Operator::Sub, end.unwrap_or_else(all), start),
            None => all(),
        }
    }

    pub fn element(mut self, index: ir::Expr) -> Self {
        let offset = self.window.take().map_or(ir::Expr::Const(0), |(start, _)| start);
        self.parts.push(Part::Index(binary(Operator::Add, offset, index)));
        self.shape.push(Segment::Element);
        self
    }

    pub fn narrow(mut self, Bounds { start, end, .. }: Bounds) -> Self {
        let (offset, limit) = self.window.take().unwrap_or((ir::Expr::Const(0), None));
        // The run time keeps a range within the range that it is taken from.
        let ends =
            end.map(|end| binary(Operator::Add, offset.clone(), end)).into_iter().chain(limit);
        let end = ends.reduce(|end, limit| binary(Operator::Min, end, limit));
        self.window = match (binary(Operator::Add, offset, start), end) {
            (ir::Expr::Const(0), None) => None,
            window => Some(window),
        };
        self
    }
}

/// A place in the expansion's terms too.
#[derive(Clone)]
pub struct Resolved {
    pub target: Target,
    /// The place as plain Rust, without the trailing ranges.
    pub code: TokenStream,
    /// The trailing ranges.
    pub ranges: Vec<TokenStream>,
    /// A place of the same type, for code that never runs.
    pub typed: TokenStream,
    /// The variable that holds the last element's index.
    pub last_index: TokenStream,
    pub base: BindingId,
    pub rule: Ident,
}

impl Resolved {
    /// The whole place as plain Rust.
    pub fn native(&self) -> TokenStream {
        let Self { code, ranges, .. } = self;
        quote!(#code #([#ranges])*)
    }
}

impl Lowering<'_> {
    pub(super) fn field(&mut self, mut target: Target, name: String) -> Target {
        // A range has no fields, so rustc refuses a path that would lose its window here.
        target.window = None;
        let next = FieldId(self.fields.len() as u32);
        target.parts.push(Part::Field(*self.fields.entry(name.clone()).or_insert(next)));
        target.shape.push(Segment::Field(name));
        target
    }

    /// Whether the indices of a target are ranges.
    pub(super) fn takes_range(&self, target: &Target, index: &Expr) -> bool {
        self.survey.is_range(index) || self.survey.is_buffer(target.root, &target.shape)
    }

    /// Resolves a place. Its indices are evaluated first, in the prelude; its ranges too, if
    /// `early`. With `lasting`, the target stays true however variables change later.
    pub(super) fn resolve(&mut self, expr: &Expr, early: bool, lasting: bool) -> Option<Resolved> {
        let path = Path::of(expr)?;
        let target = self.targets.get(&path.base)?.clone();
        let is_parameter = (self.survey.parameters.get(&target.root))
            .is_some_and(|it| !(it.is_part && self.bindings[target.root.0].changeable));
        let rule = Ident::new(if is_parameter { "Parameter" } else { "Local" }, hide(expr.span()));
        let start = path.start;
        let is_reference = self.survey.reference(path.base).is_some();
        // A visible reference is followed whether or not the user wrote the `*`.
        let code = if is_reference {
            quote_spanned!(hide(start.span())=> (*#start))
        } else {
            quote!(#start)
        };
        let written = usize::from(is_reference && matches!(path.hops.first(), Some(Hop::Deref)));
        let typed = code.clone();
        let mut place = Resolved {
            target,
            code,
            ranges: Vec::new(),
            typed,
            last_index: TokenStream::new(),
            base: path.base,
            rule,
        };
        for hop in path.hops.into_iter().skip(written) {
            self.hop(&mut place, hop, expr, early, lasting);
        }
        Some(place)
    }

    fn hop(&mut self, place: &mut Resolved, hop: Hop, all: &Expr, early: bool, lasting: bool) {
        let (target, typed, code) = (place.target.clone(), place.typed.clone(), place.native());
        let keep = |this: &mut Self, value| if lasting { this.snapshot(value) } else { value };
        match hop {
            Hop::Index(index) if self.takes_range(&target, index) => {
                if lasting || !self.survey.is_buffer(target.root, &target.shape) {
                    self.require("is_list", place, all);
                }
                if lasting {
                    self.require_movable(place, all);
                }
                let (bounds, mut code) = self.bounds(index);
                if !matches!(bare(index), Expr::Range(_)) {
                    code = quote_spanned!(hide(index.span())=> __rt::range(#code));
                }
                let (start, end) =
                    (keep(self, bounds.start), bounds.end.map(|end| keep(self, end)));
                if early {
                    code = self.hoist("range", code);
                }
                place.target = target.narrow(Bounds { start, end, is_chunk: false });
                return place.ranges.push(code);
            }
            Hop::Index(index) => {
                self.require("is_list", place, all);
                let (value, position) = self.number(index, true);
                let name = text(all);
                let name =
                    name.rsplit_once(&format!("[{}]", text(index))).map_or(&*name, |it| it.0);
                let checked =
                    quote_spanned!(index.span()=> __rt::within(#position, #code.len(), #name)?);
                let position = self.hoist("index", checked);
                place.target = target.element(keep(self, value));
                place.last_index = position.clone();
                (place.code, place.typed) =
                    (quote_spanned!(all.span()=> #code[#position]), quote!(#typed[0]));
            }
            Hop::Field(member) => {
                self.require("has_fields", place, all);
                place.target = self.field(target, field_name(member));
                (place.code, place.typed) = (quote!(#code.#member), quote!(#typed.#member));
            }
            Hop::Deref => {
                self.require("has_fields", place, all);
                (place.code, place.typed) =
                    (quote_spanned!(all.span()=> (*#code)), quote!((*#typed)));
            }
        }
        place.ranges.clear();
    }

    /// Evaluates something in the prelude, and returns the variable that holds it.
    pub(super) fn hoist(&mut self, stem: &str, code: TokenStream) -> TokenStream {
        let name = self.fresh_name(stem);
        self.prelude.extend(quote!(let #name = #code;));
        name.into_token_stream()
    }

    /// Has rustc confirm something of a place's type, once for each variable and path.
    pub(super) fn require(&mut self, question: &'static str, place: &Resolved, at: &impl ToTokens) {
        self.require_of(question, &place.rule, &place.typed, place.base, at);
    }

    /// Has rustc confirm that no `swap` moves the memory at a place.
    pub(super) fn require_movable(&mut self, place: &Resolved, at: &impl ToTokens) {
        if self.survey.swapped.contains(&place.target.root)
            && self.memory_of(&place.target).is_none()
        {
            self.require("is_movable", place, at);
        }
    }

    fn require_of(
        &mut self,
        question: &'static str,
        rule: &Ident,
        typed: &TokenStream,
        base: BindingId,
        at: &impl ToTokens,
    ) {
        if self.required.insert((question, format!("{rule} {typed}"), base)) {
            let Extent { start, end } = Extent::of(at);
            let question = Ident::new(question, start);
            let arguments = quote_spanned!(end=> (#question, #rule, #typed));
            self.prelude.extend(quote_spanned!(start=> __rt::require! #arguments;));
        }
    }

    /// Has rustc confirm that no user's `Deref` is on a path of fields.
    pub(super) fn require_plain_fields(&mut self, path: &Path) {
        let rule = Ident::new("Parameter", path.start.span());
        let mut typed = path.start.to_token_stream();
        for hop in &path.hops {
            if let Hop::Field(member) = hop {
                self.require_of("has_fields", &rule, &typed, path.base, path.start);
                typed = quote!(#typed.#member);
            }
        }
    }

    /// Where a target's memory is, if the pipeline allocated it.
    pub(super) fn memory_of(&self, target: &Target) -> Option<Memory> {
        let shapes =
            (0..=target.shape.len()).map(|len| (target.root, target.shape[..len].to_vec()));
        shapes.into_iter().find_map(|key| self.memory.get(&key).copied())
    }

    pub(super) fn access(
        &mut self,
        target: &Target,
        mode: Mode,
        how: How,
        at: &impl ToTokens,
    ) -> Access {
        if mode != Mode::Read && how != How::Step {
            self.may_repoint(target, at);
        }
        let id = AccessId(self.outline.mentions.len() as u32);
        self.outline.mentions.push(Mention {
            name: text(at),
            variable: mentions(at).first().copied(),
            extent: Extent::of(at),
            shape: (target.root, target.shape.clone()),
            mode,
            how,
        });
        Access { id, place: target.place(), mode, memory: self.memory_of(target) }
    }

    /// Says why the proof cannot follow a step's argument.
    pub(super) fn refuse_place(&mut self, place: &Expr) -> TokenStream {
        let name = text(place);
        let message = match Path::of(place) {
            Some(path) if self.rings.contains_key(&path.base) => {
                format!("[escape] `{name}` is a stream or an event, and cannot be an argument")
            }
            Some(_) => format!("[escape] the proof cannot follow `{name}` to a buffer"),
            None => format!(
                "[escape] a step's buffer must be a variable, or a field or an element of one, \
                 and `{name}` is not: nothing would keep it alive until the step has finished; \
                 bind it with `let` first"
            ),
        };
        self.refuse(place, message)
    }
}
