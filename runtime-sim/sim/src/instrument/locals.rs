//! Moves the program's locals to a stack of their own, in a run with faults.
//!
//! Locals are memory, which a rollback may or may not restore. The host's frames are then only registers and spill
//! slots, which it always does, and they are small enough to copy at every cut.

use kerf_ir::llvm::{Opcode, Value};
use kerf_ir::{FuncId, InstId, Op};

use super::{Editor, stack_pointer};
use crate::layout::Slot;
use crate::queries::returns_twice;

/// That of [`Slot::LOCALS`].
const ALIGNMENT: u64 = 16;

impl<'c> Editor<'_, 'c> {
    /// Comes last, since other edits name the locals and read the stack pointer too.
    pub(super) fn move_locals(&self, function: FuncId) {
        let (program, handles, builder) = (self.program, self.handles, &self.builder);
        let (insts, blocks) = (program[function].insts, handles.functions[function].blocks());
        let calls: Vec<_> =
            handles.functions[function].instructions().filter(|inst| inst.is_call()).collect();
        let locals = insts.iter().filter_map(|inst| match program[inst].op {
            Op::Alloca { element_bytes } => Some((inst, element_bytes?)),
            _ => None,
        });
        let (growing, fixed): (Vec<_>, Vec<_>) =
            locals.partition(|&(inst, _)| self.is_variable_alloca(inst, program[function].blocks.first()));

        self.at_start(blocks[0]);
        let callers = self.load(Slot::LOCALS);
        let mut end = callers;
        for &(local, bytes) in &fixed {
            end = self.place(local, bytes, end);
        }
        for (param, bytes) in
            program[function].params.iter().filter_map(|id| Some((id, program[id].attributes.byval?)))
        {
            let (passed, bytes) = (handles.params[param], self.word.int(bytes));
            end = self.below(end, bytes, 1 << program[param].attributes.alignment_log2);
            let copy = self.pointer(end);
            passed.replace_uses_with(copy);
            self.tell_write(copy, bytes, false);
            builder.memcpy(copy, passed, bytes);
        }
        let has_locals = end != callers || !growing.is_empty();
        // Where this activation's locals end, for when an exception has dropped its callees'.
        let catches = insts.iter().any(|inst| matches!(program[inst].op, Op::LandingPad));
        let own_end = catches.then(|| builder.alloca(self.word));
        let set_end = |end: Value<'c>| {
            self.store(Slot::LOCALS, end);
            own_end.inspect(|&place| _ = builder.store(end, place));
        };
        if has_locals || catches {
            set_end(end);
        }

        for &(local, bytes) in &growing {
            self.before(local);
            set_end(self.place(local, bytes, self.load(Slot::LOCALS)));
        }
        for call in calls {
            let name = call.named_callee().map(Value::name).unwrap_or_default();
            builder.position_before(call);
            if name.starts_with("llvm.stacksave") {
                call.replace_uses_with(self.pointer(self.load(Slot::LOCALS)));
            } else if name.starts_with("llvm.stackrestore") {
                set_end(builder.cast(Opcode::LLVMPtrToInt, call.operands()[0], self.word));
                call.set_operand(0, stack_pointer(self.module, builder));
            } else if call.is_lifetime_marker() {
                call.set_operand(0, call.operands()[0].ty().poison());
            }
        }
        for inst in insts {
            match (&program[inst].op, own_end) {
                (Op::LandingPad, Some(place)) => {
                    self.after(inst);
                    self.store(Slot::LOCALS, builder.load(self.word, place));
                }
                (Op::Ret, _) if has_locals => {
                    let jumps = |&inst: &InstId| program[inst].is_must_tail();
                    self.before(program[program[inst].block].insts.iter().find(jumps).unwrap_or(inst));
                    self.store(Slot::LOCALS, callers);
                }
                _ if returns_twice(program, inst) && inst != program.terminator(program[inst].block) => {
                    self.before(inst);
                    let end = self.load(Slot::LOCALS);
                    self.after(inst);
                    set_end(end);
                }
                _ => {}
            }
        }
    }

    /// Puts a local just below `end`, and returns its address.
    fn place(&self, local: InstId, element_bytes: u64, end: Value<'c>) -> Value<'c> {
        let handle = self.handles.insts[local];
        let count = handle.operands()[0];
        let bytes = self.with_constant(Opcode::LLVMMul, self.builder.resize(count, self.word), element_bytes);
        let start = self.below(end, bytes, 1 << self.program[local].flags.alignment_log2);
        handle.replace_uses_with(self.pointer(start));
        handle.set_operand(0, count.ty().zero());
        start
    }

    fn below(&self, end: Value<'c>, bytes: Value<'c>, alignment: u64) -> Value<'c> {
        let start = self.builder.binary(Opcode::LLVMSub, end, bytes);
        self.with_constant(Opcode::LLVMAnd, start, alignment.max(ALIGNMENT).wrapping_neg())
    }
}
