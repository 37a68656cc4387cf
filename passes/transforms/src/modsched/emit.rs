//! The instructions of one node of a body.

use kerf_ir::llvm::{Builder, Handles, Module, Opcode, Position, Value};
use kerf_ir::{InstId, Op, Program};

use super::body::{Kind, Node};
use crate::edit::opcode;

/// No scalar access needs more, and the slot that stands in for a guarded address has no more.
const LARGEST_ALIGNMENT_LOG2: u8 = 3;

pub struct NodeEmitter<'a, 'c> {
    pub module: &'a Module<'c>,
    pub builder: &'a Builder<'c>,
    pub handles: &'a Handles<'c>,
    pub program: &'a Program,
    /// A local that guarded accesses go to when their predicate is false, if the body has any.
    pub sink: Option<Value<'c>>,
}

impl<'c> NodeEmitter<'_, 'c> {
    /// `inputs` are the operands, and then the guard.
    pub fn emit(&self, node: &Node, inputs: &[Value<'c>]) -> Value<'c> {
        let (builder, context) = (self.builder, self.module.context());
        builder.locate_like(self.handles.insts[node.origin]);
        match node.kind {
            Kind::Outside(operand) => self.handles.value(operand),
            Kind::Number { bits, value } => context.int_type(bits).int(value as u64),
            Kind::Phi(_) => unreachable!("a phi is its start or its next value"),
            Kind::Like(inst) => self.copy(inst, inputs),
            Kind::Binary(op) => builder.binary(opcode(op), inputs[0], inputs[1]),
            Kind::Compare(predicate) => builder.compare(predicate, inputs[0], inputs[1]),
            Kind::Select => builder.select(inputs[0], inputs[1], inputs[2]),
            Kind::Not => builder.binary(Opcode::LLVMXor, inputs[0], context.int_type(1).int(1)),
            Kind::Freeze | Kind::Move => builder.freeze(inputs[0]),
            Kind::Resize { bits, signed: true } => builder.resize_signed(inputs[0], context.int_type(bits)),
            Kind::Resize { bits, signed: false } => builder.resize(inputs[0], context.int_type(bits)),
            Kind::Address { bits } => builder.cast(Opcode::LLVMPtrToInt, inputs[0], context.int_type(bits)),
            Kind::Offset(bytes) => self.offset(inputs[0], bytes),
            Kind::Index(1) => builder.moved(inputs[0], inputs[1]),
            Kind::Index(scale) => {
                builder.wrapping_element(context.int_type(8).array(scale), inputs[0], inputs[1])
            }
            Kind::Effect { inst, offset, .. } => {
                let (operands, guard) = inputs.split_at(node.operands.len());
                self.effect(inst, operands, offset, guard.first().copied())
            }
        }
    }

    fn offset(&self, pointer: Value<'c>, bytes: i64) -> Value<'c> {
        let context = self.module.context();
        let amount = context.int_type(8 * self.program.pointer_bytes as u32).int(bytes as u64);
        if bytes == 0 { pointer } else { self.builder.moved(pointer, amount) }
    }

    fn copy(&self, inst: InstId, operands: &[Value<'c>]) -> Value<'c> {
        let copy = self.builder.copy(self.handles.insts[inst]);
        operands.iter().enumerate().for_each(|(position, &operand)| copy.set_operand(position, operand));
        if self.program[inst].call().is_some() {
            // It may now run on poison.
            let positions = (0..operands.len()).map(Position::Param).chain([Position::Result]);
            positions.for_each(|position| copy.remove_attribute(position, "noundef"));
        }
        copy
    }

    /// Accesses are made anew, since what their metadata said of the source's iterations need not hold here.
    fn effect(
        &self,
        inst: InstId,
        operands: &[Value<'c>],
        offset: i64,
        guard: Option<Value<'c>>,
    ) -> Value<'c> {
        let (builder, source, last) = (self.builder, &self.program[inst], operands[operands.len() - 1]);
        let guarded = |value, otherwise: &dyn Fn() -> Value<'c>| {
            guard.map_or(value, |guard| builder.select(guard, value, otherwise()))
        };
        let address =
            || guarded(self.offset(last, offset), &|| self.sink.expect("a guarded access has a sink"));
        let access = match source.op {
            Op::Load(_) => builder.load(self.handles.insts[inst].ty(), address()),
            Op::Store(_) => builder.store(operands[0], address()),
            _ => return self.copy(inst, &[operands[0], guarded(last, &|| last.ty().int(1))]),
        };
        access.aligned(1 << source.flags.alignment_log2.min(LARGEST_ALIGNMENT_LOG2));
        access
    }
}
