//! Streams, events, callees and graphs.

use gpu_pipeline_compiler::order::report::Proviso;
use gpu_pipeline_compiler::pipeline::diagnose;
use proc_macro2::TokenStream;

use crate::{WAIT, check, function};

#[test]
fn a_graph_names_what_prevents_it() {
    for obstacle in [
        "println!(\"{i}\");",
        "other!();",
        "a.sync();",
        "a.fill(&mut x, next(gpu));",
        "if c { return Ok(()); }",
    ] {
        check(
            "unsupported",
            &format!("#[graph] for i in 0..n {{ a.fill(&mut x[..i], 1); «{obstacle}¦» }}"),
        );
    }
}

#[test]
fn a_wait_that_misses_is_explained() {
    let notes = |body| diagnose(TokenStream::new(), function(body)).remove(0).notes.join("\n");
    let early = notes("let e = a.record();\na.fill(&mut x, 1);\nb.wait(e);\nb.fill(&mut x, 2);");
    assert!(
        early.contains("line 4 waits for an event that was recorded on line 2, before"),
        "{early}"
    );
    let wrong = notes("a.copy(&x, &mut h);\nb.sync();\nshow(h[0]);");
    assert!(wrong.contains("line 3 waits for `b`, not for `a`"), "{wrong}");
}

#[test]
fn two_arguments_of_run_are_checked_against_each_other() {
    check("write-after-read", "a.run(other(gpu, &list[n], &mut list[«n¦n + 1»]));");
}

#[test]
fn a_callee_is_a_step_of_its_stream_however_it_is_called() {
    for (callee, reader) in [
        ("a.run(state.forward(gpu, &mut x));", "x"),
        ("a.run(state.onload(gpu));", "state.weights"),
        ("a.run(Layer::forward(gpu, &mut x));", "x"),
        ("for stage in &state.stages { a.run(stage.apply(gpu, &mut x)); }", "x"),
        ("a.run(state.stage(n).apply(gpu, &mut x));", "x"),
        ("a.run(other(gpu, &mut x[n..]));", "x[..n + 1]"),
        ("let z = a.run(other(gpu, &x));", "z"),
        ("#[graph] for _ in 0..n { a.run(other(gpu, &mut x)); }", "x"),
        ("while a.test(&list[0]) { a.run(other(gpu, &mut x)); }", "x"),
    ] {
        check("read-after-write", &format!("{callee} {WAIT} b.copy(&{reader}, &mut y);"));
    }
    check("write-after-read", "a.run(other(gpu, &x[..n], &mut x[«0¦n»..]));");
    check("host-access", "a.copy(&x, &mut h); «¦a.sync();» b.run(other(gpu, Some(&h)));");
}

#[test]
fn a_gpu_in_a_field_and_a_stream_with_no_name_are_checked_too() {
    let codes = |body: &str| {
        let source = format!("fn f(&mut self) -> R {{ {body} Ok(()) }}");
        let findings = diagnose(TokenStream::new(), source.parse().unwrap()).into_iter();
        Vec::from_iter(findings.filter(|it| it.unless.is_none()).map(|it| it.code().to_owned()))
    };
    let fill = |field| format!("self.gpu.stream().fill(&mut self.{field}, 1);");
    assert_eq!(codes(&(fill("x") + &fill("x"))), ["write-after-write"]);
    assert_eq!(codes(&(fill("x") + &fill("y"))), [""; 0]);
}

#[test]
fn any_number_of_streams_must_all_be_joined() {
    for pool in ["(0..n).map(|_| gpu.stream()).collect()", "from_fn(|_| gpu.stream())"] {
        for spread in [
            "for i in 0..list.len() { all[i % all.len()].fill(&mut list[i], 1); }",
            "for (p, s) in list.iter_mut().zip(all.iter().cycle()) { s.fill(&mut p, 1); }",
        ] {
            let join = "«a.wait(all[0].record());¦for s in &all { a.wait(s.record()); }»";
            check(
                "read-after-write",
                &format!("let all = {pool}; {spread} {join} a.copy(&list[n], &mut x);"),
            );
        }
    }
}

