//! What will be counted, and what each count costs. Plain data, decided before any IR is edited.

use std::collections::BTreeSet;

use kerf_ir::control::{Cfg, Frequencies, LoopForest};
use kerf_ir::{BlockId, ConstantKind, FuncId, InstId, Operand, Program, Table};
use kerf_machine::{
    Cost, EdgeCost, FunctionCost, LibraryCost, Machine, RegionMark, Size, StackSaving, lower,
};

use crate::cluster::{DataPlacement, SiteId, Sites, Stretch, place_globals};
use crate::faults::{FaultPlan, MOST_VICTIMS, Passage};
use crate::flow::Flow;
use crate::layout::Slot;
use crate::{Error, Options, engine};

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

/// A cut or a library call: a cost that is not part of its block's.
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

pub enum ChargeKind {
    Cut,
    Library { name: String, size: Option<Size> },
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
    /// The functions with a body whose calls may end otherwise than by returning once.
    may_leave: Table<FuncId, bool>,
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
        let may_leave = Table::filled(program.functions.ids(), false);
        let saving_globals = machine.cut.stack_word * program.saved_bytes().div_ceil(program.pointer_bytes);
        let mut planner = Planner {
            program,
            saving_globals,
            machine,
            may_leave,
            slots: Slot::RESERVED,
            detail,
            has_l3: placement.is_some(),
        };
        planner.find_leaving_functions();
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
            !function.has_body()
                && (engine::may_read_clock(&function.name) || crate::host::reads_cycles(function))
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

    /// Whether control may fail to reach the next instruction, or reach it twice.
    fn may_leave_at(&self, inst: InstId) -> bool {
        let Some(call) = self.program[inst].call() else { return false };
        match self.program.callee(inst) {
            _ if call.attributes.returns_twice || call.attributes.no_return => true,
            Some(callee) if self.program[callee].has_body() => self.may_leave[callee],
            Some(callee) if self.program[callee].is_hook() => false,
            _ => !(call.attributes.will_return && call.attributes.no_unwind),
        }
    }

    fn find_leaving_functions(&mut self) {
        let program = self.program;
        let mut callers = Table::filled(program.functions.ids(), Vec::new());
        let mut pending = Vec::new();
        for (inst, data) in program.insts.iter() {
            if self.may_leave_at(inst) || matches!(data.op, kerf_ir::Op::Resume) {
                pending.push(program.function_of(inst));
            } else if let Some(callee) = program.callee(inst) {
                callers[callee].push(program.function_of(inst));
            }
        }
        while let Some(function) = pending.pop() {
            self.may_leave[function] = true;
            pending.append(&mut callers[function]);
        }
    }

