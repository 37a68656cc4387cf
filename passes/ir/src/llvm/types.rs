//! Handles to types, and the constants made from them.

use std::marker::PhantomData;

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
        assert_eq!(unsafe { LLVMGetTypeKind(self.raw) }, llvm_sys::LLVMTypeKind::LLVMArrayTypeKind);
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
        assert_eq!(unsafe { LLVMGetTypeKind(self.raw) }, llvm_sys::LLVMTypeKind::LLVMIntegerTypeKind);
        let unused_bits = 64u32.saturating_sub(unsafe { LLVMGetIntTypeWidth(self.raw) });
        Value::of(unsafe { LLVMConstInt(self.raw, value & u64::MAX >> unused_bits, 0) })
    }

    /// For an integer type of at most 128 bits.
    pub fn wide_int(self, value: i128) -> Value<'c> {
        assert_eq!(unsafe { LLVMGetTypeKind(self.raw) }, llvm_sys::LLVMTypeKind::LLVMIntegerTypeKind);
        let words = [value as u64, (value >> 64) as u64];
        Value::of(unsafe { LLVMConstIntOfArbitraryPrecision(self.raw, 2, words.as_ptr()) })
    }

    pub fn zero(self) -> Value<'c> {
        Value::of(unsafe { LLVMConstNull(self.raw) })
    }

    pub fn poison(self) -> Value<'c> {
        Value::of(unsafe { LLVMGetPoison(self.raw) })
    }
}
