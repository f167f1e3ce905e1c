//! The bounds and types of the kernel language.
//!
//! A generic kernel bounds its type parameters with these traits, and may then use what they
//! allow:
//!
//! ```
//! use gpu_pipeline::kernel::Float;
//! use gpu_pipeline::prelude::*;
//!
//! #[gpu_kernel]
//! fn halve<T: Float>(x: &mut [T]) {
//!     let i = thread::index();
//!     if i < x.len() {
//!         x[i] *= 0.5 as T;
//!     }
//! }
//! ```

pub(crate) mod admission;
pub(crate) mod builtins;
pub(crate) mod cpu;
mod cuda;
pub(crate) mod dump;
mod fault;
mod foreign;
pub(crate) mod grid;
mod lang;
pub(crate) mod launch;
pub(crate) mod link;
pub(crate) mod program;

pub use grid::Dimensions;
#[cfg(feature = "half")]
pub use half::{bf16, f16};
pub use lang::function::Helper;
pub use lang::number::{Atomic, Float, Integer, Number, Signed};
pub use lang::value::Data;

/// What the compiler's messages about a kernel mention. A program has no need to name these.
pub mod terms {
    pub use super::lang::reference::{Read, ReadWrite, Readable, Ref, Slice, Writable, Write};
    pub use super::lang::value::Value;
}

/// What `#[gpu_kernel]`, `#[gpu_fn]` and `#[gpu_struct]` expand to.
pub(crate) mod expansion {
    pub use bytemuck::{NoUninit, Pod, Zeroable};
    pub use gpu_pipeline_ir as ir;

    pub use super::cpu::Thread;
    pub use super::cpu::builtins::*;
    pub use super::fault::{Outcome, Site};
    pub use super::foreign::{DeviceCode, Foreign, OnCpu, Parameter};
    pub use super::lang::caller::*;
    pub use super::lang::float::{FloatOps, to_f32, to_f64};
    pub use super::lang::function::*;
    pub use super::lang::integer::{BitOps, IntegerOps, SignedIntegerOps, UnsignedOps, try_from};
    pub use super::lang::number::{
        Castable, NumberOps, SignedOps, cast, from, ge, gt, le, lt, printable,
    };
    pub use super::lang::operator::*;
    pub use super::lang::reference::*;
    pub use super::lang::sequence::*;
    pub use super::lang::value::*;
    pub use super::launch::{Code, Kernel, block};
    pub use super::link::Source;

    /// The macros that a kernel may use.
    pub mod standard_macros {
        pub use std::{
            assert, assert_eq, assert_ne, debug_assert, debug_assert_eq, debug_assert_ne, matches,
            panic, print, println, todo, unimplemented, unreachable,
        };
    }
}
