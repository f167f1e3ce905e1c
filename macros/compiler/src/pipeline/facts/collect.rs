//! One walk over the body, which settles what can be settled at once and notes the rest.

use rustc_hash::FxHashMap;
use syn::visit::{self, Visit};
use syn::{Block, Expr, Pat};

use super::spelling::{NO_LISTS, Spelling};
use super::{Facts, Handle, Leaf, Repeated};
use crate::pipeline::syntax::alias::{Take, destructure};
use crate::pipeline::syntax::form::{
    self, Command, Verb, call_of, method_of, pairs, results, whole,
};
use crate::pipeline::syntax::macros;
use crate::pipeline::syntax::names::{Binding, BindingId, bare, mentions, variable};
use crate::pipeline::syntax::path::{Mark, Path, Segment, Shape, unmarked};
use crate::pipeline::syntax::source::{Borrow, Kind, Source};

#[derive(Default)]
pub struct Notes {
    /// The places that steps name.
    pub marked: Vec<(Expr, Leaf)>,
    /// The buffers that the pipeline allocates.
    pub allocated: Vec<(BindingId, Shape)>,
    pub swaps: Vec<(Expr, Expr)>,
    /// Patterns whose variables could be aliases, in order.
    pub borrows: Vec<Borrowing>,
    /// Every path with an index.
    pub indexed: Vec<Expr>,
    /// Integers that the proof needs, and whether each is a `usize`.
    pub demanded: Vec<(Expr, bool)>,
    /// The values that each variable is given.
    pub values: FxHashMap<BindingId, Vec<Expr>>,
    pub conditions: Vec<Expr>,
    /// The variables that count through a range.
    pub range_counters: Vec<BindingId>,
    /// How often each variable is named in a way that can leave no borrow of it behind.
    pub passing: FxHashMap<BindingId, usize>,
    /// A variable was found to hold events or streams only where it is given one, after other uses of it.
    pub has_late_handles: bool,
}

pub struct Borrowing {
    pub place: Expr,
    pub borrow: Borrow,
    /// The pattern is matched against an element of the place.
    pub element: bool,
    pub variables: Vec<(BindingId, Take)>,
}

pub fn collect(facts: &mut Facts, body: &Block, bindings: &[Binding]) -> Notes {
    let others =
        facts.parameters.iter().filter(|(_, it)| NO_LISTS.contains(&it.type_name.as_str()));
    facts.others.extend(others.map(|(id, _)| *id));
    let mut collector = Collector {
        facts,
        bindings,
        notes: Notes::default(),
        deferred: Vec::new(),
        vectors: Vec::new(),
        absent: Vec::new(),
        entries: Vec::new(),
        is_enclosed: false,
        statement: std::ptr::null(),
    };
    collector.visit_block(body);
    collector.forget_entries();
    collector.notes
}

/// Finds the way to each `gpu.alloc`, `zeros` or `pinned` that a literal holds.
fn allocations(facts: &Facts, value: &Expr, shape: &mut Shape, found: &mut Vec<Shape>) {
    if facts.command(value).is_some_and(|command| command.verb.allocates()) {
        found.push(shape.clone());
    }
    for (name, part) in form::literal_parts(value).into_iter().flatten() {
        shape.push(name.map_or(Segment::Element, Segment::Field));
        allocations(facts, &part, shape, found);
        shape.pop();
    }
}

struct Collector<'a> {
    facts: &'a mut Facts,
    bindings: &'a [Binding],
    notes: Notes,
    /// Variables declared without a value.
    deferred: Vec<BindingId>,
    /// Variables that start as `None`, or as a list of that, with their values.
    absent: Vec<(BindingId, Expr)>,
    /// The variables of each `for (key, value) in &owner.field`.
    entries: Vec<[Vec<BindingId>; 2]>,
    /// Variables that seem to be `Vec`s.
    vectors: Vec<BindingId>,
    /// This is in a closure or a macro, which may keep what it names.
    is_enclosed: bool,
    /// The latest method call whose value is thrown away.
    statement: *const syn::ExprMethodCall,
}

