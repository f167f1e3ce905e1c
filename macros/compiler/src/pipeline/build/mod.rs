//! Makes the [`Tree`] of a function's body. No later phase reads Rust's syntax.
//!
//! This phase only recognises. It decides which constructs the proof follows and which are plain
//! host code, but it neither reasons about them nor writes code for them.

mod branch;
mod changes;
mod condition;
mod declare;
mod exit;
mod handle;
mod host;
mod iterate;
mod number;
mod place;
mod recordable;
mod rename;
mod stale;
mod statement;
mod step;

use std::collections::BTreeSet;

use proc_macro2::Ident;
use quote::ToTokens;
use rustc_hash::{FxHashMap, FxHashSet};

use self::changes::Unsteady;
use self::exit::Target;
use self::stale::Aliases;
use super::facts::Facts;
use super::report::{Code, Refusal};
use super::syntax::declarations::Declarations;
use super::syntax::names::{Binding, BindingId, mentions};
use super::syntax::path::Path;
use super::syntax::text::Extent;
use super::tree::{Additions, Chunk, GapId, Position, Refused, Spelling, Tables, Tree};
use crate::order::ir::FlagId;

/// How much the proof may assume. rustc must confirm each assumption, and so may refuse a correct
/// program for it. So the least trust that gives the best verdict is the one that is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    /// Only what is true of almost any program that compiles.
    Little,
    /// Also that `println!` and its kind are the standard ones, and that no macro shadows a number.
    Macros,
    /// Also that fields, lengths and repeated comparisons are plain.
    Types,
}

/// A function that is ready to be built.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub body: &'a syn::Block,
    pub bindings: &'a [Binding],
    pub facts: &'a Facts,
    /// The followed variables that keep the user's hygiene: see `syntax::visible`.
    pub visible: &'a FxHashSet<BindingId>,
    /// A macro that is given a followed variable is taken for an expression, which rustc confirms. As a
    /// statement, it could define another macro that names the variable.
    pub macros_are_expressions: bool,
    /// The function has `#[allow(needless_sync)]`.
    pub may_be_needless: bool,
    /// The body may have attributes. Most have none, and looking in each statement is slow.
    pub has_attributes: bool,
    /// The function has `#[track_caller]`, which a closure round its body would lose.
    pub tracks_caller: bool,
    /// `run` may call the function while a body is being recorded.
    pub is_recordable: bool,
}

/// Returns the tree, and the next level of trust that would give another.
pub fn build(subject: Subject, trust: Trust) -> (Tree, Option<Trust>) {
    let mut builder = Builder {
        facts: subject.facts,
        visible: subject.visible,
        macros_are_expressions: subject.macros_are_expressions,
        bindings: subject.bindings,
        has_attributes: subject.has_attributes,
        tracks_caller: subject.tracks_caller,
        trust,
        wanted: None,
        tables: Tables::default(),
        counts: Counts::default(),
        known: Known::default(),
        aliases: Aliases::default(),
        here: Here {
            at: Extent::at(subject.body.brace_token.span.open()),
            position: Position::Statement,
            may_be_needless: subject.may_be_needless,
            within: Within { guarded: subject.is_recordable, ..Within::default() },
            gap: GapId(0),
            scope: Scope::default(),
        },
        unsteady: Unsteady::default(),
        targets: Vec::new(),
    };
    builder.parameters();
    let body = builder.block(subject.body, Want::Outcome, &[]);
    builder.refuse_stale_aliases();
    let additions =
        Additions { gaps: vec![Vec::new(); builder.counts.gaps], ..Additions::default() };
    (Tree { body, tables: builder.tables, additions }, builder.wanted)
}

struct Builder<'a> {
    facts: &'a Facts,
    visible: &'a FxHashSet<BindingId>,
    macros_are_expressions: bool,
    bindings: &'a [Binding],
    has_attributes: bool,
    tracks_caller: bool,
    trust: Trust,
    /// The least trust that something was not followed for the lack of.
    wanted: Option<Trust>,
    tables: Tables,
    counts: Counts,
    known: Known,
    aliases: Aliases,
    here: Here,
    unsteady: Unsteady,
    /// The loops and labelled blocks around this point, outermost first.
    targets: Vec<Target>,
}

/// How many of each id have been given out.
#[derive(Default)]
struct Counts {
    gaps: usize,
    steps: usize,
    arguments: usize,
    labels: u32,
    scopes: usize,
}

/// What has been declared so far.
#[derive(Default)]
struct Known {
    /// Declared where the proof saw it, and not within one piece of host code.
    live: FxHashSet<BindingId>,
    /// The visible variables whose blocks have ended.
    ended: FxHashSet<BindingId>,
    /// The variables that earlier statements of the open blocks have given to macros.
    leaked: Vec<BindingId>,
    /// The variables that were given events by value.
    own_events: FxHashSet<BindingId>,
    /// The ranges whose ends the proof has kept, and whether each is a `Chunk`.
    ranges: FxHashMap<Chunk, bool>,
    /// Constants and conditions by their text, and by their [`Scope::macros`].
    constants: FxHashMap<(String, usize), usize>,
    flags: FxHashMap<(String, usize), FlagId>,
    /// For a constant's text and [`Scope::items`], the [`Scope::macros`] of its first use.
    constant_scopes: FxHashMap<(String, usize), usize>,
    /// The aliases that a node of the tree gives a place to.
    aliases: FxHashSet<BindingId>,
}

/// The statement that is being built.
#[derive(Clone, Copy)]
struct Here {
    at: Extent,
    position: Position,
    may_be_needless: bool,
    within: Within,
    /// The gap before it.
    gap: GapId,
    scope: Scope,
}

