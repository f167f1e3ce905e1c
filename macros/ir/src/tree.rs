//! One function as the macro sees it. Names are resolved, and whatever only rustc knows is a hole.
//!
//! The nodes mean what the Rust that they stand for means. [`link`](crate::link) fills the holes
//! and makes a [`Kernel`](crate::Kernel).

#![allow(missing_docs, reason = "each variant says what its fields are")]

use crate::table::entries;
use crate::{Builtin, Conversion, Math, Piece, Unroll};

/// The number of a [`Filling`](crate::Filling).
pub type Hole = usize;
/// The number of a place in the source, among the function's own.
pub type SiteId = usize;
/// An index into [`Tree::variables`].
pub type VariableId = usize;
/// The number of a function, a loop or a labelled block: of something that can be left.
pub type TargetId = usize;

entries! {
    /// A kernel or a helper.
    pub struct Tree {
        pub variables: Vec<Variable>,
        /// The closures, which [`Expr::Apply`] runs with the variables of the function.
        pub closures: Vec<Routine>,
        pub main: Routine,
    }

    /// A variable of the user's.
    pub struct Variable {
        pub name: String,
        pub mutable: bool,
        /// Whether something may need its address.
        pub borrowed: bool,
    }

    /// A function or a closure.
    pub struct Routine {
        pub parameters: Vec<Pattern>,
        /// What `return` leaves.
        pub target: TargetId,
        pub body: Expr,
    }

    /// An expression or a statement.
    pub enum Expr {
        /// A literal or a constant.
        Constant { hole: Hole },
        /// `true` or `false`.
        Truth { truth: bool },
        /// `None`, of the hole's type.
        None { hole: Hole },
        /// `Some(content)`.
        Some { content: Box<Expr> },
        /// `(parts..)`.
        Tuple { parts: Vec<Expr> },
        /// `[items..]`.
        Array { items: Vec<Expr> },
        /// `[item; n]`, of the hole's type.
        Repeat { hole: Hole, item: Box<Expr> },
        /// `Type { fields.., ..base }`, of the hole's type.
        Struct { hole: Hole, fields: Vec<(String, Expr)>, base: Option<Box<Expr>> },

        /// A variable's value.
        Variable { variable: VariableId },
        /// A place's value.
        Read { place: Box<Place>, site: SiteId },
        /// `&place` or `&mut place`.
        Borrow { place: Box<Place> },
        /// The coercion of a reference to a slice.
        AsSlice { reference: Box<Expr> },
        /// `assignee = value`.
        Assign { assignee: Box<Assignee>, value: Box<Expr> },
        /// `place += value`, and its kin.
        Update { math: Math, place: Box<Place>, value: Box<Expr>, site: SiteId },

        /// An operator, or a method of numbers. It has a site if it can fault.
        Math { math: Math, operands: Vec<Expr>, site: Option<SiteId> },
        /// An operator that is a struct's if the hole has a helper.
        Operator { math: Math, operands: Vec<Expr>, hole: Hole, site: SiteId },
        /// `left && right`.
        And { left: Box<Expr>, right: Box<Expr> },
        /// `left || right`.
        Or { left: Box<Expr>, right: Box<Expr> },
        /// `value` as the hole's type.
        Convert { conversion: Conversion, hole: Hole, value: Box<Expr> },
        /// A method of slices or options. The receiver is the first operand.
        Method { method: Method, operands: Vec<Expr>, site: Option<SiteId> },
        /// A built-in. One that gives shared memory has a hole for the type that it holds.
        Builtin { builtin: Builtin, operands: Vec<Expr>, hole: Option<Hole>, site: Option<SiteId> },
        /// A call of the helper in the hole.
        Call { hole: Hole, arguments: Vec<Expr>, site: SiteId },
        /// A call of the closure with this number.
        Apply { closure: usize, arguments: Vec<Expr> },
        /// `assert!(holds)`.
        Assert { holds: Box<Expr>, site: SiteId },
        /// `print!`, with a value for each piece that is a number.
        Print { pieces: Vec<Piece>, values: Vec<Expr> },

        /// `{ statements..; value }`.
        Block { statements: Vec<Expr>, value: Option<Box<Expr>> },
        /// `let pattern = value else { otherwise }`.
        Let { pattern: Pattern, value: Box<Expr>, otherwise: Option<Box<Expr>> },
        /// `let variable;`.
        Declare { variable: VariableId },
        /// `let pattern = value`, within the condition of `if` or `while`.
        Matches { pattern: Pattern, value: Box<Expr> },
        /// `if condition { then } else { otherwise }`.
        If { condition: Box<Expr>, then: Box<Expr>, otherwise: Option<Box<Expr>> },
        /// `match value { arms.. }`.
        Match { value: Box<Expr>, arms: Vec<Arm> },
        /// `'target: { body }`.
        Labelled { target: TargetId, body: Box<Expr> },
        /// `while condition { body }`, or without a condition `loop { body }`.
        Loop { target: TargetId, condition: Option<Box<Expr>>, body: Box<Expr>, unroll: Unroll },
        /// `for pattern in sequence { body }`.
        For {
            target: TargetId,
            pattern: Pattern,
            sequence: Box<Sequence>,
            body: Box<Expr>,
            unroll: Unroll,
        },
        /// `break` or `return`.
        Leave { target: TargetId, value: Option<Box<Expr>> },
        /// `continue`.
        Continue { target: TargetId },
    }

    /// The method of a slice or an `Option` with the same name, or `mem::swap`.
    pub enum Method {
        Len, IsEmpty, Get, GetUnchecked, Fill, Swap, Exchange, IsSome, IsNone, Copied, Unwrap,
        UnwrapOr,
    }

    /// What can be read, written or borrowed.
    pub enum Place {
        /// A variable.
        Variable { variable: VariableId },
        /// A value that has no name.
        Temporary { value: Expr },
        /// A constant, which is not copied.
        Constant { hole: Hole },
        /// What `place` points to if it holds a reference, and otherwise `place`.
        Through { place: Box<Place> },
        /// `whole.name`.
        Field { whole: Box<Place>, name: String },
        /// `items[index]`.
        Element { items: Box<Place>, index: Expr, site: SiteId },
        /// `items[start..end]` or `items[start..=end]`.
        Range { items: Box<Place>, start: Option<Expr>, end: Option<Expr>, inclusive: bool, site: SiteId },
    }

    /// The left side of `=`.
    pub enum Assignee {
        /// `_`.
        Ignored,
        /// A place. One that threads may share has a site.
        Place { place: Place, site: Option<SiteId> },
        /// `(parts..)` or `[parts..]`.
        Tuple { parts: Vec<Assignee> },
    }

    /// `pattern if guard => value`.
    pub struct Arm {
        pub pattern: Pattern,
        pub guard: Option<Expr>,
        pub value: Expr,
    }

    /// A pattern.
    pub enum Pattern {
        /// `_`.
        Any,
        /// `variable @ inner`.
        Bind { variable: VariableId, inner: Box<Pattern> },
        /// `variable @ inner` within a `&` pattern: the variable gets what the reference points to.
        Copied { variable: VariableId, inner: Box<Pattern>, site: SiteId },
        /// Some fields of a struct or a tuple, or items of an array, by name or number. Those of a
        /// reference are references.
        Fields { fields: Vec<(String, Pattern)> },
        /// `Some(content)`.
        Some { content: Box<Pattern> },
        /// `None`.
        None,
        /// `&target`, which always matches.
        Behind { target: Box<Pattern>, site: SiteId },
        /// `inner`, which tests a value, or what a reference to one points to.
        Tested { inner: Box<Pattern>, site: SiteId },
        /// `inner`, which is `Some` or `None`. The content of a reference to an `Option` is a reference.
        Peeled { inner: Box<Pattern> },
        /// `inner`, after the coercion of a reference to a slice.
        AsSlice { inner: Box<Pattern> },
        /// Values for which `value math bound` holds, for each pair: a constant or a range.
        Compare { tests: Vec<(Math, Bound)> },
        /// `a | b`. The alternatives bind nothing.
        Either { alternatives: Vec<Pattern> },
    }

    /// What a pattern compares with.
    pub enum Bound {
        /// An integer or a `bool`, with the type of the value that is matched.
        Literal { negative: bool, magnitude: usize },
        /// A constant.
        Constant { hole: Hole },
    }

    /// What `for` loops over. Each adapter is `Iterator`'s of the same name.
    pub enum Sequence {
        /// `start..end`, `start..=end` or `start..`.
        Numbers { start: Expr, end: Option<Expr>, inclusive: bool },
        /// An array's items, or references to those of a slice or of a borrowed array.
        Items { all: Expr },
        Copied { inner: Box<Sequence>, site: SiteId },
        Rev { inner: Box<Sequence> },
        Enumerate { inner: Box<Sequence> },
        StepBy { inner: Box<Sequence>, step: Expr, site: SiteId },
        Take { inner: Box<Sequence>, count: Expr },
        Skip { inner: Box<Sequence>, count: Expr },
        Zip { first: Box<Sequence>, second: Box<Sequence> },
    }
}

