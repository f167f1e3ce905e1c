//! Runs one launch on the CPU: block after block, on the calling thread.

mod block;
pub(crate) mod builtins;
pub(crate) mod unwritten;
mod watch;

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

pub use block::Thread;
use block::{Block, Wait};
pub use watch::{Mode, Tracking, Watch};

use super::fault::Outcome;
use super::lang::function::Parameters;
use super::launch::Shape;

/// The number of threads in a warp.
pub(crate) const WARP: usize = 32;

/// The bytes of shared memory that a block can have, static and dynamic together, as on an H100.
pub(crate) const SHARED_LIMIT: usize = 227 << 10;

/// One launch.
#[derive(Debug)]
pub struct Job<'w> {
    words: &'w [u64],
    shape: Shape,
    blocks: [usize; 3],
    /// Less than whole blocks only in a counted launch.
    threads: usize,
    /// Whether threads wait for each other.
    collective: bool,
    seed: u64,
    tracking: Option<&'w Tracking>,
}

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
        collective: bool,
        seed: u64,
        tracking: Option<&'w Tracking>,
    ) -> Self {
        let size = shape.block_size();
        let blocks = threads.map_or(shape.blocks.map(|n| n as usize), |n| [n.div_ceil(size), 1, 1]);
        let all = blocks.iter().fold(size, |product, &n| product.saturating_mul(n));
        Self { words, shape, blocks, threads: threads.unwrap_or(all), collective, seed, tracking }
    }

    #[inline(always)]
    fn parameters<P: Parameters>(&self, tracking: Option<&'w Tracking>) -> P {
        // SAFETY: `new` requires it, and the parameters do not outlive the job.
        unsafe { P::read(self.words, tracking) }
    }

    /// A GPU promises no order of blocks, so the seed picks where to start and which way to go.
    /// The blocks stop once the tracker has found something.
    fn block_order(&self) -> impl Iterator<Item = usize> {
        let count: usize = self.blocks.iter().product();
        let mut random = fastrand::Rng::with_seed(self.seed);
        let (first, backwards) = (random.usize(..count.max(1)), random.bool());
        (0..count)
            .map(move |k| (first + if backwards { count - k } else { k }) % count)
            .take_while(|_| self.tracking.is_none_or(|it| it.tracker().finding().is_none()))
    }

    #[inline(always)]
    pub(crate) fn run<P: Parameters>(
        &self,
        body: impl Fn(Thread, P) -> Outcome<()>,
    ) -> Outcome<()> {
        if let Some(tracking) = self.tracking {
            return self.run_tracked(tracking, body);
        }
        // In this copy of the body, the compiler sees that no buffer is watched.
        let (parameters, block) = (self.parameters::<P>(None), Block::new(self));
        for index in self.block_order() {
            block.start(index);
            block.for_each_thread(
                parameters.shortest(),
                Mode { may_track: false },
                #[inline(always)]
                |thread| body(thread, parameters),
            )?;
        }
        Ok(())
    }

    #[inline(never)]
    fn run_tracked<P: Parameters>(
        &self,
        tracking: &Tracking,
        body: impl Fn(Thread, P) -> Outcome<()>,
    ) -> Outcome<()> {
        let (parameters, block) = (self.parameters(self.tracking), Block::new(self));
        for index in self.block_order() {
            block.start(index);
            block.for_each_thread(
                0,
                Mode::ANY,
                #[inline(always)]
                |thread| {
                    tracking.tracker().resume(thread.rank());
                    body(thread, parameters)
                },
            )?;
        }
        Ok(())
    }

    /// Like [`Self::run`], for threads that can be suspended.
    #[inline(always)]
    pub(crate) fn run_together<P: Parameters, F: Future<Output = Outcome<()>>>(
        &self,
        body: impl Fn(Thread, P) -> F,
    ) -> Outcome<()> {
        if !self.collective {
            // On the stack, a thread that never waits costs no more than a call.
            return self.run(
                #[inline(always)]
                |thread, parameters| poll(pin!(body(thread, parameters))),
            );
        }
        let (parameters, block) = (self.parameters(self.tracking), Block::new(self));
        let mode = Mode { may_track: self.tracking.is_some() };
        let mut tasks: Vec<Pin<Box<Option<F>>>> =
            (0..block.size()).map(|_| Box::pin(None)).collect();
        for index in self.block_order() {
            block.start(index);
            block.for_each_thread(0, mode, |thread| {
                tasks[thread.rank()].set(Some(body(thread, parameters)));
                Ok(())
            })?;
            run_block(&block, self.seed ^ index as u64, &mut |rank| {
                tasks[rank].as_mut().as_pin_mut().map_or(Ok(()), poll)
            })?;
        }
        Ok(())
    }
}

/// Runs a thread until it ends or waits. One that waits has told its block why.
#[inline(always)]
fn poll(thread: Pin<&mut impl Future<Output = Outcome<()>>>) -> Outcome<()> {
    match thread.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => Ok(()),
    }
}

/// Each warp runs as far as it can before the next starts, which exposes a missing barrier.
fn run_block(
    block: &Block<'_>,
    seed: u64,
    resume: &mut dyn FnMut(usize) -> Outcome<()>,
) -> Outcome<()> {
    let mut warps: Vec<usize> = (0..block.size()).step_by(WARP).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    loop {
        random.shuffle(&mut warps);
        for &first in &warps {
            let lanes = first..block.size().min(first + WARP);
            loop {
                for rank in lanes.clone() {
                    block.set_wait(rank, Wait::Ended);
                    block.track(|tracker| tracker.resume(rank));
                    resume(rank)?;
                }
                if !block.release_warp(lanes.clone())? {
                    break;
                }
                block.track(|tracker| tracker.pass_warp_operation(first / WARP));
            }
        }
        if !block.release_barrier()? {
            return Ok(());
        }
        block.track(|tracker| tracker.pass_barrier());
    }
}
