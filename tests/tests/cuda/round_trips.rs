//! Small copies from and to pinned memory that are joined with the launches between them.

use gpu_pipeline::__private::cuda::open_fusing_without;
use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;

/// It keeps the elements whose loop makes no trips.
#[gpu_kernel]
fn churn(x: &[u32], y: &mut [u32], step: usize) {
    let i = thread::index();
    if i < y.len() {
        for turn in 0..x[i] % 5 {
            y[i] = y[i].wrapping_mul(3).wrapping_add(turn + step as u32);
        }
    }
}

#[gpu_kernel]
fn add(x: &[u32], y: &mut [u32]) {
    let i = thread::index();
    if i < y.len() {
        y[i] = y[i].wrapping_add(x[i]);
    }
}

struct Buffers {
    input: Pinned<u32>,
    output: Pinned<u32>,
    x: Device<u32>,
    y: Device<u32>,
}

/// Checks every buffer against the CPU back end's, and gives how many launches a call fuses.
#[track_caller]
fn fused_launches(pipeline: fn(&Gpu, &mut Buffers) -> Result<()>) -> Result<u64> {
    let gpu = open_fusing_without("")?;
    // The longer is widened.
    for len in [300, 4099] {
        let run = |gpu: &Gpu| -> Result<_> {
            let values = |factor: u32| Vec::from_iter((0..len).map(|i| i * factor + 1));
            let (input, output) = (gpu.pin(&values(3))?, gpu.pin(&values(7))?);
            let (x, y) = (gpu.upload(&values(11))?, gpu.upload(&values(13))?);
            let mut it = Buffers { input, output, x, y };
            (0..4).try_for_each(|_| pipeline(gpu, &mut it))?;
            Ok([it.input.to_vec(), it.output.to_vec(), it.x.to_vec()?, it.y.to_vec()?])
        };
        assert!(run(&gpu)? == run(&Gpu::cpu())?, "{len} elements");
    }
    Ok(gpu.stats().fused_launches / 8)
}

#[test]
#[ignore = "needs a GPU"]
fn a_round_trip_is_one_launch() -> Result<()> {
    #[gpu_pipeline]
    fn on_two_streams(gpu: &Gpu, it: &mut Buffers) -> Result<()> {
        let (up, work) = (gpu.stream(), gpu.stream());
        up.copy(&it.input, &mut it.x);
        work.wait(up.record());
        work.launch(churn(&it.x, &mut it.y, 2), it.y.len());
        work.copy(&it.y, &mut it.output);
        work.sync();
        Ok(())
    }

    #[gpu_pipeline]
    fn crosswise(gpu: &Gpu, it: &mut Buffers) -> Result<()> {
        let (s, n) = (gpu.stream(), it.y.len());
        s.copy(&it.input, &mut it.x);
        s.copy(&it.output, &mut it.y);
        s.launch(add(&it.x, &mut it.y), n);
        s.launch(add(&it.y, &mut it.x), n);
        s.copy(&it.y, &mut it.input);
        s.copy(&it.x, &mut it.output);
        s.sync();
        Ok(())
    }

    #[gpu_pipeline]
    fn in_place(gpu: &Gpu, it: &mut Buffers) -> Result<()> {
        let (s, n) = (gpu.stream(), it.y.len());
        s.copy(&it.input, &mut it.y);
        s.launch(add(&it.x, &mut it.y), n);
        s.copy(&it.y, &mut it.input);
        s.copy(&it.x, &mut it.output);
        s.sync();
        Ok(())
    }

    assert_eq!([fused_launches(on_two_streams)?, fused_launches(in_place)?], [1, 1]);
    assert_eq!(fused_launches(crosswise)?, 2);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn copies_that_only_look_as_if_they_fit_give_the_plain_result() -> Result<()> {
    #[gpu_pipeline]
    fn shifted(gpu: &Gpu, it: &mut Buffers) -> Result<()> {
        let (s, n) = (gpu.stream(), it.y.len());
        s.copy(&it.input[1..n], &mut it.x[1..n]);
        s.launch(churn(&it.x[1..n], &mut it.y[1..n], 1), n - 1);
        s.copy(&it.y[1..n], &mut it.input[..n - 1]);
        s.sync();
        Ok(())
    }

    #[gpu_pipeline]
    fn in_part(gpu: &Gpu, it: &mut Buffers) -> Result<()> {
        let (s, n) = (gpu.stream(), it.y.len());
        s.copy(&it.input[..8], &mut it.x[..8]);
        s.launch(add(&it.x, &mut it.y), n);
        s.copy(&it.y[8..16], &mut it.input[..8]);
        s.sync();
        Ok(())
    }

    #[gpu_pipeline]
    fn filled_after_its_upload(gpu: &Gpu, it: &mut Buffers) -> Result<()> {
        let (s, n) = (gpu.stream(), it.y.len());
        s.copy(&it.input, &mut it.x);
        s.launch(gpu_pipeline_kernels::scale(&mut it.y, 3), n);
        s.fill(&mut it.x, 5);
        s.launch(add(&it.x, &mut it.y), n);
        s.sync();
        Ok(())
    }

    [shifted, in_part, filled_after_its_upload]
        .into_iter()
        .try_for_each(|it| fused_launches(it).map(drop))
}

#[test]
#[ignore = "needs a GPU"]
fn an_upload_that_the_host_waits_for_is_not_held_behind_a_kernel() -> Result<()> {
    #[gpu_pipeline]
    fn refill(gpu: &Gpu, it: &mut Buffers) -> Result<()> {
        let (up, work) = (gpu.stream(), gpu.stream());
        up.copy(&it.input, &mut it.x);
        work.wait(up.record());
        work.launch(churn(&it.x, &mut it.y, 2), it.y.len());
        up.sync();
        it.input[0] += 1;
        Ok(())
    }

    assert_eq!(fused_launches(refill)?, 0);
    Ok(())
}
