//! Gives the loops of sums one shape, and takes away their licence to reorder.

use kerf_ir::control::LoopId;
use kerf_ir::llvm::{Builder, Module, Value};
use kerf_ir::{BinaryOp, InstId, Op, Operand};

use super::Names;
use crate::edit::merge_edges;
use crate::reduce::operations::is_order_sensitive;
use crate::reduce::survey::{Code, Overlap};

/// Gives each loop one back edge, so that LLVM does not split it in two, and each exit a block of its own.
pub fn untangle(module: &Module, names: &Names) {
    let ((program, handles), builder) = (module.read(), module.context().builder());
    for id in program.bodies().filter(|&id| names.contains(&program[id].name)) {
        let code = Code::new(&program, &handles, id);
        let (cfg, loops) = (&code.control.cfg, &code.control.loops);

        let mut exits = Vec::new();
        for (id, shape) in loops.loops.iter().filter(|(_, shape)| shape.reducible) {
            if !code.loop_insts(id).any(|inst| is_order_sensitive(handles.insts[inst])) {
                continue;
            }
            let leaves_for_good = |from, to| loops.back_edge(from, to).is_none();
            let shared = loops
                .exits(cfg, id)
                .filter(|&(from, to)| program.ends_in_branch(from) && cfg.predecessors[to].len() > 1);
            exits.extend(shared.filter(|&(from, to)| leaves_for_good(from, to)));
            if shape.latches.len() > 1 && shape.latches.iter().all(|&latch| program.ends_in_branch(latch)) {
                join_latches(&code, id, &builder);
            }
        }
        exits.sort_unstable();
        exits.dedup();
        for (from, to) in exits {
            handles.blocks[from].split_edge(handles.blocks[to], "", &builder);
        }
    }
}

fn join_latches<'c>(code: &Code<'_, 'c>, id: LoopId, builder: &Builder<'c>) {
    let shape = &code.control.loops[id];
    let header = code.handles.blocks[shape.header];
    let latches: Vec<_> = shape.latches.iter().map(|&latch| code.handles.blocks[latch]).collect();
    merge_edges(builder, &latches, header, "");
    let jump = builder.jump(header);
    latches.iter().for_each(|latch| latch.terminator().move_loop_hints(jump));
}

/// A loop that is told to vectorise may be reordered with no flag on its additions.
fn licenses_reordering(hint: &str) -> bool {
    matches!(hint, "vectorize.enable" | "vectorize.width")
}

/// Removes that licence from the loops that carry a real, and lets the private copy of a `simd` reduction start
/// from its original. Says whether any did.
pub fn pin_order(module: &Module, names: &Names) -> bool {
    let is_licensed = |branch: Value| branch.loop_hints().iter().any(|hint| licenses_reordering(hint));
    if !names.iter().filter_map(|name| module.function(name)).flat_map(Value::instructions).any(is_licensed) {
        return false;
    }
    let ((program, handles), builder) = (module.read(), module.context().builder());
    for id in program.bodies().filter(|&id| names.contains(&program[id].name)) {
        let code = Code::new(&program, &handles, id);
        let mut copies = Vec::new();
        for (id, shape) in code.control.loops.loops.iter() {
            let branch = handles.insts[program.terminator(shape.latches[0])];
            if !is_licensed(branch) {
                continue;
            }
            if code.is_simd(id) {
                copies.extend(code.program.phis(shape.header).filter_map(|phi| private_copy(&code, id, phi)));
            }
            let is_cell = |inst: InstId| {
                matches!(program[inst].op, Op::Store(_))
                    && code.holds_reals(program[inst].operands[0])
                    && code.seems_invariant(program[inst].operands[1], id)
            };
            let is_carried = |phi| code.holds_reals(Operand::Inst(phi));
            if code.program.phis(shape.header).any(is_carried) || code.loop_insts(id).any(is_cell) {
                branch.remove_loop_hints(licenses_reordering);
            }
        }
        for PrivateCopy { phi, entry, original, fold, total } in copies {
            let (phi, fold) = (handles.insts[phi], handles.insts[fold]);
            let start = fold.operands()[0];
            if original.is_some() {
                builder.move_before(start, handles.blocks[entry].terminator());
            }
            let entries = phi.incoming().into_iter();
            phi.set_incoming(
                entries.map(|(value, block)| {
                    (if block == handles.blocks[entry] { start } else { value }, block)
                }),
            );
            fold.replace_uses_with(handles.insts[total]);
            fold.erase();
        }
    }
    true
}

/// A sum from zero in a `simd` loop, which is then added to the variable that it stood for.
struct PrivateCopy {
    phi: InstId,
    entry: kerf_ir::BlockId,
    /// The load of that variable, if it has to move before the loop.
    original: Option<InstId>,
    fold: InstId,
    total: InstId,
}

fn private_copy(code: &Code, id: LoopId, phi: InstId) -> Option<PrivateCopy> {
    let (program, entry) = (code.program, code.preheader(id)?);
    program[phi].incoming().find(|&(value, block)| block == entry && code.is_zero(value))?;
    let cycle = code.sum_cycle(id, phi)?.ok()?;
    let mut totals =
        cycle.iter().flat_map(|&value| code.users(value)).filter(|&&user| !code.in_loop(id, user));
    let (&total, None) = (totals.next()?, totals.next()) else { return None };
    let &[fold] = code.users(total) else { return None };
    let adds = matches!(program[fold].op, Op::Binary(BinaryOp::FAdd))
        && program[fold].operands[1] == Operand::Inst(total);
    let start = Some(program[fold].operands[0]).filter(|_| adds)?;
    let is_ready =
        |value| !matches!(value, Operand::Inst(inst) if !code.precedes(inst, program.terminator(entry)));
    let original = match start {
        _ if is_ready(start) => None,
        Operand::Inst(load) if code.is_plain_load(load) && is_ready(program[load].operands[0]) => {
            let between = code.between(program.terminator(entry), load)?;
            let harmless =
                |&inst: &InstId| !code.may_write(inst) || code.overlap(inst, load) == Overlap::Never;
            let is_folded_back = code.users(fold).iter().any(|&user| {
                matches!(program[user].op, Op::Store(_))
                    && program[user].operands[1] == program[load].operands[0]
            });
            let is_sure = program[load].block == program[total].block;
            (is_sure && is_folded_back && code.users(load) == [fold] && between.iter().all(harmless))
                .then_some(Some(load))?
        }
        _ => return None,
    };
    Some(PrivateCopy { phi, entry, original, fold, total })
}
