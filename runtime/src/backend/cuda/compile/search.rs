//! Where NVRTC and the toolkit's headers may be.

use std::env::{self, consts::DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Names NVRTC's library or its folder. When it is set, nothing else is tried.
pub(super) const VARIABLE: &str = "GPU_PIPELINE_NVRTC";

/// Libraries to try, best first: the loader's own path, toolkits, then NVIDIA's Python packages.
/// Later places are searched only if they are needed.
pub(super) fn candidates(major: u32) -> Box<dyn Iterator<Item = PathBuf>> {
    let in_folder = move |folder: PathBuf| {
        file_names(major).map(move |name| folder.join(name)).filter(|path| path.is_file())
    };
    match named() {
        Some(folder) if folder.is_dir() => Box::new(library_folders(folder).flat_map(in_folder)),
        Some(file) => Box::new([file].into_iter()),
        None => {
            let packages = std::iter::once_with(python_packages).flatten();
            let folders = toolkits().chain(packages).flat_map(library_folders);
            Box::new(file_names(major).map(PathBuf::from).chain(folders.flat_map(in_folder)))
        }
    }
}

/// The same search for another of NVIDIA's libraries, which may have any of these file names.
#[cfg(any(feature = "cublas", feature = "nccl"))]
pub(crate) fn installed_libraries(names: &[String]) -> impl Iterator<Item = PathBuf> {
    let packages = std::iter::once_with(python_packages).flatten();
    let folders = toolkits().chain(packages).flat_map(library_folders);
    let files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    names.iter().map(PathBuf::from).chain(files.filter(|path| path.is_file()))
}

pub(super) fn named() -> Option<PathBuf> {
    env::var_os(VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A driver runs the code of its own major version and of earlier ones.
fn file_names(major: u32) -> impl Iterator<Item = String> {
    let versioned = (12..=major).rev().map(|major| match cfg!(windows) {
        true => format!("nvrtc64_{major}0_0.dll"),
        false => format!("libnvrtc.so.{major}"),
    });
    versioned.chain([format!("libnvrtc{DLL_SUFFIX}")])
}

fn library_folders(root: PathBuf) -> impl Iterator<Item = PathBuf> {
    ["", "lib64", "lib", "bin", "bin/x64"].into_iter().map(move |folder| root.join(folder))
}

fn toolkits() -> impl Iterator<Item = PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"].into_iter();
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    named.filter_map(env::var_os).map(PathBuf::from).filter(|path| path.is_absolute()).chain(usual)
}

/// The folders under `nvidia` on the path of the user's Python.
fn python_packages() -> Vec<PathBuf> {
    let script = "import sys; print(*sys.path, sep='\\n')";
    let ask = |python| Command::new(python).args(["-c", script]).stdin(Stdio::null()).output().ok();
    let listing = ["python3", "python"].into_iter().find_map(ask).map(|output| output.stdout);
    let listing = String::from_utf8_lossy(listing.as_deref().unwrap_or_default());
    let folders = listing.lines().map(Path::new).filter(|folder| folder.is_absolute());
    folders.flat_map(|folder| entries(&folder.join("nvidia"))).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The libraries that NVRTC opens by name, which the loader would not look for beside it.
pub(super) fn companions(library: &Path) -> Vec<PathBuf> {
    let mut paths = library.parent().map(entries).unwrap_or_default();
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.contains("nvrtc-builtins") && name.contains(DLL_SUFFIX) && !name.contains(".alt.")
    });
    paths
}

/// The headers that came with `library`, or else those of a toolkit.
pub(super) fn include_folders(library: &Path) -> impl Iterator<Item = String> {
    let beside = library.ancestors().nth(2).filter(|root| root.is_absolute());
    let roots = beside.into_iter().flat_map(|root| [root.into(), root.join("../cuda_runtime")]);
    let mut folders = roots.chain(toolkits()).map(|root| root.join("include"));
    let found = folders.find(|folder| folder.join("cuda_fp16.h").is_file());
    let folders = found.into_iter().flat_map(|folder| [folder.join("cccl"), folder]);
    folders.filter(|folder| folder.is_dir()).map(|folder| folder.to_string_lossy().into_owned())
}
