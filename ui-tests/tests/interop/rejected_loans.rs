use gpu_pipeline::Result;
use gpu_pipeline::cudarc::driver::{CudaSlice, CudaStream};
use gpu_pipeline::prelude::*;

fn slice_freed_during_its_loan(gpu: &Gpu, stream: &CudaStream, x: CudaSlice<f32>) -> Result<()> {
    gpu.with_stream(stream, |lender| {
        let local = x;
        lender.lend(&local).map(drop)
    })
}

fn lent_twice(gpu: &Gpu, stream: &CudaStream, x: &mut CudaSlice<f32>) -> Result<()> {
    gpu.with_stream(stream, |lender| {
        lender.lend(x)?;
        lender.lend_mut(x).map(drop)
    })
}

fn main() {}
