//! Running LLVM's own passes.

use std::ptr::null_mut;

use llvm_sys::core::LLVMIsAFunction;
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMGetErrorMessage};
use llvm_sys::support::LLVMParseCommandLineOptions;
use llvm_sys::transforms::pass_builder::*;

use super::{Context, Error, Module, Position, TargetMachine, Value, borrowed_text, c_string};

#[derive(Clone, Copy, Debug, Default)]
pub struct PassOptions {
    pub verify_each: bool,
    /// Optimise for a scalar, in-order core: neither vectorise nor unroll partially.
    pub scalar: bool,
}

/// Makes LLVM's passes give remarks, for the rest of the process. Each filter pairs the name of one of
/// LLVM's `pass-remarks` options with a regular expression over pass names.
pub fn enable_remarks(filters: &[(&str, &str)]) {
    let options = filters.iter().map(|(option, pattern)| c_string(&format!("-{option}={pattern}")));
    let words: Vec<_> = [c_string("kerf")].into_iter().chain(options).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    unsafe { LLVMParseCommandLineOptions(pointers.len() as i32, pointers.as_ptr(), c"".as_ptr()) }
}

impl Context {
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
}

impl<'c> Module<'c> {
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
}
