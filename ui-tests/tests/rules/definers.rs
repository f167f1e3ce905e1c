//! A macro that defines another, which names a buffer.

mod common;
use common::*;

macro_rules! getter {
    ($name:ident, $list:ident) => {
        macro_rules! $name {
            () => {
                $list[0]
            };
        }
    };
}

#[gpu_pipeline]
fn peeking(gpu: &Gpu, x: &D, host: &mut Pinned<u32>) -> Result<u32> {
    let s = gpu.stream();
    getter!(peek, host);
    s.copy(&x, &mut host);
    //+ s.sync();
    let seen = peek!();
    s.sync(); //-
    Ok(seen)
}

fn main() {}
