//! Gives names to the lengths that a program asks for, so that they can be treated as variables.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Operand, operands};
use crate::order::ir::{Expr, FieldId, Op, Part, Place, Program, RootId, each_stmt};
use crate::order::math::Name;

/// What the text shows of one part of a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Field(FieldId),
    Literal(i64),
    Any,
}

/// A shape with no [`Piece::Any`] is one place, and its name holds the length. Any other is a
/// family of places, and its name holds a token that changes whenever one of their lengths may.
type Shape = Vec<Piece>;

#[derive(Default)]
pub struct Lengths {
    shapes: FxHashMap<RootId, Vec<(Shape, Name)>>,
    count: u32,
}

impl Lengths {
    pub fn new(program: &Program) -> Self {
        let mut lengths = Self::default();
        let mut swaps = FxHashSet::default();
        each_stmt(&program.body, &mut |stmt| {
            if let Op::Swap(a, b) = &stmt.op {
                swaps.extend([(a, b), (b, a)]);
            }
            operands(&stmt.op, &mut |operand| {
                operand.each_part(&mut |part| {
                    if let Operand::Value(Expr::Len(place)) = part {
                        lengths.add(place);
                    }
                });
            });
        });
        // A length that is asked for may have come by a swap.
        while let Some(&(_, partner)) =
            swaps.iter().find(|(a, b)| lengths.name(a).is_some() && lengths.name(b).is_none())
        {
            lengths.add(partner);
        }
        lengths
    }

    fn add(&mut self, place: &Place) {
        if self.name(place).is_none() {
            let entry = (shape(measured(place)), Name::Length(self.count));
            self.shapes.entry(place.root).or_default().push(entry);
            self.count += 1;
        }
    }

    /// The name behind the length of a place, less any range at its end.
    pub fn name(&self, place: &Place) -> Option<Name> {
        let shapes = self.shapes.get(&place.root)?;
        let wanted = shape(measured(place));
        shapes.iter().find(|(shape, _)| *shape == wanted).map(|&(_, name)| name)
    }

    /// The name that holds this very place's length.
    pub fn exact(&self, place: &Place) -> Option<Name> {
        self.name(place).filter(|_| !shape(&place.path).contains(&Piece::Any))
    }

    /// The names that go out of date when a place is replaced.
    pub fn changed_with(&self, place: &Place) -> Vec<Name> {
        let Some(shapes) = self.shapes.get(&place.root) else { return Vec::new() };
        let replaced = shape(&place.path);
        let differ = |pair: (&Piece, &Piece)| match pair {
            (Piece::Field(a), Piece::Field(b)) => a != b,
            (Piece::Literal(a), Piece::Literal(b)) => a != b,
            _ => false,
        };
        let inside = |shape: &Shape| {
            shape.len() >= replaced.len() && !shape.iter().zip(&replaced).any(differ)
        };
        shapes.iter().filter(|(shape, _)| inside(shape)).map(|&(_, name)| name).collect()
    }
}

fn measured(place: &Place) -> &[Part] {
    match place.path.as_slice() {
        [whole @ .., Part::Range(..)] => whole,
        whole => whole,
    }
}

fn shape(path: &[Part]) -> Shape {
    let piece = |part: &Part| match *part {
        Part::Field(field) => Piece::Field(field),
        Part::Index(Expr::Const(index)) => Piece::Literal(index),
        Part::Index(_) | Part::Range(..) => Piece::Any,
    };
    path.iter().map(piece).collect()
}
