//! Creating instructions. LLVM folds constants, so a result need not be an instruction.

use std::marker::PhantomData;
use std::ptr::null_mut;

use llvm_sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectATT;
use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMIntPredicate, LLVMOpcode};

use super::instruction::RELAXED;
use super::{Block, Context, Type, Value};
use crate::Predicate;

const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

/// LLVM's predicates beside kerf's.
pub(super) const PREDICATES: [(LLVMIntPredicate, Predicate); 10] = {
    use LLVMIntPredicate::*;
    use Predicate::*;
    [
        (LLVMIntEQ, Eq),
        (LLVMIntNE, Ne),
        (LLVMIntUGT, Ugt),
        (LLVMIntUGE, Uge),
        (LLVMIntULT, Ult),
        (LLVMIntULE, Ule),
        (LLVMIntSGT, Sgt),
        (LLVMIntSGE, Sge),
        (LLVMIntSLT, Slt),
        (LLVMIntSLE, Sle),
    ]
};

pub struct Builder<'c> {
    pub(super) raw: LLVMBuilderRef,
    context: PhantomData<&'c Context>,
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}

impl Context {
    pub fn builder(&self) -> Builder<'_> {
        Builder { raw: unsafe { LLVMCreateBuilderInContext(self.raw) }, context: PhantomData }
    }
}

impl<'c> Builder<'c> {
    /// New instructions go before `inst`, with its source location.
    pub fn position_before(&self, inst: Value<'c>) {
        let raw = inst.checked(LLVMIsAInstruction);
        unsafe { LLVMPositionBuilderBefore(self.raw, raw) }
        self.locate_like(inst);
    }

    /// New instructions go at the end of `block`, with no source location.
    pub fn position_at_end(&self, block: Block<'c>) {
        unsafe {
            LLVMPositionBuilderAtEnd(self.raw, block.raw);
            LLVMSetCurrentDebugLocation2(self.raw, null_mut());
        }
    }

