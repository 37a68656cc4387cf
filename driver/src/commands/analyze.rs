//! `kerf analyze`: print an analysis.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use kerf_ir::llvm::Context;
use kerf_ir::memory::Analysis;
use kerf_transforms::modsched::Settings;
use kerf_transforms::{Error, PassContext, Pipeline};

use crate::audit::Audit;
use crate::exit::SUCCESS;
use crate::file_names::{DATABASE, is_json_name};
use crate::input::ProgramArgs;
use crate::json::pretty;
use crate::options::{NATIVE_MACHINE, last_pipeline};
use crate::output::{Kind, Output};
use crate::records::{Records, TransformArgs};
use crate::text::printable_lines;
use crate::toolchain::PLAIN_LOOPS;
use crate::views::{Figure, Format, Selection, What, analyse, explain, read_graphs, to_svg};

const VLIW_MACHINE: &str = "vliw4";

#[derive(clap::Args)]
pub struct Args {
    /// The analysis
    what: What,

    /// [default: json, dot or svg if the output's name ends so, otherwise text]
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

    /// For `stream`, the training to go by; the same as -passes='stages<flows=FILE>'
    #[arg(long, value_name = "FILE")]
    flows: Option<PathBuf>,

    /// Take it that nothing outside the inputs calls into them, except at the entry
    #[arg(long)]
    whole_program: bool,

    #[command(flatten)]
    program: ProgramArgs,

    #[command(flatten)]
    shared: TransformArgs,
}

pub fn run(mut args: Args) -> Result<u8> {
    let schedules = matches!(args.what, What::Schedule | What::Graph);
    let mut pipeline = last_pipeline(&args.passes)?;
    let machine = args.shared.machine.load(if schedules { VLIW_MACHINE } else { NATIVE_MACHINE })?;
    if schedules {
        ensure!(machine.is_vliw(), "'{}' is not a VLIW; give a machine such as {VLIW_MACHINE}", machine.name);
    }
    let explaining = args.what.pass();
    let needed = explaining.filter(|&needed| !pipeline.kerf_passes().any(|pass| pass == needed));
    if let Some(flows) = &args.flows {
        ensure!(
            needed == Some("stages"),
            "--flows is for `stream`, when -passes does not name stages itself"
        );
        pipeline = pipeline.trusting(flows);
    } else if let Some(needed) = needed {
        pipeline = Pipeline::parse(format!("{pipeline},{needed}").trim_start_matches(','))?;
    }
    if args.program.has_source() {
        args.program.compiler.flags.splice(..0, PLAIN_LOOPS.map(Into::into));
    }
    let inputs = [args.shared.machine.files_with(&args.program.inputs), pipeline.files()].concat();
    let output = Output::of_kind(&args.output, Kind::Analysis, &inputs)?;
    let format = args.format.unwrap_or_else(|| Format::for_file(&args.output));
    let is_audit = args.what == What::Audit;
    ensure!(!is_audit || args.shared.report.report.is_none(), "an audit has no report; use --format json");
    let mut records =
        Records::open("analyze", &args.shared.report, &args.shared.remarks, &inputs, Some(&output))?;
    if !is_audit {
        records.note_machine(&args.shared.machine, &machine);
    }
    records.report.configure(&args.program);
    if is_audit {
        return audit(&args.program.inputs, &pipeline, format, records, &output);
    }

    let is_json = |input: &PathBuf| is_json_name(input) && !input.ends_with(DATABASE);
    if schedules && args.program.inputs.iter().any(is_json) {
        let graphs: Result<Vec<_>> = args.program.inputs.iter().map(|input| read_graphs(input)).collect();
        records.report.remarks = Settings::of(&pipeline)?.schedule_graphs(&machine, graphs?.concat())?;
        records.mark_compiled();
        let text = explain(args.what, &records.report.remarks, &args.selection, format)?;
        return finish(&records, &output, text, format);
    }

    let llvm = Context::default();
    let compiled = args.program.compile(&machine)?;
    let mut module = compiled.link_part(&llvm, &pipeline)?;
    let whole_program = args.whole_program;
    records.transform(
        &mut module,
        &pipeline,
        PassContext { whole_program, explains: explaining.is_some(), ..compiled.context(&machine) },
    )?;
    if explaining.is_some() {
        let text = explain(args.what, &records.report.remarks, &args.selection, format)?;
        return finish(&records, &output, text, format);
    }
    kerf_ir::gate::remove(&module);
    let program = module.read().0;
    let view = analyse(&Analysis::new(&program), args.what, &args.selection)?;
    if records.report.exhibits.wanted {
        records.report.exhibits.figures = view.figures();
    }
    finish(&records, &output, view.print(format)?, format)
}

fn finish(records: &Records, output: &Output, text: String, format: Format) -> Result<u8> {
    let text = match format {
        Format::Svg => to_svg(&[&text])?.concat() + "\n",
        Format::Text => printable_lines(&text),
        Format::Json | Format::Dot => text,
    };
    records.write()?;
    output.write(text.as_bytes())?;
    Ok(SUCCESS)
}

/// Fails if `required` names a pass whose guarantee the files do not have throughout.
fn audit(
    files: &[PathBuf],
    required: &Pipeline,
    format: Format,
    mut records: Records,
    output: &Output,
) -> Result<u8> {
    let audit = Audit::new(files, required.kerf_passes().map(str::to_owned).collect())?;
    let text = match format {
        Format::Text => audit.to_string(),
        Format::Json => pretty(&audit)?,
        Format::Dot | Format::Svg => bail!("an audit cannot be drawn; use --format text or json"),
    };
    let (failure, exhibits) =
        (audit.failure().filter(|_| required.has_kerf_pass()), &mut records.report.exhibits);
    files.iter().for_each(|file| exhibits.sources.add_binary(file));
    exhibits.problems.extend(failure.clone());
    exhibits.figures.push(Figure { title: "audit".into(), text: audit.to_string(), ..Figure::default() });
    records.report.remarks = audit.remarks;
    finish(&records, output, text, format)?;
    match failure {
        Some(failure) => Err(Error::CheckFailed(failure).into()),
        None => Ok(SUCCESS),
    }
}
