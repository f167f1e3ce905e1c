//! What can be read off a program's text, before any path is followed.

mod idle;
mod lengths;
mod liveness;
mod loops;
mod operands;

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

pub use lengths::Lengths;
use liveness::{Liveness, Subject};
pub use loops::{Carry, LoopPlan};
pub use operands::{Operand, operands};

use super::Limit;
use super::ir::{
    Cond, EventId, Expr, Mode, Op, Operator, Part, Place, Program, SiteId, Slot, Stmt, Target,
    VarId,
};
use super::math::{Atom, Name};

const SMALL_MODULUS: i64 = 8;

/// A statement's place in the text. The positions strictly between are of statements inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub start: u32,
    pub end: u32,
}

impl Extent {
    /// The end is left out: what is born there outlives the statement.
    pub fn contains(self, position: u32) -> bool {
        self.start <= position && position < self.end
    }
}

/// One place where a name is bound.
struct Definition<'a> {
    position: u32,
    /// The statement whose block holds it.
    parent: Extent,
    value: Option<&'a Expr>,
}

pub struct Survey<'a> {
    pub program: &'a Program,
    pub lengths: Lengths,
    /// The largest ring, modulus or small compared literal: how far a hand-kept slot may count.
    pub horizon: i64,
    /// The streams that exist from the start, as a mask.
    pub never_opened: u64,
    /// The events that stand for lists.
    pub lists: FxHashSet<EventId>,
    /// For each list, the variable that indexes it wherever it is read, if there is just one.
    asked: FxHashMap<EventId, Option<VarId>>,
    /// The variables that some statement gives a value.
    assigned: FxHashSet<VarId>,
    /// The variables that some other is multiplied by.
    pub factors: FxHashSet<VarId>,
    /// The literal moduli that are used other than in a test.
    index_moduli: FxHashSet<i64>,
    idle: FxHashSet<VarId>,
    counters: FxHashSet<VarId>,
    extents: FxHashMap<SiteId, Extent>,
    liveness: Liveness,
    definitions: FxHashMap<Name, Vec<Definition<'a>>>,
    /// Each definition's position and name, in order.
    bindings: Vec<(u32, Name)>,
    /// The statements around the one being surveyed, outermost first.
    parents: Vec<Extent>,
    loops: Vec<Extent>,
    outermost_loops: Vec<Extent>,
    longest_ring: usize,
}

impl<'a> Survey<'a> {
    pub fn new(program: &'a Program) -> Result<Self, Limit> {
        let mut survey = Self {
            program,
            lengths: Lengths::new(program),
            horizon: 2,
            never_opened: u64::MAX,
            lists: FxHashSet::default(),
            asked: FxHashMap::default(),
            assigned: FxHashSet::default(),
            factors: FxHashSet::default(),
            index_moduli: FxHashSet::default(),
            idle: idle::idle_variables(program),
            counters: FxHashSet::default(),
            extents: FxHashMap::default(),
            liveness: Liveness::default(),
            definitions: FxHashMap::default(),
            bindings: Vec::new(),
            parents: Vec::new(),
            loops: Vec::new(),
            outermost_loops: Vec::new(),
            longest_ring: 0,
        };
        let end = survey.number(&program.body, 1);
        survey.block(&program.body, Extent { start: 0, end });
        if survey.longest_ring > Limit::RING_PERIOD { Err(Limit::RingPeriod) } else { Ok(survey) }
    }

    /// The one index at which a list is ever read, if that is known from the start.
    pub fn only_index(&self, list: EventId) -> Option<VarId> {
        self.asked.get(&list).copied().flatten().filter(|var| !self.assigned.contains(var))
    }

    pub fn statements(&self) -> usize {
        self.extents.len()
    }

    pub fn extent(&self, stmt: &Stmt) -> Extent {
        self.extents[&stmt.site]
    }

    /// Whether what a name holds at a position may be read later.
    pub fn name_is_live(&self, name: Name, position: u32) -> bool {
        self.liveness.is_live(Subject::Name(name), position)
    }

    pub fn event_is_live(&self, event: EventId, position: u32) -> bool {
        self.liveness.is_live(Subject::Event(event), position)
    }

    pub fn is_in_loop(&self, extent: Extent) -> bool {
        let before = self.outermost_loops.partition_point(|outer| outer.start < extent.start);
        self.outermost_loops[..before].last().is_some_and(|outer| outer.contains(extent.start))
    }

