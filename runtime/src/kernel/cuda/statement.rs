//! The C++ for control flow.

use std::fmt::Write;

use gpu_pipeline_ir::{Access, For, Kernel, Label, Memory, Op, Statement, Unroll, Value};

use super::hoist::Settlements;
use super::types::Declarations;

/// Deeper code is not indented further, so that the text grows no faster than the kernel.
const DEEPEST_INDENT: usize = 16;

pub(super) struct Printer<'p> {
    pub kernel: &'p Kernel,
    pub declarations: &'p mut Declarations,
    /// For each value that has been defined, an expression that needs no parentheses.
    pub names: Vec<String>,
    /// Whether a warp operation must also order its lanes' accesses to memory.
    pub lanes_share_memory: bool,
    /// The addition that a block's threads may make together.
    pub counter: Option<Value>,
    settlements: &'p Settlements,
    text: String,
    depth: usize,
    loops: usize,
}

impl<'p> Printer<'p> {
    /// The statements of the function that a thread runs.
    pub fn print(
        kernel: &'p Kernel,
        settlements: &'p Settlements,
        counter: Option<Value>,
        declarations: &'p mut Declarations,
    ) -> String {
        for (n, shared) in kernel.shared.iter().enumerate() {
            let ty = declarations.ty(&shared.ty);
            _ = writeln!(declarations.text, "__shared__ {ty} shared{n};\n");
        }
        let mut printer = Self {
            kernel,
            declarations,
            names: vec![String::new(); kernel.instructions.len()],
            lanes_share_memory: conflicting_accesses(kernel, &kernel.body) > 1,
            counter,
            settlements,
            text: String::new(),
            depth: 1,
            loops: 0,
        };
        printer.line("Turn turn = turn_at_first(cx);");
        printer.line("Failure failure;");
        printer.braced("", |printer| printer.body(&kernel.body));
        printer.line("return settle(cx, turn);");
        printer.line("failed:");
        printer.line("settle(cx, turn);");
        printer.line("report(cx, failure);");
        printer.text
    }

    pub fn line(&mut self, line: impl std::fmt::Display) {
        _ = writeln!(self.text, "{:1$}{line}", "", 4 * self.depth.min(DEEPEST_INDENT));
    }

    pub fn name(&self, value: Value) -> &str {
        &self.names[value.0 as usize]
    }

    /// `head { .. }`.
    fn braced(&mut self, head: &str, inside: impl FnOnce(&mut Self)) {
        self.line(format!("{head} {{").trim_start());
        self.depth += 1;
        inside(self);
        self.depth -= 1;
        self.line("}");
    }

    fn body(&mut self, body: &[Statement]) {
        let kernel = self.kernel;
        let check = |statement: &Statement| match statement {
            Statement::Run(value) if matches!(kernel[*value].op, Op::Check(_)) => Some(*value),
            _ => None,
        };
        for run in body.chunk_by(|a, b| check(a).and(check(b)).is_some()) {
            match run {
                [single] => self.statement(single),
                checks => self.joint_check(&checks.iter().filter_map(check).collect::<Vec<_>>()),
            }
        }
    }

    /// One branch for several checks. If it fails they are repeated in order, for the first fault.
    fn joint_check(&mut self, checks: &[Value]) {
        let all: Vec<&str> =
            checks.iter().map(|&check| self.name(self.kernel[check].operands[0])).collect();
        self.braced(&format!("if (!({}))", all.join(" & ")), |printer| {
            checks.iter().for_each(|&check| printer.instruction(check));
            printer.line("__builtin_unreachable();");
        });
    }

