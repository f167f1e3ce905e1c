//! Takes the host through the body of an `if s.test(..)` or a `while s.test(..)`.
//!
//! The expansion gives the body as a closure, and each call of that is a *pass*. Usually one pass
//! records the body, and the device decides how often it runs. But recording evaluates the body's
//! ranges and scalars, which may fail though the body would never have run. Then the recording is
//! forgotten, the host reads the flag, and there is a pass for each trip, as in plain Rust.
//!
//! A loop that swaps buffers is recorded as two trips, after which each name has its first buffer
//! again. If the loop ends between the two, the device exchanges the buffers' contents instead:
//!
//! ```text
//! while flag { trip; if flag { trip } else { exchange } }
//! ```

use std::panic::{AssertUnwindSafe, Location, catch_unwind};

use super::recordable::may_go_on;
use super::{Site, Stream};
use crate::base::error::Result;
use crate::memory::Space;
use crate::segment::Access;
use crate::tracking::allocation::Blank;
use crate::tracking::view::{In, Region};

/// What a test controls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// An `if` with no `else`.
    If,
    /// An `if` with an `else`.
    IfElse,
    /// A `while`.
    While,
    /// A `loop` that ends with its test.
    DoWhile,
}

/// What a pass does about the flag.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Look {
    Nothing,
    BeginIf,
    BeginWhile,
    OnHost,
    /// Nothing, and it only says which buffers a trip would swap.
    Survey,
    /// Nothing, and it only gives swapped buffers their names back.
    Undo,
}

/// One test, and the pass that is being made through its body.
pub struct Control<'s, 'c> {
    stream: &'s Stream<'c>,
    form: Form,
    look: Look,
    /// The branch that this pass takes, if any.
    branch: Option<bool>,
    /// The buffers that each trip swaps, as they were when recording began.
    swaps: Vec<[Region; 2]>,
    needs_host: bool,
    site: Site,
}

impl<'s, 'c> Control<'s, 'c> {
    /// A test on this stream.
    #[track_caller]
    pub fn new(stream: &'s Stream<'c>, form: Form) -> Self {
        let site = Location::caller();
        Self {
            stream,
            form,
            look: Look::Nothing,
            branch: None,
            swaps: Vec::new(),
            needs_host: false,
            site,
        }
    }

    /// Whether this pass only calls [`Self::swaps`].
    #[must_use]
    pub fn must_survey(&self) -> bool {
        self.look == Look::Survey
    }

    /// Says that each trip swaps these two. `None` is anything but a whole `Device`.
    pub fn swaps(&mut self, pair: [Option<Region>; 2]) {
        match pair {
            [Some(a), Some(b)] => self.swaps.push([a, b]),
            _ => self.needs_host = true,
        }
    }

    /// Makes all the passes.
    #[track_caller]
    pub fn run(mut self, mut body: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let is_nested = self.stream.call.is_in_body();
        if is_nested {
            // Only the outermost test can undo its swaps, so an inner one must not make its first.
            self.pass(Look::Survey, None, &mut body)?;
            may_go_on(self.stream.call, self.swaps.is_empty() && !self.needs_host)?;
        }
        if self.form == Form::DoWhile {
            self.pass(Look::Nothing, Some(true), &mut body)?;
        }
        if is_nested {
            self.record(&mut body)?;
            return self.stream.end_test();
        }
        // This comes after any trip that has really run, whose callee may have replaced a buffer.
        self.pass(Look::Survey, None, &mut body)?;
        if !self.needs_host && self.swaps.iter().all(|pair| self.can_exchange(pair)) {
            self.stream.call.is_in_body.set(true);
            let recorded = catch_unwind(AssertUnwindSafe(|| self.record(&mut body)));
            self.stream.call.is_in_body.set(false);
            if let Ok(Ok(())) = recorded {
                return self.end();
            }
            self.stream.call.recorder.lock().discard_bodies();
            self.pass(Look::Undo, None, &mut body)?;
        }
        self.swaps.clear();
        loop {
            self.pass(Look::OnHost, None, &mut body)?;
            if self.branch != Some(true) || matches!(self.form, Form::If | Form::IfElse) {
                return Ok(());
            }
        }
    }

