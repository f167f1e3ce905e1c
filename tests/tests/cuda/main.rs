//! The CUDA back end: its graphs, its fast paths, and what runs in their place.
//!
//! Most of these need a GPU: `cargo test --test cuda -- --include-ignored`.

mod compiling;
mod conditionals;
mod copies;
mod counters;
mod faults;
mod fusion;
mod kernels;
mod ordering;
mod replay;
mod round_trips;
mod short_waits;

use std::process::{Command, Output};

use gpu_pipeline::__private::cuda::{open_measuring_without, open_without};
use gpu_pipeline::{Gpu, Result};

fn cuda() -> Gpu {
    open_without("").unwrap()
}

/// Runs a test on the CPU, which shows that its expectations are right, then on the GPU as users
/// have it. Then every segment that repeats is a graph, with every feature and without each in turn.
fn on_every_path(test: impl Fn(&Gpu) -> Result<()>) {
    test(&Gpu::cpu()).unwrap();
    test(&open_measuring_without("").unwrap()).unwrap();
    let features =
        ["graphs", "pdl", "conditional", "unroll", "helpers", "staging", "repeat", "signal"];
    for disabled in [""].into_iter().chain(features) {
        println!("disabled: {disabled:?}");
        test(&open_without(disabled).unwrap()).unwrap();
    }
}

const CHILD: &str = "IS_CHILD_OF_TEST";

fn is_child() -> bool {
    std::env::var_os(CHILD).is_some()
}

/// Runs the current test again in a process of its own, where [`is_child`] is true.
fn run_child(variables: &[(&str, &std::ffi::OsStr)]) -> String {
    let name = std::thread::current().name().unwrap().to_owned();
    let Output { status, stdout, stderr } = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", &name, "--include-ignored", "--nocapture"])
        .envs(variables.iter().copied())
        .env(CHILD, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert!(status.success() && printed.contains("1 passed"), "{printed}");
    printed
}
