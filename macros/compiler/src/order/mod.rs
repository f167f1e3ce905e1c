//! The proof of ordering. This module sees integer ids only, never syntax or spans.

pub mod ir;
pub mod report;
