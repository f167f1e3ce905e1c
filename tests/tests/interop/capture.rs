//! Pipelines whose caller is capturing a graph.

use std::sync::Arc;

use gpu_pipeline::cublas::{Blas, gemv};
use gpu_pipeline::cudarc::driver::{CudaGraph, CudaStream};

use crate::common::*;
use crate::lending::open;

fn capture(stream: &Arc<CudaStream>, body: impl FnOnce()) -> CudaGraph {
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
    body();
    stream.end_capture(flags).unwrap().unwrap()
}

/// `y += 3 · (x + 1)` and `total += x`, with a fork, host code and a loop on the device.
#[gpu_pipeline]
fn busy(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>, total: &mut Device<u32>) -> Result<()> {
    let (s, t, n) = (gpu.stream(), gpu.stream(), x.len());
    let (mut more, mut sum, mut flag) =
        (gpu.alloc::<u32>(n), gpu.zeros::<u32>(n), gpu.alloc::<u32>(1));
    t.launch(plus(&x, &mut more, 1), n);
    let ready = t.record();
    std::hint::black_box(n);
    t.launch(gather(&x, &mut total), n);
    s.fill(&mut flag, 3);
    s.wait(ready);
    while s.test(&flag) {
        s.launch(gather(&more, &mut sum), n);
        s.launch(count_down(&mut flag), 1);
    }
    s.launch(gather(&sum, &mut y), n);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_pipeline_joins_its_callers_graph() {
    let _turn = take_turn();
    let (gpu, context) = open();
    // SAFETY: cudarc is given work on one stream only.
    unsafe { context.disable_event_tracking() };
    let stream = context.new_stream().unwrap();
    let [mut input, mut x, mut y, mut output] =
        [0; 4].map(|_| stream.alloc_zeros::<u32>(4).unwrap());
    let mut total = gpu.zeros::<u32>(4).unwrap();
    let graph = capture(&stream, || {
        stream.memcpy_dtod(&input, &mut x).unwrap();
        gpu.with_stream(&stream, |it| busy(&gpu, it.lend(&x)?, it.lend_mut(&mut y)?, &mut total))
            .unwrap();
        stream.memcpy_dtod(&y, &mut output).unwrap();
    });
    assert_eq!(stream.clone_dtoh(&y).unwrap(), [0; 4]);

    // The graph's own buffers are not the pool's to free or to give out.
    gpu.trim();
    let [others, mut more, mut most] = [9; 3].map(|value| gpu.upload(&[value; 4]).unwrap());
    for value in [1, 10] {
        stream.memcpy_htod(&[value; 4], &mut input).unwrap();
        graph.launch().unwrap();
        busy(&gpu, &others, &mut more, &mut most).unwrap();
    }
    assert_eq!(stream.clone_dtoh(&output).unwrap(), [39; 4]);
    let found = [total, others, more, most].map(|buffer| buffer.to_vec().unwrap()[0]);
    assert_eq!(found, [11, 9, 69, 27]);

    drop(graph);
    let is_released = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        gpu.trim();
        gpu.stats().device_bytes == 0
    };
    assert!((0..500).any(is_released));
}

#[gpu_pipeline]
fn apply(gpu: &Gpu, blas: &mut Blas, a: &Device<f32>, x: &mut Device<f32>) -> Result<()> {
    let s = gpu.stream();
    let mut y = gpu.alloc::<f32>(x.len());
    s.call(gemv(&mut blas, &a, &x, &mut y));
    std::mem::swap(x, &mut y);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_library_call_joins_it_too_while_cudarc_tracks_events() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let stream = context.new_stream().unwrap();
    let (mut blas, a) = (Blas::new(&gpu).unwrap(), gpu.upload(&[1.0, 1.0, 0.0, 1.0]).unwrap());
    let mut x = stream.clone_htod(&[0.0_f32, 1.0]).unwrap();
    let graph = capture(&stream, || {
        gpu.with_stream(&stream, |it| apply(&gpu, &mut blas, &a, it.lend_mut(&mut x)?)).unwrap();
    });
    drop((blas, a, gpu));
    (0..3).for_each(|_| graph.launch().unwrap());
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [3.0, 1.0]);
}

#[gpu_pipeline]
fn attempt(gpu: &Gpu, x: &mut Device<u32>, host: &mut Pinned<u32>, which: usize) -> Result<()> {
    let s = gpu.stream();
    match which {
        0 => s.fill(&mut x, 1),
        1 => s.copy(&x, &mut host),
        _ => s.call(set_eagerly(&mut x, 1)),
    }
    s.sync();
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn what_a_graph_cannot_hold_is_refused_and_the_capture_goes_on() {
    let _turn = take_turn();
    let (gpu, context) = open();
    let stream = context.new_stream().unwrap();
    let (mut x, mut host) = (stream.alloc_zeros::<u32>(1).unwrap(), gpu.pinned(1).unwrap());
    let graph = capture(&stream, || {
        let refused = gpu.with_stream(&stream, |lender| {
            let x = lender.lend_mut(&mut x)?;
            let reasons = ["make the host wait", "use host memory", "is not declared `capture`"];
            for (which, reason) in reasons.into_iter().enumerate() {
                assert_fails(attempt(&gpu, x, &mut host, which), ErrorKind::Argument, reason);
            }
            assert_fails(
                attempt(&Gpu::cpu(), x, &mut host, 0),
                ErrorKind::Argument,
                "second `Gpu`",
            );
            x.to_vec()
        });
        assert_fails(refused, ErrorKind::Argument, "download a buffer");
    });
    graph.launch().unwrap();
    assert_eq!(stream.clone_dtoh(&x).unwrap(), [1]);
}
