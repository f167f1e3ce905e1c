//! Blocks, branches and loops.

use proc_macro2::{Ident, Span, TokenStream};

use super::{
    Condition, Expr, GapId, Handle, Host, Number, Place, Rename, Step, SwapForm, Template,
    TypedPath,
};
use crate::order::ir::{LabelId, Mode};
use crate::pipeline::syntax::alias::Take;
use crate::pipeline::syntax::names::BindingId;
use crate::pipeline::syntax::source::{Adaptor, Borrow};
use crate::pipeline::syntax::text::Extent;

#[derive(Clone, Debug)]
pub struct Block {
    pub braces: Span,
    pub closing_brace: Span,
    /// The variables that the pattern of the block's `if let`, arm or `for` declares.
    pub entry: Binds,
    pub stmts: Vec<Stmt>,
    pub tail: Option<Stmt>,
    /// Comes after the tail, and before the block's variables are dropped.
    pub close: GapId,
}

/// The variables that a pattern has just declared, and the gap after it.
#[derive(Clone, Debug)]
pub struct Binds {
    pub variables: Vec<BindingId>,
    pub gap: GapId,
}

#[derive(Clone, Debug)]
pub struct Stmt {
    pub at: Extent,
    /// Those that are rustc's business.
    pub attributes: TokenStream,
    /// If the recording of a body with `run` may get here: a `bool` that says whether it may go on.
    pub is_inert: Option<TokenStream>,
    pub kind: StmtKind,
}

impl Stmt {
    /// The swap of two buffers that it is, if it is one.
    pub fn swap(&self) -> Option<(&[Place; 2], &SwapForm)> {
        if let StmtKind::Expr(Expr::Anchored(anchored), _) = &self.kind
            && let Expr::Rename(rename) = &anchored.value
            && let Rename::Swap(places, form) = &**rename
        {
            return Some((&**places, form));
        }
        None
    }
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    Item(TokenStream),
    Let(Box<Let>),
    /// An expression, and its `;` if it has one.
    Expr(Expr, Option<Span>),
    /// Host code that must stay a statement of this block, since it may declare variables: a macro,
    /// or a `let` under `#[cfg]`.
    InPlace {
        host: Expr,
        /// The proof takes it to declare nothing after all, which rustc confirms.
        is_expression: bool,
        /// The followed values that it may shadow until the block ends.
        may_shadow: Vec<BindingId>,
        /// The variables that the proof takes it not to shadow, which is checked when it runs.
        keeps: Vec<Ident>,
    },
}

#[derive(Clone, Debug)]
pub struct Let {
    pub keyword: Span,
    pub pattern: TokenStream,
    pub value: Option<Expr>,
    /// Without a value: the events that it declares.
    pub later: Vec<Expr>,
    pub otherwise: Option<Block>,
    pub binds: Binds,
    /// Its value is more than host code, and borrows temporaries that must live as long as its variables.
    pub keeps_temporaries: bool,
}

/// A place that patterns are matched against, some of whose variables become aliases of its parts.
#[derive(Clone, Debug)]
pub struct Scrutinee {
    pub place: Place,
    pub borrow: Borrow,
    /// It is a variable alone, which is matched as the reference that it is.
    pub is_bare: bool,
    pub aliases: Vec<(BindingId, Take)>,
    /// How the other patterns use the place, if they do.
    pub mode: Option<Mode>,
}

#[derive(Clone, Debug)]
pub struct If {
    pub keyword: Span,
    pub condition: Condition,
    pub then: Block,
    pub otherwise: Option<Block>,
}

#[derive(Clone, Debug)]
pub struct Match {
    pub keyword: Span,
    /// A number or a condition, if the arms' literals are followed.
    pub scrutinee: Expr,
    pub arms: Vec<Arm>,
}

#[derive(Clone, Debug)]
pub struct Arm {
    /// The attributes and the pattern.
    pub head: TokenStream,
    pub matches: Matches,
    pub guard: Option<Condition>,
    pub body: Block,
}

/// What a pattern matches, as far as the proof can tell.
#[derive(Clone, Copy, Debug)]
pub enum Matches {
    Integer(i64),
    Truth(bool),
    Anything,
    Unknown,
}