const POOL: &str = "let all: Vec<_> = (0..n).map(|_| gpu.stream()).collect();";

#[test]
fn a_list_of_streams_is_joined_by_any_loop_over_all_of_it() {
    let spread = "for i in 0..list.len() { all[i % n].fill(&mut list[i], 1); }";
    for join in [
        "for i in «1¦0»..all.len() { a.wait(all[i].record()); }",
        "for i in 0..n«- 1¦» { all[i].sync(); }",
        "for s in all.iter()«.skip(1)¦» { let e = s.record(); a.wait(e); }",
        "let mut ends = Vec::new(); for s in &all { ends.push(«b¦s».record()); } for e in &ends { a.wait(e); }",
        "for s in &all { «s.wait(a.record())¦a.wait(s.record())»; }",
    ] {
        check("read-after-write", &format!("{POOL} {spread} {join} a.copy(&list[3], &mut x);"));
    }
}

#[test]
fn only_the_streams_of_a_list_that_have_waited_are_after_a_step() {
    let start = "a.fill(&mut x, 1); let e = a.record();";
    let each = "for i in 0..list.len() { all[i % all.len()].copy(&x, &mut list[i]); }";
    for body in [
        format!("for i in «1¦0»..all.len() {{ all[i].wait(e); }} {each}"),
        format!("for i in 0..all.len()«- 1¦» {{ all[i].wait(e); }} {}", each.replace("all.len()", "n")),
        format!("for s in all.iter()«.take(2)¦» {{ s.wait(e); }} {each}"),
        "all[0].wait(e); all[1].wait(e); all[0].copy(&x, &mut y); all[«2¦1»].copy(&x, &mut h); gpu.sync();".into(),
        "all[1].wait(e); all[«3¦0»].wait(e); all[1].copy(&x, &mut y); all[0].copy(&x, &mut list[0]);".into(),
        "for i in «1¦0»..all.len() { all[i].wait(e); } for i in (0..n).rev() { all[i % all.len()].copy(&x, &mut list[i]); }".into(),
        "let mut i = 0; all[i].wait(e); «i += 1;¦» all[i].copy(&x, &mut y);".into(),
        "all[3].wait(e); let s = if c { &all[«2¦3»] } else { &a }; s.copy(&x, &mut y);".into(),
        // A stream that is late in the list cannot pass a step on to an earlier one.
        "all[1].wait(e); for s in &all { s.wait(b.record()); b.wait(s.record()); } «all[0]¦b».copy(&x, &mut y);".into(),
    ] {
        check("read-after-write", &format!("{POOL} {start} {body}"));
    }
}

#[test]
fn a_later_pass_is_in_order_on_the_same_stream_of_a_list() {
    for (each, stream, part) in [
        ("for i in 0..list.len()", "all[«(i + 1)¦i» % n]", "list[i]"),
        ("for i in 0..n", "all[i«+ 1¦»]", "x[i * n..(i + 1) * n]"),
        ("for (i, r) in chunks(x.len(), 4).enumerate()", "all[i % «2¦n»]", "x[r]"),
    ] {
        let first = if each.ends_with("..n") { "all[i]" } else { "all[i % n]" };
        let passes = format!(
            "{each} {{ {first}.fill(&mut {part}, 1); }} {each} {{ {stream}.fill(&mut {part}, 2); }}"
        );
        check("write-after-write", &format!("{POOL} {passes}"));
    }
    let passes = "for i in 1..list.len() { all[i % n].fill(&mut list[i], 1); }
        for (k, i) in (0..list.len()).rev().enumerate() { all[«k¦i» % n].fill(&mut list[i], 2); }";
    check("write-after-write", &format!("{POOL} {passes}"));
}

#[test]
fn a_stream_of_a_list_keeps_its_own_order_after_a_neighbour_has_waited() {
    for (stages, before) in [("0..n", "k - 1"), ("(0..n).rev()", "k + 1")] {
        let body = format!(
            "let mut done = vec![gpu.event(); n];
             for j in 0..x.len() {{ for k in {stages} {{
                 if k > 0 && k + 1 < n {{ all[k].wait(done[{before}]); }}
                 all[«j¦k»].fill(&mut list[k], 1); done[k] = all[k].record();
             }} }}"
        );
        check("write-after-write", &format!("{POOL} {body}"));
    }
}

