//! Finds the numbers whose methods may be a user's.
//!
//! Rust prefers a number's own method to any trait's, but only once it knows the number's type. On
//! `2.0`, or on the `i` of `let i = 0`, it looks in traits alone. So it does for a method that the
//! type lacks, such as a signed `div_ceil`.

/// Has a method that every number also has of its own, and so is called only if the type is open.
pub trait OpenType: Sized {
    fn to_ne_bytes(self) -> Open {
        Open
    }
}

impl<T> OpenType for T {}

/// What [`OpenType::to_ne_bytes`] gives.
pub struct Open;

/// What some `to_ne_bytes` gives.
pub trait Bytes {
    const IS_OWN: bool;
}

impl Bytes for Open {
    const IS_OWN: bool = false;
}

impl<const N: usize> Bytes for [u8; N] {
    const IS_OWN: bool = true;
}

/// Whether a closure, which is not called, gives a number's own bytes.
#[inline]
pub fn gives_own_bytes<B: Bytes>(_: impl FnOnce() -> B) -> bool {
    B::IS_OWN
}

/// Whether a place holds a number whose type Rust knows at this point.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_is_typed {
    ($place:expr) => {{
        use $crate::__private::{OpenType as _, Probing as _};
        let probe = $crate::__private::probe!($place);
        $crate::__private::gives_own_bytes(|| probe.scalar().to_ne_bytes())
    }};
}

pub use __gpu_pipeline_is_typed as is_typed;

/// No type has this.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the proof takes this for a number's own method, but Rust would look for it in a trait",
    label = "give the number a type, as in `let i: usize = 0`",
    note = "to call a trait's method, name the trait: `Trait::method(i, ..)`"
)]
pub trait OwnMethod {}

/// Declares a trait whose method cannot be called, which Rust finds wherever it could find a user's.
#[doc(hidden)]
#[macro_export]
macro_rules! check_own_method {
    (floats, $method:ident $parameters:tt) => {
        $crate::check_own_method!($method $parameters for f32 f64);
    };
    (numbers, $method:ident $parameters:tt) => {
        $crate::check_own_method!($method $parameters for f32 f64 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
    };
    ($method:ident $parameters:tt for $($number:ident)*) => {
        // If there is a rival, rustc's error prints this trait's path. So its name is the advice.
        #[allow(dead_code)]
        trait GiveTheNumberATypeOrNameTheTrait: ::core::marker::Sized {
            fn $method $parameters -> Self where Self: $crate::__private::OwnMethod {
                $crate::__private::never()
            }
        }
        $(impl GiveTheNumberATypeOrNameTheTrait for ::core::primitive::$number {})*
    };
}

/// A constant that compiles only if no trait in scope gives integers a method of one of these names.
#[doc(hidden)]
#[macro_export]
macro_rules! check_no_trait_has {
    ($($method:ident)*) => {{
        // If there is one, rustc's error prints this trait's path. So its name is the advice.
        trait GiveTheNumberATypeOrNameTheTrait: ::core::marker::Sized {
            $(fn $method(self) {})*
        }
        impl<AnyNumber> GiveTheNumberATypeOrNameTheTrait for AnyNumber {}
        #[allow(clippy::all, clippy::pedantic)]
        let _ = || { $((0).$method(); (&0).$method(); (&mut 0).$method();)* };
    }};
}
