//! Turns the marks `&x` and `&mut x` into views that hold no borrow of `x`.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Bound, RangeBounds};
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

use super::probe::{No, Yes};
use crate::base::error::{Error, ErrorKind, Result};
use crate::call::Call;
use crate::call::window::{Ranged, RangedMut, Window};
use crate::tracking::view::{Buffer, FromExclusive, FromShared, Region, side};

/// The rule for what a parameter holds. It may be borrowed: the borrow lasts for the whole call,
/// so no other name can write the same memory.
pub struct MayBorrow;

/// The rule for what a local variable holds. It must be owned, or it could be an alias.
pub struct MustOwn;

/// The rule for a local variable that may be a reference to what is owned. The proof then takes
/// it for any buffer that it could have come from.
pub struct MayRefer;

/// A rule, and the one that holds behind a `Box`, an `Arc` or an `Rc`.
pub trait Following {
    type Inner;
}

impl Following for MayBorrow {
    type Inner = Self;
}

impl Following for MustOwn {
    type Inner = Self;
}

impl Following for MayRefer {
    type Inner = MustOwn;
}

/// No pointer is left to follow.
pub struct Here;

/// One pointer is followed, and then `Rest`.
pub struct Through<Rest>(PhantomData<Rest>);

/// A buffer, or a chain of standard pointers to one. `Via` is inferred.
#[diagnostic::on_unimplemented(
    message = "[escape] the proof cannot follow `{Self}` to a buffer",
    label = "this could be another name for memory that is used elsewhere",
    note = "a step takes a `Device`, `Pinned`, `Vec`, slice or array that is a parameter, a \
            variable that owns it, or a field or element of one",
    note = "to use what a guard or another type with `Deref` lends, bind it first: \
            `let data: &Device<_> = &tensor;`, or the same with `&mut`"
)]
pub trait Reach<Rule, Via, T, Side> {
    fn region(&self, name: &'static str) -> Region;
}

/// Like [`Reach`], through pointers that allow writing.
#[diagnostic::on_unimplemented(
    message = "[escape] the proof cannot follow `{Self}` to a buffer that a step may write",
    label = "this is shared, or could be another name for memory that is used elsewhere",
    note = "a step writes a `Device`, `Pinned`, `Vec`, slice or array that is a `&mut` parameter, \
            a variable that owns it, or a field or element of one",
    note = "to use what a guard or another type with `Deref` lends, bind it first: \
            `let data: &Device<_> = &tensor;`, or the same with `&mut`"
)]
pub trait ReachMut<Rule, Via, T, Side> {
    fn region_mut(&mut self, name: &'static str) -> Region;
}

#[diagnostic::do_not_recommend]
impl<Rule, T, Side, B> Reach<Rule, Here, T, Side> for B
where
    B: Buffer<Element = T, Side = Side> + ?Sized,
{
    fn region(&self, name: &'static str) -> Region {
        Buffer::region(self, name)
    }
}

#[diagnostic::do_not_recommend]
impl<Rule, T, Side, B> ReachMut<Rule, Here, T, Side> for B
where
    B: Buffer<Element = T, Side = Side> + ?Sized,
{
    fn region_mut(&mut self, name: &'static str) -> Region {
        Buffer::region_mut(self, name)
    }
}

macro_rules! pointers {
    ($($reach:ident::$method:ident($($mutable:tt)?) <$($generic:ident)?> $rule:ty => $inner:ty: $pointer:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generic: Following,)? Via, T, Side, P> $reach<$rule, Through<Via>, T, Side> for $pointer
        where
            P: $reach<$inner, Via, T, Side> + ?Sized,
        {
            fn $method(&$($mutable)? self, name: &'static str) -> Region {
                P::$method(self, name)
            }
        }
    )*};
}

pointers! {
    Reach::region() <> MayBorrow => MayBorrow: &P;
    Reach::region() <> MayBorrow => MayBorrow: &mut P;
    Reach::region() <> MayRefer => MayRefer: &P;
    Reach::region() <> MayRefer => MayRefer: &mut P;
    Reach::region() <Rule> Rule => Rule::Inner: Box<P>;
    Reach::region() <Rule> Rule => Rule::Inner: Arc<P>;
    Reach::region() <Rule> Rule => Rule::Inner: Rc<P>;
    ReachMut::region_mut(mut) <> MayBorrow => MayBorrow: &mut P;
    ReachMut::region_mut(mut) <> MayRefer => MayRefer: &mut P;
    ReachMut::region_mut(mut) <Rule> Rule => Rule::Inner: Box<P>;
}

