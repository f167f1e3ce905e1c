//! Writes a tree as Rust source.

use std::collections::BTreeSet;

use crate::grammar::Placement;
use crate::tree::Tree;

/// The name, type and argument of each parameter. A function declares those that it names.
const PARAMETERS: [(&str, &str, &str); 16] = [
    ("x", "&mut Device<u32>", "&mut w.x"),
    ("y", "&mut Device<u32>", "&mut w.y"),
    ("ring", "&mut [Device<u32>]", "&mut w.ring"),
    ("shared", "Arc<Device<u32>>", "w.shared.clone()"),
    ("flag", "&Device<u32>", "&w.flag"),
    ("left", "&mut Device<u32>", "&mut w.left"),
    ("h", "&mut Vec<u32>", "&mut w.h"),
    ("p", "&mut Pinned<u32>", "&mut w.p"),
    ("out", "Pinned<u32>", "w.out.take().unwrap()"),
    ("n", "usize", "w.inputs.n"),
    ("i", "usize", "w.inputs.i"),
    ("k", "i32", "w.inputs.k"),
    ("v", "u32", "w.inputs.v"),
    ("c", "bool", "w.inputs.c"),
    ("sly", "&Noisy", "&Noisy(100)"),
    ("token", "Noisy", "Noisy(101)"),
];

/// The variables that a program starts with.
pub fn variables() -> impl Iterator<Item = &'static str> {
    ["gpu", "s"].into_iter().chain(PARAMETERS.map(|(name, ..)| name))
}

pub fn is_variable(word: &str) -> bool {
    variables().any(|name| name == word)
}

/// Cuts text into words and what lies between. A label's `'`, and a `@` before a name, belong to
/// the word.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || b"_'@".contains(byte);
    let pieces = text.as_bytes().chunk_by(move |a, b| is_letter(a) == is_letter(b));
    pieces.map(|piece| str::from_utf8(piece).expect("a character's bytes stay together"))
}

/// The contents of a module that has a pipeline `f`, and a function `entry` that calls it.
#[derive(Clone, PartialEq, Eq)]
pub struct Source(pub String);

impl Source {
    pub fn of(tree: &Tree) -> Self {
        let mut writer = Writer::default();
        let mut function = writer.write(tree, Side::Function);
        let all = [&function].into_iter().chain(writer.fragments.iter().map(|(_, text)| text));
        let named: BTreeSet<_> = all.flat_map(|text| words(text)).map(String::from).collect();
        let used = || PARAMETERS.iter().filter(|(name, ..)| named.contains(*name));
        let parameters = String::from_iter(used().map(|(name, ty, _)| declaration(name, ty)));
        let arguments = String::from_iter(used().map(|(.., argument)| format!(", {argument}")));

        function = function.replace(", PARAMETERS", &parameters);
        if writer.is_in_macro {
            let names = variables().chain(["'outer"]).filter(|name| named.contains(*name));
            function = in_macro(&function, &Vec::from_iter(names), &writer.fragments);
        }
        if function.contains("(auto)") {
            function = without_streams(&function);
        }
        let entry = format!("f(&w.gpu{arguments}).map(Returned::into_numbers)");
        let items = writer.items.concat();
        Self(
            format!(
                "{items}{function}\npub fn entry(w: &mut World) -> Result<Vec<u32>> {{ {entry} }}\n"
            )
            .replace('@', ""),
        )
    }

    /// The pipeline twin, for people to read.
    pub fn without_comments(&self) -> String {
        self.0.replace("*/ ", "*/").replace("*/", "/*").split("/*").step_by(2).collect()
    }

    /// The same program as plain Rust: without the attributes, and with the text in comments.
    pub fn plain(&self) -> String {
        let options = ["", "(auto)", "(eager)", "(recordable)"];
        let attributes = options.map(|it| format!("gpu_pipeline{it}"));
        let attributes = attributes.iter().map(String::as_str).chain(["graph", "out"]);
        let text = self.0.replace("/*", "").replace("*/", "");
        attributes.fold(text, |text, name| text.replace(&format!("#[{name}]"), ""))
    }
}

/// Plain Rust needs a `mut` to take `&mut x` of a reference, and a step does not. Host code takes
/// it of `x` and `y`.
fn declaration(name: &str, ty: &str) -> String {
    let mutability =
        if ty.starts_with('&') && !["x", "y"].contains(&name) { "/*mut*/" } else { "mut" };
    format!(", {mutability} {name}: {ty}")
}

/// Which part of the module some text is written into.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Function,
    Elsewhere,
}

#[derive(Default)]
struct Writer {
    is_in_macro: bool,
    ids: usize,
    /// The specifier and the text of each argument of the macro.
    fragments: Vec<(&'static str, String)>,
    items: Vec<String>,
}

impl Writer {
    fn write(&mut self, tree: &Tree, side: Side) -> String {
        let mut text = self.literal(tree.rule.texts[0]);
        let holes = tree.rule.holes.iter().zip(&tree.children);
        for ((hole, child), after) in holes.zip(&tree.rule.texts[1..]) {
            text += &self.fill(hole.placement, child, side);
            text += &self.literal(after);
        }
        text
    }

    fn literal(&mut self, text: &str) -> String {
        let mut written = String::new();
        for word in words(text) {
            match word {
                "BY_MACRO" => self.is_in_macro = true,
                "ID" => {
                    self.ids += 1;
                    written += &self.ids.to_string();
                }
                _ => written += word,
            }
        }
        written
    }

    fn fill(&mut self, placement: Placement, tree: &Tree, side: Side) -> String {
        match placement {
            Placement::Fragment(specifier) if self.is_in_macro && side == Side::Function => {
                let text = self.write(tree, Side::Elsewhere);
                self.fragments.push((specifier, text));
                format!("$e{}", self.fragments.len())
            }
            Placement::Fragment("expr") => format!("({})", self.write(tree, side)),
            Placement::Fragment(_) | Placement::InPlace => self.write(tree, side),
            Placement::Item => {
                let text = self.write(tree, Side::Elsewhere);
                let name = format!("item{}", self.items.len());
                self.items.push(text.replace("NAME", &name) + "\n");
                name
            }
        }
    }
}

/// A macro that writes `function`, and its call. The caller supplies the names, so that the
/// fragments can use them too.
fn in_macro(function: &str, names: &[&str], fragments: &[(&str, String)]) -> String {
    let metavariable = |name: &str| format!("${}_", name.trim_start_matches('\''));
    let body =
        words(function).map(|it| if names.contains(&it) { metavariable(it) } else { it.into() });
    let (mut patterns, mut arguments) = (Vec::new(), names.to_vec());
    for name in names {
        let specifier = if name.starts_with('\'') { "lifetime" } else { "ident" };
        patterns.push(format!("{}:{specifier}", metavariable(name)));
    }
    for (number, (specifier, text)) in (1..).zip(fragments) {
        patterns.push(format!("$e{number}:{specifier}"));
        arguments.push(text);
    }
    let (patterns, body, arguments) =
        (patterns.join(", "), String::from_iter(body), arguments.join(", "));
    format!("macro_rules! make {{ ({patterns}) => {{\n{body}\n}} }}\nmake!({arguments});")
}

/// For `auto`: steps are written on the `Gpu`, and the macro places the waits.
fn without_streams(function: &str) -> String {
    let function = function.replace("let s = gpu.stream();", "").replace("s.sync();", "");
    words(&function).map(|word| if word == "s" { "gpu" } else { word }).collect()
}
