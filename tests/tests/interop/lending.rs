//! cudarc's slices in pipelines.

use std::mem::{replace, swap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gpu_pipeline::cudarc::driver::{CudaContext, CudaStream};

use crate::common::*;

/// Long enough that a missing wait shows.
const LEN: usize = 1 << 24;

pub fn open() -> (Gpu, Arc<CudaContext>) {
    let context = CudaContext::new(0).unwrap();
    (Gpu::from_cudarc(&context).unwrap(), context)
}

/// `y += 20 · x`, on two streams.
#[gpu_pipeline]
fn accumulate(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
    let (s, t, n) = (gpu.stream(), gpu.stream(), y.len());
    let [low, high] = split(n, [n / 2]);
    for _ in 0..20 {
        s.launch(gather(&x[low], &mut y[low]), low.len());
        t.launch(gather(&x[high], &mut y[high]), high.len());
    }
    Ok(())
}

fn round_trips(gpu: &Gpu, home: &Arc<CudaStream>, stream: &Arc<CudaStream>) {
    let (ones, zeros) =
        (home.clone_htod(&vec![1_u32; LEN]).unwrap(), home.alloc_zeros(LEN).unwrap());
    let (mut x, mut y) = (ones.clone(), zeros.clone());
    for _ in 0..4 {
        for _ in 0..20 {
            home.memcpy_dtod(&zeros, &mut x).unwrap();
        }
        home.memcpy_dtod(&ones, &mut x).unwrap();
        gpu.with_stream(stream, |it| accumulate(gpu, it.lend(&x)?, it.lend_mut(&mut y)?)).unwrap();
    }
    home.memset_zeros(&mut x).unwrap();
    assert!(home.clone_dtoh(&y).unwrap().iter().all(|&value| value == 80));
}

#[test]
#[ignore = "needs a GPU"]
fn loans_keep_the_order_of_every_kind_of_stream() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let legacy = context.default_stream();
    round_trips(&gpu, &legacy, &legacy);
    round_trips(&gpu, &context.per_thread_stream(), &context.per_thread_stream());
    let (first, second) = (context.new_stream().unwrap(), context.new_stream().unwrap());
    round_trips(&gpu, &first, &first);
    round_trips(&gpu, &first, &second);
    // SAFETY: cudarc is given work on one stream only.
    unsafe { context.disable_event_tracking() };
    round_trips(&gpu, &first, &second);
    assert_eq!((gpu.stats().host_waits, gpu.stats().device_bytes), (0, 0));
}

#[test]
#[ignore = "needs a GPU"]
fn views_are_lent_in_place() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let stream = context.default_stream();
    let mut all = stream.clone_htod(&[1_u32, 2, 3, 0, 0, 7]).unwrap();
    let (front, mut back) = all.split_at_mut(3);
    let (x, mut y, none) = (front.slice(1..), back.slice_mut(..2), front.slice(..0));
    let seen = gpu.with_stream(&stream, |lender| {
        let y = lender.lend_mut(&mut y)?;
        assert!(lender.lend(&none)?.to_vec()?.is_empty());
        accumulate(&gpu, lender.lend(&x)?, y).and_then(|()| y.to_vec())
    });
    assert_eq!(seen.unwrap(), [40, 60]);
    assert_eq!(stream.clone_dtoh(&all).unwrap(), [1, 2, 3, 40, 60, 7]);
}

#[gpu_pipeline]
fn ping_pong(gpu: &Gpu, a: &mut Device<u32>, b: &mut Device<u32>, trips: u32) -> Result<()> {
    let s = gpu.stream();
    for _ in 0..trips {
        s.launch(plus(&a, &mut b, 1), a.len());
        swap(&mut a, &mut b);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn swapped_buffers_leave_their_elements_in_the_right_slices() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let stream = context.new_stream().unwrap();
    for trips in 1..5 {
        let [mut a, mut b] = [0; 2].map(|_| stream.alloc_zeros::<u32>(3).unwrap());
        gpu.with_stream(&stream, |it| {
            ping_pong(&gpu, it.lend_mut(&mut a)?, it.lend_mut(&mut b)?, trips)
        })
        .unwrap();
        assert_eq!([&a, &b].map(|it| stream.clone_dtoh(it).unwrap()), [[trips; 3], [trips - 1; 3]]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_buffer_that_leaves_its_loan_or_thread_cannot_be_used() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let stream = context.default_stream();
    let (mut x, mut own) = (stream.alloc_zeros::<u32>(2).unwrap(), gpu.upload(&[0, 0]).unwrap());
    let escaped = gpu.with_stream(&stream, |lender| -> Result<_> {
        let lent = lender.lend_mut(&mut x)?;
        let abroad = std::thread::scope(|it| it.spawn(|| accumulate(&gpu, lent, &mut own)).join());
        assert_fails(abroad.unwrap(), ErrorKind::Argument, "on another thread");
        Ok(replace(lent, gpu.upload(&[5, 6])?))
    });
    let escaped = escaped.unwrap();
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [5, 6]);
    assert_fails(escaped.to_vec(), ErrorKind::Argument, "has returned");
    assert_fails(accumulate(&gpu, &escaped, &mut own), ErrorKind::Argument, "has returned");

    let longer = gpu.with_stream(&stream, |lender| -> Result<_> {
        *lender.lend_mut(&mut x)? = gpu.zeros(3)?;
        Ok(())
    });
    assert_fails(longer, ErrorKind::Argument, "another length");
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [5, 6]);
}

#[test]
#[ignore = "needs a GPU"]
fn the_stream_is_joined_after_a_panic_that_forgets_its_buffer() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let stream = context.new_stream().unwrap();
    let (x, mut y) = (gpu.upload(&vec![1; LEN]).unwrap(), stream.alloc_zeros::<u32>(LEN).unwrap());
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        gpu.with_stream(&stream, |lender| -> Result<()> {
            let lent = lender.lend_mut(&mut y)?;
            accumulate(&gpu, &x, lent)?;
            std::mem::forget(replace(lent, gpu.zeros(0)?));
            panic!("a panic on purpose")
        })
    }));
    assert!(outcome.is_err());
    assert_eq!(stream.clone_dtoh(&y.slice(LEN - 1..)).unwrap(), [20]);
}

#[test]
#[ignore = "needs a GPU"]
fn another_context_is_refused() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let other = CudaContext::new_non_primary(0, 0).unwrap();
    let x = other.default_stream().alloc_zeros::<u32>(1).unwrap();
    assert_fails(Gpu::from_cudarc(&other), ErrorKind::Argument, "the context is foreign");
    let stream = context.default_stream();
    let lent = gpu.with_stream(&stream, |lender| lender.lend(&x).map(drop));
    assert_fails(lent, ErrorKind::Argument, "the slice is foreign");
    assert_fails(Gpu::cpu().with_stream(&stream, |_| Ok(())), ErrorKind::Argument, "(CPU)");
}
