//! Finds a diagram's nodes and edges. Where paths meet, the edges of all of them are drawn.

use std::collections::{BTreeMap, BTreeSet};

use super::{Diagram, Edge, Kind, Node};
use crate::order::ir::{
    Access, EventId, Expr, LabelId, Mode, Op, SiteId, Slot, Stmt, StreamId, Target,
};

use crate::pipeline::model::Model;
use crate::pipeline::syntax::path::may_overlap;

/// A node that the next one of a lane comes after.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    node: usize,
    kind: Kind,
    event: Option<EventId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Lane(usize),
    Event(EventId),
}

/// What each lane and event comes after. `None` where the walk cannot be.
type State = Option<BTreeMap<Holder, BTreeSet<Source>>>;

struct Walk<'a> {
    model: &'a Model,
    is_auto: bool,
    diagram: Diagram,
    accesses: Vec<&'a [Access]>,
    nodes: BTreeMap<SiteId, usize>,
    edges: BTreeMap<(usize, usize), Source>,
    /// The lanes that each stream is drawn in: a ring has one for each way that it is indexed.
    lanes: BTreeMap<StreamId, BTreeSet<usize>>,
    /// The states that leave each loop or block, and that start each loop's next trip.
    exits: BTreeMap<(LabelId, bool), State>,
    is_second_trip: bool,
    state: State,
}

pub fn draw(model: &Model, is_auto: bool) -> Diagram {
    let mut walk = Walk {
        model,
        is_auto,
        diagram: Diagram::default(),
        accesses: Vec::new(),
        nodes: BTreeMap::new(),
        edges: BTreeMap::new(),
        lanes: BTreeMap::new(),
        exits: BTreeMap::new(),
        is_second_trip: false,
        state: Some(BTreeMap::new()),
    };
    walk.block(&model.program.body);
    walk.diagram.edges =
        walk.edges.iter().map(|((_, to), source)| walk.edge(source, *to)).collect();
    walk.diagram
}

fn merge(into: &mut State, other: State) {
    for (holder, sources) in other.iter().flatten() {
        into.get_or_insert_default().entry(*holder).or_default().extend(sources.iter().cloned());
    }
    *into = into.take().or(other);
}

fn chosen<T: Copy>(slot: &Slot<T>) -> Vec<T> {
    match slot.index {
        Expr::Const(at) => slot.ring.iter().copied().skip(at as usize).take(1).collect(),
        _ => slot.ring.clone(),
    }
}

impl<'a> Walk<'a> {
    fn block(&mut self, block: &'a [Stmt]) {
        for stmt in block {
            if self.state.is_some() {
                self.statement(stmt);
            }
        }
    }

    fn statement(&mut self, Stmt { site, op }: &'a Stmt) {
        match op {
            Op::Step { stream, accesses } | Op::Run { stream, accesses } => {
                let lane = self.stream(stream, *site);
                self.node(*site, lane, accesses);
            }
            Op::Host(accesses) => {
                let lane = self.lane("host");
                self.node(*site, lane, accesses);
            }
            Op::Return { .. } => {
                let lane = self.lane("host");
                self.node(*site, lane, &[]);
                self.state = None;
            }
            Op::Record { event, stream } => {
                let lane = self.stream(stream, *site);
                self.assign(event, self.sources([Holder::Lane(lane)]));
            }
            Op::Assign(pairs) => {
                let values: Vec<_> = pairs
                    .iter()
                    .map(|(_, from)| from.iter().flat_map(|it| self.events(it)).collect())
                    .collect();
                pairs.iter().zip(values).for_each(|((event, _), value)| self.assign(event, value));
            }
            Op::Store { list, from, .. } => {
                let [list, from] = [*list, *from].map(Slot::one);
                self.assign(&list, &self.events(&list) | &self.events(&from));
            }
            Op::Load { to, list, .. } => {
                self.assign(&Slot::one(*to), self.events(&Slot::one(*list)))
            }
            Op::Wait { stream, event } => {
                let lane = self.stream(stream, *site);
                self.wait(lane, self.events(event));
            }
            Op::Sync(target) => self.sync(target),
            Op::If { then, otherwise, .. } => {
                let before = self.state.clone();
                self.block(then);
                let taken = std::mem::replace(&mut self.state, before);
                self.block(otherwise);
                merge(&mut self.state, taken);
            }
            Op::Loop { label, body, .. } => self.repeat(*label, body),
            Op::Block { label, body } => {
                self.block(body);
                merge(&mut self.state, self.exits.remove(&(*label, true)).flatten());
            }
            Op::Break(label) | Op::Continue(label) => {
                merge(
                    self.exits.entry((*label, matches!(op, Op::Break(_)))).or_default(),
                    self.state.take(),
                );
            }
            Op::Fail => self.state = None,
            _ => {}
        }
    }

