//! The streams, events and graphs of one call.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::command::Commands;
use super::context::Context;
use super::fence::EventFence;
use super::graph::{Cache, add_to_capture};
use super::handles::{HostCell, host};
use super::issue::{Halt, Issuer};
use super::lower::Lowering;
use super::queues::{Point, Queues};
use super::reporting::Reporting;
use super::{Cuda, mailbox};
use crate::backend::{Issued, Lane, Memo, Priority, Refusal, Target};
use crate::base::error::Result;
use crate::base::id::unique_id;
use crate::segment::fence::Fence;
use crate::segment::{Replay, Segment, StreamIndex};

pub(super) struct CudaLane {
    lowering: Lowering,
    /// For a segment with no memo.
    scratch: Lowered,
    cache: Cache,
    issuer: Issuer,
}

/// A segment's commands, which are its [`Memo`].
#[derive(Default)]
struct Lowered {
    commands: Commands,
    /// The streams' priorities when it was lowered, and whether there was only one device.
    setting: (u64, bool),
}

impl CudaLane {
    pub fn new(cuda: &Cuda) -> Result<Self> {
        let (context, features) = (cuda.context, cuda.features);
        let _bound = context.bind()?;
        Ok(Self {
            lowering: Lowering::new(context, features),
            scratch: Lowered::default(),
            cache: Cache::default(),
            issuer: Issuer {
                lane: unique_id(),
                context,
                features,
                counters: Arc::clone(&cuda.counters),
                staging: Arc::clone(&cuda.staging),
                queues: Queues::new(context),
                reporting: Reporting::new(context)?,
                flag: HostCell::new(context)?,
                capturer: None,
                points: Vec::new(),
                words: Vec::new(),
            },
        })
    }

    /// The points of `target` that the host has not yet waited for.
    fn unfinished(&mut self, target: Target) -> SmallVec<[Point; 8]> {
        let queues = &mut self.issuer.queues;
        let mut points: SmallVec<_> = match target {
            Target::Stream(stream) => smallvec![queues.end(stream)],
            Target::Mark(mark) => smallvec![queues.find_mark(mark)],
            Target::All => queues.indices().map(|stream| queues.end(stream)).collect(),
        };
        points.retain(|point| !queues.is_finished(*point));
        points.dedup();
        points
    }
}

impl Lane for CudaLane {
    fn begin(&mut self) {
        self.issuer.queues.catch_up();
    }

    fn is_idle(&self) -> bool {
        self.issuer.queues.are_all_idle()
    }

    fn prioritise(&mut self, stream: StreamIndex, priority: Priority) -> Result<()> {
        self.issuer.queues.prioritise(stream, priority)
    }

    unsafe fn submit(
        &mut self,
        segment: &Segment,
        memo: Option<&mut Memo>,
    ) -> Result<Issued, Refusal> {
        let Self { lowering, scratch, cache, issuer } = self;
        let refuse_all = |error| Refusal { error, number: 0 };
        let _bound = issuer.context.bind().map_err(refuse_all)?;
        let kept = memo.map(|memo| memo.get_or_insert_with(|| Box::new(Lowered::default())));
        let kept = kept.and_then(|kept| kept.downcast_mut());
        let now = (issuer.queues.priorities(), Context::is_alone());
        let is_ready = kept
            .as_ref()
            .is_some_and(|it: &&mut Lowered| it.commands.is_final && it.setting == now);
        let Lowered { commands, setting } = kept.unwrap_or(scratch);
        *setting = now;
        // The steps before one that cannot be lowered still run.
        let lowered = if is_ready { Ok(()) } else { lowering.lower(segment, now.0, commands) };
        commands.load_fences(segment);
        issuer.begin(commands, segment.first_id);
        if let Replay::Into(stream) = segment.replay {
            lowered?;
            add_to_capture(host(stream as u64), commands, issuer).map_err(refuse_all)?;
            return Ok(Issued::Graph);
        }
        let may_replay = lowered.is_ok() && issuer.features.graphs;
        let replay = if may_replay { segment.replay } else { Replay::Never };
        // SAFETY: the caller's promise.
        let issued = unsafe { cache.issue(commands, replay, issuer) };
        let unlowered = lowered.as_ref().err().map_or(u32::MAX, |refusal| refusal.number);
        let ended = issued.and_then(|how| issuer.end(commands).map(|()| how).map_err(Halt::none));
        let how = ended.map_err(|halt| {
            let number = commands.list.get(halt.command).map_or(unlowered, |it| it.number);
            Refusal { error: halt.error, number }
        })?;
        lowered.map(|()| how)
    }

    fn fence(&mut self, target: Target) -> Result<Fence> {
        let _bound = self.issuer.context.bind()?;
        let points = self.unfinished(target).into_iter();
        let events = points.map(|point| Ok((point, self.issuer.queues.event_for(point)?)));
        let events = events.collect::<Result<_>>()?;
        Ok(Arc::new(EventFence { context: self.issuer.context, events, lane: self.issuer.lane }))
    }

    fn sync(&mut self, target: Target) -> Result<()> {
        let _bound = self.issuer.context.bind()?;
        match target {
            Target::Stream(stream) => self.issuer.sync(stream),
            _ => {
                self.unfinished(target).iter().try_for_each(|&point| self.issuer.queues.sync(point))
            }
        }?;
        mailbox::collect();
        Ok(())
    }

    fn drain(&mut self) {
        let Issuer { context, queues, .. } = &mut self.issuer;
        context.clean_up(|| {
            queues.drain();
            Ok(())
        });
        mailbox::collect();
    }
}

impl Drop for CudaLane {
    /// Running kernels hold the addresses of the lane's cells.
    fn drop(&mut self) {
        self.drain();
    }
}
