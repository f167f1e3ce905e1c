//! Lets the expansion evaluate a step's operands ahead of the step, with the meaning that they have in place.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use super::probe::{Answer, No, Probe, Yes};

/// An operand that is kept as a temporary of the user's statement, unless the step takes it.
pub struct Kept<T>(Option<T>);

const TAKEN_LAST: &str = "nothing uses an operand after the step has taken it";

impl<T> Kept<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    #[inline]
    pub fn take(&mut self) -> T {
        self.0.take().expect(TAKEN_LAST)
    }
}

impl<T> Deref for Kept<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect(TAKEN_LAST)
    }
}

impl<T> DerefMut for Kept<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect(TAKEN_LAST)
    }
}

/// Rust borrows a `&mut` receiver again, as it does an argument, and moves any other.
pub trait AsArgument: Sized {
    #[inline]
    fn moved_or_borrowed_again(self) -> Self {
        self
    }
}

impl<T> AsArgument for T {}

/// Carries a type that rustc infers from one place to another.
pub struct TypeOf<T>(PhantomData<T>);

impl<T> Clone for TypeOf<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for TypeOf<T> {}

impl<T> TypeOf<T> {
    pub const INFERRED: Self = Self(PhantomData);

    /// In dead code, a value of the type.
    pub fn any(self) -> T {
        super::never()
    }

    /// Has Rust coerce a value to the type.
    #[inline]
    pub fn coerce(self, value: T) -> T {
        value
    }
}

/// For an answer to whether `Given` lacks a user's `Deref`: none runs when it becomes a `Taken`.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the `Deref` that turns `{Given}` into `{Taken}` would run after the later arguments",
    label = "give it that type with `let` first"
)]
pub trait Quiet<Given, Taken> {}

#[diagnostic::do_not_recommend]
impl<Given, Taken> Quiet<Given, Taken> for Yes {}
#[diagnostic::do_not_recommend]
impl<T> Quiet<T, T> for No {}
#[diagnostic::do_not_recommend]
impl<T: ?Sized> Quiet<&mut T, &T> for No {}
#[diagnostic::do_not_recommend]
impl Quiet<&String, &str> for No {}
#[diagnostic::do_not_recommend]
impl Quiet<&PathBuf, &Path> for No {}

/// Requires a [`Quiet`] coercion. The answer comes last, or rustc would infer the types from it.
pub fn is_quiet<Verdict: Quiet<Given, Taken>, T: ?Sized, Rule, Given, Taken>(
    _: TypeOf<Taken>,
    _: Probe<Rule, Given>,
    _: Answer<Verdict, T>,
) {
}

/// Requires that no code of the user's runs when a variable is coerced to a type.
#[doc(hidden)]
#[macro_export]
macro_rules! check_coercion {
    ($variable:expr, $taken:expr) => {
        $crate::__private::types! {
            let probe = || $crate::__private::Parameter::probe(&$variable);
            $crate::__private::is_quiet($taken, probe(), probe().peel().peel().peel().sliced().has_fields());
        }
    };
}
