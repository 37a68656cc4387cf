//! What code that is spread over threads needs: ordered accesses, raw addresses, and tidying what was made.

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAtomicOrdering, LLVMUnnamedAddr};

use super::{Builder, Linkage, Module, Type, Value};

const RELAXED: LLVMAtomicOrdering = LLVMAtomicOrdering::LLVMAtomicOrderingMonotonic;

unsafe extern "C" {
    /// A method that the C API lacks. It takes only the instruction.
    #[link_name = "_ZN4llvm11Instruction25dropPoisonGeneratingFlagsEv"]
    fn drop_poison_flags(inst: LLVMValueRef);
}

impl<'c> Value<'c> {
    pub fn is_lifetime_marker(self) -> bool {
        self.is_call()
            && self.operands().last().is_some_and(|callee| callee.name().starts_with("llvm.lifetime."))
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

    /// Takes back a call's promise to leave its caller's locals alone.
    pub fn drop_tail_marker(self) {
        unsafe { LLVMSetTailCall(self.checked(LLVMIsACallInst), 0) }
    }

    /// Removes `nsw` and the other flags that make a result poison.
    pub fn allow_wrapping(self) {
        unsafe { drop_poison_flags(self.checked(LLVMIsAInstruction)) }
    }
}

impl<'c> Builder<'c> {
    /// Stores `new` if memory holds `expected`, atomically and with no order. Says whether it did.
    pub fn replace_if(&self, pointer: Value<'c>, expected: Value<'c>, new: Value<'c>) -> Value<'c> {
        unsafe {
            let pair =
                LLVMBuildAtomicCmpXchg(self.raw, pointer.raw, expected.raw, new.raw, RELAXED, RELAXED, 0);
            Value::of(LLVMBuildExtractValue(self.raw, pair, 1, c"".as_ptr()))
        }
    }
}

impl<'c> Module<'c> {
    /// Adds a private constant that holds `text` and a NUL.
    pub fn add_text(&self, name: &str, text: &str) -> Value<'c> {
        let text = Value::of(unsafe {
            LLVMConstStringInContext2(self.context.raw, text.as_ptr().cast(), text.len(), 0)
        });
        let global = self.add_variable(name, text.ty());
        global.set_initializer(text);
        global.set_linkage(Linkage::LLVMPrivateLinkage);
        unsafe {
            LLVMSetGlobalConstant(global.raw, 1);
            LLVMSetUnnamedAddress(global.raw, LLVMUnnamedAddr::LLVMGlobalUnnamedAddr);
        }
        global
    }

    /// Adds an internal variable that starts as zero.
    pub fn add_variable(&self, name: &str, ty: Type<'c>) -> Value<'c> {
        let global = self.add_global(name, ty);
        global.set_initializer(ty.zero());
        global.set_linkage(Linkage::LLVMInternalLinkage);
        global
    }
}
