//! A pipeline's body, with every name resolved and every construct recognised.
//!
//! `build` makes the tree, and is the last phase to read Rust's syntax. `model` says what each node
//! means to the proof, and `emit` what it is in Rust. Neither sees anything else, so they describe
//! one program.
//!
//! What the library adds to the user's program, such as the waits of `auto`, goes in the *gaps*
//! between nodes. `build` leaves them empty, and `plan` fills them.

mod control;
mod step;
mod value;
mod visit;

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span, TokenStream, TokenTree};

pub use self::control::*;
pub use self::step::*;
pub use self::value::*;
pub use self::visit::Node;
use super::report::{Diagnostic, Refusal};
use super::syntax::names::{BindingId, TAG, regroup};
use super::syntax::path::{Segment, Shape};
use super::syntax::text::Extent;
use crate::order::ir::{Memory, Mode};
use crate::order::report::Proviso;
use crate::order::schedule::Awaited;

#[derive(Clone, Debug)]
pub struct Tree {
    pub body: Block,
    pub tables: Tables,
    pub additions: Additions,
}

impl Tree {
    /// Whether the library adds the same to each trip of a loop, and nothing that the host must do.
    pub fn adds_alike(&self, node: Node) -> bool {
        let Additions { gaps, schedule, .. } = &self.additions;
        let mut is_alike = match node {
            Node::Gap(gap) => gaps[gap.0]
                .iter()
                .all(|act| matches!(act, Act::Record { .. } | Act::Wait { .. } | Act::Warn(_))),
            Node::Step(step) => schedule.as_ref().is_none_or(|it| {
                !it.is_dynamic && it.of_step.get(&step.id).is_none_or(|ring| ring.len() <= 1)
            }),
            _ => true,
        };
        node.each_child(&mut |child| is_alike &= self.adds_alike(child));
        is_alike
    }
}

/// What holds throughout the function.
#[derive(Clone, Debug, Default)]
pub struct Tables {
    /// Each `gpu.stream()`, by its `StreamId`.
    pub streams: Vec<StreamName>,
    /// The variables that hold one stream until their block ends. Each is borrowed once, where it is
    /// declared, since rustc's time grows with the number of borrows.
    pub lasting_streams: BTreeSet<BindingId>,
    /// The fields and lengths that the proof follows.
    pub keys: BTreeSet<Key>,
    /// For each condition that is followed as a flag, what it reads.
    pub flags: Vec<Vec<Key>>,
    /// For each constant that the proof follows, whether it is a `usize`.
    pub constants: Vec<bool>,
    /// Those that a macro could declare anew between two of their uses, which the run time compares.
    pub doubted_constants: BTreeSet<usize>,
    /// The values that the proof takes an integer's methods to leave alone. They must be no references,
    /// whose methods could be a user's.
    pub bare_integers: BTreeSet<Key>,
    /// The aliases whose declarations the proof does not follow.
    pub lost_aliases: Vec<BindingId>,
    /// Where the buffers that the pipeline allocates are.
    pub memory: BTreeMap<(BindingId, Shape), Memory>,
    /// The variables that may be given other memory than they had.
    pub replaced: BTreeSet<BindingId>,
    /// The parameters whose type the proof takes from its spelling.
    pub spelt: BTreeMap<BindingId, Spelling>,
    /// The way to each `Gpu` that is a field.
    pub gpu_fields: BTreeMap<usize, TypedPath>,
    /// Under `auto`, the `Gpu` that the steps are on.
    pub auto_gpu: Option<usize>,
    /// Some macro could hide a `return`.
    pub may_hide_return: bool,
    /// Some macro could define another, which names a followed variable.
    pub has_leaks: bool,
    /// The variables that are given to a macro which may print its arguments' text.
    pub shown: Vec<BindingId>,
    pub refusals: Vec<Refused>,
}

impl Tables {
    /// Where a place's memory is, if the pipeline allocated it.
    pub fn memory_of(&self, root: BindingId, shape: &[Segment]) -> Option<Memory> {
        (0..=shape.len()).find_map(|len| self.memory.get(&(root, shape[..len].to_vec())).copied())
    }
}

