//! Groups a program's steps into the units that are given streams.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Ambition, Constraints, MAX_STREAMS};
use crate::order::dependence::Dependences;
use crate::order::ir::{LabelId, Memory, Op, SiteId, Stmt, VarId, each_stmt};
use crate::order::math::gcd;
use crate::order::report::{Fault, Fix};
use crate::order::survey::{Extent, Survey};

/// Uploads, kernels and downloads overlap fully on this many streams.
const COPY_RING: u32 = 4;

/// Statements in a row whose steps are scheduled as one.
pub struct Unit<'a> {
    /// One statement, or an `if` with the step that tests its flag.
    pub stmts: &'a [Stmt],
    pub shape: Shape,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// On one stream.
    Plain,
    /// A loop whose trips take turns on so many streams.
    Ring(u32, VarId),
    /// One graph: it starts and ends on one stream, and may fork in between.
    Sealed,
}

impl Unit<'_> {
    pub fn first(&self) -> SiteId {
        self.stmts[0].site
    }

    pub fn last(&self) -> &Stmt {
        &self.stmts[self.stmts.len() - 1]
    }

    pub fn steps(&self) -> Vec<SiteId> {
        let mut steps = Vec::new();
        each_stmt(self.stmts, &mut |stmt| steps.extend(is_step(stmt).then_some(stmt.site)));
        steps
    }
}

pub struct Outline<'a> {
    pub body: &'a [Stmt],
    survey: &'a Survey<'a>,
    constraints: &'a Constraints,
    /// Each statement, with the one around it.
    stmts: FxHashMap<SiteId, (&'a Stmt, Option<SiteId>)>,
    /// The statements that a `break` or `continue` inside can leave for one further out.
    leaky: FxHashSet<SiteId>,
}

fn is_step(stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::Step { .. } | Op::Run { .. })
}

fn any_stmt(block: &[Stmt], test: impl Fn(&Stmt) -> bool) -> bool {
    let mut found = false;
    each_stmt(block, &mut |stmt| found |= test(stmt));
    found
}

pub fn has_steps(block: &[Stmt]) -> bool {
    any_stmt(block, is_step)
}

pub fn has_jumps(block: &[Stmt]) -> bool {
    any_stmt(block, |stmt| matches!(stmt.op, Op::Break(_) | Op::Continue(_) | Op::Return { .. }))
}

fn label(stmt: &Stmt) -> Option<LabelId> {
    match stmt.op {
        Op::Loop { label, .. } | Op::Block { label, .. } => Some(label),
        _ => None,
    }
}

impl<'a> Outline<'a> {
    pub fn new(survey: &'a Survey<'a>, constraints: &'a Constraints) -> Self {
        let body = &survey.program.body;
        let stmts = body.iter().map(|stmt| (stmt.site, (stmt, None))).collect();
        let mut outline = Self { body, survey, constraints, stmts, leaky: FxHashSet::default() };
        each_stmt(body, &mut |stmt| {
            for child in stmt.op.blocks().into_iter().flatten() {
                outline.stmts.insert(child.site, (child, Some(stmt.site)));
            }
            if let Op::Break(target) | Op::Continue(target) = stmt.op {
                let left =
                    outline.around(stmt.site).take_while(|outer| label(outer) != Some(target));
                let left: Vec<_> = left.map(|outer| outer.site).collect();
                outline.leaky.extend(left);
            }
        });
        outline
    }

    pub fn extent(&self, site: SiteId) -> Extent {
        self.survey.extent(self.stmts[&site].0)
    }

