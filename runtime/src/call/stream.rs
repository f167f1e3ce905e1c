//! Streams and events, as a pipeline's body sees them.

use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use super::recorder::{Gap, NextStep, Point, Recorder, Test};
use super::run::{self, Invitation, Manner};
use super::tasks::Touch;
use super::{Call, Marked, Site};
use crate::base::error::{Error, ErrorKind, Result};
use crate::call::foreign::ForeignCall;
use crate::call::grid::IntoGrid;
use crate::call::racy::Launchable;
use crate::memory::element::Element;
use crate::segment::{Access, Rows, StreamIndex};
use crate::tracking::buffer::Pinned;
use crate::tracking::pending::{Owned, Pending};
use crate::tracking::ticket::Ticket;
use crate::tracking::timestamp::Timestamp;
use crate::tracking::view::{Buffer, In, InOut, Out, Region};

/// A queue of steps that run in order, made by `gpu.stream()` inside a pipeline.
///
/// Steps return at once, and dropping a stream does not wait for them. The macro supplies each
/// `?`: the first failure returns from the pipeline.
pub struct Stream<'c> {
    pub(super) call: &'c Call<'c>,
    pub(super) index: StreamIndex,
}

/// A point in a stream's work, made by [`Stream::record`].
#[derive(Clone, Copy)]
pub struct Event<'c> {
    pub(super) call: &'c Call<'c>,
    pub(super) point: Point,
}

/// The rectangle that [`Stream::copy_2d`] copies, in elements.
///
/// It starts at the first element of each side, so slice a buffer to move its corner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pitched {
    /// The length of a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// The distance from the start of one row of the source to the next.
    pub from_pitch: usize,
    /// The distance from the start of one row of the destination to the next.
    pub to_pitch: usize,
}

impl<'c> Stream<'c> {
    /// `s.copy(&from, &mut to)`: copies between buffers of equal length, in any direction.
    #[track_caller]
    pub fn copy<T: Element>(&self, from: In<'_, T>, to: Out<'_, T>) -> Result<()> {
        self.call.record_step(|recorder, site| {
            if from.len() != to.len() {
                return Err(unequal_lengths(&from, &to));
            }
            self.add(recorder, site, [(from.region, false), (to.region, true)], |step| {
                step.copy(from.region, (to.region, Access::Overwrite), None)
            })
        })
    }

    /// `s.copy_2d(&from, &mut to, layout)`: copies a rectangle, and leaves the rest of `to` alone.
    #[track_caller]
    pub fn copy_2d<T: Element>(
        &self,
        from: In<'_, T>,
        to: InOut<'_, T>,
        layout: Pitched,
    ) -> Result<()> {
        self.call.record_step(|recorder, site| {
            let size = size_of::<T>();
            if layout.width == 0 || layout.height == 0 || size == 0 {
                return self.add(recorder, site, [(from.region, false)], |it| it.skip(from.region));
            }
            let (from, from_pitch) = layout.span(from.region, layout.from_pitch, size)?;
            let (to, to_pitch) = layout.span(to.region, layout.to_pitch, size)?;
            let (width, height) = (layout.width * size, layout.height);
            let has_gaps = from_pitch != width || to_pitch != width;
            let rows = has_gaps.then_some(Rows { width, height, from_pitch, to_pitch });
            let access = if has_gaps { Access::Update } else { Access::Overwrite };
            self.add(recorder, site, [(&from, false), (&to, true)], |step| {
                step.copy(&from, (&to, access), rows)
            })
        })
    }

    /// `s.fill(&mut x, value)`: sets every element.
    #[track_caller]
    pub fn fill<T: Element>(&self, to: Out<'_, T>, value: T) -> Result<()> {
        let pattern = bytemuck::bytes_of(&value);
        self.call.record_step(|recorder, site| {
            self.add(recorder, site, [(to.region, true)], |step| step.fill(to.region, pattern))
        })
    }

    /// `s.launch(kernel(&a, &mut b, scalar), grid)`: runs a kernel.
    ///
    /// The grid is a thread count or `(width, height)`, rounded up to whole blocks, or a `Grid`.
    #[track_caller]
    #[inline]
    pub fn launch<'a, G: IntoGrid<'a>>(
        &self,
        mut kernel: impl Launchable<'a, G>,
        grid: G,
    ) -> Result<()> {
        let launch = kernel.launch();
        let grid = grid.resolve(launch.kernel);
        self.call.record_step(|recorder, site| {
            let grid = grid?;
            if self.call.tasks.borrow().is_none() {
                return recorder.next_step(self.index, site).launch(launch, &grid);
            }
            let buffers = launch.buffers.clone().into_iter();
            let touches = buffers.map(|(region, access)| (region, access.writes()));
            let count = grid.count.map(|(_, region)| (region, false));
            self.add(recorder, site, touches.chain(count), |step| step.launch(launch, &grid))
        })
    }

