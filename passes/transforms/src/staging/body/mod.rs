//! A loop in the shape that stages need, with its instructions numbered.

mod node;
mod shape;

use kerf_ir::address::Bound;
use kerf_ir::control::{Iteration, LoopId};
use kerf_ir::memory::{Conduct, FunctionMemory};
use kerf_ir::{BlockId, InstId, Operand, Program};

pub use node::Node;
pub use shape::Obstacle;

/// An inner loop that may run longer than this needs its trip count to size a queue.
const MOST_CONSTANT_REPEATS: u64 = 4096;

/// The most times that a block runs in one iteration: a product.
#[derive(Clone, Debug)]
pub struct Repeats {
    pub constant: u64,
    /// Inner loops whose trip counts are known before the outer one starts.
    pub counted: Vec<Bound>,
}

pub struct Body<'a> {
    pub memory: &'a FunctionMemory<'a>,
    pub program: &'a Program,
    pub id: LoopId,
    /// In reverse postorder, so the header is first.
    pub blocks: &'a [BlockId],
    pub preheader: BlockId,
    pub latch: usize,
    pub exits: Vec<(BlockId, BlockId)>,
    pub iteration: Iteration,
    /// Block by block.
    pub nodes: Vec<Node>,
    /// The first node of each block, and the end.
    starts: Vec<usize>,
    /// That of all its nodes.
    pub conduct: Conduct,
}

impl<'a> Body<'a> {
    pub fn new(memory: &'a FunctionMemory<'a>, id: LoopId) -> Result<Self, Obstacle> {
        Self::refusing(
            memory,
            id,
            &[Conduct::JUMPS, Conduct::UNKNOWN, Conduct::THROWS, Conduct::SYNCHRONISES],
        )
    }

    /// For a client that knows by other means what the rest of the loop's conduct amounts to.
    pub fn refusing(memory: &'a FunctionMemory<'a>, id: LoopId, fatal: &[Conduct]) -> Result<Self, Obstacle> {
        let (program, control) = (memory.program, memory.control);
        let (loops, blocks) = (&control.loops, &control.loops[id].blocks[..]);

        let preheader = shape::examine(memory, id, fatal)?;
        let iteration = Iteration::new(control, id);
        let ends = blocks.iter().scan(0, |end, &block| {
            *end += program[block].insts.len();
            Some(*end)
        });
        let mut body = Self {
            memory,
            program,
            id,
            blocks,
            preheader,
            latch: iteration.positions[&loops[id].latches[0]],
            exits: loops.exits(&control.cfg, id).collect(),
            iteration,
            nodes: Vec::new(),
            starts: [0].into_iter().chain(ends).collect(),
            conduct: Conduct::empty(),
        };
        body.nodes = program.insts_of(blocks).map(|inst| body.describe(inst)).collect();
        body.conduct = body.nodes.iter().map(|node| node.conduct).collect();
        body.number_places();
        body.find_cheap();
        let passed = body
            .inputs()
            .chain(body.carried().chain(body.outputs()).map(|node| Operand::Inst(body.nodes[node].inst)));
        match passed.into_iter().find(|&value| program.type_of(value).bytes.is_none()) {
            Some(Operand::Inst(inst)) => Err(Obstacle::Immovable(inst)),
            Some(_) => Err(Obstacle::Shape),
            None => Ok(()),
        }?;
        Ok(body)
    }

    /// Whether a stage that runs `user` goes round every inner loop that holds `node` anyway.
    pub fn runs_alongside(&self, node: usize, user: usize) -> bool {
        let loops = &self.memory.control.loops;
        self.nodes[node].inner.is_none_or(|inner| loops.contains(inner, self.blocks[self.nodes[user].block]))
    }

    /// `None` for a value from outside the loop.
    pub fn node_of(&self, value: Operand) -> Option<usize> {
        let Operand::Inst(inst) = value else { return None };
        let block = self.program[inst].block;
        Some(self.starts[*self.iteration.positions.get(&block)?] + self.program[block].insts.position(inst))
    }

    pub fn nodes_in(&self, block: usize) -> std::ops::Range<usize> {
        self.starts[block]..self.starts[block + 1]
    }

    pub fn branch(&self, block: usize) -> usize {
        self.starts[block + 1] - 1
    }

