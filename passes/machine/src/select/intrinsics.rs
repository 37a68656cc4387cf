//! Intrinsics. The machine has no bit-manipulation instructions, so those expand into shifts and masks.

use kerf_ir::{BinaryOp, Flags, InstId, Predicate, TypeId};
use smallvec::smallvec;

use super::Selector;
use super::values::{Facts, Parts, Value};
use crate::intrinsics::{FREE, MATH};
use crate::{Bank, Class};

impl Selector<'_> {
    /// `name` is what follows `llvm.`.
    pub fn intrinsic(&mut self, id: InstId, name: &str) -> Parts {
        let inst = &self.program[id];
        let arguments = inst.arguments();
        let name = name.trim_start_matches("experimental.").trim_start_matches("constrained.");
        let (family, rest) = name.split_once('.').unwrap_or((name, ""));
        if FREE.contains(&family) || FREE.iter().any(|free| free.contains('.') && name.starts_with(free)) {
            let mut result = match arguments.first() {
                Some(&first) if self.type_id(first).is_none_or(|ty| ty == inst.ty) => self.parts(first),
                _ => Parts::new(),
            };
            result.resize(self.shape(inst.ty).parts().len(), Value::Int(0));
            return result;
        }
        if self.is_bulk(inst) {
            return self.bulk(id);
        }
        let inputs: Parts = arguments.iter().flat_map(|&operand| self.parts(operand)).collect();
        match family {
            "memcpy" | "memmove" | "memset" => {
                if self.copy_inline(inst, family == "memset").is_none() {
                    self.call_helper(id, family, &inputs[..inputs.len().min(3)], &[]);
                }
                Parts::new()
            }
            "vector" if rest.starts_with("reduce.") => self.reduce(inst.ty, rest, &inputs),
            "sadd" | "uadd" | "ssub" | "usub" | "smul" | "umul"
                if rest.starts_with("with.") && inputs.len() == 2 =>
            {
                self.with_overflow(family, self.element_of(arguments[0]).bits, inputs[0], inputs[1])
            }
            _ if inst.call().is_some_and(|call| call.attributes.memory.arguments().any())
                || self.program[inst.ty].is_void() =>
            {
                self.access(id, &inputs)
            }
            _ => self.each_lane(inst.ty, arguments, |selector, ty, inputs| {
                selector.intrinsic_lane(id, family, ty, inputs)
            }),
        }
    }

    /// Any other intrinsic that touches memory loads its result, or stores its first argument.
    fn access(&mut self, id: InstId, inputs: &[Value]) -> Parts {
        let inst = &self.program[id];
        let last = &inputs[inputs.len().saturating_sub(1)..];
        if self.program[inst.ty].is_void() {
            let stored = inst.arguments().first().map_or(1, |&first| self.parts(first).len());
            self.effect(Class::Store, stored as u32, inputs);
        }
        self.produce(inst.ty, Class::Load, last)
    }

    fn reduce(&mut self, ty: TypeId, operation: &str, lanes: &[Value]) -> Parts {
        let bank = self.element(ty).bank;
        let (class, count) =
            match (bank, operation.contains("mul"), operation.contains("min") || operation.contains("max")) {
                (Bank::Float, true, _) => (Class::FloatMultiply, 1),
                (Bank::Float, ..) => (Class::Float, 1),
                (_, true, _) => (Class::Multiply, 1),
                (_, _, chooses) => (Class::Alu, 1 + u32::from(chooses)),
            };
        let join = |total, lane| Value::Reg(self.define(bank, class, count, &[total, lane], Facts::UNKNOWN));
        let total = lanes.iter().copied().reduce(join).unwrap_or(Value::Undefined);
        smallvec![total; self.shape(ty).parts().len()]
    }

    fn with_overflow(&mut self, family: &str, bits: u32, left: Value, right: Value) -> Parts {
        let signed = family.starts_with('s');
        let op = if family.ends_with("mul") { BinaryOp::Mul } else { BinaryOp::Add };
        let result = self.binary(op, Flags::default(), bits, left, right);
        let witness = match op {
            BinaryOp::Mul => self.integer(Class::Multiply, 1, &[left, right], self.computed(bits)),
            _ if signed => self.alu(
                if bits < self.word { 1 } else { 2 },
                &[left, self.immediate(right)],
                self.computed(bits),
            ),
            _ => left,
        };
        smallvec![result, self.compare(Predicate::Ult, bits, result, witness)]
    }

    fn intrinsic_lane(&mut self, id: InstId, family: &str, ty: TypeId, inputs: &[&[Value]]) -> Parts {
        let element = self.element(ty);
        let words = self.shape(ty).parts().len();
        match family {
            _ if MATH.contains(&family) => {
                let suffix = if element.bits == 32 { "f" } else { "" };
                self.call_for(id, &format!("{family}{suffix}"), ty, inputs)
            }
            "fma" | "fmuladd" | "fmul" => self.float(id, Class::FloatMultiply, ty, inputs),
            "sqrt" | "fdiv" => self.float(id, Class::FloatDivide, ty, inputs),
            // A range test (3), conversions to an integer and back, and the sign.
            "floor" | "ceil" | "trunc" | "round" | "roundeven" | "rint" | "nearbyint" if words == 1 => {
                smallvec![Value::Reg(self.define(Bank::Float, Class::Float, 6, inputs[0], Facts::UNKNOWN))]
            }
            _ if element.bank == Bank::Float
                || inputs.iter().any(|input| input.iter().any(|&part| self.bank(part) == Bank::Float)) =>
            {
                self.produce(ty, Class::Float, &inputs.concat())
            }
            _ => {
                let word = |at: usize| {
                    let part = |input: usize| inputs.get(input).and_then(|parts| parts.get(at)).copied();
                    let values = [0, 1, 2].map(|input| part(input).unwrap_or(Value::Undefined));
                    self.integer_intrinsic(family, element.bits.min(self.word), values)
                };
                (0..words).map(word).collect()
            }
        }
    }

    fn integer_intrinsic(&mut self, family: &str, bits: u32, [first, second, third]: [Value; 3]) -> Value {
        let steps = bits.next_power_of_two().ilog2();
        let counted = Facts::unsigned(steps + 1);
        // Three rounds of adding neighbours (10), then a multiplication and a shift.
        let population = 12;
        match family {
            "smin" | "smax" | "umin" | "umax" => {
                let pair = [first, second]
                    .map(|value| self.extend(value, bits, family.starts_with('s') || bits == 32));
                let [left, right] = pair.map(|value| self.facts(value));
                let facts = Facts {
                    zero: left.zero.max(right.zero),
                    sign: left.sign.max(right.sign),
                    ..Facts::UNKNOWN
                };
                self.branch_over_move(Bank::Integer, pair, pair, facts)
            }
            "abs" => {
                let value = if bits == 32 { first } else { self.extend(first, bits, true) };
                self.alu(3, &[value], Facts::either(bits))
            }
            "fshl" | "fshr" if matches!(third, Value::Int(_)) => {
                self.alu(3, &[first, second], self.computed(bits))
            }
            "fshl" | "fshr" => {
                self.alu(if first == second { 4 } else { 5 }, &[first, second, third], self.computed(bits))
            }
            // A shift and a merge for each byte, and a mask for the inner ones.
            "bswap" => self.alu((3 * bits / 8).saturating_sub(3).max(4), &[first], self.computed(bits)),
            "bitreverse" => self.alu(3 * bits / 8 + 15, &[first], self.computed(bits)),
            "ctpop" => self.alu(population, &[first], counted),
            "ctlz" => self.alu(2 * steps + 1 + population, &[first], counted),
            // Isolate the lowest bit (2), multiply by a de Bruijn sequence, shift, index a table (2).
            "cttz" => self.alu(6, &[first], counted),
            "uadd" | "usub" => self.alu(4, &[first, second], Facts::either(bits)),
            "sadd" | "ssub" | "sshl" | "ushl" => self.alu(6, &[first, second], Facts::either(bits)),
            "scmp" | "ucmp" => self.alu(3, &[first, second], Facts::signed(2)),
            _ => self.alu(1, &[first, self.immediate(second), self.immediate(third)], Facts::UNKNOWN),
        }
    }
}
