//! `#[gpu_pipeline]` neither panics nor hangs.

#![no_main]

use gpu_pipeline_oracle::Macro;

libfuzzer_sys::fuzz_target!(|edits: &[u8]| Macro::Pipeline.mangled(edits).expand());
