//! Moves what a loop does to get to its next iteration from the end of the last stage to the start of the first.
//!
//! That is the step of a `for`, the test of a `do`, a read that primes the next iteration, and a test at the top that
//! the optimiser has rotated to the bottom. Nothing changes its order: only the line between iterations is drawn
//! earlier, and the first iteration skips what lies before the old one. Values are in registers, in LCSSA form.

use kerf_ir::llvm::{Opcode, Value};
use kerf_ir::memory::Model;
use kerf_ir::stream::{MarkedLoop, is_pure};
use kerf_ir::{BlockId, InstId, Op, Operand};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Subject;

/// Metadata on a branch that both leaves a loop and goes back to its header, before edges are split.
const TEST: &str = "kerf.test";
/// How far before the loop the first copy of a rotated test is sought.
const GUARD_BLOCKS: usize = 4;

pub fn tag_tests(subject: &Subject) {
    for marked in subject.loops() {
        for &latch in subject.control.loops[marked.id]
            .latches
            .iter()
            .filter(|&&latch| subject.program[latch].successors.len() == 2)
        {
            subject.handles.blocks[latch].terminator().set_labelled_metadata(TEST, "", &[]);
        }
    }
}

pub fn move_to_front(subject: &Subject) {
    let mut moves = Vec::new();
    for marked in subject.loops() {
        moves.extend(
            subject
                .tail(&marked)
                .map(|(blocks, latch)| (subject.chosen(&marked, &blocks, latch), blocks[0], latch, marked)),
        );
    }
    for (chosen, last, latch, marked) in
        moves.into_iter().filter(|each| each.0.iter().any(|&inst| !is_pure(subject.program, inst)))
    {
        subject.redraw(&marked, &chosen, last, latch);
    }
    for &block in &subject.control.cfg.order {
        subject.handles.insts[subject.program.terminator(block)].remove_metadata(TEST);
    }
}

