//! Finds the reads that each write may clobber.
//!
//! The search goes back from the write. It ends at a settled cut, and at a read that conflicts on every
//! path, since a cut after that one also follows all earlier ones. It also ends at a horizon, which then
//! counts as such a read: that may cost a needless cut, and keeps the work linear.

use std::collections::VecDeque;

use kerf_ir::address::Level;
use kerf_ir::memory::{Access, Conflict, Precision, Targets};
use kerf_ir::{InstId, Table};
use rustc_hash::FxHashSet;

use super::layout::Layout;
use super::problem::{Hazard, MOST_LAPS, PointId, Route};
use super::steps::{Classifier, Step};

/// The points that the searches of one function may visit in all, and the least that each one may.
const VISITS: usize = 4_000_000;
const NEAREST_HORIZON: usize = 256;
/// Deeper in a nest of loops than this, routes are not told apart.
const DEEPEST_NEST: u32 = 12;

/// Adds the hazards to the layout's problem, and says how many searches met the horizon, which is `reach`
/// times the usual. The writes that `expect_cut` are not worth telling routes apart for.
pub fn add_hazards(
    layout: &mut Layout,
    classifier: &Classifier,
    reach: usize,
    expect_cut: &FxHashSet<InstId>,
) -> usize {
    let mut all_read = Targets::default();
    layout.steps.iter().flat_map(|step| &step.reads).for_each(|read| all_read.add(&read.targets));
    let threatens =
        |write: &Access| classifier.precision == Precision::Local || write.targets.may_meet(&all_read);
    let writers: Vec<_> =
        (0..layout.steps.len()).filter(|&step| layout.steps[step].writes.iter().any(threatens)).collect();
    let horizon = reach * NEAREST_HORIZON.max(VISITS / writers.len().max(1));

    let mut visited = Table::filled(layout.spots.ids(), usize::MAX);
    let (mut hazards, mut cut_short) = (Vec::new(), 0);
    for writer in writers {
        let (write, is_coarse) = (layout.fronts[writer], expect_cut.contains(&layout.steps[writer].inst));
        let mut found = Vec::<Hazard>::new();
        let mut note =
            |route: Route, read: PointId| match found.iter_mut().find(|hazard| hazard.route == route) {
                Some(hazard) => hazard.reads.push(read),
                None => found.push(Hazard { reads: vec![read], write, route }),
            };
        let (mut frontier, mut visits) = (VecDeque::from([write]), 0);
        visited[write] = writer;
        while let Some(point) = frontier.pop_front() {
            visits += 1;
            let routes = match layout.step_before(point) {
                _ if visits > horizon => vec![Route::Any],
                Some(reader) => routes(classifier, reader, &layout.steps[writer], is_coarse),
                None => Vec::new(),
            };
            let goes_on = routes != [Route::Any];
            routes.into_iter().for_each(|route| note(route, point));
            for &before in layout.problem.points[point].predecessors.iter().filter(|_| goes_on) {
                if std::mem::replace(&mut visited[before], writer) != writer {
                    frontier.push_back(before);
                }
            }
        }
        cut_short += usize::from(visits > horizon);
        found.iter_mut().for_each(|hazard| hazard.reads.sort_unstable());
        hazards.extend(found);
    }
    layout.problem.hazards = hazards;
    cut_short
}

/// Each way in which the writer may clobber what the reader read.
pub fn conflicts<'a>(
    classifier: &'a Classifier,
    reader: &'a Step,
    writer: &'a Step,
) -> impl Iterator<Item = (&'a Access, &'a Access, Conflict)> {
    let pairs = reader.reads.iter().flat_map(|read| writer.writes.iter().map(move |write| (read, write)));
    pairs.flat_map(|(read, write)| {
        let conflicts = classifier.memory.conflicts(read, write, classifier.precision);
        conflicts.into_iter().map(move |conflict| (read, write, conflict))
    })
}

fn routes(classifier: &Classifier, reader: &Step, writer: &Step, is_coarse: bool) -> Vec<Route> {
    let (memory, loops) = (classifier.memory, &classifier.memory.control.loops);
    let common = || loops.common(memory.program[reader.inst].block, memory.program[writer.inst].block);
    if is_coarse || common().is_some_and(|id| loops[id].depth > DEEPEST_NEST) {
        let meets =
            |read| writer.writes.iter().any(|write| memory.may_conflict(read, write, classifier.precision));
        return reader.reads.iter().any(meets).then_some(Route::Any).into_iter().collect();
    }
    // The fewest laps at each level that has a conflict.
    let mut levels = Vec::<(Level, u8)>::new();
    for (_, _, conflict) in conflicts(classifier, reader, writer) {
        let laps = conflict.distances.first().map_or(1, |distance| distance.min.min(MOST_LAPS.into()) as u8);
        match levels.iter_mut().find(|known| known.0 == conflict.level) {
            Some(known) => known.1 = known.1.min(laps),
            None => levels.push((conflict.level, laps)),
        }
        let everywhere = levels.iter().filter(|level| level.1 == 1).count()
            > common().map_or(0, |id| loops[id].depth as usize);
        if everywhere || classifier.precision == Precision::Local {
            return vec![Route::Any];
        }
    }
    let route = |(level, laps)| match level {
        Level::SameIteration => common().map_or(Route::Any, |id| Route::Iteration(loops.numbers(id))),
        Level::CarriedBy(id) => Route::Around { loops: loops.numbers(id), laps },
    };
    levels.into_iter().map(route).collect()
}
