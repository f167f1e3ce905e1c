//! Branches, labelled blocks and jumps.

use rustc_hash::FxHashSet;

use super::{Jump, Walker};
use crate::order::Limit;
use crate::order::ir::{Cond, LabelId, Stmt};
use crate::order::math::{Claim, Facts, Name, Term};
use crate::order::report::Turn;
use crate::order::state::World;
use crate::order::survey::Extent;

/// The most ways into one branch, as for `a || b`, that are followed apart.
const MAX_WAYS: usize = 4;
const MAX_LANE_DEPTH: usize = 3;
/// The most sets of variable values that are followed apart.
pub const MAX_VALUATIONS: usize = 24;
pub const MAX_WORLDS: usize = 400;

impl Walker<'_> {
    pub(super) fn branch(
        &mut self,
        stmt: &Stmt,
        cond: &Cond,
        blocks: [&[Stmt]; 2],
        worlds: Vec<World>,
    ) -> Result<Vec<World>, Limit> {
        let extent = self.survey.extent(stmt);
        let mut entries = [Vec::new(), Vec::new()];
        for world in worlds {
            let sides = self.test(cond, extent.start, vec![world])?;
            for ((side, entries), taken) in sides.into_iter().zip(&mut entries).zip([true, false]) {
                let is_apart = side.len() > 1 && side.iter().all(|world| world.is_like(&side[0]));
                for (way, mut world) in side.into_iter().enumerate() {
                    if is_apart && world.lane.len() < MAX_LANE_DEPTH {
                        world.lane.push((extent.start, way));
                    }
                    world.turns.push((extent.start, Turn::Branch(stmt.site, taken)));
                    entries.push(world);
                }
            }
        }
        let mut exits = Vec::new();
        for (block, entries) in blocks.into_iter().zip(entries) {
            exits.extend(self.block(block, entries)?);
        }
        Ok(self.join(extent, exits))
    }

    pub(super) fn labelled(
        &mut self,
        stmt: &Stmt,
        label: LabelId,
        body: &[Stmt],
        worlds: Vec<World>,
    ) -> Result<Vec<World>, Limit> {
        let mut exits = self.block(body, worlds)?;
        exits.extend(self.landing(Jump::Break(label)));
        Ok(self.join(self.survey.extent(stmt), exits))
    }

    pub(super) fn jump(&mut self, jump: Jump, worlds: Vec<World>) -> Vec<World> {
        self.jumps.extend(worlds.into_iter().map(|world| (jump, world)));
        Vec::new()
    }

    pub(super) fn landing(&mut self, wanted: Jump) -> Vec<World> {
        self.jumps.extract_if(.., |(jump, _)| *jump == wanted).map(|(_, world)| world).collect()
    }

    /// Splits worlds into those where a condition holds and those where it does not.
    pub(super) fn test(
        &mut self,
        cond: &Cond,
        at: u32,
        worlds: Vec<World>,
    ) -> Result<[Vec<World>; 2], Limit> {
        self.check_effort()?;
        Ok(match cond {
            Cond::Const(true) => [worlds, Vec::new()],
            Cond::Const(false) => [Vec::new(), worlds],
            Cond::Unknown => {
                self.math.spend(worlds.iter().map(|world| world.ledger.size()).sum());
                [worlds.clone(), worlds]
            }
            Cond::Not(inner) => {
                let [yes, no] = self.test(inner, at, worlds)?;
                [no, yes]
            }
            Cond::And(a, b) => {
                let [first, no] = self.test(a, at, worlds)?;
                let [yes, second] = self.test(b, at, first)?;
                [yes, self.either(no, second, at)]
            }
            Cond::Or(a, b) => {
                let [yes, first] = self.test(a, at, worlds)?;
                let [second, no] = self.test(b, at, first)?;
                [self.either(yes, second, at), no]
            }
            Cond::Flag(flag) => self.compare(worlds, |walker, world| {
                let (flag, zero) = (walker.value(Name::Flag(*flag), world), Term::constant(0));
                vec![walker.math.less(zero, flag), walker.math.at_most(flag, zero)]
            }),
            Cond::Less(a, b) | Cond::Equal(a, b) => {
                let worlds =
                    [a, b].iter().fold(worlds, |worlds, e| self.split_remainders(e, worlds));
                let [yes, no] = self.compare(worlds, |walker, world| {
                    let (a, b) = (walker.eval(a, world), walker.eval(b, world));
                    let math = &mut walker.math;
                    match cond {
                        Cond::Less(..) => vec![math.less(a, b), math.at_most(b, a)],
                        _ => vec![math.equal(a, b), math.less(a, b), math.less(b, a)],
                    }
                });
                [yes, self.either(no, Vec::new(), at)]
            }
        })
    }

    /// The first of the claims is that the condition holds, and the others cover the rest.
    fn compare(
        &mut self,
        worlds: Vec<World>,
        claims: impl Fn(&mut Self, &World) -> Vec<Claim>,
    ) -> [Vec<World>; 2] {
        let mut sides = [Vec::new(), Vec::new()];
        for world in worlds {
            let claims = claims(self, &world);
            self.cuts.note(claims[0]);
            for (index, part) in world.split(&claims, &mut self.math) {
                sides[index.min(1)].push(part);
            }
        }
        sides
    }

    fn either(&mut self, mut worlds: Vec<World>, more: Vec<World>, at: u32) -> Vec<World> {
        worlds.extend(more);
        if worlds.len() > MAX_WAYS {
            self.meeting(at).merge(worlds, &mut self.math)
        } else {
            worlds
        }
    }

    /// Joins the worlds that leave a statement.
    pub(super) fn join(&mut self, extent: Extent, mut worlds: Vec<World>) -> Vec<World> {
        let meeting = self.meeting(extent.end);
        for world in &mut worlds {
            world.lane.retain(|&(position, _)| position < extent.start);
            meeting.tidy(world, &mut self.math);
        }
        worlds = meeting.merge(worlds, &mut self.math);
        if has_many_valuations(&worlds) {
            self.forget_differences(extent.end, &mut worlds);
            worlds = meeting.merge(worlds, &mut self.math);
        }
        if worlds.len() > MAX_WORLDS {
            self.forget_differences(extent.end, &mut worlds);
            worlds.iter_mut().for_each(|world| world.cases = Facts::default());
            worlds = meeting.merge(worlds, &mut self.math);
        }
        for world in &mut worlds {
            world.turns.retain(|&(position, _)| position < extent.start);
        }
        worlds
    }

    /// Gives each name whose value differs between worlds one new unknown value in all of them.
    fn forget_differences(&mut self, position: u32, worlds: &mut [World]) {
        let names: FxHashSet<Name> = worlds.iter().flat_map(|w| w.values.keys()).copied().collect();
        for name in names {
            if worlds.iter().all(|world| world.values.get(&name) == worlds[0].values.get(&name)) {
                continue;
            }
            for world in &mut *worlds {
                self.generalise(name, position, world);
            }
        }
    }

    /// Gives a name a new unknown value that the facts say is equal to its present one.
    pub(super) fn generalise(&mut self, name: Name, born: u32, world: &mut World) {
        let (old, new) = (self.value(name, world), self.unknown(name, born));
        world.facts.add(self.math.equal(new, old));
        world.values.insert(name, new);
    }
}

/// Whether worlds with the same cases differ in too many ways. No two worlds are alike.
pub fn has_many_valuations(worlds: &[World]) -> bool {
    let same_cases =
        |a: &World| worlds.iter().filter(|b| a.cases == b.cases && a.lane == b.lane).count();
    worlds.len() > MAX_VALUATIONS && worlds.iter().any(|world| same_cases(world) > MAX_VALUATIONS)
}
