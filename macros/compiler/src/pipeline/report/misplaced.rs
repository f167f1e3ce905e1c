//! What to say of a stream, an event or a command that turns up in host code.

use syn::Expr;

use super::Code;
use crate::pipeline::facts::Facts;
use crate::pipeline::syntax::form::{Command, Receiver, Verb};
use crate::pipeline::syntax::text::text;
use crate::pipeline::syntax::uses::Context;

pub type Message = (Code, String);

const EVENTS: &str = "keep an event in a variable, an array, an array of arrays or a `Vec`, and use that \
                      by index, `push` or `for`; `gpu.event()` is one that orders nothing";

/// Slips that deserve a message of their own.
pub fn expression(facts: &Facts, expr: &Expr, context: &Context) -> Option<Message> {
    Some(match expr {
        Expr::Repeat(ring)
            if facts.handle(&ring.expr).is_some() && facts.handle(expr).is_none() =>
        {
            let message = format!(
                "the macro cannot see the value of `{}`; write the ring's depth as a number, or \
                 declare the constant in this function",
                text(&ring.len)
            );
            (Code::Unsupported, message)
        }
        Expr::Try(attempt) if context.is_direct() && facts.command(&attempt.expr).is_some() => (
            Code::Unsupported,
            "steps carry no `?`: the first failure returns by itself".to_owned(),
        ),
        Expr::MethodCall(call) if facts.command(expr).is_none() => {
            let handle = facts.handle(&call.receiver).filter(|it| it.ring.is_none())?;
            let methods: Vec<_> = if handle.is_stream {
                Verb::of_streams().collect()
            } else {
                vec!["sync", "is_ready"]
            };
            let message = format!(
                "`{}` has no method `{}` that the proof follows; it has `{}`",
                text(&call.receiver),
                call.method,
                methods.join("`, `")
            );
            (Code::Escape, message)
        }
        _ => return None,
    })
}

/// A command within an expression. `None` if it may be there.
pub fn command(facts: &Facts, command: Command, context: &Context) -> Option<Message> {
    let (name, verb) = (text(&command.call.receiver), &command.call.method);
    let remedy = match command.verb {
        Verb::Alloc => {
            format!("write `{name}.zeros(n)?` there, and have the closure return a `Result`")
        }
        Verb::Stream | Verb::StreamWith => format!(
            "bind it with `let`: alone, as `[{name}.stream(), {name}.stream()]`, or as \
             `(0..n).map(|_| {name}.stream()).collect()`"
        ),
        Verb::Event | Verb::Record => EVENTS.to_owned(),
        _ => "give it a statement of its own".to_owned(),
    };
    Some(match command.verb {
        // Outside a pipeline's own code, these are the `Gpu`'s ordinary methods.
        Verb::Zeros | Verb::Pinned => return None,
        _ if context.captured && !matches!(command.receiver, Receiver::Gpu(_)) => {
            handle(facts, &command.call.receiver, context)
        }
        _ if context.captured => (
            Code::Escape,
            format!(
                "the proof cannot follow `{name}.{verb}` into a closure or another thread\nnote: {remedy}"
            ),
        ),
        made if made.creates() || made == Verb::Record => (
            Code::Escape,
            format!(
                "the result of `{name}.{verb}` goes where the proof cannot follow\nnote: {remedy}"
            ),
        ),
        _ => (Code::Unsupported, format!("`{name}.{verb}` needs a statement of its own")),
    })
}

fn kind(facts: &Facts, handle: &Expr) -> &'static str {
    if facts.handle(handle).is_some_and(|handle| handle.is_stream) { "stream" } else { "event" }
}

/// A stream or an event that host code names.
pub fn handle(facts: &Facts, handle: &Expr, context: &Context) -> Message {
    let (kind, name) = (kind(facts, handle), text(handle));
    let message = if context.captured {
        format!(
            "{kind} `{name}` cannot enter a closure or another thread\nnote: the proof cannot tell when \
             that code runs, and a wait here would miss what it has not queued yet\nnote: queue the \
             steps here, and hand over buffers once they are finished"
        )
    } else {
        let remedy = match kind {
            "stream" => {
                "another pipeline joins a stream by `run`, and a `for` loop can go through a ring"
            }
            _ => EVENTS,
        };
        format!("{kind} `{name}` goes where the proof cannot follow\nnote: {remedy}")
    };
    (Code::Escape, message)
}

/// A stream or an event that a macro is given.
pub fn handle_in_macro(facts: &Facts, name: &Expr, context: &Context) -> Message {
    if context.captured {
        return handle(facts, name, context);
    }
    let message = format!(
        "the proof cannot follow {} `{}` into a macro\nnote: write the step outside the macro, and bind any result with `let`",
        kind(facts, name),
        text(name)
    );
    (Code::Escape, message)
}
