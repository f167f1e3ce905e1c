//! Streams and events. Each is known statically, so none may go where the proof cannot see it.

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::exit::Owned;
use super::number::guessed;
use super::statement::Destination;
use super::{Lowering, private};
use crate::order::ir::{self, EventId, Op, SiteId, Slot, StreamId};
use crate::pipeline::form::{Command, Receiver, Verb, literal};
use crate::pipeline::names::{BindingId, bare};
use crate::pipeline::outline::StreamName;
use crate::pipeline::path::{Hop, Mark, Path};
use crate::pipeline::survey::Handle;
use crate::pipeline::text::text;

/// More streams or events than any limit of the checker allows.
const LONGEST_RING: usize = 1 << 12;

/// What a variable names: some streams or events, or with an index one of them.
#[derive(Clone)]
pub struct Ring {
    pub ids: Vec<u32>,
    pub index: Option<ir::Expr>,
}

impl Ring {
    fn slots<T>(&self, id: fn(u32) -> T) -> Vec<Slot<T>> {
        match self.index.clone() {
            Some(index) => vec![Slot { ring: self.ids.iter().copied().map(id).collect(), index }],
            None => self.ids.iter().map(|one| Slot::one(id(*one))).collect(),
        }
    }

    pub fn events(&self) -> Vec<Slot<EventId>> {
        self.slots(EventId)
    }
}

/// Where an event's value comes from.
#[derive(Clone)]
enum Origin {
    Record(Slot<StreamId>),
    Copy(Option<Slot<EventId>>),
}