/// Items that compile only if a macro's name means the standard library's macro. If it means
/// another, the glob import makes it ambiguous.
pub fn confirm_standard(name: &Ident) -> TokenStream {
    quote::quote!(#[allow(unused_imports)] use { __rt::standard_macros::*, #name as _ };)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Unsigned,
    Scalar,
}

#[derive(Clone, Debug)]
pub struct StreamName {
    pub variable: BindingId,
    /// The variable's name.
    pub name: String,
    /// Its position, if it is in a ring.
    pub slot: Option<usize>,
    /// Another variable takes its name.
    pub shadowed: bool,
}

impl std::fmt::Display for StreamName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.slot {
            Some(slot) => write!(f, "{}[{slot}]", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// A construct that is missing from the tree, because the macro does not take it.
#[derive(Clone, Debug)]
pub struct Refused {
    pub refusal: Refusal,
    /// The gap before its statement.
    pub after: GapId,
    /// The variables of which the proof has lost track, or `None` for all of them.
    pub lost: Option<BTreeSet<BindingId>>,
}

/// What `plan` adds to the user's program.
#[derive(Clone, Debug, Default)]
pub struct Additions {
    /// What happens in each gap.
    pub gaps: Vec<Vec<Act>>,
    /// The errors that the type of a step's argument decides.
    pub provisos: BTreeMap<ArgumentId, Vec<(Proviso, Diagnostic)>>,
    /// The variables that get zeros where the user asked for unwritten memory.
    pub zeroed: BTreeSet<BindingId>,
    /// The errors that hold whatever the types are.
    pub errors: Vec<Diagnostic>,
    pub schedule: Option<Streams>,
    /// The proof does not tell the elements of a list apart from step to step.
    pub is_coarse: bool,
    /// The arguments that the proof takes to be atomic, each with the error for one that is not.
    pub atomics: BTreeMap<ArgumentId, Diagnostic>,
}

/// The streams and events of `auto`.
#[derive(Clone, Debug, Default)]
pub struct Streams {
    pub streams: u32,
    pub events: u32,
    /// The stream of each step, or a ring that the trips of the loop around it go round.
    pub of_step: BTreeMap<StepId, Vec<u32>>,
    /// There is one stream, whose steps the run time spreads by their dependences.
    pub is_dynamic: bool,
}

/// A place between two nodes, where the library may add [`Act`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GapId(pub usize);

/// Something that the library adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Act {
    /// An event of `auto` is recorded.
    Record { event: u32, stream: u32 },
    /// A stream of `auto` waits.
    Wait { stream: u32, event: u32 },
    /// The host waits: always if `if_on_host` is empty, or else if one of those was host memory.
    Sync { on: Awaited, if_on_host: Vec<ArgumentId> },
    /// Submits the steps so far, so that they run while host code does.
    Flush,
    /// The same, unless the host code has been seen to be quick.
    Pause,
    /// The same, unless the host code turns out to call a pipeline that can join this one.
    Delegate,
    /// Host code may move a busy device buffer, so the run time orders later steps after earlier ones.
    Expose,
    /// From here on, an exit that the proof has not seen drains before it drops this variable.
    Guard(BindingId),
    /// The variable is about to be dropped on a path that the proof has seen.
    Disarm(BindingId),
    /// Drops a device buffer early, so that the last steps need not store what nothing will read.
    Discard(BindingId),
    /// The function is about to return on a path that the proof has seen.
    Finish,
    /// A `[needless-sync]` warning.
    Warn(String),
}

impl Act {
    /// The acts of one gap go in this order. Waits come before anything relies on them, and nothing
    /// can fail once a guard is disarmed.
    pub fn stage(&self) -> u8 {
        match self {
            Self::Guard(_) => 0,
            Self::Record { .. } | Self::Wait { .. } | Self::Sync { .. } | Self::Warn(_) => 1,
            Self::Expose => 2,
            Self::Flush | Self::Pause | Self::Delegate | Self::Discard(_) => 3,
            Self::Finish => 4,
            Self::Disarm(_) => 5,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Expr {
    Host(Host),
    /// Evaluates some parts in order, and itself means nothing to the proof: a tuple, say.
    Compound(Template, Vec<Expr>),
    Anchored(Box<Anchored>),
    Number(Number),
    Condition(Box<Condition>),
    Events(Events),
    Scrutinee(Box<Scrutinee>),
    /// The value of a variable that the proof follows.
    Define(Box<Definition>),
    Rename(Box<Rename>),
    Command(Box<Command>),
    /// Fails if one of a step's operands will, before a lookup that has been moved ahead of them.
    Check(Vec<Checked>),
    Assert(Box<Assert>),
    Block(Box<Block>),
    /// The user's own `unsafe` block.
    Unsafe(Span, Box<Block>),
    Labelled(Box<Labelled>),
    If(Box<If>),
    Match(Box<Match>),
    Loop(Box<Loop>),
    DeviceTest(Box<DeviceTest>),
    Graph(Box<Graph>),
    Jump(Box<Jump>),
    /// `return`.
    Return(Span, Option<Box<Expr>>),
    /// A value that the function returns, and the gap before it does.
    Outcome(Box<Expr>, GapId),
    /// Buffers that an [`Expr::Outcome`] or a `pending` takes along, busy or not.
    Moved(Box<Use>, TokenStream),
    /// An `Err` that the function returns, which drains every stream.
    Failure(Box<Expr>),
    /// A macro that must never return, such as `panic!`.
    Panic(Box<Expr>),
    /// Stands in for a construct that is refused.
    Refused(usize),
}

/// An expression that is one statement to the proof, with a gap on each side.
#[derive(Clone, Debug)]
pub struct Anchored {
    pub at: Extent,
    pub position: Position,
    /// `#[allow(needless_sync)]` applies.
    pub may_be_needless: bool,
    pub effort: Effort,
    /// What its host code may change. Nothing inside relies on these.
    pub changes: Vec<Change>,
    /// Without them, it is written just as it is. In `let (a, b) = (&make(), ..)`, any code round the
    /// first part would shorten the lives of its temporaries.
    pub has_gaps: bool,
    pub before: GapId,
    pub value: Expr,
    pub after: GapId,
}

/// Where in the source something happens, for the wording of advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Statement,
    /// Before each trip of a loop.
    LoopCondition,
    ScopeEnd,
}

/// A guess at how long some host code takes. It decides speed, and never a verdict or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    Slight,
    /// It computes the arguments of a command, and so is likely to be a small helper.
    Argument,
    /// It may be just a call of another pipeline.
    Call,
    Any,
}

/// Code that the proof does not follow. It runs as written, and may use these places.
#[derive(Clone, Debug, Default)]
pub struct Host {
    pub code: Template,
    /// Those that hold commands and exits are in the order that Rust evaluates them.
    pub holes: Vec<Hole>,
    pub uses: Vec<Use>,
    /// The variables with buffers that it names only for a length, or for a part that no step uses.
    pub spared: Vec<BindingId>,
    /// It names a variable that an untraced reference may have come from.
    pub reaches_untraced: bool,
    /// It is rewritten so that rustc confirms it to have no effect, given `plain`.
    pub is_inert: bool,
    /// Paths on which rustc must confirm that there is no user's `Deref` or `Index`.
    pub plain: Vec<TypedPath>,
    /// The lists whose `len` or `is_empty` it takes for the standard one.
    pub measured: Vec<(&'static str, TypedPath)>,
    /// Constants that rustc must confirm to be no references to a type with `Deref`.
    pub constants: Vec<TokenStream>,
    /// A block within it may bring a trait into scope, so rustc is asked about methods where they stand.
    pub may_import: bool,
}

#[derive(Clone, Debug)]
pub enum Hole {
    /// An index that the proof follows: this hop of this one of the host code's uses.
    Index {
        of: usize,
        hop: usize,
    },
    /// A command or an exit, which may or may not be reached.
    Maybe(Expr, GapId),
    /// A command that is reached exactly once, unless the function leaves first.
    Once(Expr, GapId),
    /// Has rustc confirm that this method of a list is the standard one.
    Standard(&'static str, TypedPath),
    Refused(usize),
}

/// One use of a place.
#[derive(Clone, Debug)]
pub struct Use {
    pub place: Place,
    pub mode: Mode,
    pub how: How,
    /// Host code exchanges the place's buffers for others.
    pub is_replaced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Step,
    Host,
    Captured,
    InMacro,
    Freed,
    Pending,
    Returned,
    /// The caller gets it back through a parameter.
    Promised,
}

/// The user's tokens, with numbered holes where other nodes go.
#[derive(Clone, Debug, Default)]
pub struct Template(pub TokenStream);

impl Template {
    /// The token that stands for a hole.
    pub fn hole(number: usize) -> Ident {
        Ident::new(&format!("hole{TAG}{number}_"), Span::call_site())
    }

    pub fn fill(&self, parts: &[TokenStream]) -> TokenStream {
        fn fill(tokens: TokenStream, parts: &[TokenStream]) -> TokenStream {
            let mut filled = Vec::new();
            for token in tokens {
                match &token {
                    TokenTree::Group(group) => {
                        filled.push(regroup(group, fill(group.stream(), parts)))
                    }
                    TokenTree::Ident(ident) if let Some(at) = number(ident) => {
                        filled.extend(parts[at].clone())
                    }
                    _ => filled.push(token),
                }
            }
            filled.into_iter().collect()
        }
        fn number(ident: &Ident) -> Option<usize> {
            ident
                .to_string()
                .strip_prefix("hole")?
                .strip_prefix(TAG)?
                .strip_suffix('_')?
                .parse()
                .ok()
        }
        if parts.is_empty() { self.0.clone() } else { fill(self.0.clone(), parts) }
    }
}
