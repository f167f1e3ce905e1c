//! The ways to make and use lists of streams and events, and rings whose depth is not a constant.

use crate::check;

const POOL: &str = "let all: Vec<_> = (0..n).map(|_| gpu.stream()).collect();";
const FILLED: &str = "a.fill(&mut x, 1); let e = a.record();";

#[test]
fn streams_may_be_pushed_beside_other_things() {
    let make = "let (mut all, mut scratch) = (Vec::new(), Vec::new());
        for _ in 0..n { all.push(gpu.stream()); scratch.push(gpu.zeros::<u32>(4)); }";
    let each = "for i in 0..list.len()";
    for body in [
        format!("{each} {{ all[i % n].fill(&mut scratch[«0¦i % n»], 1); }}"),
        format!(
            "{each} {{ all[i % n].fill(&mut list[i], 1); }}
             {each} {{ all[«0¦i % all.len()»].fill(&mut list[i], 2); }}"
        ),
    ] {
        check("write-after-write", &format!("{make} {body}"));
    }
}

#[test]
fn a_stream_that_is_pushed_later_has_not_waited() {
    let push = "all.push(gpu.stream());";
    for fork in ["for s in &all { s.wait(e); }", "for i in 0..all.len() { all[i].wait(e); }"] {
        check(
            "read-after-write",
            &format!(
                "let mut all = Vec::new(); {push} {FILLED} «{fork} {push}¦{push} {fork}»
                 all[n].copy(&x, &mut y);"
            ),
        );
    }
}

#[test]
fn a_list_has_as_many_streams_as_it_was_made_with() {
    for (items, count) in [("(0..n)", "n"), ("list.iter()", "list.len()")] {
        check(
            "read-after-write",
            &format!(
                "let all: Vec<_> = {items}.map(|_| gpu.stream()).collect(); {FILLED}
                 for i in 0..{count} «/ 2¦» {{ all[i].wait(e); }}
                 for (i, s) in all.iter().enumerate() {{ s.copy(&x, &mut list[i]); }}"
            ),
        );
    }
    check(
        "write-after-write",
        "let all: [_; «3¦2»] = from_fn(|_| gpu.stream());
         for i in 1..all.len() { all[i].fill(&mut x, 1); }",
    );
    // A range that ends below zero is empty, and the code after it runs.
    check(
        "write-after-write",
        "let k: i32 = state.k; let all: Vec<_> = (0..k).map(|_| gpu.stream()).collect();
         if k < 0 { a.fill(&mut x, 1); «b¦a».fill(&mut x, 2); }",
    );
}

#[test]
fn events_may_be_collected_as_they_are_recorded() {
    let spread = "for i in 0..list.len() { all[i % n].fill(&mut list[i], 1); }";
    for ends in [
        format!("{spread} let ends: Vec<_> = all.iter()«.skip(1)¦».map(|s| s.record()).collect();"),
        "let ends = (0..list.len()).map(|i| { all[i % n].fill(&mut list[i], 1); all[«0¦i % n»].record() })
             .collect::<Vec<_>>();"
            .to_owned(),
    ] {
        let read = "for e in ends { a.wait(e); } a.copy(&list[3], &mut x);";
        check("read-after-write", &format!("{POOL} {ends} {read}"));
    }
}

#[test]
fn the_rows_of_a_grid_may_be_arrays_and_have_a_length() {
    for row in ["[gpu.event(); 2]", "vec![gpu.event(); 2]"] {
        check(
            "read-after-write",
            &format!(
                "let mut done = vec![{row}; n];
                 for i in 0..n {{ for j in 0..done[i].len() {{
                     a.fill(&mut state.t[i][j], 1); done[i][j] = a.record();
                 }} }}
                 b.wait(done[3][«0¦1»]); b.copy(&state.t[3][1], &mut x);"
            ),
        );
    }
}

#[test]
fn a_loop_may_wait_for_the_events_that_are_there() {
    for wait in [
        "for e in &done { if let Some(e) = e { b.wait(*e) } }",
        "for e in done.iter().flatten() { b.wait(*e); }",
    ] {
        check(
            "read-after-write",
            &format!(
                "let mut done = vec![None; n];
                 for i in 0..n {{ a.fill(&mut list[i], 1); done[i] = Some(«b¦a».record()); }}
                 {wait} b.copy(&list[0], &mut x);"
            ),
        );
    }
}

#[test]
fn a_branch_may_pick_any_stream_of_a_list() {
    let pick = "let s = if c { &all[i % n] } else { &a }; s.fill(&mut list[i], 1);";
    for next in ["«a¦s».fill(&mut list[i], 2);", "if c { all[«0¦i % n»].fill(&mut list[i], 2); }"]
    {
        check("write-after-write", &format!("{POOL} for i in 0..list.len() {{ {pick} {next} }}"));
    }
    // The index is evaluated after the branch has ended.
    check(
        "escape",
        &format!("{POOL} let s = if c {{ let k = n / 2; &all[«k¦n / 2»] }} else {{ &a }};"),
    );
}

