//! Has the optimised program report its accesses and its calls of libraries.
//!
//! Only the first read and the first write of a byte in one stage of one iteration say anything. So an access first
//! looks at the byte's place in the filter, where the follower notes those, and nearly always goes straight on.

use kerf_ir::llvm::{Builder, Handles, Linkage, Module, Opcode, Position, Value};
use kerf_ir::stream::library;
use kerf_ir::{ConstantKind, InstId, Op, Operand, Predicate, Program};
use rustc_hash::FxHashSet;

use super::Probe;
use super::marks::MARK;
use crate::instrument::{UNWATCHED, stack_pointer};
use crate::trace::touches::{Touch, Toucher};
use crate::{event_function, layout};

/// The beginning of the names of the functions that look at the filter, which must be inlined.
pub const FILTERS: &str = "kerf.filter";
/// Bits of the filter: another read of the byte says nothing, or another write.
pub const READ: u8 = 1;
pub const WRITTEN: u8 = 2;

struct Watcher<'a, 'c> {
    module: &'a Module<'c>,
    program: &'a Program,
    handles: &'a Handles<'c>,
    builder: Builder<'c>,
    probes: &'a mut Vec<Probe>,
    /// What the marks are given.
    announced: FxHashSet<Operand>,
}

pub fn add<'c>(module: &Module<'c>, program: &Program, handles: &Handles<'c>, probes: &mut Vec<Probe>) {
    let is_mark = |&inst: &InstId| program.callee(inst).is_some_and(|callee| program[callee].name == MARK);
    let announced =
        program.insts.ids().iter().filter(is_mark).map(|mark| program[mark].operands[1]).collect();
    let mut watcher =
        Watcher { module, program, handles, builder: module.context().builder(), probes, announced };
    // Its presence says that the code is worth optimising.
    module.add_function(FILTERS, module.context().void_type().function(&[]));
    program.insts.ids().iter().for_each(|inst| watcher.instruction(inst));
}

