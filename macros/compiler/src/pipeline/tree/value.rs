//! The numbers, conditions and places that the proof follows.

use proc_macro2::{Ident, Span, TokenStream};

use super::{Allocation, Events, Expr, GapId, Handle, Host, Open};
use crate::order::ir::{FlagId, Memory};
use crate::pipeline::syntax::form::Function;
use crate::pipeline::syntax::names::{BindingId, field_name};
use crate::pipeline::syntax::path::Shape;
use crate::pipeline::syntax::text::Extent;

/// A value that the proof can have a variable for: a variable, or something reached by its fields.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub variable: BindingId,
    pub path: Vec<KeyPart>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KeyPart {
    Field(String),
    Length,
    RangeStart,
    RangeEnd,
}

impl Key {
    pub fn of(variable: BindingId) -> Self {
        Self { variable, path: Vec::new() }
    }

    pub fn then(mut self, part: KeyPart) -> Self {
        self.path.push(part);
        self
    }
}

/// Host code may change the value at `key`, and all that it holds.
#[derive(Clone, Debug)]
pub struct Change {
    pub key: Key,
    /// Only what the value holds may change, and not an integer at `key` itself.
    pub is_below: bool,
}

impl Change {
    pub fn of(variable: BindingId) -> Self {
        Self { key: Key::of(variable), is_below: false }
    }

    pub fn reaches(&self, Key { variable, path }: &Key) -> bool {
        let changed = &self.key.path;
        // Only a range in a variable that is not `mut` has these keys.
        let is_range_end = matches!(path.last(), Some(KeyPart::RangeStart | KeyPart::RangeEnd));
        let is_spared = self.is_below && (path.len() <= changed.len() || is_range_end);
        // A length may depend on the fields beside it, as that of a range does.
        let subject = path.strip_suffix(&[KeyPart::Length]).unwrap_or(path);
        *variable == self.key.variable
            && (path.starts_with(changed) || changed.starts_with(subject))
            && !is_spared
    }
}

