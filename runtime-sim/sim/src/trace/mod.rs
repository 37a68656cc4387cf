//! The tracer: watches every byte that a program touches, as the oracle for the dependence analysis and
//! for idempotent regions.
//!
//! It shares the loop forest with the analysis, since that defines what an iteration is, and nothing else.
//! [`probes`] adds calls to the program, [`tracer`] follows them in the child, and [`dependences`] and
//! [`regions`] judge what it saw.

mod dependences;
pub mod flows;
mod history;
mod observations;
mod position;
mod probes;
mod regions;
mod shadow;
mod touches;
mod tracer;

use std::collections::BTreeSet;

use kerf_ir::control::Control;
use kerf_ir::llvm::Module;
use kerf_ir::{FuncId, Program, Table};
use kerf_machine::Machine;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use dependences::{Dependences, EdgeRecord, GraphFunction, LoopRecord, Missing, show_distances};
pub use observations::Instruction;
pub use regions::{Clobber, IdealRegions, Regions};

use crate::{Error, Launch, Options, Prepared, Run, engine, prepare_with};
use observations::Observations;
use probes::Probe;

use tracer::Tracer;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Checks {
    pub dependences: bool,
    pub regions: bool,
    /// In place of the program's cuts, make one just before each write that would clobber a read.
    pub ideal_regions: bool,
    /// Those regions keep `idem`'s promise too: a write clobbers a read even if the region had written there before.
    pub strictly: bool,
}

/// A program that is compiled for tracing.
pub struct Traced {
    prepared: Prepared,
    subject: Subject,
}

/// What the tracer knows of a program before it runs.
struct Subject {
    program: Program,
    controls: Table<FuncId, Option<Control>>,
    probes: Vec<Probe>,
}

/// What one run was seen to do.
pub struct Trace<'a> {
    subject: &'a Subject,
    seen: Observations,
}

impl Traced {
    /// Like [`crate::prepare`].
    pub fn new(module: Module, machine: &Machine, options: &Options) -> Result<Self, Error> {
        // Preparing would do this, and so renumber the program.
        crate::firmware::simplify_cuts(&module, &options.entry);
        let program = module.read().0;
        ensure_one_stack(&module)?;
        let control = |id: FuncId| program[id].has_body().then(|| Control::new(&program, id));
        let controls = Table::from_fn(program.functions.ids(), control);
        let mut subject = Subject { program, controls, probes: Vec::new() };
        let prepared = prepare_with(module, machine, options, |module, _, handles| {
            subject.probes = probes::add(module, handles, &subject, &options.entry);
        })?;
        Ok(Self { prepared, subject })
    }

    /// There is a trace if the program exited.
    pub fn run(&self, launch: &Launch, checks: Checks) -> Result<(Run, Option<Trace<'_>>), Error> {
        let (run, seen) = self.prepared.run_observed(launch, &mut Tracer::new(&self.subject, checks))?;
        let seen = collected(seen, &run)?;
        Ok((run, seen.map(|seen| Trace { subject: &self.subject, seen })))
    }
}

fn ensure_one_stack(module: &Module) -> Result<(), Error> {
    crate::queries::keeps_to_its_stack(module).map_err(Error::Trace)
}

/// What an observer finished with, which is nothing if the run failed.
fn collected<T: DeserializeOwned>(seen: Option<serde_json::Value>, run: &Run) -> Result<Option<T>, Error> {
    match (seen, &run.ending) {
        (Some(seen), _) => {
            serde_json::from_value(seen).map(Some).map_err(|error| Error::Trace(error.to_string()))
        }
        (None, crate::Ending::Failure(_)) => Ok(None),
        (None, _) => Err(Error::Trace("it ended without the trace being collected".into())),
    }
}

impl Subject {
    fn control(&self, function: FuncId) -> &Control {
        self.controls[function].as_ref().expect("the function has a body")
    }
}

impl Trace<'_> {
    /// What ran that may have touched memory without the tracer seeing it.
    pub fn unseen(&self) -> Vec<String> {
        all_unseen(&self.seen.unseen)
    }
}

/// What an observer was told that it missed, and what it cannot see on this host at all.
fn all_unseen(missed: &BTreeSet<String>) -> Vec<String> {
    let libraries = (!engine::SEES_LIBRARIES).then(|| "library calls, on this host's processor".into());
    libraries.into_iter().chain(missed.iter().cloned()).collect()
}
