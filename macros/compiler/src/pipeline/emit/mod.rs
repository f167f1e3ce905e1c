//! Writes a [`Plan`] as Rust. Each node has one form, and nothing is decided here.
//!
//! Whatever the model assumes of a node, its code has rustc or the run time confirm. Every call is
//! by a full path, so that no user's method can stand in for it. The only `unsafe` is the entry of
//! the call, and the blocks in `Emitter::reference`, which hold none of the user's tokens.

mod coercions;
mod control;
mod function;
mod handles;
mod named;
mod numbers;
mod places;
mod run;
mod sequence;
mod steps;
mod views;

use std::collections::BTreeSet;

use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{quote, quote_spanned};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::function::{function, stand_in};
use super::facts::Facts;
use super::report::warning;
use super::syntax::names::{Binding, BindingId, hide, placed, private};
use super::syntax::text::Extent;
use super::tree::{
    Act, Anchored, ArgumentId, Definition, Expr, GapId, Hole, Host, Level, Members, Template, Tree,
    confirm_standard,
};
use crate::order::schedule::Awaited;

struct Emitter<'a> {
    tree: &'a Tree,
    facts: &'a Facts,
    bindings: &'a [Binding],
    /// The arguments whose side decides whether the host waits.
    sided: BTreeSet<ArgumentId>,
    /// The statement that is being written.
    at: Extent,
    /// Statements that must come before it.
    prelude: TokenStream,
    /// Variables that must be in scope for all of it, however deep the code that asks for them.
    declarations: TokenStream,
    /// Where each requirement on a type was first stated.
    required: FxHashMap<String, Extent>,
    /// The methods that rustc has been asked about, with the traits that are in scope here.
    standard: FxHashSet<String>,
    /// This is in a body that stays on the device.
    is_recorded: bool,
    /// That body has a `run`, whose error it must keep.
    keeps_failure: bool,
    /// In a loop whose trips may be alike, the variable that counts them.
    alike: Option<Ident>,
    /// For each loop around this point, the variable that counts its trips.
    counters: Vec<Ident>,
    /// How many names have been made up.
    names: usize,
}

/// An expression, with the statements that go on each side of it.
struct Parts {
    before: TokenStream,
    value: TokenStream,
    after: TokenStream,
}

