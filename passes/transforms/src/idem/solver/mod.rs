//! Chooses cuts: a hitting set of the hazards' paths.
//!
//! The paths are too many to list, so they are added lazily: hit those known, look for paths that are
//! still uncut, and repeat. The known paths are a relaxation, so their optimum is a lower bound, and it is
//! the answer once no path is uncut.

mod exact;
mod greedy;
mod paper;
mod paths;
mod presolve;
#[cfg(test)]
mod tests;

use kerf_ir::Id;

use super::problem::{Cuts, PointId, Problem};
use paths::Paths;

const GREEDY_ROUNDS: usize = 12;
const EXACT_ROUNDS: usize = 100;
/// The rounds of one function may go over this many points of paths in all, and this many for each point.
const WORK: usize = 2_000_000;
const WORK_PER_POINT: usize = 100;

/// The points that would each cut a path, in order.
type Row = Vec<PointId>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The ILP, with this many branch-and-bound nodes. It starts from the greedy answer and falls back on it.
    Exact {
        nodes: u64,
    },
    Greedy,
    Paper,
}

pub struct Solution {
    pub cuts: Cuts,
    /// For each cut, in order: a hazard that needs it, and which of its reads.
    pub causes: Vec<(usize, PointId)>,
    pub greedy_cost: u64,
    pub lower_bound: u64,
}

pub fn solve(problem: &Problem, method: Method) -> Solution {
    let weight =
        |point: PointId| problem.points[point].weight.expect("rows hold only points that can be cut");
    let as_cuts = |points: Vec<PointId>| {
        let mut cuts = problem.no_cuts();
        cuts.extend(points.iter().map(|point| point.index()));
        cuts
    };
    let mut paths = Paths::new(problem);
    let mut best = problem.no_cuts();
    for _ in 0..GREEDY_ROUNDS {
        if !paths.add_uncut(&best) {
            break;
        }
        best = as_cuts(greedy::cheapest_first(&paths.rows, weight));
    }
    paths.repair(&mut best);
    let greedy_cost = problem.cost(&best);
    let mut lower_bound = greedy::lower_bound(&paths.rows, weight);

    match method {
        Method::Greedy => {}
        Method::Paper => {
            let (cuts, causes) = paper::solve(problem);
            return Solution { cuts: as_cuts(cuts), causes, greedy_cost, lower_bound };
        }
        Method::Exact { nodes } => {
            let mut exact = exact::Exact::new(nodes);
            let mut work = WORK + WORK_PER_POINT * problem.points.len();
            for round in (0..EXACT_ROUNDS).take_while(|_| nodes > 0) {
                if lower_bound >= problem.cost(&best) {
                    break;
                }
                let answer = exact.solve(&paths.rows, &weight);
                lower_bound = lower_bound.max(answer.lower_bound);
                work = work.saturating_sub(answer.work);
                let mut cuts = as_cuts(answer.points);
                if !paths.add_uncut(&cuts) || work == 0 || round + 1 == EXACT_ROUNDS {
                    paths.repair(&mut cuts);
                    best = std::cmp::min_by_key(best, cuts, |cuts| problem.cost(cuts));
                    break;
                }
            }
        }
    }
    let lower_bound = lower_bound.min(problem.cost(&best));
    Solution { causes: paths.causes(&best), cuts: best, greedy_cost, lower_bound }
}
