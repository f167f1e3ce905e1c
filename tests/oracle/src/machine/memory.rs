//! Streams, buffers and their accesses, element by element. This is where the rules are.

use super::graph::{Graph, Node};
use crate::vocabulary::{Side, Use};

/// A broken rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The rule's code, without brackets.
    pub code: &'static str,
    /// The line that broke it.
    pub line: usize,
    /// The line of the step that it races with.
    pub earlier: Option<usize>,
    /// It is between two arguments of one step.
    pub is_within_step: bool,
}

/// The elements `start..end` of a buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct View {
    pub buffer: usize,
    pub start: usize,
    pub end: usize,
}

impl View {
    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// One bit for each element.
    fn elements(self) -> u64 {
        (1 << self.end) - (1 << self.start)
    }
}

/// The most elements in a buffer.
pub const LONGEST: usize = 16;

struct Buffer {
    side: Side,
    written: u64,
    /// What running the steps one by one, as they are issued, leaves here.
    values: [u32; LONGEST],
}

struct Access {
    view: View,
    how: Use,
    node: Node,
    stream: usize,
    line: usize,
}

struct Stream {
    last: Node,
    is_dropped: bool,
}

#[derive(Default)]
pub struct Memory {
    pub graph: Graph,
    /// The line that is running.
    pub line: usize,
    /// The faults of every path so far.
    pub faults: Vec<Fault>,
    host: Node,
    streams: Vec<Stream>,
    buffers: Vec<Buffer>,
    accesses: Vec<Access>,
}

impl Memory {
    pub fn restart(&mut self) {
        self.graph.restart();
        self.host = 0;
        self.streams.clear();
        self.buffers.clear();
        self.accesses.clear();
    }

    pub fn stream(&mut self) -> usize {
        self.streams.push(Stream { last: 0, is_dropped: false });
        self.streams.len() - 1
    }

    pub fn drop_stream(&mut self, stream: usize) {
        self.streams[stream].is_dropped = true;
    }

    pub fn allocate(&mut self, side: Side, len: usize, is_written: bool) -> View {
        let written = if is_written { u64::MAX } else { 0 };
        self.buffers.push(Buffer { side, written, values: [0; LONGEST] });
        View { buffer: self.buffers.len() - 1, start: 0, end: len }
    }

    pub fn is_on_host(&self, view: View) -> bool {
        self.buffers[view.buffer].side == Side::Host
    }

    pub fn values(&mut self, view: View) -> &mut [u32] {
        &mut self.buffers[view.buffer].values[view.start..view.end]
    }

    /// Puts a node on a stream: after the stream's last, what the host has waited for, and `also`.
    pub fn enqueue(&mut self, stream: usize, also: Option<Node>) -> Node {
        let last = &mut self.streams[stream].last;
        *last = self.graph.add([*last, self.host].into_iter().chain(also));
        *last
    }

    pub fn host_waits_for(&mut self, node: Node) {
        self.host = self.graph.add([self.host, node]);
    }

    pub fn host_waits_for_all(&mut self) {
        self.host = self.graph.add(self.streams.iter().map(|it| it.last).chain([self.host]));
    }

    fn report(&mut self, code: &'static str, earlier: Option<usize>) {
        let fault = Fault { code, line: self.line, earlier, is_within_step: false };
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    /// The accesses that conflict with this one, and that are not strictly before `node`.
    fn races(&self, view: View, how: Use, node: Node) -> Vec<(Use, usize, usize)> {
        let conflicts = self.accesses.iter().filter(|it| {
            it.view.buffer == view.buffer
                && it.view.elements() & view.elements() != 0
                && it.how.conflicts_with(how)
        });
        conflicts
            .filter(|it| it.node == node || !self.graph.reaches(it.node, node))
            .map(|it| (it.how, it.stream, it.line))
            .collect()
    }

    pub fn require_written(&mut self, view: View) {
        if view.elements() & !self.buffers[view.buffer].written != 0 {
            self.report("unwritten-read", None);
        }
    }

    /// The proof cannot tell which buffer of a pick is written, so it has them all start as zeros.
    pub fn zero_if_unwritten(&mut self, view: View) {
        self.buffers[view.buffer].written = u64::MAX;
    }

    pub fn step(&mut self, stream: usize, arguments: &[(View, Use)]) {
        let node = self.enqueue(stream, None);
        for &(view, _) in arguments.iter().filter(|(_, how)| how.reads()) {
            self.require_written(view);
        }
        for &(view, how) in arguments {
            let (races, known) = (self.races(view, how, node), self.faults.len());
            let is_own = |it: &&Access| {
                it.node == node
                    && it.view.buffer == view.buffer
                    && it.view.elements() & view.elements() != 0
                    && it.how.conflicts_with(how)
            };
            let is_within_step = self.accesses.iter().filter(is_own).count() == races.len();
            for (first, _, line) in races {
                let rules = [
                    ("read-after-write", how.reads() && first.writes()),
                    ("write-after-read", how.writes() && first.reads()),
                    ("write-after-write", how.writes() && first.writes()),
                ];
                for (code, _) in rules.into_iter().filter(|(_, is_broken)| *is_broken) {
                    self.report(code, Some(line));
                }
            }
            self.faults[known..].iter_mut().for_each(|fault| fault.is_within_step = is_within_step);
            self.accesses.push(Access { view, how, node, stream, line: self.line });
            if how.writes() {
                self.buffers[view.buffer].written |= view.elements();
            }
        }
    }

    /// `pending`: the buffer comes back only once `stream` has got this far, so every step that uses
    /// it must be before that point.
    pub fn hand_over(&mut self, stream: usize, view: View) {
        let node = self.enqueue(stream, None);
        for (_, _, line) in self.races(view, Use::Write, node) {
            self.report("undrained", Some(line));
        }
        self.accesses.retain(|it| it.view.buffer != view.buffer);
    }

    /// Host code takes a buffer. The run time puts later steps on a device buffer after the earlier
    /// ones, and that orders no other memory.
    pub fn move_on_host(&mut self, view: View) {
        self.require_written(view);
        self.host_uses(view, Use::Write);
        self.accesses.retain(|it| it.view.buffer != view.buffer);
    }

    /// What the run time does for a device buffer that host code may have moved.
    pub fn order_later_steps(&mut self, view: View) {
        if !self.is_on_host(view) {
            self.accesses.retain(|it| it.view.buffer != view.buffer);
        }
    }

    /// Host code needs no entry in `accesses`: every step issued afterwards is after it.
    pub fn host_uses(&mut self, view: View, how: Use) {
        // Device memory orders itself at run time.
        if !self.is_on_host(view) {
            return;
        }
        for (_, stream, line) in self.races(view, how, self.host) {
            let is_dropped = self.streams[stream].is_dropped;
            self.report(if is_dropped { "undrained" } else { "host-access" }, Some(line));
        }
    }

    /// A successful return needs all host memory to be quiet.
    pub fn leave(&mut self) {
        for buffer in 0..self.buffers.len() {
            let view = View { buffer, start: 0, end: LONGEST };
            if self.is_on_host(view) {
                for (_, _, line) in self.races(view, Use::Write, self.host) {
                    self.report("undrained", Some(line));
                }
            }
        }
    }
}
