//! The kernel macros answer any input with valid Rust: an expansion or an error, never a panic.

use gpu_pipeline_compiler::kernel::{expand_enum, expand_helper, expand_kernel, expand_struct};
use proc_macro2::{Group, TokenStream, TokenTree};

fn tokens(text: &str) -> TokenStream {
    text.parse().unwrap()
}

/// The messages of an expansion's `compile_error!`s.
fn errors(expansion: TokenStream) -> Vec<String> {
    let tokens: Vec<TokenTree> = expansion.into_iter().collect();
    let message = |call: &[TokenTree]| match call {
        [TokenTree::Ident(name), _, TokenTree::Group(text)] if name == "compile_error" => {
            Some(text.to_string())
        }
        _ => None,
    };
    tokens.windows(3).filter_map(message).collect()
}

fn body_errors(body: &str) -> Vec<String> {
    errors(expand_kernel(
        TokenStream::new(),
        tokens(&format!("fn k(x: &mut [u32], n: u32) {{ {body} }}")),
    ))
}

#[track_caller]
fn assert_one(errors: &[String], part: &str, input: &str) {
    assert!(matches!(errors, [only] if only.contains(part)), "{input}: {errors:?}");
}

#[test]
fn each_construct_outside_the_language_has_one_error_and_an_accepted_twin() {
    let cases = [
        ("let f = |a| a; g(f);", "let f = |a| a; f(n);", "closure is no value"),
        ("let mut m = n; let f = move || m;", "let f = move || n;", "remove `move`"),
        ("for _ in (0..n).map(f).rev() {}", "for _ in (0..n).rev().map(f) {}", "goes before `map`"),
        ("(0..n).last();", "(0..n).max();", "have no `last`"),
        ("x.get(0).expect(f());", "x.get(0).expect(\"a\");", "literal or a constant"),
        ("mine::assert!(true);", "std::assert!(true);", "the only macros"),
        ("print!(\"{:>4}\", n);", "print!(\"{:4} {n}\", n);", "placeholders are like"),
        ("print!(\"{}\");", "print!(\"{{}}\");", "lacks an argument"),
        ("let r = 0..n;", "for _ in 0..n {}", "a range goes"),
        ("for _ in ..n {}", "for _ in n.. {}", "needs a start"),
        ("let i = x.iter();", "for _ in x.iter() {}", "iterators go in the head"),
        ("x.get(0)?;", "x.get(0);", "cannot use `?`"),
        ("let p = &raw const x[0];", "let p = &x[0];", "no raw pointers"),
        ("let c = 'a';", "let c = b'a';", "no strings or characters"),
        ("vec![];", "assert!(true);", "the only macros"),
        ("assert_eq!(n);", "assert_eq!(n, 1);", "lacks an argument"),
        ("#[cfg(test)] let a = 1;", "#[allow(unused)] let a = 1;", "cannot have this attribute"),
        ("#[unroll] if true {}", "#[unroll] loop {}", "goes on a loop"),
        ("#[unroll(0)] loop {}", "#[unroll(4)] loop {}", "from 1 to 255"),
        ("n.min();", "n.min(1);", "takes 1 argument, not 0"),
        ("block::sync(n);", "block::sync();", "takes 0 arguments, not 1"),
        ("thread::idx();", "thread::index();", "has no function `idx`"),
        ("let ref a = n;", "let a = &n;", "remove `ref`"),
        ("let (.., a) = (n, n);", "let (a, ..) = (n, n);", "comes last"),
        ("let (a, b);", "let a; let b;", "declares one variable"),
        (
            "match (n, n) { (a, 0) | (0, a) => {} }",
            "match (n, n) { (_, 0) | (0, _) => {} }",
            "bind no variables",
        ),
        ("match 1.0 { 1.0 => {} }", "match 1.0 { a if a == 1.0 => {} }", "in a guard"),
        (
            "match x.get(0) { Some(&(&a, _)) if a > 0 => {} }",
            "match x.get(0) { Some(&(a, _)) if *a > 0 => {} }",
            "cannot follow",
        ),
        ("Pair(x[0], x[1]) = Pair(1, 2);", "(x[0], x[1]) = (1, 2);", "a kernel assigns to"),
        ("loop { break 'outer; }", "'outer: loop { break 'outer; }", "no such loop"),
        ("n(1);", "m(1);", "by their names"),
        ("async {};", "{};", "this kind of expression"),
        ("let a = ;", "let a = 1;", "expected an expression"),
    ];
    for (rejected, accepted, part) in cases {
        assert_one(&body_errors(rejected), part, rejected);
        assert_eq!(body_errors(accepted), [""; 0], "{accepted}");
    }
}

