//! An independent judge of `#[gpu_pipeline]`.
//!
//! [`family`] writes pipelines as Rust source. [`Program`] runs such source along every path, with
//! concrete numbers, and finds races by reachability in a graph of the steps; it shares nothing
//! with the macro. [`Tally`] compares the two. [`Macro`] makes the fuzzers' input.

#![forbid(unsafe_code)]

mod checker;
mod compare;
mod generate;
mod machine;
mod mangle;
mod paths;
mod read;
mod syntax;
pub mod vocabulary;

pub use checker::Report;
pub use compare::{Lapse, Tally};
pub use generate::{Specimen, family, without_streams};
pub use machine::Fault;
pub use mangle::{Invocation, Macro};
pub use paths::{Arguments, Bounds, Verdict};
pub use syntax::Program;
