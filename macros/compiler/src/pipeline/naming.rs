//! Gives a variable to what a step uses without one, since the proof follows only variables.
//!
//! ```text
//! gpu.stream().fill(&mut x, 0)      { let s = gpu.stream(); s.fill(&mut x, 0) }
//! s.copy(&map[&key], &mut y)        match &map[&key] { found => s.copy(&found, &mut y) }
//! s.copy(&cache.get(i).k, &mut y)   match cache.get(i) { found => s.copy(&found.k, &mut y) }
//! ```
//!
//! Those scopes are only the proof's: `emit` makes each variable a temporary of the user's statement.
//! This also supplies a mark that could only be one thing: `s.copy(x, y)` is `s.copy(&x, &mut y)`.

use proc_macro2::Ident;
use rustc_hash::FxHashSet;
use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprMethodCall};

use super::facts::Facts;

use super::facts::segment::Segment;
use super::syntax::form::{Verb, any_part, has_macro, is_constructor};
use super::syntax::names::{
    Binding, BindingId, TAG, bare, binding_of, hide, may_change, mentions, variable,
};
use super::syntax::path::{Mark, Path, may_overlap, unmarked};
use super::syntax::text::{Extent, text};

/// Methods whose result is a new value, and not part of an old one.
const MAKERS: &[&str] = &["clone", "collect", "concat", "freeze", "to_owned", "to_vec"];

/// Returns whether it has changed anything.
pub fn name_operands(body: &mut Block, facts: &Facts, bindings: &mut Vec<Binding>) -> bool {
    let known = bindings.len();
    let mut structs = Structs::default();
    structs.visit_block(body);
    let mut namer =
        Namer { facts, bindings, structs: structs.0, has_marked: false, is_in_segment: false };
    namer.visit_block_mut(body);
    namer.has_marked || bindings.len() > known
}

/// An operand's place, if it has an index.
fn indexed(operand: &Expr) -> Option<Expr> {
    let place = unmarked(operand);
    Path::of(place)?.indices().next().map(|_| place.clone())
}

fn is_graph(expr: &Expr) -> bool {
    let attributes = match expr {
        Expr::Block(it) => &it.attrs,
        Expr::ForLoop(it) => &it.attrs,
        Expr::Loop(it) => &it.attrs,
        Expr::While(it) => &it.attrs,
        _ => return false,
    };
    attributes.iter().any(|it| it.path().is_ident("graph"))
}

/// The variables whose fields are named, and which so are no lists.
#[derive(Default)]
struct Structs(FxHashSet<BindingId>);

impl Visit<'_> for Structs {
    fn visit_expr_field(&mut self, field: &syn::ExprField) {
        self.0.extend(variable(&field.base));
        visit::visit_expr_field(self, field);
    }
}

struct Namer<'a> {
    facts: &'a Facts,
    bindings: &'a mut Vec<Binding>,
    structs: FxHashSet<BindingId>,
    has_marked: bool,
    /// This is under `#[graph]` or in the body of a test on the device, where a lookup cannot be.
    is_in_segment: bool,
}

