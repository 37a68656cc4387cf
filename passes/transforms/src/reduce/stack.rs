//! Keeps the kilobytes that a rewritten function has on the stack out of the frames of recursive callers.

use kerf_ir::llvm::{Module, Position, Value};
use petgraph::graph::NodeIndex;
use rustc_hash::FxHashMap;

use super::prepare::{Names, forbid_inlining};
use crate::walks::{components, digraph, reachable};

pub fn keep_out_of_cycles(module: &Module, rewritten: &Names) {
    let rewritten: Vec<_> = rewritten.iter().filter_map(|name| module.function(name)).collect();
    let (mut callers, mut pending) = (FxHashMap::<Value, Vec<Value>>::default(), rewritten.clone());
    while let Some(function) = pending.pop() {
        callers.entry(function).or_insert_with(|| {
            let (calls, others): (Vec<_>, Vec<_>) =
                function.used_by().into_iter().partition(|user| user.named_callee() == Some(function));
            let mut own: Vec<_> = calls.into_iter().map(|call| call.block().function()).collect();
            // A virtual function may call itself.
            let is_indirect = |inst: Value| inst.is_call() && inst.named_callee().is_none();
            own.extend((!others.is_empty() && function.instructions().any(is_indirect)).then_some(function));
            pending.extend(&own);
            own
        });
    }
    let numbers: FxHashMap<_, _> = callers.keys().copied().zip(0..).collect();
    let mut calls = Vec::new();
    for (callee, callers) in &callers {
        calls.extend(callers.iter().map(|caller| (numbers[caller], numbers[callee])));
    }
    let graph = digraph(numbers.len(), calls.iter().copied());
    let component_of = components(&graph).1;
    let in_cycles =
        calls.iter().filter(|call| component_of[call.0] == component_of[call.1]).map(|call| call.0);
    let below_cycles =
        reachable(in_cycles, |caller| graph.neighbors(NodeIndex::new(caller)).map(NodeIndex::index));
    for function in rewritten.into_iter().filter(|function| below_cycles.contains(&numbers[function])) {
        function.remove_attribute(Position::Function, "alwaysinline");
        forbid_inlining(function);
    }
}
