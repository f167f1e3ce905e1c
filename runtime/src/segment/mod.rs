//! The steps between two pieces of host code, which a back end receives as one unit.

pub(crate) mod fence;
pub(crate) mod function;
pub(crate) mod repeat;

use std::ops::Range;
use std::panic::Location;
use std::ptr;

use self::fence::{Fence, TimeSlot};
use self::function::Function;
use self::repeat::Repeat;
use crate::kernel::launch::{Count, Kernel, Shape};
use crate::memory::Extent;

/// Identifies a submitted step that touches memory, among all those of the process.
pub(crate) type StepId = u64;

/// A stream's number within its lane.
pub(crate) type StreamIndex = u16;

/// Steps in program order. Every argument has been validated, and no step is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Segment {
    pub steps: Vec<Step>,
    /// Kernel parameters and fill patterns.
    pub words: Vec<u64>,
    /// The buffers of launches and calls.
    pub uses: Vec<Use>,
    /// In order. There are none by the time that a back end gets the segment.
    pub repeats: Vec<Repeat>,
    /// Device memory whose buffer has been dropped, so that only these steps can read it.
    pub dropped: Vec<Extent>,
    pub replay: Replay,
    /// The run time has chosen its streams and events, so nobody waits for one of them in particular.
    pub has_tasks: bool,
    /// The host is about to wait for all of it, so it does not matter when each part ends.
    pub is_awaited: bool,
    /// The id of the step whose number is zero.
    pub first_id: StepId,
}

impl Segment {
    pub fn id_of(&self, step: &Step) -> StepId {
        self.first_id + StepId::from(step.number)
    }

    /// Whether the two are the same, but for their ids and the fences that they wait for.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.replay, self.has_tasks, self.is_awaited)
            == (other.replay, other.has_tasks, other.is_awaited)
            && (&self.words, &self.uses) == (&other.words, &other.uses)
            && (&self.repeats, &self.dropped) == (&other.repeats, &other.dropped)
            && self.steps.len() == other.steps.len()
            && self.steps.iter().zip(&other.steps).all(|(a, b)| a.is_like(b))
    }

    /// Adds the arguments of a launch or a call to the tables, and gives their places.
    #[inline]
    pub fn add_arguments(
        &mut self,
        words: &[u64],
        uses: impl Iterator<Item = Use>,
    ) -> (Range<u32>, Range<u32>) {
        let (first_word, first_use) = (self.words.len() as u32, self.uses.len() as u32);
        self.words.extend_from_slice(words);
        self.uses.extend(uses);
        (first_word..self.words.len() as u32, first_use..self.uses.len() as u32)
    }

    /// Adds a fill's pattern to the tables, and gives its step.
    pub fn fill(&mut self, to: Use, pattern: &[u8], is_unwritten: bool) -> Op {
        let first = self.words.len();
        self.words.resize(first + pattern.len().div_ceil(size_of::<u64>()), 0);
        bytemuck::cast_slice_mut(&mut self.words[first..])[..pattern.len()]
            .copy_from_slice(pattern);
        let (width, pattern) = (pattern.len() as u32, first as u32..self.words.len() as u32);
        Op::Fill { to, pattern, width, is_unwritten }
    }

    /// Visits the accesses of one of its steps. For a conditional that is only the flag.
    #[inline]
    pub fn for_each_use(&self, op: &Op, visit: impl FnMut(&Use)) {
        match op {
            Op::Launch { uses, .. } | Op::Call { uses, .. } => {
                self.uses[uses.start as usize..uses.end as usize].iter().for_each(visit);
            }
            Op::Copy { from, to } | Op::Copy2d { from, to, .. } => {
                [from, to].into_iter().for_each(visit);
            }
            Op::Fill { to: one, .. } | Op::While(one) | Op::If(one) => {
                [one].into_iter().for_each(visit);
            }
            _ => {}
        }
    }
}

/// Whether a segment should become a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Replay {
    /// Plain stream and event calls, one for each step.
    Never,
    /// If the back end has seen that it pays.
    #[default]
    IfItPays,
    /// At once: it is marked `#[graph]`.
    Always,
    /// Its steps join the graph that the stream at this address is capturing, and do not run.
    Into(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub stream: StreamIndex,
    pub site: &'static Location<'static>,
    pub op: Op,
    /// Counts the steps of its stream within its call. In a body it is zero.
    pub tick: u64,
    /// Counts the segment's [work](Op::is_work) before it, from when the segment is submitted.
    /// A conditional and all of its bodies share one number.
    pub number: u32,
}

impl Step {
    pub fn new(stream: StreamIndex, op: Op, site: &'static Location<'static>) -> Self {
        Self { stream, site, op, tick: 0, number: 0 }
    }

