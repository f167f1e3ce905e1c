//! Integer expressions and ranges.

use quote::ToTokens;
use syn::Expr;
use syn::spanned::Spanned;

use super::place::typed;
use super::{Builder, Scope, Trust};
use crate::pipeline::facts::Facts;
use crate::pipeline::syntax::form::{Function, Term, literal, method_of};
use crate::pipeline::syntax::names::{bare, field_name, variable};
use crate::pipeline::syntax::path::{Hop, Path};
use crate::pipeline::tree::{
    Chunk, ChunkPart, Key, KeyPart, Number, NumberKind, NumberType, Range, RangeCode,
};

/// Deeper arithmetic is a value of which nothing is known.
const DEEPEST: usize = 16;

fn depth(expr: &Expr) -> usize {
    match Term::of(expr) {
        Term::Binary(Function::Exact(_), a, b) => 1 + depth(a).max(depth(b)),
        // These repeat an operand in the proof's expression.
        Term::Binary(_, a, b) => 4 + depth(a).max(depth(b)),
        Term::Cast(inner) => 1 + depth(inner),
        _ => 0,
    }
}

impl Builder<'_> {
    /// Builds an integer. `is_usize` says that its use makes rustc confirm it to be a `usize`.
    pub(super) fn number(&mut self, expr: &Expr, is_usize: bool) -> Number {
        let known = match Term::of(expr) {
            _ if depth(expr) > DEEPEST => None,
            Term::Binary(function, a, b) if is_usize || matches!(function, Function::Exact(_)) => {
                Some((self.arithmetic(function, a, b, is_usize).kind, None))
            }
            Term::Cast(inner) if self.facts.is_integer(inner) => Some((
                NumberKind::Cast { value: Box::new(self.number(inner, false)), is_index: false },
                None,
            )),
            _ if self.is_known_leaf(expr) => self.leaf(expr, is_usize),
            _ => None,
        };
        let (kind, confirm) = known
            .unwrap_or_else(|| (NumberKind::Unknown(Box::new(self.host(expr)), is_usize), None));
        Number { span: expr.span(), kind, confirm }
    }

    /// Builds an index or the end of a range.
    pub(super) fn index(&mut self, expr: &Expr) -> Number {
        let mut number = self.number(expr, true);
        if let NumberKind::Cast { is_index, .. } = &mut number.kind {
            *is_index = true;
        }
        number
    }

    /// Builds a value for a variable. Only the use of that variable says that it is a `usize`, and
    /// a negative value would make the proof take all that follows for unreachable.
    pub(super) fn stored_number(&mut self, expr: &Expr, is_usize: bool) -> Number {
        let mut number = self.number(expr, is_usize);
        let may_be_negative = match number.kind {
            NumberKind::Literal(value, _) => value < 0,
            NumberKind::Constant(..) => true,
            NumberKind::Value(ref key, _) => !key.path.is_empty(),
            _ => false,
        };
        if is_usize && may_be_negative {
            number.confirm = Some(NumberType::Natural);
        }
        number
    }

    pub(super) fn arithmetic(
        &mut self,
        function: Function,
        a: &Expr,
        b: &Expr,
        is_usize: bool,
    ) -> Number {
        let operands = Box::new([self.number(a, is_usize), self.number(b, is_usize)]);
        Number {
            span: a.span(),
            kind: NumberKind::Binary { function, operands, is_usize },
            confirm: None,
        }
    }

    /// Whether the proof knows all of an integer or a range, so that it holds no host code.
    pub(super) fn is_known(&mut self, expr: &Expr) -> bool {
        if let Expr::Range(range) = bare(expr) {
            return range.start.iter().chain(&range.end).all(|end| self.is_known(end));
        }
        match Term::of(expr) {
            _ if self.facts.is_range(expr) => self.kept(expr).is_some(),
            _ if depth(expr) > DEEPEST => false,
            Term::Binary(_, a, b) => self.is_known(a) && self.is_known(b),
            Term::Cast(inner) => self.facts.is_integer(inner) && self.is_known(inner),
            _ => self.is_known_leaf(expr),
        }
    }

    fn is_known_leaf(&mut self, expr: &Expr) -> bool {
        match Term::of(expr) {
            Term::Literal(_) | Term::Constant(_) => true,
            Term::Variable(id) => {
                self.is_steady(&Key::of(id))
                    && (self.facts.numbers.contains_key(&id) || self.trusts(Trust::Types))
            }
            _ if self.chunk_part(expr).is_some() => true,

            Term::Length(path, _) if self.fixed_len(&path).is_some() => true,
            Term::Length(path, _) if self.facts.has_free_len(&path) => {
                self.holds_buffers(path.base)
                    && self.keeps_length(&path)
                    && path.indices().all(|it| self.is_known(it))
            }
            Term::Length(..) | Term::Field(_) => self.trusted_key(expr).is_some(),
            _ => false,
        }
    }

    fn leaf(&mut self, expr: &Expr, is_usize: bool) -> Option<(NumberKind, Option<NumberType>)> {
        let written = bare(expr).to_token_stream();
        if let Some((chunk, part)) = self.chunk_part(expr) {
            return Some((NumberKind::ChunkPart(chunk, part, written), None));
        }
        Some(match Term::of(expr) {
            Term::Literal(value) => (NumberKind::Literal(value, written), None),
            Term::Variable(id) => {
                let is_presumed = !is_usize && self.facts.numbers.get(&id) == Some(&true);
                (
                    NumberKind::Value(Key::of(id), typed(&Path::of(expr)?, expr)),
                    is_presumed.then_some(NumberType::Usize),
                )
            }
            Term::Constant(_) if let Some(value) = self.facts.depths.value(expr) => {
                (NumberKind::Guessed(value, written), None)
            }
            Term::Constant(_) => {
                (NumberKind::Constant(self.constant(written.to_string(), is_usize), written), None)
            }
            Term::Length(path, list) if let Some(len) = self.fixed_len(&path) => {
                (NumberKind::FixedLength(len, list.to_token_stream()), None)
            }
            Term::Length(path, list) if self.facts.has_free_len(&path) => {
                (NumberKind::Length(Box::new(self.place(list)?)), None)
            }
            Term::Length(path, list) => {
                (NumberKind::ListLength(self.trusted_key(expr)?, typed(&path, list)), None)
            }
            _ => (
                NumberKind::Value(self.trusted_key(expr)?, typed(&Path::of(expr)?, expr)),
                Some(NumberType::Integer),
            ),
        })
    }

    /// A constant's place in the table of them.
    fn constant(&mut self, text: String, is_usize: bool) -> usize {
        let Scope { items, macros } = self.here.scope;
        let first_scope =
            *self.known.constant_scopes.entry((text.clone(), items)).or_insert(macros);
        let is_doubted = first_scope != macros && self.trusts(Trust::Macros);
        let next = self.tables.constants.len();
        let scope = if is_doubted { first_scope } else { macros };
        let index = *self.known.constants.entry((text, scope)).or_insert(next);
        self.tables.constants.resize(next.max(index + 1), false);
        self.tables.constants[index] |= is_usize;
        self.tables.doubted_constants.extend(is_doubted.then_some(index));
        index
    }

    /// The length of an array or a ring, unless a macro may have given its name to another.
    pub(super) fn fixed_len(&self, path: &Path) -> Option<i64> {
        let (id, binding) = (path.base, &self.bindings[path.base.0]);
        let is_kept = self.holds_buffers(id) || self.follows(id) && !binding.changeable;
        let is_same = self.facts.handles.contains_key(&id)
            || !self.is_given(id) && (is_kept || !(binding.may_be_redeclared || binding.obscured));
        self.facts.fixed_len(path).filter(|_| is_same)
    }

    /// The key of `a.b.c` or `a.b.len()`, if the proof may follow it.
    pub(super) fn trusted_key(&mut self, expr: &Expr) -> Option<Key> {
        match Term::of(expr) {
            Term::Field(path) if !self.facts.touches(&path) => {
                self.path_key(&path, Facts::key(&path))
            }
            Term::Length(path, _) => self.length_key(&path),
            _ => None,
        }
    }

    pub(super) fn length_key(&mut self, list: &Path) -> Option<Key> {
        self.path_key(list, Facts::key(list).then(KeyPart::Length))
    }

    fn path_key(&mut self, path: &Path, key: Key) -> Option<Key> {
        let is_plain = !self.here.within.conditional
            && path.hops.iter().all(|hop| matches!(hop, Hop::Field(_)));
        let is_pool = self.facts.handles.contains_key(&path.base);
        if !(is_plain
            && self.follows(path.base)
            && (is_pool || self.trusts(Trust::Types))
            && self.is_steady(&key))
        {
            return None;
        }
        self.tables.keys.insert(key.clone());
        Some(key)
    }

    /// `c.start`, `c.end` or `c.len()` of a chunk.
    fn chunk_part(&self, expr: &Expr) -> Option<(Chunk, ChunkPart)> {
        let (chunk, part) = match bare(expr) {
            Expr::Field(field) if field_name(&field.member) == "start" => {
                (&field.base, ChunkPart::Start)
            }
            Expr::Field(field) if field_name(&field.member) == "end" => {
                (&field.base, ChunkPart::End)
            }
            other => (&method_of(other, "len", 0)?.receiver, ChunkPart::Length),
        };
        self.kept(chunk).filter(|it| self.known.ranges[it]).map(|chunk| (chunk, part))
    }

    /// The range that an expression names, if the proof has kept its ends.
    pub(super) fn kept(&self, expr: &Expr) -> Option<Chunk> {
        let chunk = match (bare(expr), method_of(expr, "clone", 0)) {
            (Expr::Index(part), _) => Chunk {
                variable: variable(&part.expr)?,
                part: Some(literal(&part.index)?.try_into().ok()?),
            },
            (_, Some(call)) => return self.kept(&call.receiver),
            _ => Chunk { variable: variable(expr)?, part: None },
        };
        (self.known.ranges.contains_key(&chunk) && self.is_steady(&Key::of(chunk.variable)))
            .then_some(chunk)
    }

    /// Builds a range. In an index, its ends must be within a buffer.
    pub(super) fn range(&mut self, expr: &Expr, is_index: bool) -> Range {
        if let Expr::Range(range) = bare(expr) {
            let [start, end] = [&range.start, &range.end].map(|end| {
                end.as_ref()
                    .map(|it| if is_index { self.index(it) } else { self.number(it, true) })
                    .map(Box::new)
            });
            let is_closed = matches!(range.limits, syn::RangeLimits::Closed(_));
            return Range::Ends { start, end, is_closed, span: range.limits.span() };
        }
        let cloned = method_of(expr, "clone", 0).map(|call| &*call.receiver);
        let named = cloned.unwrap_or(expr);
        let code = RangeCode { tokens: named.to_token_stream(), is_cloned: cloned.is_some() };
        match (self.kept(named), variable(named)) {
            (Some(chunk), _) if method_of(named, "clone", 0).is_none() => Range::Kept(chunk, code),
            (_, Some(id)) if self.is_steady(&Key::of(id)) && !self.is_changeable(id) => {
                self.tables.keys.extend(
                    [KeyPart::RangeStart, KeyPart::RangeEnd].map(|end| Key::of(id).then(end)),
                );
                Range::Fixed(id, code)
            }
            _ => Range::Unknown(Box::new(self.host(expr))),
        }
    }
}
