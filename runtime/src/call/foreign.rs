//! A library call with its arguments.

use std::fmt;

use smallvec::SmallVec;

use super::origin::Origin;
use crate::segment::Access;
use crate::segment::function::Function;
use crate::tracking::view::Region;

/// A library call with its arguments, for [`Stream::call`](crate::Stream::call).
///
/// A `#[gpu_foreign]` function returns it. `CAPTURE` says whether it can be part of a graph.
#[must_use = "it does nothing until it is given to `s.call(..)`"]
pub struct ForeignCall<'a, const CAPTURE: bool>(pub(crate) Arguments<'a>);

pub(crate) struct Arguments<'a> {
    pub function: &'static Function,
    pub origin: Origin,
    pub words: SmallVec<[u64; 16]>,
    /// Handles are among them.
    pub buffers: SmallVec<[(&'a Region, Access); 4]>,
    /// A handle of which the step names an empty range, which the proof orders with nothing.
    pub empty_handle: Option<&'static str>,
}

impl<const CAPTURE: bool> fmt::Debug for ForeignCall<'_, CAPTURE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ForeignCall").field(&self.0.function.name).finish()
    }
}
