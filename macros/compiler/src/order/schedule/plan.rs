//! What the scheduler is told, and what it decides.

use std::collections::BTreeMap;

use crate::order::ir::{AccessId, EventId, Op, Program, SiteId, Slot, Stmt, StreamId, Target};

/// The statements that must be able to become one CUDA graph. No host wait is put inside one, and
/// all the streams that it uses fork from one stream and join it again within each trip.
#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// The loops and blocks marked `#[graph]`.
    pub graphs: Vec<SiteId>,
    /// The loops and `if`s that test a flag in device memory. The test is the first step in the
    /// loop's body, or the step just before the `if`.
    pub tests: Vec<SiteId>,
}

/// Streams for a sequential program's steps, and the waits that keep its meaning.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// How many streams there are. All exist from the start.
    pub streams: u32,
    /// How many events there are. All order nothing at the start.
    pub events: u32,
    /// Each step's stream: a ring of one, or a ring indexed by `counter % ring.len()`, where
    /// `counter` is that of the innermost loop around the step.
    pub stream_of: BTreeMap<SiteId, Slot<StreamId>>,
    /// What to do just before a statement.
    pub before: BTreeMap<SiteId, Vec<Order>>,
    /// What to do just after a step, `if`, loop or block.
    pub after: BTreeMap<SiteId, Vec<Order>>,
}

/// One line that the scheduler adds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Order {
    /// `event = stream.record()`.
    Record { event: EventId, stream: StreamId },
    /// `stream.wait(event)`.
    Wait { stream: StreamId, event: EventId },
    /// The host waits: always if `if_on_host` is empty, and otherwise if any of those accesses,
    /// whose memory the source does not show, is to host memory.
    Sync { on: Awaited, if_on_host: Vec<AccessId> },
}

/// What an added host wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    /// `stream.sync()`.
    Stream(StreamId),
    /// `event.sync()`.
    Event(EventId),
    /// `gpu.sync()`.
    All,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Before,
    After,
}

impl Schedule {
    /// The program with its steps on their streams and every order added.
    pub fn apply(&self, program: &Program) -> Program {
        self.apply_where(program, &|_| true)
    }

    /// The same, with a conditional host wait only where `on_host` holds of one of its accesses.
    pub fn apply_where(&self, program: &Program, on_host: &dyn Fn(AccessId) -> bool) -> Program {
        self.apply_noting(program, on_host, &mut |_, _| {})
    }

    /// The same, telling `note` the new site of each order.
    pub(super) fn apply_noting(
        &self,
        program: &Program,
        on_host: &dyn Fn(AccessId) -> bool,
        note: &mut dyn FnMut((Side, SiteId, usize), SiteId),
    ) -> Program {
        let scheduled = program.rewritten(&mut |Stmt { site, mut op }, fresh, block| {
            if let (Op::Step { stream, .. } | Op::Run { stream, .. }, Some(chosen)) =
                (&mut op, self.stream_of.get(&site))
            {
                *stream = chosen.clone();
            }
            let mut own = Some(Stmt { site, op });
            for (side, orders) in [(Side::Before, &self.before), (Side::After, &self.after)] {
                for (at, order) in orders.get(&site).into_iter().flatten().enumerate() {
                    let added = order.op(on_host).map(&mut *fresh);
                    block.extend(added.inspect(|stmt| note((side, site, at), stmt.site)));
                }
                block.extend(own.take());
            }
        });
        Program { streams: self.streams, events: self.events, ..scheduled }
    }
}

impl Order {
    fn op(&self, on_host: &dyn Fn(AccessId) -> bool) -> Option<Op> {
        Some(match *self {
            Self::Record { event, stream } => {
                Op::Record { event: Slot::one(event), stream: Slot::one(stream) }
            }
            Self::Wait { stream, event } => {
                Op::Wait { stream: Slot::one(stream), event: Slot::one(event) }
            }
            Self::Sync { on, ref if_on_host } => {
                let is_wanted = if_on_host.is_empty() || if_on_host.iter().any(|&a| on_host(a));
                Op::Sync(is_wanted.then_some(match on {
                    Awaited::Stream(stream) => Target::Stream(Slot::one(stream)),
                    Awaited::Event(event) => Target::Event(Slot::one(event)),
                    Awaited::All => Target::All,
                })?)
            }
        })
    }
}
