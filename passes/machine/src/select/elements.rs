//! Arithmetic, conversions and aggregates. A vector pays for each lane.

use kerf_ir::{BinaryOp, CastOp, Inst, InstId, Op, Operand, TypeId, TypeKind};
use smallvec::{SmallVec, smallvec};

use super::Selector;
use super::shapes::Scalar;
use super::values::{Facts, Parts, Value};
use crate::{Bank, Class};

impl Selector<'_> {
    /// An instruction that only makes a value from its operands.
    pub fn compute(&mut self, id: InstId) -> Parts {
        let inst = &self.program[id];
        match &inst.op {
            Op::ExtractValue(path) => self.extract(inst.operands[0], path),
            Op::InsertValue(path) => self.insert(inst, path),
            Op::ExtractElement | Op::InsertElement => self.access_lane(inst),
            Op::ShuffleVector => {
                let lanes = [self.parts(inst.operands[0]), self.parts(inst.operands[1])];
                let shape = self.shape(inst.ty);
                let copy = |(at, part): (usize, &Scalar)| {
                    let inputs = lanes.each_ref().map(|lanes| lanes[at % lanes.len()]);
                    Value::Reg(self.define(part.bank, Class::Alu, 1, &inputs, Facts::UNKNOWN))
                };
                shape.parts().iter().enumerate().map(copy).collect()
            }
            Op::Cast(CastOp::BitCast) => self.reinterpret(inst),
            _ => {
                self.each_lane(inst.ty, &inst.operands, |selector, ty, inputs| selector.lane(id, ty, inputs))
            }
        }
    }

    /// Calls `work` with the type and the operands of each lane, or once if `ty` is not a vector.
    pub fn each_lane(
        &mut self,
        ty: TypeId,
        operands: &[Operand],
        mut work: impl FnMut(&mut Self, TypeId, &[&[Value]]) -> Parts,
    ) -> Parts {
        let (lanes, element) = match self.program[ty].kind {
            TypeKind::Vector { lanes, element } => (lanes as usize, element),
            _ => (1, ty),
        };
        let split = |&operand: &Operand| {
            let by_lane = self.type_id(operand).and_then(|ty| self.lanes(ty)) == Some(lanes);
            let parts = self.parts(operand);
            (if by_lane { parts.len() / lanes } else { 0 }, parts)
        };
        let operands: SmallVec<[_; 3]> = operands.iter().map(split).collect();
        let mut result = Parts::new();
        for lane in 0..lanes {
            let inputs = operands.iter().map(|(width, parts)| match *width {
                0 => &parts[..],
                width => &parts[lane * width..][..width],
            });
            result.extend(work(self, element, &inputs.collect::<SmallVec<[_; 3]>>()));
        }
        result
    }

    fn lane(&mut self, id: InstId, ty: TypeId, inputs: &[&[Value]]) -> Parts {
        let inst = &self.program[id];
        let source = self.element_of(inst.operands[0]);
        let narrow = inputs[0].len() == 1;
        smallvec![match inst.op {
            Op::Select => {
                let shape = self.shape(ty);
                let choose = |(at, part): (usize, &Scalar)| {
                    self.select(part.bank, part.bits, inputs[0][0], inputs[1][at], inputs[2][at])
                };
                return shape.parts().iter().enumerate().map(choose).collect();
            }
            Op::Gep(ref gep) => self.element_address(inst, gep, inputs),
            Op::Cast(op) => return self.cast(id, op, source, ty, inputs[0]),
            Op::Binary(BinaryOp::FRem) => return self.call_for(id, "fmod", ty, inputs),
            Op::Binary(BinaryOp::FMul) => return self.float(id, Class::FloatMultiply, ty, inputs),
            Op::Binary(BinaryOp::FDiv) => return self.float(id, Class::FloatDivide, ty, inputs),
            _ if source.bank == Bank::Float => return self.float(id, Class::Float, ty, inputs),
            Op::ICmp(predicate) if narrow => self.compare(predicate, source.bits, inputs[0][0], inputs[1][0]),
            Op::ICmp(predicate) => self.wide_compare(predicate, inputs[0], inputs[1]),
            Op::Binary(op) if narrow => self.binary(op, inst.flags, source.bits, inputs[0][0], inputs[1][0]),
            Op::Binary(op) => return self.wide_binary(id, op, inputs[0], inputs[1]),
            _ => return self.produce(ty, Class::Alu, &inputs.concat()),
        }]
    }

    /// One instruction, or a call where an operand or the result is too wide for the hardware.
    pub fn float(&mut self, id: InstId, class: Class, ty: TypeId, inputs: &[&[Value]]) -> Parts {
        let inst = &self.program[id];
        let scalars = inst.operands.iter().map(|&operand| self.element_of(operand)).chain([self.element(ty)]);
        let widest =
            scalars.filter(|scalar| scalar.bank == Bank::Float).map(|scalar| scalar.bits).max().unwrap_or(0);
        let fits = self.shape(ty).parts().len() == 1 && inputs.iter().all(|input| input.len() == 1);
        if widest <= self.machine.isa.float_bits && fits {
            return self.produce(ty, class, &inputs.concat());
        }
        let by_width = match (class, &inst.op) {
            // It flips a bit of the highest word.
            (_, Op::FNeg) if widest <= 64 => return self.produce(ty, Class::Alu, &inputs.concat()),
            (_, Op::FCmp) => ["__ltsf2", "__ltdf2", "__lttf2"],
            (_, Op::Cast(_)) => ["__fixsfsi", "__fixdfsi", "__trunctfdf2"],
            (Class::FloatMultiply, _) => ["__mulsf3", "__muldf3", "__multf3"],
            (Class::FloatDivide, _) => ["__divsf3", "__divdf3", "__divtf3"],
            _ => ["__addsf3", "__adddf3", "__addtf3"],
        };
        let is_soft = widest > self.machine.isa.float_bits;
        let name = by_width[if is_soft && widest <= 64 { usize::from(widest > 32) } else { 2 }];
        self.call_for(id, name, ty, inputs)
    }

    pub fn call_for(&mut self, id: InstId, name: &str, ty: TypeId, inputs: &[&[Value]]) -> Parts {
        let result = self.shape(ty);
        self.call_helper(id, name, &inputs.concat(), result.parts())
    }

    fn cast(&mut self, id: InstId, op: CastOp, source: Scalar, ty: TypeId, input: &[Value]) -> Parts {
        let target = self.element(ty);
        let signed = matches!(op, CastOp::SExt | CastOp::SiToFp);
        let mut words = Parts::from_slice(input);
        let only_renames = op == CastOp::BitCast && source.bits > self.machine.isa.float_bits;
        if only_renames && source.bits <= 64 && self.shape(ty).parts().len() == words.len() {
            return words;
        }
        if source.bank == Bank::Float {
            return self.float(id, Class::Float, ty, &[input]);
        }
        let top = words.len() - 1;
        let top_bits = source.bits - top as u32 * self.word;
        if target.bank == Bank::Float {
            if top_bits != 32 {
                words[top] = self.extend(words[top], top_bits, signed);
            }
            return self.float(id, Class::Float, ty, &[&words]);
        }
        if target.bits > source.bits {
            words[top] = match self.program[id].flags.non_negative {
                true => self.normalize(words[top], top_bits),
                false => self.extend(words[top], top_bits, signed),
            };
        }
        let length = self.shape(ty).parts().len();
        let fill = if signed && length > words.len() {
            self.alu(1, &[words[top]], Facts::UNKNOWN)
        } else {
            Value::Int(0)
        };
        words.resize(length, fill);
        let flags = self.program[id].flags;
        if let (CastOp::Trunc, &[Value::Reg(reg)]) = (op, &words[..]) {
            let facts = &mut self.facts[reg];
            if flags.no_unsigned_wrap {
                facts.zero = facts.zero.min(target.bits);
            }
            if flags.no_signed_wrap || flags.no_unsigned_wrap && target.bits == 32 {
                facts.sign = facts.sign.min(target.bits);
            }
        }
        words
    }

    /// Free between like registers; otherwise a move, or a shift and a merge for each narrow part.
    fn reinterpret(&mut self, inst: &Inst) -> Parts {
        let (input, shape) = (self.parts(inst.operands[0]), self.shape(inst.ty));
        let parts = shape.parts();
        let convert = |(at, part): (usize, &Scalar)| {
            let start = at * input.len() / parts.len();
            let sources = &input[start..((at + 1) * input.len()).div_ceil(parts.len())];
            match *sources {
                [same] if parts.len() == input.len() && self.bank(same) == part.bank => same,
                _ => {
                    let count = (2 * sources.len() as u32).saturating_sub(2).max(1);
                    Value::Reg(self.define(part.bank, Class::Alu, count, sources, self.computed(part.bits)))
                }
            }
        };
        parts.iter().enumerate().map(convert).collect()
    }

    fn extract(&mut self, whole: Operand, path: &[u32]) -> Parts {
        let ty = self.type_id(whole).expect("an aggregate is not an address");
        Parts::from_slice(&self.parts(whole)[self.member_parts(ty, path)])
    }

    fn insert(&mut self, inst: &Inst, path: &[u32]) -> Parts {
        let mut whole = self.parts(inst.operands[0]);
        whole[self.member_parts(inst.ty, path)].copy_from_slice(&self.parts(inst.operands[1]));
        whole
    }

    /// A lane at a constant index is a register; any other is reached through the stack.
    fn access_lane(&mut self, inst: &Inst) -> Parts {
        let (vector, index) = (inst.operands[0], inst.operands[inst.operands.len() - 1]);
        let lanes = self.type_id(vector).and_then(|ty| self.lanes(ty)).unwrap_or(0);
        match (self.program.int(index).filter(|&lane| (lane as u64) < lanes as u64), &inst.op) {
            (Some(lane), Op::ExtractElement) => self.extract(vector, &[lane as u32]),
            (Some(lane), _) => self.insert(inst, &[lane as u32]),
            (None, _) => {
                let stored = &inst.operands[..inst.operands.len() - 1];
                for part in stored.iter().flat_map(|&operand| self.parts(operand)).collect::<Parts>() {
                    self.store_on_stack(part);
                }
                let index = self.value(index);
                let address = self.alu(3, &[index], Facts::UNKNOWN);
                self.produce(inst.ty, Class::Load, &[address])
            }
        }
    }
}
