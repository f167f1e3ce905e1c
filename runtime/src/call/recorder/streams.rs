//! A call's streams: adding steps to them, and waits between them and of the host.

use std::sync::Arc;

use super::Site;
use super::bodies::Bodies;
use super::clocks::{Clocks, Point, Record};
use super::lanes::{BorrowedLane, LaneIndex, Lanes};
use crate::backend::{Priority, Target};
use crate::base::error::{Error, Result};
use crate::base::id::unique_id;
use crate::segment::fence::Fence;
use crate::segment::{Mark, Op, Step, StreamIndex};
use crate::tracking::explain::Ending;
use crate::tracking::ticket::{Origin, Ticket};

/// The most steps that an eager call submits together.
const LARGEST_EAGER_BATCH: usize = 8;

/// The names of a stream's pipeline and of the stream.
pub(in crate::call) type Label = (&'static str, &'static str);

/// Why a call has a stream that its pipeline does not name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::call) enum Purpose {
    /// It is this stream of a pipeline that has joined the call, from a stream of its caller's.
    Callee { parent: Option<StreamIndex>, depth: u32, index: u16 },
    /// It is one of those that the tasks of `home` are spread over.
    Tasks { home: StreamIndex, index: usize },
    /// To fill a new buffer whose first step is on another device.
    Fill,
}

#[derive(Default)]
pub(in crate::call) struct Streams {
    /// Tells this call's tickets from those of others.
    pub id: u64,
    pub lanes: Lanes,
    pub(super) clocks: Clocks,
    pub(super) bodies: Bodies,
    /// Counts launches, copies, fills and the program's waits, and those that have been submitted.
    pub work: usize,
    pub submitted_work: usize,
    /// The work at the last submission that was not just an eager call's next batch.
    eager_since: usize,
    /// Counts the segments that have ended.
    pub(super) submissions: u64,
    /// The position of the latest record that another stream had no need to wait for, since this was
    /// last taken.
    pub(super) latest_skipped_record: Option<usize>,
    /// Whether an unsubmitted step is a library call that no graph can hold.
    pub has_uncaptured_call: bool,
    /// By stream index, which is unique across lanes.
    slots: Vec<Slot>,
}

#[derive(Default)]
struct Slot {
    /// Absent until the stream is opened.
    lane: Option<LaneIndex>,
    label: Label,
    purpose: Option<Purpose>,
    /// The latest ticket, and the tick that it follows.
    ticket: Option<(Arc<Ticket>, u64)>,
    /// The latest point that the run time has recorded for itself.
    spare_point: Option<Point>,
}

impl Streams {
    pub fn begin(&mut self, named: usize, eager: bool) {
        (self.id, self.work, self.submitted_work, self.eager_since) = (unique_id(), 0, 0, 0);
        self.lanes.begin(eager);
        self.clocks.reset(named);
        self.slots.resize_with(named, Slot::default);
    }

    pub fn end(&mut self) {
        self.slots.clear();
        self.lanes.end();
    }

    pub fn indices(&self) -> impl Iterator<Item = StreamIndex> + use<> {
        (0..=StreamIndex::MAX).take(self.slots.len())
    }

    pub fn open(
        &mut self,
        stream: StreamIndex,
        lane: LaneIndex,
        priority: Priority,
        label: Label,
    ) -> Result<()> {
        self.lanes[lane].pooled.prioritise(stream, priority)?;
        let slot = &mut self.slots[usize::from(stream)];
        (slot.lane, slot.label) = (Some(lane), label);
        Ok(())
    }

    /// Opens the stream that the call has for a purpose.
    pub fn open_for(
        &mut self,
        purpose: Purpose,
        lane: LaneIndex,
        priority: Priority,
        label: Label,
    ) -> Result<StreamIndex> {
        let serves = |slot: &Slot| slot.purpose == Some(purpose) && slot.lane == Some(lane);
        let index = self.slots.iter().position(serves).unwrap_or(self.slots.len());
        let stream = StreamIndex::try_from(index).map_err(|_| {
            Error::argument("this call has too many streams; nest its pipelines less deeply")
        })?;
        if index == self.slots.len() {
            self.slots.push(Slot { purpose: Some(purpose), ..Slot::default() });
            self.clocks.add_stream();
        }
        self.open(stream, lane, priority, label).map(|()| stream)
    }

