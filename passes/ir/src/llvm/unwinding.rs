//! Catching exceptions, and the records in which a function returns one beside its result.

use llvm_sys::core::*;

use super::{Block, Builder, Context, Type, Value};

impl Context {
    pub fn struct_type<'c>(&'c self, fields: &[Type<'c>]) -> Type<'c> {
        let mut fields: Vec<_> = fields.iter().map(|ty| ty.raw).collect();
        Type::of(unsafe { LLVMStructTypeInContext(self.raw, fields.as_mut_ptr(), fields.len() as u32, 0) })
    }
}

impl Value<'_> {
    /// The function that decides what this one catches.
    pub fn personality(self) -> Option<Self> {
        let raw = self.checked(LLVMIsAFunction);
        unsafe { (LLVMHasPersonalityFn(raw) != 0).then(|| Self::of(LLVMGetPersonalityFn(raw))) }
    }

    pub fn set_personality(self, personality: Self) {
        unsafe { LLVMSetPersonalityFn(self.checked(LLVMIsAFunction), personality.checked(LLVMIsAConstant)) }
    }
}

impl<'c> Builder<'c> {
    /// Calls a function of C's convention, and goes on to one of two blocks.
    pub fn invoke(
        &self,
        function: Value<'c>,
        arguments: &[Value<'c>],
        [normal, unwind]: [Block<'c>; 2],
    ) -> Value<'c> {
        let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.raw).collect();
        let (start, count, ty) = (arguments.as_mut_ptr(), arguments.len() as u32, function.symbol_type().raw);
        Value::of(unsafe {
            LLVMBuildInvoke2(self.raw, ty, function.raw, start, count, normal.raw, unwind.raw, c"".as_ptr())
        })
    }

    /// Begins a block that takes every exception. Returns the unwinder's record of it.
    pub fn catch_all(&self, context: &'c Context, personality: Value<'c>) -> Value<'c> {
        let ty = context.struct_type(&[context.pointer_type(), context.int_type(32)]);
        let pad = unsafe { LLVMBuildLandingPad(self.raw, ty.raw, personality.raw, 1, c"".as_ptr()) };
        unsafe { LLVMAddClause(pad, context.pointer_type().zero().raw) };
        self.part(Value::of(pad), 0)
    }
}