    /// `s.call(gemm(&mut blas, &a, &mut c))`: a library call that is declared with
    /// [`#[gpu_foreign]`](crate::gpu_foreign).
    #[track_caller]
    pub fn call<const CAPTURE: bool>(&self, call: ForeignCall<'_, CAPTURE>) -> Result<()> {
        let touches = call.0.buffers.iter().map(|&(region, access)| (region, access.writes()));
        self.call
            .record_step(|recorder, site| self.add(recorder, site, touches, |it| it.call(&call.0)))
    }

    /// Adds a step that uses these regions: to this stream, or as a task to any.
    #[inline]
    fn add<'r>(
        &self,
        recorder: &mut Recorder,
        site: Site,
        touches: impl IntoIterator<Item = Touch<'r>>,
        step: impl FnOnce(&mut NextStep<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut tasks = self.call.tasks.borrow_mut();
        let Some(tasks) = tasks.as_mut().filter(|_| !recorder.streams.is_in_body()) else {
            return step(&mut recorder.next_step(self.index, site));
        };
        let touches: SmallVec<[Touch<'_>; 8]> = touches.into_iter().collect();
        let placed = tasks.place(&mut recorder.streams, &touches, site)?;
        step(&mut recorder.next_step(placed.stream, site))?;
        tasks.note(&placed, recorder.streams.record(placed.stream, site), &touches);
        Ok(())
    }

    /// An event that stands for this stream's steps so far.
    #[track_caller]
    #[must_use = "an event orders nothing until something waits for it"]
    pub fn record(&self) -> Event<'c> {
        let point = self.call.recorder.lock().streams.record(self.index, Location::caller());
        Event { call: self.call, point }
    }

    /// Makes this stream's later steps come after the event. The host does not wait.
    ///
    /// In a pipeline it also takes a [`Pending`], or a reference to one.
    #[track_caller]
    pub fn wait(&self, event: Event<'c>) -> Result<()> {
        self.call.record(|recorder, site| {
            recorder.streams.work += 1;
            recorder.streams.wait(self.index, event.point, site)
        })
    }

    /// What a pipeline's `s.wait(e)` calls. If the wait fails, the host waits for everything instead,
    /// and the call's next submission gives the error. A `?` on each wait would be a third of
    /// rustc's work on a long pipeline.
    #[track_caller]
    pub(crate) fn wait_or_drain(&self, event: Event<'c>) {
        if let Err(error) = self.wait(event) {
            let mut recorder = self.call.recorder.lock();
            recorder.streams.lanes.outcome().note_refusal(&error);
            recorder.abandon();
        }
    }

    /// What a pipeline's `s.wait(&pending)` calls.
    #[track_caller]
    pub(crate) fn wait_for_tickets(&self, tickets: &[Arc<Ticket>]) -> Result<()> {
        self.call.record(|recorder, site| recorder.next_step(self.index, site).wait_for(tickets))
    }

