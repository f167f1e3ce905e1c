//! Runs pointwise launches as one kernel, with no bounds checks and with wide loads.
//!
//! A launch takes part only if it cannot fault, which the host sees from its lengths. So a fused
//! kernel has the faults of the plain launches, none, and the ledger follows earlier faults through
//! the segment's steps as it would have. Each element goes through the same operations in the same
//! order, so the bits are the same too.
//!
//! | Part | Job |
//! |---|---|
//! | [`form`] | what one launch must be like |
//! | [`run`] | finds the steps that can become one kernel |
//! | [`copies`] | adds the small copies around them |
//! | [`recipe`] | chooses that kernel, and gives its arguments |
//! | [`compiler`] | compiles it, once that is seen to pay |

pub(super) mod compiler;
pub(super) mod copies;
mod form;
mod recipe;
mod run;

use std::ops::Range;

use self::compiler::{Compiler, Request};
use self::form::Forms;
use self::recipe::Recipe;
use self::run::{Launch, Reach, Run};
use super::context::Context;
use super::features::Features;
use super::function::Function;
use crate::base::error::Result;
use crate::kernel::launch::Shape;
use crate::segment::{Op, Replay, Segment, Step, StreamIndex};

/// One lane's search for steps to fuse.
pub(super) struct Fuser {
    context: &'static Context,
    features: Features,
    forms: Forms,
    run: Run,
    recipe: Recipe,
    /// Before this step, launches are taken one at a time: the kernel for all of them is not ready.
    alone_until: usize,
    /// Before this step, runs stay on one stream: the streams there do not meet.
    apart_until: usize,
    /// Whether some of the segment's steps would have gained from a kernel that is not compiled yet.
    pub lacks_kernel: bool,
}

/// A launch that stands for several steps.
pub(super) struct Fused<'f> {
    /// Launches and small copies, and records, waits and fills between them.
    pub steps: Range<usize>,
    /// The fills among them that are still needed. They can come first.
    pub fills: &'f [usize],
    pub launches: u64,
    /// That of the last launch.
    pub stream: StreamIndex,
    /// The step that a failure belongs to. The ledger dooms those that depend on it.
    pub number: u32,
    pub function: &'static Function,
    pub shape: Shape,
    pub words: &'f [u64],
}

impl Fuser {
    pub fn new(context: &'static Context, features: Features) -> Self {
        let (forms, run, recipe) = Default::default();
        Self {
            context,
            features,
            forms,
            run,
            recipe,
            alone_until: 0,
            apart_until: 0,
            lacks_kernel: false,
        }
    }

    pub fn begin_segment(&mut self) {
        (self.alone_until, self.apart_until, self.lacks_kernel) = (0, 0, false);
    }

