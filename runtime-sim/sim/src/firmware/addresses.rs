//! From the target's addresses to the host's, and the arithmetic on them, which wraps at 32 bits.

use std::ops::Range;

use kerf_ir::llvm::{Opcode, Value};
use kerf_ir::{CastOp, InstId, Op, Predicate};

use super::{Narrowing, Outcome};
use crate::layout::{CONSTANTS, DEVICES, NARROW_HEAP, NULL_PAGE, STACK};

const LOW_HALF: u64 = u32::MAX as u64;

/// A number in the source names a device or the null page, wherever the simulator has put the program.
pub fn of_constant(address: u64) -> u64 {
    if address < NULL_PAGE { address } else { DEVICES.start + address }
}

/// Where a pointer in the target's memory may lead. Any other is a device's.
const AREAS: [Range<u64>; 3] = [0..NULL_PAGE, CONSTANTS.start..NARROW_HEAP.end, STACK];

/// What [`Narrowing::widen`] computes.
pub fn of_pointer(address: u32) -> u64 {
    let widened = |area: &Range<u64>| {
        Some(area.start & !LOW_HALF | u64::from(address)).filter(|wide| area.contains(wide))
    };
    AREAS.iter().find_map(widened).unwrap_or(DEVICES.start + u64::from(address))
}

impl<'c> Narrowing<'_, 'c> {
    pub(super) fn narrow(&self, pointer: Value<'c>) -> Value<'c> {
        // Folding a constant's cast to 32 bits would rely on the layout that the module is about to lose.
        self.builder.resize(self.builder.cast(Opcode::LLVMPtrToInt, pointer, self.word), self.half)
    }

    pub(super) fn widen(&self, address: Value<'c>) -> Value<'c> {
        let (builder, word) = (&self.builder, self.word);
        let address = builder.resize(builder.resize(address, self.half), word);
        let high = AREAS.into_iter().fold(word.int(DEVICES.start), |otherwise, area| {
            let offset = builder.binary(Opcode::LLVMSub, address, word.int(area.start & LOW_HALF));
            let inside = builder.compare(Predicate::Ult, offset, word.int(area.end - area.start));
            builder.select(inside, word.int(area.start & !LOW_HALF), otherwise)
        });
        self.pointer(builder.binary(Opcode::LLVMOr, address, high))
    }

    /// Code lies where many devices do, so only a jump can tell that an address is of code.
    pub(super) fn as_code(&self, pointer: Value<'c>) -> Value<'c> {
        self.pointer(self.builder.resize(self.narrow(pointer), self.word))
    }

    fn pointer(&self, address: Value<'c>) -> Value<'c> {
        self.builder.cast(Opcode::LLVMIntToPtr, address, self.module.context().pointer_type())
    }

    pub(super) fn address_arithmetic(&self, id: InstId) -> Outcome {
        let (program, builder, inst) = (self.program, &self.builder, &self.program[id]);
        let handle = self.handles.insts[id];
        let operands = handle.operands();
        builder.position_before(handle);
        let result = match &inst.op {
            Op::Gep(gep) => {
                let variables = operands[1..].iter().filter(|index| index.as_int().is_none());
                let offset = variables.zip(&gep.scales).fold(
                    self.half.int(gep.offset as u64),
                    |sum, (&index, scale)| {
                        let scale = self.half.int(scale.unwrap_or_default() as u64);
                        let term =
                            builder.binary(Opcode::LLVMMul, builder.resize_signed(index, self.half), scale);
                        builder.binary(Opcode::LLVMAdd, sum, term)
                    },
                );
                match inst.flags.no_signed_wrap {
                    true => builder.moved(operands[0], builder.resize_signed(offset, self.word)),
                    false => self.widen(builder.binary(Opcode::LLVMAdd, self.narrow(operands[0]), offset)),
                }
            }
            Op::Cast(CastOp::IntToPtr) => self.widen(operands[0]),
            Op::Cast(CastOp::PtrToInt) => builder.resize(self.narrow(operands[0]), handle.ty()),
            &Op::ICmp(predicate) if program.type_of(inst.operands[0]).is_pointer() => {
                builder.compare(predicate, self.narrow(operands[0]), self.narrow(operands[1]))
            }
            Op::IndirectBr => {
                handle.set_operand(0, self.as_code(operands[0]));
                return Outcome::Kept;
            }
            _ => return Outcome::Kept,
        };
        self.replace(id, Some(result))
    }
}
