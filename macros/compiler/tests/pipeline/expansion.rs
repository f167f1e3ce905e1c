//! What the expansion holds, and how it grows.

use gpu_pipeline_compiler::pipeline::expand;
use proc_macro2::TokenStream;

use crate::function;

#[test]
fn the_expansion_grows_no_faster_than_a_chain_of_slices() {
    let size = |count| {
        let body = format!(
            "let p = &mut list[..]; {} a.fill(&mut p[0], 1);",
            "let p = &mut p[1..n];".repeat(count)
        );
        expand(TokenStream::new(), function(&body)).to_string().len()
    };
    assert!(size(60) < 5 * size(30));
}

#[test]
fn only_a_buffer_that_nothing_could_miss_is_dropped_before_the_call_finishes() {
    let is_dropped = |rest: &str| {
        let body = format!("let mut z = gpu.alloc::<u32>(n); a.fill(&mut z, 1); {rest}");
        expand(TokenStream::new(), function(&body)).to_string().contains("drop (z)")
    };
    assert!(is_dropped("a.launch(k(&z, &mut x), z.len()); a.run(other(gpu, &z));"));
    for rest in [
        "let _r = a.run(other(gpu, &z));",
        "let _r = Holder(&z);",
        "let z = 1;",
        "let _f = move || z.len();",
    ] {
        assert!(!is_dropped(rest), "{rest}");
    }
}

#[test]
fn only_a_loop_whose_trips_are_alike_may_be_repeated() {
    let is_repeated = |body: &str| {
        let source = format!(
            "fn f(gpu: &Gpu, x: &mut Device<f32>, p: &mut [Device<f32>; 2], n: usize) -> Result<()> {{
                let mut d = gpu.alloc::<f32>(n);
                for i in 0..n {{
                    gpu.launch(spin(&x, &mut p[0], STEPS[0], -1e-3), n);
                    gpu.launch(spin(&x, &mut p[1], STEPS[1], TURNS), LEN);
                    gpu.launch(join(&p[0], &p[1], &mut d), x.len());
                    gpu.copy(&d, &mut x);
                    {body}
                }}
                Ok(())
            }}"
        );
        let code = gpu_pipeline_compiler::pipeline::expand(
            "auto".parse().unwrap(),
            source.parse().unwrap(),
        );
        code.to_string().contains("AlikeTrips")
    };
    assert!(is_repeated(""));
    assert!(is_repeated("gpu.launch(k(&mut d), Grid::counted_by(&p[0]).times(32).at_most(n));"));
    assert!(!is_repeated("gpu.launch(k(&mut d), Grid::counted_by(&p[0]).times(next()));"));
    for other in
        ["gpu.fill(&mut d, i as f32);", "gpu.fill(&mut d, next());", "gpu.run(g(gpu));", "log();"]
    {
        assert!(!is_repeated(other), "{other}");
    }
}

#[test]
fn a_buffer_stays_hidden_if_another_macro_could_use_it_while_it_is_busy() {
    // Only a visible variable needs the check that a macro which is not given it has not declared it anew.
    let is_visible = |body: &str| {
        assert_eq!(crate::errors(body), [""; 0]);
        expand(TokenStream::new(), function(body)).to_string().contains("unshadowed")
    };
    assert!(is_visible("other!(); a.copy(&x, &mut h); a.sync(); let _v = log!(h[0]);"));
    assert!(!is_visible("a.copy(&x, &mut h); other!(); a.sync(); let _v = log!(h[0]);"));
}

#[test]
fn a_macro_that_could_define_another_must_be_an_expression_only_if_the_verdict_needs_it() {
    let is_expression = |body: &str| {
        assert_eq!(crate::errors(body), [""; 0]);
        expand(TokenStream::new(), function(body)).to_string().contains("(first !")
    };
    assert!(is_expression("first!(h); a.copy(&x, &mut h); second!();"));
    assert!(is_expression(
        "let mut k = n; first!(k); a.copy(&x, &mut h[..k]); second!(); show(h[k]);"
    ));
    assert!(!is_expression("first!(h); a.copy(&x, &mut h); a.sync(); second!();"));
    assert!(!is_expression("{ first!(h); } a.copy(&x, &mut h); second!();"));
}

#[test]
fn calls_that_only_look_like_those_of_lists_are_left_alone() {
    for body in [
        "let _f = || 1; all.extend(&[3] as &[u32]);",
        "let _all = (0..2).map(|_| gpu.event()).collect::<Vec<_>, _>();",
    ] {
        let code = expand(TokenStream::new(), function(body)).to_string();
        assert!(
            code.contains("all . extend (& [3] as & [u32])") || code.contains("[escape]"),
            "{code}"
        );
    }
}
