//! How long a segment keeps the device busy, which decides what a graph can gain and lose.
//!
//! A graph saves the host's time for each launch, and the device's between launches. In return it
//! starts after the earlier work of all of its streams, and its events fire at its end. So a segment
//! is timed now and then, with events at both ends of each of its streams.

use std::time::{Duration, Instant};

use crate::backend::cuda::command::Summary;
use crate::backend::cuda::handles::Event;
use crate::backend::cuda::queues::Queues;
use crate::base::error::Result;
use crate::segment::StreamIndex;

/// The host's time for a plain launch, until it has been measured, and the most that is believed.
pub(super) const USUAL_LAUNCH: f32 = 3e-6;
const LONGEST_LAUNCH: f32 = 8e-6;

/// Past this time for each launch, the gaps between launches no longer matter.
const BRIEF_LAUNCH: f32 = 12e-6;

/// What a timing may include besides the work: the wait for an idle device to start, and the
/// events alone.
const STARTING_SLACK: f32 = 15e-6;
const EVENT_SLACK: f32 = 4e-6;

/// On streams, the time that work may take to pass to each further stream. A graph saves that too.
const HANDOVER_SLACK: f32 = 8e-6;

/// A steady segment is timed once in this many, or more rarely if that would add more than this
/// share to its cost.
const STEADY_GAP: u32 = 64;
const STEADY_SHARE: f32 = 0.02;

/// What it costs to time one stream, in launches: two timed events, and reading them.
const TIMING_WEIGHT: f32 = 5.0;

/// The most timings in a row that a segment needs to be trusted again.
const MOST_DOUBT: u32 = 32;

