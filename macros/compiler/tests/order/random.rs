//! Compares the checker with concrete runs of random programs.
//!
//! Each program is mended one suggested line at a time, so most of those checked are only just
//! faulty or only just sound. `ORDER_SEEDS=a..b` picks the programs for a longer run.

use std::ops::Range;

use gpu_pipeline_compiler::order::check;
use gpu_pipeline_compiler::order::ir::{EventId, Op, SiteId, Slot, StreamId};
use gpu_pipeline_compiler::order::report::{Fault, Fix, Needless, Report};

use crate::generate::{STREAMS, program};
use crate::judge::find_fault;
use crate::notation::{line, parse};

/// How many paths are tried in a program that is accepted, and in one that seems wrongly refused.
const PATHS: u64 = 150;
const PATHS_BEFORE_BLAME: u64 = 5_000;
const MAX_FIXES: usize = 12;

pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(range) = std::env::var("ORDER_SEEDS") else { return default };
    let (start, end) = range.split_once("..").expect("ORDER_SEEDS is a range, as in 0..1000");
    start.parse().unwrap()..end.parse().unwrap()
}

#[derive(Debug, Default)]
struct Tally {
    accepted: u32,
    rightly_refused: u32,
    wrongly_refused: u32,
    needless_waits: u32,
}

#[test]
fn verdicts_fixes_and_warnings_agree_with_concrete_runs() {
    let mut tally = Tally::default();
    seeds(0..25).for_each(|seed| mend(seed, &mut tally));
    println!("{tally:?}");
    assert!(tally.accepted > 0 && tally.rightly_refused > 0 && tally.needless_waits > 0);
    assert!(tally.wrongly_refused * 100 <= tally.accepted + tally.wrongly_refused, "{tally:?}");
}

fn verdict(seed: u64, text: &str, tally: &mut Tally) -> Option<Report> {
    check(&parse(text))
        .inspect_err(|limit| {
            println!("seed {seed} was refused because {limit}\n{text}");
            tally.wrongly_refused += 1;
        })
        .ok()
}

fn mend(seed: u64, tally: &mut Tally) {
    let mut text = program(seed, false);
    let Some(mut report) = verdict(seed, &text, tally) else { return };
    for _ in 0..MAX_FIXES {
        let Some(fault) = report.faults.first().cloned() else {
            return accept(seed, &text, &report.needless, tally);
        };
        if find_fault(&parse(&text), PATHS_BEFORE_BLAME).is_none() {
            println!("seed {seed} seems wrongly refused: {fault:?}\n{text}");
            tally.wrongly_refused += 1;
            return;
        }
        tally.rightly_refused += 1;
        let Some(mended) = fixed(&text, &fault) else { return };
        let Some(next) = verdict(seed, &mended, tally) else { return };
        report = next;
        let remains = report.faults.iter().any(|other| identity(other) == identity(&fault));
        assert!(!remains, "seed {seed}: the fix fails for {fault:?}\n{mended}");
        text = mended;
    }
}

fn accept(seed: u64, text: &str, needless: &[Needless], tally: &mut Tally) {
    if let Some(fault) = find_fault(&parse(text), PATHS) {
        panic!("seed {seed}: missed a fault on {fault}\n{text}");
    }
    tally.accepted += 1;
    tally.needless_waits += needless.len() as u32;
    let advised = parse(text).rewritten(&mut |stmt, fresh, block| {
        let Some(wait) = needless.iter().find(|wait| wait.site == stmt.site) else {
            return block.push(stmt);
        };
        for &(waiter, waited) in &wait.instead {
            let event = || Slot::one(EventId(u32::MAX));
            block.push(fresh(Op::Record { event: event(), stream: Slot::one(waited) }));
            block.push(fresh(Op::Wait { stream: Slot::one(waiter), event: event() }));
        }
    });
    if let Some(fault) = find_fault(&advised, if needless.is_empty() { 0 } else { PATHS }) {
        panic!("seed {seed}: {needless:?} were needed on {fault}\n{text}");
    }
}

fn identity(fault: &Fault) -> impl PartialEq + use<> {
    let earlier = fault.earlier.as_ref().map(|e| (e.access, e.stream, e.closed.map(line)));
    (line(fault.site), fault.access, fault.stream, earlier)
}

fn wait_line(waiter: StreamId, waited: StreamId) -> String {
    format!("{}.wait({}.record()); ", STREAMS[waiter.0 as usize], STREAMS[waited.0 as usize])
}

fn fixed(text: &str, fault: &Fault) -> Option<String> {
    let earlier = fault.earlier.as_ref()?.stream;
    let sync = format!("{}.sync(); ", STREAMS[earlier.0 as usize]);
    let (site, addition) = match fault.fix? {
        Fix::Wait => (fault.site, wait_line(fault.stream?, earlier)),
        Fix::SyncStream => (fault.site, sync),
        Fix::SyncAll => (fault.site, "gpu.sync(); ".into()),
        Fix::SyncBeforeClose(site) => (site, sync),
    };
    Some(edit(text, site, |old| format!("{addition}{old}")))
}

/// Rewrites a site's line. The final return's line is the one after the last.
fn edit(text: &str, site: SiteId, rewrite: impl Fn(&str) -> String) -> String {
    let mut lines: Vec<String> = text.split('\n').map(String::from).collect();
    lines[line(site) - 1] = rewrite(&lines[line(site) - 1]);
    lines.join("\n")
}
