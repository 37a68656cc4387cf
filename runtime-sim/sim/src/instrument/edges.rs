//! Places the counters that [`crate::flow`] chose.

use std::collections::BTreeMap;

use kerf_ir::BlockId;

use super::Editor;
use crate::layout::Slot;
use crate::plan::FunctionPlan;

/// Splitting an edge rebuilds its target's phis, which for all edges into a block is quadratic.
const MOST_ARRIVALS_TO_SPLIT: usize = 16;

impl Editor<'_, '_> {
    pub(super) fn count_edges(&self, function: &FunctionPlan) {
        let cfg = &function.cfg;
        let block = |position| cfg.blocks.get(position).expect("the flow's nodes are the function's blocks");
        let one = self.word.int(1);
        let mut critical = BTreeMap::<BlockId, BTreeMap<BlockId, Slot>>::new();
        for (from, to, slot) in function.flow.counters() {
            let to = block(to);
            match from.map(block).filter(|_| cfg.predecessors[to].len() > 1) {
                None => self.at_start(self.handles.blocks[to]),
                // Code after the last call would keep that from being a tail call.
                Some(from)
                    if cfg.successors[from].len() == 1
                        && !function.flow.is_exit(cfg.blocks.position(from)) =>
                {
                    self.at_start(self.handles.blocks[from]);
                }
                Some(from)
                    if self.program[from].successors.len() == 1 && self.program.ends_in_branch(from) =>
                {
                    self.before(self.program.terminator(from));
                }
                Some(from) => {
                    critical.entry(to).or_default().insert(from, slot);
                    continue;
                }
            }
            self.add(slot, one);
        }

        for (to, slots) in critical {
            if self.arrivals[to].len() <= MOST_ARRIVALS_TO_SPLIT
                && slots.keys().all(|&from| self.program.ends_in_branch(from))
            {
                for (from, slot) in slots {
                    self.at_start(self.handles.blocks[from].split_edge(
                        self.handles.blocks[to],
                        "",
                        &self.builder,
                    ));
                    self.add(slot, one);
                }
            } else {
                let address = |from| self.word.int(slots.get(&from).unwrap_or(&Slot::DISCARD).address());
                self.add_at(self.by_arrival(to, address), one);
            }
        }
    }
}
