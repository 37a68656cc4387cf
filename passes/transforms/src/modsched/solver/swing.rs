//! The order of swing modulo scheduling (Llosa and others): the tightest recurrences first, and then so that an
//! operation finds either predecessors or successors placed, but not both, which keeps lifetimes short.

use std::cmp::Reverse;

use kerf_machine::Class;

use super::problem::Problem;

pub fn swing_order(problem: &Problem) -> Vec<usize> {
    let count = problem.len();
    let [depth, height] =
        [true, false].map(|forwards| problem.longest_paths(forwards, |edge| edge.delay.max(1)));
    // Counters, and what follows from them alone, can always run ahead of their users, so they come last.
    let mut leads = vec![false; count];
    for &at in &problem.topological {
        let cheap = matches!(problem.graph.operations[at].class, Class::Alu | Class::Branch);
        leads[at] = cheap
            && !problem.recurs(at)
            && problem.into[at].iter().all(|edge| edge.from == at || leads[edge.from]);
    }
    let mut ordering = Ordering { problem, depth, height, order: Vec::new(), done: vec![false; count] };
    let recurs = |&at: &usize| problem.bounds.recurrences[at] > 1 || problem.components[at].len() > 1;
    let mut recurrences: Vec<_> = (0..problem.components.len()).filter(recurs).collect();
    recurrences.sort_by_key(|&at| Reverse(problem.bounds.recurrences[at]));
    for members in recurrences.into_iter().map(|at| &problem.components[at]) {
        if !ordering.done[members[0]] && !leads[members[0]] {
            let known = [&ordering.order[..], members].concat();
            let [after, before] = [true, false].map(|forwards| reachable(problem, &known, forwards));
            ordering.add((0..count).filter(|&at| after[at] && before[at] && !ordering.done[at]).collect());
        }
    }
    ordering.add((0..count).filter(|&at| !ordering.done[at] && !leads[at]).collect());
    ordering.order.extend(problem.topological.iter().rev().filter(|&&at| !ordering.done[at]));
    ordering.order
}

fn reachable(problem: &Problem, from: &[usize], forwards: bool) -> Vec<bool> {
    let (mut seen, mut pending) = (vec![false; problem.len()], from.to_vec());
    while let Some(at) = pending.pop() {
        if !std::mem::replace(&mut seen[at], true) {
            let edges = if forwards { &problem.out_of[at] } else { &problem.into[at] };
            pending.extend(edges.iter().map(|edge| if forwards { edge.to } else { edge.from }));
        }
    }
    seen
}

struct Ordering<'a> {
    problem: &'a Problem<'a>,
    depth: Vec<i32>,
    height: Vec<i32>,
    order: Vec<usize>,
    done: Vec<bool>,
}

impl Ordering<'_> {
    /// Those that come next when going down from `at`, or up.
    fn beyond(&self, at: usize, down: bool) -> impl Iterator<Item = usize> {
        let edges = if down { &self.problem.out_of[at] } else { &self.problem.into[at] };
        edges
            .iter()
            .filter(|edge| self.problem.is_forward(edge))
            .map(move |edge| if down { edge.to } else { edge.from })
    }

    /// Sweeps up and down from what is already ordered, until the whole set is.
    fn add(&mut self, mut set: Vec<usize>) {
        let mut down = false;
        while !set.is_empty() {
            let frontier = |down: bool| -> Vec<_> {
                set.iter()
                    .copied()
                    .filter(|&at| self.beyond(at, !down).any(|other| self.done[other]))
                    .collect()
            };
            let mut ready = frontier(down);
            if ready.is_empty() {
                down = !down;
                ready = frontier(down);
            }
            if ready.is_empty() {
                down = false;
                ready.extend(set.iter().max_by_key(|&&at| (self.depth[at], Reverse(at))));
            }
            let (first, second) =
                if down { (&self.height, &self.depth) } else { (&self.depth, &self.height) };
            while let Some(next) =
                (0..ready.len()).max_by_key(|&at| (first[ready[at]], second[ready[at]], at))
            {
                let next = ready.remove(next);
                self.done[next] = true;
                self.order.push(next);
                for other in self.beyond(next, down) {
                    if !self.done[other] && !ready.contains(&other) && set.binary_search(&other).is_ok() {
                        ready.push(other);
                    }
                }
            }
            set.retain(|&at| !self.done[at]);
            down = !down;
        }
    }
}
