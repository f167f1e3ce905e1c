//! Decides which integers and conditions the proof reasons about.
//!
//! Only these have their arithmetic checked, so the rest of the host code keeps its meaning.

use quote::ToTokens;
use rustc_hash::FxHashSet;
use syn::{BinOp, Expr, ExprBinary, UnOp};

use super::Facts;
use super::collect::Notes;
use super::effort::INTEGER_METHODS;
use crate::pipeline::syntax::form::{Term, is_comparison, literal, method_of};
use crate::pipeline::syntax::names::{Binding, BindingId, bare, mentions, variable};
use crate::pipeline::syntax::parameter::is_number_type;
use crate::pipeline::syntax::path::{Hop, Path};
use crate::pipeline::syntax::text::text;
use crate::pipeline::tree::{Key, KeyPart};

pub fn find(facts: &mut Facts, notes: &Notes, bindings: &[Binding]) {
    let mut search = Search { facts, notes, comparisons: Vec::new(), pending: Vec::new() };
    search.pending.extend(notes.demanded.iter().map(|(expr, is_usize)| (expr, *is_usize)));
    for path in notes.indexed.iter().filter_map(Path::of) {
        let facts = &search.facts;
        let Some((Hop::Index(index), list)) = path.hops.split_last() else { continue };
        let list = Path { hops: list.to_vec(), ..path };
        if facts.handles.contains_key(&list.base) || facts.has_free_len(&list) {
            search.pending.push((index, true));
        }
    }
    notes.conditions.iter().for_each(|condition| search.condition(condition));
    loop {
        while let Some((expr, is_usize)) = search.pending.pop() {
            search.demand(expr, is_usize);
        }
        if !search.follow_comparisons() {
            break;
        }
    }
    let (comparisons, mut written) = (search.comparisons, FxHashSet::default());
    for comparison in comparisons {
        let text = comparison_text(comparison);
        if !written.insert(text.clone()) {
            facts.repeated.insert(text);
            let sides =
                [&comparison.left, &comparison.right].into_iter().filter_map(|it| Path::of(it));
            facts.tested.extend(sides.map(|path| Facts::key(&path)));
        }
    }
    facts.watched.extend(facts.numbers.keys().chain(&facts.flags));
    facts.watched.retain(|id| !bindings[id.0].obscured);
}

/// A comparison's text, which is the same for `a < b` and `b > a`, and for `==` and `!=`.
pub fn comparison_text(comparison: &ExprBinary) -> String {
    let [a, b] =
        [&comparison.left, &comparison.right].map(|it| bare(it).to_token_stream().to_string());
    match comparison.op {
        BinOp::Eq(_) | BinOp::Ne(_) => format!("{} == {}", a.as_str().min(&b), a.as_str().max(&b)),
        BinOp::Lt(_) => format!("{a} < {b}"),
        BinOp::Gt(_) => format!("{b} < {a}"),
        BinOp::Le(_) => format!("{a} <= {b}"),
        _ => format!("{b} <= {a}"),
    }
}

/// The variables at the leaves of an integer expression, and whether each has the type of the
/// whole.
pub fn variables(expr: &Expr) -> Vec<(BindingId, bool)> {
    match Term::of(expr) {
        Term::Variable(id) => vec![(id, true)],
        Term::Binary(_, a, b) => [variables(a), variables(b)].concat(),
        Term::Cast(inner) => variables(inner).into_iter().map(|(id, _)| (id, false)).collect(),
        _ => Vec::new(),
    }
}

impl Facts {
    /// Whether an expression is an integer that indices depend on, and if so whether a `usize`.
    pub fn number_type(&self, expr: &Expr) -> Option<bool> {
        match Term::of(expr) {
            Term::Variable(id) => self.numbers.get(&id).copied(),
            Term::Binary(_, a, b) => self.number_type(a).max(self.number_type(b)),
            Term::Cast(inner) => self.number_type(inner).map(|_| true),
            Term::Length(path, _) => self.has_free_len(&path).then_some(true),
            _ => None,
        }
    }

    /// Whether an expression is spelt like a number or another literal.
    pub fn seems_number(&self, expr: &Expr) -> bool {
        match (bare(expr), Term::of(expr)) {
            (Expr::Lit(_), _) => true,
            (Expr::Cast(cast), _) => is_number_type(&text(&cast.ty)),
            (_, Term::Variable(id)) => {
                self.counters.contains(&id)
                    || self.parameters.get(&id).is_some_and(|it| it.is_number())
            }
            (_, Term::Binary(_, a, b)) => self.seems_number(a) && self.seems_number(b),
            (_, Term::Length(path, _)) => self.has_free_len(&path),
            _ => false,
        }
    }

    /// Whether the proof takes this for an integer's own method, which leaves the integer as it is.
    pub fn only_reads_number(&self, receiver: &Path, method: &str) -> bool {
        let key = Self::key(receiver);
        let is_number = match receiver.hops[..] {
            [] => {
                self.numbers.contains_key(&receiver.base) && !self.ranges.contains(&receiver.base)
            }
            _ => self.number_fields.contains(&key),
        };
        is_number && INTEGER_METHODS.contains(&method) && !self.tested.contains(&key)
    }

