//! C, C++ and Fortran sources, compiled to IR by clang and flang.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use kerf_ir::llvm::Module;
use kerf_machine::Machine;
use kerf_transforms::{Pipeline, Round};
use serde::Serialize;
use tempfile::TempDir;

use super::openmp;
use crate::exit::warn;
use crate::json::lossy;
use crate::runtime::{self, Folder, Lifetime};
use crate::toolchain::{
    CLANG, FLANG, KERF_MACRO, MARK_LIFETIMES, NO_FORTRAN_PASSES, PLAIN_LOOPS, SOURCE_LEVELS, flags_for,
};
use crate::words::starts_with_any;
use crate::{bug, children};

const TO_BITCODE: [&str; 3] = ["-c", "-emit-llvm", "-gline-tables-only"];
const KEEP_NAMES: &str = "-fno-discard-value-names";

const DEFAULT_LEVEL: &str = "2";

#[derive(clap::Args, Clone, Default, Serialize)]
#[command(next_help_heading = "Compiling and linking")]
pub struct CompilerArgs {
    /// Search a directory for headers
    #[arg(short = 'I', value_name = "DIR")]
    #[serde(serialize_with = "lossy")]
    pub include_dirs: Vec<PathBuf>,

    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    #[serde(serialize_with = "lossy")]
    pub defines: Vec<OsString>,

    /// The optimisation level for sources [default: 2]
    #[arg(short = 'O', value_name = "LEVEL", value_parser = SOURCE_LEVELS)]
    pub level: Option<String>,

    /// Pass a flag to clang. -f..., -g..., -m..., -std=..., -U..., -W..., -include and -isystem need no --cflag
    #[arg(long = "cflag", value_name = "FLAG", allow_hyphen_values = true)]
    #[serde(serialize_with = "lossy")]
    pub flags: Vec<OsString>,

    /// Let the program call a library
    #[arg(short = 'l', value_name = "NAME")]
    pub libraries: Vec<String>,

    /// Search a directory for libraries
    #[arg(short = 'L', value_name = "DIR")]
    #[serde(serialize_with = "lossy")]
    pub library_dirs: Vec<PathBuf>,
}

impl CompilerArgs {
    /// With no source, nothing would apply the flags, or notice a misspelt option among them.
    pub(super) fn check_use(&self, has_source: bool) -> Result<()> {
        if has_source {
            return Ok(());
        }
        if let Some(flag) = self.flags.first() {
            bail!("unknown option '{}': it is not kerf's, and there is no source to compile", flag.display());
        }
        if self.level.is_some() || !self.include_dirs.is_empty() || !self.defines.is_empty() {
            warn("-O, -I and -D apply only to sources; optimise IR with -passes='default<O2>'");
        }
        Ok(())
    }

    /// Returns bitcode. The compiler's messages go straight to the user.
    pub(super) fn compile(&self, compiler: &str, source: &Path, how: Translation) -> Result<Vec<u8>> {
        source.metadata().with_context(|| format!("cannot read {}", source.display()))?;
        // An explicit -fno-openmp comes later, and wins.
        let openmp = openmp::is_used_by(source, &self.include_dirs).then_some("-fopenmp".into());
        let mut command = self.front_end(compiler, source, openmp.as_slice(), None, how)?;
        bitcode_from(&mut command, source.display())
    }

