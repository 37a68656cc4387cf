//! Reads types and constants, each once.

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::{LLVMABISizeOfType, LLVMOffsetOfElement, LLVMStoreSizeOfType};
use llvm_sys::{LLVMOpcode, LLVMTypeKind, LLVMValueKind};
use smallvec::SmallVec;

use super::Reader;
use crate::llvm::{Value, counted_bytes, counted_text};
use crate::{Constant, ConstantKind, Definition, Gep, Operand, Type, TypeId, TypeKind};

impl Reader {
    pub(super) fn ty(&mut self, raw: LLVMTypeRef) -> TypeId {
        use LLVMTypeKind::*;
        if let Some(&id) = self.types.get(&raw) {
            return id;
        }
        let mut fixed_size = unsafe { LLVMTypeIsSized(raw) } != 0;
        let mut part = |reader: &mut Self, raw| {
            let id = reader.ty(raw);
            fixed_size &= reader.program[id].bytes.is_some();
            id
        };
        let raw_kind = unsafe { LLVMGetTypeKind(raw) };
        let mut kind = unsafe {
            match raw_kind {
                LLVMVoidTypeKind => TypeKind::Void,
                LLVMIntegerTypeKind => TypeKind::Int { bits: LLVMGetIntTypeWidth(raw) },
                LLVMHalfTypeKind | LLVMBFloatTypeKind => TypeKind::Float { bits: 16 },
                LLVMFloatTypeKind => TypeKind::Float { bits: 32 },
                LLVMDoubleTypeKind => TypeKind::Float { bits: 64 },
                LLVMX86_FP80TypeKind => TypeKind::Float { bits: 80 },
                LLVMFP128TypeKind | LLVMPPC_FP128TypeKind => TypeKind::Float { bits: 128 },
                LLVMPointerTypeKind => TypeKind::Pointer { address_space: LLVMGetPointerAddressSpace(raw) },
                LLVMVectorTypeKind | LLVMScalableVectorTypeKind => TypeKind::Vector {
                    lanes: LLVMGetVectorSize(raw),
                    element: part(self, LLVMGetElementType(raw)),
                },
                LLVMArrayTypeKind => TypeKind::Array {
                    length: LLVMGetArrayLength2(raw),
                    element: part(self, LLVMGetElementType(raw)),
                },
                LLVMStructTypeKind => {
                    let fields = 0..LLVMCountStructElementTypes(raw);
                    TypeKind::Struct(
                        fields.map(|at| (0, part(self, LLVMStructGetTypeAtIndex(raw, at)))).collect(),
                    )
                }
                _ => TypeKind::Other,
            }
        };
        // Asking LLVM for a scalable size is a fatal error, and a target's own type may be scalable.
        fixed_size &= !matches!(raw_kind, LLVMScalableVectorTypeKind | LLVMTargetExtTypeKind);
        if let (TypeKind::Struct(fields), true) = (&mut kind, fixed_size) {
            for (at, field) in fields.iter_mut().enumerate() {
                field.0 = unsafe { LLVMOffsetOfElement(self.layout, raw, at as u32) };
            }
        }
        let bytes = fixed_size.then(|| unsafe { LLVMStoreSizeOfType(self.layout, raw) });
        let overlaid = match &kind {
            // Clang initialises a union through a struct that has no name.
            TypeKind::Struct(fields) => {
                let name = unsafe { crate::llvm::borrowed_text(LLVMGetStructName(raw)) };
                name.is_empty()
                    || name.starts_with("union.")
                    || fields.iter().any(|field| self.program[field.1].overlaid)
            }
            &TypeKind::Array { length, element } => {
                self.program[element].overlaid || length >= 8 && self.program[element].int_bits() == Some(8)
            }
            _ => false,
        };
        let id = self.program.types.push(Type { kind, bytes, overlaid });
        self.types.insert(raw, id);
        id
    }

    /// The distance between the elements of an array of `raw`.
    pub(super) fn stride(&mut self, raw: LLVMTypeRef) -> Option<u64> {
        let ty = self.ty(raw);
        self.program[ty].bytes.map(|_| unsafe { LLVMABISizeOfType(self.layout, raw) })
    }

    pub(super) fn operand(&mut self, raw: LLVMValueRef) -> Operand {
        if let Some(&operand) = self.values.get(&raw) {
            return operand;
        }
        let value = Value::of(raw);
        let operand = if value.is(LLVMIsAGlobalAlias) && self.definition(value) == Definition::Exact {
            self.program.uses_aliases = true;
            self.operand(unsafe { LLVMAliasGetAliasee(raw) })
        } else {
            let ty = self.ty(value.ty().raw);
            let kind = self.constant(value, ty);
            let wide =
                value.is(LLVMIsAConstantInt) && self.program[ty].int_bits().is_some_and(|bits| bits > 64);
            let low_bits = wide.then(|| unsafe {
                let word = LLVMInt64TypeInContext(LLVMGetTypeContext(value.ty().raw));
                LLVMConstIntGetSExtValue(LLVMConstTrunc(raw, word))
            });
            self.constants.push(raw);
            Operand::Const(self.program.constants.push(Constant { ty, kind, low_bits }))
        };
        self.values.insert(raw, operand);
        operand
    }