    /// Walks a body twice, so that the waits from one trip to the next show.
    fn repeat(&mut self, label: LabelId, body: &'a [Stmt]) {
        let outer = self.is_second_trip;
        for is_second in [false, true] {
            if !(outer && is_second) {
                self.is_second_trip = outer || is_second;
                self.block(body);
                merge(&mut self.state, self.exits.remove(&(label, false)).flatten());
            }
        }
        self.is_second_trip = outer;
        merge(&mut self.state, self.exits.remove(&(label, true)).flatten());
    }

    fn lane(&mut self, name: &str) -> usize {
        let lanes = &mut self.diagram.lanes;
        lanes.iter().position(|lane| lane == name).unwrap_or_else(|| {
            lanes.push(name.to_owned());
            lanes.len() - 1
        })
    }

    fn stream(&mut self, slot: &Slot<StreamId>, site: SiteId) -> usize {
        let streams = self.streams(slot);
        let is_pooled = streams.iter().any(|id| self.model.program.pool(*id).is_some());
        let written = self.model.sites.get(site.0 as usize).and_then(|site| site.stream.clone());
        let name = match written {
            _ if self.is_auto => {
                streams.iter().map(|id| id.0.to_string()).collect::<Vec<_>>().join(", ")
            }
            Some(written) if streams.len() > 1 || is_pooled => written,
            _ => streams
                .iter()
                .map(|id| self.model.stream(*id).to_string())
                .collect::<Vec<_>>()
                .join(", "),
        };
        let lane = self.lane(&format!("stream {name}"));
        for stream in streams {
            self.lanes.entry(stream).or_default().insert(lane);
        }
        lane
    }

    /// The streams that a slot may be, with one for a whole pool.
    fn streams(&self, slot: &Slot<StreamId>) -> Vec<StreamId> {
        let one = |id| self.model.program.pool(id).map_or(id, |pool| pool.one);
        chosen(slot).into_iter().map(one).collect()
    }

    fn sources(&self, holders: impl IntoIterator<Item = Holder>) -> BTreeSet<Source> {
        let held = holders.into_iter().filter_map(|holder| self.state.as_ref()?.get(&holder));
        held.flatten().cloned().collect()
    }

    fn events(&self, slot: &Slot<EventId>) -> BTreeSet<Source> {
        self.sources(chosen(slot).into_iter().map(Holder::Event))
    }

    fn assign(&mut self, slot: &Slot<EventId>, sources: BTreeSet<Source>) {
        for event in chosen(slot) {
            let named =
                sources.iter().map(|source| Source { event: Some(event), ..source.clone() });
            self.state.get_or_insert_default().insert(Holder::Event(event), named.collect());
        }
    }

    fn wait(&mut self, lane: usize, sources: BTreeSet<Source>) {
        let others =
            sources.into_iter().filter(|source| self.diagram.nodes[source.node].lane != lane);
        let waited = others.map(|source| Source { kind: Kind::Wait, ..source });
        self.state.get_or_insert_default().entry(Holder::Lane(lane)).or_default().extend(waited);
    }

