//! Takes apart what a `for` loop iterates over, together with the pattern for its items.

use syn::{Expr, ExprCall, ExprMethodCall, ExprRange, Pat};

use super::form::{call_of, is_rest, untyped};
use super::names::bare;
use super::path::{Mark, Path};

pub struct Source<'a> {
    pub expr: &'a Expr,
    /// The part of the loop's pattern that takes this iterator's items.
    pub pattern: Option<&'a Pat>,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    Range(&'a ExprRange),
    Chunks(&'a ExprCall),
    /// The elements of a list, or with a size its sub-slices.
    List {
        list: &'a Expr,
        borrow: Borrow,
        size: Option<&'a Expr>,
    },
    Zip(Box<Source<'a>>, Box<Source<'a>>),
    Enumerate {
        counter: Option<&'a Pat>,
        inner: Box<Source<'a>>,
    },
    Rev(Box<Source<'a>>),
    Cycle(Box<Source<'a>>),
    /// `step_by`, `skip` or `take`.
    Counted(Adaptor, Box<Source<'a>>, &'a Expr),
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Borrow {
    Shared,
    Exclusive,
    /// The list is named bare, so its type decides.
    AsTyped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Adaptor {
    StepBy,
    Skip,
    Take,
}

impl<'a> Source<'a> {
    pub fn of(expr: &'a Expr, pattern: Option<&'a Pat>) -> Self {
        let list = |list, borrow| match Path::of(list) {
            Some(_) => Kind::List { list, borrow, size: None },
            None => Kind::Opaque,
        };
        let kind = match bare(expr) {
            Expr::Range(range) if range.start.is_some() => Kind::Range(range),
            Expr::MethodCall(call) if call.turbofish.is_none() => Kind::method(call, pattern),
            other => match (call_of(other, "chunks", 2), Mark::of(other)) {
                (Some(call), _) => Kind::Chunks(call),
                (_, Some(Mark { place, mutable: true })) => list(place, Borrow::Exclusive),
                (_, Some(Mark { place, mutable: false })) => list(place, Borrow::Shared),
                _ => list(other, Borrow::AsTyped),
            },
        };
        Self { expr, pattern, kind }
    }

    /// This iterator and all that it is built from.
    pub fn parts(&self) -> Vec<&Self> {
        let mut parts = vec![self];
        match &self.kind {
            Kind::Zip(a, b) => parts.extend(a.parts().into_iter().chain(b.parts())),
            Kind::Enumerate { inner, .. }
            | Kind::Rev(inner)
            | Kind::Cycle(inner)
            | Kind::Counted(_, inner, _) => {
                parts.extend(inner.parts());
            }
            _ => {}
        }
        parts
    }
}

impl<'a> Kind<'a> {
    fn method(call: &'a ExprMethodCall, pattern: Option<&'a Pat>) -> Self {
        let inner = |pattern| {
            let mut source = Source::of(&call.receiver, pattern);
            // A list is no iterator, so an adaptor on it is a user's method.
            if matches!(source.kind, Self::List { .. })
                && !matches!(bare(&call.receiver), Expr::MethodCall(_))
            {
                source.kind = Self::Opaque;
            }
            Box::new(source)
        };
        let list = |borrow| match Path::of(&call.receiver) {
            Some(_) => Self::List { list: &call.receiver, borrow, size: call.args.first() },
            None => Self::Opaque,
        };
        let (first, second) = match pattern.map(|pattern| untyped(pattern).0) {
            Some(Pat::Tuple(pair)) if pair.elems.len() == 2 && !pair.elems.iter().any(is_rest) => {
                (Some(&pair.elems[0]), Some(&pair.elems[1]))
            }
            _ => (None, None),
        };
        match (call.method.to_string().as_str(), call.args.len()) {
            ("iter", 0) | ("chunks", 1) => list(Borrow::Shared),
            ("iter_mut", 0) | ("chunks_mut", 1) => list(Borrow::Exclusive),
            ("zip", 1) => Self::Zip(inner(first), Box::new(Source::of(&call.args[0], second))),
            ("enumerate", 0) => Self::Enumerate { counter: first, inner: inner(second) },
            ("rev", 0) => Self::Rev(inner(pattern)),
            ("cycle", 0) => Self::Cycle(inner(pattern)),
            ("step_by", 1) => Self::Counted(Adaptor::StepBy, inner(pattern), &call.args[0]),
            ("skip", 1) => Self::Counted(Adaptor::Skip, inner(pattern), &call.args[0]),
            ("take", 1) => Self::Counted(Adaptor::Take, inner(pattern), &call.args[0]),
            _ => Self::Opaque,
        }
    }
}
