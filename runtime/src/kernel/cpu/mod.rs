//! Runs one launch on the CPU: block after block, on the calling thread.

mod block;
pub(crate) mod builtins;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

pub use block::Thread;
use block::{Block, Wait};

use super::fault::Outcome;
use super::lang::function::Parameters;
use super::launch::Shape;

/// The number of threads in a warp.
pub(crate) const WARP: usize = 32;

/// One launch.
#[derive(Debug)]
pub struct Job<'w> {
    words: &'w [u64],
    shape: Shape,
    blocks: [usize; 3],
    /// Less than whole blocks only in a counted launch.
    threads: usize,
    seed: u64,
}

/// A thread that may be suspended. The box is reused.
type Task<F> = Pin<Box<Option<F>>>;

impl<'w> Job<'w> {
    /// With `threads`, the launch has that many instead of the shape's blocks.
    ///
    /// # Safety
    ///
    /// The words meet the conditions of [`Parameters::read`] for the kernel that gets this job.
    pub(crate) unsafe fn new(
        words: &'w [u64],
        shape: Shape,
        threads: Option<usize>,
        seed: u64,
    ) -> Self {
        let size = shape.block_size();
        let blocks = threads.map_or(shape.blocks.map(|n| n as usize), |n| [n.div_ceil(size), 1, 1]);
        let all = blocks.iter().fold(size, |product, &n| product.saturating_mul(n));
        Self { words, shape, blocks, threads: threads.unwrap_or(all), seed }
    }

    #[inline(always)]
    fn parameters<P: Parameters>(&self) -> P {
        // SAFETY: `new` requires it.
        unsafe { P::read(self.words) }
    }

    /// A GPU promises no order of blocks, so the seed picks where to start and which way to go.
    fn block_order(&self) -> impl Iterator<Item = usize> {
        let count: usize = self.blocks.iter().product();
        let mut random = fastrand::Rng::with_seed(self.seed);
        let (first, backwards) = (random.usize(..count.max(1)), random.bool());
        (0..count).map(move |k| (first + if backwards { count - k } else { k }) % count)
    }

    #[inline(always)]
    pub(crate) fn run<P: Parameters>(
        &self,
        body: impl Fn(Thread, P) -> Outcome<()>,
    ) -> Outcome<()> {
        let (parameters, block) = (self.parameters(), Block::new(self));
        for index in self.block_order() {
            block.start(index);
            block.for_each_thread(|thread| body(thread, parameters))?;
        }
        Ok(())
    }

    /// Runs each thread until it ends or waits, then lets warps and barriers go on in turn.
    #[inline(always)]
    pub(crate) fn run_together<P: Parameters, F: Future<Output = Outcome<()>>>(
        &self,
        body: impl Fn(Thread, P) -> F,
    ) -> Outcome<()> {
        let (parameters, block) = (self.parameters(), Block::new(self));
        // Only a thread that waits keeps its box, so a kernel that never waits needs just one.
        let mut tasks: Vec<Task<F>> = vec![Box::pin(None)];
        for index in self.block_order() {
            block.start(index);
            let mut waiting = Vec::new();
            block.for_each_thread(|thread| {
                let task = &mut tasks[waiting.len()];
                task.set(Some(body(thread, parameters)));
                if !resume(task)? {
                    waiting.push(thread.rank());
                    tasks.resize_with(tasks.len().max(waiting.len() + 1), || Box::pin(None));
                }
                Ok(())
            })?;
            if !waiting.is_empty() {
                finish_block(&block, self.seed, &mut |rank| {
                    let place = waiting.binary_search(&rank).expect("only waiting threads resume");
                    resume(&mut tasks[place]).map(drop)
                })?;
            }
        }
        Ok(())
    }
}

/// Whether the thread has ended.
#[inline(always)]
fn resume<F: Future<Output = Outcome<()>>>(task: &mut Task<F>) -> Outcome<bool> {
    let running = task.as_mut().as_pin_mut().expect("a task holds a thread");
    match running.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome.map(|()| true),
        Poll::Pending => Ok(false),
    }
}

/// Each warp runs as far as it can before the next starts, which exposes a missing barrier.
fn finish_block(
    block: &Block,
    seed: u64,
    resume: &mut dyn FnMut(usize) -> Outcome<()>,
) -> Outcome<()> {
    let mut warps: Vec<usize> = (0..block.size()).step_by(WARP).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut released = false;
    loop {
        random.shuffle(&mut warps);
        for &first in &warps {
            let lanes = first..block.size().min(first + WARP);
            let mut go_on = released;
            while go_on || block.release_warp(lanes.clone())? {
                go_on = false;
                for rank in lanes.clone() {
                    block.set_wait(rank, Wait::Ended);
                    resume(rank)?;
                }
            }
        }
        released = block.release_barrier()?;
        if !released {
            return Ok(());
        }
    }
}
