//! Rust's syntax, as far as the proof needs it: scopes and names, and the shapes that it knows.

pub mod alias;
pub mod attributes;
pub mod declarations;
pub mod enclosing;
pub mod form;
pub mod glance;
pub mod groups;
pub mod macros;
pub mod names;
pub mod parameter;
pub mod path;
pub mod resolve;
pub mod restore;
pub mod shadowing;
pub mod source;
pub mod text;
pub mod uses;
pub mod verbatim;
pub mod visible;
