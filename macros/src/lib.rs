//! The attribute macros of `gpu-pipeline`. Depend on that crate, which re-exports them.
