//! Joins neighbouring bounds checks into one branch.
//!
//! A GPU waits for each branch's condition before it goes on, so the five checks of a stencil
//! delay its loads five times. A joint test ahead of them lets the compiler drop all five, and
//! repeats them in order when it fails, so the same fault is reported.

use super::Body;

/// Bounds the time spent rewriting the joint test, and the registers that it holds.
const MOST_CHECKS: usize = 16;

/// Consecutive C++ lines that check, read and name things, but have no effect.
pub(super) struct Run {
    /// The number of lines before it.
    start: usize,
    end: usize,
    /// What it declares, which the joint test cannot use.
    names: Vec<String>,
    /// The arguments of each `index`.
    checks: Vec<String>,
}

impl Body {
    /// The run that the last line ends, if it was open just before.
    fn run_before_last(&mut self) -> Option<&mut Run> {
        let last = self.lines.len();
        self.run.as_mut().filter(|run| run.end + 1 == last)
    }

    /// Says that the last line declares `name` and has no effect.
    pub(super) fn note_harmless(&mut self, name: &str) {
        if let Some(run) = self.run_before_last() {
            run.end += 1;
            run.names.push(name.into());
        }
    }

    /// Says that the last line declares `name` as `index(arguments)`.
    pub(super) fn note_check(&mut self, name: &str, arguments: String) {
        let words: Vec<&str> =
            arguments.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let joins = |run: &&mut Run| {
            run.checks.len() < MOST_CHECKS && !run.names.iter().any(|name| words.contains(&&**name))
        };
        let Some(run) = self.run_before_last().filter(joins) else {
            let (end, names) = (self.lines.len(), vec![name.into()]);
            self.run = Some(Run { start: end - 1, end, names, checks: vec![arguments] });
            return;
        };
        run.checks.push(arguments);
        run.names.push(name.into());
        let each = |call: &str| {
            run.checks.iter().map(|check| format!("{call}({check})")).collect::<Vec<_>>()
        };
        let (tests, repeats) = (each("within").join(" & "), each("index").join(", "));
        let test = format!("if (!({tests})) {repeats}, __builtin_unreachable();");
        let (start, is_new) = (run.start, run.checks.len() == 2);
        run.end += 1 + usize::from(is_new);
        if is_new { self.lines.insert(start, test) } else { self.lines[start] = test }
    }
}
