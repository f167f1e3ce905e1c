//! Writes pipelines: an idiom or free-form code, the waits that it lacks, and then slips.

mod grammar;
pub(crate) mod lines;
mod mutate;

use std::collections::HashSet;

use fastrand::Rng;

use self::grammar::Grammar;
use crate::vocabulary::PARAMETERS;
use crate::{Bounds, Fault, Program, Verdict};

/// A generated function named `generated`, and the oracle's verdict on it.
pub struct Specimen {
    /// The function, without its attribute.
    pub source: String,
    /// The same, ready to run.
    pub program: Program,
    /// Whether no path within [`Bounds::USUAL`] breaks a rule.
    pub is_sound: bool,
}

/// How many changed copies of each program are tried.
const MUTANTS: usize = 8;

/// A program that is usually sound, and then variations of it.
pub fn family(seed: u64) -> Vec<Specimen> {
    let rng = &mut Rng::with_seed(seed);
    let mut parent = Draft::new(rng);
    let mut family = Vec::from_iter(parent.repair(rng));
    for _ in 0..MUTANTS {
        let mut child = parent.clone();
        for _ in 0..rng.choice([1, 1, 1, 2]).unwrap_or(1) {
            _ = (0..4).find_map(|_| child.mutate(rng));
        }
        // Mending a slip gives a sound program with waits in less usual places.
        let specimen = if rng.usize(..5) == 0 { child.repair(rng) } else { child.judge().0 };
        family.extend(specimen.filter(|new| family.iter().all(|old| old.source != new.source)));
    }
    family
}

/// The same work for `#[gpu_pipeline(auto)]`: no streams, events or waits. `None` if it cannot do
/// without them, as when it polls an event or calls `pending`.
pub fn without_streams(source: &str) -> Option<String> {
    let kept = source.lines().filter(|line| {
        let names = [
            "gpu.stream()",
            "gpu.event()",
            "= &lanes",
            "= &pool",
            "= None",
            "let mut issued",
            "drop(brief)",
        ];
        !lines::is_ordering(line) && !names.iter().any(|name| line.contains(name))
    });
    let source = lines::join(kept.map(|line| match lines::stream(line) {
        Some(stream) => line.replacen(&format!("{stream}."), "gpu.", 1),
        None => line.replace("lane in &lanes", "_ in 0..2").replace("lane in &pool", "_ in 0..2"),
    }));
    let needs_streams = source.contains(".pending(") || Program::read(&source).is_none();
    if needs_streams { None } else { Some(source) }
}

fn pick<T>(rng: &mut Rng, options: impl Iterator<Item = T>) -> Option<T> {
    let mut options: Vec<_> = options.collect();
    (!options.is_empty()).then(|| options.swap_remove(rng.usize(..options.len())))
}

const STREAMS: [&str; 4] = ["up", "work", "down", "side"];
const DEVICE_LOCALS: [&str; 6] = ["x", "y", "z", "slots", "tiles", "pair"];
const OTHER_LOCALS: [&str; 22] = [
    "lanes", "staging", "values", "stage", "ready", "done", "free", "filled", "drained", "e0",
    "e1", "e2", "e3", "cur", "count", "offset", "first", "busy", "pool", "kept", "latest",
    "issued",
];

/// A body, and what its declarations need.
#[derive(Clone)]
struct Draft {
    body: Vec<String>,
    depth: usize,
    width: usize,
    /// What follows the `let` of `pool`.
    pool: String,
    /// The device buffers that come from `gpu.zeros`.
    zeroed: Vec<&'static str>,
    takes_length_from_input: bool,
}

impl Draft {
    fn new(rng: &mut Rng) -> Self {
        let mut grammar = Grammar::default();
        let [depth, width] = ["$depth", "$width"]
            .map(|rule| grammar.expand(rule, rng).parse().expect("ring sizes are numbers"));
        let body = lines::split(&grammar.expand("@body", rng));
        let pool = grammar.expand("@pool", rng);
        Self { body, depth, width, pool, zeroed: Vec::new(), takes_length_from_input: rng.bool() }
    }

    fn declaration(&self, name: &str) -> String {
        let ring = |len, item: &str| format!("[{}]", vec![item; len].join(", "));
        let is_zeroed = self.zeroed.contains(&name);
        let buffer = if is_zeroed { "gpu.zeros::<u32>(n)" } else { "gpu.alloc::<u32>(n)" };
        let value = match name {
            "lanes" => return format!("let lanes = {};", ring(self.width, "gpu.stream()")),
            "pool" => return format!("let {};", self.pool),
            "latest" => "None",
            "issued" => "Vec::new()",
            "kept" => "Vec::<Device<u32>>::new()",
            _ if STREAMS.contains(&name) => return format!("let {name} = gpu.stream();"),
            "x" | "y" | "z" => buffer,
            "slots" | "tiles" => &ring(self.depth, buffer),
            "pair" => &ring(2, buffer),
            "staging" => "gpu.pinned::<u32>(n)",
            "values" => "vec![0_u32; n]",
            "stage" => &ring(self.depth, "gpu.pinned::<u32>(n)"),
            "filled" | "drained" => &format!("[gpu.event(); {}]", self.depth),
            "cur" | "count" | "offset" => "0_usize",
            "first" => "true",
            "busy" => "false",
            _ => "gpu.event()",
        };
        format!("let mut {name} = {value};")
    }

