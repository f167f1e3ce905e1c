//! What the project's tests and its CI need of the CUDA back end.

use std::sync::Arc;

use super::compile::Platform;
use super::features::Features;
use super::{function, helpers, open_with};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::kernel::launch::Kernel;
use crate::stats::Counters;

/// With no driver to match, NVRTC may be of this major version or an earlier one.
const NEWEST_CUDA: u32 = 13;

/// The first CUDA device, as if `GPU_PIPELINE_DISABLE` held `features`.
///
/// # Errors
///
/// As for [`Gpu::cuda`].
pub fn open_without(features: &str) -> Result<Gpu> {
    let counters = Arc::<Counters>::default();
    let backend = open_with(0, Features::without(features)?, Arc::clone(&counters))?;
    Ok(Gpu::from_backend(backend, counters))
}

/// The device code of each variant of a kernel, for an architecture such as 90. It needs no GPU.
///
/// # Errors
///
/// If NVRTC is missing or refuses the source.
pub fn compile_kernel(kernel: &'static Kernel, architecture: u32) -> Result<Vec<Vec<u8>>> {
    let (program, platform) =
        (kernel.program()?, Platform { architecture, driver_major: NEWEST_CUDA });
    let variants = [false].into_iter().chain(kernel.is_generated().then_some(true));
    variants
        .map(|counted| Ok(function::binary_of(kernel, &program, counted, platform)?.image))
        .collect()
}

/// The same for the back end's own kernels.
///
/// # Errors
///
/// As for [`compile_kernel`].
pub fn compile_helpers(architecture: u32) -> Result<Vec<Vec<u8>>> {
    let platform = Platform { architecture, driver_major: NEWEST_CUDA };
    helpers::MODULES
        .iter()
        .map(|[member, _]| Ok(helpers::compile(*member, platform)?.image))
        .collect()
}
