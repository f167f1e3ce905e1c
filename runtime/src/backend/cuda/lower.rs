//! Chooses the driver calls for each step, and loads the kernels that they need.

use std::ops::Range;
use std::ptr;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::command::{Action, Command, Commands, Fit, KernelCall, Memset, Purpose, Test, Transfer};
use super::compile;
use super::context::Context;
use super::early::is_small;
use super::features::Features;
use super::foreign::LibraryCall;
use super::function::{Function, Origin};
use super::fusion::copies::MOST_PINNED_COPY;
use super::fusion::{Fused, Fuser};
use super::helpers::Helper;
use super::loops::{Loops, trips_to_unroll};
use super::quiet::Written;
use crate::backend::Refusal;
use crate::base::error::Result;
use crate::kernel::launch::{Count, Kernel, Shape};
use crate::kernel::program::{Control, Program, Variant};
use crate::memory::{Extent, Space};
use crate::segment::{Op, Replay, Rows, Segment, Step, StreamIndex, Use};

/// A fill kernel writes up to this many bytes of each element.
const PATTERN_BYTES: usize = 16;
const HELPER_BLOCK: u64 = 256;
/// The largest copy within a device that a kernel does, in bytes.
const MOST_DEVICE_COPY: u64 = 4 << 20;

/// The steps of a segment that must come before a launch that loads early.
const FEWEST_BEFORE_HOIST: usize = 2;

/// One lane's means of lowering.
pub(super) struct Lowering {
    context: &'static Context,
    features: Features,
    loops: Loops,
    /// Taken out while it is in use.
    fuser: Option<Box<Fuser>>,
    written: Written,
    /// The context's tables, without their locks.
    functions: FxHashMap<(usize, Variant), &'static Function>,
    helpers: Option<Option<[&'static Function; 2]>>,
    /// The first command of each step.
    starts: Vec<usize>,
    /// The tests whose ends are still to come: the command and the step of each.
    open: Vec<(usize, usize)>,
}

/// Where the commands of one step go.
struct Sink<'a> {
    commands: &'a mut Commands,
    step: &'a Step,
    owner: StreamIndex,
}

impl Lowering {
    pub fn new(context: &'static Context, features: Features) -> Self {
        let (loops, written, functions, starts, open) = Default::default();
        Self {
            context,
            features,
            loops,
            fuser: None,
            written,
            functions,
            helpers: None,
            starts,
            open,
        }
    }

    /// After an error, `commands` holds the whole steps that came before it. `priorities` has a bit
    /// for each stream of high priority.
    pub fn lower(
        &mut self,
        segment: &Segment,
        priorities: u64,
        commands: &mut Commands,
    ) -> Result<(), Refusal> {
        commands.clear();
        (commands.has_tasks, commands.is_awaited) = (segment.has_tasks, segment.is_awaited);
        self.starts.clear();
        self.open.clear();
        self.loops.begin_segment();
        self.written.begin_segment();
        let mut fuser =
            self.fuser.take().unwrap_or_else(|| Fuser::new(self.context, self.features).into());
        fuser.begin_segment();
        let mut lowered = Ok(());
        while lowered.is_ok()
            && let Some(step) = segment.steps.get(self.starts.len())
        {
            let outermost = self.open.first().map_or(commands.list.len(), |test| test.0);
            lowered = self.lower_next(segment, &mut fuser, priorities, commands).map_err(|error| {
                commands.list.truncate(outermost);
                commands.earlier_waits.retain(|(command, _)| *command < outermost);
                Refusal { error: error.at(step.site), number: step.number }
            });
        }
        commands.is_final &= lowered.is_ok() && !fuser.lacks_kernel;
        self.fuser = Some(fuser);
        lowered
    }

    /// Lowers one step, or several that become one kernel.
    fn lower_next(
        &mut self,
        segment: &Segment,
        fuser: &mut Fuser,
        priorities: u64,
        commands: &mut Commands,
    ) -> Result<()> {
        let index = self.starts.len();
        let step = &segment.steps[index];
        if self.open.is_empty()
            && matches!(step.op, Op::Launch { .. } | Op::Copy { .. })
            && let Some(fused) = fuser.fuse(segment, index, priorities)?
        {
            return self.lower_fused(segment, &fused, commands);
        }
        self.starts.push(commands.list.len());
        let owner = self.open.first().map_or(step.stream, |test| segment.steps[test.1].stream);
        self.lower_step(segment, index, &mut Sink { commands, step, owner })
    }

