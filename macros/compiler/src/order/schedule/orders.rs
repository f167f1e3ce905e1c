//! Gives units their streams, and every dependence a wait.
//!
//! An event is recorded each time its producer has run, so waiting on it covers every earlier run
//! on every path. Records and waits move out of the loops that do not hold both ends.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cover::{Node, cover};
use super::outline::{Outline, Shape, Unit, has_jumps};
use super::{Ambition, MAX_STREAMS};
use crate::order::dependence::{Dependence, Dependences};
use crate::order::ir::{AccessId, Expr, Op, Operator, SiteId, Slot, Stmt, StreamId, each_stmt};

/// The moment at which a stream's event is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    After(SiteId, StreamId),
    Before(SiteId, StreamId),
}

/// Where a wait goes. Each statement's waits are done in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waiter {
    /// A stream enters a graph before this statement.
    Fork(StreamId),
    Host,
    Stream(StreamId),
    /// A stream leaves a graph after this statement, and this one waits for it.
    Join(StreamId),
}

/// Tells one wait from another, and sorts them as they are done.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitKey {
    pub site: SiteId,
    pub waiter: Waiter,
    pub is_conditional: bool,
    /// Puts the wait that makes the most others needless where the checker will credit it.
    rank: u32,
    pub signal: Signal,
}

#[derive(Clone, Default)]
pub struct Wait {
    /// Its stream has no later step by then, so the host can wait for the stream, with no event.
    pub is_latest: bool,
    /// For a host wait that depends on types: each access, with the statement that it may meet.
    pub if_on_host: Vec<(AccessId, SiteId)>,
}

/// A schedule with more waits than it needs, and no numbers for its events.
#[derive(Clone, Default)]
pub struct Draft {
    pub stream_of: BTreeMap<SiteId, Slot<StreamId>>,
    pub waits: BTreeMap<WaitKey, Wait>,
}

impl Draft {
    pub fn ring_sizes(&self) -> Vec<usize> {
        self.stream_of.values().map(|slot| slot.ring.len()).collect()
    }
}

/// Units that are scheduled together: the whole program's, or one graph's.
struct Scope<'a> {
    units: Vec<Unit<'a>>,
    /// The unit of every statement in one.
    unit_of: FxHashMap<SiteId, usize>,
    streams: Vec<Vec<StreamId>>,
    /// The starts of the units on each stream, in order.
    starts: BTreeMap<StreamId, Vec<u32>>,
}

struct Drafter<'a> {
    outline: &'a Outline<'a>,
    dependences: &'a Dependences,
    ambition: Ambition,
    draft: Draft,
}

pub fn draft(outline: &Outline, dependences: &Dependences, ambition: Ambition) -> Draft {
    let mut drafter = Drafter { outline, dependences, ambition, draft: Draft::default() };
    let count = if ambition == Ambition::Serial { 1 } else { MAX_STREAMS };
    let streams: Vec<_> = (0..count).map(StreamId).collect();
    let scope = drafter.scope(outline.body, false, &streams);
    for (&(later, earlier), dependence) in &dependences.pairs {
        drafter.order(&scope, later, scope.unit_of[&earlier], dependence);
    }
    for (unit, own) in
        scope.units.iter().zip(&scope.streams).filter(|(unit, _)| unit.shape == Shape::Sealed)
    {
        let others = streams.iter().filter(|&&stream| stream != own[0]);
        let streams: Vec<_> = own.iter().chain(others).copied().collect();
        let graph = unit.last();
        for block in graph.op.blocks() {
            drafter.fork(past_test(graph, block, outline), &streams);
        }
    }
    drafter.draft
}

/// A graph's block, less the test and its `break` at the start of a `while` on a device flag.
fn past_test<'a>(graph: &Stmt, block: &'a [Stmt], outline: &Outline) -> &'a [Stmt] {
    let has_test = matches!(graph.op, Op::Loop { .. }) && outline.is_test(graph.site);
    let exit = block.iter().position(|stmt| has_jumps(std::slice::from_ref(stmt)));
    exit.filter(|_| has_test).map_or(block, |exit| &block[exit + 1..])
}

