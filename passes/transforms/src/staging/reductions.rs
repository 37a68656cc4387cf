//! Integer reductions: values that an iteration only combines with others, by one operation whose order does
//! not matter. Floating-point ones are left in order.

use kerf_ir::{BinaryOp, InstId, Op};

use super::Body;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Binary(BinaryOp),
    /// `llvm.NAME`.
    Extreme(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reduction {
    pub operation: Operation,
    /// The header's phi, then every node that its value flows through.
    pub chain: Vec<usize>,
    pub bits: u32,
}

impl Reduction {
    pub fn identity(&self) -> u64 {
        let sign = 1 << (self.bits - 1);
        match self.operation {
            Operation::Binary(BinaryOp::Mul) => 1,
            Operation::Binary(BinaryOp::And) | Operation::Extreme("umin") => u64::MAX,
            Operation::Extreme("smin") => sign - 1,
            Operation::Extreme("smax") => sign,
            _ => 0,
        }
    }
}

impl Body<'_> {
    pub fn reductions(&self) -> Vec<Reduction> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        for (user, node) in self.nodes.iter().enumerate() {
            node.operands.iter().for_each(|&operand| users[operand].push(user));
        }
        self.carried().filter_map(|phi| self.reduction(phi, &users)).collect()
    }

    fn reduction(&self, phi: usize, users: &[Vec<usize>]) -> Option<Reduction> {
        let program = self.program;
        let bits = program[program[self.nodes[phi].inst].ty].int_bits().filter(|&bits| bits <= 64)?;
        let mut within = fixedbitset::FixedBitSet::with_capacity(self.nodes.len());
        let (mut chain, mut pending) = (Vec::new(), vec![phi]);
        while let Some(node) = pending.pop() {
            if !within.put(node) {
                chain.push(node);
                pending.extend(&users[node]);
            }
        }
        let is_link = |value| self.node_of(value).is_some_and(|node| within.contains(node));
        let mut operation = None;
        for node in chain[1..].iter().map(|&node| &self.nodes[node]) {
            let inst = &program[node.inst];
            let links: Vec<_> = inst.operands.iter().map(|&value| is_link(value)).collect();
            let own = match (&inst.op, &links[..]) {
                (Op::Phi(_), _) if node.block != 0 && !links.contains(&false) => continue,
                (Op::Select, [false, true, true]) => continue,
                (Op::Binary(BinaryOp::Sub), [true, false]) => Operation::Binary(BinaryOp::Add),
                (_, [true, false] | [false, true] | [true, false, false] | [false, true, false]) => {
                    self.operation(node.inst)?
                }
                _ => return None,
            };
            (*operation.get_or_insert(own) == own).then_some(())?;
        }
        // A batch can contribute only one value when it leaves.
        let leaves_once = |&exit| {
            let mut values = self.leaving(exit).map(|leaving| leaving.1).filter(|&value| is_link(value));
            values.next().is_none_or(|first| values.all(|other| other == first))
        };
        let returns = is_link(self.program.incoming_from(self.nodes[phi].inst, self.blocks[self.latch]));
        (returns && !self.nodes[phi].is_cheap && self.exits.iter().all(leaves_once)).then_some(Reduction {
            operation: operation?,
            chain,
            bits,
        })
    }

    fn operation(&self, inst: InstId) -> Option<Operation> {
        use BinaryOp::*;
        match self.program[inst].op {
            Op::Binary(op @ (Add | Mul | And | Or | Xor)) => Some(Operation::Binary(op)),
            _ => {
                let callee = &self.program[self.program.callee(inst)?];
                ["smin", "smax", "umin", "umax"]
                    .into_iter()
                    .find(|name| callee.is_intrinsic(name))
                    .map(Operation::Extreme)
            }
        }
    }
}
