//! Which parts of archives and of a project belong to one program.
//!
//! An archive's member is taken when it defines a symbol that the program lacks, as by a linker. A compilation
//! database does not say what is linked with what. The sources that surely go with the entry are taken whole, and
//! the rest like members, except that a choice between two definitions is never guessed. Nor is whether a source is
//! linked that nothing needs, but that would change the program: a static library would not bring it, and a shared or
//! object library would.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::Path;

use anyhow::{Error, Result, anyhow, bail, ensure};
use itertools::Itertools;
use kerf_ir::annotation::DEFAULT_HOOK;
use kerf_ir::demangled;

use super::database::Entry;
use super::symbols::Symbols;
use crate::text::first_few;

const MOST_NAMED: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// On the command line.
    Named,
    Member,
    /// In a compilation database, and not named.
    Listed,
    /// An entry of a source that is named. It may have several.
    Candidate,
}

pub struct Part<'a> {
    pub name: &'a Path,
    pub role: Role,
    pub entry: Option<&'a Entry>,
    /// Its IR, or why it does not compile.
    pub code: Result<&'a [u8], &'a str>,
    pub symbols: Symbols,
}

impl Part<'_> {
    fn target(&self) -> Option<&Path> {
        self.entry?.target.as_deref()
    }

    /// Whether they are compilations of one source that no program has both of.
    fn is_twin(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.symbols.strong, &other.symbols.strong);
        self.name == other.name && (ours == theirs || !ours.is_disjoint(theirs))
    }

    /// With what `--with` knows it by.
    fn describe(&self) -> String {
        let target = self.target().and_then(Path::file_stem).map(|it| format!("target {}", it.display()));
        let output = self.entry.map(|entry| format!("output {}", entry.output.display()));
        [self.name.display().to_string()].into_iter().chain(target).chain(output).join(", ")
    }
}

/// The positions of the parts that make the program which starts at `entry`. With no entry, all are wanted. With
/// `only_needed`, a source that nothing needs is known not to be linked.
pub fn choose(parts: &[Part], entry: &str, only_needed: bool) -> Result<Vec<usize>> {
    let with_role = |role| (0..parts.len()).filter(move |&at| parts[at].role == role);
    let starts = |at: &usize| parts[*at].symbols.defined().any(|name| name == entry);
    let mut program =
        Program { parts, taken: BTreeSet::new(), defined: HashSet::new(), wanted: VecDeque::new() };
    with_role(Role::Named).try_for_each(|at| program.take(at))?;
    if !(0..parts.len()).any(|at| starts(&at)) {
        (0..parts.len()).try_for_each(|at| program.take(at))?;
        return Ok(program.taken.into_iter().collect());
    }

    let starters = |role| with_role(role).filter(starts).collect_vec();
    let root = match with_role(Role::Named).find(starts) {
        Some(named) => Some(named),
        None => only_one(parts, &first_of([starters(Role::Candidate), starters(Role::Listed)]), entry)?,
    };
    let target = root.and_then(|root| parts[root].target());
    let other_programs: HashSet<_> =
        (0..parts.len()).filter(starts).filter_map(|at| parts[at].target()).collect();
    let is_foreign = |at: &usize| {
        Some(*at) != root && starts(at)
            || parts[*at].target().is_some_and(|it| Some(it) != target && other_programs.contains(it))
    };
    let is_own = |at: &usize| target.is_some() && parts[*at].target() == target;
    root.into_iter().try_for_each(|at| program.take(at))?;

    let candidates = with_role(Role::Candidate).into_group_map_by(|&at| parts[at].name);
    for entries in candidates.into_values().sorted() {
        let name = parts[entries[0]].name;
        if !program.taken.iter().any(|&at| parts[at].name == name) {
            let own = entries.iter().copied().filter(is_own).collect();
            let possible = entries.iter().copied().filter(|at| !is_foreign(at)).collect();
            let entries = first_of([own, possible, entries]);
            if !are_alike(parts, &entries) {
                return Err(built_twice(parts, &entries));
            }
            program.take(entries[0])?;
        }
    }

    let named = program.taken.clone();
    let is_overruled = |at: &usize| named.iter().any(|&other| parts[other].is_twin(&parts[*at]));
    let listed = (0..parts.len()).filter(|&at| matches!(parts[at].role, Role::Listed | Role::Candidate));
    let listed = listed.filter(|at| !is_foreign(at) && !is_overruled(at)).collect_vec();
    let compiled = listed.iter().copied().filter(|&at| parts[at].code.is_ok()).collect_vec();
    let whole = match target {
        Some(_) => listed.iter().copied().filter(is_own).collect(),
        None if root.is_some() && !only_needed && is_one_program(parts, &named, is_overruled) => compiled,
        None => Vec::new(),
    };
    whole.into_iter().try_for_each(|at| program.take(at))?;

    program.wanted.extend([entry, DEFAULT_HOOK]);
    program.resolve(with_role(Role::Member).chain(listed.iter().copied()).sorted())?;
    // A part that does not compile is the greater fault, and hides what it needs.
    if !only_needed && program.taken.iter().all(|&at| parts[at].code.is_ok()) {
        program.ensure_idle(&listed)?;
    }
    Ok(program.taken.into_iter().collect())
}

