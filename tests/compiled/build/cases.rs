//! Reads `cases/`, whose functions are correct and carry their faulty twins in comments.
//!
//! `// twin: CODE` above a function gives its twin's verdict. In the twin, a line that ends with
//! `// fix` is missing, and one that ends with `// was: STATEMENT` is that statement.

use crate::Entry;

pub fn read() -> std::io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for file in ["missing_edges", "host_memory", "wrong_stream", "patterns"] {
        let text = std::fs::read_to_string(format!("cases/{file}.rs"))?.replace("\r\n", "\n");
        entries.extend(text.split_inclusive("\n}\n").flat_map(case));
    }
    Ok(entries)
}

fn case(text: &str) -> impl Iterator<Item = Entry> + use<> {
    let (comments, rest) = text.split_once("\nfn ").expect("a case is a function");
    let (name, _) = rest.split_once('(').expect("a function has parameters");
    let fixed = Entry::new("case", name.to_owned(), format!("fn {rest}"));
    assert!(fixed.codes.is_empty(), "the oracle finds {:?} in {name}", fixed.codes);
    let verdict = comments.lines().find_map(|line| line.strip_prefix("// twin: "));
    let twin = verdict.map(|verdict| twin(&fixed, verdict));
    [fixed].into_iter().chain(twin)
}

fn twin(fixed: &Entry, verdict: &str) -> Entry {
    let lines = fixed.source.lines().map(|line| match line.split_once("// was: ") {
        Some((_, statement)) => statement,
        None if line.ends_with("// fix") => "",
        None => line,
    });
    let name = format!("{}_twin", fixed.name);
    let mut twin = Entry::new("case", name, lines.collect::<Vec<_>>().join("\n"));
    match verdict {
        "compiles" | "needless-sync" => assert!(twin.codes.is_empty(), "{} races", twin.name),
        code => {
            let found = twin.codes.get(code).copied();
            twin.codes =
                [found.unwrap_or_else(|| panic!("{} has {:?}", twin.name, twin.codes))].into();
        }
    }
    if verdict == "needless-sync" {
        twin.needless.extend(fixed.source.lines().position(|line| line.contains("// was: ")));
    }
    twin
}
