//! Whole functions: copying and deleting them, and what the linker and the processor are told of them.

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMCallConv, LLVMUnnamedAddr};

use super::attributes::builtin_kind;
use super::{Linkage, Module, Position, Value, ValueMap, borrowed_text, owned_text};

// Methods that the C API lacks. They take only pointers, and a library in which they changed would fail to link.
unsafe extern "C" {
    #[link_name = "_ZN4llvm8Function18copyAttributesFromEPKS0_"]
    fn copy_attributes(function: LLVMValueRef, original: LLVMValueRef);
    #[link_name = "_ZN4llvm14GlobalVariable18copyAttributesFromEPKS0_"]
    fn copy_variable_attributes(variable: LLVMValueRef, original: LLVMValueRef);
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

impl Value<'_> {
    /// Deletes a function that nothing uses.
    pub fn erase_function(self) {
        assert!(!self.is_used(), "erasing a function that is in use");
        unsafe { LLVMDeleteFunction(self.checked(LLVMIsAFunction)) }
    }

    /// Empty if the symbol names none.
    pub fn section(self) -> String {
        unsafe { borrowed_text(LLVMGetSection(self.checked(LLVMIsAGlobalValue))) }
    }

    /// The section that `#pragma clang section` gives a variable.
    pub(super) fn section_by_pragma(self) -> Option<String> {
        let initializer = Self::new(unsafe { LLVMGetInitializer(self.checked(LLVMIsAGlobalVariable)) })?;
        if unsafe { LLVMIsGlobalConstant(self.raw) != 0 || LLVMIsThreadLocal(self.raw) != 0 } {
            return None;
        }
        // The C API cannot read a variable's attributes, but prints them with its module.
        let text = unsafe {
            let scratch = LLVMModuleCreateWithNameInContext(c"".as_ptr(), self.raw_context());
            let stand_in = LLVMAddGlobal(scratch, self.ty().raw, c"".as_ptr());
            copy_variable_attributes(stand_in, self.raw);
            let text = owned_text(LLVMPrintModuleToString(scratch));
            LLVMDisposeModule(scratch);
            text
        };
        let named = |kind: &str| text.split_once(&format!("\"{kind}-section\"=\""))?.1.split('"').next();
        let is_zero = initializer.is_undefined() || unsafe { LLVMIsNull(initializer.raw) } != 0;
        named("bss").filter(|_| is_zero).or_else(|| named("data")).map(str::to_owned)
    }

    /// Whether a program may compare the symbol's address with another module's.
    pub fn has_identity(self) -> bool {
        let mark = unsafe { LLVMGetUnnamedAddress(self.checked(LLVMIsAGlobalValue)) };
        mark == LLVMUnnamedAddr::LLVMNoUnnamedAddr
    }

    /// Whether the function returns as from an interrupt.
    pub fn handles_interrupts(self) -> bool {
        use LLVMCallConv::*;
        let convention = unsafe { LLVMGetFunctionCallConv(self.checked(LLVMIsAFunction)) };
        [LLVMMSP430INTRCallConv, LLVMX86INTRCallConv, LLVMAVRINTRCallConv, LLVMAVRSIGNALCallConv]
            .into_iter()
            .any(|special| convention == special as u32)
            || ["interrupt", "signal"].iter().any(|name| self.has_attribute(Position::Function, name))
    }

    /// Gives a function `memory(read)`.
    pub fn promise_only_to_read(self) {
        /// The lower of each kind of memory's two bits.
        const READ_ALL: u64 = 0x555;
        let kind = builtin_kind("memory").expect("LLVM knows the attribute");
        self.attach(Position::Function, unsafe {
            LLVMCreateEnumAttribute(self.raw_context(), kind, READ_ALL)
        });
    }

    /// Whether this is an `atomicrmw` that leaves the same value when it is done twice.
    pub fn is_idempotent_update(self) -> bool {
        use llvm_sys::LLVMAtomicRMWBinOp::*;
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