/// Whether a database shows no targets, and defines nothing twice, the entry included.
fn is_one_program(parts: &[Part], named: &BTreeSet<usize>, is_overruled: impl Fn(&usize) -> bool) -> bool {
    let counts = |at: &usize| named.contains(at) || parts[*at].role != Role::Member && !is_overruled(at);
    let sources = (0..parts.len()).filter(counts).map(|at| &parts[at]).filter(|part| part.code.is_ok());
    parts.iter().all(|part| part.target().is_none())
        && sources.unique_by(|part| (part.name, part.code)).flat_map(|part| &part.symbols.strong).all_unique()
}

/// The first that is not empty.
fn first_of<const N: usize>(choices: [Vec<usize>; N]) -> Vec<usize> {
    choices.into_iter().find(|choice| !choice.is_empty()).unwrap_or_default()
}

/// Whether they are all one source, compiled to the same code.
fn are_alike(parts: &[Part], chosen: &[usize]) -> bool {
    chosen.iter().map(|&at| (parts[at].name, parts[at].code.ok())).all_equal()
}

/// The first of `definers`, provided that it does not matter which.
fn only_one(parts: &[Part], definers: &[usize], symbol: &str) -> Result<Option<usize>> {
    if are_alike(parts, definers) {
        return Ok(definers.first().copied());
    }
    if definers.iter().map(|&at| parts[at].name).all_equal() {
        return Err(built_twice(parts, definers));
    }
    bail!(
        "several sources define '{}'; name the one that you mean after the database, or its target or output with --with:{}",
        demangled(symbol),
        lines(definers.iter().map(|&at| parts[at].describe()))
    )
}

fn built_twice(parts: &[Part], entries: &[usize]) -> Error {
    anyhow!(
        "the build compiles a source in several ways; name the target or output that you mean with --with:{}",
        lines(entries.iter().map(|&at| parts[at].describe()))
    )
}

/// The first few, each on a line of its own.
fn lines(choices: impl Iterator<Item = String>) -> String {
    format!("\n  {}", first_few(choices, MOST_NAMED, |more| format!("and {more} more")).join("\n  "))
}

struct Program<'a> {
    parts: &'a [Part<'a>],
    taken: BTreeSet<usize>,
    defined: HashSet<&'a str>,
    wanted: VecDeque<&'a str>,
}

