//! Runs one path of a program, with concrete numbers.

mod calls;
mod graph;
mod memory;

pub use self::memory::Fault;
use self::memory::{Memory, View};
use crate::syntax::{Block, Depth, Expr, Operator, Pattern, Program};
use crate::vocabulary::{Holds, Side, Use, contents};

/// Decides what a program's text leaves open.
pub trait Path {
    /// The value of a parameter, or the length of a list or an iterator.
    fn parameter(&mut self, holds: Holds) -> usize;

    /// The outcome of a coin flip, or of a test that is `actual` for this run's data. `None` ends
    /// the path.
    fn outcome(&mut self, actual: Option<bool>) -> Option<bool>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    /// A number, a `bool`, or `()`.
    Number(usize),
    Service,
    Stream(usize),
    Event(graph::Node),
    View(View),
    /// A host buffer that `pending` has taken.
    Pending(View),
    Range(usize, Option<usize>),
    /// The first cell and the length of an array, a tuple or an iterator.
    List(usize, usize),
    Moved,
}

const NOTHING: Value = Value::Number(0);

/// Why a statement does not run to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Break(Depth),
    Continue(Depth),
    Returned(u32),
    /// `return Err(..)`, after which every stream drains.
    GaveUp,
    /// A bad index, length or subtraction, after which every stream drains too.
    Failed,
    /// The path is too long to follow.
    Abandoned,
    /// rustc would not compile this.
    IllTyped,
}

type Outcome<T = Value> = Result<T, Stop>;

/// The most loop trips in one path.
const TRIPS: usize = 200;

pub struct Machine<'a, P> {
    pub path: P,
    /// Whether each statement has run without failing, on any path so far.
    pub has_run: Vec<bool>,
    /// Whether any path so far has asked `is_ready`, whose answer depends on time.
    pub has_polled: bool,
    program: &'a Program,
    memory: Memory,
    /// The variables, and then the elements of lists.
    cells: Vec<Value>,
    trips: usize,
}

impl<'a, P: Path> Machine<'a, P> {
    pub fn new(program: &'a Program, path: P) -> Self {
        let has_run = vec![false; program.statements];
        let (memory, cells) = (Memory::default(), Vec::new());
        Self { path, has_run, has_polled: false, program, memory, cells, trips: 0 }
    }

    pub fn faults(&self) -> &[Fault] {
        &self.memory.faults
    }

    pub fn run(&mut self) -> Stop {
        self.memory.restart();
        self.trips = 0;
        self.cells.clear();
        self.cells.resize(self.program.slots, Value::Moved);
        self.bind_parameters();
        self.block(&self.program.body).err().unwrap_or(Stop::IllTyped)
    }

    /// The contents of the buffers that the caller gave, in the order of the parameters.
    pub fn results(&mut self) -> Vec<Vec<u32>> {
        self.given().into_iter().map(|view| self.memory.values(view).to_vec()).collect()
    }

    fn given(&self) -> Vec<View> {
        let values = self.cells[..self.program.parameters.len()].iter().flat_map(|it| match it {
            Value::List(first, len) => &self.cells[*first..first + len],
            _ => std::slice::from_ref(it),
        });
        values
            .filter_map(|it| if let Value::View(view) = it { Some(*view) } else { None })
            .collect()
    }

    fn bind_parameters(&mut self) {
        let n = self.path.parameter(Holds::Length);
        let mut list_len = None;
        for (slot, &(_, holds)) in self.program.parameters.iter().enumerate() {
            self.cells[slot] = match holds {
                Holds::Service => Value::Service,
                Holds::Length => Value::Number(n),
                Holds::Items => Value::Range(0, Some(self.path.parameter(holds))),
                Holds::Buffer(side) => self.given_buffer(side, n),
                Holds::List(side) => {
                    let len = *list_len.get_or_insert_with(|| self.path.parameter(holds));
                    let buffers = (0..len).map(|_| self.given_buffer(side, n)).collect();
                    self.list(buffers)
                }
                _ => Value::Number(self.path.parameter(holds)),
            };
        }
    }

    fn given_buffer(&mut self, side: Side, len: usize) -> Value {
        let view = self.memory.allocate(side, len, true);
        self.memory.values(view).copy_from_slice(&contents(view.buffer, len));
        Value::View(view)
    }

    fn list(&mut self, values: Vec<Value>) -> Value {
        let list = Value::List(self.cells.len(), values.len());
        self.cells.extend(values);
        list
    }

    fn items(&self, value: Value) -> Outcome<Vec<Value>> {
        match value {
            Value::List(first, len) => Ok(self.cells[first..first + len].to_vec()),
            Value::Range(start, Some(end)) => Ok((start..end).map(Value::Number).collect()),
            _ => Err(Stop::IllTyped),
        }
    }