    fn statement(&mut self, statement: &Statement) {
        if let Some(needs) = self.settlements.before(statement) {
            self.line(format!("settle(cx, turn, {needs:#x});"));
        }
        match statement {
            Statement::Run(value) => self.instruction(*value),
            Statement::If { condition, then, otherwise } if then.is_empty() => {
                self.braced(&format!("if (!{})", self.name(*condition)), |it| it.body(otherwise));
            }
            Statement::If { condition, then, otherwise } => {
                self.braced(&format!("if ({})", self.name(*condition)), |it| it.body(then));
                if !otherwise.is_empty() {
                    self.braced("else", |it| it.body(otherwise));
                }
            }
            Statement::Block(Label(label), body) => {
                self.braced("", |it| it.body(body));
                self.line(format!("end{label}:;"));
            }
            Statement::Break(Label(label)) => self.line(format!("goto end{label};")),
            Statement::Loop(body, unroll) => self.repeat("for (;;)", &[], body, *unroll),
            Statement::For(each) => self.count(each),
        }
    }

    /// The trips are counted before the first, which lets the compiler unroll any such loop.
    fn count(&mut self, For { counter, start, end, inclusive, step, body, unroll }: &For) {
        let (ty, n) = (self.declarations.ty(&self.kernel[*counter].ty), counter.0);
        let (start, end) = (self.name(*start).to_owned(), self.name(*end).to_owned());
        let step = step.map_or("usize(1)", |step| self.name(step)).to_owned();
        let (trips, below) = if *inclusive { ("trips_through", "<=") } else { ("trips_to", "<") };
        self.line(format!("auto trips{n} = {trips}({start}, {end}, {step});"));
        self.names[n as usize] = format!("v{n}");
        let first = [
            format!("{ty} v{n} = on_trip({start}, k{n}, {step});"),
            // This removes the check on `x[i]` from a loop that ends at `x.len()`.
            format!("__builtin_assume(v{n} {below} {end});"),
        ];
        let head = format!("for (decltype(trips{n}) k{n} = 0; k{n} < trips{n}; k{n}++)");
        self.repeat(&head, &first, body, *unroll);
    }

    fn repeat(&mut self, head: &str, first: &[String], body: &[Statement], unroll: Unroll) {
        // A loop with no count may never end on input that a fault has spoiled. A long count may be
        // the limit of a wait for a thread that has faulted.
        let meets = |op: &Op| matches!(op, Op::Atomic(_) | Op::Barrier | Op::Warp(_));
        let is_watched = first.is_empty()
            || self.kernel.any(body, &|it| meets(&it.op)) && can_leave(body, &mut Vec::new());
        self.loops += 1;
        let waited = format!("waited{}", self.loops);
        if is_watched {
            self.line(format!("u32 {waited} = 0;"));
        }
        match unroll {
            Unroll::Unspecified => {}
            Unroll::Fully => self.line("#pragma unroll"),
            Unroll::By(factor) => self.line(format!("#pragma unroll {factor}")),
        }
        self.braced(head, |printer| {
            first.iter().for_each(|line| printer.line(line));
            printer.body(body);
            if is_watched {
                printer.line(format!("watch(cx, {waited});"));
            }
        });
    }
}

/// Whether a body breaks to a block that is neither within it nor one of `inner`.
fn can_leave(body: &[Statement], inner: &mut Vec<Label>) -> bool {
    body.iter().any(|statement| {
        match statement {
            Statement::Break(label) => return !inner.contains(label),
            Statement::Block(label, _) => inner.push(*label),
            _ => {}
        }
        statement.bodies().any(|body| can_leave(body, inner))
    })
}

/// The accesses to memory that threads share and may write. One in a loop counts twice.
fn conflicting_accesses(kernel: &Kernel, body: &[Statement]) -> usize {
    let count = |statement: &Statement| match statement {
        Statement::Run(value)
            if matches!(kernel[*value].op, Op::Load | Op::Store | Op::Atomic(_)) =>
        {
            let is_safe = match kernel.memory(kernel[*value].operands[0]) {
                Memory::Local | Memory::Table => true,
                Memory::Buffer(n) => kernel.parameters[n].access == Some(Access::Read),
                Memory::Shared | Memory::Any => false,
            };
            usize::from(!is_safe)
        }
        Statement::Loop(body, _) | Statement::For(For { body, .. }) => {
            2 * conflicting_accesses(kernel, body).min(2)
        }
        _ => statement.bodies().map(|body| conflicting_accesses(kernel, body)).sum(),
    };
    body.iter().map(count).sum()
}