#[test]
fn a_literal_out_of_range_is_left_to_rustc() {
    assert_eq!(body_errors(&format!("x[0] = {}u32 + 1u32;", i128::MAX)), [""; 0]);
}

#[test]
fn independent_errors_are_reported_together() {
    assert_eq!(body_errors("let a = 'a'; if n > 0 { vec![]; } x[0] = x.iter();").len(), 3);
}

#[test]
fn a_rejected_kernel_keeps_its_signature() {
    let many: String = (0..17).map(|n| format!("x{n}: &[u8],")).collect();
    let cases = [
        ("", "fn k(x: &[u8]) -> u8 { 0 }", "returns nothing"),
        ("", "fn k(#[out] x: &[u8]) {}", "`#[out]` goes on"),
        ("", "fn k(x: &u8) {}", "takes buffers as"),
        ("", "async fn k() {}", "remove it"),
        ("", "fn k();", "needs a body"),
        ("", "fn k() { let }", "expected"),
        ("", "unsafe fn k() {}", "declares a foreign kernel"),
        ("", &format!("fn k({many}) {{}}"), "at most 16 buffers"),
        ("threads = 4", "fn k() {}", "expected `block`"),
        ("block = 4, block = 4", "fn k() {}", "given twice"),
        ("block = (1, 1, 1, 1)", "fn k() {}", "one to three"),
        ("name = \"k\"", "fn k() {}", "goes with"),
        ("ptx = P", "fn k();", "as `unsafe fn`"),
        ("ptx = P, cubin = C", "unsafe fn k();", "only one of"),
        ("ptx = P, defines = []", "unsafe fn k();", "goes with `source`"),
        ("ptx = P, skip_on_cpu", "unsafe fn k() {}", "remove one"),
    ];
    for (attribute, item, part) in cases {
        let expansion = expand_kernel(tokens(attribute), tokens(item));
        assert_one(&errors(expansion.clone()), part, item);
        let file: syn::File = syn::parse2(expansion).unwrap();
        assert!(
            matches!(file.items.last(), Some(syn::Item::Fn(kept)) if kept.sig.ident == "k"),
            "{item}"
        );
    }
}

#[test]
fn helpers_and_structs_state_their_rules() {
    let helpers = [
        ("fn f(x: &[u8]) -> &u8 { &x[0] }", "cannot return a reference"),
        ("fn f(&self) {}", "by value"),
    ];
    for (item, part) in helpers {
        assert_one(&errors(expand_helper(TokenStream::new(), tokens(item))), part, item);
    }
    let structs = [
        ("struct S(u8);", "needs `#[repr(C)]`"),
        ("#[repr(C, packed)] struct S(u8);", "without `packed`"),
        ("#[repr(C)] struct S<T>(T, u8);", "fields are of one type"),
        ("#[repr(C)] struct S;", "needs a field"),
        ("#[repr(C)] enum S { A }", "expected `struct`"),
    ];
    for (item, part) in structs {
        assert_one(&errors(expand_struct(TokenStream::new(), tokens(item))), part, item);
    }
    for (item, part) in
        [("enum E { A }", "needs `#[repr(u32)]`"), ("#[repr(u8)] enum E { A(u8) }", "no fields")]
    {
        assert_one(&errors(expand_enum(TokenStream::new(), tokens(item))), part, item);
    }
}

/// Each shape is its opening, its centre and its closing.
const SHAPES: [(&str, &str, &str); 19] = [
    ("(", "n", ")"),
    ("{", "n", "}"),
    ("[", "n", "]"),
    ("x[", "n", "]"),
    ("f(", "n", ")"),
    ("-", "n", ""),
    ("& ", "n", ""),
    ("n = ", "n", ""),
    ("return ", "n", ""),
    ("|a, b| ", "n", ""),
    ("if ", "n", " {}"),
    ("if n {} else ", "{}", ""),
    ("match n { _ => ", "n", "}"),
    ("", "n", " + n"),
    ("", "n", " > n && n"),
    ("", "n", " >> n"),
    ("", "n", " as u8"),
    ("", "n", ".abs()"),
    ("n as A<B, ", "u8", ">"),
];

