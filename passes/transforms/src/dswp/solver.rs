//! Partitions a [`Problem`]. The best partition is NP-hard to find, so these are heuristics.
//!
//! `score` prices a solution, lower being better, or says that it cannot be built.

use fixedbitset::FixedBitSet;

use super::problem::{Problem, Solution};
use crate::staging::MOST_STAGES;

/// How many components are tried as the core of a replicated stage, and how many places for a cut.
const SEEDS: usize = 3;
const CUTS: usize = 5;
/// Another stage has to gain this much.
const WORTH_A_STAGE: f64 = 0.94;

pub type Score<'a> = &'a dyn Fn(&Solution) -> Option<f64>;

fn best(candidates: impl IntoIterator<Item = Solution>, score: Score) -> Option<(Solution, f64)> {
    let scored = candidates.into_iter().filter_map(|solution| Some((score(&solution)?, solution)));
    scored.min_by(|left, right| left.0.total_cmp(&right.0)).map(|(score, solution)| (solution, score))
}

impl Problem {
    /// `members` in an order that respects their dependences. `pick` chooses among those that are ready.
    fn ordered(&self, members: &[usize], mut pick: impl FnMut(&[usize]) -> usize) -> Vec<usize> {
        let mut waiting = vec![usize::MAX; self.components.len()];
        members.iter().for_each(|&member| waiting[member] = 0);
        for &(successor, _) in members.iter().flat_map(|&member| &self.components[member].successors) {
            waiting[successor] = waiting[successor].saturating_add(1);
        }
        let mut ready: Vec<_> = members.iter().copied().filter(|&member| waiting[member] == 0).collect();
        let mut order = Vec::new();
        while !ready.is_empty() {
            let next = ready.swap_remove(pick(&ready));
            order.push(next);
            for &(successor, _) in &self.components[next].successors {
                waiting[successor] -= 1;
                ready.extend((waiting[successor] == 0).then_some(successor));
            }
        }
        order
    }

    /// Ties go to the component with fewer dependences out of it.
    fn heaviest_first(&self, members: &[usize]) -> Vec<usize> {
        self.ordered(members, |ready| {
            let better = |&left: &usize, &right: &usize| {
                let [left, right] = [left, right].map(|at| &self.components[ready[at]]);
                left.weight.total_cmp(&right.weight).then(right.successors.len().cmp(&left.successors.len()))
            };
            (0..ready.len()).max_by(better).unwrap_or(0)
        })
    }

    fn as_written(&self, members: &[usize]) -> Vec<usize> {
        self.ordered(members, |ready| {
            (0..ready.len()).min_by_key(|&at| self.components[ready[at]].nodes[0]).unwrap_or(0)
        })
    }

    /// Fills one stage after another from `order`, each until it is nearest to its share of what is left.
    fn filled(&self, order: &[usize], stages: usize) -> Solution {
        let mut solution = Solution { replicated: vec![false; stages], ..Solution::undivided(self) };
        let (mut stage, mut held) = (0, 0.0);
        let mut left: f64 = self.components.iter().map(|component| component.weight).sum();
        for &component in order {
            let weight = self.components[component].weight;
            if component != 0 && stage + 1 < stages && held + weight / 2.0 > left / (stages - stage) as f64 {
                (stage, left, held) = (stage + 1, left - held, 0.0);
            }
            solution.stage_of[component] = stage;
            held += weight;
        }
        solution.without_empty_stages()
    }

    /// The heuristic of Ottoni, Rangan, Stoler and August, for the number of stages that it does best with.
    pub fn solve_as_published(&self, cores: usize, score: Score) -> Option<Solution> {
        let order = self.heaviest_first(&Solution::undivided(self).members(0));
        Some(best((2..=cores.clamp(2, MOST_STAGES)).map(|stages| self.filled(&order, stages)), score)?.0)
    }

    /// Splits a stage at a time while that pays, then moves single components, at most `moves` times.
    pub fn solve(&self, moves: usize, score: Score) -> Option<Solution> {
        let (mut solution, mut least) = (Solution::undivided(self), f64::INFINITY);
        loop {
            let sequential = (0..solution.replicated.len()).filter(|&stage| !solution.replicated[stage]);
            let weight = |&stage: &usize| {
                solution.members(stage).iter().map(|&member| self.components[member].weight).sum::<f64>()
            };
            let stage = sequential.max_by(|left, right| weight(left).total_cmp(&weight(right)))?;
            // Each kind is polished before they are compared, since its first form may send far more than it must.
            let kinds = [self.replications(&solution, stage), self.cuts(&solution, stage)];
            let polished = kinds
                .into_iter()
                .filter_map(|kind| best(kind, score))
                .filter(|found| found.1 < least)
                .map(|found| self.polish(found, moves, score));
            match polished.min_by(|left, right| left.1.total_cmp(&right.1)) {
                Some((better, cost)) if cost < least * WORTH_A_STAGE => (solution, least) = (better, cost),
                _ => return least.is_finite().then_some(solution),
            }
        }
    }

    /// A legal partition that `random` chooses.
    pub fn solve_at_random(
        &self,
        random: &mut fastrand::Rng,
        replicates: bool,
        score: Score,
    ) -> Option<Solution> {
        let mut solution = Solution::undivided(self);
        let mut found = None;
        for _ in 0..random.usize(1..=4) + CUTS {
            let stage = solution.stage_of[random.usize(..self.components.len())];
            let members = solution.members(stage);
            let candidate = match members[random.usize(..members.len())] {
                _ if solution.replicated[stage] => continue,
                seed if replicates && !self.components[seed].sequential && random.bool() => {
                    let mut others = members.clone();
                    random.shuffle(&mut others);
                    self.around(&solution, stage, seed, &others[random.usize(..=others.len() / 4)..])
                }
                _ => {
                    let order = self.ordered(&members, |ready| random.usize(..ready.len()));
                    self.cut(&solution, stage, &order[..random.usize(1..=order.len())])
                }
            };
            if score(&candidate).is_some() {
                solution = found.insert(candidate).clone();
                if random.u8(..3) == 0 {
                    break;
                }
            }
        }
        found
    }

