//! Partitions with replication, by annealing. An operation that is on no recurrence with others may run in every
//! cluster that reads it, which trades units for transfers.

use fastrand::Rng;

use super::anneal::accepts;
use super::partition::{Partition, clusters_of};
use super::problem::{Edge, Problem};

/// What each flaw costs.
const OVERLOAD: i32 = 120;
const LINK_EXCESS: i32 = 60;
const BROKEN_RECURRENCE: i32 = 150;
const MISSING_REGISTER: i32 = 16;
const TRANSFER: i32 = 10;
const INSTANCE: i32 = 3;
/// The temperatures of the first step and of the last.
const HOT: i32 = 30;
const COLD: i32 = 2;

struct Search<'a> {
    partition: Partition<'a>,
    ii: i32,
    /// For each operation, its edges on recurrences that have little room for links, each with a penalty.
    tight: Vec<Vec<(Edge, i32)>>,
    penalties: i32,
    /// A guess at the cycles for which each result holds a register, and their sum in each cluster.
    lives: Vec<i32>,
    lifetimes: Vec<i32>,
    /// The masks to restore.
    log: Vec<(usize, u8)>,
}

pub fn anneal_partition(problem: &Problem, ii: i32, start: &[u8], steps: u64, rng: &mut Rng) -> Vec<u8> {
    let link = problem.link_delay();
    let mut tight = vec![Vec::new(); problem.len()];
    // A cycle that leaves a cluster must come back, so it needs room for two links.
    for (edge, slack) in problem.tight_edges(ii, 4 * link) {
        let penalty = if slack < 2 * link { BROKEN_RECURRENCE } else { TRANSFER };
        [edge.from, edge.to].into_iter().for_each(|end| tight[end].push((edge, penalty)));
    }
    let life = |value: usize| {
        let distances = problem.users[value].iter().map(|&(user, input)| problem.wants[user][input].distance);
        distances.max().map_or(0, |distance| (distance * ii).max(1 + problem.users[value].len() as i32))
    };
    let mut search = Search {
        partition: Partition::new(problem, &vec![0; problem.len()]),
        ii,
        tight,
        penalties: 0,
        lives: (0..problem.len()).map(life).collect(),
        lifetimes: vec![0; problem.clusters],
        log: Vec::new(),
    };
    start.iter().enumerate().for_each(|(operation, &mask)| search.set(operation, mask));
    let mut cost = search.cost();
    let mut best = (cost, start.to_vec());
    for step in 0..steps {
        search.log.clear();
        search.vary(rng);
        let (now, temperature) = (search.cost(), HOT - ((HOT - COLD) as u64 * step / steps) as i32);
        if accepts(now - cost, temperature, rng) {
            cost = now;
            if cost < best.0 {
                best.0 = cost;
                best.1.clone_from(&search.partition.masks);
            }
        } else {
            (0..search.log.len()).rev().for_each(|at| search.set(search.log[at].0, search.log[at].1));
        }
    }
    best.1
}

impl Search<'_> {
    fn set(&mut self, operation: usize, mask: u8) {
        self.log.push((operation, self.partition.masks[operation]));
        for sign in [-1, 1] {
            let partition = &self.partition;
            let cut = self.tight[operation].iter().filter(|tight| partition.cuts(&tight.0));
            let instances = partition.masks[operation].count_ones() as i32;
            self.penalties += sign * (cut.map(|tight| tight.1).sum::<i32>() + INSTANCE * instances);
            clusters_of(partition.masks[operation])
                .for_each(|cluster| self.lifetimes[cluster] += sign * self.lives[operation]);
            if sign < 0 {
                self.partition.set(operation, mask);
            }
        }
    }

    fn cost(&self) -> i32 {
        let (partition, ii) = (&self.partition, self.ii);
        // Lifetimes never pack perfectly.
        let room = partition.problem.vliw.registers as i32 * ii * 3 / 4;
        let lacking = |cluster: usize| {
            let imported = partition.imports[cluster] * ii.min(4);
            (self.lifetimes[cluster] + partition.invariants[cluster] * ii + imported - room).max(0)
        };
        OVERLOAD * partition.overload(ii)
            + LINK_EXCESS * partition.link_excess(ii)
            + MISSING_REGISTER * (0..self.lifetimes.len()).map(lacking).sum::<i32>() / ii
            + TRANSFER * partition.transfers
            + self.penalties
    }

    fn vary(&mut self, rng: &mut Rng) {
        let problem = self.partition.problem;
        let operation = rng.usize(..problem.len());
        let mask = self.partition.masks[operation];
        let target = match rng.choice(
            problem.into[operation]
                .iter()
                .chain(&problem.out_of[operation])
                .filter(|edge| edge.carries)
                .take(8)
                .collect::<smallvec::SmallVec<[_; 8]>>(),
        ) {
            Some(edge) if rng.u8(..4) > 0 => self.partition.masks[edge.from] | self.partition.masks[edge.to],
            _ => 0,
        };
        let cluster = pick(target & !mask, rng).unwrap_or_else(|| rng.usize(..problem.clusters));
        match rng.u8(..8) {
            0 | 1 if problem.is_replicable(operation) => {
                self.replicate(operation, self.partition.wanting(operation), rng)
            }
            2 if mask.count_ones() > 1 => {
                self.relocate(operation, mask & !(1 << pick(mask, rng).unwrap_or(0)), rng)
            }
            3 | 4 if mask.count_ones() == 1 => {
                let alike = |&other: &usize| {
                    self.partition.masks[other] == 1 << cluster
                        && problem.timings[other].kinds == problem.timings[operation].kinds
                };
                let first = rng.usize(..problem.len());
                let other = (first..problem.len()).chain(0..first).find(alike);
                self.relocate(operation, 1 << cluster, rng);
                other.into_iter().for_each(|other| self.relocate(other, mask, rng));
            }
            _ => self.relocate(operation, 1 << cluster, rng),
        }
    }

    /// Copies an operation into more clusters, and often what it reads as well.
    fn replicate(&mut self, operation: usize, clusters: u8, rng: &mut Rng) {
        let problem = self.partition.problem;
        let added = clusters & !self.partition.masks[operation];
        self.set(operation, self.partition.masks[operation] | added);
        for edge in problem.into[operation].iter().filter(|edge| added != 0 && edge.carries) {
            if problem.is_replicable(edge.from) && rng.u8(..4) > 0 {
                self.replicate(edge.from, added, rng);
            }
        }
    }

    /// Moves an operation. Suppliers that only it reads, and replicas, often follow.
    fn relocate(&mut self, operation: usize, mask: u8, rng: &mut Rng) {
        let problem = self.partition.problem;
        if mask == self.partition.masks[operation] {
            return;
        }
        self.set(operation, mask);
        for edge in problem.into[operation].iter().filter(|edge| edge.carries && edge.from != operation) {
            let (wanting, own) = (self.partition.wanting(edge.from), self.partition.masks[edge.from]);
            let follows = match problem.is_replicable(edge.from) {
                true => {
                    own.count_ones() > 1
                        || wanting.count_ones() == 1
                        || !problem.into[edge.from].iter().any(|edge| edge.carries && edge.from != edge.to)
                }
                false => wanting.count_ones() == 1,
            };
            if follows && self.log.len() < 32 && rng.u8(..4) > 0 {
                self.relocate(edge.from, wanting, rng);
            }
        }
    }
}

fn pick(mask: u8, rng: &mut Rng) -> Option<usize> {
    (mask != 0).then(|| clusters_of(mask).nth(rng.usize(..mask.count_ones() as usize)))?
}
