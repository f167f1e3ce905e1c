//! Kernels whose results change if any launch is lost, repeated or out of order, each with its
//! twin on the host.

use gpu_pipeline::prelude::*;

/// Several blocks, and a part of one.
pub const LEN: usize = 1500;

/// Each thread reads what a distant block of the last launch wrote.
#[gpu_kernel]
pub fn mix(from: &[u32], #[out] to: &mut [u32], salt: u32) {
    let (i, n) = (thread::index(), to.len());
    if i < n {
        to[i] = from[n - 1 - i].wrapping_mul(31).wrapping_add(from[i] >> 3) ^ salt;
    }
}

pub fn mixed(from: &[u32], salt: u32) -> Vec<u32> {
    let pairs = from.iter().rev().zip(from);
    pairs.map(|(far, near)| far.wrapping_mul(31).wrapping_add(near >> 3) ^ salt).collect()
}

#[gpu_kernel]
pub fn absorb(from: &[u32], into: &mut [u32]) {
    let (i, n) = (thread::index(), into.len());
    if i < n {
        into[i] = into[i].wrapping_mul(7).wrapping_add(from[n - 1 - i]);
    }
}

pub fn absorbed(from: &[u32], into: &[u32]) -> Vec<u32> {
    into.iter().zip(from.iter().rev()).map(|(a, b)| a.wrapping_mul(7).wrapping_add(*b)).collect()
}

/// Adds one to every value, but only after a long time, so that a missing order shows.
#[gpu_kernel]
pub fn slow_increment(values: &mut [u32], turns: u32) {
    let i = thread::index();
    if i < values.len() {
        let mut noise = values[i] | 1;
        for _ in 0..turns {
            noise = noise.wrapping_mul(noise).wrapping_add(2);
        }
        // The noise stays odd, which the compiler cannot tell.
        values[i] = values[i].wrapping_add(if noise == 0 { 0 } else { 1 });
    }
}

pub fn incremented(values: &[u32]) -> Vec<u32> {
    values.iter().map(|value| value.wrapping_add(1)).collect()
}

#[gpu_kernel]
pub fn count_down(left: &mut [u32]) {
    if thread::index() == 0 {
        left[0] -= 1;
    }
}

pub fn random(len: usize, seed: u64) -> Vec<u32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.u32(..)).collect()
}
