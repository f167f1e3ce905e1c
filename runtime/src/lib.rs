//! CUDA streams, events and graphs, proved free of races at compile time.

#![allow(dead_code)]

mod backend;
mod element;
mod error;
mod kernel;
mod memory;
mod segment;
mod stats;
mod view;

pub use element::Element;
pub use error::{Error, Result};
pub use kernel::launch::Launch;
pub use view::{In, InOut, Out};

/// What the macros' output needs. Nothing here is stable.
#[doc(hidden)]
pub mod __private {
    pub use crate::kernel::launch::Kernel;
    pub use crate::memory::{Region, Space};
    pub use crate::view::{Buffer, FromExclusive, FromShared, side};
}
