//! Commands.
//!
//! A step first evaluates its indices and values, in Rust's order. Then it takes its buffers'
//! addresses, and no host code that could name them runs from there until the step is queued.

use std::collections::BTreeSet;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{quote, quote_spanned};

use super::coercions::Coercions;
use super::handles::{attempt, invoke};
use super::places::{Written, is_reference};
use super::run::{is_detached, marked, may_run};
use super::sequence::Sequence;
use super::views::borrow;
use super::{Emitter, followed_by, scheduled};
use crate::order::ir::Mode;
use crate::pipeline::syntax::form::Verb;
use crate::pipeline::syntax::names::{BindingId, callee_of, hide, placed, private};
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{
    Argument, Buffer, Checked, Command, Events, Expr, Hop, Place, Role, Step,
};

pub(super) fn buffers(step: &Step) -> impl Iterator<Item = &Buffer> {
    step.arguments
        .iter()
        .filter_map(|it| if let Argument::Buffer(buffer) = it { Some(&**buffer) } else { None })
}

/// A borrow of what later arguments must not change.
fn holder(Buffer { place, held_fields, .. }: &Buffer) -> Option<TokenStream> {
    let fields = place.hops.iter().take((*held_fields)?).map_while(|hop| match hop {
        Hop::Field(field) => Some(&field.code),
        _ => None,
    });
    let name = &place.name;
    Some(quote_spanned!(hide(place.at.start)=> &#name #(.#fields)*))
}

fn is_literal(value: &Expr) -> bool {
    let Expr::Host(host) = value else { return false };
    let mut tokens = host.code.0.clone().into_iter();
    matches!((tokens.next(), tokens.next()), (Some(proc_macro2::TokenTree::Literal(_)), None))
}

impl Emitter<'_> {
    pub(super) fn command(&mut self, command: &Command) -> TokenStream {
        let (owner, method, receiver, argument) = match command {
            Command::Step(step) => return self.step(step),
            Command::Wait(method, stream, event) => {
                let event = match event {
                    Events::Copy(handle) if handle.is_own_event => self.handle(handle),
                    other => self.events(other),
                };
                let (name, stream) = (&method.name, self.stream(stream));
                return quote_spanned!(name.span()=> __rt::#name(#stream, #event));
            }
            Command::WaitPending(method, stream, pending) => {
                let (stream, pending) = (self.stream(stream), self.expr(pending));
                return quote_spanned!(method.name.span()=> __rt::wait_for_pending(#stream, #pending)?);
            }
            Command::SyncGpu(method, gpu) => ("Scope", method, self.gpu(gpu), None),
            Command::SyncStream(method, stream) | Command::Timestamp(method, stream) => {
                ("Stream", method, self.stream(stream), None)
            }
            Command::SyncEvent(method, event) => ("Event", method, self.events(event), None),
            Command::Pending(method, stream, buffer) => {
                let stream = self.stream(stream);
                ("Stream", method, stream, Some(placed(method.parentheses, &self.expr(buffer))))
            }
            Command::Make(method, gpu, len) => {
                ("Scope", method, self.gpu(gpu), Some(self.expr(len)))
            }
        };
        let argument = argument.into_iter();
        attempt(owner, method, &quote!(#receiver #(, #argument)*))
    }

    /// A step's stream, as an expression of type `&Stream`.
    pub(super) fn stream_of(&mut self, step: &Step) -> TokenStream {
        if let Some(handle) = &step.stream {
            return self.stream(handle);
        }
        let schedule = self.tree.additions.schedule.as_ref();
        let ring = schedule.and_then(|it| it.of_step.get(&step.id)).map_or(&[][..], Vec::as_slice);
        match (ring, self.counters.last()) {
            ([_, _, ..], Some(trips)) => {
                let (streams, len, ids) = (
                    private("streams"),
                    ring.len(),
                    ring.iter().copied().map(Literal::u32_unsuffixed),
                );
                quote!(&#streams[[#(#ids),*][(#trips - 1) % #len]])
            }
            _ => quote!(&)
                .into_iter()
                .chain(scheduled("streams", ring.first().copied().unwrap_or(0)))
                .collect(),
        }
    }

    fn step(&mut self, step: &Step) -> TokenStream {
        let (mut sequence, mut stream) = (Sequence::default(), self.stream_of(step));
        if step.stream.as_ref().is_some_and(|it| !it.indices.is_empty()) {
            stream = self.hold(&mut sequence, stream);
        }
        self.queue(step, "Stream", &stream, sequence)
    }

    /// The test at the start of a pass through a body.
    pub(super) fn test(&mut self, step: &Step, control: &Ident) -> TokenStream {
        self.queue(step, "Control", &quote!(#control), Sequence::default())
    }

    fn queue(
        &mut self,
        step: &Step,
        owner: &str,
        stream: &TokenStream,
        mut sequence: Sequence,
    ) -> TokenStream {
        let method = &step.method;
        let is_plain = |argument: &Argument| match argument {
            Argument::Value { is_plain, .. } => *is_plain,
            Argument::Buffer(buffer) => {
                buffer.place.hops.iter().all(|hop| matches!(hop, Hop::Field(_) | Hop::Deref))
            }
        };
        // After the last argument that runs code, it makes no difference when a value is read.
        let last_code = step.arguments.iter().rposition(|it| !is_plain(it));
        let (mut holes, mut places, mut lends) = (Vec::new(), Vec::new(), TokenStream::new());
        // `naming` has moved this one ahead of the step, and so of all the coercions before it.
        let last_named = step.arguments.iter().rposition(
            |it| matches!(it, Argument::Buffer(buffer) if self.is_named(buffer.place.base)),
        );
        let is_coerced_early = |it: &Argument| matches!(it, Argument::Value { value, may_be_coerced: true, is_late: false, .. } if !is_literal(value));
        let needs_types = step.arguments[..last_code.unwrap_or(0)].iter().any(is_coerced_early);
        let (mut coercions, mut checks) = (Coercions::default(), TokenStream::new());
        for (at, argument) in step.arguments.iter().enumerate() {
            holes.push(match argument {
                Argument::Value { value, .. } if is_literal(value) => self.expr(value),
                Argument::Value { value, is_late, may_be_coerced, .. } => {
                    let written = self.expr(value);
                    let mut code = self.taken(&written);
                    if !is_late && Some(at) <= last_code {
                        if needs_types {
                            code = self.coerce_early(&mut coercions, code);
                        }
                        code = self.hold(&mut sequence, code);
                    }
                    let is_overtaken = Some(at) < last_named || *is_late && Some(at) < last_code;
                    if *may_be_coerced && is_overtaken {
                        code = self.coerce_late(&written, &code, &mut checks);
                    }
                    code
                }
                Argument::Buffer(buffer) => {
                    if let Some(holder) = holder(buffer).filter(|_| Some(at) <= last_code) {
                        let held = self.hold(&mut sequence, holder);
                        lends.extend(quote!(__rt::first(#held, ());));
                    }
                    let written = self.buffer(buffer, &mut sequence);
                    if Some(at) < last_code {
                        self.check_ranges(&buffer.place, &written, &mut sequence);
                        if step.calls_host && buffer.role != Role::View {
                            // A user's `Deref` would run in the call, after the later arguments.
                            self.require("has_fields", &written);
                        }
                    }
                    places.push((at, &**buffer, written));
                    TokenStream::new()
                }
            });
        }

        let (callee, function) = (callee_of(&step.callee_value), &step.callee_value);
        if step.callee.is_some() {
            lends.extend(quote!(let #callee = &#function;));
        }
        if step.verb == Verb::Run && step.may_be_recorded {
            lends.extend(may_run(step, &places));
        }
        if step.verb != Verb::Run || buffers(step).any(|it| is_detached(step, it)) {
            lends.extend(Self::apart_by_borrows(&places));
        }
        if step.verb == Verb::Run {
            let (list, marks) = (
                private("marks"),
                places.iter().map(|(_, buffer, place)| marked(step, buffer, place)),
            );
            lends.extend(quote!(let #list = [#(#marks),*];));
        }
        // Most of a long pipeline is these steps, so they have the form that costs rustc least.
        let is_common = matches!(step.verb, Verb::Launch | Verb::Copy | Verb::Fill);
        // A `?` in the arguments makes a temporary that would outlive those of later buffers.
        let may_be_temporary = is_common && !step.may_be_recorded && step.may_be_buffers.is_empty();
        let (mut windows, mut waits) = (Vec::new(), Vec::new());
        for (at, buffer, place) in &places {
            holes[*at] = match buffer.role {
                Role::View => self.view(buffer, place, &mut lends, &mut waits, may_be_temporary),
                Role::Reference(_) | Role::Receiver => {
                    self.reference(step, buffer, place, stream, &mut lends, &mut windows)
                }
            };
        }
        // What an untraced reference leads to is the proof's guess. It decides which programs are
        // refused, but the buffers themselves order the step with all else.
        let untraced =
            BTreeSet::from_iter(buffers(step).filter(|it| it.is_untraced).map(|it| it.place.root));
        let expose = |root: &BindingId| {
            let (call, answer) = (private("call"), is_reference(*root));
            quote_spanned!(method.name.span()=> __rt::expose_if(#call, #answer)?;)
        };

        let mut after: TokenStream = untraced.iter().map(expose).collect();
        lends.extend(after.clone());
        for &at in &step.may_be_buffers {
            let (call, region, value) = (private("call"), self.fresh_name("region"), &holes[at]);
            let Argument::Value { value: Expr::Host(host), .. } = &step.arguments[at] else {
                continue;
            };
            let span = Extent::of(&host.code.0).start;
            lends.extend(quote!(let mut #region = ::core::option::Option::None;));
            after.extend(quote_spanned!(span=> __rt::after_passing(#call, &#region)?;));
            holes[at] = quote_spanned!(span=> __rt::passed(#call, #value, &mut #region)?);
        }
        if let Some((function, list)) = &step.work {
            holes.push(self.work(step, function, &list.fill(&holes), &mut lends));
        }
        let arguments = step.code.fill(&holes);
        let call = match step.verb {
            Verb::Run => {
                let (name, list) = (&step.callee_name, private("marks"));
                let mut run =
                    invoke("Stream", method, &quote!(#stream, #name, &#list, || #arguments));
                if self.is_recorded {
                    self.keeps_failure = true;
                    let [call, failure] = ["call", "failure"].map(private);
                    run = quote_spanned!(method.name.span()=> __rt::keep_failure(&mut #failure, #call.is_in_body(), #run));
                }
                let run = quote_spanned!(method.name.span()=> #run?);
                let closes = windows.iter().rev().map(|(window, text)| {
                    quote_spanned!(method.name.span()=> __rt::Window::close(#window, #stream, #text)?;)
                });
                followed_by(run, &closes.collect())
            }
            _ if step.is_captured => {
                attempt("Stream", method, &quote!(#stream, __rt::foreign::captured(#arguments)))
            }
            _ if is_common => {
                let (call, span) = (private("call"), hide(method.name.span()));
                let step = invoke("fails", method, &quote!(#stream, #arguments));
                quote_spanned!(span=> if #step { return #call.failure(); })
            }
            _ => attempt(owner, method, &quote!(#stream, #arguments)),
        };
        if !waits.is_empty() {
            after.extend(quote_spanned!(method.name.span()=> if #(#waits)||* { __rt::Stream::sync(#stream)?; }));
        }
        after.extend(checks);
        let call = followed_by(call, &after);
        let code = if is_common && lends.is_empty() && after.is_empty() {
            // The views borrow temporaries of the condition.
            call
        } else {
            // The views borrow variables or temporaries of this block, and so end with the step.
            quote!({ #lends #call })
        };
        self.with_coercions(coercions, sequence.around(code))
    }

    /// Makes a bad range an error before the later arguments are evaluated.
    fn check_ranges(&mut self, place: &Place, written: &Written, sequence: &mut Sequence) {
        if written.ranges.is_empty() {
            return;
        }
        let (span, code, text) =
            (hide(place.at.start), &written.code, Literal::string(&place.text));
        let narrow = |len, range| quote_spanned!(span=> __rt::len_of_range(#len, &#range, #text)?);
        let check = written.ranges.iter().fold(quote_spanned!(span=> __rt::len(&#code)), narrow);
        self.hold_derived(sequence, &check);
    }

    /// Fails if a step would at one of these operands, and does nothing else.
    pub(super) fn check(&mut self, operands: &[Checked]) -> TokenStream {
        let mut code = TokenStream::new();
        for operand in operands {
            let mut sequence = Sequence::default();
            match operand {
                Checked::Stream(handle) => {
                    let stream = self.stream(handle);
                    self.hold(&mut sequence, stream);
                }
                Checked::Place(place) => {
                    let written = self.place(place, false, Some(&mut sequence));
                    self.check_ranges(place, &written, &mut sequence);
                }
                Checked::Selected(place) => {
                    _ = self.selected(place, Mode::Read, true, &mut sequence)
                }
            }
            let check = sequence.around(quote!({}));
            code.extend(quote!(#check;));
        }
        quote!({ #code })
    }

    /// Evaluates a buffer's indices.
    fn buffer(&mut self, buffer: &Buffer, sequence: &mut Sequence) -> Written {
        if buffer.may_be_range {
            self.selected(&buffer.place, buffer.mode, false, sequence)
        } else {
            self.place(&buffer.place, false, Some(sequence))
        }
    }

    /// Evaluates a place whose last index may be a range. With `is_check`, that index is left for the step.
    fn selected(
        &mut self,
        place: &Place,
        mode: Mode,
        is_check: bool,
        sequence: &mut Sequence,
    ) -> Written {
        let [hops @ .., Hop::Element(index, list)] = &place.hops[..] else {
            return self.place(place, false, Some(sequence));
        };
        let whole = Place { hops: hops.to_vec(), ..place.clone() };
        let mut written = self.place(&whole, false, Some(sequence));
        self.require("is_indexed", &written);
        let (span, code, mut index) = (hide(index.span), written.native(), self.number(index));
        if is_check {
            index = quote_spanned!(span=> ::core::clone::Clone::clone(&#index));
        }
        let (index, mutability) =
            (self.hold(sequence, index), (mode != Mode::Read).then(|| quote!(mut)));
        // An index that is out of bounds is an error before the later arguments are evaluated.
        self.hold_derived(
            sequence,
            &quote_spanned!(span=> __rt::Selector::check(&#index, &#code, #list)?),
        );
        written.code =
            quote_spanned!(span=> (*__rt::Selector::select(&#index, &#mutability #code, #list)?));
        (written.ranges, written.selector) = (Vec::new(), Some(index));
        written
    }

    /// Calls a kernel or a library's function. Where one call may stand for many trips, the run time
    /// confirms that the function is no wrapper of the user's.
    fn work(
        &self,
        step: &Step,
        function: &TokenStream,
        list: &TokenStream,
        lends: &mut TokenStream,
    ) -> TokenStream {
        let (call, callee, span) =
            (private("call"), callee_of(function), Extent::of(function).start);
        if self.alike.is_none() && !step.may_be_recorded {
            return quote!(#function #list);
        }
        let mut work = quote!(#callee #list);
        if let Some(trips) = &self.alike {
            work = quote_spanned!(span=> __rt::AlikeTrips::checked(&mut #trips, #callee, #work));
        }
        if step.may_be_recorded {
            work = quote_spanned!(span=> __rt::declared(#call, #callee, #work)?);
        }
        lends.extend(quote!(let #callee = &#function;));
        work
    }

    /// The proof cannot tell an untraced reference from the step's other arguments, but rustc can,
    /// if they are borrowed at once.
    fn apart_by_borrows(places: &[(usize, &Buffer, Written)]) -> TokenStream {
        let mut code = TokenStream::new();
        for (at, (_, a, first)) in places.iter().enumerate() {
            for (_, b, second) in &places[..at] {
                let is_untraced = a.is_untraced || b.is_untraced;
                if is_untraced
                    && a.place.root != b.place.root
                    && (a.mode, b.mode) != (Mode::Read, Mode::Read)
                {
                    let (first, second) = (borrow(a, first), borrow(b, second));
                    code.extend(quote!(__rt::apart(#second, #first);));
                }
            }
        }
        code
    }

    pub(super) fn assume_disjoint(
        &mut self,
        function: &TokenStream,
        places: &[Place; 2],
    ) -> TokenStream {
        let (mut sequence, mut lends) = (Sequence::default(), TokenStream::new());
        let written = places.each_ref().map(|place| self.place(place, false, Some(&mut sequence)));
        let [a, b] = [0, 1].map(|at| {
            let code = &written[at].code;
            self.lend(&places[at], &written[at], &quote!(&#code), false, &[], &mut lends)
        });
        // The call is kept so that rustc demands the user's `unsafe`.
        sequence.around(quote_spanned!(Extent::of(function).start=> {
            #lends
            __rt::check_disjoint(&#a, &#b)?;
            (*__rt::same(&__rt::assume_disjoint, &#function))(&#a, &#b)
        }))
    }
}
