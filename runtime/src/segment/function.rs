//! A library's function, which takes its arguments as words.
//!
//! A buffer is its address and length, a handle its address and id, and a value its bytes. Two
//! calls of one function with equal words do the same work.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use bytemuck::NoUninit;

use super::StepId;
use crate::base::error::{Error, ErrorKind, Result};

thread_local! {
    /// The step whose body this thread ran last, for a library that learns of failures late.
    pub(crate) static ISSUED_STEP: Cell<StepId> = const { Cell::new(0) };
}

/// The `CUstream`, or `cudaStream_t`, on which the body of a library call queues its work.
pub type RawStream = cudarc::driver::sys::CUstream;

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
    pub(crate) unsafe fn issue(
        &self,
        stream: RawStream,
        words: &[u64],
        step: StepId,
    ) -> Result<()> {
        ISSUED_STEP.set(step);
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

/// A call's arguments that are still to be read. Each method reads the next one.
///
/// Its methods are unsafe: the next argument must have been added with that kind and type.
pub struct Words<'w>(&'w [u64]);

#[allow(missing_docs, clippy::missing_safety_doc, reason = "the type's documentation has it")]
impl<'w> Words<'w> {
    pub(crate) fn take(&mut self, count: usize) -> &'w [u64] {
        self.0.split_off(..count).expect("a call has the arguments that it reads")
    }

    pub unsafe fn value<T: Plain>(&mut self) -> T {
        let words = self.take(size_of::<T>().div_ceil(size_of::<u64>()));
        // SAFETY: they hold the bytes of a `T`.
        unsafe { words.as_ptr().cast::<T>().read_unaligned() }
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
