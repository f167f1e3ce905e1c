//! Commands.
//!
//! A step first evaluates its indices and values, in Rust's order. Then it takes its buffers'
//! addresses, and no host code that could name them runs from there until the step is queued.

use std::collections::BTreeSet;

use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use super::handles::{attempt, invoke};
use super::places::{Written, is_reference};
use super::{Emitter, followed_by, on_host, scheduled};
use crate::order::ir::{Memory, Mode};
use crate::order::report::Proviso;
use crate::pipeline::syntax::form::Verb;
use crate::pipeline::syntax::names::{BindingId, hide, private};
use crate::pipeline::syntax::text::Extent;
use crate::pipeline::tree::{
    Argument, Buffer, Command, Events, Expr, Hop, Place, Role, Rule, Step,
};

/// Values that are evaluated in order, each into a variable, as the arguments of a call would be.
#[derive(Default)]
pub struct Sequence {
    names: Vec<Ident>,
    /// The parts of a tuple, and a pattern for each.
    values: Vec<TokenStream>,
    patterns: Vec<TokenStream>,
}

impl Sequence {
    /// Every value is in the scrutinee of a `match`, where its temporaries live as long as the
    /// statement. In a `let` or an arm they would not.
    pub fn around(self, code: TokenStream) -> TokenStream {
        let Self { values, patterns, .. } = self;
        if values.is_empty() {
            code
        } else {
            quote!(match (#(#values,)*) { (#(#patterns,)*) => #code })
        }
    }

    fn push(&mut self, name: &Ident, value: TokenStream) {
        self.names.push(name.clone());
        self.patterns.push(name.to_token_stream());
        self.values.push(value);
    }

    /// Adds a value that may name the earlier ones.
    fn derive(&mut self, name: &Ident, value: &TokenStream) {
        let (earlier, last) = (std::mem::take(self), private("derived"));
        let mut names = earlier.names.clone();
        self.values.push(earlier.around(quote!({ let #last = #value; (#(#names,)* #last,) })));
        names.push(name.clone());
        self.patterns.push(quote!((#(#names,)*)));
        self.names = names;
    }
}

fn buffers(step: &Step) -> impl Iterator<Item = &Buffer> {
    step.arguments
        .iter()
        .filter_map(|it| if let Argument::Buffer(buffer) = it { Some(&**buffer) } else { None })
}

/// rustc cannot tell two elements of one list apart, so `run` frees them from their borrow. The proof
/// can.
fn is_detached(step: &Step, buffer: &Buffer) -> bool {
    let is_sibling = |it: &&Buffer| it.place.base == buffer.place.base && it.is_element();
    buffer.is_element() && buffers(step).filter(is_sibling).count() > 1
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
    pub(super) fn hold(&mut self, sequence: &mut Sequence, value: TokenStream) -> TokenStream {
        let name = self.fresh_name("value");
        sequence.push(&name, value);
        name.into_token_stream()
    }

    /// The same for a check of the macro's own, on values that are held already.
    pub(super) fn hold_derived(
        &mut self,
        sequence: &mut Sequence,
        value: &TokenStream,
    ) -> TokenStream {
        let name = self.fresh_name("value");
        sequence.derive(&name, value);
        name.into_token_stream()
    }

    pub(super) fn command(&mut self, command: &Command) -> TokenStream {
        let (owner, method, receiver, argument) = match command {
            Command::Step(step) => return self.step(step),
            Command::Wait(method, stream, event) => {
                let event = match event {
                    Events::Copy(handle) => self.handle(handle),
                    other => self.events(other),
                };
                let (name, stream) = (&method.name, self.stream(stream));
                return quote_spanned!(name.span()=> __rt::#name(#stream, &#event));
            }
            Command::SyncGpu(method, gpu) => ("Scope", method, self.gpu(gpu), None),
            Command::SyncStream(method, stream) | Command::Timestamp(method, stream) => {
                ("Stream", method, self.stream(stream), None)
            }
            Command::SyncEvent(method, event) => ("Event", method, self.events(event), None),
            Command::Pending(method, stream, buffer) => {
                ("Stream", method, self.stream(stream), Some(self.expr(buffer)))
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

    /// Takes the address of a buffer that is swapped, and returns its memory.
    pub(super) fn swapped(&mut self, place: &Place, lends: &mut TokenStream) -> TokenStream {
        let written = self.passing(place);
        let code = &written.code;
        let name = self.lend(place, &written, &quote!(&mut #code), true, &[], lends);
        quote!(__rt::region(&#name))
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
        for (at, argument) in step.arguments.iter().enumerate() {
            holes.push(match argument {
                Argument::Value { value, is_late, .. }
                    if *is_late || Some(at) > last_code || is_literal(value) =>
                {
                    self.expr(value)
                }
                Argument::Value { value, .. } => {
                    let value = self.expr(value);
                    self.hold(&mut sequence, value)
                }
                Argument::Buffer(buffer) => {
                    if let Some(holder) = holder(buffer).filter(|_| Some(at) <= last_code) {
                        let held = self.hold(&mut sequence, holder);
                        lends.extend(quote!(__rt::first(#held, ());));
                    }
                    let written = self.buffer(buffer, &mut sequence);
                    if matches!(buffer.role, Role::View) && step.calls_host && Some(at) < last_code
                    {
                        self.check_range(&buffer.place, &written, &mut sequence);
                    }
                    places.push((at, &**buffer, written));
                    TokenStream::new()
                }
            });
        }

        let (callee, function) = (private("callee"), &step.callee_value);
        if step.callee.is_some() {
            lends.extend(quote!(let #callee = &#function;));
        }
        if let Some(path) = step.callee.as_ref().filter(|_| step.may_be_recorded) {
            lends.extend(may_run(step, path, &places));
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
                let step = invoke(owner, method, &quote!(#stream, #arguments));
                quote_spanned!(span=> if __rt::fails(#call, #step) { return __rt::failure(#call); })
            }
            _ => attempt(owner, method, &quote!(#stream, #arguments)),
        };
        if !waits.is_empty() {
            after.extend(quote_spanned!(method.name.span()=> if #(#waits)||* { __rt::Stream::sync(#stream)?; }));
        }
        let call = followed_by(call, &after);
        // The views borrow variables or temporaries of this block, and so end with the step.
        sequence.around(quote!({ #lends #call }))
    }

    /// Makes a bad range an error before the later arguments are evaluated.
    fn check_range(&mut self, place: &Place, written: &Written, sequence: &mut Sequence) {
        let Some(range) = written.ranges.first() else { return };
        let (rule, code, text) = (written.rule(), &written.code, Literal::string(&place.text));
        let check = quote_spanned!(hide(place.at.start)=> __rt::#rule::check_range(&#code, &#range, #text)?);
        self.hold_derived(sequence, &check);
    }

    /// Evaluates a buffer's indices.
    fn buffer(&mut self, buffer: &Buffer, sequence: &mut Sequence) -> Written {
        let (true, [hops @ .., Hop::Element(index, list)]) =
            (buffer.may_be_range, &buffer.place.hops[..])
        else {
            return self.place(&buffer.place, false, Some(sequence));
        };
        let whole = Place { hops: hops.to_vec(), ..buffer.place.clone() };
        let mut written = self.place(&whole, false, Some(sequence));
        self.require("is_indexed", &written);
        let (span, code, index) = (hide(index.span), written.native(), self.number(index));
        let (index, mutability) =
            (self.hold(sequence, index), (buffer.mode != Mode::Read).then(|| quote!(mut)));
        // An index that is out of bounds is an error before the later arguments are evaluated.
        self.hold_derived(sequence, &quote_spanned!(span=> __rt::Selector::select(&#index, &#code, #list).map(::core::mem::drop)?));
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
        let (call, callee, span) = (private("call"), private("callee"), Extent::of(function).start);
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

    /// Takes a buffer's address, and returns the variable that holds it.
    fn lend(
        &mut self,
        place: &Place,
        written: &Written,
        borrowed: &TokenStream,
        is_exclusive: bool,
        checks: &[&str],
        lends: &mut TokenStream,
    ) -> Ident {
        let lent = self.lent(place, written, borrowed, is_exclusive, checks);
        let name = self.fresh_name("buffer");
        lends.extend(quote!(let #name = #lent;));
        name
    }

    /// The expression that takes a buffer's address.
    fn lent(
        &mut self,
        place: &Place,
        written: &Written,
        borrowed: &TokenStream,
        is_exclusive: bool,
        checks: &[&str],
    ) -> TokenStream {
        self.require_boxed(place, written);
        let (start, span) = (place.at.start, hide(place.at.start));
        let (rule, call, text) = (written.rule(), private("call"), Literal::string(&place.text));
        let function = Ident::new(if is_exclusive { "lend_mut" } else { "lend" }, span);
        let (checks, ranges) =
            (checks.iter().map(|check| Ident::new(check, span)), &written.ranges);
        let lent =
            quote_spanned!(span=> __rt::#rule::#function(#call, #borrowed, #text) #(.#checks())*);
        let mut lent = match &written.selector {
            Some(index) => quote_spanned!(start=> __rt::Narrowing::narrow(&#index, #lent)?),
            None => lent,
        };
        for range in ranges {
            lent.extend(quote_spanned!(start=> .range(#range)?));
        }
        lent
    }

    /// `waits` gets a variable that says whether the host must wait for the step, if it may have to.
    fn view(
        &mut self,
        buffer: &Buffer,
        written: &Written,
        lends: &mut TokenStream,
        waits: &mut Vec<Ident>,
        may_be_temporary: bool,
    ) -> TokenStream {
        let checks: &[&str] = match (buffer.memory, buffer.must_be_mapped) {
            (Some(Memory::Device), _) if buffer.place.memory == buffer.memory => &[],
            (Some(Memory::Device), _) => &["on_device"],
            (Some(Memory::Host), true) => &["mapped", "on_host"],
            (Some(Memory::Host), false) => &["on_host"],
            (None, true) => &["mapped"],
            (None, false) => &[],
        };
        let is_exclusive = buffer.mode != Mode::Read;
        let (place, borrowed) = (&buffer.place, borrow(buffer, written));
        // Tokens of one hygiene make one span, so that rustc points at the argument.
        let span = hide(buffer.place.at.start);
        let function = Ident::new(if is_exclusive { "write" } else { "read" }, span);
        if may_be_temporary && self.needs_no_variable(buffer, written) {
            let lent = self.lent(place, written, &borrowed, is_exclusive, checks);
            return quote_spanned!(span=> __rt::#function(&#lent));
        }
        let mut name = self.lend(place, written, &borrowed, is_exclusive, checks, lends);
        let mut side = quote!(__rt::side_of_lent(&#name));
        if buffer.is_untraced {
            let answer = is_reference(buffer.place.root);
            let [seen, wait] = ["_side", "_must_wait"].map(|it| self.fresh_name(it));
            let may_wait = if buffer.must_be_mapped { quote!(__rt::No) } else { quote!(__rt::Yes) };
            let traceable = quote_spanned!(hide(buffer.span)=> __rt::traceable(#answer, #may_wait, #side, &mut #wait));
            lends.extend(quote!(let mut #wait = false; let #seen = #traceable;));
            side = seen.into_token_stream();
            // Ordinary memory is not mapped.
            if !buffer.must_be_mapped && buffer.memory != Some(Memory::Device) {
                waits.push(wait);
            }
        }
        lends.extend(self.provisos(buffer, &side));

        name.set_span(span);
        let mut view = quote_spanned!(span=> __rt::#function(&#name));
        if let Some(diagnostic) = self.tree.additions.atomics.get(&buffer.id) {
            // With a second type to choose from, rustc infers the answer from the kernel alone.
            let answer = self.fresh_name("is_atomic");
            let check =
                diagnostic.unless_one_of(&[quote!(Atomic), quote!(Mixed)], &quote!(#answer));
            lends.extend(quote!(let #answer = ::core::marker::PhantomData; #check));
            view = quote_spanned!(span=> __rt::updating(#answer, #view));
        }
        self.asked(buffer, Proviso::OutParameter)
            .fold(view, |view, diagnostic| diagnostic.unless_out(&view))
    }

    /// Whether taking a buffer's address cannot fail, and nothing more is asked about it.
    fn needs_no_variable(&self, buffer: &Buffer, written: &Written) -> bool {
        let additions = &self.tree.additions;
        written.ranges.is_empty()
            && written.selector.is_none()
            && !buffer.is_untraced
            && !self.sided.contains(&buffer.id)
            && !additions.provisos.contains_key(&buffer.id)
            && !additions.atomics.contains_key(&buffer.id)
    }

    fn asked(
        &self,
        buffer: &Buffer,
        proviso: Proviso,
    ) -> impl Iterator<Item = &crate::pipeline::report::Diagnostic> {
        let asked = self.tree.additions.provisos.get(&buffer.id).into_iter().flatten();
        asked.filter(move |(it, _)| *it == proviso).map(|(_, diagnostic)| diagnostic)
    }

    /// States what the verdict needs of an argument's type. `side` is a `PhantomData` of its side.
    fn provisos(&self, buffer: &Buffer, side: &TokenStream) -> TokenStream {
        let mut code = TokenStream::new();
        if self.sided.contains(&buffer.id) {
            let flag = on_host(buffer.id);
            code.extend(quote!(#flag = __rt::Sided::on_host(#side);));
        }
        let sides = |names: &[&str]| {
            names
                .iter()
                .map(|it| Ident::new(it, buffer.span))
                .map(|it| quote!(side::#it))
                .collect::<Vec<_>>()
        };
        for (proviso, diagnostic) in
            self.tree.additions.provisos.get(&buffer.id).into_iter().flatten()
        {
            code.extend(match proviso {
                Proviso::OnDevice => diagnostic.unless_one_of(&sides(&["Device", "Frozen"]), side),
                Proviso::OnHost => {
                    diagnostic.unless_one_of(&sides(&["Pinned", "Frozen", "Pageable"]), side)
                }
                Proviso::Owned => diagnostic.unless_one_of(
                    &[quote!(No)],
                    &is_reference(buffer.place.root).into_token_stream(),
                ),
                Proviso::OutParameter | Proviso::Atomic => continue,
            });
        }
        code
    }

    /// An argument of `run`, or what its method is called on. `windows` gets the variable that holds
    /// each of its ranges.
    fn reference(
        &mut self,
        step: &Step,
        buffer: &Buffer,
        written: &Written,
        stream: &TokenStream,
        lends: &mut TokenStream,
        windows: &mut Vec<(Ident, Literal)>,
    ) -> TokenStream {
        self.require("can_be_passed", written);
        let (rule, whole, span) = (written.rule(), &written.code, buffer.span);
        if may_borrow(buffer, written) && !written.ranges.is_empty() {
            lends.extend(quote_spanned!(span=> __rt::unborrowed!(#rule, #whole);));
        }
        lends.extend(self.provisos(buffer, &quote!(__rt::side_of!(#rule, #whole))));
        let Role::Reference(position) = buffer.role else {
            let place = written.native();
            // Through `&`, rustc refuses any write.
            return if buffer.mode == Mode::Read {
                quote_spanned!(hide(span)=> (*&#place))
            } else {
                place
            };
        };
        for diagnostic in self.asked(buffer, Proviso::OutParameter) {
            lends.extend(
                diagnostic
                    .unless_promised(step.callee.as_ref(), &Literal::usize_unsuffixed(position)),
            );
        }

        let (mut reference, text) = (borrow(buffer, written), Literal::string(&buffer.place.text));
        let part = if buffer.mode == Mode::Read { "part" } else { "part_mut" };
        for range in &written.ranges {
            let (window, name) = (self.fresh_name("window"), self.fresh_name("range"));
            let (start, part) = (buffer.place.at.start, Ident::new(part, span));
            lends.extend(quote!(let mut #window = __rt::Window::default();));
            lends.extend(quote_spanned!(start=> let #name = __rt::#part(#reference, #range, &mut #window, #text)?;));
            windows.push((window, text.clone()));
            reference = name.into_token_stream();
        }
        if !is_detached(step, buffer) {
            return quote!((#reference));
        }
        let (name, step_long) = (self.fresh_name("element"), self.fresh_name("step"));
        let detach = if buffer.mode == Mode::Read { quote!(detach) } else { quote!(detach_mut) };
        lends.extend(quote! {
            let (#name, #step_long) = (#reference, ());
            let #name = unsafe { __rt::#detach(#name, &#step_long) };
        });
        if let Some((window, _)) = windows.last().filter(|_| !written.ranges.is_empty()) {
            lends.extend(quote_spanned!(span=> __rt::Window::share(&#window, #stream)?;));
        }
        name.into_token_stream()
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

/// Asks the type with the callee's name, before the call, whether it can be recorded.
fn may_run(step: &Step, path: &TokenStream, places: &[(usize, &Buffer, Written)]) -> TokenStream {
    let ([call, callee], span) = (["call", "callee"].map(private), Extent::of(path).start);
    // The name may also be a module's, or nothing's. Then the outer imports stand in.
    let variant = quote!({
        #[allow(unused_imports)]
        use __rt::no_companion::*;
        {
            #[allow(unused_imports)]
            use {#path as Callee, Callee::*};
            __Recordable
        }
    });
    // On the way to the callee, a user's `Deref` could run.
    let are_plain = places.iter().map(|(_, _, Written { typed, ranges, .. })| {
        if ranges.is_empty() { quote!(__rt::ask!(has_fields, #typed)) } else { quote!(false) }
    });
    let name = private("variant");
    let requirement = step
        .must_be_recorded
        .then(|| quote_spanned!(span=> __rt::require_recordable(__rt::first(#name, ()));));
    quote_spanned! {span=>
        let #name = #variant;
        #requirement
        __rt::may_run(#call, #name, #callee, true #(&& #are_plain)*)?;
    }
}

/// Whether an argument of `run` is a local that could hold a reference to another variable's buffer.
fn may_borrow(buffer: &Buffer, written: &Written) -> bool {
    !matches!(written.rule, Rule::Parameter | Rule::Holder) && buffer.place.memory.is_none()
}

/// Tells the run time of one argument of `run`: see its `Marked`.
fn marked(step: &Step, buffer: &Buffer, written: &Written) -> TokenStream {
    let Written { code, ranges, .. } = written;
    let whole = quote!(__rt::marked!(#code));
    let marked = match buffer.mode {
        // Another argument may share the buffer, and give the callee more of it.
        Mode::Read if step.has_unseen_buffers => quote!(__rt::Marked::Nothing),
        Mode::Read => quote!(#whole.shared()),
        _ if ranges.is_empty() => whole,
        _ => quote!(#whole.ranged()),
    };
    // For a range, rustc confirms that there is no such reference.
    if may_borrow(buffer, written) && ranges.is_empty() {
        return quote!(if __rt::is_whole!(#code) { #marked } else { __rt::Marked::Anything });
    }
    marked
}

/// Borrows a buffer as its mark says.
fn borrow(buffer: &Buffer, written: &Written) -> TokenStream {
    let (span, code) = (hide(buffer.span), &written.code);
    match buffer.mode {
        Mode::Read => quote_spanned!(span=> &#code),
        _ if buffer.is_reborrow => quote_spanned!(span=> &mut *#code),
        _ => quote_spanned!(span=> &mut #code),
    }
}
