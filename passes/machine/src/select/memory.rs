//! Addresses, the frame, and accesses to memory.

use kerf_ir::{Gep, Inst, InstId, Op, Operand};
use smallvec::smallvec;

use super::Selector;
use super::shapes::Scalar;
use super::values::{Facts, Origin, Parts, Shared, Value, sign_extend};
use crate::code::{Recipe, Role};
use crate::{Bank, Class};

impl Selector<'_> {
    /// Gives the locals of fixed size their offsets, the last nearest to the stack pointer.
    pub fn place_locals(&mut self) {
        let program = self.program;
        for id in program[self.control.cfg.entry()].insts.iter().rev() {
            if let Some(bytes) = program.local_bytes(id) {
                let alignment = 1 << bytes.trailing_zeros().min(program.pointer_bytes.trailing_zeros());
                let offset = self.code.local_bytes.next_multiple_of(alignment);
                self.code.local_bytes = offset.saturating_add(bytes).min(i64::MAX as u64);
                self.results[id] = smallvec![Value::Frame(offset as i64)];
            }
        }
    }

    pub fn alloca(&mut self, id: InstId) -> Parts {
        if !self.results[id].is_empty() {
            return self.results[id].clone();
        }
        // Scale, round up (2), subtract, set the stack pointer.
        let count = self.value(self.program[id].operands[0]);
        self.code.frame_users.push(self.node);
        smallvec![self.alu(5, &[count], Facts::UNKNOWN)]
    }

    pub fn store_on_stack(&mut self, value: Value) {
        self.effect(Class::Store, 1, &[value]);
        self.code.nodes[self.node].stack_writes += 1;
        self.code.frame_users.push(self.node);
    }

    pub fn element_address(&mut self, inst: &Inst, gep: &Gep, inputs: &[&[Value]]) -> Value {
        let (mut address, mut offset) = self.base_and_offset(inputs[0][0]);
        for ((&operand, index), scale) in inst.operands[1..].iter().zip(&inputs[1..]).zip(&gep.scales) {
            let index = self.extend(index[0], self.element_of(operand).bits, true);
            let scale = scale.unwrap_or(1);
            let (index, constant) = self.base_and_offset(index);
            offset = offset.wrapping_add(constant.wrapping_mul(scale));
            let scaled = self.scale(index, scale);
            address = self.sum(address, scaled);
        }
        self.offset(address, offset.wrapping_add(gep.offset))
    }

    /// Takes a value apart only within its block: further off, its base may be dead.
    fn base_and_offset(&self, value: Value) -> (Value, i64) {
        match (value, self.facts(value).origin) {
            (Value::Reg(reg), Origin::Offset(base, offset)) if self.code.registers[reg].node == self.node => {
                (Value::Reg(base), offset)
            }
            _ => (value, 0),
        }
    }

    pub fn scale(&mut self, value: Value, factor: i64) -> Value {
        match value {
            Value::Int(number) => Value::Int(number.wrapping_mul(factor)),
            Value::Reg(reg) if !matches!(factor, 0 | 1) => {
                Value::Reg(self.share(Shared::Scaled(reg, factor), &[value], |selector| {
                    selector.multiply_by(value, factor, selector.word).reg().expect("a product is computed")
                }))
            }
            _ => self.multiply_by(value, factor, self.word),
        }
    }

    pub fn sum(&mut self, left: Value, right: Value) -> Value {
        match (left, right) {
            (other, Value::Int(number)) | (Value::Int(number), other) => self.offset(other, number),
            _ => self.shared_sum(left, right, Origin::Opaque),
        }
    }

    pub fn offset(&mut self, value: Value, bytes: i64) -> Value {
        match (value, self.facts(value).origin) {
            _ if bytes == 0 => value,
            (Value::Int(number), _) => Value::Int(number.wrapping_add(bytes)),
            (Value::Symbol(symbol, offset), _) => Value::Symbol(symbol, offset.wrapping_add(bytes)),
            (Value::Frame(offset), _) => Value::Frame(offset.wrapping_add(bytes)),
            (_, Origin::Offset(base, offset)) if self.fits(offset.wrapping_add(bytes)) => {
                self.shared_sum(value, Value::Int(bytes), Origin::Offset(base, offset.wrapping_add(bytes)))
            }
            (Value::Reg(reg), _) => self.shared_sum(value, Value::Int(bytes), Origin::Offset(reg, bytes)),
            _ => self.shared_sum(value, Value::Int(bytes), Origin::Opaque),
        }
    }

    fn shared_sum(&mut self, left: Value, right: Value, origin: Origin) -> Value {
        Value::Reg(self.share(Shared::Sum(left, right), &[left, right], |selector| {
            selector.define(
                Bank::Integer,
                Class::Alu,
                1,
                &[left, selector.immediate(right)],
                Facts::UNKNOWN.from(origin),
            )
        }))
    }

    /// The register that an access through `pointer` adds its own offset to.
    pub fn base(&mut self, pointer: Operand) -> Value {
        if let Some(base) = self.induction_base(pointer) {
            return base;
        }
        let address = self.value(pointer);
        let upper = |offset: i64| offset.wrapping_sub(sign_extend(offset, self.machine.isa.immediate_bits));
        match (address, self.facts(address).origin) {
            (Value::Frame(offset), _) if self.fits(offset) => {
                self.code.frame_users.push(self.node);
                Value::Undefined
            }
            (Value::Frame(offset), _) => Value::Frame(upper(offset)),
            (Value::Symbol(symbol, _), _) => {
                let recipe = Recipe { class: Class::Alu, count: 1 };
                Value::Reg(self.shared_constant(Shared::Page(symbol), Bank::Integer, recipe))
            }
            (_, Origin::Offset(base, offset)) => self.offset(Value::Reg(base), upper(offset)),
            _ => address,
        }
    }

    /// How many accesses of the given alignment move `bytes`.
    fn pieces(&self, bytes: u32, alignment_log2: u8) -> u32 {
        let widest = if self.machine.isa.unaligned_access { 3 } else { alignment_log2.min(3) };
        (bytes >> widest) + (bytes % (1 << widest)).count_ones()
    }

    pub fn load(&mut self, inst: &Inst) -> Parts {
        let base = self.base(inst.operands[0]);
        self.keep |= inst.flags.volatile || inst.flags.atomic;
        let shape = self.shape(inst.ty);
        let load = |part: &Scalar| {
            let facts = Facts::either(part.bits);
            let pieces = self.pieces(part.bits.div_ceil(8), inst.flags.alignment_log2);
            if pieces == 1 {
                return Value::Reg(self.define(part.bank, Class::Load, 1, &[base], facts));
            }
            let first = self.integer(Class::Load, 1, &[base], facts);
            (1..pieces).fold(first, |merged, _| {
                let piece = self.integer(Class::Load, 1, &[base], facts);
                let facts = facts.from(Origin::Joined(merged, piece));
                Value::Reg(self.define(part.bank, Class::Alu, 2, &[merged, piece], facts))
            })
        };
        shape.parts().iter().map(load).collect()
    }

    pub fn store(&mut self, inst: &Inst) {
        let base = self.base(inst.operands[1]);
        let shape = self.type_id(inst.operands[0]).map(|ty| self.shape(ty));
        for (at, mut value) in self.parts(inst.operands[0]).into_iter().enumerate() {
            let bits = shape.as_ref().map_or(self.word, |shape| shape.parts()[at].bits);
            if value == Value::FloatZero {
                value = Value::Int(0);
            }
            for _ in 1..self.pieces(bits.div_ceil(8), inst.flags.alignment_log2) {
                let piece;
                (value, piece) = match (value, self.facts(value).origin) {
                    (_, Origin::Joined(earlier, last)) => (earlier, last),
                    (Value::Reg(_), _) => (value, self.alu(1, &[value], Facts::UNKNOWN)),
                    _ => (value, value),
                };
                self.effect(Class::Store, 1, &[piece, base]);
            }
            self.effect(Class::Store, 1, &[value, base]);
        }
    }

    /// Expands a small `memcpy`, `memmove` or `memset`, if this is one.
    pub fn copy_inline(&mut self, inst: &Inst, fills: bool) -> Option<()> {
        let (arguments, attributes) = (inst.arguments(), &inst.call()?.arguments);
        let bytes = u32::try_from(self.program.int(*arguments.get(2)?)?).ok()?;
        let alignment =
            attributes[..if fills { 1 } else { 2 }].iter().map(|pointer| pointer.alignment_log2).min()?;
        let word = self.word / 8;
        let stores = bytes / word * self.pieces(word, alignment) + self.pieces(bytes % word, alignment);
        if stores > self.machine.isa.inline_copy_stores {
            return None;
        }
        let target = self.base(arguments[0]);
        let source = match self.value(arguments[1]) {
            _ if !fills => self.base(arguments[1]),
            byte @ Value::Reg(_) if stores < bytes => self.multiply_by(byte, 0x0101_0101, self.word),
            byte => byte,
        };
        let fetch = |_| if fills { source } else { self.integer(Class::Load, 1, &[source], Facts::UNKNOWN) };
        for piece in (0..stores).map(fetch).collect::<Parts>() {
            self.effect(Class::Store, 1, &[piece, target]);
        }
        Some(())
    }

    pub fn atomic(&mut self, inst: &Inst) -> Parts {
        let inputs: Parts = inst.operands.iter().flat_map(|&operand| self.parts(operand)).collect();
        let old = self.new_register(Bank::Integer, Facts::UNKNOWN);
        self.emit(Class::Atomic, 1, Role::Effect, Some(old), &inputs);
        if matches!(inst.op, Op::CmpXchg) {
            // The load above reserves; a comparison, a conditional store and its test follow.
            self.effect(Class::Alu, 2, &[Value::Reg(old)]);
            self.effect(Class::Atomic, 1, &inputs);
        }
        smallvec![Value::Reg(old); self.shape(inst.ty).parts().len()]
    }

    /// `va_arg`: reads the list's cursor, advances it, and reads the argument.
    pub fn next_argument(&mut self, inst: &Inst) -> Parts {
        let list = self.base(inst.operands[0]);
        let cursor = self.integer(Class::Load, 1, &[list], Facts::UNKNOWN);
        let next = self.alu(1, &[cursor], Facts::UNKNOWN);
        self.effect(Class::Store, 1, &[next, list]);
        self.produce(inst.ty, Class::Load, &[cursor])
    }
}
