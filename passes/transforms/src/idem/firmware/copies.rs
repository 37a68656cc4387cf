//! Keeps the linker from replacing a cut function by another object's copy, which may have no cuts.
//!
//! Every definition of an inline function or a template means the same, so a module may keep its own to itself.
//! Only comparing its address could tell, and where that may happen the shared symbol stays beside a private copy.

use kerf_ir::llvm::{Linkage, Module, Opcode, Position, Value};
use kerf_ir::{annotation::HOOK, is_firmware};

use super::handlers::is_helper;

pub fn keep_own<'c>(module: &Module<'c>) {
    let firmware = is_firmware(&module.triple());
    let hide = |symbol: Value<'c>| {
        symbol.set_linkage(Linkage::LLVMInternalLinkage);
        module.set_group(symbol, None);
    };
    for function in module.functions().into_iter().filter(|function| !function.is_declaration()) {
        let (users, name) = (function.used_by(), function.name());
        let calls: Vec<_> = users.iter().filter(|user| user.named_callee() == Some(function)).collect();
        let is_discardable = function.linkage() == Linkage::LLVMLinkOnceODRLinkage;
        let is_shared = is_discardable || function.linkage() == Linkage::LLVMWeakODRLinkage;
        let is_passed =
            |call: &&Value| call.operands().iter().filter(|&&operand| operand == function).count() > 1;
        if function.has_attribute(Position::Function, HOOK) {
            continue;
        }
        if is_discardable
            && (!function.has_identity() || calls.len() == users.len() && !calls.iter().any(is_passed))
        {
            hide(function);
        } else if (is_shared || firmware && is_helper(&name)) && !calls.is_empty() && can_copy(function) {
            let own = module.copy_function(function, &format!("{name}.own")).0;
            // The copy's own recursive calls are among these.
            for call in function.used_by().into_iter().filter(|user| user.named_callee() == Some(function)) {
                call.set_operand(call.operands().len() - 1, own);
            }
        }
    }
    // Another object's table of virtual functions would lead to that object's copies.
    for table in module.globals() {
        if table.linkage() == Linkage::LLVMLinkOnceODRLinkage && table.name().starts_with("_ZTV") {
            hide(table);
        }
    }
}

/// A copy's computed `goto` would jump into the original.
pub fn can_copy(function: Value) -> bool {
    function.blocks().iter().all(|block| block.terminator().opcode() != Opcode::LLVMIndirectBr)
}
