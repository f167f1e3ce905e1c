//! The CUDA back end.

use std::sync::Arc;

use super::Backend;
use crate::error::{Error, ErrorKind, Result};
use crate::stats::Counters;

pub(crate) fn driver_is_installed() -> bool {
    false
}

pub(crate) fn open(_: usize, _: Arc<Counters>) -> Result<Arc<dyn Backend>> {
    Err(Error::new(ErrorKind::Setup, "this build has no CUDA back end"))
}
