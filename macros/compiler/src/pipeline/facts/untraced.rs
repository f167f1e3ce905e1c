//! Local variables that may be references to buffers: `let kv = caches.get_mut(id).unwrap()`.
//!
//! The macro cannot see whether such a variable owns its buffer. If it does not, the buffer may be
//! any that it could have come from. A reference can pass from one variable to another only in a
//! statement that names both, so this module joins the variables of each statement into one family.
//! An untraced variable may be part of any root in its family, and mostly of any other untraced
//! variable. This is a guess, which only decides what is refused: the run time orders such steps.

use rustc_hash::{FxHashMap, FxHashSet};
use syn::visit::{self, Visit};
use syn::{Block, Expr, Pat, Stmt};

use super::Facts;
use super::collect::Notes;
use super::effort::{command_parts, is_slight};
use crate::pipeline::syntax::form::{self, Term, Verb, any_part, pairs, whole};
use crate::pipeline::syntax::names::{Binding, BindingId, bare, binding_of, mentions, variable};
use crate::pipeline::syntax::parameter::{is_number_type, item_type};
use crate::pipeline::syntax::path::{Mark, Path};

pub fn find(facts: &mut Facts, notes: &Notes, body: &Block, bindings: &[Binding]) {
    if facts.roots.keys().all(|id| facts.parameters.contains_key(id)) {
        return;
    }
    let numbers = facts.parameters.iter().filter(|(_, it)| it.is_number()).map(|(id, _)| id);
    let numbers = numbers.chain(facts.numbers.keys()).chain(&facts.counters);
    let mut search = Search {
        facts,
        bindings,
        parents: (0..bindings.len()).collect(),
        scalars: numbers.chain(&notes.range_counters).copied().collect(),
        candidates: FxHashSet::default(),
        holders: FxHashSet::default(),
        on_host: FxHashSet::default(),
    };
    Declarations(&mut search).visit_block(body);
    search.drop_swapped(notes);
    if search.candidates.is_empty() {
        return;
    }
    search.block(body);

    let mut families: FxHashMap<usize, Vec<BindingId>> = FxHashMap::default();
    for id in 0..bindings.len() {
        families.entry(search.family(id)).or_default().push(BindingId(id));
    }
    let Search { candidates, holders, on_host, .. } = search;
    facts.holders = &holders & &candidates;
    for family in families.values().filter(|it| it.iter().any(|id| candidates.contains(id))) {
        // rustc keeps what one `&mut` parameter holds apart from all else, but two cells or locks can be one.
        let mut parameters = family.iter().filter_map(|id| facts.parameters.get(id)).peekable();
        let is_apart =
            parameters.peek().is_some() && parameters.all(|it| it.reference == Some(true));
        for id in family.iter().filter(|id| candidates.contains(id)) {
            // Two untraced variables meet anyway, unless the other one owns what this refers to.
            let is_source = |it: &&BindingId| {
                *it != id && facts.roots.contains_key(it) && !on_host.contains(it)
            };
            facts.untraced.insert(*id, family.iter().filter(is_source).copied().collect());
            if is_apart {
                facts.apart.insert(*id, family[0]);
            }
        }
        facts.lenders.extend(family);
    }
}

struct Search<'a> {
    facts: &'a Facts,
    bindings: &'a [Binding],
    /// A forest in which each family is one tree.
    parents: Vec<usize>,
    /// The variables that are visibly numbers, and so carry no reference.
    scalars: FxHashSet<BindingId>,
    candidates: FxHashSet<BindingId>,
    holders: FxHashSet<BindingId>,
    /// The variables that seem to hold only host memory, for which an untraced step waits at once.
    on_host: FxHashSet<BindingId>,
}

