//! Adds one step to a stream: a launch, a copy, a fill, a library call or a conditional.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Site;
use super::buffers::{Need, key};
use super::checks::{Reach, check_not_pageable, check_other_gpu, check_shape};
use super::incoming::{Awaited, Preparation};
use super::outgoing::Outgoing;
use super::streams::Streams;
use crate::base::error::{Error, Result};
use crate::call::foreign::Arguments;
use crate::call::grid::Resolved;
use crate::call::launch::Launch;
use crate::faults;
use crate::segment::fence::{Fence, TimeSlot};
use crate::segment::{Access, Op, Rows, Segment, Step, StreamIndex, Use};
use crate::tracking::ticket::Ticket;
use crate::tracking::trace::Span;
use crate::tracking::view::Region;

type Needs = SmallVec<[Need; 8]>;

#[derive(Clone, Copy)]
pub(in crate::call) enum Test {
    While,
    If,
}

/// The next step of one stream, at one line of the user's.
pub(in crate::call) struct NextStep<'r> {
    pub(super) streams: &'r mut Streams,
    pub(super) outgoing: &'r mut Outgoing,
    pub(super) awaited: &'r mut Awaited,
    pub(super) stream: StreamIndex,
    pub(super) site: Site,
}

impl NextStep<'_> {
    pub fn launch(&mut self, launch: &mut Launch<'_>, grid: &Resolved<'_>) -> Result<()> {
        let (kernel, shape, count) = (launch.kernel, grid.shape, grid.count);
        if !shape.is_empty() {
            check_shape(kernel.name, shape, &self.streams.lane(self.stream).limits)?;
        }
        let admitted = kernel.admit(&launch.words, shape, count.map(|(count, _)| count))?;
        if shape.is_empty() {
            return launch.buffers.iter().try_for_each(|(region, _)| self.skip(region));
        }
        // What a foreign kernel's author vouches for is its CUDA code, which the CPU does not run.
        let is_as_admitted =
            kernel.is_generated() || self.streams.lane(self.stream).gpu.ordinal().is_some();
        for (number, (_, access)) in launch.buffers.iter_mut().enumerate() {
            if *access == Access::Write && is_as_admitted && admitted.fills(number) {
                *access = Access::Overwrite;
            }
        }
        let counter = count.map(|(_, region)| (region, Access::Read));
        let make = |segment: &mut Segment| {
            let (words, mut uses) = segment.add_arguments(&launch.words, uses_of(&launch.buffers));
            if let Some(counter) = counter {
                uses.end = segment.add_arguments(&[], uses_of(&[counter])).1.end;
            }
            Op::Launch { kernel, shape, count: count.map(|(count, _)| count), words, uses }
        };
        let leads_updates = admitted.may_use_atomic_results
            && launch.buffers.iter().any(|(_, access)| *access == Access::Atomic);
        if counter.is_none() && !leads_updates && self.stamp_if_ready(&launch.buffers) {
            self.streams.lane_mut(self.stream).launches += 1;
            return self.add_stamped(&launch.buffers, make);
        }
        let mut needs = self.kernel_needs(kernel.name, launch.buffers.iter().chain(&counter))?;
        for need in needs.iter_mut().filter(|it| it.access == Access::Atomic && !leads_updates) {
            need.access = Access::Update;
        }
        self.streams.lane_mut(self.stream).launches += 1;
        self.add(&needs, make)
    }

    pub fn call(&mut self, call: &Arguments<'_>) -> Result<()> {
        let function = call.function;
        if let Some(name) = call.empty_handle {
            let message = format!("`{name}` is a range of a handle; pass the whole handle");
            return Err(Error::argument(message));
        }
        let needs = self.kernel_needs(function.name, call.buffers.iter())?;
        if function.twin.is_none() && self.streams.lane(self.stream).gpu.ordinal().is_none() {
            return Err(function.no_twin());
        }
        // SAFETY: the words are this call's, and its regions keep its handles alive.
        unsafe { function.check(&call.words) }?;
        self.streams.has_uncaptured_call |= !function.capture;
        self.add(&needs, |segment| {
            let uses = call.buffers.iter().map(|(region, access)| region.used(*access));
            let (words, uses) = segment.add_arguments(&call.words, uses);
            Op::Call { function, words, uses }
        })
    }

    /// `access` is what it does to `to`.
    pub fn copy(
        &mut self,
        from: &Region,
        (to, access): (&Region, Access),
        rows: Option<Rows>,
    ) -> Result<()> {
        let sides = [(from, Access::Read), (to, access)];
        let make = |_: &mut Segment| {
            let (from, to) = (from.used(Access::Read), to.used(access));
            match rows {
                Some(rows) => Op::Copy2d { from, to, rows },
                None => Op::Copy { from, to },
            }
        };
        if self.stamp_if_ready(&sides) {
            return self.add_stamped(&sides, make);
        }
        let mut needs = Needs::new();
        for (region, access) in sides {
            if let Some(need) = self.need(region, access, Reach::Copy)? {
                needs.push(need);
            }
        }
        if to.extent.bytes == 0 {
            return Ok(());
        }
        self.add(&needs, make)
    }

    pub fn fill(&mut self, to: &Region, pattern: &[u8]) -> Result<()> {
        let need = self.need(to, Access::Overwrite, Reach::Kernel)?;
        if to.extent.bytes == 0 {
            return Ok(());
        }
        self.add(need.as_slice(), |segment| {
            segment.fill(to.used(Access::Overwrite), pattern, false)
        })
    }

    /// Notes a region of a step that has nothing to do. The proof lets such a step stand for earlier
    /// ones, which may have named a slice and left no claim, so it still keeps the memory alive.
    pub fn skip(&mut self, region: &Region) -> Result<()> {
        let Some(need) = self.need(region, Access::Read, Reach::Copy)? else { return Ok(()) };
        if self.streams.bodies.is_open() {
            self.streams.bodies.needs.push(need);
        } else {
            self.outgoing.stamp(
                need.slot,
                self.stream,
                self.streams.clocks.tick(self.stream),
                false,
            );
        }
        Ok(())
    }

    /// Gives a region any zeros that it is owed, though no step uses it yet.
    pub fn settle(&mut self, region: &Region) -> Result<()> {
        let need = self.need(region, Access::Update, Reach::Copy)?;
        self.before(need.as_slice()).map(drop)
    }

    pub fn timestamp(&mut self) -> Result<TimeSlot> {
        if self.streams.bodies.is_open() {
            return Err(Error::argument("a test's body cannot take a timestamp; take it outside"));
        }
        let slot = TimeSlot::default();
        self.streams.work += 1;
        self.streams.push(self.stream, Op::Timestamp(Arc::clone(&slot)), self.site);
        self.streams.submit_if_eager()?;
        Ok(slot)
    }

    /// Puts the stream after work that may be another call's.
    pub fn wait_for(&mut self, tickets: &[Arc<Ticket>]) -> Result<()> {
        let Self { streams, outgoing, awaited, stream, site } = self;
        if streams.bodies.is_open() {
            return Err(Error::argument(
                "a test's body cannot wait for a `Pending`; wait before it",
            ));
        }
        let mut preparation = Preparation { streams, outgoing, awaited, stream: *stream, site };
        tickets.iter().try_for_each(|ticket| preparation.await_ticket(*stream, ticket))?;
        self.streams.work += 1;
        Ok(())
    }

    pub fn begin_test(&mut self, test: Test, flag: &Region) -> Result<()> {
        // What the new body writes, it may not write.
        while let Some(new) = self.streams.bodies.unused.last().cloned() {
            self.zero_if_new(&new, Access::Read)?;
        }
        let need = self.need(flag, Access::Read, Reach::Kernel)?;
        self.streams.bodies.needs.extend(need);
        let op = match test {
            Test::While => Op::While(flag.used(Access::Read)),
            Test::If => Op::If(flag.used(Access::Read)),
        };
        self.streams.bodies.begin(Step::new(self.stream, op, self.site));
        Ok(())
    }

    /// Makes the innermost body one step of the stream that tests.
    pub fn end_test(&mut self) -> Result<()> {
        let body = self.streams.bodies.end().ok_or_else(|| {
            Error::argument("a pipeline failed in the body of this test, and its error was dropped")
        })?;
        let (stream, site, members) = (body.head.stream, body.head.site, body.members.clone());
        (self.stream, self.site) = (stream, site);
        let lane = self.streams.lane_index(stream);
        if members.iter().any(|&member| self.streams.lane_index(member) != lane) {
            return Err(body_on_two_devices().at(site));
        }
        self.streams.bodies.is_closing = true;
        body.hoisted.iter().try_for_each(|&point| self.streams.wait(stream, point, site))?;
        members.iter().try_for_each(|&member| self.streams.join(member, stream, site))?;

        let mut needs = Vec::new();
        if !self.streams.bodies.is_open() {
            std::mem::swap(&mut needs, &mut self.streams.bodies.needs);
            self.streams.bodies.unused.clear();
            (self.streams.bodies.is_serial, self.streams.bodies.trips) = (false, 0);
        }
        let start = self.before(&needs)?;
        let Streams { bodies, lanes, .. } = &mut *self.streams;
        bodies.splice(body, &mut lanes[lane].pooled.segment.steps);
        self.after(Op::End, &needs, start)?;
        members.iter().try_for_each(|&member| self.streams.join(stream, member, site))
    }

    /// The common case, in one pass: if every region is this `Gpu`'s and needs nothing done first,
    /// notes that the step uses them, for [`Self::add_stamped`]. If not, [`Self::add`] must be given all.
    #[inline]
    fn stamp_if_ready(&mut self, regions: &[(&Region, Access)]) -> bool {
        let Streams { bodies, lanes, .. } = &*self.streams;
        let gpu = &self.streams.lane(self.stream).gpu;
        if bodies.is_open() || lanes.capture.is_some() || gpu.0.tracer.is_some() {
            return false;
        }
        let tick = self.streams.clocks.tick(self.stream) + 1;
        regions.iter().all(|&(region, access)| {
            let owner = region.owner.as_ref().filter(|_| region.extent.bytes > 0);
            let Some(owner) = owner.filter(|owner| owner.gpu.is(gpu)) else { return false };
            if access == Access::Write && faults::have_happened() {
                return false;
            }
            let slot = self.outgoing.buffers.slot(owner);
            self.outgoing.stamp_if_ready(slot, self.stream, tick, access)
        })
    }

    #[inline]
    fn add_stamped(
        &mut self,
        regions: &[(&Region, Access)],
        make: impl FnOnce(&mut Segment) -> Op,
    ) -> Result<()> {
        let op = make(&mut self.streams.lane_mut(self.stream).pooled.segment);
        self.streams.work += 1;
        self.streams.push(self.stream, op, self.site);
        for (region, _) in regions.iter().filter(|(_, access)| *access == Access::Overwrite) {
            if let Some(owner) = region.owner.as_ref().filter(|owner| owner.is_only_blank()) {
                owner.note_overwritten(region.extent);
            }
        }
        self.streams.submit_if_eager()
    }

    /// The needs of the kernel or library call with this name.
    fn kernel_needs<'a>(
        &mut self,
        name: &str,
        regions: impl Iterator<Item = &'a (&'a Region, Access)>,
    ) -> Result<Needs> {
        let mut needs = Needs::new();
        for &(region, access) in regions {
            check_not_pageable(name, region)?;
            if let Some(need) = self.need(region, access, Reach::Kernel)? {
                needs.push(need);
            }
        }
        Ok(needs)
    }

    /// Checks that the step can use a region. Pageable and empty ones need no tracking.
    #[inline(always)]
    fn need(&mut self, region: &Region, access: Access, reach: Reach) -> Result<Option<Need>> {
        let Some(owner) = &region.owner else { return Ok(None) };
        if !owner.gpu.is(&self.streams.lane(self.stream).gpu) {
            check_other_gpu(self.streams, self.stream, (region, &owner.gpu), reach)?;
        }
        if region.extent.bytes == 0 {
            return Ok(None);
        }
        if !self.streams.bodies.unused.is_empty() {
            self.zero_if_new(region, access)?;
        }
        // A body may not run, and then leaves the old contents.
        let is_uncertain = !access.reads() && self.streams.bodies.is_open();
        let access = if is_uncertain { Access::Update } else { access };
        Ok(Some(Need { slot: self.outgoing.buffers.slot(owner), access, extent: region.extent }))
    }

    /// Comes before a step of a body uses a region. A buffer that is made in a body has the same memory
    /// on each trip, and must not show what the trip before has left there.
    #[cold]
    fn zero_if_new(&mut self, region: &Region, access: Access) -> Result<()> {
        let is_it = |new: &Region| new.owner.as_ref().map(key) == region.owner.as_ref().map(key);
        let Some(at) = self.streams.bodies.unused.iter().position(is_it) else { return Ok(()) };
        let new = self.streams.bodies.unused.swap_remove(at);
        if access == Access::Overwrite && region.extent.bytes == new.extent.bytes {
            return Ok(());
        }
        // The proof counts on the zeros being there before any step on any stream.
        self.streams.bodies.is_serial = true;
        self.fill(&new, &[0])
    }

    /// Adds a step that touches memory. `make` runs when the waits before it are in place, because
    /// they may submit the segment and empty its tables.
    #[inline(never)]
    fn add(&mut self, needs: &[Need], make: impl FnOnce(&mut Segment) -> Op) -> Result<()> {
        let start = self.before(needs)?;
        let op = make(&mut self.streams.lane_mut(self.stream).pooled.segment);
        self.after(op, needs, start)
    }

    /// Adds all that comes before the step, and gives its starting time if it is traced.
    fn before(&mut self, needs: &[Need]) -> Result<Option<Fence>> {
        let Self { streams, outgoing, awaited, stream, site } = self;
        if streams.bodies.is_open() {
            if streams.bodies.is_serial {
                streams.join_body(*stream, site)?;
            }
            return Ok(None);
        }
        let mut preparation = Preparation { streams, outgoing, awaited, stream: *stream, site };
        needs.iter().try_for_each(|&need| preparation.prepare(need))?;
        self.time_if_traced()
    }

    fn after(&mut self, op: Op, needs: &[Need], start: Option<Fence>) -> Result<()> {
        self.streams.work += 1;
        if let Some(body) = self.streams.bodies.innermost() {
            body.push(self.stream, op, self.site);
            self.streams.bodies.needs.extend_from_slice(needs);
            return Ok(());
        }
        let traced = start.map(|start| (start, describe(&op)));
        self.streams.push(self.stream, op, self.site);
        let tick = self.streams.clocks.tick(self.stream);
        for need in needs {
            self.outgoing.stamp(need.slot, self.stream, tick, need.access.writes());
            // Only now is it certain that the step will be there to overwrite the memory.
            if need.access == Access::Overwrite {
                self.outgoing.buffers[need.slot].allocation.note_overwritten(need.extent);
            }
            // A fault is followed only through later steps. So one that looks at a buffer which other
            // streams may update must not see the work of a later one.
            if need.access == Access::Atomic {
                let end = self.streams.spare_point(self.stream, self.site);
                self.outgoing.buffers[need.slot].add_predecessor(end, true);
            }
        }
        self.streams.submit_if_eager()?;
        traced.map_or(Ok(()), |(start, name)| self.trace(start, name))
    }

    #[inline]
    fn time_if_traced(&mut self) -> Result<Option<Fence>> {
        let Streams { lanes, .. } = &*self.streams;
        if self.streams.lane(self.stream).gpu.0.tracer.is_none() || lanes.capture.is_some() {
            return Ok(None);
        }
        // A traced `Gpu` takes each step at once, so the slot has been filled.
        Ok(self.timestamp()?.get().cloned())
    }

    #[cold]
    fn trace(&mut self, start: Fence, name: String) -> Result<()> {
        let Some(end) = self.time_if_traced()? else { return Ok(()) };
        let ((pipeline, stream), lane) =
            (self.streams.label(self.stream), self.streams.lane(self.stream));
        let queue = (lane.pooled.id, self.stream);
        let span = Span { name, pipeline, stream, site: self.site, queue, start, end };
        lane.gpu.0.tracer.as_ref().map_or(Ok(()), |tracer| tracer.add(span))
    }
}

#[inline]
fn uses_of(buffers: &[(&Region, Access)]) -> impl Iterator<Item = Use> {
    buffers.iter().map(|(region, access)| Use::new(region.extent, *access, region.name))
}

/// A step's name in a trace.
fn describe(op: &Op) -> String {
    match op {
        Op::Launch { kernel, .. } => kernel.name.to_owned(),
        Op::Call { function, .. } => function.name.to_owned(),
        Op::Copy { from, to } | Op::Copy2d { from, to, .. } => {
            format!("copy {} to {}", from.name, to.name)
        }
        Op::Fill { to, .. } => format!("fill {}", to.name),
        _ => "test".to_owned(),
    }
}

fn body_on_two_devices() -> Error {
    Error::argument(
        "the body of this test has steps on another `Gpu`, which the testing device cannot \
         control; write `let go = s.test(..)` and branch on `go` instead",
    )
}