/// The memory behind one mark. `WRITE` says whether the mark is `&mut`. The call keeps that
/// memory alive, so this has no destructor.
pub struct Lent<T, Side, const WRITE: bool> {
    pub(super) region: ManuallyDrop<Region>,
    marker: PhantomData<(T, Side)>,
}

/// Takes the addresses of buffers under one rule.
pub struct Lender<Rule>(PhantomData<Rule>);

pub type Parameter = Lender<MayBorrow>;
pub type Local = Lender<MustOwn>;
pub type Untraced = Lender<MayRefer>;

// Only the expansion can name a `Call`, and `Call::enter` has its promise that the proof covers
// each step. So these are safe, and the user's places stand outside any `unsafe`.
impl<Rule> Lender<Rule> {
    /// Lends a buffer for one step to read.
    #[inline]
    pub fn lend<Via, T, Side>(
        call: &Call<'_>,
        place: &(impl Reach<Rule, Via, T, Side> + ?Sized),
        name: &'static str,
    ) -> Lent<T, Side, false> {
        // SAFETY: the expansion uses this only in the one step that it is made for.
        Lent { region: unsafe { call.keep_for_step(place.region(name)) }, marker: PhantomData }
    }

    /// Lends a buffer for one step to write.
    #[inline]
    pub fn lend_mut<Via, T, Side>(
        call: &Call<'_>,
        place: &mut (impl ReachMut<Rule, Via, T, Side> + ?Sized),
        name: &'static str,
    ) -> Lent<T, Side, true> {
        // SAFETY: as in `lend`.
        Lent { region: unsafe { call.keep_for_step(place.region_mut(name)) }, marker: PhantomData }
    }
}

#[diagnostic::on_unimplemented(
    message = "[unsupported] the device cannot reach ordinary host memory from here",
    label = "kernels, library calls and `#[graph]` take a `Device` or a `Pinned`",
    note = "copy it to a `Device` first, or keep it in a `Pinned`",
    note = "a slice is ordinary memory, even of a `Pinned`; write its range in the step: `&x[a..b]`"
)]
pub trait Mapped {}
#[diagnostic::do_not_recommend]
impl Mapped for side::Device {}
#[diagnostic::do_not_recommend]
impl Mapped for side::Pinned {}
#[diagnostic::do_not_recommend]
impl Mapped for side::Frozen {}

#[diagnostic::on_unimplemented(
    message = "[unsupported] frozen memory cannot be written",
    label = "write to a `Pinned`"
)]
pub trait Writable {}
#[diagnostic::do_not_recommend]
impl Writable for side::Device {}
#[diagnostic::do_not_recommend]
impl Writable for side::Pinned {}
#[diagnostic::do_not_recommend]
impl Writable for side::Pageable {}

#[diagnostic::on_unimplemented(
    message = "[unsupported] this must be a `Device` buffer",
    label = "copy it to one, or read it on the host"
)]
pub trait OnDevice {}
#[diagnostic::do_not_recommend]
impl OnDevice for side::Device {}

#[diagnostic::on_unimplemented(
    message = "[unsupported] the spelling of this buffer's type says host memory, but it is not"
)]
pub trait OnHost {}
#[diagnostic::do_not_recommend]
impl OnHost for side::Pinned {}
#[diagnostic::do_not_recommend]
impl OnHost for side::Pageable {}

impl<T, Side, const WRITE: bool> Lent<T, Side, WRITE> {
    /// Narrows it to a sub-range.
    #[inline]
    #[track_caller]
    pub fn range(mut self, range: impl Bounds) -> Result<Self> {
        let Region { extent, name, .. } = &mut *self.region;
        // The proof relies on this check, and elements with no bytes give it no length to go by.
        let Some(len) = extent.bytes.checked_div(size_of::<T>()) else {
            return Err(sizeless(name).at(Location::caller()));
        };
        let items = items(&range, len, name)?;
        extent.address += (items.start * size_of::<T>()) as u64;
        extent.bytes = items.len() * size_of::<T>();
        Ok(self)
    }

    /// Requires memory that the device can address.
    pub fn mapped(self) -> Self
    where
        Side: Mapped,
    {
        self
    }

    /// Requires device memory.
    pub fn on_device(self) -> Self
    where
        Side: OnDevice,
    {
        self
    }

    /// Requires host memory.
    pub fn on_host(self) -> Self
    where
        Side: OnHost,
    {
        self
    }
}