#[test]
fn a_wavefront_may_take_turns_on_a_list_of_streams() {
    let body = "let mut done = vec![vec![gpu.event(); n]; n];
        for i in 1..n { for j in 1..n {
            let s = &all[(i + j) % all.len()];
            s.wait(done[i - 1][j]); «¦s.wait(done[i][j - 1]);»
            s.launch(k(&state.t[i - 1][j], &state.t[i][j - 1], &mut state.t[i][j]), 1);
            done[i][j] = s.record();
        } }";
    check("read-after-write", &format!("{POOL} {body}"));
}

#[test]
fn each_tile_needs_its_own_event() {
    for fill in [
        "let mut done = vec![gpu.event(); n]; for i in 0..n { a.fill(&mut list[i], 1); done[i] = a.record(); }",
        "let mut done = Vec::new(); for i in 0..n { a.fill(&mut list[i], 1); done.push(a.record()); }",
    ] {
        for read in [
            "for i in 0..n { b.wait(done[«0¦i»]); b.copy(&list[i], &mut x); }",
            "for i in 1..n { b.wait(done[i«- 1¦»]); b.copy(&list[i], &mut x); }",
            "for i in (0..n).rev() { «¦b.wait(done[i]);» b.copy(&list[i], &mut x); }",
            "for e in done.iter()«.skip(1)¦» { b.wait(e); } b.copy(&list[0], &mut x);",
            "«done[3] = gpu.event();¦» for i in 0..n { b.wait(done[i]); b.copy(&list[i], &mut x); }",
        ] {
            check("read-after-write", &format!("{fill} {read}"));
        }
    }
    check(
        "read-after-write",
        "let mut done = vec![gpu.event(); n];
         for i in 0..n { «done[i] = a.record(); a.fill(&mut list[i], 1);¦a.fill(&mut list[i], 1); done[i] = a.record();» }
         for i in 0..n { b.wait(done[i]); b.copy(&list[i], &mut x); }",
    );
    check(
        "read-after-write",
        "let mut done = [[gpu.event(); 2]; 2]; a.fill(&mut x, 1); done[1][0] = a.record();
         b.wait(done[«0][1¦1][0»]); b.copy(&x, &mut y);",
    );
}

#[test]
fn each_tile_of_a_grid_needs_its_own_event() {
    let each = "for i in 0..n { for j in 0..list.len() {";
    for grid in ["vec![vec![gpu.event(); list.len()]; n]", "vec![vec![gpu.event(); n]; n]"] {
        let fill = format!(
            "let mut done = {grid}; {each} a.fill(&mut state.tiles[i][j], 1); done[i][j] = a.record(); }} }}"
        );
        let read = "b.copy(&state.tiles[i][j], &mut x); } }";
        for wait in [
            "b.wait(done[«j][i¦i][j»]);",
            "b.wait(done[«0¦i»][j]);",
            "b.wait(done[i][«0¦j»]);",
            "«done[i][0] = gpu.event();¦» b.wait(done[i][j]);",
            "for e in &done[«0¦i»] { b.wait(e); }",
            "for row in done.iter()«.skip(1)¦» { for e in row { b.wait(e); } }",
        ] {
            check("read-after-write", &format!("{fill} {each} {wait} {read}"));
        }
    }
}

#[test]
fn a_wait_for_a_pending_orders_none_of_the_functions_own_steps() {
    check(
        "read-after-write",
        "a.fill(&mut x, 1); b.wait(«&state.upload¦a.record()»); b.copy(&x, &mut y);",
    );
    check("unsupported", "«#[graph]¦» { b.wait(&state.upload); b.copy(&x, &mut y); }");
}