    /// The kernel follows all that its steps follow, and their streams and records follow the kernel.
    fn lower_fused(
        &mut self,
        segment: &Segment,
        fused: &Fused<'_>,
        commands: &mut Commands,
    ) -> Result<()> {
        let (steps, home) = (&segment.steps[fused.steps.clone()], fused.stream);
        let mut others: SmallVec<[StreamIndex; 8]> = SmallVec::new();
        for step in steps {
            if step.stream != home && !others.contains(&step.stream) {
                others.push(step.stream);
            }
        }
        let first = Step { stream: home, op: Op::Record, ..steps[0] };
        let [kernel, last] = [fused.number, steps[steps.len() - 1].number]
            .map(|number| Step { number, ..first.clone() });
        let mut sink = Sink { commands, step: &first, owner: home };
        for &other in &others {
            let record = sink.push_order(other, Action::Record, Purpose::Gather);
            sink.push_order(home, Action::Wait(record), Purpose::Gather);
        }
        let is_outside_wait = |&index: &usize| match segment.steps[index].op {
            Op::Wait(record) => (record as usize) < fused.steps.start,
            ref op => matches!(op, Op::WaitEarlier(_) | Op::Await(_)),
        };
        for index in fused.steps.clone().filter(is_outside_wait).chain(fused.fills.iter().copied())
        {
            self.lower_step(segment, index, &mut sink)?;
        }

        sink.step = &kernel;
        sink.push_kernel(fused.function, fused.shape, fused.words);
        sink.commands
            .words
            .extend(Control { kernel: fused.function.id, ..Control::default() }.words());
        sink.commands.fused_launches += fused.launches;
        sink.step = &last;
        if !others.is_empty() {
            let record = sink.push_order(home, Action::Record, Purpose::Scatter);
            for &other in &others {
                sink.push_order(other, Action::Wait(record), Purpose::Scatter);
            }
        }
        // All of a stream's records now mark one point, so one command serves.
        let mut records = SmallVec::<[(StreamIndex, usize); 8]>::new();
        for step in steps {
            let mut start = sink.commands.list.len();
            if let Op::Record = step.op {
                match records.iter().find(|(stream, _)| *stream == step.stream) {
                    Some(&(_, record)) => start = record,
                    None => {
                        sink.push_order(step.stream, Action::Record, Purpose::Steps(0));
                        records.push((step.stream, start));
                    }
                }
                if let Purpose::Steps(count) = &mut sink.commands.list[start].purpose {
                    *count += 1;
                }
            }
            self.starts.push(start);
        }
        Ok(())
    }

