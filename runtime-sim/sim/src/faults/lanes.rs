//! Which of three copies an instruction belongs to, found by going back from the votes.
//!
//! A vote hides any number of faults in one copy, and repairs none. So faults keep to one copy in each function:
//! the model of one unit in three that has gone bad. What leaves a function has been voted on.

use kerf_ir::annotation::VOTE;
use kerf_ir::llvm::Handles;
use kerf_ir::{Id, InstId, Op, Operand, Program, Table};

/// Whether each instruction is of its function's faulty copy and of no other. `None` if nothing is voted on.
pub fn faulty_copies(program: &Program, handles: &Handles) -> Option<Table<InstId, bool>> {
    let is_vote = Table::from_fn(program.insts.ids(), |inst| {
        matches!(program[inst].op, Op::Select) && handles.insts[inst].has_metadata(VOTE)
    });
    let mut pending = Vec::new();
    for (vote, _) in is_vote.iter().filter(|(_, is_vote)| **is_vote) {
        if let [Operand::Inst(agree), first, third] = program[vote].operands[..]
            && let [compared, second] = program[agree].operands[..]
        {
            pending.extend([(first, 0), (compared, 0), (second, 1), (third, 2)]);
        }
    }
    if pending.is_empty() {
        return None;
    }
    let mut lanes = Table::filled(program.insts.ids(), 0u8);
    while let Some((operand, lane)) = pending.pop() {
        if let Operand::Inst(inst) = operand
            && !is_vote[inst]
            && lanes[inst] & 1 << lane == 0
        {
            lanes[inst] |= 1 << lane;
            pending.extend(program[inst].operands.iter().map(|&operand| (operand, lane)));
        }
    }
    Some(Table::from_fn(lanes.ids(), |inst| lanes[inst] == 1 << (program.function_of(inst).index() % 3)))
}
