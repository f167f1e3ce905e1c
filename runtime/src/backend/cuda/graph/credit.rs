//! Keeps the host's time on graphs below the time that they save.

use std::time::Instant;

/// The share of the cost of plain launches that may be spent on finding something better.
const ALLOWANCE: f32 = 0.03;

/// A debt of more than this many times the limit is taken for a stall of the machine.
const MOST_DEBT: f32 = 8.0;

/// Seconds of the host's time that may be spent. Whatever is paid from it is timed, and may leave it
/// in debt: nothing more is then spent until savings or the allowance have made that up.
#[derive(Debug)]
pub(super) struct Credit {
    balance: f32,
    /// It saves up no more than this, so that it soon follows a program that changes.
    limit: f32,
}

impl Credit {
    /// It starts half full.
    pub fn new(limit: f32) -> Self {
        Self { balance: limit / 2.0, limit }
    }

    pub fn is_positive(&self) -> bool {
        self.balance > 0.0
    }

    /// Whether it has more than it started with.
    pub fn has_surplus(&self) -> bool {
        self.balance > self.limit / 2.0
    }

    pub fn add(&mut self, seconds: f32) {
        self.balance = (self.balance + seconds).clamp(-MOST_DEBT * self.limit, self.limit);
    }

    /// Notes that plain launches have taken this long.
    pub fn allow_for(&mut self, seconds: f32) {
        self.add(seconds * ALLOWANCE);
    }

    pub fn pay_for<T>(&mut self, action: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = action();
        self.add(-start.elapsed().as_secs_f32());
        result
    }
}
