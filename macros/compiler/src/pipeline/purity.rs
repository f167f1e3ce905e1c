//! Which host code is too slight to end a segment.
//!
//! A wrong guess here costs speed, never order: steps stay in program order either way, and code
//! that names a buffer is checked whatever this module says of it.

use syn::{Block, Expr, Stmt};

use super::form::{self, Command, Verb, call_of, is_assignment, is_constructor, method_of};
use super::names::{BindingId, bare, mentions, variable};
use super::parameter::is_number_type;
use super::path::{Mark, Path};
use super::source::{Borrow, Kind, Source};
use super::survey::Survey;

/// Inherent methods of the integers that take `self` by value.
pub const INTEGER_METHODS: &[&str] = &[
    "clamp",
    "count_ones",
    "div_ceil",
    "ilog2",
    "leading_zeros",
    "max",
    "min",
    "pow",
    "rem_euclid",
    "saturating_add",
    "saturating_mul",
    "saturating_sub",
    "trailing_zeros",
    "wrapping_add",
    "wrapping_mul",
    "wrapping_sub",
];

/// Other methods of numbers.
pub const NUMBER_METHODS: &[&str] = &[
    "abs",
    "ceil",
    "cos",
    "exp",
    "floor",
    "is_finite",
    "is_multiple_of",
    "is_nan",
    "ln",
    "log2",
    "mul_add",
    "next_multiple_of",
    "next_power_of_two",
    "powf",
    "powi",
    "recip",
    "round",
    "sin",
    "sqrt",
    "tan",
    "tanh",
    "to_bits",
    "to_f32",
];

/// Whether an expression only computes a value from variables.
pub fn is_pure(survey: &Survey, expr: &Expr) -> bool {
    let pure = |expr: &Expr| is_pure(survey, expr);
    if let Some(path) = Path::of(expr) {
        return !survey.touches(&path) && path.indices().all(pure);
    }
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) => true,
        Expr::Unary(it) => pure(&it.expr),
        Expr::Cast(it) => pure(&it.expr),
        Expr::Field(it) => pure(&it.base),
        Expr::Reference(it) => pure(&it.expr),
        Expr::Repeat(it) => pure(&it.expr),
        Expr::Index(it) => pure(&it.expr) && pure(&it.index),
        Expr::Binary(it) => !is_assignment(it.op) && pure(&it.left) && pure(&it.right),
        Expr::Range(it) => it.start.iter().chain(&it.end).all(|end| pure(end)),
        Expr::Array(it) => it.elems.iter().all(pure),
        Expr::Tuple(it) => it.elems.iter().all(pure),
        Expr::Struct(it) => it.rest.is_none() && it.fields.iter().all(|field| pure(&field.expr)),
        Expr::Block(it) => matches!(&it.block.stmts[..], [Stmt::Expr(value, None)] if pure(value)),
        Expr::If(it) => {
            pure(&it.cond)
                && matches!(&it.then_branch.stmts[..], [Stmt::Expr(value, None)] if pure(value))
                && it.else_branch.as_ref().is_some_and(|(_, otherwise)| pure(otherwise))
        }
        Expr::Call(call) => is_pure_function(call) && call.args.iter().all(pure),
        Expr::MethodCall(call) => {
            let name = call.method.to_string();
            let receiver = match Path::of(&call.receiver) {
                Some(path) if is_length(expr) && survey.has_free_len(&path) => {
                    path.indices().all(pure)
                }
                _ => pure(&call.receiver),
            };
            let is_known = is_length(expr)
                || survey.is_range(expr)
                || is_grid(&call.receiver)
                || INTEGER_METHODS.contains(&name.as_str())
                || NUMBER_METHODS.contains(&name.as_str());
            is_known && receiver && call.args.iter().all(pure)
        }
        _ => false,
    }
}

fn is_length(expr: &Expr) -> bool {
    method_of(expr, "len", 0).or(method_of(expr, "is_empty", 0)).is_some()
}

fn owner(call: &syn::ExprCall) -> Option<String> {
    let Expr::Path(function) = bare(&call.func) else { return None };
    Some(function.path.segments.iter().nth_back(1)?.ident.to_string())
}

fn is_grid(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::MethodCall(call) => is_grid(&call.receiver),
        Expr::Call(call) => owner(call).is_some_and(|name| name == "Grid"),
        _ => false,
    }
}

fn is_pure_function(call: &syn::ExprCall) -> bool {
    let Expr::Path(function) = bare(&call.func) else { return false };
    let named = |name| function.path.segments.last().is_some_and(|last| last.ident == name);
    let is_value_type = |name: String| {
        is_number_type(&name) || ["f16", "bf16", "Grid", "Pitch"].contains(&name.as_str())
    };
    is_constructor(call)
        || owner(call).is_some_and(is_value_type)
        || ["chunks", "split", "size_of"].into_iter().any(named)
}

