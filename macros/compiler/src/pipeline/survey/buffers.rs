//! Decides which variables hold buffers, and which are aliases of those.

use rustc_hash::FxHashSet;

use super::collect::{Borrowing, Facts};
use super::{Alias, Leaf, Survey};
use crate::pipeline::alias::Take;
use crate::pipeline::names::BindingId;
use crate::pipeline::path::{Hop, Path, Segment, Shape};
use crate::pipeline::source::Borrow;

/// Swaps can build ever longer shapes only in programs that do not type-check.
const LONGEST_SHAPE: usize = 16;
const MOST_LEAVES: usize = 4096;

pub fn find(survey: &mut Survey, facts: &Facts) {
    let marked: Vec<_> =
        facts.marked.iter().filter_map(|(place, leaf)| Some((Path::of(place)?, *leaf))).collect();
    let swaps: Vec<_> =
        facts.swaps.iter().filter_map(|(a, b)| Some([Path::of(a)?, Path::of(b)?])).collect();

    let mut needed: FxHashSet<_> = marked.iter().map(|(path, _)| path.base).collect();
    let is_needed = |needed: &FxHashSet<_>, borrowing: &Borrowing| {
        borrowing.variables.iter().any(|(id, _)| needed.contains(id))
    };
    for borrowing in facts.borrows.iter().rev() {
        if is_needed(&needed, borrowing) {
            needed.extend(Path::of(&borrowing.place).map(|path| path.base));
        }
    }
    for borrowing in facts.borrows.iter().filter(|it| is_needed(&needed, it)) {
        survey.aliases.extend(aliases(survey, borrowing));
    }

    add_leaves(survey, facts, &marked);

    // These are used only by host code, and a step's obligations cover every hop to them.
    for borrowing in facts.borrows.iter().filter(|it| !is_needed(&needed, it)) {
        let found = aliases(survey, borrowing);
        if found.iter().any(|(_, alias)| survey.leads_to_leaf(alias.root, &alias.shape)) {
            survey.aliases.extend(found);
        }
    }
    while swaps.iter().filter(|pair| share_leaves(survey, pair)).count() > 0 {}
}

fn add_leaves(survey: &mut Survey, facts: &Facts, marked: &[(Path, Leaf)]) {
    let promised = survey.parameters.iter().filter(|(_, parameter)| parameter.out);
    for id in promised.map(|(id, _)| *id).collect::<Vec<_>>() {
        add(survey, id, Shape::new(), Leaf::Whole);
    }
    for (id, shape) in &facts.allocated {
        add(survey, *id, shape.clone(), Leaf::Buffer);
    }
    let mut shapes: Vec<_> =
        marked.iter().map(|(path, leaf)| (survey.shape(path), *leaf, path.hops.last())).collect();
    shapes.sort_by_key(|((_, shape), ..)| shape.len());
    for ((root, shape), leaf, last) in shapes {
        if survey.parameters.get(&root).is_some_and(|parameter| parameter.is_buffer()) {
            add(survey, root, Shape::new(), Leaf::Buffer);
        }
        // An index into a known buffer can only be a range.
        let is_range = matches!(last, Some(Hop::Index(_)))
            && shape.split_last().is_some_and(|(_, list)| survey.is_buffer(root, list));
        if !is_range {
            add(survey, root, shape, leaf);
        }
    }
}

fn add(survey: &mut Survey, root: BindingId, shape: Shape, leaf: Leaf) -> bool {
    let leaves = survey.roots.entry(root).or_default();
    let is_new = leaves.get(&shape).is_none_or(|known| *known < leaf);
    if is_new {
        leaves.insert(shape, leaf);
    }
    is_new
}

fn aliases(survey: &Survey, borrowing: &Borrowing) -> Vec<(BindingId, Alias)> {
    let Some(path) = Path::of(&borrowing.place) else { return Vec::new() };
    let exclusive = match borrowing.borrow {
        Borrow::Shared => Some(false),
        Borrow::Exclusive => Some(true),
        Borrow::AsTyped if path.hops.is_empty() => survey.reference(path.base).or_else(|| {
            let is_unwrapped = borrowing.variables.iter().all(|(_, take)| *take != Take::Whole);
            survey.parameters.get(&path.base)?.optional_reference.filter(|_| is_unwrapped)
        }),
        Borrow::AsTyped => None,
    };
    let Some(exclusive) = exclusive else { return Vec::new() };
    let is_presumed = borrowing.borrow == Borrow::AsTyped && survey.reference(path.base).is_none();
    let (root, mut shape) = survey.shape(&path);
    shape.extend(borrowing.element.then_some(Segment::Element));
    let alias = |(id, take): &(BindingId, Take)| {
        let mut shape = shape.clone();
        shape.extend(match take {
            Take::Whole => None,
            Take::Field(name) => Some(Segment::Field(name.clone())),
            Take::Element(_) => Some(Segment::Element),
        });
        (*id, Alias { root, shape, parent: path.base, shared: !exclusive, is_presumed })
    };
    borrowing.variables.iter().map(alias).collect()
}

/// Gives each operand of a swap the other's leaves. Returns whether any was new.
fn share_leaves(survey: &mut Survey, [a, b]: &[Path; 2]) -> bool {
    let mut changed = false;
    for (from, to) in [(a, b), (b, a)] {
        if !survey.touches(from) || survey.is_within_buffer(from) {
            continue;
        }
        let ((from_root, from_shape), (to_root, to_shape)) = (survey.shape(from), survey.shape(to));
        survey.swapped.extend([from_root, to_root]);
        let below = survey.roots[&from_root].iter().filter_map(|(shape, leaf)| {
            Some(([&to_shape, shape.strip_prefix(from_shape.as_slice())?].concat(), *leaf))
        });
        for (shape, leaf) in below.chain([(to_shape.clone(), Leaf::Whole)]).collect::<Vec<_>>() {
            let has_room = survey.roots.get(&to_root).is_none_or(|it| it.len() < MOST_LEAVES);
            if shape.len() <= LONGEST_SHAPE.max(to_shape.len()) && has_room {
                changed |= add(survey, to_root, shape, leaf);
            }
        }
    }
    changed
}
