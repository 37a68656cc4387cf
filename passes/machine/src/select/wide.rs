//! Integers wider than a register, with their lowest word first.

use kerf_ir::{BinaryOp, Flags, InstId, Predicate};

use super::Selector;
use super::values::{Facts, Parts, Value};
use crate::Class;

const ZERO: Value = Value::Int(0);

impl Selector<'_> {
    pub fn wide_binary(&mut self, id: InstId, op: BinaryOp, left: &[Value], right: &[Value]) -> Parts {
        use BinaryOp::*;
        match (op, right[0]) {
            (And | Or | Xor, _) => {
                let word = |(&left, &right): (&Value, &Value)| match (op, left, right) {
                    (And, ZERO, _) | (And, _, ZERO) => ZERO,
                    (_, ZERO, other) | (_, other, ZERO) => other,
                    _ => self.binary(op, Flags::default(), self.word, left, right),
                };
                left.iter().zip(right).map(word).collect()
            }
            (Add | Sub, _) => self.wide_add(left, right),
            (Mul, _) => self.wide_multiply(left, right),
            (Shl | LShr | AShr, Value::Int(amount)) => self.wide_shift(op, left, amount.unsigned_abs()),
            // Each word joins two shifted neighbours, after a test of how far the amount reaches.
            (Shl | LShr | AShr, amount) => {
                left.iter().map(|&word| self.alu(5, &[word, left[0], amount], Facts::UNKNOWN)).collect()
            }
            _ => {
                let result = self.shape(self.program[id].ty);
                let name = if self.element(self.program[id].ty).bits > 64 { "__divti3" } else { "__divdi3" };
                self.call_helper(id, name, &[left, right].concat(), &result.parts()[..left.len()])
            }
        }
    }

    /// With no carry flag, each carry takes a comparison and a further addition.
    fn wide_add(&mut self, left: &[Value], right: &[Value]) -> Parts {
        let mut sum = Parts::new();
        for (at, (&left_word, &right_word)) in left.iter().zip(right).enumerate() {
            let below = sum.last().copied().unwrap_or(Value::Undefined);
            let count = [1, 3, 5][at.min(2)] - u32::from(at > 0 && right_word == ZERO);
            sum.push(self.alu(count, &[left_word, self.immediate(right_word), below], Facts::UNKNOWN));
        }
        sum
    }

    /// Word `n` sums the low halves of the products of weight `n` and the high halves of those below.
    fn wide_multiply(&mut self, left: &[Value], right: &[Value]) -> Parts {
        let products =
            |weight: usize| (0..=weight).filter(|&at| left[at] != ZERO && right[weight - at] != ZERO).count();
        let word = |weight: usize| {
            let count = (products(weight) + weight.checked_sub(1).map_or(0, products)) as u32;
            let inputs = [left[0], right[0], left[weight], right[weight]];
            let terms = self.integer(Class::Multiply, count.max(1), &inputs, Facts::UNKNOWN);
            if count > 1 { self.alu(count - 1, &[terms], Facts::UNKNOWN) } else { terms }
        };
        (0..left.len()).map(word).collect()
    }

    fn wide_shift(&mut self, op: BinaryOp, words: &[Value], amount: u64) -> Parts {
        let distance = (amount / u64::from(self.word)).min(words.len() as u64) as isize;
        let direction = if op == BinaryOp::Shl { -1 } else { 1 };
        let fill =
            if op == BinaryOp::AShr { self.alu(1, &words[words.len() - 1..], Facts::UNKNOWN) } else { ZERO };
        let source = |at: isize| usize::try_from(at).ok().and_then(|at| words.get(at)).copied();
        let word =
            |at: isize| match (source(at + direction * distance), source(at + direction * (distance + 1))) {
                (None, _) => fill,
                (Some(main), _) if amount.is_multiple_of(self.word.into()) => main,
                (Some(main), None | Some(ZERO)) => self.alu(1, &[main], Facts::UNKNOWN),
                (Some(main), Some(neighbour)) => self.alu(3, &[main, neighbour], Facts::UNKNOWN),
            };
        (0..words.len() as isize).map(word).collect()
    }

    pub fn wide_compare(&mut self, predicate: Predicate, left: &[Value], right: &[Value]) -> Value {
        let equality = matches!(predicate, Predicate::Eq | Predicate::Ne);
        let mut verdict = Value::Undefined;
        for (&left, &right) in left.iter().zip(right) {
            let joining = u32::from(verdict != Value::Undefined);
            verdict = match (right, joining) {
                (ZERO, 0) if equality => left,
                _ => self.alu(
                    u32::from(right != ZERO || !equality) + joining,
                    &[left, right, verdict],
                    Facts::UNKNOWN,
                ),
            };
        }
        self.compare(Predicate::Ne, self.word, verdict, ZERO)
    }
}
