//! A dry run of arithmetic, which tells whether the real one could have an effect or panic.
//!
//! The expansion reads each operand of `a * b + 1` into a [`Dry`], and repeats the operators on
//! those. That compiles for any types, and calls nothing of the user's.

use super::lend::{MayBorrow, Parameter};
use super::probe::Probe;
use super::scalar::Scalar;
use super::slices::Length;

/// What is known of an expression that has not been evaluated.
#[derive(Clone, Copy)]
pub struct Dry {
    kind: Kind,
    /// A user's trait may give a reference to a number any method.
    is_reference: bool,
    /// The same goes for a number whose type Rust has not settled, except that `Ord` serves integers.
    is_untyped: bool,
    risk: Risk,
}

#[derive(Clone, Copy)]
enum Kind {
    /// A literal has a value and no type.
    Integer(Option<i128>, Option<IntegerType>),
    Float,
    /// A `bool`, a `char` or a 16-bit float.
    OtherScalar,
    /// Its operators may be a user's.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Risk {
    None,
    Panic,
    Effect,
}

#[derive(Clone, Copy)]
struct IntegerType {
    least: i128,
    most: i128,
    bits: u32,
}

impl IntegerType {
    fn holds(self, value: i128) -> bool {
        (self.least..=self.most).contains(&value)
    }
}

impl Dry {
    pub const FLOAT: Self = Self::new(Kind::Float);
    pub const BOOL: Self = Self::new(Kind::OtherScalar);
    pub(super) const UNKNOWN: Self = Self::new(Kind::Unknown);
    pub(super) const EFFECT: Self = Self { risk: Risk::Effect, ..Self::UNKNOWN };

    const fn new(kind: Kind) -> Self {
        Self { kind, is_reference: false, is_untyped: false, risk: Risk::None }
    }

    pub fn literal(value: i128) -> Self {
        Self::new(Kind::Integer(Some(value), None))
    }

    pub fn of(scalar: &impl Scalar) -> Self {
        let kind = match (scalar.integer(), scalar.float()) {
            (Some((value, range, bits)), _) => {
                let ty = IntegerType { least: *range.start(), most: *range.end(), bits };
                // A greater `u128` is given as this.
                Kind::Integer(Some(value).filter(|&it| it < i128::MAX), Some(ty))
            }
            (_, Some(_)) => Kind::Float,
            _ => Kind::OtherScalar,
        };
        Self { is_reference: scalar.is_reference(), ..Self::new(kind) }
    }

    /// Whether it may panic, but can do nothing else.
    pub fn has_no_effect(self) -> bool {
        self.risk < Risk::Effect
    }

    /// Whether it cannot even panic.
    pub fn is_harmless(self) -> bool {
        self.risk == Risk::None
    }

    /// `self as T`.
    pub fn cast<T: Scalar + Default>(self) -> Self {
        let kind = match Self::of(&T::default()).kind {
            Kind::Integer(_, Some(ty)) => {
                Kind::Integer(self.value().filter(|&it| ty.holds(it)), Some(ty))
            }
            other => other,
        };
        Self { risk: self.risk, ..Self::new(kind) }
    }

    /// The same value, about to be given to a method.
    pub fn as_receiver(self, is_typed: bool) -> Self {
        Self { is_untyped: !is_typed, ..self }
    }

    /// A comparison, `&&` or `||`.
    pub fn compare(self, other: Self) -> Self {
        self.giving(Kind::OtherScalar, &[other])
    }

    /// `!self`.
    pub fn invert(self) -> Self {
        let kind = match self.kind {
            Kind::Integer(_, ty) => Kind::Integer(None, ty),
            other => other,
        };
        self.giving(kind, &[])
    }

    /// `-self`.
    pub fn negate(self) -> Self {
        self.operate('*', Self::literal(-1))
    }

