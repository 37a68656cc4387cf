//! `kerf opt`: transform one module.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kerf_ir::llvm::{Context, TargetMachine};
use kerf_transforms::{PASSES, PassContext, Pipeline};
use serde_json::json;

use crate::exit::{SUCCESS, warn};
use crate::input::read_ir;
use crate::options::{DEFAULT_ENTRY, NATIVE_MACHINE, last_pipeline};
use crate::output::{Kind, Output, print};
use crate::records::{Records, TransformArgs};
use crate::table::table;
use crate::toolchain::{LEVELS, LLVM_MAJOR};

#[derive(clap::Args)]
pub struct Args {
    /// Text or bitcode, or - for standard input
    #[arg(default_value = "-")]
    input: PathBuf,

    /// The passes to run, such as 'default<O2>,idem<solver=greedy>' or default:O2,idem:solver=greedy
    #[arg(short, long, value_name = "PIPELINE")]
    passes: Vec<String>,

    /// Run LLVM's default pipeline, like -passes='default<OLEVEL>'
    #[arg(short = 'O', value_name = "LEVEL", value_parser = LEVELS, conflicts_with = "passes")]
    level: Option<String>,

    /// List kerf's passes and their options
    #[arg(long, alias = "list-passes")]
    print_passes: bool,

    /// Where to write the result, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,

    /// Write text instead of bitcode
    #[arg(short = 'S')]
    text: bool,

    /// Write bitcode even to a terminal
    #[arg(short)]
    force: bool,

    /// Write no IR
    #[arg(long)]
    disable_output: bool,

    /// Run the verifier after each of LLVM's passes, as it always is after kerf's
    #[arg(long)]
    verify_each: bool,

    /// Accepted as by opt; the input is verified regardless
    #[arg(long = "disable-verify")]
    _disable_verify: bool,

    /// Remove debug information before the passes run
    #[arg(long)]
    strip_debug: bool,

    /// Override the module's target
    #[arg(long, value_name = "TRIPLE")]
    mtriple: Option<String>,

    /// Take it that nothing outside the module calls into it, except at the entry
    #[arg(long)]
    whole_program: bool,

    /// The function where execution starts
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ENTRY)]
    entry: String,

    #[command(flatten)]
    shared: TransformArgs,
}

pub fn run(args: Args) -> Result<u8> {
    if args.print_passes {
        return print(list_passes()).map(|()| SUCCESS);
    }
    let pipeline = match &args.level {
        Some(level) => Pipeline::parse(&format!("default<O{level}>"))?,
        None => last_pipeline(&args.passes)?,
    };
    let machine = args.shared.machine.load(NATIVE_MACHINE)?;
    let triple = args.mtriple.as_deref().filter(|triple| !triple.is_empty());
    triple.map(check_triple).transpose()?;

    let inputs =
        [args.shared.machine.files_with(std::slice::from_ref(&args.input)), pipeline.files()].concat();
    let output = args.open_output()?;
    let mut records =
        Records::open("opt", &args.shared.report, &args.shared.remarks, &inputs, output.as_ref())?;
    records.note_machine(&args.shared.machine, &machine);
    records.report.configure(json!({ "inputs": [args.input.to_string_lossy()] }));

    let llvm = Context::default();
    let mut module = read_ir(&llvm, &args.input, triple)?;
    if args.strip_debug {
        module.strip_debug_info();
    }
    let context = PassContext {
        whole_program: args.whole_program,
        entry: &args.entry,
        verify_each: args.verify_each,
        keeps_record: output.is_some(),
        ..PassContext::new(&machine)
    };
    records.transform(&mut module, &pipeline, context)?;
    records.report.exhibits.add_loops(&module);
    records.write()?;
    if let Some(output) = output {
        output.write(&if args.text { module.to_text() } else { module.to_bitcode() })?;
    }
    Ok(SUCCESS)
}

impl Args {
    fn open_output(&self) -> Result<Option<Output>> {
        if self.disable_output {
            if self.output != Path::new("-") {
                warn(format_args!("{} is not written, because of -disable-output", self.output.display()));
            }
            return Ok(None);
        }
        let output = Output::of_kind(&self.output, Kind::Ir, &self.shared.machine.files_with(&[]))?;
        ensure!(
            self.text || self.force || !output.is_terminal(),
            "will not write bitcode to a terminal; use -S for text, -o for a file, or -f to force it"
        );
        Ok(Some(output))
    }
}

/// A module may be for a target that LLVM lacks, but a misspelt `-mtriple` should not pass for one.
fn check_triple(triple: &str) -> Result<()> {
    let triple = TargetMachine::normalize_triple(triple);
    let known = triple.starts_with("unknown") || TargetMachine::for_triple(&triple).is_ok();
    ensure!(known, "LLVM has no target for the triple '{triple}'");
    Ok(())
}

fn list_passes() -> String {
    let mut rows = Vec::new();
    for pass in PASSES {
        rows.push(vec![pass.name.to_owned(), pass.summary.to_owned()]);
        rows.extend(
            pass.options.iter().map(|option| vec![format!("  {}", option.usage()), option.description()]),
        );
    }
    format!(
        "{}\n\nOptions are written PASS<a;b=1> or PASS:a:b=1.\n\
         LLVM's passes can be mixed in; `opt-{} --print-passes` lists them.\n",
        table(rows, 2),
        LLVM_MAJOR
    )
}
