//! Commands.

use super::numbers::binary;
use super::target::Target;
use super::{Destination, Modeller};
use crate::order::ir::{self, Access, Mode, Op, Operator, SiteId, Slot, StreamId};
use crate::pipeline::syntax::form::Verb;
use crate::pipeline::tree::{Act, Argument, Command, Expr, Handle, How, Step};

/// The step that gives some buffers to the pipeline.
pub struct Giver<'t> {
    stream: Slot<StreamId>,
    step: &'t Step,
}

impl Modeller<'_> {
    pub(super) fn command(&mut self, command: &Command) {
        match command {
            Command::Step(step) => drop(self.step(step)),
            Command::Wait(_, handle, event) => {
                let (stream, event) = (self.stream(handle), self.event(event));
                self.push_on(Some(handle), Op::Wait { stream, event });
            }
            Command::WaitPending(_, handle, pending) => {
                self.stream(handle);
                self.expr(pending, &Destination::Plain);
                self.model.waits_for_pending = true;
            }
            Command::SyncGpu(..) => _ = self.push(Op::Sync(ir::Target::All)),
            Command::SyncStream(_, handle) => {
                let stream = self.stream(handle);
                self.push_on(Some(handle), Op::Sync(ir::Target::Stream(stream)));
            }
            Command::SyncEvent(_, event) => {
                let event = self.event(event);
                self.push(Op::Sync(ir::Target::Event(event)));
            }
            Command::Timestamp(_, handle) => drop(self.stream(handle)),
            Command::Pending(_, handle, buffer) => {
                let stream = self.stream(handle);
                let Expr::Moved(moved, _) = buffer else {
                    return self.expr(buffer, &Destination::Plain);
                };
                let access = self.used(moved);
                self.push_on(Some(handle), Op::HandOver { stream, access });
            }
            Command::Make(_, _, len) => {
                self.expr(len, &Destination::Plain);
                // Host code gets the buffer, and the run time must not take it to be still unshared.
                self.need_in(self.here.after, Act::Flush);
            }
        }
    }

    fn push_on(&mut self, stream: Option<&Handle>, op: Op) -> SiteId {
        let site = self.push(op);
        self.described(site).stream = stream.map(|it| it.text.clone());
        site
    }

    /// Returns the step's stream.
    pub(super) fn step(&mut self, step: &Step) -> Slot<StreamId> {
        let stream = match &step.stream {
            Some(handle) => self.stream(handle),
            None => self.scheduled_stream(step),
        };
        let (mut accesses, runs) = (Vec::new(), self.runs);
        for argument in &step.arguments {
            let buffer = match argument {
                Argument::Buffer(buffer) => buffer,
                Argument::Value { value, .. } => {
                    self.expr(value, &Destination::Plain);
                    continue;
                }
            };
            let (place, target) = (&buffer.place, self.target(&buffer.place, false));
            let access = self.access(&target, buffer.mode, How::Step, place.text.clone(), place.at);
            let mention = &mut self.model.mentions[access.id.0 as usize];
            (mention.argument, mention.is_for_method) =
                (Some(buffer.id), step.verb == Verb::Run && step.callee.is_none());
            mention.may_be_atomic = step.verb == Verb::Launch && buffer.mode == Mode::Update;
            let is_atomic = self.tree.additions.atomics.contains_key(&buffer.id);
            let mode = if is_atomic { Mode::Atomic } else { buffer.mode };
            let access = Access { memory: buffer.memory, mode, ..access };
            let indirect = self.through_reference(&access);
            accesses.push(access);
            accesses.extend(indirect);
        }
        // The callee uses what it is given after any `run` within another argument.
        for argument in step.arguments.iter().filter(|_| step.verb == Verb::Run) {
            if let Argument::Value { value: Expr::Host(host), .. } = argument
                && self.runs > runs
            {
                self.host_uses(host);
            }
        }
        self.runs += usize::from(step.verb == Verb::Run);
        let site = self.queue(step, stream.clone(), accesses);
        self.described(site).step = Some(step.id);
        stream
    }

    fn queue(&mut self, step: &Step, stream: Slot<StreamId>, accesses: Vec<Access>) -> SiteId {
        let op = if step.verb == Verb::Run {
            Op::Run { stream, accesses }
        } else {
            Op::Step { stream, accesses }
        };
        let site = self.push_on(step.stream.as_ref(), op);
        self.described(site).action = step.action.clone();
        site
    }

    /// Under `auto`, every step is on one stream until there is a schedule.
    fn scheduled_stream(&self, step: &Step) -> Slot<StreamId> {
        let schedule = self.tree.additions.schedule.as_ref();
        match (schedule.and_then(|it| it.of_step.get(&step.id)), self.counters.last()) {
            (Some(ring), Some(counter)) if ring.len() > 1 => Slot::of(
                ring.iter().copied().map(StreamId).collect(),
                binary(Operator::Rem, ir::Expr::Var(*counter), ir::Expr::Const(ring.len() as i64)),
            ),
            (ring, _) => Slot::one(StreamId(ring.and_then(|it| it.first().copied()).unwrap_or(0))),
        }
    }

    /// Evaluates a value, and returns the step that gives it if it is the result of `s.run(..)`.
    pub(super) fn run_for_result<'t>(&mut self, value: &'t Expr) -> Option<Giver<'t>> {
        if let Expr::Command(command) = value
            && let Command::Step(step) = &**command
        {
            return Some(Giver { stream: self.step(step), step });
        }
        self.expr(value, &Destination::Plain);
        None
    }

    /// The buffers that a callee returns are busy on the stream that ran it. The run time would
    /// order their later steps anyway, which is all that `auto` needs.
    pub(super) fn leave_busy(&mut self, giver: Option<&Giver>, target: &Target, name: String) {
        if let Some(Giver { stream, step }) = giver.filter(|it| it.step.stream.is_some()) {
            let access = self.access(target, Mode::Write, How::Step, name, self.here.at);
            self.queue(step, stream.clone(), vec![access]);
        }
    }
}