    /// Any other binary operator, by its first character.
    pub fn operate(self, operator: char, other: Self) -> Self {
        let Kind::Integer(_, left_type) = self.kind else {
            return self.giving(self.kind, &[other]);
        };
        let is_shift = matches!(operator, '<' | '>');
        let ty = if is_shift { left_type } else { left_type.or(other.integer_type()) };
        let (a, b) = (self.value(), other.value());
        if is_shift {
            // A literal may be of the narrowest type, but rustc checks a constant's shift itself.
            let unless_typed = if other.integer_type().is_some() { 0 } else { i128::BITS };
            let bits = ty.map_or(unless_typed, |it| it.bits);
            let distance = b.and_then(|it| u32::try_from(it).ok()).filter(|&it| it < bits);
            let shift = |(a, by): (i128, u32)| match operator {
                '<' => a.checked_mul(2_i128.checked_pow(by)?),
                _ => Some(a >> by),
            };
            let result = self.integer(a.zip(distance).and_then(shift), ty, &[other]);
            return result.panics_if(distance.is_none());
        }
        let value = a.zip(b).and_then(|(a, b)| match operator {
            '+' => a.checked_add(b),
            '-' => a.checked_sub(b),
            '*' => a.checked_mul(b),
            '/' => a.checked_div(b),
            // It overflows where the quotient does.
            '%' => a.checked_div(b).filter(|&it| ty.is_none_or(|ty| ty.holds(it))).map(|_| a % b),
            '&' => Some(a & b),
            '|' => Some(a | b),
            _ => Some(a ^ b),
        });
        let result = self.integer(value, ty, &[other]);
        result.panics_if(result.value().is_none() && !matches!(operator, '&' | '|' | '^'))
    }

    /// An element of a list of this length.
    pub fn index(self, index: Self) -> Self {
        let is_within = index.value().zip(self.value()).is_some_and(|(at, len)| at < len);
        self.giving(Kind::Unknown, &[index]).panics_if(!is_within)
    }

    pub fn min(self, other: Self) -> Self {
        self.either(other, i128::min)
    }

    pub fn max(self, other: Self) -> Self {
        self.either(other, i128::max)
    }

    pub fn clamp(self, low: Self, high: Self) -> Self {
        let is_ordered = low.value().zip(high.value()).is_some_and(|(low, high)| low <= high);
        self.max(low).min(high).panics_if(!is_ordered)
    }

    pub fn div_ceil(self, other: Self) -> Self {
        let divide = |a: i128, b| Some(a.checked_div(b)? + i128::from(a % b != 0));
        self.unsigned_method(other, divide)
    }

    pub fn next_multiple_of(self, other: Self) -> Self {
        self.div_ceil(other).operate('*', other)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        self.unsigned_method(other, |a, b| Some(a.checked_sub(b)?.max(0)))
    }

    /// A method of `f32` and `f64` that gives a float, and never panics.
    pub fn float_method(self, arguments: &[Self]) -> Self {
        match self.kind {
            Kind::Float if self.has_own_methods() => self.giving(Kind::Float, arguments),
            _ => Self::EFFECT,
        }
    }

    fn either(self, other: Self, pick: fn(i128, i128) -> i128) -> Self {
        match self.kind {
            Kind::Integer(value, ty) if !self.is_reference => {
                let value = value.zip(other.value()).map(|(a, b)| pick(a, b));
                self.integer(value, ty.or(other.integer_type()), &[other])
            }
            _ => self.float_method(&[other]),
        }
    }

    /// Other numbers lack these methods, so a user's trait may supply them.
    fn unsigned_method(self, other: Self, method: fn(i128, i128) -> Option<i128>) -> Self {
        let ty = self.integer_type().filter(|ty| ty.least == 0 && self.has_own_methods());
        if ty.is_none() {
            return Self::EFFECT;
        }
        let value = self.value().zip(other.value()).and_then(|(a, b)| method(a, b));
        self.integer(value, ty, &[other]).panics_if(value.is_none())
    }

    fn has_own_methods(self) -> bool {
        !self.is_reference && !self.is_untyped
    }

    fn value(self) -> Option<i128> {
        if let Kind::Integer(value, _) = self.kind { value } else { None }
    }

    fn integer_type(self) -> Option<IntegerType> {
        if let Kind::Integer(_, ty) = self.kind { ty } else { None }
    }

    fn integer(self, value: Option<i128>, ty: Option<IntegerType>, others: &[Self]) -> Self {
        let value = value.filter(|&it| ty.is_none_or(|ty| ty.holds(it)));
        self.giving(Kind::Integer(value, ty), others)
    }

