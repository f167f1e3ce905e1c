//! Kernels in which thread `i` works on element `i` alone, and cannot fault.
//!
//! Such a kernel still has bounds checks. But if its buffers all have one length `n`, a thread below
//! `n` passes them all. The host tests that once for the launch, and runs a body without them.

use std::collections::HashMap;

use crate::{
    Access, Conversion, Kernel, Label, Math, Memory, Op, Position, Scalar, Statement, Type, Value,
};

/// A larger body takes long enough that its loads and its launch do not matter.
const MOST_INSTRUCTIONS: usize = 400;

/// What a pointwise kernel does for one element, in a launch that meets each parameter's [`Role`].
#[derive(Debug)]
pub struct Pointwise {
    /// The kernel as a thread below `n` runs it. Its loops are counted, and nothing in it can fault.
    pub(super) inside: Kernel,
    /// For each parameter.
    pub roles: Vec<Role>,
    /// Whether a thread from `n` on does nothing. If not, there must be none.
    pub allows_spare_threads: bool,
    /// Whether it has a loop, and so may take any time.
    pub has_loop: bool,
}

/// What a pointwise kernel does with a parameter, and so requires of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A buffer of `n` elements, of which each thread has its own.
    Own {
        /// Whether the old value of an element may be read, or may stay in place of a write.
        keeps: bool,
        /// Whether an element may be written.
        writes: bool,
    },
    /// A read-only buffer of at least this length, of which all threads read the same elements.
    Common(u64),
    /// An unsigned integer that equals `n`.
    Count,
    /// Any other value.
    Value,
}

impl Role {
    /// Whether the parameter is a buffer.
    pub fn is_buffer(&self) -> bool {
        matches!(self, Self::Own { .. } | Self::Common(_))
    }
}

impl Pointwise {
    /// Nothing if the kernel is not pointwise.
    pub fn new(kernel: &Kernel) -> Option<Self> {
        if kernel.instructions.len() > 4 * MOST_INSTRUCTIONS {
            return None;
        }
        let mut roles = roles(kernel);
        let inside = kernel.specialised(&|kernel, value| answer(kernel, value, &roles, true));
        let outside = kernel.specialised(&|kernel, value| answer(kernel, value, &roles, false));
        let mut flow = Flow {
            kernel: &inside,
            roles: &mut roles,
            at_breaks: HashMap::new(),
            size: 0,
            has_loop: false,
        };
        let overwritten = flow.body(&inside.body, 0)?;
        let has_loop = flow.has_loop;
        for (n, role) in roles.iter_mut().enumerate() {
            if let Role::Own { keeps, writes: true } = role {
                *keeps |= overwritten & bit(n) == 0;
            }
        }
        let writes = roles.iter().any(|role| matches!(role, Role::Own { writes: true, .. }));
        let allows_spare_threads = does_nothing(&outside, &outside.body);
        writes.then_some(Self { inside, roles, allows_spare_threads, has_loop })
    }

    /// The type of a parameter, or of its elements.
    pub fn item(&self, parameter: usize) -> &Type {
        match &self.inside.parameters[parameter].ty {
            Type::Slice(item) => item,
            value => value,
        }
    }
}

fn is_index(kernel: &Kernel, value: Value) -> bool {
    kernel[value].op == Op::Position(Position::ThreadIndex, None)
}

fn parameter(kernel: &Kernel, value: Value) -> Option<usize> {
    if let Op::Parameter(n) = kernel[value].op { Some(n) } else { None }
}

/// The parameter that a `usize` is, perhaps after a cast that loses nothing.
fn count_parameter(kernel: &Kernel, mut value: Value) -> Option<usize> {
    if kernel[value].op == Op::Convert(Conversion::Cast) {
        value = kernel[value].operands[0];
    }
    let is_count = matches!(kernel[value].ty.scalar()?, Scalar::U32 | Scalar::U64 | Scalar::Usize);
    parameter(kernel, value).filter(|_| is_count)
}

/// A first guess at the roles, which [`Flow`] checks and completes.
fn roles(kernel: &Kernel) -> Vec<Role> {
    let untouched = Role::Own { keeps: false, writes: false };
    let guess = |access: Option<Access>| access.map_or(Role::Value, |_| untouched);
    let mut roles: Vec<Role> = kernel.parameters.iter().map(|it| guess(it.access)).collect();
    for instruction in &kernel.instructions {
        let &[a, b] = &*instruction.operands else { continue };
        match instruction.op {
            Op::Element
                if let (Some(n), Some(index)) = (parameter(kernel, a), kernel.integer(b)) =>
            {
                let known = if let Role::Common(len) = roles[n] { len } else { 0 };
                roles[n] = Role::Common(known.max((index as u64).saturating_add(1)));
            }
            Op::Math(Math::Lt | Math::Ge) if is_index(kernel, a) => {
                if let Some(n) = count_parameter(kernel, b) {
                    roles[n] = Role::Count;
                }
            }
            _ => {}
        }
    }
    roles
}

