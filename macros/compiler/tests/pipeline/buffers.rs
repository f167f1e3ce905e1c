//! Buffers under other names, and memory that is not yet written.

use gpu_pipeline_compiler::pipeline::{diagnose, expand};
use proc_macro2::TokenStream;

use crate::{WAIT, check, errors, function};

#[test]
fn a_busy_device_buffer_keeps_its_work_under_a_new_name() {
    for rename in ["p = q;", "(p, q) = (q, p);"] {
        let body = format!(
            "let (mut p, mut q) = (gpu.zeros::<u32>(n), gpu.alloc::<u32>(n));
             a.copy(&p, &mut q); {rename} «b¦a».copy(&p, &mut x);"
        );
        check("read-after-write", &body);
    }
    check("unwritten-read", "a.fill(&mut x, 1); let p = gpu.«alloc¦zeros»::<u32>(n); *x = p;");
}

#[test]
fn each_variant_of_an_enum_answers_for_its_own_type() {
    let body = "match &mut state.e { A(p) => a.fill(&mut p, 1), B(q) => a.fill(&mut q, 1) }
                if c { return Ok(()); }";
    let findings = diagnose(TokenStream::new(), function(body));
    assert_eq!(findings.iter().filter(|it| it.code() == "undrained").count(), 2);
}

#[test]
fn an_alias_ends_when_what_it_came_through_may_be_repointed() {
    check("escape", "let w = &*state.r; «state.r = other();¦» a.copy(&w, &mut x); a.sync();");
    check(
        "escape",
        "for piece in state.r.chunks(2) { a.copy(&piece, &mut x); a.sync(); «state.r = other();¦» }",
    );
    check(
        "escape",
        "«let w = &*state.r; for _ in 0..n {¦for _ in 0..n { let w = &*state.r;»
         a.copy(&w, &mut x); a.sync(); state.r = other(); }",
    );
}

#[test]
fn unwritten_memory_cannot_leave_through_any_parameter() {
    let source =
        |made| format!("fn f(gpu: &Gpu, y: (&mut D, u32)) -> R {{ *y.0 = gpu.{made}(4); Ok(()) }}");
    let count = |made| diagnose(TokenStream::new(), source(made).parse().unwrap()).len();
    assert_eq!((count("alloc"), count("zeros")), (1, 0));
}

#[test]
fn memory_that_the_proof_cannot_follow_is_zeroed() {
    for body in [
        "state.inner = Inner { p: gpu.alloc(4) }; a.fill(&mut state.inner.q, 1);",
        "state.pool.push(gpu.alloc(4));",
        "let _all: Vec<_> = (0..n).map(|_| gpu.alloc(4)).collect();",
    ] {
        assert_eq!(errors(body), [""; 0]);
        assert!(
            !expand(TokenStream::new(), function(body)).to_string().contains("alloc"),
            "{body}"
        );
    }
}

#[test]
fn only_memory_that_is_swapped_out_unwritten_is_zeroed() {
    let zeroed = |body: &str| {
        let body = format!(
            "let (mut p, mut q) = (gpu.alloc::<u32>(n), gpu.alloc::<u32>(n));
             {body} a.fill(&mut x, 1);"
        );
        assert_eq!(errors(&body), [""; 0]);
        expand(TokenStream::new(), function(&body)).to_string().matches("zeros").count()
    };
    assert_eq!(zeroed("swap(x, &mut p);"), 1);
    assert_eq!(zeroed("*x = p;"), 1);
    assert_eq!(zeroed("swap(&mut p, &mut q); swap(x, &mut q);"), 2);
    assert_eq!(zeroed("for _ in 0..n { swap(x, &mut p); a.copy(&y, &mut x); }"), 1);
    assert_eq!(zeroed("for _ in 0..n { a.copy(&x, &mut p); swap(x, &mut p); }"), 0);
    assert_eq!(zeroed("swap(&mut p, &mut q);"), 0);
}

#[test]
fn a_buffer_that_is_found_may_be_any_that_it_could_have_come_from() {
    for find in [
        "let p = state.map.get_mut(&n).unwrap(); STEP",
        "let p = state.slot(n); STEP",
        "let mut all = [&mut *x, &mut *y]; for p in all.iter_mut() { STEP }",
        "let (p, _) = list.split_first_mut().unwrap(); STEP",
        "let p = if c { &mut *x } else { &mut *y }; STEP",
        "for p in list.iter_mut().filter(|it| it.len() > n) { STEP }",
        "if let Some(Kind::Dense(p)) = state.kinds.first_mut() { STEP }",
        "let p = state.receiver.recv().unwrap(); STEP",
    ] {
        let [first, second] =
            ["a", "b"].map(|s| find.replace("STEP", &format!("{s}.fill(&mut p, 1);")));
        check("write-after-write", &format!("{first} {WAIT} {second}"));
    }
    check(
        "read-after-write",
        &format!("a.fill(&mut state.slot(n), 1); {WAIT} b.copy(&state.map[&n], &mut y);"),
    );
}

#[test]
fn busy_host_memory_cannot_be_moved_though_device_memory_can() {
    for change in ["state.pool.push(z);", "drop(z);", "state.sender.send(z);"] {
        check(
            "host-access",
            &format!("let mut z = gpu.«pinned¦zeros»::<u32>(n); a.copy(&x, &mut z); {change}"),
        );
    }
    check(
        "host-access",
        "let z = gpu.pinned::<u32>(n); a.copy(&z, &mut x); state.sender.send((1, «z¦a.pending(z)»));",
    );
    check(
        "undrained",
        "let z = gpu.pinned::<u32>(n); a.copy(&z, &mut x); state.upload = Some(«b¦a».pending(z));",
    );
    for skipped in [
        "keep(c && KEEP);",
        "if c && KEEP { b.sync(); }",
        "match n { 0 if KEEP => b.sync(), _ => {} }",
    ] {
        let body =
            format!("{{ let z = gpu.pinned::<u32>(n); a.copy(&z, &mut x); «{skipped}¦KEEP;» }}");
        check("host-access", &body.replace("KEEP", "keep(a.pending(z))"));
    }
}

#[test]
fn an_alias_is_stale_after_a_change_through_another() {
    check(
        "escape",
        "let w = &*state.current; «let q = &mut *state; q.current = other;¦» a.copy(&w, &mut y);",
    );
}

#[test]
fn a_step_on_an_array_in_place_must_be_ordered() {
    check("write-after-write", &format!("a.copy(&[1, 2], &mut x); {WAIT} b.fill(&mut x, 1);"));
}

#[test]
fn a_buffer_that_a_loops_key_finds_must_be_ordered() {
    let body = format!(
        "for id in state.ids.iter() {{ a.fill(&mut state.map[id], 1); }} {WAIT}
         for id in state.ids.iter() {{ b.copy(&state.map[id], &mut x); }}"
    );
    check("read-after-write", &body);
}