/// The view for an argument spelt `&x`.
#[inline]
pub fn read<'a, T, Side, P: FromShared<'a, T>>(lent: &'a Lent<T, Side, false>) -> P {
    // SAFETY: the region came from a buffer of `T`, and the call's proof covers the step.
    unsafe { P::from_shared(&lent.region) }
}

/// The view for an argument spelt `&mut x`.
#[inline]
pub fn write<'a, T, Side: Writable, P: FromExclusive<'a, T>>(lent: &'a Lent<T, Side, true>) -> P {
    // SAFETY: as in `read`; `lend_mut` had exclusive access.
    unsafe { P::from_exclusive(&lent.region) }
}

/// A parameter that is `#[atomic]`.
pub struct Atomic;

/// Any other parameter.
pub struct NotAtomic;

/// A kernel's parameter, which may or may not be one that it only updates atomically.
pub trait Updating {
    type IsAtomic;
}

impl<T> Updating for crate::AtomicInOut<'_, T> {
    type IsAtomic = Atomic;
}
impl<T> Updating for crate::In<'_, T> {
    type IsAtomic = NotAtomic;
}
impl<T> Updating for crate::InOut<'_, T> {
    type IsAtomic = NotAtomic;
}
impl<T> Updating for crate::Out<'_, T> {
    type IsAtomic = NotAtomic;
}
impl<View: Updating> Updating for Option<View> {
    type IsAtomic = View::IsAtomic;
}

/// Gives `view`, and makes the type of the first argument say whether it is atomic.
#[inline]
pub fn updating<View: Updating>(_: PhantomData<View::IsAtomic>, view: View) -> View {
    view
}

/// `&whole[range]`, as an argument of `run`.
#[track_caller]
pub fn part<'a, W: Ranged + ?Sized>(
    whole: &'a W,
    range: impl Bounds,
    window: &'a mut Window<W::Item>,
    name: &str,
) -> Result<&'a W::Part> {
    Ok(whole.part(items(&range, whole.count(), name)?, window))
}

/// `&mut whole[range]`, as an argument of `run`.
#[track_caller]
pub fn part_mut<'a, W: RangedMut + ?Sized>(
    whole: &'a mut W,
    range: impl Bounds,
    window: &'a mut Window<W::Item>,
    name: &str,
) -> Result<&'a mut W::Part> {
    let items = items(&range, whole.count(), name)?;
    Ok(whole.part_mut(items, window))
}

/// The indices in a range, if they are all below `len`.
#[inline]
#[track_caller]
pub(super) fn items(range: &impl Bounds, len: usize, name: &str) -> Result<std::ops::Range<usize>> {
    let (start, end) = ends(range, len);
    if start > end || end > len as u128 {
        return Err(bad_range(name, start, end, len).at(Location::caller()));
    }
    Ok(start as usize..end as usize)
}

/// The length of a range of so many elements. It fails as the step would, but before a later
/// argument has its effects.
#[inline]
#[track_caller]
pub fn len_of_range(len: usize, range: &impl Bounds, name: &str) -> Result<usize> {
    Ok(items(range, len, name)?.len())
}

/// A buffer's side, for a trait bound.
pub fn side_of_lent<T, Side, const WRITE: bool>(_: &Lent<T, Side, WRITE>) -> PhantomData<Side> {
    PhantomData
}

#[diagnostic::on_unimplemented(
    message = "[escape] the proof cannot follow this reference to a `Pinned`, which only a copy or a fill outside `#[graph]` can take",
    label = "this could be another name for memory that host code uses",
    note = "a `Pinned` must be a parameter, a variable that owns it, or a visible borrow of one, \
            such as `&frames[i]`",
    note = "to use what a function lends, pass it to a pipeline as a parameter"
)]
pub trait Traceable<Side, Seen, MayWait> {
    /// Whether its step must end before host code goes on. Then, like a `Frozen`, it is never in
    /// the host's way.
    const MUST_WAIT: bool = false;
}

#[diagnostic::do_not_recommend]
impl<Side, MayWait> Traceable<Side, Side, MayWait> for No {}
#[diagnostic::do_not_recommend]
impl<MayWait> Traceable<side::Device, side::Device, MayWait> for Yes {}
#[diagnostic::do_not_recommend]
impl<MayWait> Traceable<side::Frozen, side::Frozen, MayWait> for Yes {}
#[diagnostic::do_not_recommend]
impl<MayWait> Traceable<side::Pageable, side::Frozen, MayWait> for Yes {
    const MUST_WAIT: bool = true;
}
#[diagnostic::do_not_recommend]
impl Traceable<side::Pinned, side::Frozen, Yes> for Yes {
    const MUST_WAIT: bool = true;
}

