use gpu_pipeline::Result;
use gpu_pipeline::foreign::{Handle, RawStream};
use gpu_pipeline::prelude::*;

struct Workspace;

#[gpu_foreign(cpu = |_, x| x.fill(1.0))]
unsafe fn solve(_: RawStream, _workspace: &mut Handle<Workspace>, #[out] _x: &mut [f32]) {}

#[gpu_pipeline]
fn one_workspace_on_two_streams(gpu: &Gpu, workspace: &mut Handle<Workspace>) -> Result<()> {
    let (s, t) = (gpu.stream(), gpu.stream());
    let (mut x, mut y) = (gpu.alloc::<f32>(4), gpu.alloc::<f32>(4));
    s.call(solve(&mut workspace, &mut x));
    t.call(solve(&mut workspace, &mut y));
    Ok(())
}

#[gpu_pipeline]
fn graph_of_a_call_without_capture(gpu: &Gpu, workspace: &mut Handle<Workspace>) -> Result<()> {
    let s = gpu.stream();
    let mut x = gpu.alloc::<f32>(4);
    #[graph]
    {
        s.call(solve(&mut workspace, &mut x));
    }
    Ok(())
}

#[gpu_foreign(cpu = |x| x[0] += 1.0)]
unsafe fn refine(_: RawStream, _x: &mut [f32]) {}

#[gpu_pipeline]
fn update_of_an_unwritten_buffer(gpu: &Gpu) -> Result<()> {
    let s = gpu.stream();
    let mut x = gpu.alloc::<f32>(4);
    s.call(refine(&mut x));
    Ok(())
}

#[gpu_foreign]
unsafe fn owns_its_argument(_: RawStream, _sizes: Vec<usize>) {}

fn main() {}
