//! Follows each fault through the steps that were submitted after it.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::STRAY;
use super::log::{Calls, Log, LoggedStep, Source};
use super::outcome::{Fault, Outcome};
use super::spoiled::Spoiled;
use super::trail::Trail;
use crate::base::error::{Error, Result};
use crate::segment::{Segment, StepId, StreamIndex};

/// Past this many faults of a `Gpu` that nobody has asked about, one stands for all the later ones.
const MOST_UNREPORTED: usize = 1024;

/// An error that reports several faults quotes this many after the first.
const MOST_QUOTED: usize = 3;

#[derive(Default)]
pub(super) struct Ledger {
    /// Ids start at one.
    last_id: StepId,
    /// By lane.
    logs: FxHashMap<u64, Log>,
    /// As memory will be when every submitted step has run.
    pub spoiled: Spoiled,
    /// Of the logged steps.
    doomed: FxHashSet<StepId>,
    /// By `Gpu`.
    unreported: FxHashMap<u64, Vec<Unreported>>,
}

/// A fault that may reach no read, since its data may be dropped or overwritten first.
struct Unreported {
    fault: Arc<Fault>,
    /// The step's call, stream and tick. A stray has none.
    place: Option<(Arc<Outcome>, StreamIndex, u64)>,
}

impl Ledger {
    pub fn enter(
        &mut self,
        segment: &mut Segment,
        trail: Option<Arc<Trail>>,
        source: Source,
        calls: &Calls,
    ) -> u32 {
        segment.first_id = self.last_id + 1;
        let log = self.logs.entry(source.lane).or_insert_with(|| Log::new(source.gpu));
        let count = log.append(segment, trail, calls);
        self.last_id += StepId::from(count);
        if !self.spoiled.is_empty() {
            for step in log.steps_from(segment.first_id) {
                let fault = self.spoiled.read_by(&step);
                self.spoiled.apply(&step, fault.as_ref());
                if let Some(fault) = fault {
                    doom(&mut self.doomed, &step, &fault);
                }
            }
        }
        count
    }

    /// No later fault can concern a finished step: all that it depends on has finished too.
    pub fn retire(&mut self, lane: u64, end: StepId) {
        let Some(log) = self.logs.get_mut(&lane) else { return };
        log.retire(end, |ids| {
            if !self.doomed.is_empty() {
                ids.for_each(|id| _ = self.doomed.remove(&id));
            }
        });
        if log.is_empty() {
            self.logs.remove(&lane);
        }
    }

    pub fn is_doomed(&self, step: StepId) -> bool {
        self.doomed.contains(&step)
    }

    pub fn fail(&mut self, failures: Vec<(StepId, Error)>) {
        let mut errors = FxHashMap::default();
        for (id, error) in failures {
            if id & STRAY == 0 {
                errors.entry(id).or_insert(error);
            } else {
                self.keep(id & !STRAY, Unreported { fault: Fault::new(error), place: None });
            }
        }
        let Some(&first) = errors.keys().min() else { return };
        let mut news = Vec::new();
        self.spread(first, |step| {
            let fault = Fault::new(errors.remove(&step.id)?.at(step.entry.site));
            let place = Some((Arc::clone(step.call), step.entry.stream, step.entry.tick));
            news.push((step.gpu, Unreported { fault: Arc::clone(&fault), place }));
            Some(fault)
        });
        news.into_iter().for_each(|(gpu, unreported)| self.keep(gpu, unreported));
    }

    pub fn refuse(&mut self, lane: u64, first: StepId, error: &Error, told: Option<&Outcome>) {
        let Some(log) = self.logs.get_mut(&lane) else { return };
        let mut refused = FxHashSet::default();
        for step in log.steps_from(first) {
            step.call.note_refusal(error);
            refused.insert(step.id);
        }
        if let Some(call) = told {
            log.cancel(first, call);
        }
        let fault = Fault::new(error.clone());
        fault.report();
        self.spread(first, |step| refused.contains(&step.id).then(|| Arc::clone(&fault)));
    }

