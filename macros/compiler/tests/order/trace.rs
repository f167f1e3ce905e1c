//! Runs a program along one random path, with numbers for all its unknowns.
//!
//! It shares no code with the checker. A range picks elements from a buffer. So does an index into
//! a declared buffer, and any other index picks a buffer from a list.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use fastrand::Rng;
use gpu_pipeline_compiler::order::ir::*;

const LARGEST: i64 = 7;
const FUEL: u32 = 600;

/// Some elements of one buffer.
#[derive(Clone, Debug)]
pub struct Touch {
    pub buffer: usize,
    pub cells: Range<i64>,
    pub mode: Mode,
    pub on_host: bool,
}

#[derive(Clone, Debug)]
pub enum Act {
    Step(StreamId, Vec<Touch>),
    Host(Vec<Touch>),
    Record(EventId, StreamId),
    Assign(Vec<(EventId, Option<EventId>)>),
    Wait(StreamId, EventId),
    SyncStream(StreamId),
    SyncEvent(EventId),
    SyncAll,
    Open(StreamId),
    Unwritten(usize),
    Free(Vec<Touch>),
    /// With the memory that must be written.
    Return(Vec<Touch>),
}

/// Why a block was left early.
enum Exit {
    Break(LabelId),
    Continue(LabelId),
    End,
}

type Key = (RootId, Vec<i64>);

struct Run<'a> {
    program: &'a Program,
    rng: Rng,
    /// The largest value of an unknown on this run. Small ones make rare equalities common.
    largest: i64,
    vars: HashMap<VarId, i64>,
    flags: HashMap<FlagId, bool>,
    buffers: HashMap<Key, usize>,
    declared: HashSet<Key>,
    lengths: Vec<i64>,
    fuel: u32,
    acts: Vec<Act>,
}

/// What the program does on the path that `seed` picks. Waits do not affect the choice.
pub fn trace(program: &Program, seed: u64) -> Vec<Act> {
    let mut rng = Rng::with_seed(seed);
    let mut run = Run {
        program,
        largest: [2, 4, LARGEST, LARGEST, 2 * LARGEST][rng.usize(..5)],
        rng,
        vars: HashMap::new(),
        flags: HashMap::new(),
        buffers: HashMap::new(),
        declared: HashSet::new(),
        lengths: Vec::new(),
        fuel: FUEL,
        acts: Vec::new(),
    };
    _ = run.block(&program.body);
    run.acts
}

fn require(condition: bool) -> Result<(), Exit> {
    if condition { Ok(()) } else { Err(Exit::End) }
}

