//! How long a loop would take under a partition. GP asks the graph, with a link's delay on each edge that is cut.
//! PSP builds a pseudo-schedule.

use num_integer::Integer;

use super::partition::{Partition, clusters_of};
use super::problem::{Edge, Problem};
use super::table::Table;
use crate::modsched::graph::Role;

/// The trip count that estimates assume.
pub const ITERATIONS: i64 = 100;

/// Lower is better, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Estimate {
    pub overload: i32,
    pub time: i64,
    /// GP: the transfers. PSP: the lifetimes of the fullest cluster.
    tie: i32,
    transfers: i32,
    pub spills: i32,
}

pub struct Estimator<'a> {
    problem: &'a Problem<'a>,
    /// The scheduler's order, if pseudo-schedules are wanted.
    order: Option<&'a [usize]>,
    /// For the interval last asked about.
    scratch: Option<(i32, Table, Vec<i32>)>,
    pub work: u64,
}

impl<'a> Estimator<'a> {
    pub fn new(problem: &'a Problem<'a>, order: Option<&'a [usize]>) -> Self {
        Self { problem, order, scratch: None, work: 0 }
    }

    pub fn estimate(&mut self, partition: &Partition, ii: i32) -> Estimate {
        let problem = self.problem;
        self.work += (problem.len() + problem.graph.orders.len() / 8) as u64;
        let Some(order) = self.order else { return from_graph(partition, ii) };
        self.scratch.take_if(|scratch| scratch.0 != ii);
        let fresh = || (ii, Table::new(problem, ii), problem.longest_paths(true, |edge| edge.gap(ii)));
        let (_, table, depths) = self.scratch.get_or_insert_with(fresh);
        table.clear();
        let (times, sent) = (vec![UNPLACED; problem.len()], vec![UNPLACED; problem.len()]);
        let mut pseudo = Pseudo {
            problem,
            partition,
            ii,
            link: problem.link_delay(),
            table,
            times,
            sent,
            stretch: 0,
            misfits: 0,
        };
        order.iter().for_each(|&operation| pseudo.place(operation, depths[operation]));
        pseudo.estimate()
    }
}

fn from_graph(partition: &Partition, ii: i32) -> Estimate {
    let (problem, link) = (partition.problem, partition.problem.link_delay());
    let delay = |edge: &Edge| if partition.cuts(edge) { link } else { 0 };
    let mut interval = ii.max(partition.link_bound());
    for members in problem.components.iter().filter(|members| members.len() > 1) {
        while let Err(cycle) = problem.earliest_times(members, interval, delay) {
            let length: i32 = cycle.iter().map(|edge| edge.delay + delay(edge)).sum();
            interval = Integer::div_ceil(&length, &cycle.iter().map(|edge| edge.distance).sum());
        }
    }
    let length =
        problem.longest_paths(true, |edge| edge.gap(interval) + delay(edge)).into_iter().max().unwrap_or(0);
    let (time, transfers) = ((ITERATIONS - 1) * i64::from(interval) + i64::from(length), partition.transfers);
    Estimate { overload: partition.overload(ii), time, tie: transfers, transfers, spills: 0 }
}

const UNPLACED: i32 = i32::MIN;

/// A schedule that follows the partition strictly and never fails. What does not fit is placed all the same, and
/// paid for in time and in lifetimes.
struct Pseudo<'a> {
    problem: &'a Problem<'a>,
    partition: &'a Partition<'a>,
    ii: i32,
    link: i32,
    table: &'a mut Table,
    times: Vec<i32>,
    /// When each value that is transferred leaves.
    sent: Vec<i32>,
    /// How far the interval must grow for the dependences that were broken.
    stretch: i32,
    /// The operations that found no free unit.
    misfits: i32,
}

