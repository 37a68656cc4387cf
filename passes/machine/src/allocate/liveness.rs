//! Where each register is live.
//!
//! Operations are numbered through the function, with one more at the end of each node for the phis that
//! it feeds. Operation `n` reads its inputs in slot `2n`; what is live in slot `2n + 1` is live across it.

use std::ops::Range;

use kerf_ir::Table;

use super::Budget;
use crate::code::{Code, Input, NodeId, Reg};

pub type Segment = Range<usize>;

pub struct Slots {
    /// The first slot of each node, then the number of slots.
    starts: Vec<usize>,
}

impl Slots {
    pub fn new(code: &Code) -> Self {
        let mut starts = vec![0];
        for node in code.nodes.values() {
            starts.push(starts[starts.len() - 1] + 2 * (node.operations.len() + 1));
        }
        Self { starts }
    }

    pub fn len(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    pub fn of_nodes(&self, nodes: Range<u32>) -> Segment {
        self.starts[nodes.start as usize]..self.starts[nodes.end as usize]
    }

    pub fn of_node(&self, node: NodeId) -> Segment {
        self.of_nodes(node.0..node.0 + 1)
    }

    /// The slot in which an operation reads.
    pub fn of_operation(&self, node: NodeId, index: usize) -> usize {
        self.of_node(node).start + 2 * index
    }

    /// The node of a slot, and the position of its operation there.
    pub fn locate(&self, slot: usize) -> (NodeId, usize) {
        let node = self.starts.partition_point(|&start| start <= slot) - 1;
        (NodeId(node as u32), (slot - self.starts[node]) / 2)
    }

    /// Whether `segment` reaches the start of a node, or its last operation.
    pub fn touches_boundary(&self, segment: &Segment) -> bool {
        let node = self.of_node(self.locate(segment.start).0);
        segment.start == node.start || segment.end + 3 >= node.end
    }
}

/// The sorted segments of each register; `None` for those that the budget did not reach.
pub fn live_ranges(code: &Code, slots: &Slots, budget: &mut Budget) -> Table<Reg, Option<Vec<Segment>>> {
    let ids = code.registers.ids();
    let mut births = Table::from_fn(ids, |reg| slots.of_node(code.registers[reg].node).start);
    let mut reads = Table::filled(ids, Vec::new());
    for (id, node) in code.nodes.iter() {
        for (index, operation) in node.operations.iter().enumerate() {
            let slot = slots.of_operation(id, index);
            operation.uses.iter().for_each(|&reg| reads[reg].push((id, slot)));
            operation.def.into_iter().for_each(|reg| births[reg] = slot + 2);
        }
    }
    for &(from, input) in code.phis.iter().flat_map(|phi| &phi.inputs) {
        if let Input::Reg(reg) = input {
            reads[reg].push((from, slots.of_node(from).end - 2));
        }
    }

    let mut live_in = Table::filled(code.nodes.ids(), None);
    Table::from_fn(ids, |reg| {
        let mut segments = Vec::new();
        let mut pending = std::mem::take(&mut reads[reg]);
        while let Some((node, slot)) = pending.pop() {
            if node == code.registers[reg].node {
                segments.push(births[reg].min(slot)..slot + 1);
                continue;
            }
            segments.push(slots.of_node(node).start..slot + 1);
            if live_in[node].replace(reg) != Some(reg) {
                let predecessors = &code.nodes[node].predecessors;
                budget.spend(predecessors.len())?;
                pending.extend(predecessors.iter().map(|&from| (from, slots.of_node(from).end - 1)));
            }
        }
        Some(merged(segments))
    })
}

/// The same slots as sorted segments that do not touch.
pub fn merged(mut segments: Vec<Segment>) -> Vec<Segment> {
    segments.sort_unstable_by_key(|segment| segment.start);
    segments.dedup_by(|next, run| {
        let joins = next.start <= run.end;
        run.end = if joins { run.end.max(next.end) } else { run.end };
        joins
    });
    segments
}
