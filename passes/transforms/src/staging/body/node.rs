//! What stages need to know of each instruction of a loop.

use kerf_ir::control::LoopId;
use kerf_ir::memory::Conduct;
use kerf_ir::stream::Marker;
use kerf_ir::{CastOp, InstId, Op, TypeKind};
use smallvec::SmallVec;

use super::Body;

/// A value that takes more instructions than this to compute from the loop's counters is sent instead.
const MOST_RECOMPUTED: usize = 6;

/// Intrinsics that only inform the optimiser. Stages leave them out.
const MARKERS: [&str; 9] = [
    "assume",
    "donothing",
    "experimental.noalias.scope.decl",
    "fake.use",
    "invariant.end",
    "invariant.start",
    "lifetime",
    "pseudoprobe",
    "sideeffect",
];

pub struct Node {
    pub inst: InstId,
    /// Its block's position in the loop.
    pub block: usize,
    /// The nodes whose values it uses.
    pub operands: SmallVec<[usize; 2]>,
    /// The innermost and the outermost of the inner loops around it.
    pub inner: Option<LoopId>,
    pub nest: Option<LoopId>,
    /// Rises along every path through an iteration, except within a nest.
    pub place: usize,
    pub conduct: Conduct,
    /// What it takes in a queue; `None` if it cannot go there.
    pub bytes: Option<u64>,
    pub is_marker: bool,
    /// One quick instruction that gives the same result wherever it runs.
    pub is_simple: bool,
    /// A few of those compute it from counters alone.
    pub is_cheap: bool,
    /// For a phi that is not the header's, the blocks that it chooses among.
    pub choices: SmallVec<[usize; 2]>,
}

impl Body<'_> {
    pub(super) fn describe(&self, id: InstId) -> Node {
        let (program, loops, inst) = (self.program, &self.memory.control.loops, &self.program[id]);
        let block = self.iteration.positions[&inst.block];
        let around = || loops.outwards(loops.innermost(inst.block)).take_while(|&inner| inner != self.id);
        let mut conduct = self.memory.analysis.conduct(id);
        let repeats = program[inst.block].successors.iter().filter_map(|&to| loops.back_edge(inst.block, to));
        for inner in repeats.filter(|&inner| inner != self.id && id == program.terminator(inst.block)) {
            conduct |= self.memory.analysis.loop_conduct(self.memory.function, inner);
        }
        // The table that it returns dies with its thread.
        if program.callee_name(id).starts_with("__ctype_") {
            conduct |= Conduct::THREAD_BOUND;
        }
        let is_integer =
            matches!(program[inst.ty].kind, TypeKind::Int { bits: ..=64 } | TypeKind::Pointer { .. });
        let is_simple = is_integer
            && conduct.is_empty()
            && match inst.op {
                Op::Binary(op) => !op.divides(),
                Op::Cast(op) => matches!(op, CastOp::Trunc | CastOp::ZExt | CastOp::SExt),
                Op::ICmp(_) | Op::Select | Op::Gep(_) => true,
                _ => false,
            };
        let is_marker = program.calls_intrinsic(id, &MARKERS) || Marker::at(program, id).is_some();
        if is_marker {
            conduct = Conduct::empty();
        }
        Node {
            inst: id,
            block,
            operands: inst
                .operands
                .iter()
                .filter(|_| !is_marker)
                .filter_map(|&value| self.node_of(value))
                .collect(),
            inner: around().next(),
            nest: around().last(),
            place: 0,
            conduct,
            bytes: program[inst.ty].bytes.map(|bytes| bytes.next_multiple_of(8)),
            is_marker,
            is_simple,
            is_cheap: is_simple || is_integer && inst.is_phi() && loops.headed_by(inst.block).is_some(),
            choices: inst
                .incoming()
                .filter(|_| block != 0)
                .filter_map(|entry| self.iteration.positions.get(&entry.1).copied())
                .collect(),
        }
    }

    pub(super) fn number_places(&mut self) {
        let (loops, positions) = (&self.memory.control.loops, &self.iteration.positions);
        let mut order: Vec<_> = self.nodes.iter_mut().collect();
        order.sort_by_key(|node| node.nest.map_or(node.block, |nest| positions[&loops[nest].header]));
        order.into_iter().enumerate().for_each(|(place, node)| node.place = place);
    }

    pub(super) fn find_cheap(&mut self) {
        let is_cheap = |start: usize| {
            let (mut slice, mut next) = (vec![start], 0);
            while let Some(&node) = slice.get(next).filter(|_| slice.len() <= MOST_RECOMPUTED) {
                let user = &self.nodes[node];
                if !user.is_cheap || !user.operands.iter().all(|&operand| self.runs_alongside(operand, node))
                {
                    return false;
                }
                for operand in &user.operands {
                    slice.extend((!slice.contains(operand)).then_some(operand));
                }
                next += 1;
            }
            slice.len() <= MOST_RECOMPUTED
        };
        let cheap: Vec<_> = (0..self.nodes.len()).map(is_cheap).collect();
        self.nodes.iter_mut().zip(cheap).for_each(|(node, cheap)| node.is_cheap = cheap);
    }
}