    /// Whether the proof needs the ends of the range, or ranges, in a variable.
    pub fn indexes_with(&self, id: BindingId) -> bool {
        self.numbers.contains_key(&id)
    }

    /// Whether an expression is visibly an integer, so that a cast of it can be followed.
    pub fn is_integer(&self, expr: &Expr) -> bool {
        let is_integer = |(id, same_type): &(BindingId, bool)| {
            *same_type
                && (self.counters.contains(id)
                    || self.parameters.get(id).is_some_and(|parameter| parameter.is_integer()))
        };
        variables(expr).iter().any(is_integer)
    }
}

struct Search<'a, 'f> {
    facts: &'f mut Facts,
    notes: &'a Notes,
    /// Those that are not known to be of integers.
    comparisons: Vec<&'a ExprBinary>,
    pending: Vec<(&'a Expr, bool)>,
}

impl<'a> Search<'a, '_> {
    fn demand(&mut self, expr: &'a Expr, is_usize: bool) {
        if let Expr::Range(range) = bare(expr) {
            return self
                .pending
                .extend(range.start.iter().chain(&range.end).map(|it| (&**it, true)));
        }
        if let Some(call) = method_of(expr, "clone", 0).filter(|_| self.facts.is_range(expr)) {
            return self.pending.push((&call.receiver, is_usize));
        }
        if let Expr::Index(part) = bare(expr)
            && self.facts.is_range(expr)
        {
            return self.pending.push((&part.expr, true));
        }
        let term = Term::of(expr);
        if is_usize && matches!(term, Term::Variable(_) | Term::Field(_) | Term::Opaque) {
            self.facts.index_inputs.extend(mentions(expr));
        }
        match term {
            Term::Field(path) | Term::Length(path, _) if self.facts.ranges.contains(&path.base) => {
                self.pending.push((path.start, true));
            }
            Term::Variable(id) if self.facts.numbers.get(&id) < Some(&is_usize) => {
                self.facts.numbers.insert(id, is_usize);
                let values = self.notes.values.get(&id).into_iter().flatten();
                self.pending.extend(values.map(|value| (value, is_usize)));
            }
            Term::Binary(_, a, b) => self.pending.extend([(a, is_usize), (b, is_usize)]),
            Term::Cast(inner) if self.facts.is_integer(inner) => self.pending.push((inner, false)),
            Term::Field(path) => {
                self.facts.watched.insert(path.base);
                self.facts.number_fields.insert(Facts::key(&path));
            }
            Term::Length(path, _) => self.length(&path),
            _ => {}
        }
    }

    fn condition(&mut self, condition: &'a Expr) {
        match bare(condition) {
            Expr::Unary(unary) if matches!(unary.op, UnOp::Not(_)) => self.condition(&unary.expr),
            Expr::Binary(binary) if matches!(binary.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.condition(&binary.left);
                self.condition(&binary.right);
            }
            Expr::Binary(binary) if is_comparison(binary.op) => {
                self.watch(&binary.left);
                self.watch(&binary.right);
                self.comparisons.push(binary);
            }
            Expr::MethodCall(call) if call.method == "is_empty" => {
                Path::of(&call.receiver).inspect(|path| self.length(path));
            }
            other => match variable(other) {
                Some(id) if self.facts.flags.insert(id) => {
                    self.facts.tested.insert(Key::of(id));
                    let values = self.notes.values.get(&id).into_iter().flatten();
                    values.for_each(|value| self.condition(value));
                }
                _ => {
                    self.facts.tested.extend(Path::of(other).map(|path| Facts::key(&path)));
                    self.watch(other);
                }
            },
        }
    }

    fn length(&mut self, list: &Path) {
        self.facts.watched.insert(list.base);
        self.facts.lengths.insert(Facts::key(list).then(KeyPart::Length));
    }

    fn watch(&mut self, operand: &Expr) {
        match Term::of(operand) {
            Term::Variable(id) => self.facts.watched.extend([id]),
            Term::Field(path) | Term::Length(path, _) => {
                self.facts.watched.insert(path.base);
            }
            Term::Binary(_, a, b) => [a, b].into_iter().for_each(|it| self.watch(it)),
            _ => {}
        }
    }

    /// Demands both sides of each comparison of integers. Returns whether there was one.
    fn follow_comparisons(&mut self) -> bool {
        let Self { facts, comparisons, pending, .. } = self;
        comparisons.retain(|comparison| {
            let (a, b) = (&*comparison.left, &*comparison.right);
            let is_integer = [a, b].iter().any(|it| literal(it).is_some() || facts.is_integer(it));
            let known = facts.number_type(a).max(facts.number_type(b));
            let is_usize = known.or(is_integer.then_some(false));
            pending.extend(is_usize.into_iter().flat_map(|it| [(a, it), (b, it)]));
            is_usize.is_none()
        });
        !pending.is_empty()
    }
}
