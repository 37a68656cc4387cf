//! From the files on a command line to one verified module.

mod archive;
pub mod database;
mod ir;
mod languages;
mod libraries;
mod openmp;
pub mod producer;
mod selection;
mod source;
mod symbols;
mod units;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use kerf_ir::llvm::{Context, Module};
use kerf_machine::Machine;
use kerf_transforms::{Compiler, Error, PassContext, Pipeline, Round};
use serde::Serialize;

use crate::exit::{guard_llvm, warn};
use crate::file_names::compiler_for;
use crate::json::lossy;
use crate::options::DEFAULT_ENTRY;
use crate::transform::ensure_entry;
pub use ir::read_ir;
pub use languages::language_libraries;
pub use libraries::places_of_library;
pub use source::{CompilerArgs, Form};
use units::Units;

/// In a saved program, the list of its parts.
const NAMES: &str = "names.json";

// The files of a whole program.
#[derive(clap::Args, Clone, Serialize)]
pub struct ProgramArgs {
    /// IR (.ll, .bc, or - for standard input), archives of bitcode, C, C++ or Fortran sources, compile_commands.json
    #[arg(required = true, value_name = "INPUT")]
    #[serde(serialize_with = "lossy")]
    pub inputs: Vec<PathBuf>,

    /// The function where execution starts
    #[arg(long, value_name = "NAME", default_value = DEFAULT_ENTRY)]
    pub entry: String,

    /// Link a database's entries of this target, or its entry with this output; may be repeated
    #[arg(long, value_name = "TARGET|OBJECT")]
    #[serde(serialize_with = "lossy", skip_serializing_if = "Vec::is_empty")]
    with: Vec<PathBuf>,

    /// Take a database's other sources for static libraries, which give only what the program lacks
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    only_needed: bool,

    #[command(flatten)]
    pub compiler: CompilerArgs,
}

impl ProgramArgs {
    pub fn has_source(&self) -> bool {
        self.inputs.iter().any(|input| compiler_for(input).is_some() || database::at(input).is_some())
    }

    /// Reads the inputs. Sources are compiled when they are first linked.
    pub fn compile(&self, machine: &Machine) -> Result<Compiled<'_>> {
        let from_stdin = self.inputs.iter().filter(|input| *input == Path::new("-")).count();
        ensure!(from_stdin <= 1, "standard input can be read only once");
        self.compiler.check_use(self.has_source())?;
        Ok(Compiled { units: Units::read(self)?, args: self, machine: machine.clone() })
    }

    /// What [`Compiled::save`] left in `folder`.
    pub fn restore(&self, folder: &Path, machine: &Machine) -> Result<Compiled<'_>> {
        let names: Vec<OsString> = serde_json::from_slice(&fs::read(folder.join(NAMES))?)?;
        let file =
            |(index, name): (usize, _)| Ok((PathBuf::from(name), fs::read(folder.join(index.to_string()))?));
        let files = names.into_iter().enumerate().map(file).collect::<Result<_>>()?;
        Ok(Compiled { units: Units::of_ir(files), args: self, machine: machine.clone() })
    }
}

/// The inputs of a program, which can be linked any number of times.
pub struct Compiled<'a> {
    units: Units,
    args: &'a ProgramArgs,
    machine: Machine,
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

    /// The inputs as the first of `pipeline`'s passes would be given them, but open.
    pub fn link_before<'c>(&self, llvm: &'c Context, pipeline: &Pipeline) -> Result<Module<'c>> {
        let mut module = self.link_part(llvm, pipeline)?;
        if let Some(round) = pipeline.opening_round().filter(|_| self.args.has_source()) {
            self.optimise(&mut module, round)?;
        }
        Ok(module)
    }

    /// Links inputs that need not hold the entry.
    pub fn link_part<'c>(&self, llvm: &'c Context, pipeline: &Pipeline) -> Result<Module<'c>> {
        let files = self.files(pipeline)?;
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

    /// Makes `folder` and leaves the program's IR there, as `pipeline` expects it, for another process. Returns a
    /// hash of that IR.
    pub fn save(&self, folder: &Path, pipeline: &Pipeline) -> Result<blake3::Hash> {
        let (files, mut hasher) = (self.files(pipeline)?, blake3::Hasher::new());
        fs::create_dir(folder)?;
        for (index, (_, bytes)) in files.iter().enumerate() {
            fs::write(folder.join(index.to_string()), bytes)?;
            hasher.update(bytes);
        }
        let names: Vec<_> = files.iter().map(|(name, _)| name.as_os_str()).collect();
        fs::write(folder.join(NAMES), serde_json::to_vec(&names)?)?;
        Ok(hasher.finalize())
    }

    /// The name and the IR of each part that belongs to the program.
    fn files(&self, pipeline: &Pipeline) -> Result<Vec<(&Path, &[u8])>> {
        self.units.of_program(self.args, &self.machine, Form::for_pipeline(pipeline))
    }
}

/// LLVM only warns, and would then compile one architecture's calls and types as the other's.
fn ensure_same_architecture(program: &Module, addition: &Module) -> Result<()> {
    let (first, second) = (program.triple(), addition.triple());
    let agree = first.is_empty() || second.is_empty() || first.split('-').next() == second.split('-').next();
    ensure!(agree, "it is for {second}, but the inputs before it are for {first}");
    Ok(())
}
