//! What the items of a `for` loop are.

use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, ExprForLoop};

use super::Builder;
use super::place::typed;
use crate::pipeline::facts::effort::{command_parts, is_slight};
use crate::pipeline::syntax::form::{Verb, length, whole};
use crate::pipeline::syntax::names::{BindingId, mentions, variable};
use crate::pipeline::syntax::path::Path;
use crate::pipeline::syntax::source::{Borrow, Kind, Source};
use crate::pipeline::syntax::uses::Usage;
use crate::pipeline::tree::{Chunk, Items, Length, NumberKind, Visit};

/// Longer chains of adaptors are host code.
const MOST_PARTS: usize = 12;

impl Builder<'_> {
    pub(super) fn items(&mut self, source: &Source) -> Items {
        self.followed_items(source).unwrap_or_else(|| {
            let is_list = matches!(source.kind, Kind::List { .. });
            let mut code = self.host(source.expr);
            // A body for the device is recorded even if it never runs, so it may use nothing up.
            if let Some(mut list) = Path::of(source.expr)
                .filter(|_| self.here.within.device_test)
                .map(|it| typed(&it, source.expr))
            {
                list.hops.push(crate::pipeline::tree::TypedHop::Element);
                code.plain.push(list);
            }
            Items::Opaque { code, is_slight: is_list || is_slight(self.facts, source.expr) }
        })
    }

    fn followed_items(&mut self, source: &Source) -> Option<Items> {
        if source.parts().len() > MOST_PARTS || !self.is_followed(source) {
            return None;
        }
        let (span, item) = (source.expr.span(), source.pattern.and_then(whole));
        let counter = |id: Option<BindingId>| {
            id.filter(|id| self.facts.numbers.contains_key(id) && self.facts.watched.contains(id))
        };
        Some(match &source.kind {
            Kind::Range(range) => {
                let (variable, is_usize) = (
                    counter(item),
                    item.is_some_and(|id| self.facts.numbers.get(&id) == Some(&true)),
                );
                let start = self.number(range.start.as_ref()?, is_usize);
                let end = range.end.as_ref().map(|end| self.number(end, is_usize));
                Items::Range {
                    variable,
                    start,
                    end,
                    is_closed: matches!(range.limits, syn::RangeLimits::Closed(_)),
                    is_usize,
                }
            }
            Kind::Chunks(call) => {
                let [len, size] = [0, 1].map(|at| self.number(&call.args[at], true));
                let variable =
                    item.filter(|id| !self.is_changeable(*id) && self.facts.watched.contains(id));
                self.known
                    .ranges
                    .extend(variable.map(|variable| (Chunk { variable, part: None }, true)));
                Items::Chunks { variable, function: call.func.to_token_stream(), len, size }
            }
            Kind::List { list, borrow, size } => self.list(source, list, *borrow, *size)?,
            Kind::Zip(a, b) => Items::Zip(Box::new(self.items(a)), Box::new(self.items(b)), span),
            Kind::Enumerate { counter: pattern, inner } => {
                let variable = counter(pattern.and_then(whole));
                Items::Enumerate(variable, Box::new(self.items(inner)), span)
            }
            Kind::Rev(inner) => Items::Rev(Box::new(self.items(inner)), span),
            Kind::Cycle(inner) => Items::Cycle(Box::new(self.items(inner)), span),
            Kind::Counted(adaptor, inner, count) => Items::Adapted(
                *adaptor,
                Box::new(self.items(inner)),
                self.number(count, true),
                span,
            ),
            Kind::Opaque => return None,
        })
    }

    fn list(
        &mut self,
        source: &Source,
        list: &Expr,
        borrow: Borrow,
        size: Option<&Expr>,
    ) -> Option<Items> {
        let reference = variable(list).and_then(|id| self.facts.reference(id));
        let is_exclusive =
            borrow == Borrow::Exclusive || (borrow == Borrow::AsTyped && reference == Some(true));
        if let Some(ring) = self.any_handle(list) {
            let visit = match (self.facts.handle(list)?.ring?, borrow) {
                (Length::Pool(_), _) => Visit::Pool,
                (Length::List, _) => Visit::List { is_borrowed: borrow != Borrow::AsTyped },
                (_, Borrow::AsTyped) => Visit::ByValue,
                _ => Visit::ByReference { is_exclusive },
            };
            return Some(Items::Handles { variable: source.pattern.and_then(whole), ring, visit });
        }
        if let Some(aliases) = source.pattern.and_then(|it| self.aliases_of(it))
            && let Some(list) = self.place(list)
        {
            // Every item is borrowed through the list as it is now, before the loop.
            aliases.iter().for_each(|(id, _)| self.note_alias(*id));
            self.known.aliases.extend(aliases.iter().map(|(id, _)| *id));
            return Some(Items::Elements {
                list,
                is_exclusive,
                size: size.map(|it| self.number(it, true)),
                aliases,
            });
        }
        if size.is_some() {
            return None;
        }
        // Only the number of items matters.
        let len =
            Some(length(list)).filter(|it| self.is_known(it)).map(|it| self.number(&it, true));
        let len = len.filter(|it| !matches!(it.kind, NumberKind::Unknown(..)));
        let borrowed = match (is_exclusive, reference.is_some()) {
            (true, true) => syn::parse_quote!(&mut *#list),
            (true, false) => syn::parse_quote!(&mut #list),
            (false, _) => syn::parse_quote!(&#list),
        };
        Some(Items::Counted {
            list: self.host(&borrowed),
            typed: typed(&Path::of(list)?, list),
            is_exclusive,
            len,
        })
    }

    /// Makes a loop that only forks or joins a pool's streams go through all of its ring. That adds
    /// nothing but order, and spares the proof from counting the pool.
    pub(super) fn widen_join(&mut self, items: &mut Items, repeat: &ExprForLoop) {
        let Items::Handles { visit: visit @ Visit::Pool, variable: stream, .. } = items else {
            return;
        };
        let mut forks = 0;
        for stmt in &repeat.body.stmts {
            let syn::Stmt::Expr(expr, _) = stmt else { return };
            let Some(command) = self.facts.command(expr) else { return };
            if !matches!(command.verb, Verb::Wait | Verb::Sync)
                || !command_parts(self.facts, command).is_empty()
            {
                return;
            }
            let names_it = mentions(&command.call.receiver).iter().any(|id| Some(*id) == *stream);
            forks += usize::from(command.verb == Verb::Wait && names_it);
        }
        // If a stream both waits and is waited for, the order of the trips matters.
        let uses = mentions(&repeat.body).into_iter().filter(|id| Some(*id) == *stream).count();
        if forks == 0 || forks == uses {
            *visit = Visit::WholePool { forks: forks > 0 };
        }
    }

    /// The parts of a loop's header, and how it uses each.
    pub(super) fn source_uses<'s>(&mut self, source: &Source<'s>) -> Vec<(&'s Expr, Usage)> {
        let outer = std::mem::take(&mut self.unsteady);
        let uses = self.part_uses(source);
        self.unsteady = outer;
        uses
    }

    fn part_uses<'s>(&mut self, source: &Source<'s>) -> Vec<(&'s Expr, Usage)> {
        if source.parts().len() > MOST_PARTS || !self.is_followed(source) {
            return vec![(source.expr, Usage::Value)];
        }
        match &source.kind {
            // The iterator will be the standard library's, which changes no list.
            Kind::List { list, borrow: Borrow::Shared, size: None } => vec![(list, Usage::Shared)],
            Kind::Zip(a, b) => [self.part_uses(a), self.part_uses(b)].concat(),
            Kind::Enumerate { inner, .. } | Kind::Rev(inner) | Kind::Cycle(inner) => {
                self.part_uses(inner)
            }
            Kind::Counted(_, inner, count) => {
                [self.part_uses(inner), vec![(*count, Usage::Value)]].concat()
            }
            _ => vec![(source.expr, Usage::Value)],
        }
    }

    /// Whether all of an iterator will be the standard library's.
    pub(super) fn follows_all(&mut self, source: &Source) -> bool {
        let parts = source.parts();
        let is_sized = |part: &Source| matches!(part.kind, Kind::List { size: Some(_), .. });
        parts.len() <= MOST_PARTS && parts.iter().all(|it| !is_sized(it) && self.is_followed(it))
    }

    /// Whether the proof has a use for an iterator, and so may require its type.
    fn is_followed(&mut self, source: &Source) -> bool {
        let is_needed = |id: BindingId| self.facts.numbers.contains_key(&id);
        let is_recorded = self.here.within.device_test;
        match &source.kind {
            Kind::Range(_) => true,
            Kind::Chunks(_) => is_recorded || source.pattern.and_then(whole).is_some_and(is_needed),
            Kind::List { list, borrow, size } => {
                let Some(path) = Path::of(list) else { return false };
                if self.facts.handles.contains_key(&path.base) {
                    let is_fixed = source
                        .pattern
                        .is_some_and(|it| whole(it).is_some_and(|id| !self.is_changeable(id)));
                    let is_ring = self
                        .facts
                        .handle(list)
                        .is_some_and(|it| it.is_list() || it.ring.is_some() && it.row.is_none());
                    let may_store = *borrow == Borrow::Exclusive && self.is_listed(list);
                    return is_fixed
                        && !may_store
                        && is_ring
                        && size.is_none()
                        && self.known.live.contains(&path.base);
                }
                let is_alias =
                    source.pattern.is_some_and(|pattern| self.aliases_of(pattern).is_some());
                let is_borrowed = *borrow != Borrow::AsTyped
                    || variable(list).is_some_and(|id| self.facts.reference(id).is_some());
                let is_countable = is_borrowed && size.is_none() && !self.facts.touches(&path);
                (is_alias && self.holds_buffers(path.base))
                    || (is_countable && (is_recorded || self.length_key(&path).is_some()))
            }
            Kind::Enumerate { counter, inner } => {
                is_recorded
                    || counter.and_then(whole).is_some_and(is_needed)
                    || self.is_followed(inner)
            }
            Kind::Zip(a, b) => is_recorded || self.is_followed(a) || self.is_followed(b),
            Kind::Counted(_, inner, _) => is_recorded || self.is_followed(inner),
            Kind::Cycle(inner) => {
                matches!(inner.kind, Kind::List { .. }) && self.is_followed(inner)
            }
            // A user's iterator may misstate its length, which would move the items beside it when
            // they are taken from the back.
            Kind::Rev(inner) => inner.parts().into_iter().all(|part| {
                matches!(part.kind, Kind::Zip(..) | Kind::Enumerate { .. } | Kind::Counted(..))
                    || self.is_followed(part)
            }),
            Kind::Opaque => false,
        }
    }
}
