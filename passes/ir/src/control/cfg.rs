//! The control-flow graph.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use crate::{BlockId, FuncId, IdRange, Program, Table};

/// Several edges between the same two blocks count as one.
pub struct Cfg {
    /// All the function's blocks, reachable or not.
    pub blocks: IdRange<BlockId>,
    /// The reachable blocks in reverse postorder.
    pub order: Vec<BlockId>,
    pub successors: Table<BlockId, Vec<BlockId>>,
    pub predecessors: Table<BlockId, Vec<BlockId>>,
    rank: Table<BlockId, Option<u32>>,
}

impl Cfg {
    /// The function must have a body.
    pub fn new(program: &Program, function: FuncId) -> Self {
        let blocks = program[function].blocks;
        let graph = block_graph(
            blocks,
            blocks.iter().flat_map(|from| program[from].successors.iter().map(move |&to| (from, to))),
        );
        let mut walk = DfsPostOrder::new(&graph, NodeIndex::new(0));
        let mut order: Vec<_> =
            std::iter::from_fn(|| walk.next(&graph)).filter_map(|node| blocks.get(node.index())).collect();
        order.reverse();

        let mut rank = Table::filled(blocks, None);
        let mut successors = Table::filled(blocks, Vec::new());
        let mut predecessors = Table::filled(blocks, Vec::new());
        for (position, &block) in order.iter().enumerate() {
            rank[block] = Some(position as u32);
            for &successor in &program[block].successors {
                if predecessors[successor].last() != Some(&block) {
                    predecessors[successor].push(block);
                    successors[block].push(successor);
                }
            }
        }
        Self { blocks, order, successors, predecessors, rank }
    }

    pub fn entry(&self) -> BlockId {
        self.blocks.first()
    }

    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rank[block].is_some()
    }

    /// The position of a reachable block in `order`.
    pub fn rank(&self, block: BlockId) -> usize {
        self.rank[block].expect("the block is reachable") as usize
    }

    pub fn edges(&self) -> impl Iterator<Item = (BlockId, BlockId)> {
        self.order.iter().flat_map(|&from| self.successors[from].iter().map(move |&to| (from, to)))
    }
}

/// A graph whose node `n` is the `n`th of `blocks`.
pub(super) fn block_graph(
    blocks: IdRange<BlockId>,
    edges: impl Iterator<Item = (BlockId, BlockId)>,
) -> DiGraph<(), ()> {
    let mut graph = DiGraph::with_capacity(blocks.len() + 1, 2 * blocks.len());
    for _ in blocks {
        graph.add_node(());
    }
    graph.extend_with_edges(
        edges.map(|(from, to)| (blocks.position(from) as u32, blocks.position(to) as u32)),
    );
    graph
}
