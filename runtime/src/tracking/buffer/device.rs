//! Buffers in device memory.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use crate::base::error::{Error, ErrorKind, Result};
use crate::faults;
use crate::memory::element::Element;
use crate::memory::range_map::RangeMap;
use crate::memory::{Extent, Space};
use crate::tracking::allocation::{Allocation, Blank, bytes_for};
use crate::tracking::capture::Capture;
use crate::tracking::gpu::Gpu;
use crate::tracking::pool::Taker;
use crate::tracking::ticket::wait_for_all;
use crate::tracking::view::{Buffer, Region, side};

/// A buffer in device memory.
///
/// It remembers the work that pipelines have left running on it, and the next pipeline or
/// [`to_vec`](Self::to_vec) comes after that work, on any thread. Dropping it does not block: the
/// memory is reused after its last use.
pub struct Device<T> {
    allocation: Arc<Allocation>,
    /// Where it starts in the allocation, in bytes. Only a range that `run` passes starts later.
    offset: usize,
    len: usize,
    /// Lets the lender of such a range see whether it still exists.
    token: Option<Arc<()>>,
    element: PhantomData<T>,
}

impl<T> Device<T> {
    /// The allocation has room for `len` elements, and no other buffer has it.
    pub(crate) fn new(allocation: Arc<Allocation>, len: usize) -> Self {
        Self { allocation, offset: 0, len, token: None, element: PhantomData }
    }

    /// Another buffer with some of the same elements. It must not outlive the borrow of this one.
    pub(crate) fn window(&self, elements: Range<usize>, token: Option<Arc<()>>) -> Self {
        assert!(elements.start <= elements.end && elements.end <= self.len);
        let offset = self.offset + elements.start * size_of::<T>();
        Self { offset, token, ..Self::new(Arc::clone(&self.allocation), elements.len()) }
    }

    pub(crate) fn is_window(&self) -> bool {
        self.token.is_some()
    }

    #[inline]
    pub(crate) fn allocation(&self) -> &Arc<Allocation> {
        &self.allocation
    }

    pub(crate) fn has_token(&self, token: &Weak<()>) -> bool {
        self.token.as_ref().is_some_and(|own| Arc::as_ptr(own) == token.as_ptr())
    }

    /// The number of elements.
    #[must_use]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    fn extent(&self) -> Extent {
        let all = self.allocation.extent;
        Extent {
            address: all.address + self.offset as u64,
            bytes: self.len * size_of::<T>(),
            ..all
        }
    }
}

impl<T: Element> Device<T> {
    pub(crate) fn upload(gpu: &Gpu, data: &[T]) -> Result<Self> {
        let bytes = bytes_for::<T>(data.len())?;
        let device =
            Self::new(Allocation::new(gpu, Space::Device, bytes, Taker::Host)?, data.len());
        // SAFETY: the slice is borrowed, and the new block is idle and long enough.
        unsafe { gpu.transfer(Extent::of_slice(data, Space::Pageable), device.extent())? };
        faults::forget(device.extent().addresses());
        Ok(device)
    }

    pub(crate) fn zeros(gpu: &Gpu, len: usize) -> Result<Self> {
        let bytes = bytes_for::<T>(len)?;
        let allocation = Allocation::new(gpu, Space::Device, bytes, Taker::Host)?;
        allocation.set_blank(bytes, Blank::Zeros);
        Ok(Self::new(allocation, len))
    }

    /// Waits for the last write, and copies the elements to the host.
    ///
    /// # Errors
    ///
    /// If some of the elements come from a launch that failed, or were computed from its results,
    /// and have not been overwritten since. Or if the host has too little memory.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.allocation.gpu.locate(|| self.download())
    }

    fn download(&self) -> Result<Vec<T>> {
        let mut elements = Vec::<T>::new();
        elements.try_reserve_exact(self.len).map_err(|_| self.too_large_for_host())?;
        let room = &raw mut elements.spare_capacity_mut()[..self.len];
        let to = Extent::of_slice(room, Space::Pageable);

        Capture::check_readable(&self.allocation)?;
        let state = self.allocation.published_state(false);
        state.lease.check()?;
        let blanks = state.blanks.clone();
        let writers = state.claims.iter().filter(|claim| claim.writes);
        let writers: SmallVec<[_; 2]> = writers.map(|claim| Arc::clone(&claim.ticket)).collect();
        drop(state);

        let (gpu, from) = (&self.allocation.gpu, self.extent());
        let mut written = RangeMap::of(from.addresses(), ());
        blanks.iter().for_each(|(addresses, _)| written.remove(addresses));
        if !written.is_empty() {
            wait_for_all(&writers)?;
            written
                .iter()
                .try_for_each(|(part, ())| faults::check_memory(from.part(part), None))?;
            // SAFETY: earlier writes have finished, and a new one would need `&mut self`.
            unsafe { gpu.transfer(from, to)? };
            faults::check_strays(gpu.id())?;
        }
        for (addresses, _) in blanks.within(from.addresses()) {
            let (offset, bytes) = (addresses.start - from.address, from.part(addresses).bytes);
            // SAFETY: `to` is the vector's spare room, and is as long as the buffer.
            unsafe { to.host_pointer().add(offset as usize).write_bytes(0, bytes) };
        }
        // SAFETY: every byte has been written, and any bytes are valid elements.
        unsafe { elements.set_len(self.len) };
        Ok(elements)
    }

    fn too_large_for_host(&self) -> Error {
        let bytes = self.extent().bytes;
        let message = format!("the host has no room for {bytes} bytes; download in smaller pieces");
        Error::new(ErrorKind::OutOfMemory, message)
    }
}

// SAFETY: a `Device` cannot be cloned, a window borrows its parent, and the extent holds `len`
// elements on a device.
unsafe impl<T> Buffer for Device<T> {
    type Element = T;
    type Side = side::Device;

    #[inline]
    fn region(&self, name: &'static str) -> Region {
        Region { extent: self.extent(), owner: Some(Arc::clone(&self.allocation)), name }
    }
}

impl<T> fmt::Debug for Device<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device<{}>", std::any::type_name::<T>())?;
        f.debug_struct("").field("len", &self.len).field("gpu", &self.allocation.gpu).finish()
    }
}
