//! Places with their indices evaluated.

use smallvec::SmallVec;

use crate::order::ir::{FieldId, RootId};
use crate::order::math::{Claim, Facts, Interval, Math, Term};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    pub root: RootId,
    pub path: SmallVec<[Segment; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Field(FieldId),
    At(Term),
    /// `start..end`, or `start..`.
    Span(Term, Option<Term>),
}

/// What literals show of the first segment of a region's path.
#[derive(Clone, Copy)]
pub enum Outline {
    Field(FieldId),
    /// The first and last index.
    Indices(i64, i64),
}

impl Outline {
    pub fn may_meet(self, other: Self) -> bool {
        match (self, other) {
            (Self::Field(a), Self::Field(b)) => a == b,
            (Self::Indices(a, b), Self::Indices(c, d)) => a <= d && c <= b,
            _ => true,
        }
    }
}

/// Two terms and the range of the first less the second.
pub type Relation = (Term, Term, Interval);

const AT_LEAST: Interval = Interval::NATURAL;
const MORE: Interval = Interval { lo: 1, hi: i64::MAX };

impl Segment {
    pub const ANY: Self = Self::Span(Term::constant(0), None);

    pub fn terms(self) -> impl Iterator<Item = Term> {
        let terms = match self {
            Self::Field(_) => [None, None],
            Self::At(index) => [Some(index), None],
            Self::Span(start, end) => [Some(start), end],
        };
        terms.into_iter().flatten()
    }

    /// Adds what must hold for this segment to start before `other` ends.
    fn starts_before_end(self, other: Self, relations: &mut SmallVec<[Relation; 4]>) {
        let Some(start) = self.terms().next() else { return };
        match other {
            Self::At(last) => relations.push((last, start, AT_LEAST)),
            Self::Span(_, Some(end)) => relations.push((end, start, MORE)),
            Self::Span(_, None) | Self::Field(_) => {}
        }
    }
}

impl Region {
    pub fn terms(&self) -> impl Iterator<Item = Term> {
        self.path.iter().flat_map(|segment| segment.terms())
    }

    pub fn map(&self, mut map: impl FnMut(Term) -> Term) -> Self {
        let path = self.path.iter().map(|&segment| match segment {
            Segment::Field(_) => segment,
            Segment::At(index) => Segment::At(map(index)),
            Segment::Span(start, end) => Segment::Span(map(start), end.map(&mut map)),
        });
        Self { root: self.root, path: path.collect() }
    }

    pub fn outline(&self) -> Outline {
        let (first, last) = match self.path.first().copied().unwrap_or(Segment::ANY) {
            Segment::Field(field) => return Outline::Field(field),
            Segment::At(index) => (index.as_constant(), index.as_constant()),
            Segment::Span(start, end) => {
                (start.as_constant(), end.and_then(|end| end.as_constant()?.checked_sub(1)))
            }
        };
        Outline::Indices(first.unwrap_or(i64::MIN), last.unwrap_or(i64::MAX))
    }

    /// The length of the path to the buffer, leaving out a range at its end.
    pub fn depth(&self) -> usize {
        self.path.len() - usize::from(matches!(self.path.last(), Some(Segment::Span(..))))
    }

    /// What must hold for two regions to meet, or `None` if they plainly do not.
    pub fn meeting(&self, other: &Self) -> Option<SmallVec<[Relation; 4]>> {
        let mut relations = SmallVec::new();
        for (&a, &b) in self.path.iter().zip(&other.path) {
            match (a, b) {
                (Segment::Field(a), Segment::Field(b)) if a != b => return None,
                // A field and an index of one thing may be two routes to the same memory.
                (Segment::Field(_), Segment::At(_) | Segment::Span(..))
                | (Segment::At(_) | Segment::Span(..), Segment::Field(_)) => break,
                _ => {
                    a.starts_before_end(b, &mut relations);
                    b.starts_before_end(a, &mut relations);
                }
            }
        }
        (self.root == other.root).then(|| undecided(relations))?
    }

