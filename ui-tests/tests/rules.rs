//! What `#[gpu_pipeline]` rejects, and how it says so.
//!
//! Each file in `rules/` is two programs. As it stands, it must fail with the recorded messages.
//! Its twin must compile with no warning: there, each line that starts with `//+` is code, and
//! each that ends with `//-` is gone.

use std::fs;
use std::path::{Path, PathBuf};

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

/// Whether a word of a message is a path through a module of the library, or a name that is hidden.
fn is_internal(word: &str) -> bool {
    let is_through_module =
        |rest: &str| rest.starts_with(char::is_lowercase) && rest.contains("::");
    let mut paths =
        ["gpu_pipeline::", "$crate::"].into_iter().flat_map(|it| word.split(it).skip(1));
    word.contains("__") && word.contains(char::is_alphabetic) || paths.any(is_through_module)
}

/// The recorded messages about pipelines, each with its file.
fn messages() -> impl Iterator<Item = (PathBuf, String)> {
    let folders = ["tests/rules", "tests/mistakes", "tests/interop"];
    let files =
        folders.into_iter().flat_map(|it| fs::read_dir(it).unwrap()).map(|it| it.unwrap().path());
    files
        .filter(|path| path.extension().is_some_and(|extension| extension == "stderr"))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

#[test]
fn no_message_names_a_hidden_item_or_a_module_of_the_library() {
    assert!(is_internal("gpu_pipeline::proof::lend::Mapped") && !is_internal("gpu_pipeline::Gpu"));
    for (path, text) in messages() {
        let is_quoted_source = |line: &&str| line.trim_start().starts_with(char::is_numeric);
        let mut words = (text.lines().filter(|line| !is_quoted_source(line)))
            .flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && !"_:$".contains(it)));
        assert_eq!(words.find(|word| is_internal(word)), None, "{}", path.display());
    }
}

#[test]
fn no_refusal_points_only_at_the_attribute() {
    for (path, text) in messages() {
        for lines in Vec::from_iter(text.lines()).windows(5) {
            let is_refusal = lines[0].starts_with("error") && lines[0].contains(": [");
            let is_at_attribute = lines[3].ends_with("#[gpu_pipeline]") && lines[4].contains('^');
            assert!(!(is_refusal && is_at_attribute), "{}: {}", path.display(), lines[0]);
        }
    }
}
