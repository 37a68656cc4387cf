//! The prologue and epilogue.

use kerf_ir::BlockId;
use kerf_ir::control::Control;

use crate::allocate::Allocation;
use crate::code::{Code, Role};
use crate::{Class, Cost, Issue, Machine};

pub struct Frame {
    pub words: u64,
    /// The block that sets the frame up, as late as its users allow. It also pays for taking it down.
    pub block: BlockId,
    pub cost: Cost,
    pub saved_words: u64,
}

impl Frame {
    /// Puts the saves and restores before the other `issues` of its block.
    pub fn add_issues(&self, machine: &Machine, issues: &mut Vec<Issue>) {
        issues.iter_mut().for_each(|issue| issue.after += self.cost);
        let transfer = |instructions| Issue {
            class: if instructions < self.saved_words { Class::Store } else { Class::Load },
            count: 1,
            inst: None,
            after: Cost { instructions, cycles: instructions / u64::from(machine.issue_width) },
        };
        issues.splice(..0, (0..2 * self.saved_words).map(transfer));
    }
}

/// `None` for a function that needs no frame.
pub fn frame(
    machine: &Machine,
    word_bytes: u64,
    control: &Control,
    code: &Code,
    allocation: &Allocation,
) -> Option<Frame> {
    let calls =
        code.nodes.values().flat_map(|node| &node.operations).any(|operation| operation.role == Role::Call);
    let saved_words = u64::from(allocation.saved_registers) + u64::from(calls);
    let words = code.local_bytes.div_ceil(word_bytes) + allocation.spill_slots + saved_words;
    let Control { dominators, loops, cfg, .. } = control;
    let users = code.frame_users.iter().map(|&user| code.nodes[user].block);
    let common = users.reduce(|common, user| {
        dominators.chain(common).find(|&upper| dominators.dominates(upper, user)).unwrap_or(common)
    });
    let block =
        dominators.chain(common.unwrap_or(cfg.entry())).find(|&block| loops.innermost(block).is_none())?;
    let adjustment =
        if words.saturating_mul(word_bytes) < 1 << (machine.isa.immediate_bits - 1) { 1 } else { 3 };
    // The saves, and the restores, do not wait for each other.
    let transfers = machine.side_by_side(Cost { instructions: 1, cycles: 1 } * saved_words) * 2;
    (words > 0).then(|| Frame {
        words,
        block,
        cost: machine.sequence(Class::Alu, 2 * adjustment) + transfers,
        saved_words,
    })
}
