//! `kerf sim`: run a whole program on the simulator.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use kerf_ir::llvm::{Context, Module};
use kerf_ir::stream::flows::Flows;
use kerf_machine::Machine;
use kerf_sim::{Ending, FailureKind, Launch, Run};
use kerf_transforms::Pipeline;
use kerf_transforms::stages::read_flows;
use serde_json::json;

use crate::comparison::{SharedInput, Workspace};
use crate::exit::{CLOSED_PIPE, say, warn};
use crate::input::{Compiled, ProgramArgs};
use crate::options::{MachineArgs, SIMULATED_MACHINE, last_pipeline};
use crate::output::{Kind, Output};
use crate::progress::progress_bar;
use crate::records::Records;
use crate::remarks::RemarkArgs;
use crate::report::{Report, ReportArgs};
use crate::simulate::RunArgs;
use crate::summary::{describe_failure, summary};
use crate::timeline::trace_events;
use crate::tracing::{CheckArgs, Findings};
use crate::training::{Follower, describe_missed};

#[derive(clap::Args)]
pub struct Args {
    /// The passes to run on the linked program first
    #[arg(short, long, value_name = "PIPELINE")]
    passes: Vec<String>,

    /// Print no summary and no progress bar
    #[arg(short, long)]
    quiet: bool,

    /// How many functions and loops the summary lists
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    /// Write when each thread ran tasks or waited, as a trace for Perfetto
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    trace: Option<PathBuf>,

    /// Fail if the marked loops have a dependence that the training in this file missed
    #[arg(long, value_name = "FILE", help_heading = "Checking")]
    check_flows: Option<PathBuf>,

    #[command(flatten)]
    simulation: SimulationArgs,

    #[command(flatten)]
    checks: CheckArgs,

    #[command(flatten)]
    remarks: RemarkArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let pipeline = Pipeline::parse(last_pipeline(&args.passes).unwrap_or_default())?;
    let read = Vec::from_iter(pipeline.files().into_iter().chain(args.check_flows.as_deref()));
    let spared = [args.simulation.files(), read.clone()].concat();
    let trace =
        args.trace.as_deref().map(|path| Output::for_report(path, Kind::Trace, &spared)).transpose()?;
    let simulation = args.simulation.open("sim", &args.remarks, trace.as_ref(), &read)?;
    let mut simulation = Simulation { quiet: args.quiet, records_timeline: trace.is_some(), ..simulation };
    let missed = args
        .check_flows
        .as_deref()
        .map(|path| simulation.check_flows(path, &pipeline))
        .transpose()?
        .flatten();
    let llvm = Context::default();
    let (run, findings) =
        simulation.run(simulation.link(&llvm, &pipeline)?, &pipeline, &args.checks, None)?;
    if let Some(trace) = trace {
        trace.write(trace_events(&run, &simulation.machine).as_bytes())?;
        if run.timeline.left_out > 0 {
            warn(format_args!("the trace is full, and lacks the last {} slices", run.timeline.left_out));
        }
    }
    if matches!(&run.ending, Ending::Failure(failure) if failure.kind == FailureKind::ClosedPipe) {
        return Ok(CLOSED_PIPE);
    }
    if !args.quiet {
        say(format_args!("\n{}", summary(&run, &simulation.machine, args.top)));
    }
    findings.iter().try_for_each(|findings| args.checks.conclude(findings, args.quiet))?;
    if let Some(missed) = missed {
        return Err(kerf_transforms::Error::CheckFailed(missed).into());
    }
    match run.ending {
        // A process's status is the low byte of what it gave to `exit`.
        Ending::Exit(code) => Ok(code as u8),
        Ending::Failure(failure) => bail!(describe_failure(&failure)),
    }
}

/// The options of every command that runs a program once.
#[derive(clap::Args)]
pub(super) struct SimulationArgs {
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
pub(super) struct Simulation<'a> {
    args: &'a SimulationArgs,
    machine: Machine,
    records: Records<'a>,
    program: Compiled<'a>,
    /// Whether a long run shows no progress.
    quiet: bool,
    records_timeline: bool,
    /// Standard input, once a rehearsal has read it.
    input: Option<SharedInput>,
}

impl SimulationArgs {
    /// The files that the run may read, besides the program's code.
    pub(super) fn data_files(&self) -> Vec<&Path> {
        self.machine.files_with(&[]).into_iter().chain(self.run.possible_inputs()).collect()
    }

    pub(super) fn files(&self) -> Vec<&Path> {
        self.data_files().into_iter().chain(self.program.inputs.iter().map(PathBuf::as_path)).collect()
    }

    /// `output` is the command's own, if it has one, and `read` the other files that it reads.
    pub(super) fn open<'a>(
        &'a self,
        command: &'static str,
        remarks: &'a RemarkArgs,
        output: Option<&Output>,
        read: &[&Path],
    ) -> Result<Simulation<'a>> {
        let machine = self.machine.load(SIMULATED_MACHINE)?;
        self.machine.ensure_effect(&machine)?;
        let mut report = Report::new(command, &self.machine, &machine);
        report.configure(&self.program);
        report.configure(&self.run);
        let records = Records::open(report, &self.report, remarks, &[&self.files(), read].concat(), output)?;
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
    pub(super) fn link<'c>(&self, llvm: &'c Context, pipeline: &Pipeline) -> Result<Module<'c>> {
        self.program.link(llvm, pipeline)
    }

    /// The linked program as the first of `pipeline`'s passes would be given it, but open.
    pub(super) fn link_before<'c>(&self, llvm: &'c Context, pipeline: &Pipeline) -> Result<Module<'c>> {
        let mut module = self.link(llvm, pipeline)?;
        if let Some((compiler, round)) =
            self.program.context(&self.machine).compiler.zip(pipeline.opening_round())
        {
            compiler.optimise(&mut module, round)?;
        }
        Ok(module)
    }

    /// Follows the flows between marked stages, in a run that leaves no trace if it `rehearses` for another.
    pub(super) fn follow(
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
        let workspace = Workspace::new().context("cannot make a folder for the program's files")?;
        follower.rehearse(self.input.insert(SharedInput::open(None)?), &workspace, launch)
    }

    /// Returns what the training missed, if anything. A run that fails is not judged.
    fn check_flows(&mut self, path: &Path, pipeline: &Pipeline) -> Result<Option<String>> {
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
    pub(super) fn record(&mut self, run: &Run) -> Result<()> {
        self.records.report.add("run", run);
        self.records.write()
    }

    /// Transforms and runs the program, and writes the report however it ends. `stdout` replaces kerf's
    /// own as the program's standard output.
    pub(super) fn run(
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
