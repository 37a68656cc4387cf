//! Builds and runs the versions of one program, each with the same input and files of its own.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, Result};
use kerf_ir::llvm::Context;
use kerf_machine::Machine;
use kerf_sim::{Launch, Prepared, Run};
use kerf_transforms::{PassContext, Pipeline, Remark};
use tempfile::TempDir;

use super::Comparison;
use super::stdin::SharedInput;
use crate::input::Compiled;
use crate::report::Timing;
use crate::transform::transform;

/// A finished run. What it wrote stays on disk for as long as this lives.
pub struct Observation {
    /// A hash of the IR that ran.
    pub code: u64,
    pub run: Rc<Run>,
    folder: TempDir,
}

pub const STDOUT: &str = "stdout";
pub const STDERR: &str = "stderr";

impl Observation {
    /// The file that holds [`STDOUT`] or [`STDERR`].
    pub fn stream(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

pub struct Runner<'a> {
    comparison: &'a Comparison,
    machine: &'a Machine,
    program: Compiled<'a>,
    input: SharedInput,
    observations: Vec<Rc<Observation>>,
    timing: &'a mut Timing,
}

impl<'a> Runner<'a> {
    pub fn new(comparison: &'a Comparison, machine: &'a Machine, timing: &'a mut Timing) -> Result<Self> {
        let start = Instant::now();
        let program = comparison.program.compile(machine)?;
        timing.compile += start.elapsed();
        let input = SharedInput::open(comparison.stdin.as_deref())?;
        Ok(Self { comparison, machine, program, input, observations: Vec::new(), timing })
    }

    /// Transforms a copy of the program and runs it, unless the same code has run already.
    pub fn run_pipeline(
        &mut self,
        pipeline: &Pipeline,
        remarks: &mut Vec<Remark>,
    ) -> Result<Rc<Observation>> {
        let Comparison { program, run, .. } = self.comparison;
        let start = Instant::now();
        // A clone of one module would not do: it renumbers debug information and reorders uses, which
        // changes the hash and can sway LLVM's passes.
        let llvm = Context::default();
        let mut module = self.program.link(&llvm)?;
        let mut context =
            PassContext { whole_program: true, entry: &program.entry, ..PassContext::new(self.machine) };
        let transformed = transform(&mut module, pipeline, &mut context);
        *remarks = context.remarks;
        transformed?;
        let mut hasher = DefaultHasher::new();
        hasher.write(&module.to_text());
        let code = hasher.finish();
        if let Some(earlier) = self.observations.iter().find(|earlier| earlier.code == code) {
            self.timing.compile += start.elapsed();
            return Ok(earlier.clone());
        }
        let prepared = run.prepare(module, program, self.machine)?;
        self.timing.compile += start.elapsed();

        let start = Instant::now();
        let observe = |stdin| observe(self.comparison, &prepared, code, stdin);
        self.input.complete(|stdin| observe(stdin).map(drop))?;
        let observation = Rc::new(observe(self.input.replay()?)?);
        self.timing.run += start.elapsed();
        self.observations.push(observation.clone());
        Ok(observation)
    }
}

fn observe(comparison: &Comparison, prepared: &Prepared, code: u64, stdin: File) -> Result<Observation> {
    let folder = TempDir::with_prefix("kerf-").context("cannot make a folder for the program's files")?;
    let private_files = folder.path().join("files");
    fs::create_dir(&private_files)?;
    // Appending keeps the order of what the program writes through /dev/stdout as well.
    let capture = |name| File::options().create_new(true).append(true).open(folder.path().join(name));
    let run = prepared.run(&Launch {
        stdin: Some(stdin),
        stdout: Some(capture(STDOUT)?),
        stderr: Some(capture(STDERR)?),
        private_files: Some(private_files),
        ..comparison.run.launch(comparison.machine.seed)
    })?;
    Ok(Observation { code, run: Rc::new(run), folder })
}
