//! The bodies of loops and branches that the device controls, while they are being recorded.
//!
//! A body is recorded once, apart from the segment. When it ends, it becomes one step of the
//! testing stream: all that it needs from outside is waited for first, and its other streams are
//! joined before it and after it.

use smallvec::SmallVec;

use super::Site;
use super::buffers::Need;
use super::clocks::{Point, Record};
use crate::segment::{Op, Step, StreamIndex};
use crate::tracking::view::Region;

/// The open bodies, outermost first.
#[derive(Default)]
pub(super) struct Bodies {
    open: Vec<Body>,
    /// Every buffer that the outermost one uses.
    pub needs: Vec<Need>,
    /// The buffers that were made in them, and that no step has used yet.
    pub unused: Vec<Region>,
    /// Whether one is being moved into the segment.
    pub is_closing: bool,
    /// Whether each further step must follow all the earlier ones, since the proof has lost track
    /// of which buffer is which.
    pub is_serial: bool,
    /// How many trips the host has made through their loops.
    pub trips: usize,
    last_serial: u64,
    spare_steps: Vec<Vec<Step>>,
}

pub(super) struct Body {
    /// The `While` or `If`.
    pub head: Step,
    steps: Vec<Step>,
    /// Changes at an `else`, which cannot see the other branch's records.
    serial: u64,
    /// The streams that have steps in it.
    pub members: SmallVec<[StreamIndex; 4]>,
    /// The events from outside that it waits for.
    pub hoisted: SmallVec<[Point; 2]>,
}

impl Bodies {
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    #[inline]
    pub fn innermost(&mut self) -> Option<&mut Body> {
        self.open.last_mut()
    }

    /// Whether steps outside the segment refer to its words and uses.
    pub fn hold_tables(&self) -> bool {
        self.is_open() || self.is_closing
    }

    /// Whether a point was recorded in a body that has ended, and that may not have run.
    pub fn has_ended(&self, point: Point) -> bool {
        let Record::InBody { serial, .. } = point.record else { return false };
        self.open.iter().all(|body| body.serial != serial)
    }

    pub fn begin(&mut self, head: Step) {
        let (steps, serial) = (self.spare_steps.pop().unwrap_or_default(), self.next_serial());
        let (members, hoisted) = (SmallVec::new(), SmallVec::new());
        self.open.push(Body { head, steps, serial, members, hoisted });
    }

    pub fn begin_else(&mut self, site: Site) {
        let serial = self.next_serial();
        if let Some(body) = self.innermost() {
            body.push(body.head.stream, Op::Else, site);
            body.serial = serial;
        }
    }

    pub fn end(&mut self) -> Option<Body> {
        self.open.pop()
    }

    /// Appends a body that has ended to the one around it, or else to `segment`. The `End` is the
    /// caller's to add.
    pub fn splice(&mut self, Body { head, mut steps, .. }: Body, segment: &mut Vec<Step>) {
        let parent = self.open.last_mut().map_or(segment, |parent| &mut parent.steps);
        parent.push(head);
        let offset = parent.len() as u32;
        for step in &mut steps {
            if let Op::Wait(position) = &mut step.op {
                *position += offset;
            }
        }
        parent.append(&mut steps);
        self.spare_steps.push(steps);
        self.is_closing = false;
    }

    /// Forgets the open bodies.
    pub fn clear(&mut self) {
        self.open.clear();
        self.needs.clear();
        self.unused.clear();
        (self.is_closing, self.is_serial, self.trips) = (false, false, 0);
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}

impl Body {
    pub fn push(&mut self, stream: StreamIndex, op: Op, site: Site) {
        self.admit(stream);
        self.steps.push(Step::new(stream, op, site));
    }

    pub fn record(&mut self, stream: StreamIndex, site: Site) -> Point {
        let record = Record::InBody { position: self.steps.len() as u32, serial: self.serial };
        self.push(stream, Op::Record, site);
        Point { stream, tick: 0, record }
    }

    /// Tells whether the wait is a step of the body, and not one before it.
    pub fn wait(&mut self, stream: StreamIndex, point: Point, site: Site) -> bool {
        self.admit(stream);
        if let Record::InBody { position, serial } = point.record
            && serial == self.serial
        {
            self.push(stream, Op::Wait(position), site);
            return true;
        }
        self.hoisted.push(point);
        false
    }

    fn admit(&mut self, stream: StreamIndex) {
        if !self.members.contains(&stream) {
            self.members.push(stream);
        }
    }
}
