//! An owned module: printing, verifying and linking it.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::ptr::null_mut;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMStripModuleDebugInfo;
use llvm_sys::linker::LLVMLinkModules2;
use llvm_sys::prelude::*;

use super::{Context, Error, Value, borrowed_text, c_string, counted_text, owned_buffer, owned_text};

pub struct Module<'c> {
    pub(super) raw: LLVMModuleRef,
    pub(super) context: &'c Context,
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        unsafe { LLVMDisposeModule(self.raw) }
    }
}

impl Clone for Module<'_> {
    fn clone(&self) -> Self {
        Self { raw: unsafe { LLVMCloneModule(self.raw) }, context: self.context }
    }
}

impl<'c> Module<'c> {
    pub fn context(&self) -> &'c Context {
        self.context
    }

    pub fn to_text(&self) -> Vec<u8> {
        unsafe {
            let text = LLVMPrintModuleToString(self.raw);
            let bytes = CStr::from_ptr(text).to_bytes().to_vec();
            LLVMDisposeMessage(text);
            bytes
        }
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        unsafe { owned_buffer(LLVMWriteBitcodeToMemoryBuffer(self.raw)) }
    }

    pub fn verify(&self) -> Result<(), Error> {
        let mut message = null_mut();
        let action = LLVMVerifierFailureAction::LLVMReturnStatusAction;
        let failed = unsafe { LLVMVerifyModule(self.raw, action, &mut message) } != 0;
        let message = unsafe { owned_text(message) };
        if failed { Err(Error(message.trim_end().to_owned())) } else { Ok(()) }
    }

    pub fn triple(&self) -> String {
        unsafe { borrowed_text(LLVMGetTarget(self.raw)) }
    }

    pub fn set_triple(&self, triple: &str) {
        unsafe { LLVMSetTarget(self.raw, c_string(triple).as_ptr()) }
    }

    pub fn data_layout(&self) -> String {
        unsafe { borrowed_text(LLVMGetDataLayoutStr(self.raw)) }
    }

    pub fn remove_assembly(&self) {
        unsafe { LLVMSetModuleInlineAsm2(self.raw, c"".as_ptr(), 0) }
    }

    pub fn strip_debug_info(&mut self) {
        unsafe { LLVMStripModuleDebugInfo(self.raw) };
    }

    /// The files that the code came from: each as locations name it, and the folder that the name is relative to.
    pub fn source_files(&self) -> BTreeSet<(String, String)> {
        let (mut files, mut seen) = (BTreeSet::new(), BTreeSet::new());
        for function in self.functions() {
            for Value { raw, .. } in function.instructions().chain([function]) {
                let name = |length| unsafe { LLVMGetDebugLocFilename(raw, length) };
                let folder = |length| unsafe { LLVMGetDebugLocDirectory(raw, length) };
                // LLVM keeps one copy of each string.
                if unsafe { LLVMGetDebugLocLine(raw) } != 0 && seen.insert((name(&mut 0), folder(&mut 0))) {
                    files.insert(unsafe { (counted_text(name), counted_text(folder)) });
                }
            }
        }
        files
    }

    pub fn link(&mut self, other: Module<'c>) -> Result<(), Error> {
        // The linker would warn that no layout differs from ours.
        if other.data_layout().is_empty() {
            unsafe { LLVMSetDataLayout(other.raw, LLVMGetDataLayoutStr(self.raw)) }
        }
        // `-flto` and `-flto=thin` give this flag values that the linker refuses to mix. It concerns only the file.
        [&*self, &other].into_iter().for_each(|module| module.clear_flag("EnableSplitLTOUnit"));
        // The linker frees `other`, and reports a failure as a diagnostic.
        let other = std::mem::ManuallyDrop::new(other);
        unsafe { LLVMLinkModules2(self.raw, other.raw) };
        self.context.take_errors()
    }
}
