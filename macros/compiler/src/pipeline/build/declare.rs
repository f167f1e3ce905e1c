//! `let`, the variables of other patterns, and the buffers that the pipeline makes.

use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Local, Pat};

use super::handle::method;
use super::host::standard_call;
use super::statement::stands_alone;
use super::{Builder, Want};
use crate::order::ir::{Memory, Mode};
use crate::pipeline::facts::effort::host_parts;
use crate::pipeline::report::Code;
use crate::pipeline::syntax::alias::{Take, destructure};
use crate::pipeline::syntax::form::{self, Verb, call_of, literal_parts, pairs, untyped, whole};
use crate::pipeline::syntax::names::{BindingId, bare, binding_of, hide, mentions, variable};
use crate::pipeline::syntax::path::{Mark, Segment, Shape};
use crate::pipeline::syntax::source::Borrow;
use crate::pipeline::syntax::uses::matched;
use crate::pipeline::tree::{
    self, Allocation, Binds, Chunk, Definition, Let, Range, Scrutinee, Template,
};

/// The variables that a pattern declares.
pub fn declared(pattern: &Pat) -> Vec<BindingId> {
    if let Pat::Ident(syn::PatIdent { ident, subpat: None, .. }) = pattern {
        return Vec::from_iter(binding_of(ident));
    }
    let mut ids = mentions(pattern);
    ids.sort();
    ids.dedup();
    ids
}

pub fn define(definition: Definition) -> tree::Expr {
    tree::Expr::Define(Box::new(definition))
}

