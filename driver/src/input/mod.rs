//! From the files on a command line to one verified module.

mod ir;
mod openmp;
mod source;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context as _, Result, ensure};
use kerf_ir::llvm::{Context, Module};
use kerf_machine::Machine;
use kerf_transforms::{Compiler, Error, PassContext, Pipeline, Round};
use serde::Serialize;

use crate::exit::{guard_llvm, warn};
use crate::options::DEFAULT_ENTRY;
pub use ir::{BYTE_ORDER_MARK, read_ir};
use source::Translation;
pub use source::{
    CLANG, CLANG_CXX, CompilerArgs, KERF_MACRO, LEVELS, PLAIN_LOOPS, SOURCE_LEVELS, flags_for, is_source_name,
};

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

    /// Reads the inputs. Sources are compiled when they are first linked.
    pub fn compile(&self, machine: &Machine) -> Result<Compiled<'_>> {
        let from_stdin = self.inputs.iter().filter(|input| *input == Path::new("-")).count();
        ensure!(from_stdin <= 1, "standard input can be read only once");
        self.compiler.check_use(&self.inputs)?;
        let files = self.inputs.iter().map(|input| match source::compiler_for(input) {
            Some(compiler) => Ok((input.as_path(), Input::Source { compiler, ir: Default::default() })),
            None => ir::read_bytes(input).map(|(name, bytes)| (name, Input::Ir(bytes))),
        });
        Ok(Compiled { files: files.collect::<Result<_>>()?, args: self, machine: machine.clone() })
    }

    /// What [`Compiled::save`] left in `folder`.
    pub fn restore(&self, folder: &Path, machine: &Machine) -> Result<Compiled<'_>> {
        let file =
            |(index, name): (usize, _)| Ok((name, Input::Ir(fs::read(folder.join(index.to_string()))?)));
        let files = self.inputs.iter().map(PathBuf::as_path).enumerate().map(file);
        Ok(Compiled { files: files.collect::<Result<_>>()?, args: self, machine: machine.clone() })
    }
}

/// The inputs of a program, which can be linked any number of times.
pub struct Compiled<'a> {
    files: Vec<(&'a Path, Input)>,
    args: &'a ProgramArgs,
    machine: Machine,
}

enum Input {
    Ir(Vec<u8>),
    /// `ir` is the bitcode when optimised, and as the front end wrote it.
    Source {
        compiler: &'static str,
        ir: [OnceLock<Vec<u8>>; 2],
    },
}

impl Compiler for Compiled<'_> {
    fn optimise(&self, module: &mut Module, round: Round) -> Result<(), Error> {
        let optimised = self.args.compiler.optimise(module, &self.machine, round);
        optimised.map_err(|error| Error::Input(format!("{error:#}")))
    }
}

impl Compiled<'_> {
    /// The context in which a pipeline transforms the whole program, for `machine`. It is closed by the
    /// pipeline, which knows what its passes need kept.
    pub fn context<'a>(&'a self, machine: &'a Machine) -> PassContext<'a> {
        PassContext {
            whole_program: true,
            entry: &self.args.entry,
            compiler: self.args.has_source().then_some(self),
            ..PassContext::new(machine)
        }
    }

    /// The program as `pipeline` expects to find it, when run in [`Compiled::context`].
    pub fn link<'c>(&self, llvm: &'c Context, pipeline: &Pipeline) -> Result<Module<'c>> {
        let program = self.link_part(llvm, pipeline)?;
        ensure_entry(&program, &self.args.entry)?;
        Ok(program)
    }

    /// Links inputs that need not hold the entry.
    pub fn link_part<'c>(&self, llvm: &'c Context, pipeline: &Pipeline) -> Result<Module<'c>> {
        let front_end_only = pipeline.starts_at_front_end();
        let files =
            self.files.iter().map(|(name, input)| Ok((*name, self.ir_of(name, input, front_end_only)?)));
        let files: Vec<_> = files.collect::<Result<_>>()?;
        let ((first, bytes), rest) = files.split_first().context("there is no input")?;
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

    /// Makes `folder` and leaves each input's IR there, as `pipeline` expects it, for another process.
    pub fn save(&self, folder: &Path, pipeline: &Pipeline) -> Result<()> {
        fs::create_dir(folder)?;
        for (index, (name, input)) in self.files.iter().enumerate() {
            fs::write(
                folder.join(index.to_string()),
                self.ir_of(name, input, pipeline.starts_at_front_end())?,
            )?;
        }
        Ok(())
    }

    fn ir_of<'i>(&self, name: &Path, input: &'i Input, front_end_only: bool) -> Result<&'i [u8]> {
        let (compiler, ir) = match input {
            Input::Ir(bytes) => return Ok(bytes),
            Input::Source { compiler, ir } => (compiler, ir),
        };
        let wanted = &ir[usize::from(front_end_only)];
        if let Some(bytes) = wanted.get() {
            return Ok(bytes);
        }
        let translation =
            Translation { front_end_only, warnings: ir.iter().all(|form| form.get().is_none()) };
        let bytes = self.args.compiler.compile(compiler, name, &self.machine, translation)?;
        Ok(wanted.get_or_init(|| bytes))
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
