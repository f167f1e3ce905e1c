//! What a kernel is at run time.

pub(crate) mod launch;
