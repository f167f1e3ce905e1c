//! Reads a pipeline's source. References, casts, `?`, `.iter()` and `.unwrap()` are dropped, as they
//! change no value.

use syn::visit::Visit;
use syn::{BinOp, Expr as Rust, Pat, Stmt};

use crate::syntax::{Block, Depth, Expr, Function, Operator, Pattern, Program, Statement};
use crate::vocabulary::{KERNELS, PARAMETERS, Use};

impl Program {
    /// Reads one function. Returns `None` if it uses an unknown name or construct.
    pub fn read(source: &str) -> Option<Self> {
        let function: syn::ItemFn = syn::parse_str(source).ok()?;
        let mut reader = Reader::default();
        let mut parameters = Vec::new();
        for input in &function.sig.inputs {
            let syn::FnArg::Typed(input) = input else { return None };
            let Pat::Ident(pattern) = &*input.pat else { return None };
            let (name, _, holds) = PARAMETERS.iter().find(|known| pattern.ident == known.0)?;
            parameters.push((*name, *holds));
            reader.declare(Some(&pattern.ident));
        }
        let body = reader.block(&function.block)?;
        let Reader { slots, statements, has_parts, picked, .. } = reader;
        Some(Self { parameters, body, slots, statements, has_parts, picked })
    }

    /// The names of the parameters, in order.
    pub fn parameters(&self) -> impl Iterator<Item = &'static str> {
        self.parameters.iter().map(|(name, _)| *name)
    }
}

#[derive(Default)]
struct Reader {
    visible: Vec<(syn::Ident, usize)>,
    labels: Vec<Option<syn::Ident>>,
    slots: usize,
    statements: usize,
    has_parts: bool,
    picked: Vec<usize>,
}

const NOTHING: Expr = Expr::Number(0);

fn binary(operator: Operator, left: Expr, right: Expr) -> Expr {
    Expr::Binary(operator, Box::new([left, right]))
}

fn last_name(expr: &Rust) -> Option<String> {
    let Rust::Path(path) = expr else { return None };
    Some(path.path.segments.last()?.ident.to_string())
}

fn kernel_named(name: &str) -> Option<&'static [Use]> {
    KERNELS.iter().find(|known| known.0 == name).map(|known| known.1)
}

/// The line of a statement's last token or, if it holds a block, of its first.
fn line(statement: &Stmt) -> usize {
    let span = match statement {
        Stmt::Local(local) => local.let_token.span,
        Stmt::Expr(_, Some(semicolon)) => semicolon.span,
        Stmt::Expr(Rust::If(expr), _) => expr.if_token.span,
        Stmt::Expr(Rust::While(expr), _) => expr.while_token.span,
        Stmt::Expr(Rust::ForLoop(expr), _) => expr.for_token.span,
        other => syn::spanned::Spanned::span(other),
    };
    span.start().line
}

impl Reader {
    fn declare(&mut self, name: Option<&syn::Ident>) -> usize {
        self.visible.extend(name.map(|name| (name.clone(), self.slots)));
        self.slots += 1;
        self.slots - 1
    }

    fn pattern(&mut self, pattern: &Pat) -> Option<Pattern> {
        let parts = match pattern {
            Pat::Ident(name) => return Some(Pattern::Slot(self.declare(Some(&name.ident)))),
            Pat::Wild(_) => return Some(Pattern::Slot(self.declare(None))),
            Pat::Type(typed) => return self.pattern(&typed.pat),
            Pat::Tuple(tuple) => &tuple.elems,
            Pat::Slice(slice) => &slice.elems,
            _ => return None,
        };
        parts.iter().map(|part| self.pattern(part)).collect::<Option<_>>().map(Pattern::Parts)
    }

    fn block(&mut self, block: &syn::Block) -> Option<Block> {
        let outside = self.visible.len();
        let (mut statements, mut owners) = (Vec::new(), Vec::new());
        for statement in &block.stmts {
            let expr = match statement {
                Stmt::Local(local) => {
                    let source = &*local.init.as_ref()?.expr;
                    let (value, first) = (self.expr(source)?, self.slots);
                    let pattern = self.pattern(&local.pat)?;
                    if !matches!(source, Rust::Reference(_)) {
                        owners.extend(first..self.slots);
                    }
                    Expr::Let(pattern, Box::new(value))
                }
                Stmt::Expr(expr, _) => self.expr(expr)?,
                _ => return None,
            };
            statements.push(Statement { number: self.statements, line: line(statement), expr });
            self.statements += 1;
        }
        self.visible.truncate(outside);
        Some(Block { statements, owners, last_line: block.brace_token.span.close().start().line })
    }

    fn loop_body(&mut self, label: Option<&syn::Label>, body: &syn::Block) -> Option<Block> {
        self.labels.push(label.map(|label| label.name.ident.clone()));
        let body = self.block(body);
        self.labels.pop();
        body
    }

