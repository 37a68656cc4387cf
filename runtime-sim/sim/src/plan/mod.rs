//! What will be counted, and what each count costs. Plain data, decided before any IR is edited.

mod functions;
mod leaving;
mod library;

use kerf_ir::control::{Cfg, LoopForest};
use kerf_ir::{BlockId, FuncId, InstId, Program, Table};
use kerf_machine::{Cost, EdgeCost, FunctionCost, Machine, RegionMark, Size, StackSaving};

use crate::cluster::{DataPlacement, SiteId, Sites, Stretch, place_globals};
use crate::faults::{FaultPlan, MOST_VICTIMS, Passage};
use crate::flow::Flow;
use crate::layout::Slot;
use crate::queries::reads_cycles;
use crate::{Error, Options, engine};
use leaving::Leaving;
use library::library_functions_pointed_to;

pub struct Plan {
    pub functions: Vec<FunctionPlan>,
    /// The library functions that the program may call through pointers.
    pub pointed_to: Vec<(FuncId, Charge)>,
    pub slots: usize,
    /// The places that leave records, if the run is detailed: timed core by core, as it goes. Otherwise the
    /// counts alone give its cycles.
    pub detail: Option<Sites>,
    pub placement: Option<DataPlacement>,
    /// Whether the code of a run that is not detailed keeps a running total of cycles. That is slower, so
    /// only a limit or a program that can read the time gets it.
    pub keeps_time: bool,
    pub reads_clock: bool,
    /// Whether the code stops when its budget is spent, for a limit or for an alarm.
    pub has_limit: bool,
    /// What a cut saves of the stack; `None` if the program has no cuts, or they save nothing.
    pub stack_saving: Option<StackSaving>,
    pub faults: Option<FaultPlan>,
}

pub struct FunctionPlan {
    pub id: FuncId,
    pub name: String,
    pub location: Option<String>,
    pub cfg: Cfg,
    pub loops: LoopForest,
    /// The label of each loop's header, and its location.
    pub loop_names: Vec<(String, Option<String>)>,
    pub cost: FunctionCost,
    pub flow: Flow,
    /// In the order of their instructions.
    pub sites: Vec<Site>,
    /// This and the next are empty unless the run is detailed.
    pub stretches: Vec<Stretch>,
    /// The label and location of each block, by position.
    pub block_names: Vec<(String, Option<String>)>,
}

impl FunctionPlan {
    /// The edges into `block` that have a cost of their own, sorted by source.
    pub fn edges_into(&self, block: BlockId) -> &[EdgeCost] {
        let edges = &self.cost.edges;
        &edges[edges.partition_point(|edge| edge.to < block)..edges.partition_point(|edge| edge.to <= block)]
    }
}

pub struct Site {
    pub inst: InstId,
    pub block: BlockId,
    pub charge: Charge,
    /// For a block copy or fill that may reach L3: what records it, and how many pointers it takes.
    pub transfer: Option<(SiteId, usize)>,
}

/// A cost that is not part of its block's.
pub struct Charge {
    pub kind: ChargeKind,
    pub each: Cost,
    /// Counts its executions, unless it runs exactly as often as its block.
    pub counter: Option<Slot>,
    /// Sums the words that a cut saves, or the sizes that a library call works on.
    pub units: Option<Units>,
    /// Records its executions in a detailed run, unless it is part of a stretch.
    pub recorded_as: Option<SiteId>,
}

impl Charge {
    fn new(kind: ChargeKind, each: Cost, units: Option<Units>) -> Self {
        Self { kind, each, counter: None, units, recorded_as: None }
    }
}

pub enum ChargeKind {
    /// A part of a block that a call may leave early.
    Code,
    Cut,
    Library {
        name: String,
        size: Option<Size>,
    },
}

#[derive(Clone, Copy)]
pub struct Units {
    pub sum: Slot,
    /// The cost of [`KILO`] of them.
    pub per_kilo: Cost,
    /// In a detailed run.
    pub recorded_as: Option<SiteId>,
}

pub const KILO: u64 = 1024;

struct Planner<'a> {
    program: &'a Program,
    machine: &'a Machine,
    leaving: Leaving<'a>,
    /// What each cut pays to copy the variables that do not persist.
    saving_globals: Cost,
    slots: usize,
    detail: Option<Sites>,
    has_l3: bool,
}

/// Whether even a program with one thread needs a detailed run.
pub fn needs_detail(machine: &Machine) -> bool {
    machine.memory.hierarchy || machine.variation.enabled || machine.has_faults()
}

impl Plan {
    pub fn is_threaded(&self) -> bool {
        self.detail.as_ref().is_some_and(|sites| sites.threaded)
    }

    pub fn new(
        program: &Program,
        machine: &Machine,
        options: &Options,
        threaded: bool,
        mut faults: Option<FaultPlan>,
    ) -> Result<Self, Error> {
        let placement = place_globals(program, machine, threaded)?;
        let has_region = || program.insts.ids().iter().any(|inst| RegionMark::at(program, inst).is_some());
        let mut detail = (threaded || needs_detail(machine) || has_region()).then(|| Sites::new(threaded));
        if let Some((sites, faults)) = detail.as_mut().zip(faults.as_ref()) {
            sites.fault_ends =
                Some(Table::from_fn(program.insts.ids(), |inst| faults.passages[inst] != Passage::Free));
        }

        let saving_globals = machine.cut.stack_word * program.saved_bytes().div_ceil(program.pointer_bytes);
        let mut planner = Planner {
            program,
            saving_globals,
            machine,
            leaving: Leaving::new(program),
            slots: Slot::RESERVED,
            detail,
            has_l3: placement.is_some(),
        };

        let functions: Vec<_> = program.bodies().map(|id| planner.function(id)).collect();
        if let Some(faults) = &mut faults {
            functions.iter().for_each(|function| faults.add_points(program, function));
            faults.masks = Slot(planner.slots);
            planner.slots += MOST_VICTIMS;
        }
        let pointed_to = library_functions_pointed_to(program)
            .into_iter()
            .filter(|&id| !crate::openmp::owns(&program[id].name))
            .map(|id| (id, planner.through_pointer(id)))
            .collect();

        let reads_clock = program.functions.values().any(|function| {
            !function.has_body() && (engine::may_read_clock(&function.name) || reads_cycles(function))
        });
        let has_unknown_library = options.libraries.iter().any(|name| !engine::is_built_in(name));
        let sets_alarm =
            program.functions.values().any(|function| !function.has_body() && function.name == "alarm");
        let has_limit = options.max_cycles.is_some() || sets_alarm;
        let has_cuts = functions.iter().any(|function| !function.cost.cuts.is_empty());
        Ok(Self {
            functions,
            pointed_to,
            slots: planner.slots,
            keeps_time: planner.detail.is_none() && (has_limit || reads_clock || has_unknown_library),
            detail: planner.detail,
            placement,
            reads_clock,
            has_limit,
            faults,
            stack_saving: (has_cuts && !program.reexecutes()).then_some(machine.cut.stack),
        })
    }
}

impl Planner<'_> {
    fn new_slot(&mut self) -> Slot {
        self.slots += 1;
        Slot(self.slots - 1)
    }

    /// `inst` is `None` for a call through a pointer.
    fn units(&mut self, inst: Option<InstId>, per_kilo: Cost) -> Units {
        let block = inst.map(|inst| self.program[inst].block);
        Units {
            sum: self.new_slot(),
            per_kilo,
            recorded_as: self.detail.as_mut().map(|sites| sites.add_units(block, per_kilo)),
        }
    }
}
