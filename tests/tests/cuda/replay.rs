//! Repeated segments become graphs, which are patched and kept within bounds.

use gpu_pipeline::__private::cuda::open_without;
use gpu_pipeline::prelude::*;
use gpu_pipeline::{Result, Timestamp};

use crate::kernels::{LEN, mix, mixed, random, slow_increment};
use crate::{cuda, on_every_path};

#[gpu_pipeline]
fn bounce(
    gpu: &Gpu,
    a: &mut Device<u32>,
    b: &mut Device<u32>,
    trips: usize,
    salt: u32,
) -> Result<()> {
    let (s, n) = (gpu.stream(), a.len());
    for _ in 0..trips {
        s.launch(mix(&a, &mut b, salt), n);
        s.launch(mix(&b, &mut a, 0), n);
    }
    Ok(())
}

/// Two buffers, and what the first should hold.
struct Pair(Device<u32>, Device<u32>, Vec<u32>);

impl Pair {
    fn new(gpu: &Gpu, len: usize) -> Result<Self> {
        let values = random(len, len as u64);
        Ok(Self(gpu.upload(&values)?, gpu.upload(&values)?, values))
    }

    fn bounce(&mut self, gpu: &Gpu, trips: usize, salt: u32) -> Result<()> {
        (0..trips).for_each(|_| self.2 = mixed(&mixed(&self.2, salt), 0));
        bounce(gpu, &mut self.0, &mut self.1, trips, salt)
    }

    fn check(&self) -> Result<()> {
        assert!(self.0.to_vec()? == self.2);
        Ok(())
    }
}

/// Builds, patches and replays.
fn graphs(gpu: &Gpu) -> [u64; 3] {
    let stats = gpu.stats();
    [stats.graph_builds, stats.graph_patches, stats.graph_replays]
}

#[test]
#[ignore = "needs a GPU"]
fn a_segment_becomes_a_graph_when_it_repeats() -> Result<()> {
    let gpu = cuda();
    let mut pair = Pair::new(&gpu, LEN)?;
    for expected in [[0, 0, 0], [1, 0, 1], [1, 0, 2]] {
        pair.bounce(&gpu, 3, 1)?;
        assert_eq!(graphs(&gpu), expected);
    }
    pair.check()
}

#[test]
#[ignore = "needs a GPU"]
fn without_graphs_none_is_built() -> Result<()> {
    let gpu = open_without("graphs")?;
    let mut pair = Pair::new(&gpu, LEN)?;
    (0..3).try_for_each(|_| pair.bounce(&gpu, 200, 1))?;
    assert_eq!(graphs(&gpu), [0, 0, 0]);
    pair.check()
}

