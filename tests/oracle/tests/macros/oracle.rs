//! The oracle itself, on programs whose verdicts follow from the rules at a glance.

use gpu_pipeline_oracle::{Bounds, Program, Verdict};

fn program(body: &str) -> Program {
    let source = format!(
        "fn f(gpu: &Gpu, n: usize, trips: usize, output: &mut Pinned<u32>) -> Result<u32> {{
            let (a, b) = (gpu.stream(), gpu.stream());
            let (mut x, mut y) = (gpu.zeros::<u32>(n), gpu.alloc::<u32>(n));
            {body}
            Ok(0)
        }}"
    );
    Program::read(&source).expect("the oracle knows every construct here")
}

/// Each program is sound, and has the one fault without the part between its `/**/`s.
#[test]
fn each_rule_needs_its_wait() {
    let twins = [
        (
            "read-after-write",
            "a.fill(&mut x, 1); /**/ b.wait(a.record()); /**/ b.copy(&x, &mut y);",
        ),
        ("write-after-read", "a.copy(&x, &mut y); /**/ a.sync(); /**/ b.fill(&mut x, 1);"),
        ("write-after-write", "a.fill(&mut x[..3], 1); b.fill(&mut x[2 /**/ + 1 /**/ ..], 1);"),
        (
            "unwritten-read",
            "for _ in 0..trips /**/ + 1 /**/ { a.fill(&mut y, 1); } a.copy(&y, &mut x);",
        ),
        ("host-access", "a.fill(&mut output, 1); /**/ a.sync(); /**/ output[0] = 1; a.sync();"),
        (
            "host-access",
            "{ let h = gpu.pinned(n); a.copy(&h, &mut x); /**/ a.sync(); /**/ } a.sync();",
        ),
        ("undrained", "a.copy(&output, &mut x); /**/ a.record().sync(); /**/"),
        (
            "write-after-write",
            "let mut e = a.record(); a.fill(&mut x, 1); /**/ e = a.record(); /**/
            b.wait(e); b.fill(&mut x, 2);",
        ),
        (
            "write-after-write",
            "a.fill(&mut x, 1); for i in 0..trips { if i == 6 { /**/ a.sync(); /**/ b.fill(&mut x, 1); } }",
        ),
        (
            "host-access",
            "a.fill(&mut output, 1); let e = a.record();
            if /**/ ! /**/ !e.is_ready() { output[0] = 1; } a.sync();",
        ),
        (
            "write-after-write",
            "let pool = (0..trips + 1).map(|_| gpu.stream()).collect();
            for lane in &pool { lane.fill(&mut x, 1); /**/ lane.sync(); /**/ }",
        ),
        (
            "write-after-write",
            "a.fill(&mut y, 1); /**/ b.wait(a.record()); /**/
            let found = if trips == 3 { &mut y } else { &mut x }; b.fill(&mut found, 2);",
        ),
        (
            "read-after-write",
            "let made = a.run(derived(gpu, &x, 1)); /**/ b.wait(a.record()); /**/ b.copy(&made, &mut y);",
        ),
        (
            "read-after-write",
            "let z = gpu.zeros(n); a.launch(tally(&z, &mut x, 1), n); b.launch(tally(&z, &mut x, 1), n);
            /**/ b.wait(a.record()); /**/ b.copy(&x, &mut y);",
        ),
        (
            "write-after-write",
            "a.fill(&mut x, 1); /**/ for _ in 0..trips { swap(&mut x, &mut y); } /**/
            b.fill(&mut x, 2);",
        ),
        (
            "write-after-write",
            "for _ in 0..trips { swap(&mut x, &mut y); }
            a.fill(&mut x, 1); /**/ a.sync(); /**/ b.fill(&mut x, 2);",
        ),
        ("undrained", "let h = gpu.pinned(n); a.copy(&x, &mut h); /**/ let kept = a.pending(h); /**/"),
    ];
    for (code, body) in twins {
        assert!(matches!(program(body).judge(Bounds::USUAL), Verdict::Sound), "{body}");
        let faulty: String = body.split("/**/").step_by(2).collect();
        let faults = program(&faulty).faults(Bounds::USUAL);
        assert!(
            !faults.is_empty() && faults.iter().all(|it| it.code == code),
            "{body}: {faults:?}"
        );
    }
}

#[test]
fn a_program_with_dead_code_counts_for_nothing() {
    let dead = program("if n < n { a.fill(&mut x, 1); }");
    assert!(matches!(dead.judge(Bounds::USUAL), Verdict::Pointless));
}
