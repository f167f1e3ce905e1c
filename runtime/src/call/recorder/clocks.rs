//! What a call knows of the order between its streams.
//!
//! Each stream counts its steps in ticks and keeps a vector clock. A clock may understate the
//! order, which costs a redundant wait or fence, but it never overstates it.

use smallvec::SmallVec;

use crate::segment::{Mark, StreamIndex};

/// A stream's steps up to a tick. An event stands for one.
#[derive(Clone, Copy)]
pub(in crate::call) struct Point {
    pub(super) stream: StreamIndex,
    pub(super) tick: u64,
    pub(super) record: Record,
}

/// Where the record of a [`Point`] is.
#[derive(Clone, Copy)]
pub(super) enum Record {
    /// There is none, so a wait for the point waits for all of its stream's steps so far.
    None,
    /// At `position` in its segment. It is its stream's record number `ordinal`.
    InSegment { position: u32, ordinal: u64, snapshot: Snapshot },
    /// At `position` in the conditional body with this serial number. Bodies have no ticks.
    InBody { position: u32, serial: u64 },
}

impl Point {
    /// Comes before everything.
    pub const NOWHERE: Self = Self { stream: 0, tick: 0, record: Record::None };
}

/// Names the clock that a stream had at a record. Events are `Copy`, so they cannot own theirs.
type Snapshot = u64;

/// The snapshot of a stream that has waited for no other.
const EMPTY: Snapshot = 0;

/// A call may make records for ever, so it keeps only the latest.
const KEPT_SNAPSHOTS: usize = 4096;

#[derive(Default)]
pub(super) struct Clocks {
    streams: Vec<StreamClock>,
    /// A ring, which grows as it is first used.
    snapshots: Vec<Vec<u64>>,
    last_snapshot: Snapshot,
    /// A snapshot was wanted that is no longer kept, so some order may be unknown.
    has_gaps: bool,
}

#[derive(Default)]
struct StreamClock {
    /// Counts steps and waits.
    tick: u64,
    /// The last tick that the host has waited for.
    done: u64,
    /// For each other stream, the last tick that comes before this one's next step.
    known: Vec<u64>,
    records: u64,
    submitted_records: u64,
}

impl Clocks {
    /// Starts again, with this many streams.
    pub fn reset(&mut self, streams: usize) {
        (self.has_gaps, self.last_snapshot) = (false, EMPTY);
        self.streams.resize_with(streams, StreamClock::default);
        for clock in &mut self.streams {
            let mut known = std::mem::take(&mut clock.known);
            known.clear();
            *clock = StreamClock { known, ..StreamClock::default() };
        }
    }

    pub fn add_stream(&mut self) {
        self.streams.push(StreamClock::default());
    }

    #[inline]
    pub fn tick(&self, stream: StreamIndex) -> u64 {
        self.of(stream).tick
    }

    #[inline]
    pub fn done(&self, stream: StreamIndex) -> u64 {
        self.of(stream).done
    }

    /// Counts a step or a wait, and gives its tick.
    #[inline]
    pub fn advance(&mut self, stream: StreamIndex) -> u64 {
        self.of_mut(stream).tick += 1;
        self.tick(stream)
    }

    /// The stream's steps so far.
    pub fn end(&self, stream: StreamIndex) -> Point {
        Point { stream, tick: self.tick(stream), record: Record::None }
    }

    /// The same, for a record at this position in the segment.
    pub fn record(&mut self, stream: StreamIndex, position: u32) -> Point {
        let clock = &mut self.streams[usize::from(stream)];
        clock.records += 1;
        let mut snapshot = EMPTY;
        if !clock.known.is_empty() {
            self.last_snapshot += 1;
            snapshot = self.last_snapshot;
            let place = snapshot as usize % KEPT_SNAPSHOTS;
            self.snapshots.resize_with(self.snapshots.len().max(place + 1), Vec::new);
            self.snapshots[place].clone_from(&clock.known);
        }
        let record = Record::InSegment { position, ordinal: clock.records, snapshot };
        Point { stream, tick: clock.tick, record }
    }