    /// Whether the call has one stream, on one `Gpu`.
    #[inline]
    pub fn is_lone(&self) -> bool {
        self.slots.len() == 1 && self.lanes.len() == 1
    }

    pub fn label(&self, stream: StreamIndex) -> Label {
        self.slots[usize::from(stream)].label
    }

    #[inline]
    pub fn lane_index(&self, stream: StreamIndex) -> LaneIndex {
        self.slots[usize::from(stream)].lane.expect("a stream is opened before it is used")
    }

    #[inline]
    pub fn lane(&self, stream: StreamIndex) -> &BorrowedLane {
        &self.lanes[self.lane_index(stream)]
    }

    #[inline]
    pub fn lane_mut(&mut self, stream: StreamIndex) -> &mut BorrowedLane {
        let index = self.lane_index(stream);
        &mut self.lanes[index]
    }

    /// Adds a step to the segment, outside any conditional body.
    #[inline(always)]
    pub fn push(&mut self, stream: StreamIndex, op: Op, site: Site) {
        let tick = self.clocks.advance(stream);
        self.lane_mut(stream).pooled.segment.steps.push(Step { stream, site, op, tick, number: 0 });
    }

    pub fn record(&mut self, stream: StreamIndex, site: Site) -> Point {
        if let Some(body) = self.bodies.innermost() {
            return body.record(stream, site);
        }
        let steps = &mut self.lane_mut(stream).pooled.segment.steps;
        let position = steps.len() as u32;
        steps.push(Step::new(stream, Op::Record, site));
        self.clocks.record(stream, position)
    }

    /// The stream's steps so far, outside any body, in case another stream comes to need them.
    /// Where there is no other stream, a record would only get in the way of a graph.
    pub fn spare_point(&mut self, stream: StreamIndex, site: Site) -> Point {
        let end = self.clocks.end(stream);
        if self.slots.len() == 1 || self.bodies.is_open() {
            return end;
        }
        let latest = self.slots[usize::from(stream)].spare_point.filter(|it| it.tick == end.tick);
        let point = latest.unwrap_or_else(|| self.record(stream, site));
        *self.slots[usize::from(stream)].spare_point.insert(point)
    }

    pub fn is_in_body(&self) -> bool {
        self.bodies.is_open()
    }

    /// Fails once the host's loops in the open bodies have gone on so long that they may never end.
    pub fn count_trip_in_body(&mut self) -> Result<()> {
        const MOST_TRIPS: usize = 1 << 16;
        self.bodies.trips += 1;
        if self.bodies.trips > MOST_TRIPS {
            return Err(Error::argument("the loops in this body are too long for the device"));
        }
        Ok(())
    }

    /// Whether buffers have been exposed since the open bodies began.
    pub fn is_body_exposed(&self) -> bool {
        self.bodies.is_serial
    }

    /// Starts the other branch of the innermost test.
    pub fn begin_else(&mut self, site: Site) {
        self.bodies.begin_else(site);
    }

    pub fn wait(&mut self, stream: StreamIndex, point: Point, site: Site) -> Result<()> {
        if self.bodies.is_open() {
            return self.wait_in_body(stream, point, site);
        }
        let (position, ordinal) = match point.record {
            // If the body did not run, the event is an older one, of any stream.
            Record::InBody { .. } => {
                return self.indices().try_for_each(|other| self.join(other, stream, site));
            }
            _ if self.clocks.precedes(point.stream, point.tick, stream) => {
                self.note_skipped(stream, point);
                return Ok(());
            }
            Record::None => return self.join(point.stream, stream, site),
            Record::InSegment { position, ordinal, .. } => (position, ordinal),
        };
        let op = if self.lane_index(point.stream) != self.lane_index(stream) {
            Op::Await(self.fence_at(point.stream, ordinal)?)
        } else {
            self.clocks.mark(point.stream, ordinal).map_or(Op::Wait(position), Op::WaitEarlier)
        };
        self.push(stream, op, site);
        self.lane_mut(stream).waits += 1;
        self.clocks.note_wait(stream, point);
        Ok(())
    }

