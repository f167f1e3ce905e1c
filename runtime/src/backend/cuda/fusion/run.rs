//! Finds neighbouring steps that one kernel can stand for.
//!
//! Program order is one of the orders that the proof allows. So if the kernel follows all that any of
//! the steps follows, and all that follows any of them follows it, no order is lost.

use std::ops::Range;
use std::ptr;

use gpu_pipeline_ir::{ChainBuffer, Role, Type};
use smallvec::SmallVec;

use super::form::{Form, Forms};
use crate::kernel::launch::{Kernel, Shape};
use crate::kernel::link::Linked;
use crate::memory::Space;
use crate::segment::{Access, Op, Segment, StreamIndex, Use};

/// These bound a fused kernel's registers, its arguments and the time to compile it.
const MOST_STAGES: usize = 16;
pub(super) const MOST_BUFFERS: usize = 16;
const MOST_WORDS: usize = 200;

/// How many steps are searched for the next use of a buffer.
const LOOK_AHEAD: usize = 64;

/// A launch is taken for a reduction of a buffer that is this many times as large as all its others.
const REDUCTION_RATIO: usize = 16;

/// Rough costs, in seconds, that say only whether compiling a kernel is worth while.
const LAUNCH_TIME: f32 = 2e-6;
const SAVED_PER_BYTE: f32 = 1e-13;

/// How far a run may go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// One launch.
    Alone,
    /// The launches of one stream, up to its next record or wait.
    Stream,
    /// Across records, waits and streams.
    Streams,
}

/// Pointwise launches over the same number of elements. Its tables are kept for the next search.
#[derive(Default)]
pub(super) struct Run {
    /// From the first launch or copy to the last.
    pub steps: Range<usize>,
    pub n: u64,
    /// The launches of one trip.
    pub stages: Vec<Stage>,
    /// How many times those launches come in a row, with the same arguments.
    pub trips: u64,
    pub buffers: Vec<Buffer>,
    /// The steps that are fills, but for those whose zeros nothing reads.
    pub fills: Vec<usize>,
    pub consumer: Option<Consumer>,
    /// Copies before the stages and after them, each from one of the buffers to another.
    pub uploads: Vec<[usize; 2]>,
    pub downloads: Vec<[usize; 2]>,
    pub has_new_kernel: bool,
}

pub(super) struct Stage {
    pub step: usize,
    pub form: Form,
    /// For each of its buffers, an index into [`Run::buffers`].
    pub buffers: SmallVec<[usize; 8]>,
}

#[derive(Clone)]
pub(super) struct Buffer {
    pub addresses: Range<u64>,
    pub len: u64,
    pub item: &'static Type,
    pub usage: ChainBuffer,
    pub is_written: bool,
}

/// The last launch, which is not pointwise: it computes the run's result where it would load it.
#[derive(Clone, Copy)]
pub(super) struct Consumer {
    pub step: usize,
    pub linked: &'static Linked,
    pub parameter: usize,
    /// An index into [`Run::buffers`].
    pub buffer: usize,
}

/// A step that is a launch with a plain grid.
#[derive(Clone, Copy)]
pub(super) struct Launch<'s> {
    pub kernel: &'static Kernel,
    pub shape: Shape,
    pub words: &'s [u64],
    pub uses: &'s [Use],
}

impl<'s> Launch<'s> {
    #[inline]
    pub fn at(segment: &'s Segment, step: usize) -> Option<Self> {
        let Op::Launch { kernel, shape, count: None, words, uses } = &segment.steps.get(step)?.op
        else {
            return None;
        };
        let words = &segment.words[words.start as usize..words.end as usize];
        let uses = &segment.uses[uses.start as usize..uses.end as usize];
        Some(Self { kernel, shape: *shape, words, uses })
    }

    #[inline]
    fn is_like(self, other: Self) -> bool {
        ptr::eq(self.kernel, other.kernel) && self.shape == other.shape && self.words == other.words
    }
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

pub(super) fn is_order(op: &Op) -> bool {
    matches!(op, Op::Record | Op::Wait(_) | Op::WaitEarlier(_) | Op::Await(_))
}

impl Run {
    pub fn launches(&self) -> u64 {
        self.stages.len() as u64 * self.trips + u64::from(self.consumer.is_some())
    }

