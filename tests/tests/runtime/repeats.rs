//! Calls that come again and again, and loops in which one trip stands for many.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};

use crate::support::{add, assert_error};

/// More than the run time needs to take a loop for steady, and then to know its segment.
const CALLS: u32 = 13;

/// Any two of these on one buffer give another result in the other order.
#[gpu_kernel]
fn mix(from: &[u32], into: &mut [u32]) {
    let (i, n) = (thread::index(), into.len());
    if i < n {
        into[i] = into[i].wrapping_mul(7).wrapping_add(from[n - 1 - i]);
    }
}

fn mixed(from: [u32; 2], into: [u32; 2]) -> [u32; 2] {
    [0, 1].map(|i| into[i].wrapping_mul(7).wrapping_add(from[1 - i]))
}

/// The first wait of each trip is for a record of the trip before.
#[gpu_pipeline]
fn by_hand(gpu: &Gpu, buffers: &mut [Device<u32>; 3], trips: usize) -> Result<()> {
    let [x, y, z] = buffers;
    let (s, t) = (gpu.stream(), gpu.stream());
    let mut freed = gpu.event();
    for _ in 0..trips {
        s.wait(freed);
        s.launch(mix(&y, &mut x), 2);
        let ready = s.record();
        t.wait(ready);
        t.launch(mix(&x, &mut y), 2);
        freed = t.record();
        t.launch(mix(&y, &mut z), 2);
    }
    s.wait(freed);
    s.launch(mix(&y, &mut x), 2);
    Ok(())
}

#[gpu_pipeline(auto)]
fn automatic(gpu: &Gpu, buffers: &mut [Device<u32>; 3], trips: usize) -> Result<()> {
    let [x, y, z] = buffers;
    for _ in 0..trips {
        gpu.launch(mix(&y, &mut x), 2);
        gpu.launch(mix(&x, &mut y), 2);
        gpu.launch(mix(&y, &mut z), 2);
    }
    gpu.launch(mix(&y, &mut x), 2);
    Ok(())
}

#[test]
fn a_repeated_trip_keeps_its_order_with_the_trips_around_it() -> Result<()> {
    // The last is too long for one segment.
    for (trips, pipeline) in
        [3, 20, 450].into_iter().flat_map(|n| [by_hand, automatic].map(|it| (n, it)))
    {
        let gpu = Gpu::new()?;
        let [mut x, mut y, mut z] = [[1, 2], [3, 4], [5, 6]];
        let mut buffers = [gpu.upload(&x)?, gpu.upload(&y)?, gpu.upload(&z)?];
        for _ in 0..CALLS {
            pipeline(&gpu, &mut buffers, trips)?;
            for _ in 0..trips {
                x = mixed(y, x);
                y = mixed(x, y);
                z = mixed(y, z);
            }
            x = mixed(y, x);
        }
        for (buffer, expected) in buffers.iter().zip([x, y, z]) {
            assert_eq!(buffer.to_vec()?, expected, "{trips} trips");
        }
        assert_eq!(gpu.stats().launches, u64::from(CALLS) * (3 * trips as u64 + 1));
    }
    Ok(())
}

/// In the first trip the record has no work before it, and so needs no wait. Later ones do.
#[gpu_pipeline]
fn record_first(gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>) -> Result<()> {
    let (s, t) = (gpu.stream(), gpu.stream());
    for _ in 0..20 {
        t.wait(s.record());
        t.launch(mix(&x, &mut y), 2);
        s.wait(t.record());
        s.launch(mix(&y, &mut x), 2);
    }
    Ok(())
}

#[test]
fn a_wait_that_an_early_trip_can_leave_out_is_there_in_later_ones() -> Result<()> {
    let gpu = Gpu::new()?;
    let (mut x, mut y) = ([1, 2], [3, 4]);
    let mut buffers = (gpu.upload(&x)?, gpu.upload(&y)?);
    for _ in 0..CALLS {
        record_first(&gpu, &mut buffers.0, &mut buffers.1)?;
        for _ in 0..20 {
            y = mixed(x, y);
            x = mixed(y, x);
        }
    }
    assert_eq!((buffers.0.to_vec()?, buffers.1.to_vec()?), (x.into(), y.into()));
    Ok(())
}

#[gpu_kernel]
fn count_down(left: &mut [u32]) {
    if thread::index() == 0 {
        assert!(left[0] > 0, "no trips are left");
        left[0] -= 1;
    }
}

#[gpu_pipeline]
fn count(gpu: &Gpu, buffers: &mut [Device<u32>; 3]) -> Result<()> {
    let [left, seen, other] = buffers;
    let s = gpu.stream();
    for _ in 0..20 {
        s.copy(&left, &mut seen);
        s.launch(count_down(&mut left), 1);
        s.launch(add(&mut other, 1), 1);
    }
    Ok(())
}

#[test]
fn a_fault_in_a_repeated_trip_spoils_just_what_depends_on_it() -> Result<()> {
    // A fault in the very last trip comes after the last copy.
    for (missing, is_seen) in [(10, true), (1, false)] {
        let gpu = Gpu::new()?;
        let mut buffers = [gpu.upload(&[20 * CALLS - missing])?, gpu.zeros(1)?, gpu.zeros(1)?];
        (0..CALLS).try_for_each(|_| count(&gpu, &mut buffers))?;
        let [left, seen, other] = buffers;
        assert_error(left.to_vec(), ErrorKind::Kernel, &["no trips are left"]);
        assert_eq!(seen.to_vec().is_err(), is_seen);
        assert_eq!(other.to_vec()?, [20 * CALLS]);
    }
    Ok(())
}

#[gpu_pipeline]
fn add_twice(gpu: &Gpu, x: &mut Device<u32>, amount: u32, threads: usize) -> Result<()> {
    let s = gpu.stream();
    s.launch(add(&mut x, amount), Grid::new(1, threads));
    s.launch(add(&mut x, 1), Grid::new(1, threads));
    Ok(())
}

#[test]
fn a_call_is_not_taken_for_a_familiar_one_that_differs_in_one_thing() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut buffers = [gpu.zeros(2)?, gpu.zeros(2)?];
    for (buffer, amount, threads) in [(0, 1, 2), (0, 1, 1), (0, 2, 1), (1, 2, 1), (0, 1, 2)] {
        (0..5).try_for_each(|_| add_twice(&gpu, &mut buffers[buffer], amount, threads))?;
    }
    assert_eq!([buffers[0].to_vec()?, buffers[1].to_vec()?], [[45, 20], [15, 0]]);
    Ok(())
}
