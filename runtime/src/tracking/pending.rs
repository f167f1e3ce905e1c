//! A buffer that a pipeline returned while work on it was still running.

use std::fmt;
use std::future::Future;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::base::error::Result;
use crate::faults;
use crate::memory::{Extent, Space};
use crate::tracking::buffer::{Device, Pinned};
use crate::tracking::coverage::Coverage;
use crate::tracking::ticket::{Claim, Ticket, wait_for_all};
use crate::tracking::view::{Buffer, Region};
use crate::tracking::waker::Sleeper;

/// A buffer whose memory stays where it is when the buffer is moved or forgotten.
#[diagnostic::on_unimplemented(
    message = "[escape] `{Self}` cannot be returned while it is busy",
    note = "`pending` takes a `Pinned`, `Device`, `Vec` or boxed slice by value"
)]
pub trait Owned: sealed::Sealed {}

mod sealed {
    pub trait Sealed {
        /// All of its memory.
        fn memory(&self) -> crate::tracking::view::Region;
    }
}

macro_rules! owned {
    ($($buffer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: crate::Element> Owned for $buffer {}
        impl<T: crate::Element> sealed::Sealed for $buffer {
            fn memory(&self) -> Region {
                self.region("")
            }
        }
    )*};
}

owned!(Device<T>, Pinned<T>, Vec<T>, Box<[T]>);

/// A buffer with work in flight, from [`Stream::pending`](crate::Stream::pending).
///
/// [`wait`](Self::wait) for it, or `.await` it under any executor. It is safe to drop or forget;
/// dropping blocks only if the buffer is a `Vec` or a boxed slice.
#[must_use = "the buffer comes back from `wait` or `.await`"]
pub struct Pending<B> {
    /// Absent once it has been handed over.
    buffer: Option<B>,
    tickets: Vec<Arc<Ticket>>,
    coverage: Coverage,
    extent: Extent,
    site: &'static Location<'static>,
    /// The task that awaits it.
    sleeper: Option<Arc<Sleeper>>,
}

impl<B> Pending<B> {
    pub(crate) fn new(
        buffer: B,
        tickets: Vec<Arc<Ticket>>,
        coverage: Coverage,
        site: &'static Location<'_>,
    ) -> Self
    where
        B: Owned,
    {
        let Region { extent, owner, .. } = buffer.memory();
        // A step that named a slice of pinned memory has left no claim on it.
        if let Some(owner) = owner
            && extent.space == Space::Pinned
        {
            let mut state = owner.state();
            for ticket in tickets.iter().cloned() {
                owner.add_claim(&mut state, Claim { ticket, writes: true, tick: u64::MAX });
            }
        }
        Self { buffer: Some(buffer), tickets, coverage, extent, site, sleeper: None }
    }

    /// Blocks until the work has finished, and gives the buffer.
    ///
    /// # Errors
    ///
    /// If a launch before [`pending`](crate::Stream::pending) on its stream failed, or the buffer
    /// holds what was computed from a failed launch.
    pub fn wait(mut self) -> Result<B> {
        self.hand_over()
    }

    /// Whether [`wait`](Self::wait) would return at once.
    #[must_use]
    pub fn is_ready(&self) -> bool {
        self.tickets.iter().all(|ticket| ticket.poll())
    }

    /// The work that it waits for.
    pub(crate) fn tickets(&self) -> &[Arc<Ticket>] {
        &self.tickets
    }

    fn hand_over(&mut self) -> Result<B> {
        let outcome = wait_for_all(&self.tickets).and_then(|()| self.check());
        let buffer = self.buffer.take().expect("a `Pending` was polled after it had finished");
        outcome.map(|()| buffer).map_err(|error| error.at(self.site))
    }

    fn check(&self) -> Result<()> {
        self.coverage.check()?;
        // A `Device` answers for its own contents when it is read.
        match self.extent.space {
            Space::Device => Ok(()),
            _ => faults::check_memory(self.extent, Some(&self.coverage.call)),
        }
    }

    fn wake_when_ready(&mut self, waker: &Waker) {
        if let Some(sleeper) = &self.sleeper {
            return sleeper.set_waker(waker);
        }
        self.sleeper = Sleeper::new(self.tickets.clone(), waker);
        if self.sleeper.is_none() {
            // With no thread to spare, the executor polls again.
            waker.wake_by_ref();
        }
    }
}

impl<T> Pending<Device<T>> {
    /// Gives the buffer at once. Like any busy `Device`, it makes its next use wait on the device,
    /// and gives the error of a failed launch when it is read.
    ///
    /// # Panics
    ///
    /// If it has been awaited to its end.
    #[must_use]
    pub fn into_device(mut self) -> Device<T> {
        self.buffer.take().expect("a `Pending` was used after it had finished")
    }
}

impl<B> Unpin for Pending<B> {}

impl<B> Future for Pending<B> {
    type Output = Result<B>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<B>> {
        if !self.is_ready() {
            self.wake_when_ready(context.waker());
        }
        // Asking again catches work that finished while the waker was being replaced.
        if self.is_ready() { Poll::Ready(self.hand_over()) } else { Poll::Pending }
    }
}

impl<B> Drop for Pending<B> {
    fn drop(&mut self) {
        // Other memory waits for its own claims.
        if self.extent.space == Space::Pageable {
            for ticket in &self.tickets {
                ticket.settle();
            }
        }
    }
}

impl<B> fmt::Debug for Pending<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("is_ready", &self.is_ready()).finish_non_exhaustive()
    }
}
