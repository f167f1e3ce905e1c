//! Recognises the lists of streams whose length is known only at run time.

use syn::{Expr, Pat, Type};

use super::Facts;
use crate::pipeline::syntax::form::{Command, Verb, call_of, count, length, mapped, method_of};
use crate::pipeline::syntax::names::{BindingId, bare, variable};
use crate::pipeline::syntax::path::{Path, unmarked};

impl Facts {
    fn new_stream<'a>(&self, expr: &'a Expr) -> Option<Command<'a>> {
        self.command(expr).filter(|it| it.verb == Verb::Stream && it.call.args.is_empty())
    }

    /// The `gpu.stream()` in `(0..n).map(|_| gpu.stream()).collect()`, or in `array::from_fn`.
    pub fn pool<'a>(&self, expr: &'a Expr) -> Option<Command<'a>> {
        let maker = match call_of(expr, "from_fn", 1) {
            Some(call) => &call.args[0],
            None => &mapped(expr)?.1.args[0],
        };
        let Expr::Closure(maker) = bare(maker) else { return None };
        self.new_stream(&maker.body)
    }

    /// How many streams such a list seems to have: the length in its type, the `n` of `0..n`, or the
    /// length of what `iter` is called on. The run time confirms it.
    pub(super) fn pool_len(&self, pattern: &Pat, expr: &Expr) -> Option<Expr> {
        self.pool(expr)?;
        if let Pat::Type(typed) = pattern
            && let Type::Array(array) = &*typed.ty
        {
            return Some(array.len.clone()).filter(|len| !matches!(len, Expr::Infer(_)));
        }
        count(&mapped(expr)?.1.receiver).cloned().or_else(|| Self::iterated_list(expr).map(length))
    }

    /// The `list` in `list.iter().map(..).collect()`.
    pub fn iterated_list(expr: &Expr) -> Option<&Expr> {
        let list = unmarked(&method_of(&mapped(expr)?.1.receiver, "iter", 0)?.receiver);
        Path::of(list).map(|_| list)
    }

    /// The list in `list.push(gpu.stream())`, unless it has streams of another `Gpu`.
    pub fn pushed_stream(&self, expr: &Expr) -> Option<BindingId> {
        let call = method_of(expr, "push", 1)?;
        let gpu = |stream: &Expr| self.gpu(&self.new_stream(stream)?.call.receiver);
        let (list, own) = (variable(&call.receiver)?, gpu(&call.args[0])?);
        self.growing.get(&list).is_none_or(|first| gpu(first) == Some(own)).then_some(list)
    }
}
