//! Arithmetic that the proof reasons about. It is exact, or it is an error.

use std::cell::OnceCell;
use std::fmt::Display;
use std::panic::Location;

use crate::base::error::{Error, ErrorKind, Result};
use crate::memory::range::{Chunks, Cuts};

/// A primitive integer.
pub trait Integer: Copy + Ord + Display + TryInto<usize> + TryInto<isize> {
    const ONE: Self;

    fn checked(self, operator: char, other: Self) -> Option<Self>;
}

/// The integer `T`, or a reference to one, as the standard operators take.
#[diagnostic::on_unimplemented(
    message = "[unsupported] an index or a test depends on this arithmetic, so its operands must \
               be primitive integers of one type, and this is `{Self}`",
    label = "compute the value in a function, which the proof does not look into"
)]
pub trait Operand<T> {
    fn value(self) -> T;
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Operand<T> for T {
    fn value(self) -> T {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Operand<T> for &T {
    fn value(self) -> T {
        *self
    }
}

/// A type whose comparisons depend on its value alone.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the proof needs this test to give the same answer each time, and \
               cannot know that of `{Self}`",
    label = "test it once with `let`, and branch on that `bool`"
)]
pub trait Primitive: Copy {}

#[diagnostic::do_not_recommend]
impl<P: Primitive> Primitive for &P {}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Integer for $integer {
            const ONE: Self = 1;
            #[inline]
            fn checked(self, operator: char, other: Self) -> Option<Self> {
                match operator {
                    '+' => self.checked_add(other),
                    '-' => self.checked_sub(other),
                    '*' => self.checked_mul(other),
                    '/' => self.checked_div(other),
                    _ => self.checked_rem(other),
                }
            }
        }
    )*};
}

macro_rules! primitives {
    ($($primitive:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Primitive for $primitive {}
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
primitives!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64 bool char);

macro_rules! operators {
    ($($name:ident $operator:literal)*) => {$(
        #[doc = concat!("`a ", $operator, " b`.")]
        #[inline]
        #[track_caller]
        pub fn $name<T: Integer>(a: impl Operand<T>, b: impl Operand<T>) -> Result<T> {
            let (a, b) = (a.value(), b.value());
            match a.checked($operator, b) {
                Some(value) => Ok(value),
                None => Err(no_value::<T>(&format_args!("{a} {} {b}", $operator))),
            }
        }
    )*};
}

operators!(add '+' sub '-' mul '*' div '/' rem '%');

/// The lesser.
pub fn min<T: Integer>(a: impl Operand<T>, b: impl Operand<T>) -> T {
    a.value().min(b.value())
}

/// The greater.
pub fn max<T: Integer>(a: impl Operand<T>, b: impl Operand<T>) -> T {
    a.value().max(b.value())
}

/// `a.div_ceil(b)`.
#[track_caller]
pub fn div_ceil(a: impl Operand<usize>, b: usize) -> Result<usize> {
    let a = a.value();
    Ok(div::<usize>(a, b)? + usize::from(!a.is_multiple_of(b)))
}

/// `a.saturating_sub(b)`.
pub fn saturating_sub(a: impl Operand<usize>, b: usize) -> usize {
    a.value().saturating_sub(b)
}

/// `a as usize`, for an index.
#[track_caller]
pub fn to_usize<T: Integer>(a: T) -> Result<usize> {
    match a.try_into() {
        Ok(value) => Ok(value),
        Err(_) => Err(no_value::<usize>(&a)),
    }
}

/// `a as usize`, where a negative value wraps round as in Rust.
#[track_caller]
pub fn as_usize<T: Integer>(a: T) -> Result<usize> {
    match a.try_into().ok().or_else(|| a.try_into().ok().map(isize::cast_unsigned)) {
        Some(value) => Ok(value),
        None => Err(no_value::<usize>(&a)),
    }
}

/// `start..`, which panics on overflow in every build, and so never wraps.
pub fn onwards<T: Integer>(start: T) -> impl Iterator<Item = T> {
    let next = |&value: &T| Some(value.checked('+', T::ONE).expect("a loop's counter overflowed"));
    std::iter::successors(Some(start), next)
}

/// Requires an integer.
pub fn integer<T: Integer>(operand: impl Operand<T>) -> T {
    operand.value()
}

/// An integer that is behind no reference.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the proof takes this for an integer, which its methods cannot change, but it is `{Self}`",
    label = "copy the integer with `let` first"
)]
pub trait Bare {}

