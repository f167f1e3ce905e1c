//! Variables and places.

use super::{ILL_TYPED, Linked, Linker};
use crate::tree::{Assignee, Expr, Place, SiteId, VariableId};
use crate::{Cause, Constant, Math, Op, Site, Type, Value};

/// Where a place's content is. What never changes stays out of memory until it is borrowed.
#[derive(Clone, Copy)]
pub(super) enum Spot {
    /// It is this value.
    Value(Value),
    /// It is this value, which is a constant that nothing can write.
    Constant(Value),
    /// This reference or slice points to it.
    Memory(Value),
}

impl<'f> Linker<'f> {
    pub(super) fn define_variable(&mut self, variable: VariableId, value: Value) -> Linked<()> {
        let declared = self.frame.function.tree.variables.get(variable).ok_or(ILL_TYPED)?;
        // Borrowing through an immutable reference needs no address for the reference itself.
        let is_stored = declared.mutable || (declared.borrowed && !self.ty(value).is_reference());
        let spot = if is_stored {
            Spot::Memory(self.variable(&declared.name, value))
        } else {
            Spot::Value(value)
        };
        self.frame.variables.insert(variable, spot);
        Ok(())
    }

    /// The variable is mutable, and its first store gives it a type.
    pub(super) fn declare(&mut self, variable: VariableId) -> Linked {
        let nothing = self.emit(Op::Constant(Constant::Zero), &[], Type::Unknown);
        self.define_variable(variable, nothing)?;
        Ok(self.unit())
    }

    fn variable_spot(&self, variable: VariableId) -> Linked<Spot> {
        self.frame.variables.get(&variable).copied().ok_or(ILL_TYPED)
    }

    pub(super) fn read_variable(&mut self, variable: VariableId) -> Linked {
        self.read(self.variable_spot(variable)?, None)
    }

    pub(super) fn read_place(&mut self, place: &'f Place, site: SiteId) -> Linked {
        let spot = self.place(place)?;
        self.read(spot, Some(self.site(site)))
    }

    pub(super) fn reference(&mut self, place: &'f Place) -> Linked {
        let spot = self.place(place)?;
        Ok(self.address(spot))
    }

    fn read(&mut self, spot: Spot, site: Option<Site>) -> Linked {
        match spot {
            Spot::Value(value) | Spot::Constant(value) => Ok(value),
            Spot::Memory(reference) => self.load(reference, site),
        }
    }

    fn address(&mut self, spot: Spot) -> Value {
        match spot {
            Spot::Memory(reference) => reference,
            Spot::Constant(value) if let Op::Constant(constant) = &self.kernel[value].op => {
                let ty = Type::Ref(self.ty(value).clone().into());
                self.emit(Op::Table(constant.clone()), &[], ty)
            }
            Spot::Value(value) | Spot::Constant(value) => self.variable("temporary", value),
        }
    }

    fn place(&mut self, place: &'f Place) -> Linked<Spot> {
        match place {
            Place::Variable { variable } => self.variable_spot(*variable),
            Place::Temporary { value } => self.value(value).map(Spot::Value),
            Place::Constant { hole } => self.constant(*hole).map(Spot::Constant),
            Place::Through { place } => self.place(place).and_then(|spot| self.through(spot)),
            Place::Field { whole, name } => {
                self.place(whole).and_then(|spot| self.field(spot, name))
            }
            Place::Element { items, index, site } => {
                let (slice, index) = (self.items(items)?, self.value(index)?);
                self.checked_element(slice, index, self.site(*site)).map(Spot::Memory)
            }
            Place::Range { items, start, end, inclusive, site } => {
                let bounds = [start.as_ref(), end.as_ref()];
                self.range(items, bounds, *inclusive, self.site(*site)).map(Spot::Memory)
            }
        }
    }

    fn through(&mut self, spot: Spot) -> Linked<Spot> {
        let holds_reference = match spot {
            Spot::Value(value) | Spot::Constant(value) => self.ty(value).is_reference(),
            Spot::Memory(reference) => {
                matches!(self.ty(reference), Type::Ref(target) if target.is_reference())
            }
        };
        if holds_reference { self.read(spot, None).map(Spot::Memory) } else { Ok(spot) }
    }

