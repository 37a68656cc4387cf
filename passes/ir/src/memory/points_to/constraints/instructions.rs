//! The constraints of instructions other than calls.

use super::Builder;
use crate::BinaryOp::*;
use crate::address::{Evolution, Interval, Span};
use crate::memory::Object;
use crate::memory::points_to::solver::{Edge, OUTSIDE};
use crate::{AliasTags, CastOp, ConstantKind, Inst, InstId, Member, Op, Operand, Program};

impl Builder<'_> {
    pub(super) fn instruction(&mut self, evolution: &Evolution, id: InstId) {
        let program = self.program;
        let (inst, result) = (&program[id], self.node(Operand::Inst(id)));
        let bytes = |value| Span::first(program.type_of(value).bytes);
        let wide = !is_narrow(program, Operand::Inst(id));
        match (&inst.op, &inst.operands[..], result) {
            (Op::Call(_), ..) => self.call(id),
            (Op::Ret, &[value], _) => self.flow(value, self.results[evolution.function]),
            (Op::Resume | Op::Funclet | Op::LandingPad, operands, _) => {
                operands.iter().for_each(|&operand| self.flow(operand, OUTSIDE));
                result.into_iter().for_each(|node| self.solver.add_unknown(node));
            }
            (Op::Load(tags), &[pointer], _) => {
                self.node(pointer);
                let to = if wide { result } else { Some(self.pieces) };
                if let Some(to) = to.filter(|_| !self.is_number(Operand::Inst(id), pointer, tags)) {
                    let (base, span) = self.reach(pointer, bytes(Operand::Inst(id)));
                    self.edge(base, Edge::Load(to, span));
                }
            }
            (Op::Store(tags), &[value, pointer], _) if self.is_number(value, pointer, tags) => {
                _ = self.node(pointer)
            }
            (Op::Store(_), &[value @ (Operand::Inst(_) | Operand::Param(_)), pointer], _)
                if is_narrow(program, value) =>
            {
                let (base, span) = self.reach(pointer, bytes(value));
                self.edge(base, Edge::Store(self.pieces, span));
            }
            (Op::Store(_), &[value, pointer], _) => self.store(value, pointer, bytes(value)),
            (Op::AtomicRmw | Op::CmpXchg, &[pointer, .., value], Some(to)) => {
                self.edge(pointer, Edge::Load(to, bytes(value)));
                self.store(value, pointer, bytes(value));
                if matches!(inst.op, Op::AtomicRmw) {
                    let moved = self.solver.node();
                    self.solver.edge(to, Edge::Shift(moved, Span::ANYWHERE));
                    self.edge(pointer, Edge::Store(moved, bytes(value)));
                }
            }
            (Op::VaArg, &[list], Some(to)) => {
                let area = self.solver.node();
                self.edge(list, Edge::Load(area, Span::ONWARDS));
                self.solver.edge(area, Edge::Load(to, Span::EVERYTHING));
            }
            (Op::Alloca { .. }, _, Some(to)) => {
                let object = self.object(Object::Local(id));
                self.solver.add(to, object, Span::at(0));
            }
            (Op::Gep(_) | Op::Phi(_), operands, Some(to)) => {
                let pointer = program[inst.ty].is_pointer().then(|| evolution.pointer(Operand::Inst(id)));
                match pointer.filter(|pointer| pointer.base != Operand::Inst(id)) {
                    Some(pointer) => self.shift(pointer.base, evolution.offsets(&pointer, inst.block), to),
                    None if inst.is_phi() => operands.iter().for_each(|&value| self.flow(value, to)),
                    None => self.shift(operands[0], Span::ANYWHERE, to),
                }
                // An offset from null that may leave its bounds is an integer in disguise.
                let from_null = matches!(program.constant(operands[0]), Some(ConstantKind::Zero));
                if from_null && !inst.is_phi() && !inst.flags.no_signed_wrap {
                    self.cast_from_integer(to);
                }
            }
            (Op::Cast(CastOp::PtrToInt), &[pointer], to) => {
                self.flow(pointer, self.exposed);
                to.into_iter().for_each(|to| self.flow(pointer, to));
            }
            (Op::Cast(CastOp::IntToPtr), &[value], Some(to)) => {
                self.flow(value, to);
                if !is_adjusted_address(program, value) {
                    self.cast_from_integer(to);
                }
            }
            // The distance between two pointers points nowhere, until a cast from an integer.
            (Op::Binary(Sub), &[_, Operand::Inst(right)], _)
                if matches!(program[right].op, Op::Cast(CastOp::PtrToInt)) => {}
            (Op::Binary(Add | Sub | Mul | And | Or | Xor), operands, Some(to)) if wide => {
                operands.iter().for_each(|&value| self.shift(value, Span::ANYWHERE, to));
            }
            // Pieces are put together by shifting them into place.
            (Op::Binary(Shl), &[Operand::Inst(piece), by], Some(to))
                if wide
                    && matches!(program[piece].op, Op::Cast(CastOp::ZExt))
                    && program.int(by).is_none_or(|by| by % 8 == 0) =>
            {
                self.flow(Operand::Inst(piece), to);
                self.solver.copy(self.pieces, to);
            }
            // Rounding an address takes a step down and one up, so it is enough that the second loses the offset.
            (Op::Binary(LShr | AShr | UDiv | SDiv), &[value, _], Some(to)) if wide => self.flow(value, to),
            (Op::Binary(Shl), &[value, _], Some(to)) if wide => self.shift(value, Span::ANYWHERE, to),
            (Op::Cast(CastOp::Trunc) | Op::ExtractElement | Op::ExtractValue(_), &[value, ..], _)
                if !wide =>
            {
                self.flow(value, self.pieces);
            }
            (Op::Cast(CastOp::ZExt), &[value], Some(to)) if wide => self.flow(value, to),
            (Op::InsertElement, &[vector, lane, _], Some(to)) if is_narrow(program, lane) => {
                self.flow(vector, to);
                self.solver.copy(self.pieces, to);
            }
            (Op::Cast(CastOp::Trunc | CastOp::BitCast | CastOp::AddrSpaceCast), &[value], Some(to))
            | (Op::Freeze | Op::ExtractElement | Op::ExtractValue(_), &[value, ..], Some(to)) => {
                self.flow(value, to)
            }
            (Op::Select, &[_, first, second], Some(to))
            | (Op::InsertElement | Op::InsertValue(_) | Op::ShuffleVector, &[first, second, ..], Some(to)) => {
                self.flow(first, to);
                self.flow(second, to);
            }
            _ => {}
        }
    }

    /// Where an access of `span` at `pointer` may take or leave a pointer, as a span from some base.
    fn reach(&self, pointer: Operand, span: Span) -> (Operand, Span) {
        let within_array = || {
            let (inst, Member::InArray { bytes: array }) = self.member(pointer)? else { return None };
            let Op::Gep(gep) = &inst.op else { return None };
            let [Some(element)] = gep.scales[..] else { return None };
            let starts = Interval::new(0, i128::from(array) - i128::from(element));
            Span::first(Some(element as u64))
                .covers(span)
                .then(|| (inst.operands[0], Span::offsets(starts, 0, element as u128).plus(span)))
        };
        within_array().unwrap_or((pointer, span))
    }

    fn member(&self, pointer: Operand) -> Option<(&Inst, Member)> {
        let Operand::Inst(address) = pointer else { return None };
        let member = self.program.members.get(&address).filter(|_| self.trusts_members)?;
        Some((&self.program[address], *member))
    }

    /// Whether an access is typed as a number too small for a pointer, or as a floating-point one. In C only
    /// characters and unions with room for it may move a pointer in such pieces, and both are tagged as `char`.
    fn is_number(&self, value: Operand, pointer: Operand, tags: &AliasTags) -> bool {
        let (program, types) = (self.program, &self.program.metadata.tbaa_types);
        let unfit = program.type_of(value).is_float() || is_narrow(program, value);
        let parent = |ty: crate::TbaaTypeId| Some(types[ty].fields.first()?.1);
        let below_char = |ty| parent(ty).is_some_and(|parent| types[parent].name == "omnipotent char");
        let is_scalar = |ty| below_char(ty) && !types[ty].name.contains("pointer");
        let has_no_room = self.member(pointer).is_some_and(|member| member.1 == Member::SmallUnion);
        unfit && tags.tbaa.is_some_and(|tag| has_no_room || is_scalar(tag.access))
    }

    fn store(&mut self, value: Operand, pointer: Operand, span: Span) {
        self.node(pointer);
        let (pointer, span) = self.reach(pointer, span);
        if let (Some(pointer), Some(value)) = (self.node(pointer), self.node(value)) {
            self.solver.edge(pointer, Edge::Store(value, span));
        }
    }
}

pub(super) fn is_narrow(program: &Program, value: Operand) -> bool {
    program.type_of(value).bytes.is_some_and(|bytes| bytes < program.pointer_bytes)
}

/// Whether an integer is one pointer's address, changed by constants alone, as aligning it does.
fn is_adjusted_address(program: &Program, value: Operand) -> bool {
    let source = |value| {
        let Operand::Inst(inst) = value else { return None };
        let small = |by: i64| by.unsigned_abs() <= 1 << 16;
        let adjusts = matches!(program[inst].op, Op::Binary(Add | And | Or));
        (adjusts && program.int(program[inst].operands[1]).is_some_and(small))
            .then(|| program[inst].operands[0])
    };
    let origin = std::iter::successors(Some(value), |&value| source(value)).take(8).last();
    let whole = program.type_of(value).bytes == Some(program.pointer_bytes);
    whole
        && matches!(origin, Some(Operand::Inst(inst)) if matches!(program[inst].op, Op::Cast(CastOp::PtrToInt)))
}
