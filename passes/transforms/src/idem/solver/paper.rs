//! The method of de Kruijf, Sankaralingam and Jha (PLDI 2012): a greedy hitting set among dominating nodes.
//!
//! A point that dominates the write but not the read lies on every path from the read to the write, for a
//! path around it would extend to one from the entry. The point before the write always does.

use std::cmp::Reverse;

use super::{Row, greedy};
use crate::idem::problem::{PointId, Problem};

/// The cuts in order, and for each a hazard and read that it was chosen for.
pub fn solve(problem: &Problem) -> (Vec<PointId>, Vec<(usize, PointId)>) {
    let hazards = problem.hazards.iter().enumerate();
    let pairs: Vec<_> = hazards
        .flat_map(|(position, hazard)| hazard.reads.iter().map(move |&read| (position, read)))
        .collect();
    let rows: Vec<_> = pairs
        .iter()
        .map(|&(hazard, read)| candidates(problem, read, problem.hazards[hazard].write))
        .collect();
    let columns = greedy::columns(&rows);
    // Outside loops first, then by the pairs that a cut separates.
    let mut cuts =
        greedy::best_first(&columns, rows.len(), |point, hits| (Reverse(problem.points[point].depth), hits));
    cuts.sort_unstable();
    let causes = cuts.iter().map(|cut| pairs[columns[cut][0] as usize]).collect();
    (cuts, causes)
}

fn candidates(problem: &Problem, after_read: PointId, write: PointId) -> Row {
    let above = |point: PointId| problem.points[point].dominator;
    let (mut row, mut over_read, mut over_write) = (vec![write], above(after_read), Some(write));
    while let Some(point) = over_write.filter(|_| over_write != over_read) {
        if over_read > over_write {
            over_read = over_read.and_then(above);
            continue;
        }
        row.extend(Some(point).filter(|&point| point != write && problem.points[point].weight.is_some()));
        over_write = above(point);
    }
    row.reverse();
    row
}
