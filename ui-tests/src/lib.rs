//! The cases are under `tests/`.
