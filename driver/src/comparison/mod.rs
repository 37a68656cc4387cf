//! Runs a program as given and after each pipeline, and judges whether they behave alike.
//!
//! Behaviour is held against the original, the program that no pass has touched, so that a fault in a
//! pass's preparation is caught too. Cost is held against the pipeline's baseline, so that the
//! preparation is not counted for or against the pass. With `--vary`, the original runs on the first machine,
//! and each pipeline and its baseline on every one; with no pipeline, the original is the baseline of the rest.
//! Faults strike only what a pipeline has made, since the original and the baselines could not recover. A baseline
//! is still compiled for them, as that changes what tail calls and blocks that are left early cost.

mod behaviour;
mod contents;
mod limits;
mod numbers;
mod outcome;
mod runner;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::iproduct;
use kerf_machine::Machine;
use kerf_sim::Run;
use kerf_transforms::{Pipeline, Remark};
use serde::Serialize;

use crate::exit::warn;
use crate::grid::GridArgs;
use crate::input::ProgramArgs;
use crate::json::lossy_path;
use crate::options::MachineArgs;
use crate::remarks::Sources;
use crate::report::Report;
use crate::running::RunArgs;
use behaviour::{Judge, JudgeArgs};
pub use numbers::parse_tolerance;
pub use outcome::{Measurement, Outcome, totals};
use outcome::{Variant, Verdict, name};
use runner::{Runner, Version};

// Everything that decides the outcome of a comparison.
#[derive(clap::Args, Serialize)]
pub struct Comparison {
    /// A pipeline to measure; may be repeated
    #[arg(short, long, value_name = "PIPELINE", help_heading = None)]
    pub passes: Vec<String>,

    /// Give every run this file as its standard input, instead of kerf's own
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    #[serde(serialize_with = "lossy_path")]
    pub stdin: Option<PathBuf>,

    #[command(flatten)]
    #[serde(flatten)]
    pub program: ProgramArgs,

    #[command(flatten)]
    #[serde(flatten)]
    judge: JudgeArgs,

    #[command(flatten)]
    #[serde(flatten)]
    run: RunArgs,

    #[command(flatten)]
    #[serde(flatten)]
    pub machine: MachineArgs,

    #[command(flatten)]
    #[serde(flatten)]
    grid: GridArgs,
}

/// A variant before it has run.
struct Candidate {
    pipeline: Option<usize>,
    point: usize,
    settings: String,
}

impl Comparison {
    pub fn pipelines(&self) -> Result<Vec<Pipeline>> {
        let is_pointless = self.passes.is_empty() && self.grid.vary.iter().all(|axis| axis.values.len() < 2);
        ensure!(
            !is_pointless,
            "there is nothing to compare: give --passes, or --vary with two values or more"
        );
        Ok(self.passes.iter().map(|text| Pipeline::parse(text)).collect::<Result<_, _>>()?)
    }

    /// One for each combination of the varied keys. The first is the original's.
    pub fn machines(&self) -> Result<Vec<Machine>> {
        self.grid.machines(&self.machine)
    }

    /// The variants that there will be.
    fn candidates(&self) -> Vec<Candidate> {
        let points = self.grid.labels().enumerate();
        match self.passes.len() {
            0 => points
                .skip(1)
                .map(|(point, settings)| Candidate { pipeline: None, point, settings })
                .collect(),
            count => iproduct!(points, 0..count)
                .map(|((point, settings), pipeline)| Candidate { pipeline: Some(pipeline), point, settings })
                .collect(),
        }
    }

    fn passes_of(&self, candidate: &Candidate) -> &str {
        candidate.pipeline.map_or("", |index| &self.passes[index])
    }

    /// What each variant is called in tables and check files.
    pub fn names(&self) -> Vec<String> {
        self.candidates()
            .iter()
            .map(|candidate| name(self.passes_of(candidate), &candidate.settings))
            .collect()
    }

    /// The files that the comparison may read, as far as its settings show.
    pub fn files(&self) -> Vec<&Path> {
        let mut files = self.machine.files_with(&self.program.inputs);
        files.extend(self.run.possible_inputs().chain(self.stdin.as_deref()).chain(self.grid.files()));
        files
    }

