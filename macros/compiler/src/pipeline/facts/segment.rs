//! Whether some code can be one segment: a `#[graph]`, or the body of a test on the device.

use syn::visit::Visit;
use syn::{Block, Expr, Stmt};

use super::callee::Callee;
use super::effects::evaluated_parts;
use super::effort::{host_parts, is_slight, source_parts};
use super::inert::is_inert;
use crate::pipeline::facts::Facts;
use crate::pipeline::syntax::form::{self, Verb, call_of, is_assignment, method_of};
use crate::pipeline::syntax::names::{BindingId, bare, mentions, variable};
use crate::pipeline::syntax::path::{Path, Segment as Part, Shape, may_overlap};
use crate::pipeline::syntax::source::{Borrow, Kind, Source};

/// Looks for what stops some code from being one segment.
pub struct Segment<'a> {
    facts: &'a Facts,
    /// For the body of a device test, which the host runs once however often the device does: the
    /// variables declared in it. It may change no other, and wait for no other event.
    own: Option<Vec<BindingId>>,
    loops: usize,
    /// The body has a `run`, and so may make buffers as its callees do.
    has_run: bool,
}

/// The statement in the way, and why.
pub type Obstacle<'a> = (&'a dyn quote::ToTokens, &'static str);

/// The statements and the condition of `loop { statements; if !condition { break } }`.
pub fn final_test(repeat: &syn::ExprLoop) -> Option<(&[Stmt], &Expr)> {
    let (Stmt::Expr(Expr::If(last), _), rest) = repeat.body.stmts.split_last()? else {
        return None;
    };
    let Expr::Unary(syn::ExprUnary { op: syn::UnOp::Not(_), expr: condition, .. }) =
        bare(&last.cond)
    else {
        return None;
    };
    let [Stmt::Expr(Expr::Break(exit), _)] = &last.then_branch.stmts[..] else { return None };
    let is_plain = exit.label.is_none()
        && exit.expr.is_none()
        && exit.attrs.is_empty()
        && last.attrs.is_empty()
        && last.else_branch.is_none();
    is_plain.then_some((rest, condition))
}

/// The variables that an expression declares, except in a `let` whose value `is_spared`.
fn declared_in(expr: &Expr, is_spared: &dyn Fn(&Expr) -> bool) -> Vec<BindingId> {
    struct Search<'a>(Vec<BindingId>, &'a dyn Fn(&Expr) -> bool);

    impl Visit<'_> for Search<'_> {
        fn visit_pat(&mut self, pattern: &syn::Pat) {
            self.0.extend(mentions(pattern));
        }

        fn visit_local(&mut self, local: &syn::Local) {
            if !local.init.as_ref().is_some_and(|init| (self.1)(&init.expr)) {
                syn::visit::visit_local(self, local);
            }
        }
    }

    let mut search = Search(Vec::new(), is_spared);
    search.visit_expr(expr);
    search.0
}

pub fn has_run(facts: &Facts, expr: &Expr) -> bool {
    form::any_part(expr, |part| facts.command(part).is_some_and(|it| it.verb == Verb::Run))
}

/// Only the host can find out which buffer such a variable is. One that a recorded callee gives is new, as
/// is one that the body makes.
fn declares_buffers(facts: &Facts, expr: &Expr) -> bool {
    let is_new = |value: &Expr| {
        facts
            .command(value)
            .is_some_and(|it| matches!(it.verb, Verb::Run | Verb::Alloc | Verb::Zeros))
    };
    declared_in(expr, &is_new).iter().any(|id| facts.roots.contains_key(id))
}

