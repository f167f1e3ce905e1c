//! A kernel with its arguments, and the ABI that both back ends follow.

use smallvec::SmallVec;

use crate::error::Result;
use crate::memory::Region;

/// One kernel, with its generic parameters fixed. Its address is its identity.
#[derive(Debug)]
pub struct Kernel {
    /// The user's name for it.
    pub name: &'static str,
}

impl Kernel {
    /// Whether it takes a control parameter and waits for the launch before it.
    pub(crate) fn is_generated(&self) -> bool {
        true
    }

    /// Builds its device code, which takes long enough to be worth keeping.
    pub(crate) fn program(&self) -> Result<super::program::Program> {
        Err(self.without_code())
    }

    /// Runs one launch on this thread, with its blocks in an order that `seed` picks.
    ///
    /// # Safety
    ///
    /// The words are those of a [`Launch`] of this kernel. Its buffers and the count are host
    /// memory that nothing else writes, or reads if the kernel writes it, until this returns.
    pub(crate) unsafe fn run_on_cpu(
        &self,
        _words: &[u64],
        _shape: Shape,
        _count: Option<Count>,
        _seed: u64,
    ) -> Result<()> {
        Err(self.without_code())
    }

    fn without_code(&self) -> crate::Error {
        crate::Error::new(crate::error::ErrorKind::Setup, format!("`{}` has no code", self.name))
    }
}

/// A kernel and its arguments, ready for `Stream::launch`.
#[must_use = "a kernel runs only when a stream launches it"]
#[derive(Debug)]
pub struct Launch<'a> {
    pub(crate) kernel: &'static Kernel,
    /// The parameters in order, each starting a new word. A generated kernel takes a buffer as an
    /// address and a length; a foreign one takes the address alone.
    pub(crate) words: SmallVec<[u64; 16]>,
    /// Each buffer, and whether it is written.
    pub(crate) buffers: SmallVec<[(&'a Region, bool); 6]>,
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
}

/// A thread count in device memory: `min(*address * times, cap)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub(crate) address: u64,
    pub(crate) times: u64,
    pub(crate) cap: u64,
}

/// A grid, resolved for one kernel. With a count, the back end picks the number of blocks.
#[derive(Debug)]
pub struct Resolved<'a> {
    pub(crate) shape: Shape,
    pub(crate) count: Option<(Count, &'a Region)>,
}

/// What a launch takes as its grid: a thread count, `(width, height)`, or a `Grid`.
pub trait IntoGrid<'a> {
    #[doc(hidden)]
    fn resolve(self, kernel: &Kernel) -> Result<Resolved<'a>>;
}
