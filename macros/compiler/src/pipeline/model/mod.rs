//! What a [`Tree`] means to the proof: the checker's program.
//!
//! This is a function of the tree and of nothing else, so it can be asked again of the final tree,
//! with all that `plan` has put in the gaps.

mod control;
mod handles;
mod items;
mod lists;
mod memory;
mod numbers;
pub mod outline;
mod steps;
mod target;

use rustc_hash::FxHashMap;

use self::control::Frame;
use self::handles::Ring;
use self::lists::List;
use self::numbers::Values;
pub use self::outline::{Mention, Model, Site};
use self::target::Target;
use super::facts::Facts;
use super::syntax::names::{Binding, BindingId};
use super::syntax::text::Extent;
use super::tree::{
    Act, Anchored, Definition, Effort, Expr, GapId, Hole, Host, How, Position, Tree,
};
use crate::order::ir::{
    self, Access, Cond, EventId, FieldId, Mode, Op, SiteId, Slot, StreamId, VarId,
};
use crate::order::schedule::Awaited;

pub fn model(tree: &Tree, facts: &Facts, bindings: &[Binding]) -> Model {
    let mut modeller = Modeller {
        runs: 0,
        tree,
        facts,
        bindings,
        model: Model { streams: tree.tables.streams.clone(), ..Model::default() },
        cursor: Cursor { stmts: Vec::new(), gap: tree.body.entry.gap, unfollowed: Vec::new() },
        here: Here {
            at: Extent::at(tree.body.braces),
            position: Position::Statement,
            may_be_needless: false,
            after: tree.body.close,
        },
        reached: GapId(0),
        is_reachable: true,
        frames: Vec::new(),
        counters: Vec::new(),
        values: Values::default(),
        targets: FxHashMap::default(),
        rings: FxHashMap::default(),
        lists: FxHashMap::default(),
        pools: FxHashMap::default(),
        fields: FxHashMap::default(),
        returned: Vec::new(),
    };
    modeller.parameters();
    modeller.block(&tree.body, &Destination::Plain, |_| {});
    modeller.push(Op::Fail);

    let Modeller { mut model, cursor, .. } = modeller;
    let schedule = tree.additions.schedule.as_ref();
    model.program.body = cursor.stmts;
    model.program.is_coarse = tree.additions.is_coarse;
    model.program.events = schedule.map_or(model.events.len() as u32, |it| it.events);
    model.program.streams =
        schedule.map_or(model.streams.len() as u32 + u32::from(facts.is_auto), |it| it.streams);
    model
}

struct Modeller<'a> {
    /// How many `run`s there have been.
    runs: usize,
    tree: &'a Tree,
    facts: &'a Facts,
    bindings: &'a [Binding],
    model: Model,
    cursor: Cursor,
    here: Here,
    /// The latest gap so far, in the order of the source.
    reached: GapId,
    is_reachable: bool,
    frames: Vec<Frame>,
    /// For each loop around this point that the host runs, the variable that counts its trips.
    counters: Vec<VarId>,
    values: Values,
    /// What each root and alias names.
    targets: FxHashMap<BindingId, Target>,
    rings: FxHashMap<BindingId, Ring>,
    lists: FxHashMap<BindingId, List>,
    pools: FxHashMap<BindingId, ir::Pool>,
    fields: FxHashMap<String, FieldId>,
    /// The buffers that the result being evaluated takes along.
    returned: Vec<Access>,
}

/// The block of the checker's program that is being filled.
struct Cursor {
    stmts: Vec<ir::Stmt>,
    /// The last gap that every path to this point goes through.
    gap: GapId,
    /// The statements that no gap has come after yet.
    unfollowed: Vec<SiteId>,
}

/// The statement of the tree that is being read.
#[derive(Clone, Copy)]
struct Here {
    at: Extent,
    position: Position,
    may_be_needless: bool,
    after: GapId,
}

/// Where an expression's value goes.
#[derive(Clone)]
enum Destination {
    Plain,
    Events(Vec<Slot<EventId>>),
    Number(VarId),
}

