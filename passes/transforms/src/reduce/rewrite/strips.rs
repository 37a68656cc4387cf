//! Strip-mines the loops that have slots. The inner loop runs until a buffer is full, and has no call and no exit
//! that the loop did not have, so LLVM can count its iterations and vectorise it.

use std::collections::BTreeMap;

use kerf_ir::control::LoopId;
use kerf_ir::llvm::{Block, Opcode, Value};
use kerf_ir::{InstId, Op};

use super::Rewriter;
use super::accumulator::Accumulator;
use crate::edit::incoming_from;

pub fn close_slots<'c>(rewriter: &Rewriter<'_, 'c>, sums: &[Accumulator<'_, 'c>]) {
    let mut loops = BTreeMap::<_, Vec<&Accumulator>>::new();
    for sum in sums {
        for &(id, _) in &sum.slots {
            let own = loops.entry(id).or_default();
            if !own.last().is_some_and(|&last| std::ptr::eq(last, sum)) {
                own.push(sum);
            }
        }
    }
    loops.into_iter().for_each(|(id, sums)| strip(rewriter, id, &sums));
}

fn strip<'c>(rewriter: &Rewriter<'_, 'c>, id: LoopId, sums: &[&Accumulator<'_, 'c>]) {
    let (builder, code, program) = (&rewriter.builder, rewriter.code, rewriter.code.program);
    let shape = &code.control.loops[id];
    let header = code.handles.blocks[shape.header];
    let entry = rewriter.inst(program.terminator(code.preheader(id).expect("the plan has checked"))).block();
    let (top, bottom) = (program.terminator(shape.header), program.terminator(shape.latches[0]));
    let leaves = |branch: InstId| {
        let successors = &program[program[branch].block].successors;
        matches!(program[branch].op, Op::Br)
            && successors.iter().any(|&to| !code.control.loops.contains(id, to))
    };
    // A header that only tests can be run again after a flush.
    let is_test = |inst: InstId| inst == top || program[inst].call().is_none() && !code.may_write(inst);
    let at_top = top != bottom
        && leaves(top)
        && program[shape.header].insts.iter().all(is_test)
        && rewriter.inst(top).block() == header
        && !rewriter.takes_terms_in(shape.header);

    let mut back = rewriter.inst(bottom);
    let is_plain = program[shape.latches[0]].successors.len() == 1 || !at_top && leaves(bottom);
    if !is_plain {
        let jump = back.block().split_edge(header, "", builder).terminator();
        back.move_loop_hints(jump);
        back = jump;
    }
    builder.position_before(back);
    for sum in sums {
        for &(_, slot) in sum.slots.iter().filter(|slot| slot.0 == id) {
            sum.append(builder.load(rewriter.double, slot));
            sum.clear(slot);
        }
    }

    let test = if at_top { rewriter.inst(top) } else { back };
    let (from, successors) = (test.block(), test.block().successors());
    let stays_if_true = match at_top {
        true => code.control.loops.contains(id, program[shape.header].successors[0]),
        false => successors[0] == header,
    };
    let (inside, exit) =
        (successors[usize::from(!stays_if_true)], successors.get(usize::from(stays_if_true)).copied());
    let [outer, full] = ["strip", "strip.full"].map(|name| header.function().append_block(name));
    outer.move_before(header);
    builder.position_before(test);
    let yes = rewriter.module.context().int_type(1).int(1);
    let stays = exit.map_or(yes, |_| {
        if stays_if_true {
            test.operands()[0]
        } else {
            builder.binary(Opcode::LLVMXor, test.operands()[0], yes)
        }
    });
    let goes_on =
        sums.iter().fold(stays, |so_far, sum| builder.binary(Opcode::LLVMAnd, so_far, sum.has_room()));
    let branch = builder.branch(goes_on, inside, full);
    test.move_loop_hints(branch);
    test.erase();

    builder.position_at_end(full);
    builder.locate_like(branch);
    let again = match exit {
        Some(exit) => {
            exit.rename_predecessor(from, full);
            builder.branch(stays, outer, exit)
        }
        None => builder.jump(outer),
    };
    for sum in sums {
        builder.position_before(again);
        sum.make_room(again);
    }
    enter_through(rewriter, outer, header, entry, (!at_top).then_some(from), again);
}

/// Makes `outer` the header of a loop around that of `header`. `again` comes back to it with the values for the next
/// iteration: those on the edge from `latch`, or without one the header's own.
fn enter_through<'c>(
    rewriter: &Rewriter<'_, 'c>,
    outer: Block<'c>,
    header: Block<'c>,
    entry: Block<'c>,
    latch: Option<Block<'c>>,
    again: Value<'c>,
) {
    let builder = &rewriter.builder;
    builder.position_at_end(outer);
    for phi in header.phis() {
        let entries = phi.incoming();
        let from = |block| incoming_from(phi, block);
        let resumed = builder.phi(phi.ty());
        resumed.set_incoming([(from(entry), entry), (latch.map_or(phi, from), again.block())]);
        phi.set_incoming(
            entries
                .iter()
                .map(|&(value, block)| if block == entry { (resumed, outer) } else { (value, block) }),
        );
    }
    builder.locate_like(again);
    builder.jump(header);
    entry.redirect(header, outer);
}
