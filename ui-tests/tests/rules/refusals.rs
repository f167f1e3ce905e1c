//! Constructs that the macro does not take, each with the rewrite that its message gives.

mod common;
use common::*;

#[gpu_pipeline]
const fn constant(gpu: &Gpu) -> Result<()> { //-
//+ fn constant(gpu: &Gpu) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn changing_gpu(mut gpu: &Gpu) -> Result<()> { //-
//+ fn changing_gpu(gpu: &Gpu) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn no_gpu() -> Result<()> { //-
//+ fn no_gpu(gpu: &Gpu) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn no_result(gpu: &Gpu) {} //-
//+ fn no_result(gpu: &Gpu) -> gpu_pipeline::Result<()> { Ok(()) }

#[gpu_pipeline]
fn out_by_value(gpu: &Gpu, #[out] mut x: D) -> Result<()> { //-
//+ fn out_by_value(gpu: &Gpu, #[out] x: &mut D) -> Result<()> {
    gpu.stream().fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline]
fn out_after_cfg(gpu: &Gpu, #[cfg(any())] k: u32, #[out] x: &mut D) -> Result<()> { //-
//+ fn out_after_cfg(gpu: &Gpu, #[out] x: &mut D, #[cfg(any())] k: u32) -> Result<()> {
    gpu.stream().fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline]
fn changing_list_of_streams(gpu: &Gpu, n: usize) -> Result<()> {
    let mut _all: Vec<_> = (0..n).map(|_| gpu.stream()).collect(); //-
    //+ let _all: Vec<_> = (0..n).map(|_| gpu.stream()).collect();
    Ok(())
}

#[gpu_pipeline]
fn chosen_stream(gpu: &Gpu, x: &mut D, urgent: bool) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream()); //-
    let s = if urgent { a } else { b }; //-
    //+ let ring = [gpu.stream(), gpu.stream()];
    //+ let s = &ring[if urgent { 0 } else { 1 }];
    s.fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline]
fn changing_reference(gpu: &Gpu, x: &mut D) -> Result<()> {
    let ring = [gpu.stream(), gpu.stream()];
    let mut s = &ring[0]; //-
    //+ let s = &ring[0];
    s.fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline]
fn late_stream(gpu: &Gpu) -> Result<()> {
    let _s; //-
    _s = gpu.stream(); //-
    //+ let _s = gpu.stream();
    Ok(())
}

#[gpu_pipeline]
fn huge_ring(gpu: &Gpu) -> Result<()> {
    let _done = [gpu.event(); 5000]; //-
    //+ let _done = vec![gpu.event(); 5000];
    Ok(())
}

const DEPTH: usize = 2; //-

#[gpu_pipeline]
fn unseen_depth(gpu: &Gpu) -> Result<()> {
    //+ const DEPTH: usize = 2;
    let _done = [gpu.event(); DEPTH];
    Ok(())
}

#[gpu_pipeline]
fn events_in_a_list(gpu: &Gpu, n: usize) -> Result<()> {
    let s = gpu.stream();
    let mut done = vec![gpu.event(); n];
    let _slot = &mut done[0]; //-
    //+ done[0] = s.record();
    let _all = &done; //-
    //+ for _event in &done {}
    done = vec![s.record(); n]; //-
    //+ let _next = vec![s.record(); n];
    Ok(())
}

#[gpu_pipeline]
fn computed_slot(gpu: &Gpu, pick: fn() -> usize, c: bool) -> Result<()> {
    let (s, mut done) = (gpu.stream(), [gpu.event(); 2]);
    done[pick()] = if c { s.record() } else { gpu.event() }; //-
    //+ let slot = pick();
    //+ done[slot] = if c { s.record() } else { gpu.event() };
    s.wait(done[0]); //-
    //+ let _first = done[0];
    Ok(())
}

#[gpu_pipeline]
fn same_label(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    'all: for _ in 0..2 { //-
    //+ for _ in 0..2 {
        'all: for _ in 0..2 {
            s.fill(&mut x, 1);
            break 'all;
        }
    }
    Ok(())
}

#[gpu_pipeline]
fn conditional_arm(gpu: &Gpu, x: &mut D, n: usize) -> Result<()> {
    let s = gpu.stream();
    match n {
        #[cfg(debug_assertions)] //-
        0 => s.fill(&mut x, 1), //-
        //+ 0 => if cfg!(debug_assertions) { s.fill(&mut x, 1) },
        _ => {}
    }
    Ok(())
}

#[gpu_pipeline]
fn graph_on_a_step(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    #[graph]
    s.fill(&mut x, 1); //-
    //+ { s.fill(&mut x, 1); }
    Ok(())
}

#[gpu_pipeline]
fn misspelt_steps(gpu: &Gpu, x: &mut D, y: &mut D) -> Result<()> {
    let s = gpu.stream();
    s.launch(bump(&mut x, 1)); //-
    //+ s.launch(bump(&mut x, 1), 4);
    s.copy(&x, &y); //-
    //+ s.copy(&x, &mut y);
    s.launch({ bump(&mut x, 1) }, 4); //-
    s.synchronize(); //-
    //+ s.sync();
    Ok(())
}

#[gpu_pipeline]
fn step_in_an_expression(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    std::hint::black_box(s.fill(&mut x, 1)); //-
    dbg!(s.fill(&mut x, 1)); //-
    //+ s.fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline]
fn stream_as_an_argument(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    s.run(graph_on_a_step(gpu, &s)); //-
    //+ s.run(graph_on_a_step(gpu, &mut x));
    Ok(())
}

#[gpu_pipeline(auto)]
fn stream_under_auto(gpu: &Gpu, x: &mut D) -> Result<()> {
    let _s = gpu.stream(); //-
    gpu.fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline(auto)] //-
//+ #[gpu_pipeline]
fn list_of_streams_under_auto(gpu: &Gpu, x: &mut D, n: usize) -> Result<()> {
    let all: Vec<_> = (0..n).map(|_| gpu.stream()).collect();
    all[0].fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline(auto)] //-
//+ #[gpu_pipeline]
fn two_gpus(first: &Gpu, second: &Gpu, x: &mut D, y: &mut D) -> Result<()> {
    first.fill(&mut x, 1); //-
    second.fill(&mut y, 1); //-
    //+ first.stream().fill(&mut x, 1);
    //+ second.stream().fill(&mut y, 1);
    Ok(())
}

#[gpu_pipeline]
fn stored_maker(gpu: &Gpu) -> Result<()> {
    let _make = || gpu.alloc::<u32>(4); //-
    //+ let _make = || -> Result<D> { Ok(gpu.zeros(4)?) };
    Ok(())
}

struct Cursor<'a> {
    at: &'a D,
}

#[gpu_pipeline]
fn repointed<'a>(gpu: &Gpu, cursor: &mut Cursor<'a>, next: &'a D, y: &mut D) -> Result<()> {
    let s = gpu.stream();
    let old = &*cursor.at; //-
    cursor.at = next;
    //+ let old = &*cursor.at;
    s.copy(&old, &mut y);
    Ok(())
}

#[gpu_pipeline]
fn borrowed_range(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let part = &mut x[1..4]; //-
    s.fill(&mut part, 1); //-
    //+ let part = 1..4;
    //+ s.fill(&mut x[part.clone()], 1);
    Ok(())
}

fn main() {}
