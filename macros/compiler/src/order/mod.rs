//! The proof of ordering. This module sees integer ids only, never syntax or spans.
//!
//! [`check`] takes a [`Program`] and gives a [`Report`]. [`schedule`] first chooses streams and
//! waits for a sequential program, then has the same proof verify them.
//!
//! | Part | Job |
//! |---|---|
//! | `survey` | what the text shows: positions, liveness, the variables that loops carry |
//! | `math` | polynomials over unknown integers, and a solver that refutes facts about them |
//! | `state` | worlds, their marks, and how worlds merge |
//! | `walk` | what each statement does to a world, and the faults that it meets |
//! | `needless` | which waits the proof never relied on |
//!
//! # Why no fault is missed
//!
//! At each point of the program the walk holds some *worlds*. A world gives each variable a
//! polynomial over unknowns, states *facts* about the unknowns, and has *marks*. A mark is either
//! an access, with the streams and events known to be ordered after it, or memory that may be
//! unwritten. It has a region and a *guard*: more facts, outside which it does not apply.
//!
//! **The invariant.** For every real run that reaches the point, there is a world and a value for
//! its unknowns such that the variables are right, the facts hold, and
//!
//! - each access that the host has not waited for has a mark whose guard holds, whose region holds
//!   its memory, and whose streams and events really are ordered after it; or else a later access
//!   has one that is ordered after it and conflicts with all that it does;
//! - each unwritten element lies in an unwritten mark whose guard holds.
//!
//! A use of memory is passed only if, for every mark on its root, the user is ordered after the mark
//! or the solver refutes *facts, guard and overlap* together. With the invariant, that is the rule
//! of happens-before. It remains to see that each move keeps the invariant.
//!
//! - **Steps, records and waits** change who is ordered after a mark exactly as CUDA does. The slots
//!   of rings are known by then, because a world is first split by their possible values.
//! - **A pool's member** is taken to be after a mark only if the last statement on that very member
//!   left it so, if all members are, or if one of the mark's own spans of members holds it (`walk::spans`).
//! - **A branch** sends a world both ways with the condition added, and drops a world or a mark
//!   only if the solver refutes it. What the run time checks is added likewise, since a run that
//!   fails the check goes no further and drains its streams.
//! - **A merge** keeps the facts that hold in all its worlds, and the marks of any. A version of a
//!   mark is dropped only for one with no more holders and no stronger a guard. Nothing is
//!   intersected across paths on which an access never happened, which is why an event recorded in
//!   one branch still counts after it.
//! - **The end of a trip** rewrites the world in the next trip's unknowns (`walk::trip`). A mark
//!   that indexes by an old unknown gets a private copy of it, tied to the new ones by its guard:
//!   `grads[l]` becomes `grads[p]` where `l - p = 1`, and later `l - p >= 1`.
//! - **A loop** is walked until every world that comes round is stood for by one that has been
//!   walked, so by induction the invariant holds on every trip.
//!
//! Every cap, on worlds, versions, facts or the solver's work, acts by *forgetting*: a fact, a guard
//! or a holder goes, or a region grows. Each of those keeps the invariant, so a cap can refuse a
//! sound program but never accept a faulty one. The one exception is a [`Limit`], which gives no
//! verdict at all.
//!
//! After a fault, the walk goes on as if its fix were applied. That breaks the invariant, so it is
//! done only when the program is rejected for certain, never after a fault with a proviso.

mod dependence;
pub mod ir;
mod limit;
mod math;
mod needless;
pub mod report;
pub mod schedule;
mod state;
mod survey;
mod task_graph;
mod walk;

pub use limit::Limit;
pub use task_graph::is_task_graph;

use ir::Program;
use report::Report;

/// Finds a program's races and other faults, and if it has none for certain, its needless waits.
///
/// # Errors
/// If the program is too large to check.
pub fn check(program: &Program) -> Result<Report, Limit> {
    Limit::admit(program)?;
    let survey = survey::Survey::new(program)?;
    let mut report = walk::walk(&survey, walk::Purpose::Faults)?;
    if report.faults.iter().all(|fault| fault.unless.is_some()) {
        report.needless = needless::find(&survey, &report.faults);
    }
    Ok(report)
}
