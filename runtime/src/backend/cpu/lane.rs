//! Turns segments into queued tasks, and keeps the clocks that order them.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::queues::{Queues, Task};
use super::race::{Clock, Detector, Timeline};
use super::task::Reader;
use crate::backend::{Issued, Lane, Memo, Priority, Refusal, Target};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::id::unique_id;
use crate::base::lock::lock;
use crate::segment::fence::{Fence, Signal, TimeSlot};
use crate::segment::{Mark, Op, Segment, StreamIndex};

/// The records that each stream remembers. A wait for an older one waits for the oldest of these.
const RECORDS_KEPT: usize = 1024;

pub(super) struct CpuLane {
    id: u64,
    queues: Arc<Queues>,
    streams: Vec<Stream>,
    detector: Arc<Mutex<Detector>>,
    background: Option<JoinHandle<()>>,
}

struct Stream {
    timeline: Arc<Timeline>,
    /// What comes before the stream's next task.
    clock: Clock,
    /// The latest first.
    records: VecDeque<Arc<Clock>>,
}

impl CpuLane {
    pub fn new(seed: u64, patience: Duration, detector: Arc<Mutex<Detector>>) -> Result<Self> {
        let queues = Arc::new(Queues::new(seed));
        let theirs = Arc::clone(&queues);
        let background = thread::Builder::new()
            .name("gpu-pipeline-cpu".into())
            .stack_size(8 << 20)
            .spawn(move || theirs.run_overdue(patience))
            .map_err(|cause| {
                let message = format!("the CPU back end cannot start a thread: {cause}");
                Error::new(ErrorKind::Setup, message)
            })?;
        let (id, background) = (unique_id(), Some(background));
        Ok(Self { id, queues, streams: Vec::new(), detector, background })
    }

    fn stream(&mut self, index: StreamIndex) -> &mut Stream {
        for next in self.streams.len()..=usize::from(index) {
            let timeline = Timeline::new(self.id, next as StreamIndex);
            self.streams.push(Stream {
                timeline,
                clock: Clock::default(),
                records: VecDeque::new(),
            });
        }
        &mut self.streams[usize::from(index)]
    }

    fn marked(&mut self, Mark { stream, ago }: Mark) -> Arc<Clock> {
        let records = &self.stream(stream).records;
        records.get(ago as usize).or(records.back()).cloned().unwrap_or_default()
    }

    /// # Safety
    ///
    /// As for [`Queues::push`], which only work needs.
    unsafe fn push(&mut self, index: StreamIndex, task: Task) {
        let Stream { timeline, clock, .. } = self.stream(index);
        clock.raise(timeline, clock.get(timeline) + 1);
        // SAFETY: the caller's promise.
        unsafe { self.queues.push(index.into(), task) };
    }

    fn wait_task(&mut self, waiter: StreamIndex, recorder: StreamIndex, record: &Clock) -> Task {
        self.stream(waiter).clock.merge(record);
        Task::Wait(recorder.into(), record.get(&self.stream(recorder).timeline))
    }

    fn await_task(&mut self, waiter: StreamIndex, fence: &Fence) -> Result<Task> {
        let signal: &dyn Any = &**fence;
        let Some(signal) = signal.downcast_ref::<CpuSignal>() else {
            fence.wait()?;
            return Ok(Task::Await(Box::new(|| ())));
        };
        let lane = self.id;
        let clock = &mut self.stream(waiter).clock;
        clock.merge(&signal.clock);
        clock.prune(lane);
        let (queues, goal) = (Arc::clone(&signal.queues), signal.goal.clone());
        Ok(Task::Await(Box::new(move || queues.reach(&goal))))
    }

    fn timestamp(&mut self, stream: StreamIndex, slot: &TimeSlot) {
        let time = Arc::new(OnceLock::new());
        // SAFETY: a timestamp touches no buffer.
        unsafe { self.push(stream, Task::Stamp(Arc::clone(&time))) };
        let signal = CpuSignal { time: Some(time), ..self.signal(Target::Stream(stream)) };
        slot.get_or_init(|| Arc::new(signal));
    }

