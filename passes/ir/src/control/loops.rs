//! The loop forest.
//!
//! A loop is a strongly connected component. Its header is its first block in reverse postorder, and
//! the loops inside it are the components that remain once the edges into the header are gone. That
//! gives the natural loops of reducible code, and covers every cycle of irreducible code too.
//!
//! An iteration begins on entering the loop and on each back edge, an edge from inside to the header. So
//! within one iteration, control passes through each block and inner loop directly inside at most once.

use std::path::Path;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::Cfg;
use crate::{BlockId, Location, Program, Table, ids};

ids! {
    /// A loop of one function. A loop's number is below those of the loops inside it.
    #[derive(serde::Serialize, serde::Deserialize)]
    pub LoopId;
}

#[derive(Debug)]
pub struct Loop {
    pub header: BlockId,
    pub parent: Option<LoopId>,
    /// 1 for an outermost loop.
    pub depth: u32,
    /// In reverse postorder, inner loops included.
    pub blocks: Vec<BlockId>,
    pub latches: Vec<BlockId>,
    /// Whether the header is the only way in.
    pub reducible: bool,
    /// The loops inside this one are those numbered after it, up to this.
    last_descendant: LoopId,
}

pub struct LoopForest {
    pub loops: Table<LoopId, Loop>,
    innermost: Table<BlockId, Option<LoopId>>,
}

impl std::ops::Index<LoopId> for LoopForest {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id]
    }
}

impl LoopForest {
    pub fn new(cfg: &Cfg) -> Self {
        let mut forest = Self { loops: Table::default(), innermost: Table::filled(cfg.blocks, None) };
        let mut position = Table::filled(cfg.blocks, 0);
        let mut pending = forest.cycles(cfg, &cfg.order, None, &mut position);
        while let Some((blocks, parent)) = pending.pop() {
            let id = LoopId(forest.loops.len() as u32);
            for &block in &blocks {
                forest.innermost[block] = Some(id);
            }
            let inside = |block: &BlockId| forest.innermost[*block] == Some(id);
            let header = blocks[0];
            let latches = cfg.predecessors[header].iter().copied().filter(inside).collect();
            let reducible = blocks[1..].iter().all(|&block| cfg.predecessors[block].iter().all(inside));
            pending.extend(forest.cycles(cfg, &blocks, Some(id), &mut position));
            let depth = parent.map_or(1, |parent| forest[parent].depth + 1);
            forest.loops.push(Loop {
                header,
                parent,
                depth,
                blocks,
                latches,
                reducible,
                last_descendant: id,
            });
        }
        for id in forest.loops.ids().iter().rev() {
            if let Some(parent) = forest[id].parent {
                forest.loops[parent].last_descendant =
                    forest[parent].last_descendant.max(forest[id].last_descendant);
            }
        }
        forest
    }

    /// The cyclic components of `blocks`, the body of `within`, from the last in the function to the first.
    fn cycles(
        &self,
        cfg: &Cfg,
        blocks: &[BlockId],
        within: Option<LoopId>,
        position: &mut Table<BlockId, u32>,
    ) -> Vec<(Vec<BlockId>, Option<LoopId>)> {
        let mut graph = DiGraph::<(), ()>::new();
        for &block in blocks {
            position[block] = graph.add_node(()).index() as u32;
        }
        for &from in blocks {
            let kept =
                cfg.successors[from].iter().filter(|&&to| self.innermost[to] == within && to != blocks[0]);
            graph.extend_with_edges(kept.map(|&to| (position[from], position[to])));
        }
        let mut cycles = kosaraju_scc(&graph);
        cycles.retain(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]));
        cycles.iter_mut().for_each(|nodes| nodes.sort_unstable());
        cycles.sort_unstable_by_key(|nodes| std::cmp::Reverse(nodes[0]));
        cycles.iter().map(|nodes| (nodes.iter().map(|node| blocks[node.index()]).collect(), within)).collect()
    }

    pub fn innermost(&self, block: BlockId) -> Option<LoopId> {
        self.innermost[block]
    }

    pub fn depth(&self, block: BlockId) -> u32 {
        self.innermost[block].map_or(0, |id| self[id].depth)
    }

    /// `start`, then the loops around it, outwards.
    pub fn outwards(&self, start: Option<LoopId>) -> impl Iterator<Item = LoopId> {
        std::iter::successors(start, |&id| self[id].parent)
    }

    /// Whether `inner` is `outer` or lies inside it.
    pub fn encloses(&self, outer: LoopId, inner: LoopId) -> bool {
        (outer..=self[outer].last_descendant).contains(&inner)
    }

    /// The numbers of a loop and of those inside it.
    pub fn numbers(&self, id: LoopId) -> std::ops::RangeInclusive<u32> {
        id.0..=self[id].last_descendant.0
    }

    pub fn is_innermost(&self, id: LoopId) -> bool {
        self[id].last_descendant == id
    }

    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        self.innermost[block].is_some_and(|inner| self.encloses(id, inner))
    }

    /// The innermost loop that holds both blocks.
    pub fn common(&self, first: BlockId, second: BlockId) -> Option<LoopId> {
        self.outwards(self.innermost[first]).find(|&id| self.contains(id, second))
    }

    /// The loop that `block` is the header of.
    pub fn headed_by(&self, block: BlockId) -> Option<LoopId> {
        self.innermost[block].filter(|&id| self[id].header == block)
    }

    /// The loop that the edge is a back edge of.
    pub fn back_edge(&self, from: BlockId, to: BlockId) -> Option<LoopId> {
        self.headed_by(to).filter(|&id| self.contains(id, from))
    }

    /// The edges that leave the loop.
    pub fn exits<'a>(&'a self, cfg: &'a Cfg, id: LoopId) -> impl Iterator<Item = (BlockId, BlockId)> + 'a {
        let edges =
            self[id].blocks.iter().flat_map(|&from| cfg.successors[from].iter().map(move |&to| (from, to)));
        edges.filter(move |&(_, to)| !self.contains(id, to))
    }

    /// How a user would name the loop: `FILE:LINE`, or without debug information `%BLOCK`.
    pub fn place(&self, program: &Program, id: LoopId) -> String {
        match self.location(program, id) {
            Some(at) => format!("{}:{}", program.metadata.files[at.file], at.line),
            None => format!("%{}", program.block_label(self[id].header)),
        }
    }

    /// Whether `wanted` names the loop.
    pub fn is_at(&self, program: &Program, id: LoopId, wanted: &str) -> bool {
        names_loop(wanted, &self.place(program, id), &program.block_label(self[id].header))
    }

    /// Where the loop begins in the source.
    pub fn location(&self, program: &Program, id: LoopId) -> Option<Location> {
        let stated = self[id].latches.iter().find_map(|&latch| program[latch].loop_location);
        stated.or_else(|| program.location_near(program.terminator(self[id].header)))
    }
}

/// Whether `wanted` names the loop with this [place](LoopForest::place) and header. Folders may be left out.
pub fn names_loop(wanted: &str, place: &str, header: &str) -> bool {
    let same_place = Path::new(place).ends_with(wanted) || Path::new(wanted).ends_with(place);
    same_place && !wanted.is_empty() || wanted.strip_prefix('%') == Some(header)
}