/// The host code within an argument: all of it, or only the indices of a marked place.
pub fn host_parts<'a>(survey: &Survey, argument: &'a Expr) -> Vec<&'a Expr> {
    let place = Mark::of(argument).map(|mark| mark.place);
    let handle = survey.handle(argument).map(|_| place.unwrap_or(argument));
    if let Some(command) = survey.command(argument) {
        command_parts(survey, command)
    } else if let Some(path) = place.or(handle).and_then(Path::of) {
        path.indices().collect()
    } else if let Some(counted) = form::counted_by(argument) {
        let mut parts = host_parts(survey, &counted.args[0]);
        let mut grid = argument;
        while let Expr::MethodCall(call) = bare(grid) {
            parts.extend(&call.args);
            grid = &call.receiver;
        }
        parts
    } else {
        match bare(argument) {
            Expr::Array(it) => it.elems.iter().flat_map(|it| host_parts(survey, it)).collect(),
            Expr::Tuple(it) => it.elems.iter().flat_map(|it| host_parts(survey, it)).collect(),
            Expr::Repeat(it) => host_parts(survey, &it.expr),
            _ => vec![argument],
        }
    }
}

fn command_parts<'a>(survey: &Survey, command: Command<'a>) -> Vec<&'a Expr> {
    let mut arguments: Vec<_> = command.call.args.iter().collect();
    if matches!(command.verb, Verb::Launch | Verb::Run | Verb::Call)
        && let Some(Expr::Call(inner)) = command.call.args.first().map(bare)
    {
        arguments.splice(..1, &inner.args);
    }
    arguments.push(&command.call.receiver);
    arguments.into_iter().flat_map(|argument| host_parts(survey, argument)).collect()
}

/// The host code in the header of a `for` loop.
pub fn source_parts<'a>(source: &Source<'a>) -> Vec<&'a Expr> {
    let parts = |source: &Source<'a>| match &source.kind {
        Kind::List { list, size, .. } => {
            Path::of(list).iter().flat_map(Path::indices).chain(*size).collect()
        }
        Kind::Counted(_, _, count) => vec![*count],
        Kind::Zip(..) | Kind::Enumerate { .. } | Kind::Rev(_) => Vec::new(),
        Kind::Range(_) | Kind::Chunks(_) | Kind::Opaque => vec![source.expr],
    };
    source.parts().into_iter().flat_map(parts).collect()
}

/// Looks for what stops some code from being one segment.
pub struct Segment<'a> {
    survey: &'a Survey,
    /// For the body of a device test, which the host runs once however often the device does: the
    /// variables declared in it. It may change no other, and wait for no other event.
    own: Option<Vec<BindingId>>,
    loops: usize,
}

/// The statement in the way, and why.
pub type Obstacle<'a> = (&'a Expr, &'static str);

const HOST_CODE: &str = "it is host code";

