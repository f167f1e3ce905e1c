//! Which files are read, and where each result goes.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use image::ImageFormat;

use crate::Result;

/// Leaves room for the suffixes within the 255 bytes that file systems allow.
const LONGEST_STEM: usize = 200;

pub struct Job {
    pub photo: PathBuf,
    pub result: PathBuf,
}

/// Makes the folder and tries it, so that a bad one gives one message and wastes no work.
pub fn prepare(folder: &Path) -> Result<()> {
    let problem = match fs::create_dir_all(folder).map(|()| tempfile::tempfile_in(folder)) {
        Ok(Ok(_)) => return Ok(()),
        Ok(Err(error)) => error.kind().to_string(),
        Err(_) if folder.is_file() => "it is a file".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(format!("cannot write in the folder {folder:?}: {problem}; choose another with --out")
        .into())
}

/// Gives each photo a result's name that is neither an input nor another photo's.
pub fn plan(arguments: &[PathBuf], folder: &Path) -> Vec<Job> {
    let photos: Vec<_> = arguments.iter().flat_map(|path| photos_at(path)).collect();
    let inputs: HashSet<_> = photos.iter().flat_map(fs::canonicalize).collect();
    let mut uses = HashMap::new();
    let job = |photo: PathBuf| {
        let stem = photo.file_stem().unwrap_or_default().to_string_lossy();
        let stem = &stem[..stem.floor_char_boundary(LONGEST_STEM)];
        // Many file systems ignore case.
        let number = uses.entry(stem.to_lowercase()).or_insert(0);
        loop {
            *number += 1;
            let suffix = if *number == 1 { String::new() } else { format!("-{number}") };
            let result = folder.join(format!("{stem}-edges{suffix}.png"));
            if !result.canonicalize().is_ok_and(|path| inputs.contains(&path)) {
                return Job { photo, result };
            }
        }
    };
    photos.into_iter().map(job).collect()
}

/// A folder's photos, or else the path itself, whose faults show when it is read.
fn photos_at(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut photos: Vec<_> = visible.map(|entry| entry.path()).collect();
    photos.retain(|path| ImageFormat::from_path(path).is_ok() && !path.is_dir());
    photos.sort();
    if photos.is_empty() { vec![path.to_owned()] } else { photos }
}
