//! The fuzz targets, on seeded scripts. `ORACLE_MANGLED` sets how many.

use std::panic::catch_unwind;

use gpu_pipeline_oracle::Macro;

use crate::setting;

fn never_panics(target: Macro) {
    let (first, count) = (setting("ORACLE_SEED", 0), setting("ORACLE_MANGLED", 150));
    let (mut parsed, mut panics) = (0, 0);
    for seed in first..first + count {
        let mut rng = fastrand::Rng::with_seed(seed);
        let script: Vec<_> = (0..rng.usize(12..80)).map(|_| rng.u8(..)).collect();
        let input = target.mangled(&script);
        parsed += u64::from(input.parses());
        if catch_unwind(|| input.expand()).is_err() {
            println!("seed {seed} panics:\n{input}");
            panics += 1;
        }
    }
    assert_eq!(panics, 0);
    assert!(parsed * 4 > count * 3, "only {parsed} of {count} get past the parser");
}

#[test]
fn no_pipeline_makes_the_macro_panic() {
    never_panics(Macro::Pipeline);
}

#[test]
fn no_kernel_makes_the_macro_panic() {
    never_panics(Macro::Kernel);
}
