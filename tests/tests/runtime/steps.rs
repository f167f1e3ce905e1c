//! Each kind of step, and loops long enough to be cut into chunks.

use std::time::Duration;

use gpu_pipeline::prelude::*;
use gpu_pipeline::{Element, Pitched, Result, Timestamp};

use crate::support::{add, sum};

#[gpu_pipeline]
fn every_direction(gpu: &Gpu, input: &[u32], output: &mut Vec<u32>) -> Result<()> {
    let s = gpu.stream_with(Priority::High);
    let n = input.len();
    let (mut a, mut b) = (gpu.alloc::<u32>(n), gpu.alloc::<u32>(n));
    let (mut p, mut q) = (gpu.pinned::<u32>(n), gpu.pinned::<u32>(n));
    let mut v = vec![0; n];
    s.copy(&input, &mut p);
    s.copy(&p, &mut a);
    s.copy(&a, &mut b);
    s.launch(add(&mut b, 1), n);
    s.copy(&b, &mut q);
    s.copy(&q, &mut p);
    s.copy(&p, &mut v);
    s.copy(&v, &mut output);
    s.sync();
    Ok(())
}

#[test]
fn copies_go_in_every_direction_and_empty_ones_do_nothing() -> Result<()> {
    let gpu = Gpu::new()?;
    for n in [0, 3, 1000, 1000, 1000] {
        let (input, mut output): (Vec<u32>, _) = ((0..n).collect(), vec![0; n as usize]);
        every_direction(&gpu, &input, &mut output)?;
        assert!(output.into_iter().eq(1..=n));
    }
    assert_eq!(gpu.stats().launches, 4);
    Ok(())
}

#[gpu_pipeline]
fn filled<T: Element>(gpu: &Gpu, value: T, host: &mut [T]) -> Result<(Device<T>, Pinned<T>)> {
    let s = gpu.stream();
    let (mut device, mut pinned) = (gpu.alloc::<T>(host.len()), gpu.pinned::<T>(host.len()));
    s.fill(&mut device, value);
    s.fill(&mut pinned, value);
    s.fill(&mut host, value);
    s.sync();
    Ok((device, pinned))
}

#[test]
fn fills_take_elements_of_any_size_in_any_memory() -> Result<()> {
    fn check<T: Element + PartialEq + Default + std::fmt::Debug>(
        gpu: &Gpu,
        value: T,
    ) -> Result<()> {
        let mut host = vec![T::default(); 37];
        let (device, pinned) = filled(gpu, value, &mut host)?;
        assert_eq!([device.to_vec()?, pinned.into_vec(), host], [[value; 37]; 3]);
        Ok(())
    }
    let gpu = Gpu::new()?;
    check(&gpu, 7u8)?;
    check(&gpu, [1u8, 2, 3])?;
    check(&gpu, -1.5f64)?;
    check(&gpu, [1u32, 2, 3, 4, 5])?;
    check(&gpu, ())
}

#[gpu_pipeline]
pub fn copy_rectangle(
    gpu: &Gpu,
    from: &[u32],
    to: &mut Device<u32>,
    layout: Pitched,
) -> Result<()> {
    let s = gpu.stream();
    s.copy_2d(&from[1..], &mut to, layout);
    s.sync();
    Ok(())
}

#[test]
fn a_pitched_copy_leaves_the_gaps_alone() -> Result<()> {
    let gpu = Gpu::new()?;
    let (from, mut to) = ([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], gpu.zeros(8)?);
    copy_rectangle(
        &gpu,
        &from,
        &mut to,
        Pitched { width: 2, height: 3, from_pitch: 4, to_pitch: 3 },
    )?;
    assert_eq!(to.to_vec()?, [2, 3, 0, 6, 7, 0, 10, 11]);
    Ok(())
}

#[gpu_pipeline]
fn ping_pong(gpu: &Gpu, x: &mut Device<u32>, trips: usize) -> Result<()> {
    let (a, b) = (gpu.stream(), gpu.stream());
    let mut turn = gpu.event();
    for _ in 0..trips {
        a.wait(turn);
        a.launch(add(&mut x, 1), 1);
        turn = a.record();
        b.wait(turn);
        b.launch(add(&mut x, 2), 1);
        turn = b.record();
    }
    Ok(())
}

