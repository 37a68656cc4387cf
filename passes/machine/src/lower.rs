//! One machine operation for each instruction.

use kerf_ir::{FuncId, Program, Table};

use crate::{BlockCost, Cost, CutCost, FunctionCost, LibraryCall, Machine};

/// What each part of `function` costs on `machine`.
pub fn lower(machine: &Machine, program: &Program, function: FuncId) -> FunctionCost {
    let function = &program[function];
    let mut costs =
        FunctionCost { blocks: Table::filled(function.blocks, BlockCost::default()), ..Default::default() };
    for inst in function.insts {
        let callee = program.callee(inst).map(|callee| &program[callee]);
        if program.is_cut(inst) {
            costs.cuts.push(CutCost { inst, registers: 0, cost: machine.cut.fixed });
        } else if !program[inst].is_phi() {
            costs.blocks[program[inst].block].cost += Cost { instructions: 1, cycles: 1 };
            if let Some(callee) = callee.filter(|callee| !callee.has_body() && callee.intrinsic().is_none()) {
                let name = callee.name.clone();
                costs.library_calls.push(LibraryCall { inst, cost: machine.library_cost(&name), name });
            }
        }
    }
    costs
}