impl<'a> Segment<'a> {
    /// What stops `#[graph]` from applying to an expression.
    pub fn graph(survey: &'a Survey, expr: &'a Expr) -> Result<(), Obstacle<'a>> {
        Self { survey, own: None, loops: 0 }.statement(expr)
    }

    /// Whether a `while` or an `if` tests a flag on the device and needs nothing of the host.
    pub fn is_device_test(survey: &'a Survey, expr: &'a Expr) -> bool {
        let mut body = Self { survey, own: Some(Vec::new()), loops: 0 };
        let is_test = |condition: &Expr| {
            survey
                .command(condition)
                .is_some_and(|it| it.verb == Verb::Test && it.call.args.len() == 1)
                && host_parts(survey, condition).into_iter().all(|part| is_pure(survey, part))
        };
        match expr {
            Expr::While(it) => is_test(&it.cond) && body.block(&it.body).is_ok(),
            Expr::If(it) => is_test(&it.cond) && body.branches(it).is_ok(),
            _ => false,
        }
    }

    fn block(&mut self, block: &'a Block) -> Result<(), Obstacle<'a>> {
        block.stmts.iter().try_for_each(|stmt| match stmt {
            Stmt::Expr(expr, _) => self.statement(expr),
            Stmt::Local(local) => {
                self.own.iter_mut().for_each(|own| own.extend(mentions(&local.pat)));
                let Some(init) = &local.init else { return Ok(()) };
                match &init.diverge {
                    Some((_, otherwise)) => Err((&**otherwise, "it may leave")),
                    None => self.value(&init.expr),
                }
            }
            Stmt::Item(_) | Stmt::Macro(_) => Ok(()),
        })
    }

    fn branches(&mut self, branch: &'a syn::ExprIf) -> Result<(), Obstacle<'a>> {
        self.block(&branch.then_branch)?;
        branch.else_branch.iter().try_for_each(|(_, otherwise)| self.statement(otherwise))
    }

    fn repeated(&mut self, body: &'a Block) -> Result<(), Obstacle<'a>> {
        self.loops += 1;
        let found = self.block(body);
        self.loops -= 1;
        found
    }

    fn statement(&mut self, expr: &'a Expr) -> Result<(), Obstacle<'a>> {
        match bare(expr) {
            test if Self::is_device_test(self.survey, test) => Ok(()),
            Expr::Block(it) => self.block(&it.block),
            Expr::If(it) => self.value(&it.cond).and_then(|()| self.branches(it)),
            Expr::While(it) => self.value(&it.cond).and_then(|()| self.repeated(&it.body)),
            Expr::Loop(it) => self.repeated(&it.body),
            Expr::Match(it) if !it.arms.iter().any(|arm| matches!(arm.pat, syn::Pat::Guard(_))) => {
                self.value(&it.expr)?;
                it.arms.iter().try_for_each(|arm| self.statement(&arm.body))
            }
            Expr::ForLoop(it) => {
                let source = Source::of(&it.expr, None);
                if self.own.is_some() && source.parts().into_iter().any(|it| self.may_advance(it)) {
                    return Err((&it.expr, HOST_CODE));
                }
                let parts = source_parts(&source);
                parts.into_iter().try_for_each(|part| self.value(part))?;
                self.repeated(&it.body)
            }
            Expr::Break(syn::ExprBreak { label: None, expr: None, .. })
            | Expr::Continue(syn::ExprContinue { label: None, .. })
                if self.loops > 0 =>
            {
                Ok(())
            }
            Expr::Break(_) | Expr::Continue(_) | Expr::Return(_) => Err((expr, "it leaves")),
            Expr::Assign(it) => self.assignment(expr, &it.left, &it.right),
            Expr::Binary(it) if is_assignment(it.op) => self.assignment(expr, &it.left, &it.right),
            Expr::Tuple(unit) if unit.elems.is_empty() => Ok(()),
            _ if self.own.is_none() && self.renames(expr) => Ok(()),
            _ if self.survey.command(expr).is_some() => self.value(expr),
            _ => Err((expr, HOST_CODE)),
        }
    }

    /// Whether a loop could use up an iterator that outlives it.
    fn may_advance(&self, source: &Source) -> bool {
        let Kind::List { list, borrow, .. } = source.kind else { return false };
        borrow != Borrow::Shared
            && Path::of(list).is_none_or(|path| !self.survey.has_free_len(&path))
    }

    fn renames(&self, expr: &Expr) -> bool {
        let is_ours = |id: &BindingId| {
            self.survey.roots.contains_key(id) || self.survey.handles.contains_key(id)
        };
        let is_renaming = call_of(expr, "swap", 2).or(call_of(expr, "drop", 1)).is_some()
            || method_of(expr, "swap", 2).is_some();
        is_renaming && mentions(expr).iter().any(is_ours)
    }

    fn assignment(&self, all: &'a Expr, to: &'a Expr, value: &'a Expr) -> Result<(), Obstacle<'a>> {
        let is_own = |own: &Vec<_>| variable(to).is_some_and(|id| own.contains(&id));
        if !self.own.as_ref().is_none_or(is_own) {
            return Err((all, HOST_CODE));
        }
        self.value(to).and_then(|()| self.value(value))
    }

    fn value(&self, expr: &'a Expr) -> Result<(), Obstacle<'a>> {
        let mut reason = None;
        form::any_part(expr, |part| {
            reason = self.survey.command(part).and_then(|command| self.forbids(command.verb));
            let event = variable(part)
                .filter(|id| self.survey.handles.get(id).is_some_and(|it| !it.is_stream));
            if self.own.as_ref().zip(event).is_some_and(|(own, event)| !own.contains(&event)) {
                reason = Some(HOST_CODE);
            }
            reason.is_some()
        });
        let impure = host_parts(self.survey, expr).into_iter().find(|it| !is_pure(self.survey, it));
        match (reason, impure) {
            (Some(reason), _) => Err((expr, reason)),
            (None, Some(part)) => Err((part, HOST_CODE)),
            (None, None) => Ok(()),
        }
    }

    fn forbids(&self, verb: Verb) -> Option<&'static str> {
        match verb {
            Verb::Sync => Some("it makes the host wait"),
            Verb::Test => Some("its body needs the host, so the host must read the flag"),
            Verb::Run => Some("the other pipeline may hold host code"),
            Verb::Pending | Verb::Timestamp | Verb::Pinned => Some(HOST_CODE),
            Verb::Stream | Verb::StreamWith | Verb::Alloc | Verb::Zeros => {
                self.own.as_ref().map(|_| HOST_CODE)
            }
            _ => None,
        }
    }
}
