//! Ties a running kernel's references to the tracker.

use std::cell::{Cell, RefCell, RefMut};
use std::ops::Range;
use std::pin::Pin;

use gpu_pipeline_prover::Action;
use gpu_pipeline_prover::tracker::{MOST_SITES, MemoryId, Touch, Tracker};
use rustc_hash::FxHashMap;

use super::unwritten;
use crate::base::error::{Error, ErrorKind};
use crate::kernel::fault::Site;

/// The tracker of one launch, with the memories and the places in the source that it has met.
#[derive(Debug)]
pub struct Tracking {
    tracker: RefCell<Tracker>,
    sites: Sites,
    memories: RefCell<Vec<Pin<Box<Watched>>>>,
    /// Where each buffer that the kernel may write starts.
    outputs: RefCell<Vec<(usize, MemoryId)>>,
}

/// Gives each site the small number by which the tracker knows it.
#[derive(Debug, Default)]
struct Sites {
    all: RefCell<Vec<&'static Site>>,
    numbers: RefCell<FxHashMap<*const Site, usize>>,
    /// The sites that were met last, with their numbers. Neighbours in the source never share a slot.
    recent: [Cell<Option<(&'static Site, usize)>>; 32],
}

impl Sites {
    #[inline(always)]
    fn number(&self, site: &'static Site) -> usize {
        let spacing = 1 << size_of::<Site>().ilog2();
        let slot = std::ptr::from_ref(site).addr() / spacing % self.recent.len();
        match self.recent[slot].get() {
            Some((known, number)) if std::ptr::eq(known, site) => number,
            _ => self.look_up(site, slot),
        }
    }

    #[cold]
    fn look_up(&self, site: &'static Site, slot: usize) -> usize {
        let mut all = self.all.borrow_mut();
        let number = *self.numbers.borrow_mut().entry(site).or_insert_with(|| {
            all.push(site);
            all.len().min(MOST_SITES) - 1
        });
        self.recent[slot].set(Some((site, number)));
        number
    }
}

#[derive(Debug)]
struct Watched {
    tracking: *const Tracking,
    memory: MemoryId,
    start: usize,
}

impl Tracking {
    pub(crate) fn new(block_size: usize, has_fences: bool) -> Self {
        let tracker = Tracker::new(block_size, has_fences).into();
        Self {
            tracker,
            sites: Sites::default(),
            memories: RefCell::default(),
            outputs: RefCell::default(),
        }
    }

    #[inline]
    pub(super) fn tracker(&self) -> RefMut<'_, Tracker> {
        self.tracker.borrow_mut()
    }

    /// # Safety
    ///
    /// `self` stays in place while the watch is used, and the memory holds only `Data`.
    pub(crate) unsafe fn watch_buffer(
        &self,
        start: usize,
        len: usize,
        size: usize,
        is_writable: bool,
    ) -> Watch {
        let unwritten = unwritten::within(&(start..start + len * size));
        if !is_writable && unwritten.is_empty() {
            return Watch::NONE;
        }
        let memory = self.tracker().add_buffer(len, size, unwritten);
        self.outputs.borrow_mut().extend(is_writable.then_some((start, memory)));
        self.watch(start, memory)
    }

    /// # Safety
    ///
    /// As for [`Self::watch_buffer`].
    pub(super) unsafe fn watch_shared(&self, start: usize, bytes: usize) -> Watch {
        self.watch(start, self.tracker().add_shared(bytes))
    }

    fn watch(&self, start: usize, memory: MemoryId) -> Watch {
        let mut memories = self.memories.borrow_mut();
        memories.push(Box::pin(Watched { tracking: self, memory, start }));
        Watch(&raw const *memories[memories.len() - 1])
    }

    /// The addresses that the launch could have written, and that are still unwritten.
    pub(crate) fn left_unwritten(&self) -> Vec<Range<usize>> {
        let (tracker, outputs) = (self.tracker(), self.outputs.borrow());
        let addresses = |&(start, memory): &(usize, MemoryId)| {
            tracker
                .left_unwritten(memory)
                .into_iter()
                .map(move |run| start + run.start..start + run.end)
        };
        outputs.iter().flat_map(addresses).collect()
    }

    /// What the tracker has found, if anything.
    pub(crate) fn error(&self, kernel: &str) -> Option<Error> {
        let sites = self.sites.all.borrow();
        let message = self.tracker().finding()?.message(kernel, |site| sites[site].as_line());
        Some(Error::new(ErrorKind::Kernel, message))
    }
}

/// Whether a launch may have a tracker.
///
/// A reference's [`Watch`] says so too. But a thread that can wait keeps its variables in memory,
/// which a call of the tracker might change, so the compiler would test the watch at each access and
/// keep nothing in registers. A function therefore takes its mode afresh after each wait. That value
/// stays in a register, and the compiler makes a copy of each loop that has no tracker in it.
#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub(crate) may_track: bool,
}

impl Mode {
    /// Leaves it to each reference's watch.
    pub(crate) const ANY: Self = Self { may_track: true };
}

/// The part of a reference that reports its accesses. It is [`Watch::NONE`] for a thread's own
/// variables, for read-only buffers, and throughout a launch that is proved.
#[derive(Clone, Copy, Debug)]
pub struct Watch(*const Watched);

impl Watch {
    pub(crate) const NONE: Self = Self(std::ptr::null());

    #[inline(always)]
    pub(crate) fn is_on(self) -> bool {
        !self.0.is_null()
    }

    /// Reports a read. The watch is on.
    #[inline(never)]
    pub(crate) fn read<T>(self, place: *const T, site: &'static Site) {
        let (mut tracker, touch) = self.touch(place.addr(), size_of::<T>(), site);
        tracker.read(touch);
    }

    /// Reports an atomic access. The watch is on.
    #[inline(never)]
    pub(crate) fn atomic(self, address: usize, size: usize, action: Action, site: &'static Site) {
        let (mut tracker, touch) = self.touch(address, size, site);
        tracker.atomic(touch, action);
    }

    /// Reports that a place is about to get a value. The watch is on.
    ///
    /// # Safety
    ///
    /// `place` points to a valid `T` in the watched memory.
    #[inline(never)]
    pub(crate) unsafe fn write<T>(self, place: *const T, value: T, site: &'static Site) {
        let (mut tracker, touch) = self.touch(place.addr(), size_of::<T>(), site);
        // SAFETY: both are valid, and watched memory holds only `Data`, which has no padding.
        let bytes = |at: *const T| unsafe { std::slice::from_raw_parts(at.cast(), size_of::<T>()) };
        let (old, new) = (bytes(place), bytes(&raw const value));
        tracker.write(touch, old, new);
    }

    #[inline(always)]
    fn touch(
        &self,
        address: usize,
        size: usize,
        site: &'static Site,
    ) -> (RefMut<'_, Tracker>, Touch) {
        // SAFETY: whoever made the watch keeps its `Tracking` in place, which owns the `Watched`.
        let watched = unsafe { self.0.as_ref() }.expect("the watch is on");
        // SAFETY: as above.
        let tracking = unsafe { &*watched.tracking };
        let site = tracking.sites.number(site);
        let touch = Touch { memory: watched.memory, offset: address - watched.start, size, site };
        (tracking.tracker(), touch)
    }
}
