//! Runs a grid of programs, pipelines, machines and seeds.
//!
//! A run forks, and LLVM may end a process, so runs happen in `worker` processes that a `pool` feeds.
//! Each good run leaves a record in the `store`, named by a hash of all that decides it. That is the
//! whole state of a sweep: to resume one is to run it again, and stores can be merged by copying. `shards`
//! splits the runs between hosts.

mod account;
mod csv_files;
mod fingerprint;
mod plan;
mod plot;
mod pool;
mod programs;
mod results;
mod shards;
mod statistics;
mod store;
pub mod worker;

use std::collections::BTreeMap;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result};
use kerf_ir::llvm::Context;
use kerf_sim::Launch;
use kerf_transforms::Pipeline;
use serde::Serialize;

use crate::grid::GridArgs;
use crate::input::ProgramArgs;
use crate::json::lossy_path;
use crate::options::MachineArgs;
use crate::parallel::in_parallel;
use crate::report::Timing;
use crate::running::{RunArgs, SharedInput, Workspace, observe};
use crate::transform::transform;
pub use csv_files::{runs_csv, summary_csv};
use fingerprint::{digest_of, digest_of_file};
pub use plan::Plan;
pub use plot::plot;
use programs::ProgramChoice;
use results::Outcome;
pub use results::Results;
pub use shards::{Shard, merge};
use worker::Job;

// Everything that decides the results of a sweep.
#[derive(clap::Args, Serialize)]
pub struct Sweep {
    /// A pipeline to run, or '' for none; may be repeated
    #[arg(short, long, value_name = "PIPELINE")]
    passes: Vec<String>,

    /// Run each configuration with this many seeds, counting up from --seed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,

    /// Add each run's speed-up over the run that has this value instead; KEY is varied, or `passes`
    #[arg(long, value_name = "KEY=VALUE")]
    baseline: Option<String>,

    /// A figure to print and plot; may be repeated [default: cycles, and speedup if there is a baseline]
    #[arg(long = "figure", value_name = "NAME")]
    figures: Vec<String>,

    /// What the plots have along the bottom: a varied key, `passes` or `program` [default: the first varied key]
    #[arg(long, value_name = "KEY")]
    across: Option<String>,

    /// The exit status of a good run
    #[arg(long, value_name = "STATUS", default_value_t, help_heading = "Running")]
    expect_status: u8,

    /// Give every run this file as its standard input, instead of kerf's own
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    #[serde(serialize_with = "lossy_path")]
    stdin: Option<PathBuf>,

    #[command(flatten)]
    #[serde(flatten)]
    choice: ProgramChoice,

    #[command(flatten)]
    #[serde(flatten)]
    program: ProgramArgs,

    #[command(flatten)]
    #[serde(flatten)]
    run: RunArgs,

    #[command(flatten)]
    #[serde(flatten)]
    machine: MachineArgs,

    #[command(flatten)]
    #[serde(flatten)]
    grid: GridArgs,
}

/// Hashes of what the runs were given.
struct Given {
    /// All that a merge can look at again.
    programs: String,
    stdin: String,
}

/// Where the workers find what the sweep has made for them.
struct Handover<'a>(&'a Path);

impl Handover<'_> {
    fn stdin(&self) -> PathBuf {
        self.0.join("stdin")
    }

    fn source(&self, index: usize) -> PathBuf {
        self.0.join(format!("source-{index}"))
    }
}

impl Sweep {
    /// The files that the sweep may read, as far as its settings show.
    pub fn files<'a>(&'a self, plan: &'a Plan) -> Vec<&'a Path> {
        let programs = plan.programs.iter().flat_map(|program| {
            self.machine.files_with(&program.code.inputs).into_iter().chain(program.run.possible_inputs())
        });
        programs.chain(self.grid.files()).chain(self.stdin.as_deref()).collect()
    }

