//! The part of Rust that the oracle runs, with variables resolved to numbered slots.

use crate::vocabulary::{Holds, Use};

/// A pipeline that the oracle can run.
pub struct Program {
    pub(crate) parameters: Vec<(&'static str, Holds)>,
    pub(crate) body: Block,
    pub(crate) slots: usize,
    pub(crate) statements: usize,
    /// Without sub-ranges or loops over them, one buffer length stands for all.
    pub(crate) has_parts: bool,
    /// The variables that an `if` may pick for writing.
    pub(crate) picked: Vec<usize>,
}

pub struct Block {
    pub statements: Vec<Statement>,
    /// The variables whose buffers and streams are dropped at the closing brace.
    pub owners: Vec<usize>,
    pub last_line: usize,
}

pub struct Statement {
    pub number: usize,
    pub line: usize,
    pub expr: Expr,
}

pub enum Pattern {
    Slot(usize),
    Parts(Vec<Pattern>),
}

/// Loops are named by how many loops enclose them.
pub type Depth = usize;

pub enum Expr {
    Number(usize),
    Variable(usize),
    /// An array or a tuple.
    List(Vec<Expr>),
    Index(Box<[Expr; 2]>),
    Range(Box<Expr>, Option<Box<Expr>>),
    Binary(Operator, Box<[Expr; 2]>),
    Call(Function, Vec<Expr>),
    Let(Pattern, Box<Expr>),
    Assign(Box<[Expr; 2]>),
    /// A list with the second's value for each item of the first.
    Collect(Pattern, Box<[Expr; 2]>),
    /// The items of the first for which the second holds.
    Filter(Box<[Expr; 2]>),
    Block(Block),
    If(Box<[Expr; 3]>),
    /// `if let Some(pattern)`. An `Option` is a list of at most one item.
    IfSome(Pattern, Box<[Expr; 3]>),
    For(Depth, Pattern, Box<Expr>, Block),
    While(Depth, Box<Expr>, Block),
    Break(Depth),
    Continue(Depth),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Xor,
    Min,
    SaturatingSub,
    Less,
    AtMost,
    Equal,
    Unequal,
    And,
    Or,
}

/// A function or method. A method's receiver is its first argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Stream,
    Event,
    Alloc,
    Zeros,
    Pinned,
    Copy,
    Fill,
    /// The arguments are the stream, the kernel's own, and the grid.
    Launch(&'static [Use]),
    /// `run` of a pipeline that launches such a kernel. The arguments are the stream and the
    /// kernel's own.
    Run(&'static [Use]),
    /// A plain call of such a pipeline.
    Plain(&'static [Use]),
    /// `run` of `derived`. The arguments are the stream, the buffer and the number.
    RunDerived,
    Pending,
    IsReady,
    Test,
    Record,
    Wait,
    Sync,
    Drop,
    Swap,
    Push,
    Take,
    Cycle,
    SplitFirst,
    Len,
    Start,
    End,
    Chunks,
    Split,
    Rev,
    Enumerate,
    Zip,
    Skip,
    StepBy,
    Flip,
    IsDone,
    Fold,
    Digest,
    Succeed,
    Fail,
}

impl Block {
    /// The operands of its swaps, if it has no step and nothing else of a stream's or an event's.
    pub fn swaps_of_host_code(&self) -> Option<Vec<&Expr>> {
        let mut operands = Vec::new();
        let mut pending = Vec::from_iter(self.statements.iter().map(|it| &it.expr));
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::Call(Function::Swap, sides) => operands.extend(sides),
                Expr::Call(function, _) if function.is_command() => return None,
                _ => pending.extend(expr.parts()),
            }
        }
        Some(operands)
    }
}

impl Expr {
    /// The expressions that are directly in this one.
    fn parts(&self) -> Vec<&Self> {
        fn statements(block: &Block) -> impl Iterator<Item = &Expr> {
            block.statements.iter().map(|it| &it.expr)
        }
        match self {
            Self::Number(_) | Self::Variable(_) | Self::Break(_) | Self::Continue(_) => Vec::new(),
            Self::List(parts) | Self::Call(_, parts) => parts.iter().collect(),
            Self::Index(parts)
            | Self::Binary(_, parts)
            | Self::Assign(parts)
            | Self::Collect(_, parts)
            | Self::Filter(parts) => parts.iter().collect(),
            Self::If(parts) | Self::IfSome(_, parts) => parts.iter().collect(),
            Self::Range(start, end) => [&**start].into_iter().chain(end.as_deref()).collect(),
            Self::Let(_, value) => vec![value],
            Self::Block(block) => statements(block).collect(),
            Self::For(_, _, head, body) | Self::While(_, head, body) => {
                statements(body).chain([&**head]).collect()
            }
        }
    }
}

impl Function {
    /// Whether it is a method of a `Gpu`, a stream or an event.
    fn is_command(self) -> bool {
        use Function::*;
        matches!(self, Stream | Event | Alloc | Zeros | Pinned | Record | Wait | Sync | IsReady)
            || matches!(self, Copy | Fill | Launch(_) | Run(_) | RunDerived | Pending | Test)
    }
}
