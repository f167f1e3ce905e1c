//! A device, with its pools.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::backend::{Backend, Target, cpu, cuda};
use crate::base::error::{Error, Result};
use crate::base::id::unique_id;
use crate::base::settings::{self, Choice};
use crate::base::stats::{Counters, Stats};
use crate::faults::{self, Account};
use crate::memory::element::Element;
use crate::memory::{Extent, Space};
use crate::segment::{Access, Op, Replay, Step, Use};
use crate::tracking::buffer::{Device, Pinned};
use crate::tracking::explain::Explainer;
use crate::tracking::lanes::LanePool;
use crate::tracking::pool::Pool;
use crate::tracking::publisher::Holders;
use crate::tracking::ticket::wait_for_all;
use crate::tracking::trace::Tracer;

/// A CUDA device, or the CPU standing in for one.
///
/// Clones are the same device, and share its pools of memory, streams and graphs. Any number of
/// threads may call pipelines on it at once. Inside a `#[gpu_pipeline]` function, a `&Gpu`
/// parameter has the methods of [`Scope`](crate::Scope).
///
/// ```
/// # use gpu_pipeline::Gpu;
/// let gpu = Gpu::new()?;
/// let numbers = gpu.upload(&[1, 2, 3])?;
/// assert_eq!(numbers.to_vec()?, [1, 2, 3]);
/// # Ok::<(), gpu_pipeline::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu(pub(crate) Arc<Shared>);

/// Fields drop in order, so work drains before memory is freed.
pub(crate) struct Shared {
    pub tracer: Option<Tracer>,
    pub explainer: Option<Explainer>,
    pub lanes: LanePool,
    pub holders: Holders,
    /// For copies outside pipelines, which should not queue behind a pipeline's work.
    transfer_lanes: LanePool,
    device_pool: Pool,
    pinned_pool: Pool,
    pub backend: Arc<dyn Backend>,
    pub counters: Arc<Counters>,
    pub eager: bool,
    /// What was wrong with the environment, kept for a constructor that cannot fail.
    bad_setting: Option<Error>,
    account: Account,
}

impl Gpu {
    /// The first CUDA device where a driver is installed, and otherwise the CPU.
    ///
    /// `GPU_PIPELINE_BACKEND=cuda` or `cpu` overrides the choice.
    ///
    /// # Errors
    ///
    /// If the driver is installed but unusable, or a `GPU_PIPELINE_*` variable has a bad value.
    pub fn new() -> Result<Self> {
        let use_cuda = match settings::backend()? {
            Some(choice) => choice == Choice::Cuda,
            None => cuda::driver_is_installed(),
        };
        if use_cuda { Self::cuda(0) } else { Self::cpu().checked() }
    }

