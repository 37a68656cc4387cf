//! From a module to something that can be run, and from a run to its figures.

use kerf_ir::Program;
use kerf_ir::llvm::{Handles, Module};
use kerf_machine::Machine;

use crate::engine::{self, Image};
use crate::entry::Entry;
use crate::host::Host;
use crate::plan::Plan;
use crate::{Error, Launch, Observer, Options, Run, failure, figures, instrument};

/// A compiled program, which can be run any number of times.
pub struct Prepared {
    image: Image,
    entry: Entry,
    plan: Plan,
}

/// `module` must be a whole program that has passed the verifier.
pub fn prepare(module: Module, machine: &Machine, options: &Options) -> Result<Prepared, Error> {
    prepare_with(module, machine, options, |_, _, _| {})
}

/// Like [`prepare`], after `add_code` has added instructions for an [`Observer`]. They cost no cycles.
/// It must not delete instructions, nor change the blocks and edges of the program's functions.
pub fn prepare_with<'c>(
    mut module: Module<'c>,
    machine: &Machine,
    options: &Options,
    add_code: impl FnOnce(&Module<'c>, &Program, &Handles<'c>),
) -> Result<Prepared, Error> {
    let host = Host::for_module(&module)?;
    let (program, handles) = module.read();
    let entry = Entry::find(&program, &options.entry)?;
    let plan = Plan::new(&program, machine, options);

    add_code(&module, &program, &handles);
    let watches_libraries = module.function(engine::EVENT).is_some();
    instrument::instrument(&module, &program, &handles, &plan, watches_libraries);
    entry.add_start(&module, &program, &handles);
    let adapted = host.adapt(&module, &program, &handles);
    let image = Image {
        object: host.compile(&mut module)?,
        slots: plan.slots,
        weak_symbols: adapted.weak_symbols,
        refusals: adapted.refusals,
        watches_libraries,
        clock_mhz: machine.clock_mhz,
        options: options.clone(),
    };
    drop((module, handles, program));
    engine::release_free_memory();
    Ok(Prepared { image, entry, plan })
}

impl Prepared {
    /// Whether the program can learn the time, so that its output may follow its cycles.
    pub fn reads_clock(&self) -> bool {
        self.plan.reads_clock
    }

    /// Forks, so no other thread may be using LLVM.
    pub fn run(&self, launch: &Launch) -> Result<Run, Error> {
        self.execute(launch, None).map(|(run, _)| run)
    }

    /// Also returns what the observer finished with, if the program exited.
    pub fn run_observed(
        &self,
        launch: &Launch,
        observer: &mut dyn Observer,
    ) -> Result<(Run, Option<serde_json::Value>), Error> {
        self.execute(launch, Some(observer))
    }

    fn execute(
        &self,
        launch: &Launch,
        observer: Option<&mut dyn Observer>,
    ) -> Result<(Run, Option<serde_json::Value>), Error> {
        let remains = engine::execute(&self.image, launch, &self.entry.words(&launch.args)?, observer)?;
        let run = figures::count(&self.plan, &remains.slots, |cycles| {
            failure::ending(&self.image, &remains, cycles)
        });
        Ok((Run { files: remains.files, ..run }, remains.observed))
    }
}
