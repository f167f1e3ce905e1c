//! A kernel, and the dimensions of a launch.

use std::ops::Range;

use super::cpu::{Job, Tracking};
use super::dump;
use super::fault::Outcome;
use super::foreign::Foreign;
use super::grid::DEFAULT_BLOCKS;
use super::lang::function::{Request, Want};
use super::link::Linked;
use super::program::{Program, Variant};
use crate::base::error::{Error, ErrorKind, Result};

/// A body in the kernel language. It describes itself or runs, as the request says.
pub type Body = fn(Request<'_>) -> Outcome<()>;

/// One kernel, with its generic parameters fixed. Kernels at one address are the same kernel, but
/// rustc may put one kernel at several.
#[derive(Debug)]
pub struct Kernel {
    /// The user's name for it.
    pub name: &'static str,
    /// The block size that it demands.
    pub block: Option<[u32; 3]>,
    /// Whether a launch that is not proved free of races is an error.
    pub proved: bool,
    /// What runs.
    pub code: Code,
}

/// Where a kernel's code comes from.
#[derive(Debug)]
pub enum Code {
    /// Both back ends run the Rust body.
    Generated(Body),
    /// The user supplies CUDA code.
    Foreign(Foreign),
}

impl Kernel {
    /// Whether it takes a control parameter and waits for the launch before it.
    pub(crate) fn is_generated(&self) -> bool {
        matches!(self.code, Code::Generated(_))
    }

    /// A foreign kernel has only one, so that its module's variables exist once.
    #[inline]
    pub(crate) fn variant(&self, shape: Shape, counted: bool, unguarded: bool) -> Variant {
        if !self.is_generated() {
            return Variant::default();
        }
        let is_flat = |sizes: [u32; 3]| sizes[1..] == [1, 1];
        let flat = is_flat(shape.blocks) && (self.block.is_some() || is_flat(shape.threads));
        let default_block = shape.threads == DEFAULT_BLOCKS[0];
        Variant { counted, flat, default_block, unguarded, ..Variant::default() }
    }

    /// The part of a launch's words that the device code takes.
    pub(crate) fn device_words<'w>(&self, words: &'w [u64]) -> &'w [u64] {
        match &self.code {
            Code::Generated(_) => words,
            Code::Foreign(foreign) => &words[..foreign.words()],
        }
    }

    /// Builds its device code, which takes long enough to be worth keeping.
    pub(crate) fn program(&'static self) -> Result<Program> {
        match &self.code {
            Code::Generated(_) => {
                let Linked { ir, sites, .. } = self.linked()?;
                Program::of(self.name, ir, sites)
            }
            Code::Foreign(foreign) => Ok(foreign.program(self.name)),
        }
    }

    /// Runs one launch on this thread, with its blocks in an order that `seed` picks. Gives the
    /// addresses in its outputs that are known to be unwritten still.
    ///
    /// # Safety
    ///
    /// The words are those of a launch of this kernel. Its buffers and the count are host
    /// memory that nothing else writes, or reads if the kernel writes it, until this returns.
    pub(crate) unsafe fn run_on_cpu(
        &'static self,
        words: &[u64],
        shape: Shape,
        count: Option<Count>,
        seed: u64,
    ) -> Result<Vec<Range<usize>>> {
        dump::kernel(self)?;
        let (body, words) = match &self.code {
            Code::Generated(body) => (*body, words),
            Code::Foreign(foreign) => match foreign.twin(self.name)? {
                Some(twin) => (twin, &words[foreign.words()..]),
                None => return Ok(Vec::new()),
            },
        };
        let &Linked { is_collective: collective, has_fences, .. } = self.linked()?;
        let threads = count.map(|count| {
            // SAFETY: the caller vouches for the count's memory.
            let exact = unsafe { count.read() };
            let whole = exact.checked_next_multiple_of(shape.block_size()).unwrap_or(exact);
            if collective { whole } else { exact }
        });
        let is_proved = self.is_proved(words, shape, count)?;
        let tracking = (!is_proved).then(|| Tracking::new(shape.block_size(), has_fences));
        // SAFETY: the caller vouches for the words.
        let job = unsafe { Job::new(words, shape, threads, collective, seed, tracking.as_ref()) };
        let outcome = body(Request(Want::Run(&job)));
        // What the tracker has found came first, and may be what caused a fault.
        if let Some(error) = tracking.as_ref().and_then(|tracking| tracking.error(self.name)) {
            return Err(error);
        }
        outcome.map_err(|fault| fault.into_error(self.name))?;
        Ok(tracking.map_or(Vec::new(), |tracking| tracking.left_unwritten()))
    }

    pub(crate) fn refuse(&self, reason: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Argument, format!("cannot launch `{}`: {reason}", self.name))
    }
}

/// The `block` of a kernel's attribute, if a GPU can run it.
pub const fn block([x, y, z]: [usize; 3]) -> Option<[u32; 3]> {
    let size = x.saturating_mul(y).saturating_mul(z);
    if size >= 1 && size <= 1024 && z <= 64 { Some([x as u32, y as u32, z as u32]) } else { None }
}

/// A launch's dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(crate) blocks: [u32; 3],
    pub(crate) threads: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Shape {
    /// Whether no thread would run.
    pub(crate) fn is_empty(&self) -> bool {
        self.blocks.contains(&0)
    }

    pub(crate) fn block_count(&self) -> u64 {
        self.blocks.iter().map(|&n| u64::from(n)).product()
    }

    pub(crate) fn thread_count(&self) -> u64 {
        self.block_count().saturating_mul(self.block_size() as u64)
    }

    pub(crate) fn block_size(&self) -> usize {
        self.threads.iter().map(|&n| n as usize).product()
    }
}

/// A thread count in device memory: `min(*address * times, cap)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub(crate) address: u64,
    pub(crate) times: u64,
    pub(crate) cap: u64,
}

impl Count {
    /// The most threads that it can give.
    pub(super) fn most(self) -> u64 {
        u64::from(u32::MAX).saturating_mul(self.times).min(self.cap)
    }

    /// # Safety
    ///
    /// The address is that of a `u32` in host memory that nothing is writing.
    unsafe fn read(self) -> usize {
        // SAFETY: as the caller promises.
        let count = unsafe { *std::ptr::with_exposed_provenance::<u32>(self.address as usize) };
        u64::from(count).saturating_mul(self.times).min(self.cap) as usize
    }
}
