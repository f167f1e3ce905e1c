//! What to say of a stream, an event or a command that turns up in host code.

use syn::Expr;

use super::form::{Command, Receiver, Verb};
use super::survey::Survey;
use super::text::text;
use super::uses::Context;

/// Slips that deserve a message of their own.
pub fn expression(survey: &Survey, expr: &Expr, context: &Context) -> Option<String> {
    match expr {
        Expr::Repeat(ring)
            if survey.handle(&ring.expr).is_some() && survey.handle(expr).is_none() =>
        {
            Some(format!(
                "[unsupported] the macro cannot see the value of `{}`; write the ring's depth as a \
                 number, or declare the constant in this function",
                text(&ring.len)
            ))
        }
        Expr::Try(attempt) if context.is_direct() && survey.command(&attempt.expr).is_some() => {
            Some("[unsupported] steps carry no `?`: the first failure returns by itself".to_owned())
        }
        Expr::MethodCall(call) if survey.command(expr).is_none() => {
            let handle = survey.handle(&call.receiver).filter(|it| it.ring.is_none())?;
            let methods: Vec<_> =
                if handle.is_stream { Verb::of_streams().collect() } else { vec!["sync"] };
            Some(format!(
                "[escape] `{}` has no method `{}` that the proof follows; it has `{}`",
                text(&call.receiver),
                call.method,
                methods.join("`, `")
            ))
        }
        _ => None,
    }
}

/// A command within an expression. `None` if it may be there.
pub fn command(survey: &Survey, command: Command, context: &Context) -> Option<String> {
    let (name, verb) = (text(&command.call.receiver), &command.call.method);
    let remedy = match command.verb {
        Verb::Alloc => format!(
            "bind it with `let`, alone or in a literal: `[{name}.alloc(n), {name}.alloc(n)]`; for a \
             list of run-time length, `push` a `{name}.zeros(n)` in a `for` loop"
        ),
        Verb::Stream | Verb::StreamWith => {
            format!(
                "bind it with `let`, alone or in an array: `[{name}.stream(), {name}.stream()]`"
            )
        }
        Verb::Event | Verb::Record => EVENTS.to_owned(),
        _ => "give it a statement of its own".to_owned(),
    };
    Some(match command.verb {
        // Outside a pipeline's own code, these are the `Gpu`'s ordinary methods.
        Verb::Zeros | Verb::Pinned => return None,
        _ if context.captured && !matches!(command.receiver, Receiver::Gpu(_)) => {
            handle(survey, &command.call.receiver, context)
        }
        _ if !context.is_direct() => format!(
            "[escape] the proof cannot follow `{name}.{verb}` into {}\nnote: {remedy}",
            if context.captured { "a closure or another thread" } else { "a macro" }
        ),
        made if made.creates() || made == Verb::Record => format!(
            "[escape] the result of `{name}.{verb}` goes where the proof cannot follow\nnote: {remedy}"
        ),
        Verb::Pending => {
            format!("[unsupported] `{name}.pending` is only for a result: `Ok({name}.pending(..))`")
        }
        _ => format!("[unsupported] `{name}.{verb}` needs a statement of its own"),
    })
}

const EVENTS: &str = "keep an event in a variable, or in an array of literal length; in place of \
                      `None`, start from `gpu.event()`, which orders nothing";

/// A stream or an event that host code names.
pub fn handle(survey: &Survey, handle: &Expr, context: &Context) -> String {
    let is_stream = survey.handle(handle).is_some_and(|handle| handle.is_stream);
    let (kind, name) = (if is_stream { "stream" } else { "event" }, text(handle));
    if context.captured {
        return format!(
            "[escape] {kind} `{name}` cannot enter a closure or another thread\nnote: the proof \
             cannot tell when that code runs, and a wait here would miss what it has not queued \
             yet\nnote: queue the steps here, and hand over buffers once they are finished"
        );
    }
    let remedy = match is_stream {
        true => "another pipeline joins a stream by `run`, and a `for` loop can go through a ring",
        false => EVENTS,
    };
    format!("[escape] {kind} `{name}` goes where the proof cannot follow\nnote: {remedy}")
}
