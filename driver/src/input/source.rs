//! C and C++ sources, compiled to IR by clang.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use kerf_ir::llvm::Module;
use kerf_machine::Machine;
use kerf_transforms::Round;
use serde::Serialize;

use super::openmp;
use crate::exit::warn;
use crate::report::lossy;
use crate::runtime::{self, Lifetime};

pub const CLANG: &str = "clang-22";
pub const CLANG_CXX: &str = "clang++-22";

/// Tells `kerf.h` that its marks will be read.
pub const KERF_MACRO: &str = "-D__KERF__";

/// With these an iteration in the IR is one in the source.
pub const PLAIN_LOOPS: [&str; 3] = ["-fno-unroll-loops", "-fno-vectorize", "-fno-slp-vectorize"];

const C: [&str; 2] = ["c", "i"];
const CXX: [&str; 6] = ["C", "c++", "cc", "cpp", "cxx", "ii"];
/// Sources that kerf protects but does not compile.
const OTHER: [&str; 14] =
    ["F", "F90", "S", "f", "f03", "f08", "f90", "f95", "h", "hh", "hpp", "hxx", "rs", "s"];

const DEFAULT_LEVEL: &str = "2";
pub const LEVELS: [&str; 6] = ["0", "1", "2", "3", "s", "z"];
pub const SOURCE_LEVELS: [&str; 8] = ["0", "1", "2", "3", "s", "z", "g", "fast"];

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|&extension| found == extension))
}

pub fn is_source_name(path: &Path) -> bool {
    compiler_for(path).is_some() || has_extension(path, &OTHER)
}

pub(super) fn compiler_for(path: &Path) -> Option<&'static str> {
    let compilers = [(&C[..], CLANG), (&CXX[..], CLANG_CXX)];
    compilers
        .into_iter()
        .find(|(extensions, _)| has_extension(path, extensions))
        .map(|(_, compiler)| compiler)
}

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
    pub(super) fn check_use(&self, inputs: &[PathBuf]) -> Result<()> {
        if inputs.iter().any(|input| compiler_for(input).is_some()) {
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

    /// Returns bitcode, which LLVM has not touched with `front_end_only`. The compiler's messages go straight
    /// to the user, its warnings only with `warnings`.
    pub(super) fn compile(
        &self,
        compiler: &str,
        source: &Path,
        machine: &Machine,
        Translation { front_end_only, warnings }: Translation,
    ) -> Result<Vec<u8>> {
        source.metadata().with_context(|| format!("cannot read {}", source.display()))?;
        let mut command = self.command(compiler, machine);
        for directory in &self.include_dirs {
            command.arg("-I").arg(directory);
        }
        for define in &self.defines {
            command.arg("-D").arg(define);
        }
        let headers = runtime::headers(Lifetime::ThisCommand)?;
        command.args([KERF_MACRO, "-idirafter"]).arg(headers.path());
        // The folder's name differs each time, and must not reach the IR.
        command.arg(OsString::from_iter([
            "-ffile-prefix-map=".as_ref(),
            headers.path().as_os_str(),
            "=kerf".as_ref(),
        ]));
        if front_end_only {
            command.args(["-Xclang", "-disable-llvm-passes"]);
        }
        // An explicit -fno-openmp comes later, and wins.
        command.args(openmp::is_used_by(source, &self.include_dirs).then_some("-fopenmp"));
        command.args((!warnings).then_some("-w"));
        command.args(&self.flags).args(["-o", "-", "--"]).arg(source);
        bitcode_from(command.stdin(Stdio::null()), source.display())
    }

    /// Runs clang's own optimisation on a module that came from its front end.
    pub(super) fn optimise(&self, module: &mut Module, machine: &Machine, round: Round) -> Result<()> {
        let mut input = tempfile::tempfile()?;
        input.write_all(&module.to_bitcode()).and_then(|()| input.rewind())?;
        let mut command = self.command(CLANG, machine);
        command.args(["-Qunused-arguments", "-Wno-override-module"]).args(&self.flags);
        // A profile describes the front end's code, and a module may hold its call graph only once.
        command.args((!round.first).then_some("-fno-profile-use"));
        command.args((!round.last).then_some("-fno-integrated-as"));
        if round.plain_loops {
            command.args(PLAIN_LOOPS);
        }
        command.args(["-o", "-", "-x", "ir", "-"]).stdin(input);
        *module = module.context().parse(&bitcode_from(&mut command, "the linked program")?, "program")?;
        Ok(())
    }

    fn command(&self, compiler: &str, machine: &Machine) -> Command {
        let mut command = Command::new(compiler);
        command.args(["-c", "-emit-llvm", "-gline-tables-only", "-fno-discard-value-names"]);
        command.arg(format!("-O{}", self.level.as_deref().unwrap_or(DEFAULT_LEVEL)));
        command.args(flags_for(machine));
        command
    }
}

/// How one source is compiled.
#[derive(Clone, Copy)]
pub(super) struct Translation {
    pub front_end_only: bool,
    pub warnings: bool,
}

/// The compiler's flags that suit its optimisation to `machine`.
pub fn flags_for(machine: &Machine) -> &'static [&'static str] {
    // Partial unrolling is tuning for the host's out-of-order core, which an in-order one does not get.
    // `PassOptions::scalar` does the same for LLVM's passes in a pipeline.
    const SCALAR: [&str; 6] = [
        "-fno-vectorize",
        "-fno-slp-vectorize",
        "-mllvm",
        "-unroll-runtime=false",
        "-mllvm",
        "-unroll-allow-partial=false",
    ];
    if machine.isa.vectorize { &[] } else { &SCALAR }
}

fn bitcode_from(command: &mut Command, input: impl Display) -> Result<Vec<u8>> {
    let compiler = command.get_program().display().to_string();
    let compiled = command.stderr(Stdio::inherit()).output();
    let compiled = compiled.with_context(|| format!("cannot run {compiler} to compile {input}"))?;
    ensure!(compiled.status.success(), "{compiler} could not compile {input}");
    Ok(compiled.stdout)
}
