//! Gathers faults, which the walk meets many times over, so that each is reported once.

use std::collections::BTreeMap;

use crate::order::report::{Fault, Fix};

/// By the position of the faulting statement.
#[derive(Default)]
pub struct Faults(BTreeMap<u32, Vec<Fault>>);

impl Faults {
    pub fn add(&mut self, position: u32, fault: Fault) {
        let known = self.0.entry(position).or_default();
        if let Some(twin) = known.iter_mut().find(|known| has_same_cause(known, &fault)) {
            // Rings bring different streams to one statement, so no line that names two will do.
            if cure(twin) != cure(&fault) {
                twin.fix = twin.fix.map(|_| Fix::SyncAll);
            }
            twin.path.retain(|turn| fault.path.contains(turn));
            return;
        }
        let is_certain = |fault: &Fault| fault.unless.is_none() && fault.fix.is_some();
        if !known
            .iter()
            .any(|known| is_certain(known) && is_certain(&fault) && cure(known) == cure(&fault))
        {
            known.push(fault);
        }
    }

    pub fn in_source_order(self) -> Vec<Fault> {
        self.0.into_values().flatten().collect()
    }
}

fn has_same_cause(a: &Fault, b: &Fault) -> bool {
    let earlier = |fault: &Fault| fault.earlier.as_ref().map(|earlier| earlier.access);
    let is_ring = a.stream != b.stream && a.unless.is_none() && a.fix.is_some();
    (a.access, a.unless, a.fix.is_some()) == (b.access, b.unless, b.fix.is_some())
        && (is_ring || earlier(a) == earlier(b))
}

/// All that goes into the line to add.
fn cure(fault: &Fault) -> impl PartialEq + use<> {
    let waiter = fault.stream.filter(|_| fault.fix == Some(Fix::Wait));
    (fault.fix, waiter, fault.earlier.as_ref().map(|earlier| earlier.stream))
}