    /// The function, and the line on which the body starts.
    fn source(&self) -> (String, usize) {
        let words = self.body.iter().flat_map(|line| lines::words(line)).map(|(_, word)| word);
        let mut used: HashSet<_> = words.chain(["gpu", "n"]).collect();
        if used.contains("pool") {
            used.extend(lines::words(&self.pool).map(|(_, word)| word));
        }
        let mut head = Vec::new();
        if self.takes_length_from_input && used.contains("input") && used.remove("n") {
            head.push("let n = input.len();".to_owned());
        }
        let parameters = PARAMETERS.iter().filter(|(name, ..)| used.contains(name));
        // Outside a step, `&mut state` is plain Rust, which needs the variable to be `mut`.
        let is_borrowed =
            |line: &String| line.contains("&mut state") && lines::stream(line).is_none();
        let parameters = Vec::from_iter(parameters.map(|(name, ty, _)| match *name {
            "state" if self.body.iter().any(is_borrowed) => format!("mut state: {ty}"),
            _ => format!("{name}: {ty}"),
        }));
        head.insert(0, format!("fn generated({}) -> Result<u32> {{", parameters.join(", ")));
        let locals = STREAMS.iter().chain(&DEVICE_LOCALS).chain(&OTHER_LOCALS);
        head.extend(locals.filter(|name| used.contains(*name)).map(|name| self.declaration(name)));
        head.push("let mut total = 0_u32;".to_owned());
        let all = head.iter().chain(&self.body).map(String::as_str).chain(["Ok(total)", "}"]);
        (lines::join(all), head.len() + 1)
    }

    /// The specimen, if it is worth having, and its first fault, with lines as indices of the body.
    fn judge(&self) -> (Option<Specimen>, Option<Fault>) {
        let (source, start) = self.source();
        let Some(program) = Program::read(&source) else { return (None, None) };
        let fault = match program.judge(Bounds::USUAL) {
            Verdict::Pointless => return (None, None),
            Verdict::Sound => None,
            Verdict::Faulty(faults) => Some(Fault {
                line: faults[0].line - start,
                earlier: faults[0].earlier.map(|line| line - start),
                ..faults[0]
            }),
        };
        (Some(Specimen { source, program, is_sound: fault.is_none() }), fault)
    }

    /// Adds waits and first writes until the oracle finds no fault, or for so long.
    fn repair(&mut self, rng: &mut Rng) -> Option<Specimen> {
        let mut previous = None;
        for _ in 0..10 {
            let (specimen, fault) = self.judge();
            let Some(fault) = fault else { return specimen };
            let line = self.body.get(fault.line).cloned().unwrap_or_default();
            match fault.earlier {
                None => self.initialise(&line, rng),
                Some(earlier) => {
                    let pair = Some((line, self.body[earlier].clone()));
                    let is_stubborn = pair == previous;
                    self.order(earlier, fault.line, is_stubborn, rng);
                    previous = pair;
                }
            }
        }
        self.judge().0
    }

    fn initialise(&mut self, line: &str, rng: &mut Rng) {
        let unwritten = DEVICE_LOCALS.into_iter().filter(|name| !self.zeroed.contains(name));
        let unwritten: Vec<_> = unwritten.collect();
        let named =
            lines::words(line).find_map(|(_, it)| unwritten.iter().find(|name| **name == it));
        match named {
            Some(name) if name.len() == 1 && rng.bool() => {
                let stream = STREAMS[rng.usize(..2)];
                self.body.insert(0, format!("{stream}.fill(&mut {name}, 1);"));
            }
            Some(name) => self.zeroed.push(name),
            None => self.zeroed.extend(unwritten),
        }
    }

    /// Makes line `later` wait for the step on line `earlier`.
    fn order(&mut self, earlier: usize, later: usize, is_stubborn: bool, rng: &mut Rng) {
        let first = lines::stream(&self.body[earlier]).unwrap_or("gpu").to_owned();
        let event = ["e0", "e1", "e2", "e3"]
            .into_iter()
            .find(|name| self.body.iter().all(|line| !line.contains(name)))
            .filter(|_| !is_stubborn && (!STREAMS.contains(&&*first) || rng.bool()));
        let waiter = self.body.get(later).and_then(|line| lines::stream(line));
        let wait = match (waiter, event) {
            (Some(waiter), Some(event)) => format!("{waiter}.wait({event});"),
            (None, Some(event)) => format!("{event}.sync();"),
            _ if is_stubborn || !STREAMS.contains(&&*first) => "gpu.sync();".to_owned(),
            (Some(waiter), None) if rng.usize(..6) > 0 => {
                format!("{waiter}.wait({first}.record());")
            }
            _ => format!("{first}.sync();"),
        };
        self.body.insert(later, wait);
        if let Some(event) = event {
            let after = earlier + 1 + usize::from(later <= earlier);
            self.body.insert(after, format!("{event} = {first}.record();"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A program that it cannot read is dropped, so a whole idiom could go untested unnoticed.
    #[test]
    fn the_oracle_reads_all_that_the_idioms_write() {
        for seed in 0..2000 {
            let (source, _) = Draft::new(&mut Rng::with_seed(seed)).source();
            assert!(Program::read(&source).is_some(), "{source}");
        }
    }
}