/// Requires that an untraced reference leads to memory that orders itself at run time, or to
/// host memory that the host may wait for at once. Gives the side that the proof may take it for.
pub fn traceable<IsReference: Traceable<Side, Seen, MayWait>, Side, Seen, MayWait>(
    _: PhantomData<IsReference>,
    _: MayWait,
    _: PhantomData<Side>,
    must_wait: &mut bool,
) -> PhantomData<Seen> {
    *must_wait = IsReference::MUST_WAIT;
    PhantomData
}

/// Has rustc confirm that two borrows can be held at once.
pub fn apart<A, B>(_: A, _: B) {}

/// The range types whose bounds are plain fields.
#[diagnostic::on_unimplemented(
    message = "[unsupported] a step takes a range of a buffer, and `{Self}` is not a range",
    label = "for one element, write `x[i..i + 1]`"
)]
pub trait Bounds: RangeBounds<usize> {}

/// Requires a range.
pub fn range<R: Bounds>(range: R) -> R {
    range
}

/// A range, or a shared reference to one.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the macro takes this for a range, but it is `{Self}`",
    label = "bind the clone with `let` first"
)]
pub trait Cloned {
    type Range;

    fn cloned(&self) -> Self::Range;
}

#[diagnostic::do_not_recommend]
impl<R: Cloned> Cloned for &R {
    type Range = R::Range;

    fn cloned(&self) -> R::Range {
        R::cloned(self)
    }
}

/// `range.clone()`.
pub fn cloned_bounds<R: Cloned>(range: &R) -> R::Range {
    range.cloned()
}

macro_rules! bounds {
    ($($range:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Bounds for $range {}
        #[diagnostic::do_not_recommend]
        impl Cloned for $range {
            type Range = Self;

            fn cloned(&self) -> Self {
                self.clone()
            }
        }
    )*};
}

bounds!(
    crate::memory::range::Chunk,
    std::ops::Range<usize>,
    std::ops::RangeFrom<usize>,
    std::ops::RangeFull,
    std::ops::RangeInclusive<usize>,
    std::ops::RangeTo<usize>,
    std::ops::RangeToInclusive<usize>
);

#[inline]
fn ends(range: &impl Bounds, len: usize) -> (u128, u128) {
    let start = match range.start_bound() {
        Bound::Included(&start) => start as u128,
        Bound::Excluded(&start) => start as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end as u128 + 1,
        Bound::Excluded(&end) => end as u128,
        Bound::Unbounded => len as u128,
    };
    (start, end)
}

#[cold]
fn sizeless(name: &str) -> Error {
    let message =
        format!("`{name}` is a range of elements that have no size; use the whole buffer");
    Error::new(ErrorKind::Argument, message)
}

#[cold]
fn bad_range(name: &str, start: u128, end: u128, len: usize) -> Error {
    let fault = if start.max(end) > len as u128 { "is past the end" } else { "runs backwards" };
    Error::new(
        ErrorKind::Argument,
        format!(
            "in `{name}`, the range {start}..{end} {fault}; keep it within the buffer's {len} \
             elements"
        ),
    )
}

/// Tells the proof that two parts of a buffer do not overlap, where it cannot see that for
/// itself. It holds until a variable in either range changes.
///
/// In a pipeline, write `unsafe { assume_disjoint(&x[a], &x[b]) };`. If the parts do overlap, the
/// pipeline returns an error there. Anywhere else, the call does nothing.
///
/// # Safety
///
/// The parts are disjoint.
pub unsafe fn assume_disjoint<A: ?Sized, B: ?Sized>(_: &A, _: &B) {}

/// The run-time check behind [`assume_disjoint`].
#[track_caller]
pub fn check_disjoint<T, U, A, B>(a: &Lent<T, A, false>, b: &Lent<U, B, false>) -> Result<()> {
    let (first, second) = (a.region.extent, b.region.extent);
    let start = first.address.max(second.address);
    let end = (first.address + first.bytes as u64).min(second.address + second.bytes as u64);
    if start >= end {
        return Ok(());
    }
    let message = format!(
        "`{}` and `{}` are assumed to be disjoint, but they overlap; correct the ranges, or order \
         the steps that use them",
        a.region.name, b.region.name
    );
    Err(Error::new(ErrorKind::Argument, message).at(Location::caller()))
}