    /// Its launches and its copies.
    pub fn work(&self) -> u64 {
        self.launches() + (self.uploads.len() + self.downloads.len()) as u64
    }

    /// A kernel with a loop may be slow. So it is joined only with its own copies, and never widened.
    pub fn has_loop(&self) -> bool {
        self.stages[0].form.pointwise.has_loop
    }

    /// The seconds that fusing it saves, roughly.
    pub fn saving(&self) -> f32 {
        let buffers =
            self.stages.iter().flat_map(|stage| &stage.buffers).map(|&b| &self.buffers[b]);
        let bytes: u64 = buffers.map(|buffer| buffer.addresses.end - buffer.addresses.start).sum();
        (self.work() - 1) as f32 * LAUNCH_TIME + bytes as f32 * self.trips as f32 * SAVED_PER_BYTE
    }

    /// Becomes the longest run that starts at `first`, and says whether there is one.
    #[inline]
    pub fn find(
        &mut self,
        segment: &Segment,
        first: usize,
        reach: Reach,
        forms: &mut Forms,
    ) -> bool {
        self.stages.clear();
        self.buffers.clear();
        self.fills.clear();
        self.uploads.clear();
        self.downloads.clear();
        (self.steps, self.trips, self.consumer, self.has_new_kernel) =
            (first..first, 1, None, false);
        if !self.add_stage(segment, first, forms) {
            return false;
        }
        if reach != Reach::Alone && !self.has_loop() {
            self.extend(segment, reach, forms);
        }
        true
    }

    fn extend(&mut self, segment: &Segment, reach: Reach, forms: &mut Forms) {
        let (mut fills, stream) = (SmallVec::new(), segment.steps[self.steps.start].stream);
        let reaches = |step: usize| {
            let (step, is_wide) = (&segment.steps[step], reach == Reach::Streams);
            is_wide
                || (step.stream == stream
                    && !matches!(step.op, Op::Record | Op::Wait(_) | Op::WaitEarlier(_)))
        };
        while let Some(next) = self.next_launch(segment, &reaches, &mut fills) {
            if fills.is_empty() && self.add_trips(segment, &reaches) {
                break;
            }
            if self.stages.len() == MOST_STAGES || !self.add_stage(segment, next, forms) {
                break;
            }
            self.fills.extend(fills.drain(..));
        }
        // Zeros that a stage overwrites unread need not be written.
        self.fills.retain(|&step| {
            let Op::Fill { to, .. } = &segment.steps[step].op else { return true };
            let replaces = |it: &Buffer| {
                it.usage.stores && !it.usage.loads && it.addresses == to.extent.addresses()
            };
            !self.buffers.iter().any(replaces)
        });
    }

    /// The next step that is neither order nor a fill that can come before the whole run.
    fn next_launch(
        &self,
        segment: &Segment,
        reaches: &impl Fn(usize) -> bool,
        fills: &mut SmallVec<[usize; 4]>,
    ) -> Option<usize> {
        for step in (self.steps.end..segment.steps.len()).take_while(|&step| reaches(step)) {
            match &segment.steps[step].op {
                Op::Fill { to, .. }
                    if to.extent.space == Space::Device
                        && !self.touches(&to.extent.addresses()) =>
                {
                    fills.push(step);
                }
                op if is_order(op) => {}
                _ => return Some(step),
            }
        }
        None
    }

    fn touches(&self, addresses: &Range<u64>) -> bool {
        self.buffers.iter().any(|buffer| overlap(&buffer.addresses, addresses))
    }

