//! The stream graph of a marked loop: its stages, what flows between them, and what the pass made of it.

use kerf_ir::graph::Kind;
use kerf_ir::stream::flows::{Buffer, Name};
use serde::{Deserialize, Serialize};

use super::plan::{Plan, Problem, Tie};
use crate::remark::rounded;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StreamGraph {
    /// Whether it rests on a training.
    pub trained: bool,
    pub stages: Vec<Stage>,
    pub edges: Vec<Edge>,
    pub cores: u32,
    pub speedup: f64,
    /// What keeps a stage from being replicated, or the flow from being acyclic.
    pub obstacles: Vec<String>,
    /// What the pass would have to assume to get past those that are only possible.
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub location: Option<String>,
    /// As it is marked, and as it runs.
    pub parallel: bool,
    pub replicated: bool,
    /// Stages with the same number run as one.
    pub runs_as: usize,
    /// For one iteration.
    pub cycles: f64,
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// It goes to a later iteration.
    pub carried: bool,
    pub variable: String,
    /// For one iteration; without a training, the most that there can be, if that is known.
    pub bytes: Option<f64>,
    /// The analysis accounts for it. Otherwise it was only observed.
    pub proved: bool,
    /// `queue`, `versions`, `private` or `shared`.
    pub by: String,
}

fn stages_in(tie: &Tie) -> String {
    match tie.last - tie.first {
        0 => format!("stage {} is not replicated", tie.first),
        1 => format!("stages {} and {} run as one", tie.first, tie.last),
        _ => format!("stages {} to {} run as one", tie.first, tie.last),
    }
}

impl StreamGraph {
    pub(super) fn new(problem: &Problem, plan: &Plan, locations: Vec<Option<String>>, cores: u32) -> Self {
        let (total, groups) = (problem.cycles.iter().sum::<f64>().max(f64::MIN_POSITIVE), &plan.groups);
        let stage = |(at, location): (usize, _)| Stage {
            location,
            parallel: problem.parallel[at],
            replicated: groups.replicated[groups.of[at]],
            runs_as: groups.of[at],
            cycles: rounded(problem.cycles[at]),
            share: (problem.cycles[at] / total * 1000.0).round() / 1000.0,
        };
        let sequential =
            groups.cycles(&problem.cycles).into_iter().zip(&groups.replicated).filter(|group| !group.1);
        let pace = sequential.map(|group| group.0).fold(total / f64::from(cores), f64::max);
        let mut assumptions = Vec::new();
        for assumption in problem.ties.iter().chain(&plan.ties).filter_map(|tie| tie.assumption.clone()) {
            assumptions.extend((!assumptions.contains(&assumption)).then_some(assumption));
        }
        Self {
            trained: problem.iterations > 0,
            stages: locations.into_iter().enumerate().map(stage).collect(),
            edges: Vec::new(),
            cores,
            speedup: rounded(total / pace),
            obstacles: plan
                .ties
                .iter()
                .map(|tie| format!("{}, because of {}", stages_in(tie), tie.cause))
                .collect(),
            assumptions,
        }
    }

    /// Joins it to a like one.
    pub(super) fn add(&mut self, new: Edge) {
        let is_like = |edge: &&mut Edge| Edge { bytes: new.bytes, ..(*edge).clone() } == new;
        match self.edges.iter_mut().find(is_like) {
            Some(edge) if self.trained && new.by != "queue" => {
                edge.bytes = edge.bytes.zip(new.bytes).map(|(old, new)| rounded(old + new))
            }
            Some(_) => {}
            None => self.edges.push(new),
        }
    }

    pub(super) fn add_buffer(&mut self, buffer: &Buffer, iterations: u64, is_versioned: bool, proved: bool) {
        let by = match buffer.name {
            _ if is_versioned => "versions",
            Name::Scoped { .. } => "private",
            _ => "shared",
        };
        for each in buffer.dependences.iter().filter(|each| each.kind == Kind::Flow) {
            let Some((from, to)) = each.from.stage().zip(each.to.stage()) else { continue };
            let bytes = rounded(each.bytes as f64 / iterations.max(1) as f64);
            let (variable, proved) = (buffer.label.clone(), proved || by == "private");
            self.add(Edge {
                from,
                to,
                carried: each.carried,
                variable,
                bytes: Some(bytes),
                proved,
                by: by.into(),
            });
        }
    }

    /// Orders the edges, and drops a last stage that only closes the loop.
    pub(super) fn finish(&mut self, closes: bool) {
        self.edges.sort_by(|left, right| {
            (left.from, left.to, left.carried, &left.variable).cmp(&(
                right.from,
                right.to,
                right.carried,
                &right.variable,
            ))
        });
        let last = self.stages.len() - 1;
        if closes && self.edges.iter().all(|edge| edge.from != last && edge.to != last) {
            self.stages.pop();
        }
    }

    /// Whether this graph, made by a proof, has the variable and nothing to assume about it.
    pub(super) fn accounts_for(&self, variable: &str) -> bool {
        let is_named = |edge: &&Edge| edge.variable.replace(".padded", "") == variable;
        self.assumptions.is_empty() || self.edges.iter().filter(is_named).any(|edge| edge.by != "shared")
    }

    /// The stages that run.
    pub fn running(&self) -> Vec<&Stage> {
        let mut running: Vec<_> = self.stages.iter().collect();
        running.dedup_by_key(|stage| stage.runs_as);
        running
    }
}
