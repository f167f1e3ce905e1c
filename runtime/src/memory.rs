//! Untyped memory, as steps see it.

use std::sync::Arc;

/// Where memory is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// On a device.
    Device,
    /// On the host, and visible to kernels at the same address.
    Pinned,
    /// Ordinary host memory.
    Pageable,
}

/// Owns the memory of a `Device` or `Pinned`, and knows the unfinished work on it.
#[derive(Debug)]
pub struct Allocation {}

/// A buffer or a sub-range of one, as a step names it.
#[derive(Clone, Debug)]
pub struct Region {
    pub(crate) extent: Extent,
    /// Absent for pageable memory.
    pub(crate) owner: Option<Arc<Allocation>>,
    /// The user's spelling, for errors and traces.
    pub(crate) name: &'static str,
}

/// A run of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    /// A device pointer, or a host pointer whose provenance is exposed.
    pub address: u64,
    pub bytes: usize,
    pub space: Space,
}