    /// `guard` with all that an overlap implies, or `None` if there is plainly none.
    pub fn overlap(&self, other: &Self, guard: &Facts, math: &mut Math) -> Option<Facts> {
        let mut relations = self.meeting(other)?;
        for &segment in self.path.iter().chain(&other.path) {
            segment.starts_before_end(segment, &mut relations);
            relations
                .extend(segment.terms().take(1).map(|start| (start, Term::constant(0), AT_LEAST)));
        }
        let mut facts = guard.clone();
        let relations = undecided(relations)?;
        relations.iter().all(|&relation| facts.add(holds(relation, math))).then_some(facts)
    }

    /// What must hold for `inner` to lie within this region, or `None` if it cannot be shown.
    pub fn containing(&self, inner: &Self) -> Option<SmallVec<[Relation; 4]>> {
        let mut relations = SmallVec::new();
        for (at, &outer) in self.path.iter().enumerate() {
            match (outer, inner.path.get(at).copied().unwrap_or(Segment::ANY)) {
                (Segment::Field(a), Segment::Field(b)) if a == b => {}
                (Segment::At(a), Segment::At(b)) => relations.push((a, b, Interval::ZERO)),
                (Segment::Span(start, end), Segment::At(index)) => {
                    relations.push((index, start, AT_LEAST));
                    relations.extend(end.map(|end| (end, index, MORE)));
                }
                (Segment::Span(start, end), Segment::Span(inner_start, inner_end)) => {
                    relations.push((inner_start, start, AT_LEAST));
                    if let Some(end) = end {
                        relations.push((end, inner_end?, AT_LEAST));
                    }
                }
                _ => return None,
            }
        }
        (self.root == inner.root).then(|| undecided(relations))?
    }

    /// Whether `inner` lies within this region whatever the facts.
    pub fn plainly_contains(&self, inner: &Self) -> bool {
        self.containing(inner).is_some_and(|relations| relations.is_empty())
    }

    /// Whether `inner` lies within this region wherever `context` and `guard` hold.
    pub fn contains(&self, inner: &Self, context: &Facts, guard: &Facts, math: &mut Math) -> bool {
        self.containing(inner).is_some_and(|all| Self::all_hold(&all, context, guard, math))
    }

    pub fn all_hold(
        relations: &[Relation],
        context: &Facts,
        guard: &Facts,
        math: &mut Math,
    ) -> bool {
        relations.iter().all(|&relation| {
            fails(relation, math).iter().all(|&claim| !math.allows(context, guard, claim))
        })
    }

    /// Splits the paths where `guard` holds by whether all of `relations` do. Returns the guard
    /// under which they do, and the guards under which they do not, each only if it is feasible.
    pub fn partition(
        relations: &[Relation],
        context: &Facts,
        guard: &Facts,
        math: &mut Math,
    ) -> (Option<Facts>, Vec<Facts>) {
        let mut inside = Some(guard.clone());
        let mut outside = Vec::new();
        for &relation in relations {
            inside = inside.and_then(|facts| facts.with(holds(relation, math)));
            outside.extend(fails(relation, math).iter().filter_map(|&claim| guard.with(claim)));
        }
        if !inside.as_ref().is_some_and(|facts| math.is_feasible(context, facts)) {
            return (None, vec![guard.clone()]);
        }
        outside.retain(|facts| math.is_feasible(context, facts));
        (inside, outside)
    }
}

/// Drops the relations that plainly hold, and gives `None` if one plainly does not.
fn undecided(mut relations: SmallVec<[Relation; 4]>) -> Option<SmallVec<[Relation; 4]>> {
    let mut possible = true;
    relations.retain(|&mut (a, b, range)| {
        let difference = a.offset.checked_sub(b.offset).filter(|_| a.form == b.form);
        possible &= difference.is_none_or(|value| range.lo <= value && value <= range.hi);
        difference.is_none()
    });
    possible.then_some(relations)
}

fn holds((a, b, range): Relation, math: &mut Math) -> Claim {
    let difference = math.sub(a, b);
    math.claim(difference, range)
}

/// The two ways in which a relation may fail.
fn fails((a, b, range): Relation, math: &mut Math) -> [Claim; 2] {
    let below = range.lower().map(|_| Interval { lo: i64::MIN, hi: range.lo - 1 });
    let above = range.upper().map(|_| Interval { lo: range.hi + 1, hi: i64::MAX });
    [below, above].map(|range| range.map_or(Claim::Never, |range| holds((a, b, range), math)))
}
