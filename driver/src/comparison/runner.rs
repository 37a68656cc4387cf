//! Builds and runs the versions of one program, each with the same input and files of its own.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, Result};
use kerf_ir::llvm::{Context, Module};
use kerf_machine::Machine;
use kerf_sim::{Ending, FailureKind, Launch, Prepared, Run};
use kerf_transforms::{Pipeline, Remark};
use tempfile::TempDir;

use super::Comparison;
use super::limits::Limits;
use super::stdin::SharedInput;
use super::workspace::Workspace;
use crate::input::Compiled;
use crate::report::Timing;
use crate::transform::transform;

/// A finished run. What it wrote stays on disk for as long as this lives.
pub struct Observation {
    /// A hash of the IR that ran.
    pub code: u64,
    pub run: Rc<Run>,
    pub reads_clock: bool,
    folder: TempDir,
}

pub const STDOUT: &str = "stdout";
pub const STDERR: &str = "stderr";

impl Observation {
    /// The file that holds [`STDOUT`] or [`STDERR`].
    pub fn stream(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn longest_stream(&self) -> Result<u64> {
        Ok(self.stream(STDOUT).metadata()?.len().max(self.stream(STDERR).metadata()?.len()))
    }

    fn failure(&self) -> Option<FailureKind> {
        match &self.run.ending {
            Ending::Exit(_) => None,
            Ending::Failure(failure) => Some(failure.kind),
        }
    }
}

pub struct Runner<'a> {
    comparison: &'a Comparison,
    machine: &'a Machine,
    program: Compiled<'a>,
    input: SharedInput,
    observations: Vec<Rc<Observation>>,
    timing: &'a mut Timing,
    /// Known once the original has run.
    limits: Option<Limits>,
    workspace: Workspace,
}

impl<'a> Runner<'a> {
    pub fn new(comparison: &'a Comparison, machine: &'a Machine, timing: &'a mut Timing) -> Result<Self> {
        let start = Instant::now();
        let program = comparison.program.compile(machine)?;
        timing.compile += start.elapsed();
        let input = SharedInput::open(comparison.stdin.as_deref())?;
        let workspace = Workspace::new().context("cannot make a folder for the program's files")?;
        Ok(Self {
            comparison,
            machine,
            program,
            input,
            observations: Vec::new(),
            timing,
            limits: None,
            workspace,
        })
    }

    /// Transforms a copy of the program and runs it, unless the same code has run already. The first
    /// `version` must be the original.
    pub fn run_pipeline(
        &mut self,
        version: &str,
        pipeline: &Pipeline,
        remarks: &mut Vec<Remark>,
    ) -> Result<Rc<Observation>> {
        self.workspace.start(version);
        let Comparison { program, run, .. } = self.comparison;
        let start = Instant::now();
        // A clone of one module would not do: it renumbers debug information and reorders uses, which
        // changes the hash and can sway LLVM's passes.
        let llvm = Context::default();
        let mut module = self.program.link(&llvm, pipeline)?;
        let mut context = self.program.context(self.machine);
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
        let spare = self.limits.filter(|_| run.max_cycles.is_none()).map(|_| module.clone());
        let prepared = run.prepare(module, program, self.machine)?;
        self.timing.compile += start.elapsed();

        let start = Instant::now();
        let observation = Rc::new(match self.limits {
            None => self.run_original(&prepared, code)?,
            Some(limits) => self.run_within(limits, prepared, spare, code)?,
        });
        self.timing.run += start.elapsed();
        self.observations.push(observation.clone());
        Ok(observation)
    }

    fn run_original(&mut self, prepared: &Prepared, code: u64) -> Result<Observation> {
        let launch =
            |stdin| Launch { stdin: Some(stdin), ..self.comparison.run.launch(self.comparison.machine.seed) };
        let observe = |stdin| observe(&self.workspace, prepared, code, launch(stdin));
        self.input.complete(|stdin| observe(stdin).map(drop))?;
        let start = Instant::now();
        let original = observe(self.input.replay()?)?;
        self.limits = Some(Limits::new(&original, start.elapsed())?);
        Ok(original)
    }

    /// `spare` is the module again, unless the user has limited the cycles. The host's clock decides only
    /// whether a second run is needed, and never what is observed.
    fn run_within(
        &self,
        limits: Limits,
        mut prepared: Prepared,
        spare: Option<Module>,
        code: u64,
    ) -> Result<Observation> {
        let Comparison { program, run, machine, .. } = self.comparison;
        let attempt = |prepared: &Prepared, max_host_seconds, max_file_bytes| {
            let stdin = Some(self.input.replay()?);
            let launch = Launch { stdin, max_host_seconds, max_file_bytes, ..run.launch(machine.seed) };
            observe(&self.workspace, prepared, code, launch)
        };
        let most_bytes = Some(limits.output_bytes);
        if let Some(module) = spare {
            let quick = attempt(&prepared, Some(limits.host_seconds), most_bytes)?;
            if quick.failure().is_none() && quick.run.cycles <= limits.cycles {
                return Ok(quick);
            }
            prepared = run.limited_to(limits.cycles).prepare(module, program, self.machine)?;
        }
        let counted = attempt(&prepared, None, most_bytes)?;
        // The limit on bytes holds for every file, and the original may have written large ones too.
        if counted.failure() == Some(FailureKind::MaxFileSize)
            && counted.longest_stream()? < limits.output_bytes
        {
            return attempt(&prepared, None, None);
        }
        Ok(counted)
    }
}

fn observe(workspace: &Workspace, prepared: &Prepared, code: u64, launch: Launch) -> Result<Observation> {
    let folder = workspace.new_folder().context("cannot make a folder for the program's files")?;
    let private_files = folder.path().join("files");
    fs::create_dir(&private_files)?;
    // Appending keeps the order of what the program writes through /dev/stdout as well.
    let capture = |name| File::options().create_new(true).append(true).open(folder.path().join(name));
    let run = prepared.run(&Launch {
        stdout: Some(capture(STDOUT)?),
        stderr: Some(capture(STDERR)?),
        private_files: Some(private_files),
        ..launch
    })?;
    Ok(Observation { code, run: Rc::new(run), reads_clock: prepared.reads_clock(), folder })
}
