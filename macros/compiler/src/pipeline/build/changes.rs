//! What a statement's host code may change, and so what the proof may not rely on within it.

use syn::{Expr, Macro};

use super::{Builder, Trust};
use crate::pipeline::facts::Facts;
use crate::pipeline::facts::effort::is_slight;
use crate::pipeline::syntax::form::{Verb, any_part, call_of, has_macro};
use crate::pipeline::syntax::macros;
use crate::pipeline::syntax::names::{BindingId, bare, mentions, variable};
use crate::pipeline::syntax::path::{Path, Segment, Shape, may_overlap};
use crate::pipeline::syntax::uses::{Context, Usage, Uses};
use crate::pipeline::tree::{self, Anchored, Change, Effort, Key, KeyPart};

/// What the present statement may change. Its own reads of these tell nothing.
#[derive(Clone, Default)]
pub struct Unsteady {
    changes: Vec<Change>,
    /// The variables that a macro is given, which could shadow them for a while.
    given: Vec<BindingId>,
    /// The buffers and lists whose lengths may change.
    resized: Vec<(BindingId, Shape)>,
    /// The statement is part of a piece of host code, whose changes count too.
    pub is_inherited: bool,
}

impl Builder<'_> {
    /// Builds one statement, which evaluates `uses`, of which `host` is host code.
    pub(super) fn anchored(
        &mut self,
        uses: &[(&Expr, Usage)],
        host: &[&Expr],
        build: impl FnOnce(&mut Self) -> tree::Expr,
    ) -> tree::Expr {
        let (before, outer) = (self.gap(), self.unsteady.clone());
        if !outer.is_inherited {
            self.unsteady = Unsteady::default();
        }
        for part in host.iter().filter(|part| !is_trivial(part)) {
            Resizes(self).walk(&mut (*part).clone(), Usage::Value, &Context::default());
        }
        // So may a `run` that is only part of the statement.
        for (expr, _) in uses {
            any_part(expr, |part| {
                let is_whole = uses.len() == 1 && std::ptr::eq(bare(part), bare(expr));
                if !is_whole && self.facts.command(part).is_some_and(|it| it.verb == Verb::Run) {
                    Resizes(self).walk(&mut part.clone(), Usage::Value, &Context::default());
                }
                false
            });
        }
        let facts = self.facts;
        let mut search = Changes { builder: self, found: Vec::new() };
        for (expr, usage) in uses.iter().filter(|(expr, _)| !names_only_handles(facts, expr)) {
            search.builder.note_alias_uses(expr);
            let unseen = search.builder.within_reach();
            if !unseen.is_empty() && has_macro(expr) {
                unseen.iter().for_each(|it| search.builder.note_alias_uses(it));
            }
            search.walk(&mut (*expr).clone(), usage.clone(), &Context::default());
        }
        let changes = search.found;
        self.unsteady.changes.extend(changes.iter().cloned());

        let effort = host.iter().map(|part| self.effort(part)).max().unwrap_or(Effort::Slight);
        let is_command = || uses.iter().any(|(expr, _)| self.facts.command(expr).is_some());
        let effort = if effort == Effort::Any && is_command() { Effort::Argument } else { effort };
        let here = self.here;
        let value = self.with(|here| here.gap = before, build);
        self.unsteady = outer;
        tree::Expr::Anchored(Box::new(Anchored {
            at: here.at,
            position: here.position,
            may_be_needless: here.may_be_needless,
            effort,
            changes,
            has_gaps: true,
            before,
            value,
            after: self.gap(),
        }))
    }

    fn effort(&self, host: &Expr) -> Effort {
        let is_ours = |part: &Expr| {
            self.facts.gpu(part).is_some()
                || variable(part).is_some_and(|id| self.holds_buffers(id))
        };
        let may_fail = any_part(host, |part| matches!(part, Expr::Try(_)))
            || self.here.within.result && call_of(host, "Ok", 1).is_none();
        if self.here.within.device_test || is_slight(self.facts, host) {
            Effort::Slight
        } else if may_fail && any_part(host, is_ours) {
            Effort::Call
        } else {
            Effort::Any
        }
    }

    /// Whether reading a value in the present statement gives the value that the proof has.
    pub(super) fn is_steady(&self, key: &Key) -> bool {
        self.follows(key.variable)
            && !self.is_given(key.variable)
            && !self.unsteady.changes.iter().any(|change| change.reaches(key))
    }

    /// Whether a macro in the present statement is given a variable.
    pub(super) fn is_given(&self, id: BindingId) -> bool {
        self.unsteady.given.contains(&id)
    }

    /// Whether a buffer or a list keeps its length throughout the present statement.
    pub(super) fn keeps_length(&self, path: &Path) -> bool {
        let (root, shape) = self.facts.shape(path);
        self.changed_depth(root, &shape).is_none()
    }

    /// How far from its root is the outermost holder of a place that the present statement may change.
    pub(super) fn changed_depth(&self, root: BindingId, shape: &Shape) -> Option<usize> {
        let holds = |(other, part): &&(BindingId, Shape)| {
            *other == root && part.len() <= shape.len() && may_overlap(part, shape)
        };
        self.unsteady.resized.iter().filter(holds).map(|(_, part)| part.len()).min()
    }

    /// Whether the proof has a variable for the length of a list that holds no buffers.
    pub(super) fn follows_length(&mut self, path: &Path) -> bool {
        path.indices().next().is_none()
            && self.follows(path.base)
            && self.facts.lengths.contains(&Facts::key(path).then(KeyPart::Length))
            && (self.facts.handles.contains_key(&path.base) || self.trusts(Trust::Types))
    }

    /// Whether a macro with a standard name is taken for the standard one. That is needed where
    /// it holds a command, and may help where it names something that the proof follows.
    pub(super) fn trusts_macro(&mut self, mac: &Macro) -> bool {
        let Some(arguments) = macros::arguments(mac) else { return false };
        // The code that confirms it would cut short the lives of its temporaries.
        if self.here.within.extension && mac.path.is_ident("format_args") {
            return false;
        }
        let matters = |id: &BindingId| self.holds_buffers(*id) || self.follows(*id);
        self.tracks_caller && macros::standard(mac).is_some()
            || arguments.exprs.iter().any(|argument| self.facts.has_commands(argument))
            || (mentions(&mac.tokens).iter().any(matters)
                || !self.known.leaked.is_empty() && macros::standard(mac).is_some())
                && self.trusts(Trust::Macros)
    }
}

