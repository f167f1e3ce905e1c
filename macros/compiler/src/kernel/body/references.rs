//! Where a value may hold references, as far as its spelling shows.
//!
//! A *depth* of 0 says that the value may be a reference, and 1 that its parts may be. The guess only
//! decides whether a pattern gets a [view](super::view): if it misses, rustc refuses the pattern.

use gpu_pipeline_ir::tree::{Expr, Method, Pattern, Place, Sequence};

use super::Body;

impl Body {
    /// The least depth at which a value may hold a reference.
    pub(super) fn reference_depth(&self, value: &Expr) -> Option<usize> {
        let least = |all: &[Expr]| all.iter().filter_map(|it| self.reference_depth(it)).min();
        match value {
            Expr::Borrow { .. }
            | Expr::Apply { .. }
            | Expr::Labelled { .. }
            | Expr::Loop { .. }
            | Expr::Method { method: Method::GetUnchecked, .. } => Some(0),
            Expr::Constant { hole } if self.holes.is_named_constant(*hole) => Some(0),
            Expr::Method { method: Method::Get, .. } => Some(1),
            Expr::Method { method: Method::Unwrap | Method::UnwrapOr, operands, .. } => {
                least(operands).map(|depth| depth.saturating_sub(1))
            }
            Expr::Variable { variable } => self.names.reference_depth(*variable),
            Expr::Read { place, .. } => self.depth_in_place(place).filter(|&it| it > 0).map(|_| 0),
            Expr::Tuple { parts } | Expr::Array { items: parts } => deeper(least(parts)),
            Expr::Some { content } | Expr::Repeat { item: content, .. } => {
                deeper(self.reference_depth(content))
            }
            Expr::Block { value, .. } => self.reference_depth(value.as_ref()?),
            Expr::If { then, otherwise, .. } => {
                otherwise.iter().chain([then]).filter_map(|it| self.reference_depth(it)).min()
            }
            Expr::Match { arms, .. } => {
                arms.iter().filter_map(|arm| self.reference_depth(&arm.value)).min()
            }
            _ => None,
        }
    }

    /// Passes a value's depth on to the variables that a pattern binds.
    pub(super) fn note_references(&mut self, pattern: &Pattern, depth: Option<usize>) {
        let of_part = depth.map(|depth| depth.saturating_sub(1));
        match pattern {
            Pattern::Bind { variable, inner } => {
                self.names.note_reference(*variable, depth);
                self.note_references(inner, depth);
            }
            Pattern::Fields { fields } => {
                fields.iter().for_each(|(_, inner)| self.note_references(inner, of_part));
            }
            Pattern::Some { content } => self.note_references(content, of_part),
            Pattern::Tested { inner, .. } | Pattern::Peeled { inner } => {
                self.note_references(inner, depth)
            }
            _ => {}
        }
    }

    /// The depth of the whole that a place is a part of.
    fn depth_in_place(&self, place: &Place) -> Option<usize> {
        match place {
            Place::Variable { variable } => self.names.reference_depth(*variable),
            Place::Temporary { value } => self.reference_depth(value),
            Place::Constant { .. } => None,
            Place::Through { place: whole }
            | Place::Field { whole, .. }
            | Place::Element { items: whole, .. }
            | Place::Range { items: whole, .. } => self.depth_in_place(whole),
        }
    }

    /// The depth of the items of a sequence.
    pub(super) fn depth_in_items(&self, sequence: &Sequence) -> Option<usize> {
        match sequence {
            Sequence::Numbers { .. } | Sequence::Copied { .. } => None,
            Sequence::Items { all: all @ Expr::Array { .. } } => {
                self.reference_depth(all).map(|depth| depth - 1)
            }
            Sequence::Items { .. } => Some(0),
            Sequence::Enumerate { inner } => deeper(self.depth_in_items(inner)),
            Sequence::Zip { first, second } => {
                deeper([first, second].into_iter().filter_map(|it| self.depth_in_items(it)).min())
            }
            Sequence::Rev { inner }
            | Sequence::StepBy { inner, .. }
            | Sequence::Take { inner, .. }
            | Sequence::Skip { inner, .. } => self.depth_in_items(inner),
        }
    }
}

fn deeper(depth: Option<usize>) -> Option<usize> {
    depth.map(|depth| depth + 1)
}