    #[inline]
    fn is_like(&self, other: &Self) -> bool {
        (self.stream, self.tick) == (other.stream, other.tick)
            && ptr::eq(self.site, other.site)
            && self.op.is_like(&other.op)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    /// `words` and `uses` index the segment's tables.
    Launch {
        kernel: &'static Kernel,
        shape: Shape,
        count: Option<Count>,
        words: Range<u32>,
        uses: Range<u32>,
    },
    /// A library call.
    Call {
        function: &'static Function,
        words: Range<u32>,
        uses: Range<u32>,
    },
    Copy {
        from: Use,
        to: Use,
    },
    /// Copies rows. Each extent runs from the start of its first row to the end of its last.
    Copy2d {
        from: Use,
        to: Use,
        rows: Rows,
    },
    /// Repeats the first `width` bytes of `pattern`, which indexes the segment's words.
    Fill {
        to: Use,
        pattern: Range<u32>,
        width: u32,
        /// The zeros only hide stale memory, which the program has not written.
        is_unwritten: bool,
    },
    /// Notes when the stream gets here.
    Timestamp(TimeSlot),
    /// Marks the stream's work so far.
    Record,
    /// Waits for the [`Op::Record`] at this index of the segment.
    Wait(u32),
    /// Waits for a record of an earlier segment.
    WaitEarlier(Mark),
    /// Waits for work outside this call.
    Await(Fence),
    /// Repeats the steps up to the matching [`Op::End`] while the `u32` is not zero. A body
    /// waits only for its own records, and nothing outside it waits for them. The whole
    /// is one step of its stream, and each trip ends when all of its steps have, on any stream.
    While(Use),
    /// Like [`Op::While`], but at most once, and with an optional [`Op::Else`].
    If(Use),
    Else,
    End,
}

impl Op {
    /// Any two fences are alike, and no two timestamps.
    #[inline]
    fn is_like(&self, other: &Self) -> bool {
        use Op::*;
        match (self, other) {
            (
                Launch { kernel: a, shape, count, words, uses },
                Launch { kernel: b, shape: s, count: c, words: w, uses: u },
            ) => ptr::eq(*a, *b) && (shape, count, words, uses) == (s, c, w, u),
            (Call { function: a, words, uses }, Call { function: b, words: w, uses: u }) => {
                ptr::eq(*a, *b) && (words, uses) == (w, u)
            }
            (Copy { from, to }, Copy { from: f, to: t }) => (from, to) == (f, t),
            (Copy2d { from, to, rows }, Copy2d { from: f, to: t, rows: r }) => {
                (from, to, rows) == (f, t, r)
            }
            (
                Fill { to, pattern, width, is_unwritten },
                Fill { to: t, pattern: p, width: w, is_unwritten: u },
            ) => (to, pattern, width, is_unwritten) == (t, p, w, u),
            (Wait(a), Wait(b)) => a == b,
            (WaitEarlier(a), WaitEarlier(b)) => a == b,
            (While(a), While(b)) | (If(a), If(b)) => a == b,
            (Record, Record) | (Await(_), Await(_)) | (Else, Else) | (End, End) => true,
            _ => false,
        }
    }

    /// Whether it touches memory. For a conditional that is true of its end.
    #[inline]
    pub fn is_work(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Launch { .. } | Call { .. } | Copy { .. } | Copy2d { .. } | Fill { .. } | End
        )
    }
}

/// The rows of a pitched copy, in bytes. Neither pitch is less than `width`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rows {
    pub width: usize,
    pub height: usize,
    pub from_pitch: usize,
    pub to_pitch: usize,
}

/// A record in a segment that has been submitted: the stream's latest if `ago` is zero.
/// Records in the bodies of conditionals are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mark {
    pub stream: StreamIndex,
    pub ago: u32,
}

/// One access of a step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub extent: Extent,
    pub access: Access,
    /// It stands for a library's handle, which orders steps but carries no data between them.
    pub is_handle: bool,
    pub name: &'static str,
}

/// A name follows from its step's site, and is left out.
impl PartialEq for Use {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.extent, self.access, self.is_handle) == (other.extent, other.access, other.is_handle)
    }
}

impl Use {
    pub fn new(extent: Extent, access: Access, name: &'static str) -> Self {
        Self { extent, access, is_handle: false, name }
    }
}

/// What a step does with some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads.
    Read,
    /// It may read, and may write.
    Update,
    /// It reads and writes, but only atomically, so another such step may run beside it.
    Atomic,
    /// It has no use for the old contents, but is not known to replace all of them.
    Write,
    /// It replaces all of the contents.
    Overwrite,
}

impl Access {
    #[inline]
    pub(crate) fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Update | Self::Atomic)
    }

    #[inline]
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}