    /// Blocks the host until this stream's steps so far have finished.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.call.record_in_order(|recorder, _| recorder.sync(&[self.index]))
    }

    /// `while s.test(&flag)` or `if s.test(&flag)`: whether `flag[0]` is not zero after this
    /// stream's steps so far. Where the body is only steps, the device decides.
    #[track_caller]
    pub fn test(&self, flag: In<'_, u32>) -> Result<bool> {
        let answer = self.call.record_in_order(|recorder, site| {
            let flag = first_word(&flag)?;
            let mut value = Pinned::<u32>::zeros(&recorder.streams.lane(self.index).gpu, 1)?;
            let to = value.region_mut("the test's result");
            recorder.next_step(self.index, site).copy(&flag, (&to, Access::Overwrite), None)?;
            recorder.sync(&[self.index])?;
            Ok(value[0] != 0)
        });
        self.call.release_lent();
        answer
    }

    /// Starts the body of a loop that the device controls.
    #[doc(hidden)]
    #[track_caller]
    pub fn begin_while(&self, flag: In<'_, u32>) -> Result<()> {
        self.begin_test(Test::While, &flag)
    }

    /// Starts a branch that the device controls.
    #[doc(hidden)]
    #[track_caller]
    pub fn begin_if(&self, flag: In<'_, u32>) -> Result<()> {
        self.begin_test(Test::If, &flag)
    }

    /// Starts the other branch.
    #[doc(hidden)]
    #[track_caller]
    pub fn begin_else(&self) -> Result<()> {
        self.call.recorder.lock().streams.begin_else(Location::caller());
        Ok(())
    }

    /// Ends the innermost loop or branch that the device controls.
    #[doc(hidden)]
    #[track_caller]
    pub fn end_test(&self) -> Result<()> {
        self.call.record(|recorder, site| recorder.next_step(self.index, site).end_test())
    }

    #[track_caller]
    fn begin_test(&self, test: Test, flag: &In<'_, u32>) -> Result<()> {
        self.call.record_in_order(|recorder, site| {
            recorder.next_step(self.index, site).begin_test(test, &first_word(flag)?)
        })
    }

    /// `s.run(other(gpu, &a, &mut b))`: another pipeline as one step of this stream.
    ///
    /// Its work starts after this stream's steps so far, and this stream goes on after all of it.
    #[track_caller]
    pub fn run<T, E: From<Error>>(
        &self,
        callee: &'static str,
        marks: &[Marked],
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let (depth, invitation) = self.call.record_in_order(|recorder, site| {
            recorder.defer(Gap::InRun, site)?;
            Ok((recorder.begin_run(), self.call.invitation(Manner::Run(self.index), site)))
        })?;
        let _outer = Reinstate(invitation.issue());
        let result = body();
        self.call.recorder.lock().end_run(depth, marks, Location::caller());
        if run::note_broken_promise(false) && result.is_ok() {
            let message = format!(
                "`{callee}` returned `Ok` from within a macro, where its `#[out]` parameters may be \
                 unwritten; write that `return` in the function itself"
            );
            return Err(Error::argument(message).at(std::panic::Location::caller()).into());
        }
        result
    }

    /// `s.pending(buffer)`: lets a buffer go while steps on it are still running.
    #[track_caller]
    pub fn pending<B: Owned>(&self, buffer: B) -> Result<Pending<B>> {
        self.call.record(|recorder, site| match recorder.tickets_for_pending(self.index) {
            Ok(tickets) => Ok(Pending::new(buffer, tickets, recorder.coverage(self.index), site)),
            Err(error) => {
                // The buffer is about to be dropped.
                recorder.abandon();
                Err(error)
            }
        })
    }

    /// Notes when the device reaches this point of the stream: see [`Timestamp::since`].
    #[track_caller]
    pub fn timestamp(&self) -> Result<Timestamp> {
        self.call.record(|recorder, site| recorder.timestamp(self.index, site))
    }
}

/// Ends a `run` step's invitation, and puts back the one that it replaced.
struct Reinstate(Option<Invitation>);

impl Drop for Reinstate {
    fn drop(&mut self) {
        run::replace_invitation(self.0.take());
    }
}

impl Event<'_> {
    /// Blocks the host until the steps that the event stands for have finished.
    #[track_caller]
    pub fn sync(self) -> Result<()> {
        self.call.record(|recorder, _| recorder.host_wait(|streams| streams.sync_point(self.point)))
    }

    /// Whether the steps that the event stands for have finished. It does not block, and where it
    /// says yes the host comes after them, as it would after [`sync`](Self::sync).
    #[track_caller]
    pub fn is_ready(self) -> Result<bool> {
        self.call.record(|recorder, _| recorder.host_wait(|streams| streams.poll(self.point)))
    }
}

impl Pitched {
    /// The part of a side from its first row to its last, and its pitch in bytes.
    fn span(self, side: &Region, pitch: usize, size: usize) -> Result<(Region, usize)> {
        let Self { width, height, .. } = self;
        let (name, len) = (side.name, side.extent.bytes / size);
        let pitch = if height == 1 { width } else { pitch };
        let needed = (height - 1).checked_mul(pitch).and_then(|start| start.checked_add(width));
        let problem = match needed {
            _ if pitch < width => format!(
                "rows of {width} elements overlap in `{name}`, whose pitch is {pitch}; make the \
                 pitch at least the width"
            ),
            Some(needed) if needed <= len => {
                let extent = side.extent.prefix(needed * size);
                return Ok((Region { extent, ..side.clone() }, pitch * size));
            }
            _ => format!(
                "{height} rows of {width} elements, {pitch} apart, do not fit in `{name}`, which \
                 has {len}; copy a smaller rectangle"
            ),
        };
        Err(Error::new(ErrorKind::Argument, problem))
    }
}

#[cold]
fn unequal_lengths<T>(from: &In<'_, T>, to: &Out<'_, T>) -> Error {
    let message = format!(
        "cannot copy `{}` ({} elements) to `{}` ({} elements): the lengths must be equal; take a \
         sub-range of the longer one",
        from.region.name,
        from.len(),
        to.region.name,
        to.len(),
    );
    Error::new(ErrorKind::Argument, message)
}

fn first_word(flag: &In<'_, u32>) -> Result<Region> {
    if flag.is_empty() {
        let name = flag.region.name;
        let message = format!("cannot test `{name}`, which is empty; give it one element");
        return Err(Error::new(ErrorKind::Argument, message));
    }
    Ok(Region { extent: flag.region.extent.prefix(size_of::<u32>()), ..flag.region.clone() })
}
