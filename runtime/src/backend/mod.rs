//! What the runtime asks of a device.

pub(crate) mod cpu;
pub(crate) mod cuda;
pub(crate) mod probe;

use std::any::{Any, TypeId};
use std::fmt::Debug;

use crate::base::error::{Error, Result};
use crate::memory::{Extent, Space};
use crate::segment::fence::Fence;
use crate::segment::{Mark, Segment, StreamIndex};

/// One device. Pools, validation and tracking are above this interface.
pub(crate) trait Backend: Any + Debug + Send + Sync {
    /// For people: "CUDA (NVIDIA H100)", "CPU".
    fn name(&self) -> &str;
    fn limits(&self) -> Limits;
    /// The number of the CUDA device, if it is one.
    fn ordinal(&self) -> Option<usize> {
        None
    }
    /// Device or pinned memory, aligned to 256 bytes and usable on any stream at once.
    fn allocate(&self, space: Space, bytes: usize) -> Result<Extent>;
    /// # Safety
    ///
    /// The extent came from [`Self::allocate`], and all work on it has finished.
    unsafe fn free(&self, extent: Extent);
    /// Pins pageable memory where it is, so that kernels see it at the same address.
    ///
    /// # Safety
    ///
    /// The memory stays valid until [`Self::unregister`].
    unsafe fn register(&self, extent: Extent) -> Result<()>;
    /// # Safety
    ///
    /// The extent was registered, and all work on it has finished.
    unsafe fn unregister(&self, extent: Extent);
    /// Whether choices that affect only speed should follow the clock. If not, they repeat exactly.
    fn is_timed(&self) -> bool {
        false
    }
    /// Whether work that repeats may be recorded or prepared only once.
    fn allows_repeats(&self) -> bool {
        true
    }
    /// Back ends of one family can copy each other's memory.
    fn family(&self) -> TypeId {
        TypeId::of::<Self>()
    }
    fn open(&self) -> Result<Box<dyn Lane>>;
}

/// The largest launch that a device takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub threads_in_block: u32,
    pub shared_bytes: u32,
}

/// The streams, events and graphs that one call uses. Lanes are pooled, and a call may take one
/// that an earlier call left busy. Streams come into being when they are first named.
///
/// A back end tells the [ledger](crate::faults) of each step that fails, at the latest when a wait
/// covers it. The wait itself fails only if the device has.
pub(crate) trait Lane: Any + Send {
    /// Notes that a new call has taken the lane.
    fn begin(&mut self) {}
    /// Whether the host is known to have waited for all of its work.
    fn is_idle(&self) -> bool {
        true
    }
    /// Sets a stream's priority for the steps to come.
    fn prioritise(&mut self, stream: StreamIndex, priority: Priority) -> Result<()>;
    /// Queues a segment. It may order steps more than the segment asks, and may block.
    ///
    /// A segment that is likely to come again has a `memo`, which comes back with it.
    ///
    /// # Safety
    ///
    /// Conflicting accesses are ordered, and all memory stays valid until its steps finish.
    unsafe fn submit(
        &mut self,
        segment: &Segment,
        memo: Option<&mut Memo>,
    ) -> Result<Issued, Refusal>;
    /// A fence after all that has been submitted to `target`.
    fn fence(&mut self, target: Target) -> Result<Fence>;
    /// Blocks until all that has been submitted to `target` has finished.
    fn sync(&mut self, target: Target) -> Result<()>;
    /// Blocks until no work of this lane can touch memory again, whatever has failed.
    fn drain(&mut self);
}

/// What a lane keeps of its work on a segment, for the next that is [like](Segment::is_like) it.
pub(crate) type Memo = Option<Box<dyn Any + Send>>;

/// How a lane has queued a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Issued {
    /// All of its work is in graphs.
    Graph,
    Partly,
    /// For this reason.
    Streams(&'static str),
}

/// Why a lane has not queued all of a segment.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub error: Error,
    /// The steps with lower numbers will run. The others may not.
    pub number: u32,
}

/// Part of a lane's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Stream(StreamIndex),
    Mark(Mark),
    All,
}

/// How soon a stream's kernels get the device when others also want it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Priority {
    /// As soon as any other stream's.
    #[default]
    Normal,
    /// Ahead of normal streams.
    High,
}
