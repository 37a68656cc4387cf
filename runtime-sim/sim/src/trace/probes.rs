//! Adds the calls through which a program tells the tracer what it does.
//!
//! Each passes the number of its [`Probe`] and two values. An activation is named by its slot, the address
//! of its return address.

use kerf_ir::llvm::{Builder, Handles, Module, Opcode, Type, Value};
use kerf_ir::{BlockId, FuncId, GlobalId, InstId, Op, ParamId, Program};

use super::Subject;
use super::touches::{Touch, Toucher};
use crate::event_function;
use crate::instrument::{return_slot, stack_pointer};
use crate::queries::is_variable;

#[derive(Clone, Copy, Debug)]
pub enum Probe {
    /// Slot, return address.
    Enter(FuncId),
    /// Slot.
    Leave,
    /// Slot. Control has come along an edge that may start or end an iteration, or unwind.
    Arrive(BlockId),
    /// Slot. A call in the block has returned, perhaps by `longjmp`.
    Returned(BlockId),
    /// Stack pointer.
    Call(InstId),
    Cut,
    /// Address, bytes.
    Access(Access),
    /// Address, bytes. `reused` if the activation may have had other objects there.
    Local {
        alloca: InstId,
        reused: bool,
    },
    /// Address, bytes.
    Byval(ParamId),
    /// Address, bytes.
    Global(GlobalId),
    /// An intrinsic runs whose accesses are unknown.
    Unseen(FuncId),
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub inst: InstId,
    pub writes: bool,
    /// It is not the first probe of its instruction.
    pub continues: bool,
}

pub fn add<'c>(module: &Module<'c>, handles: &Handles<'c>, subject: &Subject, entry: &str) -> Vec<Probe> {
    let (context, program) = (module.context(), &subject.program);
    let mut prober = Prober {
        module,
        handles,
        subject,
        program,
        builder: context.builder(),
        event: event_function(module),
        word: context.int_type(64),
        probes: Vec::new(),
    };
    for function in program.bodies() {
        for &block in &subject.control(function).cfg.order {
            prober.mark_arrival(block);
            program[block].insts.iter().for_each(|inst| prober.instruction(inst));
        }
        prober.mark_entry(function, program[function].name == entry);
    }
    prober.probes
}

struct Prober<'a, 'c> {
    module: &'a Module<'c>,
    handles: &'a Handles<'c>,
    subject: &'a Subject,
    program: &'a Program,
    builder: Builder<'c>,
    event: Value<'c>,
    word: Type<'c>,
    probes: Vec<Probe>,
}

