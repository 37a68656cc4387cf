//! Floating-point instructions, and the flags and hints that let LLVM change their results.

use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAtomicOrdering, LLVMAtomicRMWBinOp, LLVMFastMathAllowReassoc, LLVMTypeKind};

use super::context::metadata_kind;
use super::{Builder, Context, Opcode, Type, Value, counted_text};

unsafe extern "C" {
    /// The C API can only add flags. This takes them as a number, and a library in which it changed would
    /// fail to link.
    #[link_name = "_ZN4llvm11Instruction17copyFastMathFlagsENS_13FastMathFlagsE"]
    fn replace_fast_math_flags(inst: LLVMValueRef, flags: u32);
}

impl Context {
    /// `float` if `narrow`, and otherwise `double`.
    pub fn real_type(&self, narrow: bool) -> Type<'_> {
        Type::of(unsafe {
            if narrow { LLVMFloatTypeInContext(self.raw) } else { LLVMDoubleTypeInContext(self.raw) }
        })
    }
}

impl<'c> Type<'c> {
    fn kind(self) -> LLVMTypeKind {
        unsafe { LLVMGetTypeKind(self.raw) }
    }

    /// Whether this is `float` or `double`.
    pub fn is_real(self) -> bool {
        matches!(self.kind(), LLVMTypeKind::LLVMFloatTypeKind | LLVMTypeKind::LLVMDoubleTypeKind)
    }

    pub fn real(self, value: f64) -> Value<'c> {
        assert!(self.is_real());
        Value::of(unsafe { LLVMConstReal(self.raw, value) })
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

impl<'c> Value<'c> {
    pub fn is_instruction(self) -> bool {
        self.is(LLVMIsAInstruction)
    }

    /// Whether this is `undef` or `poison`.
    pub fn is_undefined(self) -> bool {
        self.is(LLVMIsAUndefValue)
    }

    /// The function that a call or an `invoke` names.
    pub fn named_callee(self) -> Option<Self> {
        let calls = self.is(LLVMIsACallInst) || self.is(LLVMIsAInvokeInst);
        calls
            .then(|| Self::of(unsafe { LLVMGetCalledValue(self.raw) }))
            .filter(|callee| callee.is(LLVMIsAFunction))
    }

    fn fast_math_flags(self) -> u32 {
        unsafe {
            if LLVMCanValueUseFastMathFlags(self.raw) != 0 { LLVMGetFastMathFlags(self.raw) } else { 0 }
        }
    }

    pub fn may_reassociate(self) -> bool {
        self.fast_math_flags() & LLVMFastMathAllowReassoc != 0
    }

    /// Says whether it had any.
    pub fn clear_fast_math_flags(self) -> bool {
        let had_any = self.fast_math_flags() != 0;
        if had_any {
            unsafe { replace_fast_math_flags(self.checked(LLVMIsAInstruction), 0) }
        }
        had_any
    }

    /// For an `atomicrmw` that adds or subtracts a real, which of the two it does.
    pub fn atomic_arithmetic(self) -> Option<Opcode> {
        match self.is(LLVMIsAAtomicRMWInst).then(|| unsafe { LLVMGetAtomicRMWBinOp(self.raw) } as u32)? {
            op if op == LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpFAdd as u32 => Some(Opcode::LLVMFAdd),
            op if op == LLVMAtomicRMWBinOp::LLVMAtomicRMWBinOpFSub as u32 => Some(Opcode::LLVMFSub),
            _ => None,
        }
    }

    /// Whether this is a fence, or an atomic access that orders other accesses too.
    pub fn orders_memory(self) -> bool {
        use LLVMAtomicOrdering::*;
        let ordering = match self.opcode() {
            Opcode::LLVMAtomicCmpXchg => unsafe { LLVMGetCmpXchgSuccessOrdering(self.raw) },
            Opcode::LLVMLoad | Opcode::LLVMStore | Opcode::LLVMAtomicRMW => unsafe {
                LLVMGetOrdering(self.raw)
            },
            opcode => return opcode == Opcode::LLVMFence,
        };
        !matches!(
            ordering,
            LLVMAtomicOrderingNotAtomic | LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic
        )
    }

    /// Whether this is a load or a store that is neither atomic nor volatile.
    pub fn is_plain_access(self) -> bool {
        (self.is(LLVMIsALoadInst) || self.is(LLVMIsAStoreInst))
            && unsafe {
                LLVMGetVolatile(self.raw) == 0
                    && LLVMGetOrdering(self.raw) == LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
            }
    }

