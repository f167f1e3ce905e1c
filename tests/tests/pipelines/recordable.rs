//! `run` in a body that the device controls.

use std::cell::Cell;

use gpu_pipeline_kernels::{dot, sum};

use crate::common::*;

thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });

fn note_call() {
    CALLS.set(CALLS.get() + 1);
}

/// A loop of `trips` trips that runs one callee on `x` and `y`, and adds `y` to `total`. Gives
/// `total[0]`, the calls that were noted, and whether the host waited.
macro_rules! looped {
    ($gpu:expr, $callee:ident, $trips:expr) => {{
        #[gpu_pipeline]
        fn repeat(gpu: &Gpu, go: &mut Device<u32>, total: &mut Device<u32>) -> Result<()> {
            let s = gpu.stream();
            let (mut x, mut y) = (gpu.zeros::<u32>(5000), gpu.zeros::<u32>(1));
            while s.test(&go) {
                s.launch(bump(&mut x, 1), 5000);
                s.run($callee(gpu, &x, &mut y));
                s.launch(gather(&y, &mut total), 1);
                s.launch(count_down(&mut go), 1);
            }
            Ok(())
        }

        let (mut go, mut total) = ($gpu.upload(&[$trips])?, $gpu.zeros(1)?);
        let waits = $gpu.stats().host_waits;
        repeat(&$gpu, &mut go, &mut total)?;
        let has_waited = $gpu.stats().host_waits > waits;
        (total.to_vec()?[0], CALLS.take(), has_waited)
    }};
}

#[gpu_pipeline]
fn square(gpu: &Gpu, x: &Device<u32>, #[out] y: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.run(dot(gpu, &x, &x, &mut y));
    Ok(())
}

/// Its new buffer must hold zeros on every trip.
#[gpu_pipeline(recordable)]
fn first(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
    let (s, t) = (gpu.stream(), gpu.stream());
    let mut part = gpu.zeros::<u32>(1);
    t.launch(gather(&x, &mut part), 1);
    s.wait(t.record());
    s.copy(&part, &mut y);
    Ok(())
}

#[test]
fn a_callee_with_no_effect_stays_on_the_device() -> Result<()> {
    for gpu in gpus().take(4) {
        assert_eq!(looped!(gpu, sum, 3), (5000 * 6, 0, false));
        assert_eq!(looped!(gpu, sum, 0), (0, 0, false));
        assert_eq!(looped!(gpu, square, 3), (5000 * 14, 0, false));
        assert_eq!(looped!(gpu, first, 3), (6, 0, false));
    }
    Ok(())
}

#[test]
fn a_body_with_run_may_compute_with_any_type() -> Result<()> {
    #[derive(Clone, Copy)]
    struct Noted(u32);

    impl std::ops::Mul<u32> for Noted {
        type Output = u32;

        fn mul(self, factor: u32) -> u32 {
            note_call();
            self.0 * factor
        }
    }

    macro_rules! scaled {
        ($gpu:expr, $type:ident, $value:expr) => {{
            #[gpu_pipeline]
            fn repeat(gpu: &Gpu, go: &mut Device<u32>, by: $type) -> Result<Device<u32>> {
                let s = gpu.stream();
                let (mut x, mut y) = (gpu.zeros::<u32>(4), gpu.zeros::<u32>(1));
                let threads = x.len();
                while s.test(&go) {
                    s.launch(bump(&mut x, by * 2), threads);
                    s.run(sum(gpu, &x, &mut y));
                    s.launch(count_down(&mut go), 1);
                }
                Ok(y)
            }

            let mut go = $gpu.upload(&[3])?;
            let waits = $gpu.stats().host_waits;
            let total = repeat(&$gpu, &mut go, $value)?;
            let has_waited = $gpu.stats().host_waits > waits;
            (total.to_vec()?[0], CALLS.take(), has_waited)
        }};
    }

    for gpu in gpus().take(4) {
        assert_eq!(scaled!(gpu, Noted, Noted(5)), (120, 3, true));
        assert_eq!(scaled!(gpu, u32, 5), (120, 0, false));
    }
    Ok(())
}

#[gpu_pipeline]
fn noisy(gpu: &Gpu, x: &Device<u32>, #[out] y: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.run(sum(gpu, &x, &mut y));
    note_call();
    Ok(())
}

#[gpu_pipeline]
fn nested(gpu: &Gpu, x: &Device<u32>, #[out] y: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    s.run(noisy(gpu, &x, &mut y));
    Ok(())
}

/// A function with the name of a module.
mod wrapped {
    use super::*;

    pub fn wrapped(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
        note_call();
        sum(gpu, x, y)
    }
}

#[test]
fn a_callee_with_an_effect_runs_once_for_each_trip() -> Result<()> {
    use wrapped::wrapped;

    for (gpu, (trips, total)) in gpus().take(4).zip([(3, 30_000), (0, 0)].into_iter().cycle()) {
        assert_eq!(looped!(gpu, noisy, trips), (total, trips, true));
        assert_eq!(looped!(gpu, nested, trips), (total, trips, true));
        assert_eq!(looped!(gpu, wrapped, trips), (total, trips, true));

        // It leaves the library's type of that name in scope.
        fn sum(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
            wrapped(gpu, x, y)
        }
        assert_eq!(looped!(gpu, sum, trips), (total, trips, true));
    }
    Ok(())
}