    fn sync(&mut self, target: &Target) {
        let lanes = |streams: Vec<StreamId>| {
            self.sources(
                streams
                    .iter()
                    .filter_map(|id| self.lanes.get(id))
                    .flatten()
                    .copied()
                    .map(Holder::Lane),
            )
        };
        let sources = match target {
            Target::Stream(slot) => lanes(self.streams(slot)),
            Target::Event(slot) => self.events(slot),
            Target::All => lanes(self.lanes.keys().copied().collect()),
        };
        let host = self.lane("host");
        self.wait(host, sources);
    }

    fn node(&mut self, site: SiteId, lane: usize, accesses: &'a [Access]) {
        let id = *self.nodes.entry(site).or_insert(self.diagram.nodes.len());
        if id == self.diagram.nodes.len() {
            let source = self.model.site(site);
            let action = match source.action.trim_start_matches("a ").replace('`', "") {
                action if !action.is_empty() => action,
                _ if accesses.is_empty() => "return".to_owned(),
                _ => "host code".to_owned(),
            };
            self.diagram
                .nodes
                .push(Node { lane, text: format!("{action}, line {}", source.extent.line()) });
            self.accesses.push(accesses);
        }
        // What the host has done or waited for comes before all that it queues next.
        let host =
            self.diagram.lanes.iter().position(|name| name == "host").filter(|host| *host != lane);
        let issued = self
            .sources(host.map(Holder::Lane))
            .into_iter()
            .filter(|it| self.conflicts(it.node, id).next().is_some());
        let issued: Vec<_> = issued.map(|source| Source { kind: Kind::Wait, ..source }).collect();
        for mut source in self.sources([Holder::Lane(lane)]).into_iter().chain(issued) {
            if source.node >= id {
                source.kind = Kind::LaterTrip;
            }
            if source.node < id || self.diagram.nodes[source.node].lane != lane {
                self.edges.entry((source.node, id)).or_insert(source);
            }
        }
        let own = BTreeSet::from([Source { node: id, kind: Kind::Lane, event: None }]);
        self.state.get_or_insert_default().insert(Holder::Lane(lane), own);
    }

    /// The buffers of `to` that `from` also uses, where either writes.
    fn conflicts(&self, from: usize, to: usize) -> impl Iterator<Item = &'a str> {
        let (model, earlier) = (self.model, self.accesses[from]);
        let clash = move |a: &Access, b: &Access| {
            let [(first, a_shape), (second, b_shape)] =
                [a, b].map(|it| &model.mention(it.id).shape);
            first == second
                && may_overlap(a_shape, b_shape)
                && (a.mode != Mode::Read || b.mode != Mode::Read)
        };
        let shared = self.accesses[to]
            .iter()
            .filter(move |access| earlier.iter().any(|it| clash(it, access)));
        shared.map(move |access| model.mention(access.id).name.as_str())
    }

    fn edge(&self, source: &Source, to: usize) -> Edge {
        let mut buffers: BTreeSet<_> = self.conflicts(source.node, to).collect();
        if buffers.is_empty() && source.kind != Kind::Lane {
            // A wait also covers what came before on that lane.
            let lane = self.diagram.nodes[source.node].lane;
            let earlier =
                (0..source.node).rev().filter(|node| self.diagram.nodes[*node].lane == lane);
            buffers = earlier.take(8).flat_map(|node| self.conflicts(node, to)).collect();
        }
        let event =
            source.event.filter(|_| !self.is_auto).map(|id| &self.model.events[id.0 as usize]);
        let event = event.and_then(|name| name.split('[').next()).filter(|name| !name.is_empty());
        let buffers = Vec::from_iter(buffers).join(", ");
        let text = match event {
            Some(event) if buffers.is_empty() => format!("({event})"),
            Some(event) => format!("{buffers} ({event})"),
            None => buffers,
        };
        Edge { from: source.node, to, kind: source.kind, text }
    }
}