    fn field(&mut self, whole: Spot, name: &'f str) -> Linked<Spot> {
        match whole {
            Spot::Value(value) => self.named_part(value, name).map(Spot::Value),
            Spot::Constant(value) => self.named_part(value, name).map(Spot::Constant),
            Spot::Memory(reference) => self.field_reference(reference, name).map(Spot::Memory),
        }
    }

    pub(super) fn field_reference(&mut self, whole: Value, name: &'f str) -> Linked {
        let Type::Ref(target) = self.ty(whole).clone() else { return Err(ILL_TYPED) };
        let n = self.field_number(&target, name)?;
        let ty = Type::Ref(target.part(n).ok_or(ILL_TYPED)?.clone().into());
        Ok(self.emit(Op::Field(n), &[whole], ty))
    }

    pub(super) fn named_part(&mut self, whole: Value, name: &'f str) -> Linked {
        let n = self.field_number(&self.ty(whole).clone(), name)?;
        self.part(whole, n)
    }

    fn field_number(&mut self, whole: &Type, name: &'f str) -> Linked<usize> {
        /// Keeps the numbers of unknown names apart from those of a tuple's fields.
        const FIRST_UNKNOWN: usize = 1 << 16;
        match (whole, name.parse()) {
            (Type::Struct(structure), _) => {
                structure.fields.iter().position(|(field, _)| *field == name).ok_or(ILL_TYPED)
            }
            // The field of `Some`, under another name.
            (Type::Option(_), _) => Ok(1),
            (_, Ok(n)) => Ok(n),
            (Type::Unknown, _) => {
                if !self.unknown_fields.contains(&name) {
                    self.unknown_fields.push(name);
                }
                let before = self.unknown_fields.iter().take_while(|known| **known != name);
                Ok(FIRST_UNKNOWN + before.count())
            }
            _ => Err(ILL_TYPED),
        }
    }

    fn items(&mut self, items: &'f Place) -> Linked {
        let reference = self.reference(items)?;
        self.as_slice(reference)
    }

    fn range(
        &mut self,
        items: &'f Place,
        [start, end]: [Option<&'f Expr>; 2],
        inclusive: bool,
        site: Site,
    ) -> Linked {
        let slice = self.items(items)?;
        let start = match start {
            Some(start) => self.value(start)?,
            None => self.size(0),
        };
        let len = self.len(slice);
        let mut end = end.map_or(Ok(len), |end| self.value(end))?;
        if inclusive {
            let one = self.size(1);
            end = self.math(Math::SaturatingAdd, &[end, one]);
        }
        let ordered = self.math(Math::Le, &[start, end]);
        self.check(Cause::RangeOrder, &[ordered, start, end], site)?;
        let within = self.math(Math::Le, &[end, len]);
        self.check(Cause::RangeEnd, &[within, end, len], site)?;
        Ok(self.emit(Op::Subslice, &[slice, start, end], self.ty(slice).clone()))
    }

    /// As in Rust, the right side is evaluated first.
    pub(super) fn assignment(&mut self, assignee: &'f Assignee, value: &'f Expr) -> Linked {
        let value = self.value(value)?;
        self.assign(assignee, value)?;
        Ok(self.unit())
    }

    fn assign(&mut self, assignee: &'f Assignee, value: Value) -> Linked<()> {
        match assignee {
            Assignee::Ignored => {}
            Assignee::Place { place, site } => {
                let reference = self.reference(place)?;
                self.store(reference, value, site.map(|site| self.site(site)));
            }
            Assignee::Tuple { parts } => {
                for (n, assignee) in parts.iter().enumerate() {
                    let part = self.part(value, n)?;
                    self.assign(assignee, part)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn update(
        &mut self,
        math: Math,
        place: &'f Place,
        value: &'f Expr,
        site: SiteId,
    ) -> Linked {
        let (value, reference) = (self.value(value)?, self.reference(place)?);
        let site = Some(self.site(site));
        let old = self.load(reference, site)?;
        let new = self.math_at(math, &[old, value], site);
        self.store(reference, new, site);
        Ok(self.unit())
    }
}
