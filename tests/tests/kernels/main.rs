//! The kernel language, end to end. Every test runs on the back end that `Gpu::new()` picks.

#![deny(unsafe_code)]

mod language;
mod launching;
