//! Says why a wait that the user did write fails to order a fault.

use crate::order::ir::{Op, SiteId, Slot, Stmt, StreamId, Target, each_stmt};
use crate::order::report::{Earlier, Fault};
use crate::pipeline::model::Model;

/// Explains the last wait that is written between the two accesses, where that is simple.
pub fn near_miss(model: &Model, fault: &Fault, earlier: &Earlier) -> Option<String> {
    if model.program.pool(earlier.stream).is_some() {
        let list = model.stream(earlier.stream);
        return Some(format!(
            "the earlier step may be on any stream of `{list}`; a loop `for s in &{list}` can wait for them all"
        ));
    }
    // Which of a pool's streams has waited is no simple matter.
    if fault.stream.is_some_and(|it| model.program.pool(it).is_some()) {
        return None;
    }
    let mut before: Vec<&Stmt> = Vec::new();
    each_stmt(&model.program.body, &mut |stmt| {
        before.extend((stmt.site < fault.site).then_some(stmt))
    });
    let is_relevant = |stmt: &&&Stmt| match &stmt.op {
        Op::Wait { stream, .. } => fault.stream.is_some() && lone(stream) == fault.stream,
        Op::Sync(_) => fault.stream.is_none(),
        _ => false,
    };
    let wait = before.iter().rfind(is_relevant).filter(|wait| wait.site > earlier.site)?;
    let line = |site: SiteId| model.site(site).extent.line();
    let other_stream = |stream: StreamId| {
        let (waited, busy) = (model.stream(stream), model.stream(earlier.stream));
        (stream != earlier.stream)
            .then(|| format!("line {} waits for `{waited}`, not for `{busy}`", line(wait.site)))
    };
    let event = match &wait.op {
        Op::Sync(Target::Stream(stream)) => return other_stream(lone(stream)?),
        Op::Wait { event, .. } | Op::Sync(Target::Event(event)) => lone(event)?,
        _ => return None,
    };
    let mut records =
        before.iter().filter(|stmt| stmt.site < wait.site).filter_map(|stmt| match &stmt.op {
            Op::Record { event: target, stream } if target.ring.contains(&event) => {
                Some((stmt.site, stream))
            }
            _ => None,
        });
    let (record, stream) = records.next_back()?;
    other_stream(lone(stream)?).or_else(|| {
        (record < earlier.site).then(|| {
            format!(
                "line {} waits for an event that was recorded on line {}, before that step",
                line(wait.site),
                line(record)
            )
        })
    })
}

fn lone<T: Copy>(slot: &Slot<T>) -> Option<T> {
    <[T; 1]>::try_from(slot.ring.as_slice()).ok().map(|[only]| only)
}
