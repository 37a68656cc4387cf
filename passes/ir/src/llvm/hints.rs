//! Branch weights, opaque copies and thread-locals, for passes that add rare paths and redundancy.

use llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT;
use llvm_sys::core::*;

use super::{Builder, Type, Value};

impl Value<'_> {
    /// Sets the odds of a conditional branch.
    pub fn set_odds(self, taken: u32, not_taken: u32) {
        let word = Type::of(unsafe { LLVMInt32TypeInContext(self.raw_context()) });
        self.set_labelled_metadata(
            "prof",
            "branch_weights",
            &[taken, not_taken].map(|odds| word.int(odds.into())),
        );
    }

    pub fn make_thread_local(self) {
        unsafe { LLVMSetThreadLocal(self.checked(LLVMIsAGlobalVariable), 1) }
    }
}

impl<'c> Builder<'c> {
    /// A move of a value that fits a register, which no code generator sees through.
    pub fn opaque_copy(&self, value: Value<'c>) -> Value<'c> {
        let (signature, text, constraints) = (value.ty().function(&[value.ty()]), "# copy", "=r,0");
        let (start, limits) = (text.as_ptr().cast(), constraints.as_ptr().cast());
        let assembly = Value::of(unsafe {
            LLVMGetInlineAsm(
                signature.raw,
                start,
                text.len(),
                limits,
                constraints.len(),
                0,
                0,
                LLVMInlineAsmDialectATT,
                0,
            )
        });
        self.call_pointer(signature, assembly, &[value])
    }

    /// Like [`Self::only_if`], for a condition that hardly ever holds.
    pub fn rarely(&self, condition: Value<'c>, anchor: Value<'c>, then: impl FnOnce(Value<'c>)) -> Value<'c> {
        let head = anchor.block();
        self.only_if(condition, anchor, then);
        head.terminator().set_odds(1, 127);
        head.terminator()
    }
}
