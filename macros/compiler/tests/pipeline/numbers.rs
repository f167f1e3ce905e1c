//! What the proof knows about numbers, lengths and conditions, and when it must forget.

use crate::check;

#[test]
fn every_way_to_change_a_bound_is_seen() {
    for change in [
        "k = n / 2;",
        "k -= 1;",
        "k <<= 1;",
        "(k, _) = (n, 0);",
        "[k] = [n];",
        "set(&mut k);",
        "k.clone_from(&n);",
        "set!(k);",
        "set! { k => 1 }",
        "let ref mut r = k; *r = 0;",
        "match k { ref mut r => *r = 0 }",
        "if let ref mut r @ 1.. = k { *r = 0 }",
        "let (_p, _q) = (if c { b.sync() }, set(&mut k));",
        "for _ in 0..n { k /= 2; }",
        "for _ in from_fn(|| { k /= 2; None }) { b.sync(); }",
        "println!(\"{}\", { k = 0; 1 });",
        "let mut j = 0; swap(&mut k, &mut j);",
        "#[cfg(test)] { k = 0; }",
    ] {
        let body = format!(
            "let mut k = n; a.fill(&mut x[..k], 1); «{change}¦println!(\"{{k}} {{}}\", k.min(3));» \
             b.fill(&mut x[k..], 2);"
        );
        check("write-after-write", &body);
    }
}

#[test]
fn every_way_to_change_a_field_is_seen() {
    for change in
        ["state.k = 0;", "state.reset();", "reset(state);", "*state = new();", "m!(state.j);"]
    {
        let body = format!(
            "a.fill(&mut x[..state.k], 1); «{change}¦state.j += state.k;» \
             b.fill(&mut x[state.k..], 2);"
        );
        check("write-after-write", &body);
    }
}

#[test]
fn a_length_is_followed_until_its_list_may_change() {
    check(
        "write-after-write",
        "a.fill(&mut x[..state.v.len()], 1); «state.v.pop();¦show(state.v.len());»
         b.fill(&mut x[state.v.len()..], 2);",
    );
}

#[test]
fn a_condition_is_followed_until_it_may_change() {
    for (declaration, test, change) in [
        ("let mut p = c;", "p", "p = !p;"),
        ("", "state.on", "state.toggle();"),
        ("let mut t = make();", "t > 0.5", "t = make();"),
        ("let mut k = n;", "k % 2 == 0", "k += 1;"),
    ] {
        let body = format!(
            "{declaration} if {test} {{ a.fill(&mut x, 1); }} «{change}¦»
             if !({test}) {{ b.fill(&mut x, 2); }}"
        );
        check("write-after-write", &body);
    }
}

#[test]
fn a_ring_may_take_its_depth_from_a_constant_or_its_own_length() {
    for (faulty, depth) in [("2", "SLOTS"), ("2", "ring.len()"), ("2", "streams.len()")] {
        check(
            "write-after-write",
            &format!(
                "let streams = [gpu.stream(), gpu.stream(), gpu.stream()];
                 let mut ring = [gpu.alloc::<u8>(n), gpu.alloc::<u8>(n), gpu.alloc::<u8>(n)];
                 for i in 0..n {{ streams[i % {depth}].fill(&mut ring[i % «{faulty}¦{depth}»], 1); }}"
            ),
        );
    }
    check("unsupported", "«¦const DEPTH: usize = 2;» let _done = [gpu.event(); DEPTH];");
}

#[test]
fn chunks_of_a_constant_size_are_disjoint() {
    check(
        "read-after-write",
        "for part in chunks(n, SIZE) { a.fill(&mut x[part], 1); «¦b.wait(a.record());»
         b.copy(&x[part], &mut y[part]); }",
    );
}

#[test]
fn an_assertion_is_a_fact_unless_a_release_build_drops_it() {
    check(
        "write-after-write",
        "let (i, j) = pair(); «debug_assert¦assert»!(i <= j, \"{i} is past {j}\");
         a.fill(&mut x[..i], 1); b.fill(&mut x[j..], 2);",
    );
    check(
        "unwritten-read",
        "«assert_eq¦assert_ne»!(n, 0); let mut z = gpu.alloc::<u32>(1);
         for _ in 0..n { a.fill(&mut z, 1); } a.copy(&z, &mut x);",
    );
}

#[test]
fn a_range_of_a_range_stays_within_it() {
    check("write-after-write", "a.fill(&mut x[..«9¦8»][..n], 1); b.fill(&mut x[8..][..n], 2);");
}

#[test]
fn an_iterator_of_unknown_length_is_not_trusted_backwards() {
    check(
        "write-after-write",
        "for (i, _) in «items()¦state.v.iter()».enumerate().rev() {
             a.fill(&mut list[i], 1); b.wait(a.record()); b.fill(&mut list[i], 2);
         }",
    );
}

#[test]
fn a_length_tells_nothing_in_a_statement_that_may_change_it() {
    check(
        "write-after-write",
        "a.fill(&mut state.list[0], 1); a.sync();
         a.fill(&mut x[..state.list.len()], «take(state.list.pop())¦next()»);
         b.fill(&mut x[state.list.len()..], 1);",
    );
}

#[test]
fn chunks_whose_size_is_a_difference_are_disjoint() {
    check(
        "write-after-write",
        "let (ring, hop) = ([gpu.stream(), gpu.stream()], n - x.len() + 1);
         for (i, part) in chunks(y.len(), hop).enumerate() { ring[i % 2].fill(&mut y[«part.start..¦part»], 1); }",
    );
}

#[test]
fn a_length_is_that_of_the_moment_when_rust_reads_it() {
    let halves = |len: &str| format!("a.fill(&mut x[..{len}], 1); b.fill(&mut x[1..], 2);");
    let start = "let mut l = [gpu.zeros(3), gpu.zeros(3)]; a.fill(&mut l[0], 0);";
    let replace = "l = [gpu.zeros(1), gpu.zeros(«l[0].len()¦1»)];";
    check("write-after-write", &format!("{start} {replace} {}", halves("l[1].len()")));

    let guard = "«a.run(grow(gpu, &mut y))¦c»";
    let arms = format!("1 if {guard} => {{ {} }} _ => {{}}", halves("y.len()"));
    check("write-after-write", &format!("a.fill(&mut y, 0); match y.len() {{ {arms} }}"));

    check(
        "write-after-write",
        "let mut p = &list[..]; a.copy(&p[0], &mut y); for (i, w) in p.iter().enumerate() { \
         if i >= p.len() { a.fill(&mut x, 1); b.fill(&mut x, 2); } «p = &p[1..];¦» }",
    );
}

#[test]
fn nothing_is_known_of_a_value_past_a_change() {
    for change in [
        "a.copy(&x, &mut h[..state.rows.len()]); state.«rows.start¦other» += 2; show(h[state.rows.len()]);",
        "let mut k = 4; a.copy(&x, &mut h[..k::<>]); «k = 0;¦» show(h[k::<>]);",
        "a.copy(&x, &mut h[..N]); show({ «const N: usize = 1 - 1;¦» h[N] });",
        "a.fill(&mut list[0], 0); a.copy(&x, &mut h[..list[0].len().min({ «list[..].reverse();¦» 9 }).min(list[0].len())]); show(h[list[0].len()]);",
    ] {
        check("host-access", change);
    }
}
