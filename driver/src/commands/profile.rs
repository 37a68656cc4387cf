//! `kerf profile`: run a whole program, and write its IR with the measured branch weights, or the flows between its
//! marked stages.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kerf_ir::llvm::Context;
use kerf_ir::stream::flows::Flows;
use kerf_sim::{Ending, Run};
use kerf_transforms::Pipeline;
use kerf_transforms::stages::read_flows;

use super::simulation::{Simulation, SimulationArgs};
use crate::exit::{CHECK_FAILED, SUCCESS, say, warn};
use crate::output::{Kind, Output, lock_folder};
use crate::remarks::RemarkArgs;
use crate::summary::describe_failure;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the IR: bitcode if it ends in .bc, otherwise text. With -, the program's own output
    /// goes to standard error [default: -, or nowhere with --flows]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Write text whatever the name
    #[arg(short = 'S')]
    text: bool,

    /// Record what flows between the marked stages of loops, and add it to what this file already holds
    #[arg(long, value_name = "FILE")]
    flows: Option<PathBuf>,

    /// Compile sources only as far as these passes need them, for `kerf opt` to run them on the result
    #[arg(long, value_name = "PIPELINE", default_value = "", hide_default_value = true)]
    before: String,

    #[command(flatten)]
    simulation: SimulationArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let (later, no_remarks) = (Pipeline::parse(&args.before)?, RemarkArgs::default());
    let path = args.output.as_deref().or(args.flows.is_none().then_some(Path::new("-")));
    let output =
        path.map(|path| Output::of_kind(path, Kind::Ir, &args.simulation.data_files())).transpose()?;
    ensure!(
        args.flows.as_deref() != Some(Path::new("-")),
        "--flows needs a file, since the runs are merged in it"
    );
    let flows_file =
        args.flows.as_deref().map(|path| Output::sparing(path, &args.simulation.files())).transpose()?;
    Output::ensure_distinct([output.as_ref(), flows_file.as_ref()])?;
    let known = args.flows.as_deref().map(earlier_flows).transpose()?.flatten();
    let mut simulation = args.simulation.open(
        "profile",
        &no_remarks,
        output.as_ref(),
        &Vec::from_iter(args.flows.as_deref()),
    )?;
    let mut seen = None;
    if let Some(path) = &args.flows {
        let (run, flows) = simulation.follow(
            &later,
            known.as_ref().map(|flows| (path.as_path(), flows)),
            output.is_some(),
        )?;
        if output.is_none() {
            simulation.record(&run)?;
        }
        if (flows.is_none() || output.is_none()) && !has_exited(&run) {
            return Ok(CHECK_FAILED);
        }
        seen = flows;
    }
    if let Some((path, output)) = path.zip(output)
        && !write_weights(&mut simulation, &later, path, &output, args.text)?
    {
        return Ok(CHECK_FAILED);
    }
    match (seen, args.flows, flows_file) {
        (Some(seen), Some(path), Some(file)) => add_flows(seen, &path, &file).map(|()| SUCCESS),
        _ => Ok(SUCCESS),
    }
}

/// Says so if the run is not a good one.
fn has_exited(run: &Run) -> bool {
    match &run.ending {
        Ending::Exit(0) => {}
        Ending::Exit(code) => warn(format_args!("the profile is of a run that exited with status {code}")),
        Ending::Failure(failure) => {
            say(format_args!(
                "kerf: no profile was written, because the run failed: {}",
                describe_failure(failure)
            ));
        }
    }
    matches!(run.ending, Ending::Exit(_))
}

fn write_weights(
    simulation: &mut Simulation,
    later: &Pipeline,
    path: &Path,
    output: &Output,
    text: bool,
) -> Result<bool> {
    let diverted = (path == "-").then(|| std::io::stderr().as_fd().try_clone_to_owned());
    let llvm = Context::default();
    // A copy is closed and run, so that the IR written still exports what it did.
    let module = simulation.program.link_before(&llvm, later)?;
    let (run, _) = simulation.run(
        module.clone(),
        &Pipeline::default(),
        &Default::default(),
        diverted.transpose()?.map(File::from),
    )?;
    if !has_exited(&run) {
        return Ok(false);
    }
    run.profile.annotate(&module);
    let bitcode = !text && path.extension().is_some_and(|extension| extension == "bc");
    output.write(&if bitcode { module.to_bitcode() } else { module.to_text() }).map(|()| true)
}

/// A file that is missing or empty has none.
fn earlier_flows(path: &Path) -> Result<Option<Flows>> {
    let has_content = path.metadata().is_ok_and(|facts| facts.is_file() && facts.len() > 0);
    Ok(has_content.then(|| read_flows(path)).transpose()?)
}

fn add_flows(seen: Flows, path: &Path, file: &Output) -> Result<()> {
    // Runs that finish together take turns. The file is replaced, so the lock is on its folder.
    let _turn = std::path::absolute(path)?.parent().and_then(|folder| lock_folder(folder).ok());
    let mut flows = earlier_flows(path)?.unwrap_or_default();
    flows.merge(seen);
    for each in &flows.loops {
        each.doubt().into_iter().for_each(|doubt| {
            warn(format_args!("the flows of the loop at {} will not be trusted, because {doubt}", each.place))
        });
    }
    file.write(flows.to_text().as_bytes())
}
