//! Kernels that take places from one counter, to which a block's threads add together.

use gpu_pipeline::__private::cuda::open_without;
use gpu_pipeline::prelude::*;
use gpu_pipeline::{ErrorKind, Result};

/// Enough for a large grid, with a short last block.
const THREADS: usize = 1025 * 256 + 7;

/// A thread whose amount is zero takes no part.
#[gpu_kernel]
fn claim(amounts: &[i32], counter: &mut [i32], starts: &mut [i32]) {
    let i = thread::index();
    if i < amounts.len() && amounts[i] != 0 {
        starts[i] = atomic::add(&mut counter[1], amounts[i]);
    }
}

#[gpu_kernel]
fn append(values: &[u32], count: &mut [u32], list: &mut [u32]) {
    let i = thread::index();
    if i < values.len() && values[i] % 100 == 0 {
        list[atomic::add(&mut count[0], 1) as usize] = values[i];
    }
}

#[gpu_pipeline]
fn claim_all(gpu: &Gpu, amounts: &Device<i32>, first: i32) -> Result<[Device<i32>; 2]> {
    let s = gpu.stream();
    let (mut counter, mut starts) = (gpu.alloc::<i32>(2), gpu.zeros::<i32>(THREADS));
    s.fill(&mut counter, first);
    s.launch(claim(&amounts, &mut counter, &mut starts), THREADS);
    Ok([counter, starts])
}

#[gpu_pipeline]
fn hundreds(gpu: &Gpu, values: &Device<u32>, room: usize) -> Result<Device<u32>> {
    let (mut count, mut list) = (gpu.zeros::<u32>(1), gpu.zeros::<u32>(room));
    gpu.stream().launch(append(&values, &mut count, &mut list), THREADS);
    Ok(list)
}

/// Each thread's amount, and the counter's value before it, in no order.
fn claims(gpu: &Gpu, amounts: &[i32], first: i32) -> Result<(Vec<(i32, i32)>, i32)> {
    let [counter, starts] = claim_all(gpu, &gpu.upload(amounts)?, first)?;
    let claims = amounts.iter().copied().zip(starts.to_vec()?).filter(|(amount, _)| *amount != 0);
    let counter = counter.to_vec()?;
    assert_eq!(counter[0], first);
    Ok((claims.collect(), counter[1]))
}

/// The additions happen in some order: each starts at the first value or where another ended.
#[test]
#[ignore = "needs a GPU"]
fn additions_to_a_counter_follow_each_other() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let odd_amounts = [1, 1, 7, -3, 1 << 20, (1 << 20) + 1, i32::MAX, i32::MIN];
    let cases: [(u32, &[i32], i32); 4] =
        [(1, &[1], 0), (100, &[1], -1), (3, &[1, 2, 900], i32::MAX - 5), (2, &odd_amounts, 9)];
    for gpu in [open_without("")?, open_without("gather")?] {
        for (one_in, choices, first) in cases {
            let amount =
                |_| i32::from(rng.u32(..one_in) == 0) * choices[rng.usize(..choices.len())];
            let (claims, last) = claims(&gpu, &Vec::from_iter((0..THREADS).map(amount)), first)?;
            let mut starts = Vec::from_iter(claims.iter().map(|(_, start)| *start).chain([last]));
            let ends = claims.iter().map(|(amount, start)| start.wrapping_add(*amount));
            let mut ends = Vec::from_iter(ends.chain([first]));
            starts.sort_unstable();
            ends.sort_unstable();
            assert!(starts == ends, "one in {one_in} adds one of {choices:?}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn a_list_gets_each_value_once_or_is_too_short() -> Result<()> {
    let gpu = open_without("")?;
    let values = gpu.upload(&Vec::from_iter(0..THREADS as u32))?;
    let expected = Vec::from_iter((0..THREADS as u32).step_by(100));
    let mut list = hundreds(&gpu, &values, expected.len())?.to_vec()?;
    list.sort_unstable();
    assert_eq!(list, expected);

    let error = hundreds(&gpu, &values, expected.len() - 1)?.to_vec().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Kernel);
    Ok(())
}
