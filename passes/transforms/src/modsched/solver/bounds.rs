//! The bounds that resources and recurrences put on the interval, and the slack that recurrences leave.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use num_integer::Integer;

use super::problem::{Edge, Problem};

#[derive(Default)]
pub struct Bounds {
    pub resources: i32,
    /// Of each component; 0 for one with no cycle.
    pub recurrences: Vec<i32>,
}

impl Bounds {
    pub fn new(problem: &Problem) -> Self {
        let pools = problem.pools.iter().map(|pool| {
            let work: i32 = problem.timings.iter().map(|&timing| pool.share(timing)).sum();
            Integer::div_ceil(&work, &(pool.units * problem.clusters as i32))
        });
        let recurrence = |members: &Vec<usize>| {
            let longest =
                |&member: &usize| problem.inner_edges(member).map(|edge| edge.delay).max().unwrap_or(0);
            let (mut low, mut high) = (0, members.iter().map(longest).sum());
            while low < high {
                let ii = (low + high) / 2;
                match problem.earliest_times(members, ii, |_| 0) {
                    Ok(_) => high = ii,
                    Err(_) => low = ii + 1,
                }
            }
            low
        };
        Self {
            resources: pools.max().unwrap_or(1),
            recurrences: problem.components.iter().map(recurrence).collect(),
        }
    }

    pub fn recurrence(&self) -> i32 {
        self.recurrences.iter().copied().max().unwrap_or(0)
    }

    pub fn mii(&self) -> i32 {
        self.resources.max(self.recurrence())
    }
}

impl Problem<'_> {
    /// The edges from an operation that stay in its component.
    pub fn inner_edges(&self, from: usize) -> impl Iterator<Item = &Edge> {
        self.out_of[from].iter().filter(move |edge| self.component[edge.to] == self.component[from])
    }

    /// Times that satisfy the edges among one component's `members`, each lengthened by `extra`, or else a cycle
    /// that is too long for `ii`.
    pub fn earliest_times(
        &self,
        members: &[usize],
        ii: i32,
        extra: impl Fn(&Edge) -> i32,
    ) -> Result<Vec<i32>, Vec<Edge>> {
        let (mut times, mut cause) = (vec![0; self.len()], vec![None::<Edge>; self.len()]);
        loop {
            let mut raised = None;
            for edge in members.iter().flat_map(|&member| self.inner_edges(member)) {
                let time = times[edge.from] + edge.gap(ii) + extra(edge);
                if time > times[edge.to] {
                    (times[edge.to], cause[edge.to], raised) = (time, Some(*edge), Some(edge.to));
                }
            }
            let Some(raised) = raised else { return Ok(times) };
            // Causes can only run in a circle along a cycle of positive length.
            let causes = |from: usize| std::iter::successors(cause[from], |edge| cause[edge.from]);
            if let Some(last) = causes(raised).nth(members.len()) {
                let length = 1 + causes(last.to).take_while(|edge| edge.from != last.to).count();
                let mut cycle: Vec<_> = causes(last.to).take(length).collect();
                cycle.reverse();
                return Err(cycle);
            }
        }
    }

    /// A cycle that sets the recurrence bound, from its first operation on; empty if there is none.
    pub fn critical_cycle(&self) -> Vec<Edge> {
        let bound = self.bounds.recurrence();
        let worst = self.bounds.recurrences.iter().rposition(|&each| each == bound && each > 0);
        let cycle = worst.and_then(|at| self.earliest_times(&self.components[at], bound - 1, |_| 0).err());
        let mut cycle = cycle.unwrap_or_default();
        let first = (0..cycle.len()).min_by_key(|&at| cycle[at].from).unwrap_or(0);
        cycle.rotate_left(first);
        cycle
    }

    /// For each member, the least slack on a path to it from `start` (or from it, if not `forwards`), up to `limit`.
    /// Slack is measured against `times`, which must satisfy the component's edges.
    pub fn path_slack(&self, start: usize, times: &[i32], ii: i32, forwards: bool, limit: i32) -> Vec<i32> {
        let mut slack = vec![limit; self.len()];
        let mut pending = BinaryHeap::from([Reverse((0, start))]);
        slack[start] = 0;
        while let Some(Reverse((so_far, at))) = pending.pop() {
            let edges = if forwards { &self.out_of[at] } else { &self.into[at] };
            for edge in edges.iter().filter(|edge| self.component[edge.from] == self.component[edge.to]) {
                let next = if forwards { edge.to } else { edge.from };
                let through = so_far + times[edge.to] - times[edge.from] - edge.gap(ii);
                if through < slack[next] {
                    slack[next] = through;
                    pending.push(Reverse((through, next)));
                }
            }
        }
        slack
    }

    /// The edges that carry a value around a cycle with less slack than `limit`, each with that slack.
    pub fn tight_edges(&self, ii: i32, limit: i32) -> Vec<(Edge, i32)> {
        let mut tight = Vec::new();
        for members in self.components.iter().filter(|members| members.len() > 1) {
            let times = self.earliest_times(members, ii, |_| 0).expect("the interval is at least the MII");
            for &member in members {
                let own = |edge: &Edge| times[edge.to] - times[edge.from] - edge.gap(ii);
                let inputs = self.into[member].iter().filter(|edge| edge.carries && edge.from != member);
                let inputs = inputs.filter(|edge| self.component[edge.from] == self.component[member]);
                let mut around = None;
                for edge in inputs.filter(|edge| own(edge) < limit) {
                    let around =
                        around.get_or_insert_with(|| self.path_slack(member, &times, ii, true, limit));
                    tight
                        .extend(Some((*edge, own(edge) + around[edge.from])).filter(|found| found.1 < limit));
                }
            }
        }
        tight
    }

    /// The longest path to each operation along forward edges, or from it, with each edge as `length` says.
    pub fn longest_paths(&self, forwards: bool, length: impl Fn(&Edge) -> i32) -> Vec<i32> {
        let mut longest = vec![0; self.len()];
        for step in 0..self.len() {
            let at = self.topological[if forwards { step } else { self.len() - 1 - step }];
            let edges = if forwards { &self.into[at] } else { &self.out_of[at] };
            for edge in edges.iter().filter(|edge| self.is_forward(edge)) {
                longest[at] =
                    longest[at].max(longest[if forwards { edge.from } else { edge.to }] + length(edge));
            }
        }
        longest
    }
}
