//! Lends a whole buffer, checks its side and gives its view, all in one call.
//!
//! A long pipeline is mostly such arguments, and rustc's time goes by the calls that it checks.

use std::mem::ManuallyDrop;

use crate::tracking::view::Region;

/// Where a view's region is kept. The expansion makes one as a temporary of the step, so the view
/// ends with that step.
pub enum Room {
    Empty,
    Taken(ManuallyDrop<Region>),
}

impl Room {
    #[inline]
    fn keep(&mut self, region: ManuallyDrop<Region>) -> &Region {
        *self = Self::Taken(region);
        let Self::Taken(region) = self else { unreachable!("it has just been filled") };
        region
    }
}

/// Declares a function to read and one to write, for buffers whose side has these traits.
macro_rules! views {
    ($rule:ty, $read:ident, $write:ident $(, $need:path)*) => {
        #[inline]
        pub fn $read<'a, Via, T, Side: $($need +)*, P: FromShared<'a, T>>(
            call: &Call<'_>,
            place: &(impl Reach<$rule, Via, T, Side> + ?Sized),
            name: &'static str,
            room: &'a mut Room,
        ) -> P {
            let lent = Lender::<$rule>::lend(call, place, name);
            // SAFETY: the region came from a buffer of `T`, and the call's proof covers the step.
            unsafe { P::from_shared(room.keep(lent.region)) }
        }

        #[inline]
        pub fn $write<'a, Via, T, Side: Writable $(+ $need)*, P: FromExclusive<'a, T>>(
            call: &Call<'_>,
            place: &mut (impl ReachMut<$rule, Via, T, Side> + ?Sized),
            name: &'static str,
            room: &'a mut Room,
        ) -> P {
            let lent = Lender::<$rule>::lend_mut(call, place, name);
            // SAFETY: as above, and `lend_mut` had exclusive access.
            unsafe { P::from_exclusive(room.keep(lent.region)) }
        }
    };
}

/// Declares a module for each rule. A function of a generic type would cost rustc more.
macro_rules! rules {
    ($($module:ident: $rule:ty),*) => {$(
        pub mod $module {
            use super::Room;
            use crate::call::Call;
            use crate::proof::lend::*;
            use crate::tracking::view::{FromExclusive, FromShared};

            views!($rule, read, write);
            views!($rule, read_mapped, write_mapped, Mapped);
            views!($rule, read_on_device, write_on_device, OnDevice);
            views!($rule, read_on_host, write_on_host, OnHost);
            views!($rule, read_mapped_on_host, write_mapped_on_host, Mapped, OnHost);
        }
    )*};
}

rules!(parameter: MayBorrow, local: MustOwn);
