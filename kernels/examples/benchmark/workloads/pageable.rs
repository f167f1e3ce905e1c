//! Half a gibibyte uploaded from an ordinary `Vec`.

use std::rc::Rc;

use cudarc::driver::CudaEvent;
use gpu_pipeline::prelude::*;

use crate::Result;
use crate::measure::{Bench, OURS, Variant, Workload, check, time};
use crate::rival::{Memory, Stream};

const LEN: usize = 1 << 27;
const THREADS: usize = 8;
const PIECE: usize = 1 << 20;

pub const WORKLOADS: &[Workload] = &[Workload {
    name: "pageable",
    unit: "upload",
    units: 1,
    rounds: 5,
    targets: &[("streams", 4.0)],
    variants: |bench| {
        let data = Rc::new(Vec::from_iter(1..=LEN as u32));
        Ok(vec![
            ours(bench, Rc::clone(&data))?,
            streams(bench, Rc::clone(&data))?,
            best(bench, data)?,
        ])
    },
}];

#[gpu_pipeline]
fn upload(gpu: &Gpu, data: &[u32], to: &mut Device<u32>) -> gpu_pipeline::Result<()> {
    let s = gpu.stream();
    s.copy(&data, &mut to);
    s.sync();
    Ok(())
}

#[gpu_pipeline]
fn take(gpu: &Gpu, from: &mut Device<u32>, to: &mut Pinned<u32>) -> gpu_pipeline::Result<()> {
    let s = gpu.stream();
    s.copy(&from, &mut to);
    s.fill(&mut from, 0);
    s.sync();
    Ok(())
}

fn ours(bench: &Bench, data: Rc<Vec<u32>>) -> Result<Variant> {
    let gpu = bench.gpu.clone();
    let (mut device, mut found) = (gpu.zeros(LEN)?, gpu.pinned(LEN)?);
    Ok(Variant::new(OURS, move || {
        let elapsed = time(|| Ok(upload(&gpu, &data, &mut device)?))?;
        take(&gpu, &mut device, &mut found)?;
        check(&found, &data).map(|()| elapsed)
    }))
}

fn by_hand(
    Bench { rival, .. }: &Bench,
    name: &'static str,
    data: Rc<Vec<u32>>,
    mut work: impl FnMut(&[u32], &Memory<u32>) -> Result<()> + 'static,
) -> Result<Variant> {
    let (stream, device, mut found) = (rival.stream()?, rival.device(LEN)?, rival.pinned(&data)?);
    Ok(Variant::new(name, move || {
        let elapsed = time(|| work(&data, &device))?;
        stream.copy(device.address, found.address(), device.bytes())?;
        stream.zero(&device).and_then(|()| stream.sync())?;
        check(found.data(), &data).map(|()| elapsed)
    }))
}

fn streams(bench: &Bench, data: Rc<Vec<u32>>) -> Result<Variant> {
    let stream = bench.rival.stream()?;
    by_hand(bench, "streams", data, move |data, device| {
        stream.copy(data.as_ptr().expose_provenance() as u64, device.address, device.bytes())?;
        stream.sync()
    })
}

/// Each thread sends its share through two pinned slots of its own.
fn best(bench: &Bench, data: Rc<Vec<u32>>) -> Result<Variant> {
    let rival = &bench.rival;
    let lane = |_| Ok((rival.stream()?, [rival.event()?, rival.event()?]));
    let lanes = (0..THREADS).map(lane).collect::<Result<Vec<_>>>()?;
    let mut ring = rival.pinned(&data[..2 * THREADS * PIECE])?;
    by_hand(bench, "best", data, move |data, device| {
        let shares =
            data.chunks(LEN / THREADS).zip((device.address..).step_by(device.bytes() / THREADS));
        std::thread::scope(|scope| {
            let jobs = shares.zip(&lanes).zip(ring.data().chunks_mut(2 * PIECE));
            let threads = Vec::from_iter(jobs.map(|(((share, to), (stream, events)), slots)| {
                scope.spawn(move || send(share, to, stream, events, slots))
            }));
            threads.into_iter().try_for_each(|thread| thread.join().expect("no panic"))
        })
    })
}

fn send(
    share: &[u32],
    to: u64,
    stream: &Stream,
    events: &[CudaEvent; 2],
    slots: &mut [u32],
) -> Result<()> {
    stream.0.context().bind_to_thread()?;
    for (k, piece) in share.chunks(PIECE).enumerate() {
        let (slot, bytes) = (&mut slots[k % 2 * PIECE..][..PIECE], size_of_val(piece));
        events[k % 2].synchronize()?;
        slot.copy_from_slice(piece);
        stream.copy(slot.as_ptr().expose_provenance() as u64, to + (k * bytes) as u64, bytes)?;
        stream.record(&events[k % 2])?;
    }
    stream.sync()
}
