//! The macro's side of the comparison. No other module knows of the macro.

use gpu_pipeline_compiler::order::report::Proviso;
use gpu_pipeline_compiler::pipeline::{Advice, Finding, Position, diagnose, expand};

use crate::generate::lines;
use crate::vocabulary::{KERNELS, Use};

/// The generated names of host buffers.
const ON_HOST: [&str; 9] =
    ["input", "output", "staging", "values", "stage", "frames", "frame", "bounce", "arrived"];

/// The generated names of references. Every other variable owns its buffer.
const REFERENCES: [&str; 5] = ["found", "other", "rest", "act", "grad"];

/// What rustc would print for a generated function.
pub struct Report {
    /// The errors.
    pub errors: Vec<Finding>,
    /// The `[needless-sync]` warnings.
    pub warnings: Vec<Finding>,
}

impl Report {
    /// Runs `#[gpu_pipeline(arguments)]` on `source`, and settles what it leaves to rustc.
    ///
    /// # Panics
    ///
    /// If either has unmatched brackets.
    pub fn of(arguments: &str, source: &str) -> Self {
        let findings = diagnose(tokens(arguments), tokens(source));
        // The text of every parse is kept for its spans, and long runs would fill the memory.
        proc_macro2::extra::invalidate_current_thread_spans();
        let reported = findings.into_iter().filter(|finding| !is_excused(finding, source));
        let (warnings, errors) = reported.partition(|finding| finding.code() == "needless-sync");
        Self { errors, warnings }
    }
}

/// Whether the macro can write a function's code, which [`Report::of`] does not ask for.
pub fn expands(arguments: &str, source: &str) -> bool {
    std::panic::catch_unwind(|| drop(expand(tokens(arguments), tokens(source)))).is_ok()
}

/// Whether a line names a variable that is a reference.
pub fn names_reference(line: &str) -> bool {
    lines::words(line).any(|(_, word)| REFERENCES.contains(&word))
}

fn tokens(text: &str) -> proc_macro2::TokenStream {
    text.parse().expect("generated code has matching brackets")
}

/// Whether the program's types are such that rustc would not report this.
fn is_excused(finding: &Finding, source: &str) -> bool {
    let mut quoted = finding.headline.split('`').skip(1).step_by(2);
    let is_on_host = quoted.any(|name| ON_HOST.contains(&lines::leading_name(name)));
    match finding.unless {
        Some(Proviso::Owned) => {
            let notes = finding.notes.iter();
            let mut asked = notes.filter_map(|note| note.split_once("` is a reference"));
            let (name, _) = asked.next().expect("a note names the variable");
            !REFERENCES.contains(&name.trim_start_matches('`'))
        }
        Some(Proviso::Atomic) => {
            finding.headline.split("kernel `").skip(1).all(|rest| rest.starts_with("tally`"))
        }
        None => false,
        Some(Proviso::OnHost) => is_on_host,
        Some(Proviso::OnDevice) => !is_on_host,
        Some(Proviso::OutParameter) => {
            let line = source.lines().nth(finding.line - 1).unwrap_or_default();
            let is_called =
                |name| lines::words(line).any(|(_, it)| it.trim_start_matches("run_") == name);
            let mut kernels = KERNELS.iter().filter(|(name, _)| is_called(*name));
            kernels.any(|(_, uses)| uses.iter().all(|how| matches!(how, Use::Read | Use::Write)))
        }
    }
}

/// Does as the macro advises, leaving every statement on the line where it was.
pub fn follow(source: &str, advice: &Advice) -> String {
    let mut all: Vec<_> = source.lines().map(str::to_owned).collect();
    let (at, text) = (advice.line - 1, &advice.text);
    let end = (advice.position == Position::BeforeEachTest).then(|| lines::closing(&all, at));
    if advice.position == Position::Instead {
        all[at].clear();
    }
    let body = at..end.flatten().unwrap_or(at);
    let continues = Vec::from_iter(body.filter(|&at| all[at].trim_start().starts_with("continue")));
    for at in end.flatten().into_iter().chain(continues).chain([at]) {
        all[at] = format!("{text} {}", all[at]);
    }
    all.join("\n")
}
