//! Copies of instructions, blocks, loops and functions.
//!
//! A copy keeps its flags and metadata, and leaves the records of debug variables behind. It keeps its
//! alias scopes too, so whoever makes one copy run after another within an iteration must remove
//! `alias.scope` and `noalias`.

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Builder, Linkage, Module, Opcode, Value, c_string, debug};

// A method that the C API lacks. It takes only pointers, and a library in which it changed would fail to load.
unsafe extern "C" {
    #[link_name = "_ZN4llvm8Function18copyAttributesFromEPKS0_"]
    fn copy_attributes(function: LLVMValueRef, original: LLVMValueRef);
}

/// What stands for each value and block in a copy. Whatever it lacks stands for itself.
#[derive(Clone, Default)]
pub struct ValueMap<'c>(FxHashMap<LLVMValueRef, Value<'c>>);

impl<'c> ValueMap<'c> {
    pub fn insert(&mut self, original: Value<'c>, copy: Value<'c>) {
        self.0.insert(original.raw, copy);
    }

    pub fn insert_block(&mut self, original: Block<'c>, copy: Block<'c>) {
        self.insert(original.as_value(), copy.as_value());
    }

    pub fn contains(&self, original: Value<'c>) -> bool {
        self.0.contains_key(&original.raw)
    }

    pub fn value(&self, original: Value<'c>) -> Value<'c> {
        self.0.get(&original.raw).copied().unwrap_or(original)
    }

    pub fn block(&self, original: Block<'c>) -> Block<'c> {
        Block::of(unsafe { LLVMValueAsBasicBlock(self.value(original.as_value()).raw) })
    }

    /// Replaces the operands and successors of an instruction, and the blocks of a phi.
    pub fn apply(&self, inst: Value<'c>) {
        if inst.opcode() == Opcode::LLVMPHI {
            let entries = inst.incoming().into_iter();
            return inst.set_incoming(entries.map(|(value, block)| (self.value(value), self.block(block))));
        }
        for (position, operand) in inst.operands().into_iter().enumerate() {
            if let Some(&copy) = self.0.get(&operand.raw) {
                inst.set_operand(position, copy);
            }
        }
    }
}

/// A loop and its copy, of which a branch picks one.
pub struct Versions<'c> {
    /// From the original's values and blocks to the copy's.
    pub map: ValueMap<'c>,
    /// The blocks of the copy, in the order of the original's.
    pub blocks: Vec<Block<'c>>,
    /// The new preheader of each.
    pub original_entry: Block<'c>,
    pub copy_entry: Block<'c>,
}

impl<'c> Builder<'c> {
    /// Inserts a copy of `inst`, with the same operands and source location. In another function, which must
    /// come from [`Module::add_function_like`], it appears to a debugger as
    /// inlined there.
    pub fn copy(&self, inst: Value<'c>) -> Value<'c> {
        let copy = Value::of(unsafe { LLVMInstructionClone(inst.checked(LLVMIsAInstruction)) });
        let moves = self.block().function() != inst.block().function();
        let location = unsafe { LLVMGetCurrentDebugLocation2(self.raw) };
        unsafe {
            LLVMSetCurrentDebugLocation2(self.raw, std::ptr::null_mut());
            LLVMInsertIntoBuilderWithName(self.raw, copy.raw, c_string(&inst.name()).as_ptr());
            LLVMSetCurrentDebugLocation2(self.raw, location);
        }
        copy.remove_metadata("DIAssignID");
        debug::settle(copy, moves);
        copy
    }

    /// Inserts a copy of `inst` whose operands are those that `map` gives now, and adds it to the map.
    pub fn clone_instruction(&self, inst: Value<'c>, map: &mut ValueMap<'c>) -> Value<'c> {
        let copy = self.copy(inst);
        map.apply(copy);
        map.insert(inst, copy);
        copy
    }

    /// Appends copies of `blocks` to `function`, and adds them and their instructions to the map. An edge that
    /// leaves them goes where `map` says; the phis there are left to the caller.
    pub fn clone_blocks(
        &self,
        blocks: &[Block<'c>],
        function: Value<'c>,
        suffix: &str,
        map: &mut ValueMap<'c>,
    ) -> Vec<Block<'c>> {
        let mut copies = Vec::new();
        for &block in blocks {
            let name = block.name();
            let copy = function.append_block(&if name.is_empty() { name } else { name + suffix });
            map.insert_block(block, copy);
            self.position_at_end(copy);
            block.instructions().into_iter().for_each(|inst| map.insert(inst, self.copy(inst)));
            copies.push(copy);
        }
        copies.iter().flat_map(|copy| copy.instructions()).for_each(|inst| map.apply(inst));
        copies
    }

    /// Copies a loop, and makes `preheader` enter the copy if `condition` holds and the original otherwise.
    ///
    /// `blocks` is the loop, header first. It must be in LCSSA form, and `preheader` must end in a jump to it.
    /// Both versions leave to the same exits, whose phis gain entries. Only that jump's handle dies.
    pub fn version_loop(
        &self,
        preheader: Block<'c>,
        blocks: &[Block<'c>],
        condition: Value<'c>,
        suffix: &str,
    ) -> Versions<'c> {
        let (header, function, jump) = (blocks[0], preheader.function(), preheader.terminator());
        assert_eq!(preheader.successors(), [header]);
        let [original_entry, copy_entry] =
            ["", suffix].map(|suffix| function.append_block(&format!("entry{suffix}")));
        original_entry.move_before(header);
        header.rename_predecessor(preheader, original_entry);
        let mut map = ValueMap::default();
        map.insert_block(original_entry, copy_entry);
        let copies = self.clone_blocks(blocks, function, suffix, &mut map);
        for (entry, header) in [(original_entry, header), (copy_entry, copies[0])] {
            self.position_at_end(entry);
            self.locate_like(jump);
            self.jump(header);
        }
        self.position_before(jump);
        self.branch(condition, copy_entry, original_entry);
        jump.erase();

        let mut seen = FxHashSet::default();
        for exit in blocks.iter().flat_map(|block| block.successors()) {
            if map.block(exit) != exit || !seen.insert(exit.raw) {
                continue;
            }
            for phi in exit.phis() {
                for (value, from) in phi.incoming().into_iter().filter(|&(_, from)| map.block(from) != from) {
                    phi.add_incoming(map.value(value), map.block(from));
                }
            }
        }
        Versions { map, blocks: copies, original_entry, copy_entry }
    }
}

impl<'c> Module<'c> {
    /// Adds an internal copy of a function. The addresses of its blocks must not be taken.
    pub fn copy_function(&self, original: Value<'c>, name: &str) -> (Value<'c>, ValueMap<'c>) {
        let copy = self.add_function_like(original, name, original.symbol_type());
        unsafe { copy_attributes(copy.raw, original.raw) };
        copy.set_linkage(Linkage::LLVMInternalLinkage);
        let mut map = ValueMap::default();
        for (old, new) in original.params().into_iter().zip(copy.params()) {
            new.set_name(&old.name());
            map.insert(old, new);
        }
        self.context.builder().clone_blocks(&original.blocks(), copy, "", &mut map);
        (copy, map)
    }
}
