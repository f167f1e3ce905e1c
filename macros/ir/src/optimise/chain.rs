//! One kernel that does the work of several pointwise launches, with each element in a register.

use std::any::TypeId;
use std::collections::HashMap;

use super::{Pointwise, Role};
use crate::{
    Access, Body, Constant, For, Instruction, Kernel, Label, Math, Memory, Op, Parameter, Position,
    Statement, Struct, Type, Unroll, Value,
};

/// Pointwise launches over the same `n` elements, in the order in which they run.
///
/// Its kernels take these parameters: a slice for each buffer that [is in memory](ChainBuffer::is_in_memory),
/// then `n`, then each stage's values.
#[derive(Debug)]
pub struct Chain<'p> {
    /// The launches.
    pub stages: Vec<Stage<'p>>,
    /// The buffers, no two of which overlap if either is written.
    pub buffers: Vec<ChainBuffer>,
    /// Copies before the stages, each from one buffer to another that a stage uses.
    pub uploads: &'p [[usize; 2]],
    /// Copies after the stages, each from a buffer that a stage uses to another.
    pub downloads: &'p [[usize; 2]],
}

/// One launch of a chain.
#[derive(Debug)]
pub struct Stage<'p> {
    /// Its kernel.
    pub pointwise: &'p Pointwise,
    /// For each of its buffers, an index into [`Chain::buffers`].
    pub buffers: Vec<usize>,
}

/// What a chain as a whole does with a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChainBuffer {
    /// It has the role [`Role::Common`].
    pub is_common: bool,
    /// Each thread reads its element first.
    pub loads: bool,
    /// Each thread writes its element last.
    pub stores: bool,
}

impl ChainBuffer {
    /// Whether the kernel touches it. If not, its elements live in registers alone.
    pub fn is_in_memory(self) -> bool {
        self.is_common || self.loads || self.stores
    }
}

impl Chain<'_> {
    /// A kernel in which a thread does `width` elements, and runs all stages a number of times.
    ///
    /// After the chain's parameters it takes that number. With a width above 1, it then takes each
    /// buffer that it loads or stores again, as a slice of packs that are aligned to their size.
    /// It needs a thread for each pack, and at least `width`.
    pub fn kernel(&self, width: u64) -> Kernel {
        let mut builder = Builder::new(self, Kernel::default());
        let trips = builder.add_parameter("trips", Type::USIZE, None);
        let thread = builder.emit(Op::Position(Position::ThreadIndex, None), &[], Type::USIZE);
        let (n, size) = (builder.parameter(builder.count), builder.size(width));
        let slices = builder.slices.clone();
        if width == 1 {
            builder.below(thread, n, |builder| builder.work(&slices, thread, trips, 1));
            return builder.finish();
        }
        let packs = self.buffers.iter().enumerate().map(|(b, buffer)| {
            let ty = Type::Slice(pack(self.item(b), width).into());
            (buffer.loads || buffer.stores)
                .then(|| builder.add_parameter("packs", ty, Some(access(*buffer))))
        });
        let packs: Vec<Option<usize>> = packs.collect();
        let (whole, rest) = (builder.math(Math::Div, n, size), builder.math(Math::Rem, n, size));
        builder.below(thread, whole, |builder| builder.work(&packs, thread, trips, width));
        builder.below(thread, rest, |builder| {
            let packed = builder.math(Math::Sub, n, rest);
            let index = builder.math(Math::Add, packed, thread);
            builder.work(&slices, index, trips, 1);
        });
        builder.finish()
    }

    /// `consumer`, which computes each element of its parameter `fed` where it would load it, as the
    /// chain would have left it in `buffer`. The chain's parameters follow its own.
    ///
    /// The chain stores nothing, and [`Kernel::only_load`] holds for the parameter.
    pub fn feeding(&self, buffer: usize, consumer: &Kernel, fed: usize) -> Kernel {
        let load = consumer.only_load(fed).expect("the caller has checked");
        let mut builder = Builder::new(self, Kernel { body: Body::new(), ..consumer.clone() });
        let index = consumer[consumer[load].operands[0]].operands[1];
        // With this, the chain may run even where the consumer finds the index out of bounds.
        let (n, one) = (builder.parameter(builder.count), builder.size(1));
        let last = builder.math(Math::Sub, n, one);
        let within = builder.math(Math::Min, index, last);
        let elements = builder.load(&builder.slices.clone(), within, 1);
        builder.stages(&elements, within);
        builder.kernel[load].operands[0] = elements[buffer];
        let mut body = consumer.body.clone();
        insert_before(&mut body, [index, load], &mut builder.body);
        builder.body = body;
        builder.finish()
    }

    /// The type of a buffer's elements.
    fn item(&self, buffer: usize) -> &Type {
        let uploaded = self.uploads.iter().find(|[from, _]| *from == buffer).map(|[_, to]| *to);
        let downloaded = self.downloads.iter().find(|[_, to]| *to == buffer).map(|[from, _]| *from);
        let buffer = uploaded.or(downloaded).unwrap_or(buffer);
        let found = self.stages.iter().find_map(|Stage { pointwise, buffers }| {
            let roles = pointwise.roles.iter().enumerate();
            let parameters = roles.filter(|(_, role)| role.is_buffer());
            let ((parameter, _), _) = parameters.zip(buffers).find(|(_, used)| **used == buffer)?;
            Some(pointwise.item(parameter))
        });
        found.expect("some stage uses each buffer")
    }
}

