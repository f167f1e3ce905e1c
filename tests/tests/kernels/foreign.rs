//! Kernels in CUDA C++, PTX and CUBINs.

use gpu_pipeline::Result;
use gpu_pipeline::prelude::*;

use crate::launching::{map, map_on, message};

#[gpu_kernel(
    source = include_str!("foreign.cu"),
    name = "demo::shift<float>",
    headers = [("step.h", "#define STEP 1")],
    defines = ["SCALE=2"],
    options = ["--std=c++17"],
)]
unsafe fn shift(x: &[f32], #[out] y: &mut [f32], extra: [f32; 3], n: u32) {
    let i = thread::index();
    if i < n as usize && i < x.len() {
        y[i] = x[i] + 2.0 + extra[2];
    }
}

#[gpu_pipeline]
fn shift_often(gpu: &Gpu, x: &mut Device<f32>, extra: f32) -> Result<()> {
    let (s, n) = (gpu.stream(), x.len());
    let mut y = gpu.alloc::<f32>(n);
    #[graph]
    for _ in 0..5 {
        s.launch(shift(&x, &mut y, [0.0, 0.0, extra], n as u32), n);
        s.launch(halve(&y, &mut x), n);
    }
    Ok(())
}

#[gpu_kernel]
fn halve(x: &[f32], #[out] y: &mut [f32]) {
    if let Some(half) = y.get_mut(thread::index()) {
        *half = x[thread::index()] / 2.0;
    }
}

#[test]
fn source_and_its_twin_agree_in_graphs_too() {
    let gpu = Gpu::new().unwrap();
    for extra in [0.0, 30.0, 62.0] {
        let mut x = gpu.upload(&[0.0; 1000]).unwrap();
        shift_often(&gpu, &mut x, extra).unwrap();
        assert_eq!(x.to_vec().unwrap(), [(2.0 + extra) * 31.0 / 32.0; 1000]);
    }
}

#[gpu_kernel(ptx = include_str!("foreign.ptx"))]
unsafe fn successor(x: &[u32], #[out] y: &mut [u32]);

#[gpu_kernel(ptx = include_str!("foreign.ptx"), name = "successor", skip_on_cpu)]
unsafe fn skipped(x: &[u32], #[out] y: &mut [u32]);

#[test]
fn without_a_twin_the_cpu_refuses_or_skips() {
    message(
        map_on(&Gpu::cpu(), successor, &[4], 1, 1),
        &["foreign kernel `successor`", "skip_on_cpu"],
    );
    assert_eq!(map_on(&Gpu::cpu(), skipped, &[4], 1, 1).unwrap(), [0]);
}

#[gpu_pipeline]
fn counted(gpu: &Gpu, count: &Device<u32>) -> Result<()> {
    let s = gpu.stream();
    let mut y = gpu.alloc::<u32>(1);
    s.launch(skipped(&count, &mut y), Grid::counted_by(&count));
    Ok(())
}

#[test]
fn a_foreign_kernel_takes_no_counted_grid() {
    let gpu = Gpu::new().unwrap();
    message(counted(&gpu, &gpu.upload(&[1]).unwrap()), &["cannot take `Grid::counted_by`"]);
}

#[test]
#[ignore = "needs a GPU"]
fn ptx_runs_and_its_parameters_are_checked() {
    #[gpu_kernel(ptx = include_str!("foreign.ptx"), name = "successor")]
    unsafe fn too_many(x: &[u32], #[out] y: &mut [u32], n: u32);
    #[gpu_kernel(ptx = include_str!("foreign.ptx"))]
    unsafe fn misnamed(x: &[u32], #[out] y: &mut [u32]);
    // The driver tells an image's format from its content.
    #[gpu_kernel(cubin = include_bytes!("foreign.ptx"), name = "successor")]
    unsafe fn as_bytes(x: &[u32], #[out] y: &mut [u32]);
    #[gpu_kernel(cubin = b"not a CUBIN")]
    unsafe fn damaged(x: &[u32], #[out] y: &mut [u32]);

    message(map(|x, y| too_many(x, y, 1), &[4], 1, 1), &["`too_many`", "takes 2 parameters"]);
    message(map(misnamed, &[4], 1, 1), &["the entry `misnamed`"]);
    message(map(damaged, &[4], 1, 1), &["cannot load kernel `damaged`"]);
    assert_eq!(map(successor, &[4], 1, 1).unwrap(), [5]);
    assert_eq!(map(as_bytes, &[4], 1, 1).unwrap(), [5]);
}

/// Launches C++ with these parameters, declared in Rust as `(&[f32], &mut [i32], u32)`.
macro_rules! declared_as {
    ($parameters:literal) => {{
        #[gpu_kernel(source = concat!("\u{feff}__global__ void probe(", $parameters, ") {}\r\n"))]
        unsafe fn probe(x: &[f32], #[out] y: &mut [i32], n: u32);
        map(|x, y| probe(x, y, 1), &[0.0], 1, 1)
    }};
}

#[test]
#[ignore = "needs a GPU"]
fn source_must_match_its_declaration() {
    declared_as!("const float* __restrict__, volatile int*, const unsigned").unwrap();
    declared_as!("const void*, void*, unsigned").unwrap();
    message(
        declared_as!("float*, int*, unsigned"),
        &["`x` must be a pointer to const: a float of 4"],
    );
    message(declared_as!("const double*, int*, unsigned"), &["parameter `x`"]);
    message(
        declared_as!("const float*, float*, unsigned"),
        &["`y` must be a pointer to non-const"],
    );
    message(declared_as!("const float*, int*, int"), &["`n` must be an unsigned integer of 4"]);
    message(declared_as!("const float*, int*"), &["the Rust declaration has 3 parameters"]);
    message(declared_as!("oops"), &["probe", "oops"]);
}
