//! A pipeline reduced to what ordering depends on.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);
    )*};
}

ids! {
    /// Names one [`Stmt`].
    SiteId,
    /// Names one [`Access`].
    AccessId,
    /// A binding that holds buffers. Distinct roots never share memory that either can write.
    RootId,
    /// A field's name or position.
    FieldId,
    /// An integer variable.
    VarId,
    /// A condition whose value is unknown, but fixed from one [`Op::Decide`] to the next.
    FlagId,
    /// One `gpu.stream()` in the source. Numbered from zero.
    StreamId,
    /// One event variable, or one element of a ring of them. Numbered from zero.
    EventId,
    /// A loop or labelled block.
    LabelId,
}

/// A whole pipeline function. Every path through `body` ends in [`Op::Return`] or [`Op::Fail`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The statements.
    pub body: Vec<Stmt>,
    /// How many [`StreamId`]s there are.
    pub streams: u32,
    /// How many [`EventId`]s there are.
    pub events: u32,
    /// The lists of streams whose length is known only at run time.
    pub pools: Vec<Pool>,
    /// For each [`VarId`], whether it is known never to be negative.
    pub natural: Vec<bool>,
    /// A step is remembered as a use of all elements of each list that it indexes. That is quick,
    /// and loses little where there is one stream.
    pub is_coarse: bool,
}

/// Any number of streams, for which four [`StreamId`]s stand. [`Op::Open`] and [`Op::Close`] name
/// all four, and `one` first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool {
    /// The stream that a [`Slot::member`] names.
    pub one: StreamId,
    /// It only waits, and then every stream of the pool does.
    pub every: StreamId,
    /// It is only waited for, and then all streams of the pool are.
    pub all: StreamId,
    /// The checker's own, for the members that are known to be after an access.
    pub some: StreamId,
    /// The checker's own, for the member that was last used.
    pub current: VarId,
    /// How many there are. A greater member fails at run time.
    pub len: VarId,
}

/// Makes a statement with a site that no other has.
pub type Fresh<'a> = &'a mut dyn FnMut(Op) -> Stmt;

impl Program {
    /// The pool that a stream stands for, if any.
    pub fn pool(&self, stream: StreamId) -> Option<Pool> {
        self.pools
            .iter()
            .copied()
            .find(|pool| [pool.one, pool.every, pool.all, pool.some].contains(&stream))
    }

    /// A copy in which `edit` has added whatever it likes to each block in place of each statement.
    pub fn rewritten(&self, edit: &mut impl FnMut(Stmt, Fresh, &mut Vec<Stmt>)) -> Self {
        fn rewrite(
            block: &mut Vec<Stmt>,
            fresh: Fresh,
            edit: &mut impl FnMut(Stmt, Fresh, &mut Vec<Stmt>),
        ) {
            for mut stmt in std::mem::take(block) {
                stmt.op.blocks_mut().into_iter().for_each(|inner| rewrite(inner, fresh, edit));
                edit(stmt, fresh, block);
            }
        }
        let mut last = 0;
        each_stmt(&self.body, &mut |stmt| last = last.max(stmt.site.0));
        let mut fresh = |op| {
            last += 1;
            Stmt { site: SiteId(last), op }
        };
        let mut program = self.clone();
        rewrite(&mut program.body, &mut fresh, edit);
        program
    }
}

/// One statement.
#[derive(Clone, Debug, PartialEq)]
pub struct Stmt {
    /// Unique in the program.
    pub site: SiteId,
    /// What it does.
    pub op: Op,
}

/// What a statement does. To state what the run time checks, write an `If` that ends in `Fail`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Op {
    /// Queues work. Its accesses are simultaneous, so they may not conflict with each other.
    Step { stream: Slot<StreamId>, accesses: Vec<Access> },
    /// Calls another pipeline. Each access is a step's if its memory is on the device, and
    /// otherwise is over when the call returns. An update may change the length of what it names.
    Run { stream: Slot<StreamId>, accesses: Vec<Access> },
    /// Host code, finished before the next statement starts. It cannot race on device memory, which
    /// orders itself at run time.
    Host(Vec<Access>),
    /// `event = stream.record()`.
    Record { event: Slot<EventId>, stream: Slot<StreamId> },
    /// Assigns each event at once from another, or from `gpu.event()`, which orders nothing.
    Assign(Vec<(Slot<EventId>, Option<Slot<EventId>>)>),
    /// `list[i] = from`, or `list[i][j] = from` in a grid. Each index is then below the length of
    /// its level. To [`Op::Assign`] to `list` sets all of it.
    Store { list: EventId, indices: Vec<Expr>, lens: Vec<Expr>, from: EventId },
    /// `to = list[i]`, or `to = list[i][j]`.
    Load { to: EventId, list: EventId, indices: Vec<Expr> },
    /// `stream.wait(event)`.
    Wait { stream: Slot<StreamId>, event: Slot<EventId> },
    /// The host waits.
    Sync(Target),
    /// A stream starts afresh: it is ordered after nothing that the host has not waited for.
    Open(StreamId),
    /// A stream is dropped, which does not wait.
    Close(StreamId),
    /// `place` now names new memory of length `len`. Whatever it named before has been released.
    /// A place that is never declared is written, and of unknown length.
    Declare { place: Place, len: Option<Expr>, written: bool },
    /// A buffer's owner is dropped. It need not be written, and may be busy if it is on the device.
    /// Afterwards its accesses conflict with nothing.
    Release(Access),
    /// Two places, which have no range, exchange their memory with all that is known about it.
    Swap(Place, Place),
    /// Binds a variable, again on each trip of a loop. `None` is a new unknown value.
    /// A variable that is never bound is unknown and constant. If the variable is natural, the
    /// proof takes the value not to be negative from here on.
    Let(VarId, Option<Expr>),
    /// Gives a flag a new unknown value. A flag that is never decided is unknown and constant.
    Decide(FlagId),
    /// Takes one of two paths.
    If { cond: Cond, then: Vec<Stmt>, otherwise: Vec<Stmt> },
    /// Runs `body` with `counter` = 0, 1, 2, … for as long as `guard` holds before a trip.
    Loop { label: LabelId, counter: VarId, guard: Cond, body: Vec<Stmt> },
    /// A block that [`Op::Break`] can leave.
    Block { label: LabelId, body: Vec<Stmt> },
    /// Leaves a loop or block.
    Break(LabelId),
    /// Starts a loop's next trip.
    Continue(LabelId),
    /// The user vouches that two places, with the present values of their indices, are disjoint.
    AssumeDisjoint(Place, Place),
    /// `stream.pending(buffer)`: the buffer leaves with the work on it, which must come before this
    /// point of the stream.
    HandOver { stream: Slot<StreamId>, access: Access },
    /// Returns `Ok`. Whatever is busy must be on the device. Every place in `written` must be written.
    Return { written: Vec<Access> },
    /// Leaves by an error or a panic, which drains every stream.
    Fail,
}

