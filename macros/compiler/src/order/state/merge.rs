//! Joins worlds where paths meet.
//!
//! The joined world keeps the facts common to all. What each part knew besides goes into the
//! guards of its marks, so that a later test of the same thing can still tell the paths apart.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::Row;
use super::versions::{Versions, stands_for};
use super::{Bits, Holder, Ledger, Mark, Round, World, is_private};
use crate::order::math::{Atom, AtomId, Bound, Claim, Facts, Form, Math};
use crate::order::survey::Survey;

const MAX_GUARD: usize = 40;
const MAX_FACTS: usize = 64;

/// A point where paths meet.
pub struct Meeting<'a> {
    pub survey: &'a Survey<'a>,
    pub position: u32,
}

/// The leaves that the rest of the program can still test or index by.
struct Live<'a> {
    meeting: &'a Meeting<'a>,
    held: FxHashSet<AtomId>,
}

impl Live<'_> {
    fn has(&self, leaf: AtomId, math: &Math) -> bool {
        let Meeting { survey, position } = *self.meeting;
        self.held.contains(&leaf)
            || matches!(*math.meaning(leaf), Atom::Value { name, born: 0, .. } if survey.name_is_live(name, position))
    }

    fn has_all(&self, form: Form, math: &Math) -> bool {
        math.leaves(form).iter().all(|&leaf| self.has(leaf, math))
    }
}

/// The marks in which some worlds differ.
struct Differences {
    ids: Bits,
    groups: Vec<Group>,
    /// A guard of the first world has lost a bound that the facts do not make up for.
    weakens_first: bool,
}

/// The rows of one access and region, each with the index of its world.
type Group = Vec<(usize, Row)>;

impl Meeting<'_> {
    /// Forgets what nothing later can use, which lets more worlds merge.
    pub fn tidy(&self, world: &mut World, math: &mut Math) {
        math.spend(world.values.len() + world.facts.bounds().len());
        world.values.retain(|&name, _| self.survey.name_is_live(name, self.position));
        world.ledger.retain_events(|event| self.survey.event_is_live(event, self.position));
        let is_crowded = world.facts.bounds().len() > MAX_FACTS;
        if is_crowded || !world.cases.is_empty() {
            let live = self.live(world, math);
            world.cases.retain(|case| live.has_all(case.form, math));
            world.facts.retain(|fact| !is_crowded || live.has_all(fact.form, math));
        }
    }

    fn live(&self, world: &World, math: &Math) -> Live<'_> {
        let held = world.values.values().flat_map(|value| math.leaves(value.form));
        Live { meeting: self, held: held.copied().collect() }
    }

    /// Merges the worlds that are alike.
    pub fn merge(&self, worlds: Vec<World>, math: &mut Math) -> Vec<World> {
        if worlds.len() < 2 {
            return worlds;
        }
        let mut classes: Vec<Vec<World>> = Vec::new();
        for world in worlds {
            math.spend(classes.len());
            match classes.iter_mut().find(|class| class[0].is_like(&world)) {
                Some(class) => class.push(world),
                None => classes.push(vec![world]),
            }
        }
        classes.into_iter().map(|class| self.merge_class(class, math)).collect()
    }

    fn merge_class(&self, mut class: Vec<World>, math: &mut Math) -> World {
        if class.len() == 1 {
            return class.remove(0);
        }
        let facts =
            class[1..].iter().fold(class[0].facts.clone(), |all, w| all.hull(&w.facts, math));
        let mut rows = Vec::new();
        let differences = self.differences(&class.iter().collect::<Vec<_>>(), &facts, math);
        for group in differences.groups {
            let mut versions = Versions::default();
            for (_, row) in group {
                versions.add(row, &facts, math);
                versions.limit(self.max_versions(), math);
            }
            rows.append(&mut versions.0);
        }
        let mut merged = class.remove(0);
        let others: Vec<_> = class.iter().map(|world| &world.ledger).collect();
        merged.ledger.replace(&differences.ids, rows, &others);
        merged.turns.retain(|turn| class.iter().all(|world| world.turns.contains(turn)));
        merged.vouched.retain(|pair| class.iter().all(|world| world.vouched.contains(pair)));
        World { facts, ..merged }
    }

    /// Makes `head`, at the top of a loop, stand for `world` too. Returns whether it changed.
    /// If `coarse`, new marks lose their guards, which hastens the end.
    pub fn absorb(
        &self,
        head: &mut World,
        world: &World,
        round: &Round,
        coarse: bool,
        math: &mut Math,
    ) -> bool {
        let facts =
            head.facts.join(&world.facts, math, |form, old, new| round.cuts.widen(form, old, new));
        let mut changed = facts != head.facts || !head.ledger.has_sources_of(&world.ledger);
        let mut rows = Vec::new();
        let differences = self.differences(&[head, world], &facts, math);
        changed |= differences.weakens_first;
        for group in differences.groups {
            let mut versions = Versions::default();
            for (index, mut row) in group {
                if index == 0 {
                    versions.0.push(row);
                    continue;
                }
                if coarse && !versions.0.iter().any(|kept| stands_for(kept, &row)) {
                    Rc::make_mut(&mut row.mark).guard = Facts::default();
                }
                changed |= versions.widen(row, round, &facts, math);
                versions.limit(self.max_versions(), math);
            }
            rows.append(&mut versions.0);
        }
        let before = (head.vouched.len(), head.ledger.open);
        head.vouched.retain(|pair| world.vouched.contains(pair));
        head.ledger.replace(&differences.ids, rows, &[&world.ledger]);
        head.facts = facts;
        changed |= before != (head.vouched.len(), head.ledger.open);
        changed
    }

    fn max_versions(&self) -> usize {
        16 + 2 * self.survey.horizon as usize
    }

    /// The marks in which the worlds differ, with their rows guarded so that they mean the same
    /// under the weaker `facts`.
    fn differences(&self, worlds: &[&World], facts: &Facts, math: &mut Math) -> Differences {
        let live = self.live(worlds[0], math);
        let lost_by = |world: &&World| -> Vec<Bound> {
            world.facts.bounds().iter().copied().filter(|bound| !facts.states(bound)).collect()
        };
        let lost: Vec<_> = worlds.iter().map(lost_by).collect();
        let ledgers: Vec<_> = worlds.iter().map(|world| &world.ledger).collect();
        math.spend(ledgers.iter().map(|ledger| ledger.size()).sum());
        let ids = Ledger::differences(&ledgers);
        let mut groups = group_rows(&ledgers, &ids, math);
        let mut weakens_first = false;
        for group in &mut groups {
            let everywhere = on_every_path(group, worlds.len(), math);
            note_turns(group, &everywhere, worlds);
            for ((index, row), everywhere) in group.iter_mut().zip(everywhere) {
                let lost = if everywhere { &[][..] } else { &lost[*index] };
                let guard = useful_guard(&row.mark, lost, facts, &live, math);
                if guard != row.mark.guard {
                    let is_kept = |bound| guard.states(bound) || facts.states(bound);
                    weakens_first |= *index == 0 && !row.mark.guard.bounds().iter().all(is_kept);
                    Rc::make_mut(&mut row.mark).guard = guard;
                }
            }
        }
        Differences { ids, groups, weakens_first }
    }
}

