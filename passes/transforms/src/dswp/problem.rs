//! The graph that is partitioned: the strongly connected components of a loop's dependences, with weights.

use crate::walks::{components, digraph};

pub struct Component {
    pub nodes: Vec<usize>,
    pub weight: f64,
    /// It carries something from one iteration to the next.
    pub sequential: bool,
    /// Each with whether the dependence is carried.
    pub predecessors: Vec<(usize, bool)>,
    pub successors: Vec<(usize, bool)>,
}

/// Each component comes after those that it depends on. The first decides when the loop ends, and all others
/// depend on it.
pub struct Problem {
    pub components: Vec<Component>,
    pub component_of: Vec<usize>,
}

/// The stage of each component.
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    pub stage_of: Vec<usize>,
    pub replicated: Vec<bool>,
}

impl Problem {
    /// Each edge is `(from, to, carried)`.
    pub fn new(weights: &[f64], edges: &[(usize, usize, bool)]) -> Self {
        let (members, component_of) =
            components(&digraph(weights.len(), edges.iter().map(|edge| (edge.0, edge.1))));
        let mut problem = Self { components: Vec::new(), component_of };
        for mut nodes in members {
            nodes.sort_unstable();
            let weight = nodes.iter().map(|&node| weights[node]).sum();
            problem.components.push(Component {
                nodes,
                weight,
                sequential: false,
                predecessors: Vec::new(),
                successors: Vec::new(),
            });
        }
        let mut between: Vec<_> = edges
            .iter()
            .map(|&(from, to, carried)| (problem.component_of[from], problem.component_of[to], !carried))
            .collect();
        between.sort_unstable();
        between.dedup_by_key(|edge| (edge.0, edge.1));
        for (from, to, within_iteration) in between {
            if from == to {
                problem.components[from].sequential = !within_iteration;
            } else {
                problem.components[from].successors.push((to, !within_iteration));
                problem.components[to].predecessors.push((from, !within_iteration));
            }
        }
        problem
    }

    /// The heaviest component that only one worker can run.
    pub fn bottleneck(&self, replicates: bool) -> &Component {
        let sequential = self.components.iter().filter(|component| component.sequential || !replicates);
        sequential.max_by(|left, right| left.weight.total_cmp(&right.weight)).unwrap_or(&self.components[0])
    }
}

impl Solution {
    pub fn undivided(problem: &Problem) -> Self {
        Self { stage_of: vec![0; problem.components.len()], replicated: vec![false] }
    }

    pub fn members(&self, stage: usize) -> Vec<usize> {
        (0..self.stage_of.len()).filter(|&component| self.stage_of[component] == stage).collect()
    }

    /// Replaces a stage with several, of which `part` picks one for each of its components.
    pub fn split(&self, stage: usize, replicated: &[bool], part: impl Fn(usize) -> usize) -> Self {
        let mut split = self.clone();
        split.replicated.splice(stage..=stage, replicated.iter().copied());
        for (component, own) in split.stage_of.iter_mut().enumerate().filter(|(_, own)| **own >= stage) {
            *own += if *own == stage { part(component) } else { replicated.len() - 1 };
        }
        split.without_empty_stages()
    }

    pub fn without_empty_stages(mut self) -> Self {
        for stage in (0..self.replicated.len()).rev() {
            if !self.stage_of.contains(&stage) {
                self.replicated.remove(stage);
                self.stage_of.iter_mut().filter(|own| **own > stage).for_each(|own| *own -= 1);
            }
        }
        self
    }
}