    fn function(&mut self, id: FuncId) -> FunctionPlan {
        let program = self.program;
        let cfg = Cfg::new(program, id);
        let loops = LoopForest::new(&cfg);
        let frequencies = Frequencies::new(program, &cfg, &loops);
        let cost = lower(self.machine, program, id);

        let first_leaving = Table::from_fn(cfg.blocks, |block| {
            // A rollback may leave any block, and come back into any.
            program[block].insts.iter().find(|&inst| self.machine.has_faults() || self.may_leave_at(inst))
        });
        let position = |block| cfg.blocks.position(block);
        let edges = cfg.edges().map(|(from, to)| (position(from), position(to), frequencies.edge(from, to)));
        let exits = cfg
            .order
            .iter()
            .filter(|&&block| first_leaving[block].is_some() || cfg.successors[block].is_empty());
        let flow = Flow::new(cfg.blocks.len(), edges.collect(), exits.map(|&block| position(block)), || {
            self.new_slot()
        });

        let mut sites = Vec::new();
        for cut in &cost.cuts {
            let saves =
                self.program.callee(cut.inst).is_some_and(|hook| !self.program[hook].attributes.reexecutes);
            let units = saves.then(|| self.units(Some(cut.inst), self.machine.cut.stack_word * KILO));
            sites.push((
                cut.inst,
                Charge {
                    kind: ChargeKind::Cut,
                    each: cut.cost + self.saving_globals,
                    counter: None,
                    units,
                    recorded_as: None,
                },
            ));
        }
        // The OpenMP runtime charges for itself.
        for call in cost
            .library_calls
            .iter()
            .filter(|call| !crate::openmp::owns(&call.name) && !crate::pipelines::owns(&call.name))
        {
            sites.push((call.inst, self.library_call(call.inst, &call.name, call.cost)));
        }
        sites.retain(|&(inst, _)| cfg.is_reachable(program[inst].block));
        sites.sort_by_key(|&(inst, _)| inst);
        let returns_twice =
            |inst: InstId| program[inst].call().is_some_and(|call| call.attributes.returns_twice);
        let reentered = Table::from_fn(cfg.blocks, |block| {
            self.machine.has_faults() || program[block].insts.iter().any(returns_twice)
        });
        let sites = sites.into_iter().map(|(inst, charge)| {
            let block = program[inst].block;
            let on_its_own = reentered[block] || first_leaving[block].is_some_and(|leaving| leaving < inst);
            let transfer = self.transfer(inst, &charge);
            Site {
                inst,
                block,
                charge: Charge { counter: on_its_own.then(|| self.new_slot()), ..charge },
                transfer,
            }
        });

        let show = |location: Option<_>| location.map(|location| program.show_location(location));
        let loop_name = |(id, found): (_, &kerf_ir::control::Loop)| {
            (program.block_label(found.header), show(loops.location(program, id)))
        };
        let mut function = FunctionPlan {
            id,
            name: program[id].name.clone(),
            location: show(program[id].location),
            loop_names: loops.loops.iter().map(loop_name).collect(),
            sites: sites.collect(),
            cfg,
            loops,
            cost,
            flow,
            stretches: Vec::new(),
            block_names: Vec::new(),
        };
        if let Some(sites) = &mut self.detail {
            let name = |block| {
                (program.block_label(block), show(program.location_near(program[block].insts.first())))
            };
            function.block_names = function.cfg.blocks.iter().map(name).collect();
            function.stretches = sites.add_function(program, &function);
        }
        function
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

    fn transfer(&mut self, inst: InstId, charge: &Charge) -> Option<(SiteId, usize)> {
        let (program, ChargeKind::Library { name, .. }) = (self.program, &charge.kind) else { return None };
        let pointers = match name.as_str() {
            "memcpy" | "memmove" | "mempcpy" | "__memcpy_chk" | "__memmove_chk" => 2,
            "memset" | "__memset_chk" => 1,
            _ => return None,
        };
        // The back end also calls these for what is no call of theirs.
        let arguments = program[inst].arguments();
        let is_direct = program[program.callee(inst)?].name.contains(name.as_str())
            && program.type_of(*arguments.get(2)?).int_bits().is_some()
            && arguments[..pointers].iter().all(|&pointer| program.type_of(pointer).is_pointer());
        let sites = self.detail.as_mut().filter(|_| self.has_l3 && is_direct)?;
        Some((sites.add_transfer(program[inst].block, pointers as u32), pointers))
    }

    fn library_call(&mut self, inst: InstId, name: &str, mut cost: LibraryCost) -> Charge {
        let (program, call) = (self.program, &self.program[inst]);
        let arguments: Vec<_> = call.arguments().iter().map(|&argument| program.type_of(argument)).collect();
        let can_wait_for_result = call.call().is_some_and(|call| !call.must_tail);
        let result = can_wait_for_result.then_some(&program[call.ty]);
        cost.size = cost.size.filter(|&size| can_measure(size, &arguments, result));
        if let Some(Size::Argument(at)) = cost.size
            && let Some(size @ 0..) = program.int(call.arguments()[at])
        {
            cost = LibraryCost { call: cost.of(size as u64), size: None, ..cost };
        }
        self.library_charge(Some(inst), name, cost)
    }

    fn through_pointer(&mut self, id: FuncId) -> Charge {
        let (program, function) = (self.program, &self.program[id]);
        let mut cost = self.machine.library_cost(&function.name);
        let arguments: Vec<_> = function.params.iter().map(|param| &program[program[param].ty]).collect();
        // Variadic arguments can only be passed on by a jump, which leaves no chance to see the result.
        cost.size = cost.size.filter(|&size| {
            !function.variadic && can_measure(size, &arguments, Some(&program[function.returns]))
        });
        let recorded_as = self.detail.as_mut().map(|sites| sites.add_call(cost.call));
        Charge {
            counter: Some(self.new_slot()),
            recorded_as,
            ..self.library_charge(None, &function.name, cost)
        }
    }

    fn library_charge(&mut self, inst: Option<InstId>, name: &str, cost: LibraryCost) -> Charge {
        let units = cost.size.map(|_| self.units(inst, cost.per_kilo_unit));
        Charge {
            kind: ChargeKind::Library { name: name.into(), size: cost.size },
            each: cost.call,
            counter: None,
            units,
            recorded_as: None,
        }
    }
}

/// A program may declare a library's name with any signature.
fn can_measure(size: Size, arguments: &[&kerf_ir::Type], result: Option<&kerf_ir::Type>) -> bool {
    let integer = |at: usize| arguments.get(at).is_some_and(|ty| ty.int_bits().is_some());
    let pointer = |at: usize| arguments.get(at).is_some_and(|ty| ty.is_pointer());
    match size {
        Size::Argument(at) => integer(at),
        Size::Product(left, right) => integer(left) && integer(right),
        Size::Result => result.is_some_and(|ty| ty.int_bits().is_some()),
        Size::String(at) => pointer(at),
        Size::ResultString => result.is_some_and(|ty| ty.is_pointer()),
        Size::Searched { limit } => {
            result.is_some_and(|ty| ty.is_pointer()) && pointer(0) && limit.is_none_or(integer)
        }
        Size::Match { limit, .. } => pointer(0) && pointer(1) && limit.is_none_or(integer),
    }
}

fn library_functions_pointed_to(program: &Program) -> BTreeSet<FuncId> {
    let in_code = program
        .insts
        .values()
        .flat_map(|inst| &inst.operands[..inst.operands.len() - usize::from(inst.call().is_some())]);
    let in_globals = program.globals.values().flat_map(|global| &global.initializer);
    let mut operands: Vec<Operand> = in_code.chain(in_globals).copied().collect();
    for constant in program.constants.values() {
        match &constant.kind {
            ConstantKind::Offset { base, .. } => operands.push(*base),
            ConstantKind::Aggregate(parts) => operands.extend(parts.iter().map(|part| part.1)),
            ConstantKind::Expression(parts) => operands.extend(parts),
            _ => {}
        }
    }
    let library_function = |operand| match operand {
        Operand::Function(id) if !program[id].has_body() && !program[id].is_hook() => Some(id),
        _ => None,
    };
    operands.into_iter().filter_map(library_function).collect()
}
