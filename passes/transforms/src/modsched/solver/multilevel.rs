//! Multilevel partitioning, as GP (Aletà and others, MICRO 2001) and PSP (PACT 2002) do it.
//!
//! Edges are weighed by what a link's delay on them would cost, and then by their lack of slack. Maximum-weight
//! matchings fuse the graph until there is a node for each cluster. From the coarsest level to the finest, nodes
//! then move between clusters while that shortens the estimated time of the loop. The two differ in that estimate.

use std::collections::BTreeMap;

use mwmatching::{Matching, SENTINEL};

use super::estimate::{Estimate, Estimator, ITERATIONS};
use super::partition::{Partition, clusters_of};
use super::problem::Problem;

/// Pairs of nodes are also exchanged at levels of at most this many.
const EXCHANGE_NODES: usize = 12;

/// A level's nodes, each a set of operations.
type Level = Vec<Vec<usize>>;

/// A partition for `ii`. With one that could not be scheduled, only its own sets are coarsened, so that refining
/// starts from it again.
pub fn partition<'a>(
    problem: &'a Problem,
    ii: i32,
    failed: Option<&[u8]>,
    estimator: &mut Estimator<'a>,
) -> Vec<u8> {
    let levels = coarsen(problem, ii, failed);
    let mut masks = failed.map_or_else(|| vec![0; problem.len()], <[u8]>::to_vec);
    let coarsest = levels.last().expect("the graph is a level");
    for (cluster, members) in coarsest.iter().enumerate().filter(|_| failed.is_none()) {
        members.iter().for_each(|&member| masks[member] = 1 << cluster);
    }
    let mut partition = Partition::new(problem, &masks);
    let mut refiner =
        Refiner { ii, best: estimator.estimate(&partition, ii), estimator, partition: &mut partition };
    levels.iter().rev().for_each(|level| refiner.refine(level));
    partition.masks
}

fn weights(problem: &Problem, ii: i32) -> Vec<(usize, usize, i64)> {
    let link = problem.link_delay();
    let [depth, height] = [true, false].map(|forwards| problem.longest_paths(forwards, |edge| edge.gap(ii)));
    let length = depth.iter().copied().max().unwrap_or(0);
    let tight = problem.tight_edges(ii, link);
    let edges = problem.edges().filter(|edge| edge.carries && edge.from != edge.to);
    let weigh = |edge: &super::problem::Edge| {
        let slack = (length - depth[edge.from] - edge.gap(ii) - height[edge.to]).clamp(0, length);
        let on_cycle = tight.iter().find(|(tight, _)| (tight.from, tight.to) == (edge.from, edge.to));
        let delay = (ITERATIONS - 1) * i64::from(on_cycle.map_or(0, |found| link - found.1))
            + i64::from((link - slack).max(0));
        (edge.from, edge.to, delay * i64::from(length + 1) + i64::from(length - slack + 1))
    };
    edges.map(weigh).collect()
}

/// The levels, the graph itself first.
fn coarsen(problem: &Problem, ii: i32, within: Option<&[u8]>) -> Vec<Level> {
    let mut edges = weights(problem, ii);
    edges.retain(|&(from, to, _)| within.is_none_or(|masks| masks[from] == masks[to]));
    let mut level: Level = (0..problem.len()).map(|operation| vec![operation]).collect();
    let mut levels = vec![level.clone()];
    while level.len() > problem.clusters {
        let mut between = BTreeMap::<_, i64>::new();
        for &(from, to, weight) in edges.iter().filter(|edge| edge.0 != edge.1) {
            *between.entry((from.min(to), from.max(to))).or_default() += weight;
        }
        // The matching works in 32 bits, and doubles them.
        let bounded = between.iter().map(|(&(from, to), &weight)| (from, to, weight.min(1 << 28) as i32));
        let mates = Matching::new(bounded.collect()).solve();
        let mut pairs: Vec<_> =
            mates.into_iter().enumerate().filter(|&(own, mate)| mate != SENTINEL && own < mate).collect();
        pairs.sort_by_key(|pair| -between[pair]);
        if pairs.is_empty() {
            // Parts that nothing joins: the smallest go together.
            let set = |node: usize| within.map(|masks| masks[level[node][0]]);
            let mut nodes: Vec<_> = (0..level.len()).collect();
            nodes.sort_by_key(|&node| (set(node), level[node].len()));
            let sets = nodes.chunk_by(|&first, &second| set(first) == set(second));
            pairs.extend(sets.flat_map(|nodes| {
                nodes.chunks_exact(2).take(nodes.len().div_ceil(4)).map(|pair| (pair[0], pair[1]))
            }));
        }
        pairs.truncate(level.len() - problem.clusters);
        let mut leader: Vec<_> = (0..level.len()).collect();
        for (kept, fused) in pairs {
            let members = std::mem::take(&mut level[fused]);
            level[kept].extend(members);
            leader[fused] = kept;
        }
        let kept: Vec<_> = (0..level.len()).filter(|&node| leader[node] == node).collect();
        let renumbered = |node: usize| kept.partition_point(|&other| other < leader[node]);
        edges = between
            .into_iter()
            .map(|((from, to), weight)| (renumbered(from), renumbered(to), weight))
            .collect();
        level.retain(|members| !members.is_empty());
        // A hub fuses with one neighbour at a time, and levels that hardly differ are not worth refining.
        if 3 * level.len() <= 2 * levels[levels.len() - 1].len() || level.len() == problem.clusters {
            levels.push(level.clone());
        }
    }
    levels
}

