//! Commands, and among them the steps: copies, fills, launches, calls, tests and other pipelines.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::Builder;
use super::handle::method;
use crate::order::ir::{Memory, Mode};
use crate::pipeline::facts::callee::Callee;
use crate::pipeline::facts::effort::{command_parts, is_slight};
use crate::pipeline::report::Code;
use crate::pipeline::syntax::form::{self, Command, Receiver, Verb};
use crate::pipeline::syntax::names::{bare, callee_of, may_change, mentions, placed, variable};
use crate::pipeline::syntax::path::{self, Mark, Path};
use crate::pipeline::syntax::text::{expr_text, text};
use crate::pipeline::tree::{
    self, Argument, ArgumentId, Buffer, Checked, Condition, Gpu, Hop, Method, Place, Range, Role,
    Rule, Step, StepId, Template,
};

/// The expansion may have two copies of a step's indices, so its size doubles with each step within one.
const MOST_NESTED_STEPS: u8 = 5;

/// What a step requires of a buffer's side.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Any,
    Mapped,
    Device,
}

/// Adds an argument to a step's, and returns the hole for it.
fn push(arguments: &mut Vec<Argument>, argument: Argument) -> TokenStream {
    arguments.push(argument);
    Template::hole(arguments.len() - 1).into_token_stream()
}

