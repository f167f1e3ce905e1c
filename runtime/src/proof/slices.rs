//! Lengths, elements and iterators that no user's trait can stand in for.

use std::collections::{BTreeMap, HashMap, VecDeque, vec_deque};
use std::ops::Range;
use std::panic::Location;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;

use crate::base::error::{Error, ErrorKind, Result};
use crate::{Chunk, Device, Element, Frozen, Pinned};

/// A real buffer or list, whose length is read without touching its contents.
#[diagnostic::on_unimplemented(
    message = "[host-access] `{Self}` is neither a buffer nor a list, so its `len` is a use",
    label = "read the length into a variable before the steps"
)]
pub trait Length {
    fn length(&self) -> usize;
}

macro_rules! lengths {
    ($([$($generics:tt)*] $ty:ty => |$this:ident| $length:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Length for $ty {
            #[inline]
            fn length(&self) -> usize {
                let $this = self;
                $length
            }
        }
    )*};
}

lengths! {
    [T: Element] Device<T> => |device| device.len();
    [T: Element] Pinned<T> => |pinned| pinned.len();
    [T: Element] Frozen<T> => |frozen| frozen.len();
    [T] Vec<T> => |vec| vec.len();
    [T] VecDeque<T> => |queue| queue.len();
    [K, V, S] HashMap<K, V, S> => |map| map.len();
    [K, V] BTreeMap<K, V> => |map| map.len();
    [] Chunk => |chunk| chunk.len();
    [] Range<usize> => |range| range.len();
    [] str => |text| text.len();
    [] String => |text| text.len();
    [T] [T] => |slice| slice.len();
    [T, const N: usize] [T; N] => |array| array.len();
    [P: Length + ?Sized] &P => |pointer| P::length(pointer);
    [P: Length + ?Sized] &mut P => |pointer| P::length(pointer);
    [P: Length + ?Sized] Box<P> => |pointer| P::length(pointer);
    [P: Length + ?Sized] Arc<P> => |pointer| P::length(pointer);
    [P: Length + ?Sized] Rc<P> => |pointer| P::length(pointer);
}

/// `list.len()`.
#[inline]
pub fn len<L: Length + ?Sized>(list: &L) -> usize {
    list.length()
}

/// An index into a list.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the proof takes this for an element's index, but it is `{Self}`",
    label = "cast a number with `as usize`; for a range, write its ends: `x[r.start..r.end]`"
)]
pub trait Position {
    fn position(self) -> usize;
}

impl Position for usize {
    fn position(self) -> usize {
        self
    }
}

/// Requires an element's index.
#[inline]
pub fn position(index: impl Position) -> usize {
    index.position()
}

/// Returns `index` if it is less than `len`.
#[inline]
#[track_caller]
pub fn within(index: impl Position, len: usize, list: &'static str) -> Result<usize> {
    let index = index.position();
    if index >= len {
        let message = format!("`{list}` has no element {index}; keep the index below {len}");
        return Err(Error::new(ErrorKind::Argument, message).at(Location::caller()));
    }
    Ok(index)
}

/// A list whose items come in the order of their indices.
#[diagnostic::on_unimplemented(
    message = "[escape] the proof takes this for a list, but it is `{Self}`",
    label = "to go through any other collection, write `.iter().by_ref()`"
)]
pub trait Items {
    type Iter<'a>: DoubleEndedIterator + ExactSizeIterator
    where
        Self: 'a;

    fn items(&self) -> Self::Iter<'_>;
}

/// The same, for items that may be written.
#[diagnostic::on_unimplemented(
    message = "[escape] the proof takes this for a list that may be written, but it is `{Self}`",
    label = "to go through any other collection, write `.iter_mut().by_ref()`"
)]
pub trait ItemsMut {
    type Iter<'a>: DoubleEndedIterator + ExactSizeIterator
    where
        Self: 'a;

    fn items(&mut self) -> Self::Iter<'_>;
}