    fn cut(&self, solution: &Solution, stage: usize, first: &[usize]) -> Solution {
        let first = FixedBitSet::from_iter(first.iter().copied());
        solution.split(stage, &[false, false], |component| usize::from(!first.contains(component)))
    }

    /// Ways to make two sequential stages of one.
    fn cuts(&self, solution: &Solution, stage: usize) -> Vec<Solution> {
        let members = solution.members(stage);
        let total: f64 = members.iter().map(|&member| self.components[member].weight).sum();
        let mut cuts = Vec::new();
        for order in [self.heaviest_first(&members), self.as_written(&members)] {
            let mut held = 0.0;
            let imbalance = |count: usize| {
                held += self.components[order[count - 1]].weight;
                ((2.0 * held - total).abs(), count)
            };
            let mut places: Vec<_> = (1..order.len()).map(imbalance).collect();
            places.sort_by(|left, right| left.0.total_cmp(&right.0));
            cuts.extend(
                places.into_iter().take(CUTS).map(|(_, count)| self.cut(solution, stage, &order[..count])),
            );
        }
        cuts
    }

    /// Ways to take a replicated stage out of a sequential one.
    fn replications(&self, solution: &Solution, stage: usize) -> Vec<Solution> {
        let mut members = solution.members(stage);
        members.retain(|&member| !self.components[member].sequential);
        members
            .sort_by(|&left, &right| self.components[right].weight.total_cmp(&self.components[left].weight));
        members.iter().take(SEEDS).map(|&seed| self.around(solution, stage, seed, &members)).collect()
    }

    /// Splits a stage around a replicated one that holds `seed`, and each of `others` in turn that can join. Two
    /// components cannot share it if a sequential one or a carried dependence lies on a path between them.
    fn around(&self, solution: &Solution, stage: usize, seed: usize, others: &[usize]) -> Solution {
        let [mut below, mut above] = [true, false].map(|forwards| Reach::new(self, forwards));
        let mut joined = FixedBitSet::with_capacity(self.components.len());
        for &member in [seed].iter().chain(others) {
            if !self.components[member].sequential
                && !below.barred.contains(member)
                && !above.barred.contains(member)
            {
                joined.insert(member);
                below.extend(member);
                above.extend(member);
            }
        }
        solution.split(stage, &[false, true, false], |component| {
            match (above.reached.contains(component), below.reached.contains(component)) {
                _ if joined.contains(component) => 1,
                (true, true) => 1,
                (true, false) => 0,
                (false, _) => 2,
            }
        })
    }

    /// Moves components to the neighbouring stage while that helps. A move to a later stage that changes nothing
    /// is taken too, since it may free the next.
    fn polish(
        &self,
        (mut solution, mut least): (Solution, f64),
        moves: usize,
        score: Score,
    ) -> (Solution, f64) {
        let count = self.components.len();
        let sweeps = (1..count)
            .rev()
            .map(|component| (component, true))
            .chain((1..count).map(|component| (component, false)));
        let mut left = moves;
        for (component, later) in sweeps.clone().chain(sweeps) {
            let own = solution.stage_of[component];
            let neighbours = if later {
                &self.components[component].successors
            } else {
                &self.components[component].predecessors
            };
            let nearest = neighbours
                .iter()
                .map(|&(other, _)| solution.stage_of[other])
                .min_by_key(|stage| stage.abs_diff(own));
            let Some(target) = nearest
                .filter(|&target| left > 0 && self.fits(&solution, component, target) && target != own)
            else {
                continue;
            };
            left -= 1;
            solution.stage_of[component] = target;
            match score(&solution) {
                Some(cost) if cost < least || later && cost <= least => least = cost,
                _ => solution.stage_of[component] = own,
            }
        }
        let trimmed = solution.clone().without_empty_stages();
        score(&trimmed).map_or((solution, least), |cost| (trimmed, cost))
    }

    fn fits(&self, solution: &Solution, component: usize, stage: usize) -> bool {
        let component = &self.components[component];
        let mut neighbours = component.predecessors.iter().chain(&component.successors);
        !solution.replicated[stage]
            || !component.sequential
                && !neighbours.any(|&(other, carried)| carried && solution.stage_of[other] == stage)
    }
}

/// The components that some others lead to, in one direction.
struct Reach<'a> {
    problem: &'a Problem,
    forwards: bool,
    reached: FixedBitSet,
    /// Those reached through a sequential component or a carried dependence.
    barred: FixedBitSet,
}

impl<'a> Reach<'a> {
    fn new(problem: &'a Problem, forwards: bool) -> Self {
        let none = FixedBitSet::with_capacity(problem.components.len());
        Self { problem, forwards, reached: none.clone(), barred: none }
    }

    fn extend(&mut self, start: usize) {
        let mut pending = vec![(start, false)];
        while let Some((at, barred)) = pending.pop() {
            let component = &self.problem.components[at];
            let barred = barred || component.sequential;
            if !self.reached.put(at) | (barred && !self.barred.put(at)) {
                let next = if self.forwards { &component.successors } else { &component.predecessors };
                pending.extend(next.iter().map(|&(next, carried)| (next, barred || carried)));
            }
        }
    }
}
