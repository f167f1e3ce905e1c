//! Finds out, before `run` calls a method, whether that is a pipeline which can be recorded.
//!
//! Such a pipeline has a *companion*: a hidden method beside it, in the same `impl` and with the same
//! visibility. Where a type has the companion of `forward`, its own `forward` is that pipeline. Rust
//! prefers a type's own method to a trait's, but only among those with one type of `self`, and it
//! tries those types in turn. So dead code calls the method on each type that comes earlier, with a
//! trait of its own in scope, and a second trait makes that ambiguous.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::never;
use super::probe::Probe;
use crate::call::recordable::{NoCompanion, Recordable, returns_plain_error};

/// What a companion gives: how its pipeline takes `self`, and what it returns if it has no value.
pub type Companion<Takes, Returns> = PhantomData<(Takes, Returns)>;

/// `&self`.
pub struct Shared;

/// `&mut self`.
pub struct Exclusive;

/// No pointer, or no `self`.
pub struct Direct;

/// A `Box`, an `Arc` or an `Rc`.
pub struct Owning<Pointer>(Pointer);

impl Recordable for Shared {}
impl Recordable for Exclusive {}
impl Recordable for Direct {}

/// What a method is called on: a `T`, behind this pointer.
pub struct Receiver<Pointer, T: ?Sized>(PhantomData<(Pointer, *mut T)>);

/// A [`Receiver`], and how the pipeline takes `self`.
pub struct Lookup<Pointer, T, Takes>(PhantomData<(Pointer, T, Takes)>);

macro_rules! receivers {
    ($($receiver:ty => $pointer:ty,)*) => {$(
        impl<Rule, T: ?Sized> Probe<Rule, $receiver> {
            /// See [`Probing::receiver`](super::Probing::receiver).
            pub fn receiver(self) -> Receiver<$pointer, T> {
                never()
            }
        }
    )*};
}

receivers! {
    &T => Shared,
    &mut T => Exclusive,
    Box<T> => Owning<Box<T>>,
    Arc<T> => Owning<Arc<T>>,
    Rc<T> => Owning<Rc<T>>,
}

impl<Pointer, T> Receiver<Pointer, T> {
    pub fn sized(self) -> Self {
        self
    }

    pub fn referent(&self) -> &T {
        never()
    }

    pub fn lookup<Takes, Returns>(self, _: Companion<Takes, Returns>) -> Lookup<Pointer, T, Takes> {
        never()
    }
}

/// Gives a type with no companion for one with no size.
pub trait Unsized: Sized {
    fn sized(self) -> Receiver<Direct, ()> {
        never()
    }
}

impl<Pointer, T: ?Sized> Unsized for Receiver<Pointer, T> {}

macro_rules! lookups {
    ($([$($generic:ident)?] $pointer:ty, $takes:ty => $earlier:ty;)*) => {$(
        impl<'a, T: 'a $(, $generic: 'a)?> Lookup<$pointer, T, $takes> {
            /// The types of `self` that Rust tries before the pipeline's. `X` fills the list up.
            pub fn earlier<X>(self, _: X) -> $earlier {
                never()
            }
        }
    )*};
}

lookups! {
    [] Direct, Shared => (T, X, X, X, X);
    [] Direct, Exclusive => (T, &'a T, X, X, X);
    [] Shared, Shared => (X, X, X, X, X);
    [] Shared, Exclusive => (&'a T, &'a &'a T, &'a mut &'a T, T, X);
    [] Exclusive, Shared => (&'a mut T, &'a &'a mut T, &'a mut &'a mut T, T, X);
    [] Exclusive, Exclusive => (X, X, X, X, X);
    [P] Owning<P>, Shared => (P, &'a P, &'a mut P, T, X);
    [P] Owning<P>, Exclusive => (P, &'a P, &'a mut P, T, &'a T);
    [P] P, Direct => (X, X, X, X, X);
    [P] P, NoCompanion => (X, X, X, X, X);
}

/// The companion of a method. One that is called on a value must take `self`.
pub fn is_recordable_method<Takes: 'static, Returns: 'static>(
    _: Companion<Takes, Returns>,
    is_called_on_value: bool,
) -> bool {
    let takes_self = std::any::TypeId::of::<Takes>() != std::any::TypeId::of::<Direct>();
    returns_plain_error::<Returns>() && (takes_self || !is_called_on_value)
}

/// Requires a companion.
pub fn require_companion<Takes: Recordable, Returns>(_: Companion<Takes, Returns>) {}

/// The [`Companion`] of the method that `$receiver.$method(..)` or `Self::$method(..)` calls.
#[doc(hidden)]
#[macro_export]
macro_rules! check_callee {
    (@find $companion:ident, $probe:expr, |$receiver:ident, $found:ident| $check:block) => {{
        #[allow(unreachable_code, clippy::all, clippy::pedantic)]
        let found = if false {
            use $crate::__private::{Probing as _, Unsized as _};
            trait Otherwise {
                fn $companion(
                    &self,
                ) -> $crate::__private::Companion<$crate::__private::NoCompanion, ()> {
                    ::core::marker::PhantomData
                }
            }
            impl<Any> Otherwise for Any {}
            $crate::__private::never();
            let $receiver = $probe.receiver().sized();
            let $found = $receiver.referent().$companion();
            $check
            $found
        } else {
            ::core::marker::PhantomData
        };
        found
    }};
    ($companion:ident, type $owner:ty) => {
        $crate::check_callee!(
            @find $companion,
            $crate::__private::Parameter::inferred::<&$owner>(),
            |receiver, found| {}
        )
    };
    ($companion:ident, $method:ident, $place:expr) => {
        $crate::check_callee!(
            @find $companion,
            $crate::__private::Parameter::probe(&$place),
            |receiver, found| {
                // rustc's error prints this trait's path, so it is local, and its name is the advice.
                trait RenameTheOtherMethod: ::core::marker::Sized {
                    fn $method(self) {}
                }
                impl<Any> RenameTheOtherMethod for Any {}
                struct Filler;
                impl Filler {
                    fn $method(self) {}
                }
                let earlier = receiver.lookup(found).earlier(Filler);
                earlier.0.$method();
                earlier.1.$method();
                earlier.2.$method();
                earlier.3.$method();
                earlier.4.$method();
            }
        )
    };
}
