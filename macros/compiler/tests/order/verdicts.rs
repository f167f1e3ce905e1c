//! Checks the programs in `programs/` against the verdicts written in them.
//!
//! `## title` starts a program. A comment `//~ a, b` lists what is reported on its line. A program
//! with `+` and `-` lines is a pair: without the `+` lines it gets the listed verdicts, and without
//! the `-` lines it has no fault. Needless waits are compared only where the file asks for it.

use gpu_pipeline_compiler::order::check;
use gpu_pipeline_compiler::order::report::{Fault, Needless};

use crate::notation::{line, parse};

type Findings = Vec<(usize, String)>;

/// Each program of a file, with its title.
pub fn programs(file: &str) -> impl Iterator<Item = (&str, String)> {
    file.split("\n## ").skip(1).map(|section| {
        let (title, text) = section.split_once('\n').expect("a program follows its title");
        (title, text.replace('\r', ""))
    })
}

/// Blanks the lines with one sign, and keeps those with the other.
pub fn without(sign: char, text: &str) -> String {
    let edit = |line: &str| match line.strip_prefix(['+', '-']) {
        Some(_) if line.starts_with(sign) => String::from("\n"),
        kept => format!("{}\n", kept.unwrap_or(line)),
    };
    text.lines().map(edit).collect()
}

fn expected(text: &str) -> Findings {
    let notes =
        text.lines().zip(1..).filter_map(|(text, line)| Some((line, text.split_once("//~")?.1)));
    notes
        .flat_map(|(line, notes)| notes.split(',').map(move |note| (line, note.trim().into())))
        .collect()
}

fn describe_fault(fault: &Fault) -> (usize, String) {
    let proviso = fault.unless.map(|proviso| format!(" unless {proviso:?}"));
    (line(fault.site), format!("{:?}{}", fault.kind, proviso.unwrap_or_default()))
}

fn describe_wait(wait: &Needless) -> (usize, String) {
    let instead = if wait.instead.is_empty() { "Needless" } else { "Replaceable" };
    let proviso = if wait.if_on_device.is_empty() { "" } else { " if OnDevice" };
    (line(wait.site), format!("{instead}{proviso}"))
}

fn mismatch(text: &str, mut expected: Findings, with_needless: bool) -> Option<String> {
    let report = match check(&parse(text)) {
        Ok(report) => report,
        Err(limit) => return Some(format!("refused: {limit}")),
    };
    let mut found: Findings = report.faults.iter().map(describe_fault).collect();
    found.extend(report.needless.iter().filter(|_| with_needless).map(describe_wait));
    found.sort();
    expected.sort();
    (found != expected).then(|| format!("expected {expected:?}, found {found:?}"))
}

fn check_file(file: &str, with_needless: bool) {
    let mut failures = Vec::new();
    for (title, text) in programs(file) {
        let (faulty, fixed) = (without('+', &text), without('-', &text));
        let problem = mismatch(&faulty, expected(&faulty), with_needless);
        failures.extend(problem.map(|problem| format!("{title}: {problem}")));
        if fixed != faulty {
            let problem = mismatch(&fixed, Vec::new(), with_needless);
            failures.extend(problem.map(|problem| format!("{title}, once fixed: {problem}")));
        }
    }
    assert!(programs(file).count() > 0 && failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn bugs_and_patterns_from_real_projects() {
    check_file(include_str!("programs/field.txt"), false);
}

#[test]
fn rings() {
    check_file(include_str!("programs/rings.txt"), false);
}

#[test]
fn ranges_lists_and_coverage() {
    check_file(include_str!("programs/ranges.txt"), false);
}

#[test]
fn control_flow_and_provisos() {
    check_file(include_str!("programs/flow.txt"), false);
}

#[test]
fn needless_waits() {
    check_file(include_str!("programs/needless.txt"), true);
}

#[test]
fn production_idioms() {
    check_file(include_str!("programs/idioms.txt"), false);
}
