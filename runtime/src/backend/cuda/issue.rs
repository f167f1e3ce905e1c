//! Commands as plain calls on streams.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::{ptr, slice};

use smallvec::SmallVec;

use super::command::{Action, Command, Commands, KernelCall, Memset, Purpose, Test};
use super::context::Context;
use super::driver::{cu, sys};
use super::features::Features;
use super::fence::EventFence;
use super::handles::{Event, HostCell, Stream, host};
use super::mailbox;
use super::queues::{Point, Queues};
use super::reporting::Reporting;
use super::staging::Staging;
use crate::base::error::{Error, Result};
use crate::base::stats::Counters;
use crate::faults;
use crate::kernel::launch::Shape;
use crate::memory::{Extent, Space};
use crate::segment::fence::Fence;
use crate::segment::{StepId, StreamIndex};

/// All of a lane that issuing needs.
pub(super) struct Issuer {
    /// Tells the lane's own fences from those of others.
    pub lane: u64,
    pub context: &'static Context,
    pub features: Features,
    pub counters: Arc<Counters>,
    pub staging: Arc<Staging>,
    pub queues: Queues,
    pub reporting: Reporting,
    /// Where the host reads a flag.
    pub flag: HostCell,
    /// The stream on which library calls are captured.
    pub capturer: Option<Stream>,
    /// For each command of the segment that is a record or names one, where that record is.
    pub points: Vec<Point>,
    /// The parameters of the launch that is being issued.
    pub words: Vec<u64>,
}

/// Why a segment's commands were not all issued.
pub(super) struct Halt {
    pub error: Error,
    /// All that come before this one have been.
    pub command: usize,
}

impl Halt {
    /// It held up all of the commands.
    pub fn all(error: Error) -> Self {
        Self { error, command: 0 }
    }

    /// It came after the last.
    pub fn none(error: Error) -> Self {
        Self { error, command: usize::MAX }
    }
}

impl Issuer {
    /// Finds the earlier records that the commands name, before any more are made.
    pub fn begin(&mut self, commands: &Commands, first_id: StepId) {
        self.reporting.begin_segment(first_id, self.queues.are_all_idle());
        if commands.has_early_loads {
            self.queues.end_early_kernels();
        }
        if commands.fused_launches > 0 {
            self.counters.fused_launches.fetch_add(commands.fused_launches, Relaxed);
        }
        self.points.clear();
        self.points.resize(commands.list.len(), Point::default());
        for &(command, mark) in &commands.earlier_waits {
            self.points[command] = self.queues.find_mark(mark);
        }
    }

    /// Issues the fences that no command followed, and lets later segments name the records.
    pub fn end(&mut self, commands: &mut Commands) -> Result<()> {
        for stream in 0..commands.awaits.len() {
            self.await_fences(commands, stream as StreamIndex, usize::MAX)?;
        }
        for index in commands.outermost(0..commands.list.len()) {
            if let Command {
                stream, action: Action::Record, purpose: Purpose::Steps(count), ..
            } = commands.list[index]
            {
                self.queues.add_marks(stream, self.points[index], count as usize);
            }
        }
        Ok(())
    }

    /// Whether nothing that the commands could be made to wait for may be slow.
    pub fn follows_only_quick_work(&mut self, commands: &Commands) -> bool {
        let is_own = |fence: &Fence| event_fence(fence).is_some_and(|it| it.lane == self.lane);
        let mut fences = commands.awaits.iter().flatten();
        !self.features.timing
            || fences.all(|(_, fence)| is_own(fence)) && self.queues.hold_only_quick_work()
    }

    /// # Safety
    ///
    /// As for [`Self::issue`].
    pub unsafe fn issue_all(&mut self, commands: &mut Commands) -> Result<(), Halt> {
        // SAFETY: the caller's promise.
        unsafe { self.issue_range(commands, 0..commands.list.len()) }
    }

