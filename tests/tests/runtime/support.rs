//! Kernels, pipelines and helpers that several modules share.

use std::fmt::Debug;
use std::process::{Command, Output};

use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};

#[gpu_kernel]
pub fn add(x: &mut [u32], amount: u32) {
    let i = thread::index();
    if i < x.len() {
        x[i] += amount;
    }
}

#[gpu_kernel]
pub fn sum(a: &[u32], b: &[u32], #[out] total: &mut [u32]) {
    let i = thread::index();
    if i < total.len() {
        total[i] = a[i] + b[i];
    }
}

/// Faults if it has more threads than `x` has elements.
#[gpu_kernel]
pub fn unguarded(x: &mut [u32]) {
    x[thread::index()] = 1;
}

/// Returns with the work still running.
#[gpu_pipeline]
pub fn start_adding(gpu: &Gpu, x: &mut Device<u32>, amount: u32) -> Result<()> {
    let s = gpu.stream();
    s.launch(add(&mut x, amount), x.len());
    Ok(())
}

/// `a + b`, computed on two streams, and still running when it returns.
#[gpu_pipeline]
pub fn start_summing(gpu: &Gpu, a: &Device<u32>, b: &Device<u32>) -> Result<Device<u32>> {
    let (first, second) = (gpu.stream(), gpu.stream());
    let n = a.len();
    let mut copy = gpu.alloc::<u32>(n);
    let mut total = gpu.alloc::<u32>(n);
    first.copy(&b, &mut copy);
    let copied = first.record();
    second.wait(copied);
    second.launch(sum(&a, &copy, &mut total), n);
    Ok(total)
}

/// Checks an error's kind, that it names a line of the tests, and that it has each of the phrases.
#[track_caller]
pub fn assert_error<T: Debug>(outcome: Result<T>, kind: ErrorKind, phrases: &[&str]) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    assert_eq!(error.kind(), kind, "{message}");
    for phrase in phrases.iter().chain(&["tests/runtime/"]) {
        assert!(message.replace('\\', "/").contains(phrase), "no {phrase:?} in: {message}");
    }
}

#[track_caller]
pub fn assert_works(gpu: &Gpu) {
    let mut x = gpu.upload(&[1, 2]).unwrap();
    start_adding(gpu, &mut x, 1).unwrap();
    assert_eq!(x.to_vec().unwrap(), [2, 3]);
}

/// Runs `body` in a process of its own with these variables, and gives that process's output.
/// Inside that process it gives nothing.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<Output> {
    const CHOSEN: &str = "RUNTIME_TEST_VARIABLES";
    let names = format!("{:?}", variables.iter().map(|(name, _)| name).collect::<Vec<_>>());
    if let Ok(chosen) = std::env::var(CHOSEN) {
        if chosen == names {
            body();
        }
        return None;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let output = Command::new(std::env::current_exe().unwrap())
        .args([&test, "--exact", "--nocapture", "--include-ignored"])
        .env(CHOSEN, names)
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Some(output)
}
