//! Host code is seen wherever it stands, and in the order that Rust runs it.

use gpu_pipeline_compiler::pipeline::diagnose;
use proc_macro2::TokenStream;

use crate::{check, errors, function};

#[test]
fn host_code_is_seen_wherever_it_stands() {
    for host in [
        "let _v = h[0];",
        "if h[0] > 0 { other(); }",
        "match n { _ if h[0] > 0 => b.fill(&mut y, 1), _ => {} }",
        "for _ in 0..h[0] { b.fill(&mut y, 1); }",
        "while h[0] > 0 { b.fill(&mut y, 1); }",
        "b.fill(&mut list[h[0] as usize], 1);",
        "b.launch(k(&mut y), h[0]);",
        "let _z = gpu.zeros::<u8>(h[0] as usize);",
        "let (_u, _r) = (if c { b.sync() }, first(&h));",
        "let Some(_v) = h.first() else { return Err(e()) };",
        "if c { return Err(e(h[0])); }",
        "assert!(c, \"{:w$}\", 1, w = h[0] as usize);",
        "log!(target: \"t\", \"{h:?}\");",
        "let r = &h[..]; show(r);",
        "#[allow(unused)] { println!(\"{}\", h[0]); other(); }",
        "#[allow(unused)] show({ println!(\"{}\", h[0]); 1 });",
        "log!({ println!(\"{}\", h[0]); 1 });",
        "*y = { show!(h); make() };",
        "for v in h.iter() { b.fill(&mut y, *v); }",
    ] {
        check("host-access", &format!("a.copy(&x, &mut h); «¦a.sync();» {host}"));
    }
}

#[test]
fn reading_is_free_during_an_upload_and_writing_is_not() {
    for (write, read) in [
        ("h[0] = 1;", "show(h[0] + 1);"),
        ("h[0] += 1;", "show(h[0].min(1));"),
        ("(h[0], _) = (1, 2);", "show((h[0], 2));"),
        ("h.sort();", "show(h.iter().sum());"),
        ("show(&mut h[1..]);", "show(&h[1..]);"),
        ("show(h);", "show(&h);"),
        ("log!(h[0]);", "println!(\"{} {}\", h[0], h.len()); log!(\"{h:?}\");"),
    ] {
        check("host-access", &format!("a.copy(&h, &mut x); «{write}¦{read}»"));
    }
}

#[test]
fn an_exit_within_an_expression_is_a_path() {
    check(
        "host-access",
        "for _ in 0..n { a.copy(&x, &mut h); «¦a.sync();»
         show(1 + match next() { Some(v) => v, None => break }); a.sync(); } show(h[0]);",
    );
    check(
        "host-access",
        "for _ in 0..n { let v = gpu.pinned::<u32>(n); a.copy(&v, &mut x); «¦a.sync();»
         if c { continue; } a.sync(); }",
    );
}

#[test]
fn a_closure_may_take_all_of_a_variable_that_it_uses_part_of() {
    let escapes = |closure: &str| {
        let body = format!("let own = boxed(); a.copy(&own.h, &mut x); let _c = || {closure};");
        diagnose(TokenStream::new(), function(&body)).iter().any(|it| it.code() == "escape")
    };
    assert!(escapes("(own.done)()") && !escapes("show(&own.done)"));
}

#[test]
fn no_spelling_of_cfg_can_hide_a_wait() {
    for wait in ["#[r#cfg(any())] a.sync();", "{ #![cfg(any())] a.sync(); }"] {
        let body = format!("a.copy(&x, &mut h); {wait}");
        assert!(errors(&body).contains(&"unsupported".to_owned()), "{wait}");
    }
    assert!(errors("a.copy(&x, &mut h); { a.sync(); }").is_empty());
}

#[test]
fn what_a_condition_may_skip_is_not_taken_to_have_happened() {
    let start = "let (done, i) = (vec![gpu.event(); n], pick()); a.fill(&mut x, 1);";
    for test in [
        "if i < done.len() && done[i].is_ready() { return Ok(()); }",
        "if i >= done.len() || done[i].is_ready() { note(); }",
        "match i < done.len() { true if done[i].is_ready() => note(), _ => {} }",
    ] {
        let rest = "if i >= done.len() { «b¦a».fill(&mut x, 2); }";
        check("write-after-write", &format!("{start} {test} {rest}"));
    }
    let body = "{ let v = vec![1; n]; a.copy(&v, &mut x); if c && keep(a.pending(v)) { note(); } }";
    let findings = diagnose(TokenStream::new(), function(body));
    assert!(findings.iter().any(|it| it.code() == "host-access"));
}

#[test]
fn the_slot_of_an_event_cannot_move_under_its_value() {
    check(
        "unsupported",
        "let mut done = [gpu.event(); 2]; \
         «done[state.slot] = { state.slot = 1; a.record() };¦\
         let e = { state.slot = 1; a.record() }; done[state.slot] = e;»",
    );
}

#[test]
fn what_rust_evaluates_in_another_order_or_twice_is_refused() {
    for body in [
        "let mut e = [gpu.event(); 1]; \
         «e[{ a.run(f(gpu, &mut x)); 0 }]¦a.run(f(gpu, &mut x)); e[0]» = a.record();",
        "match pair { «(i, _) | (_, i)¦(i, _)» if a.run(f(gpu, &mut x, i)) => {} _ => {} }",
        "let mut g = one; «a.run(g(gpu, { g = two; 0 }));¦let k = { g = two; 0 }; a.run(g(gpu, k));»",
    ] {
        check("unsupported", body);
    }
}

#[test]
fn a_lookup_is_not_moved_before_a_function_that_it_may_change() {
    check("unsupported", "let mut f = first; a.run(f(gpu, &state.find(«{ f = second; 0 }¦0»)));");
}

#[test]
fn a_closure_that_allocates_keeps_its_cfg() {
    check("unsupported", "«#[cfg(test)]¦» [1, 2].map(|len| gpu.zeros::<u32>(len));");
}
