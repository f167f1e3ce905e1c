//! One call of a pipeline, from its entry to its exit.

pub(crate) mod alike;
mod control;
pub(crate) mod diagram;
pub(crate) mod exits;
pub(crate) mod foreign;
pub(crate) mod grid;
pub(crate) mod launch;
pub(crate) mod marked;
pub(crate) mod origin;
pub(crate) mod racy;
pub(crate) mod recordable;
mod recorder;
mod run;
mod scope;
mod stream;
mod tasks;
pub(crate) mod window;

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

pub use self::control::{Control, Form};
pub use self::marked::Marked;
use self::recorder::{Gap, LaneIndex, Locked, Recorder};
use self::run::{Invitation, Joined, Manner};
pub use self::scope::Scope;
pub use self::stream::{Event, Pitched, Stream};
use self::tasks::Tasks;
use crate::backend::probe;
use crate::base::error::{Error, Result};
use crate::segment::StreamIndex;
use crate::tracking::allocation::Allocation;
use crate::tracking::gpu::Gpu;

type Site = &'static Location<'static>;

thread_local! {
    /// Recorders whose tables have already grown, so that recording allocates nothing.
    static SPARE_RECORDERS: RefCell<Vec<Arc<Locked>>> = const { RefCell::new(Vec::new()) };
}

/// What the macro knows about a pipeline.
#[derive(Debug)]
pub struct Info {
    /// The function's name.
    pub name: &'static str,
    /// Whether it is marked `#[gpu_pipeline(eager)]`.
    pub eager: bool,
    /// The user's name for each stream index.
    pub streams: &'static [&'static str],
}

/// A running call. If it is dropped before [`Self::finish`], it waits for all of its work.
pub struct Call<'g> {
    /// Shared with the caller, if this call has joined it.
    recorder: Arc<Locked>,
    info: &'static Info,
    /// The recorder's lane for each `&Gpu` parameter.
    lanes: SmallVec<[LaneIndex; 2]>,
    joined: Option<Joined>,
    /// The stream that the function opened last.
    last_stream: Cell<Option<StreamIndex>>,
    /// It has invited the pipelines that its host code calls.
    is_delegating: Cell<bool>,
    /// In a callee, the work that had been recorded when it began.
    callers_work: Option<usize>,
    /// It is recording a body that stays on the device, or was called in one.
    is_in_body: Cell<bool>,
    finished: Cell<bool>,
    /// The function has an `#[out]` parameter.
    promises: Cell<bool>,
    /// Present if the function's one stream is a task graph.
    tasks: RefCell<Option<Box<Tasks>>>,
    /// The memory of the step that is about to be recorded.
    lent: RefCell<SmallVec<[Arc<Allocation>; 8]>>,
    /// The error of the step that has just failed.
    failure: RefCell<Option<Error>>,
    gpus: PhantomData<&'g Gpu>,
}

impl<'g> Call<'g> {
    /// Starts a call, with one entry in `gpus` for each `&Gpu` parameter.
    ///
    /// # Safety
    ///
    /// The steps that follow are proved free of races with each other and with host code, which
    /// gets a busy device buffer only after [`Self::expose`]. Pageable memory outlives the steps on
    /// it, or else this call or a [`Guard`] is dropped before it. The call is not forgotten.
    #[track_caller]
    pub unsafe fn enter(gpus: &[&'g Gpu], info: &'static Info) -> Result<Self> {
        let joined = Joined::accept(info);
        let recorder = match &joined {
            Some(joined) => Arc::clone(joined.recorder()),
            None => Self::fresh_recorder(info),
        };
        #[cfg(feature = "nvtx")]
        nvtx::range_push!("{}", info.name);
        let mut call = Self {
            recorder,
            info,
            lanes: SmallVec::new(),
            last_stream: Cell::new(None),
            is_delegating: Cell::new(false),
            joined,
            callers_work: None,
            is_in_body: Cell::new(false),
            finished: Cell::new(false),
            promises: Cell::new(false),
            tasks: RefCell::new(None),
            lent: RefCell::default(),
            failure: RefCell::new(None),
            gpus: PhantomData,
        };
        let mut lanes = SmallVec::new();
        let (work, is_recorded) = call.record(|recorder, _| {
            if let Some(joined) = &call.joined {
                joined.begin(recorder, info)?;
            }
            for gpu in gpus {
                lanes.push(recorder.streams.lanes.borrow(gpu)?);
            }
            let is_recorded = recorder.streams.is_in_body();
            // A body's steps must all be on the `Gpu` that tests.
            let is_elsewhere = recorder.streams.lanes.len() > 1;
            let is_deep = call.joined.as_ref().is_some_and(|it| it.depth() > recordable::DEEPEST);
            if is_recorded && (is_elsewhere || is_deep) {
                return Err(recordable::needs_host());
            }
            Ok((recorder.streams.work, is_recorded))
        })?;
        (call.lanes, call.is_in_body) = (lanes, Cell::new(is_recorded));
        if call.joined.is_some() {
            call.callers_work = Some(work);
        }
        Ok(call)
    }

    fn fresh_recorder(info: &'static Info) -> Arc<Locked> {
        let spare = SPARE_RECORDERS.try_with(|spares| spares.borrow_mut().pop());
        let recorder = spare.ok().flatten().unwrap_or_else(Recorder::new);
        recorder.lock().begin(info);
        recorder
    }

    /// What the `&Gpu` parameter with this index stands for in the body.
    #[inline]
    pub fn scope(&self, gpu: usize) -> Scope<'_> {
        Scope { call: self, lane: self.lanes[gpu] }
    }

