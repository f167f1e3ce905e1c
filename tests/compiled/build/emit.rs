//! The Rust around the programs.

use gpu_pipeline_oracle::Program;
use gpu_pipeline_oracle::vocabulary::{KERNELS, Use};

use crate::Entry;

pub fn kernels() -> String {
    KERNELS.iter().map(|(name, uses)| kernel(name, uses) + &callee(name, uses)).collect()
}

/// The pipeline that launches a kernel. Like the oracle's, its threads cover the longest buffer.
fn callee(name: &str, uses: &[Use]) -> String {
    let (mut parameters, mut arguments, mut threads) =
        (String::new(), String::new(), String::new());
    for (at, how) in uses.iter().enumerate() {
        let attribute = if *how == Use::Write { "#[out] " } else { "" };
        let mark = if how.writes() { "&mut " } else { "&" };
        parameters += &format!("{attribute}a{at}: {mark}Device<u32>, ");
        arguments += &format!("{mark}a{at}, ");
        threads += &format!(".max(a{at}.len())");
    }
    format!(
        "#[gpu_pipeline(recordable)]\nfn run_{name}(gpu: &Gpu, {parameters}k: u32) -> Result<()> {{\n\
        let (s, n) = (gpu.stream(), 0_usize{threads});\ns.launch({name}({arguments}k), n);\nOk(())\n}}\n"
    )
}

fn kernel(name: &str, uses: &[Use]) -> String {
    let (mut parameters, mut reads, mut writes) = (String::new(), String::new(), String::new());
    for (at, how) in uses.iter().enumerate() {
        parameters += &match how {
            Use::Read => format!("a{at}: &[u32], "),
            Use::Write => format!("#[out] a{at}: &mut [u32], "),
            Use::Both => format!("a{at}: &mut [u32], "),
            Use::Atomic => format!("#[atomic] a{at}: &mut [u32], "),
        };
        if *how == Use::Atomic {
            writes += &format!("if i < a{at}.len() {{ atomic::add(&mut a{at}[i], t); }}\n");
            continue;
        }
        if how.reads() {
            reads += &format!(
                "if i < a{at}.len() {{ t = t.wrapping_mul(31).wrapping_add(a{at}[i]); }}\n"
            );
        }
        if how.writes() {
            writes += &format!("if i < a{at}.len() {{ a{at}[i] = t.wrapping_add({at}); }}\n");
        }
    }
    format!(
        "#[gpu_kernel]\nfn {name}({parameters}k: u32) {{\nlet i = thread::index();\n\
        let mut t = k;\n{reads}{writes}}}\n"
    )
}

fn module(entry: &Entry, more: &str) -> String {
    let (name, arguments, source) = (&entry.name, entry.arguments(), &entry.source);
    format!("mod {name} {{ use super::*; #[gpu_pipeline({arguments})]\n{source}\n{more}}}\n")
}

/// A function that makes the entry's arguments, calls it, and reads its buffers back.
fn caller(entry: &Entry) -> String {
    let program = Program::read(&entry.source).expect("it was read before");
    let (mut before, mut arguments, mut after) = (String::new(), String::new(), String::new());
    for name in program.parameters() {
        let (value, passed, buffers) = match name {
            "gpu" => ("given.gpu", name, ""),
            "coins" => ("()", "&mut given.coins()", ""),
            "n" => ("given.arguments.n", name, ""),
            "trips" => ("given.arguments.trips", name, ""),
            "size" | "mode" => ("given.arguments.small", name, ""),
            "warm" | "fused" => ("given.arguments.flip()", name, ""),
            "items" => ("0..given.arguments.trips as u32", name, ""),
            "input" | "output" => {
                ("given.pinned(1)?", &*format!("&mut {name}[0]"), "Ok(it.to_vec())")
            }
            "state" => ("given.device(1)?", "&mut state[0]", "it.to_vec()"),
            "cache" => ("given.map()?", "&mut cache", "it.1.to_vec()"),
            "frames" => ("given.pinned(given.arguments.trips)?", "&mut frames", "Ok(it.to_vec())"),
            _ => ("given.device(given.arguments.trips)?", &*format!("&mut {name}"), "it.to_vec()"),
        };
        before += &format!("let mut {name} = {value};\n");
        arguments += &format!("{passed}, ");
        if !buffers.is_empty() {
            after += &format!("buffers.extend({name}.iter().map(|it| {buffers}));\n");
        }
    }
    let function = entry.source["fn ".len()..].split('(').next().unwrap_or_default();
    format!(
        "pub fn call(mut given: Given) -> Result<Results> {{\n{before}\
        let result = {function}({arguments})?;\nlet mut buffers = Vec::<Result<_>>::new();\n{after}\
        Ok((result, buffers.into_iter().collect::<Result<_>>()?))\n}}\n"
    )
}

pub fn accepted(entries: &[&Entry]) -> String {
    let modules: String = entries.iter().map(|entry| module(entry, &caller(entry))).collect();
    let rows = entries.iter().map(|Entry { group, name, source, .. }| {
        format!("Accepted {{ group: {group:?}, source: {source:?}, call: {name}::call }},\n")
    });
    format!("{modules}pub const ALL: &[Accepted] = &[\n{}];\n", String::from_iter(rows))
}

/// The functions, and a table of what rustc must say about which of their lines.
pub fn rejected(entries: &[&Entry]) -> (String, String) {
    let (mut modules, mut rows) = (String::new(), String::new());
    for entry in entries {
        let first = modules.lines().count() + 1;
        modules += &module(entry, "");
        let (lines, codes) = match entry.needless[..] {
            [at] => (first + 1 + at..=first + 1 + at, vec![&"needless-sync"]),
            _ => (first..=modules.lines().count(), Vec::from_iter(&entry.codes)),
        };
        let Entry { group, source, .. } = entry;
        rows += &format!(
            "Rejected {{ group: {group:?}, source: {source:?}, lines: {lines:?}, codes: &{codes:?} }},\n"
        );
    }
    (modules, format!("&[\n{rows}]"))
}
