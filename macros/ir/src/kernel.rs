//! A kernel and its control flow.

use std::ops::{Index, IndexMut};

use crate::{Constant, Op, Type};

/// What every thread of a launch runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// In the order of the signature.
    pub parameters: Vec<Parameter>,
    /// The size of a block, if the kernel fixes it and it is known.
    pub block: Option<[u32; 3]>,
    /// The variables of `block::shared`.
    pub shared: Vec<Shared>,
    /// The definition of each [`Value`]. Those that `body` does not run mean nothing.
    pub instructions: Vec<Instruction>,
    /// A thread ends when it reaches the end of this.
    pub body: Body,
}

/// A buffer or a value that a launch gives its kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Parameter {
    /// The user's name for it.
    pub name: String,
    /// For a buffer, a [`Type::Slice`].
    pub ty: Type,
    /// What the kernel may do with a buffer. A value has none.
    pub access: Option<Access>,
}

/// What a reference allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// `&`.
    Read,
    /// `#[out] &mut`.
    Write,
    /// `&mut`.
    ReadWrite,
}

/// A variable in shared memory. Every call of a helper that declares one gets the same one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shared {
    /// What it holds.
    pub ty: Type,
    /// Where it is declared.
    pub site: Site,
}

/// A place in the user's source, as an index into a table that whoever built the kernel keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(pub u32);

/// The result of an instruction. Statements after it in its body, and within them, may use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

/// Names a [`Statement::Block`]. No two in a kernel have the same label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label(pub u32);

/// An operation on earlier values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// What it does.
    pub op: Op,
    /// Each [`Op`] says what its operands are.
    pub operands: Vec<Value>,
    /// The type of the result.
    pub ty: Type,
    /// Present on whatever can fault, waits, or may touch memory that threads share.
    pub site: Option<Site>,
}

/// Statements that run in order.
pub type Body = Vec<Statement>;

/// One step of a thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    /// Runs the instruction that defines this value.
    Run(Value),
    /// Runs one of two bodies.
    If {
        /// A `bool`.
        condition: Value,
        /// For `true`.
        then: Body,
        /// For `false`.
        otherwise: Body,
    },
    /// A body that `Break` can leave. `break` leaves one around a loop, `continue` one inside it,
    /// and `return` one around a function's body.
    Block(Label, Body),
    /// Goes on after the enclosing block with this label. It is the last statement of its body.
    Break(Label),
    /// Repeats a body until a `Break` leaves it.
    Loop(Body, Unroll),
    /// Repeats a body for each number of a range, or until a `Break` leaves it.
    For(For),
}

/// `for counter in (start..end).step_by(step)`. The counter never wraps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct For {
    /// An [`Op::Counter`], which the body may use. It has the type of `start` and `end`.
    pub counter: Value,
    /// The counter on the first trip.
    pub start: Value,
    /// The bound on the counter.
    pub end: Value,
    /// Whether the counter may equal `end`.
    pub inclusive: bool,
    /// A `usize` that is not zero. Without one, the step is 1.
    pub step: Option<Value>,
    /// One trip.
    pub body: Body,
    /// What the user asked of the compiler.
    pub unroll: Unroll,
}

/// A loop's `#[unroll]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Unroll {
    /// The compiler chooses.
    #[default]
    Unspecified,
    /// `#[unroll]`.
    Fully,
    /// `#[unroll(n)]`.
    By(u8),
}

/// What a reference points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// A variable of the thread's own.
    Local,
    /// A constant.
    Table,
    /// The buffer that is the parameter with this number.
    Buffer(usize),
    /// Shared memory.
    Shared,
    /// The reference was chosen or stored on its way.
    Any,
}

impl Index<Value> for Kernel {
    type Output = Instruction;

    fn index(&self, value: Value) -> &Instruction {
        &self.instructions[value.0 as usize]
    }
}

impl IndexMut<Value> for Kernel {
    fn index_mut(&mut self, value: Value) -> &mut Instruction {
        &mut self.instructions[value.0 as usize]
    }
}

impl Kernel {
    /// Adds an instruction, which some statement must then run.
    pub fn define(&mut self, instruction: Instruction) -> Value {
        self.instructions.push(instruction);
        Value(self.instructions.len() as u32 - 1)
    }

    /// The integer or `bool` that a value is, if it is a constant.
    pub fn integer(&self, value: Value) -> Option<i128> {
        match self[value].op {
            Op::Constant(Constant::Integer(number)) => Some(number),
            _ => None,
        }
    }

    /// What a reference or a slice points into.
    pub fn memory(&self, mut reference: Value) -> Memory {
        while let Op::Field(_) | Op::AsSlice | Op::Element | Op::Subslice = self[reference].op {
            reference = self[reference].operands[0];
        }
        match self[reference].op {
            Op::Variable(_) => Memory::Local,
            Op::Table(_) => Memory::Table,
            Op::Parameter(n) => Memory::Buffer(n),
            Op::Shared(_) | Op::DynamicShared => Memory::Shared,
            _ => Memory::Any,
        }
    }

    /// Whether the value that some atomic finds in a buffer is used.
    pub fn uses_atomic_results(&self) -> bool {
        let is_result = |value: &Value| {
            matches!(self[*value].op, Op::Atomic(_))
                && matches!(self.memory(self[*value].operands[0]), Memory::Buffer(_) | Memory::Any)
        };
        let (mut bodies, mut is_used) = (vec![&self.body], false);
        while let Some(body) = bodies.pop() {
            for statement in body {
                is_used |= match statement {
                    Statement::Run(value) => self[*value].operands.iter().any(is_result),
                    Statement::For(For { start, end, step, .. }) => {
                        [start, end].into_iter().chain(step).any(is_result)
                    }
                    _ => false,
                };
                bodies.extend(statement.bodies());
            }
        }
        is_used
    }

    /// Whether some instruction within `body` passes a test.
    pub fn any(&self, body: &[Statement], test: &impl Fn(&Instruction) -> bool) -> bool {
        body.iter().any(|statement| match statement {
            Statement::Run(value) => test(&self[*value]),
            _ => statement.bodies().any(|inner| self.any(inner, test)),
        })
    }
}

impl Statement {
    /// The bodies directly within it.
    pub fn bodies(&self) -> impl DoubleEndedIterator<Item = &Body> {
        let bodies = match self {
            Self::Run(_) | Self::Break(_) => [None, None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Block(_, body) | Self::Loop(body, _) | Self::For(For { body, .. }) => {
                [Some(body), None]
            }
        };
        bodies.into_iter().flatten()
    }

    /// Like [`Self::bodies`], to change them.
    pub fn bodies_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Body> {
        let bodies = match self {
            Self::Run(_) | Self::Break(_) => [None, None],
            Self::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Self::Block(_, body) | Self::Loop(body, _) | Self::For(For { body, .. }) => {
                [Some(body), None]
            }
        };
        bodies.into_iter().flatten()
    }
}