    /// Submits the recorded steps, because host code is about to run.
    ///
    /// What a callee does before its first step is mostly to check its arguments. Its caller's
    /// steps wait for that, so that they can be fused with the callee's.
    #[track_caller]
    #[inline]
    pub fn flush(&self) -> Result<()> {
        self.record(|recorder, site| {
            let is_prelude = self.callers_work == Some(recorder.streams.work);
            if is_prelude { recorder.defer(Gap::InRun, site) } else { recorder.flush() }
        })?;
        probe::may_panic();
        Ok(())
    }

    /// In place of [`Self::flush`], before the arguments of a step. If they have been quick to
    /// compute, nothing is submitted.
    #[track_caller]
    pub fn pause(&self) -> Result<()> {
        self.record(|recorder, site| recorder.defer(Gap::BeforePlainCall, site))
    }

    /// Comes before host code gets a busy device buffer, and after it may have moved one. Whatever
    /// uses a buffer from here on, in this call or another, follows the steps so far that conflict
    /// with it. Nothing is submitted.
    #[track_caller]
    pub fn expose(&self) -> Result<()> {
        // Delegating exposes everything, and ends at the function's next step.
        if self.is_delegating.get() {
            return Ok(());
        }
        self.record(|recorder, site| {
            recorder.expose_and_order(site);
            Ok(())
        })
    }

    /// In place of [`Self::flush`], before host code that may call pipelines. Those join this call's
    /// graph, so if the code has been short, nothing is submitted.
    #[track_caller]
    pub fn delegate(&self) -> Result<()> {
        if self.is_delegating.get() {
            return Ok(());
        }
        let site = Location::caller();

        let is_in_body = self.record(|recorder, _| {
            recorder.expose_and_order(site);
            recorder.defer(Gap::BeforePlainCall, site)?;
            Ok(recorder.streams.is_in_body())
        })?;
        if is_in_body {
            return Ok(());
        }
        // In an argument of `run`, that step's invitation stands.
        match self.invitation(Manner::Plain(self.only_stream()), site).issue() {
            Some(standing) => drop(standing.issue()),
            None => self.is_delegating.set(true),
        }
        Ok(())
    }

    /// Marks the top of a trip of a loop, where a long segment may be cut.
    #[track_caller]
    #[inline]
    pub fn trip(&self, loop_id: u32, counter: usize) -> Result<()> {
        self.record(|recorder, _| recorder.trip((self.depth(), loop_id), counter))
    }

    /// The same for a loop whose trips all queue the same steps, and do nothing else. `left` counts
    /// this trip and those after it. Gives how many of them the loop must skip, because the run time
    /// has repeated the trip before in their place.
    #[track_caller]
    #[inline]
    pub fn alike_trip(&self, loop_id: u32, counter: usize, left: usize) -> Result<usize> {
        self.record(|recorder, site| {
            recorder.alike_trip((self.depth(), loop_id), counter, left, site)
        })
    }

    /// Starts a `#[graph]` block.
    #[track_caller]
    pub fn begin_graph(&self) -> Result<()> {
        self.record(|recorder, _| recorder.begin_graph())
    }

    /// Ends a `#[graph]` block.
    #[track_caller]
    pub fn end_graph(&self) -> Result<()> {
        self.record(|recorder, _| recorder.end_graph())
    }

