//! Addresses as they are written. A front end works out an address anew at each mention and loads its parts
//! again, so to the dependence analysis the two sides of `a[k] = a[k] + x` are unrelated.

use kerf_ir::control::LoopId;
use kerf_ir::{BinaryOp, CastOp, ConstantKind, InstId, Op, Operand};

use super::Code;

/// So many instructions of one expression are looked at.
const BUDGET: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Never,
    /// Both are offsets that can meet, from pointers that are written alike.
    Evident,
    Unknown,
}

/// `base + offset`, plus any multiple of `step`.
pub struct Address {
    pub base: Operand,
    pub offset: i64,
    pub step: i64,
}

impl Code<'_, '_> {
    /// Whether two values are written alike. They are equal if nothing changes what they load in between,
    /// and each such pair of loads is added to `loads`.
    pub fn look_alike(&self, first: Operand, second: Operand, loads: &mut Vec<(InstId, InstId)>) -> bool {
        self.match_up(first, second, loads, &mut { BUDGET })
    }

    fn match_up(
        &self,
        first: Operand,
        second: Operand,
        loads: &mut Vec<(InstId, InstId)>,
        budget: &mut u32,
    ) -> bool {
        let (Operand::Inst(left), Operand::Inst(right), false, 1..) =
            (first, second, first == second, *budget)
        else {
            return first == second;
        };
        *budget -= 1;
        let (one, other) = (&self.program[left], &self.program[right]);
        let same_op = match (&one.op, &other.op) {
            (Op::Binary(one), Op::Binary(other)) => one == other,
            (Op::Cast(one), Op::Cast(other)) => one == other,
            (Op::ICmp(one), Op::ICmp(other)) => one == other,
            (Op::ExtractValue(one), Op::ExtractValue(other)) => one == other,
            (Op::Select, Op::Select) => true,
            (Op::Gep(one), Op::Gep(other)) => one.offset == other.offset && one.scales == other.scales,
            (Op::Load(_), Op::Load(_)) => {
                loads.push((left, right));
                self.is_plain_load(left) && self.is_plain_load(right)
            }
            _ => self.is_pure_call(left) && self.is_pure_call(right),
        };
        same_op
            && one.ty == other.ty
            && one.operands.len() == other.operands.len()
            && one
                .operands
                .iter()
                .zip(&other.operands)
                .all(|(&one, &other)| self.match_up(one, other, loads, budget))
    }

    fn is_pure_call(&self, inst: InstId) -> bool {
        self.callee(inst).starts_with("llvm.")
            && self.program[inst].call().is_some_and(|call| !call.attributes.memory.all().any())
    }

    /// The loads within the loop from which a value is worked out, if nothing else changes it there.
    pub fn loads_behind(&self, value: Operand, id: LoopId) -> Option<Vec<InstId>> {
        let (mut loads, mut pending) = (Vec::new(), vec![value]);
        for _ in 0..BUDGET {
            match pending.pop() {
                None => return Some(loads),
                Some(Operand::Inst(inst)) if self.in_loop(id, inst) => {
                    match self.program[inst].op {
                        Op::Binary(_)
                        | Op::Cast(_)
                        | Op::ICmp(_)
                        | Op::Select
                        | Op::Gep(_)
                        | Op::ExtractValue(_) => {}
                        _ if self.is_plain_load(inst) => loads.push(inst),
                        _ => self.is_pure_call(inst).then_some(())?,
                    }
                    pending.extend(&self.program[inst].operands);
                }
                Some(_) => {}
            }
        }
        None
    }

    /// Whether the loop has no evident way to change a value. It still may, through an alias.
    pub fn seems_invariant(&self, value: Operand, id: LoopId) -> bool {
        let stores = || self.loop_insts(id).filter(|&inst| matches!(self.program[inst].op, Op::Store(_)));
        let is_changed = |load: InstId| {
            stores().any(|store| {
                self.look_alike(
                    self.program[store].operands[1],
                    self.program[load].operands[0],
                    &mut Vec::new(),
                )
            })
        };
        self.loads_behind(value, id).is_some_and(|loads| !loads.into_iter().any(is_changed))
    }

    /// By how much a value grows in each iteration of a loop that writes no memory.
    pub fn stride(&self, value: Operand, id: LoopId) -> Option<i64> {
        self.exact_stride(value, id, None, &mut { BUDGET })
    }

