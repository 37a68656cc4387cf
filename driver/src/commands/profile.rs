//! `kerf profile`: run a whole program once, and write its IR with the measured branch weights.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kerf_ir::llvm::Context;
use kerf_sim::Ending;
use kerf_transforms::Pipeline;

use super::sim::SimulationArgs;
use crate::exit::{CHECK_FAILED, SUCCESS, say, warn};
use crate::output::Output;
use crate::remarks::RemarkArgs;
use crate::summary::describe_failure;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the IR: bitcode if it ends in .bc, otherwise text. With -, the program's own output
    /// goes to standard error
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Write text whatever the name
    #[arg(short = 'S')]
    text: bool,

    /// Compile sources only as far as these passes need them, for `kerf opt` to run them on the result
    #[arg(long, value_name = "PIPELINE", default_value = "", hide_default_value = true)]
    before: String,

    #[command(flatten)]
    simulation: SimulationArgs,
}

pub fn run(args: Args) -> Result<u8> {
    let later = Pipeline::parse(&args.before)?;
    let (output, no_remarks) =
        (Output::sparing(&args.output, &args.simulation.data_files())?, RemarkArgs::default());
    let mut simulation = args.simulation.open("profile", &no_remarks, Some(&output))?;
    let diverted = (args.output == Path::new("-")).then(|| std::io::stderr().as_fd().try_clone_to_owned());
    let llvm = Context::default();
    // A copy is closed and run, so that the IR written still exports what it did.
    let module = simulation.link_before(&llvm, &later)?;
    let (run, _) = simulation.run(
        module.clone(),
        &Pipeline::default(),
        &Default::default(),
        diverted.transpose()?.map(File::from),
    )?;
    match &run.ending {
        Ending::Exit(0) => {}
        Ending::Exit(code) => warn(format_args!("the profile is of a run that exited with status {code}")),
        Ending::Failure(failure) => {
            say(format_args!(
                "kerf: no profile was written, because the run failed: {}",
                describe_failure(failure)
            ));
            return Ok(CHECK_FAILED);
        }
    }
    run.profile.annotate(&module);
    let bitcode = !args.text && args.output.extension().is_some_and(|extension| extension == "bc");
    output.write(&if bitcode { module.to_bitcode() } else { module.to_text() })?;
    Ok(SUCCESS)
}
