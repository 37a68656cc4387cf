//! Putting a linked program on the simulator: plainly, traced, to train it, or with its effects kept apart.

mod observation;
mod progress;
mod stdin;
pub mod tracing;
pub mod training;
mod workspace;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;
use kerf_ir::llvm::Module;
use kerf_machine::Machine;
use kerf_sim::trace::Traced;
use kerf_sim::trace::flows::Trainer;
use kerf_sim::{Error, Launch, Options, Prepared};
use serde::Serialize;

use crate::bug;
use crate::exit::{guard_code_generator, warn};
use crate::input::{ProgramArgs, language_libraries};
use crate::json::lossy;
pub use observation::{Observation, STDERR, STDOUT, describe_ending, observe};
pub use progress::progress_bar;
pub use stdin::SharedInput;
pub use workspace::Workspace;

/// `argv[0]`. A name taken from the inputs would let renaming a file change the figures.
const PROGRAM_NAME: &str = "a.out";

#[derive(clap::Args, Clone, Serialize)]
#[command(next_help_heading = "Running")]
pub struct RunArgs {
    /// Fail a run that takes more cycles
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_cycles: Option<u64>,

    /// Fail a run that needs more memory, in bytes or with K, M or G
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes, default_value_t = Options::default().max_memory)]
    pub max_memory: u64,

    /// Give the program a variable, by default with kerf's own value; it has no others
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    #[serde(serialize_with = "lossy")]
    pub environment: Vec<OsString>,

    /// Stub a register of 32-bit firmware: what reads give (VALUE, V1,V2,... or random), or stdout to print writes
    #[arg(long = "device", value_name = "ADDRESS=STUB")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<kerf_sim::Device>,

    /// The program's arguments
    #[arg(last = true, value_name = "ARGS", help_heading = None)]
    #[serde(serialize_with = "lossy")]
    pub arguments: Vec<OsString>,
}

fn parse_bytes(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::Config::new().with_binary().parse_size(text)
}

impl RunArgs {
    /// Compiles a module for the simulator, with these limits.
    pub fn prepare(&self, module: Module, program: &ProgramArgs, machine: &Machine) -> Result<Prepared> {
        let prepared = self.compile(module, program, machine, kerf_sim::prepare)?;
        if prepared.has_idle_votes() {
            warn(
                "tmr's votes cover only faults.kind=transient, and the program has no cuts, so its result may be wrong",
            );
        }
        Ok(prepared)
    }

    /// The same options with a limit on cycles.
    pub fn limited_to(&self, cycles: u64) -> Self {
        Self { max_cycles: Some(cycles), ..self.clone() }
    }

    /// Compiles a module for the tracer.
    pub fn prepare_traced(&self, module: Module, program: &ProgramArgs, machine: &Machine) -> Result<Traced> {
        self.compile(module, program, machine, Traced::new)
    }

    pub fn prepare_training(
        &self,
        module: Module,
        program: &ProgramArgs,
        machine: &Machine,
    ) -> Result<Trainer> {
        self.compile(module, program, machine, Trainer::new)
    }

    fn compile<T>(
        &self,
        mut module: Module,
        program: &ProgramArgs,
        machine: &Machine,
        compile: impl FnOnce(Module, &Machine, &Options) -> Result<T, Error>,
    ) -> Result<T> {
        bug::note_simulation(self.words(program));
        let named = program.compiler.native_libraries()?.into_iter();
        let options = Options {
            entry: program.entry.clone(),
            max_cycles: self.max_cycles,
            max_memory: self.max_memory,
            libraries: named.chain(language_libraries(&module, &program.compiler.libraries)?).collect(),
            library_paths: program.compiler.library_dirs.clone(),
            devices: self.devices.clone(),
        };
        let _guard = guard_code_generator("cannot compile the program for this host");
        kerf_transforms::runtime::link(&mut module, machine)?;
        Ok(compile(module, machine, &options)?)
    }

    /// What `kerf sim` needs to run the same program, once that is linked.
    fn words(&self, program: &ProgramArgs) -> Vec<String> {
        let mut words = vec![format!("--entry={}", program.entry)];
        let libraries = program.compiler.native_libraries().unwrap_or_default();
        words.extend(libraries.iter().map(|name| format!("-l{}", name.display())));
        words.extend(self.max_cycles.map(|cycles| format!("--max-cycles={cycles}")));
        words.push("--".to_owned());
        words.extend(self.arguments.iter().map(|word| word.to_string_lossy().into_owned()));
        words
    }

    /// What the program may read, as far as the command line shows: standard input and its arguments.
    pub fn possible_inputs(&self) -> impl Iterator<Item = &Path> {
        self.arguments.iter().map(Path::new).chain([Path::new("-")])
    }

    /// A run that shares kerf's streams and files.
    pub fn launch(&self, seed: u64) -> Launch {
        Launch {
            args: [PROGRAM_NAME.into()].into_iter().chain(self.arguments.iter().cloned()).collect(),
            environment: self.environment.iter().filter_map(|variable| with_value(variable)).collect(),
            seed,
            ..Launch::default()
        }
    }
}

/// `NAME=VALUE`, or nothing for a bare name that kerf's own environment lacks.
fn with_value(variable: &OsStr) -> Option<OsString> {
    if variable.as_encoded_bytes().contains(&b'=') {
        return Some(variable.to_owned());
    }
    Some(OsString::from_iter([variable, "=".as_ref(), &std::env::var_os(variable)?]))
}
