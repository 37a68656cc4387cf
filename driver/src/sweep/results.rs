//! The rows of a finished sweep, and their means.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use statrs::statistics::Statistics;

use super::fingerprint::{Fingerprint, Fingerprinter};
use super::plan::{PASSES, PROGRAM, Plan};
use super::statistics::Estimate;
use super::store::{Record, path_of};
use crate::table::{grouped, table};

pub const CYCLES: &str = "cycles";
pub const SPEEDUP: &str = "speedup";

/// How many failures and missing rows are printed, and how many lines of the table.
const MOST_FAILURES: usize = 5;
const MOST_MISSING: usize = 20;
const MOST_LINES: usize = 200;

/// A good run, or why it failed.
pub type Outcome = Result<Measured, String>;

/// What is kept in memory of a record.
pub struct Measured {
    pub key: String,
    pub name: String,
    read: Vec<Fingerprint>,
    pub output: String,
    figures: Map<String, Value>,
    reused: bool,
}

impl Measured {
    pub fn new(record: Record, reused: bool) -> Self {
        let (key, Record { name, read, output, run }) = (record.key(), record);
        let mut figures = Map::new();
        flatten("", run, &mut figures);
        figures.shift_remove("exit_code");
        Self { key, name, read, output, figures, reused }
    }

    /// The cycles by which speed is judged.
    fn makespan(&self) -> Option<f64> {
        self.figures.get("region.cycles").or(self.figures.get(CYCLES))?.as_f64()
    }
}

/// Gathers the numbers that are in no list, under dotted names.
fn flatten(name: &str, value: Value, figures: &mut Map<String, Value>) {
    match value {
        Value::Number(_) => drop(figures.insert(name.trim_start_matches('.').to_owned(), value)),
        Value::Object(fields) => {
            fields.into_iter().for_each(|(field, value)| flatten(&format!("{name}.{field}"), value, figures))
        }
        _ => {}
    }
}

/// One cell with one seed.
pub struct Row<'a> {
    pub place: &'a [usize],
    pub seed: u64,
    pub outcome: &'a Outcome,
    /// No shard has an outcome for it, and the failure says why.
    pub is_missing: bool,
    speedup: Option<f64>,
}

impl Row<'_> {
    pub fn figure(&self, name: &str) -> Option<Value> {
        match name {
            SPEEDUP => self.speedup.map(Value::from),
            _ => self.outcome.as_ref().ok()?.figures.get(name).cloned(),
        }
    }
}

/// The means of a cell. Past the last program lies the geometric mean of the programs' speed-ups.
pub struct Summary {
    pub place: Vec<usize>,
    pub good: usize,
    /// Of the seeds that are not good, those that a merge lacks.
    missing: usize,
    /// By the position of the figure's name.
    pub estimates: Vec<Option<Estimate>>,
}

pub struct Results<'a> {
    pub plan: &'a Plan,
    outcomes: Vec<Outcome>,
    /// If the results were merged, the runs that no shard had, in order.
    missing: Option<Vec<usize>>,
    /// The figures that some run has.
    pub names: Vec<String>,
    pub summaries: Vec<Summary>,
}

impl<'a> Results<'a> {
    pub(super) fn new(plan: &'a Plan, mut outcomes: Vec<Outcome>, missing: Option<Vec<usize>>) -> Self {
        let mut fingerprinter = Fingerprinter::default();
        for outcome in &mut outcomes {
            if let Some(path) = outcome.as_ref().ok().and_then(|run| fingerprinter.first_stale(&run.read)) {
                *outcome = Err(format!("{} has changed since the run", path.display()));
            }
        }
        let names = outcomes.iter().flatten().flat_map(|run| run.figures.keys().map(String::as_str));
        let names = names.chain(plan.baseline.map(|_| SPEEDUP)).unique().map(str::to_owned).collect();
        let mut results = Self { plan, outcomes, missing, names, summaries: Vec::new() };
        results.summaries = (0..plan.cells.len()).map(|cell| results.summarise(cell)).collect();
        if plan.baseline.is_some() && plan.programs.len() > 1 {
            let each_program = plan.cells.len() / plan.programs.len();
            let means: Vec<_> = (0..each_program).map(|cell| results.geomean(cell, each_program)).collect();
            results.summaries.extend(means);
        }
        results
    }

