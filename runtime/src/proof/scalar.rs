//! The values that a body on the device may compute with.
//!
//! The host runs such a body once, however often the device does. No operator or inherent method
//! of these types has an effect, so that makes no difference.

use std::ops::Range;

#[cfg(feature = "half")]
pub use half::{bf16, f16};

use super::dry::Dry;
use super::lend::Bounds;
use crate::call::Call;
use crate::{Chunk, Error, Grid, Result};

mod sealed {
    pub trait Sealed {
        /// For an integer: its value, as far as an `i128` goes, and its type's range and bits.
        fn integer(&self) -> Option<(i128, std::ops::RangeInclusive<i128>, u32)> {
            None
        }

        /// For a float: its value.
        fn float(&self) -> Option<f64> {
            None
        }

        fn is_reference(&self) -> bool {
            false
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "[unsupported] this body stays on the device, so it can compute only with numbers and \
               `bool`s, and this is `{Self}`",
    label = "an operator or a method of this type could have an effect",
    note = "compute the value with `let` before the test; or read the flag on the host, as in \
            `let go = s.test(&flag); if go {{ .. }}`"
)]
pub trait Scalar: sealed::Sealed + Copy {}

/// A scalar that has all of the float methods as its own.
#[diagnostic::on_unimplemented(
    message = "[unsupported] this body stays on the device, so this method must be a float's, and this is `{Self}`",
    label = "compute the value with `let` before the test"
)]
pub trait Float<T> {
    fn value(self) -> T;
}

