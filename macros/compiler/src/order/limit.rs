//! The stated limits on a pipeline's size.

use std::fmt;

use super::ir::{Op, Program, Stmt};

/// A limit that a pipeline passes, so that it is refused with no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// More than [`Limit::STEPS`] steps.
    Steps,
    /// Blocks nested deeper than [`Limit::NESTING`].
    Nesting,
    /// Loops nested deeper than [`Limit::LOOP_NESTING`].
    LoopNesting,
    /// A ring of more than [`Limit::RING_PERIOD`] streams or events.
    RingPeriod,
    /// More than [`Limit::STREAMS`] streams.
    Streams,
    /// More than [`Limit::EVENTS`] events.
    Events,
    /// The proof did not finish within its fixed budget of work.
    Effort,
}

impl Limit {
    /// The most launches, copies, fills and calls in one pipeline's source.
    pub const STEPS: usize = 20_000;
    /// The deepest nesting of blocks, branches and loops.
    pub const NESTING: usize = 200;
    /// The deepest nesting of loops.
    pub const LOOP_NESTING: usize = 8;
    /// The longest ring of streams or events.
    pub const RING_PERIOD: usize = 64;
    /// The most streams.
    pub const STREAMS: u32 = 64;
    /// The most events.
    pub const EVENTS: u32 = 100_000;

    /// The work allowed for one walk over so many statements. It counts work, not time, so that a
    /// verdict never depends on the machine.
    pub(super) fn effort(statements: usize) -> u64 {
        60_000_000 + 5_000 * statements as u64
    }

    /// Refuses a program that is too large, before any work is spent on it.
    pub(super) fn admit(program: &Program) -> Result<(), Self> {
        if program.streams > Self::STREAMS {
            return Err(Self::Streams);
        }
        if program.events > Self::EVENTS {
            return Err(Self::Events);
        }
        let steps = count_steps(&program.body, 0, 0)?;
        if steps > Self::STEPS { Err(Self::Steps) } else { Ok(()) }
    }
}

fn count_steps(block: &[Stmt], depth: usize, loops: usize) -> Result<usize, Limit> {
    if block.is_empty() {
        return Ok(0);
    }
    if depth > Limit::NESTING {
        return Err(Limit::Nesting);
    }
    if loops > Limit::LOOP_NESTING {
        return Err(Limit::LoopNesting);
    }
    let mut steps = 0;
    for Stmt { op, .. } in block {
        steps += usize::from(matches!(op, Op::Step { .. } | Op::Run { .. }));
        for inner in op.blocks() {
            steps +=
                count_steps(inner, depth + 1, loops + usize::from(matches!(op, Op::Loop { .. })))?;
        }
    }
    Ok(steps)
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Steps => write!(f, "it has more than {} steps", Self::STEPS),
            Self::Nesting => write!(f, "its blocks are nested more than {} deep", Self::NESTING),
            Self::LoopNesting => {
                write!(f, "its loops are nested more than {} deep", Self::LOOP_NESTING)
            }
            Self::RingPeriod => {
                write!(f, "it has a ring of more than {} streams or events", Self::RING_PERIOD)
            }
            Self::Streams => write!(f, "it has more than {} streams", Self::STREAMS),
            Self::Events => write!(f, "it has more than {} events", Self::EVENTS),
            Self::Effort => write!(f, "its proof takes more work than the checker's budget allows"),
        }
    }
}

impl std::error::Error for Limit {}
