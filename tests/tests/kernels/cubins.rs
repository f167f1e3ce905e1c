//! Every kernel that an earlier run dumped compiles to a CUBIN, as the CUDA back end compiles it.

use std::sync::Mutex;
use std::{env, fs, thread};

use gpu_pipeline::__private::cuda::{compile_dump, compile_helpers};
use gpu_pipeline::Result;

const ARCHITECTURES: [u32; 2] = [80, 90];

#[track_caller]
fn assert_cubins(compiled: Result<Vec<Vec<u8>>>, what: &str) {
    let images = compiled.unwrap_or_else(|error| panic!("{what}: {error}"));
    assert!(
        images.len() >= 2 && images.iter().all(|image| image.starts_with(b"\x7fELF")),
        "{what}"
    );
}

#[test]
#[ignore = "needs NVRTC, and the GPU_PIPELINE_DUMP of an earlier run"]
fn dumped_kernels_compile() {
    let folder = env::var_os("GPU_PIPELINE_DUMP").expect("GPU_PIPELINE_DUMP names a folder");
    let paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty(), "no kernel was dumped");
    let queue = Mutex::new(paths.iter());
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(path) = next() {
            let file = fs::read_to_string(path).unwrap();
            for architecture in ARCHITECTURES {
                let what = format!("{} for sm_{architecture}", path.display());
                assert_cubins(compile_dump(&file, architecture), &what);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    for architecture in ARCHITECTURES {
        assert_cubins(compile_helpers(architecture), "the back end's own kernels");
    }
}