struct Refiner<'r, 'a> {
    ii: i32,
    best: Estimate,
    estimator: &'r mut Estimator<'a>,
    partition: &'r mut Partition<'a>,
}

impl Refiner<'_, '_> {
    fn refine(&mut self, level: &Level) {
        loop {
            let before = self.best;
            for members in level {
                let targets = self.targets(members);
                let trials = clusters_of(targets)
                    .filter_map(|target| Some((self.trial(&[(members, 1 << target)])?, target)));
                if let Some((estimate, target)) = trials.min() {
                    self.adopt(estimate, &[(members, 1 << target)]);
                }
            }
            for (at, first) in level.iter().enumerate().filter(|_| level.len() <= EXCHANGE_NODES) {
                for second in &level[..at] {
                    let moves =
                        [(first, self.partition.masks[second[0]]), (second, self.partition.masks[first[0]])];
                    if let Some(estimate) = (moves[0].1 != moves[1].1).then(|| self.trial(&moves)).flatten() {
                        self.adopt(estimate, &moves);
                    }
                }
            }
            if self.best.overload == before.overload && self.best.time == before.time {
                return;
            }
        }
    }

    /// The clusters of a node's neighbours, or any if it has none outside itself or a cluster is too full.
    fn targets(&self, members: &[usize]) -> u8 {
        let (problem, masks) = (self.partition.problem, &self.partition.masks);
        let edges =
            members.iter().flat_map(|&member| problem.into[member].iter().chain(&problem.out_of[member]));
        let near =
            edges.filter(|edge| edge.carries).fold(0, |near, edge| near | masks[edge.from] | masks[edge.to]);
        let anywhere = self.best.overload > 0 || self.best.spills > 0 && members.len() > 1 || near == 0;
        (if anywhere { u8::MAX >> (8 - problem.clusters) } else { near }) & !masks[members[0]]
    }

    fn apply(&mut self, moves: &[(&Vec<usize>, u8)]) {
        for &(members, mask) in moves {
            members.iter().for_each(|&member| self.partition.set(member, mask));
        }
    }

    fn adopt(&mut self, estimate: Estimate, moves: &[(&Vec<usize>, u8)]) {
        self.apply(moves);
        self.best = estimate;
    }

    /// The estimate after some moves, if it is better.
    fn trial(&mut self, moves: &[(&Vec<usize>, u8)]) -> Option<Estimate> {
        let back: Vec<_> =
            moves.iter().map(|&(members, _)| (members, self.partition.masks[members[0]])).collect();
        self.apply(moves);
        // No estimate is below what the links alone take.
        let least =
            (self.partition.overload(self.ii), (ITERATIONS - 1) * i64::from(self.partition.link_bound()));
        let estimate = (least <= (self.best.overload, self.best.time))
            .then(|| self.estimator.estimate(self.partition, self.ii));
        self.apply(&back);
        estimate.filter(|&estimate| estimate < self.best)
    }
}
