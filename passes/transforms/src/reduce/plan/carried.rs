//! What depends on which iterations a thread ran before, or on which threads had a lock before it.

use std::collections::BTreeSet;

use kerf_ir::control::LoopId;
use kerf_ir::llvm::Handles;
use kerf_ir::memory::{Access, Analysis, Behaviour, FunctionMemory, Mode, Object};
use kerf_ir::{BinaryOp, FuncId, InstId, Op, Operand};

use super::effects::{is_private, only_computes, runs_unseen_code};
use crate::reduce::survey::{Code, Dealing, Overlap, Regions, Survey};
use crate::walks::callees_first;

/// The parameters through which a caller lends memory of its own thread to a function that several threads run.
pub fn lent_parameters(
    analysis: &Analysis,
    handles: &Handles,
    regions: &Regions,
    parallel: &BTreeSet<FuncId>,
) -> BTreeSet<Operand> {
    let (program, mut lent) = (analysis.program, BTreeSet::new());
    for (caller, _) in callees_first(analysis).rev().filter(|(id, _)| parallel.contains(id)) {
        let (code, memory) = (Code::new(program, handles, caller), analysis.function(caller));
        for call in code.insts().filter(|&call| !regions.is_fork(call)) {
            for body in analysis.bodies(call) {
                for (param, &argument) in program[body].params.iter().zip(program[call].arguments()) {
                    let is_given = |access: &&Access| {
                        access.place.as_ref().is_some_and(|place| place.pointer == argument)
                    };
                    let mut given = memory.accesses(call).iter().filter(is_given);
                    if given.any(|access| is_private(&code, &memory, access))
                        || lent.contains(&code.address(argument).base)
                    {
                        lent.insert(Operand::Param(param));
                    }
                }
            }
        }
    }
    lent
}

pub fn carried(
    code: &Code,
    survey: &Survey,
    memory: &FunctionMemory,
    lent: &BTreeSet<Operand>,
) -> Vec<InstId> {
    let loops = &code.control.loops;
    let mut found = Vec::new();
    for shared in &survey.constructs.loops {
        let has_chunks =
            !matches!(shared.dealing, Dealing::Static { is_chunked: false, .. } | Dealing::Unknown);
        let nest = loops
            .loops
            .iter()
            .filter(|&(id, shape)| id == shared.id || has_chunks && shape.parent == Some(shared.id));
        for (id, shape) in nest {
            found.extend(code.program.phis(shape.header).filter(|&phi| !counts_iterations(code, id, phi)));
        }
        found.extend(kept_in_memory(code, shared.id, has_chunks, memory, lent));
    }
    found
}

/// Whether a phi follows the number of the iteration: it starts from a value that the runtime gave, or steps
/// evenly and decides when the loop ends.
fn counts_iterations(code: &Code, id: LoopId, phi: InstId) -> bool {
    let (program, loops) = (code.program, &code.control.loops);
    let own = Operand::Inst(phi);
    let (back, entering): (Vec<_>, Vec<_>) =
        program[phi].incoming().partition(|&(_, from)| loops.contains(id, from));
    let [(Operand::Inst(next), _)] = back[..] else { return false };
    let steps = matches!(program[next].op, Op::Binary(BinaryOp::Add | BinaryOp::Sub) | Op::Gep(_))
        && program[next].operands.contains(&own);
    let is_bound = |value| {
        let is_dealt = |&user: &InstId| code.callee(user).starts_with("__kmpc_");
        matches!(value, Operand::Inst(local) if matches!(program[local].op, Op::Alloca { .. }) && code.users(local).iter().any(is_dealt))
    };
    let mut sources: Vec<_> = entering.iter().map(|entry| entry.0).collect();
    let mut is_dealt = false;
    for at in 0..32 {
        let Some(&Operand::Inst(inst)) = sources.get(at) else { continue };
        is_dealt |= matches!(program[inst].op, Op::Load(_)) && is_bound(program[inst].operands[0]);
        sources.extend(&program[inst].operands);
    }
    let is_tested = |value: InstId| {
        let leaves = |&branch: &InstId| {
            program[program[branch].block].successors.iter().any(|&to| !loops.contains(id, to))
                && matches!(program[branch].op, Op::Br)
        };
        let tests =
            |user: InstId| matches!(program[user].op, Op::ICmp(_)) && code.users(user).iter().any(leaves);
        code.users(value).iter().any(|&user| {
            tests(user)
                || matches!(program[user].op, Op::Cast(_)) && code.users(user).iter().any(|&user| tests(user))
        })
    };
    is_dealt && !code.holds_reals(own) || steps && (is_tested(phi) || is_tested(next))
}

