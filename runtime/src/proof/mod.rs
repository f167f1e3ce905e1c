//! The part of the proof that is left to rustc and to run time.
//!
//! The macro sees no types. Whatever it assumes of one, it states as a trait bound from here; and
//! whatever it assumes of a number, it has checked here.

#![allow(missing_docs, reason = "these are hidden, and the helpers' names say what they do")]

mod body;
mod dry;
mod events;
mod lend;
mod making;
mod method;
mod number;
mod operands;
mod probe;
pub mod require;
mod rivals;
mod scalar;
pub(crate) mod shown;
mod slices;
mod typed;
mod untyped;
mod whole;

pub use body::*;
pub use dry::{Dry, dry, field, probe_pointer};
pub use events::*;
pub use lend::{
    Atomic, Local, NotAtomic, Parameter, Untraced, apart, assume_disjoint, check_disjoint,
    cloned_bounds, len_of_range, part, part_mut, range, read, side_of_lent, traceable, updating,
    write,
};
pub use making::*;
pub use method::{
    Companion, Direct, Exclusive, Shared, Unsized, is_recordable_method, require_companion,
};
pub use number::*;
pub use operands::{AsArgument, Kept, TypeOf, is_quiet};
pub use probe::{Mixed, No, Probing, Sided, Yes, is_yes};
pub use scalar::*;
pub use slices::*;
pub use typed::*;
pub use untyped::{OpenType, OwnMethod, gives_own_bytes, is_typed};
pub use whole::{Room::Empty, local, parameter};

/// Returns `meant` if `written` is the same function, and otherwise does not compile.
pub fn same<'f, F>(meant: &'f F, _written: &F) -> &'f F {
    meant
}

/// The type that stands for the variable that a name seems to mean.
#[diagnostic::on_unimplemented(
    message = "[unsupported] a macro and its caller each give this pipeline a variable of this \
               name, and the proof cannot tell them apart",
    label = "rename one of them"
)]
pub trait Later: Copy {}

#[diagnostic::do_not_recommend]
impl Later for () {}

impl<A: Later, B: Later> Later for (A, B) {}

/// Compiles only if each name means the variable that it seems to.
pub const fn shadows<T: Later>(_: T) {}

/// An argument of `run` that is spelt like a number.
#[diagnostic::on_unimplemented(
    message = "[unsupported] the macro takes this argument of `run` for a number, but it is `{Self}`",
    label = "bind it with `let` first"
)]
pub trait Unmarked {}

#[diagnostic::do_not_recommend]
impl<T: Copy + 'static> Unmarked for T {}

/// Returns a value that can hold no buffer.
pub fn unmarked<T: Unmarked>(value: T) -> T {
    value
}

/// A function's companion type has this for each position of an `#[out]` parameter.
pub trait OutAt<const POSITION: usize> {}

/// Checks that `Companion` is that of the function with this name.
#[inline]
#[track_caller]
pub fn check_companion<Companion>(function: &str) -> crate::Result<()> {
    if crate::call::recordable::is_companion::<Companion>(function) {
        return Ok(());
    }
    let companion = std::any::type_name::<Companion>();
    let message = format!(
        "`{function}` is given unwritten memory, but the `#[out]` parameter is that of \
         `{companion}`, which it shadows; rename one of them"
    );
    Err(crate::Error::argument(message).at(std::panic::Location::caller()))
}

/// Stands in for the companion of a function that has none.
pub mod no_companion {
    pub use nothing as __Recordable;

    /// Has no variant to import.
    pub enum Callee {}

    /// Names no `Result`, and gives a type that means nothing in an error's text.
    pub fn nothing(_: std::marker::PhantomData<()>) {}
}

/// The same where only the type is asked about.
pub mod no_out_parameter {
    pub type Callee = ();
}

/// States requirements on the types of places, in code that never runs and so borrows nothing.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_types {
    ($($requirements:tt)*) => {
        #[allow(unreachable_code, clippy::all, clippy::pedantic)]
        if false {
            use $crate::__private::Probing as _;
            $crate::__private::never();
            $($requirements)*
        }
    };
}

/// Requires one answer of a [`Probe`] for the type of a place, behind up to three pointers.
#[doc(hidden)]
#[macro_export]
macro_rules! check_type {
    (is_shared, $variable:expr) => {
        $crate::__private::types! {
            let probe = $crate::__private::Local::probe(&$variable);
            $crate::__private::require::is_reference(probe.is_shared());
        }
    };
    (is_reference, $variable:expr) => {
        $crate::__private::types! {
            let probe = $crate::__private::Local::probe(&$variable);
            $crate::__private::require::is_reference(probe.is_reference());
        }
    };
    (is_same, $first:expr, $second:expr) => {
        $crate::__private::types! {
            let first = $crate::__private::Local::probe(&$first);
            let second = $crate::__private::Local::probe(&$second);
            first.is_same(second);
        }
    };
    (owns_fields, $rule:ident, $place:expr) => {
        $crate::__private::types! {
            let probe = $crate::__private::$rule::probe(&$place);
            $crate::__private::require::has_fields(probe.peel().peel().peel().wrapper().has_fields());
        }
    };
    (can_be_passed, $rule:ident, $place:expr) => {
        $crate::__private::types! {
            let probe = $crate::__private::$rule::probe(&$place);
            $crate::__private::require::has_fields(probe.peel().peel().peel().sliced().tensor().has_fields());
        }
    };
    (is_indexed, $rule:ident, $place:expr) => {
        $crate::__private::types! {
            let probe = $crate::__private::$rule::probe(&$place);
            $crate::__private::require::is_list(probe.peel().peel().peel().indexed().sliced().is_list());
        }
    };
    (holds_gpu, $rule:ident, $place:expr) => {
        $crate::__private::types! {
            let probe = $crate::__private::$rule::probe(&$place);
            $crate::__private::require::holds_gpu(probe.peel().peel().peel().wrapper().has_fields());
        }
    };
    ($question:ident, $rule:ident, $place:expr) => {
        $crate::__private::types! {
            let probe = $crate::__private::$rule::probe(&$place);
            $crate::__private::require::$question(probe.peel().peel().peel().sliced().$question());
        }
    };
}

