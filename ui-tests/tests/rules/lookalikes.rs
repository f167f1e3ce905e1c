//! A variable that a macro is given, and another use of its name that the proof could misread.

mod common;
use common::*;

#[gpu_pipeline]
fn absent_parameter(gpu: &Gpu, x: &D, host: &mut Pinned<u32>) -> Result<u32> {
    dbg!(host.len());
    let s = gpu.stream();
    s.copy(&x, &mut host);
    let first = (|#[cfg(any())] host| host[0])(); //-
    s.sync();
    //+ let first = host[0];
    Ok(first)
}

#[gpu_pipeline]
fn assigned_in_an_operand(gpu: &Gpu, x: &mut D, mut at: usize) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    dbg!(at);
    a.fill(&mut x[at..at + 4], 1);
    at += 4;
    assert_eq!(at = 0, (), "{}", x.len()); //-
    b.fill(&mut x[at..at + 4], 2);
    Ok(())
}

fn main() {}
