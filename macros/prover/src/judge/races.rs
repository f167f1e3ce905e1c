//! Pairs of accesses that two threads can make to one element in no fixed order.

use rustc_hash::FxHashMap;

use super::rows::equal_rows;
use super::screen::{may_be_apart_by, tells_apart};
use super::{Trial, Values, Verdict, is_sure_to_make, worst};
use crate::footprint::{Memory, Touch};
use crate::solver::{Answer, Formula, Question, Side};
use crate::term::{Point, Range, Varies};
use crate::{Access, Action, Doubt, Finding, Hint, WARP};

/// Two accesses, in the order of the kernel. They may be the same one.
#[derive(Clone, Copy)]
pub(super) struct Pair<'p, 't>(pub &'p Touch<'t>, pub &'p Touch<'t>);

/// Where the two threads are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    OneBlock,
    TwoBlocks,
}

impl Pair<'_, '_> {
    fn conflicts(self) -> bool {
        let actions = [self.0.action, self.1.action];
        self.0.memory == self.1.memory
            && actions.iter().any(|action| action.writes())
            && !actions.iter().all(|action| action.is_atomic())
    }

    /// The values of the second offset, less the first, at which they overlap.
    pub fn window(self) -> Range {
        Range::new(1 - self.1.size, self.0.size - 1)
    }

    /// Whether two threads of one warp may make them with no warp operation in between.
    pub fn may_meet_in_a_warp(self) -> bool {
        let differing = Varies::THREAD | Varies::TRIPS;
        may_be_apart_by(self.0.warp_operations, self.1.warp_operations, Range::only(0), differing)
    }
}

impl<'t> Trial<'t> {
    pub(super) fn races(&self) -> Verdict {
        self.races_in(&[Scope::OneBlock, Scope::TwoBlocks])
    }

    pub(super) fn races_in(&self, scopes: &[Scope]) -> Verdict {
        let touches = self.distinct_touches();
        let pairs =
            (0..touches.len()).flat_map(|later| (0..=later).map(move |earlier| (earlier, later)));
        let pairs = pairs.map(|(earlier, later)| Pair(touches[earlier], touches[later]));
        let pairs =
            pairs.take_while(|_| self.budget.spend(1).is_ok()).filter(|pair| pair.conflicts());
        let cases = pairs.flat_map(|pair| scopes.iter().map(move |&scope| (pair, scope)));
        match worst(cases.map(|(pair, scope)| self.race(pair, scope))) {
            Verdict::Proved if self.budget.left() == 0 => Verdict::Unknown(Doubt::TooHard),
            verdict => verdict,
        }
    }

