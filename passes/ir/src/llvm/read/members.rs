//! Recognises the address of a struct's member, as a C front end writes it.

use llvm_sys::LLVMTypeKind::{self, LLVMArrayTypeKind, LLVMStructTypeKind};
use llvm_sys::core::*;
use llvm_sys::prelude::LLVMTypeRef;

use super::Reader;
use crate::Member;
use crate::llvm::Value;

impl Reader {
    pub(super) fn member(&mut self, address: Value) -> Option<Member> {
        if let Some((array, member, _)) = selection(address, LLVMArrayTypeKind) {
            // Programs allocate a last member longer than it is declared.
            let mut fields = fields_from(member)?;
            (fields.next() == Some(array) && !fields.all(may_be_padding)).then_some(())?;
            return self.stride(array).filter(|&bytes| bytes > 0).map(|bytes| Member::InArray { bytes });
        }
        let field = fields_from(address)?.next().filter(|&field| kind(field) == LLVMStructTypeKind)?;
        (self.stride(field)? < self.program.pointer_bytes).then_some(Member::SmallUnion)
    }
}

/// The type, base and index of `getelementptr inbounds TYPE, BASE, 0, INDEX`.
fn selection(value: Value, wanted: LLVMTypeKind) -> Option<(LLVMTypeRef, Value, Value)> {
    value.is(LLVMIsAGetElementPtrInst).then_some(())?;
    let ty = Some(unsafe { LLVMGetGEPSourceElementType(value.raw) }).filter(|&ty| kind(ty) == wanted)?;
    let [base, first, index] = value.operands()[..] else { return None };
    (first.as_int() == Some(0) && unsafe { LLVMIsInBounds(value.raw) } != 0).then_some((ty, base, index))
}

/// The types of the field at this address, and of those behind it.
fn fields_from(address: Value) -> Option<impl Iterator<Item = LLVMTypeRef>> {
    let (record, _, field) = selection(address, LLVMStructTypeKind)?;
    let positions = field.as_int()? as u32..unsafe { LLVMCountStructElementTypes(record) };
    Some(positions.map(move |at| unsafe { LLVMStructGetTypeAtIndex(record, at) }))
}

fn kind(ty: LLVMTypeRef) -> LLVMTypeKind {
    unsafe { LLVMGetTypeKind(ty) }
}

fn may_be_padding(ty: LLVMTypeRef) -> bool {
    let element = if kind(ty) == LLVMArrayTypeKind { unsafe { LLVMGetElementType(ty) } } else { ty };
    element == unsafe { LLVMInt8TypeInContext(LLVMGetTypeContext(ty)) }
}