impl Namer<'_> {
    /// Puts a new variable in place of `expr`. Returns it, and what it replaces.
    fn replace(&mut self, expr: &mut Expr) -> (Ident, Expr) {
        let id = BindingId(self.bindings.len());
        // No name of the user's holds the tag.
        let name = Ident::new(&format!("unnamed{TAG}n{}", id.0), Extent::of(expr).start);
        self.bindings.push(Binding {
            name,
            changeable: false,
            by_ref: false,
            is_unfollowed: false,
            obscured: false,
            shadowed: false,
            shadows: None,
            may_be_redeclared: false,
            is_conditional: false,
            mentions: 2,
            distant_uses: Vec::new(),
            stands_for: Some(text(expr)),
            borrows_place: false,
            overtakes: Vec::new(),
        });
        let name = self.bindings[id.0].tagged(id);
        let value = std::mem::replace(expr, syn::parse_quote!(#name));
        (name, value)
    }

    /// The value of a new variable that borrows a place, in a form that the proof does not take for a
    /// visible borrow.
    fn borrow(&mut self, name: &Ident, place: &Expr, mutability: Option<syn::Token![mut]>) -> Expr {
        if let Some(id) = binding_of(name) {
            self.bindings[id.0].borrows_place = true;
        }
        syn::parse_quote!(__rt::first(&#mutability #place, ()))
    }

    /// The part of a place that finds a buffer, where the proof cannot follow it.
    /// `named` has the variables of all the step's arguments.
    fn lookup<'e>(&self, place: &'e mut Expr, named: &[BindingId]) -> Option<&'e mut Expr> {
        if self.is_lookup(place) || self.is_users_index(place, named) {
            return Some(place);
        }
        match place {
            Expr::Field(it) => self.lookup(&mut it.base, named),
            Expr::Index(it) => self.lookup(&mut it.expr, named),
            Expr::Unary(it) if matches!(it.op, syn::UnOp::Deref(_)) => {
                self.lookup(&mut it.expr, named)
            }
            Expr::Paren(it) => self.lookup(&mut it.expr, named),
            _ => None,
        }
    }

    /// Whether this is an element of a parameter whose type is named like no list. The name may be an
    /// alias of one, so it must have a field, or the proof must have no need to tell elements apart.
    fn is_users_index(&self, expr: &Expr, named: &[BindingId]) -> bool {
        let Expr::Index(element) = expr else { return false };
        let Some(id) = variable(&element.expr) else { return false };
        let needs_no_elements = self.facts.has_one_stream() && !self.facts.swapped.contains(&id);
        self.facts.parameters.get(&id).is_some_and(|it| it.has_users_type() && !it.out)
            && !self.facts.is_range(&element.index)
            && (needs_no_elements || self.structs.contains(&id))
            && !self.is_in_segment
            && named.iter().filter(|it| **it == id).count() == 1
    }

    fn is_lookup(&self, expr: &Expr) -> bool {
        let lends = |argument: &Expr| {
            Mark::of(argument).is_some()
                || variable(argument).is_some_and(|id| self.facts.reference(id).is_some())
        };
        let is_found = match expr {
            // It names no variable, but is memory that the proof cannot follow all the same.
            Expr::Array(_) | Expr::Repeat(_) => return !self.facts.has_commands(expr),
            Expr::Index(element) => self.facts.is_keyed(&element.expr, &element.index),
            Expr::MethodCall(call) => !MAKERS.iter().any(|name| call.method == name),
            Expr::Call(call) => !is_constructor(call) && call.args.iter().any(lends),
            Expr::Try(tried) => self.is_lookup(&tried.expr),
            _ => false,
        };
        if !is_found {
            return false;
        }
        let named = mentions(expr);
        !named.is_empty()
            && !named.iter().any(|id| self.facts.is_gpu_variable(*id))
            && !self.facts.has_commands(expr)
    }

    /// Whether an operand means the same if `lookup` is evaluated before it.
    fn can_wait(&self, operand: &Expr, lookup: &Expr) -> bool {
        let is_place = Mark::of(operand).is_some() || self.facts.handle(operand).is_some();
        match Path::of(unmarked(operand)) {
            Some(path) if is_place => {
                // Only a place behind a pointer can come to mean other memory while it is borrowed.
                let is_direct = self.facts.segments(&path).len() <= 1
                    || self.facts.reference(path.base) == Some(false);
                let is_fixed = is_direct && !may_change(self.bindings, path.base);
                (is_fixed || !self.meets(&path, lookup) && !has_macro(lookup))
                    && path.indices().all(|it| self.is_steady(it, lookup))
            }
            _ => self.facts.gpu(operand).is_some() || self.is_steady(operand, lookup),
        }
    }

    /// Whether an operand may be a variable that is moved, and so is dropped at once if a lookup leaves or panics.
    fn may_be_dropped(&self, operand: &Expr) -> bool {
        let is_users = |id: BindingId| self.bindings[id.0].stands_for.is_none();
        variable(operand).is_some_and(|id| is_users(id) && self.facts.reference(id).is_none())
            && self.facts.gpu(operand).is_none()
            && !self.facts.seems_number(operand)
    }

    /// Whether a value, or an index, is the same before and after `lookup`.
    fn is_steady(&self, value: &Expr, lookup: &Expr) -> bool {
        match (bare(value), Path::of(value)) {
            (Expr::Lit(_), _) => true,
            (Expr::Range(it), _) => {
                it.start.iter().chain(&it.end).all(|end| self.is_steady(end, lookup))
            }
            (_, Some(path)) if path.indices().next().is_none() => {
                let is_fixed = path.hops.is_empty() && !may_change(self.bindings, path.base);
                // A field may be behind a user's `Deref`, and any lookup may run a user's code.
                let is_apart = path.hops.is_empty();
                is_fixed || is_apart && !mentions(lookup).contains(&path.base) && !has_macro(lookup)
            }
            _ => false,
        }
    }

    /// Whether some code names a place, part of it, or what holds it.
    fn meets(&self, place: &Path<'_>, code: &Expr) -> bool {
        let mut meetings = mentions(code).iter().filter(|id| **id == place.base).count();
        // Each path that branches off from the place, counted once, at the field where it does.
        any_part(code, |part| {
            let parts = |other: &Path<'_>| {
                other.base == place.base
                    && !may_overlap(&self.facts.segments(other), &self.facts.segments(place))
            };
            if let Expr::Field(field) = part
                && Path::of(part).is_some_and(|it| parts(&it))
                && !Path::of(&field.base).is_some_and(|it| parts(&it))
            {
                meetings -= 1;
            }
            false
        });
        meetings > 0
    }

    /// Gives a variable to an operand that must be evaluated before a later lookup. The borrow of
    /// a buffer then lasts as it does in Rust, and the run time finds out which buffer it is.
    /// `later` is all that will come before the step.
    fn name_early(&mut self, operand: &mut Expr, later: &[Expr]) -> Option<Vec<(Ident, Expr)>> {
        let Expr::Reference(mark) = operand else { return Some(vec![self.replace(operand)]) };
        let (mut place, mut named) = (&mut *mark.expr, Vec::new());
        while matches!(place, Expr::Index(it) if self.facts.is_range(&it.index)) {
            let Expr::Index(range) = place else { return None };
            if !later.iter().all(|it| self.is_steady(&range.index, it)) {
                let Expr::Range(ends) = &mut *range.index else { return None };
                let ends = ends.start.iter_mut().chain(&mut ends.end);
                named.splice(..0, Vec::from_iter(ends.map(|end| self.replace(end))));
            }
            place = &mut range.expr;
        }
        let ((name, value), mutability) = (self.replace(place), mark.mutability);
        let is_reference = variable(&value).is_some_and(|id| self.facts.reference(id).is_some());
        let value = if is_reference { syn::parse_quote!(*#value) } else { value };
        let value = self.borrow(&name, &value, mutability);
        named.insert(0, (name, value));
        Some(named)
    }

    /// Notes that a new variable gets its value ahead of some places, where Rust would stop at a bad index.
    fn overtake(&mut self, name: &Ident, places: &mut Vec<Expr>) {
        if let Some(id) = binding_of(name) {
            self.bindings[id.0].overtakes = std::mem::take(places);
        }
    }

    /// Marks a buffer whose place in a copy or a fill, or whose type, says how it is used.
    fn supply_mark(&mut self, operand: &mut Expr, verb: Verb, position: usize) {
        let is_place = |expr: &Expr| Path::of(expr).is_some() || self.is_lookup(expr);
        let is_written = match (verb, position) {
            (Verb::Test, 0) if Path::of(operand).is_some() => false,
            (Verb::Copy | Verb::Copy2d, 0) if is_place(operand) => false,
            (Verb::Copy | Verb::Copy2d, 1) | (Verb::Fill, 0) if is_place(operand) => true,
            (Verb::Launch | Verb::Call, _)
                if let Some(is_exclusive) =
                    variable(operand).and_then(|id| self.facts.reference(id)) =>
            {
                is_exclusive
            }
            _ => return,
        };
        let (span, mutability) =
            (Extent::of(operand).start, is_written.then(<syn::Token![mut]>::default));
        *operand = syn::parse_quote_spanned!(span=> &#mutability #operand);
        self.has_marked = true;
    }

    /// Names the lookups in a step's buffers, and returns them in order.
    fn name_lookups(&mut self, step: &mut ExprMethodCall, verb: Verb) -> Vec<(Ident, Expr)> {
        // Rust evaluates these first, and they get no variable.
        let (mut heads, mut named) = (vec![(*step.receiver).clone()], Vec::new());
        if let Some(Expr::Call(call)) = step.args.first() {
            heads.extend(variable(&call.func).map(|_| (*call.func).clone()));
        }
        // Each with whether it is a place though it has no mark.
        let mut operands: Vec<(&mut Expr, bool)> = match verb {
            Verb::Launch | Verb::Call | Verb::Run => match step.args.first_mut() {
                Some(Expr::Call(call)) => call.args.iter_mut().map(|it| (it, false)).collect(),
                Some(Expr::MethodCall(call)) if verb == Verb::Run => {
                    let arguments = call.args.iter_mut().map(|it| (it, false));
                    [(&mut *call.receiver, true)].into_iter().chain(arguments).collect()
                }
                _ => Vec::new(),
            },
            _ => step.args.iter_mut().map(|it| (it, false)).collect(),
        };
        let lone_variable = |operand: &Expr| variable(unmarked(operand));
        let named_by = |operand: &Expr| {
            lone_variable(operand).map_or_else(|| mentions(operand), |id| vec![id])
        };
        let all = Vec::from_iter(operands.iter().flat_map(|(operand, _)| named_by(operand)));
        for position in 0..operands.len() {
            let (earlier, [(operand, is_receiver), ..]) = operands.split_at_mut(position) else {
                break;
            };
            self.supply_mark(operand, verb, position);
            let (lookup, mutability) = match &mut **operand {
                Expr::Reference(mark) => (self.lookup(&mut mark.expr, &all), mark.mutability),
                place if *is_receiver => (self.lookup(place, &all), None),
                _ => continue,
            };
            let Some(lookup) = lookup else { continue };
            // An operand stays in the step only if it can wait for all that is moved ahead of it.
            let (mut later, mut early) = (vec![lookup.clone()], Vec::new());
            for (old, is_receiver) in earlier.iter().rev() {
                let written = if *is_receiver { syn::parse_quote!(&#old) } else { (**old).clone() };
                let is_early = self.may_be_dropped(&written)
                    || later.iter().any(|it| !self.can_wait(&written, it));
                early.push(is_early.then(|| later.clone()));
                later.extend(is_early.then_some(written));
            }
            // Wherever the lookup gets no variable, the step is refused.
            if !heads.iter().all(|head| later.iter().all(|it| self.can_wait(head, it))) {
                continue;
            }
            let mut overtaken = Vec::from_iter(indexed(&heads[0]));
            for ((old, is_receiver), later) in earlier.iter_mut().zip(early.into_iter().rev()) {
                if let Some(later) = later {
                    let mut new = old.clone();
                    let Some(parts) =
                        (!*is_receiver).then(|| self.name_early(&mut new, &later)).flatten()
                    else {
                        return named;
                    };
                    **old = new;
                    self.overtake(&parts[0].0, &mut overtaken);
                    named.extend(parts);
                }
                if *is_receiver || Mark::of(old).is_some() {
                    overtaken.extend(indexed(old));
                }
            }
            let (name, value) = self.replace(lookup);
            self.overtake(&name, &mut overtaken);
            let is_place = matches!(value, Expr::Index(_) | Expr::Array(_) | Expr::Repeat(_));
            let value = if is_place { self.borrow(&name, &value, mutability) } else { value };
            named.push((name, value));
        }
        named
    }
}

impl VisitMut for Namer<'_> {
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}

    fn visit_expr_closure_mut(&mut self, _: &mut syn::ExprClosure) {}

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let outer = self.is_in_segment;
        self.is_in_segment |= Segment::stays_on_device(self.facts, expr, false) || is_graph(expr);
        visit_mut::visit_expr_mut(self, expr);
        self.is_in_segment = outer;
        let is_command = self.facts.command(expr).is_some();
        let Expr::MethodCall(call) = expr else { return };
        let verb = Verb::named(&call.method.to_string());
        let Some(verb) =
            verb.filter(|it| (it.is_step() || *it == Verb::Test) && call.attrs.is_empty())
        else {
            return;
        };
        let opens = |it: Verb| matches!(it, Verb::Stream | Verb::StreamWith) && !self.facts.is_auto;
        let is_opened = self.facts.command(&call.receiver).is_some_and(|it| opens(it.verb));
        if !(is_command || is_opened) {
            return;
        }
        let (span, stream) =
            (call.method.span(), is_opened.then(|| self.replace(&mut call.receiver)));
        for (name, value) in self.name_lookups(call, verb).into_iter().rev() {
            *expr = syn::parse_quote_spanned!(hide(span)=> match (#value) { #[allow(non_snake_case)] #name => #expr });
        }
        if let Some((name, value)) = stream {
            *expr = syn::parse_quote_spanned!(hide(span)=> { let #name = #value; #expr });
        }
    }
}
