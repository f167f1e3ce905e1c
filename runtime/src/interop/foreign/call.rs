//! How the output of `#[gpu_foreign]` builds a call from its arguments.

use super::handle::{Opaque, Slot, Value, Wraps};
use crate::call::foreign::{Arguments, ForeignCall};
use crate::call::origin::Origin;
use crate::memory::element::Element;
use crate::segment::Access;
use crate::segment::function::{Function, Plain, Words};
use crate::tracking::view::{Buffer, In, InOut, Out, Region};

/// A view of a buffer of `T`.
pub trait View<'a, T> {
    /// The memory, and what the call does with it.
    fn access(self) -> (&'a Region, Access);
}

macro_rules! views {
    ($($view:ident: $access:ident),*) => {$(
        impl<'a, T> View<'a, T> for $view<'a, T> {
            fn access(self) -> (&'a Region, Access) {
                (self.region, Access::$access)
            }
        }
    )*};
}

// A declaration vouches that its `#[out]` parameters are filled.
views!(In: Read, InOut: Update, Out: Overwrite);

/// A call with no arguments yet.
///
/// # Safety
///
/// The arguments that are added are those that the function reads from its words, and its
/// declaration is true.
#[inline]
pub unsafe fn start<'a, const C: bool>(
    function: &'static Function,
    origin: Origin,
) -> ForeignCall<'a, C> {
    let (words, buffers) = Default::default();
    ForeignCall(Arguments { function, origin, words, buffers, empty_handle: None })
}

/// Adds an argument that is passed by value.
#[inline]
pub fn add_value<T: Plain, const C: bool>(call: &mut ForeignCall<'_, C>, value: T) {
    let (words, bytes) = (&mut call.0.words, bytemuck::bytes_of(&value));
    let first = words.len();
    words.resize(first + bytes.len().div_ceil(size_of::<u64>()), 0);
    bytemuck::cast_slice_mut(&mut words[first..])[..bytes.len()].copy_from_slice(bytes);
}

/// Adds a buffer.
#[inline]
pub fn add_buffer<'a, T: Element, const C: bool>(
    call: &mut ForeignCall<'a, C>,
    view: impl View<'a, T>,
) {
    let (region, access) = view.access();
    let len = region.extent.bytes.checked_div(size_of::<T>()).unwrap_or(0);
    call.0.words.extend([region.extent.address, len as u64]);
    call.0.buffers.push((region, access));
}

/// Adds a handle.
#[inline]
pub fn add_handle<'a, T, const C: bool>(
    call: &mut ForeignCall<'a, C>,
    view: impl View<'a, Opaque<T>>,
) {
    let (call, (region, access)) = (&mut call.0, view.access());
    if region.extent.bytes == 0 {
        call.empty_handle = Some(region.name);
        return;
    }
    // SAFETY: the region is the whole of a handle of `T`, and keeps its allocation.
    let slot = unsafe { Slot::<T>::at(region.extent.address) };
    call.words.extend([region.extent.address, slot.id]);
    call.buffers.push((region, access));
}

#[diagnostic::on_unimplemented(
    message = "[unsupported] this call is not declared `capture`, so it cannot be part of a \
               `#[graph]`",
    label = "move it out of the `#[graph]`",
    note = "if the library allows stream capture, declare the call `#[gpu_foreign(capture)]`"
)]
pub trait Captured {}

#[diagnostic::do_not_recommend]
impl Captured for ForeignCall<'_, true> {}

/// Compiles only for a call that a graph can hold.
pub fn captured<C: Captured>(call: C) -> C {
    call
}

impl<'w> Words<'w> {
    /// # Safety
    ///
    /// The next argument was added as a handle of this type.
    pub unsafe fn handle<H: Buffer<Element: Wraps>>(&mut self) -> &'w Value<H> {
        // SAFETY: only a call whose handles are alive gives out its words.
        unsafe { &Slot::at(self.take(2)[0]).value }
    }
}
