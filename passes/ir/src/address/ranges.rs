//! What a value that is no polynomial can be: its range, its alignment, and bounds in other values.
//!
//! Each holds wherever the value is used, since it rests only on the defining operation and on what guards that.
//! A range that would leave the value's type is dropped for the type's own.

use super::{Evolution, Interval, Polynomial, Symbol, View};
use crate::{BinaryOp, CastOp, InstId, Op, Operand};

/// A phi of more values than this is not looked into.
const WIDEST_PHI: usize = 8;

impl Evolution<'_> {
    /// The range of a symbol wherever it is used.
    pub(super) fn symbol_range(&self, symbol: Symbol) -> Interval {
        match symbol {
            Symbol::Signed(value) => self.value_range(value),
            Symbol::Unsigned(value) => Interval::unsigned(self.bits(value).unwrap_or(64)),
            Symbol::Counter(id) => Interval::new(0, self.trips(id).most_back_edges),
            Symbol::Distance(id) => {
                Interval::new(-self.trips(id).most_back_edges, self.trips(id).most_back_edges)
            }
        }
    }

    /// The range of a value's signed view, by what its own operation allows.
    pub(super) fn value_range(&self, value: Operand) -> Interval {
        let limits = Interval::signed(self.bits(value).unwrap_or(64));
        let inst = match value {
            Operand::Inst(inst) => inst,
            Operand::Param(param) => return self.arguments.get(&param).copied().unwrap_or(limits),
            _ => return limits,
        };
        let derive =
            || self.operation_range(inst, limits).filter(|range| range.within(limits) && !range.is_empty());
        self.memoized(&self.ranges, inst, || limits, derive)
    }

    fn operation_range(&self, id: InstId, limits: Interval) -> Option<Interval> {
        let inst = &self.program[id];
        let of = |at: usize, view: View| {
            let value = inst.operands[at];
            Some(self.range_at(&*self.form(value, view)?, inst.block).meet(view.limits(self.bits(value)?)))
        };
        let (signed, unsigned) = (|at| of(at, View::Signed), |at| of(at, View::Unsigned));
        let below = |max: i128| Some(Interval::new(0, max));
        match inst.op {
            Op::Binary(BinaryOp::And) => {
                // A mask that only rounds down keeps the order of its values.
                let rounded = signed(0).zip(self.program.int(inst.operands[1])).and_then(|(value, mask)| {
                    let (mask, filled) = (i128::from(mask), i128::from(mask | mask.wrapping_sub(1)));
                    let fits =
                        filled == -1 || filled & (filled + 1) == 0 && value.within(Interval::new(0, filled));
                    fits.then(|| Interval::new(value.min & mask, value.max & mask))
                });
                let masked =
                    below(unsigned(0)?.max.min(unsigned(1)?.max)).filter(|range| range.within(limits));
                Some(masked.unwrap_or(limits).meet(rounded.unwrap_or(limits)))
            }
            Op::Binary(BinaryOp::Or | BinaryOp::Xor) => {
                below((1 << (128 - (unsigned(0)?.max | unsigned(1)?.max).leading_zeros()).min(64)) - 1)
            }
            Op::Binary(BinaryOp::LShr) => {
                let (value, shift) = (unsigned(0)?, unsigned(1)?);
                Some(Interval::new(value.min >> shift.max.clamp(0, 64), value.max >> shift.min.clamp(0, 64)))
            }
            Op::Binary(BinaryOp::AShr) => {
                let (value, shift) = (signed(0)?, unsigned(1)?.min.clamp(0, 64));
                Some(Interval::new((value.min >> shift).min(0), (value.max >> shift).max(0)))
            }
            Op::Binary(BinaryOp::UDiv) => below(unsigned(0)?.max / unsigned(1)?.min.max(1)),
            Op::Binary(BinaryOp::URem) => below(unsigned(0)?.max.min(unsigned(1)?.max - 1)),
            Op::Binary(op @ (BinaryOp::SDiv | BinaryOp::SRem)) => {
                let (value, divisor) =
                    (signed(0)?.join(Interval::exactly(0)), signed(1).filter(|by| by.min > 0)?);
                Some(match op {
                    BinaryOp::SDiv => Interval::new(value.min / divisor.min, value.max / divisor.min),
                    _ => value.meet(Interval::new(1 - divisor.max, divisor.max - 1)),
                })
            }
            Op::Select => Some(signed(1)?.join(signed(2)?)),
            // Not at the phi's own block: what guards it may speak of a later value of an operand.
            Op::Phi(_)
                if inst.operands.len() <= WIDEST_PHI
                    && self.control.loops.headed_by(inst.block).is_none() =>
            {
                let reachable = inst.incoming().filter(|(_, from)| self.control.cfg.is_reachable(*from));
                let ranges = reachable.map(|(value, from)| {
                    Some(self.range_on_edge(&*self.form(value, View::Signed)?, from, inst.block))
                });
                Some(ranges.reduce(|all, one| Some(all?.join(one?)))??.meet(limits))
            }
            Op::Cast(CastOp::ZExt) => unsigned(0),
            Op::Call(_) => match self.program[self.program.callee(id)?].intrinsic()?.split('.').next()? {
                "umin" => below(unsigned(0)?.max.min(unsigned(1)?.max)),
                "smin" => Some(
                    signed(0)?.join(signed(1)?).meet(Interval::at_most(signed(0)?.max.min(signed(1)?.max))),
                ),
                "smax" => Some(
                    signed(0)?.join(signed(1)?).meet(Interval::at_least(signed(0)?.min.max(signed(1)?.min))),
                ),
                "ctpop" | "ctlz" | "cttz" => below(self.bits(inst.operands[0])?.into()),
                _ => None,
            },
            _ => None,
        }
    }

    /// The operands of a symbol for `value & mask`.
    fn masked(&self, symbol: Symbol) -> Option<(Operand, i64)> {
        let (Symbol::Signed(Operand::Inst(inst)) | Symbol::Unsigned(Operand::Inst(inst))) = symbol else {
            return None;
        };
        let inst = &self.program[inst];
        let mask =
            matches!(inst.op, Op::Binary(BinaryOp::And)).then(|| self.program.int(inst.operands[1]))??;
        (mask != 0).then_some((inst.operands[0], mask))
    }

    /// A number that divides every term but the constant; zero if there is none.
    pub(super) fn granularity(&self, form: &Polynomial) -> u128 {
        let alignment = |symbol| self.masked(symbol).map_or(0, |(_, mask)| mask.trailing_zeros().min(12));
        form.terms().fold(0, |divisor, (atoms, coefficient)| {
            let shift: u32 = atoms.iter().map(|atom| alignment(atom.symbol)).sum();
            num_integer::gcd(divisor, coefficient.unsigned_abs() << shift)
        })
    }

    /// Polynomials that are never negative, by the operation that defines `symbol`. Unrolling leaves
    /// `n & -4` as a loop's bound, which is within 3 of `n`.
    pub(super) fn definition_facts(&self, symbol: Symbol) -> Option<Vec<Polynomial>> {
        let (value, mask) = self.masked(symbol)?;
        let own = Polynomial::from(symbol);
        let natural = self.symbol_range(symbol).min >= 0;
        let whole = self.form(value, if natural { View::Unsigned } else { View::Signed })?;
        let low_bits = (1i128 << mask.trailing_zeros()) - 1;
        let filled = i128::from(mask) | low_bits;
        let only_rounds = filled == -1
            || filled & (filled + 1) == 0 && self.range_at(&whole, self.home(symbol)?).max <= filled;
        let mut facts = Vec::new();
        facts.extend((natural || only_rounds).then(|| whole.minus(&own)).flatten());
        facts.extend(only_rounds.then(|| own.offset(low_bits).minus(&whole)).flatten());
        Some(facts)
    }
}
