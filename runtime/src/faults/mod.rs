//! Which memory holds the results of a failed launch.
//!
//! A fault belongs to data. A step that fails *spoils* what it writes. A step that reads spoiled
//! memory is *doomed*, and spoils what it writes in turn. Memory stays spoiled until a healthy step
//! overwrites it, and each read of it by the host gives the failed launch's error.
//!
//! The host learns of a fault late, when it may have submitted thousands more steps. So each
//! submitted step is [logged](log) until it is known to have finished. When a fault arrives, the
//! [ledger] follows it through the steps that were submitted after it. Steps that conflict are
//! submitted in the order in which they run, so the order of submission is the order of the data.
//!
//! Data moves between threads and devices, so the process has one ledger. Until the first fault,
//! every question to it costs one load.

mod ledger;
mod log;
mod outcome;
mod spoiled;
mod trail;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use self::ledger::Ledger;
use self::log::Calls;
pub(crate) use self::log::Source;
pub(crate) use self::outcome::Outcome;
pub(crate) use self::trail::Trail;
use crate::base::error::{Error, Result};
use crate::base::lock::lock;
use crate::memory::Extent;
use crate::segment::{Segment, StepId, StreamIndex};

static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);
static HAS_HAD_FAULTS: AtomicBool = AtomicBool::new(false);

/// Marks the id of a failure whose data cannot be followed, and which therefore goes to the next wait
/// on its `Gpu`. The other bits are that `Gpu`'s id.
const STRAY: StepId = 1 << 62;

/// The ledger, unless nothing has ever failed.
#[inline]
fn ledger_with_faults() -> Option<MutexGuard<'static, Ledger>> {
    HAS_HAD_FAULTS.load(Ordering::Acquire).then(|| lock(&LEDGER))
}

fn ledger_for_fault() -> MutexGuard<'static, Ledger> {
    let ledger = lock(&LEDGER);
    HAS_HAD_FAULTS.store(true, Ordering::Release);
    ledger
}

/// A `Gpu`'s identity in the ledger. Once it is dropped, nobody can ask for that `Gpu`'s faults.
#[derive(Debug)]
pub(crate) struct Account(pub u64);

impl Drop for Account {
    fn drop(&mut self) {
        if let Some(mut ledger) = ledger_with_faults() {
            ledger.close(self.0);
        }
    }
}

/// Gives a segment's steps their ids, and logs them. This comes before a back end gets them. One
/// whose `trail` is known has its numbers already. Returns how many ids the steps take.
pub(crate) fn enter(
    segment: &mut Segment,
    trail: Option<Arc<Trail>>,
    source: Source,
    calls: &Calls,
) -> u32 {
    lock(&LEDGER).enter(segment, trail, source, calls)
}

/// The same for a segment that joins a graph of the user's. Nobody says when that graph runs, so
/// its faults are strays.
pub(crate) fn enter_captured(segment: &mut Segment, source: Source) -> u32 {
    segment.first_id = STRAY | source.gpu;
    0
}

/// Forgets a lane's steps before `end`, which have finished.
pub(crate) fn retire(lane: u64, end: StepId) {
    lock(&LEDGER).retire(lane, end);
}

/// Notes that these steps have failed.
pub(crate) fn report(failures: Vec<(StepId, Error)>) {
    ledger_for_fault().fail(failures);
}

/// Keeps an error that was noticed in passing for the next wait on a `Gpu`.
pub(crate) fn report_stray(gpu: u64, error: Error) {
    report(vec![(STRAY | gpu, error)]);
}

/// Notes that a lane's steps from `first` on will never run. `told` is the call that is about to
/// return the error, if one is.
pub(crate) fn refuse(lane: u64, first: StepId, error: &Error, told: Option<&Outcome>) {
    ledger_for_fault().refuse(lane, first, error, told);
}

/// Whether an unfinished step has failed or reads spoiled memory, so that its results are of no use.
pub(crate) fn is_doomed(step: StepId) -> bool {
    ledger_with_faults().is_some_and(|ledger| ledger.is_doomed(step))
}

/// Fails if the host must not read this memory, whose writers have finished. Host memory is spoiled
/// only for the call that wrote it.
pub(crate) fn check_memory(extent: Extent, call: Option<&Outcome>) -> Result<()> {
    ledger_with_faults().map_or(Ok(()), |ledger| ledger.spoiled.check(extent, call))
}

/// For a wait of the host: fails if a doomed step of the call is among those that it `covers`,
/// which is asked with a stream and a tick.
#[inline]
pub(crate) fn check_wait(call: &Outcome, covers: impl Fn(StreamIndex, u64) -> bool) -> Result<()> {
    ledger_with_faults().map_or(Ok(()), |mut ledger| ledger.check_wait(call, &covers))
}

/// Reports, once, a `Gpu`'s stray failures.
#[inline]
pub(crate) fn check_strays(gpu: u64) -> Result<()> {
    ledger_with_faults().map_or(Ok(()), |mut ledger| ledger.check_strays(gpu))
}

/// Reports, once, the faults that a `Gpu`'s finished calls have left, and that nobody has heard of.
pub(crate) fn check_unreported(gpu: u64) -> Result<()> {
    ledger_with_faults().map_or(Ok(()), |mut ledger| ledger.check_unreported(gpu))
}

/// The parts of device memory that are spoiled by faults which the program has been told of.
pub(crate) fn reported_parts(extent: Extent) -> Vec<Range<u64>> {
    ledger_with_faults().map_or(Vec::new(), |ledger| ledger.spoiled.reported_parts(extent))
}

/// Notes that idle memory has been given new contents, or been freed.
pub(crate) fn forget(addresses: Range<u64>) {
    if let Some(mut ledger) = ledger_with_faults() {
        ledger.spoiled.forget(addresses);
    }
}

/// Whether any launch of the process has failed.
#[inline]
pub(crate) fn have_happened() -> bool {
    HAS_HAD_FAULTS.load(Ordering::Acquire)
}
