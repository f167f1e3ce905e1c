//! Takes small copies from and to pinned memory into a run, so that a short round trip is one launch.

use gpu_pipeline_ir::ChainBuffer;

use super::run::{Buffer, MOST_BUFFERS, Run, is_order, overlap};
use crate::memory::{Extent, Space};
use crate::segment::{Op, Segment};

/// The largest copy to or from pinned memory that a kernel does, in bytes.
pub(in crate::backend::cuda) const MOST_PINNED_COPY: u64 = 64 << 10;

/// The two sides of a step, if it is a small copy between these spaces.
#[inline]
fn small_copy(op: &Op, spaces: [Space; 2]) -> Option<[Extent; 2]> {
    let Op::Copy { from, to } = op else { return None };
    let fits = [from.extent.space, to.extent.space] == spaces
        && to.extent.bytes as u64 <= MOST_PINNED_COPY;
    fits.then_some([from.extent, to.extent])
}

#[inline]
fn upload(op: &Op) -> Option<[Extent; 2]> {
    small_copy(op, [Space::Pinned, Space::Device])
}

/// If small uploads start at `first`, the step that follows them and their records and waits.
#[inline]
pub(super) fn after_uploads(segment: &Segment, first: usize) -> Option<usize> {
    upload(&segment.steps[first].op)?;
    let is_other = |&step: &usize| {
        let op = &segment.steps[step].op;
        upload(op).is_none() && !is_order(op)
    };
    (first..segment.steps.len()).take(MOST_BUFFERS).find(is_other)
}

impl Run {
    /// Takes in the downloads of its buffers that come next on its stream.
    pub fn add_downloads(&mut self, segment: &Segment) {
        let stream = segment.steps[self.steps.end - 1].stream;
        while let Some(step) = segment.steps.get(self.steps.end).filter(|it| it.stream == stream)
            && let Some([from, to]) = small_copy(&step.op, [Space::Device, Space::Pinned])
            && let Some([device, host]) = self.place_copy(from, to)
        {
            // A stage may have left the buffer alone.
            let source = &mut self.buffers[device];
            source.usage.loads |= !source.is_written;
            self.buffers[host].usage.stores = true;
            self.downloads.push([device, host]);
            self.steps.end += 1;
        }
    }

    /// Takes in all of the uploads from `first` on, which come just before it. If it cannot, it is
    /// of no further use.
    pub fn add_uploads(&mut self, segment: &Segment, first: usize) -> bool {
        let (before, own) =
            (&segment.steps[first..self.steps.start], &segment.steps[self.steps.clone()]);
        self.steps.start = first;
        // A fill would come ahead of the uploads.
        if own.iter().any(|step| matches!(step.op, Op::Fill { .. })) {
            return false;
        }
        before.iter().filter_map(|step| upload(&step.op)).all(|[from, to]| {
            let Some([device, host]) = self.place_copy(to, from) else { return false };
            self.buffers[host].usage.loads = true;
            self.buffers[device].usage = ChainBuffer { stores: true, ..ChainBuffer::default() };
            self.uploads.push([host, device]);
            true
        })
    }

    /// Finds a copy's side on the device among the buffers, and finds or adds its side on the host.
    /// Nothing if a thread would then need another's element.
    fn place_copy(&mut self, device: Extent, host: Extent) -> Option<[usize; 2]> {
        let is_it = |it: &Buffer| it.addresses == device.addresses() && !it.usage.is_common;
        let device = self.buffers.iter().position(is_it)?;
        let (own, addresses) = (self.buffers[device].clone(), host.addresses());
        let aliases = self.buffers.iter().filter(|it| overlap(&it.addresses, &own.addresses));
        if aliases.count() > 1 || self.trips > 1 || self.consumer.is_some() {
            return None;
        }
        if let Some(known) = self.buffers.iter().position(|it| overlap(&it.addresses, &addresses)) {
            let other = &self.buffers[known];
            return (other.addresses == addresses && other.item == own.item)
                .then_some([device, known]);
        }
        (self.buffers.len() < MOST_BUFFERS).then(|| {
            self.buffers.push(Buffer { addresses, usage: ChainBuffer::default(), ..own });
            [device, self.buffers.len() - 1]
        })
    }
}
