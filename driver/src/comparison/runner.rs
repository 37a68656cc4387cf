//! Builds and runs the versions of one program, each with the same input and files of its own.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;
use kerf_ir::llvm::{Context, Module};
use kerf_machine::Machine;
use kerf_sim::{FailureKind, Launch, Prepared};
use kerf_transforms::stages::read_flows;
use kerf_transforms::{Pipeline, Remark};

use super::Comparison;
use super::limits::Limits;
use crate::html::Exhibits;
use crate::input::Compiled;
use crate::options::MachineArgs;
use crate::report::{Report, Timing};
use crate::running::training::{Follower, describe_missed};
use crate::running::{Observation, SharedInput, Workspace, observe};
use crate::toolchain::flags_for;

/// A version of the program that has run.
#[derive(Clone)]
pub struct Version {
    /// A hash of its IR.
    pub code: u64,
    pub seen: Rc<Observation>,
}

pub struct Runner<'a> {
    comparison: &'a Comparison,
    /// By the flags that a machine gives the compiler.
    programs: Vec<(&'static [&'static str], Compiled<'a>)>,
    input: SharedInput,
    versions: Vec<(Machine, Version)>,
    /// The latest compilation of each code, while there are machines to come.
    compilations: HashMap<u64, Prepared>,
    /// What each pipeline's training has missed.
    missed: HashMap<String, Option<String>>,
    timing: &'a mut Timing,
    pub exhibits: &'a mut Exhibits,
    /// Known once the original has run.
    limits: Option<Limits>,
    workspace: Workspace,
}

impl<'a> Runner<'a> {
    pub fn new(comparison: &'a Comparison, machines: &[Machine], report: &'a mut Report) -> Result<Self> {
        let Report { timing, exhibits, .. } = report;
        let start = Instant::now();
        let unlike = machines.iter().unique_by(|machine| flags_for(machine));
        let programs = unlike.map(|machine| Ok((flags_for(machine), comparison.program.compile(machine)?)));
        let programs = programs.collect::<Result<_>>()?;
        timing.compile += start.elapsed();
        let input = SharedInput::open(comparison.stdin.as_deref())?;
        let workspace = Workspace::new()?;
        let (versions, compilations, missed) = Default::default();
        Ok(Self {
            comparison,
            programs,
            input,
            versions,
            compilations,
            missed,
            timing,
            exhibits,
            limits: None,
            workspace,
        })
    }

