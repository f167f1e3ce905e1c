//! The places that steps, swaps, aliases and host code name.

use syn::Expr;

use super::Builder;
use crate::order::ir::Memory;
use crate::pipeline::report::Code;
use crate::pipeline::syntax::form::literal;
use crate::pipeline::syntax::names::{BindingId, bare, field_name, variable};
use crate::pipeline::syntax::path::{self, Path, Segment};
use crate::pipeline::syntax::text::{Extent, expr_text, text};
use crate::pipeline::tree::{Hop, Place, Rule, TypedHop, TypedPath};

fn start(path: &Path) -> syn::Ident {
    match bare(path.start) {
        Expr::Path(name) => name.path.segments[0].ident.clone(),
        _ => unreachable!("a path starts at a variable"),
    }
}

/// A path without its indices. `at` is what a message about it points at.
pub fn typed(path: &Path, at: &Expr) -> TypedPath {
    let hop = |hop: &path::Hop| match hop {
        path::Hop::Field(member) => TypedHop::Field((*member).into()),
        path::Hop::Index(_) => TypedHop::Element,
        path::Hop::Deref => TypedHop::Deref,
    };
    TypedPath {
        name: start(path),
        hops: path.hops.iter().map(hop).collect(),
        at: Extent::of_expr(at),
    }
}

impl Builder<'_> {
    /// The place that a path's variable is by itself.
    fn base(&self, path: &Path, all: &Expr) -> Option<Place> {
        if !self.holds_buffers(path.base) {
            return None;
        }
        let (root, shape) = self.facts.shape(&Path { hops: Vec::new(), ..*path });
        let rule = match self.facts.parameters.get(&root) {
            // A variable of a pattern may have a shorter lifetime than the call.
            Some(parameter) if !(parameter.is_part && self.is_changeable(root)) => Rule::Parameter,
            _ if self.facts.holders.contains(&root) => Rule::Holder,
            _ if self.facts.untraced.contains_key(&root) && path.base == root => Rule::Untraced,
            _ => Rule::Local,
        };
        Some(Place {
            base: path.base,
            name: start(path),
            is_reference: self.facts.reference(path.base).is_some(),
            hops: Vec::new(),
            root,
            shape,
            rule,
            memory: None,
            must_be_boxed: false,
            text: self.bindings[path.base.0].shown_in(expr_text(all)),
            at: Extent::of_expr(all),
        })
    }

    /// Builds a place that the proof follows to its end.
    pub(super) fn place(&mut self, expr: &Expr) -> Option<Place> {
        let path = Path::of(expr)?;
        let mut place = self.base(&path, expr)?;
        let is_written_out =
            place.is_reference && matches!(path.hops.first(), Some(path::Hop::Deref));
        for hop in &path.hops[usize::from(is_written_out)..] {
            self.hop(&mut place, *hop);
        }
        Some(self.finished(place))
    }

    fn hop(&mut self, place: &mut Place, hop: path::Hop) {
        let is_buffer = self.facts.is_buffer(place.root, &place.shape);
        let hop = match hop {
            path::Hop::Deref => Hop::Deref,
            path::Hop::Field(member) => {
                place.shape.push(Segment::Field(field_name(member)));
                Hop::Field(member.into())
            }
            // A step's index into a buffer can only be a range.
            path::Hop::Index(index) if is_buffer || self.facts.is_range(index) => {
                Hop::Range(self.range(index, true), is_buffer)
            }
            path::Hop::Index(index) => self.element(place, index),
        };
        place.hops.push(hop);
    }

    fn element(&mut self, place: &mut Place, index: &Expr) -> Hop {
        place.shape.push(Segment::Element);
        let list =
            place.text.rsplit_once(&format!("[{}]", text(index))).map_or(&*place.text, |it| it.0);
        Hop::Element(self.index(index), list.to_owned())
    }

    fn finished(&self, mut place: Place) -> Place {
        place.memory = self.memory_of(place.root, &place.shape);
        place.must_be_boxed = self.facts.swapped.contains(&place.root) && place.memory.is_none();
        place
    }

    /// Follows a path in host code as far as the proof can. Only with `is_exact` may its indices
    /// be rewritten, so without it they must be literals or variables.
    pub(super) fn host_place(&mut self, expr: &Expr, is_exact: bool) -> Option<Place> {
        let path = Path::of(expr)?;
        let mut place = self.base(&path, expr)?;
        for hop in &path.hops {
            let (facts, root, shape) = (self.facts, place.root, &place.shape);
            // Past the end of every step's path, nothing vouches for the types.
            if !facts.leads_to_leaf(root, shape) {
                break;
            }
            let is_sequence = facts.is_sequence(root, shape);
            match *hop {
                path::Hop::Deref => {}
                path::Hop::Field(_) if !is_sequence && !facts.is_whole(root, shape) => {
                    self.hop(&mut place, *hop)
                }
                path::Hop::Index(index) if is_sequence => {
                    let is_plain = literal(index).is_some() || variable(index).is_some();
                    if !((is_exact || is_plain) && self.is_known(index)) {
                        break;
                    }
                    let hop = match facts.is_range(index) {
                        true => Hop::Range(self.range(index, true), false),
                        false => self.element(&mut place, index),
                    };
                    place.hops.push(hop);
                }
                _ => break,
            }
        }
        Some(self.finished(place))
    }

    /// Where a place's memory is, if the pipeline allocated it.
    pub(super) fn memory_of(&self, root: BindingId, shape: &[Segment]) -> Option<Memory> {
        self.tables.memory_of(root, shape)
    }

    /// Says why the proof cannot follow a step's argument.
    pub(super) fn refuse_place(&mut self, place: &Expr) -> usize {
        let shown = |path: Path| self.bindings[path.base.0].shown_in(text(place));
        let name = Path::of(place).map_or_else(|| text(place), shown);
        let message = match Path::of(place) {
            Some(path) if self.facts.handles.contains_key(&path.base) => {
                format!(
                    "`{name}` is a stream or an event, and cannot be an argument; `run` puts the callee on its own stream"
                )
            }
            Some(_) => format!(
                "the proof cannot follow `{name}` to a buffer; give the step a statement of its own"
            ),
            None => format!(
                "a step's buffer must be a variable, or a field or an element of one, and `{name}` is \
                 not: nothing would keep it alive until the step has finished; bind it with `let` first"
            ),
        };
        self.refuse(Code::Escape, place, message)
    }
}
