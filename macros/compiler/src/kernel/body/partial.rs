//! A pattern reads only the parts of a place that it needs, and another thread may be writing the
//! rest. So such a place is matched by reference, where its [view](super::view) reads part by part:
//!
//! ```text
//! let [a, _] = tile[i];
//!
//! let &[a, _] = &tile[i];
//! ```

use syn::spanned::Spanned;
use syn::{Expr, Pat, Token, UnOp};

use super::pattern::{self, can_fail, is_constant};
use super::{Body, unparenthesised};

impl Body {
    /// Whether a value is matched by reference, given the first pattern that is tried on it.
    pub(super) fn is_read_in_part(&mut self, value: &Expr, first: &Pat, has_guard: bool) -> bool {
        may_leave_a_part(first, has_guard) && self.may_be_shared(value)
    }

    /// Whether an expression is a part of a variable, or of what one points to, that other threads
    /// might see. No such memory holds a reference.
    fn may_be_shared(&mut self, place: &Expr) -> bool {
        let whole = match unparenthesised(place) {
            Expr::Index(index) if !matches!(unparenthesised(&index.index), Expr::Range(_)) => {
                &index.expr
            }
            Expr::Field(field) => &field.base,
            Expr::Unary(unary) => return matches!(unary.op, UnOp::Deref(_)),
            _ => return false,
        };
        match self.named_variable(whole) {
            Some(variable) => self.names.reference_depth(variable.id).unwrap_or(0) == 0,
            None => self.may_be_shared(whole),
        }
    }
}

/// `&place`.
pub(super) fn borrowed(place: &Expr) -> Expr {
    syn::parse_quote_spanned!(place.span()=> &#place)
}

/// `&pattern`.
pub(super) fn behind(pattern: &Pat) -> Pat {
    let (and_token, pat) = (Token![&](pattern.span()), pattern.clone().into());
    Pat::Reference(syn::PatReference { attrs: Vec::new(), and_token, mutability: None, pat })
}

/// Whether trying a pattern on a value may leave some of the value unread.
pub(super) fn may_leave_a_part(pattern: &Pat, has_guard: bool) -> bool {
    let within = || pattern::within(pattern).into_iter().any(|it| may_leave_a_part(it, has_guard));
    match pattern {
        Pat::Wild(_) | Pat::Rest(_) => true,
        Pat::Ident(binding) if !is_constant(binding) => has_guard || can_fail(pattern),
        Pat::Paren(_) | Pat::Or(_) | Pat::Reference(_) => within(),
        Pat::Struct(structure) if structure.rest.is_some() => true,
        _ => has_parts(pattern) && (can_fail(pattern) || within()),
    }
}

/// Whether this is the pattern of an array or a struct. Threads share no tuple and no `Option`.
pub(super) fn has_parts(pattern: &Pat) -> bool {
    match pattern {
        Pat::Slice(_) | Pat::Struct(_) => true,
        Pat::TupleStruct(tuple) => !pattern::is_some(&tuple.path),
        _ => false,
    }
}
