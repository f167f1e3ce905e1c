//! A library call with its arguments, which it keeps as words.
//!
//! A buffer is its address and length, a handle its address and id, and a value its bytes. Two
//! calls of one function with equal words do the same work.

use std::any::Any;
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::Arc;

use bytemuck::NoUninit;
use smallvec::SmallVec;

use super::handle::{Opaque, Slot, Value, Wraps};
use super::{Alarm, RawStream};
use crate::element::Element;
use crate::error::{Error, ErrorKind, Result};
use crate::memory::Region;
use crate::view::{Buffer, In, InOut, Out};

/// A library call with its arguments, for [`Stream::call`](crate::Stream::call).
///
/// A `#[gpu_foreign]` function returns it. `CAPTURE` says whether it can be part of a graph.
#[must_use = "it does nothing until it is given to `s.call(..)`"]
pub struct ForeignCall<'a, const CAPTURE: bool>(pub(crate) Arguments<'a>);

pub(crate) struct Arguments<'a> {
    pub function: &'static Function,
    pub words: SmallVec<[u64; 16]>,
    /// Each with whether it is written. Handles are among them.
    pub buffers: SmallVec<[(&'a Region, bool); 4]>,
    pub alarm: Option<Arc<Alarm>>,
    /// A handle of which the step names an empty range, which the proof orders with nothing.
    pub empty_handle: Option<&'static str>,
}

/// One declaration, with its generic parameters fixed.
#[derive(Debug)]
pub struct Function {
    /// The user's name for it.
    pub name: &'static str,
    /// Whether the body may be run on a stream that is being captured, and its work replayed.
    pub capture: bool,
    /// Queues the work.
    pub body: fn(RawStream, Words<'_>) -> Result<(), Failure>,
    /// Looks at the arguments when the step is recorded.
    pub check: Option<fn(Words<'_>) -> Result<(), Failure>>,
    /// Does the work on the CPU.
    pub twin: Option<fn(Words<'_>) -> Result<(), Failure>>,
}

impl Function {
    /// # Safety
    ///
    /// The words are those of a call of this function, whose handles are alive.
    pub(crate) unsafe fn check(&self, words: &[u64]) -> Result<()> {
        let Some(check) = self.check else { return Ok(()) };
        self.run(ErrorKind::Argument, "refuses its arguments", || check(Words(words)))
    }

    /// # Safety
    ///
    /// As for [`Self::check`]. The work is safe to do next on the stream, whose context is current.
    pub(crate) unsafe fn issue(&self, stream: RawStream, words: &[u64]) -> Result<()> {
        self.run(ErrorKind::Device, "failed", || (self.body)(stream, Words(words)))
    }

    /// # Safety
    ///
    /// As for [`Self::check`]. The buffers are host memory that nothing else is using.
    pub(crate) unsafe fn run_on_cpu(&self, words: &[u64]) -> Result<()> {
        let twin = self.twin.ok_or_else(|| self.no_twin())?;
        self.run(ErrorKind::Kernel, "failed on the CPU", || twin(Words(words)))
    }

    pub(crate) fn no_twin(&self) -> Error {
        let message = format!(
            "`{}` needs a GPU; to run it on the CPU back end, give its `#[gpu_foreign]` a twin \
             with `cpu = ..`",
            self.name
        );
        Error::new(ErrorKind::Setup, message)
    }

    /// A panic must not unwind through a back end, which may be half-way through a segment.
    fn run(
        &self,
        kind: ErrorKind,
        verb: &str,
        code: impl FnOnce() -> Result<(), Failure>,
    ) -> Result<()> {
        let panicked = |_| Err(Failure { kind: None, text: "it panicked".to_owned() });
        catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(panicked).map_err(|failure| {
            let message = format!("`{}` {verb}: {}", self.name, failure.text);
            Error::new(failure.kind.unwrap_or(kind), message)
        })
    }
}

/// The error of a body, check or twin.
pub struct Failure {
    kind: Option<ErrorKind>,
    text: String,
}

/// What a body, check or twin returns.
#[diagnostic::on_unimplemented(
    message = "this returns `{Self}`; return `()`, or `Result<(), E>` for an `E` that is `Display`"
)]
pub trait Outcome {
    /// Erases the error's type.
    fn into_result(self) -> Result<(), Failure>;
}

impl Outcome for () {
    fn into_result(self) -> Result<(), Failure> {
        Ok(())
    }
}

impl<E: Display + 'static> Outcome for Result<(), E> {
    fn into_result(self) -> Result<(), Failure> {
        self.map_err(|error| {
            let kind = (&error as &dyn Any).downcast_ref().map(Error::kind);
            Failure { kind, text: error.to_string() }
        })
    }
}

/// An argument that a call can keep a copy of, and compare byte by byte.
#[diagnostic::on_unimplemented(
    message = "a library call keeps a copy of this argument, but `{Self}` is not plain data",
    label = "use numbers, `bool`, arrays or a type that is `bytemuck::NoUninit`",
    note = "a buffer is `&[T]` or `&mut [T]`, and a library's state is a `&mut Handle<T>`"
)]
pub trait Plain: NoUninit + Send + Sync {}

