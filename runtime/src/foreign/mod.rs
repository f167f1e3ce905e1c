//! Calls into CUDA libraries, as steps: what [`#[gpu_foreign]`](crate::gpu_foreign) works with.

mod alarm;
pub(crate) mod call;
pub(crate) mod handle;
#[cfg(any(feature = "cublas", feature = "nccl"))]
pub(crate) mod library;

pub(crate) use alarm::Alarm;
pub use call::ForeignCall;
pub use handle::Handle;

/// The `CUstream`, or `cudaStream_t`, on which the body of a library call queues its work.
pub type RawStream = cudarc::driver::sys::CUstream;

/// What the macro's output needs.
#[doc(hidden)]
pub mod expansion {
    pub use super::call::{Function, Outcome, add_buffer, add_handle, add_value, captured, start};
    pub use super::handle::{Token, Value};
}
