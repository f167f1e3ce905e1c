//! What the threads of a block share on the CPU.

use std::any::TypeId;
use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::task::Poll;

use gpu_pipeline_prover::tracker::Tracker;

use super::{Job, Mode, SHARED_LIMIT, Tracking, WARP, Watch};
use crate::kernel::fault::{Cause, Fault, Outcome, STATIC_SHARED_LIMIT, Site};
use crate::kernel::lang::reference::{ReadWrite, Ref, Slice};
use crate::kernel::lang::value::Data;

/// Why a thread is not running.
#[derive(Clone, Copy, Debug)]
pub(super) enum Wait {
    Ended,
    Barrier(Meeting),
    Warp(Meeting),
}

/// A barrier or a warp operation, as reached through one chain of helpers and trips of loops.
#[derive(Clone, Copy, Debug)]
pub(super) struct Meeting {
    site: &'static Site,
    route: u64,
}

/// The block that is running. One value serves all the blocks of a launch.
#[derive(Debug)]
pub(super) struct Block<'t> {
    pub sizes: [usize; 3],
    pub counts: [usize; 3],
    pub threads: usize,
    pub index: Cell<usize>,
    pub place: Cell<[usize; 3]>,
    /// The place of its first thread in the launch.
    pub origin: Cell<[usize; 3]>,
    variables: RefCell<Vec<Variable>>,
    dynamic: Memory,
    dynamic_bytes: usize,
    lanes: OnceCell<Box<[Lane]>>,
    tracking: Option<&'t Tracking>,
}

/// A thread's part in barriers and warp operations.
#[derive(Debug)]
struct Lane {
    wait: Cell<Wait>,
    offered: Cell<u128>,
    /// A copy, because a lane may offer its next value before the others have read this one.
    published: Cell<u128>,
}

#[derive(Debug)]
struct Variable {
    site: &'static Site,
    ty: TypeId,
    /// Where it ends in the block's shared memory on a GPU.
    end: usize,
    memory: Memory,
}

/// Aligned for any [`Data`].
#[derive(Debug)]
struct Memory(Vec<Cell<Chunk>>, Watch);

#[derive(Clone, Copy, Debug)]
#[repr(C, align(16))]
struct Chunk([u8; 16]);

/// Shared memory starts as garbage on a GPU. These bytes are a NaN, or a huge index.
const POISON: Chunk = Chunk([0xff; 16]);

impl Memory {
    fn new(bytes: usize, tracking: Option<&Tracking>) -> Self {
        let chunks = vec![Cell::new(POISON); bytes.div_ceil(size_of::<Chunk>())];
        // SAFETY: only a `Block` has one of these, and it borrows the `Tracking`.
        let watch = tracking.map(|it| unsafe { it.watch_shared(chunks.as_ptr().addr(), bytes) });
        Self(chunks, watch.unwrap_or(Watch::NONE))
    }

    fn poison(&self) {
        self.0.iter().for_each(|chunk| chunk.set(POISON));
    }

    /// # Safety
    ///
    /// The memory has room for `len` elements, and outlives every use of the slice.
    unsafe fn slice<T: Data>(&self, len: usize) -> Slice<'static, T, ReadWrite> {
        // SAFETY: the cells may be written, are aligned for `Data`, and any bytes are a `T`.
        unsafe { Slice::new(self.0.as_ptr().cast_mut().cast(), len, self.1) }
    }
}

impl<'t> Block<'t> {
    pub fn new(job: &Job<'t>) -> Self {
        Self {
            sizes: job.shape.threads.map(|n| n as usize),
            counts: job.blocks,
            threads: job.threads,
            index: Cell::default(),
            place: Cell::default(),
            origin: Cell::default(),
            variables: RefCell::default(),
            dynamic: Memory::new(job.shape.shared_bytes as usize, job.tracking),
            dynamic_bytes: job.shape.shared_bytes as usize,
            lanes: OnceCell::new(),
            tracking: job.tracking,
        }
    }

