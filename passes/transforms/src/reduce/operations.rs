//! What an instruction or a function does to reals and with threads, told from LLVM's handles alone. That is cheap
//! enough to ask of a whole module before any of it is read.

use kerf_ir::llvm::{Opcode, Value};
use rustc_hash::FxHashSet;

pub fn callee_name(inst: Value) -> String {
    inst.named_callee().map(Value::name).unwrap_or_default()
}

pub fn is_addition(inst: Value) -> bool {
    pub const INTRINSICS: [&str; 6] = [
        "llvm.fmuladd.",
        "llvm.fma.",
        "llvm.vector.reduce.fadd.",
        "llvm.experimental.constrained.fadd.",
        "llvm.experimental.constrained.fsub.",
        "llvm.experimental.constrained.fmuladd.",
    ];
    match inst.opcode() {
        Opcode::LLVMFAdd | Opcode::LLVMFSub => true,
        Opcode::LLVMAtomicRMW => inst.atomic_arithmetic().is_some(),
        Opcode::LLVMCall => {
            let name = callee_name(inst);
            INTRINSICS.iter().any(|family| name.starts_with(family))
        }
        _ => false,
    }
}

pub fn rounds(inst: Value) -> bool {
    pub const STRICT: [&str; 3] = ["fmul.", "fdiv.", "fma."];
    is_addition(inst)
        || matches!(inst.opcode(), Opcode::LLVMFMul | Opcode::LLVMFDiv)
        || callee_name(inst)
            .strip_prefix("llvm.experimental.constrained.")
            .is_some_and(|name| STRICT.iter().any(|family| name.starts_with(family)))
}

/// Whether the order in which threads get to an instruction could affect a real result.
pub fn is_order_sensitive(inst: Value) -> bool {
    rounds(inst) || inst.opcode() == Opcode::LLVMFCmp
}

pub fn uses_threads(inst: Value) -> bool {
    pub const FAMILIES: [&str; 4] = ["__kmpc_", "omp_set_", "pthread_", "__atomic_"];
    let name = callee_name(inst);
    matches!(inst.opcode(), Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg)
        || FAMILIES.iter().any(|family| name.starts_with(family))
}

/// Whether a branch goes back in the text, as one of any loop must.
pub fn may_loop(function: Value) -> bool {
    let mut passed = FxHashSet::default();
    function.blocks().into_iter().any(|block| {
        passed.insert(block);
        block.successors().iter().any(|successor| passed.contains(successor))
    })
}
