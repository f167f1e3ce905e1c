//! The stretch of text over which a name or an event may still be read.

use rustc_hash::FxHashMap;

use super::Extent;
use crate::order::ir::EventId;
use crate::order::math::Name;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Subject {
    Name(Name),
    Event(EventId),
}

#[derive(Default)]
pub struct Liveness(FxHashMap<Subject, Life>);

#[derive(Default)]
struct Life {
    /// From a write to the end of its block, if every read lies there and so follows that write.
    scope: Option<Extent>,
    /// The last read, where a read in a loop that began within the scope lasts to the loop's end.
    last_in_scope: u32,
    /// The last read, where a read in any loop lasts to the loop's end.
    last: u32,
}

impl Liveness {
    pub fn write(&mut self, subject: Subject, at: u32, block_end: u32) {
        let scope = Some(Extent { start: at, end: block_end });
        self.0.entry(subject).or_insert(Life { scope, ..Life::default() });
    }

    /// `loops` are those around the read, outermost first.
    pub fn read(&mut self, subject: Subject, at: u32, loops: &[Extent]) {
        let life = self.0.entry(subject).or_default();
        life.scope = life.scope.filter(|scope| at <= scope.end);
        let since = life.scope.map_or(0, |scope| scope.start);
        let lasts = |since| loops.iter().find(|l| l.start >= since).map_or(at, |l| l.end);
        life.last_in_scope = life.last_in_scope.max(lasts(since));
        life.last = life.last.max(lasts(0));
    }

    pub fn is_live(&self, subject: Subject, position: u32) -> bool {
        self.0.get(&subject).is_some_and(|life| match life.scope {
            Some(scope) => scope.start <= position && position < life.last_in_scope,
            None => position < life.last,
        })
    }
}