#[test]
fn a_wait_that_may_pass_a_pending_on_is_not_called_needless() {
    let codes = |first: &str| {
        let body = format!("{first} b.wait(a.record()); b.fill(&mut x, 1);");
        let findings = diagnose(TokenStream::new(), function(&body));
        Vec::from_iter(findings.iter().map(|it| it.code().to_owned()))
    };
    assert_eq!(codes(""), ["needless-sync"]);
    assert_eq!(codes("a.wait(&state.upload);"), [""; 0]);
}

#[test]
fn rows_are_collected_only_if_their_length_cannot_change() {
    let grid = "let done: Vec<_> = (0..{ note(); 2 }).map(|_| vec![gpu.event(); k]).collect();";
    check("escape", &format!("let «mut¦» k = n; {grid} b.wait(done[1][0]);"));
    let rows = "let done: [Vec<_>; 3] = from_fn(|_| vec![gpu.event(); n]); b.wait(done[1][0]);";
    assert_eq!(crate::errors(rows), [""; 0]);
}

#[test]
fn a_row_of_a_grid_cannot_be_changed_whole() {
    for change in
        ["done[0].push(a.record());", "done[0] = vec![a.record(); n];", "done.swap(0, 1);"]
    {
        let grid = "let mut done = vec![vec![gpu.event(); n]; n];";
        check("escape", &format!("{grid} «{change}¦done[0][1] = a.record();»"));
    }
}

#[test]
fn a_wait_for_every_event_of_a_list_orders_all_that_they_recorded() {
    for wait in
        ["for i in «1¦0»..n { done[i].sync(); }", "for e in done.iter()«.take(3)¦» { e.sync(); }"]
    {
        for record in [
            "let mut done = vec![gpu.event(); n]; for i in 0..n { a.copy(&x, &mut h[i..=i]); done[i] = a.record(); }",
            "let mut done = Vec::new(); for i in 0..n { a.copy(&x, &mut h[i..=i]); done.push(a.record()); }",
        ] {
            check("host-access", &format!("{record} {wait} show(&h);"));
        }
    }
}

#[test]
fn an_event_orders_the_host_only_where_it_is_there_and_has_happened() {
    check(
        "host-access",
        "a.copy(&x, &mut h); let e = a.record(); if «!¦»e.is_ready() { show(h[0]); }",
    );
    for (absent, slot) in [("None", "e"), ("[None; 2]", "e[1]"), ("vec![None; n]", "e[1]")] {
        for before in
            ["«¦e = Some(a.record());»", "e = Some(a.record()); «if let Some(_old) = e.take() {}¦»"]
        {
            let before = before
                .replace("e =", &format!("{slot} ="))
                .replace("e.take", &format!("{slot}.take"));
            let body = format!(
                "let mut e = {absent}; {slot} = Some(b.record()); if c {{ a.copy(&x, &mut h); {before} }}
                 if let Some(it) = {slot} {{ it.sync(); }} show(h[0]);"
            );
            check("host-access", &body);
        }
    }
}

#[test]
fn only_launches_that_both_update_can_be_atomic() {
    let unless = |second: &str| {
        let body = format!("a.launch(k(&mut x), 1); {second}");
        Vec::from_iter(diagnose(TokenStream::new(), function(&body)).iter().map(|it| it.unless))
    };
    assert_eq!(unless("b.launch(k(&mut x), 1);"), [Some(Proviso::Atomic)]);
    assert_eq!(unless("b.launch(k(&x), 1);"), [None]);
    assert_eq!(unless("b.fill(&mut x, 1);"), [None]);
    // An atomic update does not stand for the plain write before it.
    let body = "a.fill(&mut x, 0); a.launch(k(&mut x), 1); b.launch(k(&mut x), 1);";
    assert!(diagnose(TokenStream::new(), function(body)).iter().any(|it| it.unless.is_none()));
}

#[test]
fn a_loop_on_the_device_is_checked_like_any_other() {
    for repeat in [
        "#[graph] loop { a.fill(&mut x, 1); if !a.test(&list[0]) { break } }",
        "#[graph] while a.test(&list[0]) { a.copy(&x, &mut y); swap(x, y); }",
        "#[graph] { if let Some(k) = state.k { a.fill(&mut x, k); } }",
        "#[graph] { match n { 0 => a.fill(&mut x, 1), _ => {} } }",
    ] {
        check("read-after-write", &format!("{repeat} {WAIT} b.copy(&x, &mut h);"));
    }
    // Two trips of a rotation do not give the names their buffers back.
    check(
        "unsupported",
        "let mut z = gpu.zeros::<u32>(n);
         #[graph] while a.test(&list[0]) { a.copy(&x, &mut y); swap(x, y); «swap(y, &mut z);¦» }",
    );
}

