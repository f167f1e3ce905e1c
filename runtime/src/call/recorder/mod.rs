//! Records a call's steps into segments, and submits them.
//!
//! The proof orders the steps of one call, so nothing here looks for hazards between them. The
//! parts, each of which uses only those above it:
//!
//! | Part | Job |
//! |---|---|
//! | [`clocks`] | what is known of the order between the streams |
//! | [`lanes`] | the lanes that the call has borrowed, and their segments |
//! | [`bodies`] | the bodies of device-side tests, until they end |
//! | [`streams`] | records, and waits of streams and of the host |
//! | [`chunks`] | where a long loop is cut |
//! | [`repeats`] | lets one trip of a loop stand for many |
//! | [`gaps`] | whether steps can wait for a callee's |
//! | [`buffers`] | the allocations that the call uses |
//! | [`outgoing`] | tells other calls of this one's steps on them |
//! | [`incoming`] | waits for other calls' steps on them, and zeroes new ones |
//! | [`spares`] | reuses the memory of dropped buffers |
//! | [`steps`], [`checks`] | adds one step |

mod bodies;
mod buffers;
mod checks;
mod chunks;
mod clocks;
mod gaps;
mod incoming;
mod lanes;
mod outgoing;
mod repeats;
mod spares;
mod steps;
mod streams;

use std::sync::{Arc, Weak};

pub(super) use self::buffers::key;
use self::chunks::{Chunks, Cutting, LoopId};
pub(super) use self::clocks::Point;
pub(super) use self::gaps::Gap;
use self::gaps::{Gaps, Treatment};
use self::incoming::Awaited;
pub(super) use self::lanes::LaneIndex;
use self::outgoing::Outgoing;
use self::repeats::{Repeats, Turn};
use self::spares::Spares;
pub(super) use self::steps::NextStep;
pub(super) use self::steps::Test;
pub(super) use self::streams::{Label, Purpose, Streams};
use super::{Info, Marked, Site};
use crate::base::error::{Error, Result};
use crate::segment::StreamIndex;
use crate::tracking::allocation::{Allocation, Blank};
use crate::tracking::coverage::Coverage;
use crate::tracking::explain::Ending;
use crate::tracking::publisher::Publisher;
use crate::tracking::ticket::Ticket;
use crate::tracking::timestamp::Timestamp;
use crate::tracking::view::Region;

/// A recorder is behind a lock only so that another thread can make it [publish](Publisher). Its own
/// thread takes the lock for every step and all but never waits, so this is the kind that is cheapest
/// to release.
pub(super) type Locked = spin::mutex::SpinMutex<Recorder, spin::Yield>;

/// The state of one call and of the pipelines that join it. Its tables are kept for the next call.
pub(super) struct Recorder {
    pub streams: Streams,
    outgoing: Outgoing,
    awaited: Awaited,
    spares: Spares,
    chunks: Chunks,
    repeats: Repeats,
    gaps: Gaps,
    /// The call's work when host code last ran.
    flushed_work: usize,
}

impl Recorder {
    pub fn new() -> Arc<Locked> {
        Arc::new_cyclic(|this: &Weak<Locked>| {
            let (streams, awaited, spares, chunks, repeats, gaps) = Default::default();
            let outgoing = Outgoing::new(this.clone());
            Locked::new(Self {
                streams,
                outgoing,
                awaited,
                spares,
                chunks,
                repeats,
                gaps,
                flushed_work: 0,
            })
        })
    }

    pub fn begin(&mut self, info: &Info) {
        self.streams.begin(info.streams.len(), info.eager);
        self.chunks.begin(std::ptr::from_ref(info).addr());
        self.flushed_work = 0;
    }

    /// Gives back all that the call held.
    pub fn end(&mut self) {
        self.gaps.end();
        // A step may have come after `finish`, in the expression that the function returns.
        if self.streams.has_unsubmitted_steps()
            || !self.outgoing.is_published()
            || self.streams.indices().any(|stream| self.streams.lacks_ticket(stream))
        {
            self.abandon();
        }
        self.outgoing.clear();
        self.spares.clear();
        self.awaited.clear();
        self.chunks.end(&self.streams);
        self.streams.end();
    }

    /// Notes that the call has got to a statement of the user's.
    #[inline]
    pub fn reach(&mut self, site: Site) {
        self.streams.lanes.site = Some(site);
        self.gaps.end();
    }

