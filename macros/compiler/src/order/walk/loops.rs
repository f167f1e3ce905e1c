//! Loops: unrolled if short, and otherwise walked until nothing new comes round.

use super::flow::{MAX_WORLDS, has_many_valuations};
use super::{Jump, Purpose, Walker};
use crate::order::Limit;
use crate::order::ir::{Cond, LabelId, Stmt};
use crate::order::math::{Atom, Facts, Interval, Name, Substitution, Term};
use crate::order::report::Turn;
use crate::order::state::{Round, World};
use crate::order::survey::{Carry, Extent, LoopPlan};

/// A loop is unrolled if that makes at most so many statements, or only a few copies.
const MAX_UNROLLED: usize = 2048;
const FEW_COPIES: usize = 8;
/// After so many changes, a head stops keeping the guards of new marks.
const PATIENCE: usize = 40;
/// The most sets of variable values, for one combination of remainders, at a loop's head.
const MAX_HEAD_VALUATIONS: usize = 72;

pub struct Loop<'a> {
    pub extent: Extent,
    pub label: LabelId,
    pub counter: Name,
    pub guard: &'a Cond,
    pub body: &'a [Stmt],
    pub plan: LoopPlan<'a>,
}

/// How the names that a loop carries are held at its head.
#[derive(Clone, Default)]
pub struct Carried {
    /// As these terms in the counter, for as long as that proves true.
    pub guesses: Vec<(Name, Term)>,
    /// As unknowns, whatever their values.
    pub drifting: Vec<Name>,
    /// The counter is a number, not an unknown.
    pub is_unrolled: bool,
}

/// Where the worlds that start one trip end up.
#[derive(Default)]
struct Outcome {
    /// Out of the loop, by its guard or a `break`.
    exits: Vec<World>,
    /// Out to an enclosing statement.
    jumps: Vec<(Jump, World)>,
}

/// Stands for all the worlds like it that start a trip other than the first.
struct Head {
    world: World,
    changes: usize,
    is_walked: bool,
    /// From its latest walk, which stands for the earlier ones.
    outcome: Outcome,
}

