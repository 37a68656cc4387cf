//! The steps from a function's IR to its costs.

use kerf_ir::control::{Cfg, Control, Frequencies};
use kerf_ir::{BlockId, FuncId, Program, Table};

use crate::allocate::allocate;
use crate::code::Code;
use crate::frame::frame;
use crate::layout::charge_jumps;
use crate::prune::prune;
use crate::schedule::schedule;
use crate::select::select;
use crate::vliw::{PhiGroups, Prices};
use crate::{BlockCost, Cost, EdgeCost, FunctionCost, Machine};

/// What each part of `function` costs on `machine`. Declarations and unreachable blocks cost nothing.
pub fn lower(machine: &Machine, program: &Program, function: FuncId) -> FunctionCost {
    if !program[function].has_body() {
        return FunctionCost::default();
    }
    let control = Control::new(program, function);
    let frequencies = Frequencies::new(program, &control.cfg, &control.loops);
    let mut code = Code::new(&control, &frequencies);
    let library_calls = select(machine, program, function, &control, &mut code);
    prune(&mut code);
    let reexecutes = program[function]
        .insts
        .iter()
        .filter_map(|inst| program.callee(inst))
        .any(|callee| program[callee].attributes.reexecutes);
    let groups = machine.is_vliw().then(|| PhiGroups::new(&code));
    let allocation = allocate(machine, &control, &frequencies, &mut code, reexecutes);
    let vliw = groups.map(|groups| Prices::new(machine, program, function, &mut code, groups));

    let mut blocks = Table::filled(control.cfg.blocks, BlockCost::default());
    let mut issues = Table::filled(control.cfg.blocks, Vec::new());
    for id in code.nodes.ids() {
        let node = &code.nodes[id];
        let (block, stack_writes, scalar) =
            (node.block, node.stack_writes, schedule(machine, &node.operations));
        let (cost, issued) = if let Some(prices) = &vliw { prices.of(id, scalar) } else { scalar };
        if !node.is_preheader {
            (blocks[block].cost, issues[block]) = (cost, issued);
            blocks[block].stack_writes += stack_writes;
            continue;
        }
        for entry in node.predecessors.clone() {
            let from = code.nodes[entry].block;
            blocks[from].stack_writes += stack_writes;
            code.charge_edge(from, block, cost);
        }
    }
    let frame = frame(machine, program.pointer_bytes, &control, &code, &allocation);
    if let Some(frame) = &frame {
        blocks[frame.block].cost += frame.cost;
        blocks[frame.block].stack_writes += frame.saved_words;
        frame.add_issues(machine, &mut issues[frame.block]);
    }
    charge_jumps(machine, program, &control, &frequencies, &blocks, &mut code);
    let edges = critical_edges(&control.cfg, &code, &mut blocks);
    FunctionCost {
        blocks,
        issues,
        edges,
        cuts: allocation.cuts,
        library_calls,
        frame_words: frame.map_or(0, |frame| frame.words),
    }
}

/// Adds each edge's cost to a block that runs exactly as often, and returns those that have none.
fn critical_edges(cfg: &Cfg, code: &Code, blocks: &mut Table<BlockId, BlockCost>) -> Vec<EdgeCost> {
    let mut critical = Vec::new();
    for (&(from, to), &cost) in code.edges.iter().filter(|(_, cost)| **cost != Cost::default()) {
        if cfg.successors[from].len() == 1 {
            blocks[from].cost += cost;
        } else if cfg.predecessors[to].len() == 1 {
            blocks[to].cost += cost;
        } else {
            critical.push(EdgeCost { from, to, cost });
        }
    }
    critical.sort_by_key(|edge| (edge.to, edge.from));
    critical
}
