//! The runtime, end to end. Tests use `Gpu::new()` unless they are about the CPU back end itself.

mod model;
mod unchecked;
