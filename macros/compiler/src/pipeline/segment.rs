//! Whether some code can be one segment: a `#[graph]`, or the body of a test on the device.

use syn::{Block, Expr, Stmt};

use super::form::{self, Verb, call_of, is_assignment, method_of};
use super::names::{BindingId, bare, mentions, variable};
use super::path::Path;
use super::purity::{host_parts, is_pure, source_parts};
use super::source::{Borrow, Kind, Source};
use super::survey::Survey;

/// Looks for what stops some code from being one segment.
pub struct Segment<'a> {
    survey: &'a Survey,
    /// For the body of a device test, which the host runs once however often the device does: the
    /// variables declared in it. It may change no other, and wait for no other event.
    own: Option<Vec<BindingId>>,
    loops: usize,
}

/// The statement in the way, and why.
pub type Obstacle<'a> = (&'a dyn quote::ToTokens, &'static str);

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
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Result<(), Obstacle<'a>> {
        match stmt {
            Stmt::Expr(expr, _) => self.statement(expr),
            Stmt::Local(local) => {
                self.own.iter_mut().for_each(|own| own.extend(mentions(&local.pat)));
                let Some(init) = &local.init else { return Ok(()) };
                match &init.diverge {
                    Some((_, otherwise)) => Err((otherwise, "it may leave")),
                    None => self.value(&init.expr),
                }
            }
            Stmt::Macro(invocation) => Err((&invocation.mac, HOST_CODE)),
            Stmt::Item(_) => Ok(()),
        }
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
