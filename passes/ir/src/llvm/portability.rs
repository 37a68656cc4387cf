//! The edits that free a module from its linker and its processor, so that it can run elsewhere.

use llvm_sys::core::*;
use llvm_sys::prelude::LLVMValueRef;
use llvm_sys::{LLVMInlineAsmDialect, LLVMTailCallKind};

use super::{Module, Value};

// The C API lacks it. Its first parameter is a pointer and a length.
unsafe extern "C" {
    #[link_name = "_ZN4llvm37convertUsersOfConstantsToInstructionsENS_8ArrayRefIPNS_8ConstantEEEPNS_8FunctionEbb"]
    fn expand_expressions(
        constants: &LLVMValueRef,
        count: usize,
        only_in: LLVMValueRef,
        removes_dead: bool,
        includes_self: bool,
    ) -> bool;
}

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

    pub fn make_writable(self) {
        unsafe { LLVMSetGlobalConstant(self.checked(LLVMIsAGlobalVariable), 0) }
    }

    /// The instructions that use this constant. Expressions in between become instructions first.
    pub fn instructions_using(self) -> Vec<Self> {
        unsafe {
            expand_expressions(&self.checked(LLVMIsAConstant), 1, std::ptr::null_mut(), true, false);
            let uses = super::list(LLVMGetFirstUse(self.raw), LLVMGetNextUse);
            let users = uses.into_iter().map(|place| Self::of(LLVMGetUser(place)));
            users.filter(|user| user.is(LLVMIsAInstruction)).collect()
        }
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

impl<'c> super::Builder<'c> {
    pub fn load_unaligned(&self, ty: super::Type<'c>, pointer: Value<'c>) -> Value<'c> {
        let load = self.load(ty, pointer);
        unsafe { LLVMSetAlignment(load.raw, 1) };
        load
    }
}
