//! Counting every edge of a function with counters on only some of them (Knuth; Ball and Larus).
//!
//! Add a node for the world outside, with an edge to the entry and one from each block in which a call
//! of the function may end. Then as much flows into each node as out of it, so the counts on the edges
//! of a spanning tree follow from the counts on the others. The tree takes the edges that are expected
//! to be the busiest, and all those to the outside: they cannot carry a counter, since `exit`, `longjmp`
//! and exceptions leave from the middle of a block. `setjmp` returning again is a negative flow on one.

use petgraph::unionfind::UnionFind;

use crate::layout::Slot;

/// Blocks are numbered from 0, the entry.
pub struct Flow {
    blocks: usize,
    /// The first is the one from outside to the entry. Outside is node `blocks`.
    edges: Vec<Edge>,
    exits: Vec<bool>,
}

struct Edge {
    from: usize,
    to: usize,
    counter: Option<Slot>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Counts {
    pub calls: u64,
    /// A block in which `setjmp` returns again is counted again.
    pub blocks: Vec<u64>,
    /// `(from, to, count)`, sorted.
    pub edges: Vec<(usize, usize, u64)>,
}

impl Counts {
    pub fn edge(&self, from: usize, to: usize) -> u64 {
        count_of(&self.edges, from, to)
    }
}

/// Looks an edge up in a list like [`Counts::edges`].
pub fn count_of(edges: &[(usize, usize, u64)], from: usize, to: usize) -> u64 {
    edges.binary_search_by_key(&(from, to), |edge| (edge.0, edge.1)).map_or(0, |at| edges[at].2)
}

impl Flow {
    /// `edges` are `(from, to, how often per call)`, and `exits` the blocks where a call may end.
    pub fn new(
        blocks: usize,
        mut edges: Vec<(usize, usize, f64)>,
        exits: impl IntoIterator<Item = usize>,
        mut new_slot: impl FnMut() -> Slot,
    ) -> Self {
        // Counting calls directly keeps the figures of a run that dies deep in a recursion.
        let mut flow = vec![Edge { from: blocks, to: 0, counter: Some(new_slot()) }];
        let mut tree = UnionFind::new(blocks + 1);
        let mut is_exit = vec![false; blocks];
        for from in exits {
            is_exit[from] = true;
            tree.union(from, blocks);
            flow.push(Edge { from, to: blocks, counter: None });
        }
        edges.sort_by(|a, b| b.2.total_cmp(&a.2));
        for (from, to, _) in edges {
            flow.push(Edge { from, to, counter: (!tree.union(from, to)).then(&mut new_slot) });
        }
        Self { blocks, edges: flow, exits: is_exit }
    }

    pub fn is_exit(&self, block: usize) -> bool {
        self.exits[block]
    }

    /// Each counter with its edge. The one that counts calls has no source.
    pub fn counters(&self) -> impl Iterator<Item = (Option<usize>, usize, Slot)> {
        let inside = |block| Some(block).filter(|&block| block != self.blocks);
        self.edges.iter().filter_map(move |edge| Some((inside(edge.from), edge.to, edge.counter?)))
    }

    /// A call that a crash cut short has flowed in but not out, which may put counts off by one.
    pub fn solve(&self, slots: &[u64]) -> Counts {
        // For each node: inflow less outflow so far, its unsolved edges, and the sum of their indices,
        // which names the last one.
        let mut nodes = vec![(0i64, 0usize, 0usize); self.blocks + 1];
        let mut flows = vec![0i64; self.edges.len()];
        for (index, edge) in self.edges.iter().enumerate() {
            flows[index] = edge.counter.map_or(0, |slot| slots[slot.0] as i64);
            for (node, sign) in [(edge.from, -1), (edge.to, 1)] {
                let (surplus, unsolved, sum) = &mut nodes[node];
                *surplus += sign * flows[index];
                if edge.counter.is_none() {
                    (*unsolved, *sum) = (*unsolved + 1, *sum + index);
                }
            }
        }
        for start in 0..self.blocks {
            let mut leaf = start;
            while leaf != self.blocks && nodes[leaf].1 == 1 {
                let (surplus, _, index) = std::mem::take(&mut nodes[leaf]);
                let Edge { from, to, .. } = self.edges[index];
                (flows[index], leaf) = if from == leaf { (surplus, to) } else { (-surplus, from) };
                let next = &mut nodes[leaf];
                *next = (next.0 + surplus, next.1 - 1, next.2 - index);
            }
        }

        let (mut entered, mut left) = (vec![0; self.blocks], vec![0; self.blocks]);
        let mut edges = Vec::new();
        for (edge, &flow) in self.edges.iter().zip(&flows).filter(|(edge, _)| edge.to != self.blocks) {
            let count = flow.max(0) as u64;
            entered[edge.to] += count;
            if edge.from != self.blocks {
                left[edge.from] += count;
                edges.push((edge.from, edge.to, count));
            }
        }
        edges.sort_unstable();
        let blocks = entered.into_iter().zip(left).map(|(entered, left)| entered.max(left)).collect();
        Counts { calls: flows[0] as u64, blocks, edges }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn recovers_every_count_of_random_walks() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let blocks = random.usize(2..12);
            let pairs: BTreeSet<_> =
                (0..2 * blocks).map(|_| (random.usize(..blocks), random.usize(1..blocks))).collect();
            let successors = |block| pairs.iter().filter(move |pair| pair.0 == block).map(|pair| pair.1);
            let exits: BTreeSet<_> =
                (0..blocks).filter(|&block| successors(block).count() == 0 || random.u8(..3) == 0).collect();
            let mut slots = Vec::new();
            let weighted = pairs.iter().map(|&(from, to)| (from, to, random.f64())).collect();
            let flow = Flow::new(blocks, weighted, exits.iter().copied(), || {
                slots.push(0);
                Slot(slots.len() - 1)
            });

            let mut taken: BTreeMap<_, _> = pairs.iter().map(|&pair| (pair, 0)).collect();
            let mut expected = Counts { calls: 0, blocks: vec![0; blocks], edges: Vec::new() };
            for _ in 0..20 {
                let mut walk = vec![0];
                while let Some(next) = random.choice(successors(walk[walk.len() - 1]).collect::<Vec<_>>())
                    && walk.len() < 30
                {
                    walk.push(next);
                }
                let stops: Vec<_> = (0..walk.len()).filter(|&at| exits.contains(&walk[at])).collect();
                let Some(last) = random.choice(stops) else { continue };
                expected.calls += 1;
                walk[..=last].iter().for_each(|&block| expected.blocks[block] += 1);
                walk[..=last].windows(2).for_each(|step| *taken.entry((step[0], step[1])).or_default() += 1);
            }
            for (from, to, slot) in flow.counters() {
                slots[slot.0] = from.map_or(expected.calls, |from| taken[&(from, to)]);
            }
            expected.edges = taken.into_iter().map(|((from, to), count)| (from, to, count)).collect();
            assert_eq!(flow.solve(&slots), expected);
        }
    }
}
