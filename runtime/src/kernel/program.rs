//! A kernel as the CUDA back end loads it.

use std::hash::{Hash, Hasher};

use gpu_pipeline_ir as ir;

use super::fault::{Cause, Fault, Site};
use super::grid::DEFAULT_BLOCKS;
use super::{cuda, dump};
use crate::base::error::{Error, ErrorKind, Result};

/// What a generated kernel is compiled to assume about its launch. The work that comes before a
/// thread's first load is much of the time of a kernel that does little.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Variant {
    /// It takes its thread count from [`Control`].
    pub counted: bool,
    /// Its grid has one dimension, and so has its block unless that is fixed.
    pub flat: bool,
    /// Its block is that of a plain thread count.
    pub default_block: bool,
    /// It is in no test's body, and so has no guard.
    pub unguarded: bool,
    /// Each buffer starts at a multiple of 16 bytes, so neighbouring elements can move in one access.
    pub aligned: bool,
    /// It waits for the launch ahead only when it must, which may be after loads from the buffers that
    /// [`Control::quiet`] names.
    pub hoists: bool,
    /// The threads of a block add to its counter together, if it has one.
    pub gathers: bool,
}

/// As one word, since each launch looks its variant up.
impl Hash for Variant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { counted, flat, default_block, unguarded, aligned, hoists, gathers } = *self;
        let flags = [counted, flat, default_block, unguarded, aligned, hoists, gathers, false];
        state.write_u64(u64::from_ne_bytes(flags.map(u8::from)));
    }
}

impl Variant {
    pub(crate) fn options(self) -> impl Iterator<Item = String> {
        let width = if self.default_block { DEFAULT_BLOCKS[0][0] } else { 0 };
        let values = [
            ("COUNTED", self.counted.into()),
            ("FLAT", self.flat.into()),
            ("WIDTH", width),
            ("UNGUARDED", self.unguarded.into()),
            ("ALIGNED", self.aligned.into()),
            ("HOISTS", self.hoists.into()),
            ("GATHERS", self.gathers.into()),
        ];
        values.into_iter().map(|(name, value)| format!("-DGPU_PIPELINE_{name}={value}"))
    }
}

/// A kernel's device code, and how to call it.
#[derive(Debug)]
pub struct Program {
    pub(crate) image: Image,
    /// The symbol or, in foreign source, a C++ name expression.
    pub(crate) entry: String,
    /// The size of each parameter, [`Control`] included. Each starts a new word.
    pub(crate) parameters: Vec<usize>,
    pub(crate) name: &'static str,
    /// Whether it was printed from the IR.
    pub(crate) is_generated: bool,
    /// Whether each thread is known to end within microseconds.
    pub(crate) is_brief: bool,
    /// If it can load before it waits, a bit for each buffer that must be quiet for that to gain.
    pub(crate) first_loads: Option<u32>,
    pub(super) sites: Vec<&'static Site>,
}

#[derive(Debug)]
pub(crate) enum Image {
    /// CUDA C++, the names and texts of its headers, and NVRTC's options but for the architecture.
    Source {
        text: String,
        headers: &'static [(&'static str, &'static str)],
        options: Vec<String>,
    },
    Ptx(&'static str),
    Cubin(&'static [u8]),
}

/// The last parameter of every generated kernel, which the back end supplies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Control {
    pub reporter: Reporter,
    /// Comes back in the upper half of a fault record's first word.
    pub kernel: u32,
    /// A bit for each buffer that no running kernel writes.
    pub quiet: u32,
    /// Zero, or the address of a `u32` that turns the launch off while it is zero.
    pub guard: u64,
    /// Zero, or the address where the first thread copies the guard's value.
    pub latch: u64,
    /// The address of the thread count, for a counted [`Variant`].
    pub count: u64,
    pub times: u64,
    pub cap: u64,
}

impl Control {
    pub(crate) const WORDS: usize = 10;

    pub(crate) fn words(self) -> [u64; Self::WORDS] {
        let Self { guard, latch, count, times, cap, .. } = self;
        let kernel = u64::from(self.quiet) << 32 | u64::from(self.kernel);
        let [cell, origin, notes, step] = self.reporter.words();
        [cell, origin, notes, step, kernel, guard, latch, count, times, cap]
    }
}

/// Says which step a launch is, and where it reports a fault. `cuda/fault.cuh` has the meanings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reporter {
    pub cell: u64,
    pub origin: u64,
    pub notes: u64,
    pub step: u64,
}

impl Reporter {
    pub(crate) fn words(self) -> [u64; 4] {
        [self.cell, self.origin, self.notes, self.step]
    }
}

/// What the first faulting thread writes: `kernel << 32 | site << 8 | cause`, and two operands.
pub(crate) type FaultRecord = [u64; 3];

impl Program {
    /// The device code of a kernel, whose [`ir::Site`]s stand for `sites`.
    pub(crate) fn of(
        name: &'static str,
        kernel: &ir::Kernel,
        sites: &[&'static Site],
    ) -> Result<Self> {
        debug_assert_eq!(kernel.validate(), Ok(()));
        let program = cuda::program(name, kernel, sites);
        dump::program(&program)?;
        Ok(program)
    }

    /// The error that a record of this kernel stands for.
    pub(crate) fn fault(&self, [head, first, second]: FaultRecord) -> Error {
        let site = self.sites.get((head as u32 >> 8) as usize);
        match site.zip(Cause::from_code(head as u8)) {
            Some((site, cause)) => Fault::new(site, cause, [first, second]).into_error(self.name),
            None => Error::new(ErrorKind::Kernel, format!("kernel `{}` faulted", self.name)),
        }
    }
}
