//! What `#[gpu_pipeline]` rejects, and how it says so.
//!
//! Each file in `rules/` is two programs. As it stands, it must fail with the recorded messages.
//! Its twin must compile with no warning: there, each line that starts with `//+` is code, and
//! each that ends with `//-` is gone.

use std::fs;
use std::path::Path;

fn twin(source: &str) -> String {
    let kept = source.lines().filter(|line| !line.ends_with("//-"));
    let body: String = kept.map(|line| line.replacen("//+", "", 1) + "\n").collect();
    format!("#![deny(warnings)]\n#![allow(dead_code, unused_imports, unused_macros)]\n{body}")
}

#[test]
fn faults_are_rejected_and_their_twins_compile() {
    let twins = Path::new(env!("CARGO_TARGET_TMPDIR")).join("twins");
    fs::create_dir_all(twins.join("common")).unwrap();
    fs::copy("tests/rules/common/mod.rs", twins.join("common/mod.rs")).unwrap();

    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/rules/*.rs");
    for entry in fs::read_dir("tests/rules").unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let fixed = twins.join(path.file_name().unwrap());
            fs::write(&fixed, twin(&fs::read_to_string(&path).unwrap())).unwrap();
            cases.pass(fixed);
        }
    }
}

#[test]
fn no_message_of_the_macros_names_anything_that_it_generated() {
    for entry in fs::read_dir("tests/rules").unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "stderr") {
            let text = fs::read_to_string(&path).unwrap();
            let is_ours = |line: &&str| line.starts_with("error") && line.contains(": [");
            for headline in text.lines().filter(is_ours) {
                assert!(!headline.contains("__"), "{headline}");
            }
            for generated in ["__gp_", "no_companion", "no_out_parameter"] {
                assert!(!text.contains(generated), "{}", path.display());
            }
        }
    }
}