    fn lower_step(&mut self, segment: &Segment, index: usize, sink: &mut Sink<'_>) -> Result<()> {
        let op = &segment.steps[index].op;
        match op {
            Op::Launch { kernel, shape, count, words, uses } => {
                let (words, uses) = (&segment.words[widen(words)], &segment.uses[widen(uses)]);
                let (function, control) = self.launch(kernel, *shape, *count, words, uses, sink)?;
                if let Origin::Generated(program) = &function.origin {
                    let quiet = self.quiet(segment, index, uses, program);
                    sink.commands.has_early_loads |= quiet != 0;
                    sink.commands.words.extend(Control { quiet, ..control }.words());
                }
            }
            Op::Call { function, words, .. } => {
                let (first, len) = (sink.commands.words.len(), words.len());
                sink.push(Action::Call(LibraryCall { function, words: first, len }));
                sink.commands.words.extend(&segment.words[widen(words)]);
            }
            Op::Copy { from, to } => self.copy(from, to, None, sink)?,
            Op::Copy2d { from, to, rows } => self.copy(from, to, Some(*rows), sink)?,
            Op::Fill { to, pattern, width, .. } => {
                self.fill(to.extent, &segment.words[widen(pattern)], *width as usize, sink)?;
            }
            Op::Timestamp(slot) => {
                sink.push(Action::Timestamp(sink.commands.time_slots.len()));
                sink.commands.time_slots.push(slot.clone());
            }
            Op::Record => sink.push(Action::Record),
            Op::Wait(record) => sink.push(Action::Wait(self.starts[*record as usize])),
            Op::WaitEarlier(mark) => {
                sink.commands.earlier_waits.push((sink.commands.list.len(), *mark));
                sink.push(Action::WaitEarlier);
            }
            Op::Await(_) => {
                sink.commands.await_steps.push((sink.step.stream, index, sink.commands.list.len()));
            }
            Op::While(flag) | Op::If(flag) => {
                self.open.push((sink.commands.list.len(), index));
                sink.push(Action::Test(Test {
                    flag: flag.extent,
                    repeats: matches!(op, Op::While(_)),
                    otherwise: usize::MAX,
                    end: usize::MAX,
                    on_device: false,
                    trips: 1,
                    first_latches: false,
                    counter: 0,
                }));
            }
            Op::Else => {
                let (list, &(test, _)) =
                    (&mut sink.commands.list, self.open.last().expect("an `If`"));
                test_at(list, test).otherwise = self.starts[index];
            }
            Op::End => self.end_test(segment, sink.commands)?,
        }
        Ok(())
    }

    /// The buffers that a launch may load from before it waits.
    fn quiet(&mut self, segment: &Segment, index: usize, uses: &[Use], program: &Program) -> u32 {
        // A short segment gains more from starting while the one before it is running.
        let may_hoist = index >= FEWEST_BEFORE_HOIST
            && self.features.hoist
            && self.open.is_empty()
            && !matches!(segment.replay, Replay::Into(_) | Replay::Never);
        let Some(first_loads) = program.first_loads.filter(|_| may_hoist) else { return 0 };
        let quiet = self.written.quiet(segment, index, uses);
        if quiet & first_loads == first_loads { quiet } else { 0 }
    }

    /// Adds the launch, but for the words of its control.
    fn launch(
        &mut self,
        kernel: &'static Kernel,
        mut shape: Shape,
        count: Option<Count>,
        words: &[u64],
        uses: &[Use],
        sink: &mut Sink<'_>,
    ) -> Result<(&'static Function, Control)> {
        let mut variant = kernel.variant(shape, count.is_some(), self.open.is_empty());
        // Only a kernel that fixes its block is likely to repay being compiled twice.
        variant.aligned = kernel.is_generated()
            && kernel.block.is_some()
            && uses.iter().all(|it| it.extent.address % 16 == 0);
        // A late wait adds a little to each access, which only early loads or a small grid make up.
        let gains_by_late_wait = match kernel.block {
            Some(_) => variant.unguarded,
            None => is_small(shape),
        };
        variant.hoists =
            self.features.hoist && kernel.is_generated() && !variant.counted && gains_by_late_wait;
        // Gathering delays each block, which only the many additions of a large grid make up.
        variant.gathers = self.features.gather
            && variant.default_block
            && kernel.block.is_none()
            && !(variant.counted || is_small(shape) || shape.shared_bytes > 0);
        let key = (ptr::from_ref(kernel).addr(), variant);
        let function = match self.functions.get(&key) {
            Some(function) => *function,
            None => *self.functions.entry(key).or_insert(self.context.function(kernel, variant)?),
        };
        function.admit(shape, self.context)?;
        let mut control = Control { kernel: function.id, ..Control::default() };
        if let Some(Count { address, times, cap }) = count {
            control = Control { count: address, times, cap, ..control };
            // Blocks stride over the count. More than this cost time to start and add no bandwidth.
            let enough = self.context.resident_threads / 2 / u64::from(shape.threads[0]);
            shape.blocks[0] = shape.blocks[0].min(enough.max(1) as u32);
        }
        sink.push_kernel(function, shape, kernel.device_words(words));
        Ok((function, control))
    }

