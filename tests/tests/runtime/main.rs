//! The runtime, end to end. Tests use `Gpu::new()` unless they are about the CPU back end itself.

mod buffers;
mod composition;
mod edge;
mod environment;
mod errors;
mod fault_model;
mod faults;
mod injection;
mod joining;
mod layers;
mod memory;
mod model;
mod pending;
mod repeats;
mod soak;
mod steps;
mod support;
mod unchecked;
