//! Reading any photo as upright 8-bit grey, and writing PNG files.

use std::fs::{self, File};
use std::io::{BufReader, Cursor};
use std::path::Path;
use std::{panic, process};

use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, Limits};

use crate::Result;

const MOST_PIXELS: u64 = 250_000_000;
/// A grid is at most 65,535 blocks of 8 rows high.
const LONGEST_SIDE: u32 = 500_000;

pub fn load(path: &Path) -> Result<GrayImage> {
    if path.is_dir() {
        return Err("it is a folder with no photos in it".into());
    }
    if !fs::metadata(path)?.is_file() {
        return Err("it is a pipe or a device; save the photo to a file first".into());
    }
    panic::catch_unwind(|| decode(path)).unwrap_or_else(|_| Err("its decoder crashed".into()))
}

fn decode(path: &Path) -> Result<GrayImage> {
    // The contents decide the format, since extensions are often wrong.
    let mut reader = ImageReader::new(BufReader::new(File::open(path)?)).with_guessed_format()?;
    let format = reader.format().filter(ImageFormat::reading_enabled);
    let format = format.ok_or("it is not a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM image")?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(16 * MOST_PIXELS);
    reader.limits(limits);

    let mut decoder = reader.into_decoder()?;
    check_size(decoder.dimensions())?;
    if format == ImageFormat::Jpeg && is_cut_short(&fs::read(path)?) {
        return Err("the JPEG data is cut short".into());
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut photo = DynamicImage::from(grey(DynamicImage::from_decoder(decoder)?));
    photo.apply_orientation(orientation);
    Ok(photo.into_luma8())
}

fn check_size((width, height): (u32, u32)) -> Result<()> {
    let pixels = u64::from(width) * u64::from(height);
    if pixels == 0 {
        return Err("it has no pixels".into());
    }
    if pixels > MOST_PIXELS || width.max(height) > LONGEST_SIDE {
        let limit = format!("{} megapixels and {LONGEST_SIDE} a side", MOST_PIXELS / 1_000_000);
        return Err(
            format!("{width} x {height} is over the limit of {limit}; scale it down").into()
        );
    }
    Ok(())
}

/// Whether a JPEG lacks its end marker. The decoder would make up the missing pixels in silence.
fn is_cut_short(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    // Steps over the headers, where a thumbnail has an end marker of its own.
    let mut rest = jpeg.get(2..).unwrap_or_default();
    while let [0xFF, marker @ ..=0xFE, high, low, ..] = *rest
        && marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.windows(2).rev().any(|pair| pair == [0xFF, 0xD9])
}

/// Transparent parts become mid-grey, against which both dark and light shapes show.
fn grey(image: DynamicImage) -> GrayImage {
    let luma = |r: u8, g: u8, b: u8| (77 * r as u32 + 150 * g as u32 + 29 * b as u32 + 128) / 256;
    let blend = |luma: u32, alpha: u32| (luma * alpha + 128 * (255 - alpha) + 127) / 255;
    let (width, height) = (image.width(), image.height());
    let pixels = match image {
        DynamicImage::ImageLuma8(grey) => return grey,
        DynamicImage::ImageRgb8(rgb) => {
            rgb.as_chunks().0.iter().map(|&[r, g, b]| luma(r, g, b) as u8).collect()
        }
        other => {
            let rgba = other.into_rgba8();
            let pixels = rgba.as_chunks().0.iter();
            pixels.map(|&[r, g, b, alpha]| blend(luma(r, g, b), alpha.into()) as u8).collect()
        }
    };
    GrayImage::from_raw(width, height, pixels).expect("there is a byte for each pixel")
}

/// Renames a finished file into place: no half-written result, and no writing through a link.
pub fn save(image: &GrayImage, path: &Path) -> Result<()> {
    let partial = path.with_extension(format!("{}.partial", process::id()));
    let write = || -> Result<()> {
        let mut png = Cursor::new(Vec::new());
        image.write_to(&mut png, ImageFormat::Png)?;
        fs::write(&partial, png.get_ref())?;
        Ok(fs::rename(&partial, path)?)
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&partial);
        format!("cannot write {path:?}: {error}").into()
    })
}
