//! The memory behind a buffer, and what is known about it from call to call.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use smallvec::SmallVec;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock::lock;
use crate::memory::element::Element;
use crate::memory::range_map::RangeMap;
use crate::memory::{ALIGNMENT, Extent, Space};
use crate::segment::Access;
use crate::tracking::gpu::Gpu;
use crate::tracking::lease::Lease;
use crate::tracking::pool::{Block, Taker};
use crate::tracking::publisher::{Exposure, Publisher, publish_while};
use crate::tracking::ticket::{Claim, Claims};
use crate::tracking::view::Region;

/// Set in an allocation's version while all of its unfinished work only reads it, as with weights.
/// Another reader then has nothing to wait for.
const ONLY_READ: u64 = 1;
/// Set while it is owed zeros and has no work, as when it is new. An overwrite need not wait then.
const ONLY_BLANK: u64 = 2;
const FLAG_BITS: u32 = 2;

/// Owns the memory of a `Device` or `Pinned`, and knows the unfinished work on it.
#[derive(Debug)]
pub(crate) struct Allocation {
    pub gpu: Gpu,
    /// It may be longer than the buffer.
    pub extent: Extent,
    backing: Backing,
    /// Zero while [`State`] is empty, so that a quiet buffer costs one load. Otherwise it changes
    /// whenever the state gains something. It also has the bits [`ONLY_READ`] and [`ONLY_BLANK`].
    version: AtomicU64,
    state: Mutex<State>,
}

#[derive(Debug)]
enum Backing {
    Nothing,
    Pooled {
        id: u64,
        home: u64,
    },
    /// The user's `Vec`, until it is given back.
    Registered(Option<Box<dyn Any + Send + Sync>>),
    /// Lent memory, or a library's handle. The value is dropped after the work on it.
    Outside(Option<Box<dyn Any + Send + Sync>>),
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub claims: Claims,
    /// The addresses that are owed zeros. Leaving the fill to the first step that needs it puts it
    /// on that step's stream and in its graph, and saves it if the step overwrites the memory.
    pub blanks: RangeMap<Blank>,
    pub lease: Lease,
    exposures: SmallVec<[Exposure; 1]>,
    changes: u64,
}

/// Why memory is owed zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blank {
    /// The program asked for them.
    Zeros,
    /// Nothing has written it, and what its last user left there must not be seen.
    Unwritten,
}

impl State {
    /// A call, other than `own`, with unpublished steps that an access would conflict with.
    pub fn exposed_by(
        &self,
        writes: bool,
        own: Option<&Weak<dyn Publisher>>,
    ) -> Option<&Weak<dyn Publisher>> {
        let conflicts = self.exposures.iter().filter(|exposure| writes || exposure.writes);
        conflicts.map(|it| &it.call).find(|call| own.is_none_or(|own| !own.ptr_eq(call)))
    }

    pub fn withdraw_exposure(&mut self, call: &Weak<dyn Publisher>) {
        if let Some(place) = self.exposures.iter().position(|it| it.call.ptr_eq(call)) {
            self.exposures.swap_remove(place);
        }
    }

    pub fn is_exposed_by(&self, call: &Weak<dyn Publisher>) -> bool {
        self.exposures.iter().any(|exposure| exposure.call.ptr_eq(call))
    }

    fn is_only_read(&self) -> bool {
        self.blanks.is_empty()
            && self.lease == Lease::Owned
            && self.claims.iter().all(|claim| !claim.writes)
            && self.exposures.iter().all(|exposure| !exposure.writes)
    }

    fn is_empty(&self) -> bool {
        self.is_unused() && self.blanks.is_empty()
    }

    fn is_unused(&self) -> bool {
        self.claims.is_empty() && self.exposures.is_empty() && self.lease == Lease::Owned
    }
}

/// The size of `len` elements.
pub(crate) fn bytes_for<T>(len: usize) -> Result<usize> {
    let name = std::any::type_name::<T>();
    let refuse = |message| Err(Error::new(ErrorKind::Argument, message));
    if align_of::<T>() > ALIGNMENT {
        return refuse(format!("buffers are aligned to {ALIGNMENT} bytes, too few for `{name}`"));
    }
    match len.checked_mul(size_of::<T>()) {
        Some(bytes) if isize::try_from(bytes).is_ok() => Ok(bytes),
        _ => refuse(format!(
            "the size of {len} elements of `{name}` overflows; check how the length is computed"
        )),
    }
}

impl Allocation {
    /// Memory from the pool, which may come with the claims of its last user.
    pub fn new(gpu: &Gpu, space: Space, bytes: usize, taker: Taker) -> Result<Arc<Self>> {
        if bytes == 0 {
            let extent = Extent { address: ALIGNMENT as u64, bytes, space };
            return Ok(Self::assemble(gpu, extent, Backing::Nothing, Claims::default()));
        }
        let take = || gpu.pool(space).take(bytes, taker);
        let Block { extent, id, home, claims } = take().or_else(|error| {
            if error.kind() != ErrorKind::OutOfMemory {
                return Err(error);
            }
            // On some devices both pools draw on the same memory.
            gpu.trim();
            take()
        })?;
        Ok(Self::assemble(gpu, extent, Backing::Pooled { id, home }, claims))
    }