    fn signal(&mut self, target: Target) -> CpuSignal {
        let mut clock = Clock::default();
        match target {
            Target::Stream(stream) => clock.merge(&self.stream(stream).clock),
            Target::Mark(mark) => clock.merge(&self.marked(mark)),
            Target::All => self.streams.iter().for_each(|stream| clock.merge(&stream.clock)),
        }
        let goal = clock.on_lane(self.id).collect();
        CpuSignal { queues: Arc::clone(&self.queues), goal, clock, time: None }
    }
}

impl Lane for CpuLane {
    /// Events do not outlive their call.
    fn begin(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.records.clear());
    }

    /// A priority promises no order, so the schedule ignores it.
    fn prioritise(&mut self, _: StreamIndex, _: Priority) -> Result<()> {
        Ok(())
    }

    unsafe fn submit(
        &mut self,
        segment: &Segment,
        _: Option<&mut Memo>,
    ) -> Result<Issued, Refusal> {
        let mut reader = Reader::new(segment);
        let mut records = FxHashMap::<usize, Arc<Clock>>::default();
        // Marks count back from the start of the segment, so its records are added at its end.
        let mut new_records = Vec::new();
        while let Some((index, step)) = reader.next_step() {
            let refusal = |error| Refusal { error, number: step.number };
            let task = match &step.op {
                Op::Timestamp(slot) => {
                    self.timestamp(step.stream, slot);
                    continue;
                }
                Op::Record => {
                    let clock = Arc::new(self.stream(step.stream).clock.clone());
                    new_records.push((step.stream, Arc::clone(&clock)));
                    records.insert(index, clock);
                    continue;
                }
                &Op::Wait(record) => {
                    let recorder = segment.steps[record as usize].stream;
                    self.wait_task(step.stream, recorder, &records[&(record as usize)])
                }
                &Op::WaitEarlier(mark) => {
                    let record = self.marked(mark);
                    self.wait_task(step.stream, mark.stream, &record)
                }
                Op::Await(fence) => self.await_task(step.stream, fence).map_err(refusal)?,
                _ => {
                    reader.uses.clear();
                    let work = reader.work(step);
                    self.stream(step.stream);
                    let Stream { timeline, clock, .. } = &self.streams[usize::from(step.stream)];
                    let mut detector = lock(&self.detector);
                    detector.check(&reader.uses, step.site, timeline, clock).map_err(refusal)?;
                    Task::Work(work)
                }
            };
            // SAFETY: the caller promises the same for the whole segment.
            unsafe { self.push(step.stream, task) };
        }
        for (stream, clock) in new_records {
            let records = &mut self.stream(stream).records;
            records.truncate(RECORDS_KEPT - 1);
            records.push_front(clock);
        }
        self.queues.limit_backlog();
        Ok(Issued::Streams("the CPU back end builds no graphs"))
    }

    fn fence(&mut self, target: Target) -> Result<Fence> {
        Ok(Arc::new(self.signal(target)))
    }

    fn sync(&mut self, target: Target) -> Result<()> {
        self.signal(target).wait()
    }

    fn drain(&mut self) {
        self.signal(Target::All).reach();
    }
}

impl Drop for CpuLane {
    fn drop(&mut self) {
        self.drain();
        self.queues.close();
        if let Some(background) = self.background.take() {
            background.join().ok();
        }
    }
}

struct CpuSignal {
    queues: Arc<Queues>,
    goal: Vec<(usize, u64)>,
    clock: Clock,
    time: Option<Arc<OnceLock<Instant>>>,
}

impl CpuSignal {
    fn reach(&self) {
        self.queues.reach(&self.goal);
        self.clock.observe();
    }

    fn time(&self) -> Option<Instant> {
        self.time.as_ref()?.get().copied()
    }
}

impl Signal for CpuSignal {
    fn is_done(&self) -> bool {
        let is_done = self.queues.has_reached(&self.goal);
        if is_done {
            self.clock.observe();
        }
        is_done
    }

    fn wait(&self) -> Result<()> {
        self.reach();
        Ok(())
    }

    fn seconds_since(&self, start: &dyn Signal) -> Result<f64> {
        let start = (start as &dyn Any).downcast_ref::<Self>().and_then(Self::time);
        let (start, end) = start.zip(self.time()).ok_or_else(|| {
            Error::new(ErrorKind::Argument, "both timestamps must come from the CPU back end")
        })?;
        Ok((end - start).as_secs_f64() - (start - end).as_secs_f64())
    }
}

impl fmt::Debug for CpuSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CpuSignal").field(&self.goal).finish()
    }
}