    /// Transforms a copy of the program and runs it, unless the same code has run on `machine` already.
    /// The first version must be the original.
    pub fn run_pipeline(
        &mut self,
        name: &str,
        pipeline: &Pipeline,
        machine: &Machine,
        remarks: &mut Vec<Remark>,
    ) -> Result<Version> {
        self.workspace.start(name);
        let Comparison { program, run, grid, .. } = self.comparison;
        let start = Instant::now();
        // A clone of one module would not do: it renumbers debug information and reorders uses, which
        // changes the hash and can sway LLVM's passes.
        let llvm = Context::default();
        let source = self.programs.iter().find(|(flags, _)| *flags == flags_for(machine));
        let (_, source) = source.expect("there is one for each machine");
        let mut module = source.link(&llvm, pipeline)?;
        let mut context = source.context(machine);
        let transformed = self.exhibits.transform(&mut module, pipeline, &mut context);
        *remarks = context.remarks;
        transformed?;
        if self.versions.is_empty() {
            self.exhibits.study(&module);
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(&module.to_text());
        let code = hasher.finish();
        if let Some((_, earlier)) =
            self.versions.iter().find(|(on, version)| version.code == code && on == machine)
        {
            self.timing.compile += start.elapsed();
            return Ok(earlier.clone());
        }
        let spare = self.limits.filter(|_| run.max_cycles.is_none()).map(|_| module.clone());
        let prepared = match self.compilations.remove(&code).filter(|prepared| prepared.suits(machine)) {
            Some(prepared) => prepared,
            None => run.prepare(module, program, machine)?,
        };
        self.timing.compile += start.elapsed();

        let start = Instant::now();
        let seen = Rc::new(match self.limits {
            None => self.run_original(&prepared, machine)?,
            Some(limits) => self.run_within(limits, &prepared, spare, machine)?,
        });
        self.timing.run += start.elapsed();
        if !grid.vary.is_empty() {
            self.compilations.insert(code, prepared);
        }
        self.versions.push((machine.clone(), Version { code, seen: seen.clone() }));
        Ok(Version { code, seen })
    }

    /// What the training that a pipeline trusts has missed of this input, if anything.
    pub fn check_flows(&mut self, pipeline: &Pipeline, machine: &Machine) -> Result<Option<String>> {
        let Some(path) = pipeline.trusted_flows() else { return Ok(None) };
        if let Some(known) = self.missed.get(&pipeline.to_string()) {
            return Ok(known.clone());
        }
        self.workspace.start(&format!("the check of {}", path.display()));
        let (Comparison { program, run, .. }, flows, start) =
            (self.comparison, read_flows(path)?, Instant::now());
        let follower =
            Follower::new((&self.programs[0].1, program, run), machine, pipeline, Some((path, &flows)))?;
        let (_, seen) =
            follower.rehearse(&self.input, &self.workspace, || run.launch(self.comparison.machine.seed))?;
        let mut missed = seen.map(|seen| flows.missed(&seen)).unwrap_or_default();
        missed.retain(|each| each.trusted);
        self.timing.run += start.elapsed();
        Ok(self.missed.entry(pipeline.to_string()).or_insert(describe_missed(path, &missed)).clone())
    }

    fn run_original(&mut self, prepared: &Prepared, machine: &Machine) -> Result<Observation> {
        let launch =
            |stdin| Launch { stdin: Some(stdin), ..self.comparison.run.launch(self.comparison.machine.seed) };
        let observe = |stdin| self.observe(prepared, machine, launch(stdin));
        self.input.complete(|stdin| observe(stdin).map(drop))?;
        let start = Instant::now();
        let original = observe(self.input.replay()?)?;
        self.limits = Some(Limits::new(&original, start.elapsed())?);
        Ok(original)
    }

    fn observe(&self, prepared: &Prepared, machine: &Machine, launch: Launch) -> Result<Observation> {
        observe(
            self.workspace.new_folder()?,
            prepared,
            machine,
            Launch { records_timeline: self.exhibits.wanted, ..launch },
        )
    }

    /// `spare` is the module again, unless the user has limited the cycles. The host's clock decides only
    /// whether a second run is needed, and never what is observed.
    fn run_within(
        &self,
        limits: Limits,
        prepared: &Prepared,
        spare: Option<Module>,
        machine: &Machine,
    ) -> Result<Observation> {
        let Comparison { program, run, machine: MachineArgs { seed, .. }, .. } = self.comparison;
        let attempt = |prepared: &Prepared, max_host_seconds, max_file_bytes| {
            let stdin = Some(self.input.replay()?);
            let launch = Launch { stdin, max_host_seconds, max_file_bytes, ..run.launch(*seed) };
            self.observe(prepared, machine, launch)
        };
        let most_bytes = Some(limits.output_bytes);
        let mut counting = None;
        if let Some(module) = spare {
            let quick = attempt(prepared, Some(limits.host_seconds), most_bytes)?;
            if quick.failure().is_none() && quick.run.cycles <= limits.cycles {
                return Ok(quick);
            }
            counting = Some(run.limited_to(limits.cycles).prepare(module, program, machine)?);
        }
        let prepared = counting.as_ref().unwrap_or(prepared);
        let counted = attempt(prepared, None, most_bytes)?;
        // The limit on bytes holds for every file, and the original may have written large ones too.
        if counted.failure() == Some(FailureKind::MaxFileSize)
            && counted.longest_stream()? < limits.output_bytes
        {
            return attempt(prepared, None, None);
        }
        Ok(counted)
    }
}
