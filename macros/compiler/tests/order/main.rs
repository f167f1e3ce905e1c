//! Tests of the checker and the scheduler, on their own input and with no Rust front end.

mod generate;
mod judge;
mod limits;
mod messages;
mod mutants;
mod notation;
mod random;
mod scheduling;
mod simulate;
mod trace;
mod verdicts;