/// The [`Probe`] of an expression's type. Nothing is evaluated or borrowed.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_probe {
    ($value:expr) => {{
        #[allow(unreachable_code, clippy::all, clippy::pedantic)]
        let probe = if false {
            $crate::__private::never();
            $crate::__private::Parameter::probe(&$value)
        } else {
            $crate::__private::Parameter::inferred()
        };
        probe
    }};
}

/// One answer for the type of an expression, as a `bool`.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_ask {
    ($($question:ident).+, $value:expr) => {{
        use $crate::__private::Probing as _;
        let probe = $crate::__private::probe!($value);
        $crate::__private::is_yes(probe.peel().peel().peel()$(.$question())+)
    }};
}

/// Whether no code of the user's runs where a value is coerced or dropped.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_is_passable {
    ($value:expr) => {
        ({
            use $crate::__private::Probing as _;
            $crate::__private::ask!(sliced.has_fields, $value)
                && $crate::__private::probe!($value).drops_quietly()
        })
    };
}

/// The side of a place, as a `PhantomData`.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_side_of {
    ($rule:ident, $place:expr) => {{
        use $crate::__private::Probing as _;
        $crate::__private::$rule::probe(&$place).peel().peel().peel().side()
    }};
}

/// What one method of a [`Probe`] says of a place, which it borrows.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_inspect {
    ($question:ident, $place:expr) => {{
        use $crate::__private::Probing as _;
        #[allow(clippy::all, clippy::pedantic)]
        let place = &$place;
        $crate::__private::Parameter::probe(place).$question(place)
    }};
}

/// Whether a variable is a reference, as a `PhantomData` of `Yes` or `No`.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_refers {
    ($variable:expr) => {{
        use $crate::__private::Probing as _;
        $crate::__private::Local::probe(&$variable).refers()
    }};
}

/// Whether `Ok` or `Some`, as the user wrote it, is the standard one and not a function.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_is_variant {
    (@none $written:expr) => {
        $crate::__private::same(&::core::option::Option::<()>::None, &$written).is_none()
    };
    ($written:expr, $meant:expr) => {{
        use $crate::__private::Probing as _;
        let written = $written;
        if false {
            let _ = written(());
        }
        $crate::__private::Local::probe(&(written, $meant)).is_one_function()
    }};
}

/// Requires that a place holds no borrow, apart from being one itself if its rule allows that.
#[doc(hidden)]
#[macro_export]
macro_rules! check_no_borrow {
    ($rule:ident, $place:expr) => {{
        use $crate::__private::Probing as _;
        $crate::__private::$rule::probe(&$place).referent().referent().is_unborrowed()
    }};
}

pub use {
    __gpu_pipeline_ask as ask, __gpu_pipeline_inspect as inspect,
    __gpu_pipeline_is_passable as is_passable, __gpu_pipeline_is_variant as is_variant,
    __gpu_pipeline_probe as probe, __gpu_pipeline_refers as refers,
    __gpu_pipeline_side_of as side_of, __gpu_pipeline_types as types,
};

/// Frees a reference from its borrow, so that two elements of one list can be passed together.
///
/// # Safety
///
/// The proof shows that no other argument of the step writes the element, and `_step` ends with
/// that step.
pub unsafe fn detach<'a, T: ?Sized>(element: &T, _step: &'a ()) -> &'a T {
    // SAFETY: the caller's promise.
    unsafe { &*std::ptr::from_ref(element) }
}

/// Like [`detach`], for an element that the step writes.
///
/// # Safety
///
/// As for [`detach`], and no other argument reads the element either.
#[allow(clippy::mut_from_ref, reason = "only the lifetime comes from the shared reference")]
pub unsafe fn detach_mut<'a, T: ?Sized>(element: &mut T, _step: &'a ()) -> &'a mut T {
    // SAFETY: the caller's promise.
    unsafe { &mut *std::ptr::from_mut(element) }
}

/// Makes the code after it dead: type-checked, but neither borrow-checked nor run.
pub fn never() -> ! {
    unreachable!("only dead code calls this")
}

/// Returns the number of trips so far, and counts one more.
#[inline]
pub fn next_trip(trips: &mut usize) -> usize {
    std::mem::replace(trips, trips.wrapping_add(1))
}
