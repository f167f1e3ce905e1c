mod common;
use common::*;

#[gpu_pipeline]
fn read_after_write(gpu: &Gpu, x: &mut D, y: &mut D) -> Result<()> {
    let (up, work) = (gpu.stream(), gpu.stream());
    up.fill(&mut x, 1);
    //+ work.wait(up.record());
    work.launch(map(&x, &mut y), 1);
    Ok(())
}

#[gpu_pipeline]
fn lapped(gpu: &Gpu, ring: &mut [D; 2], y: &mut D, n: usize) -> Result<()> {
    let (up, work) = (gpu.stream(), gpu.stream());
    //+ let mut used = [gpu.event(); 2];
    for i in 0..n {
        //+ up.wait(used[i % 2]);
        up.fill(&mut ring[i % 2], 1);
        work.wait(up.record());
        work.launch(map(&ring[i % 2], &mut y), 1);
        //+ used[i % 2] = work.record();
    }
    Ok(())
}

#[gpu_pipeline]
fn one_branch(gpu: &Gpu, x: &mut D, careful: bool) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut x, 1);
    if careful {
        b.wait(a.record());
    }
    //+ else { b.wait(a.record()); }
    b.fill(&mut x, 2);
    Ok(())
}

#[gpu_pipeline]
fn two_arguments(gpu: &Gpu, ring: &mut [D; 2], i: usize) -> Result<()> {
    let s = gpu.stream();
    s.launch(map(&ring[i % 2], &mut ring[(i + 2) % 2]), 1); //-
    //+ s.launch(map(&ring[i % 2], &mut ring[(i + 1) % 2]), 1);
    Ok(())
}

#[gpu_pipeline]
fn unproved(gpu: &Gpu, x: &mut D, i: usize, j: usize) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    //+ unsafe { assume_disjoint(&x[..i], &x[j..]) };
    a.fill(&mut x[..i], 1);
    b.fill(&mut x[j..], 2);
    Ok(())
}

#[gpu_pipeline]
fn moved_bound(gpu: &Gpu, x: &mut D, mut cut: usize) -> Result<usize> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut x[..cut], 1);
    let mut shrink = || cut -= 1; //-
    shrink(); //-
    //+ cut += 1;
    b.fill(&mut x[cut..], 2);
    Ok(cut)
}

#[gpu_pipeline]
fn shadowed_bound(gpu: &Gpu, x: &mut D, cut: usize) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut x[..cut], 1);
    let cut = cut / 2; //-
    b.fill(&mut x[cut..], 2);
    Ok(())
}

#[gpu_pipeline]
fn strided(gpu: &Gpu, ring: &mut [D; 2], n: usize) -> Result<()> {
    let streams = [gpu.stream(), gpu.stream()];
    for (trip, i) in (0..n).step_by(2).enumerate() { //-
    //+ for (trip, i) in (0..n).step_by(3).enumerate() {
        streams[trip % 2].fill(&mut ring[i % 2], 1);
    }
    Ok(())
}

#[gpu_pipeline]
fn reborrowed(gpu: &Gpu, x: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    let again = &mut *x;
    a.fill(&mut again, 1);
    //+ b.wait(a.record());
    b.fill(&mut x, 2);
    Ok(())
}

#[gpu_pipeline]
fn swapped(gpu: &Gpu, x: &mut D, y: &mut D) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    a.fill(&mut x, 1);
    std::mem::swap(x, y);
    b.fill(&mut y, 2); //-
    //+ b.fill(&mut x, 2);
    Ok(())
}

fn main() {}
