//! The schedules of sequential programs: their shapes, and that they keep the program's meaning.

use std::collections::BTreeSet;

use gpu_pipeline_compiler::order::ir::{Op, Program, SiteId, Stmt, StreamId, each_stmt};
use gpu_pipeline_compiler::order::report::FaultKind;
use gpu_pipeline_compiler::order::schedule::{Awaited, Constraints, Order, Schedule, schedule};

use crate::generate::program;
use crate::judge::find_fault;
use crate::notation::{line, parse};
use crate::random::seeds;
use crate::simulate::simulate;
use crate::trace::{Act, trace};

/// A line's comment `// graph` or `// test` puts its last loop or `if` under that constraint.
fn constraints(text: &str, program: &Program) -> Constraints {
    let marked = |comment: &str| {
        let mut sites = Vec::new();
        each_stmt(&program.body, &mut |stmt| {
            let is_marked =
                text.lines().nth(line(stmt.site) - 1).is_some_and(|l| l.ends_with(comment));
            sites.extend((is_marked && !stmt.op.blocks()[0].is_empty()).then_some(stmt.site));
        });
        sites
    };
    Constraints { graphs: marked("// graph"), tests: marked("// test") }
}

fn scheduled(text: &str) -> Schedule {
    let program = parse(text);
    let (schedule, report) = schedule(&program, &constraints(text, &program)).unwrap();
    assert!(report.faults.is_empty(), "{:?}", report.faults);
    assert_eq!(find_fault(&schedule.apply(&program), 100), None);
    schedule
}

/// The numbers of streams, events, stream waits and host waits.
fn shape(text: &str) -> [usize; 4] {
    let schedule = scheduled(text);
    let orders = || schedule.before.values().chain(schedule.after.values()).flatten();
    let waits = orders().filter(|order| matches!(order, Order::Wait { .. })).count();
    let syncs = orders().filter(|order| matches!(order, Order::Sync { .. })).count();
    [schedule.streams as usize, schedule.events as usize, waits, syncs]
}

fn host_waits(text: &str) -> Vec<(usize, Awaited, usize)> {
    let schedule = scheduled(text);
    let orders =
        schedule.before.iter().flat_map(|(site, orders)| orders.iter().map(move |o| (site, o)));
    let host_wait = |(site, order): (&SiteId, &Order)| match order {
        Order::Sync { on, if_on_host } => Some((line(*site), *on, if_on_host.len())),
        _ => None,
    };
    orders.filter_map(host_wait).collect()
}

fn eight_branches() -> String {
    let branches: String = (0..8).map(|k| format!("s.k(r(x), w(y[{k}]));\n")).collect();
    let inputs: String = (0..8).map(|k| format!("r(y[{k}]), ")).collect();
    format!("{branches}s.k({inputs}w(x));\n")
}

#[test]
fn a_chain_stays_on_one_stream_with_no_events() {
    let text = "host(input, output); s.k(r(input), w(a));
        for i in 0..m { s.k(r(a), w(b)); swap(a, b); }
        if c { s.k(rw(a)); } else { s.k(r(a), w(b)); s.k(r(b), w(a)); }
        s.k(r(a), w(output));";
    assert_eq!(shape(text), [1, 0, 0, 1]);
}

#[test]
fn a_diamond_takes_two_streams_and_two_events() {
    assert_eq!(
        shape("s.k(w(a)); s.k(r(a), w(b)); s.k(r(a), w(c)); s.k(r(a), r(b), r(c));"),
        [2, 2, 2, 0]
    );
}

#[test]
fn a_step_gives_up_a_stream_that_a_later_one_needs_more() {
    assert_eq!(shape("s.k(w(a)); s.k(w(b)); s.k(r(a), r(b)); s.k(r(a));"), [2, 1, 1, 0]);
}

#[test]
fn eight_branches_in_a_loop_run_side_by_side() {
    assert_eq!(shape(&format!("for i in 0..m {{\n{}}}", eight_branches())), [8, 8, 14, 0]);
}

#[test]
fn the_trips_of_an_inner_loop_run_side_by_side() {
    let text = "for i in 0..m {
        for j in 0..8 { s.k(r(x), w(y[j * q..(j + 1) * q])); }
        s.k(r(y), w(x));
    }";
    assert_eq!(shape(text), [8, 8, 14, 0]);
}

#[test]
fn chunks_overlap_on_as_many_streams_as_there_are_slots() {
    let text = "dev(b[3]); host(input, output);
        for i in 0..m {
            s.k(r(input[i * q..(i + 1) * q]), w(b[i % 3]));
            s.k(r(b[i % 3]), w(output[i * q..(i + 1) * q]));
        }";
    assert_eq!(shape(text), [3, 0, 0, 3]);
}

#[test]
fn no_more_than_eight_streams_are_used() {
    let steps: String = (0..30).map(|k| format!("s.k(w(x{k}));\n")).collect();
    assert_eq!(shape(&steps), [8, 0, 0, 0]);
}

