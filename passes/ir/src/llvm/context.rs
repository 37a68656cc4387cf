//! LLVM's context: the owner of types and constants, and the sink of diagnostics.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::null_mut;

use llvm_sys::LLVMDiagnosticSeverity;
use llvm_sys::core::*;
use llvm_sys::ir_reader::LLVMParseIRInContext2;
use llvm_sys::prelude::*;
use llvm_sys::support::LLVMParseCommandLineOptions;

use super::{Error, Module, PassOptions, TargetMachine, c_string, owned_text};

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
// library in which they changed would fail to link.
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

/// Makes LLVM's passes give remarks, for the rest of the process. Each filter pairs the name of one of
/// LLVM's `pass-remarks` options with a regular expression over pass names.
pub fn enable_remarks(filters: &[(&str, &str)]) {
    let options = filters.iter().map(|(option, pattern)| c_string(&format!("-{option}={pattern}")));
    let words: Vec<_> = [c_string("kerf")].into_iter().chain(options).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    unsafe { LLVMParseCommandLineOptions(pointers.len() as i32, pointers.as_ptr(), c"".as_ptr()) }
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

    /// The remarks that [`enable_remarks`] asked for, given since the last call.
    pub fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut self.diagnostics.borrow_mut().remarks)
    }

    /// Why LLVM would refuse a pipeline for the host, found without running any of it.
    pub fn check_pipeline(&self, pipeline: &str) -> Result<(), Error> {
        // LLVM reads the whole pipeline before it runs a pass, and stops at the first fault.
        const LAST: &str = "kerf-end-of-pipeline";
        let mut empty = self.parse(b"", "")?;
        empty.set_triple(&TargetMachine::host_triple());
        match empty.run_passes(&format!("{pipeline},{LAST}"), PassOptions::default()) {
            Err(error) if !error.0.contains(&format!("pass '{LAST}'")) => {
                Err(Error(error.0.replace(&format!(",{LAST}"), "")))
            }
            _ => Ok(()),
        }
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
