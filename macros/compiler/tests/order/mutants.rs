//! Makes small mistakes in the sound programs of `programs/`, and checks that none slips through.
//!
//! Random programs seldom need the proof's finer reasoning. These sit right at its edge.

use fastrand::Rng;
use gpu_pipeline_compiler::order::check;

use crate::judge::find_fault;
use crate::notation::parse;
use crate::random::seeds;
use crate::verdicts::{programs, without};

const FILES: [&str; 5] = [
    include_str!("programs/field.txt"),
    include_str!("programs/flow.txt"),
    include_str!("programs/idioms.txt"),
    include_str!("programs/ranges.txt"),
    include_str!("programs/rings.txt"),
];

const SLIPS: [(&str, &str); 22] = [
    ("0..", "1.."),
    ("1..", "0.."),
    ("..m", "..m - 1"),
    ("..n", "..n - 1"),
    (" + 1", ""),
    (" + 1", " + 2"),
    (" - 1", ""),
    (" - 1", " + 1"),
    (" 2", " 3"),
    (" 3", " 2"),
    (" 0", " 1"),
    (" < ", " <= "),
    (" >= ", " > "),
    (" > ", " >= "),
    (" == ", " != "),
    ("[i", "[1 + i"),
    ("[l]", "[l + 1]"),
    ("[k]", "[0]"),
    ("]", " + 1]"),
    ("min(", "max("),
    ("(r(", "(w("),
    (" r(", " w("),
];

fn mutate(text: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    let is_whole = |line: &str| {
        line.matches('{').count() == line.matches('}').count() && !line.contains("else")
    };
    let is_free = |line: &str| {
        is_whole(line) && !["dev(", "host(", "streams(", "events("].iter().any(|d| line.contains(d))
    };
    let at = rng.usize(..lines.len());
    match rng.u8(..12) {
        0 if is_free(&lines[at]) => lines[at].clear(),
        1 if at > 0 && is_free(&lines[at]) && is_free(&lines[at - 1]) => lines.swap(at, at - 1),
        2 if is_free(&lines[at]) && !lines[at].contains("let ") => {
            let cond = rng.choice(["any()", "c", "m > 2", "i != 2", "i % 2 == 0"]).unwrap();
            lines[at] = format!("if {cond} {{ {} }}", lines[at].split("//").next().unwrap());
        }
        _ if is_free(&lines[at]) || !is_whole(&lines[at]) => {
            let line = &mut lines[at];
            let slips = SLIPS
                .iter()
                .flat_map(|&(old, new)| line.match_indices(old).map(move |m| (m.0, old, new)));
            if let Some((start, old, new)) = rng.choice(slips.collect::<Vec<_>>()) {
                line.replace_range(start..start + old.len(), new);
            }
        }
        _ => {}
    }
    lines.join("\n").replace(".. + 1]", "..]")
}

#[test]
fn no_mutant_with_a_fault_is_accepted() {
    let originals =
        FILES.iter().flat_map(|file| programs(file)).map(|(_, text)| without('-', &text));
    // Concrete runs know nothing of provisos or pending results, and long programs are slow.
    let originals: Vec<_> = originals
        .filter(|text| text.len() < 420 && !text.contains("opaque(") && !text.contains("pending("))
        .collect();
    let (mut accepted, mut rejected) = (0, 0);
    for seed in seeds(0..60) {
        let mut rng = Rng::with_seed(seed);
        let original = rng.choice(&originals).unwrap();
        let text = (0..rng.u8(2..6)).fold(original.clone(), |text, _| mutate(&text, &mut rng));
        let program = parse(&text);
        if check(&program).is_ok_and(|report| report.faults.is_empty()) {
            assert_eq!(find_fault(&program, 200), None, "seed {seed}\n{text}");
            accepted += 1;
        } else {
            rejected += 1;
        }
    }
    println!("{accepted} mutants accepted, {rejected} rejected");
    assert!(accepted > 0 && rejected > 0);
}
