//! Handles to values: instructions, arguments, constants, globals and functions.

use std::marker::PhantomData;

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::{Context, Type, counted_text, list, owned_text};

// A function that the C API lacks. Its first parameter is a pointer and a length.
unsafe extern "C" {
    #[link_name = "_ZN4llvm37convertUsersOfConstantsToInstructionsENS_8ArrayRefIPNS_8ConstantEEEPNS_8FunctionEbb"]
    fn expand_expressions(
        constants: &LLVMValueRef,
        count: usize,
        only_in: LLVMValueRef,
        removes_dead: bool,
        includes_self: bool,
    ) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value<'c> {
    pub(super) raw: LLVMValueRef,
    context: PhantomData<&'c Context>,
}

pub(super) type KindTest = unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef;

impl<'c> Value<'c> {
    pub(super) fn of(raw: LLVMValueRef) -> Self {
        Self::new(raw).expect("LLVM returned a value")
    }

    pub(super) fn new(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self { raw, context: PhantomData })
    }

    pub(super) fn all(raw: Vec<LLVMValueRef>) -> Vec<Self> {
        raw.into_iter().map(Self::of).collect()
    }

    pub(super) fn is(self, kind: KindTest) -> bool {
        !unsafe { kind(self.raw) }.is_null()
    }

    /// The raw handle, once it is known to be of the kind that the caller needs.
    #[track_caller]
    pub(super) fn checked(self, kind: KindTest) -> LLVMValueRef {
        assert!(self.is(kind), "wrong kind of value: {}", self.to_text());
        self.raw
    }

    pub(super) fn raw_context(self) -> LLVMContextRef {
        unsafe { LLVMGetValueContext(self.raw) }
    }

    pub fn ty(self) -> Type<'c> {
        Type::of(unsafe { LLVMTypeOf(self.raw) })
    }

    pub fn name(self) -> String {
        unsafe { counted_text(|length| LLVMGetValueName2(self.raw, length)) }
    }

    pub fn set_name(self, name: &str) {
        unsafe { LLVMSetValueName2(self.raw, name.as_ptr().cast(), name.len()) }
    }

    /// LLVM's text for the value. Takes time in proportion to its module.
    pub fn to_text(self) -> String {
        unsafe { owned_text(LLVMPrintValueToString(self.raw)) }
    }

    pub fn is_constant(self) -> bool {
        self.is(LLVMIsAConstant)
    }

    pub fn is_used(self) -> bool {
        !unsafe { LLVMGetFirstUse(self.raw) }.is_null()
    }

    /// With repeats. The order depends on the history of the module.
    pub fn used_by(self) -> Vec<Self> {
        let uses = unsafe { list(LLVMGetFirstUse(self.raw), LLVMGetNextUse) };
        uses.into_iter().map(|used| Self::of(unsafe { LLVMGetUser(used) })).collect()
    }

    /// The low bits of an integer constant of at most 64.
    pub fn as_int(self) -> Option<u64> {
        let fits = self.is(LLVMIsAConstantInt) && unsafe { LLVMGetIntTypeWidth(self.ty().raw) } <= 64;
        fits.then(|| unsafe { LLVMConstIntGetZExtValue(self.raw) })
    }

    pub fn replace_uses_with(self, new: Self) {
        assert_eq!(self.ty(), new.ty());
        unsafe { LLVMReplaceAllUsesWith(self.raw, new.raw) }
    }

    pub fn operands(self) -> Vec<Self> {
        let raw = self.checked(LLVMIsAUser);
        unsafe {
            (0..LLVMGetNumOperands(raw) as u32).filter_map(|at| Self::new(LLVMGetOperand(raw, at))).collect()
        }
    }

    pub fn is_instruction(self) -> bool {
        self.is(LLVMIsAInstruction)
    }

    /// Whether this is `undef` or `poison`.
    pub fn is_undefined(self) -> bool {
        self.is(LLVMIsAUndefValue)
    }

    /// The instructions that use this constant. Expressions in between become instructions first.
    pub fn instructions_using(self) -> Vec<Self> {
        unsafe { expand_expressions(&self.checked(LLVMIsAConstant), 1, std::ptr::null_mut(), true, false) };
        self.used_by().into_iter().filter(|user| user.is_instruction()).collect()
    }
}
