//! Which of a segment's commands become graphs.
//!
//! A graph starts after the earlier work of all of its streams, and their later work starts after
//! all of it, as do the waits for its records. For a stretch of work on one stream, with no record or
//! wait in it, that is no loss. Anything wider may undo an overlap or make an event late.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::cuda::command::{Action, Commands, Fit};
use crate::segment::StreamIndex;

/// The device pauses between graphs for longer than between launches, which a stretch must make up.
const SHORTEST_STRETCH: usize = 12;

/// What a graph may span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// A stretch that has a test, which would otherwise make the host wait.
    Tests,
    /// That, or any long stretch.
    Stretches,
    /// Records, waits and all streams that meet.
    Wide,
    /// The user asked for one graph.
    Forced,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<R> {
    /// The command with this index, issued on its stream.
    Plain(usize),
    Run(R),
}

/// The commands of one graph, in order. Its waits are for its own records.
pub(super) type Run = Vec<usize>;

/// `priorities` has a bit for each stream of high priority.
pub(super) fn plan(commands: &Commands, reach: Reach, priorities: u64) -> Vec<Piece<Run>> {
    let mut planner = Planner { commands, reach, priorities, pieces: Vec::new() };
    let mut span = Vec::new();
    for index in commands.outermost(0..commands.list.len()) {
        match commands.list[index].action.fit() {
            Fit::Order | Fit::Node => span.push(index),
            Fit::Heavy if reach == Reach::Forced => span.push(index),
            Fit::Heavy | Fit::Never => {
                planner.add_span(&std::mem::take(&mut span));
                planner.pieces.push(Piece::Plain(index));
            }
        }
    }
    planner.add_span(&span);
    planner.pieces
}

struct Planner<'a> {
    commands: &'a Commands,
    reach: Reach,
    priorities: u64,
    pieces: Vec<Piece<Run>>,
}

/// A span, with the records and waits that lead out of it moved to its edges.
#[derive(Default)]
struct Trimmed {
    before: Vec<usize>,
    members: Vec<usize>,
    /// Also holds the members' records, which later waits find at the graph's end.
    after: Vec<usize>,
}

impl Planner<'_> {
    fn stream(&self, index: usize) -> StreamIndex {
        self.commands.list[index].stream
    }

    fn is_work(&self, index: usize) -> bool {
        self.commands.list[index].action.fit() != Fit::Order
    }

    fn add_span(&mut self, span: &[usize]) {
        if matches!(self.reach, Reach::Tests | Reach::Stretches) {
            return self.add_stream_by_stream(span);
        }
        let Trimmed { before, members, after } = self.trim(span);
        let runs = self.connected(members);
        if self.reach == Reach::Wide && !runs.iter().all(|run| self.has_one_priority(run)) {
            return self.add_stream_by_stream(span);
        }
        self.pieces.extend(before.into_iter().map(Piece::Plain));
        self.add_runs(runs);
        self.pieces.extend(after.into_iter().map(Piece::Plain));
    }

    /// Makes a run of each long stretch of work on one stream, which adds no order at all. The rest
    /// stays in the program's order, so that no stream starts later than it would have.
    fn add_stream_by_stream(&mut self, span: &[usize]) {
        let (mut stretches, mut open) = (Vec::<Run>::new(), FxHashMap::default());
        for &index in span {
            if !self.is_work(index) {
                open.remove(&self.stream(index));
                stretches.push(vec![index]);
                continue;
            }
            let place = *open.entry(self.stream(index)).or_insert_with(|| {
                stretches.push(Vec::new());
                stretches.len() - 1
            });
            stretches[place].push(index);
        }
        self.add_runs(stretches);
    }

    /// Adds runs that are independent, or whose first commands are in the order that they need.
    fn add_runs(&mut self, runs: Vec<Run>) {
        let start = self.pieces.len();
        for run in runs {
            if self.deserves_graph(&run) {
                self.pieces.push(Piece::Run(run));
            } else {
                self.pieces.extend(run.into_iter().map(Piece::Plain));
            }
        }
        self.pieces[start..].sort_by_key(|piece| match piece {
            Piece::Plain(index) => *index,
            Piece::Run(run) => run[0],
        });
    }

    fn deserves_graph(&self, run: &Run) -> bool {
        let is_test = |&index: &usize| matches!(self.commands.list[index].action, Action::Test(_));
        let work = run.iter().filter(|&&index| self.is_work(index)).count();
        let fewest = match self.reach {
            Reach::Tests => usize::MAX,
            Reach::Stretches => SHORTEST_STRETCH,
            Reach::Wide if self.commands.is_one_node() => 1,
            Reach::Wide => 2,
            Reach::Forced => 1,
        };
        work >= fewest || run.iter().any(is_test)
    }

    fn trim(&self, span: &[usize]) -> Trimmed {
        let leading = self.leading_to_work(span);
        let mut trimmed = Trimmed::default();
        // The streams and records that follow some of the span's work.
        let (mut streams, mut records) = (FxHashSet::default(), FxHashSet::default());
        for &index in span {
            let (stream, leads) = (self.stream(index), leading.contains(&index));
            let follows = streams.contains(&stream);
            match self.commands.list[index].action {
                Action::Record if follows => {
                    records.insert(index);
                    trimmed.members.extend(leads.then_some(index));
                    trimmed.after.push(index);
                }
                Action::Wait(record) if records.contains(&record) => {
                    streams.insert(stream);
                    if leads { &mut trimmed.members } else { &mut trimmed.after }.push(index);
                }
                _ if self.is_work(index) => {
                    streams.insert(stream);
                    trimmed.members.push(index);
                }
                _ if follows && !leads => trimmed.after.push(index),
                _ => trimmed.before.push(index),
            }
        }
        trimmed
    }

    /// The records and waits that some of the span's work depends on.
    fn leading_to_work(&self, span: &[usize]) -> FxHashSet<usize> {
        let (mut leading, mut streams) = (FxHashSet::default(), FxHashSet::default());
        for &index in span.iter().rev() {
            let stream = self.stream(index);
            match self.commands.list[index].action {
                Action::Wait(record) if streams.contains(&stream) => {
                    leading.extend([index, record])
                }
                Action::WaitEarlier if streams.contains(&stream) => leading.extend([index]),
                _ if self.is_work(index) || leading.contains(&index) => streams.extend([stream]),
                _ => {}
            }
        }
        leading
    }

    /// Keeps streams that never wait for each other in separate runs.
    fn connected(&self, members: Vec<usize>) -> Vec<Run> {
        let mut groups: FxHashMap<_, _> =
            members.iter().map(|&index| (self.stream(index), self.stream(index))).collect();
        for &index in &members {
            let other = match self.commands.list[index].action {
                _ if self.reach == Reach::Forced => members[0],
                Action::Wait(record) => record,
                _ => continue,
            };
            let (old, new) = (groups[&self.stream(index)], groups[&self.stream(other)]);
            groups.values_mut().filter(|group| **group == old).for_each(|group| *group = new);
        }
        let group = |index| groups[&self.stream(index)];
        let mut runs: Vec<Run> = Vec::new();
        for index in members {
            match runs.iter_mut().find(|run| group(run[0]) == group(index)) {
                Some(run) => run.push(index),
                None => runs.push(vec![index]),
            }
        }
        runs
    }

    /// A graph has the priority of the stream that launches it.
    fn has_one_priority(&self, run: &Run) -> bool {
        let is_high = |index: usize| self.priorities >> self.stream(index).min(63) & 1;
        run.iter().all(|&index| is_high(index) == is_high(run[0]))
    }
}