impl Collector<'_> {
    fn bind(&mut self, pattern: &Pat, value: &Expr) {
        if Spelling::of(pattern, value).has_any(NO_LISTS) {
            self.facts.others.extend(mentions(pattern));
        }
        if let Some(parts) = pairs(pattern, value) {
            let borrows = self.notes.borrows.len();
            parts.into_iter().for_each(|(pattern, value)| self.bind(pattern, value));
            // A type would let a coercion of each part run a user's `Deref`.
            if form::untyped(pattern).1 {
                self.notes.borrows.truncate(borrows);
            }
            return;
        }
        if let Some(call) = call_of(value, "split", 2) {
            let cuts = form::literal_parts(&call.args[1]).into_iter().flatten().map(|(_, cut)| cut);
            let numbers: Vec<_> = cuts.chain([call.args[0].clone()]).collect();
            self.notes.values.extend(mentions(pattern).into_iter().map(|id| (id, numbers.clone())));
            match whole(pattern) {
                Some(id) => self.facts.splits.extend([id]),
                None => self.facts.ranges.extend(mentions(pattern)),
            }
        } else if let Some(id) = whole(pattern) {
            self.facts.handles.extend(self.facts.handle(value).map(|handle| (id, handle)));
            if let (Expr::Array(array), Pat::Ident(_)) = (bare(value), pattern)
                && array.elems.iter().all(|part| self.facts.command(part).is_some())
            {
                self.facts.arrays.insert(id, array.elems.len() as i64);
            }
            if self.facts.absent_events(value).is_some() {
                self.absent.push((id, value.clone()));
            }
            if let Some(list) = Repeated::of(value).filter(|_| self.facts.handles.contains_key(&id))
            {
                list.levels.iter().for_each(|(_, len)| self.demand(len, true));
            }
            if let Some(len) = self.facts.pool_len(pattern, value) {
                self.demand(&len, false);
                self.facts.counted.insert(id, len);
            }
            if Spelling::of(pattern, value).has_any(&["Vec", "vec"]) {
                self.vectors.push(id);
            }
            if self.facts.is_range(value) {
                self.facts.ranges.insert(id);
            }
            if self.facts.is_result(value) && !self.bindings[id.0].changeable {
                self.facts.results.insert(id);
            }
            if matches!(bare(value), Expr::Lit(_) | Expr::Cast(_) | Expr::Binary(_))
                || method_of(value, "len", 0).is_some()
            {
                self.facts.computed.insert(id);
            }
            self.assign(id, Shape::new(), value);
        }
        if results(value).len() > 1 {
            self.pick(value);
        }
        self.matched(pattern, value);
    }

    /// Notes the variables that one branch or another borrows to write.
    fn pick(&mut self, value: &Expr) {
        for result in results(value) {
            match (result, Mark::of(result)) {
                (Expr::Tuple(tuple), _) => tuple.elems.iter().for_each(|part| self.pick(part)),
                (_, Some(Mark { place, mutable: true })) => {
                    self.facts.picked.extend(Path::of(place).map(|path| path.base));
                }
                _ => {}
            }
        }
    }

    /// Takes a `Vec` for a list of events, once one is pushed.
    fn push_event(&mut self, list: BindingId) {
        if self.vectors.contains(&list) && !self.facts.handles.contains_key(&list) {
            self.facts.handles.insert(list, Handle::EVENT_LIST);
            self.notes.has_late_handles = true;
        }
    }

    /// Takes a variable for a list of streams, once one is pushed. rustc confirms that it is a `Vec`.
    fn push_stream(&mut self, list: BindingId, stream: &Expr) {
        let is_local =
            self.notes.values.contains_key(&list) && !self.facts.parameters.contains_key(&list);
        if is_local && !self.facts.handles.contains_key(&list) {
            self.facts.handles.insert(list, Handle::STREAM_LIST);
            self.facts.growing.insert(list, stream.clone());
            self.notes.has_late_handles = true;
        }
    }

    /// Takes a variable that starts as `None` for one that holds events, once it is given one.
    fn give_event(&mut self, id: BindingId) {
        if let Some(at) = self.absent.iter().position(|(absent, _)| *absent == id)
            && !self.facts.handles.contains_key(&id)
            && let Some(handle) = self.facts.absent_events(&self.absent[at].1)
        {
            self.facts.handles.insert(id, handle);
            self.notes.has_late_handles = true;
        }
    }

    fn assign(&mut self, id: BindingId, mut shape: Shape, value: &Expr) {
        if shape.is_empty() {
            self.notes.values.entry(id).or_default().extend(results(value).into_iter().cloned());
        }
        let mut found = Vec::new();
        allocations(self.facts, value, &mut shape, &mut found);
        self.notes.allocated.extend(found.into_iter().map(|shape| (id, shape)));
    }

    fn assignment(&mut self, target: &Expr, value: &Expr) {
        if let (Expr::Tuple(targets), Expr::Tuple(values)) = (bare(target), bare(value)) {
            if let ([a, b], [c, d]) =
                (&Vec::from_iter(&targets.elems)[..], &Vec::from_iter(&values.elems)[..])
                && variable(a).is_some()
                && (variable(a), variable(b)) == (variable(d), variable(c))
            {
                self.notes.swaps.push(((*a).clone(), (*b).clone()));
            }
            let parts = targets.elems.iter().zip(&values.elems);
            return parts.for_each(|(target, value)| self.assignment(target, value));
        }
        let Some(path) = Path::of(target) else { return };
        if self.facts.handle(value) == Some(Handle::lone(false)) {
            self.give_event(path.base);
        }
        if path.hops.is_empty() && self.deferred.contains(&path.base) {
            self.facts.handles.extend(self.facts.handle(value).map(|it| (path.base, it)));
        }
        if self.facts.command(value).is_some_and(|command| command.verb.allocates()) {
            self.notes.marked.push((target.clone(), Leaf::Buffer));
        } else if path.hops.is_empty() {
            self.assign(path.base, Shape::new(), value);
        }
    }

    /// Notes a pattern that borrows from a place.
    fn matched(&mut self, pattern: &Pat, value: &Expr) {
        let Some(variables) = destructure(pattern) else { return };
        let (place, borrow) = match Mark::of(value) {
            Some(_) if self.borrows_whole(&variables) => return,
            Some(Mark { place, mutable: true }) => (place, Borrow::Exclusive),
            Some(Mark { place, mutable: false }) => (place, Borrow::Shared),
            None if variables.iter().all(|(id, _)| self.bindings[id.0].by_ref) => {
                (value, Borrow::Exclusive)
            }
            None => (value, Borrow::AsTyped),
        };
        self.borrow(place, borrow, false, variables);
    }

    /// Whether a pattern is `ref x`. Against a reference, that borrows the reference itself, which can
    /// then be pointed elsewhere.
    fn borrows_whole(&self, variables: &[(BindingId, Take)]) -> bool {
        matches!(variables, [(id, Take::Whole)] if self.bindings[id.0].by_ref)
    }

    fn borrow(
        &mut self,
        place: &Expr,
        borrow: Borrow,
        element: bool,
        names: Vec<(BindingId, Take)>,
    ) {
        let Some(path) = Path::of(place) else { return };
        // A map's values are not told apart.
        let is_traced = !path.indices().any(|index| self.facts.is_keyed(path.start, index));
        let is_followed = !names.iter().any(|(id, _)| self.bindings[id.0].is_unfollowed);
        if is_traced
            && is_followed
            && !names.is_empty()
            && !self.facts.handles.contains_key(&path.base)
        {
            let place = place.clone();
            self.notes.borrows.push(Borrowing { place, borrow, element, variables: names });
        }
    }

    /// Whether something may be an array, a slice, a `Vec` or a `VecDeque`, for all that its spelling says.
    fn may_be_list(&self, list: &Expr) -> bool {
        variable(list).is_none_or(|id| !self.facts.others.contains(&id))
    }

    /// A field whose items are pairs may be a map. On one stream the proof has no need to tell its
    /// values apart, so they are left untraced.
    fn forget_entries(&mut self) {
        if !self.facts.has_one_stream() {
            return;
        }
        let Notes { marked, borrows, .. } = &mut self.notes;
        for [key, value] in &self.entries {
            let is_key = |(place, _): &(Expr, Leaf)| {
                Path::of(place).is_some_and(|path| key.contains(&path.base))
            };
            if !marked.iter().any(is_key) {
                borrows.retain(|it| !it.variables.iter().any(|(id, _)| value.contains(id)));
            }
        }
    }

    fn demand(&mut self, number: &Expr, is_usize: bool) {
        self.notes.demanded.push((number.clone(), is_usize));
    }

    /// Whether an iterator seems to give references.
    fn lends_items(&self, source: &Source) -> bool {
        let is_split = |list| variable(list).is_some_and(|id| self.facts.splits.contains(&id));
        match source.kind {
            Kind::List { list, .. } if is_split(list) => false,
            Kind::List { list, borrow: Borrow::AsTyped, .. } => variable(list)
                .and_then(|id| self.facts.parameters.get(&id))
                .is_some_and(|it| it.reference.is_some() && !it.has_users_type()),
            Kind::List { .. } => true,
            _ => method_of(source.expr, "keys", 0).is_some(),
        }
    }

    fn source(&mut self, source: &Source, matters: bool) {
        let item = source.pattern.and_then(whole);
        let demanded = self.notes.demanded.len();
        if self.lends_items(source) {
            self.facts.lent_items.extend(item);
        }
        match &source.kind {
            Kind::Range(range) => {
                for end in range.start.iter().chain(&range.end) {
                    self.demand(end, false);
                    item.inspect(|id| self.assign(*id, Shape::new(), end));
                }
                let is_text = |end: &Expr| matches!(bare(end), Expr::Lit(it) if matches!(it.lit, syn::Lit::Char(_)));
                let counts = !range.start.iter().chain(&range.end).any(|end| is_text(end));
                self.facts.counters.extend(item.filter(|_| counts));
                self.notes.range_counters.extend(item);
            }
            Kind::Chunks(call) => {
                self.notes.values.extend(item.map(|id| (id, call.args.iter().cloned().collect())));
                self.facts.ranges.extend(item);
            }
            Kind::Enumerate { counter, .. } => self.facts.counters.extend(counter.and_then(whole)),
            Kind::Counted(_, _, count) => self.demand(count, true),
            Kind::List { list, borrow, size } => {
                size.inspect(|size| self.demand(size, true));
                if !self.facts.is_range(list) {
                    self.demand(&form::length(list), true);
                }
                if let Some(element) = self.facts.handle(list).and_then(Handle::element) {
                    self.facts.handles.extend(item.map(|id| (id, element)));
                } else if variable(list).is_some_and(|id| self.facts.splits.contains(&id)) {
                    self.facts.ranges.extend(item);
                } else if let Some(names) = source
                    .pattern
                    .and_then(destructure)
                    .filter(|names| self.may_be_list(list) && !self.borrows_whole(names))
                {
                    if let (Some(Pat::Tuple(pair)), Expr::Field(_)) = (source.pattern, bare(list))
                        && let [key, value] = Vec::from_iter(&pair.elems)[..]
                    {
                        self.entries.push([mentions(key), mentions(value)]);
                    }
                    self.borrow(list, *borrow, size.is_none(), names);
                }
            }
            Kind::Zip(..) | Kind::Rev(_) | Kind::Cycle(_) | Kind::Opaque => {}
        }
        if !matters {
            self.notes.demanded.truncate(demanded);
        }
    }

    fn command(&mut self, Command { verb, call, .. }: Command) {
        self.facts.steps += usize::from(verb.is_step());
        let is_statement = std::ptr::eq(call, self.statement);
        let leaf = if verb == Verb::Run { Leaf::Whole } else { Leaf::Buffer };
        let mut arguments: Vec<&Expr> = call.args.iter().collect();
        match verb {
            Verb::Launch | Verb::Run | Verb::Call => {
                let counted = call.args.get(1).and_then(form::counted_by);
                arguments = counted.map(|it| &it.args[0]).into_iter().collect();
                match call.args.first().map(bare) {
                    Some(Expr::Call(inner)) => arguments.extend(&inner.args),
                    Some(Expr::MethodCall(inner)) if verb == Verb::Run => {
                        arguments.extend(&inner.args);
                        let receiver = unmarked(&inner.receiver);
                        if Path::of(receiver).is_some() && self.facts.handle(receiver).is_none() {
                            self.notes.marked.push((receiver.clone(), leaf));
                        }
                    }
                    _ => {}
                }
            }
            Verb::Copy | Verb::Copy2d => arguments.truncate(2),
            Verb::Fill | Verb::Test => arguments.truncate(1),
            _ if verb.allocates() => return arguments.iter().for_each(|it| self.demand(it, true)),
            _ => return,
        }
        for argument in arguments {
            self.mark(argument, leaf);
            // A callee's result could borrow from its arguments.
            if let Some(mark) = Mark::of(argument).filter(|_| verb != Verb::Run || is_statement) {
                self.pass(mark.place);
            }
        }
    }

    fn mark(&mut self, argument: &Expr, leaf: Leaf) {
        let place = Mark::of(argument).map(|mark| mark.place);
        let place = place.filter(|it| {
            Path::of(it).is_some()
                && self.facts.gpu(it).is_none()
                && self.facts.handle(it).is_none()
        });
        self.notes.marked.extend(place.map(|place| (place.clone(), leaf)));
    }

    fn pass(&mut self, place: &Expr) {
        if let Some(path) = Path::of(place).filter(|_| !self.is_enclosed) {
            *self.notes.passing.entry(path.base).or_default() += 1;
        }
    }

    fn swap(&mut self, a: &Expr, b: &Expr) {
        let (a, b) = (unmarked(a), unmarked(b));
        for (one, other) in [(a, b), (b, a)] {
            variable(one).inspect(|id| self.assign(*id, Shape::new(), other));
        }
        [a, b].into_iter().for_each(|operand| self.pass(operand));
        self.notes.swaps.push((a.clone(), b.clone()));
    }
}