/// The result of a comparison, if the roles decide it for a thread that `is_inside`, or is not.
fn answer(kernel: &Kernel, value: Value, roles: &[Role], is_inside: bool) -> Option<bool> {
    let (Op::Math(math), &[a, b]) = (&kernel[value].op, &*kernel[value].operands) else {
        return None;
    };
    let buffer = |len: Value| match kernel[len].op {
        Op::Len => Some(roles[parameter(kernel, kernel[len].operands[0])?]),
        _ => None,
    };
    let is_n = |value| {
        let is_count = |n: usize| roles[n] == Role::Count;
        matches!(buffer(value), Some(Role::Own { .. }))
            || (kernel[value].ty == Type::USIZE
                && count_parameter(kernel, value).is_some_and(is_count))
    };
    match math {
        Math::Eq | Math::Le | Math::Ge if is_n(a) && is_n(b) => Some(true),
        Math::Ne | Math::Lt | Math::Gt if is_n(a) && is_n(b) => Some(false),
        Math::Lt | Math::Ge if is_index(kernel, a) && is_n(b) => {
            Some(is_inside == (*math == Math::Lt))
        }
        Math::Gt | Math::Le if is_n(a) && is_index(kernel, b) => {
            Some(is_inside == (*math == Math::Gt))
        }
        Math::Lt if let Some(Role::Common(len)) = buffer(b) => {
            (kernel.integer(a)? < len.into()).then_some(true)
        }
        _ => None,
    }
}

/// Whether a body surely ends, with no fault and no effect beyond the thread's own variables.
fn does_nothing(kernel: &Kernel, body: &[Statement]) -> bool {
    body.iter().all(|statement| match statement {
        Statement::Run(value) => match kernel[*value].op {
            Op::Store => kernel.memory(kernel[*value].operands[0]) == Memory::Local,
            ref op => !op.has_effect() && !kernel.can_fault(*value),
        },
        Statement::Loop(..) => false,
        _ => statement.bodies().all(|inner| does_nothing(kernel, inner)),
    })
}

/// A set of parameters.
type Set = u64;

fn bit(parameter: usize) -> Set {
    1_u64.checked_shl(parameter as u32).unwrap_or(0)
}

/// Checks that a body is pointwise, and notes what it does with each buffer.
struct Flow<'f> {
    kernel: &'f Kernel,
    roles: &'f mut [Role],
    /// The buffers whose element has been overwritten at every break to a label.
    at_breaks: HashMap<Label, Set>,
    size: usize,
    has_loop: bool,
}

impl Flow<'_> {
    /// Takes and gives the buffers whose element has been overwritten on every path.
    fn body(&mut self, body: &[Statement], mut overwritten: Set) -> Option<Set> {
        for statement in body {
            overwritten = match statement {
                Statement::Run(value) => self.instruction(*value, overwritten)?,
                Statement::If { then, otherwise, .. } => {
                    self.body(then, overwritten)? & self.body(otherwise, overwritten)?
                }
                Statement::Block(label, inner) => {
                    self.body(inner, overwritten)? & self.at_breaks.get(label).unwrap_or(&Set::MAX)
                }
                Statement::Break(label) => {
                    *self.at_breaks.entry(*label).or_insert(Set::MAX) &= overwritten;
                    Set::MAX
                }
                // It may make no trips.
                Statement::For(each) => {
                    self.has_loop = true;
                    self.body(&each.body, overwritten).map(|_| overwritten)?
                }
                Statement::Loop(..) => return None,
            };
        }
        Some(overwritten)
    }

    fn instruction(&mut self, value: Value, overwritten: Set) -> Option<Set> {
        let kernel = self.kernel;
        let (op, operands) = (&kernel[value].op, &kernel[value].operands);
        self.size += 1;
        let is_buffer =
            |&it: &Value| parameter(kernel, it).is_some() && kernel[it].ty.is_reference();
        let is_allowed = match op {
            Op::Len => true,
            Op::Element if let Some(n) = parameter(kernel, operands[0]) => match self.roles[n] {
                Role::Common(len) => kernel.integer(operands[1]).is_some_and(|it| it < len.into()),
                _ => is_index(kernel, operands[1]),
            },
            _ if operands.iter().any(is_buffer) => false,
            Op::Load | Op::Store => return self.access(operands[0], *op == Op::Store, overwritten),
            Op::Position(..) => is_index(kernel, value),
            Op::Shared(_) | Op::DynamicShared => false,
            _ => !op.has_effect() && !kernel.can_fault(value),
        };
        (is_allowed && self.size <= MOST_INSTRUCTIONS).then_some(overwritten)
    }

    fn access(&mut self, reference: Value, is_store: bool, overwritten: Set) -> Option<Set> {
        let n = match self.kernel.memory(reference) {
            Memory::Local | Memory::Table => return Some(overwritten),
            Memory::Buffer(n) => n,
            Memory::Shared | Memory::Any => return None,
        };
        let Role::Own { keeps, writes } = &mut self.roles[n] else {
            return (!is_store).then_some(overwritten);
        };
        let instruction = &self.kernel[reference];
        let is_whole = instruction.op == Op::Element
            && parameter(self.kernel, instruction.operands[0]).is_some();
        *writes |= is_store;
        if is_store && is_whole {
            return Some(overwritten | bit(n));
        }
        *keeps |= overwritten & bit(n) == 0;
        Some(overwritten)
    }
}
