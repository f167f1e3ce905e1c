//! A walk over every node of a tree.

use super::*;

/// Any part of a tree that has host code or a gap somewhere within it.
#[derive(Clone, Copy)]
pub enum Node<'t> {
    Expr(&'t Expr),
    Block(&'t Block),
    Host(&'t Host),
    Step(&'t Step),
    Gap(GapId),
}

impl<'t> Node<'t> {
    pub fn each_child(self, visit: &mut dyn FnMut(Node<'t>)) {
        let mut children = Children(visit);
        match self {
            Self::Expr(expr) => children.of_expr(expr),
            Self::Block(block) => children.of_block(block),
            Self::Host(host) => {
                host.uses.iter().for_each(|it| children.place(&it.place));
                for hole in &host.holes {
                    if let Hole::Maybe(part, gap) | Hole::Once(part, gap) = hole {
                        children.exprs([part]).gap(*gap);
                    }
                }
            }
            Self::Step(step) => {
                step.stream.iter().for_each(|it| children.handle(it));
                for argument in &step.arguments {
                    match argument {
                        Argument::Buffer(buffer) => children.place(&buffer.place),
                        Argument::Value { value, .. } => _ = children.exprs([value]),
                    }
                }
            }
            Self::Gap(_) => {}
        }
    }
}

struct Children<'t, 'v>(&'v mut dyn FnMut(Node<'t>));

impl<'t> Children<'t, '_> {
    fn exprs(&mut self, exprs: impl IntoIterator<Item = &'t Expr>) -> &mut Self {
        exprs.into_iter().map(Node::Expr).for_each(&mut self.0);
        self
    }

    fn blocks(&mut self, blocks: impl IntoIterator<Item = &'t Block>) -> &mut Self {
        blocks.into_iter().map(Node::Block).for_each(&mut self.0);
        self
    }

    fn gap(&mut self, gap: GapId) -> &mut Self {
        self.0(Node::Gap(gap));
        self
    }

    fn host(&mut self, host: &'t Host) {
        self.0(Node::Host(host));
    }

    fn of_block(&mut self, block: &'t Block) {
        self.gap(block.entry.gap);
        for stmt in block.stmts.iter().chain(&block.tail) {
            match &stmt.kind {
                StmtKind::Item(_) => {}
                StmtKind::Let(it) => {
                    _ = self
                        .exprs(it.value.iter().chain(&it.later))
                        .blocks(&it.otherwise)
                        .gap(it.binds.gap)
                }
                StmtKind::Expr(expr, _) | StmtKind::InPlace { host: expr, .. } => {
                    _ = self.exprs([expr])
                }
            }
        }
        self.gap(block.close);
    }

    fn of_expr(&mut self, expr: &'t Expr) {
        match expr {
            Expr::Host(host) => self.host(host),
            Expr::Compound(_, parts) => _ = self.exprs(parts),
            Expr::Anchored(it) => _ = self.gap(it.before).exprs([&it.value]).gap(it.after),
            Expr::Number(number) => self.numbers([number]),
            Expr::Condition(condition) => self.condition(condition),
            Expr::Events(events) => self.events(events),
            Expr::Scrutinee(it) => self.place(&it.place),
            Expr::Define(definition) => self.definition(definition),
            Expr::Rename(rename) => self.rename(rename),
            Expr::Command(command) => self.command(command),
            Expr::Check(operands) => {
                for operand in operands {
                    match operand {
                        Checked::Stream(handle) => self.handle(handle),
                        Checked::Place(place) | Checked::Selected(place) => self.place(place),
                    }
                }
            }
            Expr::Assert(it) => {
                self.condition(&it.claim);
                it.message.iter().for_each(|message| self.host(message));
            }
            Expr::Block(block) | Expr::Unsafe(_, block) => _ = self.blocks([&**block]),
            Expr::Labelled(it) => _ = self.blocks([&it.body]),
            Expr::If(it) => {
                self.condition(&it.condition);
                self.blocks([&it.then]).blocks(&it.otherwise);
            }
            Expr::Match(it) => {
                self.exprs([&it.scrutinee]);
                it.arms
                    .iter()
                    .filter_map(|arm| arm.guard.as_ref())
                    .for_each(|guard| self.condition(guard));
                self.blocks(it.arms.iter().map(|arm| &arm.body));
            }
            Expr::Loop(it) => {
                it.header.iter().for_each(|(_, items)| self.items(items));
                self.gap(it.top).blocks([&it.body]);
            }
            Expr::DeviceTest(it) => {
                self.0(Node::Step(&it.test));
                self.gap(it.gaps[2]).blocks([&it.body]);
                if let TestForm::If { otherwise } = &it.form {
                    self.blocks(otherwise.as_deref());
                }
            }
            Expr::Graph(it) => _ = self.exprs([&it.body]),
            Expr::Jump(it) => _ = self.exprs(&it.value).gap(it.gap),
            Expr::Return(_, value) => _ = self.exprs(value.as_deref()),
            Expr::Outcome(value, gap) => _ = self.exprs([&**value]).gap(*gap),
            Expr::Failure(value) | Expr::Panic(value) => _ = self.exprs([&**value]),
            Expr::Moved(..) | Expr::Refused(_) => {}
        }
    }

    fn numbers(&mut self, numbers: impl IntoIterator<Item = &'t Number>) {
        numbers.into_iter().for_each(|number| self.number(number));
    }

    fn number(&mut self, number: &'t Number) {
        match &number.kind {
            NumberKind::Length(place) => self.place(place),
            NumberKind::Binary { operands, .. } => self.numbers(&**operands),
            NumberKind::Cast { value, .. } => self.number(value),
            NumberKind::Unknown(host, _) => self.host(host),
            _ => {}
        }
    }

    fn range(&mut self, range: &'t Range) {
        match range {
            Range::Ends { start, end, .. } => {
                self.numbers(start.as_deref().into_iter().chain(end.as_deref()))
            }
            Range::Unknown(host) => self.host(host),
            Range::Kept(..) | Range::Fixed(..) => {}
        }
    }

    fn place(&mut self, place: &'t Place) {
        for hop in &place.hops {
            match hop {
                Hop::Element(index, _) => self.number(index),
                Hop::Range(range, _) => self.range(range),
                Hop::Field(_) | Hop::Deref => {}
            }
        }
    }

    fn handle(&mut self, handle: &'t Handle) {
        self.numbers(handle.indices.iter().map(|(index, _)| index));
    }

    fn events(&mut self, events: &'t Events) {
        match events {
            Events::Record(_, handle) | Events::Copy(handle) => self.handle(handle),
            Events::List(parts) => parts.iter().for_each(|part| self.events(part)),
            Events::Repeat(part, ..) | Events::Present(_, part) => self.events(part),
            Events::Nothing(..) | Events::Absent(_) | Events::Refused(_) => {}
        }
    }

    fn condition(&mut self, condition: &'t Condition) {
        match condition {
            Condition::Parenthesised(inner)
            | Condition::Empty(_, inner)
            | Condition::Not(inner) => self.condition(inner),
            Condition::And(sides) | Condition::Or(sides) => {
                sides.iter().for_each(|side| self.condition(side))
            }
            Condition::Compare(_, sides) => self.numbers(&**sides),
            Condition::Ready(event, _) => self.events(event),
            Condition::Present(it) => self.handle(&it.place),
            Condition::Let(_, _, value) | Condition::Unknown(value) => _ = self.exprs([value]),
            Condition::Literal(..)
            | Condition::Variable(..)
            | Condition::Flag(..)
            | Condition::Repeated(..) => {}
        }
    }

    fn items(&mut self, items: &'t Items) {
        match items {
            Items::Range { start, end, .. } => self.numbers(end.iter().chain([start])),
            Items::Chunks { len, size, .. } => self.numbers([len, size]),
            Items::Elements { list, size, .. } => {
                self.place(list);
                self.numbers(size);
            }
            Items::Counted { list: code, .. } | Items::Opaque { code, .. } => self.host(code),
            Items::Handles { ring, .. } => self.handle(ring),
            Items::Zip(a, b, _) => [a, b].into_iter().for_each(|side| self.items(side)),
            Items::Enumerate(_, inner, _) | Items::Rev(inner, _) | Items::Cycle(inner, _) => {
                self.items(inner)
            }
            Items::Adapted(_, inner, count, _) => {
                self.items(inner);
                self.number(count);
            }
        }
    }

    fn allocation(&mut self, allocation: &'t Allocation) {
        match allocation {
            Allocation::Buffer { len, .. } => self.number(len),
            Allocation::Literal(_, parts) => {
                parts.iter().for_each(|(_, part)| self.allocation(part))
            }
            Allocation::Other(value) => _ = self.exprs([value]),
        }
    }

    fn definition(&mut self, definition: &'t Definition) {
        match definition {
            Definition::Number(_, value) | Definition::Result(_, value) => _ = self.exprs([value]),
            Definition::Numbers(numbers) => self.numbers(numbers.iter().map(|(_, number)| number)),
            Definition::Flag(_, condition) => self.condition(condition),
            Definition::Range(_, range) => self.range(range),
            Definition::Split { len, cuts, .. } => self.numbers(cuts.iter().chain([len])),
            Definition::Streams { streams, .. } => {
                _ = self.exprs(streams.iter().filter_map(|it| it.priority.as_ref()))
            }
            Definition::Pool { members, list, .. } => {
                if let Members::Counted(len) = members {
                    self.numbers([len]);
                }
                self.host(list);
            }
            Definition::NoEvents(_, list) => self.host(list),
            Definition::RepeatedEvent { event, levels, .. } => {
                self.events(event);
                self.numbers(levels.iter().map(|(len, _)| len));
            }
            Definition::Events(_, value) => _ = self.exprs(value),
            Definition::Borrow { of, .. } => self.handle(of),
            Definition::Pick { choice, streams, .. } => {
                self.exprs([choice]);
                streams.iter().for_each(|it| self.handle(it));
            }
            Definition::Buffers(_, allocation) => self.allocation(allocation),
        }
    }

    fn rename(&mut self, rename: &'t Rename) {
        match rename {
            Rename::Events(handle, value) => self.exprs([value]).handle(handle),
            Rename::Replace(place, replacement, gap) => {
                match replacement {
                    Replacement::Moved(from) => self.place(from),
                    Replacement::Allocated(allocation) => self.allocation(allocation),
                    Replacement::Computed(value) => _ = self.exprs([value]),
                }
                self.gap(*gap).place(place);
            }
            Rename::Push(_, _, event) => self.events(event),
            Rename::Drop(_, place) => self.place(place),
            Rename::SwapEvents(_, handles) => handles.iter().for_each(|it| self.handle(it)),
            Rename::Swap(places, _) | Rename::AssumeDisjoint(_, places) => {
                places.iter().for_each(|it| self.place(it))
            }
            Rename::PushStream(..) | Rename::DropHandle(..) | Rename::SwapNumbers(..) => {}
        }
    }

    fn command(&mut self, command: &'t Command) {
        match command {
            Command::Step(step) => self.0(Node::Step(step)),
            Command::Wait(_, stream, event) => {
                self.handle(stream);
                self.events(event);
            }
            Command::SyncStream(_, stream) | Command::Timestamp(_, stream) => self.handle(stream),
            Command::SyncEvent(_, event) => self.events(event),
            Command::Pending(_, stream, value) | Command::WaitPending(_, stream, value) => {
                self.exprs([value]).handle(stream)
            }
            Command::Make(_, _, len) => _ = self.exprs([len]),
            Command::SyncGpu(..) => {}
        }
    }
}