    /// The CUDA device with this ordinal.
    ///
    /// # Errors
    ///
    /// If there is no such device, the driver is missing or unusable, or a `GPU_PIPELINE_*`
    /// variable has a bad value.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        let counters = Arc::<Counters>::default();
        Self::from_backend(cuda::open(ordinal, Arc::clone(&counters))?, counters).checked()
    }

    /// The CPU back end, with the schedule that `GPU_PIPELINE_SEED` picks.
    ///
    /// A bad value in a `GPU_PIPELINE_*` variable is reported when the `Gpu` is used.
    #[must_use]
    pub fn cpu() -> Self {
        let seed = settings::seed().unwrap_or_default();
        Self::from_backend(Arc::new(cpu::Cpu::new(seed)), Arc::default())
    }

    /// The CPU back end, running steps in the legal order that `seed` picks.
    #[must_use]
    pub fn cpu_with_seed(seed: u64) -> Self {
        Self::from_backend(Arc::new(cpu::Cpu::new(Some(seed))), Arc::default())
    }

    pub(crate) fn from_backend(backend: Arc<dyn Backend>, counters: Arc<Counters>) -> Self {
        let environment = || {
            settings::seed()?;
            Ok((settings::eager()?, settings::explain()?, Tracer::open(&*backend)?))
        };
        let ((eager, explains, tracer), bad_setting) = match environment() {
            Ok(settings) => (settings, None),
            Err(error) => (Default::default(), Some(error)),
        };
        Self(Arc::new(Shared {
            eager: eager || tracer.is_some(),
            tracer,
            explainer: explains.then(Explainer::default),
            lanes: LanePool::default(),
            holders: Holders::default(),
            transfer_lanes: LanePool::default(),
            device_pool: Pool::new(Arc::clone(&backend), Space::Device),
            pinned_pool: Pool::new(Arc::clone(&backend), Space::Pinned),
            backend,
            counters,
            bad_setting,
            account: Account(unique_id()),
        }))
    }

    /// The back end and device, for people: `CPU`, or `CUDA (NVIDIA H100)`.
    #[must_use]
    pub fn name(&self) -> &str {
        self.0.backend.name()
    }

    /// The number of the CUDA device, or `None` for the CPU back end.
    #[must_use]
    pub fn ordinal(&self) -> Option<usize> {
        self.0.backend.ordinal()
    }

    /// Copies `data` to a new device buffer, and waits for it to arrive.
    ///
    /// # Errors
    ///
    /// If device memory is exhausted, or the device has failed.
    #[track_caller]
    pub fn upload<T: Element>(&self, data: &[T]) -> Result<Device<T>> {
        self.locate(|| Device::upload(self, data))
    }

    /// A new device buffer of `len` zeros.
    ///
    /// # Errors
    ///
    /// If the size overflows, or device memory is exhausted.
    #[track_caller]
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Device<T>> {
        self.locate(|| Device::zeros(self, len))
    }

    /// Copies `data` to a new buffer of pinned host memory.
    ///
    /// # Errors
    ///
    /// If pinned memory is exhausted.
    #[track_caller]
    pub fn pin<T: Element>(&self, data: &[T]) -> Result<Pinned<T>> {
        self.locate(|| Pinned::copy_of(self, data))
    }

    /// A new buffer of `len` zeros in pinned host memory.
    ///
    /// # Errors
    ///
    /// If the size overflows, or pinned memory is exhausted.
    #[track_caller]
    pub fn pinned<T: Element>(&self, len: usize) -> Result<Pinned<T>> {
        self.locate(|| Pinned::zeros(self, len))
    }

    /// Pins a `Vec` or boxed slice where it is, with no copy. [`Pinned::into_vec`] gives it back.
    ///
    /// Where the driver cannot pin that memory, the elements are copied instead.
    ///
    /// # Errors
    ///
    /// If pinned memory is exhausted.
    #[track_caller]
    pub fn register<T: Element>(&self, data: impl Into<Vec<T>>) -> Result<Pinned<T>> {
        self.locate(|| Pinned::register(self, data.into()))
    }

    /// Blocks until the work that pipelines left running when they returned has finished.
    ///
    /// # Errors
    ///
    /// If launches in that work failed, and no read or wait has given their errors. One error
    /// reports them all.
    #[track_caller]
    pub fn wait_idle(&self) -> Result<()> {
        self.locate(|| {
            let (held, left) = (self.0.holders.publish(), self.0.lanes.outstanding.tickets());
            wait_for_all(held.iter().chain(&left))?;
            faults::check_unreported(self.id())
        })
    }

    /// Gives pooled memory back to the system, after waiting for any work on it.
    ///
    /// This happens by itself when one of this `Gpu`'s allocations would otherwise fail.
    pub fn trim(&self) {
        cuda::outside::collect_released();
        self.0.holders.try_publish();
        self.0.device_pool.trim();
        self.0.pinned_pool.trim();
    }

    /// Counts of launches, waits and graphs, and the memory held.
    #[must_use]
    pub fn stats(&self) -> Stats {
        Stats {
            device_bytes: self.0.device_pool.bytes(),
            pinned_bytes: self.0.pinned_pool.bytes(),
            ..self.0.counters.read()
        }
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.account.0
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    pub(crate) fn pool(&self, space: Space) -> &Pool {
        if space == Space::Device { &self.0.device_pool } else { &self.0.pinned_pool }
    }

    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn check_settings(&self) -> Result<()> {
        self.0.bad_setting.clone().map_or(Ok(()), Err)
    }

    fn checked(self) -> Result<Self> {
        self.check_settings().map(|()| self)
    }

    /// Runs the body of a public method, naming its caller in any error.
    #[track_caller]
    pub(crate) fn locate<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let site = Location::caller();
        self.check_settings().and_then(|()| body()).map_err(|error| error.at(site))
    }

    /// Copies, and waits. The ledger of faults does not see it.
    ///
    /// # Safety
    ///
    /// The extents are valid and equally long, nothing else writes `from`, and nothing else uses
    /// `to`.
    pub(crate) unsafe fn transfer(&self, from: Extent, to: Extent) -> Result<()> {
        if from.bytes == 0 {
            return Ok(());
        }
        let mut lane = self.0.transfer_lanes.take(self.backend())?;
        let from = Use::new(from, Access::Read, "the source");
        let to = Use::new(to, Access::Overwrite, "the destination");
        lane.segment.steps.clear();
        lane.segment.steps.push(Step::new(0, Op::Copy { from, to }, Location::caller()));
        lane.segment.replay = Replay::Never;
        // SAFETY: the caller rules out conflicts, and the copy ends before this function does.
        let submitted = unsafe { lane.backend.submit(&lane.segment, None) };
        let outcome = submitted.map_err(|it| it.error).and_then(|_| lane.backend.sync(Target::All));
        if outcome.is_err() {
            lane.backend.drain();
        }
        self.0.transfer_lanes.put(lane);
        outcome
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Gpu").field(&self.name()).finish()
    }
}
