//! A segment as the driver will get it: each step lowered to the calls that do it.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::Location;

use super::foreign::LibraryCall;
use super::function::Function;
use crate::base::id::unique_id;
use crate::kernel::launch::Shape;
use crate::memory::{Extent, Space};
use crate::segment::fence::{Fence, TimeSlot};
use crate::segment::{Mark, Op, Rows, Segment, StreamIndex};

/// A copy of this size takes long enough that a graph gains it nothing, and that it should be free
/// to overlap with the segments around it.
const HEAVY_COPY_BYTES: usize = 256 << 10;

const MOST_IN_SHORT_WAIT: usize = 8;

#[derive(Default)]
pub(super) struct Commands {
    pub list: Vec<Command>,
    /// The parameters of every kernel.
    pub words: Vec<u64>,
    pub time_slots: Vec<TimeSlot>,
    /// For each stream, the fences of other calls, each with the index of the first command that
    /// must follow it. They come and go from call to call, so they are no part of the structure.
    pub awaits: Vec<VecDeque<(usize, Fence)>>,
    /// Where those come from: for each its stream, its step and its first command.
    pub await_steps: Vec<(StreamIndex, usize, usize)>,
    /// The commands that wait for a record of an earlier segment, each with that record.
    pub earlier_waits: Vec<(usize, Mark)>,
    /// The launches that fused kernels stand for.
    pub fused_launches: u64,
    /// Whether some kernel loads before it waits.
    pub has_early_loads: bool,
    /// As in the segment.
    pub has_tasks: bool,
    pub is_awaited: bool,
    /// Whether the same segment would be lowered in the same way later.
    pub is_final: bool,
    /// What a lane's graphs need to know of them, once it has been asked for.
    pub summary: Option<Summary>,
    /// All that a graph cannot have patched: two segments with one structure share a plan.
    pub structure: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct Summary {
    /// No other commands have it, so a graph that has had these arguments need not compare them again.
    pub id: u64,
    /// What they cost the host to issue on streams, in launches.
    pub weight: f32,
    /// The threads that they launch and the bytes that they copy, together.
    pub size: u64,
    /// How many of them a graph could hold.
    pub nodes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Command {
    pub stream: StreamIndex,
    pub site: &'static Location<'static>,
    pub action: Action,
    /// Its step's number in the segment.
    pub number: u32,
    /// The stream whose step it is part of: in a body, that of the outermost test.
    pub owner: StreamIndex,
    /// How many times it is expected to run.
    pub repeats: f32,
    pub purpose: Purpose,
}

/// Why a record or a wait is there. A fused kernel runs on one stream for the steps of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// It stands for this many steps of the segment.
    Steps(u32),
    /// It puts the kernel after another stream. Later segments cannot name such a record.
    Gather,
    /// It puts another stream after the kernel.
    Scatter,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Kernel(KernelCall),
    Call(LibraryCall),
    Transfer(Transfer),
    Memset(Memset),
    /// Repeats `width` bytes that start at this word.
    HostFill {
        to: Extent,
        pattern: usize,
        width: usize,
    },
    /// Has the time slot with this index.
    Timestamp(usize),
    Record,
    /// Waits for the record with this index.
    Wait(usize),
    /// [`Commands::earlier_waits`] has its record.
    WaitEarlier,
    Test(Test),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct KernelCall {
    pub function: &'static Function,
    pub shape: Shape,
    /// Where its parameters start in [`Commands::words`].
    pub words: usize,
}

/// A copy by a copy engine or by the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Transfer {
    pub from: Extent,
    pub to: Extent,
    pub rows: Option<Rows>,
}

/// Sets `count` bytes that are `pitch` apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Memset {
    pub to: u64,
    pub count: usize,
    pub pitch: usize,
    pub value: u8,
}

/// A loop or branch on a flag. Its body is the commands after it, up to `otherwise`; from there
/// to `end` is the other branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Test {
    pub flag: Extent,
    pub repeats: bool,
    pub otherwise: usize,
    pub end: usize,
    /// Whether it can be a conditional node.
    pub on_device: bool,
    /// How many trips a conditional node's body holds.
    pub trips: u8,
    /// Whether a trip's first kernel can read the flag and latch it for the others.
    pub first_latches: bool,
    /// Zero, or the address where a loop writes how many trips it has made.
    pub counter: u64,
}

/// Whether a command belongs in a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// A record or a wait.
    Order,
    Node,
    /// It can be a node, but is better off on a stream.
    Heavy,
    Never,
}

impl Commands {
    pub fn clear(&mut self) {
        self.list.clear();
        self.words.clear();
        self.time_slots.clear();
        (self.fused_launches, self.has_early_loads) = (0, false);
        self.await_steps.clear();
        self.earlier_waits.clear();
        self.structure.clear();
        (self.is_final, self.summary) = (true, None);
    }

    /// Takes the fences of the segment that they were lowered from, or of one like it.
    pub fn load_fences(&mut self, segment: &Segment) {
        self.awaits.iter_mut().for_each(VecDeque::clear);
        for &(stream, step, command) in &self.await_steps {
            let (stream, op) = (usize::from(stream), &segment.steps[step].op);
            let Op::Await(fence) = op else { unreachable!("{op:?} has no fence") };
            self.awaits.resize_with(self.awaits.len().max(stream + 1), Default::default);
            self.awaits[stream].push_back((command, fence.clone()));
        }
    }