impl Tree {
    /// The name of the function's parameter with this number, if its pattern is a name.
    pub fn parameter_name(&self, n: usize) -> Option<&str> {
        let mut pattern = self.main.parameters.get(n)?;
        if let Pattern::AsSlice { inner } = pattern {
            pattern = inner;
        }
        let Pattern::Bind { variable, .. } = pattern else { return None };
        Some(&self.variables.get(*variable)?.name)
    }
}

impl Expr {
    /// `()`.
    pub const UNIT: Self = Self::Tuple { parts: Vec::new() };
}

impl Pattern {
    /// The most ways in which a value can match it. Only a `|` makes that more than one.
    pub(crate) fn most_ways(&self) -> usize {
        match self {
            Self::Either { alternatives } => {
                alternatives.iter().map(Self::most_ways).fold(0, usize::saturating_add)
            }
            Self::Bind { inner, .. }
            | Self::Copied { inner, .. }
            | Self::Some { content: inner }
            | Self::Peeled { inner }
            | Self::Tested { inner, .. } => inner.most_ways(),
            Self::Fields { fields } => {
                fields.iter().map(|(_, inner)| inner.most_ways()).fold(1, usize::saturating_mul)
            }
            _ => 1,
        }
    }

    /// Whether testing it may read through a reference.
    pub(crate) fn may_load(&self) -> bool {
        match self {
            Self::Tested { .. } | Self::Peeled { .. } => true,
            Self::Bind { inner, .. }
            | Self::Copied { inner, .. }
            | Self::Some { content: inner } => inner.may_load(),
            Self::Fields { fields } => fields.iter().any(|(_, inner)| inner.may_load()),
            Self::Either { alternatives } => alternatives.iter().any(Self::may_load),
            _ => false,
        }
    }
}
