//! Which clusters execute each operation, and what that asks of their units and of the links between them.

use num_integer::Integer;

use super::problem::Problem;

pub struct Partition<'a> {
    pub problem: &'a Problem<'a>,
    /// A bit for each cluster; more than one for a replicated operation.
    pub masks: Vec<u8>,
    /// By value and cluster, the inputs there that want it.
    wanted: Vec<u16>,
    /// For each value, the clusters that want it.
    wanting: Vec<u8>,
    /// By cluster and pool, the cycles taken.
    pub loads: Vec<i32>,
    /// The values that some other cluster needs.
    pub transfers: i32,
    /// For each cluster, the values that it needs from others, and the invariants that it needs.
    pub imports: Vec<i32>,
    pub invariants: Vec<i32>,
}

pub fn clusters_of(mut mask: u8) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let cluster = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        cluster
    })
}

impl<'a> Partition<'a> {
    pub fn new(problem: &'a Problem<'a>, masks: &[u8]) -> Self {
        let (values, clusters) = (problem.users.len(), problem.clusters);
        let mut partition = Self {
            problem,
            masks: vec![0; problem.len()],
            wanted: vec![0; values * clusters],
            wanting: vec![0; values],
            loads: vec![0; clusters * problem.pools.len()],
            transfers: 0,
            imports: vec![0; clusters],
            invariants: vec![0; clusters],
        };
        masks.iter().enumerate().for_each(|(operation, &mask)| partition.set(operation, mask));
        partition
    }

    /// The clusters in which other operations read a value.
    pub fn wanting(&self, value: usize) -> u8 {
        self.wanting[value]
    }

    pub fn set(&mut self, operation: usize, mask: u8) {
        let (problem, before) = (self.problem, self.masks[operation]);
        self.count(operation, -1);
        self.masks[operation] = mask;
        self.count(operation, 1);
        for cluster in clusters_of(before ^ mask) {
            let sign = if mask >> cluster & 1 != 0 { 1 } else { -1 };
            for (load, pool) in self.loads[cluster * problem.pools.len()..].iter_mut().zip(&problem.pools) {
                *load += sign * pool.share(problem.timings[operation]);
            }
            for want in problem.wants[operation].iter().filter(|want| !want.kept && want.value != operation) {
                let wanted = &mut self.wanted[want.value * problem.clusters + cluster];
                *wanted = wanted.wrapping_add_signed(sign as i16);
                if *wanted == u16::from(sign > 0) {
                    self.count(want.value, -1);
                    self.wanting[want.value] ^= 1 << cluster;
                    self.count(want.value, 1);
                }
            }
        }
    }

    fn count(&mut self, value: usize, sign: i32) {
        let Some(&mask) = self.masks.get(value) else {
            return clusters_of(self.wanting[value]).for_each(|cluster| self.invariants[cluster] += sign);
        };
        let lacking = self.wanting[value] & !mask;
        self.transfers += sign * i32::from(lacking != 0);
        clusters_of(lacking).for_each(|cluster| self.imports[cluster] += sign);
    }

    /// Each cluster's load on each pool, with the units that it has for it.
    pub fn demands(&self) -> impl Iterator<Item = (i32, i32)> {
        self.loads.iter().zip(self.problem.pools.iter().cycle()).map(|(&load, pool)| (load, pool.units))
    }

    /// The cycles of work that do not fit their cluster's units.
    pub fn overload(&self, ii: i32) -> i32 {
        self.demands().map(|(load, units)| (load - units * ii).max(0)).sum()
    }

    /// The transfers that do not fit the links.
    pub fn link_excess(&self, ii: i32) -> i32 {
        let vliw = self.problem.vliw;
        let beyond_paths = self.imports.iter().map(|imports| (imports - vliw.cross_paths as i32 * ii).max(0));
        let on_buses = beyond_paths.sum::<i32>().min(self.transfers);
        (on_buses - vliw.buses as i32 * ii / vliw.bus_latency as i32).max(0)
    }

    /// The least interval at which the links carry the transfers.
    pub fn link_bound(&self) -> i32 {
        let vliw = self.problem.vliw;
        let most = self.imports.iter().copied().max().unwrap_or(0);
        let ways = [(self.transfers * vliw.bus_latency as i32, vliw.buses), (most, vliw.cross_paths)];
        ways.iter()
            .filter(|way| way.1 > 0)
            .map(|way| Integer::div_ceil(&way.0, &(way.1 as i32)))
            .min()
            .unwrap_or(0)
    }

    /// Whether an edge that carries a value leads to a cluster that does not compute it.
    pub fn cuts(&self, edge: &super::problem::Edge) -> bool {
        edge.carries && self.masks[edge.to] & !self.masks[edge.from] != 0
    }
}
