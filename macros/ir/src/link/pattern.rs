//! Patterns. Each is a test without effects, and then the binding of its variables.

use super::{ILL_TYPED, Linked, Linker};
use crate::tree::{Bound, Expr, Pattern, SiteId};
use crate::{Math, Statement, Type, Value};

impl<'f> Linker<'f> {
    pub(super) fn binding(
        &mut self,
        pattern: &'f Pattern,
        value: &'f Expr,
        otherwise: Option<&'f Expr>,
    ) -> Linked {
        let value = self.value(value)?;
        if let Some(otherwise) = otherwise {
            let matches = self.test(pattern, value)?;
            let (otherwise, _) = self.apart(|linker| linker.value(otherwise))?;
            self.body.push(Statement::If { condition: matches, then: Vec::new(), otherwise });
        }
        self.bind(pattern, value)?;
        Ok(self.unit())
    }

    /// Whether the value matches.
    pub(super) fn test(&mut self, pattern: &'f Pattern, value: Value) -> Linked {
        self.tally(pattern, value, &Type::BOOL)
    }

    /// The number of ways in which the value matches, as a `usize`. As a `bool`, whether there is one.
    ///
    /// Another thread may be writing a part that does not decide the answer, so that is never read.
    pub(super) fn tally(&mut self, pattern: &'f Pattern, value: Value, ty: &Type) -> Linked {
        let mut ways = self.integer(1, ty.clone());
        match pattern {
            Pattern::Any | Pattern::Behind { .. } | Pattern::AsSlice { .. } => {}
            Pattern::Bind { inner, .. } | Pattern::Copied { inner, .. } => {
                ways = self.tally(inner, value, ty)?;
            }
            Pattern::Fields { fields } => {
                if let Type::Option(_) = self.ty(value) {
                    let is_some = self.is_some(value)?;
                    ways = self.times(ways, is_some, ty);
                }
                for (name, inner) in fields {
                    let part = self.matched_part(value, name)?;
                    ways = self.and_then(ways, inner, part, ty)?;
                }
            }
            Pattern::Tested { inner, site } => {
                let value = self.tested(value, *site)?;
                ways = self.tally(inner, value, ty)?;
            }
            Pattern::Peeled { inner } => {
                let value = self.peeled(value)?;
                ways = self.tally(inner, value, ty)?;
            }
            Pattern::Some { content: inner } => {
                let (is_some, content) = (self.has_content(value)?, self.content(value)?);
                ways = self.times(ways, is_some, ty);
                ways = self.and_then(ways, inner, content, ty)?;
            }
            Pattern::None => {
                let is_some = self.has_content(value)?;
                let is_none = self.not(is_some);
                ways = self.times(ways, is_none, ty);
            }
            Pattern::Compare { tests } => {
                for (math, bound) in tests {
                    let bound = self.bound(bound, value)?;
                    let holds = self.math(*math, &[value, bound]);
                    ways = self.times(ways, holds, ty);
                }
            }
            Pattern::Either { alternatives } => {
                ways = self.integer(0, ty.clone());
                for alternative in alternatives {
                    ways = self.or_else(ways, alternative, value, ty)?;
                }
            }
        }
        Ok(ways)
    }

    fn times(&mut self, ways: Value, factor: Value, ty: &Type) -> Value {
        let factor = self.cast(factor, ty.clone());
        self.math(if *ty == Type::BOOL { Math::BitAnd } else { Math::Mul }, &[ways, factor])
    }

    /// The tally of a pattern that has matched in `ways` so far, with one more part.
    fn and_then(&mut self, ways: Value, pattern: &'f Pattern, part: Value, ty: &Type) -> Linked {
        let with_part = |linker: &mut Self| {
            let factor = linker.tally(pattern, part, ty)?;
            Ok(linker.times(ways, factor, ty))
        };
        if !pattern.may_load() {
            return with_part(self);
        }
        let none = self.integer(0, ty.clone());
        let matches = if *ty == Type::BOOL { ways } else { self.math(Math::Ne, &[ways, none]) };
        self.either(matches, with_part, |_| Ok(none))
    }

