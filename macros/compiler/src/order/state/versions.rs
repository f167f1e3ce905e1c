//! The versions of one mark: the same access to the same region, as different paths leave it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::ledger::Row;
use super::{Mark, is_private};
use crate::order::math::{Atom, Bound, Claim, Facts, Form, Interval, Math, Name};
use crate::order::survey::{Extent, Survey};

const MAX_CUTS: usize = 12;
const NEAR_ZERO: i64 = 64;

/// For each form that the program tests, the values `c` where it tells `c` from `c + 1`.
#[derive(Default)]
pub struct Cuts(FxHashMap<Form, Vec<i64>>);

impl Cuts {
    pub fn note(&mut self, claim: Claim) {
        let Claim::When(Bound { form, range }) = claim else { return };
        let cuts = self.0.entry(form).or_default();
        for cut in [range.lower().map(|lo| lo - 1), range.upper()].into_iter().flatten() {
            if cuts.len() < MAX_CUTS && !cuts.contains(&(cut as i64)) {
                cuts.push(cut as i64);
            }
        }
    }

    pub fn is_tested(&self, form: Form) -> bool {
        self.0.contains_key(&form)
    }

    /// Raises an upper end at once to where [`Self::widen`] would take it in the end.
    pub fn round_up(&self, Bound { form, range }: Bound) -> Interval {
        self.widen(form, Interval { hi: i64::MIN, ..range }, range)
    }

    /// Holds both ranges. An end that has moved away from zero jumps to just past the next cut, or
    /// goes, so that it can move only a few times. One that nears zero has only so far to go.
    pub fn widen(&self, form: Form, old: Interval, new: Interval) -> Interval {
        let cuts = || self.0.get(&form).into_iter().flatten().copied();
        let lo = match new.lo {
            lo if lo >= old.lo => old.lo,
            lo @ 0.. => lo.min(NEAR_ZERO),
            lo => cuts().filter(|&cut| cut <= lo).max().unwrap_or(i64::MIN),
        };
        let hi = match new.hi {
            hi if hi <= old.hi => old.hi,
            hi @ ..=0 => hi.max(-NEAR_ZERO),
            hi => cuts().map(|cut| cut + 1).filter(|&past| past >= hi).min().unwrap_or(i64::MAX),
        };
        Interval { lo, hi }
    }
}

/// No version stands for another: see [`stands_for`].
#[derive(Default)]
pub struct Versions(pub Vec<Row>);

/// Whether `worse` leads to every fault that `row` does: it has no more holders, on no fewer paths.
pub fn stands_for(worse: &Row, row: &Row) -> bool {
    worse.after.len() <= row.after.len()
        && row.mark.guard.states_all(&worse.mark.guard)
        && worse.after.iter().all(|holder| row.after.binary_search(holder).is_ok())
}

/// Makes `row` answer for the waits that `other` relies on. Returns whether that is a change.
fn inherit(row: &mut Row, other: &Row) -> bool {
    let mut changed = false;
    for via in &other.mark.via {
        if !row.mark.knows(via) {
            Rc::make_mut(&mut row.mark).via.push(*via);
            changed = true;
        }
    }
    changed
}

/// One version that stands for two, given a guard that holds whenever either's does.
fn blend(mut row: Row, other: &Row, guard: Facts) -> Row {
    row.after.retain(|holder| other.after.contains(holder));
    inherit(&mut row, other);
    let mark = Rc::make_mut(&mut row.mark);
    mark.guard = guard;
    mark.turns.retain(|turn| other.mark.turns.contains(turn));
    row
}

impl Versions {
    /// Adds a version, losing nothing. Returns whether that is a change.
    pub fn add(&mut self, mut row: Row, context: &Facts, math: &mut Math) -> bool {
        math.spend(4 * self.0.len());
        if let Some(worse) = self.0.iter_mut().find(|kept| stands_for(kept, &row)) {
            return inherit(worse, &row);
        }
        let adjoins =
            |kept: &Row| kept.after == row.after && kept.mark.guard.adjoins(&row.mark.guard);
        if let Some(at) = self.0.iter().position(adjoins) {
            let kept = self.0.remove(at);
            let mut guard = kept.mark.guard.hull(&row.mark.guard, math);
            guard.retain(|bound| !context.states(bound));
            self.add(blend(kept, &row, guard), context, math);
            return true;
        }
        for milder in self.0.extract_if(.., |kept| stands_for(&row, kept)).collect::<Vec<_>>() {
            inherit(&mut row, &milder);
        }
        self.0.push(row);
        true
    }

