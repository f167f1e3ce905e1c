//! A lane's streams, and the order between them.
//!
//! A record is only a position in a stream. An event is recorded for it when another stream waits
//! for it or when more work is about to bury it, and a wait that is known to hold already is not
//! issued. So a graph can stand for any number of records and waits at no cost for each.

use std::collections::VecDeque;
use std::sync::Arc;

use super::command::KernelCall;
use super::context::Context;
use super::early::Placed;
use super::handles::{Event, Stream};
use super::signal::Signal;
use crate::backend::Priority;
use crate::base::error::Result;
use crate::segment::{Mark, StreamIndex};

/// How many of a stream's records are kept. A wait for an older one waits for a later one instead.
const KEPT_RECORDS: usize = 64;

/// The first `position` things that were put on a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Point {
    pub stream: StreamIndex,
    position: u64,
}

pub(super) struct Queues {
    context: &'static Context,
    queues: Vec<Queue>,
    /// Whether the work that is being issued is known to take no longer than its issue.
    pub is_quick: bool,
}

#[derive(Default)]
struct Queue {
    /// One for each priority, made when first used.
    streams: [Option<Stream>; 2],
    priority: Priority,
    issued: u64,
    /// The host has waited for this much.
    finished: u64,
    /// Whether the present position has been given out, and has no event yet.
    promised: bool,
    events: VecDeque<(u64, Arc<Event>)>,
    marks: VecDeque<Point>,
    /// How much of each other stream this one has waited for.
    seen: Vec<u64>,
    /// The stream's latest steps ran in a graph on another stream, and end at this point there.
    /// The point is after all that is on this stream, which waits for it before any more work.
    behind: Option<Point>,
    /// The last thing issued, if it was a kernel.
    last_kernel: Option<Placed>,
    /// The position after the last work that is not known to be quick.
    doubtful: u64,
    /// Made for the first graph that sets it.
    signal: Option<Signal>,
}

impl Queues {
    pub fn new(context: &'static Context) -> Self {
        Self { context, queues: Vec::new(), is_quick: false }
    }

    fn queue(&mut self, stream: StreamIndex) -> &mut Queue {
        if self.queues.len() <= stream.into() {
            self.queues.resize_with(usize::from(stream) + 1, Queue::default);
        }
        &mut self.queues[usize::from(stream)]
    }

    pub fn indices(&self) -> impl Iterator<Item = StreamIndex> + use<> {
        (0..self.queues.len()).map(|index| index as StreamIndex)
    }

    /// The end of a stream's work so far.
    pub fn end(&mut self, stream: StreamIndex) -> Point {
        let queue = self.queue(stream);
        queue.behind.unwrap_or(Point { stream, position: queue.issued })
    }

    /// The same, for a wait that may come after more work.
    pub fn record(&mut self, stream: StreamIndex) -> Point {
        let queue = self.queue(stream);
        queue.promised |= queue.behind.is_none();
        self.end(stream)
    }

    /// Notes some records at one point, which later segments can name.
    #[inline]
    pub fn add_marks(&mut self, stream: StreamIndex, point: Point, count: usize) {
        let marks = &mut self.queue(stream).marks;
        for _ in 0..count.min(KEPT_RECORDS) {
            if marks.len() == KEPT_RECORDS {
                marks.pop_front();
            }
            marks.push_back(point);
        }
    }

    pub fn find_mark(&mut self, mark: Mark) -> Point {
        let marks = &self.queue(mark.stream).marks;
        let found = marks.get(marks.len().saturating_sub(mark.ago as usize + 1));
        found.copied().unwrap_or_else(|| self.end(mark.stream))
    }

    pub fn is_finished(&mut self, point: Point) -> bool {
        self.queue(point.stream).finished >= point.position
    }

    /// Whether the host has waited for every stream.
    pub fn are_all_idle(&self) -> bool {
        self.queues.iter().all(|queue| queue.finished >= queue.issued)
    }

    /// Whether all unfinished work is known to be quick, asking the device if need be.
    pub fn hold_only_quick_work(&mut self) -> bool {
        let context = self.context;
        self.queues.iter_mut().all(|queue| {
            if queue.doubtful > queue.finished
                && queue.event_after(queue.doubtful, context).is_ok_and(|(_, it)| it.is_done())
            {
                queue.doubtful = 0;
            }
            queue.doubtful <= queue.finished
        })
    }