    /// The statements around one, innermost first.
    pub fn around(&self, site: SiteId) -> impl Iterator<Item = &'a Stmt> {
        let parent = |site: SiteId| self.stmts[&site].1.map(|parent| self.stmts[&parent].0);
        std::iter::successors(parent(site), move |stmt| parent(stmt.site))
    }

    /// The loops around `site` that are not around `other`, innermost first.
    pub fn loops_apart(&self, site: SiteId, other: SiteId) -> impl Iterator<Item = SiteId> {
        let position = self.extent(other).start;
        let apart =
            self.around(site).take_while(move |outer| !self.extent(outer.site).contains(position));
        apart.filter(|outer| matches!(outer.op, Op::Loop { .. })).map(|outer| outer.site)
    }

    pub fn is_leaky(&self, site: SiteId) -> bool {
        self.leaky.contains(&site)
    }

    pub fn is_test(&self, site: SiteId) -> bool {
        self.constraints.tests.contains(&site)
    }

    fn is_sealed(&self, site: SiteId) -> bool {
        self.is_test(site) || self.constraints.graphs.contains(&site)
    }

    /// Whether a fault needs a host wait between two statements of one graph.
    pub fn bars_cure(&self, fault: &Fault) -> bool {
        let Some(earlier) = fault.earlier.as_ref().filter(|_| fault.fix != Some(Fix::Wait)) else {
            return false;
        };
        let position = self.extent(earlier.site).start;
        let holds_both =
            |outer: &Stmt| self.is_sealed(outer.site) && self.extent(outer.site).contains(position);
        self.around(fault.site).any(holds_both)
    }

    /// The units of a block, in order. Inside a graph, each statement of the block is one.
    pub fn units(
        &self,
        mut block: &'a [Stmt],
        in_graph: bool,
        ring_size: &dyn Fn(&Stmt) -> u32,
        units: &mut Vec<Unit<'a>>,
    ) {
        while let Some(first) = block.first() {
            let is_if = |next: &Stmt| matches!(next.op, Op::If { .. }) && self.is_test(next.site);
            let (stmts, rest) =
                block.split_at(1 + usize::from(is_step(first) && block.get(1).is_some_and(is_if)));
            block = rest;
            let last = &stmts[stmts.len() - 1];
            let shape = match last.op {
                _ if !has_steps(stmts) => continue,
                _ if self.is_sealed(last.site) && !in_graph => Shape::Sealed,
                Op::Loop { counter, .. } if ring_size(last) > 1 => {
                    Shape::Ring(ring_size(last), counter)
                }
                _ if in_graph || is_step(last) => Shape::Plain,
                _ => {
                    last.op
                        .blocks()
                        .into_iter()
                        .for_each(|inner| self.units(inner, false, ring_size, units));
                    continue;
                }
            };
            units.push(Unit { stmts, shape });
        }
    }

    /// How many streams a loop's trips can take turns on with no wait inside it.
    pub fn ring_size(&self, stmt: &Stmt, dependences: &Dependences, ambition: Ambition) -> u32 {
        let Op::Loop { label, body, .. } = &stmt.op else { return 1 };
        let is_obstacle = |inner: &Stmt| {
            self.is_sealed(inner.site)
                || matches!(inner.op, Op::Loop { .. }) && has_steps(inner.op.blocks()[0])
        };
        if ambition >= Ambition::Paths
            || self.is_sealed(stmt.site)
            || self.is_leaky(stmt.site)
            || any_stmt(body, is_obstacle)
        {
            return 1;
        }
        let extent = self.extent(stmt.site);
        let (mut spacing, mut host_waits) = (0, false);
        each_stmt(body, &mut |later| {
            let all = (later.site, SiteId(0))..=(later.site, SiteId(u32::MAX));
            for (&(_, earlier), dependence) in dependences.pairs.range(all) {
                if extent.contains(self.extent(earlier).start) {
                    host_waits |=
                        dependence.on_host || !dependence.if_on_host.is_empty() || !is_step(later);
                    let own = dependence.distances.iter().filter(|(of, _)| of == label);
                    spacing = own.fold(spacing, |all, &(_, trips)| gcd(all, trips.into()));
                }
            }
        });
        let copies = |inner: &Stmt| matches!(&inner.op, Op::Step { accesses, .. } if accesses.iter().any(|a| a.memory == Some(Memory::Host)));
        let most = if any_stmt(body, copies) { COPY_RING } else { MAX_STREAMS };
        let most = dependences.trips.get(label).map_or(most, |&trips| most.min(trips as u32));
        if host_waits || (spacing > 0 && ambition > Ambition::Rings) {
            return 1;
        }
        (1..=most).rfind(|&size| spacing % u64::from(size) == 0).unwrap_or(1)
    }
}