    /// Small copies are kernels: they start sooner than a copy engine, and chain with their
    /// neighbours.
    fn copy(
        &mut self,
        from: &Use,
        to: &Use,
        rows: Option<Rows>,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        // With several devices, an address may later belong to another.
        sink.commands.is_final &= Context::is_alone();
        let transfer = Transfer { from: from.extent, to: to.extent, rows };
        let Rows { width, height, from_pitch, to_pitch } = transfer.rows();
        let most_bytes = match (from.extent.space, to.extent.space) {
            (Space::Pageable, _) | (_, Space::Pageable) => 0,
            (Space::Pinned, Space::Pinned) => MOST_PINNED_COPY,
            // A kernel cannot reach another device's memory.
            _ if !self.is_local(from.extent) || !self.is_local(to.extent) => 0,
            (Space::Device, Space::Device) => MOST_DEVICE_COPY,
            _ => MOST_PINNED_COPY,
        };
        let bytes = (width * height) as u64;
        if bytes <= most_bytes
            && let Some([_, copy]) = self.helpers()?
        {
            let (from, to) = (from.extent.address, to.extent.address);
            let [width, height, to_pitch, from_pitch] =
                [width, height, to_pitch, from_pitch].map(|size| size as u64);
            let all = from | to | width | to_pitch | from_pitch;
            let unit = [16, 4].into_iter().find(|&unit| all.is_multiple_of(unit)).unwrap_or(1);
            let words = [to, from, width, height, to_pitch, from_pitch, unit, 0, 0];
            sink.push_kernel(copy, self.helper_shape(bytes / unit), &words);
        } else {
            sink.push(Action::Transfer(transfer));
        }
        Ok(())
    }

    fn is_local(&self, extent: Extent) -> bool {
        extent.space != Space::Device || Context::is_alone() || self.context.owns(extent.address)
    }

    fn fill(&mut self, to: Extent, words: &[u64], width: usize, sink: &mut Sink<'_>) -> Result<()> {
        if to.space == Space::Pageable {
            sink.push(Action::HostFill { to, pattern: sink.commands.words.len(), width });
            sink.commands.words.extend(&words[..width.div_ceil(8)]);
            return Ok(());
        }
        let mut element = &bytemuck::cast_slice::<u64, u8>(words)[..width];
        if element.iter().all(|&byte| byte == element[0]) {
            element = &element[..1];
        }
        let Some([fill, _]) = self.helpers()? else {
            let (count, pitch) = (to.bytes / element.len(), element.len());
            for (to, &value) in (to.address..).zip(element) {
                sink.push(Action::Memset(Memset { to, count, pitch, value }));
            }
            return Ok(());
        };
        if PATTERN_BYTES.is_multiple_of(element.len()) {
            let phase = PATTERN_BYTES - to.address as usize % PATTERN_BYTES;
            let [low, high] = repeated(element, phase);
            let shape = self.helper_shape(to.bytes.div_ceil(PATTERN_BYTES) as u64);
            sink.push_kernel(fill, shape, &[to.address, to.bytes as u64, 0, 0, low, high, 0, 0]);
            return Ok(());
        }
        let pitch = element.len();
        let count = (to.bytes / pitch) as u64;
        for offset in (0..pitch).step_by(PATTERN_BYTES) {
            let [low, high] = repeated(element, offset);
            let (start, width) = (to.address + offset as u64, (pitch - offset).min(PATTERN_BYTES));
            let words = [start, count, pitch as u64, width as u64, low, high, 0, 0];
            sink.push_kernel(fill, self.helper_shape(count), &words);
        }
        Ok(())
    }

    /// The fill and copy kernels. A program whose own kernels are all precompiled needs no NVRTC.
    fn helpers(&mut self) -> Result<Option<[&'static Function; 2]>> {
        if let Some(helpers) = self.helpers {
            return Ok(helpers);
        }
        let mut helpers = None;
        if self.features.helpers && compile::is_available(self.context.platform()) {
            helpers =
                Some([self.context.helper(Helper::Fill)?, self.context.helper(Helper::Copy)?]);
        }
        Ok(*self.helpers.insert(helpers))
    }

    fn helper_shape(&self, items: u64) -> Shape {
        let blocks = items.min(4 * self.context.resident_threads).div_ceil(HELPER_BLOCK) as u32;
        Shape {
            blocks: [blocks, 1, 1],
            threads: [items.min(HELPER_BLOCK) as u32, 1, 1],
            shared_bytes: 0,
        }
    }