impl Run<'_> {
    fn block(&mut self, block: &[Stmt]) -> Result<(), Exit> {
        block.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<(), Exit> {
        let act = match &stmt.op {
            Op::Step { stream, accesses } => Act::Step(self.pick(stream)?, self.touches(accesses)?),
            Op::Run { stream, accesses } => {
                let stream = self.pick(stream)?;
                let (host, device) =
                    self.touches(accesses)?.into_iter().partition(|touch| touch.on_host);
                self.acts.push(Act::Host(host));
                Act::Step(stream, device)
            }
            Op::Host(accesses) => Act::Host(self.touches(accesses)?),
            Op::Record { event, stream } => Act::Record(self.pick(event)?, self.pick(stream)?),
            Op::Assign(pairs) => {
                let mut picked = Vec::new();
                for (to, from) in pairs {
                    picked.push((
                        self.pick(to)?,
                        from.as_ref().map(|from| self.pick(from)).transpose()?,
                    ));
                }
                Act::Assign(picked)
            }
            Op::Wait { stream, event } => Act::Wait(self.pick(stream)?, self.pick(event)?),
            Op::Sync(Target::Stream(stream)) => Act::SyncStream(self.pick(stream)?),
            Op::Sync(Target::Event(event)) => Act::SyncEvent(self.pick(event)?),
            Op::Sync(Target::All) => Act::SyncAll,
            Op::Open(stream) => Act::Open(*stream),
            Op::Release(access) => Act::Free(self.touches(std::slice::from_ref(access))?),
            Op::Return { written, .. } => {
                let written = self.touches(written)?;
                self.acts.push(Act::Return(written));
                return Err(Exit::End);
            }
            other => return self.silent(other),
        };
        self.acts.push(act);
        Ok(())
    }

    fn silent(&mut self, op: &Op) -> Result<(), Exit> {
        match op {
            Op::Declare { place, len, written } => {
                let len = len
                    .as_ref()
                    .map_or(Ok(self.rng.i64(0..=self.largest)), |len| self.eval(len))?;
                require(len >= 0)?;
                let key = self.key(place)?;
                self.declared.insert(key.clone());
                self.buffers.insert(key, self.lengths.len());
                self.acts.extend((!written).then_some(Act::Unwritten(self.lengths.len())));
                self.lengths.push(len);
            }
            Op::Swap(a, b) => {
                let (a, b) = (self.key(a)?, self.key(b)?);
                let (first, second) = (self.buffer(a.clone()), self.buffer(b.clone()));
                self.buffers.extend([(a, second), (b, first)]);
            }
            Op::Let(var, value) => {
                let value =
                    value.as_ref().map_or(Ok(self.unknown(*var)), |value| self.eval(value))?;
                require(value >= 0 || !self.program.natural[var.0 as usize])?;
                self.vars.insert(*var, value);
            }
            Op::Decide(flag) => _ = self.flags.remove(flag),
            Op::If { cond, then, otherwise } => {
                let taken = if self.test(cond)? { then } else { otherwise };
                self.block(taken)?;
            }
            Op::Loop { label, counter, guard, body } => {
                self.repeat(*label, *counter, guard, body)?
            }
            Op::Block { label, body } => match self.block(body) {
                Err(Exit::Break(to)) if to == *label => {}
                other => other?,
            },
            Op::Break(label) => return Err(Exit::Break(*label)),
            Op::Continue(label) => return Err(Exit::Continue(*label)),
            Op::AssumeDisjoint(a, b) => {
                let (a, b) = (self.cells(a)?, self.cells(b)?);
                require(a.0 != b.0 || a.1.start.max(b.1.start) >= a.1.end.min(b.1.end))?;
            }
            Op::Close(_) => {}
            _ => return Err(Exit::End),
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        label: LabelId,
        counter: VarId,
        guard: &Cond,
        body: &[Stmt],
    ) -> Result<(), Exit> {
        let unknown_trips = self.rng.i64(0..=self.largest);
        for trip in 0.. {
            self.fuel = self.fuel.checked_sub(1).ok_or(Exit::End)?;
            self.vars.insert(counter, trip);
            if !if *guard == Cond::Unknown { trip < unknown_trips } else { self.test(guard)? } {
                break;
            }
            match self.block(body) {
                Err(Exit::Break(to)) if to == label => break,
                Err(Exit::Continue(to)) if to == label => {}
                other => other?,
            }
        }
        Ok(())
    }

    fn unknown(&mut self, var: VarId) -> i64 {
        let least = if self.program.natural[var.0 as usize] { 0 } else { -self.largest };
        self.rng.i64(least..=self.largest)
    }

    fn test(&mut self, cond: &Cond) -> Result<bool, Exit> {
        Ok(match cond {
            Cond::Const(value) => *value,
            Cond::Unknown => self.rng.bool(),
            Cond::Flag(flag) => *self.flags.entry(*flag).or_insert_with(|| self.rng.bool()),
            Cond::Less(a, b) => self.eval(a)? < self.eval(b)?,
            Cond::Equal(a, b) => self.eval(a)? == self.eval(b)?,
            Cond::Not(inner) => !self.test(inner)?,
            Cond::And(a, b) => self.test(a)? && self.test(b)?,
            Cond::Or(a, b) => self.test(a)? || self.test(b)?,
        })
    }

    fn eval(&mut self, expr: &Expr) -> Result<i64, Exit> {
        match expr {
            Expr::Const(value) => Ok(*value),
            Expr::Var(var) => {
                let value = self.vars.get(var).copied().unwrap_or_else(|| self.unknown(*var));
                self.vars.insert(*var, value);
                Ok(value)
            }
            Expr::Len(place) => self.cells(place).map(|(_, cells)| cells.end - cells.start),
            Expr::Binary(operator, a, b) => {
                let (a, b) = (self.eval(a)?, self.eval(b)?);
                let value = match operator {
                    Operator::Add => a.checked_add(b),
                    Operator::Sub => a.checked_sub(b),
                    Operator::Mul => a.checked_mul(b),
                    Operator::Div => a.checked_div(b),
                    Operator::Rem => a.checked_rem(b),
                    Operator::Min => Some(a.min(b)),
                    Operator::Max => Some(a.max(b)),
                };
                value.ok_or(Exit::End)
            }
        }
    }

    fn pick<T: Copy>(&mut self, slot: &Slot<T>) -> Result<T, Exit> {
        let index = usize::try_from(self.eval(&slot.index)?).ok();
        index.and_then(|index| slot.ring.get(index)).copied().ok_or(Exit::End)
    }

    fn key(&mut self, place: &Place) -> Result<Key, Exit> {
        let mut path = Vec::new();
        for part in &place.path {
            match part {
                Part::Field(field) => path.push(field.0.into()),
                Part::Index(index) => path.push(self.eval(index)?),
                Part::Range(..) => {}
            }
        }
        require(path.iter().all(|&index| index >= 0))?;
        Ok((place.root, path))
    }

    /// A buffer that was never declared is usually long enough for any range.
    fn buffer(&mut self, key: Key) -> usize {
        *self.buffers.entry(key).or_insert_with(|| {
            let is_short = self.rng.u8(..4) == 0;
            self.lengths.push(if is_short { self.rng.i64(0..=self.largest) } else { 60 });
            self.lengths.len() - 1
        })
    }

    fn cells(&mut self, place: &Place) -> Result<(usize, Range<i64>), Exit> {
        let key = self.key(place)?;
        if let (Some(Part::Index(_)), [parent @ .., index]) = (place.path.last(), &key.1[..])
            && self.declared.contains(&(place.root, parent.to_vec()))
        {
            let buffer = self.buffer((place.root, parent.to_vec()));
            return require(*index < self.lengths[buffer]).map(|()| (buffer, *index..index + 1));
        }
        let buffer = self.buffer(key);
        let len = self.lengths[buffer];
        let Some(Part::Range(start, end)) = place.path.last() else { return Ok((buffer, 0..len)) };
        let (start, end) = (self.eval(start)?, end.as_ref().map_or(Ok(len), |end| self.eval(end))?);
        require(0 <= start && start <= end && end <= len)?;
        Ok((buffer, start..end))
    }

    fn touches(&mut self, accesses: &[Access]) -> Result<Vec<Touch>, Exit> {
        let touch = |access: &Access| {
            let (buffer, cells) = self.cells(&access.place)?;
            Ok(Touch {
                buffer,
                cells,
                mode: access.mode,
                on_host: access.memory == Some(Memory::Host),
            })
        };
        accesses.iter().map(touch).collect()
    }
}
