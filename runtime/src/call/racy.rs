//! The compile errors for a kernel that races in the blocks that a plain number of threads gets, or
//! between any two blocks.
//!
//! Such a kernel is correct on a grid such as `Grid::new(1, 1)`, so only its launch can be refused.

use super::grid::{IntoGrid, Resolved};
use super::launch::Launch;
use crate::base::error::Result;
use crate::kernel::grid::Rank;
use crate::kernel::launch::Kernel;

/// A kernel with its arguments that can be launched on a grid of type `G`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel with its arguments",
    label = "this must call a function that is marked `#[gpu_kernel]`"
)]
pub trait Launchable<'a, G> {
    #[doc(hidden)]
    fn launch(&mut self) -> &mut Launch<'a>;
}

impl<'a, G> Launchable<'a, G> for Launch<'a> {
    #[inline(always)]
    fn launch(&mut self) -> &mut Self {
        self
    }
}

/// What a kernel returns if two of its threads race when its grid is `RANK` numbers of threads.
#[must_use = "a kernel runs only when a stream launches it"]
#[derive(Debug)]
pub struct Racy<
    'a,
    const RANK: usize,
    const ELEMENT: u64,
    const THREAD: usize,
    const LINE: u32,
    const OTHER_THREAD: usize,
    const OTHER_LINE: u32,
>(pub Launch<'a>);

impl<
    'a,
    G: IntoGrid<'a, Rank: Avoids<RANK, ELEMENT, THREAD, LINE, OTHER_THREAD, OTHER_LINE>>,
    const RANK: usize,
    const ELEMENT: u64,
    const THREAD: usize,
    const LINE: u32,
    const OTHER_THREAD: usize,
    const OTHER_LINE: u32,
> Launchable<'a, G> for Racy<'a, RANK, ELEMENT, THREAD, LINE, OTHER_THREAD, OTHER_LINE>
{
    fn launch(&mut self) -> &mut Launch<'a> {
        &mut self.0
    }
}

/// The rank of a grid that does not have this race.
#[diagnostic::on_unimplemented(
    message = "[thread-race] in this kernel, thread {THREAD} touches element {ELEMENT} at line {LINE}, and thread {OTHER_THREAD} at line {OTHER_LINE}, in no fixed order, and one of them writes it",
    label = "a number of threads is rounded up to blocks of 256",
    note = "to accumulate in one element, use `atomic::add` or its kin; to order two accesses, put `block::sync()` between them; to run one thread, launch `Grid::new(1, 1)`"
)]
pub trait Avoids<
    const RANK: usize,
    const ELEMENT: u64,
    const THREAD: usize,
    const LINE: u32,
    const OTHER_THREAD: usize,
    const OTHER_LINE: u32,
>
{
}

macro_rules! avoid {
    ($($own:literal: $($other:literal)*;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl<const E: u64, const T: usize, const L: u32, const U: usize, const M: u32>
            Avoids<$other, E, T, L, U, M> for Rank<$own> {}
    )*)*};
}

// A kernel has rank 4 if rustc finds that the macro guessed a constant wrongly.
avoid! {
    0: 1 2 3 4;
    1: 2 3 4;
    2: 1 3 4;
    3: 1 2 4;
    5: 1 2 3 4;
}

/// A grid that a pipeline spells with several blocks. `IS_SURE` unless the macro misread a constant.
#[derive(Debug)]
pub struct SeveralBlocks<G, const IS_SURE: bool>(pub G);

/// The rank of a grid that is sure to have several blocks.
type Several = Rank<5>;

#[diagnostic::do_not_recommend]
impl<'a, G: IntoGrid<'a>> IntoGrid<'a> for SeveralBlocks<G, true> {
    type Rank = Several;
    #[inline]
    fn resolve(self, kernel: &Kernel) -> Result<Resolved<'a>> {
        self.0.resolve(kernel)
    }
}

#[diagnostic::do_not_recommend]
impl<'a, G: IntoGrid<'a>> IntoGrid<'a> for SeveralBlocks<G, false> {
    type Rank = G::Rank;
    #[inline]
    fn resolve(self, kernel: &Kernel) -> Result<Resolved<'a>> {
        self.0.resolve(kernel)
    }
}

/// What a kernel returns if its first two blocks race. `IS_SURE` unless the macro misread a constant.
#[must_use = "a kernel runs only when a stream launches it"]
#[derive(Debug)]
pub struct RacyBlocks<
    'a,
    const IS_SURE: bool,
    const ELEMENT: u64,
    const LINE: u32,
    const OTHER_LINE: u32,
>(pub Launch<'a>);

impl<'a, G, const IS_SURE: bool, const ELEMENT: u64, const LINE: u32, const OTHER_LINE: u32>
    Launchable<'a, G> for RacyBlocks<'a, IS_SURE, ELEMENT, LINE, OTHER_LINE>
where
    G: IntoGrid<'a, Rank: MayBeOneBlock<IS_SURE, ELEMENT, LINE, OTHER_LINE>>,
{
    fn launch(&mut self) -> &mut Launch<'a> {
        &mut self.0
    }
}

/// The rank of a grid that need not have this race.
#[diagnostic::on_unimplemented(
    message = "[thread-race] in this kernel, one block touches element {ELEMENT} at line {LINE}, and another at line {OTHER_LINE}, in no fixed order, and one of them writes it",
    label = "this launches it on several blocks",
    note = "no barrier orders two blocks: write to another buffer, use `atomic::add` or its kin, or split the work into two launches"
)]
pub trait MayBeOneBlock<
    const IS_SURE: bool,
    const ELEMENT: u64,
    const LINE: u32,
    const OTHER_LINE: u32,
>
{
}

macro_rules! may_be_one_block {
    ($($rank:literal)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<const S: bool, const E: u64, const L: u32, const M: u32> MayBeOneBlock<S, E, L, M>
            for Rank<$rank> {}
    )*};
}

may_be_one_block!(0 1 2 3);

#[diagnostic::do_not_recommend]
impl<const E: u64, const L: u32, const M: u32> MayBeOneBlock<false, E, L, M> for Several {}