    pub fn is_branch(&self, node: usize) -> bool {
        self.branch(self.nodes[node].block) == node
    }

    /// The position of an inner loop's header.
    pub fn header_of(&self, inner: LoopId) -> usize {
        self.iteration.positions[&self.memory.control.loops[inner].header]
    }

    /// The jump into an inner loop.
    pub fn entry_of(&self, inner: LoopId) -> usize {
        self.branch(
            self.iteration.positions
                [&self.memory.control.preheader(self.program, inner).expect("inner loops are canonical")],
        )
    }

    /// The nodes of an inner loop, and the phis within this one that its exits lead to.
    pub fn nodes_with_results(&self, inner: LoopId) -> impl Iterator<Item = usize> {
        let control = self.memory.control;
        let nodes_in = |block: BlockId| {
            self.iteration.positions.get(&block).into_iter().flat_map(|&block| self.nodes_in(block))
        };
        let is_phi = |&node: &usize| !self.nodes[node].choices.is_empty();
        let results = control
            .loops
            .exits(&control.cfg, inner)
            .flat_map(move |exit| nodes_in(exit.1).take_while(is_phi));
        control.loops[inner].blocks.iter().copied().flat_map(nodes_in).chain(results)
    }

    /// The branches that may leave the loop.
    pub fn exit_branches(&self) -> impl Iterator<Item = usize> {
        self.exits.iter().map(|exit| self.branch(self.iteration.positions[&exit.0]))
    }

    /// The header's phis: all that passes in registers from one iteration to the next.
    pub fn carried(&self) -> impl Iterator<Item = usize> {
        self.nodes_in(0).take_while(|&node| self.program[self.nodes[node].inst].is_phi())
    }

    /// The phis that an exit leads to, each with the value that it takes.
    pub fn leaving(&self, (from, to): (BlockId, BlockId)) -> impl Iterator<Item = (InstId, Operand)> {
        self.program.phis(to).map(move |phi| (phi, self.program.incoming_from(phi, from)))
    }

    /// The nodes that are used after the loop, with repeats.
    pub fn outputs(&self) -> impl Iterator<Item = usize> {
        self.exits.iter().flat_map(|&exit| self.leaving(exit)).filter_map(|(_, value)| self.node_of(value))
    }

    /// The instructions and parameters from before the loop that it uses, with repeats.
    fn inputs(&self) -> impl Iterator<Item = Operand> {
        let operands = self
            .nodes
            .iter()
            .filter(|node| !node.is_marker)
            .flat_map(|node| &self.program[node.inst].operands);
        operands.copied().filter(|&value| {
            matches!(value, Operand::Inst(_) | Operand::Param(_)) && self.node_of(value).is_none()
        })
    }

    /// For the blocks directly in `inner`. `None` if that is not known before the loop starts.
    pub fn repeats(&self, inner: Option<LoopId>) -> Option<Repeats> {
        let (evolution, loops) = (self.memory.evolution, &self.memory.control.loops);
        let mut repeats = Repeats { constant: 1, counted: Vec::new() };
        for id in loops.outwards(inner).take_while(|&id| id != self.id) {
            let trips = evolution.trips(id);
            match trips.most_iterations().filter(|&most| most <= MOST_CONSTANT_REPEATS) {
                Some(most) => repeats.constant *= most,
                None => repeats
                    .counted
                    .push(trips.bounds.iter().find(|bound| evolution.can_evaluate(bound, self.id))?.clone()),
            }
            (repeats.constant <= MOST_CONSTANT_REPEATS && repeats.counted.len() <= 2).then_some(())?;
        }
        Some(repeats)
    }

    /// The loop's own back edges, if their number is known before it starts.
    pub fn count(&self) -> Option<Bound> {
        let evolution = self.memory.evolution;
        let trips = evolution.trips(self.id);
        trips.bounds.first().filter(|bound| trips.exact && evolution.can_evaluate(bound, self.id)).cloned()
    }

    /// Whether a crash or an ending has to wait for the iterations before it.
    pub fn is_ordered(&self) -> bool {
        self.conduct.intersects(Conduct::OUTPUT | Conduct::ENDS | Conduct::ENDLESS)
    }
}
