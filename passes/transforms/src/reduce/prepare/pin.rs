//! Takes from LLVM every liberty with floating-point results, in the whole module, since any value may become a term.

use kerf_ir::llvm::{Module, Opcode, Position};

use crate::reduce::operations::callee_name;

const LIBERTIES: [&str; 6] = [
    "unsafe-fp-math",
    "approx-func-fp-math",
    "no-infs-fp-math",
    "no-nans-fp-math",
    "no-signed-zeros-fp-math",
    "reciprocal-estimates",
];

/// Returns the functions that changed.
pub fn pin(module: &Module) -> Vec<String> {
    let (builder, mut changed) = (module.context().builder(), Vec::new());
    for function in module.functions() {
        LIBERTIES.iter().for_each(|name| function.remove_attribute(Position::Function, name));
        let mut had_liberty = false;
        for inst in function.instructions() {
            had_liberty |= inst.clear_fast_math_flags();
            // The code generator fuses this or not, as the processor allows.
            if callee_name(inst).starts_with("llvm.fmuladd.") {
                let operands = inst.operands();
                builder.position_before(inst);
                let product = builder.binary(Opcode::LLVMFMul, operands[0], operands[1]);
                inst.replace_uses_with(builder.binary(Opcode::LLVMFAdd, operands[2], product));
                inst.erase();
                had_liberty = true;
            }
        }
        if had_liberty {
            changed.push(function.name());
        }
    }
    changed
}
