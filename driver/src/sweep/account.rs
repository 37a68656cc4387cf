//! What a sweep prints: the table of its means, what went wrong, and the counts of its runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::plan::{PROGRAM, Plan};
use super::results::{Outcome, Results};
use crate::table::table;
use crate::text::four_digits;

/// How many failures and missing rows are printed, and how many lines of the table.
const MOST_FAILURES: usize = 5;
const MOST_MISSING: usize = 20;
const MOST_LINES: usize = 200;

impl Results<'_> {
    /// The runs that are not good, in words.
    pub fn shortfall(&self) -> Option<String> {
        shortfall(self.failed(), self.missing.as_ref().map_or(0, Vec::len))
    }

    /// The axes that tell the cells apart, and the program in any case.
    fn shown_axes(&self) -> impl Iterator<Item = usize> {
        [PROGRAM].into_iter().chain(self.plan.varied_axes()).dedup()
    }

    fn labels(&self, place: &[usize]) -> Vec<String> {
        self.shown_axes().map(|axis| self.plan.label(axis, place[axis]).to_owned()).collect()
    }

    /// The means of the chosen figures.
    pub fn table(&self) -> String {
        let (plan, axes) = (self.plan, self.shown_axes().collect_vec());
        let mut header: Vec<_> = axes.iter().map(|&axis| plan.axes[axis].key.clone()).collect();
        header.extend(plan.figures.iter().flat_map(|name| [name.clone(), String::new()]));
        let lines = self.summaries.iter().take(MOST_LINES).map(|summary| {
            let mut line = self.labels(&summary.place);
            for name in &plan.figures {
                let estimate = self.estimate(summary, name);
                let mean = estimate.map_or(0.0, |estimate| estimate.mean);
                line.push(estimate.map(|_| four_digits(mean, mean)).unwrap_or_default());
                line.push(
                    estimate
                        .and_then(|found| found.ci95)
                        .map(|half| format!("±{}", four_digits(half, mean)))
                        .unwrap_or_default(),
                );
            }
            line.extend(shortfall(plan.seeds.len() - summary.good, summary.missing));
            line
        });
        let mut parts = vec![table([header].into_iter().chain(lines), axes.len())];
        parts.extend(
            self.summaries.len().checked_sub(MOST_LINES + 1).map(|rest| format!("({} more)", rest + 1)),
        );
        parts.join("\n")
    }

    /// What went wrong, and the counts of runs.
    pub fn account(&self) -> String {
        let mut parts = Vec::new();
        let bad = |is_missing| {
            let rows = self.rows().filter(move |row| row.is_missing == is_missing);
            rows.filter_map(|row| Some((row.outcome.as_ref().err()?, row.place, row.seed)))
        };
        let line = |kind, (reason, place, seed)| {
            format!("{kind}: {}, seed {seed}: {reason}", self.labels(place).join(" "))
        };
        parts.extend(
            bad(false).unique_by(|(reason, ..)| *reason).take(MOST_FAILURES).map(|row| line("failed", row)),
        );
        parts.extend(bad(true).take(MOST_MISSING).map(|row| line("missing", row)));
        let unlisted = bad(true).skip(MOST_MISSING).count();
        parts.extend((unlisted > 0).then(|| format!("missing: {unlisted} more rows, which runs.csv names")));
        for program in self.programs_that_differ() {
            let name = &self.plan.programs[program].name;
            parts.push(format!(
                "note: the output of {name} depends on the configuration; kerf compare shows how"
            ));
        }
        for axis in self.plan.varied_axes().filter(|&axis| axis != PROGRAM && self.changes_nothing(axis)) {
            parts.push(format!("note: `{}` changed no figure", self.plan.axes[axis].key));
        }
        parts.push(match self.missing.as_ref().map(Vec::len) {
            Some(missing) => {
                let (good, failed) = (self.outcomes.len() - self.failed(), self.failed() - missing);
                format!("runs: {good} merged, {failed} failed, {missing} missing")
            }
            None => counts(self.outcomes.iter()),
        });
        parts.join("\n")
    }

    /// Whether every run is good, and has the figures of the run with the first value on `axis`.
    fn changes_nothing(&self, axis: usize) -> bool {
        self.indices().all(|(cell, seed)| {
            let first = self.plan.moved(cell, axis, 0);
            matches!([cell, first].map(|cell| self.row(cell, seed).outcome), [Ok(a), Ok(b)] if a.figures == b.figures)
        })
    }

    /// The programs that gave two outputs with one seed.
    fn programs_that_differ(&self) -> BTreeSet<usize> {
        let mut first = HashMap::new();
        let outputs = self
            .rows()
            .filter_map(|row| Some((row.place[PROGRAM], row.seed, &row.outcome.as_ref().ok()?.output)));
        let differing = outputs
            .filter(|&(program, seed, output)| *first.entry((program, seed)).or_insert(output) != output);
        differing.map(|(program, ..)| program).collect()
    }
}

/// Counts `bad` runs, of which some are `missing`.
fn shortfall(bad: usize, missing: usize) -> Option<String> {
    let counts =
        [(bad - missing, "failed"), (missing, "missing")].into_iter().filter(|(count, _)| *count > 0);
    (bad > 0).then(|| counts.map(|(count, word)| format!("{count} {word}")).join(", "))
}

fn counts<'o>(outcomes: impl Iterator<Item = &'o Outcome>) -> String {
    let counts = outcomes.counts_by(|outcome| outcome.as_ref().ok().map(|run| run.reused));
    let [new, reused, failed] = [Some(false), Some(true), None].map(|kind| counts.get(&kind).unwrap_or(&0));
    format!("runs: {new} new, {reused} reused, {failed} failed")
}

/// What went wrong in some of a plan's runs, and their counts.
pub(super) fn of_part(plan: &Plan, outcomes: &BTreeMap<usize, Outcome>) -> String {
    let failures = outcomes.iter().filter_map(|(run, outcome)| Some((run, outcome.as_ref().err()?)));
    let lines = failures.unique_by(|(_, reason)| *reason).take(MOST_FAILURES);
    let lines =
        lines.map(|(run, reason)| format!("failed: seed {}: {reason}", plan.seeds[run % plan.seeds.len()]));
    lines.chain([counts(outcomes.values())]).join("\n")
}
