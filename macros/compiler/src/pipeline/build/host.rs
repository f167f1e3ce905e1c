//! Host code: it runs as written, and the proof notes each buffer that it may use.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Macro};

use super::place::typed;
use super::{Builder, Trust};
use crate::order::ir::Mode;
use crate::pipeline::facts::effort::is_number_method;
use crate::pipeline::facts::inert;
use crate::pipeline::report::{Code, misplaced};
use crate::pipeline::syntax::declarations::Declarations;
use crate::pipeline::syntax::form::{
    Verb, any_part, call_of, is_assignment, is_none, is_variant, method_of,
};
use crate::pipeline::syntax::macros::{self, Standard};
use crate::pipeline::syntax::names::{BindingId, bare, hide, mentions, untagged, variable};
use crate::pipeline::syntax::path::{self, Mark, Path, each_index, unmarked};
use crate::pipeline::syntax::text::{Extent, text};
use crate::pipeline::syntax::uses::{Context, Usage, Uses};
use crate::pipeline::tree::{self, GapId, Hole, Hop, Host, How, Template, TypedHop, Use};

/// Methods that only read a slice. rustc confirms it, since they are called through `&`.
const READING_METHODS: &[&str] = &[
    "as_ptr",
    "as_ref",
    "as_slice",
    "binary_search",
    "chunks",
    "chunks_exact",
    "clone",
    "contains",
    "ends_with",
    "first",
    "get",
    "is_sorted",
    "iter",
    "last",
    "split_at",
    "starts_with",
    "to_owned",
    "to_string",
    "to_vec",
    "windows",
];

