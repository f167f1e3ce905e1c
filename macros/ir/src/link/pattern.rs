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
    pub(super) fn tally(&mut self, pattern: &'f Pattern, value: Value, ty: &Type) -> Linked {
        let (both, either) =
            if *ty == Type::BOOL { (Math::BitAnd, Math::BitOr) } else { (Math::Mul, Math::Add) };
        let mut terms = Vec::new();
        match pattern {
            Pattern::Any | Pattern::Behind { .. } | Pattern::AsSlice { .. } => {}
            Pattern::Bind { inner, .. } => terms.push(self.tally(inner, value, ty)?),
            Pattern::Fields { fields } => {
                if let Type::Option(_) = self.ty(value) {
                    terms.push(self.is_some(value)?);
                }
                for (name, inner) in fields {
                    let part = self.matched_part(value, name)?;
                    terms.push(self.tally(inner, part, ty)?);
                }
            }
            Pattern::Tested { inner, site } => {
                let value = self.tested(value, *site)?;
                terms.push(self.tally(inner, value, ty)?);
            }
            // The content of `None` is no reference to read through.
            Pattern::Some { content: inner } if inner.may_load() => {
                let (is_some, content) = (self.is_some(value)?, self.part(value, 1)?);
                let then = |linker: &mut Self| linker.tally(inner, content, ty);
                terms.push(self.either(is_some, then, |linker| Ok(linker.integer(0, ty.clone())))?);
            }
            Pattern::Some { content: inner } => {
                let (is_some, content) = (self.is_some(value)?, self.part(value, 1)?);
                terms = vec![is_some, self.tally(inner, content, ty)?];
            }
            Pattern::None => {
                let is_some = self.is_some(value)?;
                terms.push(self.not(is_some));
            }
            Pattern::Compare { tests } => {
                for (math, bound) in tests {
                    let bound = self.bound(bound, value)?;
                    terms.push(self.math(*math, &[value, bound]));
                }
            }
            Pattern::Either { alternatives } => {
                let mut sum = self.integer(0, ty.clone());
                for alternative in alternatives {
                    let ways = self.tally(alternative, value, ty)?;
                    sum = self.math(either, &[sum, ways]);
                }
                terms.push(sum);
            }
        }
        let mut product = self.integer(1, ty.clone());
        for term in terms {
            let term = self.cast(term, ty.clone());
            product = self.math(both, &[product, term]);
        }
        Ok(product)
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
            Pattern::Some { content } => (content, self.part(value, 1)?),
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
