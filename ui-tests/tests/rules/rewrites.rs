//! The rarer refusals, each with the rewrite that its message gives.

mod common;
use common::*;

#[gpu_pipeline]
fn guard_of_alternatives(gpu: &Gpu, flag: &D, x: &mut D, mode: u8) -> Result<()> {
    let s = gpu.stream();
    match mode {
        0 | 1 if s.test(&flag) => s.fill(&mut x, 1), //-
        //+ 0 if s.test(&flag) => s.fill(&mut x, 1),
        //+ 1 if s.test(&flag) => s.fill(&mut x, 1),
        _ => {}
    }
    Ok(())
}

#[gpu_pipeline]
fn events_declared_early(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let mut done; //-
    done = vec![gpu.event(); 1]; //-
    //+ let mut done = Vec::new();
    s.fill(&mut x, 1);
    done.push(s.record());
    done[0].sync();
    Ok(())
}

#[gpu_pipeline]
fn wait_for_an_option(gpu: &Gpu, x: &mut D, upload: Option<gpu_pipeline::Pending<D>>) -> Result<()> {
    let s = gpu.stream();
    s.wait(upload); //-
    //+ if let Some(upload) = &upload { s.wait(upload); }
    s.fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline]
fn assumption_with_mut(gpu: &Gpu, x: &mut D, a: usize, b: usize) -> Result<()> {
    let s = gpu.stream();
    unsafe { assume_disjoint(&mut x[..a], &x[b..]) }; //-
    //+ unsafe { assume_disjoint(&x[..a], &x[b..]) };
    s.fill(&mut x[..a], 1);
    s.fill(&mut x[b..], 2);
    Ok(())
}

#[gpu_pipeline(recordable)]
fn set(gpu: &Gpu, x: &mut D, value: u32) -> Result<()> {
    gpu.stream().fill(&mut x, value);
    Ok(())
}

#[gpu_pipeline]
fn changed_callee(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let mut callee: fn(&Gpu, &mut D, u32) -> Result<()> = set;
    let change = |callee: &mut fn(&Gpu, &mut D, u32) -> Result<()>| u32::from({ *callee = set; true });
    s.run(callee(gpu, &mut x, change(&mut callee))); //-
    //+ let value = change(&mut callee);
    //+ s.run(callee(gpu, &mut x, value));
    Ok(())
}

#[gpu_pipeline]
fn plain_call_in_a_graph(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    #[graph]
    {
        s.fill(&mut x, 1);
        set(gpu, x, 2)?; //-
        //+ s.run(set(gpu, &mut x, 2));
    }
    Ok(())
}

#[gpu_pipeline]
fn test_as_a_value_in_a_graph(gpu: &Gpu, flag: &D, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    //+ let go = s.test(&flag);
    #[graph]
    {
        let go = s.test(&flag); //-
        s.fill(&mut x, go as u32);
    }
    Ok(())
}

#[gpu_pipeline]
fn pending_elsewhere(gpu: &Gpu, x: &D) -> Result<gpu_pipeline::Pending<Pinned<u32>>> {
    let (s, t) = (gpu.stream(), gpu.stream());
    let mut out = gpu.pinned(x.len());
    s.copy(&x, &mut out);
    //+ s.sync();
    Ok(t.pending(out))
}

struct State {
    staged: Pinned<u32>,
    calls: u32,
}

impl State {
    fn count(&mut self) {
        self.calls += 1;
    }

    #[gpu_pipeline]
    fn download(&mut self, gpu: &Gpu, x: &D) -> Result<()> {
        let s = gpu.stream();
        s.copy(&x, &mut self.staged);
        self.count(); //-
        //+ self.calls += 1;
        s.sync();
        Ok(())
    }
}

#[gpu_pipeline]
fn frozen_destination(
    gpu: &Gpu,
    x: &D,
    out: &mut gpu_pipeline::Frozen<u32>, //-
    //+ out: &mut Pinned<u32>,
) -> Result<()> {
    let s = gpu.stream();
    s.copy(&x, &mut out);
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn flag_on_the_host(gpu: &Gpu, flag: &Pinned<u32>, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    if s.test(&flag) { //-
    //+ if flag[0] != 0 {
        s.fill(&mut x, 1);
    }
    Ok(())
}

fn read_text(_: &Gpu, _: &str) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn range_of_a_string(gpu: &Gpu, text: &str) -> Result<()> {
    let s = gpu.stream();
    s.run(read_text(gpu, &text[1..])); //-
    //+ let rest = &text[1..];
    //+ s.run(read_text(gpu, rest));
    Ok(())
}

#[gpu_pipeline]
fn shared_range_written(gpu: &Gpu, x: &std::sync::Arc<D>) -> Result<()> {
    let s = gpu.stream();
    s.run(set(gpu, &mut x[..2], 1)); //-
    //+ s.run(look(gpu, &x[..2]));
    Ok(())
}

fn look(_: &Gpu, _: &D) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn depth_of_another_value(gpu: &Gpu, x: &mut D, turn: usize) -> Result<()> {
    let ring = [gpu.stream(), gpu.stream()];
    ring[turn % SLOTS].fill(&mut x, 1); //-
    //+ ring[turn % 2].fill(&mut x, 1);
    Ok(())
}

const SLOTS: usize = 3;
const NAME: String = String::new();

#[gpu_pipeline]
fn constant_with_a_destructor(gpu: &Gpu, flag: &mut D) -> Result<()> {
    let s = gpu.stream();
    //+ let _name = NAME;
    while s.test(&flag) {
        let _name = NAME; //-
        s.fill(&mut flag, 0);
    }
    Ok(())
}

#[gpu_pipeline]
fn clone_in_a_body(gpu: &Gpu, flag: &mut D, value: u32) -> Result<()> {
    let s = gpu.stream();
    //+ let value = value.clone();
    while s.test(&flag) {
        s.fill(&mut flag, value.clone()); //-
        //+ s.fill(&mut flag, value);
    }
    Ok(())
}

fn bump_by<'a>(x: gpu_pipeline::InOut<'a, u32>, by: (u32, bool)) -> gpu_pipeline::Launch<'a> {
    bump(x, by.0)
}

#[gpu_pipeline]
fn wrapper_in_a_body(gpu: &Gpu, flag: &mut D) -> Result<()> {
    let s = gpu.stream();
    while s.test(&flag) {
        s.launch(bump_by(&mut flag, (1, true)), 1); //-
        //+ s.launch(bump(&mut flag, 1), 1);
    }
    Ok(())
}

#[gpu_pipeline]
fn narrow_index(gpu: &Gpu, all: &mut [D], at: u32) -> Result<()> {
    let s = gpu.stream();
    s.fill(&mut all[at], 1); //-
    //+ s.fill(&mut all[at as usize], 1);
    Ok(())
}

#[gpu_pipeline]
fn swap_of_two_types(gpu: &Gpu, x: &mut D, y: &mut Box<D>) -> Result<()> {
    let s = gpu.stream();
    s.copy(&x, &mut y);
    std::mem::swap(x, y); //-
    //+ std::mem::swap(x, &mut **y);
    Ok(())
}

impl State {
    #[gpu_pipeline]
    fn clear(&self, gpu: &Gpu, #[out] x: &mut D) -> Result<()> {
        gpu.stream().fill(&mut x, 0);
        Ok(())
    }
}

#[gpu_pipeline]
fn a_promise_left_to_a_method(gpu: &Gpu, state: &State, #[out] x: &mut D) -> Result<()> {
    let s = gpu.stream();
    //+ s.fill(&mut x, 0);
    s.run(state.clear(gpu, &mut x));
    Ok(())
}

fn main() {}