    /// Tells the tracker something, if this launch has one.
    #[inline]
    pub fn track(&self, tell: impl FnOnce(&mut Tracker)) {
        if let Some(tracking) = self.tracking {
            tell(&mut tracking.tracker());
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.sizes[0] * self.sizes[1] * self.sizes[2]
    }

    pub fn start(&self, index: usize) {
        let [across, down, _] = self.counts;
        self.index.set(index);
        let place = [index % across, index / across % down, index / across / down];
        self.place.set(place);
        self.origin.set(std::array::from_fn(|n| place[n] * self.sizes[n]));
        self.track(|tracker| tracker.start_block(index as u64));
        self.dynamic.poison();
        self.variables.borrow().iter().for_each(|variable| variable.memory.poison());
    }

    /// Threads whose index is below `shortest` get a loop of their own. There the compiler can drop
    /// checks such as `i < x.len()`, and then vectorise.
    #[inline(always)]
    pub fn for_each_thread(
        &self,
        shortest: usize,
        mode: Mode,
        mut run: impl FnMut(Thread) -> Outcome<()>,
    ) -> Outcome<()> {
        let [width, height, depth] = self.sizes;
        let first = self.index.get() * self.size();
        for (row, (y, z)) in (0..depth).flat_map(|z| (0..height).map(move |y| (y, z))).enumerate() {
            let start = first + row * width;
            let thread = |index| Thread {
                block: std::ptr::from_ref(self).cast(),
                index,
                first,
                local: [index - start, y, z],
                route: 0,
                mode,
            };
            let (mut index, end) = (start, self.threads.min(start + width));
            while index < end.min(shortest) {
                run(thread(index))?;
                index += 1;
            }
            while index < end {
                run(thread(index))?;
                index += 1;
            }
        }
        Ok(())
    }

    #[inline]
    fn lanes(&self) -> &[Lane] {
        let lane =
            |_| Lane { wait: Cell::new(Wait::Ended), offered: 0.into(), published: 0.into() };
        self.lanes.get_or_init(|| (0..self.size()).map(lane).collect())
    }

    #[inline]
    pub fn set_wait(&self, rank: usize, wait: Wait) {
        self.lanes()[rank].wait.set(wait);
    }

    /// Whether these lanes, none of which is running, wait at a warp operation that can go ahead.
    pub fn release_warp(&self, ranks: Range<usize>) -> Outcome<bool> {
        let lanes = &self.lanes()[ranks];
        let site = |wait| if let Wait::Warp(site) = wait { Some(site) } else { None };
        let released = all_arrived(lanes, site, Cause::DivergentWarp)?;
        if released {
            lanes.iter().for_each(|lane| lane.published.set(lane.offered.get()));
        }
        Ok(released)
    }

    /// Whether the threads wait at a barrier that can go ahead. If not, they have all ended.
    pub fn release_barrier(&self) -> Outcome<bool> {
        let site = |wait| if let Wait::Barrier(site) = wait { Some(site) } else { None };
        all_arrived(self.lanes(), site, Cause::DivergentBarrier)
    }
}

/// Whether all lanes wait at one site, or none at any. Anything else is a fault.
fn all_arrived(
    lanes: &[Lane],
    site_of: impl Fn(Wait) -> Option<Meeting>,
    cause: Cause,
) -> Outcome<bool> {
    let sites = || lanes.iter().filter_map(|lane| site_of(lane.wait.get()));
    let Some(first) = sites().next() else { return Ok(false) };
    match sites().filter(|it| std::ptr::eq(it.site, first.site) && it.route == first.route).count()
    {
        arrived if arrived == lanes.len() => Ok(true),
        arrived => Err(Fault::new(first.site, cause, [arrived as u64, lanes.len() as u64])),
    }
}

/// One thread of a launch. Only a kernel's expansion sees one, and keeps it within the launch.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    block: *const Block<'static>,
    pub(super) index: usize,
    first: usize,
    pub(super) local: [usize; 3],
    /// A hash of the calls of helpers and the trips of loops that it is in.
    route: u64,
    /// See `Mode`.
    pub mode: Mode,
}

impl Thread {
    /// The host, when it calls a helper. It has no block.
    pub(crate) const HOST: Self = Self {
        block: std::ptr::null(),
        index: 0,
        first: 0,
        local: [0; 3],
        route: 0,
        mode: Mode::ANY,
    };

    #[inline(always)]
    pub(crate) fn is_host(self) -> bool {
        self.block.is_null()
    }

