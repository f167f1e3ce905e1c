//! What is known of a launch before it runs.

use std::cell::RefCell;
use std::sync::{LazyLock, Mutex};

use gpu_pipeline_prover::{self as prover, Judgement, Quantity, Threads, Verdict, Verdicts};
use rustc_hash::FxHashMap;

use super::foreign::OnCpu;
use super::launch::{Code, Count, Kernel, Shape};
use super::link::Linked;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::lock::lock;

/// A launch that may run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Admitted {
    /// One bit for each buffer.
    filled: u16,
    is_proved: bool,
    /// Whether what it writes elsewhere may depend on what its atomics find in a buffer.
    pub may_use_atomic_results: bool,
}

impl Admitted {
    /// Whether the launch's buffer with this number, if it is `#[out]`, is wholly written.
    pub(crate) fn fills(self, buffer: usize) -> bool {
        self.filled >> buffer & 1 == 1
    }
}

/// The verdicts on one kernel, for every thread of the program.
struct Record {
    linked: &'static Linked,
    /// Each quantity that a verdict rests on, and the byte of a launch's words at which it starts.
    quantities: Vec<(Quantity, usize)>,
    verdicts: Mutex<Verdicts<'static>>,
}

/// A launch that this thread has had admitted.
struct Recent {
    kernel: &'static Kernel,
    shape: Shape,
    /// For a counted grid, the most threads that it can have.
    most: Option<u64>,
    /// The number and the value of each word that holds a quantity on which the verdict rests.
    words: Vec<(usize, u64)>,
    admitted: Admitted,
}

const MOST_RECENT: usize = 256;

thread_local! {
    /// A repeated launch is found here, without a lock.
    static RECENT: RefCell<Vec<Option<Recent>>> = const { RefCell::new(Vec::new()) };
}

impl Kernel {
    /// Judges a launch before it is recorded. A foreign kernel's author vouches for it.
    #[inline]
    pub(crate) fn admit(
        &'static self,
        words: &[u64],
        shape: Shape,
        count: Option<Count>,
    ) -> Result<Admitted> {
        if shape.is_empty() {
            return Ok(Admitted { filled: 0, is_proved: true, may_use_atomic_results: false });
        }
        if let Code::Foreign(foreign) = &self.code {
            let may_be_skipped = matches!(foreign.on_cpu, OnCpu::Skip);
            let filled = if may_be_skipped { 0 } else { u16::MAX };
            return Ok(Admitted { filled, is_proved: false, may_use_atomic_results: true });
        }
        let first_len = words.get(1).copied().unwrap_or(0);
        let key = std::ptr::from_ref(self).addr() as u64
            ^ (first_len << 20)
            ^ (u64::from(shape.blocks[0]) << 40);
        // Only the top bits of a product depend on all of the key.
        let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - MOST_RECENT.ilog2())) as usize;
        let is_same = |it: &&Recent| {
            std::ptr::eq(it.kernel, self)
                && (it.shape, it.most) == (shape, count.map(Count::most))
                && it.words.iter().all(|&(n, word)| words[n] == word)
        };
        let known =
            RECENT.try_with(|all| Some(all.borrow().get(slot)?.as_ref().filter(is_same)?.admitted));
        match known {
            Ok(Some(admitted)) => Ok(admitted),
            _ => self.admit_anew(words, shape, count, slot),
        }
    }

    #[cold]
    fn admit_anew(
        &'static self,
        words: &[u64],
        shape: Shape,
        count: Option<Count>,
        slot: usize,
    ) -> Result<Admitted> {
        let record = self.record()?;
        let (Judgement { verdict, filled, .. }, words) = record.judge(words, shape, count);
        let line = |site: usize| record.linked.sites[site].as_line();
        let refuse = |message| Err(Error::new(ErrorKind::Kernel, message));
        match verdict {
            Verdict::Refuted(finding) => return refuse(finding.message(self.name, line)),
            Verdict::Unknown(doubt) if self.proved => {
                return refuse(doubt.message(self.name, line));
            }
            _ => {}
        }
        let admitted = Admitted {
            filled,
            is_proved: verdict == Verdict::Proved,
            may_use_atomic_results: record.linked.uses_atomic_results,
        };
        // A thread that is ending has no list any more, and needs none.
        let _ = RECENT.try_with(|all| {
            let mut all = all.borrow_mut();
            all.resize_with(MOST_RECENT, || None);
            all[slot] =
                Some(Recent { kernel: self, shape, most: count.map(Count::most), words, admitted });
        });
        Ok(admitted)
    }

    /// Whether a launch of the Rust body needs no tracking.
    pub(super) fn is_proved(
        &'static self,
        words: &[u64],
        shape: Shape,
        count: Option<Count>,
    ) -> Result<bool> {
        if self.is_generated() || shape.is_empty() {
            return Ok(self.admit(words, shape, count)?.is_proved);
        }
        Ok(self.record()?.judge(words, shape, count).0.verdict == Verdict::Proved)
    }

    fn record(&'static self) -> Result<&'static Record> {
        static RECORDS: LazyLock<Mutex<FxHashMap<usize, &'static Record>>> =
            LazyLock::new(Mutex::default);
        let linked = self.linked()?;
        let address = std::ptr::from_ref(linked).addr();
        Ok(*lock(&RECORDS)
            .entry(address)
            .or_insert_with(|| Box::leak(Record::new(linked, self.proved).into())))
    }
}

impl Record {
    fn new(linked: &'static Linked, demands_proof: bool) -> Self {
        // A buffer is its address and then its length. A value is padded to whole words.
        let mut starts = vec![0];
        for parameter in &linked.ir.parameters {
            let bytes = parameter.ty.layout().map_or(16, |(size, _)| size.next_multiple_of(8));
            starts.push(starts[starts.len() - 1] + bytes as usize);
        }
        let place = |it: Quantity| (it, starts[it.parameter] + it.offset.unwrap_or(8) as usize);
        let quantities = prover::quantities(&linked.ir).into_iter().map(place).collect();
        Self { linked, quantities, verdicts: Verdicts::new(&linked.ir, demands_proof).into() }
    }

    /// Also gives what [`Recent::words`] is to hold.
    fn judge(
        &self,
        words: &[u64],
        shape: Shape,
        count: Option<Count>,
    ) -> (Judgement, Vec<(usize, u64)>) {
        let value = |&(Quantity { scalar, .. }, at): &(Quantity, usize)| {
            scalar.wrap((words[at / 8] >> (at % 8 * 8)).into())
        };
        let [across, down, deep] = match count {
            Some(count) => [count.most().div_ceil(shape.block_size() as u64).max(1), 1, 1],
            None => shape.blocks.map(u64::from),
        };
        let values: Vec<_> =
            [across.into()].into_iter().chain(self.quantities.iter().map(value)).collect();
        let threads = if count.is_some() { Threads::Counted } else { Threads::All };
        let shape = prover::Shape {
            block: shape.threads,
            layers: [down as u32, deep as u32],
            shared_bytes: shape.shared_bytes,
            threads,
        };
        let mut verdicts = lock(&self.verdicts);
        let judgement = verdicts.of(shape, &values);
        let fixed = self.quantities.iter().enumerate().filter(|&(n, _)| !verdicts.is_open(n));
        (judgement, fixed.map(|(_, &(_, at))| (at / 8, words[at / 8])).collect())
    }
}
