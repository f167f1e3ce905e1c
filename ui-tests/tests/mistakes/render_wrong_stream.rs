//! The loop waits for the drawing, but saves what another stream is still downloading.

use gpu_pipeline::prelude::*;

#[gpu_kernel]
fn draw(#[out] image: &mut [u8], frame: u8) {
    let i = thread::index();
    if i < image.len() {
        image[i] = frame;
    }
}

#[gpu_pipeline]
fn render(gpu: &Gpu, n: usize, save: fn(&[u8])) -> gpu_pipeline::Result<()> {
    let (work, down) = (gpu.stream(), gpu.stream());
    let (mut image, mut pixels) = (gpu.zeros::<u8>(n), gpu.pinned::<u8>(n));
    for frame in 0..32 {
        work.wait(down.record());
        work.launch(draw(&mut image, frame), n);
        down.wait(work.record());
        down.copy(&image, &mut pixels);
        work.sync();
        save(&pixels);
    }
    Ok(())
}

fn main() {}
