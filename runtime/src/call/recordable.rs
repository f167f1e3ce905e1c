//! `run` in a body that stays on the device.
//!
//! The host records such a body once, so it may call only a function that will stop before its
//! first effect. A pipeline says that it will by its *companion*: for a free function, a variant of
//! the type that has its name. Any error here makes the host take over.

use std::any::{TypeId, type_name_of_val};
use std::marker::PhantomData;
use std::panic::Location;

use super::Call;
use crate::base::error::{Error, Result};

/// The most calls that a recorded one may be inside. Recording takes every branch, so a recursion
/// that a flag ends would otherwise never end.
pub(super) const DEEPEST: u32 = 8;

/// The companion of a pipeline that can be recorded.
#[diagnostic::on_unimplemented(
    message = "[unsupported] this keeps the `#[graph]` from being one graph, because the host must \
               read the flag to call this function",
    label = "this is not known to be a pipeline that can be recorded",
    note = "mark a free function `#[gpu_pipeline(recordable)]`; call a method of the type itself, \
            not of a trait; or remove the `#[graph]`"
)]
pub trait Recordable {}

/// Stands in for the companion of a method that has none.
pub struct NoCompanion;

/// What a callee's name means as a type.
pub trait Declared {
    /// The path that the pipeline has if it is an item of a module, and not of a block.
    const PATH: &str;
}

/// The stand-in for a function that cannot be recorded.
impl Declared for () {
    const PATH: &str = "";
}

/// Requires the variant of such a pipeline.
pub fn require_recordable<Returns, Companion: Recordable>(
    _: fn(PhantomData<Returns>) -> Companion,
) {
}

/// Whether `function` can be recorded. `variant` is the one that was found under its name.
pub fn is_recordable_function<Returns: 'static, Companion: Declared, F>(
    _variant: fn(PhantomData<Returns>) -> Companion,
    function: &F,
) -> bool {
    returns_plain_error::<Returns>()
        // The items of all blocks of a function have one path, so there a name proves nothing.
        && Companion::PATH == std::any::type_name::<Companion>()
        && is_companion::<Companion>(type_name_of_val(function))
}

/// Whether a function that returns this can fail with no effect.
pub(crate) fn returns_plain_error<Returns: 'static>() -> bool {
    TypeId::of::<Returns>() == TypeId::of::<Result<()>>()
}

/// Whether `Companion` is that of the function with this name. A function that shadows another does
/// not shadow the other's companion, which is a type.
#[inline]
pub(crate) fn is_companion<Companion>(function: &str) -> bool {
    // Both names are constants, so an optimised build does nothing here.
    let rest = function.strip_prefix(std::any::type_name::<Companion>());
    rest.is_some_and(|rest| matches!(rest.as_bytes(), [] | [b'<', ..]))
}

/// Makes a `run` step in a test's body. If the host has taken over, `failure` gets the callee's
/// error, which may be of any type.
///
/// # Errors
///
/// If the step fails. This error only ends the body.
#[inline]
pub fn keep_failure<T, Theirs, Ours: From<Theirs>>(
    failure: &mut Option<Ours>,
    was_recorded: bool,
    result: Result<T, Theirs>,
) -> Result<T> {
    result.map_err(|error| {
        if !was_recorded {
            *failure = Some(error.into());
        }
        needs_host()
    })
}

/// Comes before a statement or a callee that is only being recorded.
///
/// # Errors
///
/// Unless that `is_inert`.
#[track_caller]
pub fn may_go_on(call: &Call<'_>, is_inert: bool) -> Result<()> {
    if is_inert {
        return Ok(());
    }
    let recorder = call.recorder.lock();
    if let Some(explainer) = &recorder.streams.lanes[call.lanes[0]].gpu.0.explainer {
        explainer.host_takes_over(Location::caller());
    }
    Err(needs_host())
}

#[cold]
pub(super) fn needs_host() -> Error {
    Error::argument("this pipeline needs the host on every trip")
}