impl Walker<'_> {
    pub(super) fn repeat(&mut self, lp: &Loop, worlds: Vec<World>) -> Result<Vec<World>, Limit> {
        let mut exits = Vec::new();
        for mut world in self.enter(lp, worlds) {
            let cases = world.cases.clone();
            world.values.insert(lp.counter, Term::constant(0));
            let outcomes = match self.trip_count(lp, &mut world) {
                Some(trips) => self.unroll(lp, trips, world)?,
                None => self.iterate(lp, world)?,
            };
            for outcome in outcomes {
                self.jumps.extend(outcome.jumps);
                for exit in outcome.exits {
                    let exit = self.eliminate_counter(lp, exit);
                    exits.extend(exit.map(|exit| World { cases: cases.clone(), ..exit }));
                }
            }
        }
        Ok(self.join(lp.extent, exits))
    }

    /// Merges worlds that differ only in remainders that no enclosing loop counts through.
    fn enter(&mut self, lp: &Loop, mut worlds: Vec<World>) -> Vec<World> {
        let meeting = self.meeting(lp.extent.start);
        for world in &mut worlds {
            meeting.tidy(world, &mut self.math);
            let is_bound_here = |leaf: &Atom| matches!(*leaf, Atom::Value { born: 1.., .. });
            let is_nested = self.survey.is_in_loop(lp.extent);
            world.cases.retain(|case| is_nested && self.math.mentions(case.form, is_bound_here));
        }
        meeting.merge(worlds, &mut self.math)
    }

    /// The most trips that the loop makes, if that is known and small enough to unroll.
    fn trip_count(&mut self, lp: &Loop, world: &mut World) -> Option<usize> {
        let Cond::Less(a, b) = lp.guard else { return None };
        let size = (lp.extent.end - lp.extent.start) as usize / 2 + 1;
        let room = (MAX_UNROLLED / size).max(FEW_COPIES * FEW_COPIES) / self.copies;
        let mut may_start = |trip: usize| {
            world.values.insert(lp.counter, Term::constant(trip as i64));
            let (a, b) = (self.eval(a, world), self.eval(b, world));
            world.values.insert(lp.counter, Term::constant(0));
            !self.math.proves_at_most(&world.facts, b, a)
        };
        let most = room.min(Limit::RING_PERIOD);
        if !lp.plan.is_counted || may_start(most) {
            return None;
        }
        (0..=most)
            .find(|&trip| !may_start(trip))
            .filter(|&trips| trips <= FEW_COPIES || trips * size * self.copies <= MAX_UNROLLED)
    }

    fn unroll(&mut self, lp: &Loop, trips: usize, world: World) -> Result<Vec<Outcome>, Limit> {
        if let Purpose::Dependences(dependences) = &mut self.purpose {
            let most = dependences.trips.entry(lp.label).or_default();
            *most = trips.max(*most);
        }
        let copies = self.copies;
        self.copies *= trips.max(1);
        let mut worlds = vec![world];
        let mut outcomes = Vec::new();
        for _ in 0..=trips {
            let mut carried = Carried { is_unrolled: true, ..Carried::default() };
            let (ends, outcome) = self.trip(lp, worlds)?;
            outcomes.push(outcome);
            if ends.len() > MAX_WORLDS || has_many_valuations(&ends) {
                carried.drifting.extend(lp.plan.carried.iter().map(|&(name, _)| name));
            }
            let next =
                ends.into_iter().filter_map(|end| self.next_trip(lp, &carried, end)).collect();
            worlds = self.meeting(lp.extent.start).merge(next, &mut self.math);
        }
        self.copies = copies;
        Ok(outcomes)
    }

    fn iterate(&mut self, lp: &Loop, mut world: World) -> Result<Vec<Outcome>, Limit> {
        let mut carried = self.first_trip(lp, &mut world);
        let (mut ends, mut first) = self.trip(lp, vec![world])?;
        let skipped =
            first.exits.iter_mut().filter(|exit| exit.turns.iter().all(|t| t.0 < lp.extent.start));
        skipped.for_each(|exit| exit.turns.push((lp.extent.start, Turn::NoTrips(lp.label))));
        let mut heads: Vec<Head> = Vec::new();
        let mut cursor = 0;
        loop {
            for end in ends {
                self.come_round(lp, &mut carried, end, &mut heads);
            }
            // Going round the heads in order follows a ring's trips in order.
            let mut order = (cursor..heads.len()).chain(0..cursor);
            let Some(at) = order.find(|&at| !heads[at].is_walked) else { break };
            cursor = at + 1;
            heads[at].is_walked = true;
            self.math.spend(4 * heads[at].world.ledger.size());
            (ends, heads[at].outcome) = self.trip(lp, vec![heads[at].world.clone()])?;
        }
        Ok([first].into_iter().chain(heads.into_iter().map(|head| head.outcome)).collect())
    }

    /// Restates a world in terms of the counter, so that what the first trip does can generalise.
    fn first_trip(&mut self, lp: &Loop, world: &mut World) -> Carried {
        let born = lp.extent.start;
        self.generalise(lp.counter, born, world);
        let trip = self.unknown(lp.counter, born);
        let mut carried = Carried::default();
        for &(name, carry) in &lp.plan.carried {
            match carry {
                Carry::Cycles => {}
                Carry::Strides(stride, sign) => {
                    let (start, stride) = (self.value(name, world), self.eval(stride, world));
                    let travelled = self.math.mul(stride, trip);
                    let guess = self.math.add_multiple(start, travelled, sign);
                    world.values.insert(name, guess);
                    carried.guesses.push((name, guess));
                }
                Carry::Drifts => {
                    self.generalise(name, born, world);
                    carried.drifting.push(name);
                }
            }
        }
        carried
    }

    /// Walks one trip. Returns the worlds that reach its end, and those that leave.
    fn trip(&mut self, lp: &Loop, worlds: Vec<World>) -> Result<(Vec<World>, Outcome), Limit> {
        let outer_jumps = std::mem::take(&mut self.jumps);
        let [entries, mut exits] = self.test(lp.guard, lp.extent.start, worlds)?;
        let mut ends = self.block(lp.body, entries)?;
        ends.extend(self.landing(Jump::Continue(lp.label)));
        exits.extend(self.landing(Jump::Break(lp.label)));
        Ok((ends, Outcome { exits, jumps: std::mem::replace(&mut self.jumps, outer_jumps) }))
    }

    fn come_round(&mut self, lp: &Loop, carried: &mut Carried, end: World, heads: &mut Vec<Head>) {
        let same_cases =
            heads.iter().filter(|head| head.world.cases == heads[heads.len() - 1].world.cases);
        let is_full = heads.len() >= MAX_WORLDS;
        if is_full || same_cases.count() >= MAX_HEAD_VALUATIONS {
            carried.guesses.clear();
            carried.drifting = lp.plan.carried.iter().map(|&(name, _)| name).collect();
        }
        let Some(mut world) = self.next_trip(lp, carried, end) else { return };
        self.math.spend(2 * heads.len());
        if is_full && !heads.iter().any(|head| head.world.is_like(&world)) {
            world.cases = Facts::default();
        }
        let Some(head) = heads.iter_mut().find(|head| head.world.is_like(&world)) else {
            heads.push(Head { world, changes: 0, is_walked: false, outcome: Outcome::default() });
            return;
        };
        let coarse = head.changes > PATIENCE + 2 * self.survey.horizon as usize;
        let meeting = self.meeting(lp.extent.start);
        let round = Round { extent: lp.extent, survey: self.survey, cuts: &self.cuts };
        if meeting.absorb(&mut head.world, &world, &round, coarse, &mut self.math) {
            head.changes += 1;
            head.is_walked = false;
        }
    }

    /// Where the counter has reached a known value, such as `n`, restates the world in that.
    fn eliminate_counter(&mut self, lp: &Loop, mut world: World) -> Option<World> {
        let drifting = lp.plan.carried.iter().map(|&(name, _)| name);
        for name in [lp.counter].into_iter().chain(drifting) {
            let leaf = self.leaf(name, lp.extent.start);
            let solution = world.facts.bounds().iter().find_map(|bound| {
                let zero = Term { form: bound.form, offset: -bound.range.as_point()? };
                self.math.solve_for(zero, leaf)
            });
            let Some(solution) = solution else { continue };
            let range: Interval = self.math.term_range(self.math.atom_term(leaf));
            world = world.substituted(&mut Substitution::one(leaf, solution), &mut self.math)?;
            world.facts.add(self.math.claim(solution, range)).then_some(())?;
        }
        Some(world)
    }
}
