//! The marks of one world, and who is ordered after each.
//!
//! Each holder has the set of marks that it is ordered after, so a record shares a set and a wait
//! unites two, whatever the number of marks. A merge needs the transpose, which [`Row`] is.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::bits::Bits;
use super::region::Outline;
use super::{Holder, Mark, Origin, Region};
use crate::order::ir::{EventId, RootId, StreamId};
use crate::order::math::Facts;

/// A mark, and who is ordered after it, sorted.
#[derive(Clone)]
pub struct Row {
    pub mark: Rc<Mark>,
    pub after: SmallVec<[Holder; 6]>,
}

pub enum Revision {
    Keep,
    Replace(Rc<Mark>),
    Remove,
}

impl From<Option<Mark>> for Revision {
    fn from(mark: Option<Mark>) -> Self {
        mark.map_or(Self::Remove, |mark| Self::Replace(mark.into()))
    }
}

/// What one holder is ordered after.
#[derive(Clone, Default)]
pub struct Clock {
    marks: Rc<Bits>,
    /// The streams on which an event may have been recorded, as a mask.
    pub sources: u64,
}

/// A mark's index in a ledger. Copies of a ledger agree on the marks that they began with.
pub type MarkId = usize;

/// A mark, with enough of its region to rule out most others on its root at a glance.
type Entry = (MarkId, Outline);

/// Copies share what neither has changed.
#[derive(Clone)]
pub struct Ledger {
    /// The streams that certainly exist, as a mask.
    pub open: u64,
    marks: Rc<Vec<Option<Rc<Mark>>>>,
    present: Bits,
    /// The marks, present or not, that have an origin.
    accesses: Bits,
    by_root: Rc<FxHashMap<RootId, Rc<Vec<Entry>>>>,
    clocks: BTreeMap<Holder, Clock>,
}

impl Ledger {
    pub fn new(open: u64) -> Self {
        Self {
            open,
            marks: Rc::default(),
            present: Bits::default(),
            accesses: Bits::default(),
            by_root: Rc::default(),
            clocks: BTreeMap::new(),
        }
    }

    /// A measure of the work in copying it.
    pub fn size(&self) -> usize {
        self.marks.len() + self.clocks.len()
    }

    pub fn insert(&mut self, mark: Rc<Mark>, after: &[Holder]) -> MarkId {
        let id = self.marks.len();
        let entries =
            Rc::make_mut(Rc::make_mut(&mut self.by_root).entry(mark.region.root).or_default());
        if entries.len() == entries.capacity() {
            entries.retain(|&(id, _)| self.present.contains(id));
            entries.reserve(entries.len());
        }
        entries.push((id, mark.region.outline()));
        if mark.origin.is_some() {
            self.accesses.insert(id);
        }
        Rc::make_mut(&mut self.marks).push(Some(mark));
        self.present.insert(id);
        after.iter().for_each(|&holder| self.set_after(holder, id));
        id
    }

    pub fn set_after(&mut self, holder: Holder, id: MarkId) {
        Rc::make_mut(&mut self.clocks.entry(holder).or_default().marks).insert(id);
    }

    pub fn remove(&mut self, id: MarkId) {
        Rc::make_mut(&mut self.marks)[id] = None;
        self.present.remove(id);
    }

    /// Replaces a mark by versions under other guards. `holder` is after the one under `there`
    /// if `is_after`, and else all keep their holders.
    pub fn split(
        &mut self,
        id: MarkId,
        there: Option<Facts>,
        elsewhere: Vec<Facts>,
        (holder, is_after): (Holder, bool),
    ) {
        let Some(mark) = self.get(id).cloned() else { return };
        let version = |guard| Rc::new(Mark { guard, ..Mark::clone(&mark) });
        let mut after = self.holders_after(id);
        self.remove(id);
        for guard in elsewhere {
            self.insert(version(guard), &after);
        }
        after.retain(|other| *other != holder);
        after.extend(is_after.then_some(holder));
        if let Some(guard) = there {
            self.insert(version(guard), &after);
        }
    }

    pub fn get(&self, id: MarkId) -> Option<&Rc<Mark>> {
        self.marks[id].as_ref()
    }

    pub fn get_mut(&mut self, id: MarkId) -> Option<&mut Mark> {
        Rc::make_mut(&mut self.marks)[id].as_mut().map(Rc::make_mut)
    }

    /// The marks that may meet a region, newest first.
    pub fn near(&self, region: &Region) -> Vec<MarkId> {
        let Some(entries) = self.by_root.get(&region.root) else { return Vec::new() };
        let outline = region.outline();
        let mut ids = Vec::new();
        for &(id, other) in entries.iter().rev() {
            if outline.may_meet(other) && self.present.contains(id) {
                ids.push(id);
            }
        }
        ids
    }

    pub fn ids(&self) -> Vec<MarkId> {
        self.present.select(&self.present, &Bits::default())
    }

    /// Lets `revise` change or remove each mark. A mark's root and literal indices must stay.
    pub fn revise(&mut self, mut revise: impl FnMut(&Mark) -> Revision) {
        for id in 0..self.marks.len() {
            match self.get(id).map(|mark| revise(mark)) {
                None | Some(Revision::Keep) => {}
                Some(Revision::Replace(mark)) => Rc::make_mut(&mut self.marks)[id] = Some(mark),
                Some(Revision::Remove) => self.remove(id),
            }
        }
    }

    pub fn is_after(&self, holder: Holder, id: MarkId) -> bool {
        self.clocks.get(&holder).is_some_and(|clock| clock.marks.contains(id))
    }

    pub fn holders_after(&self, id: MarkId) -> Vec<Holder> {
        self.clocks.keys().copied().filter(|&holder| self.is_after(holder, id)).collect()
    }

