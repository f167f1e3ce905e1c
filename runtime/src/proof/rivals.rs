//! Finds a user's trait that could stand in for a method such as a list's `len`, `swap` or `iter`.
//!
//! The proof follows those methods, and the expansion calls the standard ones. Plain Rust prefers a
//! trait's method on the `Vec`, the array or a pointer to it. So dead code calls the method on each
//! type that Rust would try, with a trait of its own in scope, and a second trait makes that ambiguous.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use std::rc::Rc;
use std::sync::Arc;

use super::never;
use super::probe::Probe;
use crate::{Chunk, Device, Frozen, Pinned};

/// A standard collection or a buffer, behind any standard pointers; or a reference to an index.
pub trait Collection {}

macro_rules! collections {
    ($([$($generics:tt)*] $collection:ty,)*) => {$(impl<$($generics)*> Collection for $collection {})*};
}

collections! {
    [T] [T],
    [T, const N: usize] [T; N],
    [T] Vec<T>,
    [T] VecDeque<T>,
    [K, V, S] HashMap<K, V, S>,
    [K, V] BTreeMap<K, V>,
    [T] Device<T>,
    [T] Pinned<T>,
    [T] Frozen<T>,
    [T] Option<T>,
    [] &usize,
    [] String,
    [] str,
    [P: Collection + ?Sized] &P,
    [P: Collection + ?Sized] &mut P,
    [P: Collection + ?Sized] Box<P>,
    [P: Collection + ?Sized] Arc<P>,
    [P: Collection + ?Sized] Rc<P>,
}

impl<Rule, T: Collection> Probe<Rule, T> {
    /// See [`Probing::owned`](super::Probing::owned).
    pub fn owned(self) -> T {
        never()
    }
}

// A range has its `len` and `clone` from traits, so only a method that takes it by value could come first.
macro_rules! ranges {
    ($($range:ty),*) => {$(
        impl<Rule> Probe<Rule, $range> {
            /// See [`Probing::owned`](super::Probing::owned).
            pub fn owned(self) -> $range {
                never()
            }
        }
    )*};
}

ranges!(
    Chunk,
    Range<usize>,
    RangeFrom<usize>,
    RangeFull,
    RangeInclusive<usize>,
    RangeTo<usize>,
    RangeToInclusive<usize>
);

impl<Rule, T: Collection + ?Sized> Probe<Rule, T> {
    /// See [`Probing::borrowed`](super::Probing::borrowed).
    pub fn borrowed<'a>(self) -> (&'a T, &'a mut T) {
        never()
    }
}

/// Requires that a call of a list's method is one of the standard library's.
#[doc(hidden)]
#[macro_export]
macro_rules! check_method {
    (@declare swap) => { fn swap(self, _: ::core::primitive::usize, _: ::core::primitive::usize) {} };
    (@declare chunks) => { fn chunks(self, _: ::core::primitive::usize) {} };
    (@declare chunks_mut) => { fn chunks_mut(self, _: ::core::primitive::usize) {} };
    (@declare div_ceil) => { fn div_ceil(self, _: ::core::primitive::usize) {} };
    (@declare saturating_sub) => { fn saturating_sub(self, _: ::core::primitive::usize) {} };
    (@declare push) => { fn push(self, _: ()) {} };
    (@declare $method:ident) => { fn $method(self) {} };
    ($list:expr, $method:ident $arguments:tt) => {
        $crate::__private::types! {
            // rustc's error prints this trait's path, so it is local, and its name is the advice.
            #[allow(dead_code)]
            trait RenameTheOtherMethod: ::core::marker::Sized {
                $crate::check_method!(@declare $method);
            }
            impl<AnyList> RenameTheOtherMethod for AnyList {}
            let probe = $crate::__private::Parameter::probe(&$list);
            $crate::check_method!(@probe, $method $arguments);
            let probe = probe.peel();
            $crate::check_method!(@probe, $method $arguments);
            let probe = probe.peel();
            $crate::check_method!(@probe, $method $arguments);
            let _ = probe.peel().sliced().borrowed().0.$method $arguments;
        }
    };
    (@$probe:ident, $method:ident $arguments:tt) => {
        let _ = $probe.owned().$method $arguments;
        let _ = $probe.borrowed().0.$method $arguments;
        let _ = $probe.borrowed().1.$method $arguments;
    };
}
