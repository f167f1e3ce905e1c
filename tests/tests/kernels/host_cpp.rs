//! Runs a kernel's CUDA C++ as host C++, with undefined behaviour trapped.

use std::cell::RefCell;
use std::fs;
use std::process::Command;

use gpu_pipeline::__private::kernel::cuda_source;
use gpu_pipeline::{Element, Gpu, Grid};

use crate::launching::{Mapping, map_on};

/// As [`crate::launching::map`] with one thread for each input, for a kernel whose threads work alone.
pub fn map<A: Element, B: Element>(kernel: impl Mapping<A, B>, input: &[A]) -> Vec<B> {
    let source = source_of(kernel);
    let (_, entry) = source.rsplit_once("__global__ void ").unwrap();
    let (entry, _) = entry.split_once('(').unwrap();
    let main = format!("int main() {{ return run<rs::Control>(rs::{entry}, {}); }}", input.len());

    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::write(path("kernel.cpp"), [include_str!("host_cpp.hpp"), &source, &main].join("\n"))
        .unwrap();
    fs::write(path("input"), bytemuck::cast_slice(input)).unwrap();
    let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
    compiler.args(["-std=gnu++17", "-w", "-ffp-contract=off", "kernel.cpp", "-o", "kernel"]);
    compiler
        .args(["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]);
    for command in [&mut compiler, &mut Command::new(path("kernel"))] {
        let output = command.current_dir(&folder).output().unwrap();
        assert!(
            output.status.success(),
            "{}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr)
        );
    }
    let output = fs::read(path("output")).unwrap();
    output.chunks(size_of::<B>()).map(bytemuck::pod_read_unaligned).collect()
}

fn source_of<A: Element, B: Element>(kernel: impl Mapping<A, B>) -> String {
    fn mapping<A, B, F>(closure: F) -> F
    where
        F: for<'a> Fn(
            gpu_pipeline::In<'a, A>,
            gpu_pipeline::Out<'a, B>,
        ) -> gpu_pipeline::Launch<'a>,
    {
        closure
    }
    let source = RefCell::new(None);
    let watched = mapping(|input, output| {
        let launch = kernel(input, output);
        source.replace(cuda_source(&launch).unwrap());
        launch
    });
    map_on(&Gpu::cpu(), watched, &[], 0, Grid::blocks(0)).unwrap();
    source.into_inner().unwrap()
}