/// Evaluates `value` and then `after`. Unlike a block with a `let`, this keeps the value's expected
/// type and the lives of its temporaries.
fn followed_by(value: TokenStream, after: &TokenStream) -> TokenStream {
    if after.is_empty() {
        return value;
    }
    quote!(__rt::first(#value, #[allow(unreachable_code)] { #after }))
}

/// The same the other way round.
fn preceded_by(before: &TokenStream, value: TokenStream) -> TokenStream {
    if before.is_empty() { value } else { quote!(__rt::second({ #before }, #value)) }
}

/// An element of one of the arrays that `auto` declares.
fn scheduled(list: &str, index: u32) -> TokenStream {
    let (list, index) = (private(list), Literal::u32_unsuffixed(index));
    quote!(#list[#index])
}

/// The variable that says whether an argument was host memory.
fn on_host(argument: ArgumentId) -> Ident {
    private(&format!("on_host_{}", argument.0))
}

fn guard(variable: BindingId) -> Ident {
    private(&format!("_guard_{}", variable.0))
}

/// Calls a method of the run time's `Call`, on behalf of the statement at `span`.
fn call(span: Span, method: &str, arguments: &TokenStream) -> TokenStream {
    let (call, method) = (private("call"), Ident::new(method, span));
    quote_spanned!(span=> #call.#method(#arguments)?;)
}

impl Emitter<'_> {
    fn fresh_name(&mut self, stem: &str) -> Ident {
        self.names += 1;
        private(&format!("{stem}_{}", self.names))
    }

    /// Writes something whose prelude must stay next to it.
    fn apart<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> (TokenStream, T) {
        let outer = (std::mem::take(&mut self.prelude), self.at);
        let written = write(self);
        self.at = outer.1;
        (std::mem::replace(&mut self.prelude, outer.0), written)
    }

    fn gap(&self, gap: GapId) -> TokenStream {
        self.tree.additions.gaps[gap.0].iter().map(|act| self.act(act)).collect()
    }

    fn act(&self, act: &Act) -> TokenStream {
        let span = self.at.start;
        let plain = |method| call(span, method, &TokenStream::new());
        match act {
            Act::Record { event, stream } => {
                let (event, stream) = (scheduled("events", *event), scheduled("streams", *stream));
                quote!(#event = __rt::record(&#stream);)
            }
            Act::Wait { stream, event } => {
                let (event, stream) = (scheduled("events", *event), scheduled("streams", *stream));
                quote_spanned!(span=> __rt::wait(&#stream, #event);)
            }
            Act::Sync { on, if_on_host } => {
                let (owner, target) = match on {
                    Awaited::Stream(stream) => (
                        "Stream",
                        quote!(&).into_iter().chain(scheduled("streams", stream.0)).collect(),
                    ),
                    Awaited::Event(event) => ("Event", scheduled("events", event.0)),
                    Awaited::All => ("Scope", handles::scope(0)),
                };
                let (owner, tests) =
                    (Ident::new(owner, span), if_on_host.iter().copied().map(on_host));
                let sync = quote_spanned!(span=> __rt::#owner::sync(#target)?;);
                if if_on_host.is_empty() { sync } else { quote!(if #(#tests)||* { #sync }) }
            }
            Act::Flush => plain("flush"),
            Act::Pause => plain("pause"),
            Act::Delegate => plain("delegate"),
            Act::Expose => plain("expose"),
            Act::Finish => plain("finish"),
            Act::Guard(variable) => {
                let (guard, call) = (guard(*variable), private("call"));
                quote!(let #guard = #call.guard();)
            }
            Act::Disarm(variable) => {
                let guard = guard(*variable);
                quote!(__rt::Guard::disarm(&#guard);)
            }
            Act::Discard(variable) => {
                let name = self.bindings[variable.0].tagged(*variable);
                quote!(::core::mem::drop(#name);)
            }
            Act::Warn(message) => warning(message, self.at),
        }
    }

    /// An expression where statements can stand beside it.
    fn parts(&mut self, expr: &Expr) -> Parts {
        if let Expr::Anchored(anchored) = expr {
            return self.anchored(anchored);
        }
        let (before, value) = self.apart(|this| this.expr(expr));
        Parts { before, value, after: TokenStream::new() }
    }

    fn anchored(&mut self, anchored: &Anchored) -> Parts {
        let (prelude, (mut before, value, after)) = self.apart(|this| {
            this.at = anchored.at;
            (this.gap(anchored.before), this.expr(&anchored.value), this.gap(anchored.after))
        });
        before.extend(prelude);
        Parts { before, value, after }
    }

    fn expr(&mut self, expr: &Expr) -> TokenStream {
        if let Some(named) = self.as_named(expr) {
            return self.named(&named);
        }
        match expr {
            Expr::Host(host) => self.host(host),
            Expr::Compound(code, parts) => self.compound(code, parts),
            Expr::Anchored(anchored) if !anchored.has_gaps => self.expr(&anchored.value),
            Expr::Anchored(anchored) => {
                let Parts { before, value, after } = self.anchored(anchored);
                let value = followed_by(value, &after);
                let is_one_piece =
                    anchored.value.is_one_piece() || self.as_named(&anchored.value).is_some();
                match (before.is_empty(), is_one_piece) {
                    (false, false) => quote_spanned!(anchored.at.start=> { #before #value }),
                    _ => preceded_by(&before, value),
                }
            }
            Expr::Number(number) => self.number(number),
            Expr::Condition(condition) => self.truth(condition),
            Expr::Events(events) => self.events(events),
            Expr::Scrutinee(scrutinee) => self.scrutinee(scrutinee),
            Expr::Define(definition) => self.definition(definition),
            Expr::Rename(rename) => self.rename(rename),
            Expr::Command(command) => self.command(command),
            Expr::Check(operands) => self.check(operands),
            Expr::Assert(assert) => self.assert(assert),
            Expr::Block(block) => self.block(block),
            Expr::Unsafe(keyword, block) => {
                let block = self.block(block);
                quote_spanned!(*keyword=> unsafe #block)
            }
            Expr::Labelled(labelled) => self.labelled(labelled),
            Expr::If(branch) => self.branch(branch),
            Expr::Match(choice) => self.choice(choice),
            Expr::Loop(repeat) => self.repeat(repeat),
            Expr::DeviceTest(test) => self.device_test(test),
            Expr::Graph(graph) => self.graph(graph),
            Expr::Jump(jump) => self.jump(jump),
            Expr::Return(keyword, value) => {
                let value = value.as_ref().map(|value| self.expr(value));
                quote_spanned!(*keyword=> return #value)
            }
            Expr::Outcome(value, gap) => followed_by(self.expr(value), &self.gap(*gap)),
            Expr::Moved(_, code) => code.clone(),
            Expr::Failure(value) => self.expr(value),
            Expr::Panic(value) => {
                // Only a value of a type with no values can be matched by no arms.
                let Parts { before, value, .. } = self.parts(value);
                quote_spanned!(hide(self.at.start)=> { #before match #value {} })
            }
            Expr::Refused(refusal) => self.refused(*refusal),
        }
    }

    fn refused(&self, refusal: usize) -> TokenStream {
        let error = self.tree.tables.refusals[refusal].refusal.to_compile_error();
        // Bare braces at the start of a statement would end it.
        quote!((#error))
    }

    fn compound(&mut self, code: &Template, parts: &[Expr]) -> TokenStream {
        code.fill(&parts.iter().map(|part| self.expr(part)).collect::<Vec<_>>())
    }

    fn host(&mut self, host: &Host) -> TokenStream {
        host.plain.iter().for_each(|path| self.require_plain(path));
        host.measured.iter().for_each(|(method, list)| self.require_standard_of(method, list));
        for constant in &host.constants {
            let span = Extent::of(constant).start;
            self.prelude
                .extend(quote_spanned!(span=> ::gpu_pipeline::check_type!(has_fields, Parameter, #constant);));
        }
        let hole = |hole: &Hole| {
            if !host.may_import {
                return self.hole(host, hole);
            }
            let outer = std::mem::take(&mut self.standard);
            let (prelude, code) = self.apart(|this| this.hole(host, hole));
            self.standard = outer;
            preceded_by(&prelude, code)
        };
        host.code.fill(&host.holes.iter().map(hole).collect::<Vec<_>>())
    }

    fn hole(&mut self, host: &Host, hole: &Hole) -> TokenStream {
        match hole {
            Hole::Standard(method, list) => {
                self.require_standard_of(method, list);
                quote!(())
            }
            Hole::Index { of, hop } => self.host_index(&host.uses[*of].place.hops[*hop]),
            Hole::Maybe(part, after) | Hole::Once(part, after) => {
                let part = followed_by(self.expr(part), &self.gap(*after));
                quote!((#part))
            }
            Hole::Refused(refusal) => self.refused(*refusal),
        }
    }

    fn definition(&mut self, definition: &Definition) -> TokenStream {
        match definition {
            Definition::Number(_, value) | Definition::Result(_, value) => self.expr(value),
            Definition::Numbers(numbers) => {
                let numbers: Vec<_> =
                    numbers.iter().map(|(_, number)| self.number(number)).collect();
                quote!((#(#numbers,)*))
            }
            Definition::Flag(_, condition) => self.condition(condition),
            Definition::Range(_, range) => self.range(range),
            Definition::Split { function, len, cuts, .. } => {
                let (len, cuts) =
                    (self.number(len), cuts.iter().map(|cut| self.number(cut)).collect::<Vec<_>>());
                let span = Extent::of(function).start;
                quote_spanned!(span=> __rt::checked_split(__rt::same(&__rt::split, &#function), #len, [#(#cuts),*])?)
            }
            Definition::Streams { streams, is_ring, .. } => {
                let streams: Vec<_> = streams.iter().map(|it| self.open(it)).collect();
                if *is_ring { quote!([#(#streams),*]) } else { quote!(#(#streams)*) }
            }
            Definition::Pool { variable, streams, members, list } => {
                let (ring, streams) = (
                    handles::pool(*variable),
                    streams.iter().map(|it| self.open(it)).collect::<Vec<_>>(),
                );
                self.prelude.extend(quote!(let #ring = [#(#streams),*];));
                let (list, span) = (self.host(list), self.at.start);
                match members {
                    Members::Pushed => {
                        let list = placed(span, &list);
                        quote_spanned!(span=> __rt::no_streams(#list))
                    }
                    Members::Counted(end) => {
                        let end = self.number(end);
                        quote_spanned!(span=> __rt::counted_streams(#end, #list))
                    }
                    Members::Unknown => list,
                }
            }
            Definition::Events(_, value) => {
                value.as_ref().map(|value| self.expr(value)).unwrap_or_default()
            }
            Definition::RepeatedEvent { event, levels, .. } => {
                let mut value = self.events(event);
                for (len, level) in levels {
                    let len = self.number(len);
                    value = match level {
                        Level::Vec(name) => preceded_by(
                            &name.as_ref().map(confirm_standard).unwrap_or_default(),
                            quote!(::std::vec![#value; #len]),
                        ),
                        Level::Array(written) => {
                            quote!(__rt::second(::core::mem::drop::<usize>(#len), [#value; #written]))
                        }
                    };
                }
                value
            }
            Definition::NoEvents(_, list) => {
                let list = self.host(list);
                quote_spanned!(self.at.start=> __rt::event_list(#list)?)
            }
            Definition::Borrow { of, is_exclusive, .. } => {
                let (mutability, handle) = (is_exclusive.then(|| quote!(mut)), self.handle(of));
                quote!(&#mutability #handle)
            }
            Definition::Pick { choice, streams, .. } => {
                let (choice, streams) =
                    (self.expr(choice), Vec::from_iter(streams.iter().map(|it| self.stream(it))));
                // Only the stream that is picked is looked up, since another's index may be out of bounds.
                let numbers =
                    (0..streams.len().saturating_sub(1)).map(|it| quote!(#it)).chain([quote!(_)]);
                quote!(match (#choice) { #(#numbers => __rt::picked(#streams),)* })
            }
            Definition::Buffers(_, allocation) => self.allocation(allocation),
        }
    }
}