    /// What a statement may be taken to be: a value that does not matter is left unknown.
    pub fn essence<'o>(&self, op: &'o Op) -> Cow<'o, Op> {
        match op {
            Op::Let(var, Some(_)) if self.idle.contains(var) => Cow::Owned(Op::Let(*var, None)),
            _ => Cow::Borrowed(op),
        }
    }

    /// Whether a modulus may be a ring's, unlike the 100 of `if i % 100 == 0`. Only then is each
    /// remainder worth following apart.
    pub fn is_ring_modulus(&self, modulus: i64) -> bool {
        modulus <= SMALL_MODULUS
            || modulus <= Limit::RING_PERIOD as i64 && self.index_moduli.contains(&modulus)
    }

    /// Whether a leaf is what some loop's counter holds.
    pub fn is_trip_count(&self, leaf: &Atom) -> bool {
        matches!(leaf, Atom::Value { name: Name::Var(var), .. } if self.counters.contains(var))
    }

    pub fn is_rebound(&self, name: Name) -> bool {
        self.definitions.get(&name).is_some_and(|all| all.len() > 1)
    }

    fn number(&mut self, block: &[Stmt], mut next: u32) -> u32 {
        for stmt in block {
            let start = next;
            let end =
                stmt.op.blocks().iter().fold(start + 1, |next, inner| self.number(inner, next));
            self.extents.insert(stmt.site, Extent { start, end });
            next = end + 1;
        }
        next
    }

    /// Surveys a block. Its parent's `end` is narrowed to the block's own.
    fn block(&mut self, block: &'a [Stmt], parent: Extent) {
        let Some(last) = block.last() else { return };
        self.parents.push(Extent { end: self.extent(last).end, ..parent });
        block.iter().for_each(|stmt| self.stmt(stmt));
        self.parents.pop();
    }

    fn stmt(&mut self, stmt: &'a Stmt) {
        let extent = self.extent(stmt);
        let at = extent.start;
        if let Op::Let(var, _) | Op::Loop { counter: var, .. } = &stmt.op {
            self.assigned.insert(*var);
        }
        if let Op::Loop { counter, body, .. } = &stmt.op {
            self.define(Name::Var(*counter), None, at);
            self.counters.insert(*counter);
            self.outermost_loops.extend(self.loops.is_empty().then_some(extent));
            self.loops.push(extent);
            self.read(Subject::Name(Name::Var(*counter)), extent.end);
            self.read_operands(&stmt.op, extent.end);
            self.block(body, extent);
            self.loops.pop();
            return;
        }
        self.read_operands(&self.essence(&stmt.op), at);
        self.effects(&stmt.op, at);
        stmt.op.blocks().into_iter().for_each(|inner| self.block(inner, extent));
    }

    fn read_operands(&mut self, op: &Op, at: u32) {
        operands(op, &mut |operand| {
            self.note_literals(operand);
            for name in self.names_in(operand) {
                self.read(Subject::Name(name), at);
            }
        });
    }

    fn note_literals(&mut self, operand: Operand) {
        let mut note = |expr: &Expr| {
            if let Expr::Const(literal @ 0..=64) = *expr {
                self.horizon = self.horizon.max(literal);
            }
        };
        operand.each_part(&mut |part| match part {
            Operand::Value(Expr::Binary(Operator::Rem, _, modulus))
                if !matches!(operand, Operand::Test(_)) =>
            {
                note(modulus);
                if let Expr::Const(modulus) = **modulus {
                    self.index_moduli.insert(modulus);
                }
            }
            Operand::Value(Expr::Binary(Operator::Mul, a, b)) => {
                for pair in [(&**a, &**b), (b, a)] {
                    if let (Expr::Var(var), Expr::Var(_) | Expr::Binary(..)) = pair {
                        self.factors.insert(*var);
                    }
                }
            }
            Operand::Test(Cond::Less(a, b) | Cond::Equal(a, b)) => {
                [a, b].into_iter().for_each(&mut note)
            }
            _ => {}
        });
        if let Operand::Slot(_, len) = operand {
            self.longest_ring = self.longest_ring.max(len);
            self.horizon = self.horizon.max(len as i64);
        }
    }

    /// Every name that evaluating an operand may read.
    fn names_in(&self, operand: Operand) -> Vec<Name> {
        let mut names = Vec::new();
        operand.each_part(&mut |part| match part {
            Operand::Value(Expr::Var(var)) => names.push(Name::Var(*var)),
            Operand::Value(Expr::Len(place)) => names.extend(self.lengths.name(place)),
            Operand::Test(Cond::Flag(flag)) => names.push(Name::Flag(*flag)),
            _ => {}
        });
        names
    }

    fn effects(&mut self, op: &'a Op, at: u32) {
        let streams = op.stream().filter(|slot| slot.member.is_some()).map_or(&[][..], candidates);
        for pool in streams.iter().filter_map(|&stream| self.program.pool(stream)) {
            self.read(Subject::Name(Name::Var(pool.current)), at);
            self.read(Subject::Name(Name::Var(pool.len)), at);
            self.define(Name::Var(pool.current), None, at);
        }
        match op {
            Op::Let(var, _) if self.idle.contains(var) => self.define(Name::Var(*var), None, at),
            Op::Let(var, value) => self.define(Name::Var(*var), value.as_ref(), at),
            Op::Decide(flag) => self.define(Name::Flag(*flag), None, at),
            Op::Open(stream) => self.never_opened &= !(1 << stream.0),
            Op::Record { event, .. } => self.write_event(event, at),
            Op::Wait { event, .. } | Op::Sync(Target::Event(event)) => {
                self.read_event(event, at);
            }
            Op::Store { list, from, .. } => {
                self.lists.insert(*list);
                self.read(Subject::Event(*from), at);
            }
            Op::Load { to, list, indices } => {
                let var = if let [Expr::Var(var)] = indices[..] { Some(var) } else { None };
                let asked = self.asked.entry(*list).or_insert(var);
                *asked = asked.filter(|_| *asked == var);
                self.lists.insert(*list);
                self.read(Subject::Event(*list), at);
                self.write_event(&Slot::one(*to), at);
            }
            Op::Assign(pairs) => {
                pairs.iter().flat_map(|(_, from)| from).for_each(|from| self.read_event(from, at));
                pairs.iter().for_each(|(to, _)| self.write_event(to, at));
            }
            Op::Swap(a, b) => {
                for name in
                    [a, b].into_iter().filter_map(|p| self.lengths.exact(p)).collect::<Vec<_>>()
                {
                    self.read(Subject::Name(name), at);
                }
            }
            _ => {}
        }
        for place in resized(op) {
            for name in self.lengths.changed_with(place) {
                self.define(name, None, at);
            }
        }
    }

    fn read(&mut self, subject: Subject, at: u32) {
        self.liveness.read(subject, at, &self.loops);
    }

    fn define(&mut self, name: Name, value: Option<&'a Expr>, position: u32) {
        let parent = self.parents[self.parents.len() - 1];
        self.liveness.write(Subject::Name(name), position, parent.end);
        self.definitions.entry(name).or_default().push(Definition { position, parent, value });
        self.bindings.push((position, name));
    }

    fn read_event(&mut self, slot: &Slot<EventId>, at: u32) {
        candidates(slot).iter().for_each(|&event| self.read(Subject::Event(event), at));
    }

    fn write_event(&mut self, slot: &Slot<EventId>, at: u32) {
        if let &[event] = candidates(slot) {
            self.liveness.write(
                Subject::Event(event),
                at,
                self.parents[self.parents.len() - 1].end,
            );
        }
    }
}

/// The elements that a slot may be.
fn candidates<T>(slot: &Slot<T>) -> &[T] {
    let Expr::Const(index) = slot.index else { return &slot.ring };
    let element = usize::try_from(index).ok().and_then(|index| slot.ring.get(index));
    element.map_or(&[], std::slice::from_ref)
}

/// The places whose length, or whose elements' lengths, a statement may change.
pub fn resized(op: &Op) -> Vec<&Place> {
    match op {
        Op::Host(accesses) | Op::Run { accesses, .. } => {
            let changed = accesses.iter().filter(|access| access.mode != Mode::Read);
            changed.map(|access| &access.place).collect()
        }
        Op::Declare { place, .. } => vec![place],
        Op::Swap(a, b) => vec![a, b],
        _ => Vec::new(),
    }
}

/// The expressions in a place's path.
fn indices(place: &Place) -> impl Iterator<Item = &Expr> {
    let of_part = |part| match part {
        &Part::Field(_) => [None, None],
        Part::Index(index) => [Some(index), None],
        Part::Range(start, end) => [Some(start), end.as_ref()],
    };
    place.path.iter().flat_map(of_part).flatten()
}
