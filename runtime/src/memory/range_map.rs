//! Values attached to ranges of addresses.

use std::ops::Range;

use smallvec::SmallVec;

/// Ranges that do not overlap, in rising order, each with a value.
#[derive(Clone, Debug)]
pub(crate) struct RangeMap<V>(SmallVec<[(Range<u64>, V); 1]>);

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<V: Clone> RangeMap<V> {
    /// A map of one range.
    #[inline]
    pub fn of(range: Range<u64>, value: V) -> Self {
        if range.is_empty() { Self::default() } else { Self(SmallVec::from_buf([(range, value)])) }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Range<u64>, &V)> {
        self.0.iter().map(|(range, value)| (range.clone(), value))
    }

    /// The parts of the map that lie within `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &V)> {
        let entries = self.0[self.overlapping(&range)].iter();
        entries.map(move |(it, value)| (it.start.max(range.start)..it.end.min(range.end), value))
    }

    /// Gives all of `range` this value.
    pub fn insert(&mut self, range: Range<u64>, value: V) {
        if !range.is_empty() {
            self.remove(range.clone());
            let place = self.overlapping(&range).start;
            self.0.insert(place, (range, value));
        }
    }

    /// Changes the value of each address in `range`. One that has none starts from the default.
    pub fn update(&mut self, range: Range<u64>, mut change: impl FnMut(&mut V))
    where
        V: Default,
    {
        let places = self.overlapping(&range);
        if let [(only, value)] = &mut self.0[places]
            && *only == range
        {
            return change(value);
        }
        let old = Vec::from_iter(self.within(range.clone()).map(|(it, value)| (it, value.clone())));
        for (part, mut value) in [(range, V::default())].into_iter().chain(old) {
            change(&mut value);
            self.insert(part, value);
        }
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if matches!(&self.0[..], [(only, _)] if *only == range) {
            return self.0.clear();
        }
        let places = self.overlapping(&range);
        if places.is_empty() {
            return;
        }
        let (first, last) = (self.0[places.start].clone(), self.0[places.end - 1].clone());
        self.0.drain(places.clone());
        if range.end < last.0.end {
            self.0.insert(places.start, (range.end..last.0.end, last.1));
        }
        if first.0.start < range.start {
            self.0.insert(places.start, (first.0.start..range.start, first.1));
        }
    }

    /// The indices of the entries that share an address with `range`.
    fn overlapping(&self, range: &Range<u64>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        let first = self.0.partition_point(|(it, _)| it.end <= range.start);
        first..self.0.partition_point(|(it, _)| it.start < range.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_value_for_each_address() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut map, mut plain) = (RangeMap::default(), [None; 24]);
        for value in 0..2000 {
            let start = rng.u64(0..=24);
            let range = start..rng.u64(start..=24);
            let indices = range.start as usize..range.end as usize;

            let mut found = [None; 24];
            for (part, &value) in map.within(range.clone()) {
                found[part.start as usize..part.end as usize].fill(Some(value));
            }
            assert_eq!(found[indices.clone()], plain[indices.clone()]);

            if rng.bool() {
                map.insert(range, value);
                plain[indices].fill(Some(value));
            } else {
                map.remove(range);
                plain[indices].fill(None);
            }
        }
    }
}
