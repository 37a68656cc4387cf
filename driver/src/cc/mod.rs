//! `kerf cc`, `kerf c++` and `kerf fc`, which stand in for a compiler.
//!
//! The compiler's driver says which jobs it would run. Those that compile are split into stages, with kerf's
//! passes between them; the others run as they are. With nothing to split, the driver does it all.

mod arguments;
mod compile;
mod jobs;
mod kept;
mod launcher;
pub mod record;
mod sections;
mod stages;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kerf_machine::{Machine, PRESETS};
use kerf_transforms::{Pipeline, Sees};
use serde_json::json;

use crate::children::temporary_folder;
use crate::exit::{SUCCESS, explain, name_full_folder, warn};
use crate::options::{DEFAULT_ENTRY, NATIVE_MACHINE, last_pipeline};
use crate::records::{Records, TransformArgs};
use crate::report::Report;
use crate::runtime::{self, Folder, Lifetime, Sanitizer};
use crate::toolchain::{CLANG, CLANG_CXX, FLANG, KERF_MACRO, flags_for};
use crate::words::glued;
pub use arguments::{partition, separate};
use jobs::{Job, Plan};
use launcher::Launcher;

/// With one of these the driver does not link.
const NO_LINK: [&str; 8] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r", "--precompile"];

/// These make the driver answer a question instead of running its jobs.
const QUESTIONS: [&str; 3] = ["-###", "-fdriver-only", "-ccc-print-"];

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    /// The names of the commands.
    pub const COMMANDS: [&str; 3] = ["cc", "c++", "fc"];

    fn command(self) -> &'static str {
        Self::COMMANDS[self as usize]
    }

    fn driver(self) -> &'static str {
        [CLANG, CLANG_CXX, FLANG][self as usize]
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// The passes to run, such as reduce:mode=tree; each takes its place among the compiler's own
    #[arg(long, value_name = "PIPELINE")]
    passes: Vec<String>,

    /// Take it that nothing outside a source calls into it, except at the entry
    #[arg(long)]
    whole_program: bool,

    /// With --whole-program, the function where execution starts
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ENTRY)]
    entry: String,

    /// Leave each source's final IR in this folder, for verify<idem> and kerf sim
    #[arg(long, value_name = "FOLDER")]
    keep_ir: Option<PathBuf>,

    #[command(flatten)]
    shared: TransformArgs,

    /// Everything else goes to the compiler; no -- is needed, and kerf's options may stand anywhere
    #[arg(last = true, value_name = "COMPILER-ARGS", help_heading = None)]
    words: Vec<OsString>,
}

/// What every source of one command shares.
struct Build<'a> {
    args: &'a Args,
    pipeline: &'a Pipeline,
    machine: &'a Machine,
    temporary: &'a Path,
    launcher: Launcher,
    is_firmware: bool,
}

pub fn run(language: Language, args: Args) -> Result<u8> {
    let pipeline = last_pipeline(&args.passes)?;
    let machine = args.shared.machine.load(machine_for(&args.words))?;
    let machine_file =
        args.shared.machine.machine.iter().filter(|name| PRESETS.iter().all(|preset| preset.0 != *name));
    let read: Vec<_> = machine_file.map(Path::new).chain(pipeline.files()).collect();

    let mut driver = Job::new(language.driver(), args.words.clone());
    let headers = runtime::headers(Lifetime::ThisCommand)?;
    driver.arguments.splice(..0, added_flags(language, &pipeline, &machine, &headers, &read));
    let may_link = !NO_LINK.iter().any(|flag| driver.has(flag));
    if pipeline.is_empty() && !may_link || driver.has_any_starting(&QUESTIONS) {
        return driver.run();
    }
    let launcher = Launcher::new(driver.has("-v"));
    if !may_link {
        launcher.expect(&driver.program);
    }
    let temporary = temporary_folder()?;
    let Some(mut plan) = Plan::ask(&driver, temporary.path())? else { return driver.run() };

    let wants_library = may_link && kerf_transforms::runtime::supports(&plan.triple);
    let library = (wants_library && plan.jobs.iter().any(Job::links))
        .then(|| runtime::library(&plan.triple, sanitizer(&driver), Lifetime::ThisCommand))
        .transpose()?;
    if let Some(library) = &library {
        add_library(&mut driver, library.path().join(runtime::LIBRARY), &plan.triple);
    }
    let is_firmware = kerf_ir::is_firmware(&plan.triple);
    if pipeline.is_empty() || !plan.jobs.iter().any(Job::compiles) {
        if let [link] = &plan.jobs[..]
            && is_firmware
            && link.links()
        {
            sections::check(link)?;
        }
        return driver.run();
    }
    if library.is_some() {
        launcher.expect(&driver.program);
        let Some(with_library) = Plan::ask(&driver, temporary.path())? else { return driver.run() };
        plan = with_library;
    }
    plan.jobs.iter().try_for_each(|job| compile::check_lto(job, &pipeline))?;
    plan.print_messages();
    if driver.has("-fopenmp=libgomp") && pipeline.sees() == Sees::FrontEnd {
        warn(
            "with -fopenmp=libgomp clang ignores OpenMP directives, so the passes see serial code; use -fopenmp",
        );
    }
    // Only a driver that is not pretending writes its entry of a compilation database.
    if language != Language::Fortran && driver.has_any_starting(&["-MJ"]) {
        let quiet = ["-fdriver-only", "-w"].map(OsString::from);
        Job { arguments: [&quiet[..], &driver.arguments].concat(), ..driver.clone() }.run()?;
    }

    let sources: Vec<_> =
        plan.jobs.iter().filter(|job| job.compiles()).map(|job| PathBuf::from(job.input())).collect();
    let spared: Vec<_> = args.words.iter().map(Path::new).chain(read.iter().copied()).collect();
    let mut records =
        Records::open(language.command(), &args.shared.report, &args.shared.remarks, &spared, None)?;
    records.note_machine(&args.shared.machine, &machine);
    let inputs: Vec<_> = sources.iter().map(|source| source.to_string_lossy()).collect();
    records
        .report
        .configure(json!({ "inputs": inputs, "passes": pipeline.to_string(), "triple": plan.triple }));
    let build = Build {
        args: &args,
        pipeline: &pipeline,
        machine: &machine,
        temporary: temporary.path(),
        launcher,
        is_firmware,
    };
    let status = build.run(&plan.jobs, &mut records.report);
    records.mark_compiled();
    records.write().map(|()| status)
}