#[test]
fn nesting_stops_at_the_limit_before_the_stack_does() {
    // Half of the stack that rustc gives a macro.
    let test = std::thread::Builder::new().stack_size(4 << 20).spawn(|| {
        for (open, centre, close) in SHAPES {
            let too_deep = |depth: usize| {
                let body = [&open.repeat(depth), centre, &close.repeat(depth)].concat();
                body_errors(&body).iter().any(|error| error.contains("nested too deeply"))
            };
            let depths: Vec<usize> = (0..300).collect();
            let limit = depths.partition_point(|&depth| !too_deep(depth));
            assert!((32..300).contains(&limit) && too_deep(3000), "{open}{centre}{close}: {limit}");
        }
    });
    test.unwrap().join().unwrap();
}

#[test]
fn length_is_not_nesting() {
    let bodies = [
        "x[0] += n * 2 + 1;".repeat(500),
        "if n < 1 { x[0] = 1 } ".repeat(500),
        format!("let a = [{}];", "-1.5, n * 2, x[0], ".repeat(500)),
        format!("match n {{ {} }}", "1 | 2 => { x[0] = 1 } (3) => x[1] = 1, ".repeat(500)),
    ];
    for body in bodies {
        assert_eq!(body_errors(&body), [""; 0]);
    }
    let documented = format!("{} fn k() {{}}", "/// A line.\n".repeat(1000));
    assert_eq!(errors(expand_kernel(TokenStream::new(), tokens(&documented))), [""; 0]);
}

const SAMPLE: &str = "
    fn k<T: Float, const N: usize>(x: &[T], #[out] y: &mut [T], mut n: u32) {
        let (a, [b, ..]): (u8, [f32; 2]) = (-1, [0.5; 2]);
        let tile: &mut [T] = block::shared::<[T; N]>();
        let Some(&v) = x.get(thread::index_2d().0) else { return };
        'rows: for (i, w) in x[1..=2].iter().zip(0..n).rev().step_by(2) {
            #[unroll(2)] while let Some(m @ 1..) = n.checked_sub(1) && !(m > 2 || m == LIMIT) {
                n >>= match (m, P { x: 1, ..p }) { (1 | 2, P { x, .. }) if x < 3 => continue 'rows, _ => 1 };
            }
            (y[0], _) = (helper::<T>(&mut tile[..], f32::from(a) as T).abs(), loop { break 1 });
            unsafe { *y.get_unchecked_mut(i) = warp::sum(v); assert_eq!(atomic::add(&mut n, 1), 2); }
            std::mem::swap(&mut a, &mut b);
            let f = |v: u32| v + n;
            println!(\"{} {a:3}\", (0..n).map(f).filter(|&v| v > 1).take(2).sum::<u32>());
        }
    }";

fn all_tokens(stream: TokenStream) -> Vec<TokenTree> {
    let with_contents = |token: TokenTree| match &token {
        TokenTree::Group(group) => [all_tokens(group.stream()), vec![token]].concat(),
        _ => vec![token],
    };
    stream.into_iter().flat_map(with_contents).collect()
}

fn mutate(stream: TokenStream, pool: &[TokenTree], random: &mut fastrand::Rng) -> TokenStream {
    let mutated = stream.into_iter().flat_map(|token| match (random.u16(..1000), token) {
        (0, _) => vec![],
        (1..3, _) => vec![pool[random.usize(..pool.len())].clone()],
        (3, token) => vec![pool[random.usize(..pool.len())].clone(), token],
        (_, TokenTree::Group(group)) => {
            vec![Group::new(group.delimiter(), mutate(group.stream(), pool, random)).into()]
        }
        (_, token) => vec![token],
    });
    mutated.collect()
}

#[test]
fn mutated_kernels_expand_to_valid_rust() {
    let (pool, mut random) = (all_tokens(tokens(SAMPLE)), fastrand::Rng::with_seed(1));
    let mut accepted = 0;
    for round in 0..400 {
        let item = mutate(tokens(SAMPLE), &pool, &mut random);
        let expand = [expand_kernel, expand_helper][round % 2];
        let expansion = expand(TokenStream::new(), item.clone());
        if item.to_string() != tokens(SAMPLE).to_string() {
            accepted += usize::from(errors(expansion.clone()).is_empty());
            assert!(syn::parse2::<syn::File>(expansion).is_ok(), "{item}");
        }
    }
    assert!(accepted > 15, "only {accepted} mutants reached the translator's end");
}
