//! Which steps each statement of a sequential program must follow.

use std::collections::{BTreeMap, BTreeSet};

use super::ir::{AccessId, LabelId, SiteId};
use super::report::Proviso;
use super::state::{Holder, Mark};

/// Filled in by a walk. A dependence that follows from two others may be left out.
#[derive(Default)]
pub struct Dependences {
    /// By the later statement, then the earlier step.
    pub pairs: BTreeMap<(SiteId, SiteId), Dependence>,
    /// The most trips of each loop that is known to be short.
    pub trips: BTreeMap<LabelId, usize>,
    /// All steps will share a stream, so a read can stand for any earlier read of the same memory.
    pub is_serial: bool,
}

#[derive(Default)]
pub struct Dependence {
    /// The later statement's stream must wait.
    pub on_stream: bool,
    /// The host must wait.
    pub on_host: bool,
    /// The host must wait if any of these is to host memory.
    pub if_on_host: BTreeSet<AccessId>,
    /// The distances, in trips of some loop, at which it was seen.
    pub distances: BTreeSet<(LabelId, u32)>,
}

impl Dependences {
    pub fn note(&mut self, later: SiteId, mark: &Mark, holder: Holder, unless: Option<Proviso>) {
        let Some(origin) = mark.origin else { return };
        let dependence = self.pairs.entry((later, origin.site)).or_default();
        dependence.distances.extend(mark.age.map(|age| (age.label, age.trips)));
        match (holder, unless) {
            (Holder::Host, Some(Proviso::OnDevice)) => {
                _ = dependence.if_on_host.insert(origin.access)
            }
            (Holder::Host, _) => dependence.on_host = true,
            _ => dependence.on_stream = true,
        }
    }
}
