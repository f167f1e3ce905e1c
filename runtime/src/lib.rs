//! CUDA streams, events and graphs, proved free of races at compile time.
//!
//! Write kernels with [`gpu_kernel`], and order them in a [`gpu_pipeline`](macro@gpu_pipeline)
//! function with the methods of [`Scope`] and [`Stream`]. A program that could race does not
//! compile. [`Gpu::new`] uses CUDA where a driver is installed, and the CPU elsewhere.
//!
//! ```
//! use gpu_pipeline::prelude::*;
//!
//! #[gpu_kernel]
//! fn square(x: &mut [f32]) {
//!     let i = thread::index();
//!     if i < x.len() {
//!         x[i] = x[i] * x[i];
//!     }
//! }
//!
//! #[gpu_pipeline]
//! fn squares(gpu: &Gpu, values: &mut [f32]) -> gpu_pipeline::Result<()> {
//!     let s = gpu.stream();
//!     let mut x = gpu.alloc(values.len());
//!     s.copy(&values, &mut x);
//!     s.launch(square(&mut x), x.len());
//!     s.copy(&x, &mut values);
//!     s.sync(); // Without it: [undrained].
//!     Ok(())
//! }
//!
//! let mut values = [1.0, 2.0, 3.0];
//! squares(&Gpu::new()?, &mut values)?;
//! assert_eq!(values, [1.0, 4.0, 9.0]);
//! # Ok::<(), gpu_pipeline::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `half`, on by default | `f16` and `bf16` in kernels |
//! | `cublas`, `nccl` | checked calls of those libraries, which are loaded at run time |
//! | `nvtx` | a range for each call of a pipeline, for Nsight Systems |

// So that the macros' output compiles here too.
extern crate self as gpu_pipeline;

// The layers, from the bottom up. Each uses only those before it, which a test checks.
mod base;

mod memory;

pub mod kernel;

mod segment;

mod faults;

mod backend;

mod tracking;

mod call;

mod proof;

mod interop;

mod testing;

pub use backend::Priority;
pub use base::error::{Error, ErrorKind, Result};
pub use base::stats::Stats;
pub use call::diagram::Diagram;
pub use call::grid::{CountedGrid, IntoGrid};
pub use call::launch::Launch;
pub use call::{Event, Pitched, Scope, Stream};
/// The version of cudarc that [`Gpu::from_cudarc`] and [`Lender`] work with.
pub use cudarc;
pub use gpu_pipeline_macros::{
    gpu_enum, gpu_fn, gpu_foreign, gpu_kernel, gpu_pipeline, gpu_struct,
};
#[cfg(feature = "cublas")]
pub use interop::cublas;
pub use interop::foreign;
pub use interop::lending::Lender;
#[cfg(feature = "nccl")]
pub use interop::nccl;
pub use kernel::builtins::{atomic, block, thread, warp};
pub use kernel::grid::Grid;
pub use memory::element::Element;
pub use memory::range::{Chunk, Chunks, chunks, split};
pub use proof::assume_disjoint;
pub use tracking::buffer::{Device, Frozen, Pinned};
pub use tracking::gpu::Gpu;
pub use tracking::pending::Pending;
pub use tracking::timestamp::Timestamp;
pub use tracking::view::{AtomicInOut, In, InOut, Out};

/// The names that most programs need. It leaves out `Result`, so that it shadows nothing.
pub mod prelude {
    pub use gpu_pipeline_macros::{
        gpu_enum, gpu_fn, gpu_foreign, gpu_kernel, gpu_pipeline, gpu_struct,
    };

    pub use crate::{Device, Gpu, Grid, Pending, Pinned, Priority, assume_disjoint, chunks, split};
    pub use crate::{atomic, block, thread, warp};
}

/// The names that rustc's messages use for what the macros' output needs. Nothing here is stable.
#[cfg_attr(doc, doc(hidden))]
pub mod __shown {
    pub use crate::interop::foreign::expansion::captured as a_library_call_in_a_graph;
    pub use crate::proof::shown::*;
}

/// What the macros' output needs. Nothing here is stable.
#[doc(hidden)]
pub mod __private {
    /// The CUDA back end, for the project's tests.
    pub mod cuda {
        pub use crate::backend::cuda::testing::*;
        pub use crate::testing::{open_fusing_without, open_measuring_without, open_without};
    }

    /// What `#[gpu_kernel]`, `#[gpu_fn]` and `#[gpu_struct]` expand to.
    pub mod kernel {
        pub use crate::call::launch::{arguments, cuda_source};
        pub use crate::call::racy::{Racy, RacyBlocks, SeveralBlocks};
        pub use crate::kernel::expansion::*;
    }

    pub use crate::backend::probe::{Fault, Probe as BackendProbe};
    pub use crate::call::alike::AlikeTrips;
    pub use crate::call::diagram::diagram;
    pub use crate::call::exits::fails;
    pub use crate::call::origin::{Origin, declared};
    pub use crate::call::recordable::{
        Declared, NoCompanion, Recordable, is_recordable_function, keep_failure, may_go_on,
        require_recordable,
    };
    pub use crate::call::window::Window;
    pub use crate::call::{Call, Control, Form, Guard, Info, Marked};
    pub use crate::interop::foreign::expansion as foreign;
    pub use crate::kernel::launch::Kernel;
    pub use crate::memory::Space;
    pub use crate::proof::*;
    pub use crate::testing::cpu_with_memory;
    pub use crate::tracking::view::Region;
    pub use crate::tracking::view::{Buffer, FromExclusive, FromShared, side};
    pub use crate::{Event, Out, Scope, Stream, chunks, split};
}
