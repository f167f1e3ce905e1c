//! The loop can reach its wait before the other thread has put anything in the stream.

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
    let s = gpu.stream();
    let (mut image, mut pixels) = (gpu.zeros::<u8>(n), gpu.pinned::<u8>(n));
    for frame in 0..32 {
        std::thread::spawn(|| {
            s.launch(draw(&mut image, frame), n);
            s.copy(&image, &mut pixels);
        });
        s.sync();
        save(&pixels);
    }
    Ok(())
}

fn main() {}
