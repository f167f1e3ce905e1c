//! Counts the trips of a loop whose trips all queue the same steps, so that some can be skipped.

use super::Call;
use super::origin::Work;
use crate::base::error::Result;

/// The trips that such a loop has left.
pub struct AlikeTrips<Range> {
    range: Range,
    counter: usize,
    /// As far as the types and the trips so far have shown, a trip has no effect on the host.
    is_alike: bool,
}

impl<Range: Iterator> AlikeTrips<Range> {
    /// `range` is a standard range.
    #[inline]
    pub fn new(range: Range, is_alike: bool) -> Self {
        Self { range, counter: 0, is_alike }
    }

    /// Starts a trip, or gives false if the loop is over.
    #[track_caller]
    #[inline]
    pub fn begin(&mut self, call: &Call<'_>, loop_id: u32) -> Result<bool> {
        while let left @ 1.. = self.range.size_hint().0 {
            let mut skipped = 0;
            if self.is_alike {
                skipped = call.alike_trip(loop_id, self.counter, left)?;
            } else {
                call.trip(loop_id, self.counter)?;
            }
            self.range.nth(skipped.saturating_sub(1));
            self.counter = self.counter.wrapping_add(skipped.max(1));
            if skipped == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives `work`, and notes whether `function`, which has returned it, may have had an effect.
    #[inline]
    pub fn checked<F, W: Work>(&mut self, function: &F, work: W) -> W {
        if self.counter == 1 {
            self.is_alike &= work.origin().is(function);
        }
        work
    }
}
