//! What a kernel is at run time.

mod fault;
pub(crate) mod launch;
pub(crate) mod program;
