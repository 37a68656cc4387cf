//! Which parts of archives and of a project belong to one program.
//!
//! An archive's member is taken when it defines a symbol that the program lacks, as by a linker. A compilation
//! database does not say what is linked with what. The sources that surely go with the entry are taken whole, and
//! the rest like members, except that a choice between two definitions is never guessed.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::path::Path;

use anyhow::{Result, bail};
use itertools::Itertools;
use kerf_ir::annotation::DEFAULT_HOOK;
use kerf_ir::llvm::{Linkage, Module};

use crate::exit::warn;

const MOST_NAMED: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// On the command line.
    Named,
    Member,
    /// In a compilation database, and not named.
    Listed,
}

pub struct Part<'a> {
    pub name: &'a Path,
    pub role: Role,
    pub target: Option<&'a Path>,
    pub symbols: Symbols,
}

#[derive(Default, PartialEq)]
pub struct Symbols {
    strong: BTreeSet<String>,
    weak: BTreeSet<String>,
    needed: Vec<String>,
    has_constructors: bool,
}

impl Symbols {
    pub fn of(module: &Module) -> Self {
        use Linkage::*;
        let mut symbols = Self::default();
        for symbol in [module.functions(), module.globals(), module.aliases()].concat() {
            let name = symbol.name();
            match symbol.linkage() {
                LLVMAppendingLinkage => symbols.has_constructors |= name == "llvm.global_ctors",
                LLVMInternalLinkage | LLVMPrivateLinkage | LLVMExternalWeakLinkage => {}
                LLVMAvailableExternallyLinkage => symbols.needed.push(name),
                _ if symbol.is_declaration() => symbols.needed.extend(symbol.is_used().then_some(name)),
                LLVMExternalLinkage => drop(symbols.strong.insert(name)),
                _ => drop(symbols.weak.insert(name)),
            }
        }
        symbols
    }

    fn defined(&self) -> impl Iterator<Item = &str> {
        self.strong.iter().chain(&self.weak).map(String::as_str)
    }
}

/// The positions of the parts that make the program which starts at `entry`. With no entry, all are wanted.
pub fn choose(parts: &[Part], entry: &str) -> Result<Vec<usize>> {
    let with_role = |role| (0..parts.len()).filter(move |&at| parts[at].role == role);
    let starts = |at: &usize| parts[*at].symbols.defined().any(|name| name == entry);
    let mut program =
        Program { parts, taken: BTreeSet::new(), defined: HashSet::new(), wanted: VecDeque::new() };
    with_role(Role::Named).for_each(|at| program.take(at));
    if !(0..parts.len()).any(|at| starts(&at)) {
        (0..parts.len()).for_each(|at| program.take(at));
        return Ok(program.taken.into_iter().collect());
    }

    let root = match with_role(Role::Named).find(starts) {
        Some(named) => Some(named),
        None => only_source(parts, &with_role(Role::Listed).filter(starts).collect_vec(), entry)?,
    };
    let target = root.and_then(|root| parts[root].target);
    let other_programs: HashSet<_> =
        (0..parts.len()).filter(starts).filter_map(|at| parts[at].target).collect();
    let is_foreign = |at: &usize| {
        let part = &parts[*at];
        Some(*at) != root && starts(at)
            || part.target.is_some_and(|it| Some(it) != target && other_programs.contains(it))
    };
    let listed = with_role(Role::Listed).filter(|at| !is_foreign(at)).collect_vec();
    let whole = match target {
        Some(_) => listed.iter().copied().filter(|&at| parts[at].target == target).collect(),
        None if is_one_program(parts, root) => listed.clone(),
        None => Vec::new(),
    };
    root.into_iter().chain(whole).for_each(|at| program.take(at));

    program.wanted.extend([entry, DEFAULT_HOOK]);
    program.resolve(with_role(Role::Member).chain(listed.iter().copied()).sorted())?;
    let is_taken = |name| program.taken.iter().any(|&at| parts[at].name == name);
    let idle =
        listed.into_iter().filter(|&at| parts[at].symbols.has_constructors && !is_taken(parts[at].name));
    if let Some(idle) = Some(names(parts, idle)).filter(|names| !names.is_empty()) {
        warn(format_args!(
            "nothing calls into these sources, so their constructors do not run unless you name them too: {idle}"
        ));
    }
    Ok(program.taken.into_iter().collect())
}

/// Whether a database that shows no targets has `root`'s entry alone, and defines nothing twice.
fn is_one_program(parts: &[Part], root: Option<usize>) -> bool {
    let sources = parts.iter().filter(|part| part.role != Role::Member).unique_by(|part| part.name);
    root.is_some()
        && parts.iter().all(|part| part.target.is_none())
        && sources.flat_map(|part| &part.symbols.strong).all_unique()
}

/// The first of `definers`, provided that they are all one source.
fn only_source(parts: &[Part], definers: &[usize], symbol: &str) -> Result<Option<usize>> {
    if !definers.iter().map(|&at| parts[at].name).all_equal() {
        let (symbol, names) = (crate::summary::demangled(symbol), names(parts, definers.iter().copied()));
        bail!("several sources define '{symbol}'; name the one that you mean after the database: {names}");
    }
    Ok(definers.first().copied())
}

fn names(parts: &[Part], chosen: impl Iterator<Item = usize>) -> String {
    let names = chosen.map(|at| parts[at].name.display().to_string()).unique().collect_vec();
    let more = names.len().checked_sub(MOST_NAMED + 1).map(|rest| format!("and {} more", rest + 1));
    names.into_iter().take(MOST_NAMED).chain(more).join(", ")
}

struct Program<'a> {
    parts: &'a [Part<'a>],
    taken: BTreeSet<usize>,
    defined: HashSet<&'a str>,
    wanted: VecDeque<&'a str>,
}

impl Program<'_> {
    /// A source that the build compiles twice, as for a static and a shared library, is taken once.
    fn take(&mut self, at: usize) {
        let part = &self.parts[at];
        let is_twin = |other: &Part| other.name == part.name && other.symbols.strong == part.symbols.strong;
        let is_repeat =
            part.role == Role::Listed && self.taken.iter().any(|&other| is_twin(&self.parts[other]));
        if !is_repeat && self.taken.insert(at) {
            self.defined.extend(part.symbols.defined());
            self.wanted.extend(part.symbols.needed.iter().map(String::as_str));
        }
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
                    Ok(at) => self.take(at),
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
        let parts = self.parts;
        if definers.len() == 1 || parts[definers[0]].role == Role::Member {
            return Ok(definers[0]);
        }
        let strong =
            definers.iter().copied().filter(|&at| parts[at].symbols.strong.contains(name)).collect_vec();
        let is_in_use = |at: &usize| {
            parts[*at].target.is_some()
                && self.taken.iter().any(|&taken| parts[taken].target == parts[*at].target)
        };
        let in_use = strong.iter().copied().filter(is_in_use).collect_vec();
        Ok(only_source(parts, if in_use.is_empty() { &strong } else { &in_use }, name)?
            .unwrap_or(definers[0]))
    }
}