    #[inline]
    pub fn next_step(&mut self, stream: StreamIndex, site: Site) -> NextStep<'_> {
        let Self { streams, outgoing, awaited, .. } = self;
        outgoing.order_if_owed(streams, site);
        NextStep { streams, outgoing, awaited, stream, site }
    }

    /// Device memory for a new buffer.
    pub fn allocate(
        &mut self,
        lane: LaneIndex,
        bytes: usize,
        blank: Blank,
        site: Site,
    ) -> Result<Arc<Allocation>> {
        let slot = self.spares.take((lane, bytes), &mut self.streams, &mut self.outgoing, site)?;
        let entry = &mut self.outgoing.buffers[slot];
        entry.is_new = true;
        entry.allocation.set_blank(bytes, blank);
        Ok(Arc::clone(&entry.allocation))
    }

    #[inline]
    pub fn trip(&mut self, id: LoopId, counter: usize) -> Result<()> {
        if self.streams.is_in_body() {
            self.streams.count_trip_in_body()?;
        }
        if self.chunks.cuts_before(id, counter, &self.streams) {
            self.streams.submit_all(Ending::Chunk)?;
        }
        Ok(())
    }

    /// The same for a loop whose trips are all alike. Gives the number of trips that are done with.
    #[inline]
    pub fn alike_trip(
        &mut self,
        id: LoopId,
        counter: usize,
        left: usize,
        site: Site,
    ) -> Result<usize> {
        match self.repeats.turn(counter, left, &mut self.streams, site) {
            Turn::Plain => self.trip(id, counter)?,
            Turn::Record => {}
            Turn::Repeated(times) => {
                if times < left {
                    self.streams.submit_all(Ending::Chunk)?;
                }
                return Ok(times);
            }
        }
        Ok(0)
    }

    /// Says that the steps to come on this stream's lane are spread over streams as tasks.
    pub fn begin_tasks(&mut self, home: StreamIndex) {
        self.chunks.cutting = Cutting::Tasks;
        self.streams.lane_mut(home).pooled.segment.has_tasks = true;
    }

    pub fn begin_graph(&mut self) -> Result<()> {
        self.submit_unless_held(Ending::GraphStart)?;
        self.streams.lanes.graph_depth += 1;
        Ok(())
    }

    pub fn end_graph(&mut self) -> Result<()> {
        self.streams.lanes.graph_depth = self.streams.lanes.graph_depth.saturating_sub(1);
        self.submit_unless_held(Ending::GraphEnd)
    }

    /// Whether the steps so far must stay in one graph with those to come.
    fn is_held(&self) -> bool {
        self.streams.lanes.graph_depth > 0 || self.streams.bodies.is_open()
    }

    fn submit_unless_held(&mut self, ending: Ending) -> Result<()> {
        if self.is_held() { Ok(()) } else { self.streams.submit_all(ending) }
    }

    /// Submits the steps so far, so that the device has work while host code runs.
    #[inline]
    pub fn flush(&mut self) -> Result<()> {
        if self.flushed_work == self.streams.work || self.is_held() {
            return Ok(());
        }
        self.flushed_work = self.streams.work;
        self.streams.submit_all(Ending::HostCode)?;
        self.spares.release(&mut self.streams, &mut self.outgoing)
    }

    /// In place of a flush, where the host code is likely to be short and to lead to more steps.
    #[inline]
    pub fn defer(&mut self, gap: Gap, site: Site) -> Result<()> {
        let treatment = self.gaps.treatment(gap, site);
        // A step that no graph can hold gains nothing by waiting, and other ranks may be waiting for it.
        let gains_nothing = self.streams.has_uncaptured_call || self.streams.lanes.eager;
        if treatment == Treatment::FlushAndTime || gains_nothing {
            self.flush()?;
        }
        if treatment == Treatment::Pass {
            return Ok(());
        }
        if self.streams.lanes.iter().any(|lane| lane.gpu.backend().is_timed()) {
            self.gaps.start_timing(gap, site);
        } else {
            self.gaps.take_for_short(gap, site);
        }
        Ok(())
    }

    /// Comes when a pipeline that has joined the call returns.
    pub fn finish_callee(&mut self) -> Result<()> {
        self.streams.lanes.note_callees_return(&self.outgoing.call);
        self.spares.trim_now_and_then(&mut self.streams, &mut self.outgoing)
    }

    /// Lets any thread or call that gets one of the buffers order itself after the steps so far.
    pub fn expose(&mut self) {
        self.repeats.give_up();
        self.outgoing.expose(&self.streams);
    }

    /// The same, and this call's own later steps then follow them too where they conflict.
    pub fn expose_and_order(&mut self, site: Site) {
        self.repeats.give_up();
        self.outgoing.order(&mut self.streams, site);
        self.streams.bodies.is_serial |= self.streams.bodies.is_open();
    }

    /// Notes a buffer that is made anew on each trip of the open bodies.
    pub fn note_new_in_body(&mut self, buffer: Region) {
        self.streams.bodies.unused.push(buffer);
    }

    /// Exposes the buffers, before `run` calls its function. Gives what [`Self::end_run`] needs.
    #[inline]
    pub fn begin_run(&mut self) -> usize {
        self.outgoing.begin_run(&self.streams)
    }

    /// Makes later steps follow all that the function has done and that its marks do not show.
    #[inline]
    pub fn end_run(&mut self, depth: usize, marks: &[Marked], site: Site) {
        self.outgoing.end_run(depth, marks, &mut self.streams, site);
    }

    /// Submits everything, and gives each buffer and stream a fence for the work on it.
    fn publish(&mut self, ending: Ending) -> Result<()> {
        spares::note_dropped(&mut self.streams, &self.outgoing);
        self.streams.submit_all(ending)?;
        self.outgoing.publish(&mut self.streams)?;
        for stream in self.streams.indices() {
            if self.streams.lacks_ticket(stream) {
                self.streams.ticket(stream)?;
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.publish(Ending::Return)?;
        let mut tracers = self.streams.lanes.iter().filter_map(|lane| lane.gpu.0.tracer.as_ref());
        tracers.try_for_each(|tracer| tracer.write_finished())
    }

    /// Forgets the open bodies, as if they had never begun.
    pub fn discard_bodies(&mut self) {
        self.streams.bodies.clear();
    }

    /// Runs what has been recorded, but for any open bodies, and waits for it whatever fails.
    #[cold]
    pub fn abandon(&mut self) {
        self.streams.bodies.clear();
        self.drain();
    }

    fn drain(&mut self) {
        self.streams.drain();
        self.outgoing.publish(&mut self.streams).expect("finished steps need no claims");
    }

    /// Submits everything, makes the host `wait`, and reports the faults that the wait has covered.
    pub fn host_wait<T>(&mut self, wait: impl FnOnce(&mut Streams) -> Result<T>) -> Result<T> {
        if self.streams.bodies.is_open() {
            return Err(Error::argument(
                "the host cannot wait in the body of a test that the device controls; wait after it",
            ));
        }
        spares::note_dropped(&mut self.streams, &self.outgoing);
        self.streams.submit_all(Ending::HostWait)?;
        let answer = wait(&mut self.streams)?;
        self.streams.retire_tickets();
        self.awaited.retire(&self.streams);
        self.spares.trim(&mut self.streams, &mut self.outgoing)?;
        self.streams
            .lanes
            .check_faults(|stream, tick| self.streams.clocks.may_be_done(stream, tick))?;
        Ok(answer)
    }

    /// The same for a wait for these streams.
    pub fn sync(&mut self, awaited: &[StreamIndex]) -> Result<()> {
        let clocks = &self.streams.clocks;
        let is_covered =
            |stream| awaited.iter().any(|&it| clocks.precedes(stream, clocks.tick(stream), it));
        if self.streams.indices().all(is_covered) {
            self.streams.note_all_awaited();
        }
        self.host_wait(|streams| streams.sync(awaited.iter().copied()))
    }

    /// The same for all streams.
    pub fn sync_all(&mut self) -> Result<()> {
        self.streams.note_all_awaited();
        self.host_wait(Streams::sync_all)
    }

    /// Publishes, and gives tickets for `stream` and for all work that is not known to precede it.
    pub fn tickets_for_pending(&mut self, stream: StreamIndex) -> Result<Vec<Arc<Ticket>>> {
        self.publish(Ending::Return)?;
        let mut tickets = Vec::new();
        for other in self.streams.indices() {
            let clocks = &self.streams.clocks;
            let is_implied = other != stream && clocks.precedes(other, clocks.tick(other), stream);
            if clocks.is_running(other) && !is_implied {
                tickets.push(self.streams.ticket(other)?);
            }
        }
        Ok(tickets)
    }

    /// The steps that a wait for the stream's present end answers for.
    pub fn coverage(&mut self, stream: StreamIndex) -> Coverage {
        let (gpu, call) =
            (self.streams.lane(stream).gpu.id(), self.streams.lanes.outcome().clone());
        Coverage { gpu, call, ticks: self.streams.clocks.possibly_before(stream) }
    }

    pub fn timestamp(&mut self, stream: StreamIndex, site: Site) -> Result<Timestamp> {
        let slot = self.next_step(stream, site).timestamp()?;
        let (gpu, call) = (self.streams.lane(stream).gpu.clone(), self.outgoing.call.clone());
        Ok(Timestamp { slot, call, coverage: self.coverage(stream), gpu })
    }
}

impl Publisher for Locked {
    fn try_publish(&self) -> Option<Vec<Arc<Ticket>>> {
        let mut recorder = self.try_lock()?;
        let published = recorder.publish(Ending::Requested).and_then(|()| {
            let Recorder { spares, streams, outgoing, .. } = &mut *recorder;
            spares.release_everything(streams, outgoing)
        });
        if let Err(error) = published {
            // The error is the call's own, and it gets it when it next submits.
            recorder.streams.lanes.outcome().note_refusal(&error);
            recorder.drain();
        }
        let streams = &mut recorder.streams;
        let running = Vec::from_iter(streams.indices().filter(|&it| streams.clocks.is_running(it)));
        Some(running.into_iter().filter_map(|stream| streams.ticket(stream).ok()).collect())
    }
}