    /// # Safety
    ///
    /// As for [`Self::issue`].
    unsafe fn issue_range(
        &mut self,
        commands: &mut Commands,
        range: Range<usize>,
    ) -> Result<(), Halt> {
        let mut index = range.start;
        while index < range.end {
            // SAFETY: the caller's promise.
            unsafe { self.issue(commands, index) }
                .map_err(|error| Halt { error, command: index })?;
            index = commands.end_of(index);
        }
        Ok(())
    }

    /// # Safety
    ///
    /// The commands come from a segment that is safe to submit, and all that this one must follow
    /// has been issued.
    pub unsafe fn issue(&mut self, commands: &mut Commands, index: usize) -> Result<()> {
        let Command { stream, site, .. } = commands.list[index];
        self.await_fences(commands, stream, index + 1).map_err(|error| error.at(site))?;
        let command = &commands.list[index];
        // SAFETY: the caller's promise.
        let issued = unsafe {
            match command.action {
                Action::Kernel(call) => {
                    self.launch(command, call, commands.parameters(&command.action))
                }
                Action::Call(call) => self.call(
                    stream,
                    call,
                    commands.parameters(&command.action),
                    self.reporting.id_of(command.number),
                ),
                Action::Transfer(transfer) => self.transfer(stream, &transfer),
                Action::Memset(memset) => self.memset(stream, memset),
                Action::HostFill { to, pattern, width } => self.fill_on_host(
                    stream,
                    to,
                    &bytemuck::cast_slice(&commands.words[pattern..])[..width],
                ),
                Action::Timestamp(slot) => self.timestamp(stream).map(|fence| {
                    commands.time_slots[slot].get_or_init(|| fence);
                }),
                Action::Record => {
                    self.points[index] = self.queues.record(stream);
                    Ok(())
                }
                // This costs no call unless the stream gets more work.
                Action::Wait(record) if command.purpose == Purpose::Scatter => {
                    self.queues.delegate(stream, commands.list[record].stream);
                    Ok(())
                }
                Action::Wait(record) => self.queues.wait(stream, self.points[record]),
                Action::WaitEarlier => self.queues.wait(stream, self.points[index]),
                Action::Test(test) => self.interpret(commands, index, test),
            }
        };
        issued.map_err(|error| error.at(site))
    }

    /// Makes a stream wait for the fences that its commands before `end` must follow.
    #[inline]
    pub fn await_fences(
        &mut self,
        commands: &mut Commands,
        stream: StreamIndex,
        end: usize,
    ) -> Result<()> {
        let Some(awaits) = commands.awaits.get_mut(usize::from(stream)) else { return Ok(()) };
        while let Some((_, fence)) = awaits.pop_front_if(|(first, _)| *first < end) {
            self.await_fence(stream, &fence)?;
        }
        Ok(())
    }

    fn await_fence(&mut self, stream: StreamIndex, fence: &Fence) -> Result<()> {
        let Some(fence) = event_fence(fence) else { return fence.wait() };
        if fence.lane == self.lane {
            return fence.events.iter().try_for_each(|(point, _)| self.queues.wait(stream, *point));
        }
        // The other lane's work may be slow.
        self.queues.is_quick = false;
        fence.events.iter().try_for_each(|(_, event)| self.queues.work(stream)?.wait(event))
    }

    /// Blocks the host until a stream's work so far has finished.
    pub fn sync(&mut self, stream: StreamIndex) -> Result<()> {
        let end = self.queues.end(stream);
        self.queues.sync(end)
    }

    fn timestamp(&mut self, stream: StreamIndex) -> Result<Fence> {
        Ok(EventFence::of_event(self.context, Event::timed_after(self.queues.work(stream)?)?))
    }

