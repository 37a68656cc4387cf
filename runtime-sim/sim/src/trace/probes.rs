//! Adds the calls through which a program tells the tracer what it does.
//!
//! Each passes the number of its [`Probe`] and two values. An activation is named by its slot, the address
//! of its return address.

use kerf_ir::llvm::{Builder, Handles, Module, Opcode, Type, Value};
use kerf_ir::{
    BlockId, Definition, FuncId, Function, GlobalId, InstId, Op, Operand, ParamId, Program, TypeKind,
};

use super::Subject;
use crate::event_function;
use crate::instrument::return_slot;

/// The size of a `va_list` on the host, which is the only target whose variadic functions can run.
pub const VA_LIST_BYTES: u64 = if cfg!(target_arch = "x86_64") { 24 } else { 32 };

/// Intrinsics that LLVM says may touch their pointers' memory, and that compile to no such access.
const MARKERS: [&str; 8] = [
    "lifetime",
    "invariant",
    "prefetch",
    "va_end",
    "stackrestore",
    "fake.use",
    "var.annotation",
    "ptr.annotation",
];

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
            let is_variable = !global.constant
                && global.definition != Definition::Absent
                && !global.name.starts_with("llvm.");
            if let Some(bytes) = global.bytes.filter(|_| is_variable) {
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
        let size = |value| self.word.int(program.type_of(value).bytes.unwrap_or(0));
        let (own_size, stored_size) = (size(Operand::Inst(id)), |at: usize| size(inst.operands[at]));
        self.builder.position_before(handle);
        let operands = || handle.operands();
        match inst.op {
            Op::Load(_) => self.access(id, false, operands()[0], own_size),
            Op::Store(_) => self.access(id, true, operands()[1], stored_size(0)),
            Op::AtomicRmw | Op::CmpXchg => self.update(id, operands()[0], stored_size(1)),
            Op::VaArg => self.update(id, operands()[0], self.word.int(VA_LIST_BYTES)),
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
            Op::Ret if !program[inst.block].insts.iter().any(|inst| self.is_must_tail(inst)) => {
                self.emit_with_slot(Probe::Leave);
            }
            _ => {}
        }
    }

    fn is_must_tail(&self, inst: InstId) -> bool {
        self.program[inst].call().is_some_and(|call| call.must_tail)
    }

    fn times(&self, count: Value<'c>, bytes: u64) -> Value<'c> {
        self.builder.binary(Opcode::LLVMMul, self.builder.resize(count, self.word), self.word.int(bytes))
    }

    fn access(&mut self, inst: InstId, writes: bool, pointer: Value<'c>, bytes: Value<'c>) {
        let continues = match self.probes.last() {
            Some(Probe::Access(Access { inst: last, .. }) | Probe::Call(last)) => *last == inst,
            _ => false,
        };
        let values = [self.address(pointer), self.builder.resize(bytes, self.word)];
        self.emit(Probe::Access(Access { inst, writes, continues }), &values);
    }

    fn update(&mut self, inst: InstId, pointer: Value<'c>, bytes: Value<'c>) {
        self.access(inst, false, pointer, bytes);
        self.access(inst, true, pointer, bytes);
    }

    fn call(&mut self, id: InstId) {
        let program = self.program;
        if program.is_cut(id) {
            self.emit(Probe::Cut, &[]);
        }
        let stack = self.module.intrinsic("llvm.stacksave", &[self.module.context().pointer_type()]);
        self.emit(Probe::Call(id), &[self.address(self.builder.call(stack, &[]))]);
        let attributes = program[id].call().into_iter().flat_map(|call| &call.arguments);
        for (attributes, pointer) in attributes.zip(self.handles.insts[id].operands()) {
            if let Some(bytes) = attributes.byval {
                self.access(id, false, pointer, self.word.int(bytes));
            }
        }
        self.mark_return(id);
    }

    fn mark_return(&mut self, call: InstId) {
        let block = self.program[call].block;
        if !self.is_must_tail(call) && call != self.program.terminator(block) {
            self.move_after(call);
            self.emit_with_slot(Probe::Returned(block));
        }
    }

    fn intrinsic(&mut self, id: InstId, callee: FuncId) {
        let (program, handle) = (self.program, self.handles.insts[id]);
        let (function, operands) = (&program[callee], handle.operands());
        let is = |family| function.is_intrinsic(family);
        let list = self.word.int(VA_LIST_BYTES);
        if is("memcpy") || is("memmove") {
            self.access(id, false, operands[1], operands[2]);
            self.access(id, true, operands[0], operands[2]);
        } else if is("memset") {
            self.access(id, true, operands[0], operands[2]);
        } else if is("load.relative") {
            let entry = self.builder.element(self.module.context().int_type(8), operands[0], operands[1]);
            self.access(id, false, entry, self.word.int(4));
        } else if is("va_start") {
            self.access(id, true, operands[0], list);
        } else if is("va_copy") {
            self.access(id, false, operands[1], list);
            self.access(id, true, operands[0], list);
        } else if is("lifetime") {
            // Without markers, the code generator gives each local a slot of its own.
            handle.set_operand(0, operands[0].ty().poison());
        } else if is("eh.sjlj.setjmp") {
            self.mark_return(id);
        } else if self.masked(id, function).is_none()
            && !MARKERS.into_iter().any(is)
            && function.attributes.memory.arguments().any()
            && program[id].arguments().iter().any(|&argument| program.type_of(argument).is_pointer())
        {
            self.emit(Probe::Unseen(callee), &[]);
        }
    }

    /// One access for each lane, of no bytes if the lane is off. `None` for any other intrinsic.
    fn masked(&mut self, id: InstId, function: &Function) -> Option<()> {
        let (program, operands) = (self.program, self.handles.insts[id].operands());
        let name = function.intrinsic()?.strip_prefix("masked.")?.split('.').next()?;
        let writes = ["store", "scatter", "compressstore"].contains(&name);
        let (data, place) = if writes { (program[id].operands[0], 1) } else { (Operand::Inst(id), 0) };
        let TypeKind::Vector { lanes, element } = program.type_of(data).kind else { return None };
        let (bytes, mut offset) = (self.word.int(program[element].bytes?), self.word.zero());
        for lane in 0..lanes {
            let lane = self.word.int(lane.into());
            let used =
                self.builder.select(self.builder.lane(operands[place + 1], lane), bytes, self.word.zero());
            let pointer = match name {
                "gather" | "scatter" => self.builder.lane(operands[place], lane),
                _ => {
                    let address = self.builder.binary(Opcode::LLVMAdd, self.address(operands[place]), offset);
                    self.builder.cast(Opcode::LLVMIntToPtr, address, self.module.context().pointer_type())
                }
            };
            self.access(id, writes, pointer, used);
            let is_packed = matches!(name, "expandload" | "compressstore");
            offset = self.builder.binary(Opcode::LLVMAdd, offset, if is_packed { used } else { bytes });
        }
        Some(())
    }
}