/// The preset with the costs of the target that the compiler's arguments name.
fn machine_for(words: &[OsString]) -> &'static str {
    let named = words.iter().enumerate().rev().find_map(|(at, word)| match word.to_str()? {
        "-target" => words.get(at + 1)?.to_str(),
        word => word.strip_prefix("--target="),
    });
    let presets = [
        ("msp430", "msp430"),
        ("riscv32", "rv32"),
        ("riscv64", "mcu"),
        ("thumb", "cortex-m"),
        ("arm", "cortex-m"),
    ];
    let triple = named.filter(|triple| kerf_ir::is_firmware(triple)).unwrap_or_default();
    presets.iter().find(|preset| triple.starts_with(preset.0)).map_or(NATIVE_MACHINE, |preset| preset.1)
}

/// They go before the user's, which can so overrule them. `read` are the files that kerf reads.
fn added_flags(
    language: Language,
    pipeline: &Pipeline,
    machine: &Machine,
    headers: &Folder,
    read: &[&Path],
) -> Vec<OsString> {
    let mut flags = Vec::new();
    if !pipeline.is_empty() {
        flags.extend(flags_for(machine).iter().map(OsString::from));
    }
    // LLVM's selector for -O0 can fold a load into a later iteration, in loops such as these passes leave.
    if pipeline.undone_by_llvm().is_some() {
        flags.extend(["-mllvm".into(), "-fast-isel=false".into()]);
    }
    if language == Language::Fortran {
        return flags;
    }
    flags.extend(["-idirafter".into(), headers.path().into()]);
    if !pipeline.is_empty() {
        flags.push(KERF_MACRO.into());
        if pipeline.needs_main_apart() {
            flags.extend(["-mllvm".into(), "-force-attribute=main:noinline".into()]);
        }
        flags.extend(read.iter().flat_map(|file| ["-Xclang".into(), glued("-fdepfile-entry=", file)]));
    }
    [vec!["--start-no-unused-arguments".into()], flags, vec!["--end-no-unused-arguments".into()]].concat()
}

/// Every link gets the library, since any object may need it, and takes from it only what it calls.
fn add_library(driver: &mut Job, library: PathBuf, triple: &str) {
    if driver.has("--") {
        return driver.arguments.push(library.into());
    }
    driver.arguments.extend(["-Xlinker".into(), library.into()]);
    if triple.contains("linux-gnu") && !["-nostdlib", "-nodefaultlibs"].iter().any(|flag| driver.has(flag)) {
        let libraries = runtime::SYSTEM_LIBRARIES.join(",");
        driver.arguments.push(format!("-Wl,--push-state,--as-needed,{libraries},--pop-state").into());
    }
}

/// The sanitizer that the link is for, if it must see the runtime's accesses too.
fn sanitizer(driver: &Job) -> Option<Sanitizer> {
    let mut chosen = None;
    for (option, list) in driver.arguments.iter().filter_map(|word| word.to_str()?.split_once('=')) {
        for name in list.split(',') {
            let named = clap::ValueEnum::from_str(name, false).ok();
            match option {
                "-fsanitize" => chosen = named.or(chosen),
                "-fno-sanitize" if name == "all" || named == chosen => chosen = None,
                _ => {}
            }
        }
    }
    chosen
}

impl Build<'_> {
    /// Runs every job whose input could be made, as the driver does, and returns the first failure's status.
    fn run(&self, jobs: &[Job], report: &mut Report) -> u8 {
        let (mut status, mut failed, mut transformed) = (SUCCESS, Vec::new(), Vec::new());
        for job in jobs {
            if failed.iter().any(|&earlier| job.follows(earlier)) {
                failed.push(job);
                continue;
            }
            // With -save-temps and the like, a source goes through several compiling jobs.
            let is_continued = jobs.iter().any(|later| later.compiles() && later.follows(job));
            let result = if self.is_firmware && job.links() {
                sections::check(job).and_then(|()| self.launcher.run(job))
            } else if !job.compiles() {
                self.launcher.run(job)
            } else if transformed.iter().any(|&earlier| job.follows(earlier)) {
                self.launcher.run(&job.generating())
            } else if is_continued && job.skips_passes() {
                self.launcher.run(&job.clone().tracking_lines())
            } else {
                transformed.push(job);
                self.compile(&job.clone().tracking_lines(), report)
            };
            let ending = result.unwrap_or_else(|error| explain(&name_full_folder(error)));
            if ending != SUCCESS {
                status = if failed.is_empty() { ending } else { status };
                failed.push(job);
            }
        }
        status
    }
}