    unsafe fn launch(&mut self, command: &Command, call: KernelCall, words: &[u64]) -> Result<()> {
        self.words.clear();
        self.words.extend_from_slice(words);
        let reporter = self.reporting.on_stream(command.owner, command.number)?;
        call.function.set_reporter(&mut self.words, reporter);
        let (stream, may_be_early) = self.queues.place(command.stream, call)?;
        let is_early = self.features.pdl && may_be_early;
        let mut early = sys::CUlaunchAttribute::new(
            sys::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            1,
        );
        let Shape { blocks, threads, shared_bytes } = call.shape;
        let config = sys::CUlaunchConfig {
            gridDimX: blocks[0],
            gridDimY: blocks[1],
            gridDimZ: blocks[2],
            blockDimX: threads[0],
            blockDimY: threads[1],
            blockDimZ: threads[2],
            sharedMemBytes: shared_bytes,
            hStream: stream.raw(),
            attrs: &mut early,
            numAttrs: is_early.into(),
        };
        let (function, mut pointers) = (call.function.raw(), SmallVec::new());
        call.function.point_at(&self.words, &mut pointers);
        // SAFETY: the words are the function's parameters, and the caller vouches for the memory.
        unsafe { cu!(cuLaunchKernelEx(&config, function, pointers.as_mut_ptr(), ptr::null_mut())) }
    }

    unsafe fn memset(&mut self, stream: StreamIndex, memset: Memset) -> Result<()> {
        let (Memset { to, count, pitch, value }, stream) =
            (memset, self.queues.work(stream)?.raw());
        // SAFETY: the caller vouches for the memory.
        unsafe {
            match pitch {
                1 => cu!(cuMemsetD8Async(to, value, count, stream)),
                _ => cu!(cuMemsetD2D8Async(to, pitch, value, 1, count, stream)),
            }
        }
    }

    unsafe fn fill_on_host(
        &mut self,
        stream: StreamIndex,
        to: Extent,
        element: &[u8],
    ) -> Result<()> {
        self.sync(stream)?;
        // SAFETY: all that comes before the fill has finished, and nothing after it has started.
        let bytes = unsafe { slice::from_raw_parts_mut(host::<u8>(to.address), to.bytes) };
        bytes.chunks_exact_mut(element.len()).for_each(|place| place.copy_from_slice(element));
        Ok(())
    }

    /// Runs a loop or branch from the host, which waits for the flag each time.
    unsafe fn interpret(
        &mut self,
        commands: &mut Commands,
        index: usize,
        test: Test,
    ) -> Result<()> {
        let Command { stream, number, .. } = commands.list[index];
        loop {
            // SAFETY: the caller's promise.
            let is_set = unsafe { self.read_flag(stream, test.flag) }?;
            // A failure may leave the flag set for ever, and the rest would be of no use.
            mailbox::collect();
            if faults::is_doomed(self.reporting.id_of(number)) {
                return Ok(());
            }
            let body = if is_set { index + 1..test.otherwise } else { test.otherwise..test.end };
            // SAFETY: the caller's promise.
            unsafe { self.issue_range(commands, body.clone()) }.map_err(|halt| halt.error)?;
            for command in commands.list[body].iter().filter(|command| command.stream != stream) {
                self.queues.join(stream, command.stream)?;
            }
            if !(is_set && test.repeats) {
                return Ok(());
            }
        }
    }

    unsafe fn read_flag(&mut self, stream: StreamIndex, flag: Extent) -> Result<bool> {
        if flag.space == Space::Device {
            let (to, stream) = (host(self.flag.address()), self.queues.work(stream)?.raw());
            // SAFETY: the caller vouches for the flag, and the cell is this lane's.
            unsafe { cu!(cuMemcpyDtoHAsync_v2(to, flag.address, size_of::<u32>(), stream)) }?;
        }
        self.sync(stream)?;
        Ok(match flag.space {
            Space::Device => self.flag.words()[0].load(Acquire) != 0,
            // SAFETY: the caller vouches for the flag, and its writers have finished.
            _ => unsafe { host::<u32>(flag.address).read_volatile() != 0 },
        })
    }
}

fn event_fence(fence: &Fence) -> Option<&EventFence> {
    (&**fence as &dyn Any).downcast_ref()
}