#[diagnostic::do_not_recommend]
impl<T: NoUninit + Send + Sync> Plain for T {}

/// A view of a buffer of `T`.
pub trait View<'a, T> {
    /// The memory, and whether it is written.
    fn access(self) -> (&'a Region, bool);
}

macro_rules! views {
    ($($view:ident: $writes:literal),*) => {$(
        impl<'a, T> View<'a, T> for $view<'a, T> {
            fn access(self) -> (&'a Region, bool) {
                (self.region, $writes)
            }
        }
    )*};
}

views!(In: false, InOut: true, Out: true);

/// A call with no arguments yet.
///
/// # Safety
///
/// The arguments that are added are those that the function reads from its words, and its
/// declaration is true.
#[inline]
pub unsafe fn start<'a, const C: bool>(function: &'static Function) -> ForeignCall<'a, C> {
    let (words, buffers) = Default::default();
    ForeignCall(Arguments { function, words, buffers, alarm: None, empty_handle: None })
}

/// Adds an argument that is passed by value.
#[inline]
pub fn add_value<T: Plain, const C: bool>(call: &mut ForeignCall<'_, C>, value: T) {
    let (words, bytes) = (&mut call.0.words, bytemuck::bytes_of(&value));
    let first = words.len();
    words.resize(first + bytes.len().div_ceil(size_of::<u64>()), 0);
    bytemuck::cast_slice_mut(&mut words[first..])[..bytes.len()].copy_from_slice(bytes);
}

/// Adds a buffer.
#[inline]
pub fn add_buffer<'a, T: Element, const C: bool>(
    call: &mut ForeignCall<'a, C>,
    view: impl View<'a, T>,
) {
    let (region, writes) = view.access();
    let len = region.extent.bytes.checked_div(size_of::<T>()).unwrap_or(0);
    call.0.words.extend([region.extent.address, len as u64]);
    call.0.buffers.push((region, writes));
}

/// Adds a handle.
#[inline]
pub fn add_handle<'a, T, const C: bool>(
    call: &mut ForeignCall<'a, C>,
    view: impl View<'a, Opaque<T>>,
) {
    let (call, (region, writes)) = (&mut call.0, view.access());
    if region.extent.bytes == 0 {
        call.empty_handle = Some(region.name);
        return;
    }
    // SAFETY: the region is the whole of a handle of `T`, and keeps its allocation.
    let slot = unsafe { Slot::<T>::at(region.extent.address) };
    call.words.extend([region.extent.address, slot.id]);
    call.buffers.push((region, writes));
    call.alarm = call.alarm.take().or_else(|| slot.alarm.clone());
}

#[diagnostic::on_unimplemented(
    message = "[unsupported] this call is not declared `capture`, so it cannot be part of a \
               `#[graph]`",
    label = "move it out of the `#[graph]`",
    note = "if the library allows stream capture, declare the call `#[gpu_foreign(capture)]`"
)]
pub trait Captured {}

#[diagnostic::do_not_recommend]
impl Captured for ForeignCall<'_, true> {}

/// Compiles only for a call that a graph can hold.
pub fn captured<C: Captured>(call: C) -> C {
    call
}

/// A call's arguments that are still to be read. Each method reads the next one.
///
/// Its methods are unsafe: the next argument must have been added with that kind and type.
pub struct Words<'w>(&'w [u64]);

#[allow(clippy::missing_safety_doc, reason = "the type's documentation has it")]
impl<'w> Words<'w> {
    fn take(&mut self, count: usize) -> &'w [u64] {
        self.0.split_off(..count).expect("a call has the arguments that it reads")
    }

    pub unsafe fn value<T: Plain>(&mut self) -> T {
        let words = self.take(size_of::<T>().div_ceil(size_of::<u64>()));
        // SAFETY: they hold the bytes of a `T`.
        unsafe { words.as_ptr().cast::<T>().read_unaligned() }
    }

    pub unsafe fn handle<H: Buffer<Element: Wraps>>(&mut self) -> &'w Value<H> {
        // SAFETY: only a call whose handles are alive gives out its words.
        unsafe { &Slot::at(self.take(2)[0]).value }
    }

    pub unsafe fn raw_mut<T>(&mut self) -> *mut [T] {
        let words = self.take(2);
        let start = ptr::with_exposed_provenance_mut(words[0] as usize);
        ptr::slice_from_raw_parts_mut(start, words[1] as usize)
    }

    pub unsafe fn raw<T>(&mut self) -> *const [T] {
        // SAFETY: the caller's promise.
        unsafe { self.raw_mut() }
    }

    /// Only for a twin.
    pub unsafe fn slice<T>(&mut self) -> &'w [T] {
        // SAFETY: a twin's buffers are host memory, and the proof lets nothing write this one.
        unsafe { &*self.raw() }
    }

    /// Only for a twin.
    pub unsafe fn slice_mut<T>(&mut self) -> &'w mut [T] {
        // SAFETY: a twin's buffers are host memory, and the proof lets nothing else use this one.
        unsafe { &mut *self.raw_mut() }
    }
}

impl<const CAPTURE: bool> fmt::Debug for ForeignCall<'_, CAPTURE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ForeignCall").field(&self.0.function.name).finish()
    }
}
