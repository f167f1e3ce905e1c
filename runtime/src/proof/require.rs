//! Each function compiles only for a probe's answer `Yes`.

use super::probe::{Answer, Yes};

#[diagnostic::on_unimplemented(
    message = "[escape] the proof cannot follow `{T}`: it is a reference, a guard or another type \
               with `Deref`, so it could be another name for memory that is used elsewhere",
    label = "name the buffer from its owner, or pass this to a pipeline as a parameter"
)]
pub trait Struct<T: ?Sized> {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Struct<T> for Yes {}

pub fn has_fields<Verdict: Struct<T>, T: ?Sized>(_: Answer<Verdict, T>) {}

#[diagnostic::on_unimplemented(
    message = "[escape] the proof cannot follow `{T}` to an element or a range: it indexes only an \
               array, slice, `Vec` or `VecDeque` that is a parameter or is owned by a variable",
    label = "this is not one of those",
    note = "to use any other element, bind it first, as in `let found = map.get(key).unwrap();`, or loop over `map.values()`",
    note = "a range of a `Device` is written in the step: `let part = a..b;`, then `&x[part.clone()]`"
)]
pub trait List<T: ?Sized> {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> List<T> for Yes {}

pub fn is_list<Verdict: List<T>, T: ?Sized>(_: Answer<Verdict, T>) {}

#[diagnostic::on_unimplemented(
    message = "[escape] `swap` would move the memory of `{T}` while a step may be using it",
    label = "keep the values in a `Pinned` or a `Vec`"
)]
pub trait Boxed<T: ?Sized> {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Boxed<T> for Yes {}

pub fn is_movable<Verdict: Boxed<T>, T: ?Sized>(_: Answer<Verdict, T>) {}

#[diagnostic::on_unimplemented(
    message = "[escape] the proof takes this for the reference that its parameter's type spells, but it is `{T}`",
    label = "match on a reference to the value"
)]
pub trait Reference<T: ?Sized> {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Reference<T> for Yes {}

pub fn is_reference<Verdict: Reference<T>, T: ?Sized>(_: Answer<Verdict, T>) {}

#[diagnostic::on_unimplemented(
    message = "[unsupported] a pipeline reads its `Gpu` as it starts, so it cannot find it through the `Deref` of `{T}`",
    label = "pass the `Gpu`, or the struct that has it, as a parameter"
)]
pub trait Holder<T: ?Sized> {}
#[diagnostic::do_not_recommend]
impl<T: ?Sized> Holder<T> for Yes {}

pub fn holds_gpu<Verdict: Holder<T>, T: ?Sized>(_: Answer<Verdict, T>) {}
