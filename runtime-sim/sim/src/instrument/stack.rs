//! Follows the simulated machine's stack, to find how many of its words each cut saves.
//!
//! The words in use are the frames of the active calls, as the cost model sizes them, and their
//! variable-length arrays. The words written are the model's own spills and saves, and what the IR's
//! stores and block copies put at addresses within the stack.

use std::collections::BTreeMap;

use kerf_ir::llvm::{Opcode, Value};
use kerf_ir::{BlockId, InstId, Op, Operand, Predicate};
use kerf_machine::StackSaving;

use super::{Editor, stack_pointer};
use crate::layout::{STACK_AREA, Slot};
use crate::plan::{ChargeKind, FunctionPlan};
use crate::queries::{is_block_write, returns_twice};

/// What has been written since [`Slot::STACK_WRITTEN`] was last brought up to date.
#[derive(Default)]
struct Writes<'c> {
    on_stack: u64,
    /// Words written at offsets from each pointer that may or may not be into the stack.
    through: BTreeMap<Operand, u64>,
    /// Numbers of words that only the run knows.
    computed: Vec<Value<'c>>,
}

impl<'c> Editor<'_, 'c> {
    pub(super) fn track_stack(&self, function: &FunctionPlan, saving: StackSaving) {
        if self.program[function.id].insts.iter().any(|inst| self.may_reach_cut(inst)) {
            self.track_frame(function);
        }
        let mut cuts =
            function.sites.iter().filter(|site| matches!(site.charge.kind, ChargeKind::Cut)).peekable();
        for block in function.cfg.blocks.iter().filter(|&block| function.cfg.is_reachable(block)) {
            let mut writes = Writes::default();
            if saving == StackSaving::Written {
                writes.on_stack = function.cost.blocks[block].stack_writes;
            }
            for inst in self.program[block].insts {
                if let Some(cut) = cuts.next_if(|cut| cut.inst == inst) {
                    self.before(inst);
                    self.count_units(&cut.charge, self.words_to_save(saving, &mut writes));
                } else if saving == StackSaving::Written {
                    self.note_write(inst, &mut writes);
                    if self.may_reach_cut(inst) || inst == self.program.terminator(block) {
                        self.before(inst);
                        self.total(&mut writes).inspect(|&words| self.add(Slot::STACK_WRITTEN, words));
                    }
                }
            }
        }
    }

    /// A library function may call back.
    fn may_reach_cut(&self, inst: InstId) -> bool {
        self.program[inst].call().is_some() && !self.program.is_intrinsic_call(inst)
    }

    fn words_to_save(&self, saving: StackSaving, writes: &mut Writes<'c>) -> Value<'c> {
        let in_use = self.load(Slot::STACK_IN_USE);
        if saving == StackSaving::Whole {
            return in_use;
        }
        let earlier = self.load(Slot::STACK_WRITTEN);
        let written = self.total(writes).map_or(earlier, |words| self.sum(earlier, words));
        self.store(Slot::STACK_WRITTEN, self.word.zero());
        self.builder.call(self.module.intrinsic("llvm.umin", &[self.word]), &[in_use, written])
    }

    /// Keeps [`Slot::STACK_IN_USE`] right while the function runs, also after frames have been abandoned.
    fn track_frame(&self, function: &FunctionPlan) {
        let (program, entry) = (self.program, function.cfg.entry());
        let insts = program[function.id].insts;
        let grows = insts.iter().any(|inst| self.is_variable_alloca(inst, entry));
        let host_stack =
            || self.builder.cast(Opcode::LLVMPtrToInt, stack_pointer(self.module, &self.builder), self.word);
        self.at_start(self.handles.blocks[entry]);
        let callers = self.load(Slot::STACK_IN_USE);
        let top = grows.then(host_stack);
        let restate = || {
            let fixed = self.with_constant(Opcode::LLVMAdd, callers, function.cost.frame_words);
            let grown = top.map(|top| self.words_in(self.builder.binary(Opcode::LLVMSub, top, host_stack())));
            self.store(Slot::STACK_IN_USE, grown.map_or(fixed, |grown| self.sum(fixed, grown)));
        };
        restate();

        for (inst, data) in insts.iter().map(|inst| (inst, &program[inst])) {
            if matches!(data.op, Op::Ret) {
                let tail_call = program[data.block].insts.iter().nth_back(1).filter(|&last| {
                    program[last].call().is_some_and(|call| call.tail) && !program.is_cut(last)
                });
                self.before(tail_call.unwrap_or(inst));
                self.store(Slot::STACK_IN_USE, callers);
            } else if matches!(data.op, Op::LandingPad)
                || self.is_variable_alloca(inst, entry)
                || self.drops_frames(inst)
            {
                self.after(inst);
                restate();
            }
        }
    }

    pub(super) fn is_variable_alloca(&self, inst: InstId, entry: BlockId) -> bool {
        let inst = &self.program[inst];
        matches!(inst.op, Op::Alloca { .. })
            && (inst.block != entry || self.program.int(inst.operands[0]).is_none())
    }

    fn drops_frames(&self, inst: InstId) -> bool {
        let program = self.program;
        (program.calls_intrinsic(inst, &["stackrestore"]) || returns_twice(program, inst))
            && inst != program.terminator(program[inst].block)
    }

    fn words_in(&self, bytes: Value<'c>) -> Value<'c> {
        let word = self.program.pointer_bytes;
        self.with_constant(Opcode::LLVMUDiv, self.with_constant(Opcode::LLVMAdd, bytes, word - 1), word)
    }

    fn note_write(&self, inst: InstId, writes: &mut Writes<'c>) {
        let (program, operands) = (self.program, &self.program[inst].operands);
        let bytes_of = |value| program.type_of(value).bytes;
        let (pointer, bytes) = match program[inst].op {
            Op::Store(_) => (operands[1], bytes_of(operands[0])),
            Op::AtomicRmw | Op::CmpXchg => (operands[0], bytes_of(operands[1])),
            Op::Call(_) if is_block_write(program, inst) => {
                (operands[0], program.int(operands[2]).map(|bytes| bytes as u64))
            }
            _ => return,
        };
        let base = self.base_of(pointer);
        let is_local = matches!(base, Operand::Inst(base) if matches!(program[base].op, Op::Alloca { .. }));
        match bytes.map(|bytes| bytes.div_ceil(program.pointer_bytes)) {
            _ if !matches!(base, Operand::Inst(_) | Operand::Param(_)) => {}
            Some(words) if is_local => writes.on_stack += words,
            Some(words) => *writes.through.entry(base).or_default() += words,
            None if is_block_write(program, inst) => {
                self.before(inst);
                let bytes = self.builder.resize(self.handles.insts[inst].operands()[2], self.word);
                writes.computed.push(self.if_on_stack(base, self.words_in(bytes)));
            }
            None => {}
        }
    }

    /// The pointer that `pointer` is an offset from, within the same object.
    fn base_of(&self, mut pointer: Operand) -> Operand {
        while let Operand::Inst(inst) = pointer
            && matches!(self.program[inst].op, Op::Gep(_))
            && self.program[inst].flags.no_signed_wrap
        {
            pointer = self.program[inst].operands[0];
        }
        pointer
    }

    fn if_on_stack(&self, pointer: Operand, words: Value<'c>) -> Value<'c> {
        let pointer = match pointer {
            Operand::Inst(inst) => self.handles.insts[inst],
            Operand::Param(param) => self.handles.params[param],
            _ => return self.word.zero(),
        };
        let address = self.builder.cast(Opcode::LLVMPtrToInt, pointer, self.word);
        let bits = u64::from((STACK_AREA.end - STACK_AREA.start).ilog2());
        let area = self.with_constant(Opcode::LLVMLShr, address, bits);
        let inside = self.builder.compare(Predicate::Eq, area, self.word.int(STACK_AREA.start >> bits));
        self.builder.select(inside, words, self.word.zero())
    }

    /// Empties `writes`, and returns the words of stack in it unless there can be none.
    fn total(&self, writes: &mut Writes<'c>) -> Option<Value<'c>> {
        let Writes { on_stack, through, computed } = std::mem::take(writes);
        let through =
            through.into_iter().map(|(pointer, words)| self.if_on_stack(pointer, self.word.int(words)));
        let known = (on_stack > 0).then(|| self.word.int(on_stack));
        through.chain(computed).chain(known).reduce(|left, right| self.sum(left, right))
    }
}