    /// The command that prints the bitcode of `source`. The user's flags overrule the source's `own`, which are
    /// meant for running in `folder`.
    pub(super) fn front_end(
        &self,
        compiler: &str,
        source: &Path,
        own: &[OsString],
        folder: Option<&Path>,
        Translation { machine, form, warnings, files }: Translation,
    ) -> Result<Command> {
        let mut command = Command::new(compiler);
        command.args(TO_BITCODE).arg(format!("-O{DEFAULT_LEVEL}"));
        if compiler == FLANG {
            let modules = files.modules.path();
            command.arg("-module-dir").arg(modules).arg("-I").arg(modules);
        } else {
            let headers = files.headers.path();
            command.args([KEEP_NAMES, KERF_MACRO, "-idirafter"]).arg(headers);
            // The folder's name differs each time, and must not reach the IR.
            let map = ["-ffile-prefix-map=".as_ref(), headers.as_os_str(), "=kerf".as_ref()];
            command.arg(OsString::from_iter(map));
        }
        command.args(own).args(self.level.iter().map(|level| format!("-O{level}"))).args(flags_for(machine));
        for directory in &self.include_dirs {
            let absolute = folder.map(|_| std::path::absolute(directory)).transpose()?;
            command.arg("-I").arg(absolute.as_ref().unwrap_or(directory));
        }
        for define in &self.defines {
            command.arg("-D").arg(define);
        }
        match (form, compiler) {
            (Form::Optimised, _) => &mut command,
            // Unoptimised, flang leaves SUM and DOT_PRODUCT to its library, where no pass would see them.
            (_, FLANG) => command.arg("-O2").args(NO_FORTRAN_PASSES),
            _ => command.args(["-Xclang", "-disable-llvm-passes"]),
        };
        command.args(
            ["-Xclang", MARK_LIFETIMES].iter().filter(|_| form == Form::WithLifetimes && compiler != FLANG),
        );
        command.args((!warnings).then_some("-w")).args(&self.flags).args(["-o", "-"]);
        let is_like_option = starts_with_any(source.as_os_str(), &["-"]);
        command.arg(if is_like_option { Path::new(".").join(source) } else { source.to_owned() });
        command.stdin(Stdio::null());
        folder.map(|folder| command.current_dir(folder));
        Ok(command)
    }

    /// Runs clang's own optimisation on a module that came from its front end.
    pub(super) fn optimise(&self, module: &mut Module, machine: &Machine, round: Round) -> Result<()> {
        let input = children::input_file(&module.to_bitcode())?;
        let mut command = Command::new(CLANG);
        command.args(TO_BITCODE).arg(KEEP_NAMES);
        command.arg(format!("-O{}", self.level.as_deref().unwrap_or(DEFAULT_LEVEL))).args(flags_for(machine));
        command.args(["-Qunused-arguments", "-Wno-override-module"]).args(&self.flags);
        // A profile describes the front end's code, and a module may hold its call graph only once.
        command.args((!round.first).then_some("-fno-profile-use"));
        command.args((!round.last).then_some("-fno-integrated-as"));
        if round.plain_loops {
            command.args(PLAIN_LOOPS);
        }
        command.args(["-o", "-", "-x", "ir", "-"]).stdin(input);
        let bitcode = bitcode_from(&mut command, "the linked program")?;
        *module = module.context().parse(&bitcode, "program")?;
        bug::note_round(bitcode);
        Ok(())
    }
}

/// How far sources are compiled before they are linked.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    Optimised,
    /// LLVM has not touched the IR.
    FrontEnd,
    /// The same, with the lifetimes of locals marked at every level.
    WithLifetimes,
}

impl Form {
    pub fn for_pipeline(pipeline: &Pipeline) -> Self {
        match (pipeline.starts_at_front_end(), pipeline.needs_lifetimes()) {
            (false, _) => Self::Optimised,
            (true, false) => Self::FrontEnd,
            (true, true) => Self::WithLifetimes,
        }
    }
}

/// How one source is compiled.
#[derive(Clone, Copy)]
pub(super) struct Translation<'a> {
    pub machine: &'a Machine,
    pub form: Form,
    pub warnings: bool,
    pub files: &'a SharedFiles,
}

/// What the sources of one program find besides their own files.
pub(super) struct SharedFiles {
    headers: Folder,
    /// Fortran's.
    modules: TempDir,
}

impl SharedFiles {
    pub fn new() -> Result<Self> {
        Ok(Self { headers: runtime::headers(Lifetime::ThisCommand)?, modules: children::temporary_folder()? })
    }
}

fn bitcode_from(command: &mut Command, input: impl Display) -> Result<Vec<u8>> {
    let compiler = command.get_program().display().to_string();
    let compiled = children::output(command)?;
    ensure!(compiled.status.success(), "{compiler} could not compile {input}");
    Ok(compiled.stdout)
}
