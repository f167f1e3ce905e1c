//! Parts of a step whose meaning only their types give.

use super::lend::{Bounds, Lent, OnDevice};
use super::slices::Length;
use super::slices::{Items, ItemsMut, within};
use crate::base::error::Result;
use crate::call::Call;
use crate::memory::element::Element;
use crate::tracking::buffer::Device;
use crate::tracking::view::{
    AtomicInOut, Buffer, FromExclusive, FromShared, In, InOut, Out, Region,
};

/// A kernel's argument with no mark: a value, or a reference to a `Device` that a getter has given.
#[diagnostic::on_unimplemented(
    message = "[unsupported] this kernel's parameter cannot take `{Self}`",
    label = "if this is a buffer, give it its mark: `&` to read it, or `&mut` to write it"
)]
pub trait Passed<'a, Parameter> {
    /// `region` gets the memory, if this is a buffer.
    fn convert(self, region: &'a mut Option<Region>) -> Parameter;

    /// Whether it is a buffer.
    const IS_BUFFER: bool = true;
}

#[diagnostic::do_not_recommend]
impl<T> Passed<'_, T> for T {
    const IS_BUFFER: bool = false;

    #[inline]
    fn convert(self, _: &mut Option<Region>) -> T {
        self
    }
}

/// [`Passed`] the other way round, so that rustc infers an argument's type from its parameter's.
#[diagnostic::on_unimplemented(
    message = "[unsupported] this kernel's parameter cannot take `{Argument}`",
    label = "if this is a buffer, give it its mark: `&` to read it, or `&mut` to write it"
)]
pub trait Takes<Argument> {}

#[diagnostic::do_not_recommend]
impl<T> Takes<T> for T {}

macro_rules! views {
    ($($device:ty, $region:ident => $from:ident: $($view:ty),*;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl<'a, T: Element> Takes<$device> for $view {}

        #[diagnostic::do_not_recommend]
        impl<'a, T: Element> Passed<'a, $view> for $device {
            fn convert(self, region: &'a mut Option<Region>) -> $view {
                // SAFETY: the reference allows this access, and `passed` has the run time order it.
                unsafe { <$view>::$from(region.insert(Device::$region(self, "a kernel's argument"))) }
            }
        }
    )*)*};
}

views! {
    &Device<T>, region => from_shared: In<'a, T>, Option<In<'a, T>>;
    &mut Device<T>, region => from_shared: In<'a, T>;
    &&Device<T>, region => from_shared: In<'a, T>;
    &&mut Device<T>, region => from_shared: In<'a, T>;
    &mut Device<T>, region_mut => from_exclusive: InOut<'a, T>, Out<'a, T>, AtomicInOut<'a, T>;
}

/// Gives a kernel such an argument. A buffer is untraced, so its step follows the earlier ones on it.
#[track_caller]
#[inline]
pub fn passed<'a, Parameter: Takes<A>, A: Passed<'a, Parameter>>(
    call: &Call<'_>,
    argument: A,
    region: &'a mut Option<Region>,
) -> Result<Parameter> {
    if A::IS_BUFFER {
        call.expose()?;
    }
    Ok(argument.convert(region))
}

/// Comes after that step, so that later ones follow it.
#[track_caller]
#[inline]
pub fn after_passing(call: &Call<'_>, region: &Option<Region>) -> Result<()> {
    if region.is_some() { call.expose() } else { Ok(()) }
}

/// What a function gives as an index: an element of a list, or a range of a `Device`.
#[diagnostic::on_unimplemented(
    message = "[unsupported] a step takes an element of a list or a range of a buffer, and `{Self}` is neither here",
    label = "for one element of a buffer, write `x[i..i + 1]`"
)]
pub trait Selector<Whole> {
    /// A reference to the buffer.
    type Buffer;

    /// The element, or all of the buffer that the range is of.
    fn select(&self, whole: Whole, name: &'static str) -> Result<Self::Buffer>;

    /// Fails if the index is out of bounds.
    #[track_caller]
    fn check(&self, whole: Whole, name: &'static str) -> Result<()>
    where
        Whole: Length,
    {
        self.select(whole, name).map(drop)
    }
}

/// The rest of a [`Selector`]'s work.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the proof takes this for an element's index, but it is `{Self}`",
    label = "for a range of host memory, write its ends: `x[r.start..r.end]`"
)]
pub trait Narrowing<Side> {
    /// Keeps only the range, if it is one.
    fn narrow<T, const WRITE: bool>(
        &self,
        lent: Lent<T, Side, WRITE>,
    ) -> Result<Lent<T, Side, WRITE>>;
}

macro_rules! elements {
    ($($items:ident: $list:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, L: $items + ?Sized> Selector<$list> for usize {
            type Buffer = <L::Iter<'a> as Iterator>::Item;

            #[track_caller]
            fn select(&self, list: $list, name: &'static str) -> Result<Self::Buffer> {
                let mut items = $items::items(list);
                let index = within(*self, items.len(), name)?;
                Ok(items.nth(index).expect("the index is within the list"))
            }
        }
    )*};
}

elements!(Items: &'a L, ItemsMut: &'a mut L);

#[diagnostic::do_not_recommend]
impl<Whole, R: Bounds> Selector<Whole> for R {
    type Buffer = Whole;

    fn select(&self, whole: Whole, _: &'static str) -> Result<Whole> {
        Ok(whole)
    }

    fn check(&self, whole: Whole, name: &'static str) -> Result<()>
    where
        Whole: Length,
    {
        super::len_of_range(whole.length(), self, name).map(drop)
    }
}

#[diagnostic::do_not_recommend]
impl<Side> Narrowing<Side> for usize {
    fn narrow<T, const WRITE: bool>(
        &self,
        lent: Lent<T, Side, WRITE>,
    ) -> Result<Lent<T, Side, WRITE>> {
        Ok(lent)
    }
}

// The proof takes the range for an element, which host code could swap. It cannot index a `Device`.
#[diagnostic::do_not_recommend]
impl<Side: OnDevice, R: Bounds + Clone> Narrowing<Side> for R {
    #[track_caller]
    fn narrow<T, const WRITE: bool>(
        &self,
        lent: Lent<T, Side, WRITE>,
    ) -> Result<Lent<T, Side, WRITE>> {
        lent.range(self.clone())
    }
}