macro_rules! scalars {
    ($($scalar:ty)*) => {$(
        impl sealed::Sealed for $scalar {}
        #[diagnostic::do_not_recommend]
        impl Scalar for $scalar {}
    )*};
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl sealed::Sealed for $integer {
            fn integer(&self) -> Option<(i128, std::ops::RangeInclusive<i128>, u32)> {
                let wide = |value| i128::try_from(value).unwrap_or(i128::MAX);
                Some((wide(*self), wide(Self::MIN)..=wide(Self::MAX), Self::BITS))
            }
        }
        #[diagnostic::do_not_recommend]
        impl Scalar for $integer {}
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
scalars!(bool char);
#[cfg(feature = "half")]
scalars!(f16 bf16);

impl<S: Scalar> sealed::Sealed for &S {
    fn integer(&self) -> Option<(i128, std::ops::RangeInclusive<i128>, u32)> {
        S::integer(self)
    }

    fn float(&self) -> Option<f64> {
        S::float(self)
    }

    fn is_reference(&self) -> bool {
        true
    }
}
#[diagnostic::do_not_recommend]
impl<S: Scalar> Scalar for &S {}

macro_rules! floats {
    ($($float:ty)*) => {$(
        impl sealed::Sealed for $float {
            fn float(&self) -> Option<f64> {
                Some((*self).into())
            }
        }

        #[diagnostic::do_not_recommend]
        impl Scalar for $float {}

        #[diagnostic::do_not_recommend]
        impl Float<$float> for $float {
            fn value(self) -> $float {
                self
            }
        }

        #[diagnostic::do_not_recommend]
        impl Float<$float> for &$float {
            fn value(self) -> $float {
                *self
            }
        }
    )*};
}

floats!(f32 f64);

/// Requires a scalar.
#[inline]
pub fn scalar<T: Scalar>(value: T) -> T {
    value
}

/// Applies a binary operator, whose first character is `operator`. While a body is only being
/// recorded, one that would overflow gives an error in place of a panic, and the host takes over.
#[inline]
pub fn operate<A: Scalar, B: Scalar, T>(
    call: &Call<'_>,
    operator: char,
    a: A,
    b: B,
    apply: impl FnOnce(A, B) -> T,
) -> Result<T> {
    if call.is_in_body() && !Dry::of(&a).operate(operator, Dry::of(&b)).is_harmless() {
        return Err(Error::argument("this arithmetic overflows"));
    }
    Ok(apply(a, b))
}

/// The same for an index that would be out of bounds.
#[inline]
pub fn in_bounds(call: &Call<'_>, index: usize, len: usize) -> Result<usize> {
    if index >= len && call.is_in_body() {
        return Err(Error::argument("this index is out of bounds"));
    }
    Ok(index)
}

/// The same for a range.
#[inline]
pub fn range_in_bounds<R: Bounds>(call: &Call<'_>, range: R, len: usize) -> Result<R> {
    match super::lend::items(&range, len, "a range") {
        Err(error) if call.is_in_body() => Err(error),
        _ => Ok(range),
    }
}

/// The same for the operand of `-`.
#[inline]
pub fn negatable<T: Scalar>(call: &Call<'_>, value: T) -> Result<T> {
    Partial::Abs.check(call, &[&value]).map(|()| value)
}

/// A method that has no value for some numbers.
#[derive(Clone, Copy)]
pub enum Partial {
    Abs,
    Clamp,
    Divide,
    Log,
    NextMultiple,
    NextPower,
    Power,
}

impl Partial {
    /// The same as [`operate`], for a call with this receiver and these arguments.
    pub fn check(self, call: &Call<'_>, operands: &[&dyn sealed::Sealed]) -> Result<()> {
        if self.has_value(operands) == Some(false) && call.is_in_body() {
            return Err(Error::argument("this method has no value here"));
        }
        Ok(())
    }

    /// `None` where the operands are of types for which it always has one.
    fn has_value(self, operands: &[&dyn sealed::Sealed]) -> Option<bool> {
        let integer = |at: usize| operands.get(at)?.integer().map(|(value, ..)| value);
        if let (Self::Clamp, [_, low, high]) = (self, operands)
            && let Some((low, high)) = low.float().zip(high.float())
        {
            return Some(low <= high);
        }
        let (value, range, _) = operands.first()?.integer()?;
        let result = match self {
            Self::Clamp => return Some(integer(1)? <= integer(2)?),
            Self::Log => return Some(value > 0),
            Self::Abs => value.checked_abs(),
            Self::Divide => value.checked_div(integer(1)?),
            Self::NextMultiple => value
                .cast_unsigned()
                .checked_next_multiple_of(integer(1)?.cast_unsigned())
                .and_then(|it| it.try_into().ok()),
            Self::NextPower => {
                value.cast_unsigned().checked_next_power_of_two().and_then(|it| it.try_into().ok())
            }
            Self::Power => value.checked_pow(integer(1)?.try_into().ok()?),
        };
        Some(result.is_some_and(|it| range.contains(&it)))
    }
}

/// Requires a float.
#[inline]
pub fn float<T>(value: impl Float<T>) -> T {
    value.value()
}

/// Requires an integer or a float.
#[inline]
pub fn number<T: Scalar>(value: T) -> T {
    value
}

/// Requires a grid.
#[inline]
pub fn grid(grid: Grid) -> Grid {
    grid
}

#[diagnostic::on_unimplemented(
    message = "[unsupported] this body stays on the device, so its values must be `Copy`, and this is `{Self}`",
    label = "its destructor would run once, however often the body does; make it before the test"
)]
pub trait Plain {}
#[diagnostic::do_not_recommend]
impl<T: Copy> Plain for T {}

#[diagnostic::on_unimplemented(
    message = "[unsupported] this body stays on the device, so a launch in it takes only what a kernel does, and this is `{Self}`",
    label = "launch the kernel itself; or read the flag on the host, as in `let go = s.test(&flag); if go {{ .. }}`"
)]
pub trait KernelValue {}
#[diagnostic::do_not_recommend]
impl<T: crate::__private::kernel::Argument> KernelValue for T {}

/// Requires a value through which a function can change nothing.
#[inline]
pub fn by_value<T: KernelValue>(value: T) -> T {
    value
}

/// Requires a value with no destructor.
#[inline]
pub fn copied<T: Plain>(value: T) -> T {
    value
}

#[diagnostic::on_unimplemented(
    message = "[unsupported] this body stays on the device, so it can clone only a range, and this is `{Self}`",
    label = "clone it before the test"
)]
pub trait PlainRange: Clone {}
#[diagnostic::do_not_recommend]
impl PlainRange for Range<usize> {}
#[diagnostic::do_not_recommend]
impl PlainRange for Chunk {}

/// `range.clone()`.
#[inline]
pub fn cloned_range<R: PlainRange>(range: &R) -> R {
    range.clone()
}
