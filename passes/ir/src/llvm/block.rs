//! Handles to basic blocks, and the edits of control flow that the C API lacks.

use std::marker::PhantomData;

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Builder, Context, Opcode, Value, list};

// A method that the C API lacks. It takes only pointers, and a library in which it changed would fail to load.
unsafe extern "C" {
    #[link_name = "_ZN4llvm10BasicBlock18replacePhiUsesWithEPS0_S1_"]
    fn replace_phi_blocks(block: LLVMBasicBlockRef, old: LLVMBasicBlockRef, new: LLVMBasicBlockRef);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Block<'c> {
    pub(super) raw: LLVMBasicBlockRef,
    context: PhantomData<&'c Context>,
}

impl<'c> Block<'c> {
    pub(super) fn of(raw: LLVMBasicBlockRef) -> Self {
        assert!(!raw.is_null());
        Self { raw, context: PhantomData }
    }

    pub(super) fn as_value(self) -> Value<'c> {
        Value::of(unsafe { LLVMBasicBlockAsValue(self.raw) })
    }

    pub fn function(self) -> Value<'c> {
        Value::of(unsafe { LLVMGetBasicBlockParent(self.raw) })
    }

    pub fn instructions(self) -> Vec<Value<'c>> {
        Value::all(unsafe { list(LLVMGetFirstInstruction(self.raw), LLVMGetNextInstruction) })
    }

    fn walk(self) -> impl Iterator<Item = Value<'c>> {
        std::iter::successors(Value::new(unsafe { LLVMGetFirstInstruction(self.raw) }), |inst| inst.next())
    }

    /// `None` while the block is empty.
    pub fn first_instruction(self) -> Option<Value<'c>> {
        self.walk().next()
    }

    pub fn terminator(self) -> Value<'c> {
        Value::of(unsafe { LLVMGetBasicBlockTerminator(self.raw) })
    }

    /// The first instruction before which others may go: the one after phis and a landing pad.
    pub fn first_insertion_point(self) -> Value<'c> {
        let pinned = |inst: &Value| matches!(inst.opcode(), Opcode::LLVMPHI | Opcode::LLVMLandingPad);
        self.walk().find(|inst| !pinned(inst)).expect("a block ends in a terminator")
    }

    pub fn successors(self) -> Vec<Self> {
        let end = self.terminator().raw;
        unsafe { (0..LLVMGetNumSuccessors(end)).map(|at| Self::of(LLVMGetSuccessor(end, at))).collect() }
    }

    /// Sends every edge from this block to `target` through a new block, and returns it. The edges must
    /// not unwind, or come from `indirectbr`.
    pub fn split_edge(self, target: Self, name: &str, builder: &Builder<'c>) -> Self {
        let (end, middle) = (self.terminator(), self.function().append_block(name));
        middle.move_before(target);
        self.redirect(target, middle);
        for phi in target.phis() {
            // Several edges from this block become one.
            let mut entries = phi.incoming();
            let mut redirected = false;
            entries.retain(|&(_, from)| from != self || !std::mem::replace(&mut redirected, true));
            phi.set_incoming(entries);
        }
        target.rename_predecessor(self, middle);
        builder.position_at_end(middle);
        builder.locate_like(end);
        builder.jump(target);
        middle
    }

    pub fn name(self) -> String {
        self.as_value().name()
    }

    pub fn phis(self) -> Vec<Value<'c>> {
        self.walk().take_while(|inst| inst.opcode() == Opcode::LLVMPHI).collect()
    }

    /// Makes this block's phis take from `new` what they took from `old`. Their handles stay alive.
    pub fn rename_predecessor(self, old: Self, new: Self) {
        unsafe { replace_phi_blocks(self.raw, old.raw, new.raw) }
    }

    /// Sends every edge from this block to `old` to `new` instead. No phi is changed.
    pub fn redirect(self, old: Self, new: Self) {
        let end = self.terminator();
        for (at, _) in self.successors().into_iter().enumerate().filter(|&(_, block)| block == old) {
            unsafe { LLVMSetSuccessor(end.raw, at as u32, new.raw) }
        }
    }

    pub fn move_before(self, anchor: Self) {
        unsafe { LLVMMoveBasicBlockBefore(self.raw, anchor.raw) }
    }
}

impl<'c> Builder<'c> {
    /// Moves `anchor` and all after it to a new block, to which the old one then jumps.
    pub fn split_before(&self, anchor: Value<'c>) -> Block<'c> {
        let head = anchor.block();
        let tail = head.function().append_block("");
        unsafe { LLVMMoveBasicBlockAfter(tail.raw, head.raw) };
        self.position_at_end(tail);
        let end = self.unreachable();
        let moved: Vec<_> = std::iter::successors(Some(anchor), |inst| inst.next()).collect();
        moved.into_iter().for_each(|inst| self.move_before(inst, end));
        end.erase();
        tail.successors().into_iter().for_each(|successor| successor.rename_predecessor(head, tail));
        self.position_at_end(head);
        self.locate_like(anchor);
        self.jump(tail);
        tail
    }

    /// Splits the block of `anchor` before it, so that what `then` builds, before the instruction that it is given,
    /// runs there only if `condition` holds.
    /// The part before `anchor` keeps the block's handle, and new instructions then go before `anchor` again.
    pub fn only_if(&self, condition: Value<'c>, anchor: Value<'c>, then: impl FnOnce(Value<'c>)) {
        let head = anchor.block();
        let (tail, body) = (self.split_before(anchor), head.function().append_block(""));
        body.move_before(tail);
        head.terminator().erase();
        self.position_at_end(head);
        self.locate_like(anchor);
        self.branch(condition, body, tail);
        self.position_at_end(body);
        self.locate_like(anchor);
        let jump = self.jump(tail);
        self.position_before(jump);
        then(jump);
        self.position_before(anchor);
    }

    /// Like [`Self::only_if`], for a condition that hardly ever holds.
    pub fn rarely(&self, condition: Value<'c>, anchor: Value<'c>, then: impl FnOnce(Value<'c>)) -> Value<'c> {
        let head = anchor.block();
        self.only_if(condition, anchor, then);
        head.terminator().set_odds(1, 127);
        head.terminator()
    }
}
