//! Twins of standard functions, for a closure that makes buffers and so may fail.

use std::cell::RefMut;
use std::collections::{btree_map, hash_map};
use std::sync::{MutexGuard, RwLockWriteGuard};

use crate::base::error::Result;

/// The value of such a closure.
pub fn made<T>(value: T) -> Result<T> {
    Ok(value)
}

/// `array::from_fn(make)`. The first argument calls that function as the user wrote it.
pub fn make_array<T, const N: usize>(
    from_fn: impl FnOnce(&mut dyn FnMut(usize) -> Option<T>) -> [Option<T>; N],
    mut make: impl FnMut(usize) -> Result<T>,
) -> Result<[T; N]> {
    let mut failure = None;
    let parts = from_fn(&mut |index| match failure {
        Some(_) => None,
        None => make(index).map_err(|error| failure = Some(error)).ok(),
    });
    failure.map_or_else(|| Ok(parts.map(|part| part.expect("no part has failed"))), Err)
}

/// `array.map(make)`.
pub fn map_array<A, T, const N: usize>(
    array: [A; N],
    mut make: impl FnMut(A) -> Result<T>,
) -> Result<[T; N]> {
    let mut items = array.into_iter();
    make_array(
        |part| std::array::from_fn(part),
        |_| make(items.next().expect("the arrays are of one length")),
    )
}

/// The items of `results` up to the first error, which goes in `failure`.
pub fn until_failure<T>(
    results: impl Iterator<Item = Result<T>>,
    failure: &mut Result<()>,
) -> impl Iterator<Item = T> {
    UntilFailure { results, failure }
}

struct UntilFailure<'f, I> {
    results: I,
    failure: &'f mut Result<()>,
}

impl<T, I: Iterator<Item = Result<T>>> Iterator for UntilFailure<'_, I> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.failure.as_ref().ok()?;
        self.results.next()?.map_err(|error| *self.failure = Err(error)).ok()
    }

    /// It is that of the user's iterator, which knows of no failure to come.
    fn size_hint(&self) -> (usize, Option<usize>) {
        if self.failure.is_ok() { self.results.size_hint() } else { (0, Some(0)) }
    }
}

/// The traits with the methods, which an expansion imports.
pub mod twins {
    pub use super::{Checked as _, CheckedIterator as _};
}

pub trait CheckedIterator<T>: Iterator<Item = Result<T>> + Sized {
    fn collect_checked<C: FromIterator<T>>(self) -> Result<C>
    where
        Self: StandardMap,
    {
        let mut failure = Ok(());
        let collected = until_failure(self, &mut failure).collect();
        failure.map(|()| collected)
    }
}

impl<T, I: Iterator<Item = Result<T>>> CheckedIterator<T> for I {}

/// What an iterator's `map` gives. A user's type could have a `collect` of its own.
#[diagnostic::on_unimplemented(
    message = "[unsupported] this `map` is not an iterator's, so each buffer that its closure makes is a `Result`",
    label = "write `.collect::<Result<_>>()?` after it"
)]
pub trait StandardMap {}

#[diagnostic::do_not_recommend]
impl<I, F> StandardMap for std::iter::Map<I, F> {}

/// Every type has these, so that rustc looks no further than the receiver's own. Behind a user's
/// `Deref` it could find an `Option`, where the user's type has a method of the written name.
pub trait Checked {
    fn unwrap_or_else_checked<T>(self, make: impl FnOnce() -> Result<T>) -> Result<T>
    where
        Self: Optional<T>,
    {
        self.into_option().map_or_else(make, Ok)
    }

    fn get_or_insert_with_checked<T>(&mut self, make: impl FnOnce() -> Result<T>) -> Result<&mut T>
    where
        Self: HoldsOption<T>,
    {
        match self.option() {
            Some(value) => Ok(value),
            empty => Ok(empty.insert(make()?)),
        }
    }

    fn or_insert_with_checked<'a, T>(self, make: impl FnOnce() -> Result<T>) -> Result<&'a mut T>
    where
        Self: Entry<'a, T>,
    {
        self.or_make(make)
    }
}

impl<Any> Checked for Any {}

#[diagnostic::on_unimplemented(
    message = "[unsupported] the macro takes this for an `Option`, but it is `{Self}`",
    label = "bind the closure with `let` first; `gpu.zeros` then gives a `Result` in it"
)]
pub trait Optional<T>: Sized {
    fn into_option(self) -> Option<T>;
}

impl<T> Optional<T> for Option<T> {
    fn into_option(self) -> Self {
        self
    }
}

/// An `Option`, behind any of the standard library's pointers and guards.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the macro takes this for an `Option`, but it is `{Self}`",
    label = "for an `Option` behind it, write `(*this).get_or_insert_with(..)`",
    note = "for a method of its own, bind the closure with `let` first; `gpu.zeros` then gives a `Result` in it"
)]
pub trait HoldsOption<T> {
    fn option(&mut self) -> &mut Option<T>;
}

impl<T> HoldsOption<T> for Option<T> {
    fn option(&mut self) -> &mut Self {
        self
    }
}

macro_rules! holders {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T, P: HoldsOption<T>> HoldsOption<T> for $pointer {
            fn option(&mut self) -> &mut Option<T> {
                P::option(self)
            }
        }
    )*};
}

holders!(&mut P, Box<P>, MutexGuard<'_, P>, RefMut<'_, P>, RwLockWriteGuard<'_, P>);

#[diagnostic::on_unimplemented(
    message = "[unsupported] the macro takes this for an entry of a standard map, but it is `{Self}`",
    label = "bind the closure with `let` first; `gpu.zeros` then gives a `Result` in it"
)]
pub trait Entry<'a, T>: Sized {
    fn or_make(self, make: impl FnOnce() -> Result<T>) -> Result<&'a mut T>;
}

impl<'a, K, T> Entry<'a, T> for hash_map::Entry<'a, K, T> {
    fn or_make(self, make: impl FnOnce() -> Result<T>) -> Result<&'a mut T> {
        match self {
            Self::Occupied(entry) => Ok(entry.into_mut()),
            Self::Vacant(entry) => Ok(entry.insert(make()?)),
        }
    }
}

impl<'a, K: Ord, T> Entry<'a, T> for btree_map::Entry<'a, K, T> {
    fn or_make(self, make: impl FnOnce() -> Result<T>) -> Result<&'a mut T> {
        match self {
            Self::Occupied(entry) => Ok(entry.into_mut()),
            Self::Vacant(entry) => Ok(entry.insert(make()?)),
        }
    }
}
