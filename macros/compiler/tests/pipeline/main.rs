//! The front end of `#[gpu_pipeline]`, without rustc.

mod buffers;
mod expansion;
mod host_code;
mod numbers;
mod pools;
mod streams;

use gpu_pipeline_compiler::order::report::Proviso;
use gpu_pipeline_compiler::pipeline::{Finding, diagnose};
use proc_macro2::TokenStream;

const PARAMETERS: &str = "gpu: &Gpu, x: &mut Device<u32>, y: &mut Device<u32>, h: &mut Pinned<u32>, \
                          list: &mut [Device<u32>], n: usize, c: bool, state: &mut State";

const WAIT: &str = "«¦b.wait(a.record());»";

fn function(body: &str) -> TokenStream {
    let source = format!(
        "fn f({PARAMETERS}) -> Result<()> {{ let (a, b) = (gpu.stream(), gpu.stream());\n{body}\n\
         gpu.sync(); Ok(()) }}"
    );
    source.parse().unwrap()
}

fn errors(body: &str) -> Vec<String> {
    let findings = diagnose(TokenStream::new(), function(body)).into_iter();
    // Here no parameter is `#[atomic]`, no untraced variable owns its buffer, and `state` is on the device.
    let is_certain = |it: &Finding| {
        matches!(it.unless, None | Some(Proviso::Atomic | Proviso::Owned | Proviso::OnHost))
    };
    let certain = findings.filter(|it| is_certain(it) && it.code() != "needless-sync");
    certain.map(|finding| finding.code().to_owned()).collect()
}

/// In `body`, `«faulty¦fixed»` is what differs between a rejected program and its accepted twin.
#[track_caller]
fn check(code: &str, body: &str) {
    let (before, rest) = body.split_once('«').unwrap();
    let (choice, after) = rest.split_once('»').unwrap();
    let (faulty, fixed) = choice.rsplit_once('¦').unwrap();
    let mut codes = errors(&format!("{before}{faulty}{after}"));
    codes.dedup();
    assert_eq!(codes, [code], "{body}");
    assert_eq!(errors(&format!("{before}{fixed}{after}")), [""; 0], "{body}");
}