    /// Says that the function has an `#[out]` parameter.
    pub fn promise(&self) {
        self.promises.set(true);
    }

    /// A guard to declare after a local that may own host memory.
    #[inline]
    pub fn guard(&self) -> Guard<'_> {
        Guard { call: self, armed: Cell::new(true) }
    }

    /// Leaves by an exit that the checker has seen. Device work may run on.
    #[track_caller]
    pub fn finish(&self) -> Result<()> {
        self.record_in_order(|recorder, site| match &self.joined {
            Some(joined) => joined.finish(recorder, site),
            None => recorder.finish(),
        })
        // The function's result is about to be dropped, and its destructor may use its buffers.
        .inspect_err(|_| self.drain_unless_finished())?;
        self.finished.set(true);
        Ok(())
    }

    /// Leaves with `Ok` by an exit that the checker has not seen, if [`Self::finish`] has not been
    /// reached: waits for all of the call's work, and reports its faults.
    #[track_caller]
    pub fn settle(&self) -> Result<()> {
        if self.finished.get() {
            return Ok(());
        }
        self.record(|recorder, _| {
            recorder.abandon();
            recorder.streams.lanes.outcome().check_refusal()?;
            recorder.streams.lanes.check_faults(|_, _| true)
        })
    }

    /// The number of calls that this one has joined.
    #[inline]
    fn depth(&self) -> u32 {
        self.joined.as_ref().map_or(0, Joined::depth)
    }

    /// The one stream that the function's steps are on, if it has no others.
    fn only_stream(&self) -> Option<StreamIndex> {
        let stream = self.last_stream.get().or_else(|| self.joined.as_ref()?.home());
        stream.filter(|_| self.info.streams.len() <= 1)
    }

    fn invitation(&self, manner: Manner, site: Site) -> Invitation {
        Invitation { recorder: Arc::clone(&self.recorder), manner, depth: self.depth() + 1, site }
    }

    /// Uses the recorder on behalf of the user's statement, which any error names.
    #[track_caller]
    #[inline]
    fn record<T>(&self, action: impl FnOnce(&mut Recorder, Site) -> Result<T>) -> Result<T> {
        probe::may_panic();
        self.stop_delegating();
        let site = Location::caller();
        let mut recorder = self.recorder.lock();
        recorder.reach(site);
        action(&mut recorder, site).map_err(|error| error.at(site))
    }

    /// The same, for an action that must come after all of the steps so far, even if they are tasks.
    #[track_caller]
    #[inline]
    fn record_in_order<T>(
        &self,
        action: impl FnOnce(&mut Recorder, Site) -> Result<T>,
    ) -> Result<T> {
        self.record(|recorder, site| {
            if let Some(tasks) = &mut *self.tasks.borrow_mut() {
                tasks.gather(&mut recorder.streams, site)?;
            }
            action(recorder, site)
        })
    }

    /// Whether the steps are going into the body of a test that the device controls.
    #[inline]
    pub fn is_in_body(&self) -> bool {
        self.is_in_body.get()
    }

    #[inline]
    fn stop_delegating(&self) {
        if self.is_delegating.replace(false) {
            run::replace_invitation(None);
        }
    }

    fn drain_unless_finished(&self) {
        self.stop_delegating();
        if !self.finished.get() {
            self.recorder.lock().abandon();
        }
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.release_lent();
        self.drain_unless_finished();
        #[cfg(feature = "nvtx")]
        nvtx::range_pop!();
        if let Some(joined) = self.joined.take() {
            if joined.is_run() {
                run::note_broken_promise(self.promises.get() && !self.finished.get());
            }
            joined.end();
        } else {
            self.recorder.lock().end();
            // While the thread is ending there is no list, and the recorder is simply dropped.
            let keep =
                |spares: &RefCell<Vec<_>>| spares.borrow_mut().push(Arc::clone(&self.recorder));
            SPARE_RECORDERS.try_with(keep).ok();
        }
    }
}

/// Waits for all of a call's work if it is dropped on a path that the checker has not seen.
pub struct Guard<'c> {
    call: &'c Call<'c>,
    armed: Cell<bool>,
}

impl Guard<'_> {
    /// Says that the guarded local's scope is ending on a checked path.
    #[inline]
    pub fn disarm(&self) {
        self.armed.set(false);
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.armed.get() {
            self.call.drain_unless_finished();
        }
    }
}
