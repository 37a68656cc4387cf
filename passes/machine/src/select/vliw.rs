//! Selection for a VLIW, from the table that its kernels use too.

use kerf_ir::{InstId, Op};
use smallvec::smallvec;

use super::Selector;
use super::values::{Facts, Parts, Value};
use crate::Bank;
use crate::vliw::{Selection, selection};

impl Selector<'_> {
    /// `None` for what is selected as on any other machine.
    pub fn on_vliw(&mut self, id: InstId) -> Option<Parts> {
        let inst = &self.program[id];
        self.machine.is_vliw().then_some(())?;
        let operands = inst.inputs();
        let result = match (selection(self.machine, self.program, id), &inst.op) {
            (Selection::Other, _) | (_, Op::Load(_) | Op::Store(_)) => return None,
            (Selection::Free, _) => self.value(operands[0]),
            (_, Op::Gep(gep)) => {
                let mut address = self.value(operands[0]);
                for (&index, scale) in operands[1..].iter().zip(&gep.scales) {
                    let (index, scale) = (self.value(index), scale.unwrap_or(1));
                    // The addition itself scales by a power of two.
                    let scaled = if scale.count_ones() == 1 { index } else { self.scale(index, scale) };
                    address = self.alu(1, &[address, self.immediate(scaled)], Facts::UNKNOWN);
                }
                self.offset(address, gep.offset)
            }
            (Selection::Issued(form), _) => {
                let input = |&operand| {
                    let value = self.value(operand);
                    if value == Value::FloatZero { Value::Undefined } else { self.immediate(value) }
                };
                let inputs: Parts = operands.iter().map(input).collect();
                let bank = if self.program[inst.ty].is_float() { Bank::Float } else { Bank::Integer };
                Value::Reg(self.define(bank, form.class, form.count, &inputs, Facts::UNKNOWN))
            }
        };
        Some(smallvec![result])
    }
}