impl Modeller<'_> {
    fn site(&mut self) -> SiteId {
        self.model.sites.push(Site {
            extent: self.here.at,
            position: self.here.position,
            before: self.cursor.gap,
            after: None,
            reached: self.reached,
            step: None,
            stream: None,
            action: String::new(),
            may_be_needless: self.here.may_be_needless,
            is_inert: false,
        });
        SiteId(self.model.sites.len() as u32 - 1)
    }

    fn described(&mut self, site: SiteId) -> &mut Site {
        &mut self.model.sites[site.0 as usize]
    }

    /// Adds a statement whose site was taken before those of the statements inside it.
    fn put(&mut self, site: SiteId, op: Op) {
        self.cursor.stmts.push(ir::Stmt { site, op });
        self.cursor.unfollowed.push(site);
    }

    fn push(&mut self, op: Op) -> SiteId {
        let site = self.site();
        self.put(site, op);
        site
    }

    /// Fills a block of its own.
    fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<ir::Stmt> {
        let inner = Cursor { stmts: Vec::new(), gap: self.cursor.gap, unfollowed: Vec::new() };
        let outer = std::mem::replace(&mut self.cursor, inner);
        fill(self);
        let inner = std::mem::replace(&mut self.cursor, outer);
        self.cursor.unfollowed.extend(inner.unfollowed);
        inner.stmts
    }

    /// A branch. The code after it is reachable if the end of either side is.
    fn branch(
        &mut self,
        cond: Cond,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) -> SiteId {
        let (site, was_reachable) = (self.site(), self.is_reachable);
        let then = self.nested(then);
        let then_goes_on = std::mem::replace(&mut self.is_reachable, was_reachable);
        let otherwise = self.nested(otherwise);
        self.is_reachable |= then_goes_on;
        self.put(site, Op::If { cond, then, otherwise });
        site
    }

    /// Tells the proof of a condition that is an error at run time.
    fn fail_if(&mut self, cond: Cond) {
        self.branch(cond, Self::fail, |_| {});
    }

    fn fail(&mut self) {
        self.push(Op::Fail);
        self.is_reachable = false;
    }

    /// Passes a gap, and does what is in it.
    fn gap(&mut self, gap: GapId) {
        for site in std::mem::take(&mut self.cursor.unfollowed) {
            self.described(site).after = Some(gap);
        }
        (self.cursor.gap, self.reached) = (gap, self.reached.max(gap));
        let (stream, event) = (|id| Slot::one(StreamId(id)), |id| Slot::one(EventId(id)));
        for act in &self.tree.additions.gaps[gap.0] {
            match *act {
                Act::Record { event: e, stream: s } => {
                    _ = self.push(Op::Record { event: event(e), stream: stream(s) })
                }
                Act::Wait { stream: s, event: e } => {
                    _ = self.push(Op::Wait { stream: stream(s), event: event(e) })
                }
                Act::Sync { on, ref if_on_host } => {
                    let site = self.push(Op::Sync(match on {
                        Awaited::Stream(id) => ir::Target::Stream(Slot::one(id)),
                        Awaited::Event(id) => ir::Target::Event(Slot::one(id)),
                        Awaited::All => ir::Target::All,
                    }));
                    if !if_on_host.is_empty() {
                        self.model.conditional_waits.push((site, if_on_host.clone()));
                    }
                }
                _ => {}
            }
        }
    }

    /// Says that something must happen in a gap.
    fn need_in(&mut self, gap: GapId, act: Act) {
        if self.is_reachable {
            self.model.needs.push((gap, act));
        }
    }

    /// The same for the gap that was passed last.
    fn need(&mut self, act: Act) {
        self.need_in(self.cursor.gap, act);
    }

    fn expr(&mut self, expr: &Expr, to: &Destination) {
        match expr {
            Expr::Host(host) => self.host(host),
            Expr::Compound(_, parts) => {
                parts.iter().for_each(|part| self.expr(part, &Destination::Plain))
            }
            Expr::Anchored(anchored) => {
                self.anchored(anchored, |this| this.expr(&anchored.value, to))
            }
            Expr::Number(number) => {
                let value = self.number(number);
                if let Destination::Number(result) = to {
                    self.push(Op::Let(*result, Some(value)));
                }
            }
            Expr::Condition(condition) => drop(self.condition(condition)),
            Expr::Events(events) => match to {
                Destination::Events(slots) => self.assign_events(slots, events),
                _ => drop(self.event(events)),
            },
            Expr::Scrutinee(scrutinee) => self.scrutinee(scrutinee),
            Expr::Define(definition) => self.define(definition),
            Expr::Rename(rename) => self.rename(rename),
            Expr::Command(command) => self.command(command),
            Expr::Assert(assert) => self.assert(assert),
            Expr::Block(block) | Expr::Unsafe(_, block) => self.block(block, to, |_| {}),
            Expr::Labelled(labelled) => self.labelled(labelled, to),
            Expr::If(branch) => self.conditional(branch, to),
            Expr::Match(choice) => self.choice(choice, to),
            Expr::Loop(repeat) => self.repeat(repeat, to),
            Expr::DeviceTest(test) => self.device_test(test),
            Expr::Graph(graph) => self.graph(graph),
            Expr::Jump(jump) => self.jump(jump),
            Expr::Return(_, value) => {
                value.iter().for_each(|value| self.expr(value, &Destination::Plain));
                self.fail();
            }
            Expr::Outcome(value, gap) => self.outcome(value, *gap),
            Expr::Moved(moved, _) => {
                if self.facts.is_auto {
                    // An array is copied as it moves, so the macro's wait must come before that.
                    let access = Access { mode: Mode::Update, ..self.used(moved) };
                    let site = self.push(Op::Host(vec![access]));
                    self.described(site).is_inert = true;
                }
                let access = self.used(moved);
                self.returned.push(access);
            }
            Expr::Failure(value) | Expr::Panic(value) => {
                self.expr(value, &Destination::Plain);
                self.fail();
            }
            // Its indices are literals and variables, and a failure drains every stream.
            Expr::Check(_) | Expr::Refused(_) => {}
        }
    }

    fn anchored(&mut self, anchored: &Anchored, value: impl FnOnce(&mut Self)) {
        let Anchored { at, position, may_be_needless, has_gaps, .. } = *anchored;
        let after = if has_gaps { anchored.after } else { self.here.after };
        let outer =
            std::mem::replace(&mut self.here, Here { at, position, may_be_needless, after });
        if has_gaps {
            self.gap(anchored.before);
        }
        match anchored.effort {
            Effort::Slight => {}
            Effort::Argument => self.need(Act::Pause),
            Effort::Call => self.need(Act::Delegate),
            Effort::Any => self.need(Act::Flush),
        }
        anchored.changes.iter().for_each(|change| self.forget(change, None));
        value(self);
        if has_gaps {
            self.gap(after);
        }

        self.here = outer;
    }

    fn host_uses(&mut self, host: &Host) {
        let mut accesses: Vec<_> = host.uses.iter().map(|it| self.used(it)).collect();
        if host.reaches_untraced {
            accesses.extend(self.anything_untraced());
        }
        if !accesses.is_empty() {
            let site = self.push(Op::Host(accesses));
            self.described(site).is_inert = host.is_inert;
        }
    }

    /// Host code's uses come first, since an exit within it may be in a loop, and again after each
    /// `run` within it.
    fn host(&mut self, host: &Host) {
        self.host_uses(host);
        // The use has exposed the old buffers, so the run time orders them wherever they are now.
        for replaced in host.uses.iter().filter(|it| it.is_replaced) {
            let place = self.target(&replaced.place, false).place();
            self.push(Op::Declare { place, len: None, written: true });
        }
        // A gap is passed only where `emit` writes it, which is right after its part.
        let follow = |this: &mut Self, gap: GapId, runs: usize| {
            this.gap(gap);
            if this.runs > runs {
                // The rest of the statement may have no later gap in which to ask for this.
                this.need(Act::Expose);
                this.host_uses(host);
            }
        };
        for hole in &host.holes {
            let runs = self.runs;
            match hole {
                Hole::Maybe(part, after) => {
                    let taken = |this: &mut Self| {
                        this.expr(part, &Destination::Plain);
                        follow(this, *after, runs);
                    };
                    self.branch(Cond::Unknown, taken, |_| {});
                }
                Hole::Once(part, after) => {
                    self.expr(part, &Destination::Plain);
                    follow(self, *after, runs);
                }
                Hole::Index { .. } | Hole::Standard(..) | Hole::Refused(_) => {}
            }
        }
    }

    fn define(&mut self, definition: &Definition) {
        match definition {
            Definition::Number(id, value) => self.define_number(*id, value),
            Definition::Numbers(numbers) => {
                let values: Vec<_> =
                    numbers.iter().map(|(id, number)| (*id, self.fixed_number(number))).collect();
                values.into_iter().for_each(|(id, value)| self.set(id, Some(value)));
            }
            Definition::Flag(id, condition) => self.define_flag(*id, condition),
            Definition::Range(id, range) => self.define_range(*id, range),
            Definition::Split { len, cuts, parts, .. } => self.split(len, cuts, parts),
            Definition::Streams { variable, streams, .. } => self.open(*variable, streams),
            Definition::Pool { variable, streams, members, list } => {
                self.open_pool(*variable, streams, members);
                self.host(list);
            }
            Definition::Events(id, value) => self.declare_events(*id, value.as_ref()),
            Definition::RepeatedEvent { variable, event, levels } => {
                let lens = Vec::from_iter(levels.iter().map(|(len, _)| len));
                self.declare_list(*variable, Some(event), &lens);
            }
            Definition::NoEvents(variable, list) => {
                self.host(list);
                self.declare_list(*variable, None, &[]);
            }
            Definition::Borrow { variable, of, .. } => self.borrow_handle(*variable, of),
            Definition::Pick { variable, choice, streams } => self.pick(*variable, choice, streams),
            Definition::Buffers(id, allocation) => {
                let made = self.made(allocation);
                self.declare(&Target::whole(*id), made);
                self.targets.insert(*id, Target::whole(*id));
            }
            Definition::Result(roots, run) => {
                let stream = self.run_for_result(run);
                for id in roots {
                    self.receive(*id);
                    let name = self.bindings[id.0].name.to_string();
                    self.leave_busy(stream.as_ref(), &Target::whole(*id), name);
                }
            }
        }
    }

    /// Lets a result leave the function.
    fn outcome(&mut self, value: &Expr, gap: GapId) {
        let outer = std::mem::take(&mut self.returned);
        self.expr(value, &Destination::Plain);
        let mut written = std::mem::replace(&mut self.returned, outer);
        self.gap(gap);

        let mut parameters: Vec<_> = self.facts.parameters.iter().collect();
        parameters.sort_by_key(|(id, _)| **id);
        let mut dropped = self.owned_roots();
        for (id, parameter) in
            parameters.into_iter().filter(|(id, _)| self.facts.roots.contains_key(id))
        {
            let is_callers = parameter.reference.is_some() || !parameter.is_buffer();
            if parameter.out || (is_callers && self.tree.tables.replaced.contains(id)) {
                let name = &self.bindings[id.0].name;
                written.push(self.access(
                    &Target::whole(*id),
                    Mode::Read,
                    How::Promised,
                    name.to_string(),
                    Extent::at(name.span()),
                ));
            }
            dropped.extend(parameter.reference.is_none().then_some(*id));
        }
        self.push(Op::Return { written });
        if dropped.into_iter().any(|id| self.may_outlive_its_name(&Target::whole(id))) {
            self.need(Act::Expose);
        }
        for id in self.owned_roots().into_iter().filter(|id| self.facts.temporaries.contains(id)) {
            if self.tree.tables.memory.get(&(id, Vec::new())) == Some(&ir::Memory::Device) {
                self.need(Act::Discard(id));
            }
        }

        self.need(Act::Finish);
        self.is_reachable = false;
    }
}
