//! Loads and stores in the target's layout, and the stubs behind volatile ones.

use kerf_ir::llvm::{Type, Value};
use kerf_ir::{InstId, Op, Predicate, TypeKind};

use super::{Narrowing, Outcome};
use crate::engine::{DEVICE_READ, DEVICE_WRITTEN};
use crate::instrument::call_named;

impl<'c> Narrowing<'_, 'c> {
    pub(super) fn access(&self, id: InstId) -> Outcome {
        let (program, builder, inst) = (self.program, &self.builder, &self.program[id]);
        let handle = self.handles.insts[id];
        let operands = handle.operands();
        let (pointer, ty) = match inst.op {
            Op::Load(_) => (operands[0], &program[inst.ty]),
            Op::Store(_) => (operands[1], program.type_of(inst.operands[0])),
            _ => (operands[0], program.type_of(inst.operands[1])),
        };
        let tell = |name| {
            let arguments = [pointer, self.word.int(ty.bytes.unwrap_or(0))];
            call_named(self.module, builder, name, self.module.context().void_type(), &arguments);
        };
        if inst.flags.volatile && !matches!(inst.op, Op::Load(_)) {
            builder.position_before(handle.next().expect("an access ends no block"));
            builder.locate_like(handle);
            tell(DEVICE_WRITTEN);
        }
        builder.position_before(handle);
        if inst.flags.volatile && !matches!(inst.op, Op::Store(_)) {
            tell(DEVICE_READ);
        }
        if !matches!(ty.kind, TypeKind::Pointer { .. } | TypeKind::Struct(_) | TypeKind::Array { .. }) {
            return Outcome::Kept;
        }
        // There is one thread, so an atomic update needs nothing but its steps.
        let result = match inst.op {
            Op::Load(_) => Some(self.load(ty, handle.ty(), pointer)),
            Op::Store(_) => {
                self.store(ty, operands[0], pointer);
                None
            }
            Op::AtomicRmw => {
                let old = self.load(ty, pointer.ty(), pointer);
                self.store(ty, operands[1], pointer);
                Some(old)
            }
            _ => {
                let old = self.load(ty, pointer.ty(), pointer);
                let matches = builder.compare(Predicate::Eq, self.narrow(old), self.narrow(operands[1]));
                self.store(ty, builder.select(matches, operands[2], old), pointer);
                Some(builder.with_part(builder.with_part(handle.ty().poison(), 0, old), 1, matches))
            }
        };
        self.replace(id, result)
    }

    /// The members of an aggregate, each with its position and its address.
    fn members(
        &self,
        ty: &kerf_ir::Type,
        pointer: Value<'c>,
    ) -> Option<Vec<(u32, &kerf_ir::Type, Value<'c>)>> {
        let offsets = match ty.kind {
            TypeKind::Struct(ref fields) => fields.to_vec(),
            TypeKind::Array { length, element } => {
                (0..length).map(|at| (at * (ty.bytes.unwrap_or(0) / length), element)).collect()
            }
            _ => return None,
        };
        let member =
            |(at, (offset, ty))| (at, &self.program[ty], self.builder.moved(pointer, self.word.int(offset)));
        Some((0..).zip(offsets).map(member).collect())
    }

    fn load(&self, ty: &kerf_ir::Type, handle: Type<'c>, pointer: Value<'c>) -> Value<'c> {
        let builder = &self.builder;
        match self.members(ty, pointer) {
            Some(members) => members.into_iter().fold(handle.poison(), |whole, (at, ty, pointer)| {
                builder.with_part(whole, at, self.load(ty, builder.part(handle.poison(), at).ty(), pointer))
            }),
            None if ty.is_pointer() => self.widen(builder.load(self.half, pointer).aligned(1)),
            None => builder.load(handle, pointer).aligned(1),
        }
    }

    pub(super) fn store(&self, ty: &kerf_ir::Type, value: Value<'c>, pointer: Value<'c>) {
        match self.members(ty, pointer) {
            Some(members) => members
                .into_iter()
                .for_each(|(at, ty, pointer)| self.store(ty, self.builder.part(value, at), pointer)),
            None => {
                _ = self
                    .builder
                    .store(if ty.is_pointer() { self.narrow(value) } else { value }, pointer)
                    .aligned(1)
            }
        }
    }
}
