use gpu_pipeline::Result;
use gpu_pipeline::cudarc::driver::{CudaSlice, CudaStream};
use gpu_pipeline::foreign::{Handle, RawStream};
use gpu_pipeline::prelude::*;

struct Workspace;

#[gpu_foreign(cpu = |_, x| x.fill(1.0))]
unsafe fn solve(_: RawStream, _workspace: &mut Handle<Workspace>, #[out] _x: &mut [f32]) {}

#[gpu_pipeline]
fn one_workspace_on_ordered_streams(gpu: &Gpu, workspace: &mut Handle<Workspace>) -> Result<()> {
    let (s, t) = (gpu.stream(), gpu.stream());
    let (mut x, mut y) = (gpu.alloc::<f32>(4), gpu.alloc::<f32>(4));
    s.call(solve(&mut workspace, &mut x));
    t.wait(s.record());
    t.call(solve(&mut workspace, &mut y));
    Ok(())
}

#[gpu_pipeline]
fn a_workspace_for_each_stream(gpu: &Gpu, workspaces: &mut [Handle<Workspace>; 2]) -> Result<()> {
    let (s, t) = (gpu.stream(), gpu.stream());
    let (mut x, mut y) = (gpu.alloc::<f32>(4), gpu.alloc::<f32>(4));
    s.call(solve(&mut workspaces[0], &mut x));
    t.call(solve(&mut workspaces[1], &mut y));
    Ok(())
}

#[gpu_foreign(capture, cpu = |x| x[0] += 1.0)]
unsafe fn refine(_: RawStream, _x: &mut [f32]) {}

#[gpu_pipeline]
fn graph_of_a_written_buffer(gpu: &Gpu, workspace: &mut Handle<Workspace>) -> Result<Device<f32>> {
    let s = gpu.stream();
    let mut x = gpu.alloc::<f32>(2);
    s.call(solve(&mut workspace, &mut x));
    #[graph]
    {
        s.call(refine(&mut x));
    }
    Ok(x)
}

#[gpu_foreign]
pub unsafe fn copies_its_argument(_: RawStream, _sizes: [usize; 3]) {}

pub fn lends(
    gpu: &Gpu,
    stream: &CudaStream,
    x: CudaSlice<f32>,
    y: &mut CudaSlice<f32>,
) -> Result<()> {
    gpu.with_stream(stream, |lender| {
        lender.lend(&x)?;
        lender.lend_mut(y).map(drop)
    })
}

fn main() -> Result<()> {
    let gpu = Gpu::cpu();
    let mut workspaces = [Workspace, Workspace].map(|it| Handle::new(&gpu, it));
    one_workspace_on_ordered_streams(&gpu, &mut workspaces[0])?;
    a_workspace_for_each_stream(&gpu, &mut workspaces)?;
    assert_eq!(graph_of_a_written_buffer(&gpu, &mut workspaces[1])?.to_vec()?, [2.0, 1.0]);
    Ok(())
}
