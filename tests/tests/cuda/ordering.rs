//! Graphs, early launches and waits that are left out never lose an order.

use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;

use crate::kernels::{LEN, absorb, absorbed, incremented, mix, mixed, random, slow_increment};
use crate::{cuda, on_every_path};

const SLOW: u32 = 3000;

#[gpu_pipeline]
fn diamond(gpu: &Gpu, x: &mut Device<u32>, trips: usize, priority: Priority) -> Result<()> {
    let (main, left, right) = (gpu.stream(), gpu.stream_with(priority), gpu.stream());
    let mut a = gpu.alloc::<u32>(LEN);
    let mut b = gpu.alloc::<u32>(LEN);
    for _ in 0..trips {
        main.launch(slow_increment(&mut x, SLOW), LEN);
        let forked = main.record();
        left.wait(forked);
        right.wait(forked);
        left.launch(mix(&x, &mut a, 1), LEN);
        left.launch(slow_increment(&mut a, SLOW), LEN);
        right.launch(mix(&x, &mut b, 2), LEN);
        let (left_done, right_done) = (left.record(), right.record());
        main.wait(left_done);
        main.wait(right_done);
        main.launch(absorb(&a, &mut x), LEN);
        main.launch(absorb(&b, &mut x), LEN);
    }
    Ok(())
}

fn after_diamonds(x: Vec<u32>, trips: usize) -> Vec<u32> {
    (0..trips).fold(x, |x, _| {
        let x = incremented(&x);
        absorbed(&mixed(&x, 2), &absorbed(&incremented(&mixed(&x, 1)), &x))
    })
}

#[test]
#[ignore = "needs a GPU"]
fn forks_and_joins_hold_within_and_between_calls() {
    on_every_path(|gpu| {
        let (mut x, calls) = (gpu.upload(&random(LEN, 1))?, [1, 1, 1, 40, 1, 2, 2, 1]);
        for (call, trips) in calls.into_iter().enumerate() {
            diamond(
                gpu,
                &mut x,
                trips,
                if call % 4 == 2 { Priority::High } else { Priority::Normal },
            )?;
        }
        assert!(x.to_vec()? == after_diamonds(random(LEN, 1), calls.iter().sum()));
        Ok(())
    });
}

#[gpu_pipeline]
fn relay(gpu: &Gpu, source: &mut Device<u32>, sum: &mut Device<u32>, trips: usize) -> Result<()> {
    let (producer, consumer) = (gpu.stream(), gpu.stream());
    let mut slots = [gpu.alloc::<u32>(LEN), gpu.alloc::<u32>(LEN), gpu.alloc::<u32>(LEN)];
    let mut free = [gpu.event(); 3];
    for i in 0..trips {
        let k = i % 3;
        producer.launch(slow_increment(&mut source, 1), LEN);
        producer.wait(free[k]);
        producer.launch(mix(&source, &mut slots[k], 0), LEN);
        let full = producer.record();
        consumer.wait(full);
        consumer.launch(slow_increment(&mut sum, SLOW), LEN);
        consumer.launch(absorb(&slots[k], &mut sum), LEN);
        free[k] = consumer.record();
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn lagging_waits_hold_across_the_chunks_of_a_loop() {
    on_every_path(|gpu| {
        let (mut source, mut sum) = (random(LEN, 1), random(LEN, 2));
        let (mut on_source, mut on_sum) = (gpu.upload(&source)?, gpu.upload(&sum)?);
        for trips in [100, 2, 2, 2, 7, 7] {
            relay(gpu, &mut on_source, &mut on_sum, trips)?;
            for _ in 0..trips {
                source = incremented(&source);
                sum = absorbed(&mixed(&source, 0), &incremented(&sum));
            }
        }
        assert!(on_sum.to_vec()? == sum);
        Ok(())
    });
}

#[gpu_pipeline]
fn skip_one(
    gpu: &Gpu,
    x: &mut Device<u32>,
    sum: &mut Device<u32>,
    idle: &mut Device<u32>,
) -> Result<()> {
    let s = gpu.stream();
    for _ in 0..50 {
        s.launch(slow_increment(&mut x, SLOW), LEN);
        s.launch(slow_increment(&mut idle, 0), 1);
        s.launch(absorb(&x, &mut sum), LEN);
    }
    Ok(())
}

/// The middle kernel has no element, so all of its threads leave at once.
#[test]
#[ignore = "needs a GPU"]
fn an_early_launch_follows_the_one_before_the_last() {
    on_every_path(|gpu| {
        let start = (random(LEN, 1), random(LEN, 2));
        let (mut x, mut sum) = (gpu.upload(&start.0)?, gpu.upload(&start.1)?);
        skip_one(gpu, &mut x, &mut sum, &mut gpu.zeros(0)?)?;
        let trip =
            |(x, sum): (Vec<_>, Vec<_>), _| (incremented(&x), absorbed(&incremented(&x), &sum));
        assert!(sum.to_vec()? == (0..50).fold(start, trip).1);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_busy_buffer_passes_from_thread_to_thread() -> Result<()> {
    let gpu = cuda();
    let mut buffers =
        (0..6).map(|seed| gpu.upload(&random(LEN, seed))).collect::<Result<Vec<_>>>()?;
    for _ in 0..10 {
        std::thread::scope(|scope| {
            for x in &mut buffers {
                scope.spawn(|| diamond(&gpu, x, 5, Priority::Normal).unwrap());
            }
        });
        buffers.rotate_left(3);
    }
    for (seed, x) in (0..).zip(buffers) {
        assert!(x.to_vec()? == after_diamonds(random(LEN, seed), 50));
    }
    Ok(())
}
