//! What is known at one point of a program, on some of the paths that reach it.

mod bits;
mod ledger;
mod mark;
mod merge;
mod region;
mod versions;

use rustc_hash::FxHashMap;

pub use bits::Bits;
pub use ledger::{Clock, Ledger, MarkId, Revision};
pub use mark::{Age, Holder, Mark, Origin, Route, Via};
pub use merge::Meeting;
pub use region::{Region, Segment};
pub use versions::{Cuts, Round};

use super::math::{Atom, Bound, Claim, Facts, Math, Name, Substitution, Term};
use super::report::Turn;

/// Stands for a set of paths. Worlds are merged where paths meet, unless their `values`, `cases`
/// or `lane` differ.
#[derive(Clone)]
pub struct World {
    /// A name that is missing has the value that it had on entry to the function.
    pub values: FxHashMap<Name, Term>,
    pub facts: Facts,
    /// The remainders, such as `i % 3`, that this world has one value of, and whether one such as
    /// `(d + 1) % n` wraps. They are in `facts` too.
    pub cases: Facts,
    /// Which way each enclosing `if`, by position, was entered, where there were several.
    pub lane: Vec<(u32, usize)>,
    /// The decisions of the enclosing statements, by position.
    pub turns: Vec<(u32, Turn)>,
    /// Regions that the user has declared disjoint.
    pub vouched: Vec<[Region; 2]>,
    pub ledger: Ledger,
}

impl World {
    pub fn new(open_streams: u64) -> Self {
        Self {
            values: FxHashMap::default(),
            facts: Facts::default(),
            cases: Facts::default(),
            lane: Vec::new(),
            turns: Vec::new(),
            vouched: Vec::new(),
            ledger: Ledger::new(open_streams),
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.cases == other.cases && self.lane == other.lane && self.values == other.values
    }

    /// The facts once a claim is added, unless it cannot hold.
    pub fn facts_with(&self, claim: Claim, math: &mut Math) -> Option<Facts> {
        let is_known = matches!(claim, Claim::When(bound) if self.facts.states(&bound));
        let may_hold = is_known || math.allows(&self.facts, &Facts::default(), claim);
        may_hold.then(|| self.facts.with(claim))?
    }

    /// Narrows this world to the paths on which stronger facts hold.
    pub fn narrowed(mut self, facts: Facts, math: &mut Math) -> Self {
        if facts == self.facts {
            return self;
        }
        math.spend(self.ledger.size() / 8);
        let news = facts.bounds().iter().filter(|bound| !self.facts.states(bound));
        let affected = math.tied_leaves(&facts, news.map(|bound| bound.form));
        let mut verdicts = FxHashMap::default();
        self.ledger.revise(|mark| {
            // Bounds on past values seldom rule a mark out, and cost the most to ask about.
            let matters = |bound: &Bound| {
                let leaves = math.leaves(bound.form);
                let is_affected = |leaf| affected.contains(leaf) || math.meaning(*leaf).is_index();
                leaves.iter().any(is_affected) && !math.mentions(bound.form, Atom::is_past)
            };
            if !mark.guard.bounds().iter().any(matters) {
                return Revision::Keep;
            }
            let mut question = mark.guard.clone();
            question.retain(matters);
            let verdict = verdicts
                .entry(question)
                .or_insert_with_key(|asked| math.is_feasible(&facts, asked));
            if *verdict { Revision::Keep } else { Revision::Remove }
        });
        Self { facts, ..self }
    }

    /// Splits this world into the paths on which each claim holds, giving each its claim's index.
    pub fn split(self, claims: &[Claim], math: &mut Math) -> Vec<(usize, Self)> {
        let mut possible: Vec<_> = (claims.iter().enumerate())
            .filter_map(|(index, &claim)| Some((index, self.facts_with(claim, math)?)))
            .collect();
        let Some((last, last_facts)) = possible.pop() else { return Vec::new() };
        if possible.is_empty() {
            return vec![(last, self.narrowed(last_facts, math))];
        }
        math.spend(possible.len() * (self.ledger.size() + self.values.len()));
        let narrow = |(index, facts)| (index, self.clone().narrowed(facts, math));
        let mut worlds: Vec<_> = possible.into_iter().map(narrow).collect();
        worlds.push((last, self.narrowed(last_facts, math)));
        worlds
    }

    /// Rewrites everything with an equal value in place of a leaf.
    pub fn substituted(mut self, substitution: &mut Substitution, math: &mut Math) -> Option<Self> {
        self.facts = math.substitute_facts(&self.facts, substitution)?;
        self.cases = math.substitute_facts(&self.cases, substitution)?;
        self.values.values_mut().for_each(|value| *value = math.substitute(*value, substitution));
        for region in self.vouched.iter_mut().flatten() {
            *region = region.map(|term| math.substitute(term, substitution));
        }
        self.ledger.revise(|mark| {
            if !mark
                .forms()
                .any(|form| math.leaves(form).iter().any(|&leaf| substitution.replaces(leaf)))
            {
                return Revision::Keep;
            }
            let region = mark.region.map(|term| math.substitute(term, substitution));
            let guard = math.substitute_facts(&mark.guard, substitution);
            guard.map(|guard| Mark { region, guard, ..mark.clone() }).into()
        });
        Some(self)
    }
}

/// Whether a leaf belongs to one mark, and means nothing outside it.
pub fn is_private(leaf: &Atom) -> bool {
    leaf.is_past() || leaf.is_index()
}