    /// Of a load or a store, in bytes.
    pub fn alignment(self) -> u64 {
        assert!(self.is(LLVMIsALoadInst) || self.is(LLVMIsAStoreInst));
        unsafe { LLVMGetAlignment(self.raw) }.into()
    }

    fn loop_node(self) -> (u32, LLVMValueRef) {
        let kind = metadata_kind(self.raw_context(), "llvm.loop");
        (kind, unsafe { LLVMGetMetadata(self.checked(LLVMIsAInstruction), kind) })
    }

    /// The names of the properties of the loop whose back edge this is, without `llvm.loop.`.
    pub fn loop_hints(self) -> Vec<String> {
        let properties = node_operands(self.loop_node().1).into_iter().skip(1);
        properties.filter_map(hint_name).collect()
    }

    /// Removes the loop's properties that `unwanted` accepts by name.
    pub fn remove_loop_hints(self, unwanted: impl Fn(&str) -> bool) {
        // A node cannot shrink, and LLVM wants a name on each property.
        const NAME: &str = "kerf.removed";
        let node = self.loop_node().1;
        for (at, property) in node_operands(node).into_iter().enumerate().skip(1) {
            if hint_name(property).is_some_and(|name| unwanted(&name)) {
                unsafe {
                    let mut name =
                        LLVMMDStringInContext2(self.raw_context(), NAME.as_ptr().cast(), NAME.len());
                    let nothing = LLVMMDNodeInContext2(self.raw_context(), &mut name, 1);
                    LLVMReplaceMDNodeOperandWith(node, at as u32, nothing);
                }
            }
        }
    }

    /// Gives the loop's properties to another branch, which has become its back edge.
    pub fn move_loop_hints(self, to: Self) {
        let (kind, node) = self.loop_node();
        if !node.is_null() {
            self.remove_metadata("llvm.loop");
            unsafe { LLVMSetMetadata(to.checked(LLVMIsAInstruction), kind, node) }
        }
    }
}

fn node_operands(node: LLVMValueRef) -> Vec<LLVMValueRef> {
    if node.is_null() || unsafe { LLVMIsAMDNode(node) }.is_null() {
        return Vec::new();
    }
    let mut operands = vec![std::ptr::null_mut(); unsafe { LLVMGetMDNodeNumOperands(node) } as usize];
    unsafe { LLVMGetMDNodeOperands(node, operands.as_mut_ptr()) };
    operands
}

fn hint_name(property: LLVMValueRef) -> Option<String> {
    let name = node_operands(property).first().copied().filter(|name| !name.is_null())?;
    let name = unsafe { counted_text(|length| LLVMGetMDString(name, length)) };
    name.strip_prefix("llvm.loop.").map(str::to_owned)
}

impl<'c> Builder<'c> {
    pub fn negate(&self, value: Value<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildFNeg(self.raw, value.raw, c"".as_ptr()) })
    }

    /// Rounds or widens a real.
    pub fn resize_real(&self, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        Value::of(unsafe { LLVMBuildFPCast(self.raw, value.raw, ty.raw, c"".as_ptr()) })
    }

    /// A field, element or lane.
    pub fn part(&self, whole: Value<'c>, at: u32) -> Value<'c> {
        match whole.ty().lanes() {
            Some(_) => self.lane(whole, lane_number(whole, at)),
            None => Value::of(unsafe { LLVMBuildExtractValue(self.raw, whole.raw, at, c"".as_ptr()) }),
        }
    }

    /// `whole` with another field, element or lane.
    pub fn with_part(&self, whole: Value<'c>, at: u32, part: Value<'c>) -> Value<'c> {
        let (builder, name) = (self.raw, c"".as_ptr());
        Value::of(match whole.ty().lanes() {
            Some(_) => unsafe {
                LLVMBuildInsertElement(builder, whole.raw, part.raw, lane_number(whole, at).raw, name)
            },
            None => unsafe { LLVMBuildInsertValue(builder, whole.raw, part.raw, at, name) },
        })
    }
}

fn lane_number(vector: Value, at: u32) -> Value {
    Type::of(unsafe { LLVMInt64TypeInContext(vector.raw_context()) }).int(at.into())
}
