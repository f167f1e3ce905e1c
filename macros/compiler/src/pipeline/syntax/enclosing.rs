//! Guesses whether a function stands in an `impl`, which its own tokens do not say.
//!
//! The guess is from the indentation of the source file, and decides only what is emitted beside the
//! function. Nothing rests on it but speed: rustc refuses a companion that is in the wrong place.

use proc_macro2::Ident;

/// What is round a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enclosing {
    /// An `impl` of no trait.
    OwnImpl,
    /// Any other `impl`, or a trait.
    OtherItems,
    Unknown,
}

impl Enclosing {
    pub fn of(name: &Ident) -> Self {
        let span = name.span();
        let source = span.local_file().and_then(|path| std::fs::read_to_string(path).ok());
        let line = span.start().line;
        source.map_or(Self::Unknown, |source| Self::at(&source, line, &name.to_string()))
    }

    /// Lines count from 1.
    fn at(source: &str, line: usize, name: &str) -> Self {
        let lines: Vec<_> = source.lines().take(line).collect();
        let headers = headers(&lines);
        let is_there = lines.len() == line
            && lines.last().is_some_and(|last| words(last).any(|word| word == name));
        // A macro may put its tokens anywhere.
        let is_in_macro = |header: &String| header.contains("! ") || header.contains("!(");
        let Some(header) = headers.first().filter(|_| is_there && !headers.iter().any(is_in_macro))
        else {
            return Self::Unknown;
        };
        let has = |keyword| words(header).any(|word| word == keyword);
        if has("fn") || !(has("impl") || has("trait")) {
            Self::Unknown
        } else if has("for") || has("trait") || has_macro_attribute(header) {
            Self::OtherItems
        } else {
            Self::OwnImpl
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_')
}

fn has_macro_attribute(header: &str) -> bool {
    let mut names = header.split("#[").skip(1).filter_map(|attribute| words(attribute).next());
    !names.all(super::attributes::is_built_in)
}

/// The headers of the blocks round the last line, innermost first, each with its attributes.
fn headers(lines: &[&str]) -> Vec<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let code = lines.iter().rev().map(|line| line.split("//").next().unwrap_or_default());
    let mut code = code.map(str::trim_end).filter(|line| !line.is_empty()).peekable();
    let (mut depth, mut headers) = (code.next().map_or(0, indent), Vec::new());
    while let Some(opening) = code.find(|line| indent(line) < depth) {
        depth = indent(opening);
        let mut header = opening.to_owned();
        let goes_on = |line: &&str| indent(line) >= depth && !line.ends_with(['{', '}', ';']);
        while let Some(line) = code.next_if(goes_on) {
            header = format!("{line} {header}");
        }
        headers.push(header);
    }
    headers
}

#[cfg(test)]
mod tests {
    use super::Enclosing::{self, OtherItems, OwnImpl, Unknown};

    #[test]
    fn only_a_plain_impl_is_taken_for_one() {
        for (before, expected) in [
            ("impl Dense {\n    fn new() {\n    }\n\n    // for\n    ", OwnImpl),
            (
                "mod a {\n    #[cfg(test)]\n    impl<T> Dense<T>\n    where\n        T: Copy,\n    {\n        ",
                OwnImpl,
            ),
            ("impl Layer for Dense {\n    ", OtherItems),
            ("impl<T> Layer<T>\n    for Dense<T>\n{\n    ", OtherItems),
            ("pub trait Layer {\n    ", OtherItems),
            ("#[extension]\nimpl Dense {\n    ", OtherItems),
            ("extend! {\n    impl Dense {\n        ", Unknown),
            ("impl Dense {\n    fn outer(x: impl Copy) {\n        ", Unknown),
            ("impl Dense {}\n", Unknown),
        ] {
            let source = format!("{before}fn forward() {{}}");
            assert_eq!(
                Enclosing::at(&source, source.lines().count(), "forward"),
                expected,
                "{source}"
            );
        }
    }
}
