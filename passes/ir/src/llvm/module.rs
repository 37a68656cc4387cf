//! An owned module: printing, verifying, linking, running LLVM's passes, and its symbols.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::ptr::null_mut;

use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use llvm_sys::comdat::LLVMSetComdat;
use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMStripModuleDebugInfo;
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMGetErrorMessage};
use llvm_sys::linker::LLVMLinkModules2;
use llvm_sys::prelude::*;
use llvm_sys::transforms::pass_builder::*;

use super::{
    Context, Error, Linkage, Position, TargetMachine, Type, Value, borrowed_text, c_string, counted_text,
    list, owned_buffer, owned_text,
};

pub struct Module<'c> {
    pub(super) raw: LLVMModuleRef,
    pub(super) context: &'c Context,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PassOptions {
    pub verify_each: bool,
    /// Optimise for a scalar, in-order core: neither vectorise nor unroll partially.
    pub scalar: bool,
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

    /// The nodes of some named metadata, each as its strings.
    pub fn notes(&self, name: &str) -> Vec<Vec<String>> {
        let name = c_string(name);
        unsafe {
            let mut nodes =
                vec![null_mut(); LLVMGetNamedMetadataNumOperands(self.raw, name.as_ptr()) as usize];
            LLVMGetNamedMetadataOperands(self.raw, name.as_ptr(), nodes.as_mut_ptr());
            let strings = |node| {
                let mut operands = vec![null_mut(); LLVMGetMDNodeNumOperands(node) as usize];
                LLVMGetMDNodeOperands(node, operands.as_mut_ptr());
                let text = |operand| counted_text(|length| LLVMGetMDString(operand, length));
                operands.into_iter().filter(|operand| !operand.is_null()).map(text).collect()
            };
            nodes.into_iter().map(strings).collect()
        }
    }

    pub fn add_note(&self, name: &str, strings: &[String]) {
        unsafe {
            let context = LLVMGetModuleContext(self.raw);
            let string = |text: &String| LLVMMDStringInContext2(context, text.as_ptr().cast(), text.len());
            let mut operands: Vec<_> = strings.iter().map(string).collect();
            let node = LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
            LLVMAddNamedMetadataOperand(
                self.raw,
                c_string(name).as_ptr(),
                LLVMMetadataAsValue(context, node),
            );
        }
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

    pub fn strip_debug_info(&mut self) {
        unsafe { LLVMStripModuleDebugInfo(self.raw) };
    }

    /// The files that the code came from: each as locations name it, and the folder that the name is relative to.
    pub fn source_files(&self) -> BTreeSet<(String, String)> {
        let (mut files, mut seen) = (BTreeSet::new(), BTreeSet::new());
        for function in self.functions() {
            let instructions = function.blocks().into_iter().flat_map(|block| block.instructions());
            for Value { raw, .. } in instructions.chain([function]) {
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
        self.unsplit();
        other.unsplit();
        // The linker frees `other`, and reports a failure as a diagnostic.
        let other = std::mem::ManuallyDrop::new(other);
        unsafe { LLVMLinkModules2(self.raw, other.raw) };
        self.context.take_errors()
    }

    /// `-flto` and `-flto=thin` give this flag values that the linker refuses to mix. It concerns only the file.
    fn unsplit(&self) {
        const FLAGS: &CStr = c"llvm.module.flags";
        unsafe {
            let mut flags =
                vec![null_mut(); LLVMGetNamedMetadataNumOperands(self.raw, FLAGS.as_ptr()) as usize];
            LLVMGetNamedMetadataOperands(self.raw, FLAGS.as_ptr(), flags.as_mut_ptr());
            for flag in flags.into_iter().filter(|&flag| LLVMGetMDNodeNumOperands(flag) == 3) {
                let mut parts = [null_mut(); 3];
                LLVMGetMDNodeOperands(flag, parts.as_mut_ptr());
                if counted_text(|length| LLVMGetMDString(parts[1], length)) == "EnableSplitLTOUnit" {
                    let zero = LLVMConstInt(LLVMInt32TypeInContext(self.context.raw), 0, 0);
                    LLVMReplaceMDNodeOperandWith(flag, 2, LLVMValueAsMetadata(zero));
                }
            }
        }
    }

    /// Runs a pipeline of LLVM's own passes, with the costs of the module's target if LLVM has it.
    pub fn run_passes(&mut self, pipeline: &str, options: PassOptions) -> Result<(), Error> {
        if options.scalar {
            return self
                .as_scalar(|module| module.run_passes(pipeline, PassOptions { scalar: false, ..options }));
        }
        self.run_on(None, pipeline, options)
    }

    /// Runs a pipeline of function passes on one function. Only the handles into its body die.
    pub fn run_function_passes(&self, function: Value<'c>, pipeline: &str) -> Result<(), Error> {
        self.run_on(Some(function), pipeline, PassOptions::default())
    }

    fn run_on(&self, function: Option<Value<'c>>, pipeline: &str, options: PassOptions) -> Result<(), Error> {
        let (target, pipeline) = (TargetMachine::for_triple(&self.triple()).ok(), c_string(pipeline));
        unsafe {
            let raw_options = LLVMCreatePassBuilderOptions();
            LLVMPassBuilderOptionsSetVerifyEach(raw_options, options.verify_each.into());
            let raw_target = target.as_ref().map_or(null_mut(), |target| target.raw);
            let error = match function.map(|function| function.checked(LLVMIsAFunction)) {
                Some(function) => {
                    LLVMRunPassesOnFunction(function, pipeline.as_ptr(), raw_target, raw_options)
                }
                None => LLVMRunPasses(self.raw, pipeline.as_ptr(), raw_target, raw_options),
            };
            LLVMDisposePassBuilderOptions(raw_options);
            if !error.is_null() {
                let message = LLVMGetErrorMessage(error);
                let text = borrowed_text(message);
                LLVMDisposeErrorMessage(message);
                return Err(Error(text));
            }
        }
        self.context.take_errors()
    }

    /// Lends every function the attributes of a scalar core. LLVM's own options would do the same, but
    /// for the rest of the process, which may go on to another machine.
    fn as_scalar<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        // `default<O2>` turns the vectorisers on whatever the tuning options say, but both heed this.
        const NO_VECTORS: &str = "noimplicitfloat";
        const LENT: &str = "kerf-scalar";
        // x86 unrolls partially to fill a processor's loop buffer, and this processor has none.
        const IN_ORDER_X86: &str = "i586";
        const TUNING: &str = "tune-cpu";
        const OWN_TUNING: &str = "kerf-tune-cpu";
        let is_x86 = self.triple().starts_with("x86_64");
        for function in self.functions().into_iter().filter(|function| !function.is_declaration()) {
            if !function.has_attribute(Position::Function, NO_VECTORS) {
                function.add_attribute(Position::Function, NO_VECTORS);
                function.add_string_attribute(Position::Function, LENT, "");
            }
            if is_x86 {
                let own = function.string_attribute(Position::Function, TUNING).unwrap_or_default();
                function.add_string_attribute(Position::Function, OWN_TUNING, &own);
                function.add_string_attribute(Position::Function, TUNING, IN_ORDER_X86);
            }
        }
        let result = run(self);
        for function in self.functions() {
            if function.has_attribute(Position::Function, LENT) {
                function.remove_attribute(Position::Function, NO_VECTORS);
                function.remove_attribute(Position::Function, LENT);
            }
            if let Some(own) = function.string_attribute(Position::Function, OWN_TUNING) {
                function.remove_attribute(Position::Function, OWN_TUNING);
                function.remove_attribute(Position::Function, TUNING);
                if !own.is_empty() {
                    function.add_string_attribute(Position::Function, TUNING, &own);
                }
            }
        }
        result
    }

    /// Makes the module a whole program: every definition becomes internal, except those that `keep`
    /// accepts by name. Nothing is deleted.
    pub fn close(&self, keep: impl Fn(&str) -> bool) {
        for symbol in [self.functions(), self.globals(), self.aliases()].concat() {
            let name = symbol.name();
            let elsewhere =
                symbol.is_declaration() || symbol.linkage() == Linkage::LLVMAvailableExternallyLinkage;
            if elsewhere || name.starts_with("llvm.") || keep(&name) {
                continue;
            }
            if symbol.linkage() != Linkage::LLVMPrivateLinkage {
                symbol.set_linkage(Linkage::LLVMInternalLinkage);
            }
            if !unsafe { LLVMIsAGlobalObject(symbol.raw) }.is_null() {
                unsafe { LLVMSetComdat(symbol.raw, null_mut()) }
            }
        }
    }

    pub fn functions(&self) -> Vec<Value<'c>> {
        Value::all(unsafe { list(LLVMGetFirstFunction(self.raw), LLVMGetNextFunction) })
    }

    pub fn globals(&self) -> Vec<Value<'c>> {
        Value::all(unsafe { list(LLVMGetFirstGlobal(self.raw), LLVMGetNextGlobal) })
    }

    pub fn aliases(&self) -> Vec<Value<'c>> {
        Value::all(unsafe { list(LLVMGetFirstGlobalAlias(self.raw), LLVMGetNextGlobalAlias) })
    }

    pub fn function(&self, name: &str) -> Option<Value<'c>> {
        Value::new(unsafe { LLVMGetNamedFunctionWithLength(self.raw, name.as_ptr().cast(), name.len()) })
    }

    pub fn global(&self, name: &str) -> Option<Value<'c>> {
        Value::new(unsafe { LLVMGetNamedGlobalWithLength(self.raw, name.as_ptr().cast(), name.len()) })
    }

    /// Adds a function with no body. LLVM changes a name that is taken.
    pub fn add_function(&self, name: &str, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMAddFunction(self.raw, c_string(name).as_ptr(), ty.raw) })
    }

    /// Adds a global with no initializer. LLVM changes a name that is taken.
    pub fn add_global(&self, name: &str, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMAddGlobal(self.raw, ty.raw, c_string(name).as_ptr()) })
    }

    /// Declares the intrinsic `name`, such as `llvm.umin`, for the types on which it is overloaded.
    pub fn intrinsic(&self, name: &str, overloads: &[Type<'c>]) -> Value<'c> {
        let mut types: Vec<_> = overloads.iter().map(|ty| ty.raw).collect();
        unsafe {
            let id = LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len());
            assert_ne!(id, 0, "{name} is not an intrinsic");
            Value::of(LLVMGetIntrinsicDeclaration(self.raw, id, types.as_mut_ptr(), types.len()))
        }
    }
}
