//! Dominators and post-dominators.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};

use super::Cfg;
use super::cfg::block_graph;
use crate::{BlockId, IdRange, Table};

pub struct Dominators {
    parent: Table<BlockId, Option<BlockId>>,
    /// Each block's interval in a walk of the tree, which holds those of the blocks it dominates.
    span: Table<BlockId, (u32, u32)>,
}

impl Dominators {
    pub fn new(cfg: &Cfg) -> Self {
        Self::from_graph(cfg.blocks, &block_graph(cfg.blocks, cfg.edges()), NodeIndex::new(0))
    }

    /// Post-dominators, towards one exit that follows every block with no successor. A cycle with no way
    /// out is given an edge to the exit, so that its blocks have post-dominators too.
    pub fn post(cfg: &Cfg) -> Self {
        let mut graph = block_graph(cfg.blocks, cfg.edges().map(|(from, to)| (to, from)));
        let exit = graph.add_node(());
        let node = |block| NodeIndex::new(cfg.blocks.position(block));
        let mut walk = Dfs::empty(&graph);
        let ends = cfg.order.iter().filter(|&&block| cfg.successors[block].is_empty());
        for &block in ends.chain(cfg.order.iter().rev()) {
            if !walk.discovered.contains(node(block).index()) {
                walk.move_to(node(block));
                (&mut walk).iter(&graph).for_each(drop);
                graph.add_edge(exit, node(block), ());
            }
        }
        Self::from_graph(cfg.blocks, &graph, exit)
    }

    fn from_graph(blocks: IdRange<BlockId>, graph: &DiGraph<(), ()>, root: NodeIndex) -> Self {
        let found = simple_fast(graph, root);
        let parent = Table::from_fn(blocks, |block| {
            blocks.get(found.immediate_dominator(NodeIndex::new(blocks.position(block)))?.index())
        });
        let mut children = Table::filled(blocks, Vec::new());
        let mut pending = Vec::new();
        for (block, parent) in parent.iter() {
            match parent {
                Some(parent) => children[*parent].push(block),
                None => pending.push((block, false)),
            }
        }
        let (mut span, mut clock) = (Table::filled(blocks, (0, 0)), 0);
        while let Some((block, leaving)) = pending.pop() {
            clock += 1;
            if leaving {
                span[block].1 = clock;
            } else {
                span[block].0 = clock;
                pending.push((block, true));
                pending.extend(children[block].iter().map(|&child| (child, false)));
            }
        }
        Self { parent, span }
    }

    /// The immediate dominator; `None` at a root and for an unreachable block.
    pub fn parent(&self, block: BlockId) -> Option<BlockId> {
        self.parent[block]
    }

    /// Every block dominates itself.
    pub fn dominates(&self, upper: BlockId, lower: BlockId) -> bool {
        self.span[upper].0 <= self.span[lower].0 && self.span[lower].1 <= self.span[upper].1
    }

    /// `block`, then its dominators from the nearest up.
    pub fn chain(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        std::iter::successors(Some(block), |&block| self.parent[block])
    }
}