impl Pseudo<'_> {
    fn cluster(&self, operation: usize) -> usize {
        self.partition.masks[operation].trailing_zeros() as usize
    }

    /// Books a value's transfer at the free time nearest to `from`.
    fn send(&mut self, value: usize, from: i32, forwards: bool) -> i32 {
        let timing = self.problem.timing(Role::Transfer, value);
        self.sent[value] = from;
        if self.problem.vliw.buses > 0 && self.table.left(self.table.bus()) > 0 {
            self.sent[value] = self.table.nearest(0, timing, from, forwards).0;
            self.table.book(self.table.bus(), self.sent[value], timing.occupancy as i32, 1);
        }
        self.sent[value]
    }

    fn place(&mut self, operation: usize, depth: i32) {
        let (problem, ii) = (self.problem, self.ii);
        let (mut early, mut late, mut leaves_by) = (UNPLACED, i32::MAX, i32::MAX);
        for edge in &problem.into[operation] {
            let (mut time, sent) = (self.times[edge.from], self.sent[edge.from]);
            if time != UNPLACED {
                if self.partition.cuts(edge) {
                    let leaves =
                        if sent == UNPLACED { self.send(edge.from, time + edge.delay, true) } else { sent };
                    time = leaves + self.link - edge.delay;
                }
                early = early.max(time + edge.gap(ii));
            }
        }
        for edge in problem.out_of[operation].iter().filter(|edge| self.times[edge.to] != UNPLACED) {
            match self.partition.cuts(edge) {
                true => leaves_by = leaves_by.min(self.times[edge.to] + edge.distance * ii - self.link),
                false => late = late.min(self.times[edge.to] - edge.gap(ii)),
            }
        }
        let (timing, cluster) = (problem.timings[operation], self.cluster(operation));
        if leaves_by != i32::MAX {
            late = late.min(self.send(operation, leaves_by, false) - timing.latency as i32);
        }
        let (from, to) = match (early, late) {
            (UNPLACED, i32::MAX) => (depth, depth + ii),
            (UNPLACED, _) => (late, late - ii),
            _ => (early, early + ii),
        };
        let free = self.table.seek(cluster, timing, from, to);
        self.misfits += i32::from(free.is_none());
        let (time, unit) = free.unwrap_or((to, timing.each_kind().next()));
        self.table.book(self.table.unit(cluster, unit), time, timing.occupancy as i32, 1);
        self.stretch = self.stretch.max(time.saturating_sub(late));
        self.times[operation] = time;
    }

    fn estimate(&self) -> Estimate {
        let (problem, partition, ii) = (self.problem, self.partition, self.ii);
        let mut lifetimes: Vec<_> = partition.invariants.iter().map(|count| count * ii).collect();
        for value in (0..problem.len()).filter(|&value| !problem.users[value].is_empty()) {
            let (home, ready) =
                (self.cluster(value), self.times[value] + problem.timings[value].latency as i32);
            let mut last = [UNPLACED; kerf_machine::vliw::MOST_CLUSTERS];
            last[home] = self.sent[value].max(ready);
            for &(user, input) in &problem.users[value] {
                let want = problem.wants[user][input];
                let cluster = if want.kept { home } else { self.cluster(user) };
                last[cluster] = last[cluster].max(self.times[user] + want.distance * ii);
            }
            for cluster in clusters_of(partition.wanting(value) | 1 << home) {
                let arrival = if cluster == home { ready } else { self.sent[value] + self.link };
                lifetimes[cluster] += (last[cluster] - arrival).max(0) + 1;
            }
        }
        // A spill frees a register for about a round, and takes two slots of the cluster's memory units.
        let memory = problem.timing(Role::Reload, 0);
        let (mut interval, mut spills) = ((ii + self.stretch).max(partition.link_bound()), 0);
        for (cluster, &lifetime) in lifetimes.iter().enumerate() {
            let needed = Integer::div_ceil(&(lifetime - problem.vliw.registers as i32 * ii).max(0), &ii);
            let units = || memory.each_kind().map(|kind| self.table.unit(cluster, Some(kind)));
            let taken = 2 * needed + units().map(|unit| self.table.used[unit]).sum::<i32>();
            interval =
                interval.max(Integer::div_ceil(&taken, &units().map(|unit| self.table.capacity(unit)).sum()));
            spills += needed;
        }
        let length =
            self.times.iter().max().zip(self.times.iter().min()).map_or(0, |(last, first)| last - first);
        let stages = i64::from(length / ii + 1 + self.misfits + spills);
        Estimate {
            overload: partition.overload(ii),
            time: (ITERATIONS - 1 + stages) * i64::from(interval),
            tie: lifetimes.into_iter().max().unwrap_or(0),
            transfers: partition.transfers,
            spills,
        }
    }
}
