//! Variables whose accesses are sent elsewhere: padding them, describing them to other modules, and the tables
//! that say where to go.

use llvm_sys::LLVMVisibility;
use llvm_sys::core::*;
use llvm_sys::target::{LLVMGetModuleDataLayout, LLVMPreferredAlignmentOfGlobal};

use super::context::metadata_kind;
use super::{Builder, Context, Linkage, Module, Value, c_string};

impl Context {
    pub fn constant_struct<'c>(&'c self, fields: &[Value<'c>]) -> Value<'c> {
        let mut fields: Vec<_> = fields.iter().map(|field| field.checked(LLVMIsAConstant)).collect();
        Value::of(unsafe { LLVMConstStructInContext(self.raw, fields.as_mut_ptr(), fields.len() as u32, 0) })
    }
}

impl Value<'_> {
    /// Keeps a symbol within its program or shared library.
    pub fn hide(self) {
        unsafe { LLVMSetVisibility(self.checked(LLVMIsAGlobalValue), LLVMVisibility::LLVMHiddenVisibility) }
    }

    pub fn is_thread_local(self) -> bool {
        unsafe { LLVMIsThreadLocal(self.checked(LLVMIsAGlobalVariable)) != 0 }
    }

    /// Gives a load a type that no typed access under this root of TBAA's can alias, not even a character's.
    pub fn set_own_type(self, root: &str, name: &str) {
        let context = self.raw_context();
        unsafe {
            let text = |text: &str| LLVMMDStringInContext2(context, text.as_ptr().cast(), text.len());
            let node = |parts: &mut [_]| LLVMMDNodeInContext2(context, parts.as_mut_ptr(), parts.len());
            let zero = LLVMValueAsMetadata(LLVMConstInt(LLVMInt64TypeInContext(context), 0, 0));
            let ty = node(&mut [text(name), node(&mut [text(root)]), zero]);
            let tag = LLVMMetadataAsValue(context, node(&mut [ty, ty, zero]));
            LLVMSetMetadata(self.checked(LLVMIsALoadInst), metadata_kind(context, "tbaa"), tag);
        }
    }
}

impl<'c> Builder<'c> {
    pub fn memset(&self, to: Value<'c>, byte: Value<'c>, bytes: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildMemSet(self.raw, to.raw, byte.raw, bytes.raw, 1) })
    }
}

impl<'c> Module<'c> {
    /// Puts unused bytes on both sides of a global that is defined here. Returns the alias that takes its place.
    pub fn pad_global(&self, global: Value<'c>) -> Value<'c> {
        let (raw, name, byte) =
            (global.checked(LLVMIsAGlobalVariable), global.name(), self.context.int_type(8));
        unsafe {
            let alignment = u64::from(LLVMPreferredAlignmentOfGlobal(LLVMGetModuleDataLayout(self.raw), raw));
            let mut fields = [byte.array(alignment).zero().raw, LLVMGetInitializer(raw), byte.zero().raw];
            let contents = Value::of(LLVMConstStructInContext(self.context.raw, fields.as_mut_ptr(), 3, 1));
            let padded = self.add_global(&format!("{name}.padded"), contents.ty()).aligned(alignment);
            padded.set_initializer(contents);
            padded.set_linkage(Linkage::LLVMInternalLinkage);
            let mut offset = self.context.int_type(64).int(alignment).raw;
            let start = LLVMConstInBoundsGEP2(byte.raw, padded.raw, &mut offset, 1);
            global.set_name("");
            let alias = LLVMAddAlias2(self.raw, global.symbol_type().raw, 0, start, c_string(&name).as_ptr());
            LLVMSetLinkage(alias, LLVMGetLinkage(raw));
            LLVMSetVisibility(alias, LLVMGetVisibility(raw));
            LLVMReplaceAllUsesWith(raw, alias);
            LLVMDeleteGlobal(raw);
            Value::of(alias)
        }
    }
}