    #[inline(always)]
    pub(super) fn block(&self) -> &Block<'_> {
        // SAFETY: the block outlives the launch's threads.
        unsafe { self.block.as_ref() }.expect("the host calls no built-in")
    }

    /// The same thread, within its function's call with this number.
    #[inline(always)]
    #[must_use]
    pub fn calling(self, call: u64) -> Self {
        Self { route: (self.route ^ call).wrapping_mul(0x9e37_79b9_7f4a_7c15), ..self }
    }

    /// The same thread, on the trip of a loop with this number.
    #[inline(always)]
    #[must_use]
    pub fn on_trip(self, trip: u64) -> Self {
        Self { route: self.route.rotate_left(32), ..self }.calling(!trip)
    }

    #[inline]
    pub(super) fn meeting(self, site: &'static Site) -> Meeting {
        Meeting { site, route: self.route }
    }

    /// Its index in its block.
    #[inline(always)]
    pub(super) fn rank(&self) -> usize {
        self.index - self.first
    }

    pub(crate) fn shared<T: Data>(
        self,
        site: &'static Site,
    ) -> Outcome<Ref<'static, T, ReadWrite>> {
        let mut variables = self.block().variables.borrow_mut();
        let ty = TypeId::of::<T>();
        let known = variables.iter().position(|v| std::ptr::eq(v.site, site) && v.ty == ty);
        if known.is_none() {
            let start = variables.last().map_or(0, |last| last.end);
            let end = start.next_multiple_of(align_of::<T>()) + size_of::<T>();
            let limit =
                STATIC_SHARED_LIMIT.min(SHARED_LIMIT.saturating_sub(self.block().dynamic_bytes));
            if end > limit {
                let sizes = [end as u64, limit as u64];
                return Err(Fault::new(site, Cause::SharedSize, sizes));
            }
            let memory = Memory::new(size_of::<T>(), self.block().tracking);
            variables.push(Variable { site, ty, end, memory });
        }
        let variable = &variables[known.unwrap_or(variables.len() - 1)];
        // SAFETY: the memory was made for one `T`, and stays in place until the launch ends.
        let one = unsafe { variable.memory.slice(1) };
        Ok(one.get(0).expect("the slice has one element"))
    }

    pub(crate) fn dynamic_shared<T: Data>(self) -> Slice<'static, T, ReadWrite> {
        let block = self.block();
        let len = block.dynamic_bytes.checked_div(size_of::<T>()).unwrap_or(0);
        // SAFETY: the memory has `dynamic_bytes` bytes, and stays in place until the launch ends.
        unsafe { block.dynamic.slice(len) }
    }

    /// Suspends the thread until the scheduler releases it. The caller awaits this at once.
    #[inline]
    pub(super) fn wait(self, wait: Wait) -> impl Future<Output = Outcome<()>> {
        self.block().set_wait(self.rank(), wait);
        let mut has_waited = false;
        std::future::poll_fn(move |_| {
            if std::mem::replace(&mut has_waited, true) {
                Poll::Ready(Ok(()))
            } else {
                Poll::Pending
            }
        })
    }

    /// Offers a value to the warp, and waits until every lane has.
    pub(super) async fn offer<T: Data>(self, value: T, site: &'static Site) -> Outcome<()> {
        let size = self.block().size();
        if !size.is_multiple_of(WARP) {
            return Err(Fault::new(site, Cause::PartialWarp, [size as u64, 0]));
        }
        self.block().lanes()[self.rank()].offered.set(to_bits(value));
        self.wait(Wait::Warp(self.meeting(site))).await
    }

    /// Replaces what this thread offered, for the lanes that resume after it.
    pub(super) fn publish<T: Data>(self, value: T) {
        self.block().lanes()[self.rank()].published.set(to_bits(value));
    }

    /// What a lane of this thread's warp offered.
    pub(super) fn offered<T: Data>(self, lane: usize) -> T {
        let bits = self.block().lanes()[self.rank() / WARP * WARP + lane].published.get();
        bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&bits)[..size_of::<T>()])
    }
}

fn to_bits<T: Data>(number: T) -> u128 {
    let mut bits = 0;
    bytemuck::bytes_of_mut(&mut bits)[..size_of::<T>()]
        .copy_from_slice(bytemuck::bytes_of(&number));
    bits
}