#[test]
fn the_host_waits_only_for_what_it_reads() {
    let text = "host(h);
        s.k(r(x), w(h));
        s.k(w(x));
        cpu(r(h));
        cpu(r(h));";
    assert!(matches!(host_waits(text)[..], [(4, Awaited::Event(_), 0)]));
}

#[test]
fn a_host_wait_for_unknown_memory_is_conditional() {
    assert_eq!(host_waits("opaque(p);\ns.k(w(p));\n"), [(3, Awaited::Stream(StreamId(0)), 1)]);
}

#[test]
fn faults_that_no_schedule_cures_are_reported() {
    let text = "dev(u); host(h);
        s.k(r(u));
        s.k(r(x), w(x));
        for i in 0..m { // graph
            s.k(w(h));
            cpu(r(h));
        }";
    let program = parse(text);
    let (_, report) = schedule(&program, &constraints(text, &program)).unwrap();
    let found: Vec<_> = report.faults.iter().map(|fault| (line(fault.site), fault.kind)).collect();
    assert_eq!(
        found,
        [(2, FaultKind::UnwrittenRead), (3, FaultKind::WriteAfterRead), (6, FaultKind::HostAccess)]
    );
}

/// Checks that a block has no host wait, that every stream in it is reached from `home` by events
/// recorded in it, and that `home` waits for them all in the end. Returns how many there are.
fn assert_sealed(block: &[Stmt], home: StreamId) -> usize {
    let (mut forked, mut loose) = (BTreeSet::from([home]), BTreeSet::new());
    let mut events = std::collections::BTreeMap::new();
    each_stmt(block, &mut |stmt| match &stmt.op {
        Op::Step { stream, .. } => {
            assert!(stream.ring.iter().all(|stream| forked.contains(stream)));
            loose.extend(stream.ring.iter().filter(|&&stream| stream != home));
        }
        Op::Record { event, stream } => {
            assert!(forked.contains(&stream.ring[0]));
            events.insert(event.ring[0], stream.ring[0]);
        }
        Op::Wait { stream, event } => {
            let source = events[&event.ring[0]];
            forked.insert(stream.ring[0]);
            loose.retain(|&loose: &StreamId| stream.ring[0] != home || loose != source);
        }
        op => assert!(!matches!(op, Op::Sync(_))),
    });
    assert!(loose.is_empty());
    forked.len()
}

#[test]
fn a_loop_on_a_device_flag_forks_and_joins_within_each_trip() {
    let text = format!(
        "host(h); s.k(w(flag)); s.k(r(h), w(x));
        while true {{ // test
            s.k(r(flag));
            if any() {{ break; }}
            {} s.k(r(x), w(flag));
        }}
        s.k(r(y[3]), w(h));",
        eight_branches()
    );
    let schedule = scheduled(&text);
    let home = schedule.stream_of[&SiteId(300)].ring[0];
    let program = schedule.apply(&parse(&text));
    let graph = program.body.iter().find(|stmt| matches!(stmt.op, Op::Loop { .. })).unwrap();
    assert_eq!(assert_sealed(graph.op.blocks()[0], home), 8);
}

#[test]
fn a_branch_on_a_device_flag_starts_on_the_stream_of_its_test() {
    let text = "s.k(w(a)); s.k(w(b)); s.k(w(flag));
        s.k(r(flag));
        if any() { // test
            s.k(rw(a));
            s.k(rw(b));
        }
        s.k(r(b));";
    let schedule = scheduled(text);
    let home = schedule.stream_of[&SiteId(200)].ring[0];
    let program = schedule.apply(&parse(text));
    let at = program.body.iter().position(|stmt| matches!(stmt.op, Op::If { .. })).unwrap();
    assert_eq!(program.body[at - 1].site, SiteId(200));
    assert_eq!(assert_sealed(program.body[at].op.blocks()[0], home), 2);
}

#[test]
fn random_programs_give_their_sequential_results_in_any_legal_order() {
    let mut overlapped = 0;
    for seed in seeds(0..25) {
        let mut text = program(seed, true);
        if seed % 3 == 0 {
            text = text.replacen("0..m {", "0..m { // graph", 1);
        }
        let program = parse(&text);
        let Ok((schedule, report)) = schedule(&program, &constraints(&text, &program)) else {
            continue;
        };
        let is_curable = report.faults.iter().any(|fault| fault.fix.is_some());
        assert!(!is_curable || text.contains("// graph"), "seed {seed}: {report:?}\n{text}");
        if !report.faults.is_empty() {
            continue;
        }
        let applied = schedule.apply(&program);
        assert_eq!(find_fault(&applied, 30), None, "seed {seed}\n{text}");
        for path in 0..10 {
            let (sequential, acts) = (trace(&program, path), trace(&applied, path));
            assert_eq!(
                simulate(&acts, Some(path)),
                simulate(&sequential, None),
                "seed {seed}\n{text}"
            );
            let is_aside = |act: &Act| matches!(act, Act::Step(StreamId(1..), _));
            overlapped += usize::from(acts.iter().any(is_aside));
        }
    }
    assert!(overlapped > 0);
}
