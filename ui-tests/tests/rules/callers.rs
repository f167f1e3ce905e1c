//! Names that a macro's caller gives a pipeline, and a value that `#[cfg]` makes a block's.

mod common;
use common::*;

fn at() -> usize {
    5
}

macro_rules! calling {
    ($value:expr) => {
        #[gpu_pipeline]
        fn calls(gpu: &Gpu, x: &mut D, at: usize) -> Result<usize> {
            gpu.stream().fill(&mut x[at..], 1);
            Ok($value)
        }
    };
}

calling!(size_of_val(&at)); //-
//+ calling!(size_of_val(&self::at));

macro_rules! near { ($value:expr) => { #[gpu_pipeline] fn on_one_line(gpu: &Gpu, x: &mut D, at: usize) -> Result<usize> { gpu.stream().fill(&mut x[at..], 1); Ok($value) } }; } near!(size_of_val(&at)); //-

macro_rules! wrapping {
    ($gpu:ident, $x:ident, $body:block) => {
        #[gpu_pipeline]
        fn wraps($gpu: &Gpu, $x: &mut D, at: usize) -> Result<usize> $body //-
        //+ fn wraps($gpu: &Gpu, $x: &mut D) -> Result<usize> $body
    };
}

wrapping!(gpu, x, {
    gpu.stream().fill(&mut x[at..], 1); //-
    //+ gpu.stream().fill(&mut x[at()..], 1);
    Ok(size_of_val(&at))
});

macro_rules! summing {
    ($each:ident) => {
        #[gpu_pipeline]
        fn sums(gpu: &Gpu, x: &D, host: &mut Pinned<u32>) -> Result<u32> {
            assert!(host.len() > 0);
            let (s, mut sum) = (gpu.stream(), 0);
            s.copy(&x, &mut host);
            //+ s.sync();
            for $each in 0..1 {
                sum += host[0];
            }
            s.sync(); //-
            Ok(sum)
        }
    };
}

summing!(host); //-
//+ summing!(_trip);

#[gpu_pipeline]
fn conditional_value(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let _kept = {
        s.fill(&mut x, 1);
        #[cfg(all())] { String::new() } //-
        #[cfg(any())] { 0 } //-
        //+ String::new()
    };
    Ok(())
}

fn main() {}
