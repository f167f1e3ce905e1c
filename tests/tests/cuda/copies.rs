//! Fills and copies of every size and alignment, in each way that the back end does them.

use std::fmt::Debug;
use std::ops::Range;

use gpu_pipeline::prelude::*;
use gpu_pipeline::{Element, Pitched, Result};

use crate::kernels::{incremented, random, slow_increment};
use crate::on_every_path;

#[gpu_pipeline]
fn fill_all<T: Element>(
    gpu: &Gpu,
    device: &mut Device<T>,
    pinned: &mut Pinned<T>,
    plain: &mut [T],
    part: Range<usize>,
    value: T,
) -> Result<()> {
    let (s, start, end) = (gpu.stream(), part.start, part.end);
    s.fill(&mut device[start..end], value);
    s.fill(&mut pinned[start..end], value);
    s.fill(&mut plain[start..end], value);
    s.sync();
    Ok(())
}

fn check_fills<T: Element + PartialEq + Debug>(gpu: &Gpu, value: T) -> Result<()> {
    for part in [0..1, 1..2, 0..4096, 3..4099, 4..70_001] {
        let mut plain = vec![T::zeroed(); part.end + 5];
        let (mut device, mut pinned, mut expected) =
            (gpu.upload(&plain)?, gpu.pin(&plain)?, plain.clone());
        expected[part.clone()].fill(value);
        fill_all(gpu, &mut device, &mut pinned, &mut plain, part.clone(), value)?;
        assert!(
            [&device.to_vec()?[..], &pinned, &plain] == [&expected[..]; 3],
            "{value:?} in {part:?}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_fill_takes_any_element() {
    on_every_path(|gpu| {
        check_fills(gpu, 7u8)?;
        check_fills(gpu, 0x0102u16)?;
        check_fills(gpu, [1u8, 2, 3])?;
        check_fills(gpu, -1.5f32)?;
        check_fills(gpu, u32::MAX)?;
        check_fills(gpu, 0x0102_0304_0506_0708u64)?;
        check_fills(gpu, [1.0f32, 2.0, 3.0])?;
        check_fills(gpu, [1u64, 2])?;
        check_fills(gpu, [1u16, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])?;
        check_fills(gpu, [1u64, 2, 3, 4, 5, 6])
    });
}

/// Takes bytes through every pair of spaces.
#[gpu_pipeline]
fn tour(gpu: &Gpu, input: &[u8], output: &mut [u8], skew: usize) -> Result<()> {
    let (s, n) = (gpu.stream(), input.len());
    let end = skew + n;
    let mut d1 = gpu.zeros::<u8>(end);
    let mut d2 = gpu.alloc::<u8>(n);
    let mut p1 = gpu.pinned::<u8>(end);
    let mut p2 = gpu.pinned::<u8>(n);
    let mut v1 = vec![0u8; n];
    let mut v2 = vec![0u8; n];
    s.copy(&input, &mut d1[skew..end]);
    s.copy(&d1[skew..end], &mut d2);
    s.copy(&d2, &mut p1[skew..end]);
    s.copy(&p1[skew..end], &mut p2);
    s.copy(&p2, &mut v1);
    s.copy(&v1, &mut v2);
    s.fill(&mut p2, 0);
    s.copy(&v2, &mut p2);
    s.fill(&mut d2, 0);
    s.copy(&p2, &mut d2);
    s.copy(&d2, &mut output);
    s.sync();
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_copy_goes_in_any_direction() {
    on_every_path(|gpu| {
        let mut rng = fastrand::Rng::with_seed(1);
        for len in [1, 15, 4096, 65_537, 200_000, 1 << 20, (9 << 20) + 1] {
            for skew in [0, 1, 4] {
                let (mut input, mut output) = (vec![0; len], vec![0; len]);
                rng.fill(&mut input);
                tour(gpu, &input, &mut output, skew)?;
                assert!(input == output, "{len} bytes from {skew}");
            }
        }
        Ok(())
    });
}

#[gpu_pipeline]
fn through_the_host(gpu: &Gpu, values: &mut [u32], x: &mut Device<u32>) -> Result<()> {
    let (s, other, n) = (gpu.stream(), gpu.stream(), x.len());
    for _ in 0..2 {
        s.copy(&values, &mut x);
        s.launch(slow_increment(&mut x, 3), n);
        let ready = s.record();
        other.wait(ready);
        other.copy(&x, &mut values);
        let fetched = other.record();
        s.wait(fetched);
    }
    other.sync();
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn staged_copies_keep_their_place_in_the_order() {
    on_every_path(|gpu| {
        let start = random((10 << 20) + 7, 1);
        let round_trip = || {
            let mut values = start.clone();
            through_the_host(gpu, &mut values, &mut gpu.zeros(start.len())?)?;
            assert!(values == incremented(&incremented(&start)));
            Ok(())
        };
        // One of two threads finds the ring in use.
        std::thread::scope(|scope| {
            let other = scope.spawn(round_trip);
            round_trip().and(other.join().unwrap())
        })
    });
}

#[gpu_pipeline]
fn crop(gpu: &Gpu, image: &[u32], output: &mut Pinned<u32>, layout: Pitched) -> Result<()> {
    let s = gpu.stream();
    let mut x = gpu.zeros::<u32>(output.len());
    let mut y = gpu.zeros::<u32>(output.len());
    let same = Pitched { from_pitch: layout.to_pitch, ..layout };
    s.copy_2d(&image, &mut x, layout);
    #[graph]
    {
        s.copy_2d(&x, &mut y, same);
        s.copy_2d(&y, &mut output, same);
    }
    s.sync();
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_pitched_copy_leaves_the_gaps_alone() {
    on_every_path(|gpu| {
        for (width, height) in [(1, 2), (4, 9), (301, 200), (302, 201), (1500, 1000)] {
            let layout = Pitched { width, height, from_pitch: width + 8, to_pitch: width + 4 };
            let image = random(layout.from_pitch * height, 1);
            let mut output = gpu.pin(&vec![7; layout.to_pitch * height])?;
            crop(gpu, &image, &mut output, layout)?;
            for (from, to) in image.chunks(layout.from_pitch).zip(output.chunks(layout.to_pitch)) {
                assert!(to[..width] == from[..width] && to[width..] == [7; 4], "{layout:?}");
            }
        }
        Ok(())
    });
}
