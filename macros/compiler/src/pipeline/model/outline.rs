//! The checker's program, and what each of its ids is in the tree and in the source.

use std::collections::BTreeMap;

use crate::order::ir::{AccessId, LabelId, Mode, Program, SiteId, StreamId};
use crate::pipeline::syntax::names::BindingId;
use crate::pipeline::syntax::path::Shape;
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{Act, ArgumentId, GapId, How, Position, StepId, StreamName};

#[derive(Default)]
pub struct Model {
    pub program: Program,
    pub sites: Vec<Site>,
    pub mentions: Vec<Mention>,
    pub streams: Vec<StreamName>,
    pub events: Vec<String>,
    /// The keyword of each loop and labelled block.
    pub labels: BTreeMap<LabelId, Extent>,
    /// The regions marked `#[graph]`.
    pub graphs: Vec<SiteId>,
    /// The loops and branches that test a flag with no trip to the host.
    pub tests: Vec<SiteId>,
    pub swaps: Vec<Swap>,
    /// The host waits that happen only if one of some arguments was host memory.
    pub conditional_waits: Vec<(SiteId, Vec<ArgumentId>)>,
    /// What must happen in the gaps, whatever the checker finds.
    pub needs: Vec<(GapId, Act)>,
    /// Some stream waits for a `Pending`, of which the checker knows nothing.
    pub waits_for_pending: bool,
}

/// A statement that gives buffers other names.
pub struct Swap {
    pub site: SiteId,
    pub roots: [BindingId; 2],
    /// Code that the proof does not see may read one of the places.
    pub is_exposed: bool,
    /// One place is an `#[out]` parameter, whose memory cannot be zeroed.
    pub has_out: bool,
    /// One place is a field, of something that may have a destructor.
    pub has_field: bool,
}

pub struct Site {
    pub extent: Extent,
    pub position: Position,
    /// The nearest gap on each side.
    pub before: GapId,
    pub after: Option<GapId>,
    /// The latest gap that comes before it in the source.
    pub reached: GapId,
    pub step: Option<StepId>,
    /// The statement's stream, as it is written.
    pub stream: Option<String>,
    /// What a step does: "kernel `blur`", "a copy".
    pub action: String,
    /// No warning is wanted if it is a wait that orders nothing.
    pub may_be_needless: bool,
    /// It is host code that can do nothing with the buffers that it names.
    pub is_inert: bool,
}

/// One access, as it is written.
#[derive(Clone)]
pub struct Mention {
    pub name: String,
    pub extent: Extent,
    pub mode: Mode,
    pub how: How,
    /// The root, and the way from it.
    pub shape: (BindingId, Shape),
    /// The step's argument that it is.
    pub argument: Option<ArgumentId>,
    /// It is an argument of `run`, whose callee cannot say which parameters are `#[out]`.
    pub is_for_method: bool,
    /// It is a launch's `&mut`, which the kernel might use only atomically.
    pub may_be_atomic: bool,
    /// It stands for what this variable may refer to.
    pub through: Option<BindingId>,
}

impl Model {
    pub fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    pub fn mention(&self, id: AccessId) -> &Mention {
        &self.mentions[id.0 as usize]
    }

    pub fn stream(&self, id: StreamId) -> &StreamName {
        &self.streams[id.0 as usize]
    }

    pub fn label(&self, id: LabelId) -> Extent {
        self.labels[&id]
    }
}