#[test]
fn events_hold_across_the_chunks_of_a_long_loop() -> Result<()> {
    let gpu = Gpu::new()?;
    for trips in [0, 1, 35, 36, 37, 3000] {
        let mut x = gpu.zeros(1)?;
        ping_pong(&gpu, &mut x, trips)?;
        assert_eq!(x.to_vec()?, [3 * trips as u32]);
    }
    Ok(())
}

#[gpu_kernel]
fn count_down(x: &mut [u32]) {
    if thread::index() == 0 {
        x[0] -= 1;
    }
}

/// `outer * inner`, by counting on two streams in loops that the device controls.
#[gpu_pipeline]
fn multiply(gpu: &Gpu, outer: u32, inner: u32) -> Result<Device<u32>> {
    let (s, t) = (gpu.stream(), gpu.stream());
    let (mut i, mut j) = (gpu.alloc::<u32>(1), gpu.alloc::<u32>(1));
    let mut product = gpu.zeros::<u32>(1);
    s.fill(&mut i, outer);
    while s.test(&i) {
        s.fill(&mut j, inner);
        while s.test(&j) {
            t.launch(add(&mut product, 1), 1);
            s.launch(count_down(&mut j), 1);
        }
        s.launch(count_down(&mut i), 1);
    }
    Ok(product)
}

#[test]
fn the_device_controls_nested_loops_with_no_host_wait() -> Result<()> {
    let gpu = Gpu::new()?;
    for (outer, inner) in [(0, 3), (3, 0), (1, 1), (7, 11), (7, 11)] {
        assert_eq!(multiply(&gpu, outer, inner)?.to_vec()?, [outer * inner]);
    }
    assert_eq!(gpu.stats().host_waits, 0);
    Ok(())
}

#[gpu_pipeline]
fn count_trips_on_the_host(gpu: &Gpu, left: &mut Device<u32>, log: &mut Vec<usize>) -> Result<()> {
    let s = gpu.stream();
    while s.test(&left) {
        s.launch(count_down(&mut left), 1);
        log.push(log.len());
    }
    Ok(())
}

#[test]
fn a_test_with_host_code_in_its_body_runs_on_the_host() -> Result<()> {
    let (gpu, mut log) = (Gpu::new()?, Vec::new());
    count_trips_on_the_host(&gpu, &mut gpu.upload(&[3])?, &mut log)?;
    assert_eq!((log, gpu.stats().host_waits), (vec![0, 1, 2], 4));
    Ok(())
}

#[gpu_pipeline]
pub fn timed(gpu: &Gpu) -> Result<(Timestamp, Timestamp)> {
    let s = gpu.stream();
    let zeros = gpu.zeros::<u32>(1 << 16);
    let mut total = gpu.alloc::<u32>(1 << 16);
    let start = s.timestamp();
    s.launch(sum(&zeros, &zeros, &mut total), 1 << 16);
    let end = s.timestamp();
    Ok((start, end))
}

#[test]
fn timestamps_are_in_stream_order() -> Result<()> {
    let (start, end) = timed(&Gpu::new()?)?;
    assert!(end.since(&start)? > Duration::ZERO);
    assert_eq!(start.since(&end)?, Duration::ZERO);
    Ok(())
}

#[gpu_pipeline(eager)]
fn eager_runs(gpu: &Gpu, x: &mut Device<u32>, between: &mut dyn FnMut()) -> Result<()> {
    let s = gpu.stream();
    for length in [1, 7, 50] {
        for _ in 0..length {
            s.launch(add(&mut x, 1), 1);
        }
        between();
    }
    Ok(())
}

#[test]
fn an_eager_pipeline_holds_no_step_back_from_its_host_code() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = gpu.upload(&[0])?;
    for _ in 0..10 {
        let (before, mut submitted) = (gpu.stats().launches, Vec::new());
        eager_runs(&gpu, &mut x, &mut || submitted.push(gpu.stats().launches - before))?;
        assert_eq!(submitted, [1, 8, 58]);
    }
    assert_eq!((x.to_vec()?, gpu.stats().graph_builds), (vec![580], 0));
    Ok(())
}
