//! Training: what flows between the stages and iterations of marked loops.
//!
//! [`marks`] adds calls to the program as the front end wrote it, which say where stages begin and what the buffers
//! are called. They are opaque, and are given every buffer's address, so the optimiser that runs next cannot move an
//! access from one stage to another. [`accesses`] then watches what is left, [`follower`] follows the run in the
//! child, and [`summary`] names what it saw.

mod accesses;
mod follower;
mod marks;
mod summary;

use kerf_ir::llvm::{Module, PassOptions};
use kerf_ir::stream::flows::Flows;
use kerf_ir::{InstId, Program};
use kerf_machine::Machine;

use crate::{Error, Launch, Options, Prepared, Run, engine, prepare_with};
pub(crate) use accesses::FILTERS;
use follower::Follower;
use marks::Census;

/// The simulator keeps the time as it goes only if there is a limit.
const NO_LIMIT: u64 = 1 << 62;

/// What an event stands for, and its two values.
#[derive(Clone, Copy, Debug)]
enum Probe {
    /// Stack pointer. A marked loop begins.
    Enter(usize),
    Iterate,
    /// `counts` at the last marker.
    Stage {
        stage: usize,
        counts: bool,
    },
    /// The loop is left, as this stage decides at this branch.
    Leave {
        stage: usize,
        branch: InstId,
    },
    Ending(InstId),
    /// Address, bytes. By position in [`Census::variables`].
    Variable(usize),
    Gone(usize),
    /// A call that may allocate begins or ends. By position in [`Census::calls`].
    Push(usize),
    Pop(usize),
    /// Address, bytes. From here on, instructions are those of the optimised program.
    Access {
        inst: InstId,
        writes: bool,
    },
    /// Stack pointer. A library is called, or may be through a pointer.
    Call(InstId),
    /// Address.
    Argument(usize),
    /// From the call at this site.
    Returned(u32),
    Unseen(InstId),
}

/// A program that is compiled for training.
pub struct Trainer {
    prepared: Prepared,
    subject: Subject,
}

struct Subject {
    census: Census,
    optimised: Program,
    probes: Vec<Probe>,
}

/// What one run was seen to do.
pub struct Training {
    pub flows: Flows,
    /// What ran that may have touched memory unseen.
    pub unseen: Vec<String>,
}

impl Trainer {
    /// `module` must be a whole program as the `stages` pass prepares it, with its symbols' linkage as it was.
    pub fn new(mut module: Module, machine: &Machine, options: &Options) -> Result<Self, Error> {
        super::ensure_one_stack(&module)?;
        crate::firmware::simplify_cuts(&module, &options.entry);
        let (census, mut probes) = marks::add(&mut module, &options.entry)?;
        module.run_passes("default<O2>", PassOptions { scalar: true, ..PassOptions::default() })?;
        marks::release_reads(&module);
        let mut machine = machine.clone();
        (machine.memory.hierarchy, machine.variation.enabled) = (false, false);
        let options = Options { max_cycles: options.max_cycles.or(Some(NO_LIMIT)), ..options.clone() };
        let mut optimised = Program::default();
        let prepared = prepare_with(module, &machine, &options, |module, program, handles| {
            optimised = module.read().0;
            accesses::add(module, program, handles, &mut probes);
        })?;
        Ok(Self { prepared, subject: Subject { census, optimised, probes } })
    }

    /// There is a training if the program exited.
    pub fn run(&self, launch: &Launch) -> Result<(Run, Option<Training>), Error> {
        let mut follower = Follower::new(&self.subject, engine::Filter::map()?);
        let (run, seen) = self.prepared.run_observed(launch, &mut follower)?;
        let seen = super::collected(seen, &run)?;
        Ok((run, seen.map(|seen| summary::summarise(&self.subject, seen)).transpose()?))
    }
}
