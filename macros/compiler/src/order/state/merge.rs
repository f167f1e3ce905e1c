//! Joins worlds where paths meet.
//!
//! The joined world keeps the facts common to all. What each part knew besides goes into the
//! guards of its marks, so that a later test of the same thing can still tell the paths apart.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::ledger::Row;
use super::versions::{Versions, stands_for};
use super::{Cuts, Ledger, Mark, World, is_private};
use crate::order::math::{Atom, AtomId, Bound, Claim, Facts, Form, Math};
use crate::order::survey::{Extent, Survey};

const MAX_GUARD: usize = 24;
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
        for group in self.groups(&class.iter().collect::<Vec<_>>(), &facts, math) {
            let mut versions = Versions::default();
            for (_, row) in group {
                versions.add(row, &facts, math);
                versions.limit(self.max_versions(), math);
            }
            rows.append(&mut versions.0);
        }
        let ledger = Ledger::of_rows(rows, class.iter().map(|world| &world.ledger));
        let mut merged = class.remove(0);
        merged.turns.retain(|turn| class.iter().all(|world| world.turns.contains(turn)));
        merged.vouched.retain(|pair| class.iter().all(|world| world.vouched.contains(pair)));
        World { facts, ledger, ..merged }
    }

    /// Makes `head`, at the top of a loop, stand for `world` too. Returns whether it changed.
    /// If `coarse`, new marks lose their guards, which hastens the end.
    pub fn absorb(
        &self,
        head: &mut World,
        world: &World,
        (around, cuts): (Extent, &Cuts),
        coarse: bool,
        math: &mut Math,
    ) -> bool {
        let facts =
            head.facts.join(&world.facts, math, |form, old, new| cuts.widen(form, old, new));
        let mut changed = facts != head.facts || !head.ledger.has_sources_of(&world.ledger);
        let mut rows = Vec::new();
        for group in self.groups(&[head, world], &facts, math) {
            let mut versions = Versions::default();
            for (index, mut row) in group {
                if index == 0 {
                    versions.0.push(row);
                    continue;
                }
                if coarse && !versions.0.iter().any(|kept| stands_for(kept, &row)) {
                    Rc::make_mut(&mut row.mark).guard = Facts::default();
                }
                changed |= versions.widen(row, around, &facts, cuts, math);
                versions.limit(self.max_versions(), math);
            }
            rows.append(&mut versions.0);
        }
        let ledger = Ledger::of_rows(rows, [&head.ledger, &world.ledger].into_iter());
        let vouched = head.vouched.len();
        head.vouched.retain(|pair| world.vouched.contains(pair));
        changed |= vouched != head.vouched.len() || ledger.open != head.ledger.open;
        (head.facts, head.ledger) = (facts, ledger);
        changed
    }

    fn max_versions(&self) -> usize {
        16 + 2 * self.survey.horizon as usize
    }

    /// The rows of all the worlds, guarded so that they mean the same under the weaker `facts`.
    fn groups(&self, worlds: &[&World], facts: &Facts, math: &mut Math) -> Vec<Group> {
        let live = self.live(worlds[0], math);
        let lost: Vec<Vec<Bound>> = (worlds.iter())
            .map(|world| {
                world.facts.bounds().iter().copied().filter(|b| !facts.states(b)).collect()
            })
            .collect();
        let mut groups = group_rows(worlds, math);
        for group in &mut groups {
            let everywhere = on_every_path(group, worlds.len(), math);
            for ((index, row), everywhere) in group.iter_mut().zip(everywhere) {
                let lost = if everywhere { &[][..] } else { &lost[*index] };
                if !(lost.is_empty() && row.mark.guard.is_empty()) {
                    let guard = useful_guard(&row.mark, lost, facts, &live, math);
                    if guard != row.mark.guard {
                        Rc::make_mut(&mut row.mark).guard = guard;
                    }
                }
                if !everywhere {
                    let is_own = |turn: &&_| !worlds.iter().all(|world| world.turns.contains(turn));
                    for &(_, turn) in worlds[*index].turns.iter().filter(is_own) {
                        Rc::make_mut(&mut row.mark).note_turn(turn);
                    }
                }
            }
        }
        groups
    }
}

fn group_rows(worlds: &[&World], math: &mut Math) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let mut places = FxHashMap::default();
    for (index, world) in worlds.iter().enumerate() {
        for row in world.ledger.rows() {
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
