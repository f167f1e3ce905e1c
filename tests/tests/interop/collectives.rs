//! NCCL and its twins, with one rank.

use std::time::Duration;

use gpu_pipeline::nccl::{self, Communicator, Id, Reduce};

use crate::common::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn alone(gpu: &Gpu) -> Communicator {
    let id = Id::from_bytes(Id::new(gpu).unwrap().to_bytes());
    Communicator::new(gpu, id, 0, 1, PATIENCE).unwrap()
}

/// Adds two, reduces, takes rank 0's, gathers, and passes that to the next rank.
#[gpu_pipeline]
pub fn everything(gpu: &Gpu, group: &mut Communicator, x: &Device<u32>) -> Result<Device<u32>> {
    let (rank, ranks, n) = (group.rank(), group.ranks(), x.len());
    let s = gpu.stream();
    let (mut y, mut z) = (gpu.alloc::<u32>(n), gpu.alloc::<u32>(n));
    let (mut whole, mut passed) = (gpu.alloc::<u32>(n * ranks), gpu.alloc::<u32>(n * ranks));
    s.launch(plus(&x, &mut y, 1), n);
    s.launch(plus(&y, &mut z, 1), n);
    s.call(nccl::all_reduce(&mut group, &mut z, Reduce::Sum));
    s.call(nccl::broadcast(&mut group, &mut y, 0));
    s.launch(gather(&y, &mut z), n);
    s.launch(gather(&x, &mut z), n);
    s.call(nccl::all_gather(&mut group, &z, &mut whole));
    let (next, last) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
    s.call(nccl::exchange(&mut group, &whole, next, &mut passed, last));
    Ok(passed)
}

#[test]
fn one_rank_runs_every_collective_between_graphs() {
    let _turn = take_turn();
    let gpu = Gpu::new().unwrap();
    let mut group = alone(&gpu);
    for k in 0..5 {
        let passed = everything(&gpu, &mut group, &gpu.upload(&[k, 10]).unwrap()).unwrap();
        assert_eq!(passed.to_vec().unwrap(), [3 * k + 3, 33]);
    }
    assert!(everything(&gpu, &mut group, &gpu.zeros(0).unwrap()).unwrap().is_empty());
}

#[gpu_pipeline]
fn mistake(gpu: &Gpu, group: &mut Communicator, which: usize) -> Result<()> {
    let s = gpu.stream();
    let (x, mut y) = (gpu.zeros::<u32>(2), gpu.zeros::<u32>(3));
    match which {
        0 => s.call(nccl::all_gather(&mut group, &x, &mut y)),
        1 => s.call(nccl::broadcast(&mut group, &mut y, 1)),
        2 => s.call(nccl::send(&mut group, &x, 0)),
        3 => s.call(nccl::receive(&mut group, &mut y, 7)),
        _ => s.call(nccl::exchange(&mut group, &x, 0, &mut y, 0)),
    }
    Ok(())
}

#[test]
fn bad_ranks_and_lengths_are_refused_and_spoil_nothing() {
    let _turn = take_turn();
    let gpu = Gpu::new().unwrap();
    let mut group = alone(&gpu);
    let messages = [
        "`whole` has 3 elements, but needs 2 for each of 1 ranks",
        "there is no rank 1",
        "rank 0 would wait for itself",
        "there is no rank 7",
        "sends itself 2 elements, but receives 3",
    ];
    for (which, words) in messages.into_iter().enumerate() {
        assert_fails(mistake(&gpu, &mut group, which), ErrorKind::Argument, words);
    }
    let passed = everything(&gpu, &mut group, &gpu.zeros(1).unwrap()).unwrap();
    assert_eq!(passed.to_vec().unwrap(), [3]);

    let cpu = Gpu::cpu();
    let join = |rank, ranks| Communicator::new(&cpu, Id::new(&cpu)?, rank, ranks, PATIENCE);
    assert_fails(join(0, 0), ErrorKind::Argument, "there is no rank 0");
    assert_fails(join(0, usize::MAX), ErrorKind::Argument, "at most");
    assert_fails(join(0, 2), ErrorKind::Setup, "2 ranks need GPUs");
}