    /// Goes through the steps from `first` on, and dooms those that have a new fault of their own
    /// or read what one spoils.
    ///
    /// Only what is newly spoiled needs following. A step that is doomed anyway has no fault of its
    /// own: whatever it reports is a symptom of its input.
    fn spread(
        &mut self,
        first: StepId,
        mut own_fault: impl FnMut(&LoggedStep<'_>) -> Option<Arc<Fault>>,
    ) {
        let mut steps: Vec<_> = self.logs.values().flat_map(|log| log.steps_from(first)).collect();
        steps.sort_by_key(|step| step.id);
        let mut newly = Spoiled::default();
        for step in &steps {
            if self.doomed.contains(&step.id) {
                // What it writes is accounted for, with the earlier fault.
                for touch in step.touches.iter().filter(|touch| touch.access.writes()) {
                    newly.forget(touch.addresses.clone());
                }
                continue;
            }
            let fault = newly.read_by(step).or_else(|| own_fault(step));
            newly.apply(step, fault.as_ref());
            if let Some(fault) = fault {
                doom(&mut self.doomed, step, &fault);
            }
        }
        self.spoiled.add(&newly);
    }

    fn keep(&mut self, gpu: u64, new: Unreported) {
        let kept = self.unreported.entry(gpu).or_default();
        if kept.len() >= MOST_UNREPORTED {
            kept.retain(|old| !old.fault.is_reported());
        }
        let is_full = kept.len() >= MOST_UNREPORTED;
        match kept.iter_mut().rfind(|old| old.place.is_some() == new.place.is_some()) {
            // A read of the new fault's data must not report the one that it replaces.
            Some(last) if is_full => *last = Unreported { fault: new.fault.duplicate(), ..new },
            _ => kept.push(new),
        }
    }

    pub fn close(&mut self, gpu: u64) {
        self.unreported.remove(&gpu);
    }

    pub fn check_wait(
        &mut self,
        call: &Outcome,
        covers: &dyn Fn(StreamIndex, u64) -> bool,
    ) -> Result<()> {
        let Some(first) = call.covered_fault(covers) else { return Ok(()) };
        let error = first.report();
        let is_covered = |it: &Unreported| matches!(&it.place, Some((of, stream, tick)) if of.id == call.id && covers(*stream, *tick));
        let others = self.unreported.values_mut().flat_map(|kept| take(kept, is_covered));
        Err(with_others(error, &Vec::from_iter(others)))
    }

    pub fn check_strays(&mut self, gpu: u64) -> Result<()> {
        self.report(gpu, |it| it.place.is_none())
    }

    pub fn check_unreported(&mut self, gpu: u64) -> Result<()> {
        self.report(gpu, |it| it.place.as_ref().is_none_or(|(call, ..)| call.has_returned()))
    }

    fn report(&mut self, gpu: u64, is_wanted: impl Fn(&Unreported) -> bool) -> Result<()> {
        let errors = self.unreported.get_mut(&gpu).map_or(Vec::new(), |kept| take(kept, is_wanted));
        errors.split_first().map_or(Ok(()), |(first, rest)| Err(with_others(first.clone(), rest)))
    }
}

fn take(kept: &mut Vec<Unreported>, is_wanted: impl Fn(&Unreported) -> bool) -> Vec<Error> {
    kept.retain(|it| !it.fault.is_reported());
    kept.extract_if(.., |it| is_wanted(it)).map(|it| it.fault.report()).collect()
}

fn doom(doomed: &mut FxHashSet<StepId>, step: &LoggedStep<'_>, cause: &Arc<Fault>) {
    doomed.insert(step.id);
    step.call.note_doomed(step.entry.stream, step.entry.tick, cause);
}

fn with_others(mut error: Error, others: &[Error]) -> Error {
    for other in others.iter().take(MOST_QUOTED) {
        error.add_line(&format!("also: {other}"));
    }
    if others.len() > MOST_QUOTED {
        error.add_line(&format!("and {} more", others.len() - MOST_QUOTED));
    }
    error
}