    fn end_test(&mut self, segment: &Segment, commands: &mut Commands) -> Result<()> {
        let (index, step) = self.open.pop().expect("a test to end");
        let (end, mut test) = (commands.list.len(), *test_at(&mut commands.list, index));
        let body = &commands.list[index + 1..];
        (test.otherwise, test.end) = (test.otherwise.min(end), end);
        test.on_device = self.features.conditionals
            && (self.features.otherwise || test.otherwise == end)
            && test.flag.space != Space::Pageable
            && body.iter().all(|command| command.action.fit() != Fit::Never)
            && compile::knows_conditions(self.context.platform());
        if test.repeats && test.on_device {
            commands.is_final = false;
            let (counter, expected) = self.loops.expect(commands.list[index].site, self.context)?;
            // A loop shares its count of rounds with the tests in its body.
            if !body.iter().any(|command| matches!(command.action, Action::Test(_))) {
                test.counter = counter;
            }
            if self.features.unroll {
                // The project's tests want their loops unrolled from the start.
                let length = if self.features.timing { expected } else { f32::MAX };
                test.trips = trips_to_unroll(body, length, self.context);
                test.first_latches =
                    test.trips > 1 && first_can_latch(segment, step, test.flag, body);
            }
            commands.list[index..].iter_mut().for_each(|it| it.repeats *= expected.max(1.0));
        }
        *test_at(&mut commands.list, index) = test;
        Ok(())
    }
}

/// A kernel may take its guard from the flag itself only if it cannot see its own write of it.
fn first_can_latch(segment: &Segment, test: usize, flag: Extent, body: &[Command]) -> bool {
    let mut kernels = body.iter().filter_map(|command| match command.action {
        Action::Kernel(call) => Some((command.stream, call)),
        _ => None,
    });
    let Some((stream, first)) = kernels.next() else { return false };
    let writes_flag = |it: &Use| {
        let Extent { address, bytes, .. } = it.extent;
        it.access.writes() && address < flag.address + 4 && flag.address < address + bytes as u64
    };
    let first_writes = segment.steps[test + 1..].iter().find_map(|step| match &step.op {
        Op::Launch { uses, .. } => Some(segment.uses[widen(uses)].iter().any(writes_flag)),
        Op::Copy { to, .. } | Op::Copy2d { to, .. } | Op::Fill { to, .. } => Some(writes_flag(to)),
        _ => None,
    });
    kernels.all(|kernel| kernel.0 == stream)
        && (first.shape.thread_count() == 1 || first_writes == Some(false))
}

/// The bytes of a row of elements, from this offset on.
fn repeated(element: &[u8], offset: usize) -> [u64; 2] {
    let pattern: [u8; PATTERN_BYTES] =
        std::array::from_fn(|byte| element[(offset + byte) % element.len()]);
    bytemuck::cast(pattern)
}

fn test_at(list: &mut [Command], index: usize) -> &mut Test {
    match &mut list[index].action {
        Action::Test(test) => test,
        _ => unreachable!("an open test's command is a test"),
    }
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Sink<'_> {
    fn push(&mut self, action: Action) {
        let (&Step { stream, site, number, .. }, owner) = (self.step, self.owner);
        self.commands.list.push(Command {
            stream,
            site,
            action,
            number,
            owner,
            repeats: 1.0,
            purpose: Purpose::Steps(1),
        });
    }

    /// Adds a record or a wait on any stream, and gives its index.
    fn push_order(&mut self, stream: StreamIndex, action: Action, purpose: Purpose) -> usize {
        let (&Step { site, number, .. }, list) = (self.step, &mut self.commands.list);
        list.push(Command { stream, site, action, number, owner: stream, repeats: 1.0, purpose });
        list.len() - 1
    }

    fn push_kernel(&mut self, function: &'static Function, shape: Shape, words: &[u64]) {
        self.push(Action::Kernel(KernelCall { function, shape, words: self.commands.words.len() }));
        self.commands.words.extend_from_slice(words);
    }
}