    fn note_skipped(&mut self, stream: StreamIndex, point: Point) {
        if let Record::InSegment { position, ordinal, .. } = point.record
            && point.stream != stream
            && self.clocks.mark(point.stream, ordinal).is_none()
        {
            self.latest_skipped_record = self.latest_skipped_record.max(Some(position as usize));
        }
    }

    /// Whether the steps go straight into one segment, which may hold repeats.
    pub(super) fn may_repeat(&self) -> bool {
        let lanes = &self.lanes;
        lanes.len() == 1
            && lanes[0].pooled.allows_repeats()
            && !(lanes.eager || lanes[0].segment().has_tasks || self.bodies.is_open())
    }

    fn wait_in_body(&mut self, stream: StreamIndex, point: Point, site: Site) -> Result<()> {
        let is_step = self.bodies.innermost().is_some_and(|body| body.wait(stream, point, site));
        self.lane_mut(stream).waits += u64::from(is_step);
        // An event from a branch that may not have run could stand for anything.
        if self.bodies.has_ended(point) { self.join_body(stream, site) } else { Ok(()) }
    }

    /// Makes a stream wait for all the steps of the innermost body so far.
    pub fn join_body(&mut self, stream: StreamIndex, site: Site) -> Result<()> {
        let members = self.bodies.innermost().map(|body| body.members.clone()).unwrap_or_default();
        members.iter().try_for_each(|&member| self.join(member, stream, site))
    }

    /// Makes `to` wait for the steps of `from` so far.
    pub fn join(&mut self, from: StreamIndex, to: StreamIndex, site: Site) -> Result<()> {
        let is_ordered = self.clocks.precedes(from, self.clocks.tick(from), to);
        if from == to || is_ordered && !self.bodies.is_open() {
            return Ok(());
        }
        let point = self.record(from, site);
        self.wait(to, point, site)
    }

