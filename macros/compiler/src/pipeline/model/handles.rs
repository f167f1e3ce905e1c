//! Streams and events.

use super::control::{Frame, Owned};
use super::numbers::{ZERO, binary, plus};
use super::{Destination, Modeller};
use crate::order::ir::{self, Cond, EventId, Op, Operator, Pool, Slot, StreamId};
use crate::pipeline::syntax::names::BindingId;
use crate::pipeline::tree::{Events, Expr, Handle, Length, Members, Open, Presence};

/// What a variable names: `len` neighbours among some streams or events.
#[derive(Clone)]
pub struct Ring {
    ids: Vec<u32>,
    /// The position of the first, unless it names them all.
    index: Option<ir::Expr>,
    /// See [`Slot::member`].
    member: Option<ir::Expr>,
    pub len: usize,
}

impl Ring {
    fn all(ids: Vec<u32>) -> Self {
        Self { len: ids.len(), ids, index: None, member: None }
    }

    /// One of `count` equal parts.
    pub fn element(self, index: ir::Expr, count: usize) -> Self {
        let len = (self.len / count.max(1)).max(1);
        let offset = binary(Operator::Mul, index, ir::Expr::Const(len as i64));
        Self { index: Some(binary(Operator::Add, self.index.unwrap_or(ZERO), offset)), len, ..self }
    }

    /// One of the streams that stand for a pool.
    pub fn of_pool(stream: StreamId, member: Option<ir::Expr>) -> Self {
        Self { member, ..Self::all(vec![stream.0]) }
    }

    fn slots<T>(&self, id: fn(u32) -> T) -> Vec<Slot<T>> {
        let slot = |at: usize| match &self.index {
            Some(index) => {
                Slot::of(self.ids.iter().copied().map(id).collect(), plus(index.clone(), at as i64))
            }
            None => Slot::one(id(self.ids[at])),
        };
        (0..self.len).map(|at| Slot { member: self.member.clone(), ..slot(at) }).collect()
    }

    pub fn first_event(&self) -> EventId {
        EventId(self.ids[0])
    }

    pub fn events(&self) -> Vec<Slot<EventId>> {
        self.slots(EventId)
    }
}

/// Where an event's value comes from.
#[derive(Clone)]
enum Origin {
    Record(Slot<StreamId>),
    Copy(Option<Slot<EventId>>),
}

