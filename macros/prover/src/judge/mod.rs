//! Gives a verdict on a launch, from its footprint.
//!
//! A proof needs the solver to find a fault impossible. A refutation needs more than the solver's
//! word: its threads are put into the exact terms, and must be seen to meet whatever the data.

mod cover;
mod filling;
mod listing;
mod meetings;
mod races;
mod rows;
mod screen;
mod unwritten;

pub(crate) use filling::outputs;
use gpu_pipeline_ir::{Kernel, Op};
use races::Scope;

use crate::budget::Budget;
use crate::footprint::{Footprint, Touch, Visit};
use crate::launch::{Launch, Threads};
use crate::solver::{Answer, Question, Side};
use crate::term::{Point, Range, Term, Terms, Varies};
use crate::{Doubt, Finding, Thread};

/// The most steps that the questions about one launch may take.
const STEPS: usize = 2_000_000;

/// What is known of the threads of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Unless a thread faults, none races with another, reads unwritten shared memory, or misses a
    /// barrier that the others wait at.
    Proved,
    /// There is a witness to a fault.
    Refuted(Finding),
    /// Neither could be shown.
    Unknown(Doubt),
}

/// A verdict, and what else was proved along with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Judgement {
    /// See [`Verdict`].
    pub verdict: Verdict,
    /// A bit for each buffer, in order, that is `#[out]` and wholly written unless a thread faults.
    pub filled: u16,
    /// Whether an `#[out]` buffer that is not filled might be, by a larger grid.
    pub may_be_short: bool,
}

/// Values for the variables of one thread on one trip.
type Values<'t> = Vec<(Term<'t>, i128)>;

/// One launch that is being judged.
struct Trial<'t> {
    footprint: Footprint<'t>,
    budget: &'t Budget,
    /// Fences can order what barriers do not, so no access is then sure to be a fault.
    has_fences: bool,
}

/// Judges every launch that `launch` describes.
pub fn judge(kernel: &Kernel, launch: &Launch) -> Judgement {
    let budget = Budget::new(STEPS);
    let terms = Terms::default();
    let trial = Trial::new(&terms, kernel, launch, &budget);
    let mut verdict = trial.verdict();
    if let (Verdict::Refuted(finding), Threads::Counted) = (verdict, launch.shape.threads) {
        verdict = for_any_count(kernel, finding);
    }
    let mut filled = 0;
    if trial.footprint.is_complete && !matches!(verdict, Verdict::Refuted(_)) {
        filled = trial.filled(verdict == Verdict::Proved);
        verdict = trial.short_grid(launch, filled).map_or(verdict, Verdict::Refuted);
    }
    if terms.has_overflowed() {
        return Judgement {
            verdict: Verdict::Unknown(Doubt::TooHard),
            filled: 0,
            may_be_short: true,
        };
    }
    Judgement { verdict, filled, may_be_short: trial.may_be_short(filled) }
}

/// A race that two blocks have in every launch that `launch` describes.
pub fn race_between_blocks(kernel: &Kernel, launch: &Launch) -> Option<Finding> {
    let (budget, terms) = (Budget::new(STEPS), Terms::default());
    match Trial::new(&terms, kernel, launch, &budget).races_in(&[Scope::TwoBlocks]) {
        Verdict::Refuted(finding) if !terms.has_overflowed() => Some(finding),
        _ => None,
    }
}

/// A count on the device is data, so a witness stands only if a count of one has its threads.
fn for_any_count(kernel: &Kernel, finding: Finding) -> Verdict {
    let runs_whole_blocks =
        kernel.any(&kernel.body, &|it| matches!(it.op, Op::Barrier | Op::Warp(_)));
    let runs = |thread: Thread| thread.block == 0 && (runs_whole_blocks || thread.rank == 0);
    match finding {
        Finding::Race { first, second, .. } if !runs(first.thread) || !runs(second.thread) => {
            Verdict::Unknown(Doubt::Race { sites: [first.site, second.site], is_on_data: false })
        }
        Finding::Unwritten { read, .. } if !runs(read.thread) => {
            Verdict::Unknown(Doubt::Unwritten { site: read.site })
        }
        Finding::Divergence { site, arrives, .. } if !runs(arrives) => {
            Verdict::Unknown(Doubt::Divergence { site })
        }
        _ => Verdict::Refuted(finding),
    }
}

