//! What `kerf sim` and `kerf profile` share: one program, run once, with its report.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use kerf_ir::llvm::Module;
use kerf_ir::stream::flows::Flows;
use kerf_machine::Machine;
use kerf_sim::{Ending, Launch, Run};
use kerf_transforms::Pipeline;
use kerf_transforms::stages::read_flows;
use serde_json::json;

use crate::input::{Compiled, ProgramArgs};
use crate::options::{MachineArgs, SIMULATED_MACHINE};
use crate::output::Output;
use crate::records::Records;
use crate::remarks::RemarkArgs;
use crate::report::ReportArgs;
use crate::running::tracing::{CheckArgs, Findings};
use crate::running::training::{Follower, describe_missed};
use crate::running::{RunArgs, SharedInput, Workspace, progress_bar};
use crate::summary::describe_failure;

// The options of every command that runs a program once.
#[derive(clap::Args)]
pub struct SimulationArgs {
    #[command(flatten)]
    program: ProgramArgs,

    #[command(flatten)]
    run: RunArgs,

    #[command(flatten)]
    machine: MachineArgs,

    #[command(flatten)]
    report: ReportArgs,
}

/// A run whose options have been checked.
pub struct Simulation<'a> {
    args: &'a SimulationArgs,
    pub machine: Machine,
    records: Records<'a>,
    pub program: Compiled<'a>,
    /// Whether a long run shows no progress.
    pub quiet: bool,
    pub records_timeline: bool,
    /// Standard input, once a rehearsal has read it.
    input: Option<SharedInput>,
}

impl SimulationArgs {
    /// The files that the run may read, besides the program's code.
    pub fn data_files(&self) -> Vec<&Path> {
        self.machine.files_with(&[]).into_iter().chain(self.run.possible_inputs()).collect()
    }

    pub fn files(&self) -> Vec<&Path> {
        self.data_files().into_iter().chain(self.program.inputs.iter().map(PathBuf::as_path)).collect()
    }

    /// `output` is the command's own, if it has one, and `read` the other files that it reads.
    pub fn open<'a>(
        &'a self,
        command: &'static str,
        remarks: &'a RemarkArgs,
        output: Option<&Output>,
        read: &[&Path],
    ) -> Result<Simulation<'a>> {
        let machine = self.machine.load(SIMULATED_MACHINE)?;
        self.machine.ensure_effect(&machine)?;
        let mut records =
            Records::open(command, &self.report, remarks, &[&self.files(), read].concat(), output)?;
        records.note_machine(&self.machine, &machine);
        records.report.configure(&self.program);
        records.report.configure(&self.run);
        Ok(Simulation {
            args: self,
            program: self.program.compile(&machine)?,
            machine,
            records,
            quiet: false,
            records_timeline: false,
            input: None,
        })
    }
}

impl Simulation<'_> {
    /// Follows the flows between marked stages, in a run that leaves no trace if it `rehearses` for another.
    pub fn follow(
        &mut self,
        pipeline: &Pipeline,
        known: Option<(&Path, &Flows)>,
        rehearses: bool,
    ) -> Result<(Run, Option<Flows>)> {
        let args = self.args;
        let follower =
            Follower::new((&self.program, &args.program, &args.run), &self.machine, pipeline, known)?;
        let launch = || args.run.launch(args.machine.seed);
        if !rehearses {
            return self.records.time_run(|| follower.run(&launch()));
        }
        let workspace = Workspace::new()?;
        follower.rehearse(self.input.insert(SharedInput::open(None)?), &workspace, launch)
    }

    /// Returns what the training missed, if anything. A run that fails is not judged.
    pub fn check_flows(&mut self, path: &Path, pipeline: &Pipeline) -> Result<Option<String>> {
        let known = read_flows(path)?;
        let (run, seen) = self.follow(pipeline, Some((path, &known)), true)?;
        if let Ending::Failure(failure) = &run.ending {
            bail!("the flows could not be checked: {}", describe_failure(failure));
        }
        let missed = seen.map(|seen| known.missed(&seen)).unwrap_or_default();
        let description = describe_missed(path, &missed);
        self.records.report.add("flows", json!({ "file": path.to_string_lossy(), "missed": missed }));
        self.records.report.exhibits.problems.extend(description.clone());
        Ok(description)
    }

    /// Writes the report of a run that was not [`Simulation::run`]'s.
    pub fn record(&mut self, run: &Run) -> Result<()> {
        self.records.report.add("run", run);
        self.records.write()
    }

    /// Transforms and runs the program, and writes the report however it ends. `stdout` replaces kerf's
    /// own as the program's standard output.
    pub fn run(
        &mut self,
        mut module: Module,
        pipeline: &Pipeline,
        checks: &CheckArgs,
        stdout: Option<File>,
    ) -> Result<(Run, Option<Findings>)> {
        let (args, records) = (self.args, &mut self.records);
        records.transform(&mut module, pipeline, self.program.context(&self.machine))?;
        records.report.exhibits.study(&module);
        let launch = Launch {
            stdout,
            stdin: self.input.as_ref().map(SharedInput::replay).transpose()?,
            records_timeline: self.records_timeline || records.report.exhibits.wanted,
            progress: progress_bar(args.run.max_cycles).filter(|_| !self.quiet),
            ..args.run.launch(args.machine.seed)
        };
        let (run, findings) = match checks.checks() {
            None => {
                let prepared = args.run.prepare(module, &args.program, &self.machine)?;
                args.machine.ensure_effect_on(prepared.recovery(), [])?;
                (records.time_run(|| prepared.run(&launch))?, None)
            }
            Some(chosen) => {
                records.report.configure(checks);
                let traced = args.run.prepare_traced(module, &args.program, &self.machine)?;
                let (run, trace) = records.time_run(|| traced.run(&launch, chosen))?;
                (run, trace.map(|trace| checks.judge(&trace)))
            }
        };
        drop(launch);
        records.report.add("run", &run);
        records.report.exhibits.add_run("", &run);
        if let Ending::Failure(failure) = &run.ending {
            records.report.exhibits.problems.push(describe_failure(failure));
        }
        // Turning a large program's edges into JSON takes longer than finding them.
        if let Some(findings) = findings.as_ref().filter(|_| records.wants_report()) {
            records.report.add("trace", findings);
        }
        records.write()?;
        Ok((run, findings))
    }
}
