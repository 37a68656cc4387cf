//! Bodies that another object defines, which a front end supplies only when it optimises: those of C99's `inline`
//! and of `extern template`. A sum in one must come from that object at every level, so LLVM may not inline it.

use kerf_ir::llvm::{Linkage, Module, Position, Value};
use rustc_hash::FxHashSet;

use super::forbid_inlining;
use crate::reduce::operations::{is_order_sensitive, may_loop, uses_threads};

pub fn is_borrowed(function: Value) -> bool {
    function.linkage() == Linkage::LLVMAvailableExternallyLinkage
}

pub fn withhold(module: &Module) {
    for function in module.functions().into_iter().filter(|&function| is_borrowed(function)) {
        if !may_become_sum(function) {
            continue;
        }
        // Such a body comes at every level, and may be the only one.
        match function.has_attribute(Position::Function, "alwaysinline") {
            true => function.set_linkage(Linkage::LLVMInternalLinkage),
            false => forbid_inlining(function),
        }
    }
}

/// Its own object may have inlined into it what it calls, even a function that is only declared here.
fn may_become_sum(function: Value) -> bool {
    let (mut seen, mut pending) = (FxHashSet::from_iter([function]), vec![function]);
    let (mut repeats, mut has_reals) = (false, false);
    while let Some(function) = pending.pop() {
        repeats |= may_loop(function);
        for inst in function.instructions() {
            repeats |= uses_threads(inst);
            has_reals |= is_order_sensitive(inst)
                || inst.is_call() && inst.operands().iter().any(|operand| operand.ty().is_real());
            pending.extend(inst.named_callee().filter(|&callee| seen.insert(callee)));
        }
    }
    repeats && has_reals
}
