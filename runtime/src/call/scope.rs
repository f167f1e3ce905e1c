//! What `gpu` is inside a pipeline.

use super::recorder::{LaneIndex, Point};
use super::tasks::Tasks;
use super::{Call, Event, Stream};
use crate::backend::Priority;
use crate::base::error::Result;
use crate::memory::element::Element;
use crate::tracking::allocation::{Blank, bytes_for};
use crate::tracking::buffer::{Device, Pinned};
use crate::tracking::view::Buffer;

/// A `&Gpu` parameter, as the body of a `#[gpu_pipeline]` function sees it.
///
/// The macro supplies each `?`, and each stream's `index`.
#[derive(Clone, Copy)]
pub struct Scope<'c> {
    pub(super) call: &'c Call<'c>,
    pub(super) lane: LaneIndex,
}

impl<'c> Scope<'c> {
    /// `gpu.stream()`: a queue of steps that run in order, and may overlap other streams' steps.
    #[track_caller]
    pub fn stream(self, index: u16) -> Result<Stream<'c>> {
        self.stream_with(index, Priority::Normal)
    }

    /// `gpu.stream_with(Priority::High)`: a stream with a priority.
    #[track_caller]
    pub fn stream_with(self, index: u16, priority: Priority) -> Result<Stream<'c>> {
        let Self { call, lane } = self;
        let label = (call.info.name, call.info.streams[usize::from(index)]);
        let index = call.record(|recorder, site| match &call.joined {
            Some(joined) => joined.open(recorder, (lane, index), priority, label, site),
            None => recorder.streams.open(index, lane, priority, label).map(|()| index),
        })?;
        call.last_stream.set(Some(index));
        Ok(Stream { call, index })
    }

    /// The only stream of an `auto` function, whose steps overlap wherever they use different memory.
    /// It must record no event.
    #[doc(hidden)]
    #[track_caller]
    pub fn tasks(self, index: u16) -> Result<Stream<'c>> {
        let stream = self.stream(index)?;
        self.call.tasks.replace(Some(Box::new(Tasks::new(stream.index))));
        self.call.recorder.lock().begin_tasks(stream.index);
        Ok(stream)
    }

    /// An event that orders nothing, to stand in until a [`Stream::record`] replaces it.
    #[must_use]
    pub fn event(self) -> Event<'c> {
        Event { call: self.call, point: Point::NOWHERE }
    }

    /// A device buffer of `len` elements, which a step must write before any reads it.
    #[track_caller]
    pub fn alloc<T: Element>(self, len: usize) -> Result<Device<T>> {
        self.device(len, Blank::Unwritten)
    }

    /// A device buffer of `len` zeros, which are there before any later step on any stream.
    #[track_caller]
    pub fn zeros<T: Element>(self, len: usize) -> Result<Device<T>> {
        self.device(len, Blank::Zeros)
    }

    /// A buffer of `len` zeros in pinned host memory.
    #[track_caller]
    pub fn pinned<T: Element>(self, len: usize) -> Result<Pinned<T>> {
        self.call.record(|recorder, _| Pinned::zeros(&recorder.streams.lanes[self.lane].gpu, len))
    }

    /// Blocks the host until all of this pipeline's work so far has finished.
    #[track_caller]
    pub fn sync(self) -> Result<()> {
        self.call.record_in_order(|recorder, _| match &self.call.joined {
            Some(joined) => recorder.sync(&joined.streams()),
            None => recorder.sync_all(),
        })
    }

    #[track_caller]
    fn device<T: Element>(self, len: usize, blank: Blank) -> Result<Device<T>> {
        self.call.record(|recorder, site| {
            let allocation = recorder.allocate(self.lane, bytes_for::<T>(len)?, blank, site)?;
            let device = Device::new(allocation, len);
            if recorder.streams.is_in_body() {
                recorder.note_new_in_body(device.region("a new buffer"));
            }
            Ok(device)
        })
    }
}