impl Search<'_> {
    fn family(&mut self, mut id: usize) -> usize {
        while self.parents[id] != id {
            self.parents[id] = self.parents[self.parents[id]];
            id = self.parents[id];
        }
        id
    }

    /// Joins the variables that `visit` meets.
    fn join(&mut self, visit: impl FnOnce(&mut Named)) {
        let mut named = Named { facts: self.facts, found: Vec::new() };
        visit(&mut named);
        named.found.retain(|id| !self.scalars.contains(id) && !self.facts.is_gpu_variable(*id));
        for pair in named.found.windows(2) {
            let (a, b) = (self.family(pair[0].0), self.family(pair[1].0));
            self.parents[a] = b;
        }
    }

    fn block(&mut self, block: &Block) {
        for stmt in &block.stmts {
            match stmt {
                Stmt::Expr(expr, _) => self.statement(expr),
                Stmt::Local(syn::Local { pat, init: Some(init), .. }) if init.diverge.is_none() => {
                    let parts =
                        pairs(pat, &init.expr).filter(|_| self.facts.has_commands(&init.expr));
                    for (pattern, value) in parts.unwrap_or_else(|| vec![(pat, &init.expr)]) {
                        self.join(|named| {
                            named.visit_pat(pattern);
                            named.visit_expr(value);
                        });
                    }
                }
                other => self.join(|named| named.visit_stmt(other)),
            }
        }
    }

    /// An expression whose value goes nowhere, so that its inner statements stay apart.
    fn statement(&mut self, expr: &Expr) {
        match bare(expr) {
            Expr::Block(it) => self.block(&it.block),
            Expr::Unsafe(it) => self.block(&it.block),
            Expr::Loop(it) => self.block(&it.body),
            Expr::While(it) => {
                self.join(|named| named.visit_expr(&it.cond));
                self.block(&it.body);
            }
            Expr::If(it) => {
                self.join(|named| named.visit_expr(&it.cond));
                self.block(&it.then_branch);
                it.else_branch.iter().for_each(|(_, otherwise)| self.statement(otherwise));
            }
            Expr::ForLoop(it) => {
                self.join(|named| {
                    named.visit_pat(&it.pat);
                    named.visit_expr(&it.expr);
                });
                self.block(&it.body);
            }
            Expr::Match(it) => {
                self.join(|named| {
                    named.visit_expr(&it.expr);
                    it.arms.iter().for_each(|arm| named.visit_pat(&arm.pat));
                });
                it.arms.iter().for_each(|arm| self.statement(&arm.body));
            }
            other if self.swaps_buffers(other) => {}
            other => self.join(|named| named.visit_expr(other)),
        }
    }

    /// Whether this swaps two traced buffers, which passes no reference from one to the other.
    fn swaps_buffers(&self, expr: &Expr) -> bool {
        let is_buffer = |operand: &Expr| {
            self.facts.swap_operand(operand).and_then(Path::of).is_some_and(|path| {
                let (root, shape) = self.facts.shape(&path);
                self.facts.is_buffer(root, &shape)
                    && !self.candidates.contains(&root)
                    && path.base == root
            })
        };
        form::call_of(expr, "swap", 2).is_some_and(|call| call.args.iter().all(is_buffer))
    }

    /// Notes that a pattern's variables get their values from `value`.
    fn declare(&mut self, pattern: &Pat, value: &Expr) {
        if let Some(parts) = pairs(pattern, value) {
            return parts.into_iter().for_each(|(pattern, value)| self.declare(pattern, value));
        }
        let makes = |verbs: &[Verb]| {
            any_part(value, |it| self.facts.command(it).is_some_and(|it| verbs.contains(&it.verb)))
        };
        if makes(&[Verb::Pinned]) && !makes(&[Verb::Alloc, Verb::Zeros]) {
            self.on_host.extend(whole(pattern));
        }
        if let Some(id) = whole(pattern).filter(|_| self.is_scalar(value)) {
            self.scalars.insert(id);
        } else if let Some(id) = whole(pattern)
            .filter(|id| self.facts.roots.contains_key(id) && holds_references(pattern, value))
        {
            self.candidates.insert(id);
            self.holders.insert(id);
        } else if !self.seems_owned(value)
            || whole(pattern).is_some_and(|id| self.bindings[id.0].borrows_place)
        {
            let roots =
                mentions(pattern).into_iter().filter(|id| self.facts.roots.contains_key(id));
            self.candidates.extend(roots.filter(|id| !self.facts.parameters.contains_key(id)));
        }
    }

    fn is_scalar(&self, value: &Expr) -> bool {
        match (bare(value), Term::of(value)) {
            (Expr::Cast(cast), _) => {
                matches!(&*cast.ty, syn::Type::Path(ty) if ty.path.get_ident().is_some_and(|it| is_number_type(&it.to_string())))
            }
            (Expr::Binary(it), _) => self.is_scalar(&it.left) && self.is_scalar(&it.right),
            (Expr::Lit(_), _) => true,
            (_, Term::Variable(id)) => self.scalars.contains(&id),
            (_, Term::Length(path, _)) => self.facts.has_free_len(&path),
            _ => false,
        }
    }

    /// A guess, which rustc confirms: such a variable is held to the rule for owners.
    fn seems_owned(&self, value: &Expr) -> bool {
        let is_literal = matches!(bare(value), Expr::Repeat(_) | Expr::Struct(_) | Expr::Macro(_));
        // As in `map.entry(key).or_insert_with(|| gpu.zeros(n))`.
        let tried = if let Expr::Try(tried) = bare(value) { &tried.expr } else { value };
        let inserts =
            matches!(bare(tried), Expr::MethodCall(it) if it.method.to_string().contains("insert"));
        if inserts || matches!(bare(value), Expr::Reference(_)) {
            return false;
        }
        is_literal
            || any_part(value, |part| {
                self.facts.gpu(part).is_some() || self.facts.command(part).is_some()
            })
            || mentions(value).is_empty()
            || form::method_of(value, "freeze", 0).is_some()
            || form::method_of(value, "to_vec", 0).is_some()
    }

    /// A swap would move a buffer into what a reference points to, unseen by that memory's other
    /// names. Only two references may trade places.
    fn drop_swapped(&mut self, notes: &Notes) {
        loop {
            let count = self.candidates.len();
            for (a, b) in &notes.swaps {
                let is_pointer = |it: &Expr| {
                    variable(it).is_some_and(|id| {
                        self.candidates.contains(&id) && self.bindings[id.0].changeable
                    })
                };
                if !(is_pointer(a) && is_pointer(b)) {
                    for path in
                        [a, b].into_iter().filter_map(Path::of).filter(|it| self.facts.touches(it))
                    {
                        self.candidates.remove(&self.facts.shape(&path).0);
                    }
                }
            }
            if self.candidates.len() == count {
                return;
            }
        }
    }
}