impl<'c> Watcher<'_, 'c> {
    fn word(&self, value: u64) -> Value<'c> {
        self.module.context().int_type(64).int(value)
    }

    fn address(&self, pointer: Value<'c>) -> Value<'c> {
        self.builder.cast(Opcode::LLVMPtrToInt, pointer, self.word(0).ty())
    }

    fn number(&mut self, probe: Probe) -> Value<'c> {
        self.probes.push(probe);
        self.word(self.probes.len() as u64 - 1)
    }

    fn emit(&mut self, probe: Probe, first: Value<'c>) {
        let number = self.number(probe);
        self.builder.call(event_function(self.module), &[number, first, self.word(0)]);
    }

    fn instruction(&mut self, id: InstId) {
        let (module, program, handles) = (self.module, self.program, self.handles);
        let (inst, handle) = (&program[id], handles.insts[id]);
        if inst.is_phi() || matches!(inst.op, Op::LandingPad) || self.is_private(id) {
            return;
        }
        self.builder.position_before(handle);
        match (Toucher { module, handles, program, builder: &self.builder }).touches(id) {
            Some(touches) => touches.into_iter().for_each(|touch| self.access(id, touch)),
            None => self.emit(Probe::Unseen(id), self.word(0)),
        }
        let Some(callee) = program.callee(id).map(|callee| &program[callee]) else {
            let is_assembly =
                |called| matches!(program.constant(called), Some(ConstantKind::InlineAsm { .. }));
            // A pipeline changes no argument of a call through a pointer, so none is reported.
            if inst.called().is_some_and(|called| !is_assembly(called)) {
                self.bracket(id, &[]);
            }
            return;
        };
        if callee.name == MARK {
            let operands = handle.operands();
            self.builder.call(event_function(module), &[operands[0], self.address(operands[1]), operands[2]]);
        } else if !callee.has_body() && callee.intrinsic().is_none() {
            self.library_call(id, &callee.name);
        }
    }

    /// Whether it is a load or a store of a constant, or of a local that no loop shares.
    fn is_private(&self, id: InstId) -> bool {
        let program = self.program;
        let (Op::Load(_) | Op::Store(_), Some(mut pointer)) =
            (&program[id].op, program[id].operands.last().copied())
        else {
            return false;
        };
        loop {
            pointer = match (pointer, program.constant(pointer)) {
                (Operand::Inst(inst), _) if matches!(program[inst].op, Op::Gep(_)) => {
                    program[inst].operands[0]
                }
                (_, Some(&ConstantKind::Offset { base, .. })) => base,
                (Operand::Global(global), _) => return program[global].constant,
                (Operand::Inst(local), _) if matches!(program[local].op, Op::Alloca { .. }) => {
                    return !self.announced.contains(&pointer);
                }
                _ => return false,
            }
        }
    }

    fn access(&mut self, inst: InstId, Touch { writes, pointer, bytes }: Touch<'c>) {
        let (number, address) = (self.number(Probe::Access { inst, writes }), self.address(pointer));
        let function = match bytes.as_int() {
            Some(bytes @ (1 | 2 | 4 | 8 | 16)) => self.filter(writes, bytes),
            _ => event_function(self.module),
        };
        self.builder.call(function, &[number, address, bytes]);
    }

    fn filter(&self, writes: bool, bytes: u64) -> Value<'c> {
        let (module, context, name) =
            (self.module, self.module.context(), format!("{FILTERS}.{writes}.{bytes}"));
        module.function(&name).unwrap_or_else(|| {
            let (event, builder) = (event_function(module), context.builder());
            let function = module.add_function(&name, event.symbol_type());
            function.set_linkage(Linkage::LLVMInternalLinkage);
            function.add_attribute(Position::Function, "alwaysinline");
            let [start, first, done] = ["", "first", "done"].map(|name| function.append_block(name));
            builder.position_at_end(start);
            let least = module.intrinsic("llvm.umin", &[self.word(0).ty()]);
            let index = builder.call(least, &[function.params()[1], self.word(layout::FILTERED_BELOW)]);
            let place = builder.binary(Opcode::LLVMAdd, index, self.word(layout::FILTER.start));
            let ty = context.int_type(8 * bytes as u32);
            let notes = builder
                .load(ty, builder.cast(Opcode::LLVMIntToPtr, place, context.pointer_type()))
                .aligned(1);
            let wanted = i128::from_le_bytes([if writes { WRITTEN } else { READ }; 16]);
            let wanted = ty.wide_int(wanted & (u128::MAX >> (128 - 8 * bytes)) as i128);
            let is_known =
                builder.compare(Predicate::Eq, builder.binary(Opcode::LLVMAnd, notes, wanted), wanted);
            builder.branch(is_known, done, first).set_odds(1000, 1);
            builder.position_at_end(first);
            builder.call(event, &function.params());
            builder.jump(done);
            builder.position_at_end(done);
            builder.ret(None);
            function
        })
    }

    fn library_call(&mut self, id: InstId, name: &str) {
        let (program, handle) = (self.program, self.handles.insts[id]);
        let memory = program[id].call().map(|call| call.attributes.memory).unwrap_or_default();
        let mut pointers: Vec<_> = (0..)
            .zip(program[id].arguments())
            .filter(|(_, value)| program.type_of(**value).is_pointer())
            .map(|(position, &value)| (position, self.handles.value(value)))
            .collect();
        // Stepping through the mathematics would take most of the time, to see only errno.
        if pointers.is_empty() && !memory.other().any() && !memory.inaccessible().any() {
            return handle.add_string_attribute(Position::Function, UNWATCHED, "");
        }
        if let Some((at, (_, given))) = library::resumes(name).zip(pointers.first_mut()) {
            let is_null = self.builder.compare(Predicate::Eq, *given, given.ty().zero());
            *given =
                self.builder.select(is_null, self.builder.load(given.ty(), handle.operands()[at]), *given);
        }
        self.bracket(id, &pointers);
    }

    fn bracket(&mut self, id: InstId, pointers: &[(usize, Value<'c>)]) {
        let (program, handle, site) = (self.program, self.handles.insts[id], self.probes.len() as u32);
        self.emit(Probe::Call(id), self.address(stack_pointer(self.module, &self.builder)));
        for &(position, argument) in pointers {
            self.emit(Probe::Argument(position), self.address(argument));
        }
        let after = match handle.next() {
            _ if program[id].call().is_some_and(|call| call.must_tail) => return,
            Some(next) => next,
            None => handle.block().successors()[0].first_insertion_point(),
        };
        self.builder.position_before(after);
        self.emit(Probe::Returned(site), self.word(0));
    }
}
