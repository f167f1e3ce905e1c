#![deny(warnings)] //-

mod common;
use common::*;

#[gpu_pipeline]
pub fn same_stream(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    s.launch(bump(&mut x, 1), 1);
    //+ #[allow(needless_sync)]
    gpu.sync();
    s.launch(bump(&mut x, 2), 1);
    Ok(())
}

#[gpu_pipeline]
pub fn an_event_would_do(gpu: &Gpu, x: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.launch(bump(&mut x, 1), 1);
    a.sync(); //-
    //+ b.wait(a.record());
    b.launch(bump(&mut x, 2), 1);
    Ok(())
}

#[gpu_pipeline]
pub fn unrelated(gpu: &Gpu, x: &mut D, y: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.launch(bump(&mut x, 1), 1);
    b.wait(a.record()); //-
    b.launch(bump(&mut y, 2), 1);
    Ok(())
}

fn main() {}
