//! Questions about a type that a trait bound cannot ask, such as whether it lacks `Deref`.
//!
//! Each is an inherent method for the types that answer one way, and a method of [`Probing`] for
//! the rest. rustc prefers the inherent one where it applies.

#![allow(clippy::wrong_self_convention, reason = "a probe is a type, and holds nothing")]

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::dry::Dry;
use super::lend::{Following, Lender, MayBorrow, MayRefer};
use super::method::{Direct, Receiver};
use crate::call::marked::{Marked, OneBuffer};
use crate::tracking::view::{Buffer, Region};

/// Stands for the type `T`, reached under `Rule`.
pub struct Probe<Rule, T: ?Sized>(PhantomData<(Rule, *mut T)>);

impl<Rule> Lender<Rule> {
    /// Takes the type of a place.
    pub fn probe<T: ?Sized>(_: &T) -> Probe<Rule, T> {
        Probe(PhantomData)
    }
}

impl<Rule> Lender<Rule> {
    /// Stands for a type that rustc infers.
    #[inline]
    pub fn inferred<T: ?Sized>() -> Probe<Rule, T> {
        Probe(PhantomData)
    }
}

/// An answer as a value.
#[inline]
pub fn is_yes<V: Verdict, T: ?Sized>(_: Answer<V, T>) -> bool {
    V::IS_YES
}

/// The proof follows the type.
pub struct Yes;

/// The proof does not follow the type.
pub struct No;

/// [`Yes`] or [`No`].
pub trait Verdict {
    const IS_YES: bool;
}

impl Verdict for Yes {
    const IS_YES: bool = true;
}

impl Verdict for No {
    const IS_YES: bool = false;
}

pub type Answer<V, T> = PhantomData<(V, *mut T)>;

impl<Rule, T: crate::Element> Probe<Rule, crate::Device<T>> {
    pub fn is_whole(self, device: &crate::Device<T>) -> bool {
        !device.is_window()
    }

    pub fn swappable(self, device: &crate::Device<T>) -> Option<Region> {
        self.is_whole(device).then(|| device.region("a swapped buffer"))
    }
}

impl<Rule, T: OneBuffer + ?Sized> Probe<Rule, T> {
    /// See [`Probing::marked`].
    #[inline]
    pub fn marked(self, buffer: &T) -> Marked {
        buffer.marked()
    }
}

/// A type with no field that a user could name, and no way to one.
pub trait Fieldless {}
impl<T> Fieldless for crate::Device<T> {}
impl<T> Fieldless for crate::Pinned<T> {}
impl<T> Fieldless for crate::Frozen<T> {}
impl<T> Fieldless for Vec<T> {}
impl<T> Fieldless for [T] {}

/// The side of something that is not one buffer.
pub struct Mixed;

/// The answers for every other type.
pub trait Probing<T: ?Sized>: Sized {
    /// Follows one standard pointer that the rule allows.
    fn peel(self) -> Self {
        self
    }

    /// Goes from a list to its slice.
    fn sliced(self) -> Self {
        self
    }

    /// Gives a type with no `Deref` for one whose `Deref` leads to a buffer, which has no fields.
    fn wrapper(self) -> Self {
        self
    }

    /// The same for one that leads to a `Device`, which orders itself.
    fn tensor(self) -> Self {
        self
    }

    /// A collection as a method's receiver. Any other type has none that matters.
    fn owned(self) {}

    /// The same behind `&` and `&mut`.
    fn borrowed(self) -> ((), ()) {
        ((), ())
    }

    /// Whether `.field` names a field of the type itself.
    fn has_fields(self) -> Answer<Yes, T> {
        PhantomData
    }

    /// Whether `[i]` is the standard library's.
    fn is_list(self) -> Answer<No, T> {
        PhantomData
    }

    /// Whether a step's memory stays where it is when the value moves.
    fn is_movable(self) -> Answer<Yes, T> {
        PhantomData
    }

    /// Whether it is a number or a `bool`.
    fn is_scalar(self) -> Answer<No, T> {
        PhantomData
    }