    /// Adds a version that has come round a loop, generalising from one that came round before.
    pub fn widen(&mut self, row: Row, round: &Round, context: &Facts, math: &mut Math) -> bool {
        if self.0.iter().any(|kept| stands_for(kept, &row)) {
            return self.add(row, context, math);
        }
        let fixed = |mark: &Mark| -> Vec<Bound> {
            mark.guard.bounds().iter().copied().filter(|b| round.is_fixed(b.form, math)).collect()
        };
        let kind = |mark: &Mark| (fixed(mark), known_members(&mark.guard, math));
        let wanted = kind(&row.mark);
        let alike = |&at: &usize| self.0[at].after == row.after && kind(&self.0[at].mark) == wanted;
        let alike: Vec<usize> = (0..self.0.len()).filter(alike).collect();
        let likeness = |&at: &usize| {
            let (old, new) = (&self.0[at].mark.guard, &row.mark.guard);
            usize::from(has_ends_of(old, new, math)) + usize::from(has_ends_of(new, old, math))
        };
        // The more versions there are, the less alike two need be to become one.
        let closest = alike.iter().copied().max_by_key(likeness);
        let needed = [2, 2, 2, 1].get(alike.len()).copied().unwrap_or(0);
        let Some(at) = closest.filter(|at| likeness(at) >= needed) else {
            return self.add(row, context, math);
        };
        let kept = self.0.remove(at);
        let guard = kept
            .mark
            .guard
            .join(&row.mark.guard, math, |f, old, new| round.cuts.widen(f, old, new));
        self.add(blend(kept, &row, guard), context, math);
        true
    }

    /// Leaves at most `cap` versions, by blending ever less alike ones.
    pub fn limit(&mut self, cap: usize, math: &Math) {
        let members = |row: &Row| known_members(&row.mark.guard, math);
        if self.0.len() > cap {
            self.blend_where(|a, b| a.after == b.after && members(a) == members(b), math);
        }
        if self.0.len() > cap {
            self.blend_where(|a, b| members(a) == members(b), math);
        }
        if self.0.len() > cap {
            self.blend_where(|_, _| true, math);
        }
    }

    fn blend_where(&mut self, are_alike: impl Fn(&Row, &Row) -> bool, math: &Math) {
        for row in std::mem::take(&mut self.0) {
            let Some(at) = self.0.iter().position(|kept| are_alike(kept, &row)) else {
                self.0.push(row);
                continue;
            };
            let kept = self.0.remove(at);
            let guard = kept.mark.guard.hull(&row.mark.guard, math);
            self.0.insert(at, blend(kept, &row, guard));
        }
    }
}

/// A loop that worlds come round.
pub struct Round<'a> {
    pub extent: Extent,
    pub survey: &'a Survey<'a>,
    pub cuts: &'a Cuts,
}

impl Round<'_> {
    /// Whether bounds on a form are worth keeping apart, and take only a few values.
    fn is_fixed(&self, form: Form, math: &Math) -> bool {
        let moves = |leaf: &Atom| match *leaf {
            Atom::Value { name: Name::Flag(_), .. } => false,
            Atom::Value { born, .. } => self.extent.contains(born),
            _ => is_private(leaf),
        };
        math.as_modulo(form).is_some_and(|(_, modulus)| self.survey.is_ring_modulus(modulus))
            || self.cuts.is_tested(form) && !math.mentions(form, moves)
    }
}

/// What a guard knows of a pool's members for good: which [`Atom::Member`]s it speaks of, as a mask,
/// and which are at or next to the trip that made the access. A blend would lose that.
fn known_members(guard: &Facts, math: &Math) -> (u32, Vec<Bound>) {
    let leaves = guard.bounds().iter().flat_map(|bound| math.leaves(bound.form));
    let mask = leaves.fold(0, |mask, &leaf| match math.meaning(leaf) {
        Atom::Member(end) => mask | 1 << end,
        _ => mask,
    });
    let is_tie = |&Bound { form, range }: &Bound| {
        matches!(range.as_point(), Some(-1..=1))
            && math.mentions(form, Atom::is_member)
            && math.mentions(form, Atom::is_past)
            && !math.mentions(form, |leaf| !is_private(leaf))
    };
    (mask, guard.bounds().iter().copied().filter(is_tie).collect())
}

/// Whether `facts` bounds each form that `other` does, on the same sides at least. A bare leaf is
/// left out: a counter is bounded a little differently on every trip.
fn has_ends_of(facts: &Facts, other: &Facts, math: &Math) -> bool {
    other.bounds().iter().filter(|bound| math.as_leaf(bound.form).is_none()).all(
        |&Bound { form, range }| {
            let free = math.range(form);
            let own = facts.get(form).unwrap_or(free);
            (range.lo == free.lo || own.lo != free.lo) && (range.hi == free.hi || own.hi != free.hi)
        },
    )
}
