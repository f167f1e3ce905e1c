//! `#[gpu_kernel]`, `#[gpu_fn]` and `#[gpu_struct]` neither panic nor hang.

#![no_main]

use gpu_pipeline_oracle::Macro;

libfuzzer_sys::fuzz_target!(|edits: &[u8]| Macro::Kernel.mangled(edits).expand());