macro_rules! items {
    ($items:ident, $receiver:ty: $([$($generics:tt)*] $list:ty => $iter:ty, $get:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $items for $list {
            type Iter<'a> = $iter where Self: 'a;

            fn items(self: $receiver) -> Self::Iter<'_> {
                $get(self)
            }
        }
    )*};
}

items! {
    Items, &Self:
    [T] [T] => slice::Iter<'a, T>, <[T]>::iter;
    [T] Vec<T> => slice::Iter<'a, T>, <[T]>::iter;
    [T, const N: usize] [T; N] => slice::Iter<'a, T>, <[T]>::iter;
    [T] Pinned<T> => slice::Iter<'a, T>, <[T]>::iter;
    [T] Frozen<T> => slice::Iter<'a, T>, <[T]>::iter;
    [T] VecDeque<T> => vec_deque::Iter<'a, T>, VecDeque::iter;
    [P: Items + ?Sized] &P => P::Iter<'a>, P::items;
    [P: Items + ?Sized] &mut P => P::Iter<'a>, P::items;
    [P: Items + ?Sized] Box<P> => P::Iter<'a>, P::items;
    [P: Items + ?Sized] Arc<P> => P::Iter<'a>, P::items;
    [P: Items + ?Sized] Rc<P> => P::Iter<'a>, P::items;
}

items! {
    ItemsMut, &mut Self:
    [T] [T] => slice::IterMut<'a, T>, <[T]>::iter_mut;
    [T] Vec<T> => slice::IterMut<'a, T>, <[T]>::iter_mut;
    [T, const N: usize] [T; N] => slice::IterMut<'a, T>, <[T]>::iter_mut;
    [T] Pinned<T> => slice::IterMut<'a, T>, <[T]>::iter_mut;
    [T] VecDeque<T> => vec_deque::IterMut<'a, T>, VecDeque::iter_mut;
    [P: ItemsMut + ?Sized] &mut P => P::Iter<'a>, P::items;
    [P: ItemsMut + ?Sized] Box<P> => P::Iter<'a>, P::items;
}

/// `list.iter()`.
pub fn iter<L: Items + ?Sized>(list: &L) -> L::Iter<'_> {
    list.items()
}

/// Stands for one of a list of streams, which take turns on a ring.
#[derive(Clone, Copy, Debug)]
pub struct Pooled;

/// The streams that a list of so many takes turns on, in its order.
pub fn turns<T>(
    ring: &[T],
    len: usize,
) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
    (0..len).map(|at| &ring[at % ring.len()])
}

/// `list.iter_mut()`.
pub fn iter_mut<L: ItemsMut + ?Sized>(list: &mut L) -> L::Iter<'_> {
    list.items()
}

/// `list.chunks(size)`.
pub fn pieces<T>(list: &[T], size: usize) -> slice::Chunks<'_, T> {
    list.chunks(size)
}

/// `list.chunks_mut(size)`.
pub fn pieces_mut<T>(list: &mut [T], size: usize) -> slice::ChunksMut<'_, T> {
    list.chunks_mut(size)
}

/// Numbers the second half of a `zip`, for [`zipped`].
pub fn numbered<I: IntoIterator>(items: I) -> std::iter::Enumerate<I::IntoIter> {
    items.into_iter().enumerate()
}

/// Checks the counter of an `enumerate` that may be a user's own method.
///
/// # Panics
///
/// At an item whose number is not its position, which the proof takes it for.
pub fn enumerated<T>(
    items: impl IntoIterator<Item = (usize, T)>,
) -> impl Iterator<Item = (usize, T)> {
    items.into_iter().enumerate().map(|(position, item)| {
        assert!(
            item.0 == position,
            "[unsupported] this `zip` or `enumerate` does not take its items in order, as the \
             standard one does; bind the iterator with `let` before the loop"
        );
        item
    })
}

/// The same for a `zip`, whose second half is [`numbered`].
pub fn zipped<A, B>(
    items: impl IntoIterator<Item = (A, (usize, B))>,
) -> impl Iterator<Item = (A, B)> {
    enumerated(items.into_iter().map(|(a, (number, b))| (number, (a, b)))).map(|(_, pair)| pair)
}
