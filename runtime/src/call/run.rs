//! A pipeline that is called inside another records its steps into its caller's segment.
//!
//! The callee is an ordinary function call, so the caller leaves an invitation on the thread, and
//! every pipeline that starts there takes it. The function that is called might be no pipeline at
//! all, and hand its buffers to any thread, so the caller first [exposes](Recorder::expose) them.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use smallvec::SmallVec;

use super::recorder::{Gap, Label, LaneIndex, Locked, Point, Purpose, Recorder};
use super::{Info, Site};
use crate::backend::Priority;
use crate::base::error::Result;
use crate::faults::Outcome;
use crate::segment::StreamIndex;
use crate::tracking::capture::Capture;
use crate::tracking::explain::Ending;

thread_local! {
    static INVITATION: Cell<Option<Invitation>> = const { Cell::new(None) };
    /// The callee that has just returned left by an exit that its proof of `#[out]` did not cover.
    static BROKE_PROMISE: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Invitation {
    pub recorder: Arc<Locked>,
    pub manner: Manner,

    /// The number of calls that the callee is inside.
    pub depth: u32,
    pub site: Site,
}

#[derive(Clone, Copy)]
pub(super) enum Manner {
    /// By `run`: the callee is one step of this stream, and its faults are its caller's.
    Run(StreamIndex),
    /// By a plain call: the callee is a call of its own, which only the buffers order with its
    /// caller. If the caller has just one stream, and so wants no overlap, the callee shares it.
    Plain(Option<StreamIndex>),
}

impl Invitation {
    /// Puts it on the thread, and gives the one that it replaces.
    #[inline]
    pub fn issue(self) -> Option<Self> {
        replace_invitation(Some(self))
    }
}

#[inline]
pub(super) fn replace_invitation(invitation: Option<Invitation>) -> Option<Invitation> {
    // While the thread is ending, callees are simply not invited.
    INVITATION.try_with(|slot| slot.replace(invitation)).ok().flatten()
}

/// Notes whether the callee that is returning may have left an `#[out]` parameter unwritten, and
/// returns the last such note.
#[inline]
pub(super) fn note_broken_promise(is_broken: bool) -> bool {
    BROKE_PROMISE.replace(is_broken)
}

/// The part of a call that has joined its caller's recorder.
pub(super) struct Joined {
    /// It goes back on the thread afterwards, for any further pipeline that the caller starts.
    invitation: Invitation,
    /// Under `run`, the point that the callee's other streams start from.
    start: Option<Point>,
    /// The caller's settings.
    was_eager: bool,
    graph_depth: u32,
    /// In a plain call, the caller's outcome.
    callers_outcome: Option<Arc<Outcome>>,
    /// The streams that the callee has opened.
    opened: RefCell<SmallVec<[StreamIndex; 4]>>,
}

impl Joined {
    /// Takes the thread's invitation, if there is one and this pipeline can use it.
    #[inline(always)]
    pub fn accept(info: &Info) -> Option<Self> {
        let invitation = replace_invitation(None)?;
        let mut recorder = invitation.recorder.lock();
        let streams = &mut recorder.streams;
        let address = |capture: &Arc<Capture>| capture.address;
        if streams.lanes.capture.as_ref().map(address) != Capture::current().as_ref().map(address) {
            drop(recorder);
            invitation.issue();
            return None;
        }
        let (mut start, mut callers_outcome) = (None, None);
        match invitation.manner {
            // The callee's first stream is the caller's own.
            Manner::Run(stream) if info.streams.len() > 1 => {
                start = Some(streams.record(stream, invitation.site));
            }
            Manner::Run(_) => {}
            Manner::Plain(_) => callers_outcome = Some(streams.lanes.switch_call(Arc::default())),
        }
        let (was_eager, graph_depth) = (streams.lanes.eager, streams.lanes.graph_depth);
        drop(recorder);
        let opened = RefCell::default();
        Some(Self { invitation, start, was_eager, graph_depth, callers_outcome, opened })
    }

    pub fn recorder(&self) -> &Arc<Locked> {
        &self.invitation.recorder
    }

    pub fn depth(&self) -> u32 {
        self.invitation.depth
    }

    pub fn is_run(&self) -> bool {
        matches!(self.invitation.manner, Manner::Run(_))
    }

    /// The caller's stream that stands for the callee's first.
    pub fn home(&self) -> Option<StreamIndex> {
        match self.invitation.manner {
            Manner::Run(stream) => Some(stream),
            Manner::Plain(stream) => stream,
        }
    }

    /// The streams that the callee's steps are on.
    pub fn streams(&self) -> SmallVec<[StreamIndex; 4]> {
        self.home().into_iter().chain(self.opened.borrow().iter().copied()).collect()
    }

    /// Applies the callee's own choice between graphs and plain stream calls.
    pub fn begin(&self, recorder: &mut Recorder, info: &Info) -> Result<()> {
        let streams = &mut recorder.streams;
        let is_forced = streams.lanes.are_forced_eager();
        let eager = info.eager || is_forced || self.is_run() && self.was_eager;
        if eager != streams.lanes.eager {
            streams.submit_all(Ending::Eager)?;
            streams.lanes.eager = eager;
        }
        Ok(())
    }

    /// Finds a stream of the caller's recorder for one of the callee's.
    pub fn open(
        &self,
        recorder: &mut Recorder,
        (lane, index): (LaneIndex, u16),
        priority: Priority,
        label: Label,
        site: Site,
    ) -> Result<StreamIndex> {
        let (streams, parent) = (&mut recorder.streams, self.home());
        if let Some(home) = parent
            && (index, priority, lane) == (0, Priority::Normal, streams.lane_index(home))
        {
            return Ok(home);
        }
        let purpose = Purpose::Callee { parent, depth: self.depth(), index };
        let stream = streams.open_for(purpose, lane, priority, label)?;
        match (self.invitation.manner, self.start) {
            (Manner::Run(_), Some(start)) => streams.wait(stream, start, site)?,
            (Manner::Run(home), None) => streams.join(home, stream, site)?,
            (Manner::Plain(_), _) => {}
        }
        let mut opened = self.opened.borrow_mut();
        if !opened.contains(&stream) {
            opened.push(stream);
        }
        Ok(stream)
    }

    pub fn finish(&self, recorder: &mut Recorder, site: Site) -> Result<()> {
        let gap = match self.invitation.manner {
            Manner::Run(home) => {
                for &stream in self.opened.borrow().iter() {
                    recorder.streams.join(stream, home, site)?;
                }
                recorder.expose();
                Gap::AfterRun
            }
            Manner::Plain(_) => {
                recorder.expose_and_order(site);
                Gap::AfterPlainCall
            }
        };
        recorder.finish_callee()?;
        if self.was_eager { recorder.flush() } else { recorder.defer(gap, self.invitation.site) }
    }

    /// Gives the recorder and the thread back to the caller.
    #[inline]
    pub fn end(self) {
        let mut recorder = self.invitation.recorder.lock();
        let lanes = &mut recorder.streams.lanes;
        lanes.eager = self.was_eager || lanes.are_forced_eager();
        lanes.graph_depth = self.graph_depth;
        if let Some(outcome) = self.callers_outcome {
            lanes.switch_call(outcome).note_return();
        }
        drop(recorder);
        self.invitation.issue();
    }
}