#[diagnostic::do_not_recommend]
impl<T: Integer> Bare for T {}

/// Requires a [`Bare`] integer.
pub fn bare<T: Bare>(value: T) -> T {
    value
}

/// Returns a constant, if it has the value that its name had at its `first` use.
#[inline]
#[track_caller]
pub fn same_constant<T: Clone + PartialEq>(first: &OnceCell<T>, value: T, name: &str) -> Result<T> {
    if *first.get_or_init(|| value.clone()) == value {
        return Ok(value);
    }
    let message = format!(
        "[unsupported] a macro declares another `{name}`, which the proof takes for the same constant; rename one of them"
    );
    Err(Error::new(ErrorKind::Argument, message).at(Location::caller()))
}

/// What can index a list, and so is no signed integer.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the proof takes this for an index or a count, but it is `{Self}`",
    label = "make it a `usize`, or compute it in a function"
)]
pub trait Natural {}

#[diagnostic::do_not_recommend]
impl Natural for usize {}
#[diagnostic::do_not_recommend]
impl Natural for std::ops::Range<usize> {}
#[diagnostic::do_not_recommend]
impl Natural for std::ops::RangeFrom<usize> {}
#[diagnostic::do_not_recommend]
impl Natural for std::ops::RangeTo<usize> {}
#[diagnostic::do_not_recommend]
impl Natural for std::ops::RangeInclusive<usize> {}

/// Requires a [`Natural`].
pub fn natural<T: Natural>(value: T) -> T {
    value
}

/// An integer that is never negative.
pub trait Unsigned {}

impl Unsigned for u8 {}
impl Unsigned for u16 {}
impl Unsigned for u32 {}
impl Unsigned for u64 {}
impl Unsigned for u128 {}
impl Unsigned for usize {}

/// Requires an unsigned integer.
pub fn unsigned(_: impl Unsigned) {}

#[diagnostic::on_unimplemented(
    message = "[unsupported] the macro cannot see this constant's value, and took it to be {N}",
    label = "write the number, or give every ring that this indexes that depth"
)]
pub trait HasLength<const N: usize> {}

#[diagnostic::do_not_recommend]
impl<const N: usize> HasLength<N> for [(); N] {}

/// Returns `N`, if that is the array's length.
pub fn depth<const N: usize, A: HasLength<N>>(_: A) -> usize {
    N
}

/// Requires a primitive.
pub fn primitive<T: Primitive>(value: T) -> T {
    value
}

#[cold]
#[track_caller]
fn no_value<T>(expression: &dyn Display) -> Error {
    let message = format!(
        "`{expression}` has no value as a `{}`, and an index or a length depends on it; test for \
         this case first",
        std::any::type_name::<T>()
    );
    Error::new(ErrorKind::Argument, message).at(Location::caller())
}

/// Requires a step or a chunk size that is not zero.
#[track_caller]
pub fn stride(size: usize) -> Result<usize> {
    if size == 0 {
        let message = "this loop advances by 0; give it a size of at least 1";
        return Err(Error::new(ErrorKind::Argument, message).at(Location::caller()));
    }
    Ok(size)
}

/// [`crate::chunks`], with an error in place of its panic.
#[track_caller]
pub fn checked_chunks(
    chunks: &impl Fn(usize, usize) -> Chunks,
    n: usize,
    size: usize,
) -> Result<Chunks> {
    Ok(chunks(n, if n == 0 { size } else { stride(size)? }))
}

/// [`crate::split`], with its cuts checked.
#[track_caller]
pub fn checked_split<C: Cuts>(
    split: &impl Fn(usize, C) -> C::Parts,
    n: usize,
    cuts: C,
) -> Result<C::Parts> {
    let indices = cuts.as_ref();
    if !indices.is_sorted() || indices.last().is_some_and(|&last| last > n) {
        let message =
            format!("0..{n} cannot be split at {indices:?}; the cuts must rise, and not pass {n}");
        return Err(Error::new(ErrorKind::Argument, message).at(Location::caller()));
    }
    Ok(split(n, cuts))
}