#[test]
fn a_callee_fails_only_if_its_body_is_taken() -> Result<()> {
    type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;

    fn refuse(_: &Gpu, _: &Device<u32>) -> Outcome {
        Err("refused".into())
    }

    #[gpu_pipeline]
    fn maybe(gpu: &Gpu, first: &Device<u32>, second: &Device<u32>) -> Outcome {
        let s = gpu.stream();
        let mut too_long = gpu.zeros::<u32>(2);
        #[graph]
        {
            if s.test(&first) {
                s.run(sum(gpu, &first, &mut too_long));
            }
        }
        if s.test(&second) {
            s.run(refuse(gpu, &second));
        }
        Ok(())
    }

    let gpu = Gpu::new()?;
    let (no, yes) = (gpu.upload(&[0])?, gpu.upload(&[1])?);
    assert!(maybe(&gpu, &no, &no).is_ok());
    assert!(maybe(&gpu, &yes, &no).unwrap_err().to_string().contains("of length 1, not 2"));
    assert_eq!(maybe(&gpu, &no, &yes).unwrap_err().to_string(), "refused");
    Ok(())
}

#[gpu_pipeline(recordable)]
fn descend(gpu: &Gpu, go: &mut Device<u32>, calls: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    if s.test(&go) {
        s.launch(count_down(&mut go), 1);
        s.launch(bump(&mut calls, 1), 1);
        s.run(descend(gpu, &mut go, &mut calls));
    }
    Ok(())
}

#[test]
fn a_flag_may_end_a_recursion() -> Result<()> {
    for (gpu, depth) in gpus().zip([0, 3, 12]) {
        let (mut go, mut calls) = (gpu.upload(&[depth])?, gpu.zeros(1)?);
        descend(&gpu, &mut go, &mut calls)?;
        assert_eq!(calls.to_vec()?, [depth]);
    }
    Ok(())
}

#[test]
fn a_function_may_shadow_a_pipeline_of_an_outer_block() -> Result<()> {
    #[gpu_pipeline(recordable)]
    fn add_up(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
        gpu.stream().run(sum(gpu, &x, &mut y));
        Ok(())
    }

    let gpu = Gpu::new()?;
    assert_eq!(looped!(gpu, add_up, 3).0, 30_000);
    {
        fn add_up(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
            wrapped::wrapped(gpu, x, y)
        }
        assert_eq!(looped!(gpu, add_up, 3), (30_000, 3, true));
    }
    Ok(())
}

/// Sets `y` to one, by way of buffers that are not wholly overwritten.
#[gpu_pipeline(recordable)]
fn partly(gpu: &Gpu, x: &Device<u32>, y: &mut Device<u32>) -> Result<()> {
    let s = gpu.stream();
    let (mut half, mut whole) = (gpu.zeros::<u32>(2), gpu.alloc::<u32>(1));
    s.copy(&x[..1], &mut half[..1]);
    s.launch(bump(&mut half[1..], 1), 1);
    s.copy(&half[1..], &mut whole);
    let (never, mut skipped) = (gpu.zeros::<u32>(1), gpu.zeros::<u32>(1));
    if s.test(&never) {
        s.fill(&mut skipped, 1000);
    }
    s.launch(gather(&whole, &mut skipped), 1);
    s.copy(&skipped, &mut y);
    Ok(())
}

#[test]
fn no_trip_sees_the_new_buffers_of_the_one_before() -> Result<()> {
    for gpu in gpus().take(4) {
        assert_eq!(looped!(gpu, partly, 3), (3, 0, false));
    }
    Ok(())
}

#[test]
fn a_first_trip_may_replace_a_buffer_that_the_loop_swaps() -> Result<()> {
    #[gpu_pipeline]
    fn step(gpu: &Gpu, now: &Device<u32>, next: &mut Device<u32>) -> Result<()> {
        let mut new = gpu.alloc::<u32>(1);
        gpu.stream().launch(plus(&now, &mut new, 1), 1);
        *next = new;
        Ok(())
    }

    #[gpu_pipeline]
    fn solve(gpu: &Gpu, left: &mut Device<u32>) -> Result<Device<u32>> {
        let s = gpu.stream();
        let (mut now, mut next) = (gpu.zeros::<u32>(1), gpu.zeros::<u32>(1));
        loop {
            s.run(step(gpu, &now, &mut next));
            std::mem::swap(&mut now, &mut next);
            s.launch(count_down(&mut left), 1);
            if !s.test(&left) {
                break;
            }
        }
        Ok(now)
    }

    for (gpu, trips) in gpus().zip(1..4) {
        assert_eq!(solve(&gpu, &mut gpu.upload(&[trips])?)?.to_vec()?, [trips]);
    }
    Ok(())
}
