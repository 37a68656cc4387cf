//! The bytes that one instruction reads and writes by itself, as values that are computed before it.

use kerf_ir::llvm::{Builder, Handles, Module, Opcode, Type, Value};
use kerf_ir::{Function, InstId, Op, Operand, Program, TypeKind};

use crate::queries::VA_LIST_BYTES;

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

pub struct Touch<'c> {
    pub writes: bool,
    pub pointer: Value<'c>,
    pub bytes: Value<'c>,
}

pub struct Toucher<'a, 'c> {
    pub module: &'a Module<'c>,
    pub handles: &'a Handles<'c>,
    pub program: &'a Program,
    /// It must stand before the instruction.
    pub builder: &'a Builder<'c>,
}

impl<'c> Toucher<'_, 'c> {
    fn word(&self) -> Type<'c> {
        self.module.context().int_type(64)
    }

    /// In their order. `None` for an intrinsic whose accesses are unknown.
    pub fn touches(&self, id: InstId) -> Option<Vec<Touch<'c>>> {
        let (program, inst) = (self.program, &self.program[id]);
        let operands = || self.handles.insts[id].operands();
        let size = |value| self.word().int(program.type_of(value).bytes.unwrap_or(0));
        let update =
            |pointer, bytes| vec![self.touch(false, pointer, bytes), self.touch(true, pointer, bytes)];
        Some(match &inst.op {
            Op::Load(_) => vec![self.touch(false, operands()[0], size(Operand::Inst(id)))],
            Op::Store(_) => vec![self.touch(true, operands()[1], size(inst.operands[0]))],
            Op::AtomicRmw | Op::CmpXchg => update(operands()[0], size(inst.operands[1])),
            Op::VaArg => update(operands()[0], self.word().int(VA_LIST_BYTES)),
            Op::Call(call) => {
                match program.callee(id).filter(|&callee| program[callee].intrinsic().is_some()) {
                    Some(callee) => return self.intrinsic(id, &program[callee]),
                    None => {
                        let copied = call.arguments.iter().zip(operands());
                        let copy = |(bytes, pointer)| self.touch(false, pointer, self.word().int(bytes));
                        copied
                            .filter_map(|(attributes, pointer)| Some((attributes.byval?, pointer)))
                            .map(copy)
                            .collect()
                    }
                }
            }
            _ => Vec::new(),
        })
    }

    fn touch(&self, writes: bool, pointer: Value<'c>, bytes: Value<'c>) -> Touch<'c> {
        Touch { writes, pointer, bytes: self.builder.resize(bytes, self.word()) }
    }

    fn intrinsic(&self, id: InstId, function: &Function) -> Option<Vec<Touch<'c>>> {
        let (program, operands) = (self.program, self.handles.insts[id].operands());
        let is = |family| function.is_intrinsic(family);
        let copy = |bytes| vec![self.touch(false, operands[1], bytes), self.touch(true, operands[0], bytes)];
        let list = self.word().int(VA_LIST_BYTES);
        if is("memcpy") || is("memmove") {
            Some(copy(operands[2]))
        } else if is("memset") {
            Some(vec![self.touch(true, operands[0], operands[2])])
        } else if is("load.relative") {
            let entry = self.builder.element(self.module.context().int_type(8), operands[0], operands[1]);
            Some(vec![self.touch(false, entry, self.word().int(4))])
        } else if is("va_start") {
            Some(vec![self.touch(true, operands[0], list)])
        } else if is("va_copy") {
            Some(copy(list))
        } else {
            let is_inert = MARKERS.into_iter().any(is)
                || !function.attributes.memory.arguments().any()
                || !program[id].arguments().iter().any(|&argument| program.type_of(argument).is_pointer());
            self.masked(id, function).or(is_inert.then(Vec::new))
        }
    }

    /// One access for each lane, of no bytes if the lane is off. `None` for any other intrinsic.
    fn masked(&self, id: InstId, function: &Function) -> Option<Vec<Touch<'c>>> {
        let (program, operands, builder) = (self.program, self.handles.insts[id].operands(), self.builder);
        let name = function.intrinsic()?.strip_prefix("masked.")?.split('.').next()?;
        let writes = ["store", "scatter", "compressstore"].contains(&name);
        let (data, place) = if writes { (program[id].operands[0], 1) } else { (Operand::Inst(id), 0) };
        let TypeKind::Vector { lanes, element } = program.type_of(data).kind else { return None };
        let (bytes, mut offset) = (self.word().int(program[element].bytes?), self.word().zero());
        let lane = |lane: u32| {
            let lane = self.word().int(lane.into());
            let used = builder.select(builder.lane(operands[place + 1], lane), bytes, self.word().zero());
            let pointer = match name {
                "gather" | "scatter" => builder.lane(operands[place], lane),
                _ => builder.moved(operands[place], offset),
            };
            let is_packed = matches!(name, "expandload" | "compressstore");
            offset = builder.binary(Opcode::LLVMAdd, offset, if is_packed { used } else { bytes });
            self.touch(writes, pointer, used)
        };
        Some((0..lanes).map(lane).collect())
    }
}
