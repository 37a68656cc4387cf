//! `kerf analyze`: print an analysis.

use std::path::PathBuf;

use anyhow::Result;
use kerf_ir::llvm::Context;
use kerf_ir::memory::Analysis;
use kerf_transforms::{PassContext, Pipeline};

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
    let format = args.format.unwrap_or_else(|| Format::for_file(&args.output));
    let text = render(&Analysis::new(&program), args.what, &args.selection, format)?;
    records.write()?;
    output.write(text.as_bytes())?;
    Ok(SUCCESS)
}