#[test]
fn a_task_graph_still_keeps_the_arguments_of_one_step_apart() {
    check(
        "write-after-read",
        "for k in 0..n { for i in k + 1..n { for j in k «¦+ 1»..=i {
             a.launch(gemm(&state.t[i][k], &state.t[j][k], &mut state.t[i][j]), 1);
         } } }",
    );
}

#[test]
fn a_stream_that_a_branch_picks_may_be_either() {
    let picked = "let s = if c { &a } else { &b }; s.fill(&mut x, 1);";
    check("write-after-write", &format!("{picked} «a¦s».fill(&mut x, 2);"));
    check("write-after-write", &format!("{picked} if «!¦»c {{ a.fill(&mut x, 2); }}"));
    check(
        "host-access",
        "let ring = [gpu.stream(), gpu.stream()]; ring[1].fill(&mut h, 1); ring.iter()«.take(1)¦».for_each(|s| s.sync()); h[0] = 1;",
    );
}

#[test]
fn any_event_of_a_list_that_was_filled_after_a_step_is_after_it() {
    let list = "let mut marks = vec![gpu.event(); x.len()]; a.fill(&mut y, 1);";
    let wait = "if n < marks.len() { b.wait(marks[n]); } else { a.sync(); } b.fill(&mut y, 2);";
    check(
        "write-after-write",
        &format!("{list} for i in «1¦0»..x.len() {{ marks[i] = a.record(); }} {wait}"),
    );
}

#[test]
fn an_event_that_is_asked_after_a_comparison_orders_the_host() {
    let start = "a.copy(&x, &mut h); let e = a.record();";
    for test in [
        "if n == 1 «||¦&&» e.is_ready() { show(h[0]); }",
        "if n == 1 «&&¦||» !e.is_ready() { note(); } else { show(h[0]); }",
    ] {
        check("host-access", &format!("{start} {test}"));
    }
}

#[test]
fn a_swap_of_buffers_passes_no_reference() {
    check(
        "write-after-write",
        "let (mut p, mut q, mut r) = (gpu.zeros(n), gpu.zeros(n), gpu.zeros(n));
         a.fill(&mut «p¦r», 1); let found = pick(&mut p, &mut q); b.fill(&mut found, 2);
         swap(&mut p, &mut r);",
    );
}

#[test]
fn events_are_taken_in_the_order_that_rust_evaluates_them() {
    check(
        "host-access",
        "let mut done = Vec::new(); done[0] = { done.push(gpu.event()); a.record() };
         a.copy(&x, &mut h); «¦a.sync();» show(h[0]);",
    );
    check(
        "unsupported",
        "let ring = [gpu.stream(), gpu.stream()];
         let _events = [a.record(), ring[«a.run(other(gpu, &mut x))¦n».min(1)].record()];",
    );
    check("unsupported", "state.counts[a.run(other(gpu))] += «b.run(other(gpu))¦1»;");
}

#[test]
fn for_each_takes_any_iterator_and_any_body() {
    for repeat in [
        "Range { start: 0, end: 2 }.zip(&ring).for_each(|(_, s)| s.sync());",
        "ring.iter().for_each(|s| #[allow(unused)] { s.sync(); });",
    ] {
        let body = format!("let ring = [gpu.stream(), gpu.stream()]; {repeat}");
        assert_eq!(crate::errors(&body), [""; 0], "{repeat}");
    }
}

#[test]
fn a_raw_label_is_the_same_as_a_plain_one() {
    check(
        "unsupported",
        "'a: for _ in 0..2 { «'r#a¦'b»: for _ in 0..2 { a.fill(&mut x, 1); continue 'a; } }",
    );
}
