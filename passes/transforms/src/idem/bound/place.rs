//! Places the meters and the fixed cuts of one function.

use kerf_ir::control::LoopId;
use kerf_ir::memory::FunctionMemory;
use kerf_ir::{BlockId, InstId, Op, Table};
use kerf_machine::Machine;
use rustc_hash::{FxHashMap, FxHashSet};

use super::costs::{Spans, block_cycles, call_spans};
use super::{Bounds, Limit, Unbounded};
use crate::idem::layout::first_free;
use crate::idem::steps::must_return;

struct Placer<'a> {
    memory: &'a FunctionMemory<'a>,
    limit: Limit,
    cycles: Table<BlockId, u64>,
    spans: FxHashMap<InstId, u64>,
    /// The instructions that a cut precedes.
    cuts: FxHashSet<InstId>,
    meters: FxHashSet<BlockId>,
    bounds: Bounds,
}

/// `cuts` are the instructions before which a cut is already planned.
pub fn place(
    memory: &FunctionMemory,
    machine: &Machine,
    limit: Limit,
    spans: &Spans,
    cuts: impl Iterator<Item = InstId>,
) -> Bounds {
    let (program, control) = (memory.program, memory.control);
    let ((cycles, cost), mut bounds) = (block_cycles(machine, program, memory.function), Bounds::default());
    let spans = call_spans(memory, (machine, &cost), (limit, spans), &mut bounds.unbounded);
    let too_long = control.cfg.order.iter().filter(|&&block| cycles[block] > limit.stretch);
    bounds
        .unbounded
        .extend(too_long.map(|&block| (first_free(program, block), Unbounded::Cycles(cycles[block]))));
    bounds.unbounded.sort_by_key(|unbounded| unbounded.0);
    bounds.unbounded.dedup_by_key(|unbounded| unbounded.0);
    let cuts = cuts.chain(memory.insts().filter(|&inst| program.is_cut(inst))).collect();
    let mut placer = Placer { memory, limit, cycles, spans, cuts, meters: FxHashSet::default(), bounds };

    // A subtraction, a constant for it, and a branch that may be taken.
    let metering =
        u64::from(2 * machine.latency.alu + machine.latency.branch + machine.pipeline.taken_branch);
    for id in control.loops.loops.ids().iter().rev() {
        if placer.can_spin(id) && !placer.count_whole(id) {
            placer.meters.insert(control.loops[id].header);
        }
    }
    let is_return = |&block: &BlockId| matches!(program[program.terminator(block)].op, Op::Ret);
    let returns: Vec<_> = control.cfg.order.iter().copied().filter(is_return).collect();
    for &block in placer.meters.iter().chain(returns.iter().filter(|_| !placer.meters.is_empty())) {
        placer.cycles[block] += metering;
    }

    let ages = placer.cut_long_paths();
    let ahead = placer.longest_ahead();
    for &block in control.cfg.order.iter().filter(|block| placer.meters.contains(block)) {
        match ahead[block] > limit.tank / 2 {
            true => placer.bounds.cuts.push(first_free(program, block)),
            false => placer.bounds.meters.push((first_free(program, block), ahead[block])),
        }
    }
    let mut bounds = placer.bounds;
    let unpaid = placer.meters.iter().flat_map(|&block| &control.cfg.predecessors[block]).chain(&returns);
    let unpaid = unpaid.map(|&block| ages[block]).fold(ahead[control.cfg.entry()], u64::max);
    bounds.span = limit
        .longest_span()
        .min(unpaid + if bounds.meters.is_empty() { 0 } else { limit.first_fuel + metering });
    let leaving = |block: BlockId| {
        program[block]
            .insts
            .iter()
            .find(|&inst| must_return(program, inst))
            .unwrap_or(program.terminator(block))
    };
    bounds.returns = returns.into_iter().filter(|_| !bounds.meters.is_empty()).map(leaving).collect();
    bounds
}