    /// Takes note of the waits that were made through fences.
    pub fn catch_up(&mut self) {
        for index in 0..self.queues.len() {
            let Queue { events, issued, finished, .. } = &self.queues[index];
            let is_end =
                |(position, event): &(u64, Arc<Event>)| position == issued && event.is_reached();
            if finished < issued && events.back().is_some_and(is_end) {
                self.finish(index);
            }
        }
    }

    /// Notes that all of a stream has finished, and so has all that it waited for.
    fn finish(&mut self, index: usize) {
        self.queues[index].finished = self.queues[index].issued;
        for other in 0..self.queues[index].seen.len() {
            let seen = self.queues[index].seen[other];
            self.queues[other].finished = self.queues[other].finished.max(seen);
        }
    }

    /// The stream on which to put one piece of work.
    pub fn work(&mut self, stream: StreamIndex) -> Result<&Stream> {
        let (context, queue) = (self.context, self.next_position(stream)?);
        queue.last_kernel = None;
        queue.stream(context)
    }

    /// The same for a graph that ends by setting the stream's signal.
    pub fn signalling_work(&mut self, stream: StreamIndex) -> Result<&Stream> {
        self.work(stream)?;
        let (context, queue) = (self.context, self.queue(stream));
        let (position, finished) = (queue.issued, queue.finished);
        queue.signal(context)?.expect(position, finished);
        queue.stream(context)
    }

    pub fn signal_address(&mut self, stream: StreamIndex) -> Result<u64> {
        let context = self.context;
        Ok(self.queue(stream).signal(context)?.address())
    }

    /// The stream on which to put a kernel, with whether it is to be launched early.
    #[inline]
    pub fn place(&mut self, stream: StreamIndex, call: KernelCall) -> Result<(&Stream, bool)> {
        let (context, queue) = (self.context, self.next_position(stream)?);
        let placed = match &queue.last_kernel {
            Some(before) => Placed::on_stream_after(before, call, context),
            None => Placed::in_turn(call, context),
        };
        queue.last_kernel = Some(placed);
        Ok((queue.stream(context)?, placed.is_early))
    }

    /// Makes each stream's next kernel start only when all before it has finished.
    pub fn end_early_kernels(&mut self) {
        self.queues.iter_mut().for_each(|queue| queue.last_kernel = None);
    }

    /// An event that notes when the stream's work so far ends. It is no work itself, so the host
    /// need not wait for it.
    pub fn timed_event(&mut self, stream: StreamIndex) -> Result<Event> {
        let (context, queue) = (self.context, self.queue(stream));
        queue.last_kernel = None;
        Event::timed_after(queue.stream(context)?)
    }

    #[inline]
    fn next_position(&mut self, stream: StreamIndex) -> Result<&mut Queue> {
        if let Some(point) = self.queue(stream).behind {
            self.issue_wait(stream, point)?;
            self.queue(stream).behind = None;
        }
        let (context, is_quick, queue) = (self.context, self.is_quick, self.queue(stream));
        queue.advance(context)?;
        if !is_quick {
            queue.doubtful = queue.issued;
        }
        Ok(queue)
    }

    /// Puts a stream's later work after `point`.
    pub fn wait(&mut self, stream: StreamIndex, point: Point) -> Result<()> {
        match &mut self.queue(stream).behind {
            Some(behind) if behind.stream == point.stream => {
                behind.position = behind.position.max(point.position);
                Ok(())
            }
            &mut Some(behind) => {
                self.issue_wait(stream, behind)?;
                self.queue(stream).behind = None;
                self.issue_wait(stream, point)
            }
            None => self.issue_wait(stream, point),
        }
    }

    /// Puts a stream's later work after all of another's so far.
    pub fn join(&mut self, stream: StreamIndex, other: StreamIndex) -> Result<()> {
        let end = self.record(other);
        self.wait(stream, end)
    }

    /// Notes that `origin` has joined `stream`, and has done that stream's next steps too.
    pub fn delegate(&mut self, stream: StreamIndex, origin: StreamIndex) {
        self.queue(stream).behind = Some(self.record(origin));
    }

