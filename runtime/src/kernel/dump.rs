//! `GPU_PIPELINE_DUMP=folder`: writes the CUDA C++ of each generated kernel that is launched.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::launch::Kernel;
use super::program::{Image, Program};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock::lock;

const VARIABLE: &str = "GPU_PIPELINE_DUMP";

static FOLDER: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from));

/// For the CPU back end, which otherwise builds no program.
pub(super) fn kernel(kernel: &'static Kernel) -> Result<()> {
    static WRITTEN: LazyLock<Mutex<FxHashSet<usize>>> = LazyLock::new(Mutex::default);
    if FOLDER.is_none() || !kernel.is_generated() {
        return Ok(());
    }
    let address = std::ptr::from_ref(kernel).addr();
    let mut written = lock(&WRITTEN);
    if !written.contains(&address) {
        kernel.program()?;
        written.insert(address);
    }
    Ok(())
}

/// The file's first line holds NVRTC's options.
pub(super) fn program(program: &Program) -> Result<()> {
    let (Some(folder), Image::Source { text, options, .. }) = (&*FOLDER, &program.image) else {
        return Ok(());
    };
    let name = format!("{}-{:016x}.cu", program.entry, FxBuildHasher.hash_one(text));
    write(folder, &name, &format!("// {}\n{text}", options.join(" "))).map_err(|error| {
        let folder = folder.display();
        let message = format!("cannot write to {folder}: {error}; change or unset {VARIABLE}");
        Error::new(ErrorKind::Setup, message)
    })
}

/// Enough of a dumped kernel to compile it.
pub(crate) fn read(file: &str) -> Program {
    let (options, text) = file.split_once('\n').unwrap_or_default();
    let options = options.split_whitespace().skip(1).map(String::from).collect();
    let (name, image) = ("dumped", Image::Source { text: text.into(), headers: &[], options });
    let (entry, parameters, sites) = Default::default();
    Program {
        image,
        entry,
        parameters,
        name,
        is_generated: true,
        is_brief: false,
        first_loads: None,
        sites,
    }
}

fn write(folder: &Path, name: &str, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join(name), text)
}
