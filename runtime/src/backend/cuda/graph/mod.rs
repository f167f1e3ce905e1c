//! Segments that repeat, replayed as CUDA graphs.
//!
//! A [`plan`] picks the runs of a segment that become graphs, a [`blueprint`] gives a run's nodes
//! and edges, an [`instance`] is one executable graph, and the [`cache`] keeps all three.

mod blueprint;
mod cache;
mod guest;
mod instance;
mod plan;
mod replay;
#[cfg(test)]
mod tests;

pub(super) use cache::Cache;
pub(super) use guest::add_to_capture;
