//! What runs within a loop, which of that may touch a buffer, and where it can only go on to end the program.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::library;
use crate::control::Cfg;
use crate::memory::{Access, Analysis, Callee, Conduct, ObjectId};
use crate::{BlockId, FuncId, InstId, Op, Program};

/// The bodies that these instructions may run, however indirectly.
pub fn functions_within(analysis: &Analysis, insts: impl Iterator<Item = InstId>) -> BTreeSet<FuncId> {
    let (program, mut found, mut pending) = (analysis.program, BTreeSet::new(), Vec::from_iter(insts));
    while let Some(inst) = pending.pop() {
        if program[inst].call().is_none() {
            continue;
        }
        let mut bodies = match analysis.bodies_called(inst) {
            Some(Callee::Set(set)) => analysis.calls.sets[set].bodies.clone(),
            _ => Vec::from_iter(program.callee(inst)),
        };
        if analysis.may_run_no_body(inst)
            && analysis.conduct(inst).intersects(Conduct::UNKNOWN | Conduct::STOPS)
        {
            bodies.extend(analysis.points_to.callbacks.iter().chain(&analysis.calls.outside_main));
        }
        for body in bodies.into_iter().filter(|&body| program[body].has_body() && found.insert(body)) {
            pending.extend(analysis.evolution(body).insts());
        }
    }
    found
}

pub fn may_touch(analysis: &Analysis, access: &Access, object: ObjectId) -> bool {
    access.targets.may_include(object, analysis.points_to.objects[object].escaped)
}

pub fn has_types(program: &Program, function: FuncId) -> bool {
    let is_typed =
        |inst: InstId| matches!(&program[inst].op, Op::Load(tags) | Op::Store(tags) if tags.tbaa.is_some());
    program[function].insts.iter().any(is_typed)
}

/// Whether it calls `fgets`, whose bytes can only be marked if a version has spare ones.
pub fn reads_line(program: &Program, inst: InstId) -> bool {
    let written = program.callee(inst).and_then(|callee| library::exact_write(&program[callee].name));
    matches!(written, Some((_, library::Extent::Line)))
}

/// Whether it is given a vector of pointers, which cannot be redirected.
pub fn scatters(program: &Program, inst: InstId) -> bool {
    program[inst].arguments().iter().any(|&value| program.is_vector_of_pointers(value))
}

/// The blocks from which every path ends the program, or with `returns` leaves the function. It is told from the
/// function alone, so that a file by itself and the linked program agree.
pub fn doomed_blocks(program: &Program, function: FuncId, cfg: &Cfg, returns: bool) -> FxHashSet<BlockId> {
    let ends = |inst: InstId| {
        let (Some(call), Some(callee)) = (program[inst].call(), program.callee(inst)) else { return false };
        let name = &program[callee].name;
        let stays =
            program[function].attributes.no_unwind && !name.contains("longjmp") && !name.contains("_exit");
        library::ends(name)
            || call.attributes.no_return && stays && !name.starts_with("_Z") && !name.starts_with("__c")
    };
    let mut doomed = FxHashSet::default();
    for &block in cfg.order.iter().rev() {
        let is_doomed = match program[program.terminator(block)].op {
            Op::Unreachable => program[block].insts.iter().any(ends),
            Op::Br | Op::Switch(_) => cfg.successors[block].iter().all(|next| doomed.contains(next)),
            Op::Ret => returns,
            _ => false,
        };
        doomed.extend(is_doomed.then_some(block));
    }
    doomed
}

/// The blocks at which the function begins to end the program.
pub fn endings(program: &Program, function: FuncId) -> Vec<BlockId> {
    let cfg = Cfg::new(program, function);
    let doomed = doomed_blocks(program, function, &cfg, false);
    let begins = |block: &BlockId| {
        *block == cfg.entry() || cfg.predecessors[*block].iter().any(|from| !doomed.contains(from))
    };
    cfg.order.iter().copied().filter(|block| doomed.contains(block) && begins(block)).collect()
}
