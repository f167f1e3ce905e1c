//! Expressions that name part of a variable: `x`, `self.layers[l].weights`, `h[a..b]`.

use syn::{Expr, Member, UnOp};

use super::names::{BindingId, bare, field_name, variable};

/// A variable and the way from it.
#[derive(Clone)]
pub struct Path<'a> {
    pub base: BindingId,
    /// The variable as an expression.
    pub start: &'a Expr,
    pub hops: Vec<Hop<'a>>,
}

#[derive(Clone, Copy)]
pub enum Hop<'a> {
    Field(&'a Member),
    Index(&'a Expr),
    Deref,
}

/// A path without its indices' values: all that its type depends on.
pub type Shape = Vec<Segment>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    Field(String),
    Element,
}

impl<'a> Path<'a> {
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let mut hops = Vec::new();
        let mut start = bare(expr);
        loop {
            let (hop, inner) = match start {
                Expr::Field(field) => (Hop::Field(&field.member), &field.base),
                Expr::Index(index) => (Hop::Index(&index.index), &index.expr),
                Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                    (Hop::Deref, &unary.expr)
                }
                _ => break,
            };
            hops.push(hop);
            start = bare(inner);
        }
        hops.reverse();
        Some(Self { base: variable(start)?, start, hops })
    }

    /// The fields up to the first index.
    pub fn leading_fields(&self) -> Vec<String> {
        let hops = self.hops.iter().filter(|hop| !matches!(hop, Hop::Deref));
        hops.map_while(|hop| match hop {
            Hop::Field(member) => Some(field_name(member)),
            _ => None,
        })
        .collect()
    }

    pub fn indices(&self) -> impl Iterator<Item = &'a Expr> {
        self.hops.iter().filter_map(|hop| match hop {
            Hop::Index(index) => Some(*index),
            _ => None,
        })
    }
}

/// Calls `visit` with the indices of a path, in order.
pub fn each_index(expr: &mut Expr, visit: &mut impl FnMut(&mut Expr)) {
    match expr {
        Expr::Index(it) => {
            each_index(&mut it.expr, visit);
            visit(&mut it.index);
        }
        Expr::Field(it) => each_index(&mut it.base, visit),
        Expr::Unary(it) => each_index(&mut it.expr, visit),
        Expr::Paren(it) => each_index(&mut it.expr, visit),
        Expr::Group(it) => each_index(&mut it.expr, visit),
        _ => {}
    }
}

/// `&x` or `&mut x`.
pub struct Mark<'a> {
    pub place: &'a Expr,
    pub mutable: bool,
}

impl<'a> Mark<'a> {
    pub fn of(expr: &'a Expr) -> Option<Self> {
        let Expr::Reference(reference) = bare(expr) else { return None };
        Some(Self { place: &reference.expr, mutable: reference.mutability.is_some() })
    }
}

/// The `x` of `&x` or `&mut x`. Any other expression is left as it is.
pub fn unmarked(expr: &Expr) -> &Expr {
    Mark::of(expr).map_or(expr, |mark| mark.place)
}

/// Whether two shapes could name the same memory. Only different fields part them: an index of
/// unknown type may be a range, which puts the two out of step.
pub fn may_overlap(a: &[Segment], b: &[Segment]) -> bool {
    !matches!(a.iter().zip(b).find(|(a, b)| a != b), Some((Segment::Field(_), Segment::Field(_))))
}
