//! Times the checker and the scheduler on programs of growing size.
//!
//! Run it with `cargo bench -p gpu-pipeline-compiler --bench order`. Each figure is the median of
//! five runs, and the last column is its cost per launch relative to the smallest size.

use std::time::{Duration, Instant};

use fastrand::Rng;
use gpu_pipeline_compiler::order::check;
use gpu_pipeline_compiler::order::ir::*;
use gpu_pipeline_compiler::order::schedule::{Constraints, schedule};

const SIZES: [u32; 3] = [1_000, 3_000, 10_000];

/// A sequential program in which each launch reads two recent buffers and writes one of `buffers`.
fn sequential(launches: u32, buffers: u32, in_loop: bool) -> Program {
    let mut rng = Rng::with_seed(1);
    let launch = |at: u32| {
        let roots = [at + buffers - rng.u32(4..16), at + buffers - rng.u32(16..32), at];
        let access = |((root, mode), id)| Access {
            id: AccessId(id),
            place: Place { root: RootId(root % buffers), path: Vec::new() },
            mode,
            through: None,
            memory: Some(Memory::Device),
        };
        let modes = [Mode::Read, Mode::Read, Mode::Write];
        let accesses = roots.into_iter().zip(modes).zip(3 * at..).map(access).collect();
        Stmt { site: SiteId(at), op: Op::Step { stream: Slot::one(StreamId(0)), accesses } }
    };
    let mut body: Vec<_> = (0..launches).map(launch).collect();
    if in_loop {
        let op = Op::Loop { label: LabelId(0), counter: VarId(0), guard: Cond::Unknown, body };
        body = vec![Stmt { site: SiteId(launches), op }];
    }
    let op = Op::Return { written: Vec::new() };
    body.push(Stmt { site: SiteId(launches + 1), op });
    Program { body, streams: 1, natural: vec![true], ..Program::default() }
}

fn median(mut run: impl FnMut()) -> Duration {
    let mut times = [(); 5].map(|()| {
        let start = Instant::now();
        run();
        start.elapsed()
    });
    times.sort();
    times[2]
}

fn main() {
    println!(
        "{:<28} {:>8} {:>7} {:>12} {:>9} {:>10}",
        "", "launches", "events", "schedule ms", "check ms", "per launch"
    );
    for (name, is_pooled, in_loop) in [
        ("a buffer each", false, false),
        ("64 buffers", true, false),
        ("64 buffers, in a loop", true, true),
    ] {
        let mut baseline = None;
        for launches in SIZES {
            let program = sequential(launches, if is_pooled { 64 } else { launches }, in_loop);
            let plan = || schedule(&program, &Constraints::default()).expect("within the limits").0;
            let scheduled = plan().apply(&program);
            assert_eq!(scheduled.streams, 8);
            let scheduling = median(|| drop(plan()));
            let checking = median(|| assert!(check(&scheduled).is_ok_and(|r| r.faults.is_empty())));
            let each = checking.as_secs_f64() / f64::from(launches);
            let [scheduling, checking] =
                [scheduling, checking].map(|time| time.as_secs_f64() * 1e3);
            let (events, ratio) = (scheduled.events, each / *baseline.get_or_insert(each));
            println!(
                "{name:<28} {launches:>8} {events:>7} {scheduling:>12.1} {checking:>9.1} {ratio:>10.2}"
            );
        }
    }
}
