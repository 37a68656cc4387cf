//! Each pointer as a base and an offset.
//!
//! Addresses wrap, so the offset is always right modulo the size of the address space. It is exact only through
//! steps whose flags make wrapping poison. A pointer that is not understood is its own base.

use std::rc::Rc;

use super::{Evolution, Interval, Polynomial, Span, Symbol, View};
use crate::{BlockId, ConstantKind, InstId, Op, Operand};

#[derive(Clone, Debug)]
pub struct Pointer {
    /// The pointer that it is derived from, as far back as the offset is understood.
    pub base: Operand,
    /// The offset, modulo the size of the address space.
    pub modular: Polynomial,
    /// The offset itself, if no step from the base can wrap.
    pub exact: Option<Polynomial>,
    /// What the flags say of the exact offset: with `nuw`, an index only moves forwards.
    least: i128,
}

impl Pointer {
    fn at(base: Operand, offset: i64) -> Self {
        let offset = i128::from(offset);
        Self { base, modular: offset.into(), exact: Some(offset.into()), least: offset }
    }
}

impl Evolution<'_> {
    pub fn pointer(&self, value: Operand) -> Rc<Pointer> {
        let itself = || Rc::new(Pointer::at(value, 0));
        match (value, self.program.constant(value)) {
            (Operand::Inst(inst), _) => {
                self.memoized(&self.pointers, inst, itself, || self.derive_pointer(inst))
            }
            (_, Some(&ConstantKind::Offset { base: base @ Operand::Global(_), bytes })) => {
                Rc::new(Pointer::at(base, bytes))
            }
            _ => itself(),
        }
    }

    fn derive_pointer(&self, id: InstId) -> Option<Rc<Pointer>> {
        let inst = &self.program[id];
        let bits = self.bits(Operand::Inst(id))?;
        let (from, modular, exact, least) = match &inst.op {
            Op::Gep(gep) => {
                let from = self.pointer(inst.operands[0]);
                let forwards = inst.flags.no_unsigned_wrap || inst.operands.len() == 1;
                let least = if forwards { i128::from(gep.offset) } else { Interval::ALL.min };
                (from, self.displacement(id, View::Modular)?, self.displacement(id, View::Signed), least)
            }
            Op::Phi(_) if inst.operands.iter().all(|&value| value == inst.operands[0]) => {
                return Some(self.pointer(inst.operands[0]));
            }
            Op::Phi(_) => {
                let recurrence = self.recurrence(id)?;
                let gain = |view| recurrence.gain(|link, _| self.displacement(link, view));
                let forwards = recurrence
                    .increments
                    .iter()
                    .flatten()
                    .all(|link| self.program[link.0].flags.no_unsigned_wrap);
                let least = if forwards { 0 } else { Interval::ALL.min };
                (self.pointer(recurrence.start), gain(View::Modular)?, gain(View::Signed), least)
            }
            Op::Call(_) if self.program.calls_intrinsic(id, &["threadlocal.address"]) => {
                return Some(self.pointer(inst.operands[0]));
            }
            _ => return None,
        };
        let exact = from.exact.as_ref().zip(exact).and_then(|(from, own)| from.plus(&own));
        let before = from
            .exact
            .as_ref()
            .map_or(from.least, |exact| self.range_at(exact, inst.block).min.max(from.least));
        let least = Interval::at_least(before).plus(Interval::at_least(least)).min;
        Some(Rc::new(Pointer {
            base: from.base,
            modular: from.modular.plus(&modular)?.wrapped(bits),
            exact,
            least,
        }))
    }

    /// What a `getelementptr` adds to its base; in the signed view, only if that cannot wrap.
    fn displacement(&self, id: InstId, view: View) -> Option<Polynomial> {
        let (inst, bits) = (&self.program[id], self.bits(Operand::Inst(id))?);
        let Op::Gep(gep) = &inst.op else { return None };
        (view == View::Modular || inst.flags.no_signed_wrap).then_some(())?;
        gep.scales.iter().zip(&inst.operands[1..]).try_fold(
            Polynomial::from(i128::from(gep.offset)),
            |sum, (scale, &index)| {
                // A narrow index is sign-extended.
                let view = if self.bits(index)? < bits { View::Signed } else { view };
                sum.plus_times((*scale)?.into(), &*self.form(index, view)?)
            },
        )
    }

    /// A pointer's address. It has no signed view.
    pub(super) fn address(&self, value: Operand, view: View) -> Option<Polynomial> {
        let pointer = self.pointer(value);
        match (view, &pointer.exact) {
            (View::Signed, _) => None,
            (View::Modular, _) => pointer.modular.plus(&Symbol::Unsigned(pointer.base).into()),
            (View::Unsigned, Some(exact)) => exact.plus(&Symbol::Unsigned(pointer.base).into()),
            (View::Unsigned, None) => Some(Symbol::Unsigned(value).into()),
        }
    }

    /// The pointer as a formula, in bytes.
    pub fn show_pointer(&self, pointer: &Pointer) -> String {
        let base = self.program.show_operand(pointer.base);
        match self.show(&pointer.modular) {
            offset if offset == "0" => base,
            offset => offset
                .strip_prefix('-')
                .map_or(format!("{base} + {offset}"), |size| format!("{base} - {size}")),
        }
    }

    /// The offsets from its base that a pointer can have at `block`.
    pub fn offsets(&self, pointer: &Pointer, block: BlockId) -> Span {
        let span = |form: &Polynomial, range| Span::offsets(range, form.constant, self.granularity(form));
        let range = self.range_at(&pointer.modular, block);
        if let Some(exact) = &pointer.exact {
            let range = if *exact == pointer.modular { range } else { self.range_at(exact, block) };
            return span(exact, range.meet(Interval::at_least(pointer.least)));
        }
        // Half the address space is left over for the base's own offset.
        if range.within(Interval::signed(8 * self.program.pointer_bytes as u32 - 1)) {
            return span(&pointer.modular, range);
        }
        let power_of_two = 1 << self.granularity(&pointer.modular).trailing_zeros().min(8);
        Span::offsets(Interval::ALL, pointer.modular.constant, power_of_two)
    }
}
