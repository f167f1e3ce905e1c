//! Decides which integers and conditions the proof reasons about.
//!
//! Only these have their arithmetic checked, so the rest of the host code keeps its meaning.

use syn::{BinOp, Expr, UnOp};

use super::Survey;
use super::collect::Facts;
use crate::pipeline::form::{Term, is_comparison, literal, method_of};
use crate::pipeline::names::{Binding, BindingId, bare, variable};
use crate::pipeline::path::{Hop, Path};

pub fn find(survey: &mut Survey, facts: &Facts, bindings: &[Binding]) {
    let mut search = Search { survey, facts, comparisons: Vec::new(), pending: Vec::new() };
    search.pending.extend(facts.demanded.iter().map(|(expr, is_usize)| (expr, *is_usize)));
    for path in facts.indexed.iter().filter_map(Path::of) {
        let survey = &search.survey;
        let Some((Hop::Index(index), list)) = path.hops.split_last() else { continue };
        let list = Path { hops: list.to_vec(), ..path };
        if survey.handles.contains_key(&list.base) || survey.has_free_len(&list) {
            search.pending.push((index, true));
        }
    }
    facts.conditions.iter().for_each(|condition| search.condition(condition));
    loop {
        while let Some((expr, is_usize)) = search.pending.pop() {
            search.demand(expr, is_usize);
        }
        if !search.follow_comparisons() {
            break;
        }
    }
    survey.watched.extend(survey.numbers.keys().chain(&survey.flags));
    survey.watched.retain(|id| !bindings[id.0].obscured);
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

impl Survey {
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

struct Search<'a> {
    survey: &'a mut Survey,
    facts: &'a Facts,
    comparisons: Vec<[&'a Expr; 2]>,
    pending: Vec<(&'a Expr, bool)>,
}

impl<'a> Search<'a> {
    fn demand(&mut self, expr: &'a Expr, is_usize: bool) {
        if let Expr::Range(range) = bare(expr) {
            return self
                .pending
                .extend(range.start.iter().chain(&range.end).map(|it| (&**it, true)));
        }
        if let Some(call) = method_of(expr, "clone", 0).filter(|_| self.survey.is_range(expr)) {
            return self.pending.push((&call.receiver, is_usize));
        }
        if let Expr::Index(part) = bare(expr)
            && self.survey.is_range(expr)
        {
            return self.pending.push((&part.expr, true));
        }
        match Term::of(expr) {
            Term::Field(path) | Term::Length(path, _)
                if self.survey.ranges.contains(&path.base) =>
            {
                self.pending.push((path.start, true));
            }
            Term::Variable(id) if self.survey.numbers.get(&id) < Some(&is_usize) => {
                self.survey.numbers.insert(id, is_usize);
                let values = self.facts.values.get(&id).into_iter().flatten();
                self.pending.extend(values.map(|value| (value, is_usize)));
            }
            Term::Binary(_, a, b) => self.pending.extend([(a, is_usize), (b, is_usize)]),
            Term::Cast(inner) if self.survey.is_integer(inner) => self.pending.push((inner, false)),
            Term::Field(path) | Term::Length(path, _) => self.survey.watched.extend([path.base]),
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
                self.comparisons.push([&binary.left, &binary.right]);
            }
            Expr::MethodCall(call) if call.method == "is_empty" => self.watch(&call.receiver),
            other => match variable(other) {
                Some(id) if self.survey.flags.insert(id) => {
                    let values = self.facts.values.get(&id).into_iter().flatten();
                    values.for_each(|value| self.condition(value));
                }
                _ => self.watch(other),
            },
        }
    }

    fn watch(&mut self, operand: &Expr) {
        match Term::of(operand) {
            Term::Variable(id) => self.survey.watched.extend([id]),
            Term::Field(path) | Term::Length(path, _) => {
                self.survey.watched.insert(path.base);
            }
            Term::Binary(_, a, b) => [a, b].into_iter().for_each(|it| self.watch(it)),
            _ => {}
        }
    }

    /// Demands both sides of each comparison of integers. Returns whether there was one.
    fn follow_comparisons(&mut self) -> bool {
        let Self { survey, comparisons, pending, .. } = self;
        comparisons.retain(|[a, b]| {
            let is_integer = [a, b].iter().any(|it| literal(it).is_some() || survey.is_integer(it));
            let known = survey.number_type(a).max(survey.number_type(b));
            let is_usize = known.or(is_integer.then_some(false));
            pending.extend(is_usize.into_iter().flat_map(|it| [(*a, it), (*b, it)]));
            is_usize.is_none()
        });
        !pending.is_empty()
    }
}
