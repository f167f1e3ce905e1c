//! Which host code is too slight to submit the steps so far for.
//!
//! This is a guess from spelling, and a wrong one costs only speed: the code runs in place either
//! way, and its uses of buffers are checked.

use syn::{Expr, Stmt};

use crate::pipeline::facts::Facts;
use crate::pipeline::facts::inert::number_class;
use crate::pipeline::syntax::form::{
    self, Command, Verb, is_assignment, is_constructor, method_of,
};
use crate::pipeline::syntax::names::bare;
use crate::pipeline::syntax::parameter::is_number_type;
use crate::pipeline::syntax::path::{Mark, Path};
use crate::pipeline::syntax::source::{Kind, Source};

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

/// Methods that find something in a collection.
const LOOKUPS: &[&str] = &[
    "as_deref",
    "as_mut",
    "as_ref",
    "contains_key",
    "enumerate",
    "expect",
    "filter",
    "first",
    "first_mut",
    "get",
    "get_mut",
    "is_none",
    "is_some",
    "iter",
    "iter_mut",
    "last",
    "last_mut",
    "rev",
    "split_at",
    "split_at_mut",
    "split_first",
    "split_first_mut",
    "split_last",
    "split_last_mut",
    "unwrap",
    "unwrap_or",
    "values",
    "values_mut",
    "zip",
];

/// Whether some number, a 16-bit float included, has a method of this name that only reads it.
pub fn is_number_method(name: &str) -> bool {
    number_class(name).is_some() || name == "to_f32"
}

/// Whether an expression seems only to compute a value from variables.
pub fn is_slight(facts: &Facts, expr: &Expr) -> bool {
    let slight = |expr: &Expr| is_slight(facts, expr);
    if let Some(path) = Path::of(expr) {
        return path.indices().all(slight);
    }
    match bare(expr) {
        Expr::Lit(_) | Expr::Path(_) => true,
        Expr::Unary(it) => slight(&it.expr),
        Expr::Let(it) => slight(&it.expr),
        Expr::Closure(it) => slight(&it.body),
        Expr::Cast(it) => slight(&it.expr),
        Expr::Field(it) => slight(&it.base),
        Expr::Reference(it) => slight(&it.expr),
        Expr::Repeat(it) => slight(&it.expr),
        Expr::Index(it) => slight(&it.expr) && slight(&it.index),
        Expr::Binary(it) => !is_assignment(it.op) && slight(&it.left) && slight(&it.right),
        Expr::Range(it) => it.start.iter().chain(&it.end).all(|end| slight(end)),
        Expr::Array(it) => it.elems.iter().all(slight),
        Expr::Tuple(it) => it.elems.iter().all(slight),
        Expr::Struct(it) => it.rest.is_none() && it.fields.iter().all(|field| slight(&field.expr)),
        Expr::Block(it) => {
            matches!(&it.block.stmts[..], [Stmt::Expr(value, None)] if slight(value))
        }
        Expr::If(it) => {
            slight(&it.cond)
                && matches!(&it.then_branch.stmts[..], [Stmt::Expr(value, None)] if slight(value))
                && it.else_branch.as_ref().is_some_and(|(_, otherwise)| slight(otherwise))
        }
        Expr::Call(call) => is_slight_function(call) && call.args.iter().all(slight),
        Expr::MethodCall(call) => {
            let name = call.method.to_string();
            let is_known = is_length(expr)
                || facts.is_range(expr)
                || is_grid(&call.receiver)
                || is_number_method(&name)
                || LOOKUPS.contains(&name.as_str());
            is_known && slight(&call.receiver) && call.args.iter().all(slight)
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

pub(super) fn is_grid(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::MethodCall(call) => is_grid(&call.receiver),
        Expr::Call(call) => owner(call).is_some_and(|name| name == "Grid"),
        _ => false,
    }
}

fn is_slight_function(call: &syn::ExprCall) -> bool {
    let Expr::Path(function) = bare(&call.func) else { return false };
    let named = |name| function.path.segments.last().is_some_and(|last| last.ident == name);
    let is_value_type = |name: String| {
        is_number_type(&name) || ["f16", "bf16", "cmp", "Grid", "Pitch"].contains(&name.as_str())
    };
    is_constructor(call)
        || owner(call).is_some_and(is_value_type)
        || ["chunks", "split", "size_of"].into_iter().any(named)
}

/// The host code within an argument: all of it, or only the indices of a marked place.
pub fn host_parts<'a>(facts: &Facts, argument: &'a Expr) -> Vec<&'a Expr> {
    let place = Mark::of(argument).map(|mark| mark.place);
    let handle = facts.handle(argument).map(|_| place.unwrap_or(argument));
    if let Some(command) = facts.command(argument) {
        command_parts(facts, command)
    } else if let Some(path) = place.or(handle).and_then(Path::of) {
        path.indices().collect()
    } else if facts.gpu(argument).is_some() {
        Vec::new()
    } else if let Some(counted) = form::counted_by(argument) {
        let mut parts = host_parts(facts, &counted.args[0]);
        let mut grid = argument;
        while let Expr::MethodCall(call) = bare(grid) {
            parts.extend(&call.args);
            grid = &call.receiver;
        }
        parts
    } else {
        match bare(argument) {
            Expr::Array(it) => it.elems.iter().flat_map(|it| host_parts(facts, it)).collect(),
            Expr::Tuple(it) => it.elems.iter().flat_map(|it| host_parts(facts, it)).collect(),
            Expr::Repeat(it) => host_parts(facts, &it.expr),
            _ => vec![argument],
        }
    }
}

/// The host code within a command.
pub fn command_parts<'a>(facts: &Facts, command: Command<'a>) -> Vec<&'a Expr> {
    let mut arguments: Vec<_> = command.call.args.iter().collect();
    let mut parts = host_parts(facts, &command.call.receiver);
    match (command.verb, command.call.args.first().map(bare)) {
        (Verb::Launch | Verb::Run | Verb::Call, Some(Expr::Call(inner))) => {
            drop(arguments.splice(..1, &inner.args))
        }
        (Verb::Run, Some(Expr::MethodCall(inner))) => {
            match Path::of(&inner.receiver) {
                Some(path) => parts.extend(path.indices()),
                None => parts.extend(host_parts(facts, &inner.receiver)),
            }
            arguments.splice(..1, &inner.args);
        }
        _ => {}
    }
    parts.extend(arguments.into_iter().flat_map(|argument| host_parts(facts, argument)));
    parts
}

/// The host code in the header of a `for` loop.
pub fn source_parts<'a>(source: &Source<'a>) -> Vec<&'a Expr> {
    let parts = |source: &Source<'a>| match &source.kind {
        Kind::List { list, size, .. } => {
            Path::of(list).iter().flat_map(Path::indices).chain(*size).collect()
        }
        Kind::Counted(_, _, count) => vec![*count],
        Kind::Zip(..) | Kind::Enumerate { .. } | Kind::Rev(_) | Kind::Cycle(_) => Vec::new(),
        Kind::Chunks(call) => call.args.iter().collect(),
        Kind::Range(_) | Kind::Opaque => vec![source.expr],
    };
    source.parts().into_iter().flat_map(parts).collect()
}
