//! Machine files, and costs that can be worked out by hand.

mod any_input;
mod costs;
mod cuts_and_calls;
mod files;
mod variation;
mod vliw;

use kerf_ir::Program;
use kerf_ir::llvm::Context;
use kerf_machine::{FunctionCost, Machine, lower};

fn read(ir: &str) -> Program {
    let context = Context::default();
    let module = context.parse(ir.as_bytes(), "test.ll").unwrap();
    module.verify().unwrap();
    module.read().0
}

fn mcu(overrides: &str) -> Machine {
    Machine::load("mcu", &overrides.split_whitespace().map(String::from).collect::<Vec<_>>()).unwrap()
}

/// The costs of `@f`.
fn costs(overrides: &str, ir: &str) -> (Program, FunctionCost) {
    let program = read(ir);
    let costs = lower(&mcu(overrides), &program, program.function_named("f").unwrap());
    (program, costs)
}

/// `expected` gives instructions/cycles for each block of `@f`, then for each critical edge.
#[track_caller]
fn check(overrides: &str, ir: &str, expected: &str) {
    let (program, costs) = costs(overrides, ir);
    let label = |block| program.block_label(block);
    let blocks = costs.blocks.iter().map(|(block, each)| (label(block), each.cost));
    let edges =
        costs.edges.iter().map(|edge| (format!("{}>{}", label(edge.from), label(edge.to)), edge.cost));
    let shown: Vec<_> = blocks
        .chain(edges)
        .map(|(name, cost)| format!("{name} {}/{}", cost.instructions, cost.cycles))
        .collect();
    assert_eq!(shown.join(", "), expected, "{ir}");
}
