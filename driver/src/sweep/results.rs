//! The rows of a finished sweep, and their means.

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::{Map, Value, json};
use statrs::statistics::Statistics;

use super::fingerprint::{Fingerprint, Fingerprinter};
use super::plan::{PASSES, PROGRAM, Plan};
use super::statistics::Estimate;
use super::store::{Record, path_of};
use crate::text::advice;

pub const CYCLES: &str = "cycles";
pub const SPEEDUP: &str = "speedup";

/// A good run, or why it failed.
pub type Outcome = Result<Measured, String>;

/// What is kept in memory of a record.
pub struct Measured {
    pub key: String,
    pub name: String,
    read: Vec<Fingerprint>,
    pub output: String,
    pub(super) figures: Map<String, Value>,
    pub(super) reused: bool,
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
    pub(super) missing: usize,
    /// By the position of the figure's name.
    pub estimates: Vec<Option<Estimate>>,
}

pub struct Results<'a> {
    pub plan: &'a Plan,
    pub(super) outcomes: Vec<Outcome>,
    /// If the results were merged, the runs that no shard had, in order.
    pub(super) missing: Option<Vec<usize>>,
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

    pub(super) fn row(&self, cell: usize, seed: usize) -> Row<'_> {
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

    pub(super) fn indices(&self) -> impl Iterator<Item = (usize, usize)> {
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
            Some(name) => {
                let names = self.names.iter().map(String::as_str).collect_vec();
                bail!("no run has the figure '{name}'; {}", advice(name, &names, "there are"))
            }
            None => Ok(()),
        }
    }

    pub fn failed(&self) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.is_err()).count()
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
}
