//! The test scene, and a plain host version of the kernels to check them against.

use std::path::{Path, PathBuf};

use image::{GrayImage, Luma};

use crate::{Result, files, photo};

const FRAMES: u32 = 12;

/// A 5 × 5 Gaussian blur and then Sobel's gradient, straight from their definitions.
pub fn edges(photo: &GrayImage) -> GrayImage {
    let (width, height) = photo.dimensions();
    let blurred = GrayImage::from_fn(width, height, |x, y| {
        let sum = convolve(photo, (x, y), [1, 4, 6, 4, 1], [1, 4, 6, 4, 1]);
        Luma([((sum + 128) / 256) as u8])
    });
    GrayImage::from_fn(width, height, |x, y| {
        let across = convolve(&blurred, (x, y), [-1, 0, 1], [1, 2, 1]);
        let down = convolve(&blurred, (x, y), [1, 2, 1], [-1, 0, 1]);
        Luma([(across * across + down * down).isqrt().min(255) as u8])
    })
}

fn convolve<const N: usize>(
    image: &GrayImage,
    (x, y): (u32, u32),
    across: [i32; N],
    down: [i32; N],
) -> i32 {
    let near = |centre: u32, tap: usize, len: u32| {
        (i64::from(centre) + tap as i64 - N as i64 / 2).clamp(0, i64::from(len) - 1) as u32
    };
    let mut sum = 0;
    for (j, row_weight) in down.iter().enumerate() {
        for (i, column_weight) in across.iter().enumerate() {
            let pixel = image[(near(x, i, image.width()), near(y, j, image.height()))];
            sum += row_weight * column_weight * i32::from(pixel[0]);
        }
    }
    sum
}

/// Draws the scene's frames as files in `folder`.
pub fn save_scene(folder: &Path, size: (u32, u32)) -> Result<Vec<PathBuf>> {
    files::prepare(folder)?;
    let save = |frame| {
        let path = folder.join(format!("sunrise-{frame:02}.png"));
        photo::save(&scene(frame, size), &path).map(|()| path)
    };
    (0..FRAMES).map(save).collect()
}

/// The sun rising behind mountains, over a chequered floor.
fn scene(frame: u32, (width, height): (u32, u32)) -> GrayImage {
    let time = frame as f32 / FRAMES as f32;
    let zigzag = |t: f32| (t - t.round()).abs();
    GrayImage::from_fn(width, height, |x, y| {
        // From the middle of the horizon, in heights.
        let x = (x as f32 - width as f32 / 2.0) / height as f32;
        let y = 0.6 - y as f32 / height as f32;
        let (sun_x, sun_y) = (x + 0.3 - 0.6 * time, y - 0.2 - 0.25 * time);
        let shade = if y < 0.0 {
            let depth = 1.0 / (0.08 - y);
            let square = (x * depth * 1.5).floor() + (depth * 1.5 + 2.0 * time).floor();
            if square as i32 % 2 == 0 { 200.0 } else { 90.0 }
        } else if y < 0.04 + 0.3 * zigzag(x * 1.3 + 0.2) + 0.08 * zigzag(x * 4.7) {
            40.0
        } else if sun_x * sun_x + sun_y * sun_y < 0.012 {
            255.0
        } else {
            190.0 - 150.0 * y
        };
        Luma([shade as u8])
    })
}
