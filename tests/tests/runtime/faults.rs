//! A fault belongs to data. `fault_model` tries this at random; these are its corners.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};

use crate::support::{add, assert_error, assert_works, start_adding};

#[gpu_kernel]
fn poke(x: &mut [u32], index: usize) {
    if thread::index() == 0 {
        x[index] += 1;
    }
}

#[gpu_pipeline]
fn start_poking(gpu: &Gpu, x: &mut Device<u32>, end: usize, index: usize) -> Result<()> {
    let s = gpu.stream();
    s.launch(poke(&mut x[..end], index), 1);
    Ok(())
}

fn spoiled(gpu: &Gpu, index: usize) -> Result<Device<u32>> {
    let mut x = gpu.upload(&[1; 8])?;
    start_poking(gpu, &mut x, 8, index).map(|()| x)
}

#[track_caller]
fn assert_fault<T: std::fmt::Debug>(outcome: Result<T>, index: usize) {
    assert_error(outcome, ErrorKind::Kernel, &["`poke`", &format!("index {index} ")]);
}

#[gpu_pipeline]
fn part(gpu: &Gpu, x: &Device<u32>, start: usize, end: usize) -> Result<Vec<u32>> {
    let s = gpu.stream();
    let mut out = vec![0; end - start];
    s.copy(&x[start..end], &mut out);
    s.sync();
    Ok(out)
}

#[gpu_pipeline]
fn fill_part(gpu: &Gpu, x: &mut Device<u32>, start: usize, end: usize) -> Result<()> {
    let s = gpu.stream();
    s.fill(&mut x[start..end], 7);
    Ok(())
}

#[test]
fn only_the_range_that_was_written_is_spoiled_until_all_of_it_is_overwritten() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = gpu.upload(&[1; 6])?;
    start_poking(&gpu, &mut x, 4, 9)?;
    assert_eq!(part(&gpu, &x, 4, 6)?, [1, 1]);
    fill_part(&gpu, &mut x, 0, 3)?;
    assert_eq!(part(&gpu, &x, 0, 3)?, [7; 3]);
    assert_fault(part(&gpu, &x, 2, 4), 9);
    assert_fault(x.to_vec(), 9);
    fill_part(&gpu, &mut x, 3, 4)?;
    assert_eq!(x.to_vec()?, [7, 7, 7, 7, 1, 1]);
    Ok(())
}

#[test]
fn a_fault_outlasts_many_later_steps() -> Result<()> {
    let gpu = Gpu::new()?;
    let (mut x, mut other) = (spoiled(&gpu, 9)?, gpu.upload(&[0])?);
    for _ in 0..3000 {
        start_adding(&gpu, &mut x, 1)?;
        start_adding(&gpu, &mut other, 1)?;
    }
    assert_eq!(other.to_vec()?, [3000]);
    assert_fault(x.to_vec(), 9);
    Ok(())
}

#[test]
fn wait_idle_reports_every_fault_that_no_read_has_and_only_once() -> Result<()> {
    let gpu = Gpu::new()?;
    assert_fault(spoiled(&gpu, 10)?.to_vec(), 10);
    gpu.wait_idle()?;

    let kept = spoiled(&gpu, 11)?;
    drop(spoiled(&gpu, 12)?);
    assert_error(gpu.wait_idle(), ErrorKind::Kernel, &["index 11 ", "index 12 "]);
    gpu.wait_idle()?;
    assert_fault(kept.to_vec(), 11);
    assert_works(&gpu);
    Ok(())
}

#[test]
fn thousands_of_faults_each_stay_with_their_buffer() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut all = (0..2500).map(|_| gpu.zeros(8)).collect::<Result<Vec<_>>>()?;
    for (index, x) in (8..).zip(&mut all) {
        start_poking(&gpu, x, 8, index)?;
    }
    assert_error(gpu.wait_idle(), ErrorKind::Kernel, &[" more"]);
    (8..).zip(&all).for_each(|(index, x)| assert_fault(x.to_vec(), index));
    Ok(())
}

/// Where it writes depends on data, so it is not proved to fill `y`.
#[gpu_kernel]
fn scatter(places: &[u32], #[out] y: &mut [u32]) {
    let i = thread::index();
    if i < places.len() {
        y[places[i] as usize] = 5;
    }
}

#[gpu_pipeline]
fn scatter_into(gpu: &Gpu, places: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(scatter(&places, &mut y), places.len());
    Ok(())
}

#[gpu_pipeline]
fn scattered(gpu: &Gpu, places: &Device<u32>, len: usize) -> Result<Device<u32>> {
    let s = gpu.stream();
    let mut y = gpu.alloc::<u32>(len);
    s.launch(scatter(&places, &mut y), places.len());
    Ok(y)
}

#[test]
fn an_output_can_be_used_again_after_its_error() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut y = gpu.upload(&[1; 3])?;
    scatter_into(&gpu, &gpu.upload(&[1, 3])?, &mut y)?;
    assert_error(y.to_vec(), ErrorKind::Kernel, &["`scatter`"]);
    scatter_into(&gpu, &gpu.upload(&[2, 0])?, &mut y)?;
    assert_eq!(y.to_vec()?, [5, 0, 5]);
    Ok(())
}