impl Kernel {
    /// The one instruction that touches a buffer, if there is just one and it loads a whole element.
    pub fn only_load(&self, parameter: usize) -> Option<Value> {
        let mut values = Vec::new();
        run_in(&self.body, &mut values);
        let points_in = |value: Value| self.memory(value) == Memory::Buffer(parameter);
        let mut users = values.into_iter().filter(|&value| {
            let is_harmless = matches!(self[value].op, Op::Len | Op::Element);
            !is_harmless && self[value].operands.iter().any(|&operand| points_in(operand))
        });
        let load = users.next().filter(|&value| self[value].op == Op::Load)?;
        users.next().is_none().then_some(load)
    }
}

fn run_in(body: &[Statement], values: &mut Vec<Value>) {
    for statement in body {
        if let Statement::Run(value) = statement {
            values.push(*value);
        }
        statement.bodies().for_each(|inner| run_in(inner, values));
    }
}

/// Moves `new` to before the statement that runs `load`. If that is in a branch which finds `index`
/// ready, it goes before the branch, where its loads can start together with those of its neighbours.
fn insert_before(body: &mut Body, [index, load]: [Value; 2], new: &mut Body) {
    let runs = |body: &Body, value| body.contains(&Statement::Run(value));
    let is_next = |statement: &Statement| match statement {
        Statement::If { .. } => statement.bodies().any(|it| runs(it, load) && !runs(it, index)),
        _ => *statement == Statement::Run(load),
    };
    if let Some(at) = body.iter().position(is_next) {
        body.splice(at..at, std::mem::take(new));
        return;
    }
    for inner in body.iter_mut().flat_map(Statement::bodies_mut) {
        insert_before(inner, [index, load], new);
    }
}

fn last_label(body: &[Statement]) -> u32 {
    let own = |statement: &Statement| {
        if let Statement::Block(label, _) = statement { label.0 } else { 0 }
    };
    let each = body.iter().flat_map(|it| it.bodies().map(|inner| last_label(inner).max(own(it))));
    each.max().unwrap_or(0)
}

fn access(buffer: ChainBuffer) -> Access {
    if buffer.stores { Access::ReadWrite } else { Access::Read }
}

/// Elements that move in one access.
fn pack(item: &Type, width: u64) -> Type {
    let items = Type::Array(item.clone().into(), Some(width));
    let (size, _) = items.layout().expect("a buffer holds plain data");
    let fields = vec![("items", items)];
    Type::Struct(
        Struct { id: TypeId::of::<Chain<'_>>(), name: "pack", fields, align: size as u32 }.into(),
    )
}

struct Builder<'c> {
    chain: &'c Chain<'c>,
    kernel: Kernel,
    body: Body,
    /// For each buffer that is in memory, the parameter that is its slice.
    slices: Vec<Option<usize>>,
    /// The parameter `n`. Those of the stages' values follow it.
    count: usize,
    labels: u32,
}

impl<'c> Builder<'c> {
    /// Labels from here on are free, in a kernel with as many instructions as one may have.
    const FIRST_LABEL: u32 = 1 << 28;

    fn new(chain: &'c Chain<'c>, kernel: Kernel) -> Self {
        let (body, slices) = Default::default();
        let mut builder = Self { chain, kernel, body, slices, count: 0, labels: Self::FIRST_LABEL };
        for (b, &buffer) in chain.buffers.iter().enumerate() {
            let ty = Type::Slice(chain.item(b).clone().into());
            let slice = buffer
                .is_in_memory()
                .then(|| builder.add_parameter("buffer", ty, Some(access(buffer))));
            builder.slices.push(slice);
        }
        builder.count = builder.add_parameter("n", Type::USIZE, None);
        let parameters = chain.stages.iter().flat_map(|stage| &stage.pointwise.inside.parameters);
        builder.kernel.parameters.extend(parameters.filter(|it| it.access.is_none()).cloned());
        builder
    }