    /// `on_remarks` is told of each variant's remarks as soon as there are any. The time taken, and
    /// what a page shows, are added to `report`.
    pub fn run(
        &self,
        machines: &[Machine],
        report: &mut Report,
        on_remarks: impl Fn(&[Remark], &Sources),
    ) -> Result<Outcome> {
        let (pipelines, judge) = (self.pipelines()?, Judge::new(&self.judge)?);
        let mut runner = Runner::new(self, machines, report)?;
        let machine = if pipelines.is_empty() { machines[0].clone() } else { machines[0].without_faults() };
        let first = runner.run_pipeline("the original", &Pipeline::default(), &machine, &mut Vec::new())?;
        let original = &first.seen;
        runner.exhibits.add_run("the original", &original.run);
        for call in &original.run.files.refused_calls {
            warn(format_args!(
                "the program's system call '{call}' failed, because it could change real files"
            ));
        }
        let failure = judge.unexpected_ending(original)?;
        let mut outcome = Outcome {
            original: original.run.clone(),
            compared: judge.extent(original)?,
            failure,
            variants: Vec::new(),
        };
        if outcome.failure.is_some() {
            return Ok(outcome);
        }
        let first_settings = self.grid.labels().next().expect("a grid has a point");
        for candidate in self.candidates() {
            let (passes, mut remarks) = (self.passes_of(&candidate).to_owned(), Vec::new());
            let Candidate { pipeline, point, settings } = candidate;
            let baseline_settings = pipeline.map_or(&first_settings, |_| &settings).clone();
            let trial = Trial {
                judge: &judge,
                original: &first,
                name: &name(&passes, &settings),
                machine: &machines[point],
            };
            let verdict = trial.judge(&mut runner, pipeline.map(|index| &pipelines[index]), &mut remarks);
            if outcome.variants.iter().all(|earlier| earlier.passes != passes || earlier.remarks != remarks) {
                on_remarks(&remarks, &runner.exhibits.sources);
            }
            let verdict = verdict.or_else(|error| match error.downcast_ref() {
                Some(kerf_transforms::Error::CheckFailed(_)) => {
                    Ok(Verdict::Failure(format!("fails a check: {error:#}")))
                }
                _ => Err(error),
            })?;
            outcome.variants.push(Variant { passes, settings, baseline_settings, verdict, remarks });
        }
        let recovery = |run: &Run| run.faults.as_ref().map(|faults| faults.recovery);
        if outcome.failures().is_empty() {
            let runs = outcome.measurements().map(|(_, measurement)| &*measurement.run);
            let unpassed = pipelines.is_empty().then_some(&*outcome.original);
            let varied = self.grid.vary.iter().map(|axis| axis.key.as_str());
            self.machine.ensure_effect_on(runs.chain(unpassed).filter_map(recovery), varied)?;
        }
        outcome.exhibit(runner.exhibits);
        Ok(outcome)
    }
}

/// One variant, and what it is held against.
struct Trial<'t> {
    judge: &'t Judge<'t>,
    original: &'t Version,
    name: &'t str,
    machine: &'t Machine,
}

impl Trial<'_> {
    fn judge(
        &self,
        runner: &mut Runner,
        pipeline: Option<&Pipeline>,
        remarks: &mut Vec<Remark>,
    ) -> Result<Verdict> {
        let (Self { judge, original, name, machine }, plain) = (self, Pipeline::default());
        if let Some(missed) =
            pipeline.map(|pipeline| runner.check_flows(pipeline, machine)).transpose()?.flatten()
        {
            return Ok(Verdict::Failure(format!("cannot be trusted on this input: {missed}")));
        }
        let baseline = match pipeline {
            None => (*original).clone(),
            Some(pipeline) => {
                // A pipeline of LLVM's passes alone would be its own baseline.
                let steps = if pipeline.has_kerf_pass() { &pipeline.baseline() } else { &plain };
                let baseline = runner.run_pipeline(
                    &format!("the baseline of '{name}'"),
                    steps,
                    &machine.spared(),
                    &mut Vec::new(),
                )?;
                if let Some(difference) =
                    judge.first_difference(&original.seen, &baseline.seen, "baseline")?
                {
                    return Ok(Verdict::Failure(format!(
                        "behaves differently even without kerf's own changes: {difference}"
                    )));
                }
                baseline
            }
        };
        let variant =
            runner.run_pipeline(&format!("'{name}'"), pipeline.unwrap_or(&plain), machine, remarks)?;
        if let Some(difference) = judge.first_difference(&original.seen, &variant.seen, "variant")? {
            return Ok(Verdict::Failure(format!("behaves differently: {difference}")));
        }
        let changed = variant.code != baseline.code || pipeline.is_none();
        Ok(Verdict::Alike(Measurement::new(&baseline.seen.run, &variant.seen.run, changed)))
    }
}