#[test]
fn what_a_kernel_leaves_unwritten_is_zero() -> Result<()> {
    let gpu = Gpu::new()?;
    for (places, expected) in [(&[0, 1, 2][..], [5; 3]), (&[1], [0, 5, 0]), (&[], [0; 3])] {
        assert_eq!(scattered(&gpu, &gpu.upload(places)?, 3)?.to_vec()?, expected);
    }
    Ok(())
}

#[gpu_pipeline]
fn spin(gpu: &Gpu, flag: &mut Device<u32>, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(poke(&mut flag, 9), 1);
    while s.test(&flag) {
        s.launch(add(&mut x, 1), 1);
    }
    Ok(())
}

#[test]
fn a_loop_on_a_spoiled_flag_ends() -> Result<()> {
    let gpu = Gpu::new()?;
    for _ in 0..3 {
        let mut x = gpu.upload(&[0])?;
        spin(&gpu, &mut gpu.upload(&[1])?, &mut x)?;
        assert_fault(x.to_vec(), 9);
    }
    Ok(())
}

/// It never ends for an odd number.
#[gpu_kernel]
fn count_to_zero(x: &mut [u32]) {
    if thread::index() == 0 {
        let mut left = x[0];
        while left != 0 {
            (left, x[1]) = (left.wrapping_mul(6) | (left & 1), x[1].wrapping_add(1));
        }
    }
}

#[gpu_pipeline]
fn start_counting(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(count_to_zero(&mut x), 1);
    Ok(())
}

#[test]
fn a_kernel_that_would_loop_for_ever_on_spoiled_input_ends() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = spoiled(&gpu, 9)?;
    start_counting(&gpu, &mut x)?;
    assert_fault(x.to_vec(), 9);
    Ok(())
}

/// Not a pipeline, so a pipeline can run it without knowing what it does.
fn poke_and_wait(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    start_poking(gpu, x, 1, 9)?;
    gpu.wait_idle()
}

#[gpu_pipeline]
fn run_poke_and_wait(gpu: &Gpu, x: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.run(poke_and_wait(gpu, &mut x));
    Ok(())
}

#[test]
fn wait_idle_under_run_reports_what_it_would_alone() -> Result<()> {
    let gpu = Gpu::new()?;
    assert_fault(run_poke_and_wait(&gpu, &mut gpu.upload(&[0])?), 9);
    Ok(())
}

#[gpu_pipeline]
fn two_jobs(gpu: &Gpu, bad: &mut Device<u32>, good: &Device<u32>) -> Result<Vec<u32>> {
    let (a, b) = (gpu.stream(), gpu.stream());
    let mut out = vec![0; good.len()];
    a.launch(poke(&mut bad, 9), 1);
    b.copy(&good, &mut out);
    b.sync();
    Ok(out)
}

#[test]
fn a_wait_does_not_answer_for_another_stream() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut bad = gpu.upload(&[0])?;
    assert_eq!(two_jobs(&gpu, &mut bad, &gpu.upload(&[4])?)?, [4]);
    assert_fault(bad.to_vec(), 9);
    Ok(())
}

#[test]
fn a_launch_never_sees_the_atomics_of_a_later_one_that_fails() -> Result<()> {
    #[gpu_kernel]
    fn take_ticket(#[atomic] next: &mut [u32], #[out] ticket: &mut [u32]) {
        ticket[0] = atomic::add(&mut next[0], 1);
    }

    #[gpu_kernel]
    fn skip_and_fail(#[atomic] next: &mut [u32], x: &mut [u32], index: usize) {
        atomic::add(&mut next[0], 500);
        x[index] = 0;
    }

    #[gpu_pipeline]
    fn both(gpu: &Gpu, next: &mut Device<u32>, own: &mut [Device<u32>; 2]) -> Result<()> {
        let (a, b) = (gpu.stream(), gpu.stream());
        a.launch(take_ticket(&mut next, &mut own[0]), Grid::new(1, 1));
        b.launch(skip_and_fail(&mut next, &mut own[1], 9), Grid::new(1, 1));
        Ok(())
    }

    let gpu = Gpu::new()?;
    for _ in 0..10 {
        let (mut next, mut own) = (gpu.upload(&[7])?, [gpu.upload(&[0])?, gpu.upload(&[0])?]);
        both(&gpu, &mut next, &mut own)?;
        let [ticket, x] = &own;
        assert!(x.to_vec().is_err() && next.to_vec().is_err());
        assert_eq!(ticket.to_vec()?, [7]);
    }
    Ok(())
}

#[test]
fn a_wait_for_an_old_event_answers_only_for_the_steps_before_it() -> Result<()> {
    #[gpu_pipeline]
    fn wait_late(gpu: &Gpu, bad: &mut Device<u32>, x: &mut Device<u32>) -> Result<()> {
        let (side, a, b) = (gpu.stream(), gpu.stream(), gpu.stream());
        let mut y = gpu.zeros::<u32>(1);
        side.launch(poke(&mut bad, 9), 1);
        b.fill(&mut x, 1);
        a.wait(b.record());
        a.launch(poke(&mut x, 0), 1);
        let (early, mut late) = (a.record(), Vec::new());
        for _ in 0..500 {
            a.fill(&mut y, 0);
            late.push(a.record());
        }
        // It makes the host learn of the fault before the wait.
        assert_fault(bad.to_vec(), 9);
        early.sync();
        Ok(())
    }

    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(1)?;
    wait_late(&gpu, &mut gpu.upload(&[0])?, &mut x)?;
    assert_eq!(x.to_vec()?, [2]);
    Ok(())
}
