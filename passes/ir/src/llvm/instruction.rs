//! What can be asked of an instruction, and changed in it.

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{
    LLVMAtomicOrdering, LLVMAtomicRMWBinOp, LLVMFastMathAllowReassoc, LLVMInlineAsmDialect, LLVMTailCallKind,
};

use super::{Block, Opcode, Value};

pub(super) const RELAXED: LLVMAtomicOrdering = LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic;

// Methods that the C API lacks. They take only pointers and numbers, and a library in which they changed would fail to load.
unsafe extern "C" {
    #[link_name = "_ZN4llvm7PHINode19removeIncomingValueEjb"]
    fn remove_phi_entry(phi: LLVMValueRef, position: u32, erase_if_empty: bool) -> LLVMValueRef;
    #[link_name = "_ZN4llvm11Instruction25dropPoisonGeneratingFlagsEv"]
    fn drop_poison_flags(inst: LLVMValueRef);
    #[link_name = "_ZN4llvm11Instruction17copyFastMathFlagsENS_13FastMathFlagsE"]
    fn replace_fast_math_flags(inst: LLVMValueRef, flags: u32);
}

impl<'c> Value<'c> {
    pub fn opcode(self) -> Opcode {
        unsafe { LLVMGetInstructionOpcode(self.checked(LLVMIsAInstruction)) }
    }

    pub fn block(self) -> Block<'c> {
        Block::of(unsafe { LLVMGetInstructionParent(self.checked(LLVMIsAInstruction)) })
    }

    /// The next instruction of the block.
    pub fn next(self) -> Option<Self> {
        Self::new(unsafe { LLVMGetNextInstruction(self.checked(LLVMIsAInstruction)) })
    }

    /// Deletes an instruction that nothing uses.
    pub fn erase(self) {
        assert!(!self.is_used(), "erasing a value that is in use");
        unsafe { LLVMInstructionEraseFromParent(self.checked(LLVMIsAInstruction)) }
    }

    pub fn set_operand(self, position: usize, value: Self) {
        let raw = self.checked(LLVMIsAInstruction);
        assert!(position < unsafe { LLVMGetNumOperands(raw) } as usize);
        unsafe { LLVMSetOperand(raw, position as u32, value.raw) }
    }

    /// Removes `nsw` and the other flags that make a result poison.
    pub fn allow_wrapping(self) {
        unsafe { drop_poison_flags(self.checked(LLVMIsAInstruction)) }
    }

    fn fast_math_flags(self) -> u32 {
        unsafe {
            if LLVMCanValueUseFastMathFlags(self.raw) != 0 { LLVMGetFastMathFlags(self.raw) } else { 0 }
        }
    }

    pub fn may_reassociate(self) -> bool {
        self.fast_math_flags() & LLVMFastMathAllowReassoc != 0
    }

    /// Says whether it had any.
    pub fn clear_fast_math_flags(self) -> bool {
        let had_any = self.fast_math_flags() != 0;
        if had_any {
            unsafe { replace_fast_math_flags(self.checked(LLVMIsAInstruction), 0) }
        }
        had_any
    }
}

/// Phis.
impl<'c> Value<'c> {
    pub fn incoming(self) -> Vec<(Self, Block<'c>)> {
        let raw = self.checked(LLVMIsAPHINode);
        let entry = |at| unsafe {
            (Self::of(LLVMGetIncomingValue(raw, at)), Block::of(LLVMGetIncomingBlock(raw, at)))
        };
        (0..unsafe { LLVMCountIncoming(raw) }).map(entry).collect()
    }

    pub fn add_incoming(self, mut value: Self, mut block: Block<'c>) {
        unsafe { LLVMAddIncoming(self.checked(LLVMIsAPHINode), &mut value.raw, &mut block.raw, 1) }
    }

    /// Replaces all the entries. The handle stays alive.
    pub fn set_incoming(self, entries: impl IntoIterator<Item = (Self, Block<'c>)>) {
        let raw = self.checked(LLVMIsAPHINode);
        for position in (0..unsafe { LLVMCountIncoming(raw) }).rev() {
            unsafe { remove_phi_entry(raw, position, false) };
        }
        entries.into_iter().for_each(|(value, block)| self.add_incoming(value, block));
    }
}

/// Accesses to memory.
impl Value<'_> {
    /// Whether this is a load or a store that is neither atomic nor volatile.
    pub fn is_plain_access(self) -> bool {
        (self.is(LLVMIsALoadInst) || self.is(LLVMIsAStoreInst))
            && unsafe {
                LLVMGetVolatile(self.raw) == 0
                    && LLVMGetOrdering(self.raw) == LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
            }
    }

    /// Of a load or a store, in bytes.
    pub fn alignment(self) -> u64 {
        assert!(self.is(LLVMIsALoadInst) || self.is(LLVMIsAStoreInst));
        unsafe { LLVMGetAlignment(self.raw) }.into()
    }

