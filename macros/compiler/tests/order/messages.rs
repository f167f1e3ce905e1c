//! The details of a report that its wording depends on.

use gpu_pipeline_compiler::order::check;
use gpu_pipeline_compiler::order::ir::{SiteId, StreamId};
use gpu_pipeline_compiler::order::report::{Fault, Fix, Turn};

use crate::notation::{line, parse};

fn only_fault(text: &str) -> Fault {
    let faults = check(&parse(text)).unwrap().faults;
    assert_eq!(faults.len(), 1, "{faults:?}");
    faults[0].clone()
}

#[test]
fn a_race_names_both_places_and_both_streams() {
    let fault = only_fault("a.k(w(x));\nb.k(r(x));");
    let earlier = fault.earlier.unwrap();
    assert_eq!((line(earlier.site), earlier.stream), (1, StreamId(0)));
    assert_eq!((line(fault.site), fault.stream), (2, Some(StreamId(1))));
    assert_eq!((fault.fix, fault.unproved, earlier.trips_ago), (Some(Fix::Wait), false, None));
    assert_eq!(fault.path, []);
}

#[test]
fn a_lapped_ring_says_how_many_trips_ago() {
    for depth in 1..5 {
        let slot = format!("b[i % {depth}]");
        let text =
            format!("for i in 0..m {{ a.k(w({slot})); c.wait(a.record()); c.k(r({slot})); }}");
        assert_eq!(only_fault(&text).earlier.unwrap().trips_ago.unwrap().1, depth);
    }
}

#[test]
fn a_fault_names_the_branch_that_skips_its_wait() {
    let fault = only_fault("a.k(w(x));\nif any() { a.sync(); }\nb.k(r(x));");
    assert!(matches!(fault.path[..], [Turn::Branch(site, false)] if line(site) == 2));
}

#[test]
fn a_fault_names_no_branch_that_makes_no_difference() {
    assert_eq!(only_fault("a.k(w(x)); if c { c.wait(a.record()); } b.k(r(x));").path, []);
}

#[test]
fn a_fault_names_the_loop_that_may_make_no_trip() {
    let fault = only_fault("dev(x); for i in 0..m { s.k(w(x)); } s.k(r(x));");
    assert!(matches!(fault.path[..], [Turn::NoTrips(_)]));
}

#[test]
fn ranges_that_only_may_overlap_are_said_to_be_unproved() {
    assert!(only_fault("a.k(w(x[0..p])); b.k(w(x[q..n]));").unproved);
    assert!(!only_fault("a.k(w(x[0..4])); b.k(w(x[3..8]));").unproved);
    assert!(!only_fault("a.k(w(x[p..q])); b.k(w(x[p..q]));").unproved);
    assert!(!only_fault("a.k(w(x[p..q])); b.k(w(x));").unproved);
}

#[test]
fn a_dropped_stream_must_be_waited_for_before_it_goes() {
    let fault = only_fault("host(h); s.k(w(h));\nclose(s);\ncpu(r(h));");
    assert_eq!(fault.fix, Some(Fix::SyncBeforeClose(SiteId(200))));
}

#[test]
fn no_one_wait_mends_a_ring_of_streams() {
    let fault = only_fault("streams(s[2]); for i in 0..m { s[i % 2].k(rw(x)); }");
    assert_eq!(fault.fix, Some(Fix::SyncAll));
}

#[test]
fn two_arguments_of_one_step_have_no_fix() {
    assert_eq!(only_fault("s.k(r(x), w(x));").fix, None);
}

#[test]
fn a_replaceable_host_wait_names_its_replacement() {
    let report = check(&parse("a.k(w(x)); gpu.sync(); b.k(r(x));")).unwrap();
    assert_eq!(report.needless[0].instead, [(StreamId(1), StreamId(0))]);
}
