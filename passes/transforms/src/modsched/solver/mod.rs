//! The schedulers. They see a graph and a machine, and no IR.

mod anneal;
mod bounds;
mod draft;
mod estimate;
mod exact;
mod multilevel;
mod partition;
mod problem;
mod push;
mod replicate;
mod routes;
mod search;
mod swing;
mod table;
#[cfg(test)]
mod tests;
mod uracam;

pub use problem::{Edge, Pool, Problem};
pub use search::{Search, Unrolled};
use serde::Serialize;

use super::graph::Schedule;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Uracam,
    Gp,
    Psp,
    /// `psp`, and then a search with replication, unrolling and proofs.
    Full,
}

/// What a scheduler ran out of. A later one is the better explanation, since it is only met past the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Units,
    Recurrence,
    Links,
    Registers,
    /// Neither a schedule nor a proof was found.
    Budget,
    /// It is proved that there is no schedule.
    Infeasible,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Uracam,
    Gp,
    Psp,
    Annealing,
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Attempt {
    pub unroll: u32,
    pub ii: u32,
    pub method: Method,
    /// `None` if it found a schedule.
    pub obstacle: Option<Obstacle>,
}

/// One of the published schedulers: from the MII up to `limit`, until an interval works.
fn heuristic(
    problem: &Problem,
    method: Method,
    limit: i32,
    attempts: &mut Vec<Attempt>,
    work: &mut u64,
) -> Option<Schedule> {
    /// Past this the interval rises by more than 1, which costs at most 2%.
    const FINE_STEPS: i32 = 50;
    let order = swing::swing_order(problem);
    let mut estimator = estimate::Estimator::new(problem, (method == Method::Psp).then_some(&order[..]));
    let (mut ii, mut masks, mut found) = (problem.bounds.mii(), None::<Vec<u8>>, None);
    while ii <= limit && found.is_none() {
        if method != Method::Uracam && problem.clusters > 1 {
            masks = Some(multilevel::partition(problem, ii, masks.as_deref(), &mut estimator));
        }
        let outcome = uracam::schedule(problem, &order, ii, masks.as_deref(), work);
        attempts.push(Attempt {
            unroll: 1,
            ii: ii as u32,
            method,
            obstacle: outcome.as_ref().err().copied(),
        });
        found = outcome.ok();
        ii += (ii / FINE_STEPS).max(1);
    }
    *work += estimator.work;
    found
}
