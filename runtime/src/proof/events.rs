//! Has rustc confirm that what the proof takes for events is just that.

use std::panic::Location;

use super::slices::{Length, Pooled};
use crate::{Error, Event, Pending, Result, Stream};

/// An event or an optional one, or a reference to either.
#[diagnostic::on_unimplemented(
    message = "[escape] the proof takes this for an event, but it is `{Self}`"
)]
pub trait Slot {
    type Value: Copy;

    fn value(&self) -> Self::Value;
}

#[diagnostic::do_not_recommend]
impl Slot for Event<'_> {
    type Value = Self;

    fn value(&self) -> Self {
        *self
    }
}

#[diagnostic::do_not_recommend]
impl<S: Slot + Copy> Slot for Option<S> {
    type Value = Option<S::Value>;

    fn value(&self) -> Self::Value {
        self.as_ref().map(S::value)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Slot> Slot for &S {
    type Value = S::Value;

    fn value(&self) -> S::Value {
        S::value(self)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Slot> Slot for &mut S {
    type Value = S::Value;

    fn value(&self) -> S::Value {
        S::value(self)
    }
}

/// `stream.record()`: see [`Stream::record`].
#[track_caller]
#[must_use = "an event orders nothing until something waits for it"]
pub fn record<'c>(stream: &Stream<'c>) -> Event<'c> {
    stream.record()
}

/// `stream.wait(event)`: see [`Stream::wait`].
#[track_caller]
pub fn wait<'c>(stream: &Stream<'c>, event: Event<'c>) {
    stream.wait_or_drain(event);
}

/// A [`Pending`], or a reference to one.
#[diagnostic::on_unimplemented(
    message = "[escape] `wait` takes a `Pending` or an event that the proof can follow, and this is `{Self}`",
    label = "write `s.record()`, `gpu.event()`, or a variable or an array element that holds one",
    note = "take a `Pending` out of an `Option` first: `if let Some(it) = &option {{ s.wait(it) }}`"
)]
pub trait InFlight {
    type Buffer;

    fn pending(&self) -> &Pending<Self::Buffer>;
}

#[diagnostic::do_not_recommend]
impl<B> InFlight for Pending<B> {
    type Buffer = B;

    fn pending(&self) -> &Self {
        self
    }
}

macro_rules! references {
    ($($reference:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<P: InFlight> InFlight for $reference {
            type Buffer = P::Buffer;

            fn pending(&self) -> &Pending<P::Buffer> {
                P::pending(self)
            }
        }
    )*};
}

references!(&P, &mut P);

/// `stream.wait(&pending)`.
#[track_caller]
pub fn wait_for_pending(stream: &Stream<'_>, work: impl InFlight) -> Result<()> {
    stream.wait_for_tickets(work.pending().tickets())
}

/// The stream that a branch has picked.
pub fn picked<'s, 'c>(stream: &'s Stream<'c>) -> &'s Stream<'c> {
    stream
}

/// Copies an event from behind any references.
pub fn event<S: Slot>(event: &S) -> S::Value {
    event.value()
}

/// Copies a ring of events from behind any references.
pub fn events<S: Copy, const N: usize>(ring: &[S; N]) -> [S; N] {
    *ring
}

/// Requires an optional event.
pub fn optional<'a, 'c>(event: &'a Option<Event<'c>>) -> &'a Option<Event<'c>> {
    event
}

/// The standard list.
#[diagnostic::on_unimplemented(message = "[escape] a list of streams must be a `Vec`")]
pub trait Streams {
    fn is_empty(&self) -> bool;
}

#[diagnostic::do_not_recommend]
impl Streams for Vec<()> {
    fn is_empty(&self) -> bool {
        Self::is_empty(self)
    }
}

/// Requires the empty list that streams are about to be pushed on.
#[track_caller]
pub fn no_streams<List: Streams>(list: List) -> Vec<Pooled> {
    assert!(list.is_empty(), "a list of streams must start empty");
    Vec::new()
}

/// Requires a list of streams to be as long as the range `0..len`.
#[track_caller]
pub fn counted_streams<List: Length>(len: impl TryInto<usize>, list: List) -> List {
    let (found, len) = (super::slices::len(&list), len.try_into().unwrap_or(0));
    assert!(found == len, "this list must start with {len} streams, but it has {found}");
    list
}

/// Requires a list of events that host code has made, which can hold none.
#[track_caller]
pub fn event_list<S>(list: Vec<S>) -> Result<Vec<S>> {
    if list.is_empty() {
        return Ok(list);
    }
    let message = "a list of events must start empty, or as `vec![None; n]`";
    Err(Error::argument(message).at(Location::caller()))
}
