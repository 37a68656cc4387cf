//! What a pass declares, what it is given and how it fails.

use std::path::Path;
use std::rc::Rc;

use kerf_ir::llvm::{Module, PassOptions};
use kerf_machine::Machine;

use crate::{Arguments, OptionInfo, Options, Remark, Values};

/// The remark that a pipeline makes in place of a pass that the module has had.
pub const ALREADY_DONE: &str = "AlreadyDone";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The pipeline or the module cannot be used as it is.
    #[error("{0}")]
    Input(String),
    /// A checking pass found the module wanting.
    #[error("{0}")]
    CheckFailed(String),
    /// A pass broke its own rules, which no input excuses.
    #[error("{0}")]
    Bug(String),
}

/// A pass with its options set.
pub trait Pass {
    /// The ordinary optimisation that the pass begins with. A baseline gets it too, so that the pass is
    /// not credited with its gains.
    fn prepare(&self, _module: &mut Module, _context: &mut PassContext) -> Result<(), Error> {
        Ok(())
    }

    /// What a baseline gets in place of [`Pass::run`]: those of its changes that are ordinary optimisations.
    fn run_baseline(&self, _module: &mut Module, _context: &mut PassContext) -> Result<(), Error> {
        Ok(())
    }

    /// The pass itself, run after [`Pass::prepare`].
    fn run(&self, module: &mut Module, context: &mut PassContext) -> Result<(), Error>;

    /// Symbols that the pass will refer to, which must outlive the closing of a whole program.
    fn symbols(&self) -> Vec<&str> {
        Vec::new()
    }

    /// The files that the pass reads, on which an object depends.
    fn files(&self) -> Vec<&Path> {
        Vec::new()
    }

    /// The training that the pass takes on trust, which a run can be checked against.
    fn trusted_flows(&self) -> Option<&Path> {
        None
    }

    fn sees(&self) -> Sees {
        Sees::Optimised
    }
}

/// What a pass is given when kerf compiles a source. IR is always taken as it comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sees {
    /// What the front end wrote, before any of LLVM's passes.
    FrontEnd,
    /// Optimised code whose loops have been neither unrolled nor vectorised.
    PlainLoops,
    /// What would otherwise go to the code generator.
    Optimised,
}

/// One run of the compiler's own optimisation pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    /// Profiles are gathered and applied in this one.
    pub first: bool,
    /// Sanitizers instrument in this one.
    pub last: bool,
    /// It must neither unroll nor vectorise.
    pub plain_loops: bool,
    /// Only code generation follows.
    pub ends_pipeline: bool,
}

/// The compiler whose front end made a module.
pub trait Compiler {
    fn optimise(&self, module: &mut Module, round: Round) -> Result<(), Error>;
}

/// A pass's entry in the registry.
pub struct PassInfo {
    /// `name`, or `name<parameter>` for a pass that shares its name with one of LLVM's.
    pub name: &'static str,
    pub summary: &'static str,
    pub options: &'static [OptionInfo],
    /// The names of the remarks that it makes.
    pub remarks: &'static [&'static str],
    pub arguments: &'static [Arguments],
    pub place: Place,
    /// Makes the pass, or says why the options do not fit together.
    pub build: fn(&Options) -> Result<Rc<dyn Pass>, String>,
}

impl PassInfo {
    /// Its own, and the one that a pipeline makes for it.
    pub fn remark_names(&self) -> impl Iterator<Item = &'static str> {
        self.remarks.iter().copied().chain([ALREADY_DONE])
    }

    /// The arguments that the remark with this name may have, or with `None` any of its remarks.
    pub fn arguments_of(&self, remark: Option<&str>) -> impl Iterator<Item = (&'static str, Values)> {
        let fits =
            move |owners: &[&str]| remark.is_none_or(|name| owners.is_empty() || owners.contains(&name));
        let rows = self.arguments.iter().filter(move |row| fits(row.0));
        rows.flat_map(|&(_, names, values)| names.iter().map(move |&name| (name, values)))
    }

    /// Whether it lists the remark's name, and each argument with its value.
    pub(crate) fn lists(&self, remark: &Remark) -> bool {
        let is_listed = |(key, value): (&String, _)| {
            self.arguments_of(Some(remark.name)).any(|(name, values)| name == key && values.include(value))
        };
        self.remark_names().any(|name| name == remark.name) && remark.args.iter().all(is_listed)
    }
}

/// Where a pass may stand in a pipeline.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// It changes nothing.
    Anywhere,
    /// Transforms run in order of rising rank.
    Ranked {
        rank: u8,
        /// What a later LLVM transform could do to the result, if any would harm it, such as "move a
        /// store across a cut".
        undone_by_llvm: Option<&'static str>,
    },
}

/// What the passes of one pipeline share.
pub struct PassContext<'a> {
    pub machine: &'a Machine,
    /// Nothing outside the module calls into it, except at the entry.
    pub whole_program: bool,
    pub entry: &'a str,
    /// Run the verifier after each of LLVM's passes too.
    pub verify_each: bool,
    /// Present if the module comes from sources, compiled as [`crate::Pipeline::starts_at_front_end`] asks.
    pub compiler: Option<&'a dyn Compiler>,
    /// Whether remarks are to carry their details.
    pub explains: bool,
    /// Whether the module is to say which passes it has had, since it may come back as input.
    pub keeps_record: bool,
    pub remarks: Vec<Remark>,
}

impl<'a> PassContext<'a> {
    /// The context for an open module.
    pub fn new(machine: &'a Machine) -> Self {
        Self {
            machine,
            whole_program: false,
            entry: "main",
            verify_each: false,
            compiler: None,
            explains: false,
            keeps_record: false,
            remarks: Vec::new(),
        }
    }

    /// Runs a pipeline of LLVM's passes, as suits the machine.
    pub fn run_llvm(&self, module: &mut Module, pipeline: &str) -> Result<(), Error> {
        let options = PassOptions { verify_each: self.verify_each, scalar: !self.machine.isa.vectorize };
        module.run_passes(pipeline, options).map_err(|error| Error::Input(error.0))
    }
}
