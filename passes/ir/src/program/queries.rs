//! Short questions about instructions and blocks that most clients ask.

use std::collections::BTreeSet;

use super::{BlockId, ConstantKind, FuncId, Inst, InstId, Op, Operand, Program, Type, TypeKind};

impl Program {
    /// Empty unless the instruction calls a function by name.
    pub fn callee_name(&self, inst: InstId) -> &str {
        self.callee(inst).map_or("", |callee| &self[callee].name)
    }

    pub fn is_intrinsic_call(&self, inst: InstId) -> bool {
        self.callee(inst).is_some_and(|callee| self[callee].intrinsic().is_some())
    }

    /// Whether the instruction calls an intrinsic of one of these families, such as `memcpy`.
    pub fn calls_intrinsic(&self, inst: InstId, families: &[&str]) -> bool {
        self.callee(inst)
            .is_some_and(|callee| families.iter().any(|family| self[callee].is_intrinsic(family)))
    }

    /// The text of the inline assembly that `inst` calls.
    pub fn assembly(&self, inst: InstId) -> Option<&str> {
        match self.constant(self[inst].called()?)? {
            ConstantKind::InlineAsm { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The bytes of the constant string that `pointer` names, with any NUL.
    pub fn string(&self, pointer: Operand) -> Option<&[u8]> {
        let Operand::Global(global) = pointer else { return None };
        match self.constant(self[global].initializer?)? {
            ConstantKind::Bytes(bytes) if self[global].constant => Some(bytes),
            _ => None,
        }
    }

    /// The size of an `alloca`, where that is a constant.
    pub fn local_bytes(&self, inst: InstId) -> Option<u64> {
        let (Op::Alloca { element_bytes }, &[count]) = (&self[inst].op, &self[inst].operands[..]) else {
            return None;
        };
        // The count is unsigned.
        let count = self.int(count)? as u64 & u64::MAX >> (64 - self.type_of(count).int_bits()?);
        Some((*element_bytes)?.saturating_mul(count))
    }

    /// The functions that are named for anything but to be called.
    pub fn functions_pointed_to(&self) -> BTreeSet<FuncId> {
        let in_code = self
            .insts
            .values()
            .flat_map(|inst| &inst.operands[..inst.operands.len() - usize::from(inst.call().is_some())]);
        let in_globals = self.globals.values().filter_map(|global| global.initializer);
        let in_constants = self.constants.values().flat_map(|constant| constant.kind.parts());
        let named = in_code.copied().chain(in_globals).chain(in_constants);
        named.filter_map(|value| if let Operand::Function(id) = value { Some(id) } else { None }).collect()
    }

    pub fn is_vector_of_pointers(&self, operand: Operand) -> bool {
        matches!(self.type_of(operand).kind, TypeKind::Vector { element, .. } if self[element].is_pointer())
    }

    pub fn insts_of(&self, blocks: &[BlockId]) -> impl DoubleEndedIterator<Item = InstId> {
        blocks.iter().flat_map(|&block| self[block].insts)
    }

    pub fn phis(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        self[block].insts.iter().take_while(|&inst| self[inst].is_phi())
    }

    /// What a phi takes from a predecessor of its block.
    pub fn incoming_from(&self, phi: InstId, from: BlockId) -> Operand {
        self[phi].incoming().find(|entry| entry.1 == from).expect("a phi covers every edge").0
    }

    /// Whether the block ends in `br` or `switch`, whose edges can always be split or redirected.
    pub fn ends_in_branch(&self, block: BlockId) -> bool {
        matches!(self[self.terminator(block)].op, Op::Br | Op::Switch(_))
    }

    /// The instructions that can run straight after this one, perhaps with repeats.
    pub fn following(&self, inst: InstId) -> impl Iterator<Item = InstId> {
        let block = &self[self[inst].block];
        let is_last = inst == block.insts.last();
        let successors = if is_last { &block.successors[..] } else { &[] };
        successors.iter().map(|&to| self[to].insts.first()).chain((!is_last).then(|| InstId(inst.0 + 1)))
    }
}

impl Inst {
    /// Whether it is a `musttail` call, which only a `ret` may follow.
    pub fn is_must_tail(&self) -> bool {
        self.call().is_some_and(|call| call.must_tail)
    }
}

impl Type {
    /// Whether it is a pointer of the default address space.
    pub fn is_flat_pointer(&self) -> bool {
        matches!(self.kind, TypeKind::Pointer { address_space: 0 })
    }
}
