//! Finds races between the threads of one launch, or proves that there are none. It has no stable
//! API: depend on `gpu-pipeline`.
//!
//! [`judge`] reasons about a kernel before it runs. The [`tracker`] watches the launches that it
//! could not prove, as the CPU back end runs them.

#![forbid(unsafe_code)]

mod budget;
mod finding;
mod footprint;
mod judge;
mod launch;
mod solver;
mod term;
pub mod tracker;
mod verdicts;

pub use finding::{Access, Action, Doubt, Finding, Hint, Line, Thread};
pub use judge::{Judgement, Verdict, judge, race_between_blocks};
pub use launch::{AtMost, Launch, Measure, Quantity, Shape, Threads, quantities};
pub use term::Range;
pub use verdicts::Verdicts;

/// The number of threads in a warp.
const WARP: usize = 32;
