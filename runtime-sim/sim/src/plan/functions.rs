//! Plans one function: the counters on its edges, and what is charged apart from its blocks.

use kerf_ir::control::{Cfg, Frequencies, LoopForest};
use kerf_ir::{BlockId, FuncId, InstId, Table};
use kerf_machine::{Cost, FunctionCost, lower};

use super::{Charge, ChargeKind, FunctionPlan, KILO, Planner, Site};
use crate::cluster::{cost_between, costs_until, tail_call};
use crate::flow::Flow;
use crate::queries::returns_twice;
use crate::{openmp, pipelines};

impl Planner<'_> {
    pub(super) fn function(&mut self, id: FuncId) -> FunctionPlan {
        let (program, has_faults) = (self.program, self.machine.has_faults());
        let cfg = Cfg::new(program, id);
        let loops = LoopForest::new(&cfg);
        let mut cost = lower(self.machine, program, id);
        // A rollback may leave any block, and come back into any.
        let first_leaving = Table::from_fn(cfg.blocks, |block| {
            program[block].insts.iter().find(|&inst| has_faults || self.leaving.at(inst))
        });
        let reentered = Table::from_fn(cfg.blocks, |block| {
            has_faults || program[block].insts.iter().any(|inst| returns_twice(program, inst))
        });
        let flow = self.flow(&cfg, &loops, |block| first_leaving[block].is_some());

        let mut charges = self.cuts_and_calls(&cost);
        if self.detail.is_none() && self.leaving.may_recur {
            charges.extend(cfg.order.iter().flat_map(|&block| self.take_apart(block, &mut cost)));
        }
        charges.retain(|&(inst, _)| cfg.is_reachable(program[inst].block));
        charges.sort_by_key(|&(inst, _)| inst);
        let sites = charges.into_iter().map(|(inst, charge)| {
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

    fn flow(&mut self, cfg: &Cfg, loops: &LoopForest, may_leave: impl Fn(BlockId) -> bool) -> Flow {
        let frequencies = Frequencies::new(self.program, cfg, loops);
        let position = |block| cfg.blocks.position(block);
        let edges = cfg.edges().map(|(from, to)| (position(from), position(to), frequencies.edge(from, to)));
        let exits = cfg.order.iter().filter(|&&block| may_leave(block) || cfg.successors[block].is_empty());
        Flow::new(cfg.blocks.len(), edges.collect(), exits.map(|&block| position(block)), || self.new_slot())
    }

    fn cuts_and_calls(&mut self, cost: &FunctionCost) -> Vec<(InstId, Charge)> {
        let (program, mut charges) = (self.program, Vec::new());
        for cut in &cost.cuts {
            let saves = program.callee(cut.inst).is_some_and(|hook| !program[hook].attributes.reexecutes);
            let units = saves.then(|| self.units(Some(cut.inst), self.machine.cut.stack_word * KILO));
            charges.push((cut.inst, Charge::new(ChargeKind::Cut, cut.cost + self.saving_globals, units)));
        }
        // The OpenMP runtime charges for itself, and a queue costs only its instruction.
        for call in
            cost.library_calls.iter().filter(|call| !openmp::owns(&call.name) && !pipelines::owns(&call.name))
        {
            charges.push((call.inst, self.library_call(call.inst, &call.name, call.cost)));
        }
        charges
    }

    /// Moves the cost of a block that a call may leave into a charge for each part, at the part's end. The block
    /// then pays only for what runs, as it does in a detailed run.
    fn take_apart(&self, block: BlockId, cost: &mut FunctionCost) -> Vec<(InstId, Charge)> {
        let program = self.program;
        // A counter after a tail call would keep it from being one.
        let last = tail_call(program, block).unwrap_or(program.terminator(block));
        let mut ends: Vec<_> =
            program[block].insts.iter().filter(|&inst| inst < last && self.leaving.at(inst)).collect();
        if ends.is_empty() {
            return Vec::new();
        }
        ends.push(last);
        let costs = costs_until(&ends, &cost.issues[block], std::mem::take(&mut cost.blocks[block].cost));
        let parts = ends.into_iter().zip(costs.windows(2).map(|pair| cost_between(pair[0], pair[1])));
        let parts = parts.filter(|&(_, cost)| cost != Cost::default());
        parts.map(|(end, cost)| (end, Charge::new(ChargeKind::Code, cost, None))).collect()
    }
}
