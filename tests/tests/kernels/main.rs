//! The kernel language, end to end, on the back end that `Gpu::new()` picks.
//!
//! The tests named `as_host_cpp` run a kernel's CUDA C++ without a GPU:
//! `cargo test --test kernels -- --ignored as_host_cpp`.

mod closures;
mod cooperation;
mod cubins;
mod differential;
mod faults;
mod foreign;
mod grids;
mod host_calls;
mod host_cpp;
mod language;
mod launching;
mod operators;
mod patterns;
mod twins;
mod types;
