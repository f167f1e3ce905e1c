//! Streams and events. Each is known statically, so none may go where the proof cannot see it.

use quote::ToTokens;
use syn::Expr;
use syn::visit_mut::{self, VisitMut};

use super::declare::define;
use super::place::typed;
use super::statement::{is_exit, is_panic};
use super::{Builder, Want};
use crate::order::ir::StreamId;
use crate::pipeline::facts::effort::host_parts;
use crate::pipeline::facts::{self, POOL, Repeated};
use crate::pipeline::report::Code;
use crate::pipeline::syntax::declarations::Declarations;
use crate::pipeline::syntax::form::{Command, Verb, is_none, literal, results};
use crate::pipeline::syntax::names::{BindingId, bare, mentions};
use crate::pipeline::syntax::path::{Hop, Mark, Path, unmarked};
use crate::pipeline::syntax::text::{expr_text, text};
use crate::pipeline::syntax::uses::Usage;
use crate::pipeline::tree::{
    self, Definition, Events, Handle, Length, Members, Method, Open, StreamName,
};

/// More streams or events than any limit of the checker allows.
const LONGEST_RING: usize = 1 << 12;

pub fn method(command: Command) -> Method {
    let call = command.call;
    Method {
        name: call.method.clone(),
        turbofish: call.turbofish.to_token_stream(),
        parentheses: call.paren_token.span.join(),
    }
}

