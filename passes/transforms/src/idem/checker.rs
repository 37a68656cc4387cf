//! Checks cuts against a problem. It shares no code with the solver.

use kerf_ir::Id;
use rustc_hash::FxHashMap;

use super::problem::{Cuts, Hazard, PointId, Problem, Route};

#[derive(Debug, PartialEq)]
pub enum Fault {
    Uncuttable(PointId),
    /// A path of a hazard that holds no cut, from the read to the write.
    Uncut {
        hazard: usize,
        path: Vec<PointId>,
    },
}

pub fn faults<'a>(problem: &'a Problem, cuts: &'a Cuts) -> impl Iterator<Item = Fault> + 'a {
    let misplaced = cuts.ones().map(PointId::new).filter(|&point| problem.points[point].weight.is_none());
    let uncut = problem.hazards.iter().enumerate().filter_map(|(position, hazard)| {
        Some(Fault::Uncut { hazard: position, path: uncut_path(problem, cuts, hazard)? })
    });
    misplaced.map(Fault::Uncuttable).chain(uncut)
}

/// Searches back from the write. A state is a point, with the back edges between it and the write.
fn uncut_path(problem: &Problem, cuts: &Cuts, hazard: &Hazard) -> Option<Vec<PointId>> {
    let (loops, needed) = match &hazard.route {
        Route::Any => (None, 0),
        Route::Iteration(loops) => (Some(loops), 0),
        Route::Around { loops, laps } => (Some(loops), *laps),
    };
    let mut towards_write = FxHashMap::default();
    let mut pending = std::collections::VecDeque::from([(hazard.write, 0, None)]);
    while let Some((id, laps, next)) = pending.pop_front() {
        let point = &problem.points[id];
        let outside = loops.is_some_and(|loops| !point.in_loop.is_some_and(|inner| loops.contains(&inner)));
        let lap = point.back_edge && loops.is_some_and(|loops| point.in_loop == Some(*loops.start()));
        let state = (id, needed.min(laps + u8::from(lap)));
        if cuts.contains(id.index()) || outside || lap && needed == 0 || towards_write.contains_key(&state) {
            continue;
        }
        towards_write.insert(state, next);
        if state.1 == needed && hazard.reads.binary_search(&id).is_ok() {
            return Some(
                std::iter::successors(Some(state), |state| towards_write[state])
                    .map(|state| state.0)
                    .collect(),
            );
        }
        pending.extend(point.predecessors.iter().map(|&before| (before, state.1, Some(state))));
    }
    None
}
