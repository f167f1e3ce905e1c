//! Sets of small numbers.

#[derive(Clone, Default)]
pub struct Bits(Vec<u64>);

impl Bits {
    pub fn contains(&self, bit: usize) -> bool {
        self.0.get(bit / 64).is_some_and(|word| word >> (bit % 64) & 1 == 1)
    }

    pub fn insert(&mut self, bit: usize) {
        self.0.resize(self.0.len().max(bit / 64 + 1), 0);
        self.0[bit / 64] |= 1 << (bit % 64);
    }

    pub fn remove(&mut self, bit: usize) {
        if let Some(word) = self.0.get_mut(bit / 64) {
            *word &= !(1 << (bit % 64));
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    /// Adds what is in just one of two sets.
    pub fn extend_with_difference(&mut self, a: &Self, b: &Self) {
        self.0.resize(self.0.len().max(a.0.len()).max(b.0.len()), 0);
        for (at, word) in self.0.iter_mut().enumerate() {
            *word |= a.0.get(at).unwrap_or(&0) ^ b.0.get(at).unwrap_or(&0);
        }
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The members that are also in `with` and not in `without`.
    pub fn select(&self, with: &Self, without: &Self) -> Vec<usize> {
        let mut members = Vec::new();
        for (at, (word, with)) in self.0.iter().zip(&with.0).enumerate() {
            let mut word = word & with & !without.0.get(at).unwrap_or(&0);
            while word != 0 {
                members.push(at * 64 + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
        members
    }
}