    fn target(&self, label: Option<&syn::Lifetime>) -> Option<Depth> {
        self.labels.iter().rposition(|it| label.is_none_or(|name| it.as_ref() == Some(&name.ident)))
    }

    fn all<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Rust>) -> Option<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn pair(&mut self, left: &Rust, right: &Rust) -> Option<Box<[Expr; 2]>> {
        Some(Box::new([self.expr(left)?, self.expr(right)?]))
    }

    fn expr(&mut self, expr: &Rust) -> Option<Expr> {
        Some(match expr {
            Rust::Lit(literal) => Expr::Number(number(&literal.lit)?),
            Rust::Path(path) if path.path.is_ident("None") => Expr::List(Vec::new()),
            Rust::Path(path) => {
                let name = path.path.get_ident()?;
                Expr::Variable(self.visible.iter().rfind(|(known, _)| known == name)?.1)
            }
            Rust::Paren(inner) if matches!(*inner.expr, Rust::If(_)) => self.pick(&inner.expr)?,
            Rust::Paren(inner) => self.expr(&inner.expr)?,
            Rust::Reference(inner) => self.expr(&inner.expr)?,
            Rust::Cast(inner) => self.expr(&inner.expr)?,
            Rust::Try(inner) => self.expr(&inner.expr)?,
            Rust::Array(array) => Expr::List(self.all(&array.elems)?),
            Rust::Tuple(tuple) => Expr::List(self.all(&tuple.elems)?),
            Rust::Repeat(repeat) => {
                let Expr::Number(len) = self.expr(&repeat.len)? else { return None };
                Expr::List(self.all(std::iter::repeat_n(&*repeat.expr, len))?)
            }
            Rust::Macro(call) if call.mac.path.is_ident("vec") => {
                let tokens = &call.mac.tokens;
                let repeat: syn::ExprRepeat = syn::parse_quote!([#tokens]);
                match *repeat.expr {
                    Rust::Lit(_) => {
                        Expr::Call(Function::Pinned, vec![NOTHING, self.expr(&repeat.len)?])
                    }
                    _ => {
                        let (count, item) = (self.expr(&repeat.len)?, self.expr(&repeat.expr)?);
                        let items = Expr::Range(Box::new(NOTHING), Some(Box::new(count)));
                        Expr::Collect(Pattern::Slot(self.declare(None)), Box::new([items, item]))
                    }
                }
            }
            Rust::Index(index) => {
                self.has_parts |= matches!(*index.index, Rust::Range(_));
                Expr::Index(self.pair(&index.expr, &index.index)?)
            }
            Rust::Range(range) => self.range(range)?,
            Rust::Field(field) => {
                let syn::Member::Named(name) = &field.member else { return None };
                let function = if name == "start" { Function::Start } else { Function::End };
                Expr::Call(function, vec![self.expr(&field.base)?])
            }
            Rust::Unary(not) if matches!(not.op, syn::UnOp::Not(_)) => {
                binary(Operator::Equal, self.expr(&not.expr)?, Expr::Number(0))
            }
            Rust::Binary(expr) => self.binary(expr)?,
            Rust::Assign(assign) => Expr::Assign(self.pair(&assign.left, &assign.right)?),
            Rust::Call(call) => self.call(call)?,
            Rust::MethodCall(call) => self.method(call)?,
            other => self.control(other)?,
        })
    }

    fn range(&mut self, range: &syn::ExprRange) -> Option<Expr> {
        let start = range.start.as_ref().map_or(Some(Expr::Number(0)), |it| self.expr(it))?;
        let end = match (&range.end, range.limits) {
            (None, _) => None,
            (Some(end), syn::RangeLimits::HalfOpen(_)) => Some(self.expr(end)?),
            (Some(end), _) => Some(binary(Operator::Add, self.expr(end)?, Expr::Number(1))),
        };
        Some(Expr::Range(Box::new(start), end.map(Box::new)))
    }

    fn control(&mut self, expr: &Rust) -> Option<Expr> {
        let depth = self.labels.len();
        Some(match expr {
            Rust::Block(block) => Expr::Block(self.block(&block.block)?),
            Rust::If(branch) if matches!(*branch.cond, Rust::Let(_)) => self.if_some(branch)?,
            Rust::If(branch) => Expr::If(Box::new([
                self.expr(&branch.cond)?,
                Expr::Block(self.block(&branch.then_branch)?),
                branch.else_branch.as_ref().map_or(Some(NOTHING), |(_, it)| self.expr(it))?,
            ])),
            Rust::Match(choice) => {
                let (last, arms) = choice.arms.split_last()?;
                let otherwise =
                    matches!(last.pat, Pat::Wild(_)).then(|| self.expr(&last.body))??;
                arms.iter().try_rfold(otherwise, |otherwise, arm| {
                    let Pat::Lit(literal) = &arm.pat else { return None };
                    let value = Expr::Number(number(&literal.lit)?);
                    let test = binary(Operator::Equal, self.expr(&choice.expr)?, value);
                    Some(Expr::If(Box::new([test, self.expr(&arm.body)?, otherwise])))
                })?
            }
            Rust::ForLoop(each) => {
                let (items, outside) = (Box::new(self.expr(&each.expr)?), self.visible.len());
                let pattern = self.pattern(&each.pat)?;
                let body = self.loop_body(each.label.as_ref(), &each.body)?;
                self.visible.truncate(outside);
                Expr::For(depth, pattern, items, body)
            }
            Rust::While(repeat) => {
                let condition = Box::new(self.expr(&repeat.cond)?);
                Expr::While(depth, condition, self.loop_body(repeat.label.as_ref(), &repeat.body)?)
            }
            Rust::Loop(repeat) => {
                let body = self.loop_body(repeat.label.as_ref(), &repeat.body)?;
                Expr::While(depth, Box::new(Expr::Number(1)), body)
            }
            Rust::Break(jump) => Expr::Break(self.target(jump.label.as_ref())?),
            Rust::Continue(jump) => Expr::Continue(self.target(jump.label.as_ref())?),
            Rust::Return(exit) => self.expr(exit.expr.as_ref()?)?,
            _ => return None,
        })
    }

    /// An `if` in brackets, whose branches are references.
    fn pick(&mut self, branch: &Rust) -> Option<Expr> {
        let mut borrowed = Borrowed(Vec::new());
        borrowed.visit_expr(branch);
        for buffer in self.all(borrowed.0)? {
            let Expr::Variable(slot) = buffer else { return None };
            self.picked.push(slot);
        }
        self.expr(branch)
    }

    fn if_some(&mut self, branch: &syn::ExprIf) -> Option<Expr> {
        let Rust::Let(test) = &*branch.cond else { return None };
        let Pat::TupleStruct(some) = &*test.pat else { return None };
        let (option, outside) = (self.expr(&test.expr)?, self.visible.len());
        let pattern = self.pattern(some.elems.first()?)?;
        let taken = Expr::Block(self.block(&branch.then_branch)?);
        self.visible.truncate(outside);
        let otherwise =
            branch.else_branch.as_ref().map_or(Some(NOTHING), |(_, it)| self.expr(it))?;
        Some(Expr::IfSome(pattern, Box::new([option, taken, otherwise])))
    }

    fn binary(&mut self, expr: &syn::ExprBinary) -> Option<Expr> {
        let operator = match expr.op {
            BinOp::Add(_) | BinOp::AddAssign(_) => Operator::Add,
            BinOp::Sub(_) | BinOp::SubAssign(_) => Operator::Sub,
            BinOp::BitXor(_) | BinOp::BitXorAssign(_) => Operator::Xor,
            BinOp::Mul(_) => Operator::Mul,
            BinOp::Div(_) => Operator::Div,
            BinOp::Rem(_) => Operator::Rem,
            BinOp::Lt(_) | BinOp::Gt(_) => Operator::Less,
            BinOp::Le(_) | BinOp::Ge(_) => Operator::AtMost,
            BinOp::Eq(_) => Operator::Equal,
            BinOp::Ne(_) => Operator::Unequal,
            BinOp::And(_) => Operator::And,
            BinOp::Or(_) => Operator::Or,
            _ => return None,
        };
        let (left, right) = (self.expr(&expr.left)?, self.expr(&expr.right)?);
        Some(match expr.op {
            BinOp::Gt(_) | BinOp::Ge(_) => binary(operator, right, left),
            BinOp::AddAssign(_) | BinOp::SubAssign(_) | BinOp::BitXorAssign(_) => {
                Expr::Assign(Box::new([self.expr(&expr.left)?, binary(operator, left, right)]))
            }
            _ => binary(operator, left, right),
        })
    }

    fn call(&mut self, call: &syn::ExprCall) -> Option<Expr> {
        let name = last_name(&call.func)?;
        if let Some(uses) = name.strip_prefix("run_").and_then(kernel_named) {
            return Some(Expr::Call(Function::Plain(uses), self.all(call.args.iter().skip(1))?));
        }
        let function = match name.as_str() {
            "new" | "Some" => return Some(Expr::List(self.all(&call.args)?)),
            "nth" => return Some(Expr::Index(self.pair(call.args.first()?, call.args.last()?)?)),
            "from_fn" => return self.array_from_fn(call),
            "drop" => Function::Drop,
            "swap" => Function::Swap,
            "chunks" => Function::Chunks,
            "split" => Function::Split,
            "is_done" => Function::IsDone,
            "fold" => Function::Fold,
            "digest" => Function::Digest,
            "Ok" => Function::Succeed,
            "Err" => return Some(Expr::Call(Function::Fail, Vec::new())),
            _ => return None,
        };
        self.has_parts |= matches!(function, Function::Chunks | Function::Split);
        Some(Expr::Call(function, self.all(&call.args)?))
    }

    /// `from_fn::<_, LEN, _>(closure)`.
    fn array_from_fn(&mut self, call: &syn::ExprCall) -> Option<Expr> {
        let Rust::Path(path) = &*call.func else { return None };
        let syn::PathArguments::AngleBracketed(generics) = &path.path.segments.last()?.arguments
        else {
            return None;
        };
        let syn::GenericArgument::Const(len) = generics.args.iter().nth(1)? else { return None };
        let items = Expr::Range(Box::new(NOTHING), Some(Box::new(self.expr(len)?)));
        let (pattern, item) = self.closure(call.args.first()?)?;
        Some(Expr::Collect(pattern, Box::new([items, item])))
    }

    /// The parameter and the body.
    fn closure(&mut self, closure: &Rust) -> Option<(Pattern, Expr)> {
        let Rust::Closure(closure) = closure else { return None };
        let outside = self.visible.len();
        let parts = (self.pattern(closure.inputs.first()?)?, self.expr(&closure.body)?);
        self.visible.truncate(outside);
        Some(parts)
    }

    fn method(&mut self, call: &syn::ExprMethodCall) -> Option<Expr> {
        let receiver = self.expr(&call.receiver)?;
        let mut given: Vec<_> = call.args.iter().collect();
        let function = match call.method.to_string().as_str() {
            "iter" | "iter_mut" | "values" | "values_mut" | "unwrap" | "collect" => {
                return Some(receiver);
            }
            "get" | "get_mut" => {
                return Some(Expr::Index(Box::new([receiver, self.expr(given.first()?)?])));
            }
            "map" => {
                let (pattern, item) = self.closure(given.first()?)?;
                return Some(Expr::Collect(pattern, Box::new([receiver, item])));
            }
            "filter" => {
                return Some(Expr::Filter(Box::new([receiver, self.closure(given.first()?)?.1])));
            }
            "min" => return Some(binary(Operator::Min, receiver, self.expr(given.first()?)?)),
            "saturating_sub" => {
                return Some(binary(Operator::SaturatingSub, receiver, self.expr(given.first()?)?));
            }
            "launch" => {
                let Rust::Call(kernel) = given.first()? else { return None };
                let name = last_name(&kernel.func)?;
                given.splice(..1, &kernel.args);
                Function::Launch(kernel_named(&name)?)
            }
            "run" => {
                let Rust::Call(callee) = given.first()? else { return None };
                given = callee.args.iter().skip(1).collect();
                match last_name(&callee.func)?.as_str() {
                    "derived" => Function::RunDerived,
                    name => Function::Run(kernel_named(name.strip_prefix("run_")?)?),
                }
            }
            "pending" => Function::Pending,
            "is_ready" => Function::IsReady,
            "take" => Function::Take,
            "cycle" => Function::Cycle,
            "push" => Function::Push,
            "split_first_mut" => Function::SplitFirst,
            "stream" => Function::Stream,
            "event" => Function::Event,
            "alloc" => Function::Alloc,
            "zeros" => Function::Zeros,
            "pinned" => Function::Pinned,
            "copy" => Function::Copy,
            "fill" => Function::Fill,
            "test" => Function::Test,
            "record" => Function::Record,
            "wait" => Function::Wait,
            "sync" => Function::Sync,
            "swap" => Function::Swap,
            "len" => Function::Len,
            "rev" => Function::Rev,
            "enumerate" => Function::Enumerate,
            "zip" => Function::Zip,
            "skip" => Function::Skip,
            "step_by" => Function::StepBy,
            "flip" => Function::Flip,
            _ => return None,
        };
        let mut arguments = vec![receiver];
        arguments.extend(self.all(given)?);
        Some(Expr::Call(function, arguments))
    }
}

/// Collects the operands of `&mut`.
struct Borrowed<'a>(Vec<&'a Rust>);

impl<'a> Visit<'a> for Borrowed<'a> {
    fn visit_expr_reference(&mut self, reference: &'a syn::ExprReference) {
        if reference.mutability.is_some() {
            self.0.push(&reference.expr);
        }
    }
}

fn number(literal: &syn::Lit) -> Option<usize> {
    match literal {
        syn::Lit::Int(number) => number.base10_parse().ok(),
        syn::Lit::Bool(flag) => Some(flag.value.into()),
        _ => None,
    }
}
