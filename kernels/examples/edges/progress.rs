//! Failures and progress, as the threads report them.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const ERASE_LINE: &str = "\r\x1b[K";

/// On a terminal it redraws one line. In a log it adds a line now and then.
pub struct Progress<W>(Mutex<State<W>>);

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub saved: usize,
    pub pixels: u64,
}

struct State<W> {
    log: W,
    is_terminal: bool,
    jobs: usize,
    failed: usize,
    totals: Totals,
    started: Instant,
    shown: Instant,
}

impl<W: Write> Progress<W> {
    pub fn new(log: W, is_terminal: bool) -> Self {
        let (totals, started, shown) = (Totals::default(), Instant::now(), Instant::now());
        Self(Mutex::new(State { log, is_terminal, jobs: 0, failed: 0, totals, started, shown }))
    }

    pub fn start(&self, jobs: usize) {
        let mut state = self.state();
        (state.jobs, state.started, state.shown) = (jobs, Instant::now(), Instant::now());
    }

    pub fn saved(&self, pixels: usize) {
        let mut state = self.state();
        state.totals.saved += 1;
        state.totals.pixels += pixels as u64;
        state.show(Instant::now());
    }

    pub fn failed(&self, error: impl Display) {
        let mut state = self.state();
        state.failed += 1;
        state.print(&format!("edges: {}\n", error.to_string().trim_end()));
        state.show(Instant::now());
    }

    pub fn finish(&self) -> Totals {
        let mut state = self.state();
        state.print("");
        state.totals
    }

    fn state(&self) -> MutexGuard<'_, State<W>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<W: Write> State<W> {
    fn show(&mut self, now: Instant) {
        let (pause, end) = if self.is_terminal { (100, "") } else { (2000, "\n") };
        if now - self.shown >= Duration::from_millis(pause) {
            self.shown = now;
            let (done, jobs) = (self.totals.saved + self.failed, self.jobs);
            let left = (now - self.started).as_secs_f64() * (jobs - done) as f64 / done as f64;
            self.print(&format!("{done} of {jobs} photos, about {left:.0} s left{end}"));
        }
    }

    fn print(&mut self, text: &str) {
        let erase = if self.is_terminal { ERASE_LINE } else { "" };
        // A closed log is no reason to stop saving photos.
        let _ = self.log.write_all(format!("{erase}{text}").as_bytes());
    }
}

#[test]
fn a_log_gets_a_few_plain_lines_and_a_terminal_one_redrawn_line() {
    let shown = |is_terminal| {
        let progress = Progress::new(Vec::new(), is_terminal);
        progress.start(4);
        let mut state = progress.state();
        for second in 1..=3 {
            state.totals.saved += 1;
            let now = state.started + Duration::from_millis(second * 1000 + 10);
            state.show(now);
        }
        String::from_utf8(state.log.clone()).unwrap()
    };
    assert_eq!(shown(false), "2 of 4 photos, about 2 s left\n");
    assert!(shown(true).ends_with("2 s left\r\x1b[K3 of 4 photos, about 1 s left"));
}
