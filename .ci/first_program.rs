//! Doubles 1,024 ones, and prints the first result.

#![forbid(unsafe_code)]

use gpu_pipeline::prelude::*;

#[gpu_kernel]
fn scale(x: &[f32], #[out] y: &mut [f32], a: f32) {
    let i = thread::index();
    if i < y.len() {
        y[i] = a * x[i];
    }
}

#[gpu_pipeline]
fn double(gpu: &Gpu, input: &Pinned<f32>, output: &mut Pinned<f32>) -> gpu_pipeline::Result<f32> {
    let n = input.len();
    let up = gpu.stream();
    let work = gpu.stream();
    let mut x = gpu.alloc::<f32>(n);
    let mut y = gpu.alloc::<f32>(n);

    up.copy(&input, &mut x);
    let ready = up.record();
    work.wait(ready);
    work.launch(scale(&x, &mut y, 2.0), n);
    work.copy(&y, &mut output);
    work.sync();
    Ok(output[0])
}

fn main() -> gpu_pipeline::Result<()> {
    let gpu = Gpu::new()?;
    let (input, mut output) = (gpu.pin(&[1.0; 1024])?, gpu.pin(&[0.0; 1024])?);
    println!("{}", double(&gpu, &input, &mut output)?);
    Ok(())
}