/// Makes a hop clone its range, which it would otherwise move.
fn leave_range(hop: &mut Hop) {
    match hop {
        Hop::Range(Range::Kept(_, code) | Range::Fixed(_, code), _) => code.is_cloned = true,
        Hop::Range(Range::Unknown(host), _) => {
            let range = &host.code.0;
            host.code.0 = quote!(__rt::cloned_bounds(&#range));
        }
        _ => {}
    }
}

fn refused(refusal: usize) -> Argument {
    let value = tree::Expr::Refused(refusal);
    Argument::Value { value, is_plain: true, is_late: false, may_be_coerced: false }
}

impl Builder<'_> {
    /// Checks a command's receiver and its number of arguments.
    pub(super) fn validate(
        &mut self,
        Command { verb, receiver, call }: Command,
    ) -> Result<(), usize> {
        let (name, method, is_auto) = (|| text(&call.receiver), &call.method, self.facts.is_auto);
        let needs_stream = !verb.creates() && verb != Verb::Sync;
        let is_scheduled = verb.is_step() || verb == Verb::Test;
        let message = match receiver {
            _ if call.args.len() != verb.arguments().len() => {
                format!("write `{}.{method}({})`", name(), verb.arguments().join(", "))
            }
            Receiver::Gpu(_) if is_auto && verb.creates() && !verb.allocates() => format!(
                "under `auto` the macro picks the streams and events; remove this, and write the steps as `{}.launch(..)`",
                name()
            ),
            Receiver::Gpu(_) if needs_stream && !(is_auto && is_scheduled) => format!(
                "`{method}` needs a stream: `let s = {}.stream();`, then `s.{method}(..)`{}",
                name(),
                if is_scheduled { "; or write `#[gpu_pipeline(auto)]`" } else { "" }
            ),
            Receiver::Gpu(gpu)
                if is_scheduled && *self.tables.auto_gpu.get_or_insert(gpu) != gpu =>
            {
                "`auto` schedules the steps of one `Gpu`; for several, name the streams yourself"
                    .to_owned()
            }
            _ => return Ok(()),
        };
        Err(self.refuse(Code::Unsupported, call, message))
    }

    /// Checks a command that only a `Gpu` has, and returns the `Gpu`.
    pub(super) fn receiver_gpu(&mut self, command: Command) -> Result<Gpu, usize> {
        self.validate(command)?;
        let index = if let Receiver::Gpu(index) = command.receiver { index } else { 0 };
        let is_field = self.facts.gpus.get(index).is_some_and(|gpu| !gpu.fields.is_empty());
        Ok(Gpu { index, written: is_field.then(|| command.call.receiver.to_token_stream()) })
    }

    /// Builds a command whose result, if it has one, goes to host code.
    pub(super) fn command(&mut self, command: Command) -> tree::Expr {
        if command.verb == Verb::IsReady {
            let ready =
                Condition::Ready(self.awaited(&command.call.receiver), command.call.method.span());
            return self
                .validate(command)
                .map_or_else(tree::Expr::Refused, |()| tree::Expr::Condition(Box::new(ready)));
        }
        self.checked_command(command)
            .map_or_else(tree::Expr::Refused, |it| tree::Expr::Command(Box::new(it)))
    }

    fn checked_command(&mut self, command: Command) -> Result<tree::Command, usize> {
        self.validate(command)?;
        let (method, argument) = (method(command), || &command.call.args[0]);
        Ok(match (command.verb, command.receiver) {
            (Verb::Sync, Receiver::Gpu(_)) => {
                tree::Command::SyncGpu(method, self.receiver_gpu(command)?)
            }
            (Verb::Sync, Receiver::Stream) => {
                tree::Command::SyncStream(method, self.stream(command)?)
            }
            (Verb::Sync, Receiver::Event) => {
                tree::Command::SyncEvent(method, self.awaited(&command.call.receiver))
            }
            (Verb::Wait, _) => {
                tree::Command::Wait(method, self.stream(command)?, self.awaited(argument()))
            }
            (Verb::WaitPending, _) => {
                let stream = self.stream(command)?;
                tree::Command::WaitPending(method, stream, tree::Expr::Host(self.host(argument())))
            }
            (Verb::Timestamp, _) => tree::Command::Timestamp(method, self.stream(command)?),
            // The proof cannot follow what host code does with it, so it must hold zeros.
            (Verb::Alloc, _) => tree::Command::Make(
                Method { name: Ident::new("zeros", method.name.span()), ..method },
                self.receiver_gpu(command)?,
                tree::Expr::Host(self.host(argument())),
            ),
            (Verb::Zeros | Verb::Pinned, _) => tree::Command::Make(
                method,
                self.receiver_gpu(command)?,
                tree::Expr::Host(self.host(argument())),
            ),
            (Verb::Pending, _) => {
                let stream = self.stream(command)?;
                let buffer = self
                    .moved(argument(), tree::How::Pending)
                    .unwrap_or_else(|| tree::Expr::Host(self.host(argument())));
                tree::Command::Pending(method, stream, buffer)
            }
            _ => tree::Command::Step(self.step(command)?),
        })
    }

    pub(super) fn step(&mut self, command: Command) -> Result<Step, usize> {
        self.validate(command)?;
        if self.here.within.steps == MOST_NESTED_STEPS {
            let message = format!(
                "this step is in the arguments of {MOST_NESTED_STEPS} others; bind its result with `let` first"
            );
            return Err(self.refuse(Code::Unsupported, command.call, message));
        }
        let stream = match command.receiver {
            Receiver::Gpu(_) => None,
            _ => Some(self.stream(command)?),
        };
        let mut step = Step {
            id: StepId(self.counts.steps),
            verb: command.verb,
            method: method(command),
            stream,
            code: Template::default(),
            arguments: Vec::new(),
            action: String::new(),
            callee_name: String::new(),
            callee: None,
            companion: Callee::Unknown,
            work: None,
            may_be_buffers: Vec::new(),
            callee_value: TokenStream::new(),
            spared: Vec::new(),
            has_unseen_buffers: false,
            is_captured: command.verb == Verb::Call && self.here.within.graph,
            may_be_recorded: self.here.within.device_test || self.here.within.guarded,
            calls_host: !command_parts(self.facts, command)
                .iter()
                .all(|it| is_slight(self.facts, it)),
            must_be_recorded: self.here.within.guarded_test && self.here.within.graph,
        };
        self.counts.steps += 1;
        self.here.within.steps += 1;
        let built = match command.verb {
            Verb::Run => self.run(command, &mut step),
            Verb::Launch | Verb::Call => self.launch(command, &mut step),
            _ => Ok(self.transfer(command, &mut step.arguments)),
        };
        self.here.within.steps -= 1;
        (step.action, step.code.0) = built?;
        Ok(step)
    }

    /// A copy, a fill or a test: what it does in words, and its arguments.
    fn transfer(
        &mut self,
        command: Command,
        arguments: &mut Vec<Argument>,
    ) -> (String, TokenStream) {
        let reach = if self.here.within.graph { Reach::Mapped } else { Reach::Any };
        let (action, buffers): (_, &[_]) = match command.verb {
            Verb::Copy => ("a copy", &[(Mode::Read, reach), (Mode::Write, reach)]),
            Verb::Copy2d => ("a copy", &[(Mode::Read, reach), (Mode::Update, reach)]),
            Verb::Fill => ("a fill", &[(Mode::Write, reach)]),
            _ => ("a test", &[(Mode::Read, Reach::Device)]),
        };
        let holes = command.call.args.iter().enumerate().map(|(at, written)| {
            let argument = match buffers.get(at) {
                Some((mode, reach)) => self.view(written, Some(*mode), *reach),
                None => self.scalar(written),
            };
            push(arguments, argument)
        });
        (action.to_owned(), quote!(#(#holes),*))
    }

    fn launch(
        &mut self,
        command: Command,
        step: &mut Step,
    ) -> Result<(String, TokenStream), usize> {
        let (call, arguments) = (self.callee(command)?, &mut step.arguments);
        let mut holes = Vec::new();
        for written in &call.args {
            let mut argument = match Mark::of(written) {
                Some(_) => self.view(written, None, Reach::Mapped),
                None => self.unmarked(written),
            };
            // A function that only wraps a kernel runs once more while the body is recorded, so it must get no way to an effect.
            let must_be_value = self.here.within.device_test
                && matches!(argument, Argument::Value { .. })
                && command.verb == Verb::Launch;
            let is_value = matches!(argument, Argument::Value { value: tree::Expr::Host(_), .. });
            if is_value
                && command.verb == Verb::Launch
                && !must_be_value
                && self.facts.may_be_reference(written)
            {
                step.may_be_buffers.push(arguments.len());
            } else if let Argument::Value { may_be_coerced, .. } = &mut argument {
                // A kernel takes no reference that could be coerced, but a function that wraps one may.
                let may_matter = command.verb == Verb::Call || step.calls_host;
                *may_be_coerced = is_value && may_matter && !self.facts.seems_number(written);
            }
            let hole = push(arguments, argument);
            holes.push(if must_be_value {
                let hole = placed(written.span(), &hole);
                quote_spanned!(written.span()=> __rt::by_value(#hole))
            } else {
                hole
            });
        }
        let grid = command.call.args.get(1).map(|grid| {
            let code = self.grid(grid, arguments);
            if variable(grid).is_none() && mentions(grid).is_empty() {
                crate::kernel::marked_grid(grid, code)
            } else {
                code
            }
        });
        let grid = grid.into_iter();
        let (function, list) =
            (&call.func, quote_spanned!(call.paren_token.span.join()=> (#(#holes),*)));
        let kind = if command.verb == Verb::Launch { "kernel " } else { "" };
        let work = Template::hole(step.arguments.len());
        step.work = Some((function.to_token_stream(), Template(list)));
        Ok((format!("{kind}`{}`", expr_text(function)), quote!(#work #(, #grid)*)))
    }

    fn callee<'e>(&mut self, command: Command<'e>) -> Result<&'e syn::ExprCall, usize> {
        let argument = &command.call.args[0];
        let is_ours = |id| self.holds_buffers(id) || self.facts.handles.contains_key(&id);
        // The function is read after the arguments, and Rust reads it before them.
        let may_be_changed = |id| {
            let named = mentions(command.call).into_iter().filter(|it| *it == id).count();
            may_change(self.bindings, id)
                && (named > 1 || command.call.args.iter().any(form::has_macro))
        };
        match bare(argument) {
            Expr::Call(call) if variable(&call.func).is_some_and(may_be_changed) => {
                let message =
                    "the arguments could change this function; compute them with `let` first";
                Err(self.refuse(Code::Unsupported, &call.func, message))
            }
            Expr::Call(call)
                if matches!(bare(&call.func), Expr::Path(_))
                    && !variable(&call.func).is_some_and(is_ours) =>
            {
                Ok(call)
            }
            _ => {
                let (name, method) = (text(&command.call.receiver), &command.call.method);
                let message = format!(
                    "the proof must see the buffers that this uses, so call a function in place: `{name}.{method}({})`",
                    command.verb.arguments().join(", ")
                );
                Err(self.refuse(Code::Unsupported, argument, message))
            }
        }
    }

    fn grid(&mut self, grid: &Expr, arguments: &mut Vec<Argument>) -> TokenStream {
        match (form::counted_by(grid), bare(grid)) {
            (None, _) => push(arguments, self.scalar(grid)),
            (Some(_), Expr::MethodCall(call)) => {
                let (inner, method, turbofish) =
                    (self.grid(&call.receiver, arguments), &call.method, &call.turbofish);
                let holes: Vec<_> =
                    call.args.iter().map(|it| push(arguments, self.scalar(it))).collect();
                quote!(#inner.#method #turbofish(#(#holes),*))
            }
            (Some(counted), _) => {
                let (function, count) =
                    (&counted.func, self.view(&counted.args[0], Some(Mode::Read), Reach::Device));
                let hole = push(arguments, count);
                quote!(#function(#hole))
            }
        }
    }

    /// `s.run(other(gpu, &a, &mut b))`, or the same with a method.
    fn run(&mut self, command: Command, step: &mut Step) -> Result<(String, TokenStream), usize> {
        step.companion = Callee::of(command);
        let (name, head, written, parentheses) = match bare(&command.call.args[0]) {
            Expr::MethodCall(call) => {
                let receiver = self.receiver(call);
                let (hole, method, turbofish) =
                    (push(&mut step.arguments, receiver), &call.method, &call.turbofish);
                (text(method), quote!(#hole.#method #turbofish), &call.args, call.paren_token)
            }
            _ => {
                let call = self.callee(command)?;
                if let Expr::Path(function) = bare(&call.func) {
                    let (root, names) = (
                        function.path.leading_colon,
                        function.path.segments.iter().map(|it| &it.ident),
                    );
                    step.callee =
                        matches!(step.companion, Callee::Free).then(|| quote!(#root #(#names)::*));
                    step.callee_value = call.func.to_token_stream();
                    // A closure may have captured some.
                    step.has_unseen_buffers |= variable(&call.func).is_some();
                }
                let head = match step.callee {
                    Some(_) => callee_of(&call.func).into_token_stream(),
                    None => call.func.to_token_stream(),
                };
                (text(&call.func), head, &call.args, call.paren_token)
            }
        };
        let mut holes = Vec::new();
        // Two elements of a list are freed from their borrow, so other arguments must be held first.
        let is_element = |path: &Path| path.indices().next().is_some();
        let marked = written.iter().filter_map(|it| Path::of(Mark::of(it)?.place));
        let mut lists = Vec::from_iter(marked.filter(is_element).map(|path| path.base));
        lists.extend(step.arguments.iter().filter_map(|receiver| match receiver {
            Argument::Buffer(buffer) if buffer.is_element() => Some(buffer.place.base),
            _ => None,
        }));
        let has_two_elements = (1..lists.len()).any(|at| lists[..at].contains(&lists[at]));
        for (position, argument) in written.iter().enumerate() {
            let mark = Mark::of(argument);
            if self.facts.gpu(mark.as_ref().map_or(argument, |mark| mark.place)).is_some() {
                step.spared.extend(mentions(argument));
                holes.push(argument.to_token_stream());
            } else if let Some(Mark { place, mutable }) = mark {
                let reference = self.reference(place, mutable, Role::Reference(position));
                holes.push(push(&mut step.arguments, reference));
            } else if self.facts.seems_number(argument) {
                let hole =
                    placed(argument.span(), &push(&mut step.arguments, self.scalar(argument)));
                holes.push(quote_spanned!(argument.span()=> __rt::unmarked(#hole)));
            } else {
                // It is host code, like an argument of a plain call. Only in place can later
                // arguments read a `&mut` variable that it borrows again.
                let host = self.host(argument);
                let may_stay = host.holes.is_empty() && !has_two_elements;
                let is_plain = may_stay && form::only_gathers(argument);
                let later = || written.iter().skip(position + 1);
                // If a later argument leaves, what has been moved is dropped at once.
                let may_be_left = later().any(form::may_leave);
                let is_late = may_stay
                    && variable(argument).is_some_and(|id| {
                        !may_change(self.bindings, id)
                            && later().any(|it| mentions(it).contains(&id))
                            && (!may_be_left || self.facts.reference(id).is_some())
                    });
                let value = tree::Expr::Host(host);
                step.has_unseen_buffers = true;
                let argument = Argument::Value { value, is_plain, is_late, may_be_coerced: true };
                holes.push(push(&mut step.arguments, argument));
            }
        }
        step.callee_name.clone_from(&name);
        let list = quote_spanned!(parentheses.span.join()=> (#(#holes),*));
        Ok((format!("pipeline `{name}`"), quote!(#head #list)))
    }

    /// What a pipeline that is a method is called on. Its spelling does not say whether the method
    /// writes, so it may, unless it is reached through `&` or an argument borrows it too.
    fn receiver(&mut self, call: &syn::ExprMethodCall) -> Argument {
        let receiver = &*call.receiver;
        if let Some(Mark { place, mutable }) = Mark::of(receiver) {
            return self.reference(place, mutable, Role::Reference(0));
        }
        let is_shared = Path::of(receiver).is_some_and(|path| {
            self.facts.reference(path.base) == Some(false) && !self.is_changeable(path.base)
        });
        let is_receiver = |mut place: &Expr| loop {
            place = match bare(place) {
                whole if text(whole) == text(bare(receiver)) => return true,
                Expr::Field(field) => &field.base,
                Expr::Index(element) => &element.expr,
                _ => return false,
            };
        };
        let is_lent =
            call.args.iter().filter_map(Mark::of).any(|it| !it.mutable && is_receiver(it.place));
        self.reference(receiver, !is_shared && !is_lent, Role::Receiver)
    }

    fn reference(&mut self, written: &Expr, is_exclusive: bool, role: Role) -> Argument {
        let Some(mut place) = self.place(written) else {
            return refused(self.refuse_place(written));
        };
        // A range at the end may be of a `Device` as well as of a list.
        for hop in place.hops.iter_mut().rev() {
            let Hop::Range(_, is_of_buffer) = hop else { break };
            *is_of_buffer |= role != Role::Receiver;
        }
        if is_exclusive {
            self.may_repoint(&place);
        }
        let mode = if is_exclusive { Mode::Update } else { Mode::Read };
        Argument::Buffer(Box::new(self.buffer(place, mode, written, role)))
    }

    fn buffer(&mut self, place: Place, mode: Mode, written: &Expr, role: Role) -> Buffer {
        self.counts.arguments += 1;
        let is_whole = place.hops.iter().all(|hop| matches!(hop, Hop::Range(..)));
        let is_hop = |hop: &&Hop| matches!(hop, Hop::Field(_) | Hop::Element(..));
        let start = place.shape.len().saturating_sub(place.hops.iter().filter(is_hop).count());
        let changed = self.changed_depth(place.root, &place.shape);
        // A method may take a copy of its receiver, which Rust reads before the arguments.
        let all_fields = (role == Role::Receiver).then_some(place.hops.len());
        Buffer {
            held_fields: changed.map(|depth| depth.saturating_sub(start)).or(all_fields),
            is_reference_variable: place.is_reference && variable(written).is_some(),
            id: ArgumentId(self.counts.arguments - 1),
            mode,
            span: match written {
                Expr::Reference(mark) => mark.and_token.span,
                other => other.span(),
            },
            memory: place.memory,
            must_be_mapped: false,
            may_be_range: false,
            is_untraced: self.facts.untraced.contains_key(&place.root),
            is_reborrow: (place.rule == Rule::Untraced
                || self.facts.parameters.get(&place.base).is_some_and(|it| it.is_part))
                && is_whole
                && !self.is_changeable(place.base),
            role,
            place,
        }
    }

    /// An argument that could have been a buffer, and carries no mark.
    fn unmarked(&mut self, argument: &Expr) -> Argument {
        let is_buffer = Path::of(argument).is_some_and(|path| {
            let (root, shape) = self.facts.shape(&path);
            let parameter = self.facts.parameters.get(&path.base).filter(|_| path.hops.is_empty());
            let is_copied = matches!(path.hops.last(), Some(path::Hop::Deref));
            self.facts.leads_to_leaf(root, &shape) && !is_copied
                || parameter.is_some_and(|it| it.reference.is_some() || it.is_buffer())
        });
        if is_buffer { self.refuse_unmarked(argument) } else { self.scalar(argument) }
    }

    fn refuse_unmarked(&mut self, argument: &Expr) -> Argument {
        let name = text(argument);
        let message = format!(
            "`{name}` is passed to a step with no mark, so the proof cannot tell how it is used; write \
             `&{name}` to read it or `&mut {name}` to write it"
        );
        refused(self.refuse(Code::Escape, argument, message))
    }

    fn scalar(&mut self, argument: &Expr) -> Argument {
        let host = self.host(argument);
        let is_name = matches!(bare(argument), Expr::Lit(_) | Expr::Path(_));
        let is_plain = is_name && host.uses.is_empty() && host.holes.is_empty();
        Argument::Value {
            value: tree::Expr::Host(host),
            is_plain,
            is_late: false,
            may_be_coerced: false,
        }
    }

    /// A marked argument that becomes a view. Without a mode, the mark decides it.
    fn view(&mut self, argument: &Expr, mode: Option<Mode>, reach: Reach) -> Argument {
        let Some(Mark { place: written, mutable }) = Mark::of(argument) else {
            return if Path::of(argument).is_some() {
                self.refuse_unmarked(argument)
            } else {
                refused(self.refuse_place(argument))
            };
        };
        let mode = mode.unwrap_or(if mutable { Mode::Update } else { Mode::Read });
        if mutable == (mode == Mode::Read) {
            let (verb, mark) = if mutable { ("only reads", "&") } else { ("writes", "&mut ") };
            let message = format!("this step {verb} `{0}`, so spell it `{mark}{0}`", text(written));
            return refused(self.refuse(Code::Unsupported, argument, message));
        }
        let Some(place) = self.place(written) else { return refused(self.refuse_place(written)) };
        let memory =
            if reach == Reach::Device { Some(Memory::Device) } else { self.likely_memory(&place) };
        let may_be_range = self.may_be_range(written, &place);
        let buffer = self.buffer(place, mode, argument, Role::View);
        Argument::Buffer(Box::new(Buffer {
            memory,
            must_be_mapped: reach == Reach::Mapped,
            may_be_range,
            ..buffer
        }))
    }

    /// Puts before a value that `naming` has moved the checks of the operands that it has overtaken.
    pub(super) fn after_checks(&mut self, value: tree::Expr, patterns: &[&syn::Pat]) -> tree::Expr {
        let bindings = self.bindings;
        let named = patterns.iter().filter_map(|it| form::whole(it));
        let checked = |written: &Expr| {
            if let Some(handle) = self.handle(written) {
                return Some(Checked::Stream(handle));
            }
            let mut place = self.place(written)?;
            place.hops.iter_mut().for_each(leave_range);
            Some(if self.may_be_range(written, &place) {
                Checked::Selected(place)
            } else {
                Checked::Place(place)
            })
        };
        let operands =
            Vec::from_iter(named.flat_map(|id| &bindings[id.0].overtakes).filter_map(checked));
        if operands.is_empty() {
            return value;
        }
        let [check, hole] = [0, 1].map(Template::hole);
        tree::Expr::Compound(
            Template(quote!(__rt::second(#check, #hole))),
            vec![tree::Expr::Check(operands), value],
        )
    }

    /// Whether a place's last index comes from a function, which may give a range.
    fn may_be_range(&self, written: &Expr, place: &Place) -> bool {
        matches!((bare(written), place.hops.last()), (Expr::Index(it), Some(Hop::Element(..))) if self.facts.is_result(&it.index))
            && matches!(place.rule, Rule::Parameter | Rule::Local)
            && !place.must_be_boxed
    }

    fn likely_memory(&self, place: &Place) -> Option<Memory> {
        place.memory.or(self.facts.parameters.get(&place.root).and_then(|it| it.memory))
    }
}