/// The first refutation, or else the first doubt. One about data hides none of another kind.
fn worst(verdicts: impl IntoIterator<Item = Verdict>) -> Verdict {
    let is_on_data = |it| matches!(it, Verdict::Unknown(Doubt::Race { is_on_data: true, .. }));
    let mut worst = Verdict::Proved;
    for verdict in verdicts {
        match verdict {
            Verdict::Refuted(_) => return verdict,
            _ if worst == Verdict::Proved => worst = verdict,
            Verdict::Unknown(_) if is_on_data(worst) && !is_on_data(verdict) => worst = verdict,
            _ => {}
        }
    }
    worst
}

impl<'t> Trial<'t> {
    fn new(terms: &'t Terms<'t>, kernel: &'t Kernel, launch: &Launch, budget: &'t Budget) -> Self {
        let has_fences = kernel.any(&kernel.body, &|instruction| instruction.op == Op::Fence);
        Self { footprint: Footprint::new(terms, kernel, launch), budget, has_fences }
    }

    fn verdict(&self) -> Verdict {
        let completeness = |trial: &Self| match trial.footprint.is_complete {
            true => Verdict::Proved,
            false => Verdict::Unknown(Doubt::TooHard),
        };
        let checks = [Self::meetings, Self::races, Self::unwritten_reads, completeness];
        worst(checks.iter().map(|check| check(self)))
    }

    /// Requires one side's thread to make a visit. Of the many facts that bounds checks leave, it
    /// takes those that are likely to bear on `subject`.
    fn assume_visit(
        &self,
        question: &mut Question<'t>,
        side: Side,
        visit: &Visit<'t>,
        subject: Term<'t>,
    ) {
        let has_data = Varies::of(visit.guard.iter().copied().chain([subject])).with(Varies::DATA);
        let facts = visit.facts.iter().filter(|fact| has_data || !fact.varies().with(Varies::DATA));
        let facts: Vec<_> = facts.copied().collect();
        let (first, rest) =
            facts.split_at(facts.len().min(self.footprint.positions.facts.len() + 8));
        let last = &rest[rest.len().saturating_sub(12)..];
        question.assume(side, visit.guard.iter().chain(first).chain(last).copied());
    }

    /// Where one side's thread is in an answer.
    fn values(
        &self,
        question: &Question<'t>,
        answer: &[i128],
        side: Side,
        visit: &Visit<'t>,
    ) -> Values<'t> {
        let variables = self
            .footprint
            .positions
            .variables(&visit.trips, Varies::THREAD | Varies::BLOCK | Varies::TRIPS);
        variables
            .into_iter()
            .map(|variable| (variable, question.value(answer, variable, side)))
            .collect()
    }

    /// Whether no thread that meets a condition can touch one byte.
    fn never_touches(&self, touch: &Touch<'t>, byte: i128, condition: Term<'t>) -> bool {
        let overlaps = touch.offset.is_in(Range::new(byte - touch.size + 1, byte));
        if overlaps.value() == Some(0) {
            return true;
        }
        let mut question = Question::new(Varies::NEVER);
        question.assume(Side::First, [overlaps, condition]);
        self.assume_visit(&mut question, Side::First, &touch.visit, touch.offset);
        matches!(question.solve(self.budget), Answer::Impossible)
    }
}

/// Whether a thread is sure to make a visit, unless its data makes it fault first.
fn is_sure_to_make<'t>(point: &mut Point<'t>, visit: &Visit<'t>) -> bool {
    visit.guard.iter().all(|&one| point.holds(one))
        && !visit.facts.iter().any(|&one| point.fails(one))
}
