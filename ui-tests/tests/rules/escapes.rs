mod common;
use std::cell::RefCell;
use std::collections::HashMap;

use common::*;

#[gpu_pipeline]
fn stream_in_a_thread(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    std::thread::scope(|scope| { //-
        scope.spawn(|| s.fill(&mut x, 1)); //-
    }); //-
    //+ s.fill(&mut x, 1);
    Ok(())
}

#[gpu_pipeline]
fn event_in_a_tuple_struct(gpu: &Gpu) -> Result<()> {
    let s = gpu.stream();
    let _last = std::cmp::Reverse(s.record()); //-
    //+ let _last = Some(s.record());
    Ok(())
}

#[gpu_pipeline]
fn alias_from_a_function(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let mut again = std::convert::identity(&mut *x); //-
    //+ let again = &mut *x;
    s.fill(&mut again, 1);
    Ok(())
}

#[gpu_pipeline]
fn cell_guard(gpu: &Gpu, cell: &RefCell<D>) -> Result<()> {
    let s = gpu.stream();
    let mut guard = cell.borrow_mut();
    s.fill(&mut guard, 1); //-
    //+ let mut own = std::mem::replace(&mut *guard, gpu.zeros(1));
    //+ s.fill(&mut own, 1);
    Ok(())
}

struct Inner {
    x: D,
}

struct Outer {
    inner: Inner,
}

impl std::ops::Deref for Outer { //-
    type Target = Inner; //-
    fn deref(&self) -> &Inner { &self.inner } //-
} //-

#[gpu_pipeline]
fn deref_impl(gpu: &Gpu, outer: &mut Outer, y: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut outer.inner.x, 1);
    b.copy(&outer.x, &mut y); //-
    //+ b.fill(&mut y, 1);
    Ok(())
}

struct Table(Vec<D>);

impl std::ops::Index<usize> for Table {
    type Output = D;
    fn index(&self, _: usize) -> &D { &self.0[0] }
}

impl Table {
    fn len(&self) -> usize { 1 }
}

#[gpu_pipeline]
fn index_impl(gpu: &Gpu, list: &Table, y: &mut D) -> Result<()> { //-
//+ fn index_impl(gpu: &Gpu, list: &[D], y: &mut D) -> Result<()> {
    let s = gpu.stream();
    s.copy(&list[0], &mut y);
    let _other = gpu.stream();
    Ok(())
}

struct View<'a> {
    x: &'a mut D,
}

#[gpu_pipeline]
fn reference_in_a_local(gpu: &Gpu, x: &mut D) -> Result<()> { //-
//+ fn reference_in_a_local(gpu: &Gpu, view: &mut View) -> Result<()> {
    let s = gpu.stream();
    let mut view = View { x }; //-
    s.fill(&mut view.x, 1);
    Ok(())
}

#[gpu_pipeline]
fn temporary(gpu: &Gpu, x: &mut D, _: &HashMap<u8, u8>) -> Result<()> {
    let s = gpu.stream();
    s.copy(&vec![1, 2], &mut x); //-
    //+ let values = vec![1, 2];
    //+ s.copy(&values, &mut x);
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn unmarked(gpu: &Gpu, x: Device<u32>, y: &mut D) -> Result<()> {
    let s = gpu.stream();
    s.launch(map(x, &mut y), 1); //-
    //+ s.launch(map(&x, &mut y), 1);
    Ok(())
}

#[gpu_pipeline]
fn inline_memory_swapped(gpu: &Gpu, x: &D) -> Result<()> {
    let s = gpu.stream();
    let (mut a, mut b) = ([0; 4], [0; 4]); //-
    //+ let (mut a, mut b) = (vec![0; 4], vec![0; 4]);
    s.copy(&x, &mut a);
    std::mem::swap(&mut a, &mut b);
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn coerced_in_a_tuple(gpu: &Gpu, x: &mut D) -> Result<()> {
    let s = gpu.stream();
    let mut other = std::convert::identity(&mut *x); //-
    let (mut again, value): (&mut D, u32) = (&mut other, 1); //-
    //+ let (again, value) = (&mut *x, 1);
    s.fill(&mut again, value);
    Ok(())
}

#[gpu_pipeline]
fn part_of_a_parameter(gpu: &Gpu, (mut x, value): (&mut D, u32)) -> Result<()> { //-
//+ fn part_of_a_parameter(gpu: &Gpu, x: &mut D, value: u32) -> Result<()> {
    let s = gpu.stream();
    s.fill(&mut x, value);
    Ok(())
}

#[gpu_pipeline]
fn borrowed_and_pending<'a>(gpu: &Gpu, mut out: Vec<&'a mut [u32]>) -> Result<impl Sized + 'a> { //-
//+ fn borrowed_and_pending(gpu: &Gpu, mut out: Vec<u32>) -> Result<impl Sized> {
    let s = gpu.stream();
    s.fill(&mut out[0], 1); //-
    //+ s.fill(&mut out, 1);
    Ok(s.pending(out))
}

#[gpu_pipeline]
fn inline_memory_behind_a_slice(gpu: &Gpu, x: &D) -> Result<()> {
    let s = gpu.stream();
    let (mut a, mut b) = ([0; 4], [0; 4]); //-
    //+ let (mut a, mut b) = (vec![0; 4], vec![0; 4]);
    let part = &mut a[1..];
    s.copy(&x, &mut part);
    std::mem::swap(&mut a, &mut b);
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn element_taken_for_a_range(gpu: &Gpu, rows: &mut Pinned<[u32; 4]>, i: usize) -> Result<()> {
    let s = gpu.stream();
    let row = &mut rows[i]; //-
    s.fill(&mut row[2..], 1); //-
    //+ s.fill(&mut rows[i..=i], [1; 4]);
    s.sync();
    Ok(())
}

type Values = std::sync::mpsc::Receiver<u32>; //-
//+ type Values = Vec<u32>;

#[gpu_pipeline]
fn used_up_by_a_test_on_the_device(gpu: &Gpu, flag: &D, x: &mut D, values: &Values) -> Result<()> {
    let s = gpu.stream();
    if s.test(&flag) {
        for _ in values.iter() {
            s.launch(bump(&mut x, 1), 4);
        }
    }
    Ok(())
}

fn main() {}