    fn block(&mut self, block: &Block) -> Outcome {
        let result = block.statements.iter().try_fold(NOTHING, |_, statement| {
            if self.memory.graph.is_nearly_full() {
                return Err(Stop::Abandoned);
            }
            self.memory.line = statement.line;
            let result = self.eval(&statement.expr);
            self.has_run[statement.number] |= result != Err(Stop::Failed);
            result
        });
        if result.is_ok() {
            self.memory.line = block.last_line;
        }
        if matches!(result, Ok(_) | Err(Stop::Break(_) | Stop::Continue(_))) {
            block.owners.iter().rev().for_each(|slot| self.release(*slot));
        }
        result
    }

    /// Drops what a cell owns. Freeing host memory writes it, and freeing device memory is deferred.
    fn release(&mut self, cell: usize) {
        match std::mem::replace(&mut self.cells[cell], Value::Moved) {
            Value::Stream(stream) => self.memory.drop_stream(stream),
            Value::View(view) if self.memory.is_on_host(view) => {
                self.memory.host_uses(view, Use::Write);
            }
            Value::List(first, len) => (first..first + len).for_each(|cell| self.release(cell)),
            _ => {}
        }
    }

    fn bind(&mut self, pattern: &Pattern, value: Value) -> Outcome {
        match (pattern, value) {
            (Pattern::Slot(slot), Value::View(view)) if self.program.picked.contains(slot) => {
                self.memory.zero_if_unwritten(view);
                self.cells[*slot] = value;
            }
            (Pattern::Slot(slot), _) => self.cells[*slot] = value,
            (Pattern::Parts(parts), Value::List(first, len)) if parts.len() == len => {
                for (part, cell) in parts.iter().zip(first..) {
                    self.bind(part, self.cells[cell])?;
                }
            }
            _ => return Err(Stop::IllTyped),
        }
        Ok(NOTHING)
    }

    fn number(&mut self, expr: &Expr) -> Outcome<usize> {
        let Value::Number(number) = self.eval(expr)? else { return Err(Stop::IllTyped) };
        Ok(number)
    }

    fn eval(&mut self, expr: &Expr) -> Outcome {
        match expr {
            Expr::Number(number) => Ok(Value::Number(*number)),
            Expr::Variable(_) | Expr::Index(_) => self.read(expr),
            Expr::List(parts) => {
                let values = parts.iter().map(|part| self.eval(part)).collect::<Outcome<_>>()?;
                Ok(self.list(values))
            }
            Expr::Range(start, end) => {
                let start = self.number(start)?;
                Ok(Value::Range(start, end.as_ref().map(|end| self.number(end)).transpose()?))
            }
            Expr::Binary(operator, sides) => self.binary(*operator, sides).map(Value::Number),
            Expr::Call(function, arguments) => self.call(*function, arguments),
            Expr::Let(pattern, value) => self.eval(value).and_then(|it| self.bind(pattern, it)),
            Expr::Assign(sides) => self.assign(sides),
            Expr::Collect(pattern, parts) => {
                let mut values = Vec::new();
                for item in self.eval(&parts[0]).and_then(|items| self.items(items))? {
                    self.bind(pattern, item)?;
                    values.push(self.eval(&parts[1])?);
                }
                Ok(self.list(values))
            }
            Expr::Filter(parts) => {
                let mut kept = Vec::new();
                for item in self.eval(&parts[0]).and_then(|items| self.items(items))? {
                    if self.number(&parts[1])? != 0 {
                        kept.push(item);
                    }
                }
                Ok(self.list(kept))
            }
            Expr::Block(block) => self.block(block),
            Expr::If(parts) => {
                let is_taken = self.number(&parts[0])? != 0;
                self.eval(&parts[if is_taken { 1 } else { 2 }])
            }
            Expr::IfSome(pattern, parts) => {
                match self.eval(&parts[0]).and_then(|option| self.items(option))?[..] {
                    [item] => self.bind(pattern, item).and_then(|_| self.eval(&parts[1])),
                    _ => self.eval(&parts[2]),
                }
            }
            Expr::For(depth, pattern, items, body) => {
                self.give_to_host_loop(body);
                for item in self.eval(items).and_then(|items| self.items(items))? {
                    self.bind(pattern, item)?;
                    if !self.trip(*depth, body)? {
                        break;
                    }
                }
                Ok(NOTHING)
            }
            Expr::While(depth, condition, body) => {
                let line = self.memory.line;
                while self.number(condition)? != 0 && self.trip(*depth, body)? {
                    self.memory.line = line;
                }
                Ok(NOTHING)
            }
            Expr::Break(depth) => Err(Stop::Break(*depth)),
            Expr::Continue(depth) => Err(Stop::Continue(*depth)),
        }
    }

