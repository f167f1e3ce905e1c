//! The workloads, a file for each family.

mod call;
mod chain;
mod changing;
mod decode;
mod filter;
mod fork;
mod offload;
mod overlap;
mod pageable;
mod spin;
mod stencil;
mod until;

use crate::measure::Workload;

static FAMILIES: &[&[Workload]] = &[
    chain::WORKLOADS,
    fork::WORKLOADS,
    until::WORKLOADS,
    filter::WORKLOADS,
    overlap::WORKLOADS,
    pageable::WORKLOADS,
    call::WORKLOADS,
    changing::WORKLOADS,
    decode::WORKLOADS,
    offload::WORKLOADS,
];

pub fn all() -> impl Iterator<Item = &'static Workload> {
    FAMILIES.iter().copied().flatten()
}
