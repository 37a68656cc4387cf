//! The paths that are known so far, and the search for more.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kerf_ir::{Id, Table};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Row;
use crate::idem::problem::{Cuts, MOST_LAPS, PointId, Problem, Route};

/// How many paths one hazard may add in one round.
const PATHS_AT_ONCE: usize = 32;

/// A point, with the laps that a path must still make before it.
type State = (PointId, u8);

pub struct Paths<'a> {
    problem: &'a Problem,
    pub rows: Vec<Row>,
    /// For each row, its hazard and read.
    origins: Vec<(usize, PointId)>,
    known: FxHashSet<Row>,
    /// How many known paths pass each point. The search avoids such points, so that a few paths show both
    /// arms of every branch, where the nearest ones would take a number that is exponential.
    uses: Table<PointId, u64>,
    /// For each state: the search that last reached it, and from where.
    reached: Table<PointId, [(u32, Option<State>); MOST_LAPS as usize + 1]>,
    search: u32,
    /// For each hazard, cuts that an earlier search has found to leave it no path.
    sufficient: Vec<Option<Vec<PointId>>>,
}

impl<'a> Paths<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let points = problem.points.ids();
        Self {
            problem,
            rows: Vec::new(),
            origins: Vec::new(),
            known: FxHashSet::default(),
            uses: Table::filled(points, 0),
            reached: Table::filled(points, Default::default()),
            search: 0,
            sufficient: vec![None; problem.hazards.len()],
        }
    }

    /// Adds paths that `cuts` miss, and says whether there were any.
    pub fn add_uncut(&mut self, cuts: &Cuts) -> bool {
        let (mut trial, mut found) = (cuts.clone(), false);
        for hazard in 0..self.problem.hazards.len() {
            let added = self.cut_off(hazard, &mut trial, PATHS_AT_ONCE);
            found |= !added.is_empty();
            added.iter().for_each(|point| trial.remove(point.index()));
        }
        found
    }

    /// Adds cuts until no path is left.
    pub fn repair(&mut self, cuts: &mut Cuts) {
        for hazard in 0..self.problem.hazards.len() {
            let added = self.cut_off(hazard, cuts, 8 * PATHS_AT_ONCE);
            // One cut before the write does it all, and is also the last resort.
            let write = self.problem.hazards[hazard].write;
            let weight = |point: PointId| self.problem.points[point].weight.unwrap_or(0);
            if added.len() == 8 * PATHS_AT_ONCE
                || added.iter().map(|&point| weight(point)).sum::<u64>() > weight(write)
            {
                added.iter().for_each(|point| cuts.remove(point.index()));
                cuts.insert(write.index());
            }
        }
    }

    /// Records up to `most` uncut paths of a hazard, cutting each at its cheapest point. Returns those.
    fn cut_off(&mut self, hazard: usize, cuts: &mut Cuts, most: usize) -> Vec<PointId> {
        let mut added = Vec::<PointId>::new();
        while added.len() < most
            && let Some(mut row) = self.find(hazard, cuts)
        {
            let (points, read) = (&self.problem.points, row[0]);
            row.retain(|&point| points[point].weight.is_some());
            added.extend(row.iter().rev().min_by_key(|&&point| points[point].weight));
            cuts.insert(added[added.len() - 1].index());
            row.sort_unstable();
            row.dedup();
            if self.known.insert(row.clone()) {
                row.iter().for_each(|&point| self.uses[point] += 1);
                self.rows.push(row);
                self.origins.push((hazard, read));
            }
        }
        added
    }

    /// The least used uncut path of a hazard, from its read on.
    fn find(&mut self, hazard: usize, cuts: &Cuts) -> Option<Vec<PointId>> {
        let sufficient = &mut self.sufficient[hazard];
        if sufficient.as_ref().is_some_and(|known| known.iter().all(|cut| cuts.contains(cut.index()))) {
            return None;
        }
        let (points, hazard, mut met) = (&self.problem.points, &self.problem.hazards[hazard], Vec::new());
        let enter = |id: PointId, laps: u8| {
            let (Route::Iteration(loops) | Route::Around { loops, .. }) = &hazard.route else {
                return Some(laps);
            };
            let inner = points[id].in_loop.filter(|inner| loops.contains(inner))?;
            match (points[id].back_edge && inner == *loops.start(), &hazard.route) {
                (true, Route::Iteration(_)) => None,
                (lap, _) => Some(laps.saturating_sub(lap.into())),
            }
        };
        if cuts.contains(hazard.write.index()) {
            return None;
        }
        self.search += 1;
        let laps = enter(hazard.write, if let Route::Around { laps, .. } = hazard.route { laps } else { 0 })?;
        self.reached[hazard.write][laps as usize] = (self.search, None);
        let mut frontier = BinaryHeap::from([(Reverse(0), (hazard.write, laps))]);
        while let Some((Reverse(length), state @ (id, laps))) = frontier.pop() {
            if laps == 0 && hazard.reads.binary_search(&id).is_ok() {
                let path =
                    std::iter::successors(Some(state), |&(id, laps)| self.reached[id][laps as usize].1);
                return Some(path.map(|state| state.0).collect());
            }
            for &before in &points[id].predecessors {
                if cuts.contains(before.index()) {
                    met.push(before);
                } else if let Some(laps) = enter(before, laps)
                    && self.reached[before][laps as usize].0 != self.search
                {
                    self.reached[before][laps as usize] = (self.search, Some(state));
                    frontier.push((Reverse(length + 1 + 4 * self.uses[before]), (before, laps)));
                }
            }
        }
        *sufficient = Some(met);
        None
    }

    /// For each cut, the origin of the known path through it that has the fewest other cuts.
    pub fn causes(&self, cuts: &Cuts) -> Vec<(usize, PointId)> {
        let mut best = FxHashMap::default();
        for (row, &origin) in self.rows.iter().zip(&self.origins) {
            let hits = || row.iter().map(|point| point.index()).filter(|&point| cuts.contains(point));
            let rank = ((hits().count(), row.len()), origin);
            hits().for_each(|cut| {
                _ = best.entry(cut).and_modify(|known| *known = rank.min(*known)).or_insert(rank)
            });
        }
        cuts.ones().map(|cut| best[&cut].1).collect()
    }
}
