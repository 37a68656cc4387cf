//! Control flow within one function. Blocks that the entry cannot reach have no edges here.

mod cfg;
mod dependence;
mod dominators;
mod frequencies;
mod iteration;
mod loops;
mod order;

use std::cell::OnceCell;

pub use cfg::Cfg;
pub use dependence::{ControlDependence, Controller};
pub use dominators::Dominators;
pub use frequencies::Frequencies;
pub use iteration::Iteration;
pub use loops::{Loop, LoopForest, LoopId, names_loop};
pub use order::Order;

use crate::{BlockId, FuncId, InstId, Operand, Program, Table};

/// The control-flow facts that most clients need together.
pub struct Control {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: LoopForest,
    dependence: OnceCell<ControlDependence>,
    closed: OnceCell<Table<LoopId, bool>>,
}

impl Control {
    pub fn new(program: &Program, function: FuncId) -> Self {
        let cfg = Cfg::new(program, function);
        Self {
            dominators: Dominators::new(&cfg),
            loops: LoopForest::new(&cfg),
            cfg,
            dependence: OnceCell::new(),
            closed: OnceCell::new(),
        }
    }

    /// Worked out once, when it is first asked for.
    pub fn dependence(&self) -> &ControlDependence {
        self.dependence.get_or_init(|| ControlDependence::new(&self.cfg, &self.loops))
    }

    /// Whether every path to `second` has run `first` before.
    pub fn precedes(&self, program: &Program, first: InstId, second: InstId) -> bool {
        let (upper, lower) = (program[first].block, program[second].block);
        if upper == lower { first < second } else { self.dominators.dominates(upper, lower) }
    }

    /// The blocks outside a loop that lead to its header.
    pub fn entries(&self, id: LoopId) -> impl Iterator<Item = BlockId> {
        let predecessors = self.cfg.predecessors[self.loops[id].header].iter().copied();
        predecessors.filter(move |&from| !self.loops.contains(id, from))
    }

    /// The only block that enters a loop, if it branches nowhere else and the loop has one way back.
    pub fn preheader(&self, program: &Program, id: LoopId) -> Option<BlockId> {
        let mut entries = self.entries(id);
        let (entry, None) = (entries.next()?, entries.next()) else { return None };
        let is_simple = self.loops[id].reducible && self.loops[id].latches.len() == 1;
        (is_simple && program.ends_in_branch(entry) && program[entry].successors.len() == 1).then_some(entry)
    }

    /// Whether nothing outside a loop uses its values but the phis at its exits, as in LCSSA form.
    pub fn is_closed(&self, program: &Program, id: LoopId) -> bool {
        self.closed.get_or_init(|| self.find_closed(program))[id]
    }

    fn find_closed(&self, program: &Program) -> Table<LoopId, bool> {
        let mut closed = Table::filled(self.loops.loops.ids(), true);
        for user in program.insts_of(&self.cfg.order).map(|user| &program[user]) {
            let others = user.operands.iter().filter(|_| !user.is_phi()).map(|&value| (value, user.block));
            for (value, used_in) in user.incoming().chain(others) {
                let Operand::Inst(value) = value else { continue };
                let around = self.loops.outwards(self.loops.innermost(program[value].block));
                around.take_while(|&id| !self.loops.contains(id, used_in)).for_each(|id| closed[id] = false);
            }
        }
        closed
    }
}