    pub fn note_submitted(&mut self, stream: StreamIndex) {
        let clock = self.of_mut(stream);
        clock.submitted_records = clock.records;
    }

    /// How a back end names a record, unless it is in the segment that is being recorded.
    pub fn mark(&self, stream: StreamIndex, ordinal: u64) -> Option<Mark> {
        let ago = self.of(stream).submitted_records.checked_sub(ordinal)?;
        // A later record of the same stream orders at least as much.
        Some(Mark { stream, ago: u32::try_from(ago).unwrap_or(u32::MAX) })
    }

    /// Whether a tick of `earlier` is known to come before the next step of `later`.
    pub fn precedes(&self, earlier: StreamIndex, tick: u64, later: StreamIndex) -> bool {
        let known = self.of(later).known.get(usize::from(earlier)).copied().unwrap_or(0);
        tick == 0 || earlier == later || tick <= known.max(self.done(earlier))
    }

    /// Whether a stream has steps that the host has not waited for.
    pub fn is_running(&self, stream: StreamIndex) -> bool {
        self.tick(stream) > self.done(stream)
    }

    pub fn are_all_done(&self) -> bool {
        self.streams.iter().all(|clock| clock.tick <= clock.done)
    }

    pub fn note_wait(&mut self, stream: StreamIndex, point: Point) {
        let mut known = std::mem::take(&mut self.of_mut(stream).known);
        known.resize(self.streams.len(), 0);
        for (known, &tick) in known.iter_mut().zip(self.known_at(point)) {
            *known = tick.max(*known);
        }
        known[usize::from(point.stream)] = point.tick.max(known[usize::from(point.stream)]);
        self.of_mut(stream).known = known;
    }

    pub fn note_host_wait(&mut self, point: Point) {
        let before = self.ticks_before(point);
        self.streams.iter_mut().zip(before).for_each(|(it, tick)| it.done = tick.max(it.done));
    }

    pub fn note_all_done(&mut self) {
        self.streams.iter_mut().for_each(|clock| clock.done = clock.tick);
    }

    /// Whether the host may have waited for a tick. Unlike the rest, this errs towards yes.
    pub fn may_be_done(&self, stream: StreamIndex, tick: u64) -> bool {
        self.has_gaps || tick <= self.done(stream)
    }

    /// For each stream, the last tick that may come before this one's next step.
    pub fn possibly_before(&mut self, stream: StreamIndex) -> SmallVec<[u64; 4]> {
        if self.has_gaps {
            return self.streams.iter().map(|clock| clock.tick).collect();
        }
        SmallVec::from_slice(&self.ticks_before(self.end(stream)))
    }

    /// For each stream, the last tick that is known to come before a point or at it.
    fn ticks_before(&mut self, point: Point) -> SmallVec<[u64; 16]> {
        let mut ticks = SmallVec::from_slice(self.known_at(point));
        ticks.resize(self.streams.len(), 0);
        ticks[usize::from(point.stream)] = point.tick;
        ticks
    }

    /// What a point's stream knew of the others there.
    fn known_at(&mut self, point: Point) -> &[u64] {
        match point.record {
            Record::InSegment { snapshot: EMPTY, .. } => &[],
            Record::InSegment { snapshot, .. } => {
                let is_kept = self.last_snapshot - snapshot < KEPT_SNAPSHOTS as u64;
                self.has_gaps |= !is_kept;
                if is_kept { &self.snapshots[snapshot as usize % KEPT_SNAPSHOTS] } else { &[] }
            }
            _ => &self.of(point.stream).known,
        }
    }

    #[inline]
    fn of(&self, stream: StreamIndex) -> &StreamClock {
        &self.streams[usize::from(stream)]
    }

    #[inline]
    fn of_mut(&mut self, stream: StreamIndex) -> &mut StreamClock {
        &mut self.streams[usize::from(stream)]
    }
}