    /// In dead code, a number or a `bool` of this type.
    fn scalar(self) {}

    /// A number or a `bool` as an operand.
    ///
    /// # Safety
    ///
    /// The place can be read. It need not be aligned, as a field of a packed struct is not.
    unsafe fn dry(self, _: *const T) -> Dry {
        Dry::UNKNOWN
    }

    /// The length of a standard collection or a buffer as an operand.
    ///
    /// # Safety
    ///
    /// As for [`Self::dry`].
    unsafe fn dry_len(self, _: *const T) -> Dry {
        Dry::EFFECT
    }

    /// Whether Rust finds its own `len` and `is_empty` before any trait's.
    fn has_own_len(self) -> bool {
        false
    }

    /// Whether no code of the user's runs when it is dropped.
    fn drops_quietly(self) -> bool {
        !std::mem::needs_drop::<T>()
    }

    /// Parts it into one standard pointer, if it is one, and what that leads to.
    fn receiver(self) -> Receiver<Direct, T> {
        super::never()
    }

    /// Whether it stands for the library's `Grid`.
    fn is_grid(self) -> Answer<No, T> {
        PhantomData
    }

    /// Takes a `Device` for a list, since both can be indexed in a step.
    fn indexed(self) -> Self {
        self
    }

    /// Whether it is a reference.
    fn is_reference(self) -> Answer<No, T> {
        PhantomData
    }

    /// Whether it is a shared reference.
    fn is_shared(self) -> Answer<No, T> {
        PhantomData
    }

    /// The same as `is_reference`, as a value that holds no lifetime.
    fn refers(self) -> PhantomData<No> {
        PhantomData
    }

    /// Follows a reference that an untraced variable may be.
    fn referent(self) -> Self {
        self
    }

    /// Whether it is itself a `Device`, and neither a pointer to one nor a range of one.
    fn is_whole(self, _: &T) -> bool {
        false
    }

    /// The memory of such a `Device`.
    fn swappable(self, _: &T) -> Option<Region> {
        None
    }

    /// What a function could move, if `run` passed it this with `&mut`.
    fn marked(self, _: &T) -> Marked {
        Marked::Anything
    }

    /// Whether two functions are the same.
    fn is_one_function(self) -> bool {
        false
    }
    /// Which side it is on.
    fn side(self) -> PhantomData<Mixed> {
        PhantomData
    }
}

impl<Rule, T: ?Sized> Probing<T> for Probe<Rule, T> {}

macro_rules! answers {
    ($($method:ident -> $answer:ty = $value:expr, for $([$($generics:tt)*] $probe:ty),*;)*) => {$($(
        impl<$($generics)*> $probe {
            #[doc = concat!("See [`Probing::", stringify!($method), "`].")]
            pub fn $method(self) -> $answer {
                $value
            }
        }
    )*)*};
}

