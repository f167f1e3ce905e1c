//! The macros as plain functions, on generated input.

mod limits;
mod mangled;
mod oracle;
mod properties;

/// The number in an environment variable.
fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}
