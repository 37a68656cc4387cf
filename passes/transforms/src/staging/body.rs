//! A loop in the shape that stages need, with its instructions numbered.

use kerf_ir::address::Bound;
use kerf_ir::control::{Iteration, LoopId};
use kerf_ir::memory::{Conduct, FunctionMemory};
use kerf_ir::stream::Marker;
use kerf_ir::{BinaryOp, BlockId, CastOp, InstId, Op, Operand, Program, TypeKind};
use smallvec::SmallVec;

/// A value that takes more instructions than this to compute from the loop's counters is sent instead.
const MOST_RECOMPUTED: usize = 6;
/// An inner loop that may run longer than this needs its trip count to size a queue.
const MOST_CONSTANT_REPEATS: u64 = 4096;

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
/// Intrinsics that speak of the function that holds them.
const OF_THE_FRAME: [&str; 10] = [
    "addressofreturnaddress",
    "coro",
    "eh",
    "frameaddress",
    "localescape",
    "returnaddress",
    "sponentry",
    "stackrestore",
    "stacksave",
    "va_start",
];

/// Why no partition of a loop can work.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    /// It has several ways in or back, or is not in LCSSA form.
    Shape,
    /// The instruction cannot be moved to another function.
    Immovable(InstId),
    /// The instruction has this conduct.
    Conduct(InstId, Conduct),
}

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
        let insts = || blocks.iter().flat_map(|&block| program[block].insts);
        for inst in insts() {
            let conduct = memory.analysis.conduct(inst);
            if let Some(&fatal) = fatal.iter().find(|&&fatal| conduct.contains(fatal)) {
                return Err(Obstacle::Conduct(inst, fatal));
            }
        }
        if let Some(inst) = insts().find(|&inst| !is_movable(program, inst)) {
            return Err(Obstacle::Immovable(inst));
        }
        if let Some(inst) = memory
            .insts()
            .filter(|_| memory.jumps_back)
            .find(|&inst| memory.analysis.conduct(inst).contains(Conduct::JUMPS))
        {
            return Err(Obstacle::Conduct(inst, Conduct::JUMPS));
        }
        let preheader = preheader(memory, id).filter(|_| is_canonical(memory, id)).ok_or(Obstacle::Shape)?;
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
        body.nodes = insts().map(|inst| body.describe(inst)).collect();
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

    fn describe(&self, id: InstId) -> Node {
        let (program, loops, inst) = (self.program, &self.memory.control.loops, &self.program[id]);
        let block = self.iteration.positions[&inst.block];
        let around = || loops.outwards(loops.innermost(inst.block)).take_while(|&inner| inner != self.id);
        let mut conduct = self.memory.analysis.conduct(id);
        let repeats = program[inst.block].successors.iter().filter_map(|&to| loops.back_edge(inst.block, to));
        for inner in repeats.filter(|&inner| inner != self.id && id == program.terminator(inst.block)) {
            conduct |= self.memory.analysis.loop_conduct(self.memory.function, inner);
        }
        // The table that it returns dies with its thread.
        if program.callee(id).is_some_and(|callee| program[callee].name.starts_with("__ctype_")) {
            conduct |= Conduct::THREAD_BOUND;
        }
        let is_integer =
            matches!(program[inst.ty].kind, TypeKind::Int { bits: ..=64 } | TypeKind::Pointer { .. });
        let is_simple = is_integer
            && conduct.is_empty()
            && match inst.op {
                Op::Binary(op) => {
                    !matches!(op, BinaryOp::UDiv | BinaryOp::SDiv | BinaryOp::URem | BinaryOp::SRem)
                }
                Op::Cast(op) => matches!(op, CastOp::Trunc | CastOp::ZExt | CastOp::SExt),
                Op::ICmp(_) | Op::Select | Op::Gep(_) => true,
                _ => false,
            };
        let is_marker = program
            .callee(id)
            .is_some_and(|callee| MARKERS.iter().any(|family| program[callee].is_intrinsic(family)))
            || Marker::at(program, id).is_some();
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

    fn number_places(&mut self) {
        let (loops, positions) = (&self.memory.control.loops, &self.iteration.positions);
        let mut order: Vec<_> = self.nodes.iter_mut().collect();
        order.sort_by_key(|node| node.nest.map_or(node.block, |nest| positions[&loops[nest].header]));
        order.into_iter().enumerate().for_each(|(place, node)| node.place = place);
    }

    fn find_cheap(&mut self) {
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
            self.iteration.positions[&preheader(self.memory, inner).expect("inner loops are canonical")],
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

    /// What a phi takes from a block.
    pub fn incoming(&self, phi: InstId, from: BlockId) -> Operand {
        self.program[phi].incoming().find(|entry| entry.1 == from).expect("a phi covers every edge").0
    }

    /// The phis that an exit leads to, each with the value that it takes.
    pub fn leaving(&self, (from, to): (BlockId, BlockId)) -> impl Iterator<Item = (InstId, Operand)> {
        let phis = self.program[to].insts.iter().take_while(|&inst| self.program[inst].is_phi());
        phis.map(move |phi| (phi, self.incoming(phi, from)))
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

fn is_movable(program: &Program, id: InstId) -> bool {
    let inst = &program[id];
    match &inst.op {
        Op::Alloca { .. } | Op::VaArg | Op::LandingPad | Op::Funclet | Op::IndirectBr => false,
        Op::Call(call) => {
            let of_the_frame =
                |callee| OF_THE_FRAME.iter().any(|family| program.functions[callee].is_intrinsic(family));
            let is_assumption =
                program.callee(id).is_some_and(|callee| program[callee].is_intrinsic("assume"));
            let has_bundles = inst.operands.len() > call.arguments.len() + 1 && !is_assumption;
            id != program.terminator(inst.block)
                && !has_bundles
                && !program.callee(id).is_some_and(of_the_frame)
        }
        _ => true,
    }
}

fn preheader(memory: &FunctionMemory, id: LoopId) -> Option<BlockId> {
    let (program, control) = (memory.program, memory.control);
    let entries = &control.cfg.predecessors[control.loops[id].header];
    let entry = *entries.iter().find(|&&block| !control.loops.contains(id, block))?;
    let jumps =
        matches!(program[program.terminator(entry)].op, Op::Br) && program[entry].successors.len() == 1;
    (entries.len() == 2 && jumps).then_some(entry)
}

/// Whether it and its inner loops have one way in and one back, and only the phis at its exits use its values.
fn is_canonical(memory: &FunctionMemory, id: LoopId) -> bool {
    let (program, loops) = (memory.program, &memory.control.loops);
    let is_simple = |id: LoopId| loops[id].reducible && preheader(memory, id).is_some();
    let is_inside =
        |value: Operand| matches!(value, Operand::Inst(inst) if loops.contains(id, program[inst].block));
    let is_closed = |user: InstId| match program[user].is_phi() {
        true => program[user].incoming().all(|(value, from)| !is_inside(value) || loops.contains(id, from)),
        false => !program[user].operands.iter().any(|&value| is_inside(value)),
    };
    let mut phis = loops[id]
        .blocks
        .iter()
        .flat_map(|&block| program[block].insts)
        .flat_map(|inst| program[inst].incoming());
    loops.numbers(id).map(LoopId).all(is_simple)
        && phis.all(|entry| memory.control.cfg.is_reachable(entry.1))
        && memory.insts().filter(|&user| !loops.contains(id, program[user].block)).all(is_closed)
}