impl Modeller<'_> {
    pub(super) fn ring(&mut self, handle: &Handle) -> Ring {
        if handle.is_listed() {
            let place = self.list(handle);
            return self.load(&place);
        }
        if let (Some(&pool), [(index, _)]) = (self.pools.get(&handle.variable), &handle.indices[..])
        {
            return Ring::of_pool(pool.one, Some(self.fixed_number(index)));
        }
        let Some(mut ring) = self.rings.get(&handle.variable).cloned() else {
            return self.stand_in(handle);
        };
        for (index, length) in &handle.indices {
            let index = self.number(index);
            ring = match *length {
                Length::Fixed(count) => ring.element(index, count),
                Length::List => unreachable!("a list is in no ring"),
                // Its declaration was refused.
                Length::Pool(_) => ring,
            };
        }
        ring
    }

    /// Takes the place of a stream or an event whose declaration was refused.
    fn stand_in(&mut self, handle: &Handle) -> Ring {
        let (variable, name) = (handle.variable, handle.text.clone());
        let ring = if handle.is_stream {
            self.model.streams.push(crate::pipeline::tree::StreamName {
                variable,
                name,
                slot: None,
                shadowed: true,
            });
            Ring::all(vec![self.model.streams.len() as u32 - 1])
        } else {
            self.new_events(&name, 1)
        };
        self.rings.insert(variable, ring.clone());
        ring
    }

    pub(super) fn stream(&mut self, handle: &Handle) -> Slot<StreamId> {
        self.ring(handle).slots(StreamId).swap_remove(0)
    }

    pub(super) fn open(&mut self, variable: BindingId, streams: &[Open]) {
        for open in streams {
            open.priority.iter().for_each(|priority| self.expr(priority, &Destination::Plain));
            self.push(Op::Open(open.id));
        }
        self.own(Owned::Streams(variable, streams.iter().map(|it| it.id).collect()));
        self.rings.insert(variable, Ring::all(streams.iter().map(|it| it.id.0).collect()));
    }

    /// The proof does not count on how the members share the real `streams`. It only borrows their ids.
    pub(super) fn open_pool(&mut self, variable: BindingId, streams: &[Open], members: &Members) {
        let [one, every, all, some] = std::array::from_fn(|at| streams[at].id);
        let len = match members {
            Members::Pushed => ZERO,
            Members::Counted(end) => binary(Operator::Max, self.number(end), ZERO),
            Members::Unknown => self.unknown(true),
        };
        let current = self.new_variable(false, false);
        let pool = Pool { one, every, all, some, current, len: self.set_len(variable, len) };
        self.model.program.pools.push(pool);
        self.pools.insert(variable, pool);
        self.open(variable, streams);
    }

    /// `list.push(gpu.stream())`. The new member has not waited for what all the others have.
    pub(super) fn push_stream(&mut self, variable: BindingId) {
        let Some(&pool) = self.pools.get(&variable) else { return };
        self.push(Op::Open(pool.every));
        self.set_len(variable, plus(ir::Expr::Var(pool.len), 1));
    }

    /// A ring whose position is as it is now, whatever changes later.
    pub(super) fn fixed_ring(&mut self, handle: &Handle) -> Ring {
        let ring = self.ring(handle);
        Ring { index: ring.index.map(|index| self.snapshot(index)), ..ring }
    }

    /// `drop(stream)`.
    pub(super) fn close(&mut self, id: BindingId) {
        let (innermost, mut closed) = (self.frames.len() - 1, Vec::new());
        for (depth, frame) in self.frames.iter_mut().enumerate() {
            let Frame::Scope(scope) = frame else { continue };
            scope.retain(|owned| match owned {
                Owned::Streams(owner, streams) if *owner == id => {
                    closed.extend(streams);
                    depth != innermost
                }
                _ => true,
            });
        }
        closed.into_iter().for_each(|stream| _ = self.push(Op::Close(stream)));
    }

    pub(super) fn borrow_handle(&mut self, variable: BindingId, of: &Handle) {
        let ring = self.fixed_ring(of);
        self.rings.insert(variable, ring);
    }

    /// Makes a ring of all the streams that a variable could be, with an index for each choice.
    pub(super) fn pick(&mut self, variable: BindingId, choice: &Expr, streams: &[Handle]) {
        let (chosen, index) = (self.new_variable(true, false), self.new_variable(true, false));
        self.expr(choice, &Destination::Number(chosen));
        self.push(Op::Let(index, Some(ZERO)));
        let (mut ids, mut member) = (Vec::<u32>::new(), None);
        for (number, stream) in (0..).zip(streams) {
            let ring = self.ring(stream);
            let offset =
                ids.windows(ring.ids.len()).position(|it| it == ring.ids).unwrap_or_else(|| {
                    ids.extend(&ring.ids);
                    ids.len() - ring.ids.len()
                });
            let position = plus(ring.index.unwrap_or(ZERO), offset as i64);
            let is_chosen = Cond::Equal(ir::Expr::Var(chosen), ir::Expr::Const(number));
            let choose = |this: &mut Self| {
                this.push(Op::Let(index, Some(position)));
                if ring.member.is_some() {
                    let member = *member.get_or_insert_with(|| this.new_variable(false, false));
                    this.push(Op::Let(member, ring.member));
                }
            };
            self.branch(is_chosen, choose, |_| {});
        }
        let (index, member) = (Some(ir::Expr::Var(index)), member.map(ir::Expr::Var));
        self.rings.insert(variable, Ring { ids, index, member, len: 1 });
    }

    pub(super) fn new_events(&mut self, name: &str, count: usize) -> Ring {
        let first = self.model.events.len() as u32;
        let named = |slot| if count > 1 { format!("{name}[{slot}]") } else { name.to_owned() };
        self.model.events.extend((0..count).map(named));
        Ring::all((first..self.model.events.len() as u32).collect())
    }

    pub(super) fn declare_events(&mut self, id: BindingId, value: Option<&Expr>) {
        let ring =
            self.new_events(&self.bindings[id.0].name.to_string(), self.facts.handles[&id].count());
        value.iter().for_each(|value| self.expr(value, &Destination::Events(ring.events())));
        self.rings.insert(id, ring);
    }

    /// `let Some(event) = place`. Gives the event that the place held.
    pub(super) fn unwrap_event(&mut self, test: &Presence) -> Slot<EventId> {
        let clear = |to| Op::Assign(vec![(to, None)]);
        let copy = if test.place.is_listed() {
            let place = self.list(&test.place);
            let copy = self.load(&place);
            if test.is_taken {
                self.store(&place, |this, mut to| _ = this.push(clear(to.swap_remove(0))));
            }
            copy
        } else {
            let place = self.ring(&test.place);
            let copy = self.copied(&place);
            if test.is_taken {
                self.push(clear(place.events().swap_remove(0)));
            }
            copy
        };
        self.rings.insert(test.variable, copy.clone());
        copy.events().swap_remove(0)
    }

    /// A copy of a ring of events, for a loop that takes it by value.
    pub(super) fn copied(&mut self, ring: &Ring) -> Ring {
        let copies = self.new_events("", ring.len);
        self.push(Op::Assign(
            copies.events().into_iter().zip(ring.events().into_iter().map(Some)).collect(),
        ));
        copies
    }

    pub(super) fn assign_events(&mut self, targets: &[Slot<EventId>], value: &Events) {
        let (mut copies, mut records) = (Vec::new(), Vec::new());
        for (event, origin) in targets.iter().cloned().zip(self.origins(value)) {
            match origin {
                Origin::Copy(from) => copies.push((event, from)),
                Origin::Record(stream) => records.push(Op::Record { event, stream }),
            }
        }
        if !copies.is_empty() {
            self.push(Op::Assign(copies));
        }
        records.into_iter().for_each(|record| _ = self.push(record));
    }

    fn origins(&mut self, value: &Events) -> Vec<Origin> {
        match value {
            Events::Record(_, stream) => vec![Origin::Record(self.stream(stream))],
            Events::Nothing(..) | Events::Absent(_) => vec![Origin::Copy(None)],
            Events::Present(_, event) => self.origins(event),
            Events::Copy(handle) => {
                self.ring(handle).events().into_iter().map(|it| Origin::Copy(Some(it))).collect()
            }
            Events::List(parts) => parts.iter().flat_map(|part| self.origins(part)).collect(),
            Events::Repeat(part, count, _) => {
                let origins = self.origins(part);
                (0..*count).flat_map(|_| origins.clone()).collect()
            }
            Events::Refused(_) => Vec::new(),
        }
    }

    /// One event that is about to be waited for.
    pub(super) fn event(&mut self, value: &Events) -> Slot<EventId> {
        if let Events::Copy(handle) = value {
            return self.ring(handle).events().swap_remove(0);
        }
        let mut slots = self.new_events("", 1).events();
        self.assign_events(&slots, value);
        slots.swap_remove(0)
    }
}