    fn issue_wait(&mut self, stream: StreamIndex, point: Point) -> Result<()> {
        let indices = [stream, point.stream].map(usize::from);
        let Ok([queue, source]) = self.queues.get_disjoint_mut(indices) else { return Ok(()) };
        let seen = queue.seen.get(indices[1]).copied().unwrap_or(0);
        if seen.max(source.finished) >= point.position {
            return Ok(());
        }
        queue.advance(self.context)?;
        queue.last_kernel = None;
        let (position, event) = source.event_after(point.position, self.context)?;
        queue.stream(self.context)?.wait(event)?;
        raise(&mut queue.seen, indices[1], position);
        if position == source.issued {
            for (other, &position) in source.seen.iter().enumerate() {
                raise(&mut queue.seen, other, position);
            }
        }
        Ok(())
    }

    /// An event at `point` or after it.
    pub fn event_for(&mut self, point: Point) -> Result<Arc<Event>> {
        let (context, queue) = (self.context, self.queue(point.stream));
        Ok(Arc::clone(queue.event_after(point.position, context)?.1))
    }

    /// Blocks the host until `point`.
    pub fn sync(&mut self, point: Point) -> Result<()> {
        let (context, queue) = (self.context, self.queue(point.stream));
        if queue.finished >= point.position {
            return Ok(());
        }
        if point.position < queue.issued {
            let (position, event) = queue.event_after(point.position, context)?;
            event.sync()?;
            queue.finished = position;
            return Ok(());
        }
        if !queue.signal.as_ref().is_some_and(|signal| signal.confirms(queue.issued)) {
            queue.stream(context)?.sync()?;
        }
        self.finish(point.stream.into());
        Ok(())
    }

    /// Waits for every stream, whatever has failed and whatever is thought to have finished.
    pub fn drain(&mut self) {
        for queue in &mut self.queues {
            for stream in queue.streams.iter().flatten() {
                let _ = stream.sync();
            }
            queue.finished = queue.issued;
        }
    }

    pub fn prioritise(&mut self, stream: StreamIndex, priority: Priority) -> Result<()> {
        let (context, queue) = (self.context, self.queue(stream));
        if queue.priority == priority {
            return Ok(());
        }
        let _bound = context.bind()?;
        let busy = queue.finished < queue.issued;
        let event = busy.then(|| queue.event_after(queue.issued, context).map(|e| e.1.clone()));
        let (event, old) = (event.transpose()?, std::mem::replace(&mut queue.priority, priority));
        queue.last_kernel = None;
        let joined = event.map_or(Ok(()), |event| queue.stream(context)?.wait(&event));
        joined.inspect_err(|_| queue.priority = old)
    }

    /// A bit for each stream of high priority. Streams past the last bit share it.
    pub fn priorities(&self) -> u64 {
        let high = self.queues.iter().enumerate().filter(|(_, q)| q.priority == Priority::High);
        high.fold(0, |bits, (index, _)| bits | 1 << index.min(63))
    }
}

impl Queue {
    fn stream(&mut self, context: &'static Context) -> Result<&Stream> {
        match &mut self.streams[self.priority as usize] {
            Some(stream) => Ok(stream),
            none => Ok(none.insert(Stream::new(context, self.priority)?)),
        }
    }

    fn signal(&mut self, context: &'static Context) -> Result<&mut Signal> {
        match &mut self.signal {
            Some(signal) => Ok(signal),
            none => Ok(none.insert(Signal::new(context)?)),
        }
    }

    /// Moves past the present position, which first gets its event if one was promised.
    #[inline]
    fn advance(&mut self, context: &'static Context) -> Result<()> {
        if self.promised && self.finished < self.issued {
            self.event_after(self.issued, context)?;
        }
        self.promised = false;
        self.issued += 1;
        Ok(())
    }

    /// The earliest event at or after `position`, and where it is.
    fn event_after(
        &mut self,
        position: u64,
        context: &'static Context,
    ) -> Result<(u64, &Arc<Event>)> {
        if self.events.back().is_none_or(|last| last.0 < position) {
            if self.events.len() == KEPT_RECORDS {
                self.events.pop_front();
            }
            let event = Event::after(self.stream(context)?)?;
            self.events.push_back((self.issued, Arc::new(event)));
            self.last_kernel = None;
        }
        let (position, event) = &self.events[self.events.partition_point(|e| e.0 < position)];
        Ok((*position, event))
    }
}

fn raise(positions: &mut Vec<u64>, index: usize, position: u64) {
    positions.resize(positions.len().max(index + 1), 0);
    positions[index] = positions[index].max(position);
}
