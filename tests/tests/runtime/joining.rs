//! Steps that are not yet submitted: others still order themselves after them, and a pipeline that
//! is called meanwhile adds its steps to them.

use std::sync::Barrier;

use gpu_pipeline::__private::{BackendProbe, Call, Fault};
use gpu_pipeline::{Device, ErrorKind, Gpu, Result, gpu_pipeline};

use crate::support::{add, start_adding};
use crate::unchecked::{INFO, copy, fill};

#[test]
fn a_call_follows_its_own_steps_on_a_buffer_that_host_code_has_had() -> Result<()> {
    let gpu = Gpu::new()?;
    let (mut x, mut y) = (gpu.upload(&[0; 4])?, gpu.upload(&[0; 4])?);
    // SAFETY: each step that conflicts with an earlier one comes after an `expose`.
    unsafe {
        let call = Call::enter(&[&gpu], &INFO)?;
        let (a, b) = (call.scope(0).stream(0)?, call.scope(0).stream(1)?);
        fill(&a, &mut x, 7)?;
        call.expose()?;
        copy(&b, &x, &mut y)?;
        call.expose()?;
        fill(&a, &mut x, 8)?;
        call.finish()?;
    }
    assert_eq!((x.to_vec()?, y.to_vec()?), (vec![8; 4], vec![7; 4]));
    Ok(())
}

#[test]
fn two_calls_that_read_each_others_unsubmitted_work_both_go_on() {
    let gpu = Gpu::new().unwrap();
    for _ in 0..50 {
        let ((to_left, left), (to_right, right)) =
            (std::sync::mpsc::channel(), std::sync::mpsc::channel());
        let (gpu, barrier) = (&gpu, &Barrier::new(2));
        std::thread::scope(|scope| {
            for (value, outbox, inbox) in [(1, to_right, left), (2, to_left, right)] {
                let exchange = move || -> Result<Vec<u32>> {
                    let (mut own, mut result) = (gpu.upload(&[0])?, gpu.upload(&[0])?);
                    // SAFETY: the steps are on one stream, and `own` is exposed before it leaves.
                    unsafe {
                        let call = Call::enter(&[gpu], &INFO)?;
                        let stream = call.scope(0).stream(0)?;
                        fill(&stream, &mut own, value)?;
                        call.expose()?;
                        outbox.send(own).unwrap();
                        let theirs = inbox.recv().unwrap();
                        barrier.wait();
                        copy(&stream, &theirs, &mut result)?;
                        call.finish()?;
                    }
                    result.to_vec()
                };
                scope.spawn(move || assert_eq!(exchange().unwrap(), [3 - value]));
            }
        });
    }
}

#[test]
fn plain_calls_join_their_callers_segment() -> Result<()> {
    let (gpu, probe) = BackendProbe::attach(&Gpu::new()?);
    let mut x = gpu.upload(&[0])?;
    let mut backend_calls = |callees| -> Result<u64> {
        let before = probe.calls();
        // SAFETY: it has no steps of its own.
        let call = unsafe { Call::enter(&[&gpu], &INFO)? };
        for _ in 0..callees {
            call.delegate()?;
            start_adding(&gpu, &mut x, 1)?;
        }
        call.finish().map(|()| probe.calls() - before)
    };
    backend_calls(1)?;
    assert_eq!(backend_calls(1)?, backend_calls(20)?);
    assert_eq!(x.to_vec()?, [22]);
    Ok(())
}

#[test]
fn wait_idle_covers_a_pipeline_that_has_joined_its_caller() -> Result<()> {
    let (gpu, probe) = BackendProbe::attach(&Gpu::cpu_with_seed(0));
    let mut x = gpu.upload(&[0])?;
    // SAFETY: it has no steps of its own.
    let call = unsafe { Call::enter(&[&gpu], &INFO)? };
    for launches in 1..4 {
        call.delegate()?;
        start_adding(&gpu, &mut x, 1)?;
        gpu.wait_idle()?;
        assert!(probe.is_quiet() && gpu.stats().launches == launches);
    }
    call.finish()
}

#[test]
fn an_event_becomes_ready_without_a_wait() -> Result<()> {
    let gpu = Gpu::new()?;
    let (x, mut host) = (gpu.upload(&[6])?, gpu.pinned::<u32>(1)?);
    // SAFETY: the host reads its memory only once the event is ready.
    unsafe {
        let call = Call::enter(&[&gpu], &INFO)?;
        let stream = call.scope(0).stream(0)?;
        copy(&stream, &x, &mut host)?;
        let copied = stream.record();
        while !copied.is_ready()? {
            std::thread::yield_now();
        }
        assert_eq!((host[0], gpu.stats().host_waits), (6, 0));
        call.finish()
    }
}

#[test]
fn buffers_that_callees_drop_do_not_pile_up() -> Result<()> {
    const LEN: usize = 1 << 10;
    let gpu = Gpu::new()?;
    // SAFETY: it has no steps of its own.
    let call = unsafe { Call::enter(&[&gpu], &INFO)? };
    let stream = call.scope(0).stream(0)?;
    for _ in 0..200 {
        stream.run("", &[], || start_adding(&gpu, &mut gpu.upload(&[0; LEN])?, 1))?;
        stream.sync()?;
    }
    assert!(gpu.stats().device_bytes <= 3 * size_of::<[u32; LEN]>(), "{:?}", gpu.stats());
    call.finish()
}

#[test]
fn a_reader_gets_no_result_from_steps_that_cannot_be_submitted() -> Result<()> {
    let (gpu, probe) = BackendProbe::attach(&Gpu::new()?);
    let mut x = gpu.upload(&[41])?;
    // SAFETY: it has no steps of its own.
    let call = unsafe { Call::enter(&[&gpu], &INFO)? };
    let stream = call.scope(0).stream(0)?;
    stream.run("", &[], || start_adding(&gpu, &mut x, 1))?;
    probe.arm(Fault::Once, 1);
    assert_eq!(x.to_vec().unwrap_err().kind(), ErrorKind::Device);
    assert_eq!(call.finish().unwrap_err().kind(), ErrorKind::Device);
    Ok(())
}

#[test]
fn a_callees_second_stream_follows_a_caller_that_had_only_one() -> Result<()> {
    #[gpu_pipeline]
    fn add_to_both(gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>) -> Result<()> {
        let (first, second) = (gpu.stream(), gpu.stream());
        second.launch(add(&mut y, 10), 1);
        first.launch(add(&mut x, 10), 1);
        Ok(())
    }

    #[gpu_pipeline]
    fn caller(gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>) -> Result<()> {
        let s = gpu.stream();
        s.fill(&mut y, 1);
        add_to_both(gpu, x, y)?;
        s.launch(add(&mut y, 100), 1);
        Ok(())
    }

    let gpu = Gpu::new()?;
    let (mut x, mut y) = (gpu.zeros(1)?, gpu.zeros(1)?);
    (0..3).try_for_each(|_| caller(&gpu, &mut x, &mut y))?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[30], [111]]);
    Ok(())
}