    /// The block in which new instructions go.
    pub fn block(&self) -> Block<'c> {
        Block::of(unsafe { LLVMGetInsertBlock(self.raw) })
    }

    /// Gives new instructions the location of `inst`, which may be in another function. If it has none but
    /// theirs has debug information they get line 0, since the verifier wants a location on every call there.
    pub fn locate_like(&self, inst: Value<'c>) {
        unsafe {
            let placed = !LLVMGetInsertBlock(self.raw).is_null();
            let function = if placed { self.block() } else { inst.block() }.function();
            let mut location = super::debug::location_in(inst, function);
            let scope = LLVMGetSubprogram(function.raw);
            if location.is_null() && !scope.is_null() {
                location = LLVMDIBuilderCreateDebugLocation(inst.raw_context(), 0, 0, scope, null_mut());
            }
            LLVMSetCurrentDebugLocation2(self.raw, location);
        }
    }

    /// Moves an instruction, which keeps its name and source location.
    pub fn move_before(&self, inst: Value<'c>, anchor: Value<'c>) {
        let name = super::c_string(&inst.name());
        self.position_before(anchor);
        self.locate_like(inst);
        unsafe {
            LLVMInstructionRemoveFromParent(inst.raw);
            LLVMInsertIntoBuilderWithName(self.raw, inst.raw, name.as_ptr());
        }
    }

    pub fn binary(&self, opcode: LLVMOpcode, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildBinOp(self.raw, opcode, left.raw, right.raw, UNNAMED) })
    }

    pub fn cast(&self, opcode: LLVMOpcode, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildCast(self.raw, opcode, value.raw, ty.raw, UNNAMED) })
    }

    /// Truncates or zero-extends an integer.
    pub fn resize(&self, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildIntCast2(self.raw, value.raw, ty.raw, 0, UNNAMED) })
    }

    /// Truncates or sign-extends an integer.
    pub fn resize_signed(&self, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildIntCast2(self.raw, value.raw, ty.raw, 1, UNNAMED) })
    }

    pub fn freeze(&self, value: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildFreeze(self.raw, value.raw, UNNAMED) })
    }

    pub fn compare(&self, predicate: Predicate, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        let predicate = PREDICATES[predicate as usize].0;
        Value::of(unsafe { LLVMBuildICmp(self.raw, predicate, left.raw, right.raw, UNNAMED) })
    }

    pub fn select(&self, condition: Value<'c>, then: Value<'c>, otherwise: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildSelect(self.raw, condition.raw, then.raw, otherwise.raw, UNNAMED) })
    }

    pub fn lane(&self, vector: Value<'c>, index: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildExtractElement(self.raw, vector.raw, index.raw, UNNAMED) })
    }

    pub fn negate(&self, value: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildFNeg(self.raw, value.raw, UNNAMED) })
    }

    /// Rounds or widens a real.
    pub fn resize_real(&self, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildFPCast(self.raw, value.raw, ty.raw, UNNAMED) })
    }

    /// A field, element or lane.
    pub fn part(&self, whole: Value<'c>, at: u32) -> Value<'c> {
        match whole.ty().lanes() {
            Some(_) => self.lane(whole, lane_number(whole, at)),
            None => Value::of(unsafe { LLVMBuildExtractValue(self.raw, whole.raw, at, UNNAMED) }),
        }
    }

    /// `whole` with another field, element or lane.
    pub fn with_part(&self, whole: Value<'c>, at: u32, part: Value<'c>) -> Value<'c> {
        Value::of(match whole.ty().lanes() {
            Some(_) => unsafe {
                LLVMBuildInsertElement(self.raw, whole.raw, part.raw, lane_number(whole, at).raw, UNNAMED)
            },
            None => unsafe { LLVMBuildInsertValue(self.raw, whole.raw, part.raw, at, UNNAMED) },
        })
    }

    /// The address `bytes` further on, which may be outside the object.
    pub fn moved(&self, pointer: Value<'c>, bytes: Value<'c>) -> Value<'c> {
        self.wrapping_element(
            Type::of(unsafe { LLVMInt8TypeInContext(pointer.raw_context()) }),
            pointer,
            bytes,
        )
    }

    pub fn phi(&self, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildPhi(self.raw, ty.raw, UNNAMED) })
    }

    pub fn alloca(&self, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildAlloca(self.raw, ty.raw, UNNAMED) })
    }

    pub fn load(&self, ty: Type<'c>, pointer: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildLoad2(self.raw, ty.raw, pointer.raw, UNNAMED) })
    }

    pub fn store(&self, value: Value<'c>, pointer: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildStore(self.raw, value.raw, pointer.raw) })
    }

    /// The address of element `index` of an array of `element` at `pointer`.
    pub fn element(&self, element: Type<'c>, pointer: Value<'c>, mut index: Value<'c>) -> Value<'c> {
        Value::of(unsafe {
            LLVMBuildInBoundsGEP2(self.raw, element.raw, pointer.raw, &mut index.raw, 1, UNNAMED)
        })
    }

    /// Like [`Self::element`], for an address that may lie outside its object.
    pub fn wrapping_element(&self, element: Type<'c>, pointer: Value<'c>, mut index: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildGEP2(self.raw, element.raw, pointer.raw, &mut index.raw, 1, UNNAMED) })
    }

    pub fn memcpy(&self, to: Value<'c>, from: Value<'c>, bytes: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildMemCpy(self.raw, to.raw, 1, from.raw, 1, bytes.raw) })
    }

    pub fn memset(&self, to: Value<'c>, byte: Value<'c>, bytes: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildMemSet(self.raw, to.raw, byte.raw, bytes.raw, 1) })
    }

    /// Stores `new` if memory holds `expected`, atomically and with no order. Says whether it did.
    pub fn replace_if(&self, pointer: Value<'c>, expected: Value<'c>, new: Value<'c>) -> Value<'c> {
        unsafe {
            let pair =
                LLVMBuildAtomicCmpXchg(self.raw, pointer.raw, expected.raw, new.raw, RELAXED, RELAXED, 0);
            Value::of(LLVMBuildExtractValue(self.raw, pair, 1, UNNAMED))
        }
    }

    /// A move of a value that fits a register, which no code generator sees through.
    pub fn opaque_copy(&self, value: Value<'c>) -> Value<'c> {
        let (signature, text, constraints) = (value.ty().function(&[value.ty()]), "# copy", "=r,0");
        let (start, limits) = (text.as_ptr().cast(), constraints.as_ptr().cast());
        let assembly = Value::of(unsafe {
            LLVMGetInlineAsm(
                signature.raw,
                start,
                text.len(),
                limits,
                constraints.len(),
                0,
                0,
                LLVMInlineAsmDialectATT,
                0,
            )
        });
        self.call_pointer(signature, assembly, &[value])
    }

    /// Calls a function by name, with its calling convention.
    pub fn call(&self, function: Value<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        let call = self.call_pointer(function.symbol_type(), function, arguments);
        unsafe {
            LLVMSetInstructionCallConv(call.raw, LLVMGetFunctionCallConv(function.checked(LLVMIsAFunction)))
        };
        call
    }

    pub fn call_pointer(&self, signature: Type<'c>, callee: Value<'c>, arguments: &[Value<'c>]) -> Value<'c> {
        let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.raw).collect();
        let (start, count) = (arguments.as_mut_ptr(), arguments.len() as u32);
        Value::of(unsafe { LLVMBuildCall2(self.raw, signature.raw, callee.raw, start, count, UNNAMED) })
    }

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
            LLVMBuildInvoke2(self.raw, ty, function.raw, start, count, normal.raw, unwind.raw, UNNAMED)
        })
    }

    /// Begins a block that takes every exception. Returns the unwinder's record of it.
    pub fn catch_all(&self, context: &'c Context, personality: Value<'c>) -> Value<'c> {
        let ty = context.struct_type(&[context.pointer_type(), context.int_type(32)]);
        let pad = unsafe { LLVMBuildLandingPad(self.raw, ty.raw, personality.raw, 1, UNNAMED) };
        unsafe { LLVMAddClause(pad, context.pointer_type().zero().raw) };
        self.part(Value::of(pad), 0)
    }

    pub fn jump(&self, target: Block<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildBr(self.raw, target.raw) })
    }

    pub fn branch(&self, condition: Value<'c>, then: Block<'c>, otherwise: Block<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildCondBr(self.raw, condition.raw, then.raw, otherwise.raw) })
    }

    pub fn switch(
        &self,
        value: Value<'c>,
        default: Block<'c>,
        cases: &[(Value<'c>, Block<'c>)],
    ) -> Value<'c> {
        let switch =
            Value::of(unsafe { LLVMBuildSwitch(self.raw, value.raw, default.raw, cases.len() as u32) });
        for (case, target) in cases {
            unsafe { LLVMAddCase(switch.raw, case.checked(LLVMIsAConstantInt), target.raw) }
        }
        switch
    }

    pub fn ret(&self, value: Option<Value<'c>>) -> Value<'c> {
        Value::of(unsafe {
            match value {
                Some(value) => LLVMBuildRet(self.raw, value.raw),
                None => LLVMBuildRetVoid(self.raw),
            }
        })
    }

    pub fn unreachable(&self) -> Value<'c> {
        Value::of(unsafe { LLVMBuildUnreachable(self.raw) })
    }
}

fn lane_number(vector: Value, at: u32) -> Value {
    Type::of(unsafe { LLVMInt64TypeInContext(vector.raw_context()) }).int(at.into())
}
