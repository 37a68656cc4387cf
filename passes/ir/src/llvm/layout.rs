//! Edits of where a module's data lies: padding it, and keeping it as it is under a later data layout.

use llvm_sys::LLVMTypeKind;
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::target::*;

use super::{Linkage, Module, Opcode, Value, c_string};

impl<'c> Module<'c> {
    fn stride(&self, ty: LLVMTypeRef) -> u64 {
        unsafe { LLVMABISizeOfType(LLVMGetModuleDataLayout(self.raw), ty) }
    }

    /// The offset and type of a struct's field or an array's element.
    fn member(&self, ty: LLVMTypeRef, index: i64) -> (i64, LLVMTypeRef) {
        unsafe {
            if LLVMGetTypeKind(ty) != LLVMTypeKind::LLVMStructTypeKind {
                let element = LLVMGetElementType(ty);
                return (index.wrapping_mul(self.stride(element) as i64), element);
            }
            let offset = LLVMOffsetOfElement(LLVMGetModuleDataLayout(self.raw), ty, index as u32);
            (offset as i64, LLVMStructGetTypeAtIndex(ty, index as u32))
        }
    }

    /// `value` with each constant `getelementptr` in it counting bytes, and each address that is a plain
    /// number replaced by what `place` gives for it.
    pub fn in_bytes(&self, value: Value<'c>, place: &impl Fn(u64) -> u64) -> Value<'c> {
        if !value.is(LLVMIsAConstantExpr) {
            return value;
        }
        let (operands, ty) = (value.operands(), value.ty().raw);
        let part = |at: usize| self.in_bytes(operands[at], place).raw;
        let is_number = |operand: &Value| operand.is(LLVMIsAConstantInt);
        let (byte, word) = (self.context.int_type(8), self.context.int_type(64));
        Value::of(unsafe {
            match LLVMGetConstOpcode(value.raw) {
                Opcode::LLVMGetElementPtr if operands[1..].iter().all(is_number) => {
                    let mut ty = LLVMArrayType2(LLVMGetGEPSourceElementType(value.raw), 0);
                    let mut bytes = 0i64;
                    for index in &operands[1..] {
                        let (offset, inner) = self.member(ty, LLVMConstIntGetSExtValue(index.raw));
                        (bytes, ty) = (bytes.wrapping_add(offset), inner);
                    }
                    LLVMConstGEP2(byte.raw, part(0), &mut word.int(bytes as u64).raw, 1)
                }
                // A 64-bit number is no address of the module's own.
                Opcode::LLVMIntToPtr if is_number(&operands[0]) && operands[0].ty() != word => {
                    LLVMConstIntToPtr(word.int(place(LLVMConstIntGetZExtValue(operands[0].raw))).raw, ty)
                }
                Opcode::LLVMIntToPtr => LLVMConstIntToPtr(part(0), ty),
                Opcode::LLVMPtrToInt => LLVMConstPtrToInt(part(0), ty),
                Opcode::LLVMTrunc => LLVMConstTrunc(part(0), ty),
                Opcode::LLVMAdd => LLVMConstAdd(part(0), part(1)),
                Opcode::LLVMSub => LLVMConstSub(part(0), part(1)),
                Opcode::LLVMXor => LLVMConstXor(part(0), part(1)),
                _ => value.raw,
            }
        })
    }

    /// The same bytes as a constant whose padding is explicit and whose pointers are integers.
    fn packed(&self, value: Value<'c>) -> Value<'c> {
        let (ty, bytes) = (value.ty().raw, self.stride(value.ty().raw));
        let zeros = |count| self.context.int_type(8).array(count).zero();
        if value.is(LLVMIsAUndefValue) || unsafe { LLVMIsNull(value.raw) } != 0 {
            return zeros(bytes);
        }
        if !value.is(LLVMIsAConstantStruct) && !value.is(LLVMIsAConstantArray) {
            let value = self.in_bytes(value, &|address| address);
            return match value.ty() == self.context.pointer_type() {
                true => Value::of(unsafe {
                    LLVMConstPtrToInt(value.raw, self.context.int_type(8 * bytes as u32).raw)
                }),
                false => value,
            };
        }
        let (mut parts, mut end) = (Vec::new(), 0);
        for (index, member) in (0..).zip(value.operands()) {
            let offset = self.member(ty, index).0 as u64;
            parts.extend([zeros(offset - end).raw, self.packed(member).raw]);
            end = offset + self.stride(member.ty().raw);
        }
        parts.push(zeros(bytes - end).raw);
        Value::of(unsafe {
            LLVMConstStructInContext(self.context.raw, parts.as_mut_ptr(), parts.len() as u32, 1)
        })
    }

    /// Replaces a global that has an initializer by one that holds the same bytes under any layout.
    pub fn pack_global(&self, global: Value<'c>) {
        let (old, name) = (global.checked(LLVMIsAGlobalVariable), global.name());
        let contents = self.packed(Value::of(unsafe { LLVMGetInitializer(old) }));
        let packed = self.add_global("", contents.ty());
        packed.set_initializer(contents);
        packed.set_linkage(global.linkage());
        unsafe {
            LLVMSetGlobalConstant(packed.raw, LLVMIsGlobalConstant(old));
            LLVMSetSection(packed.raw, c_string(&global.section()).as_ptr());
            LLVMSetAlignment(
                packed.raw,
                LLVMPreferredAlignmentOfGlobal(LLVMGetModuleDataLayout(self.raw), old),
            );
        }
        global.replace_uses_with(packed);
        global.erase_global();
        packed.set_name(&name);
    }

    /// Puts unused bytes on both sides of a global that is defined here. Returns the alias that takes its place.
    pub fn pad_global(&self, global: Value<'c>) -> Value<'c> {
        let (raw, name, byte) =
            (global.checked(LLVMIsAGlobalVariable), global.name(), self.context.int_type(8));
        unsafe {
            let alignment = u64::from(LLVMPreferredAlignmentOfGlobal(LLVMGetModuleDataLayout(self.raw), raw));
            let mut fields = [byte.array(alignment).zero().raw, LLVMGetInitializer(raw), byte.zero().raw];
            let contents = Value::of(LLVMConstStructInContext(self.context.raw, fields.as_mut_ptr(), 3, 1));
            let padded = self.add_global(&format!("{name}.padded"), contents.ty()).aligned(alignment);
            padded.set_initializer(contents);
            padded.set_linkage(Linkage::LLVMInternalLinkage);
            let mut offset = self.context.int_type(64).int(alignment).raw;
            let start = LLVMConstInBoundsGEP2(byte.raw, padded.raw, &mut offset, 1);
            global.set_name("");
            let alias = LLVMAddAlias2(self.raw, global.symbol_type().raw, 0, start, c_string(&name).as_ptr());
            LLVMSetLinkage(alias, LLVMGetLinkage(raw));
            LLVMSetVisibility(alias, LLVMGetVisibility(raw));
            LLVMReplaceAllUsesWith(raw, alias);
            LLVMDeleteGlobal(raw);
            Value::of(alias)
        }
    }
}
