//! Pipelines that `run` may call while a body that stays on the device is being recorded.
//!
//! That one call stands for any number of trips, or for none, so it must have no effect on the host.
//! The pipeline sees to that itself: before each statement that may have one, it gives up if it is
//! being recorded. The caller's host then takes over, and calls it afresh on each trip.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Expr, ItemFn, Pat, ReturnType, Stmt};

use super::Facts;
use super::alike::Search;
use super::segment::calls_variable;
use crate::pipeline::syntax::form::{Command, Verb, call_of, whole};
use crate::pipeline::syntax::names::{bare, each_ident, variable};
use crate::pipeline::syntax::path::{Mark, Path};

/// Whether a function may be in an `impl`, where no type can stand beside it.
pub fn is_method(function: &ItemFn) -> bool {
    let mut found = function.sig.receiver().is_some();
    each_ident(function.to_token_stream(), &mut |ident| found |= ident == "Self");
    found
}

/// The type of the result, if it is spelt `Result<()>`. A user's error type could have effects.
pub fn plain_result(function: &ItemFn) -> Option<&syn::Type> {
    let ReturnType::Type(_, result) = &function.sig.output else { return None };
    let syn::Type::Path(path) = &**result else { return None };
    let last = path.path.segments.last().filter(|_| path.qself.is_none())?;
    let syn::PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    let is_unit = matches!(
        Vec::from_iter(&list.args)[..],
        [syn::GenericArgument::Type(syn::Type::Tuple(unit))] if unit.elems.is_empty()
    );
    (last.ident == "Result" && is_unit).then_some(result)
}

/// Whether a path may be that of a free function. The name before an associated function's is a
/// type's, and so has a capital.
pub fn is_free_function(function: &Expr) -> bool {
    let Expr::Path(path) = bare(function) else { return false };
    let owner = path.path.segments.iter().nth_back(1).map(|it| it.ident.to_string());
    path.qself.is_none()
        && variable(function).is_none()
        && !owner.is_some_and(|it| it.starts_with(char::is_uppercase))
}

/// Whether `run` calls a free function, and gives it only a `Gpu`, numbers and whole buffers.
pub fn is_plain_run(facts: &Facts, command: Command) -> bool {
    let Some(Expr::Call(call)) = command.call.args.first().map(bare) else { return false };
    let is_whole = |path: Path| {
        !facts.untraced.contains_key(&path.base)
            && path.indices().all(|index| !facts.is_range(index) && is_number(facts, index))
    };
    let is_plain = |argument: &Expr| match Mark::of(argument) {
        Some(mark) => facts.gpu(mark.place).is_some() || Path::of(mark.place).is_some_and(is_whole),
        None => facts.gpu(argument).is_some() || is_number(facts, argument),
    };
    is_free_function(&call.func) && call.args.iter().all(is_plain)
}

fn is_number(facts: &Facts, expr: &Expr) -> bool {
    facts.seems_number(expr) || facts.number_type(expr).is_some()
}

/// If a statement may have no effect, the `bool`s that say whether it has none. The statements of a
/// branch or a loop that `is_followed` are asked about one by one, and not here.
pub fn conditions(facts: &Facts, stmt: &Stmt, is_followed: bool) -> Option<Vec<TokenStream>> {
    let mut search = Search { facts, conditions: Vec::new() };
    let is_inert = match stmt {
        Stmt::Local(local) => local.init.as_ref().is_some_and(|init| {
            local.attrs.is_empty()
                && init.diverge.is_none()
                && search.definition(&local.pat, &init.expr)
        }),
        Stmt::Expr(expr, _) => search.statement(bare(expr), is_followed),
        Stmt::Item(_) | Stmt::Macro(_) => false,
    };
    is_inert.then_some(search.conditions)
}

impl Search<'_> {
    fn definition(&mut self, pattern: &Pat, value: &Expr) -> bool {
        match (pattern, bare(value)) {
            (Pat::Tuple(names), Expr::Tuple(values)) => {
                names.elems.len() == values.elems.len()
                    && names.elems.iter().zip(&values.elems).all(|(a, b)| self.definition(a, b))
            }
            _ if whole(pattern).is_none() => false,
            _ if self.facts.command(value).is_some() => self.step(value),
            _ => self.operands([value]),
        }
    }

    fn statement(&mut self, expr: &Expr, is_followed: bool) -> bool {
        match expr {
            Expr::If(it) => is_followed && self.test(&it.cond),
            Expr::While(it) => is_followed && self.test(&it.cond),
            Expr::Block(_) => is_followed,
            Expr::ForLoop(it) if let Expr::Range(range) = bare(&it.expr) => {
                let mut ends = range.start.iter().chain(&range.end);
                is_followed && ends.all(|end| self.operands([&**end]))
            }
            Expr::Return(it) => it.expr.as_ref().is_some_and(|value| self.success(value)),
            _ => self.success(expr) || self.step(expr),
        }
    }

    fn test(&mut self, condition: &Expr) -> bool {
        self.step(condition) || self.operands([condition])
    }

    /// `Ok(())`, where `Ok` is no function of the user's.
    fn success(&mut self, expr: &Expr) -> bool {
        let Some(call) = call_of(expr, "Ok", 1) else { return false };
        if !matches!(&call.args[0], Expr::Tuple(unit) if unit.elems.is_empty()) {
            return false;
        }
        let written = &call.func;
        self.conditions
            .push(quote!(__rt::is_variant!(#written, ::core::result::Result::<(), ()>::Ok)));
        true
    }

    fn step(&mut self, expr: &Expr) -> bool {
        let Some(command) = self.facts.command(expr) else { return false };
        let is_plain = match command.verb {
            Verb::Stream | Verb::Alloc | Verb::Zeros | Verb::Record | Verb::Wait => true,
            Verb::Copy | Verb::Copy2d | Verb::Fill | Verb::Test => true,
            Verb::Launch => !calls_variable(command),
            Verb::Run => is_plain_run(self.facts, command),
            _ => false,
        };
        is_plain && self.facts.is_traced(expr) && self.parts(expr)
    }
}