/// Whether an `if` with a `run` may move a variable, which a body that stays on the device cannot.
/// Any use may, unless it visibly borrows or copies.
fn may_move(facts: &Facts, test: &Expr) -> bool {
    struct Search<'a> {
        facts: &'a Facts,
        own: Vec<BindingId>,
        has_found: bool,
    }

    impl Search<'_> {
        /// A use that moves nothing if it is of a place.
        fn keeps(&mut self, expr: &Expr) {
            match Path::of(expr) {
                Some(path) => path.indices().for_each(|index| self.visit_expr(index)),
                None => self.visit_expr(expr),
            }
        }
    }

    impl Visit<'_> for Search<'_> {
        fn visit_expr(&mut self, expr: &Expr) {
            let facts = self.facts;
            match (bare(expr), facts.command(expr).map(|it| it.verb)) {
                _ if facts.gpu(expr).is_some() => {}
                (_, Some(Verb::Launch | Verb::Fill)) => {
                    host_parts(facts, expr).into_iter().for_each(|part| self.keeps(part));
                }
                (Expr::Reference(it), _) => self.keeps(&it.expr),
                (Expr::Cast(it), _) => self.keeps(&it.expr),
                (Expr::MethodCall(it), _) if BORROWING.iter().any(|name| it.method == name) => {
                    self.keeps(&it.receiver);
                }
                _ if let Some(id) = variable(expr) => {
                    self.has_found |= !(facts.reference(id).is_some()
                        || facts.seems_number(expr)
                        || facts.numbers.contains_key(&id)
                        || facts.handles.contains_key(&id)
                        || self.own.contains(&id));
                }
                _ => syn::visit::visit_expr(self, expr),
            }
        }
    }

    const BORROWING: &[&str] = &["is_empty", "iter", "iter_mut", "len"];
    matches!(test, Expr::If(_)) && has_run(facts, test) && {
        let mut search = Search { facts, own: declared_in(test, &|_| false), has_found: false };
        search.visit_expr(test);
        search.has_found
    }
}

/// Whether a launch or a call is of a variable, which may be a closure with effects.
pub(super) fn calls_variable(command: form::Command) -> bool {
    let argument = command.call.args.first().map(bare);
    matches!(argument, Some(Expr::Call(call)) if variable(&call.func).is_some())
}

const HOST_CODE: &str = "it is host code";