    /// Pins a vector's elements where they are, or gives it back if the driver will not.
    pub fn register<T: Element>(gpu: &Gpu, mut data: Vec<T>) -> Result<Arc<Self>, Vec<T>> {
        let elements = std::ptr::slice_from_raw_parts(data.as_mut_ptr().cast_const(), data.len());
        let extent = Extent::of_slice(elements, Space::Pinned);
        // SAFETY: the allocation keeps the vector, unchanged, until it has unregistered it.
        if extent.bytes > 0 && unsafe { gpu.backend().register(extent) }.is_err() {
            return Err(data);
        }
        let backing = Backing::Registered(Some(Box::new(data)));
        Ok(Self::assemble(gpu, extent, backing, Claims::default()))
    }

    /// Tracks memory that is not the pool's, and keeps `owner` until the work on it has finished.
    pub fn outside(
        gpu: &Gpu,
        extent: Extent,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Arc<Self> {
        Self::assemble(gpu, extent, Backing::Outside(owner), Claims::default())
    }

    /// Whether it stands for a library's handle, and not for data.
    #[inline]
    pub fn is_handle(&self) -> bool {
        matches!(self.backing, Backing::Outside(Some(_)))
    }

    /// Whether the memory can serve another buffer after this one.
    pub fn is_pooled(&self) -> bool {
        matches!(self.backing, Backing::Pooled { .. })
    }

    fn assemble(gpu: &Gpu, extent: Extent, backing: Backing, claims: Claims) -> Arc<Self> {
        let changes = u64::from(!claims.is_empty());
        let state = Mutex::new(State { claims, changes, ..State::default() });
        Arc::new(Self {
            gpu: gpu.clone(),
            extent,
            backing,
            version: (changes << FLAG_BITS).into(),
            state,
        })
    }

    #[inline]
    pub fn region(self: &Arc<Self>, bytes: usize, name: &'static str) -> Region {
        Region { extent: self.extent.prefix(bytes), owner: Some(Arc::clone(self)), name }
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    /// Whether an access has nothing to wait for. `seen` is a version that it has waited for already.
    #[inline]
    pub fn is_ready(&self, access: Access, seen: u64) -> bool {
        let version = self.version();
        let harmless = match access {
            Access::Read => ONLY_READ,
            Access::Overwrite => ONLY_BLANK,
            _ => 0,
        };
        version == 0 || seen == version || version & harmless != 0
    }

    /// Whether an overwrite that is ready must still be [noted](Self::note_overwritten).
    #[inline]
    pub fn is_only_blank(&self) -> bool {
        self.version() & ONLY_BLANK != 0
    }

    /// The state, without the claims that are known to have finished.
    pub fn state(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.claims.prune();
        if state.is_empty() {
            self.version.store(0, Ordering::Release);
        }
        state
    }

    /// The same, once it has claims for all the steps of running calls that an access would
    /// conflict with. The thread must not be using such a call.
    pub fn published_state(&self, writes: bool) -> MutexGuard<'_, State> {
        loop {
            let state = self.state();
            let Some(call) = state.exposed_by(writes, None).cloned() else { return state };
            drop(state);
            publish_while(&call, || self.state().is_exposed_by(&call));
        }
    }

    /// Makes the memory that of a new buffer of this size.
    pub fn set_blank(&self, bytes: usize, blank: Blank) {
        let mut state = lock(&self.state);
        state.blanks = RangeMap::of(self.extent.prefix(bytes).addresses(), blank);
        state.lease = Lease::Owned;
        self.changed(&mut state);
    }

    pub fn note_overwritten(&self, extent: Extent) {
        if self.version() != 0 {
            let mut state = lock(&self.state);
            state.blanks.remove(extent.addresses());
            if state.is_empty() {
                self.version.store(0, Ordering::Release);
            }
        }
    }

    pub fn expose(&self, state: &mut State, exposure: Exposure) {
        state.withdraw_exposure(&exposure.call);
        state.exposures.push(exposure);
        self.changed(state);
    }

    pub fn set_lease(&self, lease: Lease) {
        let mut state = lock(&self.state);
        state.lease = lease;
        self.changed(&mut state);
    }

    pub fn add_claim(&self, state: &mut State, claim: Claim) {
        state.claims.add(claim);
        self.changed(state);
    }

    fn changed(&self, state: &mut State) {
        state.changes += 1;
        let only_read = if state.is_only_read() { ONLY_READ } else { 0 };
        let only_blank = if state.is_unused() { ONLY_BLANK } else { 0 };
        self.version.store(state.changes << FLAG_BITS | only_read | only_blank, Ordering::Release);
    }

    /// Unpins registered memory and gives back its owner, after any work on it.
    pub fn unregister(&mut self) -> Option<Box<dyn Any + Send + Sync>> {
        let Backing::Registered(owner) = &mut self.backing else { return None };
        let owner = owner.take()?;
        self.state().claims.settle();
        if self.extent.bytes > 0 {
            // SAFETY: it was registered, no call holds it, and the work left on it has finished.
            unsafe { self.gpu.backend().unregister(self.extent) };
        }
        Some(owner)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Backing::Pooled { id, home } = self.backing {
            let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
            let mut claims = std::mem::take(&mut state.claims);
            claims.prune();
            self.gpu.pool(self.extent.space).put(Block { extent: self.extent, id, home, claims });
        } else if let Backing::Outside(Some(_)) = self.backing {
            self.state().claims.settle();
        } else {
            self.unregister();
        }
    }
}