    pub fn has_unsubmitted_steps(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.segment().steps.is_empty())
    }

    /// Tells the back end that the host is about to wait for all of the steps so far.
    pub fn note_all_awaited(&mut self) {
        if self.lanes.len() == 1 && !self.bodies.is_open() {
            self.lanes[0].pooled.segment.is_awaited = true;
        }
    }

    /// Comes after each step. An eager call's first steps go singly, so that the device starts at once.
    /// While it runs those, a few can share the cost of a submission.
    #[inline]
    pub fn submit_if_eager(&mut self) -> Result<()> {
        if !self.lanes.eager {
            return Ok(());
        }
        let batch = ((self.submitted_work - self.eager_since) / 2).min(LARGEST_EAGER_BATCH);
        if self.work - self.submitted_work >= batch || self.lanes.are_forced_eager() {
            self.submit_all(Ending::Eager)?;
        }
        Ok(())
    }

    pub fn submit_all(&mut self, ending: Ending) -> Result<()> {
        if ending != Ending::Eager {
            self.eager_since = self.work;
        }
        (self.submitted_work, self.has_uncaptured_call) = (self.work, false);
        (0..self.lanes.len()).try_for_each(|lane| self.submit(lane, ending))
    }

    fn submit(&mut self, lane: LaneIndex, ending: Ending) -> Result<()> {
        self.submissions += 1;
        for stream in self.indices() {
            if self.slots[usize::from(stream)].lane == Some(lane) {
                self.clocks.note_submitted(stream);
            }
        }
        self.lanes.submit(lane, ending, self.bodies.hold_tables())
    }

    fn submitted_mark(&mut self, stream: StreamIndex, ordinal: u64) -> Result<Mark> {
        if self.clocks.mark(stream, ordinal).is_none() {
            self.submit(self.lane_index(stream), Ending::Needed)?;
        }
        Ok(self.clocks.mark(stream, ordinal).expect("the record's segment has been submitted"))
    }

    /// A fence at one of a stream's records.
    pub fn fence_at(&mut self, stream: StreamIndex, ordinal: u64) -> Result<Fence> {
        let mark = self.submitted_mark(stream, ordinal)?;
        self.lane_mut(stream).pooled.backend.fence(Target::Mark(mark))
    }

    /// A ticket after all of a stream's steps so far.
    pub fn ticket(&mut self, stream: StreamIndex) -> Result<Arc<Ticket>> {
        if let Some(ticket) = self.current_ticket(stream) {
            return Ok(Arc::clone(ticket));
        }
        self.submit(self.lane_index(stream), Ending::Needed)?;
        let (call, lane) = (self.id, self.lane_mut(stream));
        let fence = lane.pooled.backend.fence(Target::Stream(stream))?;
        let ticket =
            Ticket::new(fence, Origin { gpu: lane.gpu.id(), lane: lane.pooled.id, stream, call });
        lane.gpu.0.lanes.outstanding.add(&ticket);
        let tick = self.clocks.tick(stream);
        self.slots[usize::from(stream)].ticket = Some((Arc::clone(&ticket), tick));
        Ok(ticket)
    }

    fn current_ticket(&self, stream: StreamIndex) -> Option<&Arc<Ticket>> {
        let (ticket, tick) = self.slots[usize::from(stream)].ticket.as_ref()?;
        (*tick == self.clocks.tick(stream)).then_some(ticket)
    }

    /// Whether a stream has work that nobody outside the call could wait for.
    pub fn lacks_ticket(&self, stream: StreamIndex) -> bool {
        self.clocks.is_running(stream) && self.current_ticket(stream).is_none()
    }

    /// Blocks the host until these streams' submitted steps have finished.
    pub fn sync(&mut self, streams: impl IntoIterator<Item = StreamIndex>) -> Result<()> {
        for stream in streams {
            if self.clocks.is_running(stream) {
                self.lanes.sync(self.lane_index(stream), Target::Stream(stream))?;
                self.clocks.note_host_wait(self.clocks.end(stream));
            }
        }
        Ok(())
    }

    /// The same for all streams, with one wait for each lane.
    pub fn sync_all(&mut self) -> Result<()> {
        for lane in 0..self.lanes.len() {
            let is_busy =
                |&s: &StreamIndex| self.clocks.is_running(s) && self.lane_index(s) == lane;
            let mut busy = self.indices().filter(is_busy);
            match (busy.next(), busy.next()) {
                (None, _) => {}
                (Some(stream), None) => self.lanes.sync(lane, Target::Stream(stream))?,
                _ => self.lanes.sync(lane, Target::All)?,
            }
        }
        self.clocks.note_all_done();
        Ok(())
    }

    /// The same for a point.
    pub fn sync_point(&mut self, point: Point) -> Result<()> {
        match point.record {
            Record::InBody { .. } => self.sync_all(),
            _ if point.tick == 0 || point.tick <= self.clocks.done(point.stream) => Ok(()),
            Record::None => self.sync([point.stream]),
            Record::InSegment { ordinal, .. } => {
                let mark = self.submitted_mark(point.stream, ordinal)?;
                self.lanes.sync(self.lane_index(point.stream), Target::Mark(mark))?;
                self.clocks.note_host_wait(point);
                Ok(())
            }
        }
    }

    /// Whether the steps before a point have finished. If so, that counts as a wait for them.
    pub fn poll(&mut self, point: Point) -> Result<bool> {
        match point.record {
            Record::InSegment { ordinal, .. } if point.tick > self.clocks.done(point.stream) => {
                let fence = self.fence_at(point.stream, ordinal)?;
                if !fence.is_done() {
                    return Ok(false);
                }
                fence.wait()?;
                self.clocks.note_host_wait(point);
            }
            Record::InBody { .. } => {
                for stream in self.indices() {
                    if self.clocks.is_running(stream) && !self.ticket(stream)?.poll() {
                        return Ok(false);
                    }
                }
                self.sync_all()?;
            }
            _ => self.sync_point(point)?,
        }
        Ok(true)
    }

    /// Marks the tickets that the host's waits have covered.
    pub fn retire_tickets(&mut self) {
        for (stream, slot) in (0..).zip(&mut self.slots) {
            let done = self.clocks.done(stream);
            if let Some((ticket, _)) = slot.ticket.take_if(|(_, tick)| *tick <= done) {
                ticket.mark_finished();
            }
        }
    }

    /// Runs what has been recorded and waits for it, whatever fails.
    pub fn drain(&mut self) {
        for lane in 0..self.lanes.len() {
            if let Err(error) = self.submit(lane, Ending::Failure) {
                self.lanes.outcome().note_refusal(&error);
            }
        }
        self.lanes.drain();
        self.clocks.note_all_done();
    }
}
