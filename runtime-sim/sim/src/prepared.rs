//! From a module to something that can be run, and from a run to its figures.

use kerf_ir::Program;
use kerf_ir::llvm::{Handles, Module};
use kerf_machine::Machine;

use crate::engine::{self, Image};
use crate::entry::Entry;
use crate::faults::FaultPlan;
use crate::host::Host;
use crate::locate::locate;
use crate::plan::{Plan, needs_detail};
use crate::{Error, Launch, Observer, Options, Run, failure, figures, instrument, openmp, threads};

/// Optimising a larger program for a detailed run takes seconds, which few runs win back.
const MOST_OPTIMISED_INSTRUCTIONS: usize = 25_000;

/// A compiled program, which can be run any number of times.
pub struct Prepared {
    image: Image,
    entry: Entry,
    plan: Plan,
    machine: Machine,
}

/// `module` must be a whole program that has passed the verifier.
pub fn prepare(module: Module, machine: &Machine, options: &Options) -> Result<Prepared, Error> {
    prepare_with(module, machine, options, |_, _, _| {})
}

/// Like [`prepare`], after `add_code` has added instructions for an [`Observer`]. They cost no cycles.
/// It must not delete instructions, nor change the blocks and edges of the program's functions.
pub(crate) fn prepare_with<'c>(
    mut module: Module<'c>,
    machine: &Machine,
    options: &Options,
    add_code: impl FnOnce(&Module<'c>, &Program, &Handles<'c>),
) -> Result<Prepared, Error> {
    let host = Host::for_module(&module)?;
    crate::firmware::simplify_cuts(&module, &options.entry);
    if !host.is_narrow && !options.devices.is_empty() {
        return Err(Error::Target { triple: module.triple(), reason: "--device is for 32-bit firmware" });
    }
    crate::pipelines::listen(&module);
    let (program, handles) = module.read();
    crate::pipelines::check(&program, machine)?;
    let entry = Entry::find(&program, &options.entry)?;
    kerf_machine::vliw::check_program(machine, &program).map_err(Error::Schedule)?;

    add_code(&module, &program, &handles);
    let watches_libraries = module.function(engine::EVENT).is_some();
    // An observer follows one stack, so for it a thread is refused when it is started.
    let is_threaded = (threads::may_be_started(&program) || openmp::is_used(&program))
        && !host.is_narrow
        && !watches_libraries;
    if watches_libraries && machine.has_faults() {
        return Err(Error::Faults("the run is traced; set faults.kind=none".into()));
    }
    let faults = FaultPlan::new(&module, &program, &handles, machine)?;
    let plan = Plan::new(&program, machine, options, is_threaded, faults)?;
    instrument::instrument(&module, &program, &handles, &plan, watches_libraries);
    entry.add_start(&module, &program, &handles);
    let adapted = host.adapt(&module, &program, &handles);
    // An observed run spends its time in the observer, and a detailed one much of it in the engine.
    let filters = module.function(crate::trace::flows::FILTERS).is_some();
    if filters {
        module.run_passes("always-inline", Default::default())?;
    }
    let quickly = watches_libraries && !filters
        || plan.detail.is_some() && program.insts.len() > MOST_OPTIMISED_INSTRUCTIONS;
    let image = Image {
        object: host.compile(&mut module, quickly)?,
        slots: plan.slots,
        weak_symbols: adapted.weak_symbols,
        refusals: adapted.refusals,
        watches_libraries,
        is_narrow: host.is_narrow,
        is_threaded,
        uses_float_environment: threads::uses_float_environment(&program),
        l1_room: plan.placement.as_ref().map(|placement| placement.heap_room),
        options: options.clone(),
    };
    drop((module, handles, program));
    engine::release_free_memory();
    Ok(Prepared { image, entry, plan, machine: machine.clone() })
}

impl Prepared {
    /// Whether the program can learn the time, so that its output may follow its cycles.
    pub fn reads_clock(&self) -> bool {
        self.plan.reads_clock
    }

    /// How it survives faults, if the machine has any.
    pub fn recovery(&self) -> Option<crate::Recovery> {
        self.plan.faults.as_ref().map(|faults| faults.recovery)
    }

    /// Whether its only protection is votes, which do not cover the machine's kind of fault.
    pub fn has_idle_votes(&self) -> bool {
        self.plan.faults.as_ref().is_some_and(|faults| faults.has_idle_votes)
    }

    /// Forks, so no other thread may be using LLVM.
    pub fn run(&self, launch: &Launch) -> Result<Run, Error> {
        self.execute(&self.machine, launch, None).map(|(run, _)| run)
    }

    /// Whether preparing the program for `machine` would give the same figures as this one does there.
    pub fn suits(&self, machine: &Machine) -> bool {
        let is_timed_alike = self.plan.is_threaded() || needs_detail(machine) == needs_detail(&self.machine);
        is_timed_alike && self.machine.compiles_like(machine)
    }

    /// Like [`Prepared::run`], on any machine that it [suits](Prepared::suits).
    pub fn run_on(&self, machine: &Machine, launch: &Launch) -> Result<Run, Error> {
        if !self.suits(machine) {
            return Err(Error::OtherMachine);
        }
        self.execute(machine, launch, None).map(|(run, _)| run)
    }

    /// Also returns what the observer finished with, if the program exited.
    pub(crate) fn run_observed(
        &self,
        launch: &Launch,
        observer: &mut dyn Observer,
    ) -> Result<(Run, Option<serde_json::Value>), Error> {
        self.execute(&self.machine, launch, Some(observer))
    }

    fn execute(
        &self,
        machine: &Machine,
        launch: &Launch,
        observer: Option<&mut dyn Observer>,
    ) -> Result<(Run, Option<serde_json::Value>), Error> {
        let remains = engine::execute(
            &self.image,
            machine,
            &self.plan,
            launch,
            &self.entry.words(&launch.args)?,
            observer,
            |slots, timing| figures::cycles(&self.plan, machine, slots, timing),
        )?;
        let run = figures::count(&self.plan, machine, &remains.slots, &remains.timing, |cycles| {
            failure::ending(&self.image, &remains, cycles)
        });
        let tasks = remains.tasks.figures(|entry| locate(&self.image.object, &remains.loaded.code, &[entry]));
        Ok((
            Run {
                files: remains.files,
                tasks,
                pipelines: remains.pipelines,
                timeline: remains.timeline,
                ..run
            },
            remains.observed,
        ))
    }
}
