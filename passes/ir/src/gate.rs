//! The byte that turns firmware's cuts off while start-up code or a handler runs, as those who read cut IR see it.
//!
//! The regions of a program are those that it has with the gate open, so checking or cutting it again begins by
//! taking the gate out.

use crate::llvm::Module;
use crate::{InstId, Op, Operand, Predicate, Program};

/// The byte's symbol. Cuts call the hook unless it is zero.
pub const GATE: &str = "kerf_may_checkpoint";

/// Whether the instruction loads or stores the gate.
pub fn is_access(program: &Program, inst: InstId) -> bool {
    matches!(program[inst].op, Op::Load(_) | Op::Store(_))
        && matches!(program[inst].operands.last(), Some(&Operand::Global(global)) if program[global].name == GATE)
}

/// Makes every cut unconditional.
pub fn remove(module: &Module) {
    let Some(gate) = module.global(GATE).filter(|gate| gate.is_used()) else { return };
    let ((program, handles), builder) = (module.read(), module.context().builder());
    for block in program.blocks.ids() {
        let end = program.terminator(block);
        let (Op::Br, Some(&Operand::Inst(test))) = (&program[end].op, program[end].operands.first()) else {
            continue;
        };
        let taken = match (&program[test].op, &program[test].operands[..]) {
            (&Op::ICmp(predicate @ (Predicate::Eq | Predicate::Ne)), &[Operand::Inst(load), zero])
                if is_access(&program, load) && program.int(zero) == Some(0) =>
            {
                usize::from(predicate == Predicate::Eq)
            }
            _ => continue,
        };
        let (head, successors) = (handles.blocks[block], handles.blocks[block].successors());
        for phi in successors[1 - taken].phis() {
            let mut entries = phi.incoming();
            entries.remove(entries.iter().position(|entry| entry.1 == head).expect("an entry for each edge"));
            phi.set_incoming(entries);
        }
        builder.position_before(handles.insts[end]);
        builder.jump(successors[taken]);
        handles.insts[end].erase();
        if !handles.insts[test].is_used() {
            handles.insts[test].erase();
        }
    }
    for access in program.insts.ids().iter().filter(|&inst| is_access(&program, inst)) {
        if matches!(program[access].op, Op::Load(_)) {
            handles.insts[access].replace_uses_with(handles.insts[access].ty().int(1));
        }
        handles.insts[access].erase();
    }
    if !gate.is_used() {
        gate.erase_global();
    }
}
