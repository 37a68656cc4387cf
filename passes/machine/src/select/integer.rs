//! Integers that fit in a register.
//!
//! The bits above a narrow integer are arbitrary until something needs them extended. A 64-bit machine
//! also has 32-bit arithmetic, which leaves its results sign-extended.

use kerf_ir::{BinaryOp, Flags, Predicate};

use super::Selector;
use super::values::{Facts, Origin, Shared, Value, sign_extend, zero_extend};
use crate::{Bank, Class};

impl Selector<'_> {
    /// Whether the machine has arithmetic of exactly this width.
    fn is_native(&self, bits: u32) -> bool {
        bits >= self.word || bits == 32
    }

    /// What is known of any result of arithmetic.
    pub fn computed(&self, bits: u32) -> Facts {
        if self.is_native(bits) { Facts::signed(bits) } else { Facts::UNKNOWN }
    }

    pub fn extend(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        let reg = match value {
            Value::Reg(reg) if bits < self.word && !self.machine.is_vliw() => reg,
            Value::Int(number) if signed => return Value::Int(sign_extend(number, bits)),
            Value::Int(number) if bits < self.word => return Value::Int(zero_extend(number, bits)),
            _ => return value,
        };
        let extended = if signed { Facts::signed(bits) } else { Facts::unsigned(bits) };
        let facts = self.facts[reg];
        if facts.undecided == Some(bits) {
            self.facts[reg] = extended;
            return value;
        }
        if (if signed { facts.sign } else { facts.zero }) <= bits {
            return value;
        }
        let single =
            if signed { bits == 32 || facts.zero == 1 } else { bits < self.machine.isa.immediate_bits };
        Value::Reg(self.share(Shared::Extension { of: reg, bits, signed }, &[value], |selector| {
            let (count, from) = match facts.origin {
                _ if single => (1, reg),
                Origin::Shifted(source) => (2, source),
                _ => (2, reg),
            };
            let origin = if single || signed { Origin::Opaque } else { Origin::Cleared(from) };
            selector.define(Bank::Integer, Class::Alu, count, &[Value::Reg(from)], extended.from(origin))
        }))
    }

    /// Extends a value as the calling convention and comparisons of any sign want it.
    pub fn normalize(&mut self, value: Value, bits: u32) -> Value {
        self.extend(value, bits, bits == 32 || bits > 1 && self.facts(value).sign <= bits)
    }

    pub fn binary(&mut self, op: BinaryOp, flags: Flags, bits: u32, left: Value, right: Value) -> Value {
        use BinaryOp::*;
        match (op, left, right) {
            (Add | Mul | And | Or | Xor, Value::Int(_), Value::Reg(_)) => {
                self.binary(op, flags, bits, right, left)
            }
            (Sub, _, Value::Int(number)) => {
                self.binary(Add, flags, bits, left, Value::Int(number.wrapping_neg()))
            }
            (Add, _, Value::Int(number)) if bits >= self.word => self.offset(left, number),
            (Add | Sub, ..) => self.add(op, bits, left, right),
            (And | Or | Xor, ..) => self.logic(op, bits, left, right),
            (Shl | LShr | AShr, ..) => self.shift(op, bits, left, right),
            (Mul, _, Value::Int(factor)) => self.multiply_by(left, factor, bits),
            (Mul, ..) => self.integer(Class::Multiply, 1, &[left, right], self.computed(bits)),
            (_, _, Value::Int(divisor)) => self.divide_by(op, flags, bits, left, divisor),
            _ => {
                let inputs = [left, right].map(|value| self.widen(value, bits, matches!(op, SDiv | SRem)));
                self.integer(Class::Divide, 1, &inputs, Facts::either(bits))
            }
        }
    }

    /// Extends a value that no instruction of its own width can work on.
    fn widen(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        if self.is_native(bits) { value } else { self.extend(value, bits, signed) }
    }

    fn add(&mut self, op: BinaryOp, bits: u32, left: Value, right: Value) -> Value {
        let carried = self.facts(left).zero.max(self.facts(right).zero).saturating_add(1);
        let facts = if op == BinaryOp::Add && carried < bits {
            Facts::unsigned(carried)
        } else {
            self.computed(bits)
        };
        self.alu(1, &[left, self.immediate(right)], facts)
    }

    fn logic(&mut self, op: BinaryOp, bits: u32, left: Value, right: Value) -> Value {
        if let (BinaryOp::And, Value::Int(mask @ 1..)) = (op, right)
            && mask.trailing_ones() == mask.count_ones()
        {
            return self.extend(left, mask.count_ones(), false);
        }
        let [first, second] = [left, right].map(|value| self.facts(value));
        let zero =
            if op == BinaryOp::And { first.zero.min(second.zero) } else { first.zero.max(second.zero) };
        let sign = first.sign.max(second.sign).min(zero.saturating_add(1));
        let loaded = |facts: Facts| facts.undecided == Some(bits) || facts.sign <= bits;
        let undecided = (sign > bits && loaded(first) && loaded(second)).then_some(bits);
        let origin = match (op, right) {
            _ if bits > 1 => Origin::Opaque,
            (BinaryOp::Xor, Value::Int(_)) => Origin::Not(left),
            (BinaryOp::Xor, _) => Origin::Compare(left, right),
            _ => Origin::Logic(left, right),
        };
        self.alu(1, &[left, self.immediate(right)], Facts { zero, sign, undecided, origin })
    }

    fn shift(&mut self, op: BinaryOp, bits: u32, value: Value, amount: Value) -> Value {
        let Value::Int(amount) = amount else {
            let value =
                if op == BinaryOp::Shl { value } else { self.widen(value, bits, op == BinaryOp::AShr) };
            let zero = self.facts(value).zero;
            let facts =
                if op != BinaryOp::Shl && zero < bits { Facts::unsigned(zero) } else { self.computed(bits) };
            return self.alu(1, &[value, amount], facts);
        };
        let amount = amount.clamp(0, i64::from(bits) - 1) as u32;
        if op == BinaryOp::Shl {
            let reach = self.facts(value).zero.saturating_add(amount);
            let facts = if reach < bits { Facts::unsigned(reach) } else { self.computed(bits) };
            return self.shift_left(value, facts);
        }
        let signed = op == BinaryOp::AShr;
        let input = self.widen(value, bits, signed);
        let width = self.facts(input).zero.min(bits).saturating_sub(amount);
        let facts = if signed { Facts::signed(bits - amount) } else { Facts::unsigned(width) };
        let facts = facts.from(value.reg().map_or(Origin::Opaque, Origin::Shifted));
        if input == value { self.alu(1, &[value], facts) } else { self.alu(2, &[value], facts) }
    }

    fn shift_left(&mut self, value: Value, facts: Facts) -> Value {
        match (self.facts(value).origin, value) {
            (Origin::Cleared(source), Value::Reg(reg)) if self.code.registers[reg].node == self.node => {
                self.alu(2, &[Value::Reg(source)], facts)
            }
            _ => self.alu(1, &[value], facts),
        }
    }

    pub fn multiply_by(&mut self, value: Value, factor: i64, bits: u32) -> Value {
        let facts = self.computed(bits);
        let power = |number: i64| (number as u64).is_power_of_two();
        let odd = factor >> (factor.trailing_zeros() % 64);
        let near_power = |number: i64| {
            [number, number.wrapping_neg()]
                .iter()
                .any(|near| power(near.wrapping_add(1)) || power(near.wrapping_sub(1)))
        };
        match factor {
            0 => Value::Int(0),
            1 => value,
            _ if power(factor) => self.shift_left(value, facts),
            _ if near_power(factor) || power(factor.wrapping_neg()) => self.alu(2, &[value], facts),
            _ if !self.fits(factor) && near_power(odd) => self.alu(3, &[value], facts),
            _ => self.integer(Class::Multiply, 1, &[value, Value::Int(factor)], facts),
        }
    }

    /// Shifts for a power of two, or else a multiplication by the reciprocal.
    fn divide_by(&mut self, op: BinaryOp, flags: Flags, bits: u32, value: Value, divisor: i64) -> Value {
        let signed = matches!(op, BinaryOp::SDiv | BinaryOp::SRem);
        let remainder = matches!(op, BinaryOp::URem | BinaryOp::SRem);
        let facts = Facts::either(bits);
        if divisor.unsigned_abs().is_power_of_two() {
            let value = self.widen(value, bits, signed);
            let rounding = if signed && !flags.exact { 3 + u32::from(remainder) } else { 0 };
            return self.alu(1 + rounding, &[value], facts);
        }
        let reciprocal = ((1u128 << (bits - 1 + divisor.unsigned_abs().max(2).ilog2()))
            / divisor.unsigned_abs().max(1) as u128) as i64
            | 1;
        let input = match (signed, bits < self.word) {
            (false, true) => self.alu(1, &[value], Facts::UNKNOWN),
            _ => self.extend(value, bits, true),
        };
        let high = self.integer(Class::Multiply, 1, &[input, Value::Int(reciprocal)], facts);
        let quotient = self.alu(if signed && !flags.exact { 3 } else { 1 }, &[high], facts);
        if !remainder {
            return quotient;
        }
        let product = self.multiply_by(quotient, divisor, bits);
        self.alu(1, &[value, product], facts)
    }

    pub fn compare(&mut self, predicate: Predicate, bits: u32, left: Value, right: Value) -> Value {
        use Predicate::*;
        let signed = matches!(predicate, Sgt | Sge | Slt | Sle)
            || bits == 32
            || bits > 1 && [left, right].iter().all(|&value| self.facts(value).sign <= bits);
        let [left, right] = [left, right].map(|value| self.extend(value, bits, signed));
        let count = match (predicate, right) {
            (Eq | Ne, Value::Int(0)) | (Ult | Ugt | Slt | Sgt, _) => 1,
            _ => 2,
        };
        // `x > -1` and `x < 1` are tests against the zero register.
        let tested = match (predicate, right) {
            (Sgt, Value::Int(-1)) | (Slt, Value::Int(1)) => Value::Int(0),
            _ => right,
        };
        self.alu(
            count,
            &[left, self.immediate(right)],
            Facts::unsigned(1).from(Origin::Compare(left, tested)),
        )
    }

    pub fn select(&mut self, bank: Bank, bits: u32, condition: Value, yes: Value, no: Value) -> Value {
        let [first, second] = [yes, no].map(|value| self.facts(value));
        let facts =
            Facts { zero: first.zero.max(second.zero), sign: first.sign.max(second.sign), ..Facts::UNKNOWN };
        let facts = if facts.sign > bits && bits == 32 { self.computed(bits) } else { facts };
        match (yes, no) {
            (other, Value::Int(_)) | (Value::Int(_), other) if bits == 1 => {
                self.logic(BinaryOp::And, 1, condition, other)
            }
            // The condition becomes a mask.
            (other, Value::Int(0 | -1)) | (Value::Int(0 | -1), other) => {
                let condition = self.extend(condition, 1, false);
                self.alu(2, &[condition, self.immediate(other)], facts)
            }
            _ => {
                let [left, right] = self.tested(condition);
                self.branch_over_move(bank, [left, right], [yes, no], facts)
            }
        }
    }

    /// One of two values, by a branch over a move. Either way it costs the two instructions.
    pub fn branch_over_move(
        &mut self,
        bank: Bank,
        tested: [Value; 2],
        choices: [Value; 2],
        facts: Facts,
    ) -> Value {
        let skip = self.integer(Class::Branch, 1, &tested, Facts::UNKNOWN);
        let constants = choices.iter().filter(|choice| matches!(choice, Value::Int(_))).count() as u32;
        let [yes, no] = choices.map(|choice| self.immediate(choice));
        Value::Reg(self.define(bank, Class::Alu, constants.max(1), &[skip, yes, no], facts))
    }

    /// The two values that a branch on `condition` compares.
    pub fn tested(&mut self, condition: Value) -> [Value; 2] {
        let condition = self.uninverted(condition);
        match self.facts(condition).origin {
            Origin::Compare(left, right) => [left, right],
            _ => [self.extend(condition, 1, false), Value::Int(0)],
        }
    }

    pub fn uninverted(&self, condition: Value) -> Value {
        match self.facts(condition).origin {
            Origin::Not(inverted) => inverted,
            _ => condition,
        }
    }
}