#[test]
#[ignore = "needs a GPU"]
fn only_changed_nodes_are_patched_and_queued_launches_keep_their_arguments() -> Result<()> {
    let gpu = cuda();
    let (mut a, mut b) = (gpu.upload(&random(LEN, 0))?, gpu.upload(&[0; LEN])?);
    (0..102).try_for_each(|salt| bounce(&gpu, &mut a, &mut b, 3, salt))?;
    assert_eq!(graphs(&gpu), [1, 300, 101]);
    let trip = |values: Vec<u32>, trip: u32| mixed(&mixed(&values, trip / 3), 0);
    assert!(a.to_vec()? == (0..3 * 102).fold(random(LEN, 0), trip));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn new_buffers_and_sizes_are_patched_in() {
    on_every_path(|gpu| {
        for len in [LEN, LEN, 1, 70_001, 256, 257, LEN] {
            let mut pair = Pair::new(gpu, len)?;
            pair.bounce(gpu, 4, 9)?;
            pair.check()?;
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn arguments_that_take_turns_need_no_patches() -> Result<()> {
    let gpu = cuda();
    let mut ring = [Pair::new(&gpu, 100)?, Pair::new(&gpu, 200)?, Pair::new(&gpu, 300)?];
    let mut turn = |turns| (0..turns).try_for_each(|i| ring[i % 3].bounce(&gpu, 3, 1));
    turn(12)?;
    let [builds, patches, replays] = graphs(&gpu);
    turn(30)?;
    assert_eq!(graphs(&gpu), [builds, patches, replays + 30]);
    ring.iter().try_for_each(Pair::check)
}

#[test]
#[ignore = "needs a GPU"]
fn a_long_loop_gains_on_its_first_call() -> Result<()> {
    let gpu = cuda();
    let mut pair = Pair::new(&gpu, LEN)?;
    pair.bounce(&gpu, 1001, 5)?;
    let [builds, patches, replays] = graphs(&gpu);
    assert!((builds, patches) == (1, 0) && replays >= 10, "{:?}", gpu.stats());
    pair.check()
}

#[gpu_pipeline]
fn forced(gpu: &Gpu, input: &Pinned<u32>, output: &mut Pinned<u32>, times: usize) -> Result<()> {
    let (up, work, n) = (gpu.stream(), gpu.stream(), input.len());
    let mut x = gpu.alloc::<u32>(n);
    let mut y = gpu.zeros::<u32>(n);
    #[graph]
    {
        up.copy(&input, &mut x);
        let arrived = up.record();
        work.wait(arrived);
        for _ in 0..times {
            work.launch(mix(&x, &mut y, 3), n);
        }
        work.copy(&y, &mut output);
    }
    work.sync();
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_marked_block_is_one_graph_at_once_even_with_large_copies() -> Result<()> {
    let gpu = cuda();
    for (call, len) in (1..).zip([1 << 20, 1 << 21, (1 << 20) + 3]) {
        let (input, mut output) = (gpu.pin(&random(len, call))?, gpu.pinned(len)?);
        forced(&gpu, &input, &mut output, 2)?;
        assert!(output[..] == mixed(&input, 3));
        assert_eq!((gpu.stats().graph_builds, gpu.stats().graph_replays), (1, call));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn the_cache_forgets_what_was_used_longest_ago() -> Result<()> {
    let gpu = cuda();
    let (input, mut output) = (gpu.pin(&[1; 8])?, gpu.pinned(8)?);
    let mut builds_for = |times| {
        let before = gpu.stats().graph_builds;
        forced(&gpu, &input, &mut output, times).map(|()| gpu.stats().graph_builds - before)
    };
    assert_eq!((builds_for(1)?, builds_for(2)?), (1, 1));
    for times in 3..270 {
        assert_eq!((builds_for(times)?, builds_for(1)?), (1, 0));
    }
    assert_eq!(builds_for(2)?, 1);
    Ok(())
}

#[gpu_kernel]
fn reverse(values: &mut [u32]) {
    let (copy, n) = (block::dynamic_shared::<u32>(), values.len());
    for i in (thread::local()..n).step_by(block::size()) {
        copy[i] = values[i];
    }
    block::sync();
    for i in (thread::local()..n).step_by(block::size()) {
        values[i] = copy[n - 1 - i];
    }
}

#[gpu_pipeline]
fn reverse_thrice(gpu: &Gpu, values: &mut Device<u32>) -> Result<()> {
    let (s, n) = (gpu.stream(), values.len());
    for _ in 0..3 {
        s.launch(reverse(&mut values), Grid::new(1, 256).shared::<u32>(n));
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_patch_may_ask_for_more_shared_memory_than_is_usual() -> Result<()> {
    let gpu = cuda();
    for len in [100, 100, 15_000, 100] {
        let mut values = gpu.upload(&random(len, 1))?;
        reverse_thrice(&gpu, &mut values)?;
        assert!(values.to_vec()?.into_iter().rev().eq(random(len, 1)));
    }
    assert_eq!(gpu.stats().graph_replays, 3);
    Ok(())
}

#[gpu_pipeline]
fn ring(gpu: &Gpu, frames: &[Vec<u32>], results: &mut Vec<Vec<u32>>) -> Result<()> {
    let n = frames[0].len();
    let (up, work) = (gpu.stream(), gpu.stream());
    let mut staged = [gpu.pinned::<u32>(n), gpu.pinned::<u32>(n)];
    let mut fetched = [gpu.pinned::<u32>(n), gpu.pinned::<u32>(n)];
    let mut x = [gpu.alloc::<u32>(n), gpu.alloc::<u32>(n)];
    let mut y = gpu.alloc::<u32>(n);
    let mut done = [gpu.event(); 2];
    for i in 0..frames.len() {
        let k = i % 2;
        done[k].sync();
        results.push(fetched[k].to_vec());
        staged[k].copy_from_slice(&frames[i]);
        up.copy(&staged[k], &mut x[k]);
        let arrived = up.record();
        work.wait(arrived);
        work.launch(mix(&x[k], &mut y, 1), n);
        work.launch(mix(&y, &mut x[k], 2), n);
        work.launch(mix(&x[k], &mut y, 3), n);
        work.copy(&y, &mut fetched[k]);
        done[k] = work.record();
    }
    work.sync();
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_ring_with_host_code_in_each_trip_is_replayed() -> Result<()> {
    for len in [LEN, 30_000, 1 << 18] {
        let (gpu, mut results) = (cuda(), Vec::new());
        let frames: Vec<_> = (0..20).map(|seed| random(len, seed)).collect();
        ring(&gpu, &frames, &mut results)?;
        for (frame, result) in frames.iter().zip(&results[2..]) {
            assert!(*result == mixed(&mixed(&mixed(frame, 1), 2), 3));
        }
        assert!(gpu.stats().graph_replays >= 16, "{:?}", gpu.stats());
    }
    Ok(())
}

#[gpu_pipeline]
fn timed(gpu: &Gpu, x: &mut Device<u32>) -> Result<[Timestamp; 3]> {
    let s = gpu.stream();
    let start = s.timestamp();
    s.launch(slow_increment(&mut x, 50_000), LEN);
    let middle = s.timestamp();
    s.launch(slow_increment(&mut x, 1), LEN);
    let end = s.timestamp();
    Ok([start, middle, end])
}

#[test]
#[ignore = "needs a GPU"]
fn timestamps_are_part_of_a_graph_and_each_launch_has_its_own() -> Result<()> {
    let gpu = cuda();
    let mut x = gpu.upload(&[0; LEN])?;
    let calls = (0..5).map(|_| timed(&gpu, &mut x)).collect::<Result<Vec<_>>>()?;
    assert_eq!(graphs(&gpu), [1, 0, 4]);
    for [start, middle, end] in calls.iter().rev() {
        assert!(!middle.since(start)?.is_zero() && end.since(start)? > end.since(middle)?);
    }
    assert!(calls.windows(2).all(|pair| !pair[1][0].since(&pair[0][1]).unwrap().is_zero()));
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_steady_loop_of_alike_trips_becomes_one_graph() -> Result<()> {
    for (disabled, is_one) in [("", true), ("repeat", false)] {
        let gpu = open_without(disabled)?;
        let mut pair = Pair::new(&gpu, LEN)?;
        (0..12).try_for_each(|_| pair.bounce(&gpu, 200, 1))?;
        let [builds, patches, replays] = graphs(&gpu);
        pair.bounce(&gpu, 200, 1)?;
        assert_eq!(graphs(&gpu) == [builds, patches, replays + 1], is_one);
        pair.check()?;
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn one_kernel_gets_a_graph_only_if_the_host_waits_for_it() -> Result<()> {
    #[gpu_pipeline]
    fn once(gpu: &Gpu, a: &Device<u32>, b: &mut Device<u32>, waits: bool) -> Result<()> {
        let s = gpu.stream();
        if waits {
            s.launch(mix(&a, &mut b, 1), a.len());
            s.sync();
        } else {
            s.launch(mix(&a, &mut b, 1), a.len());
        }
        Ok(())
    }

    for (waits, expected) in [(false, [0, 0, 0]), (true, [1, 0, 3])] {
        let gpu = cuda();
        let Pair(a, mut b, values) = Pair::new(&gpu, LEN)?;
        (0..4).try_for_each(|_| once(&gpu, &a, &mut b, waits).and(gpu.wait_idle()))?;
        assert_eq!(graphs(&gpu), expected);
        assert!(b.to_vec()? == mixed(&values, 1));
    }
    Ok(())
}
