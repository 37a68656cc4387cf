//! Keeps the linker from replacing a cut function by another object's copy, which may have no cuts.
//!
//! Every definition of an inline function or a template means the same, so a module may keep its own to itself.
//! Only comparing its address could tell, and where that may happen the shared symbol stays beside a private copy.

use kerf_ir::llvm::{Linkage, Module, Opcode, Position, Value};
use kerf_ir::{annotation::HOOK, is_firmware};

use super::handlers::is_helper;
use crate::edit::{calls_of, is_only_called};

pub fn keep_own<'c>(module: &Module<'c>) {
    let firmware = is_firmware(&module.triple());
    let hide = |symbol: Value<'c>| {
        symbol.set_linkage(Linkage::LLVMInternalLinkage);
        module.set_group(symbol, None);
    };
    for function in module.functions().into_iter().filter(|function| !function.is_declaration()) {
        let name = function.name();
        let is_discardable = function.linkage() == Linkage::LLVMLinkOnceODRLinkage;
        let is_shared = is_discardable || function.linkage() == Linkage::LLVMWeakODRLinkage;

        if function.has_attribute(Position::Function, HOOK) {
            continue;
        }
        if is_discardable && (!function.has_identity() || is_only_called(function)) {
            hide(function);
        } else if (is_shared || firmware && is_helper(&name))
            && calls_of(function).next().is_some()
            && can_copy(function)
        {
            let own = module.copy_function(function, &format!("{name}.own")).0;
            // The copy's own recursive calls are among these.
            for call in calls_of(function) {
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
