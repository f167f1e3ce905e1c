//! Correct pipelines: each must compile with no warning, and give the right values under many
//! schedules.

#![forbid(unsafe_code)]
#![deny(warnings)]

mod alike;
mod basics;
mod callees;
mod common;
mod composing;
mod control;
mod device_side;
mod events;
mod finding;
mod implicit;
mod leaving;
mod meaning;
mod operands;
mod paths;
mod places;
mod ranges;
mod recordable;
mod recorded_methods;
mod rings;
mod scheduled;
mod spellings;
mod tasks;
mod traces;
mod unseen;
