//! `kerf sim`: run a whole program on the simulator.

use std::path::PathBuf;

use anyhow::{Result, bail};
use kerf_ir::llvm::Context;
use kerf_sim::{Ending, FailureKind};

use super::simulation::SimulationArgs;
use crate::exit::{CLOSED_PIPE, say, warn};
use crate::options::last_pipeline;
use crate::output::{Kind, Output};
use crate::remarks::RemarkArgs;
use crate::running::tracing::CheckArgs;
use crate::summary::{describe_failure, summary};
use crate::timeline::trace_events;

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
    let pipeline = last_pipeline(&args.passes)?;
    let read = Vec::from_iter(pipeline.files().into_iter().chain(args.check_flows.as_deref()));
    let spared = [args.simulation.files(), read.clone()].concat();
    let trace = Output::optional(&args.trace, Kind::Trace, &spared)?;
    let mut simulation = args.simulation.open("sim", &args.remarks, trace.as_ref(), &read)?;
    (simulation.quiet, simulation.records_timeline) = (args.quiet, trace.is_some());
    let missed = args
        .check_flows
        .as_deref()
        .map(|path| simulation.check_flows(path, &pipeline))
        .transpose()?
        .flatten();
    let llvm = Context::default();
    let (run, findings) =
        simulation.run(simulation.program.link(&llvm, &pipeline)?, &pipeline, &args.checks, None)?;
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
