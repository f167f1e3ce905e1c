//! Remainders that wrap round at most once, such as a neighbour's `(d + 1) % n` where `d < n`.
//!
//! Such a remainder is `a` or `a - n`. A world is split by which, and all that follows is linear.

use super::Walker;
use crate::order::ir::{Expr, Operator};
use crate::order::math::{Claim, Facts, Term};
use crate::order::state::World;

/// With more cases than this, a world is split no further.
const MAX_CASES: usize = 4;

impl Walker<'_> {
    /// Splits worlds by whether each such remainder in an expression wraps.
    pub(super) fn split_wraps(&mut self, expr: &Expr, worlds: Vec<World>) -> Vec<World> {
        let Expr::Binary(operator, a, b) = expr else { return worlds };
        let worlds = [a, b].iter().fold(worlds, |worlds, part| self.split_wraps(part, worlds));
        if *operator != Operator::Rem {
            return worlds;
        }
        let mut parts = Vec::with_capacity(worlds.len());
        for world in worlds {
            let (a, b) = (self.eval(a, &world), self.eval(b, &world));
            let claims = self.ways_round(a, b, &world);
            let Some(claims) = claims.filter(|_| world.cases.bounds().len() < MAX_CASES) else {
                parts.push(world);
                continue;
            };
            let ways = world.split(&claims, &mut self.math);
            let is_split = ways.len() > 1;
            for (way, mut part) in ways {
                if is_split {
                    part.cases.add(claims[way]);
                }
                parts.push(part);
            }
        }
        parts
    }

    /// `a % b` with no remainder in it, if the world shows whether it wraps.
    pub(super) fn unwrapped(&mut self, a: Term, b: Term, world: &World) -> Option<Term> {
        let [stays, wraps] = self.ways_round(a, b, world)?;
        if !self.math.allows(&world.facts, &Facts::default(), wraps) {
            Some(a)
        } else if !self.math.allows(&world.facts, &Facts::default(), stays) {
            Some(self.math.sub(a, b))
        } else {
            None
        }
    }

    /// The claims `a < b` and `b <= a`, if it is known that `0 <= a < 2 * b`.
    fn ways_round(&mut self, a: Term, b: Term, world: &World) -> Option<[Claim; 2]> {
        let math = &mut self.math;
        let less_a_lap = math.sub(a, b);
        if b.as_constant().is_some() || ![a, less_a_lap].iter().any(|it| math.is_linear(it.form)) {
            return None;
        }
        // Any counter is small on its first trip, but `i % n` must have one form on all of them.
        let mut lasting = world.facts.clone();
        lasting.retain(|bound| {
            math.as_leaf(bound.form).is_none()
                || !math.mentions(bound.form, |leaf| self.survey.is_trip_count(leaf))
        });
        let (twice, next) = (math.add(b, b), math.plus(a, 1));
        let is_near = math.proves_at_most(&lasting, next, twice)
            && math.proves_at_most(&world.facts, Term::constant(0), a);
        is_near.then(|| [math.less(a, b), math.at_most(b, a)])
    }
}
