//! The edits that free a module from its linker and its processor, so that it can run elsewhere.

use llvm_sys::core::*;
use llvm_sys::{LLVMInlineAsmDialect, LLVMTailCallKind};

use super::{Module, Value};

impl Module<'_> {
    pub fn remove_assembly(&self) {
        unsafe { LLVMSetModuleInlineAsm2(self.raw, c"".as_ptr(), 0) }
    }
}

impl<'c> Value<'c> {
    /// Makes a thread-local variable an ordinary one.
    pub fn share_between_threads(self) {
        unsafe { LLVMSetThreadLocal(self.checked(LLVMIsAGlobalVariable), 0) }
    }

    /// Deletes a global variable that nothing uses.
    pub fn erase_global(self) {
        assert!(!self.is_used(), "erasing a global that is in use");
        unsafe { LLVMDeleteGlobal(self.checked(LLVMIsAGlobalVariable)) }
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

    /// Makes a call one that must reuse its caller's frame, or an ordinary one.
    pub fn set_must_tail(self, must: bool) {
        use LLVMTailCallKind::*;
        let kind = if must { LLVMTailCallKindMustTail } else { LLVMTailCallKindNone };
        unsafe { LLVMSetTailCallKind(self.checked(LLVMIsACallInst), kind) }
    }

    pub fn make_volatile(self) {
        unsafe { LLVMSetVolatile(self.checked(LLVMIsALoadInst), 1) }
    }
}
