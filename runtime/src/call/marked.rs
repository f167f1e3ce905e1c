//! What the caller's proof knows of the buffers that `run` passes.
//!
//! `run` calls any function, which may find more buffers in a cell, a closure or a `static`, and
//! may leave a marked one there. So there is one rule for what comes after it: the run time orders
//! later steps after those so far on every buffer that the function has used or could have moved.
//! The only exception is a buffer that is [`Marked::Seen`], so that steps on other ranges of it can
//! still overlap.

use std::rc::Rc;
use std::sync::Arc;

use super::recorder::key;
use crate::memory::element::Element;
use crate::tracking::buffer::{Device, Pinned};

/// One marked argument of `run`. A number stands for an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marked {
    /// The function cannot move it, and can reach no more of it than the mark shows.
    Seen(usize),
    /// The function could put another buffer in its place.
    Movable(usize),
    /// It may hold any number of such buffers.
    Anything,
    /// It holds none.
    Nothing,
}

impl Marked {
    /// The argument with a range.
    #[inline]
    #[must_use]
    pub fn ranged(self) -> Self {
        if let Self::Movable(key) = self { Self::Seen(key) } else { self }
    }

    /// The argument behind `&`, where no other argument could lead to it.
    #[inline]
    #[must_use]
    pub fn shared(self) -> Self {
        if self == Self::Anything { Self::Nothing } else { self.ranged() }
    }
}

/// A type that holds one buffer, and nothing else.
pub trait OneBuffer {
    /// What it is as an argument with `&mut`. Host memory is quiet when a function gets it.
    #[inline]
    fn marked(&self) -> Marked {
        Marked::Nothing
    }
}

impl<T> OneBuffer for Device<T> {
    #[inline]
    fn marked(&self) -> Marked {
        let key = key(self.allocation());
        if self.is_window() { Marked::Seen(key) } else { Marked::Movable(key) }
    }
}

impl<T: Element> OneBuffer for Pinned<T> {}
impl<T: Element> OneBuffer for Vec<T> {}
impl<T: Element> OneBuffer for [T] {}
impl<T: Element, const N: usize> OneBuffer for [T; N] {}

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        impl<P: OneBuffer + ?Sized> OneBuffer for $pointer {
            #[inline]
            fn marked(&self) -> Marked {
                P::marked(self)
            }
        }
    )*};
}

pointers!(&P, &mut P, Box<P>, Arc<P>, Rc<P>);
