//! The addresses that hold results of failed launches.

use std::ops::Range;
use std::sync::Arc;

use super::log::LoggedStep;
use super::outcome::{Fault, Outcome};
use super::trail::Touch;
use crate::base::error::Result;
use crate::memory::range_map::RangeMap;
use crate::memory::{Extent, Space};
use crate::segment::Access;

#[derive(Default)]
pub(super) struct Spoiled(RangeMap<Cause>);

#[derive(Clone)]
struct Cause {
    fault: Arc<Fault>,
    /// For host memory, the call that wrote it. That call or its `Pending` gives the error, and
    /// from then on the program can change the memory unseen.
    call: Option<u64>,
}

impl Spoiled {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The fault behind any spoiled memory that a step reads.
    pub fn read_by(&self, step: &LoggedStep<'_>) -> Option<Arc<Fault>> {
        let mut reads = step.touches.iter().filter(|touch| touch.access.reads());
        reads.find_map(|touch| self.find(touch.addresses.clone(), scope(touch, step))).cloned()
    }

    /// Follows a step, which is doomed if it has a `fault`.
    pub fn apply(&mut self, step: &LoggedStep<'_>, fault: Option<&Arc<Fault>>) {
        for touch in step.touches.iter().filter(|touch| touch.access.writes()) {
            let addresses = touch.addresses.clone();
            if let Some(fault) = fault {
                let cause = Cause { fault: Arc::clone(fault), call: scope(touch, step) };
                self.0.insert(addresses, cause);
            } else if touch.access == Access::Overwrite {
                self.0.remove(addresses);
            }
        }
    }

    pub fn forget(&mut self, addresses: Range<u64>) {
        self.0.remove(addresses);
    }

    pub fn add(&mut self, other: &Self) {
        for (addresses, cause) in other.0.iter() {
            self.0.insert(addresses, cause.clone());
        }
    }

    pub fn check(&self, extent: Extent, call: Option<&Outcome>) -> Result<()> {
        let call = call.filter(|_| extent.space != Space::Device).map(|call| call.id);
        self.find(extent.addresses(), call).map_or(Ok(()), |fault| Err(fault.report()))
    }

    pub fn reported_parts(&self, extent: Extent) -> Vec<Range<u64>> {
        let parts = self.0.within(extent.addresses());
        let reported = parts.filter(|(_, cause)| cause.call.is_none() && cause.fault.is_reported());
        reported.map(|(addresses, _)| addresses).collect()
    }

    fn find(&self, addresses: Range<u64>, call: Option<u64>) -> Option<&Arc<Fault>> {
        let (_, cause) = self.0.within(addresses).find(|(_, cause)| cause.call == call)?;
        Some(&cause.fault)
    }
}

fn scope(touch: &Touch, step: &LoggedStep<'_>) -> Option<u64> {
    touch.is_host.then_some(step.call.id)
}