    /// The result of an operation on this and some other operands.
    fn giving(self, kind: Kind, others: &[Self]) -> Self {
        let risk = |it: &Self| if let Kind::Unknown = it.kind { Risk::Effect } else { it.risk };
        Self { risk: others.iter().map(risk).fold(risk(&self), Risk::max), ..Self::new(kind) }
    }

    fn panics_if(self, may_panic: bool) -> Self {
        if may_panic { Self { risk: self.risk.max(Risk::Panic), ..self } } else { self }
    }
}

impl<Rule, T: Scalar> Probe<Rule, T> {
    /// See [`Probing::dry`](super::Probing::dry).
    ///
    /// # Safety
    ///
    /// As there.
    pub unsafe fn dry(self, place: *const T) -> Dry {
        // SAFETY: the caller's promise.
        Dry::of(&unsafe { place.read_unaligned() })
    }
}

impl<Rule, T: Length> Probe<Rule, T> {
    /// See [`Probing::dry_len`](super::Probing::dry_len).
    ///
    /// # Safety
    ///
    /// As there.
    pub unsafe fn dry_len(self, list: *const T) -> Dry {
        if !list.is_aligned() {
            return Dry::EFFECT;
        }
        // SAFETY: the caller's promise, and it is aligned.
        Dry::of(&unsafe { &*list }.length())
    }
}

/// The [`Dry`] of a place or of its length, by a pointer that has just been taken.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_pipeline_dry {
    ($question:ident, $pointer:expr) => {
        match $pointer {
            pointer => {
                use $crate::__private::Probing as _;
                let (pointer, probe) = $crate::__private::probe_pointer(pointer);
                unsafe { probe.$question(pointer) }
            }
        }
    };
}

pub use __gpu_pipeline_dry as dry;

pub fn probe_pointer<T: ?Sized>(pointer: *const T) -> (*const T, Probe<MayBorrow, T>) {
    (pointer, Parameter::inferred())
}

/// In dead code, stands for a field that may be packed, and so cannot be borrowed.
pub fn field<'a, T: ?Sized>(_: *const T) -> &'a T {
    super::never()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A dry run is harmless just where the real operation has a value, and then it has that value.
    #[test]
    fn it_agrees_with_checked_arithmetic() {
        macro_rules! compare {
            ($ty:ty) => {
                let values = [<$ty>::MIN, <$ty>::MIN + 1, 0, 1, 2, 7, 8, !0, <$ty>::MAX];
                for (a, b) in values.into_iter().flat_map(|a| values.map(|b| (a, b))) {
                    let distance = u32::try_from(b).ok();
                    for (operator, real) in [
                        ('+', a.checked_add(b)),
                        ('-', a.checked_sub(b)),
                        ('*', a.checked_mul(b)),
                        ('/', a.checked_div(b)),
                        ('%', a.checked_rem(b)),
                        ('^', Some(a ^ b)),
                        ('<', distance.and_then(|by| a.checked_shl(by))),
                        ('>', distance.and_then(|by| a.checked_shr(by))),
                    ] {
                        let dry = Dry::of(&a).operate(operator, Dry::of(&b));
                        assert_eq!(dry.is_harmless(), real.is_some(), "{a} {operator} {b}");
                        assert!(dry.value().is_none_or(|it| Some(it) == real.map(i128::from)));
                    }
                }
            };
        }
        compare!(u8);
        compare!(i8);
    }

    #[test]
    fn a_method_that_a_user_could_supply_is_an_effect() {
        let two = Dry::literal(2);
        assert_eq!(Dry::of(&7_u32).div_ceil(two).value(), Some(4));
        assert!(!Dry::of(&7_i32).div_ceil(two).has_no_effect());
        assert!(!Dry::of(&&7_u32).min(two).has_no_effect());
        assert!(!Dry::of(&7_u32).as_receiver(false).div_ceil(two).has_no_effect());
        assert!(Dry::of(&7_u32).as_receiver(false).min(two).has_no_effect());
        assert!(!Dry::FLOAT.as_receiver(false).min(Dry::FLOAT).has_no_effect());
        assert!(!Dry::of(&7_u32).float_method(&[]).has_no_effect());
        assert!(!Dry::UNKNOWN.operate('*', two).has_no_effect());
    }
}