/// An integer. Its arithmetic is exact, or else an error at run time.
#[derive(Clone, Debug)]
pub struct Number {
    pub span: Span,
    pub kind: NumberKind,
    /// What rustc must confirm of its type, where its use does not.
    pub confirm: Option<NumberType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberType {
    Integer,
    Usize,
    /// A `usize`, or a range of them.
    Natural,
}

#[derive(Clone, Debug)]
pub enum NumberKind {
    Literal(i64, TokenStream),
    /// A constant, whose value rustc confirms to be this.
    Guessed(i64, TokenStream),
    /// A constant of unknown value, by its place in the table of them.
    Constant(usize, TokenStream),
    /// A variable, or a field of one.
    Value(Key, TypedPath),
    /// The length of a list that no step uses.
    ListLength(Key, TypedPath),
    /// The length of an array or a ring.
    FixedLength(i64, TokenStream),
    /// The length of a buffer, or of a list of them.
    Length(Box<Place>),
    ChunkPart(Chunk, ChunkPart, TokenStream),
    Binary {
        function: Function,
        operands: Box<[Number; 2]>,
        is_usize: bool,
    },
    /// `as usize`. Where the result is an index, a negative value is an error; elsewhere it wraps.
    Cast {
        value: Box<Number>,
        is_index: bool,
    },
    /// Nothing is known of it, but perhaps that it is a `usize`.
    Unknown(Box<Host>, bool),
}

/// A range whose ends the proof has kept: a variable, or one of the parts that `split` gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chunk {
    pub variable: BindingId,
    pub part: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum ChunkPart {
    Start,
    End,
    Length,
}

#[derive(Clone, Debug)]
pub enum Range {
    /// `start..end`.
    Ends {
        start: Option<Box<Number>>,
        end: Option<Box<Number>>,
        is_closed: bool,
        span: Span,
    },
    Kept(Chunk, RangeCode),
    /// A variable that never changes, and whose ends are unknown.
    Fixed(BindingId, RangeCode),
    Unknown(Box<Host>),
}

#[derive(Clone, Debug)]
pub struct RangeCode {
    pub tokens: TokenStream,
    pub is_cloned: bool,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Literal(bool, Span),
    Parenthesised(Box<Condition>),
    /// `list.is_empty()`, and the same as a test of its length.
    Empty(TypedPath, Box<Condition>),
    Not(Box<Condition>),
    And(Box<[Condition; 2]>),
    Or(Box<[Condition; 2]>),
    Compare(Comparison, Box<[Number; 2]>),
    /// A `bool` variable. Its flag counts only if the proof knows nothing better of it.
    Variable(BindingId, Ident, FlagId),
    /// A `bool` constant or field.
    Flag(FlagId, Operand),
    /// A comparison of primitives that need not be integers. Its flag is that of `==` for `!=`.
    Repeated(FlagId, Comparison, Box<[Operand; 2]>),
    /// `event.is_ready()`.
    Ready(Events, Span),
    /// `let Some(event) = place`.
    Present(Box<Presence>),
    /// `let pattern = value`.
    Let(Span, TokenStream, Expr),
    Unknown(Expr),
}

/// A test of whether an `Option` holds an event.
#[derive(Clone, Debug)]
pub struct Presence {
    /// `let` and the pattern.
    pub head: TokenStream,
    pub variable: BindingId,
    pub place: Handle,
    pub is_borrowed: bool,
    /// It is `place.take()`.
    pub is_taken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// A side of a comparison that has one value until the proof sees it change.
#[derive(Clone, Debug)]
pub enum Operand {
    Literal(TokenStream),
    Constant(TokenStream),
    Value(TypedPath),
}

/// A variable and the way from it, without the values of any indices: all that a type depends on.
#[derive(Clone, Debug)]
pub struct TypedPath {
    pub name: Ident,
    pub hops: Vec<TypedHop>,
    pub at: Extent,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub code: TokenStream,
}

impl From<&syn::Member> for Field {
    fn from(member: &syn::Member) -> Self {
        Self { name: field_name(member), code: quote::quote!(#member) }
    }
}

#[derive(Clone, Debug)]
pub enum TypedHop {
    Field(Field),
    Element,
    Deref,
}

/// Part of a variable that holds buffers.
#[derive(Clone, Debug)]
pub struct Place {
    /// The variable that it is written with, which may be an alias.
    pub base: BindingId,
    pub name: Ident,
    /// The variable is visibly a reference, which is followed whether or not the user wrote `*`.
    pub is_reference: bool,
    pub hops: Vec<Hop>,
    /// The variable that it is part of once aliases are followed, and the way from there.
    pub root: BindingId,
    pub shape: Shape,
    pub rule: Rule,
    /// Where its memory is, if the pipeline allocated it.
    pub memory: Option<Memory>,
    /// A `swap` could move it, so its memory must not be inside it.
    pub must_be_boxed: bool,
    pub text: String,
    pub at: Extent,
}

#[derive(Clone, Debug)]
pub enum Hop {
    Field(Field),
    /// An element, and the text of the list that it is in.
    Element(Number, String),
    /// A range, and whether it is of what a step takes as one buffer.
    Range(Range, bool),
    Deref,
}

/// Which pointers the proof may follow from a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Any standard one: a parameter's borrows last for the whole call, so rustc keeps them apart.
    Parameter,
    /// Only those that own what they point to.
    Local,
    /// The same, after references, which may lead anywhere that it could have come from.
    Untraced,
    /// References at any depth, which may lead there too.
    Holder,
}

/// What a followed variable is given.
#[derive(Clone, Debug)]
pub enum Definition {
    Number(BindingId, Expr),
    /// Several numbers at once: `(a, b) = (b, a + b)`.
    Numbers(Vec<(BindingId, Number)>),
    Flag(BindingId, Condition),
    Range(BindingId, Range),
    /// `split(len, cuts)`, and the names of those parts that the proof keeps.
    Split {
        function: TokenStream,
        len: Number,
        cuts: Vec<Number>,
        parts: Vec<Option<Chunk>>,
    },
    Streams {
        variable: BindingId,
        streams: Vec<Open>,
        is_ring: bool,
    },
    /// A list of any number of streams. They take turns on `streams`, and `list` makes a token for each.
    Pool {
        variable: BindingId,
        streams: Vec<Open>,
        members: Members,
        list: Host,
    },
    /// New events, and their value unless it comes later.
    Events(BindingId, Option<Expr>),
    /// `vec![event; len]`, or a grid such as `vec![vec![event; columns]; rows]`.
    RepeatedEvent {
        variable: BindingId,
        event: Events,
        /// From the innermost, each with its length.
        levels: Vec<(Number, Level)>,
    },
    /// A list of events that host code makes. That cannot name an event, so the list is empty.
    NoEvents(BindingId, Host),
    /// A reference to a stream, an event or a ring.
    Borrow {
        variable: BindingId,
        of: Handle,
        is_exclusive: bool,
    },
    /// A reference to one of several streams. `choice` gives its position among them.
    Pick {
        variable: BindingId,
        choice: Expr,
        streams: Vec<Handle>,
    },
    Buffers(BindingId, Allocation),
    /// The result of `s.run(..)`, whose buffers are busy on that stream.
    Result(Vec<BindingId>, Expr),
}

/// How many streams a list starts with. The run time confirms it.
#[derive(Clone, Debug)]
pub enum Members {
    /// None, until some are pushed.
    Pushed,
    /// One for each number in the range from zero up to this.
    Counted(Number),
    Unknown,
}

/// How one level of a list of events is written.
#[derive(Clone, Debug)]
pub enum Level {
    /// With the macro's name, if that could mean another macro.
    Vec(Option<Ident>),
    /// With its length as it is written.
    Array(TokenStream),
}

/// A statement that changes what a name means.
#[derive(Clone, Debug)]
pub enum Rename {
    /// `events = value`.
    Events(Handle, Expr),
    /// `list.push(event)`.
    Push(BindingId, Ident, Events),
    /// `list.push(gpu.stream())`.
    PushStream(BindingId, Ident),
    /// `place = value`, and the gap between the value and the store.
    Replace(Place, Replacement, GapId),
    /// `drop(place)`, with the function as it is written.
    Drop(TokenStream, Place),
    DropHandle(TokenStream, BindingId, Ident),
    SwapNumbers(TokenStream, [(BindingId, Ident); 2]),
    SwapEvents(TokenStream, [Handle; 2]),
    Swap(Box<[Place; 2]>, SwapForm),
    /// `assume_disjoint(&a, &b)`.
    AssumeDisjoint(TokenStream, Box<[Place; 2]>),
}

#[derive(Clone, Debug)]
pub enum Replacement {
    /// A device buffer that the pipeline made, which takes another name.
    Moved(Place),
    Allocated(Allocation),
    Computed(Expr),
}

#[derive(Clone, Debug)]
pub enum SwapForm {
    /// `swap(&mut a, &mut b)`. If both are `mut` variables that hold references, it exchanges those.
    Function { function: TokenStream, repoints: bool },
    /// `list.swap(i, j)`.
    Elements(Span),
    /// `(a, b) = (b, a)`.
    Crossed,
}