    /// Runs what the store in `folder` lacks, on `jobs` processes. The time taken is added to `timing`.
    pub fn run<'a>(
        &self,
        plan: &'a Plan,
        folder: &Path,
        jobs: NonZeroUsize,
        timing: &mut Timing,
    ) -> Result<Results<'a>> {
        let (outcomes, _) = self.run_part(plan, Shard::WHOLE, folder, jobs, timing)?;
        Ok(Results::new(plan, outcomes.into_values().collect(), None))
    }

    /// Runs one shard in the same way, and leaves what [`merge`] needs. Returns an account of its runs, and
    /// whether all were good.
    pub fn run_shard(
        &self,
        plan: &Plan,
        shard: Shard,
        folder: &Path,
        jobs: NonZeroUsize,
    ) -> Result<(String, bool)> {
        shards::start(folder, shard)?;
        let (outcomes, given) = self.run_part(plan, shard, folder, jobs, &mut Timing::default())?;
        shards::finish(self, plan, folder, shard, given, &outcomes)?;
        Ok((account::of_part(plan, &outcomes), outcomes.values().all(Result::is_ok)))
    }

    /// Also returns what the runs were given.
    fn run_part(
        &self,
        plan: &Plan,
        shard: Shard,
        folder: &Path,
        jobs: NonZeroUsize,
        timing: &mut Timing,
    ) -> Result<(BTreeMap<usize, Outcome>, Given)> {
        let start = Instant::now();
        let workspace = Workspace::new()?;
        workspace.start("the sweep; the same command resumes it");
        let handover = workspace.new_folder()?;
        let given = self.hand_over(plan, jobs, &workspace, &Handover(handover.path()))?;
        timing.compile += start.elapsed();

        let start = Instant::now();
        store::create(folder)?;
        let outcomes = pool::run(plan, shard, jobs, handover.path())?;
        timing.run += start.elapsed();
        Ok((outcomes, given))
    }

    /// Compiles the sources and records standard input, so that no edit during the sweep reaches a run.
    fn hand_over(
        &self,
        plan: &Plan,
        jobs: NonZeroUsize,
        workspace: &Workspace,
        to: &Handover,
    ) -> Result<Given> {
        let programs = self.compile(plan, jobs, to)?;

        let input = SharedInput::open(self.stdin.as_deref())?;
        for job in &self.sources(plan) {
            let (program, llvm, plain) =
                (&plan.programs[job.program], Context::default(), Pipeline::default());
            let source = program.code.restore(&to.source(job.source), &job.machine)?;
            let mut module = source.link(&llvm, &plain).with_context(|| format!("in {}", program.name))?;
            input.complete(|stdin| {
                transform(&mut module, &plain, &mut source.context(&job.machine))?;
                let prepared = program.run.prepare(module, &program.code, &job.machine)?;
                let launch = Launch { stdin: Some(stdin), ..program.run.launch(job.seed) };
                observe(workspace.new_folder()?, &prepared, &job.machine, launch).map(drop)
            })?;
        }
        std::io::copy(&mut input.replay()?, &mut File::create(to.stdin())?)?;
        Ok(Given { programs, stdin: digest_of_file(&to.stdin())? })
    }

    fn sources(&self, plan: &Plan) -> Vec<Job> {
        plan.sources.iter().map(|&first| plan.job(first, self.machine.seed)).collect()
    }

    /// Returns a hash of the compiled sources, and of the libraries and other files that the options name.
    fn compile(&self, plan: &Plan, jobs: NonZeroUsize, to: &Handover) -> Result<String> {
        let sources = self.sources(plan);
        let compile = |job: &Job| {
            let compiled = plan.programs[job.program].code.compile(&job.machine)?;
            compiled.save(&to.source(job.source), &Pipeline::parse(&job.passes)?)
        };
        let compiled = in_parallel(&sources, jobs, compile)?;
        let mut digests =
            compiled.into_iter().map(|hash| Ok(hash?.to_string())).collect::<Result<String>>()?;
        let named = worker::library_candidates(self).into_iter().chain(self.stdin.clone());
        digests.extend(named.filter(|file| file.is_file()).flat_map(|file| digest_of_file(&file)));
        for passes in &self.passes {
            digests.extend(Pipeline::parse(passes)?.files().into_iter().flat_map(digest_of_file));
        }
        Ok(digest_of(digests))
    }
}
