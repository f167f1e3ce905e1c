//! The built-in functions as users see them. `#[gpu_kernel]` recognises them by their last two
//! path segments, so these items carry only signatures and documentation.

macro_rules! builtins {
    ($($(#[$doc:meta])* fn $name:ident$(<$($T:ident: $bound:path),*>)?
        ($($parameter:ident: $ty:ty),*) $(-> $output:ty)?;)*) => {$(
        $(#[$doc])*
        #[allow(unused_variables)]
        #[track_caller]
        pub fn $name$(<$($T: $bound),*>)?($($parameter: $ty),*) $(-> $output)? {
            panic!(concat!("`", stringify!($name), "` works only in a `#[gpu_kernel]` or `#[gpu_fn]`"))
        }
    )*};
}

pub mod atomic;
pub mod block;
pub mod thread;
pub mod warp;