    /// A loop with no command is host code, which takes the buffers that it names in a swap.
    fn give_to_host_loop(&mut self, body: &Block) {
        for operand in body.swaps_of_host_code().unwrap_or_default() {
            if let Expr::Variable(slot) = operand
                && let Value::View(view) = self.cells[*slot]
            {
                self.memory.order_later_steps(view);
            }
        }
    }

    /// Runs a loop's body once, and says whether the loop goes on.
    fn trip(&mut self, depth: Depth, body: &Block) -> Outcome<bool> {
        self.trips += 1;
        if self.trips > TRIPS {
            return Err(Stop::Abandoned);
        }
        match self.block(body) {
            Err(stop) if stop == Stop::Break(depth) => Ok(false),
            Err(stop) if stop != Stop::Continue(depth) => Err(stop),
            _ => Ok(true),
        }
    }

    fn binary(&mut self, operator: Operator, [left, right]: &[Expr; 2]) -> Outcome<usize> {
        let a = self.number(left)?;
        if matches!((operator, a), (Operator::And, 0) | (Operator::Or, 1)) {
            return Ok(a);
        }
        let b = self.number(right)?;
        let result = match operator {
            Operator::Add => a.checked_add(b),
            Operator::Sub => a.checked_sub(b),
            Operator::Mul => a.checked_mul(b),
            Operator::Div => a.checked_div(b),
            Operator::Rem => a.checked_rem(b),
            Operator::Xor => Some(a ^ b),
            Operator::Min => Some(a.min(b)),
            Operator::SaturatingSub => Some(a.saturating_sub(b)),
            Operator::Less => Some((a < b).into()),
            Operator::AtMost => Some((a <= b).into()),
            Operator::Equal => Some((a == b).into()),
            Operator::Unequal => Some((a != b).into()),
            Operator::And | Operator::Or => Some(b),
        };
        result.ok_or(Stop::Failed)
    }

    fn place(&mut self, expr: &Expr) -> Outcome<Place> {
        let sides = match expr {
            Expr::Variable(slot) => return Ok(Place::Cell(*slot)),
            Expr::Index(sides) => sides,
            _ => return Err(Stop::IllTyped),
        };
        let part = |view: View, start, end| {
            let part = View { start: view.start + start, end: view.start + end, ..view };
            (start <= end && end <= view.len()).then_some(part)
        };
        let place = match (self.eval(&sides[0])?, self.eval(&sides[1])?) {
            (Value::List(first, len), Value::Number(at)) => {
                (at < len).then(|| Place::Cell(first + at))
            }
            (Value::View(view), Value::Number(at)) if self.memory.is_on_host(view) => {
                part(view, at, at + 1).map(Place::Element)
            }
            (Value::View(view), Value::Range(start, end)) => {
                part(view, start, end.unwrap_or(view.len())).map(Place::Part)
            }
            _ => return Err(Stop::IllTyped),
        };
        place.ok_or(Stop::Failed)
    }

    fn read(&mut self, expr: &Expr) -> Outcome {
        match self.place(expr)? {
            Place::Cell(cell) if self.cells[cell] == Value::Moved => Err(Stop::IllTyped),
            Place::Cell(cell) => Ok(self.cells[cell]),
            Place::Part(view) => Ok(Value::View(view)),
            Place::Element(view) => {
                self.memory.host_uses(view, Use::Read);
                Ok(Value::Number(self.memory.values(view)[0] as usize))
            }
        }
    }

    fn assign(&mut self, [target, value]: &[Expr; 2]) -> Outcome {
        let line = self.memory.line;
        let value = self.eval(value)?;
        self.memory.line = line;
        match (self.place(target)?, value) {
            // A parameter's buffer is borrowed, so a new one has the wrong type.
            (Place::Cell(cell), Value::View(_)) if cell < self.program.parameters.len() => {
                return Err(Stop::IllTyped);
            }
            (Place::Cell(cell), _) => {
                self.release(cell);
                self.cells[cell] = value;
            }
            (Place::Element(view), Value::Number(number)) => {
                self.memory.host_uses(view, Use::Write);
                self.memory.values(view)[0] = number as u32;
            }
            _ => return Err(Stop::IllTyped),
        }
        Ok(NOTHING)
    }
}

enum Place {
    Cell(usize),
    /// A sub-range of a buffer.
    Part(View),
    /// One number in a host buffer.
    Element(View),
}