/// The loads and calls that may read what an earlier iteration wrote to the thread's own memory.
///
/// Memory that has no value before the loop is scratch space, since the first iteration could not read it. So is
/// memory that each iteration sets first. An inner loop or a call that writes to an array is taken to set all of it.
fn kept_in_memory(
    code: &Code,
    id: LoopId,
    has_chunks: bool,
    memory: &FunctionMemory,
    lent: &BTreeSet<Operand>,
) -> Vec<InstId> {
    let (program, header) = (code.program, code.header(id));
    let is_runtime = |inst: InstId| code.callee(inst).starts_with("__kmpc_");
    let is_bound = |access: &Access| {
        let base = access.place.as_ref().map(|place| code.address(place.pointer).base);
        matches!(base, Some(Operand::Inst(local)) if code.users(local).iter().any(|&user| is_runtime(user)))
    };
    let accesses = |inst, mode| {
        memory.accesses(inst).iter().filter(move |access| access.mode == mode && !is_runtime(inst))
    };
    let writes: Vec<_> = code.loop_insts(id).flat_map(|inst| accesses(inst, Mode::Write)).collect();
    let before = code.reach_back([header], |_| true).into_iter().filter(|&inst| !code.in_loop(id, inst));
    let before: BTreeSet<_> = before.collect();
    let starts: Vec<_> = before.iter().flat_map(|&inst| accesses(inst, Mode::Write)).collect();
    let is_started = |read: &Access| {
        let objects = &memory.analysis.points_to.objects;
        // An allocator other than `malloc` may fill what it returns.
        let is_filled = |object| matches!(objects[object].object, Object::Heap(site) if before.contains(&site) && code.callee(site) != "malloc");
        starts.iter().any(|start| start.targets.may_meet(&read.targets))
            || read.targets.iter().any(|(object, _)| is_filled(object))
    };
    let lender = |access: &Access| {
        access.place.as_ref().map(|place| code.address(place.pointer).base).filter(|base| lent.contains(base))
    };
    let is_kept = |read: &Access| {
        let own: Vec<_> = writes
            .iter()
            .filter(|write| {
                write.targets.may_meet(&read.targets)
                    && (lender(read).is_none() || lender(write) == lender(read))
            })
            .map(|write| write.inst)
            .collect();
        let is_own = || is_private(code, memory, read) && !is_bound(read) && is_started(read);
        if own.is_empty() || !(lender(read).is_some() || is_own()) {
            return false;
        }
        let setting = |write: InstId| {
            let inner: Vec<_> = code.loops_around(write).take_while(|&around| around != id).collect();
            let is_elsewhere = |(pointer, _)| {
                code.address(pointer).step != 0
                    && !code
                        .access(read.inst)
                        .is_some_and(|(own, _)| code.look_alike(own, pointer, &mut Vec::new()))
            };
            match inner.iter().rev().nth(usize::from(has_chunks)) {
                Some(&inner) => Some(code.header(inner)),
                None => (!code.access(write).is_some_and(is_elsewhere)).then_some(write),
            }
        };
        let earlier =
            own.into_iter().filter(|&write| write != read.inst && memory.can_follow(write, read.inst));
        let sets: BTreeSet<_> = earlier.filter_map(setting).collect();
        code.reach_back([read.inst], |inst| inst != header && !sets.contains(&inst)).contains(&header)
    };
    let is_seen = |&inst: &InstId| {
        !runs_unseen_code(memory.analysis, inst) && !matches!(program[inst].op, Op::Store(_))
    };
    code.loop_insts(id).filter(is_seen).filter(|&inst| accesses(inst, Mode::Read).any(is_kept)).collect()
}

/// The reads among `locked` of what the last thread to hold the lock left, such as a counter. One that serves only
/// to update its own place does not count: a count or a maximum ends the same in any order, and a sum has a remark.
pub fn taken_in_turn(code: &Code, memory: &FunctionMemory, locked: &BTreeSet<InstId>) -> Vec<InstId> {
    let program = code.program;
    let is_shared = |inst, mode| {
        let mut accesses =
            memory.accesses(inst).iter().filter(|access| access.mode == mode && access.place.is_some());
        accesses.any(|access| !memory.is_to_own_frame(access) && !is_private(code, memory, access))
    };
    let runs: Vec<_> = code.insts().filter(|inst| locked.contains(inst)).collect();
    let stores: Vec<_> = runs
        .iter()
        .copied()
        .filter(|&inst| matches!(program[inst].op, Op::Store(_)) && is_shared(inst, Mode::Write))
        .collect();
    let is_taken = |load: InstId| {
        let own: Vec<_> =
            stores.iter().copied().filter(|&store| code.overlap(load, store) == Overlap::Evident).collect();
        let is_candidate = |&value: &Operand| {
            own.iter().any(|&store| code.look_alike(program[store].operands[0], value, &mut Vec::new()))
        };
        let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter((!own.is_empty()).then_some(load)));
        while let Some(value) = pending.pop() {
            for &user in code.users(value).iter().filter(|&&user| seen.insert(user)) {
                let operands = &program[user].operands;
                match program[user].op {
                    Op::Store(_) if own.contains(&user) && operands[1] != Operand::Inst(value) => {}
                    Op::ICmp(_) | Op::FCmp if value == load && operands.iter().any(is_candidate) => {}
                    // The branch of a conditional expression that is stored back.
                    Op::Br if own.iter().any(|&store| matches!(program[store].operands[0], Operand::Inst(phi) if program[phi].is_phi())) => {}
                    Op::Call(_) if code.callee(user).starts_with("llvm.") && !code.may_write(user) || only_computes(memory.analysis, user) => pending.push(user),
                    Op::Load(_) | Op::Call(_) | Op::Br | Op::Switch(_) | Op::Ret => return true,
                    _ if code.may_write(user) => return true,
                    _ => pending.push(user),
                }
            }
        }
        false
    };
    // A generator of the C library, whose state is shared.
    let draws = |call: InstId| {
        program
            .callee(call)
            .is_some_and(|callee| matches!(memory.analysis.behaviour(callee), Behaviour::Library(_)))
            && !code.users(call).is_empty()
            && !code.callee(call).starts_with("pthread_")
            && is_shared(call, Mode::Read)
            && is_shared(call, Mode::Write)
    };
    runs.iter()
        .copied()
        .filter(|&inst| if code.is_plain_load(inst) { is_taken(inst) } else { draws(inst) })
        .collect()
}
