//! Tests of the checker and the scheduler, on their own input and with no Rust front end.

mod notation;
mod verdicts;