impl<'a> Drafter<'a> {
    /// The dependences of the statements in a block.
    fn pairs_in(&self, block: &[Stmt]) -> Vec<(SiteId, SiteId, &'a Dependence)> {
        let mut pairs = Vec::new();
        each_stmt(block, &mut |stmt| {
            let all = self
                .dependences
                .pairs
                .range((stmt.site, SiteId(0))..=(stmt.site, SiteId(u32::MAX)));
            pairs.extend(all.map(|(&(later, earlier), dependence)| (later, earlier, dependence)));
        });
        pairs
    }

    fn scope(&mut self, block: &'a [Stmt], in_graph: bool, streams: &[StreamId]) -> Scope<'a> {
        let mut units = Vec::new();
        let ring_size = |stmt: &Stmt| self.outline.ring_size(stmt, self.dependences, self.ambition);
        self.outline.units(block, in_graph, &ring_size, &mut units);
        let mut unit_of = FxHashMap::default();
        for (index, unit) in units.iter().enumerate() {
            each_stmt(unit.stmts, &mut |stmt| _ = unit_of.insert(stmt.site, index));
        }
        let streams = cover(self.graph(block, &units, &unit_of), streams);
        let mut starts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (unit, ring) in units.iter().zip(&streams) {
            let index = match unit.shape {
                Shape::Ring(size, counter) => Expr::Binary(
                    Operator::Rem,
                    Expr::Var(counter).into(),
                    Expr::Const(size.into()).into(),
                ),
                Shape::Plain | Shape::Sealed => Expr::Const(0),
            };
            let slot = Slot::of(ring.clone(), index);
            self.draft.stream_of.extend(unit.steps().into_iter().map(|step| (step, slot.clone())));
            for &stream in ring {
                starts.entry(stream).or_default().push(self.outline.extent(unit.first()).start);
            }
        }
        Scope { units, unit_of, streams, starts }
    }

    fn graph(
        &self,
        block: &[Stmt],
        units: &[Unit],
        unit_of: &FxHashMap<SiteId, usize>,
    ) -> Vec<Node> {
        let start = |site| self.outline.extent(site).start;
        let first_from = |position| units.partition_point(|unit| start(unit.first()) < position);
        let width =
            |unit: &Unit| if let Shape::Ring(size, _) = unit.shape { size as usize } else { 1 };
        let mut nodes: Vec<_> =
            units.iter().map(|unit| Node { width: width(unit), ..Node::default() }).collect();
        for (later, earlier, dependence) in self.pairs_in(block) {
            let Some(&from) = unit_of.get(&earlier) else { continue };
            if let Some(&to) = unit_of.get(&later).filter(|&&to| dependence.on_stream && from < to)
            {
                nodes[to].after.push(from);
            }
            if dependence.on_host && start(earlier) < start(later) {
                let by = first_from(start(later));
                nodes[from].over_by = Some(nodes[from].over_by.map_or(by, |other| other.min(by)));
            }
        }
        // The two arms of an `if` never run together, so one may as well continue the other's path.
        each_stmt(block, &mut |stmt| {
            if let (None, [_, [otherwise, ..]]) = (unit_of.get(&stmt.site), stmt.op.blocks()) {
                let (extent, second) =
                    (self.outline.extent(stmt.site), first_from(start(otherwise.site)));
                if first_from(extent.start) < second && second < first_from(extent.end) {
                    nodes[second].after.push(second - 1);
                }
            }
        });
        nodes
    }

    /// Orders the statement `later` after the unit `from`.
    fn order(&mut self, scope: &Scope, later: SiteId, from: usize, dependence: &Dependence) {
        let (outline, producer) = (self.outline, &scope.units[from]);
        let to = scope.unit_of.get(&later).copied();
        let consumer = to.map_or(later, |to| scope.units[to].first());
        let sinks = outline
            .loops_apart(producer.first(), consumer)
            .take_while(|&outer| !outline.is_leaky(outer));
        let source = sinks.last().unwrap_or(producer.last().site);
        let is_internal = to == Some(from) && !repeats(producer, dependence);
        for &stream in scope.streams[from].iter().filter(|_| !is_internal) {
            let signal = Signal::After(source, stream);
            if dependence.on_stream {
                let site =
                    outline.loops_apart(consumer, producer.first()).last().unwrap_or(consumer);
                let waiters = to.map_or(&[StreamId(0)][..], |to| &scope.streams[to]);
                for &waiter in waiters.iter().filter(|&&waiter| waiter != stream) {
                    self.wait(site, Waiter::Stream(waiter), signal, false);
                }
            }
            if dependence.on_host || !dependence.if_on_host.is_empty() {
                let wait = self.wait(consumer, Waiter::Host, signal, !dependence.on_host);
                wait.is_latest = is_latest(scope, outline, [source, consumer], stream);
                let accesses = dependence.if_on_host.iter().filter(|_| !dependence.on_host);
                wait.if_on_host.extend(accesses.map(|&access| (access, later)));
            }
        }
    }

    fn wait(
        &mut self,
        site: SiteId,
        waiter: Waiter,
        signal: Signal,
        is_conditional: bool,
    ) -> &mut Wait {
        let (Signal::After(source, _) | Signal::Before(source, _)) = signal;
        let age = self.outline.extent(site).start.wrapping_sub(self.outline.extent(source).end);
        // The checker holds the last of several host waits responsible, and the first of others.
        let rank = if waiter == Waiter::Host { !age } else { age };
        self.draft.waits.entry(WaitKey { site, waiter, is_conditional, rank, signal }).or_default()
    }

    /// Spreads a graph's block over streams that all fork from the first and join it again.
    fn fork(&mut self, block: &'a [Stmt], streams: &[StreamId]) {
        if has_jumps(block) {
            return;
        }
        let scope = self.scope(block, true, streams);
        for (later, earlier, dependence) in self.pairs_in(block) {
            let (Some(&to), Some(&from)) = (scope.unit_of.get(&later), scope.unit_of.get(&earlier))
            else {
                continue;
            };
            for &stream in scope.streams[from].iter().filter(|_| dependence.on_stream && from < to)
            {
                let signal = Signal::After(scope.units[from].last().site, stream);
                for &waiter in scope.streams[to].iter().filter(|&&waiter| waiter != stream) {
                    self.wait(scope.units[to].first(), Waiter::Stream(waiter), signal, false);
                }
            }
        }
        let (home, Some(first), Some(last)) = (streams[0], scope.units.first(), scope.units.last())
        else {
            return;
        };
        for &side in scope.starts.keys().filter(|&&side| side != home) {
            self.wait(
                first.first(),
                Waiter::Fork(side),
                Signal::Before(first.first(), home),
                false,
            );
            self.wait(
                last.last().site,
                Waiter::Join(home),
                Signal::After(last.last().site, side),
                false,
            );
        }
    }
}

/// Whether a dependence within a unit reaches back to an earlier run of the whole unit.
fn repeats(unit: &Unit, dependence: &Dependence) -> bool {
    let mut own = Vec::new();
    each_stmt(unit.stmts, &mut |stmt| {
        if let Op::Loop { label, .. } = stmt.op {
            own.push(label);
        }
    });
    dependence.distances.iter().any(|(label, _)| !own.contains(label))
}

/// Whether a stream gets no step from the end of one statement to the start of another.
fn is_latest(
    scope: &Scope,
    outline: &Outline,
    [source, consumer]: [SiteId; 2],
    stream: StreamId,
) -> bool {
    let from = outline.extent(source).end;
    let outermost = outline.loops_apart(consumer, source).last();
    let to = outermost.map_or(outline.extent(consumer).start, |outer| outline.extent(outer).end);
    let starts = &scope.starts[&stream];
    let count =
        |from, to| starts.partition_point(|&at| at < to) - starts.partition_point(|&at| at < from);
    if from < to {
        return count(from, to) == 0;
    }
    let mut loops = outline.around(consumer).filter(|outer| matches!(outer.op, Op::Loop { .. }));
    let shared = loops.find(|outer| outline.extent(outer.site).contains(from));
    shared
        .map(|outer| outline.extent(outer.site))
        .is_some_and(|lp| count(from, lp.end) + count(lp.start, to) == 0)
}
