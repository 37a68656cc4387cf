//! The constraints of instructions other than calls.

use super::Builder;
use crate::BinaryOp::*;
use crate::address::{Evolution, Interval, Span};
use crate::memory::Object;
use crate::memory::points_to::solver::{Edge, NodeId, OUTSIDE, PIECES, Via};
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
                let to = if is_piece(program, Operand::Inst(id)) { Some(PIECES) } else { result };
                let (base, span) = self.reach(pointer, bytes(Operand::Inst(id)));
                let via = self.via(Operand::Inst(id), pointer, tags);
                to.into_iter().for_each(|to| self.edge(base, Edge::Load(to, span, via)));
            }
            (Op::Store(tags), &[value, pointer], _) => {
                let is_computed = matches!(value, Operand::Inst(_) | Operand::Param(_));
                let from =
                    if is_computed && is_piece(program, value) { Some(PIECES) } else { self.node(value) };
                self.store(from, pointer, bytes(value), self.via(value, pointer, tags));
            }
            (Op::AtomicRmw | Op::CmpXchg, &[pointer, .., value], Some(to)) => {
                self.edge(pointer, Edge::Load(to, bytes(value), Via::Bytes));
                let from = self.node(value);
                self.store(from, pointer, bytes(value), Via::Bytes);
                if matches!(inst.op, Op::AtomicRmw) {
                    let moved = self.solver.node();
                    self.solver.edge(to, Edge::Shift(moved, Span::ANYWHERE));
                    self.edge(pointer, Edge::Store(moved, bytes(value), Via::Bytes));
                }
            }
            (Op::VaArg, &[list], Some(to)) => {
                let area = self.solver.node();
                self.edge(list, Edge::Load(area, Span::ONWARDS, Via::Bytes));
                self.solver.edge(area, Edge::Load(to, Span::EVERYTHING, Via::Bytes));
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
                self.solver.copy(PIECES, to);
            }
            // Rounding an address takes a step down and one up, so it is enough that the second loses the offset.
            (Op::Binary(LShr | AShr | UDiv | SDiv), &[value, _], Some(to)) if wide => self.flow(value, to),
            (Op::Binary(Shl), &[value, _], Some(to)) if wide => self.shift(value, Span::ANYWHERE, to),
            (Op::Cast(CastOp::Trunc) | Op::ExtractElement | Op::ExtractValue(_), &[value, ..], _)
                if is_piece(program, Operand::Inst(id)) =>
            {
                self.flow(value, PIECES);
            }
            (Op::Cast(CastOp::ZExt), &[value], Some(to)) if wide => self.flow(value, to),
            (Op::InsertElement | Op::InsertValue(_), &[vector, lane, ..], Some(to))
                if is_piece(program, lane) =>
            {
                self.flow(vector, to);
                self.solver.copy(PIECES, to);
            }
            (Op::Cast(CastOp::BitCast), &[value], _) if program[inst.ty].is_float() => {
                self.flow(value, PIECES)
            }
            (Op::Cast(CastOp::BitCast), &[value], Some(to)) if wide && is_piece(program, value) => {
                self.solver.copy(PIECES, to)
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

    fn via(&self, value: Operand, pointer: Operand, tags: &AliasTags) -> Via {
        let (program, types) = (self.program, &self.program.metadata.tbaa_types);
        let Some(tag) = tags.tbaa else { return Via::Bytes };
        let (ty, name) = (program.type_of(value), &types[tag.access].name);
        let is_scalar =
            types[tag.access].fields.first().is_some_and(|parent| types[parent.1].name == "omnipotent char");
        // Clang's names for pointers are "any pointer", "any p2 pointer", "p1 int" and the like.
        let names_pointer = name.contains("pointer")
            || name.as_bytes().get(1).is_some_and(u8::is_ascii_digit) && name.starts_with('p');
        let has_no_room = self.member(pointer).is_some_and(|member| member.1 == Member::SmallUnion);
        if is_piece(program, value) {
            if has_no_room || is_scalar && !names_pointer { Via::Number } else { Via::Bytes }
        } else if names_pointer || is_scalar && ty.int_bits().is_some() && name.starts_with("long") {
            Via::Word
        } else {
            Via::Bytes
        }
    }

    fn store(&mut self, from: Option<NodeId>, pointer: Operand, span: Span, via: Via) {
        self.node(pointer);
        let (base, span) = self.reach(pointer, span);
        from.into_iter().for_each(|from| self.edge(base, Edge::Store(from, span, via)));
    }
}

/// Whether a value is one of those that are not followed.
fn is_piece(program: &Program, value: Operand) -> bool {
    program.type_of(value).is_float() || is_narrow(program, value)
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