impl Placer<'_> {
    fn has_cut(&self, block: BlockId) -> bool {
        self.memory.program[block].insts.iter().any(|inst| self.cuts.contains(&inst))
    }

    /// Whether control can go round the loop without passing a cut or a meter.
    fn can_spin(&self, id: LoopId) -> bool {
        let (control, header) = (self.memory.control, self.memory.control.loops[id].header);
        let (mut seen, mut pending) = (FxHashSet::default(), vec![header]);
        while let Some(block) = pending.pop() {
            if !self.meters.contains(&block) && !self.has_cut(block) {
                let inside =
                    control.cfg.successors[block].iter().filter(|&&to| control.loops.contains(id, to));
                pending.extend(inside.filter(|&&to| seen.insert(to)));
            }
        }
        seen.contains(&header)
    }

    /// Counts a short loop as an operation of the branches that enter it, if it is one.
    fn count_whole(&mut self, id: LoopId) -> bool {
        let (program, control, each) =
            (self.memory.program, self.memory.control, &self.memory.control.loops[id]);
        let insts = || program.insts_of(&each.blocks);
        let lap = each
            .blocks
            .iter()
            .map(|&block| self.cycles[block])
            .chain(insts().filter_map(|inst| self.spans.get(&inst).copied()));
        let whole =
            self.memory.evolution.trips(id).most_iterations().map(|trips| trips.saturating_mul(lap.sum()));
        let is_plain = each.reducible && !each.blocks.iter().any(|block| self.meters.contains(block));
        let Some(whole) = whole.filter(|&whole| is_plain && whole <= self.limit.block) else { return false };
        each.blocks.iter().for_each(|&block| self.cycles[block] = 0);
        insts().for_each(|inst| _ = self.spans.remove(&inst));
        for from in control.entries(id) {
            *self.spans.entry(program.terminator(from)).or_default() += whole;
        }
        true
    }

    /// Adds cuts, and returns for the end of each block the longest path since a cut or a meter. Every cycle that
    /// costs anything holds one of those, so the lengths settle.
    fn cut_long_paths(&mut self) -> Table<BlockId, u64> {
        let (program, cfg, stretch) = (self.memory.program, &self.memory.control.cfg, self.limit.stretch);
        let (mut ages, mut changed) = (Table::filled(cfg.blocks, 0), true);
        while std::mem::take(&mut changed) {
            for &block in &cfg.order {
                let (own, start) = (self.cycles[block], first_free(program, block));
                let arriving = cfg.predecessors[block].iter().map(|&from| ages[from]).max().unwrap_or(0);
                let mut age =
                    own + if self.meters.contains(&block) && arriving <= stretch { 0 } else { arriving };
                for inst in (start.0..=program.terminator(block).0).map(InstId) {
                    let span = self.spans.get(&inst).copied().unwrap_or(0);
                    let can_cut = inst == start || !must_return(program, InstId(inst.0 - 1));
                    if age + span > stretch.max(own) && can_cut && self.cuts.insert(inst) {
                        self.bounds.cuts.push(inst);
                    }
                    age = span + if self.cuts.contains(&inst) { own } else { age };
                }
                changed |= std::mem::replace(&mut ages[block], age) != age;
            }
        }
        ages
    }

    /// From the start of each block, the longest path to a cut, a meter or a return.
    fn longest_ahead(&self) -> Table<BlockId, u64> {
        let (program, cfg) = (self.memory.program, &self.memory.control.cfg);
        let (mut ahead, mut changed) = (Table::filled(cfg.blocks, 0), true);
        while std::mem::take(&mut changed) {
            for &block in
                cfg.order.iter().rev().filter(|&&block| !self.cuts.contains(&first_free(program, block)))
            {
                let until_cut = program[block].insts.iter().take_while(|inst| !self.cuts.contains(inst));
                let called: u64 = until_cut.filter_map(|inst| self.spans.get(&inst)).sum();
                let onwards =
                    cfg.successors[block].iter().filter(|to| !self.meters.contains(to)).map(|&to| ahead[to]);
                let longest =
                    self.cycles[block] + called + onwards.max().filter(|_| !self.has_cut(block)).unwrap_or(0);
                changed |= std::mem::replace(&mut ahead[block], longest) != longest;
            }
        }
        ahead
    }
}
