//! The macro against the oracle, on generated programs.
//!
//! `ORACLE_PROGRAMS` sets how many, `ORACLE_SEED` the first seed, and `ORACLE_SHOW` how many lapses
//! of each kind are shrunk and printed.

use gpu_pipeline_oracle::{Lapse, Tally};

use crate::setting;

/// Every property is tried on this many programs, and then on one family in `THOROUGH_EVERY`.
const QUICK: u64 = 120;
const THOROUGH_EVERY: u64 = 16;

#[test]
fn the_macro_agrees_with_the_oracle() {
    let (programs, shown) = (setting("ORACLE_PROGRAMS", QUICK), setting("ORACLE_SHOW", 2));
    let (mut tally, mut seed) = (Tally::default(), setting("ORACLE_SEED", 0));
    while (tally.programs() as u64) < programs {
        let (before, known) = (tally.programs(), tally.lapses.len());
        tally.add_family(seed, (before as u64) < QUICK || seed.is_multiple_of(THOROUGH_EVERY));
        for (at, (lapse, seed, source)) in tally.lapses.iter().enumerate().skip(known) {
            let earlier = || tally.lapses[..at].iter().filter(|(it, ..)| it == lapse);
            let is_wanted = *lapse != Lapse::CrashRejection;
            if is_wanted
                && earlier().all(|(_, it, _)| it != seed)
                && (earlier().count() as u64) < shown
            {
                println!("seed {seed}: {}", lapse.explain(source));
            }
        }
        if tally.programs() / 5000 > before / 5000 {
            println!("to seed {seed}: {tally}");
        }
        seed += 1;
    }
    println!("to seed {seed}: {tally}");

    for lapse in
        [Lapse::Panic, Lapse::Miss, Lapse::AutoMiss, Lapse::UselessAdvice, Lapse::HarmfulWarning]
    {
        assert_eq!(tally.count(lapse), 0, "{lapse:?}");
    }
    // A short run is too small a sample to tell 99% from 97%.
    let least = if programs < 10_000 { 0.95 } else { 0.99 };
    assert!(tally.acceptance() >= least, "too many sound programs are rejected");
    assert!(tally.count(Lapse::AutoRejection) * 100 <= tally.scheduled);
    assert!(tally.sound.min(tally.faulty) * 4 > tally.programs(), "the mix is lopsided");
    assert!(tally.suggestions > 0 && tally.warnings > 0);
}

#[test]
fn what_rustc_refuses_or_the_run_time_orders_is_no_miss() {
    let mut tally = Tally::default();
    for seed in [1280, 1290, 1951] {
        tally.add_family(seed, true);
    }
    let is_miss = |it: &&(Lapse, u64, String)| matches!(it.0, Lapse::Miss | Lapse::AutoMiss);
    if let Some((.., source)) = tally.lapses.iter().find(is_miss) {
        panic!("{source}");
    }
}

#[test]
fn advice_covers_every_stream_of_a_ring_and_every_end_of_a_trip() {
    let mut tally = Tally::default();
    for seed in [41_744, 122_784, 201_136] {
        tally.add_family(seed, true);
    }
    assert!(tally.suggestions > 0);
    assert_eq!(tally.count(Lapse::UselessAdvice), 0);
}
