//! Handles to values: instructions, arguments, constants, globals and functions.

use std::marker::PhantomData;

use llvm_sys::core::*;
use llvm_sys::prelude::*;

use super::context::metadata_kind;
use super::{Block, Context, Linkage, Opcode, Type, c_string, counted_text, list, owned_text};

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

    pub fn is_call(self) -> bool {
        self.is(LLVMIsACallInst) || self.is(LLVMIsAInvokeInst)
    }

    /// For a call with variable arguments, how many come before those.
    pub fn fixed_arguments(self) -> Option<usize> {
        let signature = self.is_call().then(|| unsafe { LLVMGetCalledFunctionType(self.raw) })?;
        unsafe { (LLVMIsFunctionVarArg(signature) != 0).then(|| LLVMCountParamTypes(signature) as usize) }
    }

    /// Of an access, a local or a global, in bytes.
    pub fn aligned(self, bytes: u64) -> Self {
        let kinds = [LLVMIsALoadInst, LLVMIsAStoreInst, LLVMIsAAllocaInst, LLVMIsAGlobalVariable];
        assert!(kinds.iter().any(|&kind| self.is(kind)));
        unsafe { LLVMSetAlignment(self.raw, bytes as u32) };
        self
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

    pub fn set_operand(self, position: usize, value: Self) {
        let raw = self.checked(LLVMIsAInstruction);
        assert!(position < unsafe { LLVMGetNumOperands(raw) } as usize);
        unsafe { LLVMSetOperand(raw, position as u32, value.raw) }
    }
}

/// Functions, globals and aliases.
impl<'c> Value<'c> {
    pub fn is_declaration(self) -> bool {
        unsafe { LLVMIsDeclaration(self.checked(LLVMIsAGlobalValue)) != 0 }
    }

    pub fn linkage(self) -> Linkage {
        unsafe { LLVMGetLinkage(self.checked(LLVMIsAGlobalValue)) }
    }

    pub fn set_linkage(self, linkage: Linkage) {
        unsafe { LLVMSetLinkage(self.checked(LLVMIsAGlobalValue), linkage) }
    }

    /// The type of what the symbol names: a function's signature, a global's contents.
    pub fn symbol_type(self) -> Type<'c> {
        Type::of(unsafe { LLVMGlobalGetValueType(self.checked(LLVMIsAGlobalValue)) })
    }

    pub fn set_section(self, name: &str) {
        unsafe { LLVMSetSection(self.checked(LLVMIsAGlobalObject), super::c_string(name).as_ptr()) }
    }

    pub fn set_initializer(self, value: Self) {
        unsafe { LLVMSetInitializer(self.checked(LLVMIsAGlobalVariable), value.checked(LLVMIsAConstant)) }
    }

    pub fn params(self) -> Vec<Self> {
        Self::all(unsafe { list(LLVMGetFirstParam(self.checked(LLVMIsAFunction)), LLVMGetNextParam) })
    }

    pub fn blocks(self) -> Vec<Block<'c>> {
        let first = unsafe { LLVMGetFirstBasicBlock(self.checked(LLVMIsAFunction)) };
        unsafe { list(first, LLVMGetNextBasicBlock) }.into_iter().map(Block::of).collect()
    }

    pub fn append_block(self, name: &str) -> Block<'c> {
        let function = self.checked(LLVMIsAFunction);
        Block::of(unsafe {
            LLVMAppendBasicBlockInContext(self.raw_context(), function, c_string(name).as_ptr())
        })
    }
}

/// Instructions.
impl<'c> Value<'c> {
    pub fn opcode(self) -> Opcode {
        unsafe { LLVMGetInstructionOpcode(self.checked(LLVMIsAInstruction)) }
    }

    pub fn block(self) -> Block<'c> {
        Block::of(unsafe { LLVMGetInstructionParent(self.checked(LLVMIsAInstruction)) })
    }

    /// The next instruction of the block.
    pub fn next(self) -> Option<Self> {
        Self::new(unsafe { LLVMGetNextInstruction(self.checked(LLVMIsAInstruction)) })
    }

    /// Deletes an instruction that nothing uses.
    pub fn erase(self) {
        assert!(!self.is_used(), "erasing a value that is in use");
        unsafe { LLVMInstructionEraseFromParent(self.checked(LLVMIsAInstruction)) }
    }

    pub fn add_incoming(self, mut value: Self, mut block: Block<'c>) {
        unsafe { LLVMAddIncoming(self.checked(LLVMIsAPHINode), &mut value.raw, &mut block.raw, 1) }
    }

    pub fn remove_metadata(self, kind: &str) {
        let kind = metadata_kind(self.raw_context(), kind);
        unsafe { LLVMSetMetadata(self.checked(LLVMIsAInstruction), kind, std::ptr::null_mut()) }
    }

    /// For a load, a store or an `alloca`.
    pub fn set_alignment(self, bytes: u32) {
        assert!(matches!(self.opcode(), Opcode::LLVMLoad | Opcode::LLVMStore | Opcode::LLVMAlloca));
        unsafe { LLVMSetAlignment(self.raw, bytes) }
    }

    pub fn has_metadata(self, kind: &str) -> bool {
        let kind = metadata_kind(self.raw_context(), kind);
        !unsafe { LLVMGetMetadata(self.checked(LLVMIsAInstruction), kind) }.is_null()
    }

    pub fn set_mark(self, kind: &str, mark: &crate::annotation::Mark) {
        let word = Type::of(unsafe { LLVMInt64TypeInContext(self.raw_context()) });
        let numbers: Vec<_> = mark.numbers.iter().map(|&number| word.int(number)).collect();
        self.set_labelled_metadata(kind, &mark.label, &numbers);
    }

    /// Sets the metadata `kind` of an instruction or function to `!{!"label", numbers...}`.
    pub fn set_labelled_metadata(self, kind: &str, label: &str, numbers: &[Self]) {
        let context = self.raw_context();
        let kind = metadata_kind(context, kind);
        unsafe {
            let mut operands = vec![LLVMMDStringInContext2(context, label.as_ptr().cast(), label.len())];
            operands.extend(numbers.iter().map(|number| LLVMValueAsMetadata(number.raw)));
            let node = LLVMMDNodeInContext2(context, operands.as_mut_ptr(), operands.len());
            if self.is(LLVMIsAGlobalObject) {
                LLVMGlobalSetMetadata(self.raw, kind, node);
            } else {
                LLVMSetMetadata(self.checked(LLVMIsAInstruction), kind, LLVMMetadataAsValue(context, node));
            }
        }
    }
}
