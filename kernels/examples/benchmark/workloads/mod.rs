//! The workloads, a file for each family.

mod algorithms;
mod arrays;
mod batches;
mod call;
mod cg;
mod chain;
mod changing;
mod cholesky;
mod composed;
mod cpu;
mod filter;
mod fork;
mod generated;
mod kernels;
mod nbody;
mod offload;
mod overlap;
mod pageable;
mod pointwise;
mod spin;
mod stencil;
mod token;
mod token_by_hand;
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
    batches::WORKLOADS,
    composed::WORKLOADS,
    cholesky::WORKLOADS,
    generated::WORKLOADS,
    offload::WORKLOADS,
    kernels::WORKLOADS,
    nbody::WORKLOADS,
    cg::WORKLOADS,
    cpu::WORKLOADS,
    pointwise::WORKLOADS,
    algorithms::WORKLOADS,
    token::WORKLOADS,
];

pub fn all() -> impl Iterator<Item = &'static Workload> {
    FAMILIES.iter().copied().flatten()
}
