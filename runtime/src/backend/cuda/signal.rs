//! Lets the host learn of the end of a short graph a microsecond before the driver would tell it.
//!
//! The graph's last node is a kernel that waits for the one before it, and then sets a flag in pinned
//! memory. The host watches that flag for a while, and after that asks the driver as usual. So a
//! failure of the device, which leaves the flag clear, is reported as by any other wait.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use super::context::Context;
use super::handles::HostCell;
use crate::base::error::Result;

/// A longer wait would gain too little.
const PATIENCE: Duration = Duration::from_micros(100);

/// The flag of one stream.
pub(super) struct Signal {
    cell: HostCell,
    /// The stream's position after the latest graph that sets the flag.
    position: u64,
    /// Whether no earlier graph can set it too.
    is_trusted: bool,
}

impl Signal {
    pub fn new(context: &'static Context) -> Result<Self> {
        Ok(Self { cell: HostCell::new(context)?, position: 0, is_trusted: false })
    }

    pub fn address(&self) -> u64 {
        self.cell.address()
    }

    /// Comes before the launch of a graph that sets the flag, which takes its stream to `position`.
    /// The host has waited for the stream up to `finished`.
    pub fn expect(&mut self, position: u64, finished: u64) {
        (self.is_trusted, self.position) = (finished >= self.position, position);
        self.flag().store(0, Release);
    }

    /// Waits briefly, and tells whether the stream has been seen to reach `position`.
    pub fn confirms(&self, position: u64) -> bool {
        if !self.is_trusted || self.position != position {
            return false;
        }
        let start = Instant::now();
        while self.flag().load(Acquire) == 0 {
            if start.elapsed() > PATIENCE {
                return false;
            }
        }
        true
    }

    fn flag(&self) -> &AtomicU64 {
        &self.cell.words()[0]
    }
}