impl Builder<'_> {
    pub(super) fn host(&mut self, expr: &Expr) -> Host {
        self.host_using(expr, Usage::Value)
    }

    pub(super) fn host_using(&mut self, expr: &Expr, usage: Usage) -> Host {
        if matches!(expr, Expr::Lit(_)) {
            return Host {
                is_inert: true,
                code: Template(expr.to_token_stream()),
                ..Host::default()
            };
        }
        let (mut host, mut expr) = (Host::default(), expr.clone());
        if self.here.within.device_test {
            self.make_inert(&mut expr, &mut host);
        }
        let (outer, declarations) = (self.here, Declarations::within(&expr));
        self.enter_scope(declarations);
        host.may_import = declarations.has_items || declarations.has_macros;
        let mut walk = Walk { builder: self, host, given: Vec::new(), refused: Vec::new() };
        walk.walk(&mut expr, usage, &Context::default());
        let (mut host, code) = (walk.host, expr.into_token_stream());
        self.here = outer;
        // No step can name a variable that is declared within host code.
        host.spared.extend(mentions(&code).into_iter().filter(|id| !self.known.live.contains(id)));
        host.code = Template(code);
        host
    }

    /// Rewrites part of a body that stays on the device, so that rustc confirms it to have no effect.
    fn make_inert(&mut self, expr: &mut Expr, host: &mut Host) {
        let is_assigned = matches!(expr, Expr::Assign(_));
        // The target of an assignment is one of the body's own variables.
        let (value, target) = match expr {
            Expr::Assign(assign) => (&mut *assign.right, None),
            Expr::Binary(binary) if is_assignment(binary.op) => {
                (&mut *binary.right, Some((binary.left.clone(), inert::sign(binary.op))))
            }
            other => (other, None),
        };
        // Rust may coerce a reference almost anywhere, which could run a user's `Deref`.
        let is_alone = Path::of(unmarked(value)).is_some() || matches!(value, Expr::Path(_));
        let may_coerce = is_assigned || self.here.within.coercion || !is_alone;
        if may_coerce {
            host.constants = constants(value);
        }
        let Some(inert::Confirmed { value: confirmed, paths, measured }) =
            inert::confirmed(self.facts, value)
        else {
            return;
        };
        *value = match target {
            Some((target, sign)) => {
                let call = crate::pipeline::syntax::names::private("call");
                syn::parse_quote!(__rt::operate(#call, #sign, #target, #confirmed, __rt::second)?)
            }
            None => confirmed,
        };
        host.measured = measured
            .iter()
            .filter_map(|(method, it)| Some((*method, typed(&Path::of(it)?, it))))
            .collect();
        let plain = |written: &Expr| {
            let mut path = typed(&Path::of(written)?, written);
            // Where its value is a reference, a coercion could run the `Deref` of its own type too.
            if may_coerce && !measured.iter().any(|(_, list)| text(list) == text(written)) {
                path.hops.push(TypedHop::Deref);
            }
            Some(path)
        };
        host.plain = paths.iter().filter_map(plain).collect();
        host.is_inert = true;
    }
}

/// The constants that an expression has as values. Variants are left out, since they are no references.
fn constants(value: &Expr) -> Vec<TokenStream> {
    let (mut found, mut functions) = (Vec::new(), Vec::new());
    any_part(value, |part| {
        match part {
            Expr::Call(call) => functions.push(std::ptr::from_ref(bare(&call.func))),
            Expr::Path(path)
                if variable(part).is_none()
                    && !is_none(part)
                    && !is_variant(path)
                    && !functions.contains(&std::ptr::from_ref(part)) =>
            {
                found.push(path.to_token_stream())
            }
            _ => {}
        }
        false
    });
    found
}

struct Walk<'b, 'a> {
    builder: &'b mut Builder<'a>,
    host: Host,
    /// The variables that some macro so far was given, and so could have shadowed.
    given: Vec<BindingId>,
    /// The refusals so far, by their messages.
    refused: Vec<(String, usize)>,
}

impl Walk<'_, '_> {
    fn hole(&mut self, hole: Hole) -> Expr {
        self.host.holes.push(hole);
        Expr::Verbatim(Template::hole(self.host.holes.len() - 1).into_token_stream())
    }

    /// Builds part of the code that is more than host code, and that may or may not be reached.
    fn maybe(
        &mut self,
        expr: &mut Expr,
        hole: fn(tree::Expr, GapId) -> Hole,
        build: impl FnOnce(&mut Builder, &Expr) -> tree::Expr,
    ) {
        let is_uncertain =
            |id: &BindingId| self.given.contains(id) && self.builder.holds_buffers(*id);
        if mentions(expr).iter().any(is_uncertain) {
            let message = "a macro in this statement may declare a variable that this names; give this a statement of its own";
            *expr = self.refuse(expr, (Code::Unsupported, message.to_owned()));
            return;
        }
        let was_inherited = std::mem::replace(&mut self.builder.unsteady.is_inherited, true);
        let part = build(self.builder, expr);
        self.builder.unsteady.is_inherited = was_inherited;
        let after = self.builder.gap();
        *expr = self.hole(hole(part, after));
    }

    /// Refuses some syntax. rustc prints equal errors once, so a message is given only one place.
    fn refuse(&mut self, expr: &Expr, (code, message): (Code, String)) -> Expr {
        let known = self.refused.iter().find(|(known, _)| *known == message).map(|(_, it)| *it);
        let refusal = known.unwrap_or_else(|| self.builder.refuse(code, expr, &message));
        self.refused.push((message, refusal));
        self.hole(Hole::Refused(refusal))
    }

    fn is_shared(&self, id: BindingId) -> bool {
        self.builder.facts.reference(id) == Some(false) && !self.builder.is_changeable(id)
    }

    /// How a use of a path treats its memory, and whether rustc must be made to confirm a read.
    fn mode(&self, path: &Path, usage: &Usage, context: &Context) -> (Mode, bool) {
        let facts = self.builder.facts;
        let (root, shape) = facts.shape(path);
        let is_elements = facts.is_within_buffer(path);
        let reads = match usage {
            _ if self.is_shared(path.base) => return (Mode::Read, false),
            _ if context.moved => false,
            Usage::Shared => return (Mode::Read, false),
            // An exclusive alias that is passed on is itself no element.
            Usage::Value => is_elements && !path.hops.is_empty(),
            Usage::Method(name) if is_elements => {
                READING_METHODS.contains(&name.as_str()) || is_number_method(name)
            }
            Usage::Method(name) => {
                facts.is_buffer(root, &shape) && READING_METHODS.contains(&name.as_str())
            }
            Usage::Exclusive => false,
        };
        if reads { (Mode::Read, true) } else { (Mode::Update, false) }
    }

    fn is_length_free(&mut self, path: &Path, context: &Context) -> bool {
        let builder = &mut *self.builder;
        let (facts, (root, shape)) = (builder.facts, builder.facts.shape(path));
        if context.moved && facts.reference(path.base).is_none() {
            false
        } else if builder.holds_buffers(path.base) && facts.touches(path) {
            facts.has_free_len(path)
                || (facts.is_whole(root, &shape) && builder.trusts(Trust::Types))
        } else {
            let is_ring = facts.handles.get(&path.base).is_some_and(|it| match path.hops[..] {
                [] => it.ring.is_some(),
                [path::Hop::Index(index)] => it.row.is_some() && !facts.is_range(index),
                _ => false,
            });
            is_ring || builder.follows_length(path) || builder.here.within.device_test
        }
    }

    /// Rewrites `x.len()` of a real buffer or list to a call that reads no element.
    fn length(&mut self, expr: &mut Expr, context: &Context) -> bool {
        let Some(call) = method_of(expr, "len", 0).or(method_of(expr, "is_empty", 0)) else {
            return false;
        };
        let Some(path) = Path::of(&call.receiver).filter(|path| self.is_length_free(path, context))
        else {
            return false;
        };
        self.host.spared.push(path.base);
        let (is_len, mut list) = (call.method == "len", (*call.receiver).clone());
        let mut check = None;
        // A range is a slice, whose own method comes first.
        if !path.indices().any(|index| self.builder.facts.is_range(index)) {
            let (method, list) = (if is_len { "len" } else { "is_empty" }, typed(&path, expr));
            if self.host.may_import {
                check = Some(self.hole(Hole::Standard(method, list)));
            } else {
                self.host.measured.push((method, list));
            }
        }
        each_index(&mut list, &mut |index| self.walk(index, Usage::Value, context));
        let span = hide(list.span());
        let mut length = quote_spanned!(span=> __rt::len(&#list));
        if let Some(check) = check {
            length = quote_spanned!(span=> __rt::second(#check, #length));
        }
        *expr = Expr::Verbatim(if is_len { length } else { quote_spanned!(span=> (#length == 0)) });
        true
    }

    fn leaves(label: Option<&syn::Lifetime>, context: &Context) -> bool {
        let name = label.map(|label| untagged(&label.ident));
        let is_own = |(own, is_loop): &(Option<String>, bool)| {
            if name.is_some() { *own == name } else { *is_loop }
        };
        context.is_direct() && !context.targets.iter().any(is_own)
    }

    /// Deals with `return`, `break` or `continue`, if it leaves this piece of host code.
    fn exit(&mut self, expr: &mut Expr, context: &Context) -> bool {
        let is_exit = match &*expr {
            Expr::Return(_) => context.is_direct(),
            Expr::Break(exit) => Self::leaves(exit.label.as_ref(), context),
            Expr::Continue(exit) => Self::leaves(exit.label.as_ref(), context),
            _ => false,
        };
        let is_inner_jump = |part: &Expr| {
            matches!(part, Expr::Break(_) | Expr::Continue(_)) && !std::ptr::eq(part, expr)
        };
        if is_exit && !context.targets.is_empty() && any_part(expr, is_inner_jump) {
            let message = "this exit's value holds another exit; compute it with `let` first";
            *expr = self.refuse(expr, (Code::Unsupported, message.to_owned()));
        } else if is_exit {
            self.maybe(expr, Hole::Maybe, |builder, exit| builder.exit(exit));
        }
        is_exit
    }

    fn command(&mut self, expr: &mut Expr, context: &Context) -> bool {
        let facts = self.builder.facts;
        let Some(command) = facts.command(expr) else { return false };
        let is_repeated = context.targets.iter().any(|(_, is_loop)| *is_loop);
        let has_value = match command.verb {
            Verb::Test | Verb::Timestamp | Verb::IsReady => true,
            Verb::Alloc | Verb::Zeros | Verb::Pinned => true,
            Verb::Run | Verb::Pending => !is_repeated,
            _ => false,
        };
        if has_value && context.is_direct() {
            let hole = if context.is_uncertain { Hole::Maybe } else { Hole::Once };
            self.maybe(expr, hole, |builder, expr| {
                builder.evaluating(&[expr], |builder| match facts.command(expr) {
                    Some(command) => builder.command(command),
                    None => unreachable!("it was a command"),
                })
            });
            return true;
        }
        let Some(refusal) = misplaced::command(facts, command, context) else { return false };
        *expr = self.refuse(expr, refusal);
        true
    }

    /// Notes a use of memory, and puts a hole in place of each index that the proof follows.
    fn record(
        &mut self,
        expr: &mut Expr,
        whole: Option<&Expr>,
        mode: Mode,
        how: How,
        context: &Context,
    ) {
        let Some(mut place) = self.builder.host_place(whole.unwrap_or(expr), context.is_direct())
        else {
            return;
        };
        (place.text, place.at) = (text(expr), Extent::of(expr));
        if mode != Mode::Read {
            self.builder.may_repoint(&place);
        }
        let is_index = |(_, hop): &(usize, &Hop)| matches!(hop, Hop::Element(..) | Hop::Range(..));
        let hops: Vec<_> =
            place.hops.iter().enumerate().filter(is_index).map(|(at, _)| at).collect();
        let (of, mut hops) = (self.host.uses.len(), hops.into_iter());
        self.host.uses.push(Use { place, mode, how, is_replaced: false });
        each_index(expr, &mut |index| match hops.next() {
            Some(hop) => *index = self.hole(Hole::Index { of, hop }),
            None => self.walk(index, Usage::Value, context),
        });
    }

    /// Walks `mem::replace(&mut place, value)` or `mem::take(&mut place)`, if the place holds buffers.
    fn replacement(&mut self, expr: &mut Expr, context: &Context) -> bool {
        let call = call_of(expr, "replace", 2).or(call_of(expr, "take", 1));
        let Some(Mark { place, mutable: true }) = call.and_then(|it| Mark::of(&it.args[0])) else {
            return false;
        };
        let builder = &*self.builder;
        let is_reference = variable(place).is_some_and(|id| builder.facts.reference(id).is_some());
        let is_plain = builder.buffers(place).is_some_and(|it| it.indices().next().is_none());
        let is_followed = is_plain && !is_reference && context.is_direct() && !context.is_uncertain;
        let (true, Expr::Call(call)) = (is_followed, expr) else { return false };
        self.walk(&mut call.func, Usage::Exclusive, context);
        let first = self.host.uses.len();
        self.walk(&mut call.args[0], Usage::Value, context);
        self.host.uses[first..].iter_mut().for_each(|it| it.is_replaced = true);
        call.args.iter_mut().skip(1).for_each(|value| self.walk(value, Usage::Value, context));
        true
    }

    fn note_lender(&mut self, id: BindingId) {
        self.host.reaches_untraced |= self.builder.facts.lenders.contains(&id)
            && !self.builder.facts.untraced.contains_key(&id);
    }
}

impl Uses for Walk<'_, '_> {
    fn intercept(&mut self, expr: &mut Expr, context: &Context) -> bool {
        if let Some(refusal) = misplaced::expression(self.builder.facts, expr, context) {
            *expr = self.refuse(expr, refusal);
            return true;
        }
        if let Expr::Binary(it) = expr
            && is_assignment(it.op)
            && [&it.left, &it.right].iter().all(|side| self.builder.facts.has_commands(side))
        {
            let message = "the types of these two sides decide which Rust evaluates first; compute one with `let`";
            *expr = self.refuse(expr, (Code::Unsupported, message.to_owned()));
            return true;
        }
        self.exit(expr, context)
            || self.command(expr, context)
            || self.length(expr, context)
            || self.replacement(expr, context)
    }

    fn place(&mut self, expr: &mut Expr, usage: Usage, context: &Context) {
        let (original, facts) = (expr.clone(), self.builder.facts);
        let Some(path) = Path::of(&original) else { return };
        if facts.handles.contains_key(&path.base) {
            // A half-typed method reads as a field. Left as it is, it gets completion.
            if matches!(path.hops.last(), Some(path::Hop::Field(_))) && context.is_direct() {
                self.host.spared.push(path.base);
            } else {
                *expr = self.refuse(expr, misplaced::handle(facts, path.start, context));
            }
            return;
        }
        if let (Some(gpu), [path::Hop::Field(member)]) = (facts.gpu(path.start), &path.hops[..]) {
            // The same for a `Gpu`, which has no public field.
            let call = crate::pipeline::syntax::names::private("call");
            return *expr = Expr::Verbatim(quote!(#call.scope(#gpu).#member));
        }
        self.note_lender(path.base);
        let is_tracked = self.builder.holds_buffers(path.base);
        let touches = is_tracked && facts.touches(&path);
        let (mode, must_confirm) = self.mode(&path, &usage, context);
        // A closure may take all of a variable that it does more than read a part of.
        let is_captured_owner =
            is_tracked && context.captured && facts.reference(path.base).is_none();
        let is_taken = is_captured_owner
            && if touches { mode != Mode::Read } else { context.moved || usage != Usage::Shared };
        if !(touches || is_taken) {
            self.host.spared.extend(is_tracked.then_some(path.base));
            each_index(expr, &mut |index| self.walk(index, Usage::Value, context));
            // Where Rust does not know an integer's type yet, it calls a user's trait.
            if matches!(&usage, Usage::Method(name) if facts.only_reads_number(&path, name)) {
                confirm_read(expr, &original);
            }
            return;
        }
        let how = if context.captured { How::Captured } else { How::Host };
        self.record(expr, is_taken.then_some(path.start), mode, how, context);
        if must_confirm {
            confirm_read(expr, &original);
        }
    }

    fn token(&mut self, name: &Expr, context: &Context) {
        let Some(id) = variable(name) else { return };
        self.given.push(id);
        self.note_lender(id);
        if self.builder.facts.handles.contains_key(&id) {
            self.refuse(name, misplaced::handle_in_macro(self.builder.facts, name, context));
        } else if self.builder.holds_buffers(id) {
            let mode = if self.is_shared(id) { Mode::Read } else { Mode::Update };
            self.record(&mut name.clone(), None, mode, How::InMacro, context);
        }
    }

    fn within_reach(&self) -> Vec<Expr> {
        self.builder.within_reach()
    }

    fn trusts(&mut self, mac: &Macro) -> bool {
        self.builder.trusts_macro(mac)
    }

    fn invoked(&mut self, expr: &mut Expr, is_trusted: bool) {
        let Expr::Macro(invocation) = bare(expr) else { return };
        if !is_trusted && self.builder.tracks_caller {
            let message = "this macro may return, which a pipeline with `#[track_caller]` cannot follow; \
                           put that attribute on a plain function that calls the pipeline";
            *expr = self.refuse(expr, (Code::Unsupported, message.to_owned()));
            return;
        }
        if !is_trusted {
            self.builder.tables.may_hide_return = true;
            if macros::may_show_text(&invocation.mac) {
                self.builder.tables.shown.extend(mentions(&invocation.mac.tokens));
            }
            return;
        }
        *expr = Expr::Verbatim(standard_call(&invocation.mac));
    }
}

/// A call of a standard macro, which does not compile if its name means another macro there.
pub fn standard_call(mac: &Macro) -> TokenStream {
    let Some(name) = mac.path.get_ident() else {
        let (name, arguments) = (mac.path.segments.last(), &mac.tokens);
        return quote!(::std::#name!(#arguments));
    };
    let confirmation = tree::confirm_standard(name);
    let span = hide(name.span());
    let has_value =
        ["format", "format_args", "vec", "write", "writeln"].iter().any(|it| name == it);
    if has_value && macros::standard(mac) != Some(Standard::Diverging) {
        // A block would drop the arguments' temporaries early.
        quote_spanned!(span=> __rt::second({ #confirmation }, #mac))
    } else {
        quote_spanned!(span=> ({ #confirmation #mac }))
    }
}

/// Reaches a place through `&`, so that rustc refuses any write.
fn confirm_read(place: &mut Expr, written: &Expr) {
    *place = Expr::Verbatim(quote_spanned!(hide(written.span())=> (*&#place)));
}
