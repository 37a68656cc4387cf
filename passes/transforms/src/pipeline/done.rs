//! Which of kerf's passes a module has had, so that running one again changes nothing.
//!
//! A second run could otherwise spend a fresh budget, or unroll its own loops again. The record holds for the code
//! and the machine that its hash covers; after any edit or link the passes run as on any other module.

use std::hash::BuildHasher;

use fnv::FnvBuildHasher;
use kerf_ir::annotation::{DONE, VERSION};
use kerf_ir::llvm::Module;
use kerf_ir::{FunctionAttributes, Op, Program};
use kerf_machine::Machine;

/// Stands among the passes if the module was closed before them.
pub const CLOSING: &str = "--whole-program";

fn hash(module: &Module, machine: &Machine) -> String {
    let machine = serde_json::to_string(machine).expect("a machine is plain data");
    format!("{:016x}", FnvBuildHasher::default().hash_one((as_read_back(module), machine)))
}

/// LLVM's readers take from an intrinsic the `mustprogress` that its optimiser infers from `willreturn`.
fn as_read_back(module: &Module) -> Program {
    let mut program = module.read().0;
    let infer = |attributes: &mut FunctionAttributes| attributes.must_progress |= attributes.will_return;
    for function in program.functions.ids() {
        infer(&mut program.functions[function].attributes);
    }
    for inst in program.insts.ids() {
        if let Op::Call(call) = &mut program.insts[inst].op {
            infer(&mut call.attributes);
        }
    }
    program
}

pub fn read(module: &Module, machine: &Machine) -> Vec<String> {
    match module.notes(DONE).last().map(Vec::as_slice) {
        Some([version, known, passes @ ..]) if version == VERSION && *known == hash(module, machine) => {
            passes.to_vec()
        }
        _ => Vec::new(),
    }
}

pub fn write(module: &Module, machine: &Machine, passes: &[String]) {
    module.add_note(DONE, &[&[VERSION.to_owned(), hash(module, machine)], passes].concat());
}
