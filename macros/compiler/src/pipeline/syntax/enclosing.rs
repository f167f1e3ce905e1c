//! Finds out whether a function stands in an `impl`, which its own tokens do not say.
//!
//! The answer comes from the source file, and decides only what is emitted beside the function. No
//! result rests on it: rustc refuses a companion that is in the wrong place.

use proc_macro2::Ident;

use super::attributes::is_built_in;

/// What is round a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Enclosing {
    /// An `impl` of no trait.
    OwnImpl,
    /// Any other `impl`, or a trait.
    OtherItems,
    Unknown,
}

/// An open bracket, and the tokens of its item or statement that come before it.
struct Level<'s> {
    header: Vec<&'s str>,
    /// One of the header's attributes is a macro, which may move the tokens anywhere.
    has_macro: bool,
}

impl Enclosing {
    pub fn of(name: &Ident) -> Self {
        let (span, name) = (name.span(), name.to_string());
        let source = span.local_file().and_then(|path| std::fs::read_to_string(path).ok());
        let before = source.as_ref().and_then(|source| {
            let start = span.start();
            let earlier = source.split_inclusive('\n').take(start.line.checked_sub(1)?);
            let line: usize = earlier.map(str::len).sum();
            let (column, _) = source[line..].char_indices().nth(start.column)?;
            let (before, rest) = source.split_at(line + column);
            let is_outermost = ["fn ", "pub fn "].contains(&&before[line..]);
            // An editor's text may differ from the file's.
            (rest.starts_with(&name) && !is_outermost).then_some(before)
        });
        before.map_or(Self::Unknown, Self::at_end)
    }

    fn at_end(source: &str) -> Self {
        let levels = open_levels(source);
        let is_macro_call =
            |level: &Level| matches!(level.header[..], [.., "!"] | [.., "macro_rules", "!", _]);
        let Some(level) = levels.last().filter(|_| !levels.iter().any(is_macro_call)) else {
            return Self::Unknown;
        };
        match level.header.iter().find(|it| !["pub", "unsafe", "#", "!"].contains(it)) {
            Some(&"impl") if !level.has_macro && !level.header.contains(&"for") => Self::OwnImpl,
            Some(&"impl" | &"trait") => Self::OtherItems,
            _ => Self::Unknown,
        }
    }
}

/// The brackets that are still open at the end of some source, outermost first.
fn open_levels(mut source: &str) -> Vec<Level<'_>> {
    let fresh = || Level { header: Vec::new(), has_macro: false };
    let (mut levels, mut current) = (Vec::new(), fresh());
    while let Some(token) = source.split_at_checked(token_len(source)).filter(|it| !it.0.is_empty())
    {
        source = token.1;
        match token.0 {
            "(" | "[" | "{" => levels.push(std::mem::replace(&mut current, fresh())),
            ")" | "]" => {
                let inner = std::mem::replace(&mut current, levels.pop().unwrap_or_else(fresh));
                let is_attribute = current.header.last() == Some(&"#");
                current.has_macro |=
                    is_attribute && !inner.header.first().is_some_and(|name| is_built_in(name));
            }
            "}" => {
                levels.pop();
                current = fresh();
            }
            ";" => current = fresh(),
            text if text.trim().is_empty() || text.starts_with("//") || text.starts_with("/*") => {}
            text => current.header.push(text),
        }
    }
    levels
}

/// The length of the first word, literal, comment or other character.
fn token_len(source: &str) -> usize {
    let through = |end: &str, from: usize| source[from..].find(end).map(|at| from + at + end.len());
    let word = source.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(source.len());
    let hashes = source[word..].bytes().take_while(|&it| it == b'#').count();
    let is_raw =
        matches!(&source[..word], "r" | "br" | "cr") && source[word + hashes..].starts_with('"');
    let mut characters = source.char_indices();
    let len = match characters.next().map(|(_, first)| first) {
        _ if is_raw => through(&format!("\"{}", "#".repeat(hashes)), word + hashes + 1),
        _ if word > 0 => Some(word),
        _ if source.starts_with("//") => through("\n", 2),
        _ if source.starts_with("/*") => comment_len(source),
        _ if source.starts_with("'\\") => {
            source.is_char_boundary(3).then(|| through("'", 3)).flatten()
        }
        // Unless it closes after one character, it starts a lifetime.
        Some('\'') => {
            characters.nth(1).filter(|it| it.1 == '\'').map_or(Some(1), |it| Some(it.0 + 1))
        }
        Some('"') => loop {
            match characters.next() {
                Some((_, '\\')) => drop(characters.next()),
                Some((at, '"')) => break Some(at + 1),
                Some(_) => {}
                None => break None,
            }
        },
        first => first.map(char::len_utf8),
    };
    len.unwrap_or(source.len())
}

/// The length of a block comment, which may hold others.
fn comment_len(source: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match source.as_bytes().get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use super::Enclosing::{self, OtherItems, OwnImpl, Unknown};

    #[test]
    fn only_a_plain_impl_is_taken_for_one() {
        for (before, expected) in [
            ("impl Dense { fn new() {} // for }\n", OwnImpl),
            (
                "mod a { #![allow(x)] #[cfg(test)] impl<'a, T> Dense<'a, [T; 2]> where T: Copy {",
                OwnImpl,
            ),
            (
                r##"impl A { fn f() { ('}', '\'', b'"', "\"}", r#""}"#, 'é'); /* } /* */ } */ }"##,
                OwnImpl,
            ),
            ("impl<T> Layer<T>\n for Dense<T>\n{", OtherItems),
            ("pub(crate) trait Layer {", OtherItems),
            ("#[extension] impl Dense {", OtherItems),
            ("extend! { impl Dense {", Unknown),
            ("macro_rules! layer { () => { impl Dense {", Unknown),
            ("impl Dense { fn outer(x: impl Copy) {", Unknown),
            ("#[cfg(feature = \"an-impl\")] /** impl */ mod fast {", Unknown),
            ("const TEXT: &str = \"impl Dense {\"; impl Dense {}", Unknown),
        ] {
            assert_eq!(Enclosing::at_end(&format!("{before} #[a] pub fn ")), expected, "{before}");
        }
    }
}
