//! Objects of which each iteration has its own instances, however deep in its calls it makes them.
//!
//! An iteration can reach memory that is older than itself only from a global, from a value that enters the
//! loop, or from a header phi. An allocation or a frame that none of these leads to is therefore touched only by
//! the iteration that made it. A local whose lifetime ends with each iteration leads nowhere.

use std::cell::RefCell;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Access, FunctionMemory, Object, ObjectId};
use crate::control::LoopId;
use crate::{Id, Operand};

/// For each loop, the objects that may be older than an iteration.
pub(super) type Older = RefCell<FxHashMap<LoopId, FixedBitSet>>;

impl FunctionMemory<'_> {
    /// Whether all that the two accesses may share is made anew by each iteration.
    pub(crate) fn share_only_fresh(&self, first: &Access, second: &Access, id: LoopId) -> bool {
        let lasting = self.analysis.points_to.lasting();
        let is_fresh = |object: ObjectId| {
            !lasting.contains(object.index())
                && !self
                    .older
                    .borrow_mut()
                    .entry(id)
                    .or_insert_with(|| self.find_older(id))
                    .contains(object.index())
        };
        self.control.loops[id].reducible
            && !self.jumps_back
            && first.targets.shares_only(&second.targets, is_fresh)
    }

    fn find_older(&self, id: LoopId) -> FixedBitSet {
        let (program, loops) = (self.program, &self.control.loops);
        let enters = |value: &Operand| match *value {
            Operand::Inst(inst) if program[inst].is_phi() && program[inst].block == loops[id].header => true,
            Operand::Inst(inst) => !loops.contains(id, program[inst].block),
            _ => true,
        };
        let values = self.loop_insts(id).flat_map(|inst| program[inst].operands.iter().copied());
        let reborn = self.loop_insts(id).filter_map(|start| match *program[start].arguments().last()? {
            base @ Operand::Inst(local) if self.is_marker(start, "lifetime.start", base) => {
                Some((start, base, local))
            }
            _ => None,
        });
        let (emptied, kept): (Vec<_>, Vec<_>) =
            reborn.partition(|&(start, base, _)| self.exits_alive(start, base, id).is_some());
        let is_emptied = |object| {
            [&emptied, &kept].map(|locals| locals.iter().any(|local| Object::Local(local.2) == object))
                == [true, false]
        };
        self.analysis.points_to.reachable_from(values.filter(enters), is_emptied)
    }
}
