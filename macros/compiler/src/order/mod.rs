//! The proof of ordering. This module sees integer ids only, never syntax or spans.

mod dependence;
pub mod ir;
mod limit;
mod math;
mod needless;
pub mod report;
pub mod schedule;
mod state;
mod survey;
mod walk;

pub use limit::Limit;

use ir::Program;
use report::Report;

/// Finds a program's races and other faults, and if it has none for certain, its needless waits.
///
/// # Errors
/// If the program is too large to check.
pub fn check(program: &Program) -> Result<Report, Limit> {
    Limit::admit(program)?;
    let survey = survey::Survey::new(program)?;
    let faults = walk::walk(&survey, walk::Purpose::Faults)?;
    let may_compile = faults.iter().all(|fault| fault.unless.is_some());
    let needless = if may_compile { needless::find(&survey, &faults) } else { Vec::new() };
    Ok(Report { faults, needless })
}
