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
        _ => {}
    }
}

impl Default for Context {
    fn default() -> Self {
        let diagnostics = Box::<RefCell<Diagnostics>>::default();
        unsafe {
            let raw = LLVMContextCreate();
            LLVMContextSetDiagnosticHandler(raw, Some(collect), (&raw const *diagnostics).cast_mut().cast());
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

    /// Fails with the errors that LLVM has reported since the last call.
    pub(super) fn take_errors(&self) -> Result<(), Error> {
        let errors = std::mem::take(&mut self.diagnostics.borrow_mut().errors);
        if errors.is_empty() { Ok(()) } else { Err(Error(errors.join("\n"))) }
    }
}

pub(super) fn metadata_kind(context: LLVMContextRef, name: &str) -> u32 {
    unsafe { LLVMGetMDKindIDInContext(context, name.as_ptr().cast(), name.len() as u32) }
}
