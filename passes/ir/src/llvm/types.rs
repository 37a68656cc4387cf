//! Handles to types, and the constants made from them.

use std::marker::PhantomData;

use llvm_sys::LLVMTypeKind;
use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Context, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type<'c> {
    pub(super) raw: LLVMTypeRef,
    context: PhantomData<&'c Context>,
}

impl Context {
    pub fn void_type(&self) -> Type<'_> {
        Type::of(unsafe { LLVMVoidTypeInContext(self.raw) })
    }

    pub fn int_type(&self, bits: u32) -> Type<'_> {
        Type::of(unsafe { LLVMIntTypeInContext(self.raw, bits) })
    }

    pub fn pointer_type(&self) -> Type<'_> {
        Type::of(unsafe { LLVMPointerTypeInContext(self.raw, 0) })
    }

    /// `float` if `narrow`, and otherwise `double`.
    pub fn real_type(&self, narrow: bool) -> Type<'_> {
        Type::of(unsafe {
            if narrow { LLVMFloatTypeInContext(self.raw) } else { LLVMDoubleTypeInContext(self.raw) }
        })
    }

    pub fn struct_type<'c>(&'c self, fields: &[Type<'c>]) -> Type<'c> {
        let mut fields: Vec<_> = fields.iter().map(|ty| ty.raw).collect();
        Type::of(unsafe { LLVMStructTypeInContext(self.raw, fields.as_mut_ptr(), fields.len() as u32, 0) })
    }

    pub fn constant_struct<'c>(&'c self, fields: &[Value<'c>]) -> Value<'c> {
        let mut fields: Vec<_> = fields.iter().map(|field| field.checked(LLVMIsAConstant)).collect();
        Value::of(unsafe { LLVMConstStructInContext(self.raw, fields.as_mut_ptr(), fields.len() as u32, 0) })
    }
}

impl<'c> Type<'c> {
    pub(super) fn of(raw: LLVMTypeRef) -> Self {
        Self { raw, context: PhantomData }
    }

    pub fn array(self, length: u64) -> Self {
        Self::of(unsafe { LLVMArrayType2(self.raw, length) })
    }

    /// Of an array.
    pub fn length(self) -> u64 {
        assert_eq!(self.kind(), LLVMTypeKind::LLVMArrayTypeKind);
        unsafe { LLVMGetArrayLength2(self.raw) }
    }

    /// The type of a function that returns this type.
    pub fn function(self, params: &[Type<'c>]) -> Self {
        let mut params: Vec<_> = params.iter().map(|ty| ty.raw).collect();
        Self::of(unsafe { LLVMFunctionType(self.raw, params.as_mut_ptr(), params.len() as u32, 0) })
    }

    /// The type of a function that takes any arguments and returns this type.
    pub fn variadic_function(self) -> Self {
        Self::of(unsafe { LLVMFunctionType(self.raw, std::ptr::null_mut(), 0, 1) })
    }

    pub fn int(self, value: u64) -> Value<'c> {
        assert_eq!(self.kind(), LLVMTypeKind::LLVMIntegerTypeKind);
        let unused_bits = 64u32.saturating_sub(unsafe { LLVMGetIntTypeWidth(self.raw) });
        Value::of(unsafe { LLVMConstInt(self.raw, value & u64::MAX >> unused_bits, 0) })
    }

    /// For an integer type of at most 128 bits.
    pub fn wide_int(self, value: i128) -> Value<'c> {
        assert_eq!(self.kind(), LLVMTypeKind::LLVMIntegerTypeKind);
        let words = [value as u64, (value >> 64) as u64];
        Value::of(unsafe { LLVMConstIntOfArbitraryPrecision(self.raw, 2, words.as_ptr()) })
    }

    pub fn zero(self) -> Value<'c> {
        Value::of(unsafe { LLVMConstNull(self.raw) })
    }

    pub fn poison(self) -> Value<'c> {
        Value::of(unsafe { LLVMGetPoison(self.raw) })
    }

    pub fn real(self, value: f64) -> Value<'c> {
        assert!(self.is_real());
        Value::of(unsafe { LLVMConstReal(self.raw, value) })
    }

    fn kind(self) -> LLVMTypeKind {
        unsafe { LLVMGetTypeKind(self.raw) }
    }

    /// Whether this is `float` or `double`.
    pub fn is_real(self) -> bool {
        matches!(self.kind(), LLVMTypeKind::LLVMFloatTypeKind | LLVMTypeKind::LLVMDoubleTypeKind)
    }

    /// The number of lanes of a vector of fixed length.
    pub fn lanes(self) -> Option<u32> {
        (self.kind() == LLVMTypeKind::LLVMVectorTypeKind).then(|| unsafe { LLVMGetVectorSize(self.raw) })
    }

    /// Whether this is a struct, array or vector of two reals, as a complex number is.
    pub fn is_pair_of_reals(self) -> bool {
        let element = || Self::of(unsafe { LLVMGetElementType(self.raw) }).is_real();
        match self.kind() {
            LLVMTypeKind::LLVMVectorTypeKind => self.lanes() == Some(2) && element(),
            LLVMTypeKind::LLVMArrayTypeKind => (unsafe { LLVMGetArrayLength2(self.raw) }) == 2 && element(),
            LLVMTypeKind::LLVMStructTypeKind => unsafe {
                LLVMCountStructElementTypes(self.raw) == 2
                    && LLVMStructGetTypeAtIndex(self.raw, 0) == LLVMStructGetTypeAtIndex(self.raw, 1)
                    && Self::of(LLVMStructGetTypeAtIndex(self.raw, 0)).is_real()
            },
            _ => false,
        }
    }
}