    /// The tally of some alternatives that match in `ways`, with one more.
    fn or_else(&mut self, ways: Value, pattern: &'f Pattern, value: Value, ty: &Type) -> Linked {
        if *ty == Type::BOOL && pattern.may_load() {
            return self.either(ways, |_| Ok(ways), |linker| linker.test(pattern, value));
        }
        let more = self.tally(pattern, value, ty)?;
        Ok(self.math(if *ty == Type::BOOL { Math::BitOr } else { Math::Add }, &[ways, more]))
    }

    /// Whether an `Option`, or one that a reference points to, is `Some`.
    fn has_content(&mut self, mut option: Value) -> Linked {
        if let Type::Ref(_) = self.ty(option) {
            option = self.load(option, None)?;
        }
        self.is_some(option)
    }

    /// The content of an `Option`, or a reference to that of one that a reference points to.
    fn content(&mut self, option: Value) -> Linked {
        match self.ty(option) {
            Type::Ref(_) => self.field_reference(option, "1"),
            _ => self.part(option, 1),
        }
    }

    /// The innermost of some references to references. Any other value stays as it is.
    fn peeled(&mut self, mut value: Value) -> Linked {
        while matches!(self.ty(value), Type::Ref(target) if matches!(**target, Type::Ref(_))) {
            value = self.load(value, None)?;
        }
        Ok(value)
    }

    /// A value, or what it points to.
    fn tested(&mut self, value: Value, site: SiteId) -> Linked {
        let value = self.peeled(value)?;
        match self.ty(value) {
            Type::Ref(_) => self.load(value, Some(self.site(site))),
            _ => Ok(value),
        }
    }

    /// A part of a value, or a reference to a part of what it points to.
    fn matched_part(&mut self, whole: Value, name: &'f str) -> Linked {
        let whole = self.peeled(whole)?;
        let Type::Ref(target) = self.ty(whole) else { return self.named_part(whole, name) };
        match (&**target, name.parse()) {
            (Type::Array(..), Ok(n)) => {
                let (items, n) = (self.as_slice(whole)?, self.size(n));
                self.element(items, n)
            }
            // The macro cannot tell whether this is an array's item or a struct's field.
            (Type::Unknown, Ok(_)) => Err(ILL_TYPED),
            _ => self.field_reference(whole, name),
        }
    }

    pub(super) fn is_some(&mut self, option: Value) -> Linked {
        let is_some = self.part(option, 0)?;
        if *self.ty(is_some) == Type::Unknown {
            self.kernel[is_some].ty = Type::BOOL;
        }
        Ok(is_some)
    }

    fn bound(&mut self, bound: &Bound, like: Value) -> Linked {
        match *bound {
            Bound::Constant { hole } => self.constant(hole),
            Bound::Literal { negative, magnitude } => {
                let number = if negative { -(magnitude as i128) } else { magnitude as i128 };
                Ok(self.integer(number, self.ty(like).clone()))
            }
        }
    }

    /// Defines the variables of a pattern that matches.
    pub(super) fn bind(&mut self, pattern: &'f Pattern, value: Value) -> Linked<()> {
        let (inner, value) = match pattern {
            Pattern::Bind { variable, inner } => {
                self.define_variable(*variable, value)?;
                (inner, value)
            }
            Pattern::Fields { fields } => {
                return fields.iter().try_for_each(|(name, inner)| {
                    let part = self.matched_part(value, name)?;
                    self.bind(inner, part)
                });
            }
            Pattern::Some { content } => (content, self.content(value)?),
            Pattern::Peeled { inner } => (inner, self.peeled(value)?),
            Pattern::Copied { variable, inner, site } => {
                let copy = self.load(value, Some(self.site(*site)))?;
                self.define_variable(*variable, copy)?;
                (inner, value)
            }
            Pattern::Behind { target, site } => (target, self.load(value, Some(self.site(*site)))?),
            Pattern::Tested { inner, site } if !matches!(**inner, Pattern::Compare { .. }) => {
                (inner, self.tested(value, *site)?)
            }
            Pattern::AsSlice { inner } => (inner, self.as_slice(value)?),
            Pattern::Any
            | Pattern::None
            | Pattern::Tested { .. }
            | Pattern::Compare { .. }
            | Pattern::Either { .. } => {
                return Ok(());
            }
        };
        self.bind(inner, value)
    }
}