    /// The launch that stands for the steps from `first` on, if there is one and it is compiled.
    /// `priorities` has a bit for each stream of high priority.
    pub fn fuse(
        &mut self,
        segment: &Segment,
        first: usize,
        priorities: u64,
    ) -> Result<Option<Fused<'_>>> {
        let function = match segment.steps[first].op {
            _ if !self.features.bounds => None,
            Op::Launch { .. } => self.start_at_launch(segment, first, priorities)?,
            _ => self.start_at_uploads(segment, first, priorities)?,
        };
        let Some(function) = function else { return Ok(None) };
        let Self { run, recipe, .. } = self;
        let (shape, words) = recipe.arguments(run, segment);
        let (steps, fills, launches) = (run.steps.clone(), &run.fills[..], run.launches());
        let stream = segment.steps[steps.end - 1].stream;
        let number = segment.steps[run.consumer.map_or(first, |consumer| consumer.step)].number;
        Ok(Some(Fused { steps, fills, launches, stream, number, function, shape, words }))
    }

    fn start_at_launch(
        &mut self,
        segment: &Segment,
        first: usize,
        priorities: u64,
    ) -> Result<Option<&'static Function>> {
        if !self.may_gain(segment, first) {
            return Ok(None);
        }
        let mut function = None;
        if self.may_fuse(segment, first)
            && self.find_run(segment, first, priorities)
            && self.run.work() > 1
        {
            function = self.function(segment)?;
            self.alone_until = self.run.steps.end;
            if function.is_none() {
                self.run.find(segment, first, Reach::Alone, &mut self.forms);
            }
        } else if !self.run.find(segment, first, Reach::Alone, &mut self.forms) {
            return Ok(None);
        }
        if function.is_none() && self.is_large() {
            function = self.function(segment)?;
        }
        self.forms.note_run(&segment.steps[first].op);
        Ok(function)
    }

    fn start_at_uploads(
        &mut self,
        segment: &Segment,
        first: usize,
        priorities: u64,
    ) -> Result<Option<&'static Function>> {
        let may_fuse = self.may_fuse(segment, first);
        let Some(launch) = copies::after_uploads(segment, first).filter(|_| may_fuse) else {
            return Ok(None);
        };
        if !self.find_run(segment, launch, priorities) || !self.run.add_uploads(segment, first) {
            return Ok(None);
        }
        // An upload's stream and its events would wait for the kernel, which may be slow.
        let steps = &segment.steps[self.run.steps.clone()];
        let holds_up_nothing = steps.iter().all(|step| step.stream == steps[0].stream)
            || segment.is_awaited && self.run.steps.end == segment.steps.len();
        if !holds_up_nothing || !self.run.keeps_overlap(segment, priorities) {
            return Ok(None);
        }
        self.alone_until = self.run.steps.end;
        self.function(segment)
    }

    /// Whether a run of several steps may start at this one. An eager call's steps stay as they are.
    fn may_fuse(&self, segment: &Segment, first: usize) -> bool {
        self.features.fuse && first >= self.alone_until && segment.replay != Replay::Never
    }

    /// A quick test, which spares most launches the search.
    #[inline]
    fn may_gain(&mut self, segment: &Segment, step: usize) -> bool {
        let Some(launch) = Launch::at(segment, step) else { return false };
        let is_before_copy =
            matches!(segment.steps.get(step + 1), Some(Step { op: Op::Copy { .. }, .. }));
        let is_alone = segment.steps.len() == 1 || segment.replay == Replay::Never;
        if is_alone && launch.shape.thread_count() < self.fewest_large() {
            return false;
        }
        let form = self.forms.of(launch.kernel).form;
        form.is_some_and(|it| !it.pointwise.has_loop || is_before_copy)
    }

    /// Whether it has found a run.
    fn find_run(&mut self, segment: &Segment, first: usize, priorities: u64) -> bool {
        for reach in [Reach::Streams, Reach::Stream] {
            if reach == Reach::Streams && first < self.apart_until {
                continue;
            }
            if !self.run.find(segment, first, reach, &mut self.forms) {
                return false;
            }
            if self.is_large() {
                self.run.find_dead_buffers(segment);
                self.run.find_consumer(segment, priorities);
            }
            if self.run.keeps_overlap(segment, priorities) {
                self.run.add_downloads(segment);
                return true;
            }
            self.apart_until = self.run.steps.end;
        }
        false
    }

    /// Whether the run takes longer for its memory than for its launches.
    fn is_large(&self) -> bool {
        self.run.n >= self.fewest_large() && !self.run.has_loop()
    }

    fn fewest_large(&self) -> u64 {
        if self.features.waits_for_fusion { 1000 } else { self.context.resident_threads }
    }

    fn function(&mut self, segment: &Segment) -> Result<Option<&'static Function>> {
        self.recipe.choose(&self.run, segment, self.features.widen && self.is_large());
        let (run, recipe) = (&self.run, &self.recipe);
        let request = Request {
            key: &recipe.key,
            saving: run.saving(),
            has_new_kernel: run.has_new_kernel,
            // Alone, it takes the place of a kernel that would have been compiled now.
            waits: self.features.waits_for_fusion || (run.has_new_kernel && run.work() == 1),
        };
        let function = Compiler::function(self.context, request, || recipe.program(run, segment));
        self.lacks_kernel |= matches!(function, Ok(None));
        match function {
            Err(error) if self.features.waits_for_fusion => Err(error),
            // The plain launches serve, and report any error that they have too.
            found => {
                Ok(found.ok().flatten().filter(|it| recipe.fits(run, segment, it, self.context)))
            }
        }
    }
}
