//! How long the host code around a callee takes.
//!
//! Steps stay unsubmitted across a call, so that the callee's join them in one graph. But the
//! function that is called may first read a file, and the device would be idle all that time. So
//! each such gap in the recording is timed, and a gap that has lately been long is flushed before.
//! Reading the clock costs as much as recording a step, so a gap that has been short is only sampled.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::Site;

/// A gap of this length leaves the device idle for longer than a graph could make up.
const LONG: Duration = Duration::from_micros(50);

/// A long timing adds this much to a gap's suspicion, and a short one takes one away. The gap is
/// flushed while it has more than this, so that one interruption of the thread changes no graph.
const STRIKE: u8 = 3;

/// A gap under no suspicion is timed once in this many. It is prime, so as not to beat with a loop.
const SAMPLING: u8 = 23;

/// Where a gap is, at its site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::call) enum Gap {
    /// It is known to be part of a `run`, and so is taken for short at first.
    InRun,
    AfterRun,
    /// It may be any host code. Flushing after its first callee also means that a kernel which
    /// cannot be loaded is that callee's own error.
    BeforePlainCall,
    AfterPlainCall,
}

/// A site's address, whose low bits are free, plus the gap.
type Key = usize;

#[derive(Default)]
pub(super) struct Gaps {
    /// They are kept from call to call.
    histories: FxHashMap<Key, History>,
    /// The gap that is being timed, and its start.
    current: Option<(Key, Instant)>,
}

struct History {
    suspicion: u8,
    /// How many more times it passes before it is sampled.
    countdown: u8,
}

/// What to do at the start of a gap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    Pass,
    Time,
    FlushAndTime,
}

impl Gaps {
    #[inline]
    pub fn treatment(&mut self, gap: Gap, site: Site) -> Treatment {
        let history = self.histories.entry(key(gap, site)).or_insert_with(|| {
            let is_plain = matches!(gap, Gap::BeforePlainCall | Gap::AfterPlainCall);
            History { suspicion: if is_plain { STRIKE + 1 } else { 1 }, countdown: 0 }
        });
        history.countdown = history.countdown.checked_sub(1).unwrap_or(SAMPLING - 1);
        match history.suspicion {
            0 if history.countdown > 0 => Treatment::Pass,
            0..=STRIKE => Treatment::Time,
            _ => Treatment::FlushAndTime,
        }
    }

    pub fn start_timing(&mut self, gap: Gap, site: Site) {
        self.current = Some((key(gap, site), Instant::now()));
    }

    /// For a back end that must not depend on the clock.
    pub fn take_for_short(&mut self, gap: Gap, site: Site) {
        self.learn(key(gap, site), false);
    }

    #[inline]
    pub fn end(&mut self) {
        if let Some((key, start)) = self.current.take() {
            self.learn(key, start.elapsed() > LONG);
        }
    }

    fn learn(&mut self, key: Key, is_long: bool) {
        let Some(History { suspicion, .. }) = self.histories.get_mut(&key) else { return };
        *suspicion = match is_long {
            true => (*suspicion + STRIKE).min(STRIKE + 2),
            false => suspicion.saturating_sub(1),
        };
    }
}

#[inline]
fn key(gap: Gap, site: Site) -> Key {
    std::ptr::from_ref(site).addr() + gap as usize
}
