//! Runs a program as given and after each pipeline, and judges whether they behave alike.
//!
//! Behaviour is held against the original, the program that no pass has touched, so that a fault in a
//! pass's preparation is caught too. Cost is held against the pipeline's baseline, so that the
//! preparation is not counted for or against the pass.

mod behaviour;
mod contents;
mod limits;
mod numbers;
mod outcome;
mod runner;
mod stdin;
mod workspace;

use std::path::{Path, PathBuf};

use anyhow::Result;
use kerf_machine::Machine;
use kerf_transforms::{Pipeline, Remark};
use serde::Serialize;

use crate::exit::warn;
use crate::input::ProgramArgs;
use crate::options::MachineArgs;
use crate::report::Timing;
use crate::simulate::RunArgs;
use behaviour::{Judge, JudgeArgs};
pub use numbers::parse_tolerance;
pub use outcome::{Measurement, Outcome};
use outcome::{Variant, Verdict};
use runner::{Observation, Runner};

/// Everything that decides the outcome of a comparison.
#[derive(clap::Args, Serialize)]
pub struct Comparison {
    /// A pipeline to measure; may be repeated
    #[arg(short, long, value_name = "PIPELINE", required = true, help_heading = None)]
    pub passes: Vec<String>,

    /// Give every run this file as its standard input, instead of kerf's own
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    #[serde(serialize_with = "lossy_path")]
    pub stdin: Option<PathBuf>,

    #[command(flatten)]
    #[serde(flatten)]
    program: ProgramArgs,

    #[command(flatten)]
    #[serde(flatten)]
    judge: JudgeArgs,

    #[command(flatten)]
    #[serde(flatten)]
    run: RunArgs,

    #[command(flatten)]
    #[serde(flatten)]
    pub machine: MachineArgs,
}

fn lossy_path<S: serde::Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(Path::to_string_lossy).serialize(serializer)
}

impl Comparison {
    pub fn pipelines(&self) -> Result<Vec<Pipeline>> {
        Ok(self.passes.iter().map(|text| Pipeline::parse(text)).collect::<Result<_, _>>()?)
    }

    /// The files that the comparison may read, as far as its settings show.
    pub fn files(&self) -> Vec<&Path> {
        let mut files = self.machine.files_with(&self.program.inputs);
        files.extend(self.run.possible_inputs().chain(self.stdin.as_deref()));
        files
    }

    /// `on_remarks` is told of each variant's remarks as soon as there are any. The time taken is
    /// added to `timing`.
    pub fn run(
        &self,
        machine: &Machine,
        timing: &mut Timing,
        on_remarks: impl Fn(&[Remark]),
    ) -> Result<Outcome> {
        let (pipelines, judge) = (self.pipelines()?, Judge::new(&self.judge)?);
        let mut runner = Runner::new(self, machine, timing)?;
        let original = runner.run_pipeline("the original", &Pipeline::default(), &mut Vec::new())?;
        for call in &original.run.files.refused_calls {
            warn(format_args!(
                "the program's system call '{call}' failed, because it could change real files"
            ));
        }
        let failure = judge.unexpected_ending(&original)?;
        let mut outcome = Outcome {
            original: original.run.clone(),
            compared: judge.extent(&original)?,
            failure,
            variants: Vec::new(),
        };
        if outcome.failure.is_some() {
            return Ok(outcome);
        }
        for (passes, pipeline) in self.passes.iter().zip(&pipelines) {
            let mut remarks = Vec::new();
            let verdict = judge_variant(&mut runner, &judge, &original, pipeline, &mut remarks);
            on_remarks(&remarks);
            let verdict = verdict.or_else(|error| match error.downcast_ref() {
                Some(kerf_transforms::Error::CheckFailed(_)) => {
                    Ok(Verdict::Failure(format!("fails a check: {error:#}")))
                }
                _ => Err(error),
            })?;
            outcome.variants.push(Variant { passes: passes.clone(), verdict, remarks });
        }
        Ok(outcome)
    }
}

fn judge_variant(
    runner: &mut Runner,
    judge: &Judge,
    original: &Observation,
    pipeline: &Pipeline,
    remarks: &mut Vec<Remark>,
) -> Result<Verdict> {
    // A pipeline of LLVM's passes alone would be its own baseline.
    let baseline = if pipeline.has_kerf_pass() { pipeline.baseline() } else { Pipeline::default() };
    let baseline =
        runner.run_pipeline(&format!("the baseline of '{pipeline}'"), &baseline, &mut Vec::new())?;
    if let Some(difference) = judge.first_difference(original, &baseline, "baseline")? {
        return Ok(Verdict::Failure(format!(
            "behaves differently even without kerf's own changes: {difference}"
        )));
    }
    let variant = runner.run_pipeline(&format!("'{pipeline}'"), pipeline, remarks)?;
    if let Some(difference) = judge.first_difference(original, &variant, "variant")? {
        return Ok(Verdict::Failure(format!("behaves differently: {difference}")));
    }
    Ok(Verdict::Alike(Measurement::new(&baseline.run, &variant.run, variant.code != baseline.code)))
}
