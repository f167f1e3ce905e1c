//! Races whose verdict depends on a type.

mod common;
use std::collections::HashMap;

use common::*;

#[gpu_kernel]
fn count(total: &mut [u32]) { //-
//+ fn count(#[atomic] total: &mut [u32]) {
    atomic::add(&mut total[0], 1);
}

#[gpu_kernel]
fn peek(#[atomic] total: &mut [u32]) {
    let seen = total[1]; //-
    //+ let seen = atomic::load(&mut total[1]);
    atomic::add(&mut total[0], seen);
}

#[gpu_kernel]
fn tally(#[atomic] total: &mut [u32]) {
    atomic::add(&mut total[0], 1);
}

#[gpu_pipeline]
fn neither_is_atomic(gpu: &Gpu, total: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.launch(count(&mut total), 4);
    b.launch(count(&mut total), 4);
    Ok(())
}

#[gpu_pipeline]
fn only_the_later_is_atomic(gpu: &Gpu, total: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.launch(count(&mut total), 4);
    b.launch(tally(&mut total), 4);
    Ok(())
}

#[gpu_pipeline]
fn two_values_of_a_map(gpu: &Gpu, map: &mut HashMap<u8, D>, y: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    let found = map.get_mut(&1).unwrap();
    a.fill(&mut found, 1);
    //+ b.wait(a.record());
    b.copy(&map[&2], &mut y);
    Ok(())
}

struct Group {
    host: Pinned<u32>, //-
    //+ host: gpu_pipeline::Frozen<u32>,
    device: D,
}

impl Group {
    #[gpu_pipeline]
    fn upload(&mut self, gpu: &Gpu) -> Result<()> {
        gpu.stream().copy(&self.host, &mut self.device);
        Ok(())
    }
}

struct Offloaded {
    host: Pinned<u32>, //-
    //+ host: gpu_pipeline::Frozen<u32>,
    device: D,
}

impl Offloaded {
    #[gpu_pipeline]
    fn upload(&mut self, gpu: &Gpu) -> Result<()> {
        let s = gpu.stream();
        s.copy(&self.host, &mut self.device);
        Ok(())
    }

    #[gpu_pipeline]
    fn replace(&mut self, gpu: &Gpu, new: &Pinned<u32>) -> Result<()> { //-
    //+ fn replace(&mut self, gpu: &Gpu, new: Pinned<u32>) -> Result<gpu_pipeline::Pending<Pinned<u32>>> {
        let s = gpu.stream();
        s.copy(&new, &mut self.device);
        Ok(()) //-
        //+ Ok(s.pending(new))
    }
}

#[gpu_pipeline]
fn method_on_another_stream(gpu: &Gpu, groups: &mut [Group], x: &mut D) -> Result<()> {
    let (main, transfer) = (gpu.stream(), gpu.stream());
    for group in groups.iter_mut() {
        transfer.run(group.upload(gpu));
        //+ main.wait(transfer.record());
        main.copy(&group.device, &mut x);
    }
    Ok(())
}

#[gpu_pipeline]
fn untraced_pinned(gpu: &Gpu, frames: &mut [Pinned<u32>], x: &D) -> Result<()> {
    let s = gpu.stream();
    let frame = frames.first_mut().unwrap(); //-
    //+ let frame = &mut frames[0];
    s.launch(map(&x, &mut frame), 1);
    s.sync();
    Ok(())
}

fn regroup(_: &Gpu, _: &mut D, _: &mut D, _: &mut [D]) -> Result<()> {
    Ok(())
}

#[gpu_pipeline]
fn elements_beside_their_list(gpu: &Gpu, all: &mut Vec<D>, others: &mut [D]) -> Result<()> {
    let s = gpu.stream();
    let some = all.as_mut_slice();
    s.run(regroup(gpu, &mut some[0], &mut some[1], all)); //-
    //+ s.run(regroup(gpu, &mut some[0], &mut some[1], others));
    Ok(())
}

#[gpu_pipeline]
fn parameter_borrows_a_local(gpu: &Gpu, x: &D, mut to: Option<&mut Vec<u32>>) -> Result<()> {
    let s = gpu.stream();
    let mut local = vec![0];
    to = to.or(Some(&mut local)); //-
    if let Some(to) = &mut to {
        s.copy(&x, &mut to);
    }
    local.clear();
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn a_returned_buffer_in_a_loop(gpu: &Gpu, go: &D, x: &mut D) -> Result<()> {
    let (s, t) = (gpu.stream(), gpu.stream());
    while s.test(&go) {
        let made = s.run(copy_of(gpu, &x));
        //+ t.wait(s.record());
        t.copy(&made, &mut x);
        s.wait(t.record());
    }
    Ok(())
}

#[gpu_pipeline(recordable)]
fn copy_of(gpu: &Gpu, x: &D) -> Result<D> {
    let mut copy = gpu.alloc(x.len());
    gpu.stream().copy(&x, &mut copy);
    Ok(copy)
}

#[gpu_pipeline]
fn pushed_streams(gpu: &Gpu, tiles: &mut [D], count: usize) -> Result<()> {
    let mut workers = Vec::new();
    for _ in 0..count {
        workers.push(gpu.stream());
    }
    for i in 0..tiles.len() {
        workers[i % count].fill(&mut tiles[0], 1); //-
        //+ workers[i % count].fill(&mut tiles[i], 1);
    }
    Ok(())
}

#[gpu_pipeline]
fn collected_events(gpu: &Gpu, tiles: &mut [D], x: &mut D) -> Result<()> {
    let (s, t) = (gpu.stream(), gpu.stream());
    let mut done: Vec<_> = (0..tiles.len()).map(|_| gpu.event()).collect();
    for i in 0..tiles.len() {
        s.fill(&mut tiles[i], 1);
        done[i] = s.record();
    }
    for i in 0..tiles.len() {
        t.wait(done[0]); //-
        //+ t.wait(done[i]);
        t.copy(&tiles[i], &mut x);
    }
    Ok(())
}

#[gpu_pipeline]
fn a_length_lends_nothing(gpu: &Gpu, map: &std::collections::BTreeMap<u32, D>) -> Result<D> {
    let ring = [gpu.stream(), gpu.stream()];
    let mut sums = gpu.zeros::<u32>(map.len());
    for (k, value) in map.values().enumerate() {
        ring[k % 2].copy(&value, &mut sums[..1]); //-
        //+ ring[k % 2].copy(&value, &mut sums[k..k + 1]);
    }
    Ok(sums)
}

fn main() {}

#[gpu_pipeline]
fn picked_and_written(gpu: &Gpu, x: &mut D, y: &D, z: &D, is_first: bool) -> Result<()> {
    let other = if is_first { &*x } else { y }; //-
    //+ let other = if is_first { z } else { y };
    gpu.stream().launch(map(&other, &mut x), z.len());
    Ok(())
}
