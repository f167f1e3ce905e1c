//! What `for` loops over. Every sequence can give any of its items, so that adapters compose on
//! a GPU into plain counted loops.

#![allow(missing_docs, reason = "each adapter is `Iterator`'s of the same name")]

use super::integer::IntegerOps;
use super::number::{Number, cast};
use super::reference::{Items, Readable, Ref, Slice, get, len, load};
use crate::kernel::cpu::Mode;
use crate::kernel::fault::{Cause, Fault, Outcome, Site};

/// The items `at(0)` to `at(last)`, or none. A count could overflow.
#[derive(Clone, Copy)]
pub struct Sequence<At> {
    next: u64,
    last: Option<u64>,
    at: At,
}

#[inline(always)]
fn sequence<T, At: Fn(u64) -> T>(last: Option<u64>, at: At) -> Sequence<At> {
    Sequence { next: 0, last, at }
}

impl<T, At: Fn(u64) -> T> Iterator for Sequence<At> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        let k = self.next;
        if k == self.last? {
            self.last = None;
        }
        self.next = k.wrapping_add(1);
        Some((self.at)(k))
    }
}

#[diagnostic::on_unimplemented(
    message = "a kernel cannot loop over a range of `{Self}`",
    note = "use an integer type of at most 64 bits"
)]
pub trait Counter: IntegerOps + Number {}

macro_rules! counters {
    ($($t:ty)*) => {$(impl Counter for $t {})*};
}

counters!(i8 u8 i16 u16 i32 u32 i64 u64 isize usize);

#[inline(always)]
fn counting<T: Counter>(start: T, last: Option<u64>) -> Sequence<impl Fn(u64) -> T> {
    sequence(last, move |k| T::add(start, cast(k)))
}

#[inline(always)]
pub fn numbers<T: Counter>(start: T, end: T) -> Sequence<impl Fn(u64) -> T> {
    let distance: u64 = cast(T::abs_diff(end, start));
    counting(start, if start < end { Some(distance - 1) } else { None })
}

#[inline(always)]
pub fn numbers_through<T: Counter>(start: T, end: T) -> Sequence<impl Fn(u64) -> T> {
    counting(start, (start <= end).then_some(cast(T::abs_diff(end, start))))
}

#[inline(always)]
pub fn numbers_from<T: Counter>(start: T) -> Sequence<impl Fn(u64) -> T> {
    counting(start, Some(u64::MAX))
}

#[diagnostic::on_unimplemented(
    message = "a kernel cannot loop over `{Self}`",
    note = "loop over a range, an array or a slice"
)]
pub trait Collection: Copy {
    type Item;
    fn count(&self) -> usize;
    fn item(&self, k: usize) -> Option<Self::Item>;
}

impl<T: Copy, const N: usize> Collection for [T; N] {
    type Item = T;
    fn count(&self) -> usize {
        N
    }
    fn item(&self, k: usize) -> Option<T> {
        self.get(k).copied()
    }
}

macro_rules! referenced {
    ($([$($generics:tt)*] $t:ty,)*) => {$(
        impl<'a, T: Copy, A: Copy, $($generics)*> Collection for $t {
            type Item = Ref<'a, T, A>;
            fn count(&self) -> usize {
                len(self.slice())
            }
            fn item(&self, k: usize) -> Option<Self::Item> {
                get(*self, k)
            }
        }
    )*};
}

referenced! {
    [] Slice<'a, T, A>,
    [const N: usize] Ref<'a, [T; N], A>,
}

#[inline(always)]
pub fn items<C: Collection>(all: C) -> Sequence<impl Fn(u64) -> C::Item> {
    let last = (all.count() as u64).checked_sub(1);
    sequence(last, move |k| all.item(k as usize).expect("a sequence stays within its items"))
}

#[inline(always)]
pub fn loaded<'a, T: Copy, A: Readable>(
    s: Sequence<impl Fn(u64) -> Ref<'a, T, A>>,
    site: &'static Site,
) -> Sequence<impl Fn(u64) -> T> {
    sequence(s.last, move |k| load((s.at)(k), site, Mode::ANY))
}

#[inline(always)]
pub fn rev<T>(s: Sequence<impl Fn(u64) -> T>) -> Sequence<impl Fn(u64) -> T> {
    let last = s.last.unwrap_or(0);
    sequence(s.last, move |k| (s.at)(last - k))
}

#[inline(always)]
pub fn enumerate<T>(s: Sequence<impl Fn(u64) -> T>) -> Sequence<impl Fn(u64) -> (usize, T)> {
    sequence(s.last, move |k| (k as usize, (s.at)(k)))
}

#[inline(always)]
pub fn step_by<T>(
    s: Sequence<impl Fn(u64) -> T>,
    step: usize,
    site: &'static Site,
) -> Outcome<Sequence<impl Fn(u64) -> T>> {
    match step as u64 {
        0 => Err(Fault::new(site, Cause::ZeroStep, [0; 2])),
        step => Ok(sequence(s.last.map(|last| last / step), move |k| (s.at)(k * step))),
    }
}

#[inline(always)]
pub fn take<T>(s: Sequence<impl Fn(u64) -> T>, n: usize) -> Sequence<impl Fn(u64) -> T> {
    sequence(s.last.min((n as u64).checked_sub(1)), s.at)
}

#[inline(always)]
pub fn skip<T>(s: Sequence<impl Fn(u64) -> T>, n: usize) -> Sequence<impl Fn(u64) -> T> {
    let n = n as u64;
    sequence(s.last.and_then(|last| last.checked_sub(n)), move |k| (s.at)(k + n))
}

#[inline(always)]
pub fn zip<T, U>(
    a: Sequence<impl Fn(u64) -> T>,
    b: Sequence<impl Fn(u64) -> U>,
) -> Sequence<impl Fn(u64) -> (T, U)> {
    sequence(a.last.min(b.last), move |k| ((a.at)(k), (b.at)(k)))
}