    /// Of an access, a local or a global, in bytes.
    pub fn aligned(self, bytes: u64) -> Self {
        let kinds = [LLVMIsALoadInst, LLVMIsAStoreInst, LLVMIsAAllocaInst, LLVMIsAGlobalVariable];
        assert!(kinds.iter().any(|&kind| self.is(kind)));
        unsafe { LLVMSetAlignment(self.raw, bytes as u32) };
        self
    }

    /// Makes a load or a store volatile.
    pub fn volatile(self) -> Self {
        assert!(self.is(LLVMIsALoadInst) || self.is(LLVMIsAStoreInst));
        unsafe { LLVMSetVolatile(self.raw, 1) };
        self
    }

    /// Makes a load atomic, with no order.
    pub fn relaxed(self) -> Self {
        unsafe { LLVMSetOrdering(self.checked(LLVMIsALoadInst), RELAXED) };
        self
    }

    /// Whether this is a fence, or an atomic access that orders other accesses too.
    pub fn orders_memory(self) -> bool {
        use LLVMAtomicOrdering::*;
        let ordering = match self.opcode() {
            Opcode::LLVMAtomicCmpXchg => unsafe { LLVMGetCmpXchgSuccessOrdering(self.raw) },
            Opcode::LLVMLoad | Opcode::LLVMStore | Opcode::LLVMAtomicRMW => unsafe {
                LLVMGetOrdering(self.raw)
            },
            opcode => return opcode == Opcode::LLVMFence,
        };
        !matches!(
            ordering,
            LLVMAtomicOrderingNotAtomic | LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic
        )
    }

    /// For an `atomicrmw` that adds or subtracts a real, which of the two it does.
    pub fn atomic_arithmetic(self) -> Option<Opcode> {
        match self.is(LLVMIsAAtomicRMWInst).then(|| unsafe { LLVMGetAtomicRMWBinOp(self.raw) } as u32)? {
            op if op == LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpFAdd as u32 => Some(Opcode::LLVMFAdd),
            op if op == LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpFSub as u32 => Some(Opcode::LLVMFSub),
            _ => None,
        }
    }

    /// Whether this is an `atomicrmw` that leaves the same value when it is done twice.
    pub fn is_idempotent_update(self) -> bool {
        use LLVMAtomicRMWBinOp::*;
        let idempotent = [
            LLVMAtomicRMWBinOpXchg,
            LLVMAtomicRMWBinOpAnd,
            LLVMAtomicRMWBinOpOr,
            LLVMAtomicRMWBinOpMax,
            LLVMAtomicRMWBinOpMin,
            LLVMAtomicRMWBinOpUMax,
            LLVMAtomicRMWBinOpUMin,
        ];
        self.is(LLVMIsAAtomicRMWInst) && idempotent.contains(&unsafe { LLVMGetAtomicRMWBinOp(self.raw) })
    }
}

/// Calls.
impl Value<'_> {
    pub fn is_call(self) -> bool {
        self.is(LLVMIsACallInst) || self.is(LLVMIsAInvokeInst)
    }

    /// The function that a call or an `invoke` names.
    pub fn named_callee(self) -> Option<Self> {
        self.is_call()
            .then(|| Self::of(unsafe { LLVMGetCalledValue(self.raw) }))
            .filter(|callee| callee.is(LLVMIsAFunction))
    }

    /// For a call with variable arguments, how many come before those.
    pub fn fixed_arguments(self) -> Option<usize> {
        let signature = self.is_call().then(|| unsafe { LLVMGetCalledFunctionType(self.raw) })?;
        unsafe { (LLVMIsFunctionVarArg(signature) != 0).then(|| LLVMCountParamTypes(signature) as usize) }
    }

    pub fn is_lifetime_marker(self) -> bool {
        self.named_callee().is_some_and(|callee| callee.name().starts_with("llvm.lifetime."))
    }

    /// Takes back a call's promise to leave its caller's locals alone.
    pub fn drop_tail_marker(self) {
        unsafe { LLVMSetTailCall(self.checked(LLVMIsACallInst), 0) }
    }

    /// Makes a call one that must reuse its caller's frame, or an ordinary one.
    pub fn set_must_tail(self, must: bool) {
        use LLVMTailCallKind::*;
        let kind = if must { LLVMTailCallKindMustTail } else { LLVMTailCallKindNone };
        unsafe { LLVMSetTailCallKind(self.checked(LLVMIsACallInst), kind) }
    }

    /// Empties the text of the inline assembly that this instruction calls, and keeps its constraints.
    pub fn blank_assembly(self) {
        let last = self.operands().len() - 1;
        let assembly = self.operands()[last].checked(LLVMIsAInlineAsm);
        let blank = unsafe {
            let (ty, mut length) = (LLVMGetInlineAsmFunctionType(assembly), 0);
            let constraints = LLVMGetInlineAsmConstraintString(assembly, &mut length);
            let dialect = LLVMInlineAsmDialect::LLVMInlineAsmDialectATT;
            LLVMGetInlineAsm(ty, c"".as_ptr(), 0, constraints, length, 1, 0, dialect, 0)
        };
        self.set_operand(last, Self::of(blank));
    }
}
