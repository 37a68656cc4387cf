//! LLVM's context: the owner of types and constants, and the sink of diagnostics.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::null_mut;

use llvm_sys::LLVMDiagnosticSeverity;
use llvm_sys::core::*;
use llvm_sys::ir_reader::LLVMParseIRInContext2;
use llvm_sys::prelude::*;

use super::{Error, Module, c_string, owned_text};

pub struct Context {
    pub(super) raw: LLVMContextRef,
    /// Boxed, because LLVM holds its address.
    diagnostics: Box<RefCell<Diagnostics>>,
}

#[derive(Default)]
struct Diagnostics {
    errors: Vec<String>,
    warnings: Vec<String>,
    remarks: Vec<String>,
}

// Two methods of `llvm::LLVMContext` that the C API lacks. They take only pointers and a flag, and a
// library in which they changed would fail to load.
unsafe extern "C" {
    #[link_name = "_ZN4llvm11LLVMContext26enableDebugTypeODRUniquingEv"]
    fn merge_equal_debug_types(context: LLVMContextRef);
    #[link_name = "_ZN4llvm11LLVMContext28setDiagnosticHandlerCallBackEPFvPKNS_14DiagnosticInfoEPvES4_b"]
    fn set_diagnostic_handler(
        context: LLVMContextRef,
        handler: extern "C" fn(LLVMDiagnosticInfoRef, *mut c_void),
        sink: *mut c_void,
        respect_filters: bool,
    );
}

/// LLVM's own handler prints errors and exits.
extern "C" fn collect(info: LLVMDiagnosticInfoRef, sink: *mut c_void) {
    let (sink, severity, text) = unsafe {
        let text = owned_text(LLVMGetDiagInfoDescription(info));
        (&*sink.cast::<RefCell<Diagnostics>>(), LLVMGetDiagInfoSeverity(info), text)
    };
    match severity {
        LLVMDiagnosticSeverity::LLVMDSError => sink.borrow_mut().errors.push(text),
        LLVMDiagnosticSeverity::LLVMDSWarning => sink.borrow_mut().warnings.push(text),
        LLVMDiagnosticSeverity::LLVMDSRemark => sink.borrow_mut().remarks.push(text),
        LLVMDiagnosticSeverity::LLVMDSNote => {}
    }
}

impl Default for Context {
    fn default() -> Self {
        let diagnostics = Box::<RefCell<Diagnostics>>::default();
        unsafe {
            let raw = LLVMContextCreate();
            merge_equal_debug_types(raw);
            set_diagnostic_handler(raw, collect, (&raw const *diagnostics).cast_mut().cast(), true);
            Self { raw, diagnostics }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        unsafe { LLVMContextDispose(self.raw) }
    }
}

impl Context {
    /// Parses text or bitcode, without verifying it. `name` becomes the module's identifier.
    pub fn parse(&self, bytes: &[u8], name: &str) -> Result<Module<'_>, Error> {
        let (mut module, mut message) = (null_mut(), null_mut());
        unsafe {
            let name = c_string(name);
            let buffer =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(bytes.as_ptr().cast(), bytes.len(), name.as_ptr());
            let failed = LLVMParseIRInContext2(self.raw, buffer, &mut module, &mut message) != 0;
            LLVMDisposeMemoryBuffer(buffer);
            if failed {
                return Err(Error(owned_text(message).trim_end().to_owned()));
            }
        }
        Ok(Module { raw: module, context: self })
    }

    /// The warnings that LLVM has given since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.diagnostics.borrow_mut().warnings)
    }

    /// The remarks that [`enable_remarks`](super::enable_remarks) asked for, given since the last call.
    pub fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut self.diagnostics.borrow_mut().remarks)
    }

    /// Fails with the errors that LLVM has reported since the last call.
    pub(super) fn take_errors(&self) -> Result<(), Error> {
        let errors = std::mem::take(&mut self.diagnostics.borrow_mut().errors);
        if errors.is_empty() { Ok(()) } else { Err(Error(errors.join("\n"))) }
    }
}
