//! Returning with a download in flight.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Pending, Result};

use crate::support::{assert_error, unguarded};

#[gpu_pipeline]
fn to_pinned(gpu: &Gpu, x: &Device<u32>) -> Result<Pending<Pinned<u32>>> {
    let s = gpu.stream();
    let mut out = gpu.pinned::<u32>(x.len());
    s.copy(&x, &mut out);
    Ok(s.pending(out))
}

#[gpu_pipeline]
pub fn to_vector(gpu: &Gpu, x: &Device<u32>) -> Result<Pending<Vec<u32>>> {
    let s = gpu.stream();
    let mut out = vec![0; x.len()];
    s.copy(&x, &mut out);
    Ok(s.pending(out))
}

/// The smallest executor: it sleeps until it is woken.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(std::thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(std::thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}

#[test]
fn it_can_be_waited_for_polled_or_awaited() -> Result<()> {
    let gpu = Gpu::new()?;
    let x = gpu.upload(&[1, 2, 3])?;
    assert_eq!(to_pinned(&gpu, &x)?.wait()?[..], [1, 2, 3]);

    let polled = to_vector(&gpu, &x)?;
    while !polled.is_ready() {
        std::thread::yield_now();
    }
    assert_eq!(polled.wait()?, [1, 2, 3]);

    assert_eq!(block_on(async { to_pinned(&gpu, &x)?.await })?[..], [1, 2, 3]);
    Ok(())
}

#[test]
fn the_latest_waker_is_the_one_that_is_woken() -> Result<()> {
    let gpu = Gpu::cpu_with_seed(1);
    let mut pending = to_vector(&gpu, &gpu.upload(&[4])?)?;
    let first = pin!(&mut pending).poll(&mut Context::from_waker(Waker::noop()));
    let values = match first {
        Poll::Ready(values) => values,
        Poll::Pending => block_on(pending),
    };
    assert_eq!(values?, [4]);
    Ok(())
}

#[test]
fn dropping_one_frees_nothing_that_is_still_being_written() -> Result<()> {
    let gpu = Gpu::new()?;
    let x = gpu.upload(&[9; 1000])?;
    drop(to_pinned(&gpu, &x)?);
    let pinned = gpu.pinned::<u32>(1000)?;
    drop(to_vector(&gpu, &x)?);
    let vector = vec![1; 1000];
    gpu.wait_idle()?;
    assert_eq!((&pinned[..], &vector[..]), (&[0; 1000][..], &[1; 1000][..]));
    Ok(())
}

#[test]
fn forgetting_one_only_leaks() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = gpu.upload(&[9; 1000])?;
    std::mem::forget(to_vector(&gpu, &x)?);
    crate::support::start_adding(&gpu, &mut x, 1)?;
    assert_eq!(x.to_vec()?, [10; 1000]);
    Ok(())
}

#[gpu_pipeline]
fn fault_then_download(gpu: &Gpu) -> Result<Pending<Pinned<u32>>> {
    let s = gpu.stream();
    let mut x = gpu.zeros::<u32>(1);
    let mut out = gpu.pinned::<u32>(1);
    s.launch(unguarded(&mut x), 2);
    s.copy(&x, &mut out);
    Ok(s.pending(out))
}

#[test]
fn a_fault_comes_out_of_the_wait() -> Result<()> {
    let gpu = Gpu::new()?;
    assert_error(fault_then_download(&gpu)?.wait(), ErrorKind::Kernel, &["unguarded"]);
    assert_error(block_on(fault_then_download(&gpu)?), ErrorKind::Kernel, &["unguarded"]);
    Ok(())
}

#[gpu_kernel]
fn count_up(x: &mut [u32]) {
    if thread::index() < x.len() {
        x[thread::index()] += 1;
    }
}

#[test]
fn a_later_pipeline_waits_for_one_on_the_device() -> Result<()> {
    #[gpu_pipeline]
    fn upload(gpu: &Gpu, batch: Pinned<u32>, x: &mut Device<u32>) -> Result<Pending<Pinned<u32>>> {
        let s = gpu.stream();
        s.copy(&batch, &mut x);
        Ok(s.pending(batch))
    }

    /// Says whether the upload is over once a stream that has waited for it is.
    #[gpu_pipeline]
    fn follows(gpu: &Gpu, upload: &Pending<Pinned<u32>>, other_stream: bool) -> Result<bool> {
        let (s, t) = (gpu.stream(), gpu.stream());
        s.wait(upload);
        if other_stream {
            t.wait(s.record());
            t.sync();
        } else {
            s.sync();
        }
        Ok(upload.is_ready())
    }

    #[gpu_pipeline]
    fn consume(gpu: &Gpu, upload: Pending<Pinned<u32>>, x: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        s.wait(upload);
        s.launch(count_up(&mut x), x.len());
        Ok(())
    }

    const LEN: usize = 1 << 16;
    for (round, gpu) in (1..9).map(Gpu::cpu_with_seed).chain([Gpu::new()?, Gpu::new()?]).enumerate()
    {
        let (batch, mut x) = (|value| gpu.pin(&vec![value; LEN]), gpu.zeros(LEN)?);
        assert!(follows(&gpu, &upload(&gpu, batch(1)?, &mut x)?, round % 2 == 0)?);
        consume(&gpu, upload(&gpu, batch(7)?, &mut x)?, &mut x)?;
        assert_eq!(x.to_vec()?, vec![8; LEN]);
    }
    Ok(())
}

#[test]
fn a_device_buffer_comes_out_of_one_at_once_and_keeps_its_order_and_its_fault() -> Result<()> {
    #[gpu_pipeline]
    fn start(gpu: &Gpu, fails: bool) -> Result<Pending<Device<u32>>> {
        let (s, mut x) = (gpu.stream(), gpu.zeros::<u32>(4));
        s.launch(count_up(&mut x), 4);
        if fails {
            s.launch(unguarded(&mut x), 5);
        }
        Ok(s.pending(x))
    }

    for gpu in (1..9).map(Gpu::cpu_with_seed).chain([Gpu::new()?]) {
        let mut x = start(&gpu, false)?.into_device();
        crate::support::start_adding(&gpu, &mut x, 1)?;
        assert_eq!(x.to_vec()?, [2; 4]);
        assert_error(start(&gpu, true)?.into_device().to_vec(), ErrorKind::Kernel, &["unguarded"]);
    }
    Ok(())
}