    fn row(&self, cell: usize, seed: usize) -> Row<'_> {
        let plan = self.plan;
        let run = |cell: usize| plan.cells[cell].configuration * plan.seeds.len() + seed;
        let outcome = |cell: usize| &self.outcomes[run(cell)];
        let is_missing = self.missing.as_ref().is_some_and(|runs| runs.binary_search(&run(cell)).is_ok());
        let place = &plan.cells[cell].place;
        let speedup = plan.baseline.and_then(|(axis, position)| {
            let cycles = |cell| Some(outcome(cell).as_ref().ok()?.makespan()?.max(1.0));
            Some(cycles(plan.moved(cell, axis, position))? / cycles(cell)?)
        });
        Row { place, seed: plan.seeds[seed], outcome: outcome(cell), is_missing, speedup }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.indices().map(|(cell, seed)| self.row(cell, seed))
    }

    fn indices(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.plan.cells.len()).cartesian_product(0..self.plan.seeds.len())
    }

    fn summarise(&self, cell: usize) -> Summary {
        let rows: Vec<_> = (0..self.plan.seeds.len()).map(|seed| self.row(cell, seed)).collect();
        let sample = |name: &String| rows.iter().filter_map(|row| row.figure(name)?.as_f64()).collect_vec();
        Summary {
            place: self.plan.cells[cell].place.clone(),
            good: rows.iter().filter(|row| row.outcome.is_ok()).count(),
            missing: rows.iter().filter(|row| row.is_missing).count(),
            estimates: self.names.iter().map(|name| Estimate::of(&sample(name))).collect(),
        }
    }

    /// A seed counts only if it has every program's speed-up.
    fn geomean(&self, first: usize, stride: usize) -> Summary {
        let cells = || (first..self.plan.cells.len()).step_by(stride);
        let baseline =
            |cell| self.plan.baseline.map(|(axis, position)| self.plan.moved(cell, axis, position));
        let lacks = |&seed: &usize| {
            cells().chain(cells().filter_map(baseline)).any(|cell| self.row(cell, seed).is_missing)
        };
        let missing = (0..self.plan.seeds.len()).filter(lacks).count();
        let of_seed = |seed| {
            Some(
                cells()
                    .map(|cell| self.row(cell, seed).speedup)
                    .collect::<Option<Vec<_>>>()?
                    .geometric_mean(),
            )
        };
        let sample: Vec<_> = (0..self.plan.seeds.len()).filter_map(of_seed).collect();
        let mut place = self.plan.cells[first].place.clone();
        place[PROGRAM] = self.plan.programs.len();
        let estimates = self.names.iter().map(|name| Estimate::of(&sample).filter(|_| name == SPEEDUP));
        Summary { place, good: sample.len(), missing, estimates: estimates.collect() }
    }

    pub fn estimate(&self, summary: &Summary, figure: &str) -> Option<Estimate> {
        summary.estimates[self.names.iter().position(|name| name == figure)?]
    }

    /// Fails if a figure that was asked for is in no run, unless no run was good.
    pub fn check_figures(&self) -> Result<()> {
        let unknown = self.plan.figures.iter().find(|name| !self.names.contains(name));
        match unknown.filter(|_| self.outcomes.iter().any(Result::is_ok)) {
            Some(name) => bail!("no run has the figure '{name}'; there are {}", self.names.join(", ")),
            None => Ok(()),
        }
    }

    pub fn failed(&self) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.is_err()).count()
    }

    /// The runs that are not good, in words.
    pub fn shortfall(&self) -> Option<String> {
        shortfall(self.failed(), self.missing.as_ref().map_or(0, Vec::len))
    }

    /// The `rows` and the `summary` of the report.
    pub fn sections(&self) -> Value {
        let settings = |place: &[usize]| {
            let values: Vec<_> = self.plan.values(place).collect();
            let keys = self.plan.axes.iter().map(|axis| axis.key.clone());
            let set: Map<_, _> =
                keys.zip(values.iter().map(|&value| json!(value))).skip(PASSES + 1).collect();
            json!({ "program": values[PROGRAM], "passes": values[PASSES], "settings": set })
        };
        let rows = self.rows().map(|row| {
            let mut fields = settings(row.place);
            fields["seed"] = json!(row.seed);
            if row.is_missing {
                fields["missing"] = json!(true);
            }
            match row.outcome {
                Ok(run) => {
                    let figures =
                        self.names.iter().filter_map(|name| Some((name.clone(), row.figure(name)?)));
                    fields["key"] = json!(run.key);
                    fields["record"] = json!(path_of(&run.name));
                    fields["output"] = json!(run.output);
                    fields["figures"] = Value::Object(figures.collect());
                }
                Err(reason) => fields["failure"] = json!(reason),
            }
            fields
        });
        let summary = self.summaries.iter().map(|summary| {
            let mut fields = settings(&summary.place);
            let estimates = self.names.iter().zip(&summary.estimates);
            fields["good"] = json!(summary.good);
            fields["failed"] = json!(self.plan.seeds.len() - summary.good);
            fields["figures"] = estimates.filter_map(|(name, &found)| Some((name, json!(found?)))).collect();
            fields
        });
        json!({ "rows": rows.collect_vec(), "summary": summary.collect_vec() })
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
                line.push(estimate.map(|_| number(mean, mean)).unwrap_or_default());
                line.push(
                    estimate
                        .and_then(|found| found.ci95)
                        .map(|half| format!("±{}", number(half, mean)))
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
pub(super) fn account_of_part(plan: &Plan, outcomes: &BTreeMap<usize, Outcome>) -> String {
    let failures = outcomes.iter().filter_map(|(run, outcome)| Some((run, outcome.as_ref().err()?)));
    let lines = failures.unique_by(|(_, reason)| *reason).take(MOST_FAILURES);
    let lines =
        lines.map(|(run, reason)| format!("failed: seed {}: {reason}", plan.seeds[run % plan.seeds.len()]));
    lines.chain([counts(outcomes.values())]).join("\n")
}

/// `value` to the place of the fourth digit of `scale`, or to the unit.
fn number(value: f64, scale: f64) -> String {
    let places = if scale == 0.0 { 0.0 } else { 3.0 - scale.abs().log10().floor() };
    match places > 0.0 || value < 0.0 {
        true => format!("{value:.*}", places as usize),
        false => grouped(value.round() as u64),
    }
}