impl<'c> Subject<'_, 'c> {
    fn is_test(&self, block: BlockId) -> bool {
        let end = self.program.terminator(block);
        self.handles.insts[end].has_metadata(TEST)
            && matches!(self.program[end].op, Op::Br)
            && !self.program[end].operands.is_empty()
    }

    /// The straight run of blocks that ends an iteration, last first, and the latch.
    fn tail(&self, marked: &MarkedLoop) -> Option<(Vec<BlockId>, BlockId)> {
        let (program, control, each) = (self.program, &self.control, &self.control.loops[marked.id]);
        let [latch] = each.latches[..] else { return None };
        let only_source = |block: BlockId| match control.cfg.predecessors[block][..] {
            [from] if block != each.header && control.loops.innermost(from) == Some(marked.id) => Some(from),
            _ => None,
        };
        let last = only_source(latch)
            .filter(|&from| program[latch].insts.len() == 1 && self.is_test(from))
            .unwrap_or(latch);
        let leaves = program[last].successors.iter().any(|&to| !control.loops.contains(marked.id, to));
        let entries = control.cfg.predecessors[each.header].iter().filter(|&&from| from != latch);
        (entries.clone().count() == 1 && entries.clone().all(|&from| self.is_plain_branch(from)))
            .then_some(())?;
        (self.is_test(last) && leaves || matches!(program[last].successors[..], [_])).then_some(())?;
        let before =
            |&block: &BlockId| only_source(block).filter(|&from| program[from].successors.len() == 1);
        Some((std::iter::successors(Some(last), before).collect(), latch))
    }

    /// In their order.
    fn chosen(&self, marked: &MarkedLoop, blocks: &[BlockId], latch: BlockId) -> Vec<InstId> {
        let (program, header) = (self.program, self.control.loops[marked.id].header);
        let early: FxHashSet<_> = marked
            .insts(program, &self.control)
            .filter(|&inst| marked.position(program, inst) == 0 && !program[inst].is_phi())
            .flat_map(|inst| program[inst].operands.iter().copied())
            .collect();
        let phis = program[header].insts.iter().filter(|&phi| early.contains(&Operand::Inst(phi)));
        let mut primes: FxHashSet<_> = phis
            .flat_map(|phi| program[phi].incoming())
            .filter(|entry| entry.1 == latch)
            .map(|entry| entry.0)
            .collect();
        let mut tests: FxHashSet<_> =
            program[program.terminator(blocks[0])].operands.iter().copied().collect();
        let (mut chosen, mut passed) = (FxHashSet::default(), Vec::new());
        let insts = blocks.iter().flat_map(|&block| program[block].insts.iter().rev().skip(1));
        for inst in insts.take_while(|&inst| !program[inst].is_phi()) {
            let (value, operands) = (Operand::Inst(inst), program[inst].operands.iter().copied());
            if primes.contains(&value) || self.is_in_heading(marked, inst) {
                primes.extend(operands);
            } else if tests.contains(&value) && self.only_asks(marked, inst) {
                tests.extend(operands);
            } else if is_pure(program, inst) {
                passed.push(inst);
                continue;
            } else {
                break;
            }
            passed.push(inst);
            chosen.insert(value);
        }
        passed.reverse();
        passed.retain(|&inst| {
            let follows = program[inst].operands.iter().any(|value| chosen.contains(value));
            chosen.extend(follows.then_some(Operand::Inst(inst)));
            chosen.contains(&Operand::Inst(inst))
        });
        passed
    }

    /// Whether its line is that of the loop's `for` or `while`.
    fn is_in_heading(&self, marked: &MarkedLoop, inst: InstId) -> bool {
        let program = self.program;
        let places = [
            self.control.loops.location(program, marked.id),
            program[inst].location,
            program[marked.markers[0].inst].location,
        ];
        let is_lifetime = self.handles.insts[inst].is_lifetime_marker();
        matches!(places, [Some(first), Some(own), Some(marker)]
            if own.file == marker.file && (first.line.max(1)..marker.line).contains(&own.line) && !is_lifetime)
    }

    /// Whether it can be part of a loop's test, and not the last stage's own work whose failure ends the loop.
    fn only_asks(&self, marked: &MarkedLoop, inst: InstId) -> bool {
        let program = self.program;
        let Some(callee) = program.callee(inst).filter(|_| !is_pure(program, inst)) else {
            return program[inst].call().is_none() || is_pure(program, inst);
        };
        let guards =
            self.control.dominators.chain(self.control.loops[marked.id].header).skip(1).take(GUARD_BLOCKS);
        let is_repeated =
            guards.flat_map(|block| program[block].insts).any(|other| program.callee(other) == Some(callee));
        program[callee].name.starts_with("feof") || is_repeated && !Model::transfers(&program[callee].name).1
    }

    fn redraw(&self, marked: &MarkedLoop, chosen: &[InstId], last: BlockId, latch: BlockId) {
        let (program, handles, context) = (self.program, self.handles, self.module.context());
        let (builder, header) = (context.builder(), self.control.loops[marked.id].header);
        let entry = self.control.cfg.predecessors[header]
            .iter()
            .find(|&&from| from != latch)
            .expect("it has a way in");
        let (entry, old, end) =
            (handles.blocks[*entry], handles.blocks[header], handles.insts[program.terminator(last)]);
        let (back_edge, bottom) = (handles.insts[program.terminator(latch)], end.block());
        let step = builder.split_before(end);
        chosen.iter().for_each(|&inst| builder.move_before(handles.insts[inst], end));
        let new = old.function().append_block("step");
        new.move_before(old);
        entry.redirect(old, new);
        bottom.redirect(step, new);
        back_edge.move_loop_hints(bottom.terminator());
        old.rename_predecessor(entry, new);
        builder.position_at_end(new);
        let is_first = builder.phi(context.int_type(1));
        is_first.set_incoming([(is_first.ty().int(1), entry), (is_first.ty().int(0), bottom)]);
        builder.branch(is_first, old, step);

        let inside: FxHashSet<_> =
            marked.insts(program, &self.control).map(|inst| handles.insts[inst]).collect();
        let mut carried = FxHashMap::default();
        let mut carry = |value: Value<'c>| {
            let known = inside.get(&value).copied().filter(|value| value.block() != step)?;
            Some(*carried.entry(known).or_insert_with(|| {
                builder.position_before(is_first);
                let phi = builder.phi(known.ty());
                phi.set_incoming([(known.ty().poison(), entry), (known, bottom)]);
                phi
            }))
        };
        for inst in step.instructions() {
            for (at, value) in inst.operands().into_iter().enumerate() {
                carry(value).into_iter().for_each(|phi| inst.set_operand(at, phi));
            }
        }
        for phi in step.successors().into_iter().filter(|&to| to != old).flat_map(|to| to.phis()) {
            let entries = phi.incoming().into_iter().map(|(value, from)| {
                (if from == step { carry(value).unwrap_or(value) } else { value }, from)
            });
            phi.set_incoming(Vec::from_iter(entries));
        }
        // A phi whose next value is ready before the step belongs to the new header.
        for phi in old.phis() {
            let entries = phi.incoming();
            let [first, next] = [true, false]
                .map(|wanted| entries.iter().find(|each| (each.1 == new) == wanted).expect("it has both").0);
            if !next.is_instruction() || next.block() != step || next.opcode() == Opcode::LLVMPHI {
                builder.move_before(phi, is_first);
                phi.set_incoming([(first, entry), (next, bottom)]);
            }
        }
    }
}
