//! Commands: what a `Gpu`, a stream or an event is asked to do.

use proc_macro2::{Ident, Span, TokenStream};

use super::{Expr, Hop, Number, Place, Template};
use crate::order::ir::{Memory, Mode, StreamId};
use crate::pipeline::facts::callee::Callee;
use crate::pipeline::syntax::form::Verb;
use crate::pipeline::syntax::names::BindingId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StepId(pub usize);

/// Names one [`Buffer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArgumentId(pub usize);

/// A method's name as it is written, for rustc's messages to point at.
#[derive(Clone, Debug)]
pub struct Method {
    pub name: Ident,
    pub turbofish: TokenStream,
    pub parentheses: Span,
}

/// One of the function's `Gpu`s.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub index: usize,
    /// How it is written, if that could by now be another `Gpu`, as a field could.
    pub written: Option<TokenStream>,
}

/// A variable that holds a stream, an event or a ring, or one element of a ring.
#[derive(Clone, Debug)]
pub struct Handle {
    pub variable: BindingId,
    pub name: Ident,
    pub is_stream: bool,
    /// How many times the user wrote `*` before the variable.
    pub derefs: usize,
    /// The index into each level of a ring, and that level's length.
    pub indices: Vec<(Number, Length)>,
    /// It names a whole ring.
    pub is_ring: bool,
    /// It is a variable that holds a copy of an event, and no reference to one.
    pub is_own_event: bool,
    pub text: String,
}

impl Handle {
    /// Whether it is an element of a `Vec`.
    pub fn is_listed(&self) -> bool {
        matches!(self.indices[..], [(_, Length::List), ..])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Fixed(usize),
    /// Any number of streams, which take turns on a ring of this many.
    Pool(usize),
    /// Any number of events, or of rows of them, in a `Vec`.
    List,
}

#[derive(Clone, Debug)]
pub enum Command {
    Step(Step),
    Wait(Method, Handle, Events),
    /// A wait for work that the proof does not know, and so does not count on.
    WaitPending(Method, Handle, Expr),
    SyncGpu(Method, Gpu),
    SyncStream(Method, Handle),
    SyncEvent(Method, Events),
    Timestamp(Method, Handle),
    Pending(Method, Handle, Expr),
    /// `gpu.zeros(len)` or `gpu.pinned(len)`, whose result goes straight to host code.
    Make(Method, Gpu, Expr),
}

/// `gpu.stream()`.
#[derive(Clone, Debug)]
pub struct Open {
    pub id: StreamId,
    pub method: Method,
    pub gpu: Gpu,
    pub priority: Option<Expr>,
}

/// An event, or a ring of them.
#[derive(Clone, Debug)]
pub enum Events {
    Record(Method, Handle),
    /// `gpu.event()`.
    Nothing(Method, Gpu),
    Copy(Handle),
    /// `None`, which orders nothing, as it is written.
    Absent(TokenStream),
    /// `Some(event)`, with the function as it is written.
    Present(TokenStream, Box<Events>),
    List(Vec<Events>),
    /// `[event; len]`, with the length as it is written.
    Repeat(Box<Events>, usize, Box<Number>),
    Refused(usize),
}

/// A value that is, or holds, buffers that the pipeline makes.
#[derive(Clone, Debug)]
pub enum Allocation {
    Buffer {
        verb: Verb,
        method: Method,
        gpu: Gpu,
        len: Number,
        /// The variable that gets it.
        root: BindingId,
        /// A destructor, or the caller after an error, may read it.
        is_exposed: bool,
    },
    /// An array, `vec!`, tuple or struct, and each part with its field's name if it has one.
    Literal(Template, Vec<(Option<String>, Allocation)>),
    Other(Expr),
}

/// A copy, a fill, a launch, a library call, a test, or another pipeline.
#[derive(Clone, Debug)]
pub struct Step {
    pub id: StepId,
    pub verb: Verb,
    pub method: Method,
    /// Under `auto` there is none.
    pub stream: Option<Handle>,
    /// The method's arguments, with a hole for each of `arguments`.
    pub code: Template,
    /// In the order that Rust evaluates them.
    pub arguments: Vec<Argument>,
    /// What it does, in words: "kernel `blur`", "a copy".
    pub action: String,
    /// The function that `run` calls, for messages.
    pub callee_name: String,
    /// The path of the function that `run` calls, without its generic arguments, if that is a free function.
    pub callee: Option<TokenStream>,
    /// The same as it is written, which `code` calls by its `callee_of` variable.
    pub callee_value: TokenStream,
    /// Where to ask whether that function can be recorded.
    pub companion: Callee,
    /// The variables that `code` names only for their `Gpu`.
    pub spared: Vec<BindingId>,
    /// It is `run`, and an argument with no mark may lead the callee to buffers.
    pub has_unseen_buffers: bool,
    /// For a launch or a library call: its function, and that function's arguments. They fill one
    /// more hole of `code`, after those of `arguments`.
    pub work: Option<(TokenStream, Template)>,
    /// The arguments of a kernel that have no mark, and may be references to buffers all the same.
    pub may_be_buffers: Vec<usize>,
    /// It is a library call under `#[graph]`.
    pub is_captured: bool,
    /// It may be part of a body that stays on the device: its own function's, or a caller's.
    pub may_be_recorded: bool,
    /// It is in such a body under `#[graph]`.
    pub must_be_recorded: bool,
    /// Some argument seems to call a user's function.
    pub calls_host: bool,
}

#[derive(Clone, Debug)]
pub enum Argument {
    Buffer(Box<Buffer>),
    /// A value. One that `is_plain` runs no code and uses no buffer, so it is the same at any time.
    Value {
        value: Expr,
        is_plain: bool,
        /// It is a variable that cannot change, and stays in place so that later arguments can use it too.
        is_late: bool,
        /// It may be a reference that Rust coerces, perhaps through a user's `Deref`.
        may_be_coerced: bool,
    },
}

/// An operand with an index that may be out of bounds.
#[derive(Clone, Debug)]
pub enum Checked {
    Stream(Handle),
    Place(Place),
    /// A place whose last index may be a range.
    Selected(Place),
}

/// A step's `&x` or `&mut x`.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub id: ArgumentId,
    pub place: Place,
    pub mode: Mode,
    pub span: Span,
    /// Where the proof takes the memory to be, which rustc confirms.
    pub memory: Option<Memory>,
    /// The device must be able to address it.
    pub must_be_mapped: bool,
    /// Its root may be a reference that the proof cannot trace.
    pub is_untraced: bool,
    /// It is such a root itself, which is written though it is not `mut`. So it must be a reference.
    pub is_reborrow: bool,
    /// The user wrote just the name of a reference, with no `*`.
    pub is_reference_variable: bool,
    pub role: Role,
    /// Its last index comes from a function, and may be a range.
    pub may_be_range: bool,
    /// If other arguments name the buffer or what holds it: the number of fields on the way to that.
    /// It stays borrowed while they run, so that they cannot point it elsewhere.
    pub held_fields: Option<usize>,
}

impl Buffer {
    /// Whether it is an element or a range.
    pub fn is_element(&self) -> bool {
        self.place.hops.iter().any(|hop| matches!(hop, Hop::Element(..) | Hop::Range(..)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The step gets a view of one buffer.
    View,
    /// Another pipeline gets a reference, as its argument at this position.
    Reference(usize),
    /// Another pipeline is called as its method, and borrows it as that method says.
    Receiver,
}
