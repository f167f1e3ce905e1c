//! The loop waits on a stream that has nothing in it.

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
    let (work, idle) = (gpu.stream(), gpu.stream());
    let (mut image, mut pixels) = (gpu.zeros::<u8>(n), gpu.pinned::<u8>(n));
    for frame in 0..32 {
        work.launch(draw(&mut image, frame), n);
        work.copy(&image, &mut pixels);
        idle.sync();
        save(&pixels);
    }
    Ok(())
}

fn main() {}