/// Notes, on each row that only some paths have, the decisions that set those paths apart.
fn note_turns(group: &mut Group, everywhere: &[bool], worlds: &[&World]) {
    let is_on_all = group.chunk_by(|a, b| a.0 == b.0).count() == worlds.len();
    let holders: BTreeSet<Holder> = group.iter().flat_map(|(_, row)| &row.after).copied().collect();
    for ((index, row), _) in
        group.iter_mut().zip(everywhere).filter(|(_, everywhere)| !**everywhere)
    {
        let missed = holders.iter().filter(|holder| !row.after.contains(holder));
        let streams = missed.fold(0, |streams, holder| match holder {
            Holder::Stream(stream) => streams | 1 << stream.0,
            Holder::Host | Holder::Event(_) => u64::MAX,
        });
        let is_own = |turn: &&_| !worlds.iter().all(|world| world.turns.contains(turn));
        for &(_, turn) in worlds[*index].turns.iter().filter(is_own) {
            Rc::make_mut(&mut row.mark).note_turn(turn, if is_on_all { streams } else { u64::MAX });
        }
    }
}

fn group_rows(ledgers: &[&Ledger], wanted: &Bits, math: &mut Math) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut places = FxHashMap::default();
    for (index, ledger) in ledgers.iter().enumerate() {
        for row in ledger.rows(wanted) {
            math.spend(24 + 2 * row.after.len());
            let at =
                *places.entry((row.mark.origin, row.mark.region.clone())).or_insert(groups.len());
            groups.resize_with(groups.len().max(at + 1), Vec::new);
            groups[at].push((index, row));
        }
    }
    groups
}

/// For each row, whether every world has one that stands for it, so that it needs no new guard.
fn on_every_path(group: &Group, worlds: usize, math: &mut Math) -> Vec<bool> {
    let is_everywhere = |(_, row): &(usize, Row)| {
        let mut covered = 0;
        for (index, other) in group {
            math.spend(2);
            if *index > covered {
                break;
            }
            covered += usize::from(*index == covered && stands_for(other, row));
        }
        covered == worlds
    };
    group.iter().map(is_everywhere).collect()
}

/// A mark's guard and `lost`, less what `facts` state and what can never matter again.
fn useful_guard(mark: &Mark, lost: &[Bound], facts: &Facts, live: &Live, math: &mut Math) -> Facts {
    if lost.is_empty() && mark.guard.is_empty() {
        return Facts::default();
    }
    math.spend(8 * (lost.len() + mark.guard.bounds().len()));
    let own = mark.guard.bounds().iter().map(|b| b.form).filter(|&f| math.mentions(f, is_private));
    let anchors = own.chain(mark.region.terms().map(|term| term.form));
    let anchors: Vec<AtomId> = anchors.flat_map(|form| math.leaves(form)).copied().collect();
    let mut guard = Facts::default();
    for bound in mark.guard.bounds().iter().chain(lost) {
        let matters = |leaf: &AtomId| anchors.contains(leaf) || live.has(*leaf, math);
        if guard.bounds().len() < MAX_GUARD && math.leaves(bound.form).iter().all(matters) {
            guard.add(Claim::When(*bound));
        }
    }
    guard.retain(|bound| !facts.states(bound));
    guard
}