    /// Whether this pass starts with [`Self::test`].
    #[must_use]
    pub fn must_test(&self) -> bool {
        !matches!(self.look, Look::Nothing | Look::Survey | Look::Undo)
    }

    /// Opens a body that the flag controls, or reads the flag.
    #[track_caller]
    pub fn test(&mut self, flag: In<'_, u32>) -> Result<()> {
        let outcome = match self.look {
            Look::BeginIf => self.stream.begin_if(flag),
            Look::BeginWhile => self.stream.begin_while(flag),
            _ => self.stream.test(flag).map(|answer| self.branch = Some(answer)),
        };
        self.stream.call.release_lent();
        outcome
    }

    /// Whether this pass goes through the body (`true`) or the `else` (`false`).
    #[must_use]
    pub fn takes(&self, branch: bool) -> bool {
        self.branch == Some(branch)
    }

    /// Whether this pass must repeat a swap, which a forgotten recording has made. `first` is what
    /// its first operand is now.
    #[must_use]
    pub fn must_undo(&self, swap: usize, first: Option<Region>) -> bool {
        self.look == Look::Undo
            && first.is_some_and(|it| it.extent.address != self.swaps[swap][0].extent.address)
    }

    fn pass(
        &mut self,
        look: Look,
        branch: Option<bool>,
        body: &mut impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        (self.look, self.branch) = (look, branch);
        body(self)
    }

    /// Records the test, and leaves it open: what ending the outermost meets is no fault of its body's.
    fn record(&mut self, body: &mut impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let is_loop = matches!(self.form, Form::While | Form::DoWhile);
        self.pass(if is_loop { Look::BeginWhile } else { Look::BeginIf }, Some(true), body)?;
        if self.form == Form::IfElse {
            self.stream.begin_else()?;
            self.pass(Look::Nothing, Some(false), body)?;
        }
        if !self.swaps.is_empty() {
            self.pass(Look::BeginIf, Some(true), body)?;
            self.stream.begin_else()?;
            self.swaps.iter().try_for_each(|pair| self.exchange(pair))?;
            self.stream.end_test()?;
        }
        Ok(())
    }

    #[track_caller]
    fn end(&self) -> Result<()> {
        if self.swaps.is_empty() && !self.stream.call.recorder.lock().streams.is_body_exposed() {
            return self.stream.end_test();
        }
        // The proof does not know all that the body uses, so the buffers order it with other steps.
        self.stream.call.expose()?;
        self.stream.end_test()?;
        self.stream.call.expose()
    }

    /// Whether no program could tell an exchange of two buffers' contents from a swap.
    fn can_exchange(&self, [a, b]: &[Region; 2]) -> bool {
        let recorder = self.stream.call.recorder.lock();
        let gpu = &recorder.streams.lane(self.stream.index).gpu;
        let is_plain = |region: &Region| {
            region.extent.space == Space::Device
                && region.owner.as_ref().is_some_and(|it| it.is_pooled() && it.gpu.is(gpu))
        };
        a.extent.bytes == b.extent.bytes && is_plain(a) && is_plain(b)
    }

    fn exchange(&self, [a, b]: &[Region; 2]) -> Result<()> {
        let (stream, bytes) = (self.stream.index, a.extent.bytes);
        self.stream.call.record(|recorder, _| {
            let lane = recorder.streams.lane_index(stream);
            let spare = recorder.allocate(lane, bytes, Blank::Zeros, self.site)?;
            let spare = spare.region(bytes, "a swap's spare buffer");
            [(a, &spare), (b, a), (&spare, b)].into_iter().try_for_each(|(from, to)| {
                recorder.next_step(stream, self.site).copy(from, (to, Access::Overwrite), None)
            })
        })
    }
}