impl<'ast> Visit<'ast> for Collector<'_> {
    fn visit_item(&mut self, _: &'ast syn::Item) {}

    fn visit_local(&mut self, local: &'ast syn::Local) {
        visit::visit_local(self, local);
        match &local.init {
            Some(init) => self.bind(&local.pat, &init.expr),
            None => self.deferred.extend(mentions(&local.pat)),
        }
    }

    fn visit_stmt(&mut self, stmt: &'ast syn::Stmt) {
        if let syn::Stmt::Expr(Expr::MethodCall(call), Some(_)) = stmt {
            self.statement = call;
        }
        visit::visit_stmt(self, stmt);
    }

    fn visit_stmt_macro(&mut self, stmt: &'ast syn::StmtMacro) {
        Visit::visit_expr(self, &macros::expression(stmt));
    }

    fn visit_macro(&mut self, mac: &'ast syn::Macro) {
        for argument in macros::arguments(mac).iter().flat_map(|list| &list.exprs) {
            Visit::visit_expr(self, argument);
        }
    }

    fn visit_expr(&mut self, expr: &'ast Expr) {
        match expr {
            Expr::Closure(_) => self.facts.has_closures = true,
            Expr::Macro(_) => self.notes.conditions.extend(macros::asserted(expr)),
            Expr::Let(test) if let Some((id, ..)) = self.facts.present_event(test) => {
                self.facts.handles.insert(id, Handle::lone(false));
            }
            Expr::Let(test) => self.matched(&test.pat, &test.expr),
            Expr::If(branch) => self.notes.conditions.push((*branch.cond).clone()),
            Expr::While(repeat) => self.notes.conditions.push((*repeat.cond).clone()),
            Expr::Match(choice) => {
                match choice.arms.iter().find_map(|arm| form::pattern_literal(&arm.pat)) {
                    Some(syn::Lit::Int(_)) => self.demand(&choice.expr, false),
                    Some(syn::Lit::Bool(_)) => self.notes.conditions.push((*choice.expr).clone()),
                    _ => {}
                }
                for arm in &choice.arms {
                    match &arm.pat {
                        Pat::Guard(guarded) => self.matched(&guarded.pat, &choice.expr),
                        pattern => self.matched(pattern, &choice.expr),
                    }
                }
            }
            Expr::ForLoop(repeat) => {
                let matters = self.facts.has_commands(expr);
                for source in Source::of(&repeat.expr, Some(&repeat.pat)).parts() {
                    self.source(source, matters);
                }
            }
            Expr::Assign(assign) => self.assignment(&assign.left, &assign.right),
            Expr::Binary(binary) if form::is_assignment(binary.op) => {
                if let (Some(id), Some(_)) = (variable(&binary.left), form::function(binary)) {
                    self.assign(id, Shape::new(), &binary.right);
                }
            }
            Expr::Index(_) if Path::of(expr).is_some() => self.notes.indexed.push(expr.clone()),
            Expr::MethodCall(_) if let Some(call) = method_of(expr, "len", 0) => {
                self.pass(&call.receiver)
            }
            Expr::MethodCall(_) if let Some((list, _)) = self.facts.pushed_event(expr) => {
                self.push_event(list)
            }
            Expr::MethodCall(call) if let Some(list) = self.facts.pushed_stream(expr) => {
                self.push_stream(list, &call.args[0])
            }
            Expr::MethodCall(_) => match (self.facts.command(expr), method_of(expr, "swap", 2)) {
                (Some(command), _) => self.command(command),
                (_, Some(call)) => {
                    let (list, [a, b]) = (&call.receiver, [&call.args[0], &call.args[1]]);
                    let [a, b]: [Expr; 2] = [a, b].map(|at| form::element(list, at));
                    self.notes.indexed.extend([a.clone(), b.clone()]);
                    self.notes.swaps.push((a, b));
                }
                _ => {}
            },
            Expr::Call(call) if call_of(expr, "swap", 2).is_some() => {
                self.swap(&call.args[0], &call.args[1]);
            }
            Expr::Call(call) if form::assumption(expr).is_some() => {
                call.args.iter().for_each(|argument| self.mark(argument, Leaf::Buffer));
            }
            _ => {}
        }
        let was_enclosed = self.is_enclosed;
        self.is_enclosed |= matches!(expr, Expr::Async(_) | Expr::Closure(_) | Expr::Macro(_));
        visit::visit_expr(self, expr);
        self.is_enclosed = was_enclosed;
    }
}
