//! Keeps the linker from choosing another object's copy of an inline function that this pass has changed.
//!
//! A copy that is only called becomes private to the object. One that other objects can name, or whose
//! address is taken, becomes a strong symbol, which wins over their weak ones, in a group of its own, so that
//! kerf's copies still merge. The inline functions that call it get the same, since another object's copies of
//! them may have the old sum inlined.

use kerf_ir::llvm::{Linkage, Module, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::edit::is_only_called;

pub fn is_inline(function: Value) -> bool {
    matches!(function.linkage(), Linkage::LLVMLinkOnceODRLinkage | Linkage::LLVMWeakODRLinkage)
}

pub fn keep_own_copies(module: &Module, changed: &[String]) {
    let mut seen: FxHashSet<_> = changed.iter().cloned().collect();
    let mut pending: Vec<_> = changed.iter().filter_map(|name| module.function(name)).collect();
    while let Some(symbol) = pending.pop() {
        // Other objects call an ordinary function; they have no copy of it.
        if symbol.linkage() != Linkage::LLVMExternalLinkage {
            let holders = symbol.used_by().into_iter().filter_map(|user| match user.is_instruction() {
                true => Some(user.block().function()),
                false => user.is_symbol().then_some(user),
            });
            pending.extend(holders.filter(|holder| seen.insert(holder.name())));
        }
    }
    let grouped: Vec<_> = [module.functions(), module.globals()].concat();
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    grouped.into_iter().for_each(|symbol| groups.entry(symbol.group()).or_default().push(symbol));
    let aliases = module.aliases();
    for function in module.functions() {
        if function.is_declaration() || !is_inline(function) || !seen.contains(&function.name()) {
            continue;
        }
        let group = function.group().and_then(|group| groups.get(&Some(group)).cloned());
        let group = group.unwrap_or_else(|| vec![function]);

        if function.linkage() == Linkage::LLVMLinkOnceODRLinkage && is_only_called(function) {
            function.set_linkage(Linkage::LLVMInternalLinkage);
            // Its jump tables and profile counters go with it.
            let is_local = |member: &Value| {
                matches!(member.linkage(), Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage)
            };
            let leaving = if group.iter().all(is_local) { group } else { vec![function] };
            leaving.into_iter().for_each(|member| module.set_group(member, None));
            continue;
        }
        // A group is kept or dropped whole, so its name must say what it holds.
        let named: Vec<_> = aliases.iter().filter(|alias| alias.operands() == [function]).copied().collect();
        let name = format!("{}.kerf", function.name());
        module.set_group(function, Some(&name));
        for symbol in named.into_iter().chain([function]).filter(|&symbol| is_inline(symbol)) {
            symbol.set_linkage(Linkage::LLVMExternalLinkage);
        }
    }
}
