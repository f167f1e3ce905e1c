//! Pipelines that launch any kernel with one input and one output.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{Element, In, InOut, IntoGrid, Launch, Out, Result};

pub trait Mapping<A, B>: for<'a> Fn(In<'a, A>, Out<'a, B>) -> Launch<'a> {}
impl<A, B, F: for<'a> Fn(In<'a, A>, Out<'a, B>) -> Launch<'a>> Mapping<A, B> for F {}

/// The `len` elements that the kernel leaves in its output, which starts as zeros.
pub fn map<A: Element, B: Element>(
    kernel: impl Mapping<A, B>,
    input: &[A],
    len: usize,
    grid: impl for<'a> IntoGrid<'a>,
) -> Result<Vec<B>> {
    map_on(&Gpu::new()?, kernel, input, len, grid)
}

pub fn map_on<A: Element, B: Element>(
    gpu: &Gpu,
    kernel: impl Mapping<A, B>,
    input: &[A],
    len: usize,
    grid: impl for<'a> IntoGrid<'a>,
) -> Result<Vec<B>> {
    let mut output = gpu.zeros(len)?;
    write(gpu, kernel, &gpu.upload(input)?, &mut output, grid)?;
    output.to_vec()
}

#[gpu_pipeline]
fn write<A: Element, B: Element>(
    gpu: &Gpu,
    kernel: impl Mapping<A, B>,
    input: &Device<A>,
    output: &mut Device<B>,
    grid: impl for<'a> IntoGrid<'a>,
) -> Result<()> {
    let s = gpu.stream();
    s.launch(kernel(&input, &mut output), grid);
    Ok(())
}

/// Like [`map`], for a kernel that also reads its output.
pub fn update<A: Element, B: Element>(
    kernel: impl for<'a> Fn(In<'a, A>, InOut<'a, B>) -> Launch<'a>,
    input: &[A],
    start: &[B],
    grid: impl for<'a> IntoGrid<'a>,
) -> Result<Vec<B>> {
    let gpu = Gpu::new()?;
    let mut state = gpu.upload(start)?;
    modify(&gpu, kernel, &gpu.upload(input)?, &mut state, grid)?;
    state.to_vec()
}

#[gpu_pipeline]
fn modify<A: Element, B: Element>(
    gpu: &Gpu,
    kernel: impl for<'a> Fn(In<'a, A>, InOut<'a, B>) -> Launch<'a>,
    input: &Device<A>,
    state: &mut Device<B>,
    grid: impl for<'a> IntoGrid<'a>,
) -> Result<()> {
    let s = gpu.stream();
    s.launch(kernel(&input, &mut state), grid);
    Ok(())
}

/// The message of the error that a launch must end in.
#[track_caller]
pub fn message<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) -> String {
    let message = result.unwrap_err().to_string();
    for part in parts {
        assert!(message.contains(part), "no `{part}` in: {message}");
    }
    message
}