answers! {
    peel -> Probe<MayBorrow, T> = Probe(PhantomData), for
        [T: ?Sized] Probe<MayBorrow, &T>, [T: ?Sized] Probe<MayBorrow, &mut T>;
    peel -> Probe<MayRefer, T> = Probe(PhantomData), for
        [T: ?Sized] Probe<MayRefer, &T>, [T: ?Sized] Probe<MayRefer, &mut T>;
    referent -> Probe<MayRefer, T> = Probe(PhantomData), for
        [T: ?Sized] Probe<MayRefer, &T>, [T: ?Sized] Probe<MayRefer, &mut T>;
    peel -> Probe<Rule::Inner, T> = Probe(PhantomData), for
        [Rule: Following, T: ?Sized] Probe<Rule, Box<T>>,
        [Rule: Following, T: ?Sized] Probe<Rule, Arc<T>>,
        [Rule: Following, T: ?Sized] Probe<Rule, Rc<T>>;
    is_shared -> Answer<Yes, ()> = PhantomData, for [Rule, T: ?Sized] Probe<Rule, &T>;
    refers -> PhantomData<Yes> = PhantomData, for
        [Rule, T: ?Sized] Probe<Rule, &T>, [Rule, T: ?Sized] Probe<Rule, &mut T>;
    sliced -> Probe<Rule, [T]> = Probe(PhantomData), for
        [Rule, T] Probe<Rule, Vec<T>>, [Rule, T] Probe<Rule, crate::Pinned<T>>,
        [Rule, T] Probe<Rule, crate::Frozen<T>>;
    wrapper -> Probe<Rule, ()> = Probe(PhantomData), for
        [Rule, T: Deref<Target: Fieldless> + ?Sized] Probe<Rule, T>;
    tensor -> Probe<Rule, ()> = Probe(PhantomData), for
        [Rule, E, T: Deref<Target = crate::Device<E>> + ?Sized] Probe<Rule, T>;
    indexed -> Probe<Rule, [T]> = Probe(PhantomData), for [Rule, T] Probe<Rule, crate::Device<T>>;
    has_fields -> Answer<No, T> = PhantomData, for [Rule, T: Deref + ?Sized] Probe<Rule, T>;
    is_list -> Answer<Yes, ()> = PhantomData, for
        [Rule, T] Probe<Rule, [T]>, [Rule, T] Probe<Rule, VecDeque<T>>, [Rule, T, const N: usize] Probe<Rule, [T; N]>;
    is_movable -> Answer<No, [T; N]> = PhantomData, for
        [Rule, T, const N: usize] Probe<Rule, [T; N]>;
    is_reference -> Answer<Yes, ()> = PhantomData, for
        [Rule, T: ?Sized] Probe<Rule, &T>, [Rule, T: ?Sized] Probe<Rule, &mut T>;
    is_scalar -> Answer<Yes, ()> = PhantomData, for [Rule, T: super::Scalar] Probe<Rule, T>;
    scalar -> T = super::never(), for [Rule, T: super::Scalar] Probe<Rule, T>;
    has_own_len -> bool = true, for
        [Rule, T] Probe<Rule, Vec<T>>, [Rule, T] Probe<Rule, &Vec<T>>, [Rule, T] Probe<Rule, &[T]>,
        [Rule, T] Probe<Rule, crate::Device<T>>, [Rule, T] Probe<Rule, &crate::Device<T>>,
        [Rule] Probe<Rule, crate::Chunk>;
    drops_quietly -> bool = true, for [Rule, T] Probe<Rule, crate::Device<T>>;
    is_grid -> Answer<Yes, ()> = PhantomData, for [Rule] Probe<Rule, PhantomData<crate::Grid>>;
    is_one_function -> bool = true, for [Rule, F] Probe<Rule, (F, F)>;
    side -> PhantomData<T::Side> = PhantomData, for [Rule, T: Buffer + ?Sized] Probe<Rule, T>;
}

impl<Rule, T: ?Sized> Probe<Rule, T> {
    /// Requires a type that holds no borrow, and so can be no alias of another variable.
    pub fn is_unborrowed(self)
    where
        T: 'static,
    {
    }

    /// Requires exactly the same type, with no coercion.
    pub fn is_same<Other, U: Same<T> + ?Sized>(self, _: Probe<Other, U>) {}
}

#[diagnostic::on_unimplemented(
    message = "[escape] `swap` renames two values of one type, but these are `{T}` and `{Self}`",
    label = "reach what a pointer holds with `*`"
)]
pub trait Same<T: ?Sized> {}

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Same<T> for T {}

/// Whether a side is the host's, as a value.
pub trait Sided {
    /// False for device memory, and for `Mixed`.
    const ON_HOST: bool = true;

    /// [`Self::ON_HOST`] for a probe's answer.
    fn on_host(_: PhantomData<Self>) -> bool {
        Self::ON_HOST
    }
}

impl Sided for crate::tracking::view::side::Pinned {}
impl Sided for crate::tracking::view::side::Frozen {}
impl Sided for crate::tracking::view::side::Pageable {}
impl Sided for crate::tracking::view::side::Device {
    const ON_HOST: bool = false;
}
impl Sided for Mixed {
    const ON_HOST: bool = false;
}
