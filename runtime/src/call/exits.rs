//! What a step leaves with its call, so that the expansion need not hold it.
//!
//! rustc's work on a long pipeline is mostly on destructors and on `?`. So the call owns the memory
//! that a step names until the step is recorded, and it keeps a step's error until the function
//! returns it.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::recorder::Recorder;
use super::{Call, Site};
use crate::base::error::{Error, Result};
use crate::tracking::allocation::Allocation;
use crate::tracking::view::Region;

impl Call<'_> {
    /// Makes the call the owner of a region's memory, until it has next recorded a step.
    ///
    /// # Safety
    ///
    /// The result is not used after that, and is never dropped.
    #[inline]
    pub(crate) unsafe fn keep_for_step(&self, region: Region) -> ManuallyDrop<Region> {
        let region = ManuallyDrop::new(region);
        if let Some(owner) = &region.owner {
            // SAFETY: this takes the region's count of the `Arc`, which the region never gives up.
            self.keep(unsafe { std::ptr::read(owner) });
        }
        region
    }

    /// Out of line, so that the region itself can stay in registers.
    #[inline(never)]
    fn keep(&self, owner: Arc<Allocation>) {
        self.lent.borrow_mut().push(owner);
    }

    /// Records a step that has views, and lets go of their memory.
    #[track_caller]
    #[inline]
    pub(super) fn record_step<T>(
        &self,
        action: impl FnOnce(&mut Recorder, Site) -> Result<T>,
    ) -> Result<T> {
        let result = self.record(action);
        self.release_lent();
        result
    }

    #[inline]
    pub(super) fn release_lent(&self) {
        let mut lent = self.lent.borrow_mut();
        while lent.pop().is_some() {}
    }

    /// Whether a step has failed. If so, the function returns its [`failure`](Self::failure) at once.
    #[inline]
    fn fails(&self, step: Result<()>) -> bool {
        step.map_err(|error| self.failure.replace(Some(error))).is_err()
    }

    /// What `?` would have returned for the step that has just failed.
    #[cold]
    #[track_caller]
    pub fn failure<T, E: From<Error>>(&self) -> Result<T, E> {
        Err(self.failure.take().expect("a step has just failed").into())
    }
}

/// The commonest steps. Each says whether it has failed, and leaves its error with the call.
pub mod fails {
    use crate::call::Stream;
    use crate::call::grid::IntoGrid;
    use crate::call::racy::Launchable;
    use crate::memory::element::Element;
    use crate::tracking::view::{In, Out};

    /// `s.launch(kernel(&a, &mut b, scalar), grid)` runs a kernel: see [`Stream::launch`].
    #[track_caller]
    #[inline]
    pub fn launch<'a, G: IntoGrid<'a>>(
        stream: &Stream<'_>,
        kernel: impl Launchable<'a, G>,
        grid: G,
    ) -> bool {
        stream.call.fails(stream.launch(kernel, grid))
    }

    /// `s.copy(&from, &mut to)` copies between buffers of equal length: see [`Stream::copy`].
    #[track_caller]
    #[inline]
    pub fn copy<T: Element>(stream: &Stream<'_>, from: In<'_, T>, to: Out<'_, T>) -> bool {
        stream.call.fails(stream.copy(from, to))
    }

    /// `s.fill(&mut x, value)` sets every element: see [`Stream::fill`].
    #[track_caller]
    #[inline]
    pub fn fill<T: Element>(stream: &Stream<'_>, to: Out<'_, T>, value: T) -> bool {
        stream.call.fails(stream.fill(to, value))
    }
}