    /// Takes in each whole repetition of the stages that follows, and says whether there is one.
    fn add_trips(&mut self, segment: &Segment, reaches: &impl Fn(usize) -> bool) -> bool {
        let steps = (self.steps.end..segment.steps.len()).take_while(|&step| reaches(step));
        let work = steps.filter(|&step| !is_order(&segment.steps[step].op));
        for (step, (place, stage)) in work.zip(self.stages.iter().enumerate().cycle()) {
            let both = Launch::at(segment, step).zip(Launch::at(segment, stage.step));
            if !both.is_some_and(|(new, old)| new.is_like(old)) {
                break;
            }
            if place + 1 == self.stages.len() {
                (self.trips, self.steps.end) = (self.trips + 1, step + 1);
            }
        }
        self.trips > 1
    }

    #[inline]
    fn add_stage(&mut self, segment: &Segment, step: usize, forms: &mut Forms) -> bool {
        let Some(launch) = Launch::at(segment, step) else { return false };
        let known = forms.of(launch.kernel);
        let Some(form) = known.form else { return false };
        let Some(n) = form.length(launch.shape, launch.words) else { return false };
        let words =
            self.stages.iter().map(|stage| stage.form).chain([form]).map(|it| it.linked.words());
        let can_follow = n == self.n && !form.pointwise.has_loop;
        if !(self.stages.is_empty() || can_follow) || words.sum::<usize>() > MOST_WORDS {
            return false;
        }
        let known_buffers = self.buffers.len();
        let Some(buffers) = self.place_buffers(form, launch) else {
            self.buffers.truncate(known_buffers);
            return false;
        };
        let roles = form.pointwise.roles.iter().filter(|role| role.is_buffer());
        for (&b, role) in buffers.iter().zip(roles) {
            if let Role::Own { keeps, writes } = *role {
                let buffer = &mut self.buffers[b];
                buffer.usage.loads |= keeps && !buffer.is_written;
                buffer.is_written |= writes;
                buffer.usage.stores = buffer.is_written;
            }
        }
        self.stages.push(Stage { step, form, buffers });
        (self.n, self.steps.end) = (n, step + 1);
        self.has_new_kernel |= known.is_new;
        true
    }

    /// Finds or adds each buffer of a launch. Nothing if a thread would then need another's element.
    fn place_buffers(&mut self, form: Form, launch: Launch<'_>) -> Option<SmallVec<[usize; 8]>> {
        let arguments = form.arguments(launch.words).filter(|(_, role, _)| role.is_buffer());
        let places = arguments.zip(launch.uses).map(|((n, role, words), used)| {
            let (addresses, item) = (used.extent.addresses(), form.pointwise.item(n));
            let (is_common, writes) =
                (matches!(role, Role::Common(_)), matches!(role, Role::Own { writes: true, .. }));
            let mut found = None;
            for (b, other) in
                self.buffers.iter().enumerate().filter(|(_, it)| overlap(&it.addresses, &addresses))
            {
                if other.addresses == addresses
                    && other.item == item
                    && other.usage.is_common == is_common
                {
                    found = Some(b);
                } else if writes || other.is_written {
                    return None;
                }
            }
            // The host may read its own memory between two steps.
            if used.extent.space != Space::Device
                || (found.is_none() && self.buffers.len() == MOST_BUFFERS)
            {
                return None;
            }
            Some(found.unwrap_or_else(|| {
                let usage = ChainBuffer { is_common, ..ChainBuffer::default() };
                self.buffers.push(Buffer {
                    addresses,
                    len: words[1],
                    item,
                    usage,
                    is_written: false,
                });
                self.buffers.len() - 1
            }))
        });
        places.collect()
    }

    /// Leaves out the stores that nothing will read.
    pub fn find_dead_buffers(&mut self, segment: &Segment) {
        for buffer in self.buffers.iter_mut().filter(|buffer| buffer.is_written) {
            buffer.usage.stores = !is_dead(segment, self.steps.end, &buffer.addresses);
        }
    }

