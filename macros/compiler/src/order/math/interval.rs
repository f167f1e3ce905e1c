//! Ranges of integers, with either end possibly open.

/// `lo..=hi`. The extremes of `i64` stand for no bound at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Interval {
    pub lo: i64,
    pub hi: i64,
}

impl Interval {
    pub const ALL: Self = Self { lo: i64::MIN, hi: i64::MAX };
    pub const NATURAL: Self = Self { lo: 0, hi: i64::MAX };
    pub const ZERO: Self = Self { lo: 0, hi: 0 };

    /// Rounds outwards whatever does not fit.
    fn new(lo: Option<i128>, hi: Option<i128>) -> Self {
        let (min, max) = (i128::from(i64::MIN), i128::from(i64::MAX));
        Self {
            lo: lo.map_or(min, |lo| lo.clamp(min, max - 1)) as i64,
            hi: hi.map_or(max, |hi| hi.clamp(min + 1, max)) as i64,
        }
    }

    pub fn point(value: i64) -> Self {
        Self::new(Some(value.into()), Some(value.into()))
    }

    pub fn lower(self) -> Option<i128> {
        (self.lo != i64::MIN).then_some(self.lo.into())
    }

    pub fn upper(self) -> Option<i128> {
        (self.hi != i64::MAX).then_some(self.hi.into())
    }

    pub fn as_point(self) -> Option<i64> {
        (self.lo == self.hi).then_some(self.lo)
    }

    pub fn is_empty(self) -> bool {
        self.lo > self.hi
    }

    pub fn within(self, other: Self) -> bool {
        other.lo <= self.lo && self.hi <= other.hi
    }

    pub fn meet(self, other: Self) -> Self {
        Self { lo: self.lo.max(other.lo), hi: self.hi.min(other.hi) }
    }

    pub fn hull(self, other: Self) -> Self {
        Self { lo: self.lo.min(other.lo), hi: self.hi.max(other.hi) }
    }

    /// Whether the hull holds nothing that is in neither.
    pub fn touches(self, other: Self) -> bool {
        self.lo <= other.hi.saturating_add(1) && other.lo <= self.hi.saturating_add(1)
    }

    pub fn shift(self, by: i128) -> Self {
        Self::new(self.lower().map(|lo| lo + by), self.upper().map(|hi| hi + by))
    }

    pub fn plus(self, other: Self) -> Self {
        let sum = |a: Option<i128>, b: Option<i128>| Some(a? + b?);
        Self::new(sum(self.lower(), other.lower()), sum(self.upper(), other.upper()))
    }

    pub fn scale(self, factor: i64) -> Self {
        let times = |end: Option<i128>| Some(end? * i128::from(factor));
        let (lo, hi) = (times(self.lower()), times(self.upper()));
        if factor < 0 { Self::new(hi, lo) } else { Self::new(lo, hi) }
    }

    /// The integers that land in this interval when multiplied by `factor`, which is not zero.
    pub fn unscale(self, factor: i64) -> Self {
        let positive = if factor < 0 { self.scale(-1) } else { self };
        let factor = i128::from(factor).abs();
        Self::new(
            positive.lower().map(|lo| -(-lo).div_euclid(factor)),
            positive.upper().map(|hi| hi.div_euclid(factor)),
        )
    }
}