    fn finish(self) -> Kernel {
        let mut kernel = Kernel { body: self.body, ..self.kernel };
        kernel.remove_unused();
        kernel
    }

    fn add_parameter(&mut self, name: &str, ty: Type, access: Option<Access>) -> usize {
        self.kernel.parameters.push(Parameter { name: name.into(), ty, access });
        self.kernel.parameters.len() - 1
    }

    fn emit(&mut self, op: Op, operands: &[Value], ty: Type) -> Value {
        let value =
            self.kernel.define(Instruction { op, operands: operands.into(), ty, site: None });
        self.body.push(Statement::Run(value));
        value
    }

    fn parameter(&mut self, n: usize) -> Value {
        self.emit(Op::Parameter(n), &[], self.kernel.parameters[n].ty.clone())
    }

    fn size(&mut self, number: u64) -> Value {
        self.emit(Op::Constant(Constant::Integer(number.into())), &[], Type::USIZE)
    }

    fn math(&mut self, math: Math, a: Value, b: Value) -> Value {
        self.emit(Op::Math(math), &[a, b], math.signature().result.of(&Type::USIZE))
    }

    /// An instruction that gives a reference to a `target`.
    fn point(&mut self, op: Op, operands: &[Value], target: &Type) -> Value {
        self.emit(op, operands, Type::Ref(target.clone().into()))
    }

    fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Body {
        let outer = std::mem::take(&mut self.body);
        build(self);
        std::mem::replace(&mut self.body, outer)
    }

    /// `if a < b { then }`.
    fn below(&mut self, a: Value, b: Value, then: impl FnOnce(&mut Self)) {
        let (condition, then) = (self.math(Math::Lt, a, b), self.nested(then));
        self.body.push(Statement::If { condition, then, otherwise: Body::new() });
    }

    /// `for counter in 0..end { trip }`.
    fn repeat(&mut self, end: Value, unroll: Unroll, trip: impl FnOnce(&mut Self, Value)) {
        let counter =
            Instruction { op: Op::Counter, operands: vec![], ty: Type::USIZE, site: None };
        let (counter, start) = (self.kernel.define(counter), self.size(0));
        let body = self.nested(|builder| trip(builder, counter));
        self.body.push(Statement::For(For {
            counter,
            start,
            end,
            inclusive: false,
            step: None,
            body,
            unroll,
        }));
    }

    /// All that a thread does for the element or pack at `index` of these slices.
    fn work(&mut self, slices: &[Option<usize>], index: Value, trips: usize, width: u64) {
        let (held, trips) = (self.load(slices, index, width), self.parameter(trips));
        self.repeat(trips, Unroll::By(1), |builder, _| {
            if width == 1 {
                return builder.stages(&held, index);
            }
            let size = builder.size(width);
            let first = builder.math(Math::Mul, index, size);
            builder.repeat(size, Unroll::Fully, |builder, k| {
                let elements = held
                    .iter()
                    .enumerate()
                    .map(|(b, &pack)| builder.element_of_pack(b, pack, k, width));
                let elements: Vec<Value> = elements.collect();
                let index = builder.math(Math::Add, first, k);
                builder.stages(&elements, index);
            });
        });
        for (b, _) in self.chain.buffers.iter().enumerate().filter(|(_, buffer)| buffer.stores) {
            let ty = self.held_type(b, width);
            let (value, place) =
                (self.emit(Op::Load, &[held[b]], ty.clone()), self.place(slices[b], index, &ty));
            self.emit(Op::Store, &[place, value], Type::unit());
        }
    }

    fn held_type(&self, buffer: usize, width: u64) -> Type {
        let item = self.chain.item(buffer);
        if width == 1 { item.clone() } else { pack(item, width) }
    }

    fn place(&mut self, slice: Option<usize>, index: Value, item: &Type) -> Value {
        let slice = self.parameter(slice.expect("the buffer is in memory"));
        self.point(Op::Element, &[slice, index], item)
    }

    /// Gives each buffer a variable for its element or pack.
    fn load(&mut self, slices: &[Option<usize>], index: Value, width: u64) -> Vec<Value> {
        let variables = self.chain.buffers.iter().enumerate().map(|(b, buffer)| {
            let ty = self.held_type(b, width);
            let initial = if buffer.loads {
                let place = self.place(slices[b], index, &ty);
                self.emit(Op::Load, &[place], ty.clone())
            } else {
                self.emit(Op::Constant(Constant::Zero), &[], ty.clone())
            };
            self.point(Op::Variable("held".into()), &[initial], &ty)
        });
        variables.collect()
    }