impl<'a> Segment<'a> {
    /// What stops `#[graph]` from applying to an expression.
    pub fn graph(facts: &'a Facts, expr: &'a Expr) -> Result<(), Obstacle<'a>> {
        Self { facts, own: None, loops: 0, has_run: false }.statement(expr)
    }

    /// Whether a test stays on the device. Where that `is_demanded`, rustc may refuse its body.
    pub fn stays_on_device(facts: &'a Facts, expr: &'a Expr, is_demanded: bool) -> bool {
        Self::is_device_test(facts, expr) && (is_demanded || !may_move(facts, expr))
    }

    fn body_of(facts: &'a Facts, test: &Expr) -> Self {
        Self { facts, own: Some(Vec::new()), loops: 0, has_run: has_run(facts, test) }
    }

    /// Whether a loop or an `if` tests a flag on the device and needs nothing of the host.
    fn is_device_test(facts: &'a Facts, expr: &'a Expr) -> bool {
        let mut body = Self::body_of(facts, expr);
        let is_test = |condition: &Expr| {
            facts
                .command(condition)
                .is_some_and(|it| it.verb == Verb::Test && it.call.args.len() == 1)
                && host_parts(facts, condition).into_iter().all(|part| is_inert(facts, part))
        };
        let is_possible = match expr {
            Expr::While(it) => is_test(&it.cond) && body.trip(&it.body.stmts, expr),
            Expr::If(it) => is_test(&it.cond) && body.branches(it).is_ok(),
            Expr::Loop(it) => final_test(it).is_some_and(|(rest, test)| {
                let is_outer = |id: &BindingId| !rest.iter().any(|stmt| matches!(stmt, Stmt::Local(local) if mentions(&local.pat).contains(id)));
                is_test(test) && mentions(test).iter().all(is_outer) && body.trip(rest, expr)
            }),
 _ => false,
 };
        is_possible && !declares_buffers(facts, expr)
    }

    /// Whether the device can repeat these statements, which are the body of `repeat`.
    fn trip(&mut self, stmts: &'a [Stmt], repeat: &Expr) -> bool {
        let (mut swapped, own) =
            (Vec::<(BindingId, Shape)>::new(), declared_in(repeat, &|_| false));
        for stmt in stmts {
            let Some(operands) = self.swap(stmt) else {
                if self.stmt(stmt).is_err() {
                    return false;
                }
                continue;
            };
            // Two trips must give every name its buffer back.
            for path in operands {
                let (root, shape) = self.facts.shape(&path);
                let meets =
                    |(other, part): &(_, Shape)| *other == root && may_overlap(part, &shape);
                if swapped.iter().any(meets) || own.contains(&path.base) {
                    return false;
                }
                swapped.push((root, shape));
            }
        }
        true
    }

    /// The operands of `swap(&mut a, &mut b);`, if each may be one buffer, and has no index.
    fn swap(&self, stmt: &'a Stmt) -> Option<[Path<'a>; 2]> {
        let Stmt::Expr(expr @ Expr::Call(_), _) = stmt else { return None };
        let (facts, call) = (self.facts, call_of(expr, "swap", 2)?);
        let operand = |written: &'a Expr| {
            let path = Path::of(facts.swap_operand(written)?)?;
            let (root, shape) = facts.shape(&path);
            let may_repoint = path.hops.is_empty() && facts.pointers.contains(&path.base);
            let is_plain = (facts.is_buffer(root, &shape) || facts.is_whole(root, &shape))
                && !shape.contains(&Part::Element)
                && path.indices().next().is_none()
                && !facts.untraced.contains_key(&root);
            Some(path).filter(|_| is_plain && !may_repoint && call.attrs.is_empty())
        };
        Some([operand(&call.args[0])?, operand(&call.args[1])?])
    }

    /// Whether an expression is a test on the device that may stand here.
    fn is_inner_test(&self, expr: &'a Expr) -> bool {
        let is_swap = |part: &Expr| call_of(part, "swap", 2).is_some();
        Self::is_device_test(self.facts, expr)
            && (self.own.is_none() || !form::any_part(expr, is_swap))
    }

    /// The statement that keeps the body of a test from the device, if one does.
    fn obstacle_in_body(&self, expr: &'a Expr) -> Option<Obstacle<'a>> {
        let (condition, stmts) = match expr {
            Expr::If(it) => (&*it.cond, &it.then_branch.stmts[..]),
            Expr::While(it) => (&*it.cond, &it.body.stmts[..]),
            Expr::Loop(it) => final_test(it).map(|(stmts, test)| (test, stmts))?,
            _ => return None,
        };
        // Only a graph's obstacle is reported.
        self.facts.command(condition).filter(|it| it.verb == Verb::Test && self.own.is_none())?;
        let mut body = Self::body_of(self.facts, expr);
        stmts.iter().filter(|it| self.swap(it).is_none()).find_map(|it| body.stmt(it).err())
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
            test if self.is_inner_test(test) => Ok(()),
            test if let Some(obstacle) = self.obstacle_in_body(test) => Err(obstacle),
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
                let is_unknown = |part: &&Source| matches!(part.kind, Kind::Opaque);
                if self.own.is_some() && source.parts().iter().any(is_unknown) {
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
            _ if self.facts.command(expr).is_some() => self.value(expr),
            Expr::Try(_) if form::any_part(expr, |part| self.facts.gpu(part).is_some()) => {
                Err((expr, "it is host code, and a pipeline is a step only in `stream.run(..)`"))
            }
            _ => Err((expr, HOST_CODE)),
        }
    }

    /// Whether a loop could use up an iterator that outlives it.
    fn may_advance(&self, source: &Source) -> bool {
        let Kind::List { list, borrow, .. } = source.kind else { return false };
        borrow != Borrow::Shared
            && Path::of(list).is_none_or(|path| !self.facts.has_free_len(&path))
    }

    fn renames(&self, expr: &Expr) -> bool {
        let is_ours = |id: &BindingId| {
            self.facts.roots.contains_key(id) || self.facts.handles.contains_key(id)
        };
        let is_renaming = call_of(expr, "swap", 2).or(call_of(expr, "drop", 1)).is_some()
            || method_of(expr, "swap", 2).is_some()
            || self.facts.pushed_event(expr).is_some()
            || self.facts.pushed_stream(expr).is_some();
        is_renaming && mentions(expr).iter().any(is_ours)
    }

    fn assignment(&self, all: &'a Expr, to: &'a Expr, value: &'a Expr) -> Result<(), Obstacle<'a>> {
        let is_own = |own: &Vec<_>| variable(to).is_some_and(|id| own.contains(&id));
        if !self.own.as_ref().is_none_or(is_own) {
            return Err((all, HOST_CODE));
        }
        let is_run = self.facts.command(value).is_some_and(|it| it.verb == Verb::Run);
        // A variable that gets a callee's buffer is not read.
        if !(is_run && variable(to).is_some()) {
            self.value(to)?;
        }
        self.value(value)
    }

    fn value(&self, expr: &'a Expr) -> Result<(), Obstacle<'a>> {
        let mut reason = None;
        form::any_part(expr, |part| {
            reason = self.facts.command(part).and_then(|command| self.forbids(command));
            if self.own.is_some() && self.facts.command(part).is_some_and(calls_variable) {
                reason = Some(HOST_CODE);
            }
            let event = variable(part)
                .filter(|id| self.facts.handles.get(id).is_some_and(|it| !it.is_stream));
            if self.own.as_ref().zip(event).is_some_and(|(own, event)| !own.contains(&event)) {
                reason = Some(HOST_CODE);
            }
            reason.is_some()
        });
        // A function that computes a step's argument from numbers alone has no way to end a graph.
        let is_helper = |part: &Expr| {
            let is_ours = |id: &BindingId| {
                let facts = self.facts;
                facts.roots.contains_key(id)
                    || facts.aliases.contains_key(id)
                    || facts.lenders.contains(id)
                    || facts.is_gpu_variable(*id)
            };
            let Expr::Call(call) = bare(part) else { return false };
            self.facts.command(expr).is_some()
                && call.args.iter().all(|it| is_slight(self.facts, it))
                && !mentions(part).iter().any(is_ours)
        };
        let is_allowed = |part: &Expr| match self.own {
            Some(_) => is_inert(self.facts, part),
            None => is_slight(self.facts, part) || is_helper(part),
        };
        let impure = evaluated_parts(self.facts, expr).into_iter().find(|it| !is_allowed(it));
        match (reason, impure) {
            (Some(reason), _) => Err((expr, reason)),
            (None, Some(part)) => Err((part, HOST_CODE)),
            (None, None) => Ok(()),
        }
    }

    fn forbids(&self, command: form::Command) -> Option<&'static str> {
        match command.verb {
            Verb::Sync => Some("it makes the host wait"),
            Verb::Test => Some("its body needs the host, so the host must read the flag"),
            Verb::Run if self.own.is_some() && matches!(Callee::of(command), Callee::Unknown) => {
                Some(
                    "the host must read the flag for a function that is not called as `name(..)`, \
                     `value.name(..)` or `Self::name(..)`",
                )
            }
            Verb::WaitPending => Some("it waits for work outside the graph"),
            Verb::Pending | Verb::Timestamp | Verb::Pinned | Verb::IsReady => Some(HOST_CODE),
            Verb::Alloc | Verb::Zeros if self.has_run => None,
            Verb::Stream | Verb::StreamWith | Verb::Alloc | Verb::Zeros => {
                self.own.as_ref().map(|_| HOST_CODE)
            }
            _ => None,
        }
    }
}
