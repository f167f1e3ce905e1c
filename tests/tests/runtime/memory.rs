//! Pools stay flat, and give memory back.

use gpu_pipeline::__private::{BackendProbe, cpu_with_memory};
use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};

use crate::support::{add, assert_error, start_summing};

const MIB: usize = 1 << 20;

#[gpu_pipeline]
fn through_temporaries(gpu: &Gpu, x: &mut Device<u32>, trips: usize) -> Result<()> {
    let (up, work) = (gpu.stream(), gpu.stream());
    let n = x.len();
    for _ in 0..trips {
        let mut ones = gpu.zeros::<u32>(n);
        let mut next = gpu.alloc::<u32>(n);
        up.launch(add(&mut ones, 1), n);
        let ready = up.record();
        work.wait(ready);
        work.launch(crate::support::sum(&x, &ones, &mut next), n);
        work.copy(&next, &mut x);
    }
    Ok(())
}

#[test]
fn a_loop_that_allocates_on_every_trip_stays_flat() -> Result<()> {
    let gpu = Gpu::new()?;
    let mut x = gpu.zeros(64)?;
    through_temporaries(&gpu, &mut x, 1000)?;
    assert_eq!(x.to_vec()?, [1000; 64]);
    assert_eq!(gpu.stats().device_bytes, 5 * 256);
    Ok(())
}

#[test]
fn calls_with_no_host_wait_reuse_their_lane_and_their_memory() -> Result<()> {
    let (gpu, probe) = BackendProbe::attach(&Gpu::new()?);
    let mut x = gpu.upload(&[1; 64])?;
    let ones = gpu.upload(&[1; 64])?;
    for _ in 0..500 {
        x = start_summing(&gpu, &x, &ones)?;
    }
    assert_eq!(x.to_vec()?, [501; 64]);
    // One lane is for `upload` and `to_vec`.
    assert_eq!(probe.lanes(), 2);
    assert!(probe.allocations() <= 5);
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn repeated_calls_see_the_same_addresses_and_patch_nothing() -> Result<()> {
    let gpu = gpu_pipeline::__private::cuda::open_without("")?;
    let mut x = gpu.zeros(64)?;
    // A loop is cut in one way if the device is idle, and in another if it is busy.
    (0..6).try_for_each(|_| through_temporaries(&gpu, &mut x, 240).and(gpu.wait_idle()))?;
    (0..6).try_for_each(|_| through_temporaries(&gpu, &mut x, 240))?;
    let before = gpu.stats();
    (0..4).try_for_each(|_| through_temporaries(&gpu, &mut x, 240))?;
    let after = gpu.stats();
    assert_eq!(x.to_vec()?, [16 * 240; 64]);
    assert!(after.graph_replays > before.graph_replays, "{after:?}");
    assert_eq!(after.graph_builds, before.graph_builds);
    assert_eq!(after.graph_patches, before.graph_patches);
    Ok(())
}

#[test]
fn growing_sizes_do_not_pile_up() -> Result<()> {
    let gpu = Gpu::new()?;
    for mebibytes in 1..=64 {
        drop(gpu.zeros::<u8>(mebibytes * MIB)?);
    }
    assert!(gpu.stats().device_bytes <= 3 * 64 * MIB, "{:?}", gpu.stats());
    gpu.trim();
    assert_eq!(gpu.stats().device_bytes, 0);
    Ok(())
}

#[gpu_pipeline]
fn fill_and_drop(gpu: &Gpu, sizes: [usize; 4]) -> Result<()> {
    let s = gpu.stream();
    for i in 0..4 {
        let mut x = gpu.alloc::<u8>(sizes[i]);
        s.fill(&mut x, 1);
    }
    Ok(())
}

#[test]
fn busy_and_pooled_memory_is_given_back_under_pressure() -> Result<()> {
    let (gpu, probe) = BackendProbe::attach(&cpu_with_memory(10 * MIB));
    fill_and_drop(&gpu, [3 * MIB, 8 * MIB, 8 * MIB, 9 * MIB + 1])?;
    // The CPU's two kinds of memory are one, so this takes what the other pool holds.
    let held = gpu.pinned::<u8>(6 * MIB)?;
    assert_error(gpu.zeros::<u8>(6 * MIB), ErrorKind::OutOfMemory, &["6291456 more bytes"]);
    drop(held);
    assert_eq!(gpu.zeros::<u8>(10 * MIB)?.len(), 10 * MIB);
    assert_eq!(probe.busy_frees(), 0);
    Ok(())
}