    /// Under an extension, each step must be known not to wrap in the way that it says.
    fn exact_stride(
        &self,
        value: Operand,
        id: LoopId,
        under: Option<CastOp>,
        budget: &mut u32,
    ) -> Option<i64> {
        let program = self.program;
        if self.loads_behind(value, id).is_some() {
            return Some(0);
        }
        *budget = budget.checked_sub(1)?;
        let Operand::Inst(own) = value else { return None };
        let cannot_wrap = |inst: InstId| match under {
            None => program[program[inst].ty].bytes == Some(8),
            Some(CastOp::SExt) => program[inst].flags.no_signed_wrap,
            Some(_) => program[inst].flags.no_unsigned_wrap,
        };
        let inst = &program[own];
        let mut of = |at: usize, under| self.exact_stride(inst.operands[at], id, under, budget);
        match &inst.op {
            Op::Phi(_) if inst.block == self.control.loops[id].header => {
                let (next, _) = inst.incoming().find(|&(_, from)| self.control.loops.contains(id, from))?;
                let Operand::Inst(next) = next else { return None };
                (program[next].operands.first() == Some(&value) && cannot_wrap(next)).then_some(())?;
                match &program[next].op {
                    Op::Binary(BinaryOp::Add) => {
                        program.int(program[next].operands[1]).filter(|&step| step > 0)
                    }
                    Op::Gep(gep) => gep.scales.is_empty().then_some(gep.offset),
                    _ => None,
                }
            }
            &Op::Cast(cast @ (CastOp::SExt | CastOp::ZExt)) if under.is_none() => {
                of(0, Some(if inst.flags.non_negative { CastOp::SExt } else { cast }))
            }
            Op::Binary(BinaryOp::Add) if cannot_wrap(own) => of(0, under)?.checked_add(of(1, under)?),
            Op::Binary(BinaryOp::Sub) if cannot_wrap(own) => of(0, under)?.checked_sub(of(1, under)?),
            Op::Binary(BinaryOp::Mul) if cannot_wrap(own) => {
                of(0, under)?.checked_mul(program.int(inst.operands[1]).filter(|&factor| factor > 0)?)
            }
            Op::Gep(gep) => gep.scales.iter().enumerate().try_fold(of(0, None)?, |sum, (at, scale)| {
                sum.checked_add(of(at + 1, None)?.checked_mul((*scale)?)?)
            }),
            _ => None,
        }
    }

    pub fn address(&self, pointer: Operand) -> Address {
        let mut address = Address { base: pointer, offset: 0, step: 0 };
        loop {
            let (base, offset) = match (address.base, self.program.constant(address.base)) {
                (_, Some(&ConstantKind::Offset { base, bytes })) => (base, bytes),
                (Operand::Inst(inst), _) => {
                    let Op::Gep(gep) = &self.program[inst].op else { return address };
                    let scales = gep.scales.iter().map(|scale| scale.unwrap_or(1));
                    address.step = scales.fold(address.step, num_integer::gcd);
                    (self.program[inst].operands[0], gep.offset)
                }
                _ => return address,
            };
            (address.base, address.offset) = (base, address.offset.wrapping_add(offset));
        }
    }

    /// The pointer of a load, a store or an atomic operation, and the value whose size it accesses.
    pub fn access(&self, inst: InstId) -> Option<(Operand, Operand)> {
        match (&self.program[inst].op, &self.program[inst].operands[..]) {
            (Op::Load(_), &[pointer]) => Some((pointer, Operand::Inst(inst))),
            (Op::Store(_), &[value, pointer]) | (Op::AtomicRmw | Op::CmpXchg, &[pointer, .., value]) => {
                Some((pointer, value))
            }
            _ => None,
        }
    }

    /// Whether two accesses can share a byte, in any iterations and threads.
    pub fn overlap(&self, first: InstId, second: InstId) -> Overlap {
        let place = |inst| {
            let (pointer, value) = self.access(inst)?;
            Some((self.address(pointer), self.program.type_of(value).bytes? as i64))
        };
        let Some(((first, first_bytes), (second, second_bytes))) = place(first).zip(place(second)) else {
            return Overlap::Unknown;
        };
        let is_object = |base| match base {
            Operand::Inst(inst) => matches!(self.program[inst].op, Op::Alloca { .. }),
            _ => matches!(base, Operand::Global(_)),
        };
        if !self.look_alike(first.base, second.base, &mut Vec::new()) {
            return if is_object(first.base) && is_object(second.base) {
                Overlap::Never
            } else {
                Overlap::Unknown
            };
        }
        let (gap, step) =
            (second.offset.wrapping_sub(first.offset), num_integer::gcd(first.step, second.step));
        let meet = match step {
            0 => -second_bytes < gap && gap < first_bytes,
            _ => gap.rem_euclid(step) < first_bytes || step - gap.rem_euclid(step) < second_bytes,
        };
        // A base that moves may bring one field to where another was.
        let is_fixed = |base| !matches!(base, Operand::Inst(inst) if self.loops_around(inst).any(|id| !self.seems_invariant(base, id)));
        match meet {
            true => Overlap::Evident,
            false if is_fixed(first.base) => Overlap::Never,
            false => Overlap::Unknown,
        }
    }
}
