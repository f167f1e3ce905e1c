//! Tells a kernel, or a declared library call, from a user's function that only wraps one.
//!
//! Both return the same type. But a wrapper may have effects, so its call cannot be evaluated once
//! for many trips.

use std::any::type_name;

use super::Call;
use super::foreign::ForeignCall;
use super::launch::Launch;
use super::racy::{Racy, RacyBlocks};
use crate::base::error::{Error, Result};

/// The generated function that has made a launch or a library call.
#[derive(Clone, Copy, Debug)]
pub struct Origin(fn() -> &'static str);

impl Origin {
    /// The function whose body holds this closure.
    #[inline]
    pub fn of<Closure>(_: Closure) -> Self {
        Self(type_name::<Closure>)
    }

    /// Whether it is this function.
    #[inline]
    pub(super) fn is<F>(self, _: &F) -> bool {
        self.0().strip_suffix("::{{closure}}") == Some(type_name::<F>())
    }
}

/// What `s.launch` or `s.call` takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel or a library call with its arguments"
)]
pub trait Work {
    /// The function that has made it.
    fn origin(&self) -> Origin;
}

impl Work for Launch<'_> {
    #[inline]
    fn origin(&self) -> Origin {
        self.origin
    }
}

impl<const R: usize, const E: u64, const T: usize, const L: u32, const U: usize, const M: u32> Work
    for Racy<'_, R, E, T, L, U, M>
{
    fn origin(&self) -> Origin {
        self.0.origin
    }
}

impl<const S: bool, const E: u64, const L: u32, const M: u32> Work for RacyBlocks<'_, S, E, L, M> {
    fn origin(&self) -> Origin {
        self.0.origin
    }
}

impl<const CAPTURE: bool> Work for ForeignCall<'_, CAPTURE> {
    fn origin(&self) -> Origin {
        self.0.origin
    }
}

/// Gives `work`, which `function` has returned in a body that stays on the device.
///
/// # Errors
///
/// If the function is a wrapper and the body is being recorded, so that the host takes over.
#[inline]
pub fn declared<F, W: Work>(call: &Call<'_>, function: &F, work: W) -> Result<W> {
    if call.is_in_body() && !work.origin().is(function) {
        return Err(Error::argument("a function that wraps a kernel must run on every trip"));
    }
    Ok(work)
}
