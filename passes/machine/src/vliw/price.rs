//! What the nodes of a function cost on a VLIW: a checked kernel its interval, and the rest their list schedules.

use kerf_ir::{BlockId, FuncId, Program, Table};

use super::{Kernel, PhiGroups, kernels, list};
use crate::code::{Code, NodeId};
use crate::{Cost, Issue, Machine};

pub struct Prices {
    nodes: Table<NodeId, Cost>,
}

impl Prices {
    /// Also reprices the edges of kernels. A kernel that fails its check is priced as ordinary code.
    pub fn new(
        machine: &Machine,
        program: &Program,
        function: FuncId,
        code: &mut Code,
        groups: PhiGroups,
    ) -> Self {
        let mut nodes = list::schedule(machine, code, groups);
        for (block, kernel) in kernels(machine, program, function) {
            if let (Ok(kernel), Some(node)) = (kernel, code.node_of[block]) {
                let counts =
                    kernel.issues.iter().map(|issue| issue.action.form().map_or(1, |form| form.count));
                nodes[node] = Cost { instructions: counts.map(u64::from).sum(), cycles: kernel.ii.into() };
                charge_edges(machine, program, block, &kernel, code);
            }
        }
        Self { nodes }
    }

    /// A node's cost. Its `issues`, which were timed for a cost of `scalar`, keep their order and are spread over it.
    pub fn of(&self, node: NodeId, (scalar, mut issues): (Cost, Vec<Issue>)) -> (Cost, Vec<Issue>) {
        let cost = self.nodes[node];
        for Issue { after, .. } in &mut issues {
            after.instructions = after.instructions * cost.instructions / scalar.instructions.max(1);
            after.cycles = after.cycles * cost.cycles / scalar.cycles.max(1);
        }
        (cost, issues)
    }
}

/// Going round takes no moves, since the schedule holds them all. Leaving waits for what is still under way.
fn charge_edges(machine: &Machine, program: &Program, block: BlockId, kernel: &Kernel, code: &mut Code) {
    code.edges.remove(&(block, block));
    let ends = kernel.issues.iter().map(|issue| issue.time + i64::from(machine.timing(issue.action).latency));
    let cycles = (ends.max().unwrap_or(0) - i64::from(kernel.ii)).max(0) as u64;
    for &to in program[block].successors.iter().filter(|&&to| to != block) {
        code.charge_edge(block, to, Cost { instructions: 0, cycles });
    }
}