/// Whether this is a command such as `s.wait(e)`, which has no host code to look through.
fn names_only_handles(facts: &Facts, expr: &Expr) -> bool {
    let Expr::MethodCall(call) = expr else { return false };
    let is_handle = |it: &Expr| variable(it).is_some_and(|id| facts.handles.contains_key(&id));
    is_handle(&call.receiver) && call.args.iter().all(is_handle)
}

fn is_trivial(expr: &Expr) -> bool {
    matches!(expr, Expr::Lit(_))
}

/// Finds what host code may change. A borrow counts when it is taken: rustc lets nothing read the
/// value again until the borrow has ended.
struct Changes<'b, 'a> {
    builder: &'b mut Builder<'a>,
    found: Vec<Change>,
}

impl Changes<'_, '_> {
    fn note(&mut self, key: Key, is_below: bool) {
        let (id, builder) = (key.variable, &self.builder);
        let is_changeable = builder.is_changeable(id);
        if builder.follows(id) && (is_changeable || builder.facts.reference(id) != Some(false)) {
            let is_below = is_below || (key.path.is_empty() && !is_changeable);
            self.found.push(Change { key, is_below });
        }
    }
}

impl Uses for Changes<'_, '_> {
    fn place(&mut self, expr: &mut Expr, usage: Usage, context: &Context) {
        let Some(path) = Path::of(expr) else { return };
        for index in path.indices() {
            self.walk(&mut index.clone(), Usage::Value, context);
        }
        if !self.builder.follows(path.base) || self.builder.facts.handles.contains_key(&path.base) {
            return;
        }
        let key = Facts::key(&path);
        match usage {
            Usage::Shared => {}
            // The call is rewritten to one that rustc confirms to be a list's.
            Usage::Method(name)
                if (name == "len" || name == "is_empty") && self.builder.follows_length(&path) => {}
            Usage::Method(name) => {
                let only_reads = self.builder.facts.only_reads_number(&path, &name);
                let is_in_owner =
                    !key.path.is_empty() && self.builder.facts.reference(path.base) != Some(false);
                if only_reads && (is_in_owner || self.builder.is_changeable(path.base)) {
                    self.builder.tables.bare_integers.insert(key.clone());
                }
                self.note(key, only_reads);
            }
            Usage::Value => self.note(key, true),
            Usage::Exclusive => self.note(key, false),
        }
    }

    fn token(&mut self, name: &Expr, _: &Context) {
        if let Some(id) = variable(name) {
            self.builder.unsteady.given.push(id);
            self.note(Key::of(id), false);
        }
    }

    fn within_reach(&self) -> Vec<Expr> {
        self.builder.within_reach()
    }

    fn trusts(&mut self, mac: &Macro) -> bool {
        self.builder.trusts_macro(mac)
    }
}

/// Finds the places whose lengths host code may change.
struct Resizes<'b, 'a>(&'b mut Builder<'a>);

impl Uses for Resizes<'_, '_> {
    fn place(&mut self, expr: &mut Expr, usage: Usage, context: &Context) {
        let Some(path) = Path::of(expr) else { return };
        for index in path.indices() {
            self.walk(&mut index.clone(), Usage::Value, context);
        }
        // A range has its list's shape, but can change only that list's elements.
        let is_part = path.indices().last().is_some_and(|index| self.0.facts.is_range(index));
        let only_reads = match &usage {
            Usage::Shared => true,
            Usage::Method(name) => name == "len" || name == "is_empty",
            Usage::Value | Usage::Exclusive => false,
        };
        if !only_reads && self.0.holds_buffers(path.base) {
            let (root, mut shape) = self.0.facts.shape(&path);
            shape.extend(is_part.then_some(Segment::Element));
            self.0.unsteady.resized.push((root, shape));
        }
    }

    fn token(&mut self, name: &Expr, context: &Context) {
        self.place(&mut name.clone(), Usage::Exclusive, context);
    }

    fn within_reach(&self) -> Vec<Expr> {
        self.0.within_reach()
    }

    fn trusts(&mut self, mac: &Macro) -> bool {
        self.0.trusts_macro(mac)
    }
}
