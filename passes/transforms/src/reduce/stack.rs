//! Keeps the kilobytes that a rewritten function has on the stack out of the frames of recursive callers.

use kerf_ir::llvm::{Module, Position, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::prepare::{forbid_inlining, instructions};

pub fn keep_out_of_cycles(module: &Module, rewritten: &[String]) {
    let rewritten: Vec<_> = rewritten.iter().filter_map(|name| module.function(name)).collect();
    let (mut callers, mut pending) = (FxHashMap::<Value, Vec<Value>>::default(), rewritten.clone());
    while let Some(function) = pending.pop() {
        callers.entry(function).or_insert_with(|| {
            let (calls, others): (Vec<_>, Vec<_>) =
                function.used_by().into_iter().partition(|user| user.named_callee() == Some(function));
            let mut own: Vec<_> = calls.into_iter().map(|call| call.block().function()).collect();
            // A virtual function may call itself.
            let is_indirect = |inst: Value| inst.is_call() && inst.named_callee().is_none();
            own.extend((!others.is_empty() && instructions(function).any(is_indirect)).then_some(function));
            pending.extend(&own);
            own
        });
    }
    // Peeling off the functions that nothing left calls leaves the cycles and what they call.
    let mut left: FxHashSet<_> = callers.keys().copied().collect();
    loop {
        let kept: FxHashSet<_> = left
            .iter()
            .copied()
            .filter(|function| callers[function].iter().any(|caller| left.contains(caller)))
            .collect();
        if std::mem::replace(&mut left, kept).len() == left.len() {
            break;
        }
    }
    for function in rewritten.into_iter().filter(|function| left.contains(function)) {
        function.remove_attribute(Position::Function, "alwaysinline");
        forbid_inlining(function);
    }
}