    /// Leaves out each access that only repeats an earlier one.
    fn distinct_touches(&self) -> Vec<&Touch<'t>> {
        #[allow(clippy::mutable_key_type, reason = "a term is hashed by its number")]
        let mut seen = FxHashMap::default();
        let is_new = |touch: &&Touch<'t>| {
            let Touch {
                memory,
                action,
                offset,
                size,
                value,
                ty,
                barriers,
                warp_operations,
                ref visit,
            } = **touch;
            let key = (
                memory,
                action,
                offset,
                size,
                value,
                ty,
                barriers,
                warp_operations,
                visit.guard.clone(),
            );
            let earlier = seen.insert(key, visit.facts.clone());
            earlier.is_none_or(|facts| !visit.facts.starts_with(&facts))
        };
        self.footprint.touches.iter().filter(is_new).collect()
    }

    fn race(&self, pair @ Pair(first, second): Pair<'_, 't>, scope: Scope) -> Verdict {
        let positions = &self.footprint.positions;
        let (differing, who, variables) = match scope {
            Scope::OneBlock => (Varies::THREAD, positions.rank(), &positions.local[..]),
            Scope::TwoBlocks => {
                (Varies::THREAD | Varies::BLOCK, positions.block_index(), &positions.block[..])
            }
        };
        let differing = differing | Varies::TRIPS;
        let may_meet = match scope {
            Scope::OneBlock => {
                may_be_apart_by(first.barriers, second.barriers, Range::only(0), differing)
            }
            Scope::TwoBlocks => matches!(first.memory, Memory::Buffer(_)),
        };
        if !may_meet
            || who.value().is_some()
            || !may_be_apart_by(first.offset, second.offset, pair.window(), differing)
            || (first.offset == second.offset
                && tells_apart(first.offset, first.size.max(second.size), variables, differing))
        {
            return Verdict::Proved;
        }

        let mut question = Question::new(differing);
        self.assume_visit(&mut question, Side::First, &first.visit, first.offset);
        self.assume_visit(&mut question, Side::Second, &second.visit, second.offset);
        let apart = question.gap(who, who);
        let mut required = vec![
            question.gap(first.offset, second.offset).is_in(pair.window()),
            if std::ptr::eq(first, second) { apart.is_positive() } else { apart.is_not_zero() },
        ];
        for [first_row, second_row] in equal_rows(pair, self.footprint.terms) {
            required.push(question.gap(first_row, second_row).is_zero());
        }
        if scope == Scope::OneBlock {
            required.push(question.gap(first.barriers, second.barriers).is_zero());
            required.push(Formula::any([
                question.gap(first.warp_operations, second.warp_operations).is_zero(),
                question.gap(positions.warp(), positions.warp()).is_not_zero(),
            ]));
        }
        // Equal parts are equal bytes only within one type.
        let are_alike = first.size == second.size
            && (first.memory != Memory::DynamicShared || first.ty == second.ty);
        if let Some((a, b)) = first.value.zip(second.value).filter(|_| are_alike) {
            let is_shifted = question.gap(first.offset, second.offset).is_not_zero();
            let differ =
                if a == b { question.differs(a) } else { question.gap(a, b).is_not_zero() };
            required.push(Formula::any([differ, is_shifted]));
        }
        question.require(Formula::all(required));

        let answer = question.solve(self.budget);
        if let Answer::Impossible = answer {
            return Verdict::Proved;
        }
        if let Answer::Possible(answer) = answer {
            let values = [(Side::First, first), (Side::Second, second)]
                .map(|(side, touch)| self.values(&question, &answer, side, &touch.visit));
            if let Some(finding) = self.race_witness(pair, values) {
                return Verdict::Refuted(finding);
            }
        }
        let listed = if scope == Scope::OneBlock { self.list_races(pair) } else { None };
        let is_on_data = Varies::of([first.offset, second.offset]).with(Varies::DATA);
        let sites = [first, second].map(|touch| touch.visit.site.0 as usize);
        listed.unwrap_or(Verdict::Unknown(Doubt::Race { sites, is_on_data }))
    }

    /// The race between two given threads, if it is certain.
    pub(super) fn race_witness(
        &self,
        pair @ Pair(first, second): Pair<'_, 't>,
        values: [Values<'t>; 2],
    ) -> Option<Finding> {
        let [mut a, mut b] = values.clone().map(|values| Point::new(values, None));
        if self.has_fences
            || !is_sure_to_make(&mut a, &first.visit)
            || !is_sure_to_make(&mut b, &second.visit)
        {
            return None;
        }
        let positions = &self.footprint.positions;
        let (one, other) = (positions.thread(&mut a)?, positions.thread(&mut b)?);
        let offsets = [a.value(first.offset)?, b.value(second.offset)?];
        let mut are_equal =
            |first, second| a.value(first).is_some_and(|own| Some(own) == b.value(second));
        let is_unordered = one.block != other.block
            || (one != other
                && are_equal(first.barriers, second.barriers)
                && (one.rank / WARP != other.rank / WARP
                    || are_equal(first.warp_operations, second.warp_operations)));
        let overlap = pair.window().contains(Range::only(offsets[1] - offsets[0]));
        let is_harmless =
            first.value.is_some() && second.value.is_some() && !writes_differ(pair, &values);
        if !is_unordered || !overlap || is_harmless {
            return None;
        }

        let access = |touch: &Touch<'t>, thread| Access {
            thread,
            action: touch.action,
            site: touch.visit.site.0 as usize,
        };
        let mut accesses = [access(first, one), access(second, other)];
        let common = first.visit.trips.iter().zip(&second.visit.trips).take_while(|(a, b)| a == b);
        let trips = |point: &mut Point<'t>| {
            Vec::from_iter(common.clone().map(|(&trip, _)| point.value(trip)))
        };
        if trips(&mut a) > trips(&mut b) {
            accesses.reverse();
        }
        let accumulates = (first.action, second.action) == (Action::Read, Action::Write)
            && first.offset == second.offset;
        Some(Finding::Race {
            first: accesses[0],
            second: accesses[1],
            element: self.footprint.element(first, offsets[0].max(offsets[1])),
            hint: if accumulates { Hint::Accumulates } else { Hint::InOrder },
        })
    }
}

/// Whether two writes store different values, for some contents of the read-only buffers.
fn writes_differ<'t>(Pair(first, second): Pair<'_, 't>, values: &[Values<'t>; 2]) -> bool {
    let stored = |touch: &Touch<'t>, values: &Values<'t>, sample| {
        let mut point = Point::new(values.iter().copied(), Some(sample));
        point.value(touch.value?).filter(|_| is_sure_to_make(&mut point, &touch.visit))
    };
    first.size == second.size
        && first.memory != Memory::DynamicShared
        && (0..3).any(|sample| {
            stored(first, &values[0], sample)
                .zip(stored(second, &values[1], sample))
                .is_some_and(|(a, b)| a != b)
        })
}
