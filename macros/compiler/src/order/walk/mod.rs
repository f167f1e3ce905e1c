//! Follows every path through a program, many at a time.

mod access;
mod eval;
mod faults;
mod flow;
mod focus;
mod lists;
mod loops;
mod memory;
mod pools;
mod spans;
mod trip;
mod waits;
mod wraps;

use std::collections::BTreeSet;

use super::Limit;
use super::dependence::Dependences;
use super::ir::{LabelId, Op, Program, RootId, SiteId, Stmt};
use super::math::{Math, Name};
use super::needless::Needs;
use super::report::Report;
use super::state::{Cuts, Meeting, World};
use super::survey::{Survey, resized};

/// What a walk is to find out, besides faults.
pub enum Purpose<'a> {
    Faults,
    /// Which waits are needed. For this, finished accesses are kept.
    Needs(&'a mut Needs),
    /// Every conflict, in place of the races among them.
    Dependences(&'a mut Dependences),
}

/// Checks a program, and looks for no needless waits.
pub fn report_of(program: &Program) -> Result<Report, Limit> {
    walk(&Survey::new(program)?, Purpose::Faults)
}

pub fn walk<'a>(survey: &'a Survey, purpose: Purpose<'a>) -> Result<Report, Limit> {
    let mut walker = Walker {
        survey,
        math: Math::new(),
        cuts: Cuts::default(),
        faults: faults::Faults::default(),
        unwritten_swaps: BTreeSet::new(),
        exposures: BTreeSet::new(),
        references: BTreeSet::new(),
        purpose,
        jumps: Vec::new(),
        copies: 1,
    };
    let outcome = walker.block(&survey.program.body, vec![World::new(survey.never_opened)]);
    let faults = walker.faults.in_source_order();
    // A fault for certain is a verdict already, and more use than the news that work ran out.
    let is_rejected =
        matches!(walker.purpose, Purpose::Faults) && faults.iter().any(|f| f.unless.is_none());
    match outcome {
        Err(limit) if !is_rejected => Err(limit),
        _ => Ok(Report {
            faults,
            needless: Vec::new(),
            exposures: walker.exposures,
            unwritten_swaps: walker.unwritten_swaps,
        }),
    }
}

struct Walker<'a> {
    survey: &'a Survey<'a>,
    math: Math,
    cuts: Cuts,
    faults: faults::Faults,
    unwritten_swaps: BTreeSet<SiteId>,
    exposures: BTreeSet<SiteId>,
    /// The roots that some access so far was made through.
    references: BTreeSet<RootId>,
    purpose: Purpose<'a>,
    /// Worlds on their way out to an enclosing loop or block.
    jumps: Vec<(Jump, World)>,
    /// How many times the enclosing loops are unrolled.
    copies: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Jump {
    Break(LabelId),
    Continue(LabelId),
}

/// The statement being walked.
#[derive(Clone, Copy)]
struct Here {
    site: SiteId,
    position: u32,
}

impl<'a> Walker<'a> {
    fn block(&mut self, block: &[Stmt], mut worlds: Vec<World>) -> Result<Vec<World>, Limit> {
        for stmt in block {
            if worlds.is_empty()
                || matches!(&self.purpose, Purpose::Needs(needs) if needs.is_complete())
            {
                return Ok(Vec::new());
            }
            self.math.spend(16 * worlds.len());
            worlds = self.stmt(stmt, worlds)?;
        }
        Ok(worlds)
    }

    fn check_effort(&self) -> Result<(), Limit> {
        if self.math.effort > Limit::effort(self.survey.statements()) {
            Err(Limit::Effort)
        } else {
            Ok(())
        }
    }

    fn meeting(&self, position: u32) -> Meeting<'a> {
        Meeting { survey: self.survey, position }
    }

    fn stmt(&mut self, stmt: &Stmt, worlds: Vec<World>) -> Result<Vec<World>, Limit> {
        match &stmt.op {
            Op::If { cond, then, otherwise } => self.branch(stmt, cond, [then, otherwise], worlds),
            Op::Block { label, body } => self.labelled(stmt, *label, body, worlds),
            Op::Loop { label, counter, guard, body } => {
                let (extent, counter) = (self.survey.extent(stmt), Name::Var(*counter));
                let plan = self.survey.plan(extent, counter, guard, body);
                self.repeat(
                    &loops::Loop { extent, label: *label, counter, guard, body, plan },
                    worlds,
                )
            }
            Op::Break(label) => Ok(self.jump(Jump::Break(*label), worlds)),
            Op::Continue(label) => Ok(self.jump(Jump::Continue(*label), worlds)),
            Op::Fail => Ok(Vec::new()),
            _ => self.simple(stmt, worlds),
        }
    }

    /// Walks a statement that has none inside it.
    fn simple(&mut self, stmt: &Stmt, worlds: Vec<World>) -> Result<Vec<World>, Limit> {
        let here = Here { site: stmt.site, position: self.survey.extent(stmt).start };
        let op = self.survey.essence(&stmt.op);
        let mut after = Vec::with_capacity(worlds.len());
        for world in worlds {
            let mut parts = Vec::new();
            for mut part in self.focus(&op, world)? {
                parts.extend(self.perform(&op, here, &mut part).map(|()| part));
            }
            after.extend(self.meeting(here.position).merge(parts, &mut self.math));
        }
        Ok(after)
    }

    /// Returns `None` if the function goes no further in this world.
    fn perform(&mut self, op: &Op, here: Here, world: &mut World) -> Option<()> {
        match op {
            Op::Step { stream, accesses } => self.step(here, stream, accesses, false, world)?,
            Op::Run { stream, accesses } => self.step(here, stream, accesses, true, world)?,
            Op::Host(accesses) => self.host(here, accesses, world),
            Op::Record { event, stream } => self.record(here, event, stream, world)?,
            Op::Assign(pairs) => self.assign(pairs, world)?,
            Op::Store { list, indices, lens, from } => {
                self.store(*list, [indices, lens], *from, world)
            }
            Op::Load { to, list, indices } => self.load(*to, *list, indices, world),
            Op::Wait { stream, event } => self.wait(here, stream, event, world)?,
            Op::Sync(target) => self.sync(here, target, world)?,
            Op::Open(stream) => self.open(here, *stream, world),
            Op::Close(stream) => self.close(here, *stream, world),
            Op::Declare { place, len, written } => {
                self.declare(here, place, len.as_ref(), *written, world)
            }
            Op::Release(access) => self.release(here, access, world),
            Op::Swap(a, b) => self.swap(here, [a, b], world),
            Op::Let(var, value) => self.bind(here, Name::Var(*var), value.as_ref(), world)?,
            Op::Decide(flag) => self.bind(here, Name::Flag(*flag), None, world)?,
            Op::AssumeDisjoint(a, b) => self.vouch([a, b], world),
            Op::HandOver { stream, access } => self.hand_over(here, stream, access, world)?,
            Op::Return { written } => {
                self.leave(here, written, world);
                return None;
            }
            Op::If { .. } | Op::Loop { .. } | Op::Block { .. } => unreachable!("not simple"),
            Op::Break(_) | Op::Continue(_) | Op::Fail => unreachable!("not simple"),
        }
        if matches!(op, Op::Host(_) | Op::Run { .. }) {
            resized(op).into_iter().for_each(|place| self.resize(here, place, world));
        }
        Some(())
    }
}
