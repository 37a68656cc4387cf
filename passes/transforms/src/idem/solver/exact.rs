//! The least hitting set of the known paths, by presolving and then an ILP for what is left.

use good_lp::{Expression, ProblemVariables, SolverModel, variable};
use rustc_hash::FxHashMap;

use super::{Row, greedy, presolve};
use crate::idem::problem::PointId;

/// The node budget does not cover an ILP's first relaxation, so one with more entries is not tried.
const LARGEST_ILP: usize = 20_000;

#[derive(Clone, Default)]
pub struct Answer {
    pub points: Vec<PointId>,
    /// Their weight, if they are proved the least.
    pub lower_bound: u64,
    /// The entries of the rows that had to be solved anew.
    pub work: usize,
}

pub struct Exact {
    nodes: u64,
    /// Rows are only ever added, so a component is known by its first row and its size.
    solved: FxHashMap<(usize, usize), Answer>,
}

impl Exact {
    pub fn new(nodes: u64) -> Self {
        Self { nodes, solved: FxHashMap::default() }
    }

    pub fn solve(&mut self, rows: &[Row], weight: &impl Fn(PointId) -> u64) -> Answer {
        let (mut whole, mut earlier) = (Answer::default(), std::mem::take(&mut self.solved));
        for component in presolve::components(rows) {
            let key = (component[0], component.len());
            let part = earlier
                .remove(&key)
                .unwrap_or_else(|| self.solve_component(select(rows, &component), weight));
            whole.points.extend(&part.points);
            whole.lower_bound += part.lower_bound;
            whole.work += part.work;
            self.solved.insert(key, Answer { work: 0, ..part });
        }
        whole
    }

    fn solve_component(&mut self, mut rows: Vec<Row>, weight: &impl Fn(PointId) -> u64) -> Answer {
        let cost = |points: &[PointId]| points.iter().map(|&point| weight(point)).sum::<u64>();
        let work = rows.iter().map(Vec::len).sum();
        let points = presolve::reduce(&mut rows, weight);
        let mut answer = Answer { lower_bound: cost(&points), points, work };
        for core in presolve::components(&rows).iter().map(|core| select(&rows, core)) {
            let (mut points, mut bound) =
                (greedy::cheapest_first(&core, weight), greedy::lower_bound(&core, weight));
            if bound < cost(&points)
                && let Some((found, proved)) = self.solve_ilp(&core, &points, weight)
            {
                points = std::cmp::min_by_key(points, found, |points| cost(points));
                bound = if proved { cost(&points) } else { bound };
            }
            answer.lower_bound += bound;
            answer.points.extend(points);
        }
        answer
    }

    /// A hitting set, and whether the solver proved it the least.
    fn solve_ilp(
        &mut self,
        rows: &[Row],
        start: &[PointId],
        weight: &impl Fn(PointId) -> u64,
    ) -> Option<(Vec<PointId>, bool)> {
        let mut points = rows.concat();
        (self.nodes > 0 && points.len() <= LARGEST_ILP).then_some(())?;
        points.sort_unstable();
        points.dedup();
        let unit = start.iter().map(|&point| weight(point)).min()? as f64;
        let mut variables = ProblemVariables::new();
        let cut: Vec<_> = points.iter().map(|_| variables.add(variable().binary())).collect();
        let total: Expression =
            points.iter().zip(&cut).map(|(&point, &cut)| weight(point) as f64 / unit * cut).sum();
        let mut model = variables.minimise(total).using(good_lp::microlp);
        for row in rows {
            let hits: Expression =
                row.iter().filter_map(|point| Some(cut[points.binary_search(point).ok()?])).sum();
            model.add_constraint(hits.geq(1));
        }

        // good_lp offers only a time limit, which would make the result depend on the machine's load.
        let mut options = microlp::SolveOptions::default();
        options.node_limit = Some(self.nodes);
        let outcome = model.as_inner().solve_with(options).ok()?;
        self.nodes = self.nodes.saturating_sub(outcome.stats().nodes_solved + 1);
        let chosen = outcome.solution()?.iter().filter(|(_, value)| *value > 0.5);
        let found: Vec<_> = chosen.map(|(variable, _)| points[variable.idx()]).collect();
        let hits_all = rows.iter().all(|row| row.iter().any(|point| found.binary_search(point).is_ok()));
        hits_all.then(|| (found, outcome.is_optimal()))
    }
}

fn select(rows: &[Row], positions: &[usize]) -> Vec<Row> {
    positions.iter().map(|&position| rows[position].clone()).collect()
}