    pub fn clock(&self, holder: Holder) -> Clock {
        let clock = self.clocks.get(&holder).cloned().unwrap_or_default();
        match holder {
            Holder::Stream(StreamId(stream)) => Clock { sources: 1 << stream, ..clock },
            Holder::Host | Holder::Event(_) => clock,
        }
    }

    /// A clock that is after every access.
    pub fn clock_after_all(&self) -> Clock {
        Clock { marks: self.accesses.clone().into(), sources: 0 }
    }

    /// A clock that is after every access that passes a test.
    pub fn clock_of(&self, test: impl Fn(&Origin) -> bool) -> Clock {
        let mut marks = Bits::default();
        let passes =
            |&id: &MarkId| self.get(id).is_some_and(|mark| mark.origin.as_ref().is_some_and(&test));
        self.ids().into_iter().filter(passes).for_each(|id| marks.insert(id));
        Clock { marks: marks.into(), sources: 0 }
    }

    pub fn set_clock(&mut self, holder: Holder, clock: Clock) {
        self.clocks.insert(holder, clock);
    }

    /// Says that an event may have been recorded on these streams too.
    pub fn add_sources(&mut self, holder: Holder, sources: u64) {
        self.clocks.entry(holder).or_default().sources |= sources;
    }

    pub fn clear_clock(&mut self, holder: Holder) {
        self.clocks.remove(&holder);
    }

    pub fn retain_events(&mut self, keep: impl Fn(EventId) -> bool) {
        self.clocks.retain(|holder, _| !matches!(*holder, Holder::Event(event) if !keep(event)));
    }

    /// The marks that `clock` is after and `holder`, if there is one, is not.
    pub fn news(&self, clock: &Clock, holder: Option<Holder>) -> Vec<MarkId> {
        let known = holder.map(|holder| self.clock(holder)).unwrap_or_default();
        clock.marks.select(&self.present, &known.marks)
    }

    /// Orders `holder` after all that `clock` is after.
    pub fn advance(&mut self, holder: Holder, clock: &Clock) {
        Rc::make_mut(&mut self.clocks.entry(holder).or_default().marks).extend(&clock.marks);
    }

    /// The marks of each ledger that a merge must look at: those that are not the same in all of
    /// them, in the same place and with the same holders, and any other versions of those.
    pub fn differences(parts: &[&Self]) -> Bits {
        let mut changed = Bits::default();
        parts[1..].iter().for_each(|part| parts[0].compare(part, &mut changed));
        let mut marks = FxHashMap::default();
        for part in parts {
            for id in changed.select(&part.present, &Bits::default()) {
                marks.extend(part.get(id).map(|mark| ((&mark.origin, &mark.region), mark)));
            }
        }
        let mut roots: FxHashSet<_> = marks.keys().map(|(_, region)| region.root).collect();
        let entries = roots.drain().filter_map(|root| parts[0].by_root.get(&root));
        for &(id, _) in entries.flat_map(|entries| entries.iter()) {
            if parts[0]
                .get(id)
                .is_some_and(|mark| marks.contains_key(&(&mark.origin, &mark.region)))
            {
                changed.insert(id);
            }
        }
        changed
    }

    fn compare(&self, other: &Self, changed: &mut Bits) {
        if !Rc::ptr_eq(&self.marks, &other.marks) {
            let address =
                |ledger: &Self, id: MarkId| Some(Rc::as_ptr(ledger.marks.get(id)?.as_ref()?));
            for id in 0..self.marks.len().max(other.marks.len()) {
                if address(self, id) != address(other, id) {
                    changed.insert(id);
                }
            }
        }
        for &holder in self.clocks.keys().chain(other.clocks.keys()) {
            changed.extend_with_difference(&self.clock(holder).marks, &other.clock(holder).marks);
        }
    }

    /// The rows of some marks.
    pub fn rows(&self, wanted: &Bits) -> Vec<Row> {
        let ids = wanted.select(&self.present, &Bits::default());
        let row = |&id: &MarkId| Some(Row { mark: self.get(id)?.clone(), after: SmallVec::new() });
        let mut rows: Vec<Row> = ids.iter().filter_map(row).collect();
        for (&holder, clock) in &self.clocks {
            for (row, &id) in rows.iter_mut().zip(&ids) {
                row.after.extend(clock.marks.contains(id).then_some(holder));
            }
        }
        rows
    }

    /// Puts `rows` in the place of some marks, to stand for the paths of `others` as well.
    pub fn replace(&mut self, old: &Bits, rows: Vec<Row>, others: &[&Self]) {
        old.select(&self.present, &Bits::default()).into_iter().for_each(|id| self.remove(id));
        rows.into_iter().for_each(|row| _ = self.insert(row.mark, &row.after));
        for other in others {
            self.open &= other.open;
            for (holder, clock) in &mut self.clocks {
                clock.sources |= other.clocks.get(holder).map_or(0, |clock| clock.sources);
            }
        }
        if self.marks.len() > 64 + 4 * self.present.count() {
            self.compact();
        }
    }

    /// Numbers the marks afresh, leaving no gaps.
    fn compact(&mut self) {
        let mut compact = Self::new(self.open);
        self.rows(&self.present)
            .into_iter()
            .for_each(|row| _ = compact.insert(row.mark, &row.after));
        for (holder, clock) in &mut compact.clocks {
            clock.sources = self.clocks[holder].sources;
        }
        *self = compact;
    }

    /// Whether this ledger allows for every stream that `other` says an event may come from.
    pub fn has_sources_of(&self, other: &Self) -> bool {
        let covered =
            |(&holder, clock): (_, &Clock)| other.clock(holder).sources & !clock.sources == 0;
        self.clocks.iter().filter(|(holder, _)| matches!(holder, Holder::Event(_))).all(covered)
    }
}
