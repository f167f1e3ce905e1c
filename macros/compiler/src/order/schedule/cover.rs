//! Deals the nodes of a dependence graph out to streams.
//!
//! An edge inside a stream is free and any other costs an event. So the graph is reduced to the
//! edges that no others imply, and a largest matching of those gives the fewest paths to cover it.

use super::MAX_STREAMS;
use crate::order::ir::StreamId;
use crate::order::state::Bits;

/// How many nodes one search for a better matching may visit.
const MAX_SEARCH: usize = 64;

#[derive(Clone, Default)]
pub struct Node {
    /// The earlier nodes that it depends on.
    pub after: Vec<usize>,
    /// How many streams it takes.
    pub width: usize,
    /// The first node that is issued after the host has waited for this one.
    pub over_by: Option<usize>,
}

/// Each node's streams, taken from `streams`, of which the first is the first to be used.
pub fn cover(mut nodes: Vec<Node>, streams: &[StreamId]) -> Vec<Vec<StreamId>> {
    let ancestors = reduce(&mut nodes);
    let next = match_edges(&nodes);
    let mut previous = vec![None; nodes.len()];
    for (node, &next) in next.iter().enumerate() {
        next.into_iter().for_each(|next| previous[next] = Some(node));
    }
    let mut tails: Vec<Option<usize>> = vec![None; streams.len().min(MAX_STREAMS as usize)];
    let mut chosen: Vec<Vec<usize>> = Vec::with_capacity(nodes.len());
    for (node, Node { width, .. }) in nodes.iter().enumerate() {
        let inherited = previous[node].map(|previous: usize| chosen[previous][0]);
        let cost = |&stream: &usize| match tails[stream] {
            _ if inherited == Some(stream) => (0, 0),
            Some(tail) => {
                let is_reserved =
                    chosen[tail][0] == stream && next[tail].is_some_and(|next| next > node);
                let is_behind = ancestors[node].contains(tail)
                    || nodes[tail].over_by.is_some_and(|by| by <= node);
                match (is_reserved, is_behind) {
                    (false, true) => (1, stream),
                    (false, false) => (3, tail),
                    (true, _) => (4, tail),
                }
            }
            None => (2, stream),
        };
        let mut best: Vec<usize> = (0..tails.len()).collect();
        best.sort_by_key(cost);
        best.truncate(*width);
        best.iter().for_each(|&stream| tails[stream] = Some(node));
        chosen.push(best);
    }
    chosen.iter().map(|indices| indices.iter().map(|&index| streams[index]).collect()).collect()
}

/// Drops the edges that others imply, and returns each node's ancestors.
fn reduce(nodes: &mut [Node]) -> Vec<Bits> {
    let mut ancestors: Vec<Bits> = Vec::with_capacity(nodes.len());
    for node in nodes {
        let mut all = Bits::default();
        node.after.sort_unstable_by(|a, b| b.cmp(a));
        node.after.retain(|&earlier| {
            let is_direct = !all.contains(earlier);
            if is_direct {
                all.insert(earlier);
                all.extend(&ancestors[earlier]);
            }
            is_direct
        });
        node.after.reverse();
        ancestors.push(all);
    }
    ancestors
}

/// For each node, the one that follows it on its path.
fn match_edges(nodes: &[Node]) -> Vec<Option<usize>> {
    let mut next = vec![None; nodes.len()];
    for node in 0..nodes.len() {
        attach(node, nodes, &mut next, &mut Vec::new());
    }
    next
}

/// Finds a node a predecessor of its own, moving other nodes to others if need be.
fn attach(node: usize, nodes: &[Node], next: &mut [Option<usize>], tried: &mut Vec<usize>) -> bool {
    let after = || nodes[node].after.iter().copied();
    let found = after().find(|&earlier| next[earlier].is_none()).or_else(|| {
        after().find(|&earlier| {
            let is_new = tried.len() < MAX_SEARCH && !tried.contains(&earlier);
            tried.extend(is_new.then_some(earlier));
            is_new && next[earlier].is_some_and(|rival| attach(rival, nodes, next, tried))
        })
    });
    found.inspect(|&earlier| next[earlier] = Some(node)).is_some()
}
