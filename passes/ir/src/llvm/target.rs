//! LLVM's targets: their data layouts and code generators.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::{Mutex, Once, PoisonError};

use llvm_sys::target::*;
pub use llvm_sys::target_machine::LLVMCodeGenOptLevel as CodegenLevel;
use llvm_sys::target_machine::*;

use super::{Error, Module, c_string, owned_buffer, owned_text};

/// What registers each target: first its name, and then its parts.
const TARGETS: &[&[unsafe extern "C" fn()]] = include!(concat!(env!("OUT_DIR"), "/targets.rs"));

pub struct TargetMachine {
    pub(super) raw: LLVMTargetMachineRef,
}

impl Drop for TargetMachine {
    fn drop(&mut self) {
        unsafe { LLVMDisposeTargetMachine(self.raw) }
    }
}

impl TargetMachine {
    pub fn host_triple() -> String {
        unsafe { owned_text(LLVMGetDefaultTargetTriple()) }
    }

    /// `triple` with its parts in LLVM's order and the missing ones filled in.
    pub fn normalize_triple(triple: &str) -> String {
        unsafe { owned_text(LLVMNormalizeTargetTriple(c_string(triple).as_ptr())) }
    }

    /// The generic processor of `triple`.
    pub fn for_triple(triple: &str) -> Result<Self, Error> {
        Self::new(triple, "", "", CodegenLevel::LLVMCodeGenLevelDefault, LLVMRelocMode::LLVMRelocDefault)
    }

    /// A generator of position-independent code for `triple`.
    pub fn for_codegen(triple: &str, cpu: &str, features: &str, level: CodegenLevel) -> Result<Self, Error> {
        Self::new(triple, cpu, features, level, LLVMRelocMode::LLVMRelocPIC)
    }

    fn new(
        triple: &str,
        cpu: &str,
        features: &str,
        level: CodegenLevel,
        relocation: LLVMRelocMode,
    ) -> Result<Self, Error> {
        let [triple, cpu, features] = [triple, cpu, features].map(c_string);
        let target = registered_target(&triple)?;
        unsafe {
            let model = LLVMCodeModel::LLVMCodeModelDefault;
            let [triple, cpu, features] = [&triple, &cpu, &features].map(|text| text.as_ptr());
            let raw = LLVMCreateTargetMachine(target, triple, cpu, features, level, relocation, model);
            if raw.is_null() {
                Err(Error("LLVM has no code generator for this target".into()))
            } else {
                Ok(Self { raw })
            }
        }
    }

    /// Gives `module` this target's triple and data layout.
    pub fn adopt(&self, module: &Module) {
        unsafe {
            module.set_triple(&owned_text(LLVMGetTargetMachineTriple(self.raw)));
            let layout = LLVMCreateTargetDataLayout(self.raw);
            LLVMSetModuleDataLayout(module.raw, layout);
            LLVMDisposeTargetData(layout);
        }
    }

    /// Generates an object file. The code generator changes the module as it goes.
    pub fn compile(&self, module: &mut Module) -> Result<Vec<u8>, Error> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        let kind = LLVMCodeGenFileType::LLVMObjectFile;
        let object = unsafe {
            if LLVMTargetMachineEmitToMemoryBuffer(self.raw, module.raw, kind, &mut message, &mut buffer) != 0
            {
                return Err(Error(owned_text(message)));
            }
            owned_buffer(buffer)
        };
        module.context.take_errors().map(|()| object)
    }
}

/// Registering every target's parts would take a tenth of a small command's time, so it stops at this one.
fn registered_target(triple: &CStr) -> Result<LLVMTargetRef, Error> {
    static NAMES: Once = Once::new();
    static COMPLETE: Mutex<usize> = Mutex::new(0);
    NAMES.call_once(|| TARGETS.iter().for_each(|target| unsafe { target[0]() }));
    let (mut target, mut message) = (null_mut(), null_mut());
    if unsafe { LLVMGetTargetFromTriple(triple.as_ptr(), &mut target, &mut message) } != 0 {
        return Err(Error(unsafe { owned_text(message) }));
    }
    let mut complete = COMPLETE.lock().unwrap_or_else(PoisonError::into_inner);
    while *complete < TARGETS.len() && unsafe { LLVMTargetHasTargetMachine(target) } == 0 {
        TARGETS[*complete][1..].iter().for_each(|part| unsafe { part() });
        *complete += 1;
    }
    Ok(target)
}
