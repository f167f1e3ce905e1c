//! A `Gpu`, its buffers, and what is known from call to call about the work on them.

pub(crate) mod allocation;
pub(crate) mod buffer;
pub(crate) mod capture;
pub(crate) mod coverage;
pub(crate) mod explain;
mod familiar;
pub(crate) mod gpu;
pub(crate) mod lanes;
pub(crate) mod lease;
pub(crate) mod pending;
pub(crate) mod pool;
pub(crate) mod publisher;
pub(crate) mod ticket;
pub(crate) mod timestamp;
pub(crate) mod trace;
pub(crate) mod view;
mod waker;
