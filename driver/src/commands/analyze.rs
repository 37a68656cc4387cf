//! `kerf analyze`: print an analysis.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use kerf_ir::llvm::Context;
use kerf_ir::memory::Analysis;
use kerf_transforms::{Error, PassContext, Pipeline};

use crate::audit::Audit;
use crate::exit::SUCCESS;
use crate::input::{PLAIN_LOOPS, ProgramArgs, ensure_entry};
use crate::options::{NATIVE_MACHINE, TransformArgs, last_pipeline};
use crate::output::Output;
use crate::records::Records;
use crate::report::Report;
use crate::views::{Format, Selection, What, render};

#[derive(clap::Args)]
pub struct Args {
    /// The analysis
    what: What,

    /// [default: json or dot if the output's name ends so, otherwise text]
    #[arg(long)]
    format: Option<Format>,

    /// Where to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    #[command(flatten)]
    selection: Selection,

    /// Run these passes first
    #[arg(short, long, value_name = "PIPELINE")]
    passes: Vec<String>,

    /// Take it that nothing outside the inputs calls into them, except at the entry
    #[arg(long)]
    whole_program: bool,

    #[command(flatten)]
    program: ProgramArgs,

    #[command(flatten)]
    shared: TransformArgs,
}

pub fn run(mut args: Args) -> Result<u8> {
    let (pipeline, machine) = (
        Pipeline::parse(last_pipeline(&args.passes).unwrap_or_default())?,
        args.shared.machine.load(NATIVE_MACHINE)?,
    );
    if args.program.has_source() {
        args.program.compiler.flags.splice(..0, PLAIN_LOOPS.map(Into::into));
    }
    let inputs = args.shared.machine.files_with(&args.program.inputs);
    let output = Output::for_report(&args.output, &inputs)?;
    let format = args.format.unwrap_or_else(|| Format::for_file(&args.output));
    if args.what == What::Audit {
        ensure!(args.shared.report.report.is_none(), "an audit has no report; use --format json");
        return audit(&args.program.inputs, &pipeline, format, &output);
    }
    let mut report = Report::new("analyze", &args.shared.machine, &machine);
    report.configure(&args.program);
    let mut records =
        Records::open(report, &args.shared.report, &args.shared.remarks, &inputs, Some(&output))?;

    let llvm = Context::default();
    let compiled = args.program.compile(&machine)?;
    let mut module = compiled.link_part(&llvm, &pipeline)?;
    let (whole_program, entry) = (args.whole_program, &args.program.entry);
    if whole_program {
        ensure_entry(&module, entry)?;
    }
    records.transform(&mut module, &pipeline, PassContext { whole_program, ..compiled.context(&machine) })?;
    let program = module.read().0;
    let text = render(&Analysis::new(&program), args.what, &args.selection, format)?;
    records.write()?;
    output.write(text.as_bytes())?;
    Ok(SUCCESS)
}

/// Fails if `required` names a pass whose guarantee the files do not have throughout.
fn audit(files: &[PathBuf], required: &Pipeline, format: Format, output: &Output) -> Result<u8> {
    let audit = Audit::new(files, required.kerf_passes().map(str::to_owned).collect())?;
    let text = match format {
        Format::Text => audit.to_string(),
        Format::Json => serde_json::to_string_pretty(&audit)? + "\n",
        Format::Dot => bail!("an audit cannot be drawn; use --format text or json"),
    };
    output.write(text.as_bytes())?;
    match audit.failure().filter(|_| required.has_kerf_pass()) {
        Some(failure) => Err(Error::CheckFailed(failure).into()),
        None => Ok(SUCCESS),
    }
}
