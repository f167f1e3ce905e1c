//! What the project's tests and its CI need of the CUDA back end.

use std::sync::Arc;

use super::compile::{self, Platform, Source};
use super::features::Features;
use super::{function, helpers, open_with};
use crate::backend::Backend;
use crate::base::error::Result;
use crate::base::stats::Counters;
use crate::kernel::dump;
use crate::kernel::program::{Program, Variant};

/// With no driver to match, NVRTC may be of this major version or an earlier one.
const NEWEST_CUDA: u32 = 13;

/// How a test's back end decides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Habit {
    /// As a user's does.
    Measures,
    /// Every segment is taken to be quick and every graph to be worth its cost. Nothing is fused.
    Replays,
    /// The same, but it fuses all that it can from the first call on.
    Fuses,
}

/// The first CUDA device, as if `GPU_PIPELINE_DISABLE` also held `features`.
pub(crate) fn backend_without(
    features: &str,
    habit: Habit,
    counters: Arc<Counters>,
) -> Result<Arc<dyn Backend>> {
    let mut features = Features::from_environment(features)?;
    features.timing = habit == Habit::Measures;
    features.bounds &= habit != Habit::Replays;
    features.waits_for_fusion = habit == Habit::Fuses;
    open_with(0, features, counters)
}

/// The device code of a kernel that `GPU_PIPELINE_DUMP` wrote, with no assumptions and with all, for
/// an architecture such as 90. It needs no GPU.
///
/// # Errors
///
/// If NVRTC is missing or refuses the source.
pub fn compile_dump(file: &str, architecture: u32) -> Result<Vec<Vec<u8>>> {
    let program = dump::read(file);
    let platform = Platform { architecture, driver_major: NEWEST_CUDA };
    let compile = |variant| Ok(function::binary_of(&program, variant, platform)?.image);
    let all = Variant {
        counted: true,
        flat: true,
        default_block: true,
        unguarded: true,
        aligned: true,
        hoists: true,
        gathers: architecture >= 70,
    };
    [Variant::default(), all].into_iter().map(compile).collect()
}

/// The device code of a kernel's IR, whose entry point is `{name}_kernel`.
///
/// # Errors
///
/// As for [`compile_dump`].
pub fn compile_ir(
    name: &'static str,
    kernel: &gpu_pipeline_ir::Kernel,
    architecture: u32,
) -> Result<Vec<u8>> {
    let platform = Platform { architecture, driver_major: NEWEST_CUDA };
    Ok(function::binary_of(&Program::of(name, kernel, &[])?, Variant::default(), platform)?.image)
}

/// The device code of a foreign kernel's source, as for [`compile_dump`].
///
/// # Errors
///
/// As for [`compile_dump`].
pub fn compile_foreign(name: &str, text: &str, architecture: u32) -> Result<Vec<u8>> {
    let headers = &compile::with_standard(&[]);
    let source = Source { name, text, headers, options: &[], expression: Some(name) };
    Ok(compile::compile(&source, Platform { architecture, driver_major: NEWEST_CUDA })?.image)
}

/// The same for the back end's own kernels.
///
/// # Errors
///
/// As for [`compile_dump`].
pub fn compile_helpers(architecture: u32) -> Result<Vec<Vec<u8>>> {
    let platform = Platform { architecture, driver_major: NEWEST_CUDA };
    helpers::MODULES
        .iter()
        .map(|members| Ok(helpers::compile(members[0], platform)?.image))
        .collect()
}
