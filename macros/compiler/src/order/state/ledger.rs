//! The marks of one world, and who is ordered after each.
//!
//! Each holder has the set of marks that it is ordered after, so a record shares a set and a wait
//! unites two, whatever the number of marks. A merge needs the transpose, which [`Row`] is.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bits::Bits;
use super::{Holder, Mark, Origin};
use crate::order::ir::{EventId, RootId, StreamId};

/// A mark, and who is ordered after it, sorted.
#[derive(Clone)]
pub struct Row {
    pub mark: Rc<Mark>,
    pub after: SmallVec<[Holder; 6]>,
}

/// What one holder is ordered after.
#[derive(Clone, Default)]
pub struct Clock {
    marks: Rc<Bits>,
    /// The streams on which an event may have been recorded, as a mask.
    pub sources: u64,
}

#[derive(Clone)]
pub struct Ledger {
    /// The streams that certainly exist, as a mask.
    pub open: u64,
    marks: Vec<Option<Rc<Mark>>>,
    present: Bits,
    /// The marks, present or not, that have an origin.
    accesses: Bits,
    by_root: FxHashMap<RootId, SmallVec<[usize; 4]>>,
    clocks: BTreeMap<Holder, Clock>,
}

impl Ledger {
    pub fn new(open: u64) -> Self {
        Self {
            open,
            marks: Vec::new(),
            present: Bits::default(),
            accesses: Bits::default(),
            by_root: FxHashMap::default(),
            clocks: BTreeMap::new(),
        }
    }

    /// A measure of the work in copying it.
    pub fn size(&self) -> usize {
        self.marks.len() + self.clocks.len()
    }

    pub fn insert(&mut self, mark: Rc<Mark>, after: &[Holder]) {
        let id = self.marks.len();
        self.by_root.entry(mark.region.root).or_default().push(id);
        if mark.origin.is_some() {
            self.accesses.insert(id);
        }
        self.marks.push(Some(mark));
        self.present.insert(id);
        for &holder in after {
            Rc::make_mut(&mut self.clocks.entry(holder).or_default().marks).insert(id);
        }
    }

    pub fn remove(&mut self, id: usize) {
        self.marks[id] = None;
        self.present.remove(id);
    }

    pub fn get(&self, id: usize) -> Option<&Rc<Mark>> {
        self.marks[id].as_ref()
    }

    pub fn get_mut(&mut self, id: usize) -> Option<&mut Mark> {
        self.marks[id].as_mut().map(Rc::make_mut)
    }

    /// The marks on one root, newest first.
    pub fn on_root(&mut self, root: RootId) -> Vec<usize> {
        let Some(ids) = self.by_root.get_mut(&root) else { return Vec::new() };
        ids.retain(|id| self.marks[*id].is_some());
        ids.iter().rev().copied().collect()
    }

    pub fn ids(&self) -> Vec<usize> {
        self.present.select(&self.present, &Bits::default())
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Mark) -> bool) {
        for id in 0..self.marks.len() {
            if self.get(id).is_some_and(|mark| !keep(mark)) {
                self.remove(id);
            }
        }
    }

    /// Replaces or removes each mark. Its root must stay the same.
    pub fn rewrite(&mut self, mut rewrite: impl FnMut(&Mark) -> Option<Mark>) {
        for id in self.ids() {
            match self.get(id).and_then(|mark| rewrite(mark)) {
                Some(mark) => self.marks[id] = Some(Rc::new(mark)),
                None => self.remove(id),
            }
        }
    }

    pub fn is_after(&self, holder: Holder, id: usize) -> bool {
        self.clocks.get(&holder).is_some_and(|clock| clock.marks.contains(id))
    }

    pub fn holders_after(&self, id: usize) -> Vec<Holder> {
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
            |&id: &usize| self.get(id).is_some_and(|mark| mark.origin.as_ref().is_some_and(&test));
        self.ids().into_iter().filter(passes).for_each(|id| marks.insert(id));
        Clock { marks: marks.into(), sources: 0 }
    }

    pub fn set_clock(&mut self, holder: Holder, clock: Clock) {
        self.clocks.insert(holder, clock);
    }

    pub fn clear_clock(&mut self, holder: Holder) {
        self.clocks.remove(&holder);
    }

    pub fn retain_events(&mut self, keep: impl Fn(EventId) -> bool) {
        self.clocks.retain(|holder, _| !matches!(*holder, Holder::Event(event) if !keep(event)));
    }

    /// The marks that `clock` is after and `holder`, if there is one, is not.
    pub fn news(&self, clock: &Clock, holder: Option<Holder>) -> Vec<usize> {
        let known = holder.map(|holder| self.clock(holder)).unwrap_or_default();
        clock.marks.select(&self.present, &known.marks)
    }

    /// Orders `holder` after all that `clock` is after.
    pub fn advance(&mut self, holder: Holder, clock: &Clock) {
        Rc::make_mut(&mut self.clocks.entry(holder).or_default().marks).extend(&clock.marks);
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let mut after = vec![SmallVec::new(); self.marks.len()];
        for (&holder, clock) in &self.clocks {
            self.news(clock, None).into_iter().for_each(|id| after[id].push(holder));
        }
        self.marks
            .iter()
            .zip(after)
            .filter_map(|(mark, after)| Some(Row { mark: mark.clone()?, after }))
    }

    /// A ledger of `rows`, for the paths of all of `parts`.
    pub fn of_rows<'a>(rows: Vec<Row>, parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut ledger = Self::new(u64::MAX);
        rows.into_iter().for_each(|row| ledger.insert(row.mark, &row.after));
        for part in parts {
            ledger.open &= part.open;
            for (holder, clock) in &mut ledger.clocks {
                clock.sources |= part.clocks.get(holder).map_or(0, |other| other.sources);
            }
        }
        ledger
    }

    /// Whether this ledger allows for every stream that `other` says an event may come from.
    pub fn has_sources_of(&self, other: &Self) -> bool {
        let covered =
            |(&holder, clock): (_, &Clock)| other.clock(holder).sources & !clock.sources == 0;
        self.clocks.iter().filter(|(holder, _)| matches!(holder, Holder::Event(_))).all(covered)
    }
}
