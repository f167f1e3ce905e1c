//! Recognises the `Vec`s and `Option`s that hold events.

use quote::ToTokens;
use syn::Expr;

use super::{Facts, Handle};
use crate::pipeline::syntax::form::{is_none, method_of, whole};
use crate::pipeline::syntax::macros;
use crate::pipeline::syntax::names::{BindingId, bare, variable};
use crate::pipeline::syntax::path::{Mark, Path};
use crate::pipeline::tree::{Length, Level};

/// `vec![value; len]`, or a grid such as `vec![vec![value; columns]; rows]` or `vec![[value; 2]; rows]`.
pub struct Repeated {
    pub value: Expr,
    /// Each with its length, from the innermost, which is the order of evaluation.
    pub levels: Vec<(Level, Expr)>,
}

impl Repeated {
    pub fn of(expr: &Expr) -> Option<Self> {
        let Expr::Macro(syn::ExprMacro { mac, .. }) = bare(expr) else { return None };
        let is_vec = macros::standard(mac) == Some(macros::Standard::Vec);
        let arguments = Some(mac).filter(|_| is_vec).and_then(macros::arguments);
        let [value, len] = arguments.filter(|it| !it.is_list())?.exprs.try_into().ok()?;
        let mut list = match bare(&value) {
            Expr::Repeat(row) => Self {
                value: (*row.expr).clone(),
                levels: vec![(Level::Array(row.len.to_token_stream()), (*row.len).clone())],
            },
            _ => Self::of(&value).unwrap_or(Self { value, levels: Vec::new() }),
        };
        list.levels.push((Level::Vec(mac.path.get_ident().cloned()), len));
        Some(list)
    }

    /// What it is if its value is an event.
    pub fn handle(&self) -> Option<Handle> {
        match self.levels.len() {
            1 => Some(Handle::EVENT_LIST),
            2 => Some(Handle { row: Some(Length::List), ..Handle::EVENT_LIST }),
            _ => None,
        }
    }
}

impl Facts {
    /// What `None`, or an array or a `Vec` of that, would be if it were of events.
    pub fn absent_events(&self, value: &Expr) -> Option<Handle> {
        let ring = |len| Handle { ring: Some(Length::Fixed(len)), ..Handle::lone(false) };
        match bare(value) {
            Expr::Array(array) if array.elems.iter().all(is_none) => Some(ring(array.elems.len())),
            Expr::Repeat(repeat) if is_none(&repeat.expr) => {
                Some(ring(self.depths.value(&repeat.len)?.try_into().ok()?))
            }
            Expr::Macro(_) => Repeated::of(value).filter(|it| is_none(&it.value))?.handle(),
            other => is_none(other).then_some(Handle::lone(false)),
        }
    }

    /// In `let Some(event) = place` or `let Some(event) = place.take()`: the new variable, the
    /// place with any `&`, and whether it is taken.
    pub fn present_event<'a>(&self, test: &'a syn::ExprLet) -> Option<(BindingId, &'a Expr, bool)> {
        let syn::Pat::TupleStruct(pattern) = &*test.pat else { return None };
        let taken = method_of(&test.expr, "take", 0).map(|call| &*call.receiver);
        let place = taken.unwrap_or(&test.expr);
        let is_place =
            Path::of(Mark::of(place).filter(|it| !it.mutable).map_or(place, |it| it.place));
        let is_event = is_place.is_some() && self.handle(place) == Some(Handle::lone(false));
        let id = pattern.elems.first().and_then(whole);
        id.filter(|_| is_event && pattern.path.is_ident("Some"))
            .map(|id| (id, place, taken.is_some()))
    }

    /// The list and the event in `list.push(event)`.
    pub fn pushed_event<'a>(&self, expr: &'a Expr) -> Option<(BindingId, &'a Expr)> {
        let call = method_of(expr, "push", 1)?;
        let is_event = self.handle(&call.args[0]) == Some(Handle::lone(false));
        Some((variable(&call.receiver)?, &call.args[0])).filter(|_| is_event)
    }
}