impl Op {
    /// The stream that it uses, if it uses one.
    pub fn stream(&self) -> Option<&Slot<StreamId>> {
        match self {
            Self::Step { stream, .. }
            | Self::Run { stream, .. }
            | Self::Record { stream, .. }
            | Self::Wait { stream, .. }
            | Self::Sync(Target::Stream(stream))
            | Self::HandOver { stream, .. } => Some(stream),
            _ => None,
        }
    }

    /// The statements directly inside this one.
    pub fn blocks(&self) -> [&[Stmt]; 2] {
        match self {
            Self::If { then, otherwise, .. } => [then, otherwise],
            Self::Loop { body, .. } | Self::Block { body, .. } => [body, &[]],
            _ => [&[], &[]],
        }
    }

    /// The statements directly inside this one, to change.
    pub fn blocks_mut(&mut self) -> Vec<&mut Vec<Stmt>> {
        match self {
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            Self::Loop { body, .. } | Self::Block { body, .. } => vec![body],
            _ => Vec::new(),
        }
    }
}

/// Calls `visit` on every statement, in source order and outermost first.
pub fn each_stmt<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.op.blocks().into_iter().for_each(|inner| each_stmt(inner, visit));
    }
}

/// What the host waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// `stream.sync()`.
    Stream(Slot<StreamId>),
    /// `event.sync()`.
    Event(Slot<EventId>),
    /// `gpu.sync()`.
    All,
}

/// A stream or event: `ring[index]`. A lone one is a ring of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot<T> {
    /// The ring's elements.
    pub ring: Vec<T>,
    /// An index outside the ring fails at run time.
    pub index: Expr,
    /// If the element is a [`Pool::one`], which stream of that pool it is.
    pub member: Option<Expr>,
}

impl<T> Slot<T> {
    /// `ring[index]`, where no element is in a pool.
    pub fn of(ring: Vec<T>, index: Expr) -> Self {
        Self { ring, index, member: None }
    }

    /// A stream or event that is in no ring.
    pub fn one(id: T) -> Self {
        Self::of(vec![id], Expr::Const(0))
    }
}

/// One use of memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    /// Unique in the program.
    pub id: AccessId,
    /// The memory.
    pub place: Place,
    /// How it is used.
    pub mode: Mode,
    /// Where the memory is, if the source shows it.
    pub memory: Option<Memory>,
    /// The step really names this other root, which may be a reference to device memory somewhere
    /// in `place`. Accesses through one such root are compared under that root's own name instead.
    pub through: Option<RootId>,
}

/// How memory is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Reads.
    Read,
    /// Certainly writes all of it, and reads none: a copy's destination, a fill.
    Write,
    /// Reads and writes. In a step, it only writes if the parameter is `#[out]`.
    /// In host code, it may also change the length of whatever it names whole.
    Update,
    /// Reads and writes, but only atomically. Two such accesses of different steps do not conflict.
    Atomic,
}

/// Which side memory is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// Pinned or pageable.
    Host,
    /// A `Device<T>`.
    Device,
}

/// A root, or part of one. A place overlaps every place that it is a prefix of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The binding.
    pub root: RootId,
    /// The way from the binding to the memory.
    pub path: Vec<Part>,
}

/// One step from a place to part of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// Different fields are disjoint.
    Field(FieldId),
    /// An element of a ring, list or buffer: the range `i..i + 1`.
    Index(Expr),
    /// `start..end`, or `start..` to the end. It is always a path's last part.
    /// The run time checks `start <= end <= len`, which the proof assumes after a step.
    Range(Expr, Option<Expr>),
}

/// Exact integer arithmetic: overflow fails at run time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// A literal.
    Const(i64),
    /// A variable's present value.
    Var(VarId),
    /// The present length of a buffer or list.
    Len(Box<Place>),
    /// Two operands combined.
    Binary(Operator, Box<Expr>, Box<Expr>),
}

/// An operator, with Rust's meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "named as in Rust")]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
}

/// What a branch or loop tests.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    /// Always or never.
    Const(bool),
    /// Either way, afresh each time.
    Unknown,
    /// A flag's present value.
    Flag(FlagId),
    /// `a < b`.
    Less(Expr, Expr),
    /// `a == b`.
    Equal(Expr, Expr),
    /// `!a`.
    Not(Box<Cond>),
    /// `a && b`.
    And(Box<Cond>, Box<Cond>),
    /// `a || b`.
    Or(Box<Cond>, Box<Cond>),
}
