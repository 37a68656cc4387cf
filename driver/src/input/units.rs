//! The inputs of a command as units of IR: files, members of archives, and sources, which are compiled on demand.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context as _, Result};
use itertools::Itertools;
use kerf_ir::llvm::Context;
use kerf_machine::Machine;
use rayon::prelude::*;

use super::database::{self, Entry};
use super::selection::{Part, Role, Symbols, choose};
use super::source::{SharedFiles, Translation, compiler_for};
use super::{ProgramArgs, archive, ir};

/// Something for the optimised IR, for what the front end wrote, and for that with every lifetime marked.
type ByForm<T> = [OnceLock<T>; 3];

#[derive(Default)]
pub struct Units {
    units: Vec<Unit>,
    /// Absent if there is no source.
    files: Option<SharedFiles>,
    /// The positions of those that belong to the program. Optimising can remove the need for one.
    chosen: ByForm<Vec<usize>>,
}

struct Unit {
    name: PathBuf,
    role: Role,
    origin: Origin,
    compiled: ByForm<Vec<u8>>,
}

enum Origin {
    Ir(Vec<u8>),
    /// With its compiler.
    Source(&'static str),
    Project(Entry),
}

impl Units {
    pub fn read(inputs: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for input in inputs {
            let failure = |path: &Path| format!("cannot read {}", path.display());
            if let Some(compiler) = compiler_for(input) {
                all.add(input.clone(), Role::Named, Origin::Source(compiler));
            } else if let Some(path) = database::at(input) {
                for entry in database::read(&path).with_context(|| failure(&path))? {
                    all.add(entry.source.clone(), Role::Listed, Origin::Project(entry));
                }
            } else {
                let (name, bytes) = ir::read_bytes(input, &archive::CONTAINERS)?;
                all.add_file(name, bytes).with_context(|| failure(name))?;
            }
        }
        all.name_entries();
        let has_source = all.units.iter().any(|unit| !matches!(unit.origin, Origin::Ir(_)));
        all.files = has_source.then(SharedFiles::new).transpose()?;
        Ok(all)
    }

    pub fn of_ir(files: Vec<(PathBuf, Vec<u8>)>) -> Self {
        let mut all = Self::default();
        files.into_iter().for_each(|(name, bytes)| all.add(name, Role::Named, Origin::Ir(bytes)));
        all
    }

    fn add(&mut self, name: PathBuf, role: Role, origin: Origin) {
        self.units.push(Unit { name, role, origin, compiled: Default::default() });
    }

    fn add_file(&mut self, name: &Path, mut bytes: Vec<u8>) -> Result<()> {
        if archive::is_archive(&bytes) {
            for (member, bitcode) in archive::members(name, &bytes)? {
                self.add(member, Role::Member, Origin::Ir(bitcode));
            }
            return Ok(());
        }
        if bytes.starts_with(archive::ELF) {
            match archive::bitcode_in(&bytes) {
                Some(bitcode) => bytes = bitcode.to_vec(),
                None => ir::refuse_foreign(&bytes)?,
            }
        }
        self.add(name.to_owned(), Role::Named, Origin::Ir(bytes));
        Ok(())
    }

    /// A source that is named beside a database which lists it is compiled as the database says.
    fn name_entries(&mut self) {
        let is_source = |unit: &Unit| matches!(unit.origin, Origin::Source(_));
        for at in self.units.iter().positions(is_source).rev().collect_vec() {
            let Ok(path) = self.units[at].name.canonicalize() else { continue };
            let is_entry = |unit: &&mut Unit| matches!(unit.origin, Origin::Project(_)) && unit.name == path;
            if let Some(entry) = self.units.iter_mut().find(is_entry) {
                entry.role = Role::Named;
                self.units.remove(at);
            }
        }
    }

    /// The name and the IR of each unit that belongs to the program. LLVM has not touched that of sources with
    /// `front_end_only`.
    pub fn of_program(
        &self,
        args: &ProgramArgs,
        machine: &Machine,
        front_end_only: bool,
        lifetimes: bool,
    ) -> Result<Vec<(&Path, &[u8])>> {
        let form = usize::from(front_end_only) + usize::from(lifetimes);
        if self.chosen[form].get().is_none() {
            if let Some(files) = &self.files {
                let warnings = self.chosen.iter().all(|form| form.get().is_none());
                self.compile(args, Translation { machine, front_end_only, lifetimes, warnings, files })?;
            }
            let chosen = self.choose(form, &args.entry)?;
            self.chosen[form].get_or_init(|| chosen);
        }
        let chosen = self.chosen[form].get().into_iter().flatten().map(|&at| &self.units[at]);
        Ok(chosen.map(|unit| (unit.name.as_path(), unit.ir(form))).collect())
    }

    /// Compiles a project's sources on all the host's cores, and then the named ones in their order.
    fn compile(&self, args: &ProgramArgs, how: Translation) -> Result<()> {
        let form = usize::from(how.front_end_only) + usize::from(how.lifetimes);
        let keep = |unit: &Unit, bitcode| drop(unit.compiled[form].set(bitcode));
        let entries = self.units.iter().filter_map(|unit| Some((unit, unit.entry()?)));
        let mut waiting = entries.collect_vec();
        while !waiting.is_empty() {
            let compile = |&(unit, entry): &(&Unit, &Entry)| match entry.compile(&args.compiler, how) {
                Err(error) if !entry.may_wait() => Err(error),
                result => Ok(result.map(|bitcode| keep(unit, bitcode)).err()),
            };
            let mut failures = in_parallel(&waiting, compile)?.into_iter().flatten();
            let before = waiting.len();
            waiting.retain(|(unit, _)| unit.compiled[form].get().is_none());
            if waiting.len() == before {
                return Err(failures.next().expect("what is not compiled has failed"));
            }
        }
        for unit in &self.units {
            if let Origin::Source(compiler) = unit.origin {
                keep(unit, args.compiler.compile(compiler, &unit.name, how)?);
            }
        }
        Ok(())
    }

    fn choose(&self, form: usize, entry: &str) -> Result<Vec<usize>> {
        if self.units.iter().all(|unit| unit.role == Role::Named) {
            return Ok((0..self.units.len()).collect());
        }
        let mut parts = Vec::new();
        for unit in &self.units {
            // In the program's context, a unit that is left out would still rename its types.
            let symbols = Symbols::of(&ir::parse(&Context::default(), unit.ir(form), &unit.name, None)?);
            let target = unit.entry().and_then(|entry| entry.target.as_deref());
            parts.push(Part { name: &unit.name, role: unit.role, target, symbols });
        }
        choose(&parts, entry)
    }
}

impl Unit {
    fn entry(&self) -> Option<&Entry> {
        match &self.origin {
            Origin::Project(entry) => Some(entry),
            _ => None,
        }
    }

    fn ir(&self, form: usize) -> &[u8] {
        match &self.origin {
            Origin::Ir(bytes) => bytes,
            _ => self.compiled[form].get().expect("sources are compiled first"),
        }
    }
}

/// Stops at a failure. No thread is left by then, since a run forks.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(cores.min(items.len()));
    threads
        .build_scoped(|thread| thread.run(), |pool| pool.install(|| items.par_iter().map(&work).collect()))?
}
