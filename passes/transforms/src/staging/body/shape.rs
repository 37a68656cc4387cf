//! Which loops can be moved into stages at all.

use kerf_ir::control::LoopId;
use kerf_ir::memory::{Conduct, FunctionMemory};
use kerf_ir::{BlockId, InstId, Op, Program};

/// Intrinsics that speak of the function that holds them.
const OF_THE_FRAME: [&str; 10] = [
    "addressofreturnaddress",
    "coro",
    "eh",
    "frameaddress",
    "localescape",
    "returnaddress",
    "sponentry",
    "stackrestore",
    "stacksave",
    "va_start",
];

/// Why no partition of a loop can work.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    /// It has several ways in or back, or is not in LCSSA form.
    Shape,
    /// The instruction cannot be moved to another function.
    Immovable(InstId),
    /// The instruction has this conduct.
    Conduct(InstId, Conduct),
}

/// Returns the loop's preheader, if nothing in its form or its instructions is in the way.
pub fn examine(memory: &FunctionMemory, id: LoopId, fatal: &[Conduct]) -> Result<BlockId, Obstacle> {
    let (program, control) = (memory.program, memory.control);
    let insts = || program.insts_of(&control.loops[id].blocks);
    for inst in insts() {
        let conduct = memory.analysis.conduct(inst);
        if let Some(&fatal) = fatal.iter().find(|&&fatal| conduct.contains(fatal)) {
            return Err(Obstacle::Conduct(inst, fatal));
        }
    }
    if let Some(inst) = insts().find(|&inst| !is_movable(program, inst)) {
        return Err(Obstacle::Immovable(inst));
    }
    if memory.jumps_back
        && let Some(inst) =
            memory.insts().find(|&inst| memory.analysis.conduct(inst).contains(Conduct::JUMPS))
    {
        return Err(Obstacle::Conduct(inst, Conduct::JUMPS));
    }
    control.preheader(program, id).filter(|_| is_canonical(memory, id)).ok_or(Obstacle::Shape)
}

fn is_movable(program: &Program, id: InstId) -> bool {
    let inst = &program[id];
    match &inst.op {
        Op::Alloca { .. } | Op::VaArg | Op::LandingPad | Op::Funclet | Op::IndirectBr => false,
        Op::Call(call) => {
            let has_bundles =
                inst.operands.len() > call.arguments.len() + 1 && !program.calls_intrinsic(id, &["assume"]);
            id != program.terminator(inst.block)
                && !has_bundles
                && !program.calls_intrinsic(id, &OF_THE_FRAME)
        }
        _ => true,
    }
}

/// Whether it and its inner loops have one way in and one back, and only the phis at its exits use its values.
fn is_canonical(memory: &FunctionMemory, id: LoopId) -> bool {
    let (program, control, loops) = (memory.program, memory.control, &memory.control.loops);

    let mut entries = program.insts_of(&loops[id].blocks).flat_map(|inst| program[inst].incoming());
    loops.numbers(id).all(|each| control.preheader(program, LoopId(each)).is_some())
        && entries.all(|entry| control.cfg.is_reachable(entry.1))
        && control.is_closed(program, id)
}