    /// Takes in the next launch, if it reduces the run's only result and nothing else reads that.
    pub fn find_consumer(&mut self, segment: &Segment, priorities: u64) {
        let mut fills = SmallVec::new();
        let step = self.next_launch(segment, &|_| true, &mut fills);
        let Some(consumer) = step.and_then(|step| self.as_consumer(segment, step)) else { return };
        let end = std::mem::replace(&mut self.steps.end, consumer.step + 1);
        if !self.keeps_overlap(segment, priorities) {
            self.steps.end = end;
            return;
        }
        self.buffers[consumer.buffer].usage.stores = false;
        self.fills.extend(fills);
        self.consumer = Some(consumer);
    }

    fn as_consumer(&self, segment: &Segment, step: usize) -> Option<Consumer> {
        let mut stored = self.buffers.iter().enumerate().filter(|(_, buffer)| buffer.usage.stores);
        let (buffer, result) =
            stored.next().filter(|_| stored.next().is_none() && self.trips == 1)?;
        let launch = Launch::at(segment, step).filter(|it| it.kernel.is_generated())?;
        let fed = launch.uses.iter().position(|it| it.extent.addresses() == result.addresses)?;
        let others = || launch.uses.iter().enumerate().filter(|(n, _)| *n != fed).map(|(_, it)| it);
        let is_reduction = others().map(|it| it.extent.bytes).sum::<usize>() * REDUCTION_RATIO
            <= launch.uses[fed].extent.bytes;
        let is_apart = others().all(|it| !self.touches(&it.extent.addresses()));
        if !is_reduction
            || !is_apart
            || launch.words.len() > MOST_WORDS
            || !is_dead(segment, step + 1, &result.addresses)
        {
            return None;
        }
        let linked = launch.kernel.linked().ok()?;
        let mut buffers =
            linked.ir.parameters.iter().enumerate().filter(|(_, it)| it.access.is_some());
        let (parameter, declared) = buffers.nth(fed)?;
        let fits = declared.ty.target() == Some(result.item) && linked.is_only_loaded(parameter);
        fits.then_some(Consumer { step, linked, parameter, buffer })
    }

    /// Whether one kernel in place of the steps holds up nothing that could have gone ahead: they
    /// are on one stream with no event between them, or on streams of one priority that all meet.
    pub fn keeps_overlap(&self, segment: &Segment, priorities: u64) -> bool {
        let (steps, first) = (&segment.steps[self.steps.clone()], self.steps.start);
        let home = steps[0].stream;
        if steps.iter().all(|step| step.stream == home) {
            return !steps
                .iter()
                .any(|step| matches!(step.op, Op::Record | Op::Wait(_) | Op::WaitEarlier(_)));
        }
        let bit = |stream: StreamIndex| 1_u64.checked_shl(stream.into());
        // The sets of streams that have met.
        let mut groups = SmallVec::<[u64; 8]>::new();
        for step in steps {
            let other = match step.op {
                Op::Wait(record) if record as usize >= first => {
                    segment.steps[record as usize].stream
                }
                _ => step.stream,
            };
            let Some((own, other)) = bit(step.stream).zip(bit(other)) else { return false };
            let met = groups
                .iter()
                .filter(|&&group| group & (own | other) != 0)
                .fold(own | other, |all, group| all | group);
            groups.retain(|group| *group & met == 0);
            groups.push(met);
        }
        matches!(groups[..], [all] if priorities & all == 0 || priorities & all == all)
    }
}

/// Whether no step from `first` on, and nothing after the segment, can read this memory's contents.
fn is_dead(segment: &Segment, first: usize, addresses: &Range<u64>) -> bool {
    let later = &segment.steps[first..];
    for step in later.iter().take(LOOK_AHEAD) {
        if matches!(step.op, Op::While(_) | Op::If(_)) {
            return false;
        }
        let (mut is_used, mut is_replaced) = (false, false);
        segment.for_each_use(&step.op, |it| {
            let touched = it.extent.addresses();
            let replaces = it.access == Access::Overwrite && covers(&touched, addresses);
            is_replaced |= replaces;
            is_used |= !replaces && overlap(&touched, addresses);
        });
        if is_used || is_replaced {
            return !is_used;
        }
    }
    later.len() <= LOOK_AHEAD && segment.dropped.iter().any(|it| covers(&it.addresses(), addresses))
}
