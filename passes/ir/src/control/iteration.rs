//! Control flow within one iteration of a loop, which ends at a back edge or an exit.
//!
//! Over the whole function, a block that holds the loop's only exit depends on no branch, since it must run
//! in the end. Here it depends on those that decide in which iteration it runs.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use super::{Control, LoopId};
use crate::BlockId;

/// Blocks are named by their position in the loop's list.
pub struct Iteration {
    pub positions: FxHashMap<BlockId, usize>,
    /// The first block that is sure to follow in the same iteration.
    pub post_dominator: Vec<Option<usize>>,
    /// The blocks whose branches decide whether this one runs, or runs again in an inner loop.
    pub controllers: Vec<Vec<usize>>,
}

impl Iteration {
    pub fn new(control: &Control, id: LoopId) -> Self {
        Self::with_exits(control, id, |_| true)
    }

    /// As if only the blocks that `leaves` accepts could leave the loop.
    pub fn with_exits(control: &Control, id: LoopId, leaves: impl Fn(BlockId) -> bool) -> Self {
        let blocks = &control.loops[id].blocks;
        let positions: FxHashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let end = blocks.len();
        let target = |to| positions.get(to).copied().filter(|&to| to != 0).unwrap_or(end);
        let targets = |from: usize| {
            let (positions, may_leave) = (&positions, leaves(blocks[from]));
            let successors = control.cfg.successors[blocks[from]].iter();
            successors.filter(move |to| may_leave || positions.contains_key(to)).map(target)
        };
        let edges = || (0..end).flat_map(|from| targets(from).map(move |to| (from, to)));
        let reversed = DiGraph::<(), ()>::from_edges(edges().map(|(from, to)| (to as u32, from as u32)));
        let tree = simple_fast(&reversed, NodeIndex::new(end));
        let parent = |block| Some(tree.immediate_dominator(NodeIndex::new(block))?.index());
        let post_dominator: Vec<_> = (0..end).map(|block| parent(block).filter(|&to| to != end)).collect();

        let mut controllers = vec![Vec::new(); end];
        for (branch, to) in edges().filter(|&(_, to)| to != end) {
            let chain = std::iter::successors(Some(to), |&block| post_dominator[block]);
            for block in chain.take_while(|&block| Some(block) != post_dominator[branch]) {
                if controllers[block].last() != Some(&branch) {
                    controllers[block].push(branch);
                }
            }
        }
        Self { positions, post_dominator, controllers }
    }
}