    fn parts(&mut self, value: Value) -> Vec<Operand> {
        value.operands().iter().map(|part| self.operand(part.raw)).collect()
    }

    fn constant(&mut self, value: Value, ty: TypeId) -> ConstantKind {
        use LLVMValueKind::*;
        let raw = value.raw;
        match (unsafe { LLVMGetValueKind(raw) }, &self.program[ty].kind) {
            (LLVMConstantIntValueKind, TypeKind::Int { bits: ..=64 }) => {
                ConstantKind::Int(unsafe { LLVMConstIntGetSExtValue(raw) })
            }
            (LLVMConstantFPValueKind, TypeKind::Float { .. }) => {
                ConstantKind::Float(unsafe { LLVMConstRealGetDouble(raw, &mut 0) })
            }
            (LLVMConstantPointerNullValueKind | LLVMConstantAggregateZeroValueKind, _) => ConstantKind::Zero,
            (LLVMUndefValueValueKind | LLVMPoisonValueKind, _) => ConstantKind::Undefined,
            (LLVMConstantDataArrayValueKind, _) if unsafe { LLVMIsConstantString(raw) } != 0 => {
                ConstantKind::Bytes(unsafe { counted_bytes(|length| LLVMGetAsString(raw, length)) })
            }
            (LLVMConstantIntValueKind | LLVMConstantFPValueKind, _) if unsafe { LLVMIsNull(raw) } != 0 => {
                ConstantKind::Zero
            }
            (LLVMConstantIntValueKind | LLVMConstantFPValueKind, _)
            | (LLVMConstantDataArrayValueKind | LLVMConstantDataVectorValueKind, _) => ConstantKind::Data,
            (LLVMConstantStructValueKind, TypeKind::Struct(fields)) => {
                let offsets: Vec<_> = fields.iter().map(|field| field.0).collect();
                ConstantKind::Aggregate(offsets.into_iter().zip(self.parts(value)).collect())
            }
            (LLVMConstantArrayValueKind | LLVMConstantVectorValueKind, _) => {
                let stride = self.stride(unsafe { LLVMGetElementType(value.ty().raw) }).unwrap_or(0);
                ConstantKind::Aggregate((0..).map(|at| at * stride).zip(self.parts(value)).collect())
            }
            (LLVMConstantExprValueKind, kind) => {
                let scalar = matches!(kind, TypeKind::Pointer { .. });
                if scalar
                    && unsafe { LLVMGetConstOpcode(raw) } == LLVMOpcode::LLVMGetElementPtr
                    && let (gep, operands) = self.gep(value)
                    && let [base] = operands[..]
                {
                    return ConstantKind::Offset { base, bytes: gep.offset };
                }
                ConstantKind::Expression(self.parts(value))
            }
            (LLVMGlobalAliasValueKind | LLVMGlobalIFuncValueKind | LLVMConstantPtrAuthValueKind, _) => {
                ConstantKind::Symbol(self.parts(value))
            }
            // The C API has no kind for `dso_local_equivalent` and `no_cfi`, and answers this.
            (LLVMInstructionValueKind, _) => ConstantKind::Symbol(self.parts(value)),
            (LLVMInlineAsmValueKind, _) => ConstantKind::InlineAsm {
                text: unsafe { counted_text(|length| LLVMGetInlineAsmAsmString(raw, length)) },
                constraints: unsafe { counted_text(|length| LLVMGetInlineAsmConstraintString(raw, length)) },
            },
            _ => ConstantKind::Other,
        }
    }

    /// A `getelementptr`, instruction or constant, as bytes: its form, then its base and variable indices.
    pub(super) fn gep(&mut self, value: Value) -> (Gep, SmallVec<[Operand; 2]>) {
        let raw_operands = value.operands();
        let mut gep = Gep { offset: 0, scales: SmallVec::new() };
        let mut operands = SmallVec::from_slice(&[self.operand(raw_operands[0].raw)]);
        let mut current = unsafe { LLVMGetGEPSourceElementType(value.raw) };
        for (depth, index) in raw_operands[1..].iter().enumerate() {
            if depth > 0 && unsafe { LLVMGetTypeKind(current) } == LLVMTypeKind::LLVMStructTypeKind {
                // A vector of addresses names its field with a splat.
                let lane = Value::new(unsafe { LLVMGetAggregateElement(index.raw, 0) }).unwrap_or(*index);
                let field = unsafe { LLVMConstIntGetZExtValue(lane.checked(LLVMIsAConstantInt)) } as u32;
                let offset = unsafe { LLVMOffsetOfElement(self.layout, current, field) };
                gep.offset = gep.offset.wrapping_add(offset as i64);
                current = unsafe { LLVMStructGetTypeAtIndex(current, field) };
                continue;
            }
            if depth > 0 {
                current = unsafe { LLVMGetElementType(current) };
            }
            let (index, scale) = (self.operand(index.raw), self.stride(current).map(|bytes| bytes as i64));
            if let (Some(index), Some(scale)) = (self.program.int(index), scale) {
                gep.offset = gep.offset.wrapping_add(index.wrapping_mul(scale));
            } else {
                gep.scales.push(scale);
                operands.push(index);
            }
        }
        let unused_bits = 64u64.saturating_sub(8 * self.program.pointer_bytes);
        gep.offset = gep.offset << unused_bits >> unused_bits;
        (gep, operands)
    }
}
