//! A name that rustc could resolve otherwise than the proof.

mod common;
use common::*;

mod limits {
    #![allow(non_upper_case_globals)]
    pub const cut: usize = 0; //-
    pub const VALUE: u32 = 2;
}

#[gpu_pipeline]
fn shadowed_by_an_import(gpu: &Gpu, x: &mut D, cut: usize) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut x[..cut], 1);
    {
        use limits::*;
        b.fill(&mut x[cut..], VALUE);
    }
    Ok(())
}

struct Job {
    id: u32,
}

#[gpu_pipeline]
fn removed_from_a_pattern(gpu: &Gpu, mut x: D, jobs: Vec<Job>) -> Result<D> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut x, 1);
    //+ b.wait(a.record());
    //+ for Job { id } in jobs {
    for Job { #[cfg(any())] mut x, id } in jobs { //-
        b.fill(&mut x, id);
    }
    Ok(x)
}

#[gpu_pipeline]
fn shifted(
    gpu: &Gpu,
    #[cfg(any())] trace: bool, //-
    #[out] y: &mut D,
    //+ #[cfg(any())] trace: bool,
    x: &D,
) -> Result<()> {
    let s = gpu.stream();
    s.copy(&x, &mut y);
    Ok(())
}

macro_rules! filler {
    ($name:ident, $value:ident) => {
        #[gpu_pipeline]
        fn $name(gpu: &Gpu, x: &mut D, $value: usize) -> Result<()> {
            let n = "4";
            let (s, n) = (gpu.stream(), n.parse::<usize>().unwrap());
            s.fill(&mut x[..n], $value as u32);
            Ok(())
        }
    };
}

filler!(written_by_a_macro, n); //-
//+ filler!(written_by_a_macro, value);

macro_rules! constant {
    ($name:ident) => {
        #[allow(non_upper_case_globals)]
        const $name: usize = 0;
    };
}

#[gpu_pipeline]
fn shadowed_by_a_macro(gpu: &Gpu, x: &mut D, cut: usize) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut x[..cut], 1);
    {
        constant!(cut); //-
        b.fill(&mut x[cut..], 2);
    }
    Ok(())
}

macro_rules! first {
    ($name:ident) => {
        ($name, _)
    };
}

#[gpu_pipeline]
fn declared_by_a_pattern(gpu: &Gpu, x: &mut D, y: &mut D) -> Result<()> {
    let s = gpu.stream();
    s.fill(&mut x, 1);
    let first!(x) = (y, 2); //-
    //+ let (x, _) = (y, 2);
    s.fill(&mut x, 2);
    Ok(())
}

#[gpu_pipeline]
fn counted_through_a_reference(gpu: &Gpu, x: &mut D, ends: &[usize]) -> Result<usize> {
    let s = gpu.stream();
    let mut end = &ends[0]; //-
    //+ let mut end = ends[0];
    s.fill(&mut x[..end + 1], 1);
    let square = end.pow(2);
    end = &ends[1]; //-
    //+ end = ends[1];
    Ok(square + end)
}

struct Scale(u32);

impl std::ops::Deref for Scale {
    type Target = u32;

    fn deref(&self) -> &u32 {
        &self.0
    }
}

#[gpu_pipeline]
fn coerced_in_a_body(gpu: &Gpu, flag: &mut D, scale: Scale) -> Result<()> {
    let s = gpu.stream();
    //+ let scale = *scale;
    while s.test(&flag) {
        let value: &u32 = &scale;
        s.fill(&mut flag, value * 2);
    }
    Ok(())
}

struct Tensor(D);

impl std::ops::Deref for Tensor {
    type Target = D;

    fn deref(&self) -> &D {
        &self.0
    }
}

fn look(_: &Gpu, _: &D, _: u32) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn coerced_before_a_call(gpu: &Gpu, tensor: &Tensor, next: fn() -> u32) -> Result<()> {
    let s = gpu.stream();
    s.run(look(gpu, &tensor, next())); //-
    //+ let value = next();
    //+ s.run(look(gpu, &tensor, value));
    Ok(())
}

fn main() {}
