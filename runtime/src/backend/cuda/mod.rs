//! The CUDA back end.
//!
//! A lane lowers each segment to commands (`lower`), then issues them on streams (`issue`) or, if
//! it has seen that to pay, through graphs (`graph`). Both keep their order in `queues`. A kernel's
//! fault comes back through `reporting` and `mailbox`.

mod command;
mod compile;
mod context;
mod driver;
mod early;
mod features;
mod fence;
mod foreign;
mod function;
mod fusion;
mod graph;
mod handles;
mod helpers;
mod issue;
mod lane;
mod loops;
mod lower;
mod mailbox;
pub(crate) mod outside;
mod queues;
mod quiet;
mod reporting;
mod signal;
mod staging;
mod sys;
pub mod testing;
mod transfer;

use std::sync::Arc;

#[cfg(any(feature = "cublas", feature = "nccl"))]
pub(crate) use compile::{installed_libraries, open_library};
use context::Context;
use driver::cu;
pub(crate) use driver::is_installed as driver_is_installed;
use features::Features;
use handles::host;
use lane::CudaLane;
use staging::Staging;

use super::{Backend, Lane, Limits};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::stats::Counters;
use crate::memory::{Extent, Space};

#[derive(Debug)]
struct Cuda {
    context: &'static Context,
    features: Features,
    counters: Arc<Counters>,
    staging: Arc<Staging>,
}

pub(crate) fn open(ordinal: usize, counters: Arc<Counters>) -> Result<Arc<dyn Backend>> {
    open_with(ordinal, Features::from_environment("")?, counters)
}

fn open_with(
    ordinal: usize,
    features: Features,
    counters: Arc<Counters>,
) -> Result<Arc<dyn Backend>> {
    let context = Context::of(ordinal)?;
    driver::check_alive()?;
    if features.peers {
        context.connect_to_peers();
    }
    let (features, staging) = (features.on(context), Arc::new(Staging::new(context)));
    Ok(Arc::new(Cuda { context, features, counters, staging }))
}

impl Backend for Cuda {
    fn name(&self) -> &str {
        &self.context.name
    }

    fn limits(&self) -> Limits {
        self.context.limits
    }

    fn ordinal(&self) -> Option<usize> {
        Some(self.context.ordinal)
    }

    fn allows_repeats(&self) -> bool {
        self.features.repeat
    }

    fn is_timed(&self) -> bool {
        self.features.timing
    }

    fn allocate(&self, space: Space, bytes: usize) -> Result<Extent> {
        let _bound = self.context.bind()?;
        let address = match space {
            Space::Device => handles::allocate_device(bytes.max(1)),
            _ => handles::allocate_pinned(bytes.max(1)),
        };
        // The driver calls an absurd size invalid, though it is only more than there is.
        address.map(|address| Extent { address, bytes, space }).map_err(|error| {
            match error.kind() {
                ErrorKind::Argument => Error::new(ErrorKind::OutOfMemory, error.to_string()),
                _ => error,
            }
        })
    }

    unsafe fn free(&self, extent: Extent) {
        // SAFETY: the caller's promise.
        self.context.clean_up(|| unsafe {
            match extent.space {
                Space::Device => cu!(cuMemFree_v2(extent.address)),
                _ => cu!(cuMemFreeHost(host(extent.address))),
            }
        });
    }

    unsafe fn register(&self, extent: Extent) -> Result<()> {
        if !self.context.maps_registered_memory {
            let message = "this device cannot use host memory in place; copy it with `Gpu::pin`";
            return Err(Error::new(ErrorKind::Setup, message));
        }
        let _bound = self.context.bind()?;
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemHostRegister_v2(host(extent.address), extent.bytes, flags)) }
    }

    unsafe fn unregister(&self, extent: Extent) {
        // SAFETY: the caller's promise.
        self.context.clean_up(|| unsafe { cu!(cuMemHostUnregister(host(extent.address))) });
    }

    fn open(&self) -> Result<Box<dyn Lane>> {
        Ok(Box::new(CudaLane::new(self)?))
    }
}
