//! Twins of standard functions, for a closure that makes buffers and so may fail.

use std::collections::{btree_map, hash_map};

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
    results.map_while(|result| result.map_err(|error| *failure = Err(error)).ok()).fuse()
}

/// The traits with the methods, which an expansion imports.
pub mod twins {
    pub use super::{CheckedEntry as _, CheckedIterator as _, CheckedOption as _};
}

pub trait CheckedIterator<T>: Iterator<Item = Result<T>> + Sized {
    fn collect_checked<C: FromIterator<T>>(self) -> Result<C> {
        self.collect()
    }
}

impl<T, I: Iterator<Item = Result<T>>> CheckedIterator<T> for I {}

pub trait CheckedOption<T> {
    fn unwrap_or_else_checked(self, make: impl FnOnce() -> Result<T>) -> Result<T>;
    fn get_or_insert_with_checked(&mut self, make: impl FnOnce() -> Result<T>) -> Result<&mut T>;
}

impl<T> CheckedOption<T> for Option<T> {
    fn unwrap_or_else_checked(self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        self.map_or_else(make, Ok)
    }

    fn get_or_insert_with_checked(&mut self, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
        match self {
            Some(value) => Ok(value),
            None => Ok(self.insert(make()?)),
        }
    }
}

pub trait CheckedEntry<'a, T> {
    fn or_insert_with_checked(self, make: impl FnOnce() -> Result<T>) -> Result<&'a mut T>;
}

impl<'a, K, T> CheckedEntry<'a, T> for hash_map::Entry<'a, K, T> {
    fn or_insert_with_checked(self, make: impl FnOnce() -> Result<T>) -> Result<&'a mut T> {
        match self {
            Self::Occupied(entry) => Ok(entry.into_mut()),
            Self::Vacant(entry) => Ok(entry.insert(make()?)),
        }
    }
}

impl<'a, K: Ord, T> CheckedEntry<'a, T> for btree_map::Entry<'a, K, T> {
    fn or_insert_with_checked(self, make: impl FnOnce() -> Result<T>) -> Result<&'a mut T> {
        match self {
            Self::Occupied(entry) => Ok(entry.into_mut()),
            Self::Vacant(entry) => Ok(entry.insert(make()?)),
        }
    }
}