/// Whether a variable seems to be a list or a tuple of references. To take it for one is safe.
fn holds_references(pattern: &Pat, value: &Expr) -> bool {
    if let Pat::Type(typed) = pattern
        && let Some(item) = item_type(&typed.ty).filter(|it| !matches!(it, syn::Type::Infer(_)))
    {
        return matches!(item, syn::Type::Reference(_))
            && !matches!(*typed.ty, syn::Type::Reference(_));
    }
    if let Some(parts) = form::literal_parts(value) {
        return !parts.is_empty() && parts.iter().all(|(_, part)| Mark::of(part).is_some());
    }
    let collected = match bare(value) {
        Expr::MethodCall(call) if call.method == "collect" => Some(&*call.receiver),
        other => form::call_of(other, "from_iter", 1).map(|call| &call.args[0]),
    };
    collected.is_some_and(gives_references)
}

/// Whether an iterator seems to, as `list.iter().filter(..)` and `items.map(|it| &it.x)` do.
fn gives_references(items: &Expr) -> bool {
    let Expr::MethodCall(call) = bare(items) else { return false };
    match (call.method.to_string().as_str(), call.args.first().map(bare)) {
        ("iter" | "iter_mut" | "values" | "values_mut", _) => true,
        ("filter" | "rev" | "skip" | "step_by" | "take", _) => gives_references(&call.receiver),
        ("map", Some(Expr::Closure(closure))) => {
            form::results(&closure.body).iter().any(|it| Mark::of(it).is_some())
        }
        _ => false,
    }
}

/// Finds every pattern that is given a value.
struct Declarations<'s, 'a>(&'s mut Search<'a>);

impl<'ast> Visit<'ast> for Declarations<'_, '_> {
    fn visit_item(&mut self, _: &'ast syn::Item) {}

    fn visit_local(&mut self, local: &'ast syn::Local) {
        local.init.iter().for_each(|init| self.0.declare(&local.pat, &init.expr));
        visit::visit_local(self, local);
    }

    fn visit_expr(&mut self, expr: &'ast Expr) {
        match expr {
            Expr::Let(it) => self.0.declare(&it.pat, &it.expr),
            Expr::Match(it) => {
                for arm in &it.arms {
                    let pattern =
                        if let Pat::Guard(guarded) = &arm.pat { &*guarded.pat } else { &arm.pat };
                    self.0.declare(pattern, &it.expr);
                }
            }
            // In a call, so that the items are not taken for the iterator itself.
            Expr::ForLoop(syn::ExprForLoop { pat, expr, .. }) => {
                self.0.declare(pat, &syn::parse_quote!(IntoIterator::into_iter(#expr)));
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}

/// Lists the variables that could give or take a reference.
struct Named<'a> {
    facts: &'a Facts,
    found: Vec<BindingId>,
}

impl<'ast> Visit<'ast> for Named<'_> {
    fn visit_item(&mut self, _: &'ast syn::Item) {}

    fn visit_ident(&mut self, ident: &'ast syn::Ident) {
        self.found.extend(binding_of(ident).filter(|id| !self.facts.handles.contains_key(id)));
    }

    fn visit_macro(&mut self, mac: &'ast syn::Macro) {
        self.found.extend(mentions(&mac.tokens));
    }

    fn visit_expr(&mut self, expr: &'ast Expr) {
        // A step's views and slight values end with it, but another pipeline may keep what it is lent.
        if let Some(command) =
            self.facts.command(expr).filter(|it| !matches!(it.verb, Verb::Run | Verb::Pending))
        {
            return command_parts(self.facts, command)
                .into_iter()
                .filter(|it| !is_slight(self.facts, it))
                .for_each(|it| Visit::visit_expr(self, it));
        }
        match (expr, Term::of(expr)) {
            (Expr::Verbatim(tokens), _) => self.found.extend(mentions(tokens)),
            (_, Term::Length(path, _)) if self.facts.has_free_len(&path) => {
                path.indices().for_each(|index| Visit::visit_expr(self, index));
            }
            _ => visit::visit_expr(self, expr),
        }
    }
}
