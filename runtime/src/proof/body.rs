//! What keeps the meaning of a pipeline's host code, and of its exits.

use std::marker::PhantomData;
use std::panic::Location;

use super::probe::Verdict;
use crate::base::error::{Error, Result};
use crate::call::Call;
use crate::tracking::gpu::Gpu;

/// The macros that the proof may take for the standard ones. A glob import of these makes the name
/// of any other ambiguous.
pub mod standard_macros {
    pub use std::{
        assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, eprint,
        eprintln, format, format_args, panic, print, println, todo, unimplemented, unreachable,
        vec, write, writeln,
    };
}

/// Gives `value`, after the other argument has been evaluated.
#[inline]
pub fn first<T>(value: T, _: ()) -> T {
    value
}

/// Gives `value`, which is evaluated after the other argument.
#[inline]
pub fn second<A, T>(_: A, value: T) -> T {
    value
}

/// Runs a body that may leave by a `return` that the proof has not seen. An `Ok` from there waits
/// for all of the call's work, and gives way to any fault.
#[track_caller]
#[inline]
pub fn settled<T, E: From<Error>>(
    call: &Call<'_>,
    body: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let value = body()?;
    call.settle()?;
    Ok(value)
}

/// The type of a variable, lifetimes and all.
#[inline]
pub fn exact_type<T>(_: &mut T) -> PhantomData<*mut T> {
    PhantomData
}

/// Requires that another variable has just that type.
#[inline]
pub fn has_type<T>(_: &mut T, _: PhantomData<*mut T>) {}

/// Comes before and after a step through a variable that may be a reference.
#[track_caller]
#[inline]
pub fn expose_if<IsReference: Verdict>(call: &Call<'_>, _: PhantomData<IsReference>) -> Result<()> {
    if IsReference::IS_YES { call.expose() } else { Ok(()) }
}

/// The type that a followed variable has for a macro which is defined in the pipeline, and which names
/// the variable without being given it.
pub enum PassItToTheMacro {}

/// The type of a closure that borrows two variables, as an `Option` that is `None`. Nothing is borrowed.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_captures {
    ($first:expr, $second:expr) => {{
        #[allow(unreachable_code, clippy::all, clippy::pedantic)]
        if false {
            $crate::__private::never();
            ::core::option::Option::Some(|| {
                let _ = (&$first, &$second);
            })
        } else {
            ::core::option::Option::None
        }
    }};
}

pub use __gpu_pipeline_captures as captures;

/// Checks that a name means the same variable after a macro as before it. Only then does a closure
/// that [`captures`] both hold one pointer.
#[track_caller]
#[inline]
pub fn unshadowed<Closure>(_: Option<Closure>, name: &'static str) -> Result<()> {
    if size_of::<Closure>() <= size_of::<&u8>() {
        return Ok(());
    }
    let message = format!(
        "[unsupported] this macro declares a new `{name}`, which the proof takes for the old one; \
         write that `let` in the pipeline itself"
    );
    Err(Error::argument(message).at(Location::caller()))
}

/// The library's own `Gpu`, or a standard pointer to one.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the macro takes this for a `gpu_pipeline::Gpu`, but it is `{Self}`",
    label = "its methods would not be the ones that are called; pass the library's `Gpu` itself"
)]
pub trait IsGpu {
    fn gpu(&self) -> &Gpu;
}

#[diagnostic::do_not_recommend]
impl IsGpu for Gpu {
    fn gpu(&self) -> &Gpu {
        self
    }
}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<P: IsGpu> IsGpu for $pointer {
            fn gpu(&self) -> &Gpu {
                P::gpu(self)
            }
        }
    )*};
}

pointers!(&P, &mut P, Box<P>, std::sync::Arc<P>, std::rc::Rc<P>);

/// Requires a `Gpu`.
#[inline]
pub fn gpu(gpu: &impl IsGpu) -> &Gpu {
    gpu.gpu()
}

/// Another handle of a `Gpu` that is a field.
#[inline]
pub fn copy_of_gpu(field: &impl IsGpu) -> Gpu {
    field.gpu().clone()
}

/// Checks that a field still holds the `Gpu` that the call began with.
#[track_caller]
#[inline]
pub fn same_gpu(first: &Gpu, field: &impl IsGpu) -> Result<()> {
    if first.is(field.gpu()) {
        return Ok(());
    }
    let message =
        "this is no longer the `Gpu` that the pipeline started with; replace it in the caller";
    Err(Error::argument(message).at(Location::caller()))
}
