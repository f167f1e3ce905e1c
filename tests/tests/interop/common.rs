//! Kernels, a library and devices that the tests share.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use gpu_pipeline::cudarc::driver::{DriverError, sys};
pub use gpu_pipeline::foreign::{Handle, RawStream};
pub use gpu_pipeline::prelude::*;
pub use gpu_pipeline::{ErrorKind, Result};

/// The default back end, and the CPU's under several schedules.
pub fn gpus() -> impl Iterator<Item = Gpu> {
    std::iter::once(Gpu::new().unwrap()).chain((1..=4).map(Gpu::cpu_with_seed))
}

/// Tests take turns, because cudarc and cuBLAS wait for the whole device, which CUDA refuses while
/// any thread is capturing.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static DEVICE: Mutex<()> = Mutex::new(());
    DEVICE.lock().unwrap_or_else(PoisonError::into_inner)
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.err().expect("it should fail");
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "{:?}: {error}",
        error.kind()
    );
}

/// `y = x + k`.
#[gpu_kernel]
pub fn plus(x: &[u32], #[out] y: &mut [u32], k: u32) {
    let i = thread::index();
    if i < y.len() {
        y[i] = x[i] + k;
    }
}

/// `sum += x`.
#[gpu_kernel]
pub fn gather(x: &[u32], sum: &mut [u32]) {
    let i = thread::index();
    if i < sum.len() {
        sum[i] += x[i];
    }
}

/// Takes one from a flag.
#[gpu_kernel]
pub fn count_down(flag: &mut [u32]) {
    if thread::index() == 0 {
        flag[0] -= 1;
    }
}

/// The driver's memset, standing in for a library that must not be captured.
#[gpu_foreign(cpu = |x, value| x.fill(value))]
pub unsafe fn set_eagerly(
    stream: RawStream,
    #[out] x: &mut [u32],
    value: u32,
) -> Result<(), DriverError> {
    let mut status = sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE;
    // SAFETY: it writes one status, and then all of `x`.
    unsafe {
        sys::cuStreamIsCapturing(stream, &mut status).result()?;
        assert_eq!(status, sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE);
        sys::cuMemsetD32Async(x.addr() as u64, value, x.len(), stream).result()
    }
}
