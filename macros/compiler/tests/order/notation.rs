//! A short notation for the checker's input, which parses as Rust.
//!
//! | Text | Meaning |
//! |---|---|
//! | `dev(x, b[2], y(m))`, `host(h)`, `opaque(p)` | declare unwritten device memory (a buffer, a ring, a buffer of length `m` rather than `n`), written host memory, written memory of unknown kind |
//! | `out(p)` | declares an unwritten parameter of unknown kind and length |
//! | any other buffer | written device memory, such as a list |
//! | `streams(s[2])`, `events(e[3])` | declare rings; lone streams and events need no declaring |
//! | `s.k(r(x), w(y), rw(z))`, `s.run(…)`, `cpu(…)` | a step, another pipeline, host code |
//! | `e = s.record()`, `s.wait(e)`, `s.wait(t.record())`, `s.sync()`, `e.sync()`, `gpu.sync()` | as in a pipeline; events are the names that begin with `e` |
//! | `open(s)`, `close(s)`, `free(x)`, `swap(a, b)`, `disjoint(a, b)`, `ok(r(x), s.pending(h))`, `fail()` | the other statements |
//! | `any()` | an unknown integer or condition; a bare name as a condition is a flag, which `decide(c)` changes |
//!
//! Variables are never negative, but for those that begin with `z`. A site is its line times 100,
//! plus its place on the line.

use std::collections::HashMap;

use gpu_pipeline_compiler::order::ir::*;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{BinOp, Expr as Syntax, punctuated::Punctuated};

pub fn line(site: SiteId) -> usize {
    site.0 as usize / 100
}

pub fn parse(text: &str) -> Program {
    let stmts = syn::Block::parse_within.parse_str(text).unwrap_or_else(|e| panic!("{e}:\n{text}"));
    let mut reader = Reader::default();
    let mut body = reader.block(&stmts);
    reader.line = text.split('\n').count();
    body.push(reader.stmt(Op::Return { written: vec![] }));
    let Reader { streams, events, natural, .. } = reader;
    Program { body, streams: streams.count, events: events.count, natural, ..Program::default() }
}

#[derive(Default)]
struct Rings {
    rings: HashMap<String, Vec<u32>>,
    count: u32,
}

impl Rings {
    fn ring(&mut self, name: String, len: u32) -> Vec<u32> {
        let ring = self.rings.entry(name).or_insert_with(|| {
            self.count += len;
            (self.count - len..self.count).collect()
        });
        ring.clone()
    }

    fn id(&mut self, name: String) -> u32 {
        self.ring(name, 1)[0]
    }
}

#[derive(Default)]
struct Reader {
    streams: Rings,
    events: Rings,
    /// Roots, fields, flags and labels.
    names: Rings,
    vars: HashMap<String, VarId>,
    natural: Vec<bool>,
    memory: HashMap<RootId, Option<Memory>>,
    loops: Vec<LabelId>,
    line: usize,
    sites_on_line: HashMap<usize, u32>,
    accesses: u32,
    out: Vec<Stmt>,
}

type Arguments = Punctuated<Syntax, syn::Token![,]>;

fn name(syntax: &Syntax) -> String {
    match syntax {
        Syntax::Path(path) => path.path.segments[0].ident.to_string(),
        Syntax::Index(index) => name(&index.expr),
        Syntax::Call(call) => name(&call.func),
        _ => String::new(),
    }
}

pub fn binary(operator: Operator, a: Expr, b: Expr) -> Expr {
    Expr::Binary(operator, a.into(), b.into())
}

impl Reader {
    fn stmt(&mut self, op: Op) -> Stmt {
        let count = self.sites_on_line.entry(self.line).or_default();
        *count += 1;
        Stmt { site: SiteId(self.line as u32 * 100 + *count - 1), op }
    }