    fn element_of_pack(&mut self, buffer: usize, pack: Value, k: Value, width: u64) -> Value {
        let item = self.chain.item(buffer);
        let array =
            self.point(Op::Field(0), &[pack], &Type::Array(item.clone().into(), Some(width)));
        let slice = self.emit(Op::AsSlice, &[array], Type::Slice(item.clone().into()));
        self.point(Op::Element, &[slice, k], item)
    }

    /// Runs each stage for the element with this index, which `elements` refer to.
    fn stages(&mut self, elements: &[Value], index: Value) {
        self.copy(elements, self.chain.uploads);
        let mut next_value = self.count + 1..;
        for Stage { pointwise, buffers } in &self.chain.stages {
            let mut buffers = buffers.iter().copied();
            let arguments = pointwise.roles.iter().map(|role| match role {
                Role::Own { .. } => buffers.next().map(|b| elements[b]),
                Role::Common(_) => {
                    buffers.next().and_then(|b| self.slices[b]).map(|n| self.parameter(n))
                }
                Role::Count | Role::Value => next_value.next().map(|n| self.parameter(n)),
            });
            let arguments =
                arguments.collect::<Option<_>>().expect("a stage has all of its buffers");
            let (n, first_label) = (self.parameter(self.count), self.labels);
            self.labels += last_label(&pointwise.inside.body);
            let mut inliner =
                Inliner { pointwise, arguments, index, n, first_label, values: HashMap::new() };
            let body = inliner.body(&pointwise.inside.body, &mut self.kernel);
            self.body.extend(body);
        }
        self.copy(elements, self.chain.downloads);
    }

    fn copy(&mut self, elements: &[Value], copies: &[[usize; 2]]) {
        for &[from, to] in copies {
            let value = self.emit(Op::Load, &[elements[from]], self.chain.item(from).clone());
            self.emit(Op::Store, &[elements[to], value], Type::unit());
        }
    }
}

/// Copies a stage's body into the chain's kernel.
struct Inliner<'p> {
    pointwise: &'p Pointwise,
    /// For each parameter. That of a buffer with the role `Own` refers to the element.
    arguments: Vec<Value>,
    index: Value,
    n: Value,
    first_label: u32,
    values: HashMap<Value, Value>,
}

impl Inliner<'_> {
    fn body(&mut self, old: &[Statement], kernel: &mut Kernel) -> Body {
        let label = |first: u32, old: &Label| Label(first + old.0);
        let copies = old.iter().filter_map(|statement| {
            Some(match statement {
                Statement::Run(value) => Statement::Run(self.instruction(*value, kernel)?),
                Statement::If { condition, then, otherwise } => Statement::If {
                    condition: self.values[condition],
                    then: self.body(then, kernel),
                    otherwise: self.body(otherwise, kernel),
                },
                Statement::Block(old, inner) => {
                    Statement::Block(label(self.first_label, old), self.body(inner, kernel))
                }
                Statement::Break(old) => Statement::Break(label(self.first_label, old)),
                Statement::For(each) => Statement::For(For {
                    counter: self.instruction(each.counter, kernel).expect("a counter is copied"),
                    start: self.values[&each.start],
                    end: self.values[&each.end],
                    step: each.step.map(|step| self.values[&step]),
                    body: self.body(&each.body, kernel),
                    ..*each
                }),
                Statement::Loop(..) => unreachable!("a pointwise body's loops are counted"),
            })
        });
        copies.collect()
    }

    /// The copy, unless the chain's kernel has the value already.
    fn instruction(&mut self, value: Value, kernel: &mut Kernel) -> Option<Value> {
        let Pointwise { inside, roles, .. } = self.pointwise;
        let old = &inside[value];
        let is_own = |slice: Value| matches!(inside[slice].op, Op::Parameter(n) if matches!(roles[n], Role::Own { .. }));
        let known = match old.op {
            Op::Parameter(n) => self.arguments[n],
            Op::Position(..) => self.index,
            Op::Len if is_own(old.operands[0]) => self.n,
            Op::Element if is_own(old.operands[0]) => self.values[&old.operands[0]],
            _ => {
                let operands = old.operands.iter().map(|operand| self.values[operand]).collect();
                let copy = kernel.define(Instruction { operands, site: None, ..old.clone() });
                self.values.insert(value, copy);
                return Some(copy);
            }
        };
        self.values.insert(value, known);
        None
    }
}
