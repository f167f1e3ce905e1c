//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use lexopt::prelude::*;

pub const HELP: &str = "\
Blurs photos, finds their edges and saves them as PNG files.

Usage: cargo run --release --example edges -- [OPTIONS] [PHOTO]...

A PHOTO is a JPEG, PNG, WebP, TIFF, GIF, BMP or PNM file of up to 250 megapixels,
or a folder of them. With none, it draws a test scene and checks the results.

Options:
  -o, --out FOLDER  where NAME-edges.png goes [default: out/edges]
      --check       compare every result with a plain host version (slower)
  -h, --help        show this

It uses a CUDA GPU if there is one. GPU_PIPELINE_BACKEND=cpu uses the CPU instead,
and gives the same files. The status is 1 if any photo failed; the rest are saved.
";

#[derive(Debug)]
pub struct Options {
    pub photos: Vec<PathBuf>,
    pub folder: PathBuf,
    pub check: bool,
    pub scene_size: (u32, u32),
}

impl Options {
    /// `None` asks for [`HELP`].
    pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Option<Self>, lexopt::Error> {
        let folder = PathBuf::from_iter(["out", "edges"]);
        let mut options = Self { photos: Vec::new(), folder, check: false, scene_size: (960, 540) };
        let mut parser = lexopt::Parser::from_args(args);
        while let Some(arg) = parser.next()? {
            match arg {
                Short('o') | Long("out") => options.folder = parser.value()?.into(),
                Long("check") => options.check = true,
                Short('h') | Long("help") => return Ok(None),
                Value(photo) => options.photos.push(photo.into()),
                _ => return Err(arg.unexpected()),
            }
        }
        if options.folder.as_os_str().is_empty() {
            return Err("--out needs the name of a folder".into());
        }
        Ok(Some(options))
    }
}
