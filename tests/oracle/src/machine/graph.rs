//! Happens-before for one path: a graph with a node for each step, record and wait.

/// The most nodes in one path.
const NODES: usize = 512;

/// The index of a node. Node 0 is the start of the function.
pub type Node = usize;

#[derive(Default)]
pub struct Graph {
    /// For each node, every node from which it can be reached, itself included.
    reached_from: Vec<[u64; NODES / 64]>,
}

impl Graph {
    pub fn restart(&mut self) {
        self.reached_from.clear();
        self.add([]);
    }

    /// Whether a statement could run out of nodes.
    pub fn is_nearly_full(&self) -> bool {
        self.reached_from.len() + 16 > NODES
    }

    /// Adds a node with an edge from each of `earlier`.
    pub fn add(&mut self, earlier: impl IntoIterator<Item = Node>) -> Node {
        let node = self.reached_from.len();
        let mut set = [0; NODES / 64];
        set[node / 64] = 1 << (node % 64);
        for other in earlier {
            set.iter_mut().zip(&self.reached_from[other]).for_each(|(word, more)| *word |= more);
        }
        self.reached_from.push(set);
        node
    }

    pub fn reaches(&self, from: Node, to: Node) -> bool {
        self.reached_from[to][from / 64] >> (from % 64) & 1 == 1
    }
}