impl Program<'_> {
    /// A source that the build compiles twice alike, as for a static and a shared library, is taken once.
    fn take(&mut self, at: usize) -> Result<()> {
        let (parts, part) = (self.parts, &self.parts[at]);
        let is_twin = |other: &usize| part.entry.is_some() && parts[*other].is_twin(part);
        match self.taken.iter().copied().find(is_twin) {
            Some(twin) if are_alike(parts, &[twin, at]) => {}
            Some(twin) if part.role != Role::Named && parts[twin].role == Role::Named => {}
            Some(twin) if part.role != Role::Named || !part.symbols.strong.is_empty() => {
                return Err(built_twice(parts, &[twin, at]));
            }
            _ => {
                self.taken.insert(at);
                self.defined.extend(part.symbols.defined());
                self.wanted.extend(part.symbols.needed.iter().map(String::as_str));
            }
        }
        Ok(())
    }

    /// Takes those of `available` that define what is wanted, until nothing more is.
    fn resolve(&mut self, available: impl Iterator<Item = usize>) -> Result<()> {
        let parts = self.parts;
        let definitions = available.flat_map(|at| parts[at].symbols.defined().map(move |name| (name, at)));
        let definers: HashMap<_, Vec<_>> = definitions.into_group_map();
        // Another symbol may yet bring in one of a doubtful symbol's definers, or its library.
        let (mut doubtful, mut taken_before) = (Vec::new(), None);
        loop {
            while let Some(name) = self.wanted.pop_front() {
                let Some(definers) = definers.get(name).filter(|_| !self.defined.contains(name)) else {
                    continue;
                };
                match self.definer(name, definers) {
                    Ok(at) => self.take(at)?,
                    Err(doubt) => doubtful.push((name, doubt)),
                }
            }
            if taken_before.replace(self.taken.len()) == Some(self.taken.len()) {
                return doubtful.into_iter().next().map_or(Ok(()), |(_, doubt)| Err(doubt));
            }
            self.wanted.extend(doubtful.drain(..).map(|(name, _)| name));
        }
    }

    fn definer(&self, name: &str, definers: &[usize]) -> Result<usize> {
        let (parts, first) = (self.parts, &self.parts[definers[0]]);
        if definers.len() == 1 || first.role == Role::Member {
            return Ok(definers[0]);
        }
        let those = |is_meant: &dyn Fn(&Part) -> bool| {
            definers.iter().copied().filter(|&at| is_meant(&parts[at])).collect_vec()
        };
        let rivals = first_of([
            those(&|part| part.symbols.strong.contains(name)),
            those(&|part| part.symbols.weak.contains(name)),
            those(&|part| part.name == first.name),
        ]);
        let is_in_use = |at: &usize| {
            parts[*at].target().is_some()
                && self.taken.iter().any(|&taken| parts[taken].target() == parts[*at].target())
        };
        let in_use = rivals.iter().copied().filter(is_in_use).collect();
        Ok(only_one(parts, &first_of([in_use, rivals]), name)?.unwrap_or(definers[0]))
    }

    /// Fails if one of `listed` is left out that could be linked, and would then change the program.
    fn ensure_idle(&self, listed: &[usize]) -> Result<()> {
        let taken = || self.taken.iter().map(|&at| &self.parts[at]);
        let strong: HashSet<_> = taken().flat_map(|part| &part.symbols.strong).collect();
        let weak: HashSet<_> = taken().flat_map(|part| &part.symbols.weak).collect();
        let optional = taken().flat_map(|part| &part.symbols.optional).map(String::as_str);
        let optional: HashSet<_> = optional.filter(|name| !self.defined.contains(name)).collect();
        let effect = |Part { symbols, .. }: &Part| {
            let replaced = symbols.strong.iter().find(|name| weak.contains(name)).map(String::as_str);
            let name = replaced.or_else(|| symbols.defined().find(|name| optional.contains(name)));
            let defines = name.map(|name| format!("defines the weak symbol '{}'", demangled(name)));
            defines.or(symbols.has_constructors.then(|| "has constructors or destructors".to_owned()))
        };
        let doubt = |&at: &usize| {
            let part = &self.parts[at];
            let effect = effect(part)?;
            let clashes = part.symbols.strong.iter().any(|name| strong.contains(name));
            (!clashes && !taken().any(|other| other.is_twin(part)))
                .then(|| format!("{}: {effect}", part.describe()))
        };
        let doubts = listed.iter().filter_map(doubt).collect_vec();
        ensure!(
            doubts.is_empty(),
            "the database does not say whether these are linked; name those that are, or their targets with --with, \
             and leave out the rest with --only-needed:{}",
            lines(doubts.into_iter())
        );
        Ok(())
    }
}