/// The innermost blocks that could give a constant's name another meaning, each by a number.
#[derive(Clone, Copy, Default)]
struct Scope {
    /// It has items.
    items: usize,
    /// It has items, or macros that could declare some.
    macros: usize,
}

#[derive(Clone, Copy, Default)]
struct Within {
    graph: bool,
    /// A body that stays on the device, of which rustc confirms that it has no effect.
    device_test: bool,
    /// A body with a `run`, which gives way to the host before any effect instead.
    guarded_test: bool,
    /// The recording of such a body, this function's or a caller's, may get this far.
    guarded: bool,
    /// The arguments of this many steps.
    steps: u8,
    /// An expression that the function returns.
    result: bool,
    /// Host code under `#[cfg]`, whose fields may not exist.
    conditional: bool,

    /// The value of a `let` that has a type or several branches, which Rust may coerce.
    coercion: bool,
    /// The value of a `let` that may keep temporaries alive.
    extension: bool,
}

/// What becomes of an expression's value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Want {
    /// Nothing that the proof follows.
    Plain,
    /// The pipeline returns it.
    Outcome,
    Events,
    Number {
        is_usize: bool,
    },
}

impl Builder<'_> {
    fn parameters(&mut self) {
        for (index, gpu) in self.facts.gpus.iter().enumerate() {
            self.tables
                .gpu_fields
                .extend(Path::of(&gpu.expr).map(|path| (index, place::typed(&path, &gpu.expr))));
        }
        for (id, parameter) in &self.facts.parameters {
            self.known.live.insert(*id);
            if self.facts.numbers.get(id) == Some(&false)
                && self.follows(*id)
                && parameter.is_unsigned()
                && !(self.is_changeable(*id) && self.bindings[id.0].may_be_redeclared)
            {
                self.tables.spelt.insert(*id, Spelling::Unsigned);
            } else if parameter.is_number() && !self.facts.untraced.is_empty() {
                self.tables.spelt.insert(*id, Spelling::Scalar);
            }
        }
    }

    fn gap(&mut self) -> GapId {
        self.counts.gaps += 1;
        GapId(self.counts.gaps - 1)
    }

    /// Goes into a block, or into host code with blocks.
    fn enter_scope(&mut self, declarations: Declarations) {
        self.counts.scopes += 1;
        if declarations.has_items {
            self.here.scope.items = self.counts.scopes;
        }
        if declarations.has_items || declarations.has_macros {
            self.here.scope.macros = self.counts.scopes;
        }
    }

    /// Builds something in another setting than the present one.
    fn with<T>(&mut self, change: impl FnOnce(&mut Here), build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.here;
        change(&mut self.here);
        let built = build(self);
        self.here = outer;
        built
    }

    /// Whether the proof may assume this much. If not, notes that it would have liked to.
    fn trusts(&mut self, needed: Trust) -> bool {
        if self.trust < needed {
            self.wanted = Some(self.wanted.map_or(needed, |wanted| wanted.min(needed)));
        }
        self.trust >= needed
    }

    /// Whether the proof sees every change of a variable.
    fn follows(&self, id: BindingId) -> bool {
        self.facts.watched.contains(&id) && self.known.live.contains(&id)
    }

    /// Whether a variable is a root or an alias.
    fn holds_buffers(&self, id: BindingId) -> bool {
        self.known.live.contains(&id)
            && (self.facts.roots.contains_key(&id) || self.facts.aliases.contains_key(&id))
    }

    fn is_changeable(&self, id: BindingId) -> bool {
        self.bindings[id.0].changeable
    }

    fn name(&self, id: BindingId) -> Ident {
        self.bindings[id.0].tagged(id)
    }

    /// The visible variables that are in scope.
    fn visible_here(&self) -> Vec<BindingId> {
        let is_here =
            |id: &BindingId| self.known.live.contains(id) && !self.known.ended.contains(id);
        let mut here = Vec::from_iter(self.visible.iter().copied().filter(is_here));
        here.sort();
        here
    }

    /// The variables that a macro here could name without being given them.
    fn within_reach(&self) -> Vec<syn::Expr> {
        let ids = BTreeSet::from_iter(
            self.visible_here().into_iter().chain(self.known.leaked.iter().copied()),
        );
        let names = ids.into_iter().map(|id| self.name(id));
        names.map(|name| syn::parse_quote!(#name)).collect()
    }

    /// Refuses some syntax, and returns the refusal's number.
    fn refuse(&mut self, code: Code, syntax: &impl ToTokens, message: impl Into<String>) -> usize {
        let named = mentions(syntax);
        let is_wide = |id: &BindingId| {
            self.facts.handles.get(id).is_some_and(|handle| !handle.is_stream)
                || self.facts.gpus.iter().any(|gpu| gpu.parameter == *id)
        };
        let lost = (!named.iter().any(is_wide)).then(|| named.into_iter().collect());
        let refusal = Refusal::new(code, syntax, message);
        self.tables.refusals.push(Refused { refusal, after: self.here.gap, lost });
        self.tables.refusals.len() - 1
    }
}

/// The bindings as a level of trust takes them. With little, a followed value that a macro could
/// shadow counts as `mut`.
pub fn bindings_at(trust: Trust, bindings: &[Binding], facts: &Facts) -> Vec<Binding> {
    let mut bindings = bindings.to_vec();
    for id in facts.watched.iter().filter(|_| trust == Trust::Little) {
        let is_value = !(facts.roots.contains_key(id)
            || facts.aliases.contains_key(id)
            || facts.handles.contains_key(id));
        bindings[id.0].changeable |= is_value && bindings[id.0].may_be_redeclared;
    }
    bindings
}