/// The run time's view of a `&Gpu` parameter.
pub fn scope(gpu: usize) -> TokenStream {
    let (call, gpu) = (private("call"), Literal::usize_unsuffixed(gpu));
    quote!(#call.scope(#gpu))
}

/// Calls a method of a run-time type by its full path, so that no user's trait can stand in.
pub fn invoke(owner: &str, command: Command, arguments: TokenStream) -> TokenStream {
    let (method, turbofish) = (&command.call.method, &command.call.turbofish);
    let owner = syn::Ident::new(owner, method.span());
    let arguments = quote_spanned!(command.call.paren_token.span.join()=> (#arguments));
    quote_spanned!(method.span()=> __rt::#owner::#method #turbofish #arguments)
}

/// The same, returning from the pipeline on failure.
pub fn attempt(owner: &str, command: Command, arguments: TokenStream) -> TokenStream {
    let call = invoke(owner, command, arguments);
    quote_spanned!(command.call.method.span()=> #call?)
}

impl Lowering<'_> {
    /// The streams or events that a path names, and the path with exact arithmetic.
    pub(super) fn ring(&mut self, expr: &Expr) -> Option<(Ring, TokenStream)> {
        self.survey.handle(expr)?;
        let path = Path::of(Mark::of(expr).map_or(expr, |mark| mark.place))?;
        let mut ring = self.rings.get(&path.base)?.clone();
        let mut code = path.start.to_token_stream();
        for hop in path.hops {
            if let Hop::Index(index) = hop {
                let (value, mut position) = self.number(index, true);
                let (len, name) = (Literal::usize_unsuffixed(ring.ids.len()), text(path.start));
                if !is_below(&value, ring.ids.len()) {
                    position = quote_spanned!(index.span()=> __rt::within(#position, #len, #name)?);
                }
                ring.index = Some(value);
                code = quote_spanned!(index.span()=> #code[#position]);
            } else {
                code = quote!((*#code));
            }
        }
        Some((ring, code))
    }

    /// The stream that a command is on, as an expression of type `&Stream`.
    pub(super) fn stream(
        &mut self,
        command: Command,
    ) -> Result<(Slot<StreamId>, TokenStream), TokenStream> {
        let receiver = &command.call.receiver;
        match self.ring(receiver) {
            Some((ring, code)) => {
                Ok((ring.slots(StreamId).swap_remove(0), quote_spanned!(receiver.span()=> &#code)))
            }
            None => Err(self.refuse(receiver, "[escape] bind a stream with `let` before using it")),
        }
    }

    pub(super) fn describe(&mut self, site: SiteId, command: Command, action: String) {
        let site = &mut self.outline.sites[site.0 as usize];
        site.stream = (command.receiver == Receiver::Stream).then(|| text(&command.call.receiver));
        site.action = action;
    }

    pub(super) fn new_events(&mut self, name: &str, ring: Option<usize>) -> Ring {
        let first = self.outline.events.len() as u32;
        match ring {
            Some(len) => self.outline.events.extend((0..len).map(|slot| format!("{name}[{slot}]"))),
            None => self.outline.events.push(name.to_owned()),
        }
        Ring { ids: (first..self.outline.events.len() as u32).collect(), index: None }
    }

    /// Lowers `let id = value` for a stream, an event or a ring.
    pub(super) fn declare_handle(&mut self, id: BindingId, value: Option<&Expr>) -> TokenStream {
        let Handle { is_stream, ring } = self.survey.handles[&id];
        let name = self.bindings[id.0].name.clone();
        if ring.is_some_and(|len| len == 0 || len > LONGEST_RING) {
            return self.refuse(
                &name,
                format!("[unsupported] a ring has from 1 to {LONGEST_RING} elements"),
            );
        }
        match value {
            Some(value) if Mark::of(value).is_some() => self.borrow_handle(id, value),
            Some(value) if is_stream => self.open_streams(id, value, ring),
            None if is_stream => {
                self.refuse(&name, "[unsupported] a stream needs its value in its `let`")
            }
            _ => {
                let events = self.new_events(&name.to_string(), ring);
                self.rings.insert(id, events.clone());
                value
                    .map(|it| self.value(it, &Destination::Events(events.events())))
                    .unwrap_or_default()
            }
        }
    }

    fn borrow_handle(&mut self, id: BindingId, value: &Expr) -> TokenStream {
        let found = self.ring(value).filter(|_| !self.bindings[id.0].changeable);
        let Some((mut ring, code)) = found else {
            return self
                .refuse(value, "[escape] a reference to a stream or an event cannot be `mut`");
        };
        ring.index = ring.index.map(|index| self.snapshot(index));
        self.rings.insert(id, ring);
        let mutability = Mark::of(value).filter(|mark| mark.mutable).map(|_| quote!(mut));
        quote!(&#mutability #code)
    }

    fn open_streams(&mut self, id: BindingId, value: &Expr, ring: Option<usize>) -> TokenStream {
        let elements = match bare(value) {
            Expr::Array(array) => array.elems.iter().collect(),
            other => vec![other],
        };
        let opens = |expr| {
            self.survey
                .command(expr)
                .filter(|it| matches!(it.verb, Verb::Stream | Verb::StreamWith))
        };
        let Some(commands) = elements.into_iter().map(opens).collect::<Option<Vec<_>>>() else {
            let message = "[escape] a stream is bound once, where it is made: `let s = gpu.stream()` \
                           or `let ring = [gpu.stream(), gpu.stream()]`\nnote: to choose one at \
                           run time, index a ring: `let s = &ring[usize::from(urgent)]`";
            // A stand-in keeps its uses from being errors too.
            self.rings
                .insert(id, Ring { ids: vec![self.outline.streams.len() as u32], index: None });
            let name = self.name_of(id);
            self.outline.streams.push(StreamName {
                variable: id,
                name,
                slot: None,
                shadowed: true,
            });
            let error = self.refuse(value, message);
            self.outline.refusals.last_mut().into_iter().for_each(|it| it.lost = None);
            return error;
        };
        let first = self.outline.streams.len() as u32;
        let codes: Vec<_> = (commands.into_iter().enumerate())
            .map(|(slot, command)| self.open_stream(id, ring.map(|_| slot), command))
            .collect();
        let ids: Vec<_> = (first..self.outline.streams.len() as u32).collect();
        self.own(Owned::Streams(id, ids.iter().copied().map(StreamId).collect()));
        self.rings.insert(id, Ring { ids, index: None });
        if ring.is_some() { quote!([#(#codes),*]) } else { quote!(#(#codes)*) }
    }

    fn open_stream(
        &mut self,
        variable: BindingId,
        slot: Option<usize>,
        command: Command,
    ) -> TokenStream {
        let id = StreamId(self.outline.streams.len() as u32);
        let shadowed = self.bindings[variable.0].shadowed;
        self.outline.streams.push(StreamName {
            variable,
            name: self.name_of(variable),
            slot,
            shadowed,
        });
        let gpu = match self.validate(command) {
            Ok(gpu) => scope(gpu.unwrap_or_default()),
            Err(error) => return error,
        };
        let priority = command.call.args.first().map(|priority| self.host(priority)).into_iter();
        self.push(Op::Open(id));
        let index = Literal::u32_unsuffixed(id.0);
        attempt("Scope", command, quote!(#gpu, #index #(, #priority)*))
    }

    /// Lowers an expression that is an event or a ring of them, which `targets` receive.
    pub(super) fn assign_events(&mut self, targets: &[Slot<EventId>], value: &Expr) -> TokenStream {
        let (origins, code) = self.origins(value);
        let pairs = || targets.iter().cloned().zip(origins.iter().cloned());
        let copies: Vec<_> = pairs()
            .filter_map(|(target, origin)| match origin {
                Origin::Copy(from) => Some((target, from)),
                Origin::Record(_) => None,
            })
            .collect();
        if !copies.is_empty() {
            self.push(Op::Assign(copies));
        }
        for (event, origin) in pairs() {
            if let Origin::Record(stream) = origin {
                self.push(Op::Record { event, stream });
            }
        }
        code
    }

    fn origins(&mut self, value: &Expr) -> (Vec<Origin>, TokenStream) {
        let handle = self.survey.handle(value).filter(|handle| !handle.is_stream);
        match (bare(value), self.survey.command(value)) {
            (Expr::Array(array), _) => {
                let (origins, codes): (Vec<_>, Vec<_>) =
                    array.elems.iter().map(|it| self.origins(it)).unzip();
                (origins.concat(), quote!([#(#codes),*]))
            }
            (Expr::Repeat(repeat), _) if let Some(Handle { ring: Some(len), .. }) = handle => {
                let ((origin, code), count) = (self.origins(&repeat.expr), &repeat.len);
                let guess = literal(count).is_none().then(|| guessed(count, len as i64));
                let confirmation = guess.map(|guess| quote!(#guess;));
                (
                    origin.into_iter().cycle().take(len.min(LONGEST_RING)).collect(),
                    quote!({ #confirmation [#code; #count] }),
                )
            }
            (_, Some(command)) if handle.is_some() => {
                self.made(command).unwrap_or_else(|error| (Vec::new(), error))
            }
            _ => {
                match handle.filter(|_| Mark::of(value).is_none()).and_then(|_| self.ring(value)) {
                    Some((ring, code)) => {
                        // What may be a reference becomes a real copy, as the proof takes it to be.
                        let copy = if handle.is_some_and(|it| it.ring.is_some()) {
                            quote!(events)
                        } else {
                            quote!(event)
                        };
                        let origins = ring.events().into_iter().map(|it| Origin::Copy(Some(it)));
                        (origins.collect(), quote_spanned!(value.span()=> __rt::#copy(&#code)))
                    }
                    None => {
                        let message = format!(
                            "[escape] the proof cannot tell which event `{}` is; write `s.record()`, \
                         `gpu.event()`, or a variable or an array element that holds one",
                            text(value)
                        );
                        (Vec::new(), self.refuse(value, message))
                    }
                }
            }
        }
    }

    fn made(&mut self, command: Command) -> Result<(Vec<Origin>, TokenStream), TokenStream> {
        if let Some(gpu) = self.validate(command)? {
            return Ok((vec![Origin::Copy(None)], invoke("Scope", command, scope(gpu))));
        }
        let (slot, stream) = self.stream(command)?;
        self.has_unsent_steps = true;
        Ok((vec![Origin::Record(slot)], invoke("Stream", command, stream)))
    }

    /// An event that is waited for, as an expression of type `Event`.
    pub(super) fn event(&mut self, value: &Expr) -> (Slot<EventId>, TokenStream) {
        let is_event = self.survey.handle(value) == Some(Handle { is_stream: false, ring: None });
        if let Some((ring, code)) = is_event.then(|| self.ring(value)).flatten() {
            return (
                ring.events().swap_remove(0),
                quote_spanned!(value.span()=> __rt::event(&#code)),
            );
        }
        let slots = self.new_events("", None).events();
        let code = self.assign_events(&slots, value);
        (slots[0].clone(), code)
    }

    pub(super) fn wait(&mut self, command: Command) -> Result<TokenStream, TokenStream> {
        let (stream, receiver) = self.stream(command)?;
        let (event, code) = self.event(&command.call.args[0]);
        let site = self.push(Op::Wait { stream, event });
        self.describe(site, command, String::new());
        self.has_unsent_steps = true;
        Ok(attempt("Stream", command, quote!(#receiver, #code)))
    }

    pub(super) fn sync(&mut self, command: Command) -> Result<TokenStream, TokenStream> {
        let (target, owner, receiver) = match command.receiver {
            Receiver::Gpu(gpu) => (ir::Target::All, "Scope", scope(gpu)),
            Receiver::Stream => {
                let (slot, code) = self.stream(command)?;
                (ir::Target::Stream(slot), "Stream", code)
            }
            Receiver::Event => {
                let (slot, code) = self.event(&command.call.receiver);
                (ir::Target::Event(slot), "Event", code)
            }
        };
        let site = self.push(Op::Sync(target));
        self.describe(site, command, String::new());
        Ok(attempt(owner, command, receiver))
    }
}

/// Whether an index is visibly within a ring.
fn is_below(index: &ir::Expr, len: usize) -> bool {
    let fits = |bound: i64| usize::try_from(bound).is_ok_and(|bound| bound <= len);
    match index {
        ir::Expr::Const(value) => fits(value.saturating_add(1)),
        ir::Expr::Binary(ir::Operator::Rem, _, modulus) => {
            matches!(**modulus, ir::Expr::Const(it) if fits(it))
        }
        _ => false,
    }
}
