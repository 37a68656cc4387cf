//! What each type of task costs on each core.
//!
//! A core's counters give a task's cycles, instructions and errors. Vulnerability is fitted as a type's exposure
//! times a core's frailty, so that a few samples predict the pairs that have not run yet.

use super::{EarliestFinish, Kind};
use crate::policy::Core;
use crate::threads::{Sample, Word};

/// So many errors give a pair's own vulnerability to within a seventh, which is better than the fit.
const TELLING_ERRORS: f64 = 50.0;
/// A type's size follows about this many of its latest samples.
const MEMORY: u64 = 8;
/// A fit is renewed whenever its samples have doubled, and at least this often.
const MOST_SAMPLES_A_FIT: u64 = 256;
/// In units of what learning costs: the shortest task worth planning for, and the work between two samples.
const WORTH_PLANNING: f64 = 25.0;
const BETWEEN_SAMPLES: f64 = 400.0;

/// Moves a mean of `samples` values towards the latest.
fn follow(mean: &mut f64, value: f64, samples: u64) {
    *mean += (value - *mean) / samples.min(MEMORY) as f64;
}

/// A factor's most likely value, from counts of errors and what each would be with a factor of 1.
fn fit(counts: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let (found, expected) = counts.fold((0.0, 0.0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
    (found > 0.0 && expected > 0.0).then(|| found / expected)
}

impl Kind {
    fn note(&mut self, instructions: f64, cycles: f64) {
        if self.samples > 0 {
            follow(&mut self.spread, (instructions - self.instructions).abs(), self.samples);
        }
        self.samples += 1;
        follow(&mut self.instructions, instructions, self.samples);
        follow(&mut self.cycles, cycles, self.samples);
    }
}

impl EarliestFinish {
    pub(super) fn known(&self, kind: usize) -> &Kind {
        Some(&self.kinds[kind]).filter(|kind| kind.samples > 0).unwrap_or(&self.typical)
    }

    pub(super) fn cost(&self, kind: &Kind, number: usize) -> f64 {
        let vulnerability = match kind.pairs.get(number) {
            Some(&(errors, instructions)) if errors >= TELLING_ERRORS => errors / instructions,
            _ => kind.exposure * self.workers[number].frailty,
        };
        kind.cycles + self.replay_cycles * kind.instructions * vulnerability.min(1.0)
    }

    pub(super) fn speed(&self, number: usize) -> f64 {
        self.typical.cycles / self.cost(&self.typical, number)
    }

    /// Learning has a price, so once the estimates have settled most samples are skipped.
    pub(super) fn consider(&mut self, core: &Core, kind: usize, sample: &Sample) {
        let (entry, worker) = (&self.kinds[kind], &mut self.workers[sample.core]);
        let is_news = entry.samples.min(2 * worker.samples) < MEMORY || entry.pairs[sample.core].1 == 0.0;
        match worker.skips == 0 || entry.samples == 0 || self.is_planning && is_news {
            true => self.learn(core, kind, sample),
            false => worker.skips -= 1,
        }
    }

    fn learn(&mut self, core: &Core, kind: usize, sample: &Sample) {
        core.work(self.keys.learn);
        let (errors, instructions) = (sample.errant_instructions as f64, sample.instructions as f64);
        let cycles = (sample.cycles as f64 - self.replay_cycles * errors).max(1.0);
        let (entry, worker) = (&mut self.kinds[kind], &mut self.workers[sample.core]);
        [&entry.word, &worker.word, &self.typical.word].into_iter().for_each(Word::update);
        entry.note(instructions, cycles);
        self.typical.note(instructions, cycles);
        follow(&mut self.typical.exposure, entry.exposure, self.typical.samples);
        entry.pairs[sample.core].0 += errors;
        entry.pairs[sample.core].1 += instructions;
        worker.samples += 1;
        let learning = f64::from(self.keys.learn);
        worker.skips = (BETWEEN_SAMPLES * learning / self.typical.cycles) as u32;

        let is_due = |samples: u64| samples.is_power_of_two() || samples.is_multiple_of(MOST_SAMPLES_A_FIT);
        let (of_kind, of_core) = (entry.samples, worker.samples);
        // A core's first sample can tell nothing of the type.
        if of_core == 1 {
            self.fit_core(core, sample.core);
        }
        if is_due(of_kind) {
            self.fit_kind(core, kind);
        }
        if of_core > 1 && is_due(of_core) {
            self.fit_core(core, sample.core);
        }
        let is_worth_it = self.typical.cycles >= WORTH_PLANNING * learning;
        if !std::mem::replace(&mut self.is_planning, is_worth_it) && is_worth_it {
            // The tasks have not been sorted by type meanwhile.
            for entry in self.present.iter().map(|&kind| &self.kinds[kind]) {
                (0..entry.ready + entry.held).for_each(|_| entry.word.update());
            }
        }
    }

    fn fit_kind(&mut self, core: &Core, kind: usize) {
        self.workers.iter().for_each(|worker| self.visit(core, &worker.word));
        let entry = &mut self.kinds[kind];
        let counts =
            entry.pairs.iter().zip(&self.workers).map(|(pair, worker)| (pair.0, pair.1 * worker.frailty));
        entry.exposure = fit(counts).unwrap_or(entry.exposure);
    }

    /// Also moves the core to its place in the line.
    fn fit_core(&mut self, core: &Core, number: usize) {
        self.kinds.iter().for_each(|kind| self.visit(core, &kind.word));
        let counts =
            self.kinds.iter().map(|kind| (kind.pairs[number].0, kind.pairs[number].1 * kind.exposure));
        self.workers[number].frailty = fit(counts).unwrap_or_default();

        let mut line: Vec<_> =
            (0..self.workers.len()).filter(|&other| self.workers[other].samples > 0).collect();
        line.sort_by(|&a, &b| self.workers[a].frailty.total_cmp(&self.workers[b].frailty));
        (self.breadth, self.soundest) = (line.iter().map(|&other| self.speed(other)).sum(), line[0]);
        let mut before = 0.0;
        for other in line {
            self.visit(core, &self.workers[other].word);
            self.workers[other].place = (before + self.speed(other) / 2.0) / self.breadth;
            before += self.speed(other);
        }
    }
}
