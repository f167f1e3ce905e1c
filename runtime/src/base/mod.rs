//! What every layer uses.

pub(crate) mod error;
pub(crate) mod id;
pub(crate) mod lock;
pub(crate) mod settings;
pub(crate) mod sightings;
pub(crate) mod stats;