/// `assert!`, `assert_eq!` or `assert_ne!`, of something that the proof follows.
#[derive(Clone, Debug)]
pub struct Assert {
    pub name: Ident,
    pub claim: Condition,
    /// The macro takes the two sides of the claim as two arguments.
    pub is_pair: bool,
    /// `format_args!` of the message, if there is one.
    pub message: Option<Host>,
    /// The message, if none is written and the macro would show the claim's text.
    pub text: TokenStream,
}

#[derive(Clone, Debug)]
pub struct Labelled {
    pub label: LabelId,
    pub body: Block,
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub label: LabelId,
    pub keyword: Span,
    /// The pattern and the items of a `for`. A `while` is a `loop` around an `if`.
    pub header: Option<(TokenStream, Items)>,
    pub body: Block,
    /// If its host code may be the same on every trip, the `bool`s that say whether it is.
    pub alike: Option<Vec<TokenStream>>,
    /// Starts each trip, after the item is taken.
    pub top: GapId,
}

/// What a `for` loop goes through. The variables are those that the proof follows.
#[derive(Clone, Debug)]
pub enum Items {
    Range {
        variable: Option<BindingId>,
        start: Number,
        end: Option<Number>,
        is_closed: bool,
        is_usize: bool,
    },
    /// `chunks(len, size)`.
    Chunks {
        variable: Option<BindingId>,
        function: TokenStream,
        len: Number,
        size: Number,
    },
    /// The elements of a list of buffers, or with a size its sub-slices.
    Elements {
        list: Place,
        is_exclusive: bool,
        size: Option<Number>,
        aliases: Vec<(BindingId, Take)>,
    },
    /// The elements of another list, of which only the number matters.
    Counted {
        list: Host,
        typed: TypedPath,
        is_exclusive: bool,
        len: Option<Number>,
    },
    /// The streams or events of a ring.
    Handles {
        variable: Option<BindingId>,
        ring: Handle,
        visit: Visit,
    },
    Zip(Box<Items>, Box<Items>, Span),
    Enumerate(Option<BindingId>, Box<Items>, Span),
    Rev(Box<Items>, Span),
    Cycle(Box<Items>, Span),
    Adapted(Adaptor, Box<Items>, Number, Span),
    /// Any other iterator.
    Opaque {
        code: Host,
        is_slight: bool,
    },
}

/// How a loop goes through a ring.
#[derive(Clone, Debug)]
pub enum Visit {
    ByValue,
    ByReference {
        is_exclusive: bool,
    },
    /// As many streams as the list has.
    Pool,
    /// Each stream that a list of any length takes turns on. It only waits if the loop `forks`, and
    /// otherwise is only waited for.
    WholePool {
        forks: bool,
    },
    /// The events of a `Vec`.
    List {
        is_borrowed: bool,
    },
}

/// A branch or a loop that the device controls. The host goes through its bodies to record them.
#[derive(Clone, Debug)]
pub struct DeviceTest {
    pub label: LabelId,
    pub test: Step,
    /// Before and after the test, and the first of the body.
    pub gaps: [GapId; 3],
    pub at: Extent,
    pub form: TestForm,
    pub body: Block,
    /// Each statement of the body that could have an effect has its [`Stmt::is_inert`].
    pub is_guarded: bool,
}

impl DeviceTest {
    /// The swaps that each trip makes, which are statements of the body itself.
    pub fn swaps(&self) -> impl Iterator<Item = (&[Place; 2], &SwapForm)> {
        self.body.stmts.iter().chain(&self.body.tail).filter_map(Stmt::swap)
    }
}

#[derive(Clone, Debug)]
pub enum TestForm {
    If {
        otherwise: Option<Box<Block>>,
    },
    While,
    /// `loop { ..; if !s.test(&flag) { break } }`.
    DoWhile,
}

/// Code under `#[graph]`.
#[derive(Clone, Debug)]
pub struct Graph {
    pub label: LabelId,
    pub body: Expr,
}

/// `break` or `continue`.
#[derive(Clone, Debug)]
pub struct Jump {
    pub keyword: Span,
    pub to: LabelId,
    pub is_break: bool,
    pub value: Option<Expr>,
    /// Comes before the variables of the blocks that it leaves are dropped.
    pub gap: GapId,
}

impl Expr {
    /// Code with one hole.
    pub fn within(self, code: impl FnOnce(Ident) -> TokenStream) -> Self {
        Self::Compound(Template(code(Template::hole(0))), vec![self])
    }
}
