//! Buffers outside pipelines.

use gpu_pipeline::prelude::*;
use gpu_pipeline::{Error, Frozen, Pending, Result, Timestamp};

use crate::support::add;

#[test]
fn public_types_cross_threads() {
    fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Gpu, Error, Device<f32>, Pinned<f32>, Frozen<f32>, Timestamp)>();
    shareable::<Pending<Pinned<f32>>>();
}

#[test]
fn buffers_hold_what_they_were_given() -> Result<()> {
    let gpu = Gpu::new()?;
    for len in [0, 1, 255, 257, 70_001] {
        let data: Vec<u16> = (0..len).map(|i| i as u16).collect();
        assert_eq!(gpu.upload(&data)?.to_vec()?, data);
        assert_eq!(gpu.pin(&data)?[..], data);
        // These reuse the memory of the two above.
        assert_eq!(gpu.zeros::<u16>(len)?.to_vec()?, vec![0; len]);
        assert_eq!(gpu.pinned::<u16>(len)?.into_vec(), vec![0; len]);
    }
    assert_eq!(gpu.upload(&[(); 5])?.to_vec()?.len(), 5);
    assert_eq!(gpu.pinned::<()>(usize::MAX)?.len(), usize::MAX);
    Ok(())
}

#[test]
fn buffers_outlive_their_gpu() -> Result<()> {
    let gpu = Gpu::new()?;
    let (mut device, pinned) = (gpu.upload(&[1, 2])?, gpu.pin(&[3, 4])?);
    crate::support::start_adding(&gpu, &mut device, 1)?;
    drop(gpu);
    assert_eq!((device.to_vec()?, &pinned[..]), (vec![2, 3], &[3, 4][..]));
    Ok(())
}

#[gpu_pipeline]
fn add_in_place(gpu: &Gpu, x: &mut Pinned<u32>) -> Result<()> {
    let s = gpu.stream();
    s.launch(add(&mut x, 1), x.len());
    s.sync();
    Ok(())
}

#[test]
fn registered_memory_is_used_and_given_back_where_it_is() -> Result<()> {
    let gpu = Gpu::new()?;
    let data = vec![5; 100_000];
    let address = data.as_ptr();
    let mut pinned = gpu.register(data)?;
    add_in_place(&gpu, &mut pinned)?;
    let data = pinned.into_vec();
    assert_eq!((data.as_ptr(), data), (address, vec![6; 100_000]));

    let mut neighbours = [gpu.register(vec![1].into_boxed_slice())?, gpu.register(vec![2])?];
    neighbours.iter_mut().try_for_each(|pinned| add_in_place(&gpu, pinned))?;
    assert_eq!(neighbours.map(Pinned::into_vec), [[2], [3]]);
    assert!(gpu.register(Vec::<u32>::new())?.into_vec().is_empty());
    Ok(())
}