    fn emit(&mut self, op: Op) {
        let stmt = self.stmt(op);
        self.out.push(stmt);
    }

    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let (outer, vars, line) = (std::mem::take(&mut self.out), self.vars.clone(), self.line);
        fill(self);
        self.vars.extend(vars);
        self.line = line;
        std::mem::replace(&mut self.out, outer)
    }

    fn block(&mut self, stmts: &[syn::Stmt]) -> Vec<Stmt> {
        self.nested(|reader| stmts.iter().for_each(|stmt| reader.source_stmt(stmt)))
    }

    fn source_stmt(&mut self, stmt: &syn::Stmt) {
        self.line = stmt.span().start().line;
        match stmt {
            syn::Stmt::Local(syn::Local {
                pat: syn::Pat::Ident(pat), init: Some(init), ..
            }) => {
                let value = self.value(&init.expr);
                let var = self.new_var(pat.ident.to_string());
                self.emit(Op::Let(var, value));
            }
            syn::Stmt::Expr(expr, _) => self.action(expr),
            _ => panic!("line {}: unknown statement", self.line),
        }
    }

    fn action(&mut self, syntax: &Syntax) {
        let op = match syntax {
            Syntax::Call(call) => return self.call(&name(&call.func), &call.args),
            Syntax::MethodCall(call) => self.method(call),
            Syntax::Assign(assign) => self.assign(&assign.left, &assign.right),
            Syntax::If(syntax) => Op::If {
                cond: self.cond(&syntax.cond),
                then: self.block(&syntax.then_branch.stmts),
                otherwise: self
                    .nested(|r| syntax.else_branch.iter().for_each(|(_, e)| r.action(e))),
            },
            Syntax::Block(syn::ExprBlock { label: None, block, .. }) => {
                let stmts = self.block(&block.stmts);
                return self.out.extend(stmts);
            }
            Syntax::Block(syn::ExprBlock { label, block, .. }) => {
                Op::Block { label: self.label(label), body: self.block(&block.stmts) }
            }
            Syntax::ForLoop(syntax) => self.for_loop(syntax),
            Syntax::While(syntax) => {
                let (counter, guard) = (self.new_var(String::new()), self.cond(&syntax.cond));
                self.repeat(&syntax.label, counter, guard, None, &syntax.body)
            }
            Syntax::Break(jump) => Op::Break(self.target(&jump.label)),
            Syntax::Continue(jump) => Op::Continue(self.target(&jump.label)),
            _ => panic!("line {}: unknown expression", self.line),
        };
        self.emit(op);
    }

    fn label(&mut self, label: &Option<syn::Label>) -> LabelId {
        let unnamed = || format!("'{}", self.names.count);
        let name = label.as_ref().map_or_else(unnamed, |label| label.name.to_string());
        LabelId(self.names.id(name))
    }

    fn target(&mut self, label: &Option<syn::Lifetime>) -> LabelId {
        match label {
            Some(label) => LabelId(self.names.id(label.to_string())),
            None => *self.loops.last().expect("a jump is in a loop"),
        }
    }

    /// `a..b`, `(a..b).rev()` or `(a..b).step_by(k)`.
    fn for_loop(&mut self, syntax: &syn::ExprForLoop) -> Op {
        let (range, adapter) = match &*syntax.expr {
            Syntax::MethodCall(call) => (&*call.receiver, Some(call)),
            range => (range, None),
        };
        let range = if let Syntax::Paren(paren) = range { &*paren.expr } else { range };
        let Syntax::Range(range) = range else { panic!("line {}: not a range", self.line) };
        let [start, end] = [&range.start, &range.end].map(|end| {
            let value = self.value(end.as_ref().expect("a loop's range is closed"));
            let var = self.new_var(String::new());
            self.emit(Op::Let(var, value));
            Expr::Var(var)
        });
        let counter = self.new_var(String::new());
        let travelled = match adapter.and_then(|call| call.args.first()) {
            Some(stride) => binary(Operator::Mul, Expr::Var(counter), self.expr(stride)),
            None => Expr::Var(counter),
        };
        let mut value = binary(Operator::Add, start, travelled.clone());
        let guard = Cond::Less(value.clone(), end.clone());
        if adapter.is_some_and(|call| call.method == "rev") {
            value = binary(Operator::Sub, binary(Operator::Sub, end, Expr::Const(1)), travelled);
        }
        let syn::Pat::Ident(pat) = &*syntax.pat else { panic!("line {}: not a name", self.line) };
        self.repeat(
            &syntax.label,
            counter,
            guard,
            Some((pat.ident.to_string(), value)),
            &syntax.body,
        )
    }

    fn repeat(
        &mut self,
        label: &Option<syn::Label>,
        counter: VarId,
        guard: Cond,
        binding: Option<(String, Expr)>,
        body: &syn::Block,
    ) -> Op {
        let label = self.label(label);
        self.loops.push(label);
        let body = self.nested(|reader| {
            if let Some((name, value)) = binding {
                let var = reader.new_var(name);
                reader.emit(Op::Let(var, Some(value)));
            }
            body.stmts.iter().for_each(|stmt| reader.source_stmt(stmt));
        });
        self.loops.pop();
        Op::Loop { label, counter, guard, body }
    }

    fn assign(&mut self, left: &Syntax, right: &Syntax) -> Op {
        match (left, right) {
            (_, Syntax::MethodCall(call)) if call.method == "record" => {
                Op::Record { event: self.event(left), stream: self.stream(&call.receiver) }
            }
            (Syntax::Tuple(to), Syntax::Tuple(from)) => {
                let pairs = to.elems.iter().zip(&from.elems);
                Op::Assign(
                    pairs.map(|(to, from)| (self.event(to), Some(self.event(from)))).collect(),
                )
            }
            _ if name(left).starts_with('e') => Op::Assign(vec![(
                self.event(left),
                (name(right) != "none").then(|| self.event(right)),
            )]),
            _ => Op::Let(self.var(name(left)), self.value(right)),
        }
    }

    fn method(&mut self, call: &syn::ExprMethodCall) -> Op {
        let on = &*call.receiver;
        match call.method.to_string().as_str() {
            "k" => Op::Step { stream: self.stream(on), accesses: self.accesses(&call.args) },
            "run" => Op::Run { stream: self.stream(on), accesses: self.accesses(&call.args) },
            "wait" => Op::Wait { stream: self.stream(on), event: self.event(&call.args[0]) },
            "sync" if name(on) == "gpu" => Op::Sync(Target::All),
            "sync" if name(on).starts_with('e') => Op::Sync(Target::Event(self.event(on))),
            "sync" => Op::Sync(Target::Stream(self.stream(on))),
            other => panic!("line {}: unknown method {other}", self.line),
        }
    }

    fn call(&mut self, function: &str, args: &Arguments) {
        let op = match function {
            "dev" | "host" | "opaque" | "out" => {
                return args.iter().for_each(|a| self.declare(function, a));
            }
            "streams" | "events" => {
                for arg in args {
                    let len = self.ring_len(arg).expect("a ring has a length");
                    let rings =
                        if function == "streams" { &mut self.streams } else { &mut self.events };
                    rings.ring(name(arg), len);
                }
                return;
            }
            "cpu" => Op::Host(self.accesses(args)),
            "free" => Op::Release(self.access(&args[0], Mode::Write)),
            "swap" => Op::Swap(self.place(&args[0]), self.place(&args[1])),
            "disjoint" => Op::AssumeDisjoint(self.place(&args[0]), self.place(&args[1])),
            "open" => Op::Open(self.stream(&args[0]).ring[0]),
            "close" => Op::Close(self.stream(&args[0]).ring[0]),
            "decide" => Op::Decide(FlagId(self.names.id(name(&args[0])))),
            "fail" => Op::Fail,
            "ok" => self.success(args),
            other => panic!("line {}: unknown function {other}", self.line),
        };
        self.emit(op);
    }

    fn success(&mut self, args: &Arguments) -> Op {
        let mut written = Vec::new();
        for arg in args {
            match arg {
                Syntax::MethodCall(call) => {
                    let (stream, access) =
                        (self.stream(&call.receiver), self.access(&call.args[0], Mode::Read));
                    self.emit(Op::HandOver { stream, access });
                }
                _ => written.push(self.marked(arg)),
            }
        }
        Op::Return { written }
    }

    fn ring_len(&mut self, syntax: &Syntax) -> Option<u32> {
        let Syntax::Index(index) = syntax else { return None };
        let Expr::Const(len) = self.expr(&index.index) else { return None };
        Some(len as u32)
    }

    fn declare(&mut self, kind: &str, syntax: &Syntax) {
        let root = RootId(self.names.id(name(syntax)));
        let memory = [("dev", Memory::Device), ("host", Memory::Host)].iter().find(|m| m.0 == kind);
        self.memory.insert(root, memory.map(|m| m.1));
        let len = match syntax {
            _ if kind == "out" => None,
            Syntax::Call(call) => Some(self.expr(&call.args[0])),
            _ => Some(Expr::Var(self.var("n".into()))),
        };
        let paths = match self.ring_len(syntax) {
            Some(len) => (0..len).map(|slot| vec![Part::Index(Expr::Const(slot.into()))]).collect(),
            None => vec![vec![]],
        };
        for path in paths {
            let written = matches!(kind, "host" | "opaque");
            self.emit(Op::Declare { place: Place { root, path }, len: len.clone(), written });
        }
    }

    fn slot<T>(&mut self, syntax: &Syntax, ring: Vec<u32>, id: fn(u32) -> T) -> Slot<T> {
        let index = if let Syntax::Index(index) = syntax {
            self.expr(&index.index)
        } else {
            Expr::Const(0)
        };
        Slot::of(ring.into_iter().map(id).collect(), index)
    }

    fn stream(&mut self, syntax: &Syntax) -> Slot<StreamId> {
        let ring = self.streams.ring(name(syntax), 1);
        self.slot(syntax, ring, StreamId)
    }

    fn event(&mut self, syntax: &Syntax) -> Slot<EventId> {
        if let Syntax::MethodCall(call) = syntax {
            let event = Slot::one(EventId(self.events.id(self.events.count.to_string())));
            let stream = self.stream(&call.receiver);
            self.emit(Op::Record { event: event.clone(), stream });
            return event;
        }
        let ring = self.events.ring(name(syntax), 1);
        self.slot(syntax, ring, EventId)
    }

    fn accesses(&mut self, args: &Arguments) -> Vec<Access> {
        args.iter().map(|arg| self.marked(arg)).collect()
    }

    fn marked(&mut self, syntax: &Syntax) -> Access {
        let Syntax::Call(call) = syntax else { panic!("line {}: not an access", self.line) };
        let mode = match name(syntax).as_str() {
            "r" => Mode::Read,
            "w" => Mode::Write,
            _ => Mode::Update,
        };
        self.access(&call.args[0], mode)
    }

    fn access(&mut self, syntax: &Syntax, mode: Mode) -> Access {
        let place = self.place(syntax);
        let memory = self.memory.get(&place.root).copied().unwrap_or(Some(Memory::Device));
        self.accesses += 1;
        Access { id: AccessId(self.accesses), place, mode, memory, through: None }
    }

    fn place(&mut self, syntax: &Syntax) -> Place {
        let (base, part) = match syntax {
            Syntax::Field(syn::ExprField { base, member: syn::Member::Named(field), .. }) => {
                (base, Part::Field(FieldId(self.names.id(field.to_string()))))
            }
            Syntax::Index(index) => match &*index.index {
                Syntax::Range(range) => {
                    let [start, end] =
                        [&range.start, &range.end].map(|e| e.as_ref().map(|e| self.expr(e)));
                    (&index.expr, Part::Range(start.unwrap_or(Expr::Const(0)), end))
                }
                element => (&index.expr, Part::Index(self.expr(element))),
            },
            _ => return Place { root: RootId(self.names.id(name(syntax))), path: vec![] },
        };
        let mut place = self.place(base);
        place.path.push(part);
        place
    }

    fn new_var(&mut self, name: String) -> VarId {
        let var = VarId(self.natural.len() as u32);
        self.natural.push(!name.starts_with('z'));
        self.vars.insert(name, var);
        var
    }

    fn var(&mut self, name: String) -> VarId {
        self.vars.get(&name).copied().unwrap_or_else(|| self.new_var(name))
    }

    fn value(&mut self, syntax: &Syntax) -> Option<Expr> {
        (name(syntax) != "any").then(|| self.expr(syntax))
    }

    fn expr(&mut self, syntax: &Syntax) -> Expr {
        let (operator, a, b) = match syntax {
            Syntax::Lit(syn::ExprLit { lit: syn::Lit::Int(int), .. }) => {
                return Expr::Const(int.base10_parse().unwrap());
            }
            Syntax::Paren(paren) => return self.expr(&paren.expr),
            Syntax::MethodCall(call) => return Expr::Len(self.place(&call.receiver).into()),
            Syntax::Call(call) if name(syntax) == "min" => {
                (Operator::Min, &call.args[0], &call.args[1])
            }
            Syntax::Call(call) => (Operator::Max, &call.args[0], &call.args[1]),
            Syntax::Binary(syn::ExprBinary { left, op, right, .. }) => match op {
                BinOp::Add(_) => (Operator::Add, &**left, &**right),
                BinOp::Sub(_) => (Operator::Sub, &**left, &**right),
                BinOp::Mul(_) => (Operator::Mul, &**left, &**right),
                BinOp::Div(_) => (Operator::Div, &**left, &**right),
                _ => (Operator::Rem, &**left, &**right),
            },
            _ => return Expr::Var(self.var(name(syntax))),
        };
        binary(operator, self.expr(a), self.expr(b))
    }

    fn cond(&mut self, syntax: &Syntax) -> Cond {
        let not = |cond: Cond| Cond::Not(cond.into());
        match syntax {
            Syntax::Lit(_) => Cond::Const(true),
            Syntax::Call(_) => Cond::Unknown,
            Syntax::Paren(paren) => self.cond(&paren.expr),
            Syntax::Unary(unary) => not(self.cond(&unary.expr)),
            Syntax::Binary(syn::ExprBinary { left: a, op, right: b, .. }) => match op {
                BinOp::And(_) => Cond::And(self.cond(a).into(), self.cond(b).into()),
                BinOp::Or(_) => Cond::Or(self.cond(a).into(), self.cond(b).into()),
                BinOp::Lt(_) => Cond::Less(self.expr(a), self.expr(b)),
                BinOp::Gt(_) => Cond::Less(self.expr(b), self.expr(a)),
                BinOp::Le(_) => not(Cond::Less(self.expr(b), self.expr(a))),
                BinOp::Ge(_) => not(Cond::Less(self.expr(a), self.expr(b))),
                BinOp::Eq(_) => Cond::Equal(self.expr(a), self.expr(b)),
                _ => not(Cond::Equal(self.expr(a), self.expr(b))),
            },
            _ => Cond::Flag(FlagId(self.names.id(name(syntax)))),
        }
    }
}