impl Builder<'_> {
    /// The stream, event or ring that a path names.
    pub(super) fn handle(&mut self, expr: &Expr) -> Option<Handle> {
        // The proof follows a list of events only element by element.
        if self.facts.handle(expr)?.is_list() { None } else { self.any_handle(expr) }
    }

    /// The same, or a whole list of events.
    pub(super) fn any_handle(&mut self, expr: &Expr) -> Option<Handle> {
        let named = self.facts.handle(expr)?;
        let place = unmarked(expr);
        let path = Path::of(place).filter(|path| self.known.live.contains(&path.base))?;
        let mut level = *self.facts.handles.get(&path.base)?;
        let mut indices = Vec::new();
        for index in path.indices() {
            indices.push((self.index(index), level.ring?));
            level = level.element()?;
        }
        Some(Handle {
            variable: path.base,
            name: typed(&path, place).name,
            is_stream: named.is_stream,
            derefs: path.hops.iter().take_while(|hop| matches!(hop, Hop::Deref)).count(),
            indices,
            is_ring: named.ring.is_some(),
            is_own_event: path.hops.is_empty() && self.known.own_events.contains(&path.base),
            text: self.bindings[path.base.0].shown_in(expr_text(expr)),
        })
    }

    /// The stream that a command is on.
    pub(super) fn stream(&mut self, command: Command) -> Result<Handle, usize> {
        let receiver = &command.call.receiver;
        self.handle(receiver).ok_or_else(|| {
            self.refuse(Code::Escape, receiver, "bind a stream with `let` before using it")
        })
    }

    /// Builds the value of `let id = value` for a stream, an event or a ring.
    pub(super) fn declare_handle(&mut self, id: BindingId, value: Option<&Expr>) -> tree::Expr {
        let (handle, name) = (self.facts.handles[&id], self.bindings[id.0].name.clone());
        let definition = match value {
            _ if handle.count() == 0 || handle.count() > LONGEST_RING => Err(self.refuse(
                Code::Unsupported,
                &name,
                format!("an array of events has from 1 to {LONGEST_RING} of them; write `vec![gpu.event(); n]`"),
            )),
            Some(value) if Mark::of(value).is_some() => self.borrow_handle(id, value),
            Some(value) if handle.is_list() => {
                return self.event_list(id, value);
            }
            None if handle.is_list() => Err(self.refuse(
                Code::Unsupported,
                &name,
                "a list of events needs its value in its `let`: `let mut done = Vec::new();`",
            )),
            Some(value) if let Some(command) = self.facts.pool(value) => {
                self.open_pool(id, value, command)
            }
            Some(value) if let Some(stream) = self.facts.growing.get(&id) => {
                self.growing_pool(id, value, stream)
            }
            Some(value) if let Some(pick) = self.pick_stream(id, value) => Ok(pick),
            Some(value) if handle.is_stream => self.open_streams(id, value, handle),
            None if handle.is_stream => {
                Err(self.refuse(Code::Unsupported, &name, "a stream needs its value in its `let`: `let s = gpu.stream();`"))
            }
            _ => {
                if !self.bindings[id.0].by_ref {
                    self.known.own_events.insert(id);
                }
                Ok(Definition::Events(id, value.map(|it| self.value(it, Want::Events))))
            }
        };
        match definition {
            Ok(definition) => tree::Expr::Define(Box::new(definition)),
            Err(refusal) => {
                self.tables.refusals[refusal].lost = None;
                tree::Expr::Refused(refusal)
            }
        }
    }

    fn event_list(&mut self, variable: BindingId, value: &Expr) -> tree::Expr {
        let Some(list) = Repeated::of(value) else {
            // Nothing is submitted for it, so it may stand anywhere.
            return self.anchored(&[(value, Usage::Value)], &[], |this| {
                define(Definition::NoEvents(variable, this.host(value)))
            });
        };
        let lens = list.levels.iter().map(|(_, len)| len);
        self.evaluating(&Vec::from_iter([&list.value].into_iter().chain(lens)), |this| {
            let event = this.events(&list.value);
            let levels = (list.levels.iter())
                .map(|(level, len)| (this.number(len, true), level.clone()))
                .collect();
            define(Definition::RepeatedEvent { variable, event, levels })
        })
    }

    /// Whether an expression is an element of a list of events.
    pub(super) fn is_listed(&self, expr: &Expr) -> bool {
        let path = Path::of(unmarked(expr));
        path.is_some_and(|it| self.facts.handles.get(&it.base).is_some_and(|it| it.is_list()))
    }

    fn borrow_handle(&mut self, id: BindingId, value: &Expr) -> Result<Definition, usize> {
        if matches!(self.facts.handles[&id].ring, Some(Length::Pool(_) | Length::List)) {
            let message =
                "a list of streams or events cannot be borrowed whole; index it, or loop over it";
            return Err(self.refuse(Code::Escape, value, message));
        }
        if self.is_listed(value) && Mark::of(value).is_some_and(|it| it.mutable) {
            let message =
                "an event in a `Vec` cannot be borrowed with `&mut`; assign to it by its index";
            return Err(self.refuse(Code::Escape, value, message));
        }
        let Some(of) = self.handle(value).filter(|_| !self.is_changeable(id)) else {
            return Err(self.refuse(
                Code::Escape,
                value,
                "a reference to a stream or an event cannot be pointed elsewhere; remove `mut`, and keep \
                 an index into a ring instead",
            ));
        };
        Ok(Definition::Borrow {
            variable: id,
            of,
            is_exclusive: Mark::of(value).is_some_and(|it| it.mutable),
        })
    }

    /// `let s = if urgent { &fast } else { &slow }`, or the same with `match`.
    fn pick_stream(&mut self, variable: BindingId, value: &Expr) -> Option<Definition> {
        struct Numbering(Vec<*const Expr>);
        impl VisitMut for Numbering {
            fn visit_expr_mut(&mut self, expr: &mut Expr) {
                match self.0.iter().position(|it| std::ptr::eq(*it, expr)) {
                    Some(number) => *expr = syn::parse_quote!(#number),
                    None => visit_mut::visit_expr_mut(self, expr),
                }
            }
        }
        let mut choice = value.clone();
        let goes_on = |result: &&Expr| !is_exit(result) && !is_panic(result);
        let results = Vec::from_iter(results(&choice).into_iter().filter(goes_on));
        // The streams are borrowed after the choice is made, so nothing may depend on when.
        let Declarations { has_items, has_macros, .. } = Declarations::within(value);
        let is_fixed = |result: &&Expr| {
            let path = Mark::of(result).and_then(|mark| Path::of(mark.place));
            let is_stream = self.facts.handle(result) == Some(facts::Handle::lone(true));
            let is_same_later = |index: &Expr| {
                let is_outside = mentions(index).iter().all(|id| self.known.live.contains(id));
                literal(index).is_some()
                    || is_outside && !has_items && !has_macros && self.is_known(index)
            };
            is_stream && path.is_some_and(|it| it.indices().all(is_same_later))
        };
        if !matches!(bare(value), Expr::If(_) | Expr::Match(_))
            || !results.iter().all(is_fixed)
            || self.is_changeable(variable)
        {
            return None;
        }
        let streams = results.iter().map(|it| self.handle(it)).collect::<Option<_>>()?;
        Numbering(results.into_iter().map(std::ptr::from_ref).collect())
            .visit_expr_mut(&mut choice);
        Some(Definition::Pick {
            variable,
            choice: self.value(&choice, Want::Number { is_usize: true }),
            streams,
        })
    }

    fn open_streams(
        &mut self,
        id: BindingId,
        value: &Expr,
        handle: facts::Handle,
    ) -> Result<Definition, usize> {
        let elements = match bare(value) {
            Expr::Array(array) => array.elems.iter().collect(),
            other => vec![other],
        };
        let opens = |expr| {
            self.facts.command(expr).filter(|it| matches!(it.verb, Verb::Stream | Verb::StreamWith))
        };
        let Some(commands) = elements.into_iter().map(opens).collect::<Option<Vec<_>>>() else {
            let message = "a stream is bound once, where it is made: `let s = gpu.stream()` or `let ring = \
                           [gpu.stream(), gpu.stream()]`\nnote: to choose one at run time, choose its index: \
                           `let s = &ring[if urgent { 0 } else { 1 }]`";
            return Err(self.refuse(Code::Escape, value, message));
        };
        let is_ring = handle.ring.is_some();
        let mut streams = Vec::new();
        for (slot, command) in commands.into_iter().enumerate() {
            streams.push(self.open(id, is_ring.then_some(slot), command)?);
        }
        if !is_ring && !self.is_changeable(id) {
            self.tables.lasting_streams.insert(id);
        }
        Ok(Definition::Streams { variable: id, streams, is_ring })
    }

    fn open(
        &mut self,
        variable: BindingId,
        slot: Option<usize>,
        command: Command,
    ) -> Result<Open, usize> {
        let gpu = self.receiver_gpu(command)?;
        let (id, binding) =
            (StreamId(self.tables.streams.len() as u32), &self.bindings[variable.0]);
        // No line of the user's can name one stream of a pool.
        let shadowed = binding.shadowed
            || binding.stands_for.is_some()
            || matches!(self.facts.handles[&variable].ring, Some(Length::Pool(_)));
        self.tables.streams.push(StreamName { variable, name: binding.shown(), slot, shadowed });
        let priority = command.call.args.first().map(|it| tree::Expr::Host(self.host(it)));
        Ok(Open { id, method: method(command), gpu, priority })
    }

    /// A list of streams whose length is known only at run time.
    fn open_pool(
        &mut self,
        id: BindingId,
        value: &Expr,
        command: Command,
    ) -> Result<Definition, usize> {
        struct Replace<'f>(&'f facts::Facts);
        impl VisitMut for Replace<'_> {
            fn visit_expr_mut(&mut self, expr: &mut Expr) {
                match self.0.command(expr) {
                    Some(command) if command.verb == Verb::Stream => {
                        *expr = Expr::Verbatim(quote::quote!(__rt::Pooled))
                    }
                    _ => visit_mut::visit_expr_mut(self, expr),
                }
            }
        }
        if self.is_changeable(id) {
            return Err(self.refuse(
                Code::Escape,
                value,
                "a list of streams that is made whole cannot be `mut`; remove the keyword, or start \
                 with `Vec::new()` and push each stream",
            ));
        }
        let streams = (0..POOL).map(|_| self.open(id, None, command)).collect::<Result<_, _>>()?;
        let len = self.facts.counted.get(&id).filter(|len| self.is_known(len));
        let members = len.map_or(Members::Unknown, |len| Members::Counted(self.number(len, false)));
        let mut list = value.clone();
        Replace(self.facts).visit_expr_mut(&mut list);
        let mut list = self.host(&list);
        // The length is taken from that list's, so its `iter` must be the standard one.
        if let Some(iterated) = facts::Facts::iterated_list(value)
            && let Some(path) = Path::of(iterated)
        {
            list.measured.push(("iter", typed(&path, iterated)));
        }
        Ok(Definition::Pool { variable: id, streams, members, list })
    }

    /// An empty list, on which `stream` is later pushed.
    fn growing_pool(
        &mut self,
        id: BindingId,
        value: &Expr,
        stream: &Expr,
    ) -> Result<Definition, usize> {
        let Some(command) = self.facts.command(stream) else { unreachable!("it makes a stream") };
        let streams = (0..POOL).map(|_| self.open(id, None, command)).collect::<Result<_, _>>()?;
        Ok(Definition::Pool {
            variable: id,
            streams,
            members: Members::Pushed,
            list: self.host(value),
        })
    }

    /// Builds an expression that is an event or a ring of them.
    pub(super) fn events(&mut self, value: &Expr) -> Events {
        let handle = self.facts.handle(value).or_else(|| self.facts.absent_events(value));
        let handle = handle.filter(|handle| !handle.is_stream);
        let built = match (bare(value), self.facts.command(value), handle) {
            _ if is_none(value) => Ok(Events::Absent(value.to_token_stream())),
            (Expr::Call(call), _, Some(_)) => Ok(Events::Present(
                call.func.to_token_stream(),
                Box::new(self.events(&call.args[0])),
            )),
            // The proof takes all of an array's events at one time.
            (Expr::Array(_), ..)
                if let Some(index) = host_parts(self.facts, value)
                    .into_iter()
                    .find(|it| self.facts.has_commands(it) && self.facts.handle(it).is_none()) =>
            {
                Err(self.refuse(Code::Unsupported, index, "compute this index with `let` first"))
            }
            (Expr::Array(array), ..) => {
                Ok(Events::List(array.elems.iter().map(|it| self.events(it)).collect()))
            }
            (
                Expr::Repeat(repeat),
                _,
                Some(facts::Handle { ring: Some(Length::Fixed(len)), .. }),
            ) if len <= LONGEST_RING => Ok(Events::Repeat(
                Box::new(self.events(&repeat.expr)),
                len,
                Box::new(self.number(&repeat.len, true)),
            )),
            (_, Some(command), Some(_)) if command.verb == Verb::Event => {
                self.receiver_gpu(command).map(|gpu| Events::Nothing(method(command), gpu))
            }
            (_, Some(command), Some(_)) => self
                .validate(command)
                .and_then(|()| Ok(Events::Record(method(command), self.stream(command)?))),
            (_, _, Some(_))
                if Mark::of(value).is_none()
                    && let Some(handle) = self.handle(value) =>
            {
                Ok(Events::Copy(handle))
            }
            _ => {
                let message = format!(
                    "the proof cannot tell which event `{}` is; write `s.record()`, `gpu.event()`, or a \
                     variable or an array element that holds one",
                    text(value)
                );
                Err(self.refuse(Code::Escape, value, message))
            }
        };
        built.unwrap_or_else(Events::Refused)
    }

    /// An event that is waited for, which may be borrowed.
    pub(super) fn awaited(&mut self, value: &Expr) -> Events {
        self.events(unmarked(value))
    }
}
