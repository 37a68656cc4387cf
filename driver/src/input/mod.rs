//! From the files on a command line to one verified module.

mod ir;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use kerf_ir::llvm::{Context, Module};
use kerf_machine::Machine;
use serde::Serialize;

use crate::exit::{guard_llvm, warn};
use crate::options::DEFAULT_ENTRY;
pub use ir::read_ir;
pub use source::{CompilerArgs, LEVELS, SOURCE_LEVELS, is_source_name};

pub fn is_ir_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "ll" || extension == "bc")
}

/// The files of a whole program.
#[derive(clap::Args, Clone, Serialize)]
pub struct ProgramArgs {
    /// IR (.ll, .bc, or - for standard input) and C or C++ sources
    #[arg(required = true, value_name = "INPUT")]
    #[serde(serialize_with = "crate::report::lossy")]
    pub inputs: Vec<PathBuf>,

    /// The function where execution starts
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ENTRY)]
    pub entry: String,

    #[command(flatten)]
    pub compiler: CompilerArgs,
}

impl ProgramArgs {
    pub fn has_source(&self) -> bool {
        self.inputs.iter().any(|input| source::compiler_for(input).is_some())
    }

    /// Compiles and links the inputs. The program is closed by the pipeline that runs on it, which knows
    /// what its passes need kept.
    pub fn load<'c>(&self, llvm: &'c Context, machine: &Machine) -> Result<Module<'c>> {
        self.compile(machine)?.link(llvm)
    }

    /// Reads and compiles the inputs, for a command that links them more than once.
    pub fn compile(&self, machine: &Machine) -> Result<Compiled<'_>> {
        let from_stdin = self.inputs.iter().filter(|input| *input == Path::new("-")).count();
        ensure!(from_stdin <= 1, "standard input can be read only once");
        self.compiler.check_use(&self.inputs)?;
        let files = self.inputs.iter().map(|input| match source::compiler_for(input) {
            Some(compiler) => Ok((input.as_path(), self.compiler.compile(compiler, input, machine)?)),
            None => ir::read_bytes(input),
        });
        Ok(Compiled { files: files.collect::<Result<_>>()?, entry: &self.entry })
    }
}

/// The name and the unparsed IR of each input.
pub struct Compiled<'a> {
    files: Vec<(&'a Path, Vec<u8>)>,
    entry: &'a str,
}

impl Compiled<'_> {
    pub fn link<'c>(&self, llvm: &'c Context) -> Result<Module<'c>> {
        let program = self.link_part(llvm)?;
        ensure_entry(&program, self.entry)?;
        Ok(program)
    }

    /// Links inputs that need not hold the entry.
    pub fn link_part<'c>(&self, llvm: &'c Context) -> Result<Module<'c>> {
        let ((first, bytes), rest) = self.files.split_first().context("there is no input")?;
        let mut program = ir::parse(llvm, bytes, first, None)?;
        for (input, bytes) in rest {
            let (module, failure) =
                (ir::parse(llvm, bytes, input, None)?, format!("cannot link {}", input.display()));
            ensure_same_architecture(&program, &module).with_context(|| failure.clone())?;
            let _guard = guard_llvm(&failure);
            program.link(module).context(failure)?;
            llvm.take_warnings().iter().for_each(|warning| warn(warning.trim_end()));
        }
        Ok(program)
    }
}

/// LLVM only warns, and would then compile one architecture's calls and types as the other's.
fn ensure_same_architecture(program: &Module, addition: &Module) -> Result<()> {
    let (first, second) = (program.triple(), addition.triple());
    let agree = first.is_empty() || second.is_empty() || first.split('-').next() == second.split('-').next();
    ensure!(agree, "it is for {second}, but the inputs before it are for {first}");
    Ok(())
}

/// A whole program with no entry would be all dead code.
pub fn ensure_entry(module: &Module, entry: &str) -> Result<()> {
    let defined = module.function(entry).is_some_and(|function| !function.is_declaration());
    ensure!(defined, "the program does not define '{entry}'; name the function where it starts with --entry");
    Ok(())
}
