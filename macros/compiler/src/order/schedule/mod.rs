//! Chooses streams, events and host waits for a program written in sequential order.

mod plan;

pub use plan::{Awaited, Constraints, Order, Schedule};
