//! A function as machine operations on virtual registers, in SSA form.

use std::collections::BTreeMap;
use std::ops::Range;

use kerf_ir::control::{Control, Frequencies, LoopId};
use kerf_ir::{BlockId, InstId, Table, ids};
use smallvec::SmallVec;

use crate::{Bank, Class, Cost};

ids! {
    pub Reg;
    /// Nodes are numbered so that a dominator comes first and each loop is consecutive.
    pub NodeId;
}

pub struct Register {
    pub bank: Bank,
    /// Where it is defined.
    pub node: NodeId,
    /// For a constant, how to build it again rather than spill it.
    pub recipe: Option<Recipe>,
}

/// Operations that need no input.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub class: Class,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Goes when nothing uses its result.
    Pure,
    Effect,
    /// Takes a parameter or a call's result from an argument register: a move, or nothing.
    Receive(u32),
    /// Puts an argument or the result in an argument register: a move, or nothing.
    Pass(u32),
    Call,
    /// A return, or a call in its place.
    Leave,
    /// Priced apart from its block. The hook preserves every register.
    Cut(InstId),
}

/// `count` instructions of one class, each of which waits for the one before.
#[derive(Clone, Debug)]
pub struct Operation {
    pub class: Class,
    pub count: u32,
    pub role: Role,
    pub def: Option<Reg>,
    pub uses: SmallVec<[Reg; 3]>,
    /// What it was selected for; `None` for a spill, a move or a loop's step.
    pub inst: Option<InstId>,
}

impl Operation {
    pub fn effect(class: Class, count: u32, uses: impl IntoIterator<Item = Reg>) -> Self {
        Self { class, count, role: Role::Effect, def: None, uses: uses.into_iter().collect(), inst: None }
    }

    /// Whether it is a call, a cut, a mark or the final branch, across which nothing is scheduled.
    pub fn is_barrier(&self) -> bool {
        self.class == Class::Branch && self.def.is_none()
    }
}

/// The order that a scheduler must keep among accesses: loads pass each other, but never a store.
#[derive(Default)]
pub struct AccessOrder {
    last_store: Option<usize>,
    loads: Vec<usize>,
}

impl AccessOrder {
    /// Takes the operations in turn, and gives the positions of those that each must follow.
    pub fn add(&mut self, at: usize, class: Class) -> SmallVec<[usize; 2]> {
        match class {
            Class::Load => {
                self.loads.push(at);
                self.last_store.into_iter().collect()
            }
            Class::Store | Class::Atomic => {
                self.last_store.replace(at).into_iter().chain(self.loads.drain(..)).collect()
            }
            _ => SmallVec::new(),
        }
    }
}

/// A block of the IR, or the preheader that a loop is given for what is hoisted out of it.
pub struct Node {
    /// For a preheader, the loop's header.
    pub block: BlockId,
    pub is_preheader: bool,
    pub within: Option<LoopId>,
    pub frequency: f64,
    pub predecessors: Vec<NodeId>,
    pub operations: Vec<Operation>,
    pub stack_writes: u64,
}

pub struct Phi {
    pub def: Reg,
    pub inputs: Vec<(NodeId, Input)>,
    /// Whether it grows by the same amount in each iteration, so that it can be updated in place.
    pub induction: bool,
}

#[derive(Clone, Copy)]
pub enum Input {
    Reg(Reg),
    Constant(Recipe),
}

/// A node's final branch, which compares `counter` but could compare any of `others` with `end`.
pub struct ExitTest {
    pub node: NodeId,
    pub counter: Reg,
    pub others: Vec<Reg>,
    pub end: Reg,
}

pub struct Code {
    pub nodes: Table<NodeId, Node>,
    pub registers: Table<Reg, Register>,
    pub phis: Vec<Phi>,
    pub exit_tests: Vec<ExitTest>,
    /// What is paid on the way from one block to another.
    pub edges: BTreeMap<(BlockId, BlockId), Cost>,
    /// `None` for an unreachable block.
    pub node_of: Table<BlockId, Option<NodeId>>,
    /// The numbers of each loop's nodes, without its own preheader.
    pub spans: Table<LoopId, Range<u32>>,
    /// The locals' share of the frame.
    pub local_bytes: u64,
    /// The blocks that touch the frame or call, and so must follow the prologue.
    pub frame_users: Vec<NodeId>,
}

impl Code {
    /// A function's nodes, still empty.
    pub fn new(control: &Control, frequencies: &Frequencies) -> Self {
        let Control { cfg, loops, .. } = control;
        let mut code = Self {
            nodes: Table::default(),
            registers: Table::default(),
            phis: Vec::new(),
            exit_tests: Vec::new(),
            edges: BTreeMap::new(),
            node_of: Table::filled(cfg.blocks, None),
            spans: Table::filled(loops.loops.ids(), 0..0),
            local_bytes: 0,
            frame_users: Vec::new(),
        };
        let mut open = vec![(None, cfg.order.iter())];
        while let Some((within, blocks)) = open.last_mut() {
            let within = *within;
            let Some(&block) = blocks.next() else {
                if let Some(id) = within {
                    code.spans[id].end = code.nodes.len() as u32;
                }
                open.pop();
                continue;
            };
            if loops.innermost(block) == within {
                code.node_of[block] = Some(code.add_node(block, false, within, frequencies.block(block)));
            } else if let Some(id) = loops.headed_by(block).filter(|&id| loops[id].parent == within) {
                let frequency = control.entries(id).map(|from| frequencies.edge(from, block)).sum();
                code.spans[id].start = code.add_node(block, true, within, frequency).0 + 1;
                open.push((Some(id), loops[id].blocks.iter()));
            }
        }
        for (from, to) in cfg.edges() {
            let entered = loops.headed_by(to).filter(|&id| !loops.contains(id, from));
            let (from, to) = (code.node(from), entered.map_or(code.node(to), |id| code.preheader(id)));
            code.nodes[to].predecessors.push(from);
        }
        for (id, each) in loops.loops.iter() {
            let (preheader, header) = (code.preheader(id), code.node(each.header));
            code.nodes[header].predecessors.push(preheader);
        }
        code
    }

    fn add_node(
        &mut self,
        block: BlockId,
        is_preheader: bool,
        within: Option<LoopId>,
        frequency: f64,
    ) -> NodeId {
        let (predecessors, operations) = Default::default();
        self.nodes.push(Node {
            block,
            is_preheader,
            within,
            frequency,
            predecessors,
            operations,
            stack_writes: 0,
        })
    }

    /// The node of a reachable block.
    pub fn node(&self, block: BlockId) -> NodeId {
        self.node_of[block].expect("the block is reachable")
    }

    pub fn preheader(&self, id: LoopId) -> NodeId {
        NodeId(self.spans[id].start - 1)
    }

    pub fn charge_edge(&mut self, from: BlockId, to: BlockId, cost: Cost) {
        *self.edges.entry((from, to)).or_default() += cost;
    }
}
