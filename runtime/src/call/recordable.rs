//! `run` in a body that stays on the device.
//!
//! The host records such a body once, so it may call only a function that will stop before its
//! first effect. A pipeline says that it will by a variant of the type that has its name. Any
//! error here makes the host take over.

use std::any::{TypeId, type_name_of_val};
use std::marker::PhantomData;

use super::Call;
use crate::base::error::{Error, Result};

/// The most calls that a recorded one may be inside. Recording takes every branch, so a recursion
/// that a flag ends would otherwise never end.
pub(super) const DEEPEST: u32 = 8;

/// The type with the name of a pipeline that can be recorded.
#[diagnostic::on_unimplemented(
    message = "[unsupported] this keeps the `#[graph]` from being one graph, because the host must \
               read the flag to call this function",
    label = "mark it `#[gpu_pipeline(recordable)]`, or remove the `#[graph]`"
)]
pub trait Recordable {}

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

/// Comes before `run` calls `function`. `variant` is the one that was found under its name.
///
/// # Errors
///
/// If a body is being recorded, and the call could have an effect.
#[inline]
pub fn may_run<Returns: 'static, Companion: Declared, F>(
    call: &Call<'_>,
    _variant: fn(PhantomData<Returns>) -> Companion,
    function: &F,
    has_plain_arguments: bool,
) -> Result<()> {
    let is_recordable = || {
        has_plain_arguments
            && TypeId::of::<Returns>() == TypeId::of::<Result<()>>()
            // The items of all blocks of a function have one path, so there a name proves nothing.
            && Companion::PATH == std::any::type_name::<Companion>()
            && is_companion::<Companion>(type_name_of_val(function))
    };
    if call.is_in_body() && !is_recordable() { Err(needs_host()) } else { Ok(()) }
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

impl Call<'_> {
    /// Comes before a statement of a pipeline that can be recorded.
    ///
    /// # Errors
    ///
    /// If it is being recorded, unless the statement `is_inert`.
    #[inline]
    pub fn may_go_on(&self, is_inert: bool) -> Result<()> {
        if self.is_recorded && !is_inert { Err(needs_host()) } else { Ok(()) }
    }
}

#[cold]
pub(super) fn needs_host() -> Error {
    Error::argument("this pipeline needs the host on every trip")
}
