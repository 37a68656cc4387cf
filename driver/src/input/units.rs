//! The inputs of a command as units of IR: files, members of archives, and sources, which are compiled on demand.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context as _, Result, anyhow, ensure};
use itertools::Itertools;
use kerf_ir::llvm::Context;
use kerf_machine::Machine;

use super::database::{self, Entry};
use super::selection::{Part, Role, choose};
use super::source::{Form, SharedFiles, Translation};
use super::symbols::Symbols;
use super::{ProgramArgs, archive, ir};
use crate::exit::warn;
use crate::file_names::{DATABASE, compiler_for};
use crate::parallel::{host_cores, in_parallel};
use crate::reading::read_text;

/// Of a source that does not compile, and is searched for what it defines.
const MOST_SOURCE_BYTES: u64 = 64 << 20;

/// Something for each [`Form`].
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
    /// An entry that does not compile is an error only if it is needed.
    compiled: ByForm<Result<Vec<u8>, String>>,
}

enum Origin {
    Ir(Vec<u8>),
    /// With its compiler.
    Source(&'static str),
    Project(Entry),
}

impl Units {
    pub fn read(args: &ProgramArgs) -> Result<Self> {
        let mut all = Self::default();
        for input in &args.inputs.iter().cloned().chain(args.compiler.bitcode_libraries()).collect_vec() {
            let failure = |path: &Path| format!("cannot read {}", path.display());
            if let Some(compiler) = compiler_for(input) {
                all.add(input.clone(), Role::Named, Origin::Source(compiler));
            } else if let Some(path) = database::at(input) {
                for entry in database::read(&path).with_context(|| failure(&path))? {
                    all.add(entry.source.clone(), Role::Listed, Origin::Project(entry));
                }
            } else {
                ensure!(!input.is_dir(), "{}: it is a directory with no {DATABASE}", failure(input));
                let (name, bytes) = ir::read_bytes(input, &archive::CONTAINERS)?;
                all.add_file(name, bytes).with_context(|| failure(name))?;
            }
        }
        all.name_sources();
        args.with.iter().try_for_each(|name| all.name_entries(name))?;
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
    fn name_sources(&mut self) {
        let is_source = |unit: &Unit| matches!(unit.origin, Origin::Source(_));
        for at in self.units.iter().positions(is_source).rev().collect_vec() {
            let Ok(path) = self.units[at].name.canonicalize() else { continue };
            if self.give_role(Role::Candidate, |entry| entry.source == path) {
                self.units.remove(at);
            }
        }
    }

    fn name_entries(&mut self, name: &Path) -> Result<()> {
        ensure!(self.give_role(Role::Named, |entry| entry.is_named(name)), {
            let targets =
                self.units.iter().filter_map(|unit| unit.entry()?.target.as_deref()?.file_stem()?.to_str());
            let nearest = kerf_machine::nearest(&name.to_string_lossy(), targets);
            let advice = nearest.map(|it| format!("; the nearest is '{it}'")).unwrap_or_default();
            format!(
                "--with {}: no entry of a compilation database has that target or output{advice}",
                name.display()
            )
        });
        Ok(())
    }

    /// Returns whether any entry is meant.
    fn give_role(&mut self, role: Role, is_meant: impl Fn(&Entry) -> bool) -> bool {
        let meant = self.units.iter_mut().filter(|unit| unit.entry().is_some_and(&is_meant));
        meant.map(|unit| unit.role = role).count() > 0
    }

    /// The name and the IR of each unit that belongs to the program.
    pub fn of_program(
        &self,
        args: &ProgramArgs,
        machine: &Machine,
        form: Form,
    ) -> Result<Vec<(&Path, &[u8])>> {
        if self.chosen[form as usize].get().is_none() {
            if let Some(files) = &self.files {
                let warnings = self.chosen.iter().all(|chosen| chosen.get().is_none());
                self.compile(args, Translation { machine, form, warnings, files })?;
            }
            let chosen = self.choose(form, args)?;
            self.chosen[form as usize].get_or_init(|| chosen);
        }
        let chosen = self.chosen[form as usize].get().into_iter().flatten().map(|&at| &self.units[at]);
        chosen
            .map(|unit| Ok((unit.name.as_path(), unit.ir(form).map_err(|failure| anyhow!("{failure}"))?)))
            .collect()
    }

    /// Compiles a project's sources on all the host's cores, and then the named ones in their order.
    fn compile(&self, args: &ProgramArgs, how: Translation) -> Result<()> {
        let form = how.form;
        let keep = |unit: &Unit, bitcode| drop(unit.compiled[form as usize].set(bitcode));
        let entries = self.units.iter().filter_map(|unit| Some((unit, unit.entry()?)));
        let mut waiting = entries.collect_vec();
        while !waiting.is_empty() {
            let results =
                in_parallel(&waiting, host_cores(), |(_, entry)| entry.compile(&args.compiler, how))?;
            let is_stuck = results.iter().all(Result::is_err);
            for (&(unit, entry), result) in waiting.iter().zip(results) {
                if result.is_ok() || is_stuck || !entry.may_wait() {
                    keep(unit, result.map_err(|error| format!("{error:#}")));
                }
            }
            waiting.retain(|(unit, _)| unit.compiled[form as usize].get().is_none());
        }
        for unit in &self.units {
            if let Origin::Source(compiler) = unit.origin {
                keep(unit, Ok(args.compiler.compile(compiler, &unit.name, how)?));
            }
        }
        Ok(())
    }

    fn choose(&self, form: Form, args: &ProgramArgs) -> Result<Vec<usize>> {
        if self.units.iter().all(|unit| unit.role == Role::Named) {
            return Ok((0..self.units.len()).collect());
        }
        let mut parts = Vec::new();
        for unit in &self.units {
            let symbols = match unit.ir(form) {
                // In the program's context, a unit that is left out would still rename its types.
                Ok(bytes) => Symbols::of(&ir::parse(&Context::default(), bytes, &unit.name, None)?),
                Err(_) => Symbols::guess(&read_text(&unit.name, MOST_SOURCE_BYTES).unwrap_or_default()),
            };
            parts.push(Part {
                name: &unit.name,
                role: unit.role,
                entry: unit.entry(),
                code: unit.ir(form),
                symbols,
            });
        }
        let chosen = choose(&parts, &args.entry, args.only_needed);
        // What is chosen fails later, with all its messages.
        let is_chosen = |at: &usize| chosen.as_ref().is_ok_and(|chosen| chosen.contains(at));
        for failure in (0..parts.len()).filter_map(|at| parts[at].code.err().filter(|_| !is_chosen(&at))) {
            let mut lines = failure.lines();
            let (what, why) = (lines.next().unwrap_or_default(), lines.find(|line| line.contains("error")));
            warn(format_args!("{what}, which is left out: {}", why.unwrap_or("it gave no reason")));
        }
        chosen
    }
}

impl Unit {
    fn entry(&self) -> Option<&Entry> {
        match &self.origin {
            Origin::Project(entry) => Some(entry),
            _ => None,
        }
    }

    fn ir(&self, form: Form) -> Result<&[u8], &str> {
        match &self.origin {
            Origin::Ir(bytes) => Ok(bytes),
            _ => self.compiled[form as usize]
                .get()
                .expect("sources are compiled first")
                .as_deref()
                .map_err(String::as_str),
        }
    }
}
