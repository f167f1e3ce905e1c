//! Tells what comes again and again from what comes once, in bounded memory.

use rustc_hash::FxHashMap;

/// How often each fingerprint has come. At `MOST` different ones, all counts start afresh.
#[derive(Default)]
pub(crate) struct Sightings<const MOST: usize>(FxHashMap<u64, u8>);

impl<const MOST: usize> Sightings<MOST> {
    /// Notes that a fingerprint has come, and gives how often it has so far.
    pub fn sight(&mut self, print: u64) -> u8 {
        if self.0.len() == MOST {
            self.0.clear();
        }
        let count = self.0.entry(print).or_default();
        *count = count.saturating_add(1);
        *count
    }
}
