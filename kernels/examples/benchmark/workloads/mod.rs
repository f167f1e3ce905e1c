//! The workloads, a file for each family.

mod call;
mod cg;
mod chain;
mod changing;
mod cpu;
mod decode;
mod filter;
mod fork;
mod kernels;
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
    kernels::WORKLOADS,
    cg::WORKLOADS,
    cpu::WORKLOADS,
];

pub fn all() -> impl Iterator<Item = &'static Workload> {
    FAMILIES.iter().copied().flatten()
}
