//! Inserts the cuts, and removes every promise that would let a later optimiser move an access across one.
//!
//! LLVM moves an access across an unknown call only if it can show that the call cannot reach the memory.
//! It shows that by the attributes of the functions in between, and by `noalias` on a parameter or an
//! allocator's result. Those go; `noalias` is kept under kerf's own name, for kerf's own use.

use kerf_ir::annotation::{NOALIAS, UNREPLAYABLE, VERSION};
use kerf_ir::llvm::{Handles, Module, Position, Value};
use kerf_ir::memory::{Analysis, Callee};
use kerf_ir::{FuncId, Op};
use rustc_hash::FxHashMap;

use super::hook::{Hook, drop_stale_promises};
use super::plan::{self, Cause, Plan, Settings};
use super::roles::Exemption;

pub fn apply<'c>(
    module: &Module<'c>,
    handles: &Handles<'c>,
    analysis: &Analysis,
    plan: &Plan,
    hook: &Hook<'_, 'c>,
    settings: Settings,
) {
    // Other exempt functions are known by the hook, or have a mark already.
    for (function, _) in
        plan.iter().filter(|(_, planned)| planned.exemption == Some((Exemption::Excluded, true)))
    {
        handles.functions[function].add_string_attribute(Position::Function, UNREPLAYABLE, VERSION);
    }
    if plan.cutting.is_empty() {
        return;
    }
    for function in analysis.program.functions.ids() {
        drop_promises(handles, analysis, plan, function);
    }
    hook.declare(module);
    let builder = module.context().builder();
    for (function, planned) in plan.iter().filter(|(_, planned)| planned.exemption.is_none()) {
        let (mut edges, mut metered) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (position, cut) in planned.cuts.iter().enumerate() {
            let id = plan.id(function, position);
            match (cut.position, cut.cause) {
                (plan::Position::Before(inst), Cause::Meter) => metered.entry(inst).or_default().push(id),
                (plan::Position::Before(inst), _) => hook.call(module, handles.insts[inst], id),
                (plan::Position::Edge { from, to }, _) => {
                    let split =
                        || handles.blocks[from].split_edge(handles.blocks[to], "cut", &builder).terminator();
                    hook.call(module, *edges.entry((from, to)).or_insert_with(split), id);
                }
            }
        }
        if let Some(limit) = settings.limit {
            planned.bounds.add_meters(module, handles, limit, |inst, anchor| {
                metered[&inst].iter().for_each(|&id| hook.call(module, anchor, id));
            });
        }
    }
}

fn hide_noalias(owner: Value, at: Position) {
    if owner.has_attribute(at, "noalias") {
        owner.remove_attribute(at, "noalias");
        owner.add_string_attribute(at, NOALIAS, VERSION);
    }
}

fn drop_promises(handles: &Handles, analysis: &Analysis, plan: &Plan, id: FuncId) {
    let (program, function) = (analysis.program, handles.functions[id]);
    let drop_from = |owner: Value, params: usize| {
        drop_stale_promises(owner);
        (0..params).for_each(|position| hide_noalias(owner, Position::Param(position)));
    };
    hide_noalias(function, Position::Result);
    if !program[id].has_body() && (program[id].attributes.allocates || analysis.is_allocator(id)) {
        // Or LLVM would know it by name, and put `noalias` back.
        function.add_attribute(Position::Function, "nobuiltin");
    }
    let cutting = plan.cutting.contains(&Callee::Function(id));
    if cutting {
        drop_from(function, program[id].params.len());
    }
    for (inst, handle) in program[id].insts.iter().map(|inst| (inst, handles.insts[inst])) {
        match &program[inst].op {
            Op::Load(_) | Op::Store(_) if cutting => handle.remove_metadata("invariant.group"),
            Op::Call(call) => {
                if call.attributes.allocates {
                    hide_noalias(handle, Position::Result);
                }
                let named = program.callee(inst).map(Callee::Function);
                if program.is_cut(inst)
                    || named
                        .or(analysis.bodies_called(inst))
                        .is_some_and(|callee| plan.cutting.contains(&callee))
                {
                    drop_from(handle, call.arguments.len());
                    // Inlining would hand these on to the callee's cuts.
                    ["noalias", "alias.scope", "tbaa", "llvm.access.group"]
                        .iter()
                        .for_each(|kind| handle.remove_metadata(kind));
                }
            }
            _ => {}
        }
    }
}