/// How long the host waits for a first timing. If the device is keeping up, it comes within this.
const PATIENCE: Duration = Duration::from_micros(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pace {
    /// It takes the device no longer than it takes the host to issue it on streams. So even with no
    /// overlap at all, one graph of it is no slower than the streams.
    Quick,
    /// Its launches are short, so a graph that adds no order gains.
    Brief,
    /// No graph gains.
    Slow,
}

/// What is known of the pace of one structure.
pub(super) struct Gauge {
    pace: Option<Pace>,
    /// The largest size at which it has been timed.
    size: u64,
    /// The host's time for a plain launch in it.
    pub launch_time: f32,
    /// The device's time for each launch when it is in a graph.
    pub graph_time: f32,
    timing: Option<Timing>,
    /// The issues between timings, and those left until the next.
    gap: u32,
    countdown: u32,
    rng: fastrand::Rng,
    /// The quicker timings in a row that it takes to be believed, and those so far.
    doubt: u32,
    streak: u32,
    /// The last timing was dropped, because something had held up the host.
    has_dropped: bool,
}

/// One issue of a segment, between events.
pub(super) struct Timing {
    starts: Vec<Event>,
    ends: Vec<Event>,
    began: Instant,
    host_time: f32,
    /// The host's time on the events of all streams but one, for which an idle device waits.
    events_time: f32,
    /// What it would cost to issue on streams, in launches.
    weight: f32,
    size: u64,
    was_idle: bool,
    used_graphs: bool,
    has_been_awaited: bool,
}

impl Default for Gauge {
    fn default() -> Self {
        Self {
            pace: None,
            size: 0,
            launch_time: USUAL_LAUNCH,
            graph_time: USUAL_LAUNCH / 3.0,
            timing: None,
            gap: 1,
            countdown: 0,
            rng: fastrand::Rng::with_seed(0),
            doubt: 1,
            streak: 0,
            has_dropped: false,
        }
    }
}

impl Gauge {
    /// Counts an issue, learns from a timing that has ended, and tells whether another is due.
    pub fn advance(&mut self, size: u64) -> bool {
        self.countdown = self.countdown.saturating_sub(1);
        let is_first = self.pace.is_none();
        if let Some(timing) = self.timing.take_if(|timing| timing.has_ended(is_first))
            && let Ok(device_time) = timing.device_time()
        {
            self.learn(&timing, device_time);
        }
        self.timing.is_none() && (self.countdown == 0 || self.pace_at(size).is_none())
    }

    /// A timing says nothing of a much larger size, unless it was slow already.
    pub fn pace_at(&self, size: u64) -> Option<Pace> {
        self.pace.filter(|&pace| pace == Pace::Slow || size / 2 <= self.size)
    }

    pub fn expect(&mut self, timing: Timing) {
        self.timing = Some(timing);
    }

    fn learn(&mut self, timing: &Timing, device_time: f32) {
        let launch_time = timing.host_time / timing.weight;
        // A build, a first launch or the system may have left the device waiting for the host.
        let is_suspect = launch_time > LONGEST_LAUNCH && !self.has_dropped;
        if timing.used_graphs {
            // An idle device waits while the host patches the graph and launches it.
            let delay = if timing.was_idle { timing.host_time } else { 0.0 };
            self.graph_time = (device_time - delay).max(0.0) / timing.weight;
        } else {
            self.launch_time = launch_time.min(LONGEST_LAUNCH);
        }
        let slack = match (timing.used_graphs, timing.was_idle) {
            (true, false) => EVENT_SLACK,
            (true, true) => STARTING_SLACK,
            (false, _) => STARTING_SLACK + HANDOVER_SLACK * (timing.ends.len() - 1) as f32,
        };
        let pace = match (device_time - slack) / timing.weight {
            each if each <= 1.05 * self.launch_time => Pace::Quick,
            each if each <= BRIEF_LAUNCH => Pace::Brief,
            _ => Pace::Slow,
        };
        self.has_dropped = is_suspect && pace != Pace::Quick && Some(pace) != self.pace;
        if !self.has_dropped {
            self.size = self.size.max(timing.size);
            let cost = Timing::weight(timing.starts.len());
            self.observe(pace, STEADY_GAP.max((cost / (STEADY_SHARE * timing.weight)) as u32));
        }
    }

    /// Bad news is believed at once. Good news takes longer each time that it has turned out wrong.
    fn observe(&mut self, pace: Pace, longest_gap: u32) {
        let known = *self.pace.get_or_insert(pace);
        if pace == known {
            if self.gap >= STEADY_GAP {
                self.doubt = (self.doubt - 1).max(1);
            }
            // A slow segment has no graph that could be doing harm, so it needs less watching.
            let growth = if pace == Pace::Slow && self.gap > 1 { 4 } else { 2 };
            (self.gap, self.streak) = ((growth * self.gap).min(longest_gap), 0);
        } else if pace > known {
            (self.pace, self.doubt) = (Some(pace), (2 * self.doubt).min(MOST_DOUBT));
            (self.gap, self.streak) = (1, 0);
        } else {
            (self.gap, self.streak) = (1, self.streak + 1);
            if self.streak >= self.doubt {
                (self.pace, self.streak) = (Some(pace), 0);
            }
        }
        // At an even beat it could meet only the quick ones of runs that take turns.
        self.countdown = self.gap - 1 - self.rng.u32(..=(self.gap - 1) / 2);
    }
}

impl Timing {
    /// What it costs to time a segment with this many streams, in launches.
    pub fn weight(streams: usize) -> f32 {
        TIMING_WEIGHT * streams as f32
    }

    pub fn start(
        streams: &[StreamIndex],
        Summary { weight, size, .. }: Summary,
        queues: &mut Queues,
    ) -> Result<Self> {
        let was_idle = queues.are_all_idle();
        let (starts, events_time) = time_each(streams, queues)?;
        Ok(Self {
            starts,
            ends: Vec::new(),
            began: Instant::now(),
            host_time: 0.0,
            events_time,
            weight,
            size,
            was_idle,
            used_graphs: false,
            has_been_awaited: false,
        })
    }

    pub fn stop(
        mut self,
        streams: &[StreamIndex],
        used_graphs: bool,
        queues: &mut Queues,
    ) -> Result<Self> {
        (self.host_time, self.used_graphs) = (self.began.elapsed().as_secs_f32(), used_graphs);
        let (ends, events_time) = time_each(streams, queues)?;
        (self.ends, self.events_time) = (ends, self.events_time + events_time);
        Ok(self)
    }

    fn has_ended(&mut self, is_worth_a_wait: bool) -> bool {
        let has_ended = || self.ends.iter().rev().all(Event::is_done);
        if is_worth_a_wait && !std::mem::replace(&mut self.has_been_awaited, true) {
            let start = Instant::now();
            while !has_ended() && start.elapsed() < PATIENCE {}
        }
        has_ended()
    }

    /// From the first start to the last end, less what the timing has added.
    fn device_time(&self) -> Result<f32> {
        let since_first = |event: &Event| event.seconds_since(&self.starts[0]);
        let first =
            self.starts[1..].iter().try_fold(0.0, |t, it| since_first(it).map(|s| s.min(t)))?;
        let last = self.ends.iter().try_fold(0.0, |t, it| since_first(it).map(|s| s.max(t)))?;
        Ok((last - first) as f32 - self.events_time)
    }
}

/// An event at the end of each stream, and the host's time on all but one of them.
fn time_each(streams: &[StreamIndex], queues: &mut Queues) -> Result<(Vec<Event>, f32)> {
    // The streams of a graph all end on the one that launched it.
    let mut runners = Vec::from_iter(streams.iter().map(|&stream| queues.end(stream).stream));
    runners.sort_unstable();
    runners.dedup();
    let (began, count) = (Instant::now(), runners.len() as f32);
    let events = runners.into_iter().map(|stream| queues.timed_event(stream));
    let events = events.collect::<Result<_>>()?;
    Ok((events, began.elapsed().as_secs_f32() * (count - 1.0) / count))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pace that is believed after each timing.
    fn beliefs(timings: &[Pace]) -> Vec<Pace> {
        let mut gauge = Gauge::default();
        let believe = |&pace: &Pace| {
            gauge.observe(pace, STEADY_GAP);
            gauge.pace.unwrap()
        };
        timings.iter().map(believe).collect()
    }

    #[test]
    fn a_slow_timing_counts_at_once_and_makes_quick_ones_count_less() {
        use Pace::{Quick as Q, Slow as S};
        assert_eq!(beliefs(&[S, Q, S, Q, Q, S, Q, Q, Q, Q]), [S, Q, S, S, Q, S, S, S, S, Q]);
    }

    #[test]
    fn a_segment_that_is_slow_every_third_time_ends_up_on_streams() {
        let timings = [Pace::Quick, Pace::Quick, Pace::Slow].repeat(10);
        assert!(beliefs(&timings)[6..].iter().all(|&pace| pace == Pace::Slow));
    }
}
