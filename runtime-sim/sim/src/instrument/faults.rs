//! Makes the code of a run with faults tell the injector what it does, and lets the injector corrupt its values.

use kerf_ir::llvm::{Opcode, Value};
use kerf_ir::{BinaryOp, FuncId, InstId, Op, Predicate, TypeKind};

use super::{Editor, return_slot};
use crate::cluster::Stretch;
use crate::engine::rewind::{BEGIN, END, LOG, VERIFY, WRITE};
use crate::faults::{EXPOSED_SECTION, FaultPlan, Length, Passage, counts_log, written};
use crate::layout::Slot;
use crate::plan::FunctionPlan;

impl<'a, 'c> Editor<'a, 'c> {
    /// `None` unless faults strike in the function.
    pub(super) fn faults_in(&self, function: FuncId) -> Option<&'a FaultPlan> {
        self.plan.faults.as_ref().filter(|faults| faults.exposed[function])
    }

    /// Comes first. Whatever is added later at the same places then lies between a stretch's end and the next
    /// one's beginning, or after the checks that guard it.
    pub(super) fn expose(&self, function: &FunctionPlan) {
        let Some(faults) = self.faults_in(function.id) else { return };
        let handle = self.handles.functions[function.id];
        self.module.set_group(handle, None);
        handle.set_section(EXPOSED_SECTION);
        let arguments = self.overwritten_arguments(function.id);
        for stretch in &function.stretches {
            let site = stretch.site.expect("with faults, every stretch has one");
            for inst in (stretch.start.0..=stretch.end.0).map(InstId) {
                self.watch(faults, inst);
            }
            for (position, &(victim, bits)) in faults.points[site].victims.iter().enumerate() {
                self.corrupt(victim, bits, Slot(faults.masks.0 + position));
            }
            match stretch.start == self.program[stretch.block].insts.first() {
                true => self.at_start(self.handles.blocks[stretch.block]),
                false => self.after(InstId(stretch.start.0 - 1)),
            }
            let slot = return_slot(self.module, &self.builder);
            let top = match cfg!(target_arch = "aarch64") {
                true => self.builder.call(self.module.intrinsic("llvm.sponentry", &[slot.ty()]), &[]),
                false => self.builder.moved(slot, self.word.int(8)),
            };
            let top = self.builder.moved(top, self.word.int(arguments));
            self.call_engine(BEGIN, &[self.word.int(site as u64), top, self.builder.load(self.word, slot)]);
        }
    }

    /// Comes right after the stretch's record.
    pub(super) fn end_exposed(&self, function: FuncId, stretch: &Stretch) {
        let Some(faults) = self.faults_in(function) else { return };
        let operands = self.handles.insts[stretch.end].operands();
        let callee = operands.last().filter(|_| faults.passages[stretch.end] == Passage::Pointer);
        self.call_engine(END, &[callee.copied().unwrap_or(self.module.context().pointer_type().zero())]);
    }

    /// At least as many bytes of its caller's frame as a `musttail` call puts its arguments in.
    fn overwritten_arguments(&self, function: FuncId) -> u64 {
        let (program, function) = (self.program, &self.program[function]);
        let jumps = function.insts.iter().any(|inst| program[inst].is_must_tail());
        let params = function.params.iter().filter(|_| jumps).map(|param| &program[param]);
        let bytes = params.filter_map(|param| param.attributes.byval.or(program[param.ty].bytes));
        bytes.map(|bytes| bytes.next_multiple_of(16)).sum()
    }

    fn watch(&self, faults: &FaultPlan, inst: InstId) {
        let (program, handle) = (self.program, self.handles.insts[inst]);
        if matches!(faults.passages[inst], Passage::Guarded | Passage::Irrevocable) {
            self.before(inst);
            self.call_engine(VERIFY, &[]);
        } else if let Some((pointer, length)) = written(program, inst) {
            self.before(inst);
            let operands = handle.operands();
            let bytes = match length {
                Length::Fixed(bytes) => self.word.int(bytes),
                Length::Operand(at) => self.builder.resize(operands[at], self.word),
            };
            self.tell_write(operands[pointer], bytes, counts_log(program, inst));
            if faults.logging.contains(&inst) {
                self.call_engine(LOG, &[operands[pointer]]);
            }
        } else if faults.may_divide_wrongly(program, inst) {
            self.keep_from_trapping(inst);
        }
    }

    pub(super) fn tell_write(&self, pointer: Value<'c>, bytes: Value<'c>, is_saved: bool) {
        let address = self.builder.cast(Opcode::LLVMPtrToInt, pointer, self.word);
        self.call_engine(WRITE, &[address, bytes, self.word.int(is_saved.into())]);
    }

    /// Makes every user of `victim` see it with the bits of `mask` flipped.
    fn corrupt(&self, victim: InstId, bits: u32, mask: Slot) {
        let (value, builder) = (self.handles.insts[victim], &self.builder);
        let (ty, casts) = match self.program[self.program[victim].ty].kind {
            TypeKind::Pointer { .. } => (self.word, [Opcode::LLVMPtrToInt, Opcode::LLVMIntToPtr]),
            _ => (self.module.context().int_type(bits), [Opcode::LLVMBitCast; 2]),
        };
        self.after(victim);
        let sound = builder.freeze(value);
        let flipped = builder.binary(
            Opcode::LLVMXor,
            builder.cast(casts[0], sound, ty),
            builder.resize(self.load(mask), ty),
        );
        value.replace_uses_with(builder.cast(casts[1], flipped, value.ty()));
        sound.set_operand(0, value);
    }

    /// The simulated machine's division gives garbage where the host's traps. The other copies still do.
    fn keep_from_trapping(&self, division: InstId) {
        let (handle, builder) = (self.handles.insts[division], &self.builder);
        let (ty, operands) = (handle.ty(), handle.operands());
        self.before(division);
        let equals = |at: usize, value| builder.compare(Predicate::Eq, operands[at], value);
        let mut traps = equals(1, ty.zero());
        if let (Op::Binary(BinaryOp::SDiv | BinaryOp::SRem), Some(bits)) =
            (&self.program[division].op, self.program[self.program[division].ty].int_bits())
        {
            let overflows = builder.binary(
                Opcode::LLVMAnd,
                equals(0, ty.wide_int(-1 << (bits - 1))),
                equals(1, ty.wide_int(-1)),
            );
            traps = builder.binary(Opcode::LLVMOr, traps, overflows);
        }
        handle.set_operand(1, builder.select(traps, ty.int(1), operands[1]));
    }
}