impl Builder<'_> {
    pub(super) fn local(&mut self, local: &Local) -> Let {
        let mut later = Vec::new();
        if local.init.is_none() {
            let handles =
                declared(&local.pat).into_iter().filter(|id| self.facts.handles.contains_key(id));
            later.extend(handles.map(|id| self.declare_handle(id, None)));
        }
        let written = local.init.as_ref().map(|init| &*init.expr);
        let borrows = written.is_some_and(form::borrows_temporary);
        let may_coerce =
            untyped(&local.pat).1 || written.is_some_and(|it| form::results(it).len() > 1);
        let outer = self.here.within;
        self.here.within.extension |= borrows;
        self.here.within.coercion |= may_coerce && self.here.within.device_test;
        let value = written.map(|value| match borrows && pairs(&local.pat, value).is_some() {
            // Its first and last parts may have no gaps of their own.
            true => self.anchored(&[], &[], |this| this.initialise(&local.pat, value)),
            false => self.initialise(&local.pat, value),
        });
        (self.here.within.coercion, self.here.within.extension) = (outer.coercion, outer.extension);
        let is_host = |value: &tree::Expr| matches!(value, tree::Expr::Anchored(it) if matches!(it.value, tree::Expr::Host(_)));
        let keeps_temporaries = borrows && !value.as_ref().is_some_and(is_host);
        let diverge = local.init.as_ref().and_then(|init| init.diverge.as_ref());
        let otherwise = diverge.map(|(_, block)| self.block_of(block, Want::Plain, &[]));
        let (keyword, pattern) = (local.let_token.span, local.pat.to_token_stream());
        Let {
            keyword,
            pattern,
            value,
            later,
            otherwise,
            keeps_temporaries,
            binds: self.bind(&[&local.pat]),
        }
    }

    /// Declares the variables of some patterns.
    pub(super) fn bind(&mut self, patterns: &[&Pat]) -> Binds {
        let variables: Vec<_> = patterns.iter().flat_map(|pattern| declared(pattern)).collect();
        for id in &variables {
            self.known.live.insert(*id);
            if self.facts.aliases.contains_key(id) {
                self.note_alias(*id);
                if !self.known.aliases.contains(id) {
                    self.tables.lost_aliases.push(*id);
                    let message =
                        "the proof cannot follow what this borrows; give it a `let` of its own";
                    self.refuse(Code::Escape, &self.name(*id), message);
                }
            }
        }
        Binds { variables, gap: self.gap() }
    }

    fn initialise(&mut self, pattern: &Pat, value: &Expr) -> tree::Expr {
        let matters = |id: &BindingId| {
            let facts = self.facts;
            facts.watched.contains(id)
                || facts.handles.contains_key(id)
                || facts.roots.contains_key(id)
                || facts.aliases.contains_key(id)
        };
        if let Some(parts) = pairs(pattern, value)
            .filter(|_| declared(pattern).iter().any(matters) || self.facts.has_commands(value))
        {
            // Each part is a statement to the proof.
            let build = |(pattern, value)| {
                let mut part = self.initialise(pattern, value);
                if let tree::Expr::Anchored(anchored) = &mut part {
                    anchored.has_gaps = !form::borrows_temporary(value);
                }
                part
            };
            let parts: Vec<_> = parts.into_iter().map(build).collect();
            let (holes, span) = ((0..parts.len()).map(Template::hole), hide(value.span()));
            let code = match bare(value) {
                Expr::Tuple(_) => quote_spanned!(span=> (#(#holes,)*)),
                _ => quote_spanned!(span=> [#(#holes),*]),
            };
            return tree::Expr::Compound(Template(code), parts);
        }
        let id = whole(pattern).filter(|id| !self.facts.aliases.contains_key(id));
        if self.is_structured(value) {
            return match id {
                Some(id) if self.facts.handles.contains_key(&id) => {
                    self.declare_handle(id, Some(value))
                }
                Some(id) if let Some(definition) = self.followed_value(id, value) => definition,
                _ => self.value(value, Want::Plain),
            };
        }
        if let Some(id) = id.filter(|id| {
            self.facts.handles.get(id).is_some_and(|it| !it.is_stream) && Mark::of(value).is_none()
        }) {
            return self.declare_handle(id, Some(value));
        }
        let host = host_parts(self.facts, value);
        self.anchored(&[(value, matched([pattern]))], &host, |this| {
            this.simple_value(pattern, id, value)
        })
    }

    /// The value of a `let` that has no control flow. `id` is the pattern, if that is one variable.
    fn simple_value(&mut self, pattern: &Pat, id: Option<BindingId>, value: &Expr) -> tree::Expr {
        if let Some(split) = call_of(value, "split", 2).and_then(|call| self.split(pattern, call)) {
            return define(split);
        }
        match (id, self.facts.command(value)) {
            (Some(id), _) if self.facts.handles.contains_key(&id) => {
                self.declare_handle(id, Some(value))
            }
            (Some(id), _) if self.facts.roots.contains_key(&id) && self.allocates(value) => {
                define(Definition::Buffers(id, self.allocation(id, &mut Shape::new(), value)))
            }
            (_, Some(command)) if command.verb == Verb::Run => {
                let roots =
                    declared(pattern).into_iter().filter(|id| self.facts.roots.contains_key(id));
                define(Definition::Result(roots.collect(), self.command(command)))
            }
            (_, Some(command)) if stands_alone(command.verb) => self.command(command),
            (Some(id), _) => {
                self.followed_value(id, value).unwrap_or_else(|| tree::Expr::Host(self.host(value)))
            }
            (None, _) => self.scrutinee(value, &[pattern]),
        }
    }

    /// Builds the value of a variable, if the proof follows it.
    pub(super) fn followed_value(&mut self, id: BindingId, value: &Expr) -> Option<tree::Expr> {
        if !self.facts.watched.contains(&id) {
            return None;
        }
        let is_structured = self.is_structured(value);
        Some(define(if self.facts.ranges.contains(&id) {
            if self.is_changeable(id) || !self.facts.indexes_with(id) || !self.facts.is_range(value)
            {
                return None;
            }
            let range = self.range(value, false);
            let is_chunk = matches!(&range, Range::Kept(chunk, _) if self.known.ranges[chunk]);
            self.known.ranges.insert(Chunk { variable: id, part: None }, is_chunk);
            Definition::Range(id, range)
        } else if let Some(&is_usize) = self.facts.numbers.get(&id) {
            let number = match is_structured || form::results(value).len() > 1 {
                true => self.value(value, Want::Number { is_usize }),
                false => tree::Expr::Number(self.stored_number(value, is_usize)),
            };
            Definition::Number(id, number)
        } else if self.facts.flags.contains(&id) && !is_structured {
            Definition::Flag(id, self.condition(value))
        } else {
            return None;
        }))
    }

    /// Builds what patterns are matched against.
    pub(super) fn scrutinee(&mut self, value: &Expr, patterns: &[&Pat]) -> tree::Expr {
        let mark = Mark::of(value);
        let written = mark.as_ref().map_or(value, |mark| mark.place);
        let aliases: Vec<_> =
            patterns.iter().filter_map(|it| self.aliases_of(it)).flatten().collect();
        let Some(place) = (!aliases.is_empty()).then(|| self.place(written)).flatten() else {
            return tree::Expr::Host(self.host_using(value, matched(patterns.iter().copied())));
        };
        // A guard, or the rest of a condition, may name them.
        self.known.live.extend(aliases.iter().map(|(id, _)| *id));
        self.known.aliases.extend(aliases.iter().map(|(id, _)| *id));
        let borrow = match mark {
            Some(Mark { mutable: true, .. }) => Borrow::Exclusive,
            Some(Mark { mutable: false, .. }) => Borrow::Shared,
            None => Borrow::AsTyped,
        };
        let is_shared = borrow == Borrow::Shared || self.facts.reference(place.base) == Some(false);
        let others: Vec<_> =
            patterns.iter().filter(|it| self.aliases_of(it).is_none() && !is_blind(it)).collect();
        // A pattern with no variables can only compare.
        let may_write = !is_shared && others.iter().any(|it| !matches!(it, Pat::Path(_)));
        if may_write {
            self.may_repoint(&place);
        }
        let mode =
            (!others.is_empty()).then_some(if may_write { Mode::Update } else { Mode::Read });
        let is_bare = borrow == Borrow::AsTyped && variable(value).is_some();
        tree::Expr::Scrutinee(Box::new(Scrutinee { place, borrow, is_bare, aliases, mode }))
    }

    pub(super) fn aliases_of(&self, pattern: &Pat) -> Option<Vec<(BindingId, Take)>> {
        destructure(pattern)
            .filter(|names| names.iter().any(|(id, _)| self.facts.aliases.contains_key(id)))
    }

    /// `let [a, b, c] = split(n, [i, j])`.
    fn split(&mut self, pattern: &Pat, call: &syn::ExprCall) -> Option<Definition> {
        let Expr::Array(cuts) = bare(&call.args[1]) else { return None };
        let count = cuts.elems.len() + 1;
        let parts: Vec<_> = match untyped(pattern).0 {
            Pat::Slice(parts) if parts.elems.len() == count => parts
                .elems
                .iter()
                .map(|it| whole(it).map(|variable| Chunk { variable, part: None }))
                .collect(),
            _ => {
                let variable = whole(pattern)?;
                (0..count).map(|at| Some(Chunk { variable, part: Some(at) })).collect()
            }
        };
        // Another function may have this name, so rustc is asked only where the proof cares.
        if !parts.iter().flatten().any(|it| self.facts.indexes_with(it.variable)) {
            return None;
        }
        let len = self.number(&call.args[0], true);
        let cuts = cuts.elems.iter().map(|cut| self.number(cut, true)).collect();
        let is_fixed = |it: &Chunk| {
            !self.is_changeable(it.variable) && self.facts.watched.contains(&it.variable)
        };
        let parts: Vec<_> = parts.into_iter().map(|part| part.filter(is_fixed)).collect();
        self.known.ranges.extend(parts.iter().flatten().map(|chunk| (*chunk, true)));
        Some(Definition::Split { function: call.func.to_token_stream(), len, cuts, parts })
    }

    /// Whether a value is an allocation, or a literal that holds one.
    pub(super) fn allocates(&self, value: &Expr) -> bool {
        match self.facts.command(value) {
            Some(command) => command.verb.allocates(),
            None => literal_parts(value)
                .is_some_and(|parts| parts.iter().any(|(_, part)| self.allocates(part))),
        }
    }

    /// Builds a value that goes to `shape` of `root`.
    pub(super) fn allocation(
        &mut self,
        root: BindingId,
        shape: &mut Shape,
        value: &Expr,
    ) -> Allocation {
        if let Some(command) = self.facts.command(value).filter(|it| it.verb.allocates()) {
            let gpu = match self.receiver_gpu(command) {
                Ok(gpu) => gpu,
                Err(refusal) => return Allocation::Other(tree::Expr::Refused(refusal)),
            };
            let is_field = shape.iter().any(|segment| matches!(segment, Segment::Field(_)));
            // The variants of an enum may have fields of one name and different types.
            if !is_field {
                let memory =
                    if command.verb == Verb::Pinned { Memory::Host } else { Memory::Device };
                self.tables.memory.insert((root, shape.clone()), memory);
            }
            let is_exposed = is_field
                || self.facts.parameters.contains_key(&root)
                || self.facts.untraced.contains_key(&root);
            let len = self.index(&command.call.args[0]);
            let (mut verb, mut method) = (command.verb, method(command));
            // The proof cannot tell which of several buffers a step through the pick has written.
            if verb == Verb::Alloc && self.facts.picked.contains(&root) {
                (verb, method.name) = (Verb::Zeros, syn::Ident::new("zeros", method.name.span()));
            }
            return Allocation::Buffer { verb, method, gpu, len, root, is_exposed };
        }
        let Some(written) = literal_parts(value).filter(|_| self.allocates(value)) else {
            return Allocation::Other(tree::Expr::Host(self.host(value)));
        };
        let mut parts = Vec::new();
        for (name, part) in written {
            shape.push(name.clone().map_or(Segment::Element, Segment::Field));
            parts.push((name, self.allocation(root, shape, &part)));
            shape.pop();
        }
        Allocation::Literal(with_holes(value, parts.len()), parts)
    }
}

/// Whether a pattern looks at nothing but, at most, which variant an `Option` is.
fn is_blind(pattern: &Pat) -> bool {
    matches!(pattern, Pat::Wild(_)) || matches!(pattern, Pat::Ident(name) if name.ident == "None")
}

/// A literal like `value`, with a hole for each of its parts.
fn with_holes(value: &Expr, count: usize) -> Template {
    let holes = (0..count).map(Template::hole);
    Template(match bare(value) {
        Expr::Tuple(_) => quote!((#(#holes,)*)),
        Expr::Struct(fields) => {
            let mut fields = fields.clone();
            for (field, hole) in fields.fields.iter_mut().zip(holes) {
                form::spell_out(field);
                field.expr = Expr::Verbatim(hole.into_token_stream());
            }
            fields.into_token_stream()
        }
        Expr::Macro(list) => {
            standard_call(&syn::Macro { tokens: quote!(#(#holes),*), ..list.mac.clone() })
        }
        _ => quote!([#(#holes),*]),
    })
}