    #[inline]
    pub fn summary(&mut self) -> Summary {
        let summary = self.summary.unwrap_or_else(|| Summary {
            id: unique_id(),
            weight: self.weight(0..self.list.len()),
            size: self.size(),
            nodes: self.list.iter().filter(|command| command.action.fit() == Fit::Node).count(),
        });
        *self.summary.insert(summary)
    }

    /// Whether a graph could hold just one of them, by their summary.
    pub fn is_one_node(&self) -> bool {
        self.summary.is_some_and(|summary| summary.nodes == 1)
    }

    /// Whether the host is about to wait for them, and they are so few that a microsecond matters.
    pub fn is_short_wait(&self) -> bool {
        self.is_awaited && self.summary.is_some_and(|it| it.nodes <= MOST_IN_SHORT_WAIT)
    }

    /// The indices in `range`, but for those in the bodies of tests.
    pub fn outermost(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let first = (range.start < range.end).then_some(range.start);
        std::iter::successors(first, move |&index| {
            Some(self.end_of(index)).filter(|&i| i < range.end)
        })
    }

    /// The index after a command and its bodies.
    pub fn end_of(&self, index: usize) -> usize {
        match self.list[index].action {
            Action::Test(test) => test.end,
            _ => index + 1,
        }
    }

    /// A kernel's or library call's parameters, or nothing for any other action.
    pub fn parameters(&self, action: &Action) -> &[u64] {
        match action {
            Action::Kernel(call) => &self.words[call.words..][..call.function.words],
            Action::Call(call) => &self.words[call.words..][..call.len],
            _ => &[],
        }
    }

    /// What it costs the host to issue some commands on streams, in launches.
    pub fn weight(&self, indices: impl IntoIterator<Item = usize>) -> f32 {
        let weigh = |Command { action, repeats, .. }: Command| match action {
            Action::Record | Action::Wait(_) | Action::WaitEarlier => 0.4 * repeats,
            Action::Call(_) => 2.0 * repeats,
            // The host reads the flag, and waits for it.
            Action::Test(_) => 4.0 * repeats,
            _ => repeats,
        };
        indices.into_iter().map(|index| weigh(self.list[index])).sum()
    }

    fn size(&self) -> u64 {
        let size = |command: &Command| match command.action {
            Action::Kernel(call) => call.shape.thread_count(),
            Action::Transfer(transfer) => transfer.to.bytes as u64,
            _ => 0,
        };
        self.list.iter().map(size).fold(0, u64::saturating_add)
    }

    /// Fills in [`Self::structure`], unless that has been done. It starts with `setting`.
    pub fn find_structure(&mut self, setting: [u64; 2]) {
        let key = &mut self.structure;
        if key.starts_with(&setting) {
            return;
        }
        key.clear();
        key.extend(setting);
        for command in &self.list {
            let (kind, detail) = match command.action {
                Action::Kernel(call) => (0, call.function.id as usize),
                Action::Transfer(Transfer { from, to, rows }) => {
                    let sides = (from.space as usize) << 2 | to.space as usize;
                    (
                        1,
                        sides << 3
                            | usize::from(rows.is_some()) << 2
                            | command.action.fit() as usize,
                    )
                }
                Action::Call(call) => (8, call.len << 1 | usize::from(call.function.capture)),
                Action::Memset(_) => (2, 0),
                Action::HostFill { width, .. } => (3, width),
                Action::Timestamp(_) => (9, 0),
                Action::Record => (4, 0),
                Action::Wait(record) => (5, record),
                Action::WaitEarlier => (6, 0),
                Action::Test(test) => {
                    let switches = [test.repeats, test.on_device, test.first_latches];
                    let detail = switches.iter().fold(test.trips.into(), |bits: usize, &switch| {
                        bits << 1 | usize::from(switch)
                    });
                    (7, detail)
                }
            };
            let (number, stream) = (u64::from(command.number), u64::from(command.stream));
            key.push(number << 44 | (detail as u64) << 20 | stream << 4 | kind);
            if let Action::Test(test) = command.action {
                key.extend([test.otherwise as u64, test.end as u64]);
            }
        }
    }
}

impl Action {
    pub fn fit(&self) -> Fit {
        match self {
            Self::Record | Self::Wait(_) | Self::WaitEarlier => Fit::Order,
            Self::Kernel(_) | Self::Timestamp(_) => Fit::Node,
            Self::Test(Test { on_device: true, .. }) => Fit::Node,
            Self::Call(call) if call.function.capture => Fit::Node,
            Self::Call(_) => Fit::Never,
            Self::Transfer(transfer) if transfer.is_pageable() => Fit::Never,
            // The driver cannot patch a pitched copy.
            Self::Transfer(Transfer { to, rows: None, .. }) if to.bytes < HEAVY_COPY_BYTES => {
                Fit::Node
            }
            Self::Transfer(_) => Fit::Heavy,
            Self::Memset(_) | Self::HostFill { .. } | Self::Test(_) => Fit::Never,
        }
    }
}

impl Transfer {
    pub fn is_pageable(&self) -> bool {
        self.from.space == Space::Pageable || self.to.space == Space::Pageable
    }

    pub fn rows(&self) -> Rows {
        let width = self.to.bytes;
        self.rows.unwrap_or(Rows { width, height: 1, from_pitch: width, to_pitch: width })
    }
}
