//! What one thread brings from its earlier iterations of a worksharing loop, and so depends on which it ran.

use kerf_ir::control::LoopId;
use kerf_ir::memory::{Access, FunctionMemory, Mode};
use kerf_ir::{BinaryOp, InstId, Op, Operand};

use super::facts::runs_unseen_code;
use crate::reduce::survey::{Code, Dealing, Overlap, Survey};

pub fn carried(code: &Code, survey: &Survey, memory: &FunctionMemory) -> Vec<InstId> {
    let (program, loops) = (code.program, &code.control.loops);
    let mut found = Vec::new();
    for shared in &survey.constructs.loops {
        let has_chunks =
            !matches!(shared.dealing, Dealing::Static { is_chunked: false, .. } | Dealing::Unknown);
        let nest = loops
            .loops
            .iter()
            .filter(|&(id, shape)| id == shared.id || has_chunks && shape.parent == Some(shared.id));
        for (id, shape) in nest {
            found.extend(code.phis(shape.header).filter(|&phi| !counts_iterations(code, id, phi)));
        }
        found.extend(kept_in_memory(code, shared.id, memory));
        // The state of a generator, say, which a call reads and leaves changed.
        for call in code
            .loop_insts(shared.id)
            .filter(|&inst| program[inst].call().is_some() && !code.callee(inst).starts_with("__kmpc_"))
        {
            let locals = |mode| {
                let accesses = memory.accesses(call).iter().filter(move |access| access.mode == mode);
                accesses.filter(|access| memory.is_to_own_frame(access))
            };
            let is_reset = |state: &Access| {
                let sets = |&inst: &InstId| {
                    program[inst].call().is_none() || code.callee(inst).starts_with("llvm.mem")
                };
                let earlier =
                    code.loop_insts(shared.id).filter(sets).filter(|&inst| memory.can_follow(inst, call));
                let mut accesses = earlier.flat_map(|inst| memory.accesses(inst));
                accesses.any(|access| access.mode == Mode::Write && access.targets.may_meet(&state.targets))
            };
            let is_kept = |read: &Access| {
                locals(Mode::Write).any(|write| write.targets.may_meet(&read.targets)) && !is_reset(read)
            };
            if locals(Mode::Read).any(is_kept)
                && !program[program[call].ty].is_void()
                && !runs_unseen_code(memory.analysis, call)
            {
                found.push(call);
            }
        }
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

/// The loads of a local that the loop then writes again, such as the state of a generator that was inlined.
fn kept_in_memory(code: &Code, id: LoopId, memory: &FunctionMemory) -> Vec<InstId> {
    let program = code.program;
    let is_scalar = |&inst: &InstId| {
        let address = code.access(inst).map(|(pointer, _)| code.address(pointer));
        let is_own = |base| matches!(base, Operand::Inst(local) if matches!(program[local].op, Op::Alloca { .. }) && !code.in_loop(id, local) && !code.users(local).iter().any(|&user| code.callee(user).starts_with("__kmpc_")));
        address.is_some_and(|address| address.step == 0 && is_own(address.base))
    };
    let (loads, stores): (Vec<_>, Vec<_>) =
        code.loop_insts(id).filter(is_scalar).partition(|&inst| matches!(program[inst].op, Op::Load(_)));
    let is_kept = |&load: &InstId| {
        let is_same = |&&store: &&InstId| code.overlap(store, load) == Overlap::Evident;
        let is_written = |write: &Access| {
            write.mode == Mode::Write
                && memory.accesses(load).iter().any(|read| read.targets.may_meet(&write.targets))
        };
        let mut earlier = code.loop_insts(id).filter(|&inst| memory.can_follow(inst, load));
        stores.iter().any(|store| is_same(&store))
            && !earlier.any(|inst| memory.accesses(inst).iter().any(is_written))
    };
    loads.into_iter().filter(is_kept).collect()
}