impl<'c> Prober<'_, 'c> {
    fn emit(&mut self, probe: Probe, values: &[Value<'c>]) {
        let mut arguments = [self.word.int(self.probes.len() as u64), self.word.zero(), self.word.zero()];
        arguments[1..=values.len()].copy_from_slice(values);
        self.builder.call(self.event, &arguments);
        self.probes.push(probe);
    }

    fn address(&self, pointer: Value<'c>) -> Value<'c> {
        self.builder.cast(Opcode::LLVMPtrToInt, pointer, self.word)
    }

    fn emit_with_slot(&mut self, probe: Probe) {
        self.emit(probe, &[self.address(return_slot(self.module, &self.builder))]);
    }

    fn move_after(&self, inst: InstId) {
        self.builder.position_before(self.handles.insts[inst].next().expect("it is not a terminator"));
    }

    fn mark_entry(&mut self, function: FuncId, is_start: bool) {
        let program = self.program;
        self.builder
            .position_before(self.handles.blocks[program[function].blocks.first()].first_insertion_point());
        let slot = return_slot(self.module, &self.builder);
        self.emit(Probe::Enter(function), &[self.address(slot), self.builder.load(self.word, slot)]);
        for param in program[function].params {
            if let Some(bytes) = program[param].attributes.byval {
                self.emit(
                    Probe::Byval(param),
                    &[self.address(self.handles.params[param]), self.word.int(bytes)],
                );
            }
        }
        for (id, global) in program.globals.iter().filter(|_| is_start) {
            if let Some(bytes) = global.bytes.filter(|_| is_variable(global)) {
                self.emit(Probe::Global(id), &[self.address(self.handles.globals[id]), self.word.int(bytes)]);
            }
        }
    }

    fn mark_arrival(&mut self, block: BlockId) {
        let program = self.program;
        let control = self.subject.control(program[block].function);
        let matters = |&from: &BlockId| {
            control.loops.innermost(from) != control.loops.innermost(block)
                || program[program.terminator(from)].call().is_some()
        };
        if control.loops.headed_by(block).is_some() || control.cfg.predecessors[block].iter().any(matters) {
            self.builder.position_before(self.handles.blocks[block].first_insertion_point());
            self.emit_with_slot(Probe::Arrive(block));
        }
    }

    fn instruction(&mut self, id: InstId) {
        let (program, handle) = (self.program, self.handles.insts[id]);
        let inst = &program[id];
        self.builder.position_before(handle);
        let operands = || handle.operands();
        match inst.op {
            Op::Load(_) | Op::Store(_) | Op::AtomicRmw | Op::CmpXchg | Op::VaArg => _ = self.accesses(id),
            Op::Alloca { element_bytes } => {
                self.move_after(id);
                let bytes = self.times(operands()[0], element_bytes.unwrap_or(0));
                let is_static = inst.block == program[program.function_of(id)].blocks.first()
                    && program.int(inst.operands[0]).is_some();
                self.emit(Probe::Local { alloca: id, reused: !is_static }, &[self.address(handle), bytes]);
            }
            Op::Call(_) => match program.callee(id) {
                Some(callee) if program[callee].intrinsic().is_some() => self.intrinsic(id, callee),
                _ => self.call(id),
            },
            // After a `musttail` call, the callee leaves for both.
            Op::Ret if !program[inst.block].insts.iter().any(|inst| program[inst].is_must_tail()) => {
                self.emit_with_slot(Probe::Leave);
            }
            _ => {}
        }
    }

    fn times(&self, count: Value<'c>, bytes: u64) -> Value<'c> {
        self.builder.binary(Opcode::LLVMMul, self.builder.resize(count, self.word), self.word.int(bytes))
    }

    /// `None` if they are unknown.
    fn accesses(&mut self, inst: InstId) -> Option<()> {
        let Self { module, handles, program, .. } = *self;
        for Touch { writes, pointer, bytes } in
            (Toucher { module, handles, program, builder: &self.builder }).touches(inst)?
        {
            let continues = match self.probes.last() {
                Some(Probe::Access(Access { inst: last, .. }) | Probe::Call(last)) => *last == inst,
                _ => false,
            };
            self.emit(Probe::Access(Access { inst, writes, continues }), &[self.address(pointer), bytes]);
        }
        Some(())
    }

    fn call(&mut self, id: InstId) {
        let program = self.program;
        if program.is_cut(id) {
            self.emit(Probe::Cut, &[]);
        }
        self.emit(Probe::Call(id), &[self.address(stack_pointer(self.module, &self.builder))]);
        self.accesses(id);
        self.mark_return(id);
    }

    fn mark_return(&mut self, call: InstId) {
        let block = self.program[call].block;
        if !self.program[call].is_must_tail() && call != self.program.terminator(block) {
            self.move_after(call);
            self.emit_with_slot(Probe::Returned(block));
        }
    }

    fn intrinsic(&mut self, id: InstId, callee: FuncId) {
        let (function, handle) = (&self.program[callee], self.handles.insts[id]);
        if function.is_intrinsic("lifetime") {
            // Without markers, the code generator gives each local a slot of its own.
            handle.set_operand(0, handle.operands()[0].ty().poison());
        } else if function.is_intrinsic("eh.sjlj.setjmp") {
            self.mark_return(id);
        } else if self.accesses(id).is_none() {
            self.emit(Probe::Unseen(callee), &[]);
        }
    }
}