#[test]
fn a_list_that_is_replaced_holds_other_buffers() {
    for replace in ["replace(&mut state.beams, next)", "take(&mut state.beams)"] {
        check(
            "write-after-read",
            &format!(
                "a.copy(&state.beams[n], &mut x); keep(«&mut state.beams¦{replace}»);
                 b.fill(&mut state.beams[0], 1);"
            ),
        );
    }
    check("host-access", "a.copy(&x, &mut h); «¦a.sync();» keep(replace(&mut *h, next));");
}

#[test]
fn an_index_passes_no_reference() {
    check(
        "read-after-write",
        "let mut ring: Vec<_> = (0..2).map(|_| gpu.zeros(n)).collect();
         let column = «pick(&ring)¦&state.columns[\"id\"]»; let lanes = [gpu.stream(), gpu.stream()];
         for (i, start) in (0..state.rows).step_by(n).enumerate() {
             let slot = &mut ring[i % 2];
             lanes[i % 2].copy(&column[start..start + n], &mut y[start..start + n]);
             lanes[i % 2].fill(&mut slot, 0);
         }",
    );
}

#[test]
fn streams_of_a_list_may_all_wait_before_their_steps() {
    for body in [
        format!(
            "{FILLED} let (s, t) = (&all[x.len()], &all[y.len()]); s.wait(e); «¦t.wait(e);»
             s.copy(&x, &mut list[0]); t.copy(&x, &mut list[1]);"
        ),
        "let mut done = vec![gpu.event(); list.len()];
         for i in 0..list.len() { a.fill(&mut list[i], 1); done[i] = a.record(); }
         for i in 0..list.len() { all[i % n].wait(done[i]); }
         for i in 0..list.len() { all[«(i + 1)¦i» % n].copy(&list[i], &mut state.out[i]); }"
            .to_owned(),
    ] {
        check("read-after-write", &format!("{POOL} {body}"));
    }
}

#[test]
fn a_list_of_a_constant_length_takes_turns_like_any_other() {
    check(
        "write-after-write",
        "let all: [_; 3] = from_fn(|_| gpu.stream());
         for k in 0..n { for i in 0..list.len() {
             if state.skip() { continue; }
             all[«k¦i» % all.len()].fill(&mut list[i], 1);
         } }",
    );
}

#[test]
fn a_step_that_has_waited_for_a_tile_stands_for_the_one_before() {
    check(
        "write-after-write",
        "let lanes = [gpu.stream(), gpu.stream(), gpu.stream()];
         let mut done = vec![vec![gpu.event(); list.len()]; n];
         for i in 0..n { for j in 0..list.len() {
             if i > «1¦0» { lanes[i % 3].wait(done[i - 1][j]); }
             lanes[i % 3].fill(&mut list[j], 1); done[i][j] = lanes[i % 3].record();
         } }",
    );
}

#[test]
fn a_later_loop_relies_on_the_waits_of_an_earlier_one() {
    let body = "let mut done = vec![vec![gpu.event(); list.len()]; n];
        for m in 0..list.len() { for k in 0..n {
            if k > 0 { all[k].wait(done[k - 1][m]); }
            all[k].copy(&state.t[k][m], &mut state.t[k + 1][m]);
            done[k][m] = all[k].record();
        } }
        for m in 0..list.len() { for k in 0..n { all[k].copy(&state.t[k «+ 2¦»][m], &mut state.out[k]); } }";
    check("read-after-write", &format!("{POOL} {body}"));
}

#[test]
fn the_last_stream_of_a_list_may_be_next_to_the_first() {
    for (code, first, second) in [
        (
            "read-after-write",
            "all[d].fill(&mut list[d], 1);",
            "let r = (d + 1) % n; all[d].wait(done[«(d + n - 1) % n¦r»]); all[d].copy(&list[r], &mut state.out[d]);",
        ),
        (
            "write-after-read",
            "all[d].copy(&list[(d + 1) % n], &mut state.out[d]);",
            "all[d].wait(done[«d.saturating_sub(1)¦(d + n - 1) % n»]); all[d].fill(&mut list[d], 1);",
        ),
    ] {
        let body = format!(
            "let mut done = vec![gpu.event(); n];
             for d in 0..n {{ {first} done[d] = all[d].record(); }} for d in 0..n {{ {second} }}"
        );
        check(code, &format!("{POOL} {body}"));
    }
}

#[test]
fn a_remainder_that_may_wrap_twice_stays_a_remainder() {
    for slot in ["(d + «2 * n¦n + 1») % (n + 2)", "«(d + n) % (n - 1)¦(d + n) % n + 1»"] {
        let body = format!("for d in 0..n {{ a.launch(k(&list[d], &mut list[{slot}]), 1); }}");
        check("write-after-read", &body);
    }
}

#[test]
fn a_ring_may_have_any_depth() {
    for (slot, next) in [("let slot = i % n;", ""), ("", "slot = (slot + 1) % n;")] {
        let body = format!(
            "let mut used = vec![gpu.event(); n]; let mut slot = 0;
             for i in 0..x.len() {{ {slot}
                 a.wait(used[«(slot + 1) % n¦slot»]); a.fill(&mut list[slot], 1);
                 b.wait(a.record()); b.copy(&list[slot], &mut y); used[slot] = b.record(); {next}
             }}"
        );
        check("write-after-read", &body);
    }
}
